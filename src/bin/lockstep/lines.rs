//! Lines of standard input, as people type and save them.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::terminal::{Failure, Outcome, fail};

/// The longest line, in bytes.
const LIMIT: usize = 1 << 20;

/// Calls `each` on every line that has more than blanks and a `#` comment, as soon as it arrives. An error
/// stops the reading, and gets the line's number. A byte-order mark may announce UTF-8 or UTF-16.
pub fn for_each(mut each: impl FnMut(&str) -> Outcome) -> Outcome {
    let decoded =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(std::io::stdin().lock());
    let mut input = BufReader::new(decoded);
    let mut step = || {
        let mut line = Vec::new();
        if let Err(error) = input.by_ref().take(LIMIT as u64 + 2).read_until(b'\n', &mut line) {
            return fail(format!("could not read the input: {error}"));
        }
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        if text.strip_suffix(b"\r").unwrap_or(text).len() > LIMIT {
            return fail("the line is longer than 1 MiB");
        }
        // A comment may be in any encoding, and files joined by `cat` have marks in the middle.
        let Ok(text) = str::from_utf8(text.split(|&byte| byte == b'#').next().unwrap_or_default()) else {
            return fail("the line is not UTF-8 text");
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            each(text)?;
        }
        Ok(!line.is_empty())
    };
    for number in 1u64.. {
        match step() {
            Ok(true) => {}
            Ok(false) => break,
            Err(Failure::Message(cause)) => return fail(format!("line {number}: {cause}")),
            Err(closed) => return Err(closed),
        }
    }
    Ok(())
}
