//! The bridge to peers that come as Python packages.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::Value;

use crate::Result;

/// A Python script that takes one JSON request a line, and gives one answer a line.
pub struct Script {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Script {
    /// Starts a script of this folder, and sends it its first line.
    pub fn start(name: &str, setup: &Value) -> Result<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        let mut command = Command::new(folder.join("../target/python/bin/python"));
        command.arg(folder.join(name)).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Go's collector would otherwise let Lattigo's heap grow to twice the size of its keys.
        command.env("GOMEMLIMIT", "18GiB");
        let mut child = command
            .spawn()
            .map_err(|error| format!("Python did not start ({error}); run scripts/python-tools"))?;
        writeln!(child.stdin.as_mut().ok_or("no pipe to the peer")?, "{setup}")?;
        Ok(Self { answers: BufReader::new(child.stdout.take().ok_or("no pipe from the peer")?), child })
    }

    pub fn ask(&mut self, request: Value) -> Result<Value> {
        let mut line = String::new();
        self.child
            .stdin
            .as_mut()
            .ok_or("no pipe to the peer")?
            .write_all(format!("{request}\n").as_bytes())?;
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).map_err(|_| "the peer gave no answer".into())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.child.wait().ok();
    }
}
