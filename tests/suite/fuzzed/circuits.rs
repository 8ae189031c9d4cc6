//! Runs programs under both plans in the simulator, and compares them with plain integers.

pub fn check(bytes: &[u8]) {
    crate::oracle::program::run(bytes);
}
