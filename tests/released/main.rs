//! What each release promised, as its users would use it.
//!
//! A release has a folder with a program and a list of command lines. `scripts/promises` holds that folder to its
//! hashes, so when a test here fails, the change that made it fail is what must be mended. If a newer compiler warns
//! about frozen code, allow its lint here.

mod transcript;
mod v0_1;

#[test]
fn the_command_lines_of_0_1_keep_their_results() {
    transcript::check(include_str!("v0_1/commands.txt"));
}
