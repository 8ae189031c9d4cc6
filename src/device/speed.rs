//! Times a device on a batch of typical work.

use std::time::Instant;

use lockstep_reference::fourier::{Format, SPECTRUM_WORDS};
use lockstep_reference::kernels::{Bootstrap, Forward, Ntt};
use lockstep_reference::rns::NttJob;
use lockstep_reference::tfhe::{LARGE, Lookup, N};
use lockstep_reference::{Backend, Call, Inputs, Result, Source, Tables, host_words};

/// The seconds that some jobs take together, once the device is warm. They are bootstraps for a key, NTTs for a ring, and with no
/// tables double-double FFTs. Any other work counts as one second.
pub(super) fn seconds_for(
    device: &dyn Backend,
    loaded: Option<(&Source, &Tables)>,
    jobs: usize,
) -> Result<f64> {
    let rows = 0..jobs as u32;
    let (call, [from, to]) = match loaded.map(|loaded| loaded.0) {
        Some(Source::Key(key)) => {
            let lookups = rows.map(|row| Lookup::single([0; 16], row)).collect();
            (Call::from(Bootstrap { lookups }), [key.shape().small(), LARGE])
        }
        Some(Source::Ring(ring)) if !ring.moduli().is_empty() => {
            let jobs = rows.map(|row| NttJob { from: row, from_prime: 0, to: row, prime: 0 }).collect();
            (Call::from(Ntt { jobs, ..Ntt::default() }), [ring.width(); 2])
        }
        None => (Call::from(Forward(Format::Real)), [N * SPECTRUM_WORDS; 2]),
        Some(_) => return Ok(1.0),
    };
    let (mut from, mut to) = (device.alloc(jobs, from)?, device.alloc(jobs, to)?);
    let zeros = host_words(from.rows() * from.width())?;
    device.write(&mut from, 0, &zeros)?;
    let mut time = || {
        let start = Instant::now();
        device.run(&call, Inputs { tables: loaded.map(|loaded| loaded.1), from: &[Some(&from)] }, &mut to)?;
        device.finish().map(|()| start.elapsed().as_secs_f64())
    };
    Ok(time()?.min(time()?).min(time()?))
}
