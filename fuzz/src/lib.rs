//! The checks live with the tests, which replay the seeds through them.

#[path = "../../tests/suite/fuzzed/mod.rs"]
pub mod fuzzed;

#[path = "../../tests/suite/samples.rs"]
pub mod samples;

#[path = "../../tests/suite/oracle"]
pub mod oracle {
    pub mod format;
    pub mod integers;
    pub mod program;
}
