//! Devices, keys and arbitrary numbers for the tests.

use std::process::Command;
use std::sync::LazyLock;

use lockstep_fhe::Device;
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params, Plan};
use lockstep_fhe::unstable::{BigInt, INSECURE_CLASSIC, Type};

pub const PLANS: [Plan; 2] = [Plan::Lean, Plan::Shallow];

pub static CPU: LazyLock<Device> = LazyLock::new(|| Device::open("cpu").unwrap());
pub static OPENCL: LazyLock<Device> = LazyLock::new(|| {
    Device::open("opencl").expect("the tests need an OpenCL device; scripts/test installs one")
});

/// Makes a module with one test for each backend, from a function that takes a device.
macro_rules! on_every_backend {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                super::$test(&$crate::common::CPU);
            }

            #[test]
            fn opencl() {
                super::$test(&$crate::common::OPENCL);
            }
        }
    )+};
}
pub(crate) use on_every_backend;

/// `quick`, or `slow` if the slow tests are asked for.
pub fn size<T>(quick: T, slow: T) -> T {
    if std::env::var_os("LOCKSTEP_SLOW").is_some() { slow } else { quick }
}

/// `quick`, or `full` in a soak on a GPU.
pub fn soak<T>(quick: T, full: T) -> T {
    if std::env::var_os("LOCKSTEP_SOAK").is_some() { full } else { quick }
}

/// Runs the current test again in a process of its own, where it calls `test`. Returns what that process printed as errors.
pub fn rerun(test: impl FnOnce(), prepare: impl FnOnce(&mut Command)) -> String {
    // A status of its own shows that the test was found, and ran to its end.
    const PASSED: i32 = 77;
    if std::env::var_os("LOCKSTEP_ALONE").is_some() {
        test();
        std::process::exit(PASSED);
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    prepare(command.env("LOCKSTEP_ALONE", "1").env("RUST_BACKTRACE", "0"));
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(PASSED), "{printed}");
    printed
}

/// Runs a test where no other can disturb it.
pub fn alone(test: impl FnOnce()) {
    print!("{}", rerun(test, |_| ()));
}

pub fn keys(params: &Params, device: &Device) -> (ClientKey, Evaluator) {
    let client = ClientKey::generate(params);
    let server = Evaluator::new(&client.server_key(), device).unwrap();
    (client, server)
}

/// Keys without security, whose bootstraps are quick.
pub fn quick_keys() -> (ClientKey, Evaluator) {
    keys(&INSECURE_CLASSIC, &CPU)
}

pub fn ty(name: &str) -> Type {
    name.parse().unwrap()
}

/// A seeded stream of arbitrary numbers.
pub struct Numbers(blake3::OutputReader);

impl Numbers {
    pub fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof())
    }

    pub fn word(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.0.fill(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    pub fn words(&mut self, count: usize) -> Vec<u64> {
        (0..count).map(|_| self.word()).collect()
    }

    pub fn wide(&mut self) -> u128 {
        u128::from(self.word()) << 64 | u128::from(self.word())
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.word() as usize % bound
    }

    /// A value of the kinds that break circuits: bounds, small ones, powers of two and their neighbours, the
    /// width, and arbitrary ones of any length.
    pub fn edge(&mut self, ty: Type) -> BigInt {
        let (bits, nudge) = (ty.bits(), self.below(3) as i32 - 1);
        let arbitrary = self.words(8).into_iter().fold(BigInt::ZERO, |high, word| (high << 64) + word);
        let value = match self.below(8) {
            0 => nudge.into(),
            1 => ty.bounds().0 + nudge,
            2 => BigInt::from(bits) + nudge,
            3 => self.below(bits + 1).into(),
            4 => (BigInt::from(1) << self.below(bits)) + nudge,
            5 => -(arbitrary >> (512 - self.below(bits))),
            6 => arbitrary >> (512 - self.below(bits)),
            _ => arbitrary,
        };
        crate::oracle::integers::wrap(ty, value)
    }
}
