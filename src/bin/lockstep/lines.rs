//! Lines of standard input, as people type and save them.

use std::io::{self, BufRead, BufReader, ErrorKind};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::terminal::{Failure, Outcome, fail};

/// The longest line, in bytes.
const LIMIT: usize = 1 << 20;

/// Calls `each` on every line that has more than blanks and a `#` comment, as soon as it arrives. An error
/// stops the reading, and gets the line's number. A byte-order mark may announce UTF-8 or UTF-16.
pub fn for_each(mut each: impl FnMut(&str) -> Outcome) -> Outcome {
    let decoded =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(std::io::stdin().lock());
    let mut lines = Lines { input: BufReader::new(decoded), after_cr: false };
    let mut step = || {
        let line = match lines.next() {
            Ok(Some(line)) if line.len() > LIMIT => return fail("the line is longer than 1 MiB"),
            Ok(Some(line)) => line,
            Ok(None) => return Ok(false),
            Err(error) => return fail(format!("could not read the input: {error}")),
        };
        // A comment may be in any encoding, and files joined by `cat` have marks in the middle.
        let Ok(text) = str::from_utf8(line.split(|&byte| byte == b'#').next().unwrap_or_default()) else {
            return fail("the line is not UTF-8 text");
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            each(text)?;
        }
        Ok(true)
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

/// Splits a stream at LF, at CR and at CRLF, in any mixture.
struct Lines<R> {
    input: R,
    /// Whether the last line ended in CR. The line is answered at once, so its LF is skipped only when it arrives.
    after_cr: bool,
}

impl<R: BufRead> Lines<R> {
    /// The next line without its end, if there is one. Reading stops soon after [`LIMIT`] bytes.
    fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while line.len() <= LIMIT {
            let bytes = match self.input.fill_buf() {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                bytes => bytes?,
            };
            if bytes.is_empty() {
                return Ok(Some(line).filter(|line| !line.is_empty()));
            }
            if std::mem::take(&mut self.after_cr) && bytes[0] == b'\n' {
                self.input.consume(1);
                continue;
            }
            let length = bytes.iter().position(|byte| b"\r\n".contains(byte)).unwrap_or(bytes.len());
            line.extend_from_slice(&bytes[..length]);
            let end = bytes.get(length).copied();
            self.input.consume(length + usize::from(end.is_some()));
            if let Some(end) = end {
                self.after_cr = end == b'\r';
                break;
            }
        }
        Ok(Some(line))
    }
}
