//! Runs random programs through both plans in the simulator, and compares them with plain integers.

#![no_main]

#[path = "../../tests/suite/oracle/integers.rs"]
mod integers;
#[path = "../../tests/suite/oracle/program.rs"]
mod program;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    program::run(bytes);
});
