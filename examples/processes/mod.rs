//! Runs an example's server as another process, which gets only what is sent down a pipe.

use std::io::{Read, Write, stdin, stdout};
use std::process::{Command, ExitCode, Stdio};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;
/// One side's part, given where it reads from and where it writes to.
type Side = fn(&mut dyn Read, &mut dyn Write) -> Outcome;

/// Starts this program again as the server, and runs the client against it.
fn run(client: Side, server: Side) -> Outcome {
    if std::env::args().nth(1).is_some_and(|role| role == "server") {
        return server(&mut stdin().lock(), &mut stdout().lock());
    }
    let mut process = Command::new(std::env::current_exe()?)
        .arg("server")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (mut from, mut to) =
        process.stdout.take().zip(process.stdin.take()).ok_or("the server has no pipes")?;
    let outcome = client(&mut from, &mut to);
    drop((from, to));
    let succeeded = process.wait()?.success();
    outcome.and(if succeeded { Ok(()) } else { Err("the server failed".into()) })
}

pub fn main(client: Side, server: Side) -> ExitCode {
    run(client, server)
        .map_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
