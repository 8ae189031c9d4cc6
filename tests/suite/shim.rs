//! Runs a test in a process that has `tests/driver/shim.c` in front of its OpenCL driver.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::sync::atomic::AtomicI64;

use crate::common::rerun;

/// The shim's controls and counts. Its source explains each.
#[repr(C)]
pub struct Shim {
    pub countdown: AtomicI64,
    pub counted: AtomicI64,
    pub manner: AtomicI64,
    pub status: AtomicI64,
    pub largest: AtomicI64,
    pub states_largest: AtomicI64,
    pub as_gpu: AtomicI64,
    pub nvidia_generation: AtomicI64,
    pub lacks_doubles: AtomicI64,
    pub launch_time: AtomicI64,
    pub faults: AtomicI64,
    pub references: AtomicI64,
    pub launches: AtomicI64,
}

struct Log;

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        eprintln!("{}", record.args());
    }

    fn flush(&self) {}
}

/// Returns what the test's process printed and logged.
pub fn with_shim(test: fn(&Shim)) -> String {
    run(test, |_| ())
}

/// The same with an empty cache.
pub fn with_cold_shim(test: fn(&Shim)) -> String {
    with_planted([""; 2], test)
}

/// The same, with the second text in place of the first in every kernel's source, and with an empty cache.
pub fn with_planted([old, new]: [&str; 2], test: fn(&Shim)) -> String {
    let cache = tempfile::tempdir().unwrap();
    run(test, |command| {
        command.env("PLANT_OLD", old).env("PLANT_NEW", new).env("LOCKSTEP_CACHE_DIR", cache.path());
    })
}

fn run(test: fn(&Shim), prepare: impl FnOnce(&mut Command)) -> String {
    // SAFETY: only the shim has a symbol of this name, and it has that layout.
    let shim = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"shim".as_ptr()).cast::<Shim>().as_ref() };
    let folder = shim.is_none().then(|| tempfile::tempdir().unwrap());
    let inside = || {
        log::set_logger(&Log).map(|()| log::set_max_level(log::LevelFilter::Warn)).unwrap();
        test(shim.unwrap());
    };
    rerun(inside, |command| {
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/driver/shim.c");
        let library = folder.as_ref().unwrap().path().join("shim.so");
        assert!(
            Command::new("cc")
                .args(["-shared", "-fPIC", source, "-o"])
                .arg(&library)
                .status()
                .unwrap()
                .success()
        );
        command
            .env("LD_PRELOAD", format!("{} libOpenCL.so.1", library.display()))
            .env_remove("LOCKSTEP_DEVICE");
        prepare(command);
    })
}
