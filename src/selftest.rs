//! A device's thorough test: each kernel alone, and then many together in a CKKS bootstrap.

use crate::ckks::builder::insecure_ring;
use crate::ckks::{Ciphertext, ClientKey, Complex64, Evaluator, Params, ServerKey};
use crate::device::device_on;
use crate::{Check, Coverage, Device, Result};

/// Keys and a value in a ring that is too small to be secure.
struct Refresh {
    key: ServerKey,
    input: Ciphertext,
}

impl Refresh {
    fn new(size: usize) -> Result<Self> {
        let client = ClientKey::insecure_from_seed(
            &insecure_ring(Params::builder().bootstrapping(1.0), size).build()?,
            1,
        );
        let slot = |index: usize| Complex64::new((index % 17) as f64 / 16.0, -((index % 5) as f64) / 4.0);
        Ok(Self {
            key: client.server_key(),
            input: client.encrypt(&(0..size / 2).map(slot).collect::<Vec<_>>())?,
        })
    }

    fn digest(&self, device: &Device) -> Result<[u8; 32]> {
        let server = Evaluator::new(&self.key, device)?;
        Ok(server.compute(server.load(&self.input)?.compress().bootstrap())?.digest())
    }
}

impl Device {
    /// Compares every kernel of the device, in every variant, with the CPU, and reports each comparison. A whole CKKS
    /// bootstrap comes last.
    ///
    /// A device tests each kernel briefly before its first use in any case. This is the thorough test, for a new driver
    /// or a suspect card. A wrong result is a [`Check`] with a failure, and not an error.
    pub fn selftest(&self, coverage: Coverage, mut report: impl FnMut(Check)) -> Result<()> {
        self.test_kernels(coverage, &mut report)?;
        let (cpu, variants) = (Self::open("cpu")?, self.own_and_variants()?);
        // The longer transforms take two launches.
        let sizes = [(1 << 10, &variants[..]), (1 << 14, &variants[..1])];
        for &(size, variants) in &sizes[..if coverage == Coverage::Full { 2 } else { 1 }] {
            let refresh = Refresh::new(size)?;
            let expected = refresh.digest(&cpu)?;
            for (variant, backend) in variants {
                let failure = match refresh.digest(&device_on(backend.clone())) {
                    Ok(found) => (found != expected).then(|| "the ciphertext differs from the CPU's".into()),
                    Err(error) => Some(error.to_string()),
                };
                report(Check { kernel: "CKKS bootstrap", case: format!("size {size}, {variant}"), failure });
            }
        }
        Ok(())
    }
}
