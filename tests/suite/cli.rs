//! The `lockstep` command, run as a user runs it.

use std::io::{ErrorKind, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Ran {
    pub ok: bool,
    pub out: String,
    pub err: String,
}

pub fn command(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lockstep"));
    command.args(arguments.split(' ')).env_remove("LOCKSTEP_DEVICE");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn feed(command: &mut Command, input: &[u8]) -> Ran {
    let mut child = command.spawn().unwrap();
    let written = child.stdin.take().unwrap().write_all(input);
    assert!(written.err().is_none_or(|error| error.kind() == ErrorKind::BrokenPipe));
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!err.contains("panicked") && output.status.code().is_some(), "{err}");
    Ran { ok: output.status.success(), out, err }
}

fn run(arguments: &str) -> Ran {
    feed(&mut command(arguments), b"")
}

pub fn objects(ran: &Ran) -> Vec<Value> {
    assert!(ran.ok, "{}", ran.err);
    ran.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn the_readmes_command_divides() {
    let ran = run("calc i16 div_rem -1000 7");
    assert_eq!((ran.ok, ran.out.as_str(), ran.err.as_str()), (true, "-142 -6\n", ""));
}

#[test]
fn one_seed_gives_one_digest_on_every_device_and_level() {
    let reports = [("cpu", ""), ("cpu", "scalar"), ("OpenCL", "")].map(|(device, level)| {
        let mut command = command(&format!("calc u2 mul 3 2 --seed 5 --json --device {device}"));
        let ran = feed(command.env("LOCKSTEP_SIMD", level), b"");
        assert!(ran.err.contains("guessable"));
        objects(&ran).remove(0)
    });
    assert!(reports[1]["device"].as_str().unwrap().contains("scalar"));
    assert!(reports[2]["device"].as_str().unwrap().starts_with("opencl:"));
    for report in &reports {
        assert_eq!(
            (&report["result"], &report["levels"], &report["bootstraps"]),
            (&"2".into(), &1.into(), &1.into())
        );
        assert!(report["ms"].as_f64().unwrap() > 0.0 && report["digest"].as_str().unwrap().len() == 64);
        assert_eq!(report["digest"], reports[0]["digest"]);
    }
}

#[test]
fn ordinary_spellings_work_with_flags_anywhere() {
    for (arguments, result) in [
        ("calc --simulate I16 ADD +5 -1_000", "-995"),
        ("calc i8 --simulate sub -0x80 -0b1 --plan Shallow", "-127"),
        ("--device CPU calc u8 add 0XFF Clear:2 --simulate --params Multi-Bit", "1"),
        ("calc --simulate u8 select TRUE trivial:7 9", "7"),
        ("calc --simulate u16 rotate_left 0x8001 clear:u8:17", "3"),
        ("calc --simulate u16 shl 1 u4:clear:15", "32768"),
        ("calc --simulate i8 cast -1 U16", "65535"),
        ("calc --simulate bool xor true false", "true"),
        ("calc --simulate i8 get 1 -5 -6", "-6 true"),
        ("calc --simulate i8 checked-div-rem -128 -1", "-128 0 false"),
    ] {
        let ran = run(arguments);
        assert_eq!(ran.out.trim_end(), result, "{arguments}: {}", ran.err);
    }
}

#[test]
fn the_plan_follows_the_parameters_and_a_simulation_has_no_digest() {
    let report = |flags: &str| objects(&run(&format!("calc u64 add 1 2 --json --simulate{flags}"))).remove(0);
    let levels = ["", " --params multi-bit", " --params multi-bit --plan lean", " --plan shallow"]
        .map(|flags| report(flags)["levels"].clone());
    assert_eq!(levels, [32, 4, 32, 4]);
    assert!(report("").get("digest").is_none());
}

#[test]
fn standard_input_works_as_people_save_it() {
    let text = "\u{feff}# sums\r\n\r\n  u8\tadd  1 2 \r\nu8 mul 3\u{a0}4 # twelve\n \t\ni8 neg 5";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"# caf\xe9\n", &text.as_bytes()[3..]].concat();
    for (flags, input) in [("", text.as_bytes()), (" --simulate", &utf16), (" --simulate", &latin1)] {
        let ran = feed(&mut command(&format!("calc -{flags}")), input);
        assert_eq!((ran.ok, ran.out.as_str()), (true, "3\n12\n-5\n"), "{}", ran.err);
    }
    assert!(run("calc -").ok);
}

#[test]
fn every_kind_of_line_end_gives_the_same_results_and_line_numbers() {
    let lines = ["# sums", "u8 add 1 2 # three", "", "u8 mul 3 4", "u8 add 256 1"];
    let mixed = "# sums\ru8 add 1 2 # three\n\ru8 mul 3 4\r\nu8 add 256 1\r".to_string();
    for text in ["\n", "\r", "\r\n"].map(|end| lines.join(end)).into_iter().chain([mixed]) {
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect();
        for input in [text.as_bytes(), &utf16] {
            let ran = feed(&mut command("calc - --simulate"), input);
            assert_eq!(ran.out, "3\n12\n", "{text:?}");
            assert!(ran.err.starts_with("error: line 5: `add`: 256 does not fit"), "{text:?}: {}", ran.err);
        }
    }
    let long = "# More than the longest line, in all.\r".repeat(40_000) + "u8 not 1";
    assert_eq!(feed(&mut command("calc - --simulate"), long.as_bytes()).out, "254\n");
}

#[test]
fn a_line_that_ends_in_cr_is_answered_before_more_arrives() {
    let mut child = command("calc - --simulate").spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(b"u8 add 1 2\r").unwrap();
    let mut answer = [0; 2];
    child.stdout.as_mut().unwrap().read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"3\n");
    input.write_all(b"\nu8 add").unwrap();
    drop(input);
    assert!(child.wait_with_output().unwrap().stderr.starts_with(b"error: line 2: "));
}

/// With `--seed`, making keys prints a warning, so its absence shows that none were made.
#[test]
fn bad_input_names_its_cause_before_any_keys_are_made() {
    for (arguments, cause) in [
        ("f32 add 1 2", "unknown type `f32`"),
        ("u7 add 1 2", "not even"),
        ("u0 add 0 0", "not even and positive"),
        ("u514 add 1 2", "past 512"),
        ("u99999999999999999999999 add 1 2", "past 512"),
        ("u8", "an operation is missing"),
        ("u8 power 1 2", "unknown operation `power`"),
        ("u8 add 1", "takes 2 operands, not 1"),
        ("u8 neg 1 2", "takes 1 operand, not 2"),
        ("u8 sum", "at least 1 operand"),
        ("u8 cast 1", "an operand and a type"),
        ("u8 add 256 1", "256 does not fit u8"),
        ("u8 add 1 clear:-1", "`add`: -1 does not fit u8"),
        ("i8 add 0x80 1", "128 does not fit i8"),
        ("u8 add 1.5 1", "`1.5` is not a whole number"),
        ("u8 add 0x 1", "`0x` is not a whole number"),
        ("u8 add +-1 1", "`+-1` is not a whole number"),
        ("u8 add true 1", "`true` is not a whole number"),
        ("u8 add plain:1 1", "unknown prefix"),
        ("u8 add u16:1 1", "is u16, but must be u8"),
        ("u8 select 2 1 1", "2 does not fit bool"),
        ("bool add true true", "not bool"),
        ("u8 shl 1 -1", "is negative"),
        ("u8 shl 1 i8:1", "unsigned type"),
        ("u8 rem 1 clear:0", "`rem`: the clear divisor is zero"),
        ("u8 add 1 2 --device cuda", "unknown device `cuda`"),
        ("u8 add 1 2 --device opencl:99", "no device opencl:99"),
        ("u8 add 1 2 --device opencl:0,0", "named twice"),
        ("u8 add 1 2 --device opencl:0,", "unknown device"),
        ("u8 add 1 2 --device checked:", "unknown device"),
        ("u8 add 1 2 --device checked:cpu@0", "not a rate"),
        ("u8 add 1 2 --simulate --device gpu", "unknown device"),
    ] {
        let ran = run(&format!("calc --seed 1 {arguments}"));
        assert!(!ran.ok && ran.out.is_empty(), "{arguments}");
        assert!(ran.err.contains(cause) && !ran.err.contains("guessable"), "{arguments}: {}", ran.err);
    }
    assert!(run("bench u128/").err.contains("no case starts with `u128/`"));
}

#[test]
fn a_bad_line_is_named_and_earlier_results_stand() {
    let padded = |length: usize| format!("u8 not 0{}\r\n", " ".repeat(length - 8)).into_bytes();
    for (line, cause) in [
        (b"u8 add 256 1\n".to_vec(), "256 does not fit"),
        (b"u8 add \xff 1\n".to_vec(), "not UTF-8"),
        (format!("u8 not {}\n", "9".repeat(500_000)).into_bytes(), "too long"),
        (padded((1 << 20) + 1), "longer than 1 MiB"),
    ] {
        let ran = feed(
            &mut command("calc - --simulate"),
            &[&padded(1 << 20), &b"\n"[..], &line, b"u8 not 1\n"].concat(),
        );
        assert_eq!((ran.ok, ran.out.as_str()), (false, "255\n"));
        assert!(ran.err.starts_with("error: line 3: ") && ran.err.contains(cause), "{}", ran.err);
    }
}

#[test]
fn a_closed_output_is_no_panic() {
    for arguments in ["calc - --simulate", "devices", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert!(feed(command(arguments).stdout(writer), b"u8 add 1 2\n").ok, "{arguments}");
    }
}

#[test]
fn devices_marks_what_auto_picks_and_the_environment_can_choose() {
    let picked = |choice: &str| {
        let listed = objects(&feed(command("devices --json").env("LOCKSTEP_DEVICE", choice), b""));
        assert_eq!((&listed[0]["name"], &listed[1]["name"]), (&"cpu".into(), &"opencl:0".into()));
        listed
            .into_iter()
            .filter(|device| device["picked"] == true)
            .map(|device| device["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (picked("auto").len(), picked("opencl:0"), picked(" CPU ")),
        (1, vec!["opencl:0".into()], vec!["cpu".into()])
    );
    let ran = feed(command("calc u2 not 0").env("LOCKSTEP_DEVICE", "tpu"), b"");
    assert!(!ran.ok && ran.err.contains("LOCKSTEP_DEVICE is set: unknown device `tpu`"));
}

#[cfg(target_os = "linux")]
#[test]
fn without_a_platform_auto_is_quick_and_a_named_device_fails() {
    let empty = tempfile::tempdir().unwrap();
    let bare = |arguments: &str| {
        feed(command(arguments).env("OCL_ICD_VENDORS", empty.path()).env_remove("OCL_ICD_FILENAMES"), b"")
    };
    let start = Instant::now();
    let ran = bare("devices");
    assert!(start.elapsed() < Duration::from_secs(1));
    assert!(
        ran.out.contains("reference backend; `auto` picks") && ran.out.contains("unusable: no OpenCL driver"),
        "{}",
        ran.out
    );
    let ran = bare("calc u2 not 0 --device opencl");
    assert!(!ran.ok && ran.err.contains("no OpenCL driver"));
}

#[test]
fn bench_times_and_checks_the_cases_asked_for() {
    let reports = objects(&run("bench bootstrap/classic/1 u64/shl_c fft128/2 --json --device cpu"));
    let summary: Vec<_> = reports
        .iter()
        .map(|report| (report["case"].as_str().unwrap(), report["bootstraps"].as_u64().unwrap()))
        .collect();
    assert_eq!(summary, [("bootstrap/classic/1", 1), ("u64/shl_clear", 26), ("fft128/2048/1024", 0)]);
    assert!(reports.iter().all(|report| report["ms"].as_f64().unwrap() > 0.0));
}
