//! Runs a list of command lines, and compares what they do with what the list says.
//!
//! The commands run in order, in one temporary folder that starts with a copy of each folder of `tests/files`. In a
//! list, blank lines and lines that start with `#` are skipped. Every other line is a mark, a space and some text:
//!
//! | Mark | Its text is |
//! |---|---|
//! | `$` | The arguments of `lockstep`, which start a new case |
//! | `<` | A line of standard input |
//! | `%` | Bytes of standard input, in hexadecimal |
//! | `!` | The exit status, if it is not 0. Standard error must then give a reason. |
//! | `>` | The next line of standard output, exactly |
//! | `=` | A JSON object, whose fields the next line must have. It may have others too. |
//! | `+` | The same, for one or more lines |
//! | `~` | Words that the rest of the output must contain. That output is for people, and may be reworded. |
//!
//! No output may be left over. In a JSON object, `"<string>"`, `"<number>"` and `"<bool>"` stand for any value of that
//! type, and `"<any>"` for any value at all.

use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Map, Value};

/// What a part of standard output must be.
#[derive(Debug)]
enum Expected<'a> {
    Line(&'a str),
    Object(Map<String, Value>),
    Objects(Map<String, Value>),
    Words(&'a str),
}

/// A command line, and what it must do.
#[derive(Default)]
struct Case<'a> {
    arguments: &'a str,
    input: Vec<u8>,
    status: i32,
    output: Vec<Expected<'a>>,
}

/// Runs every case of a list, and panics with all those that went otherwise.
pub fn check(list: &str) {
    let folder = tempfile::tempdir().unwrap();
    copy_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files"), folder.path());
    let cases = parse(list);
    assert!(!cases.is_empty(), "the list has no commands");
    let mut failures = Vec::new();
    for case in &cases {
        let output = case.run(folder.path());
        if let Err(difference) = case.compare(&output) {
            let [stdout, stderr] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
            failures.push(format!("$ lockstep {}\n{stdout}{stderr}{difference}", case.arguments));
        }
    }
    assert!(failures.is_empty(), "released commands have changed:\n\n{}", failures.join("\n\n"));
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

fn parse(list: &str) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (mark, text) = line.split_once(' ').unwrap_or((line, ""));
        if mark == "$" {
            cases.push(Case { arguments: text, ..Case::default() });
            continue;
        }
        let case = cases.last_mut().expect("a list starts with a command");
        match mark {
            "<" => writeln!(case.input, "{text}").unwrap(),
            "%" => case.input.extend(text.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap())),
            "!" => case.status = text.parse().unwrap(),
            ">" => case.output.push(Expected::Line(text)),
            "=" => case.output.push(Expected::Object(serde_json::from_str(text).unwrap())),
            "+" => case.output.push(Expected::Objects(serde_json::from_str(text).unwrap())),
            "~" => case.output.push(Expected::Words(text)),
            _ => panic!("this line has an unknown mark: {line}"),
        }
    }
    cases
}

impl Case<'_> {
    fn run(&self, folder: &Path) -> Output {
        // Unlike a pipe, a file takes the input even if the command exits without reading it.
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(&self.input).unwrap();
        input.rewind().unwrap();
        Command::new(env!("CARGO_BIN_EXE_lockstep"))
            .args(self.arguments.split_whitespace())
            .env("LOCKSTEP_DEVICE", "cpu")
            .current_dir(folder)
            .stdin(input)
            .output()
            .unwrap()
    }

    /// Gives the first difference as an error.
    fn compare(&self, output: &Output) -> Result<(), String> {
        if output.status.code() != Some(self.status) {
            return Err(format!("expected the exit status {}, but found {}", self.status, output.status));
        }
        if self.status != 0 && output.stderr.is_empty() {
            return Err("expected a reason on standard error".into());
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let lines: Vec<_> = text.lines().collect();
        let mut rest = &lines[..];
        for expected in &self.output {
            match expected.lines_matched(rest) {
                0 => return Err(format!("expected {expected:?} at line {}", lines.len() - rest.len() + 1)),
                count => rest = &rest[count..],
            }
        }
        rest.first().map_or(Ok(()), |line| Err(format!("did not expect the line `{line}`")))
    }
}

impl Expected<'_> {
    /// How many of the first lines this accounts for, which is 0 if they differ from it.
    fn lines_matched(&self, lines: &[&str]) -> usize {
        match self {
            Self::Line(line) => usize::from(lines.first() == Some(line)),
            Self::Object(fields) => usize::from(lines.first().is_some_and(|line| has_fields(line, fields))),
            Self::Objects(fields) => lines.iter().take_while(|line| has_fields(line, fields)).count(),
            Self::Words(words) => {
                let text = lines.join("\n");
                if words.split(' ').all(|word| text.contains(word)) { lines.len() } else { 0 }
            }
        }
    }
}

fn has_fields(line: &str, fields: &Map<String, Value>) -> bool {
    let Ok(Value::Object(object)) = serde_json::from_str(line) else { return false };
    fields.iter().all(|(name, wanted)| {
        object.get(name).is_some_and(|found| match wanted.as_str() {
            Some("<any>") => true,
            Some("<string>") => found.is_string(),
            Some("<number>") => found.is_number(),
            Some("<bool>") => found.is_boolean(),
            _ => found == wanted,
        })
    })
}

#[test]
fn added_fields_pass_and_every_other_change_fails() {
    let refused = parse("$ calc u8 add 1\n! 1").remove(0).run(Path::new("."));
    let added = parse("$ calc u8 add 1 2 --simulate --json").remove(0).run(Path::new("."));
    let passes = |output: &Output, lines: &str| parse(&format!("$\n{lines}"))[0].compare(output).is_ok();
    assert!(passes(&added, r#"= {"result": "3", "levels": "<number>"}"#));
    assert!(passes(&refused, "! 1"));
    assert!(!passes(&refused, "! 2"));
    assert!(!passes(&refused, "! 1\n+ {}"));
    for wrong in [
        r#"= {"result": "4"}"#,
        r#"= {"result": "<number>"}"#,
        r#"= {"outcome": "<any>"}"#,
        "= {}\n= {}",
        "= {}\n! 1",
        "> 3",
        "~ result outcome",
        "",
    ] {
        assert!(!passes(&added, wrong), "{wrong}");
    }
}
