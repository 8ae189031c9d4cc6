//! One pass of a bootstrap: SlotsToCoeffs, ModRaise, CoeffsToSlots and EvalMod (Cheon, Han, Kim, Kim and Song, "Bootstrapping
//! for approximate homomorphic encryption").
//!
//! With SlotsToCoeffs first, the sine works on the slots' own values. Its error then does not depend on how they are spread.

use std::sync::Arc;
use std::time::Instant;

use super::dft::{Dft, Direction, Trace};
use super::eval_mod::{REACH, cosine_series, eval_mod, input_scale};
use super::settings::{EVAL_MOD_BITS, RATIO};
use crate::ckks::level::Server;
use crate::ring::{Basis, DeviceRing, Poly, Scalar};
use crate::rlwe::cipher::Cipher;
use crate::rlwe::encapsulation::BootstrapKeys;
use crate::rlwe::galois::GaloisKeys;
use crate::rlwe::plaintext::{Coefficients, Encoded};
use crate::rlwe::sealed::Encoder;
use crate::{Error, Result};

/// What is prepared, once, for the bootstraps of slots with one period.
struct Prepared {
    to_coeffs: Dft,
    to_slots: Dft,
    /// The traces before SlotsToCoeffs, and before CoeffsToSlots.
    traces: [Trace; 2],
    series: Vec<f64>,
    /// X^(N/2), which is i in every twisted slot.
    i: Poly,
}

impl Prepared {
    fn new(server: &Server, period: usize, bound: f64) -> Result<Self> {
        let params = &server.params;
        let (q, slots) = (params.chain.moduli[0].q as f64, params.slots() as f64);
        let gain = q / RATIO / (bound * params.scales[0] * projection_gain(params.slots(), period) as f64);
        let to_coeffs = Dft::new(params, Direction::ToCoeffs, period, gain, [1, params.unspared()])?;
        // The trace and the FFT multiply by the slots between them, and taking a real part by two.
        let limbs = params.most_limbs() + EVAL_MOD_BITS.len();
        let gain = input_scale(params) / REACH / (2.0 * slots * q);
        let to_slots = Dft::new(params, Direction::ToSlots, period, gain, [limbs, params.chain.limbs])?;
        let (basis, monomial) = (Basis::first(limbs), Coefficients::narrow(vec![0, 0, 1, 0]));
        let i = server.upload_plaintexts(&[Encoded { coefficients: monomial, norm: 0.0 }], &basis)?;
        let traces = [params.unspared(), to_slots.limbs].map(|limbs| Trace::new(params, period, limbs));
        Ok(Self { to_coeffs, to_slots, traces, series: cosine_series(), i: server.expand(&i[0], &basis) })
    }
}

/// What [`Circuit::project`] multiplies by.
pub(super) fn projection_gain(slots: usize, period: usize) -> usize {
    2 * slots / period
}

/// The steps of a bootstrap, for slots of one kind.
pub(super) struct Circuit<'a> {
    server: &'a Server,
    keys: &'a BootstrapKeys,
    prepared: Arc<Prepared>,
    is_real: bool,
}

impl<'a> Circuit<'a> {
    /// The period is one of the FFT's, and the bound is always the parameters' working one.
    pub fn new(server: &'a Server, period: usize, is_real: bool, bound: f64) -> Result<Self> {
        let missing = || Error::Internal("a bootstrap lacks its keys or its transforms".into());
        let prepare = || Ok(Arc::new(Prepared::new(server, period, bound)?) as _);
        let prepared = server.circuits.get(&server.ring, period, false, prepare)?;
        let keys = server.bootstrap.as_ref().ok_or_else(missing)?;
        Ok(Self { server, keys, prepared: prepared.downcast().map_err(|_| missing())?, is_real })
    }

    pub fn plus(&self, a: &Cipher, b: &Cipher, factor: i64) -> Cipher {
        Cipher::combination(&self.server.ring, a.basis(), &[(a, Scalar::ONE), (b, Scalar::Integer(factor))])
    }

    fn times_i(&self, cipher: &Cipher) -> Cipher {
        cipher.times_plain(&self.server.ring, &self.prepared.i)
    }

    /// The keys that cost least for a ciphertext.
    fn keys_for(&self, cipher: &Cipher) -> &GaloisKeys {
        if cipher.limbs() <= self.server.params.unspared() { &self.keys.low } else { &self.keys.high }
    }

    pub fn conjugate(&self, cipher: &Cipher) -> Result<Cipher> {
        self.server.automorphisms(self.keys_for(cipher), cipher, &[self.server.params.chain.conjugation()])
    }

    /// A value times the [gain](projection_gain), without the part of its noise that is not of this circuit's kind.
    pub fn project(&self, cipher: &Cipher) -> Result<Cipher> {
        let other = if self.is_real { self.conjugate(cipher)? } else { cipher.clone() };
        self.prepared.traces[0].apply(self.server, &self.keys.low, self.plus(cipher, &other, 1))
    }

    /// Takes one projected value, or two real ones, to the top level. Each comes with the size that the bound will have there.
    pub fn pass(&self, inputs: &[(Cipher, f64)]) -> Result<Vec<Cipher>> {
        let Self { server, keys, prepared, .. } = self;
        let mut watch = Stopwatch::start(&server.ring);
        let packed =
            inputs[1..].iter().fold(inputs[0].0.clone(), |re, (im, _)| self.plus(&re, &self.times_i(im), 1));
        let coefficients = prepared.to_coeffs.apply(server, &keys.low, &packed)?;
        watch.lap("SlotsToCoeffs", &coefficients.0)?;
        let raised =
            keys.mod_raise(&server.ring, &server.params.chain, &coefficients, prepared.to_slots.limbs);
        watch.lap("ModRaise", &raised.0)?;
        let traced = prepared.traces[1].apply(server, &keys.high, raised)?;
        let slots = prepared.to_slots.apply(server, &keys.high, &traced)?;
        let conjugate = self.conjugate(&slots)?;
        watch.lap("CoeffsToSlots", &conjugate.0)?;

        let mut parts = vec![self.plus(&slots, &conjugate, 1)];
        if inputs.len() > 1 || !self.is_real {
            parts.push(self.times_i(&self.plus(&conjugate, &slots, -1)));
        }
        let reduce = |parts: Vec<Cipher>, bound: f64| eval_mod(server, &prepared.series, parts, bound);
        let mut outputs = match *inputs {
            [(_, re), (_, im)] if re != im => {
                [reduce(parts[..1].into(), re), reduce(parts[1..].into(), im)].concat()
            }
            _ => reduce(parts, inputs[0].1),
        };
        if !self.is_real {
            outputs = vec![self.plus(&outputs[0], &self.times_i(&outputs[1]), 1)];
        }
        watch.lap("EvalMod", outputs.iter().flat_map(|output| &output.0))?;
        Ok(outputs)
    }
}

/// Logs the time of each stage, if the log is at its finest level. Otherwise it waits for nothing.
struct Stopwatch<'a>(&'a DeviceRing, Option<Instant>);

impl<'a> Stopwatch<'a> {
    fn start(ring: &'a DeviceRing) -> Self {
        Self(ring, log::log_enabled!(log::Level::Trace).then(Instant::now))
    }

    fn lap<'b>(&mut self, stage: &str, results: impl IntoIterator<Item = &'b Poly> + Clone) -> Result<()> {
        if let Some(start) = &mut self.1 {
            self.0.finish(results)?;
            log::trace!("{stage} took {:.2} ms", start.elapsed().as_secs_f64() * 1e3);
            *start = Instant::now();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::Device;
    use crate::ckks::arithmetic::Value;
    use crate::ckks::builder::insecure_ring;
    use crate::ckks::{ClientKey, Complex64, Evaluator, Fhe, Params};
    use crate::rlwe::embedding::Embedding;
    use crate::rlwe::encapsulation::WEIGHT;

    /// The chance that a sum of [`WEIGHT`] uniform numbers within ±1/2 is past ±x, by Irwin and Hall's formula.
    fn tail(x: f64) -> f64 {
        let (reach, factorial) = (WEIGHT as f64 / 2.0 - x, |n: usize| (1..=n).fold(1.0, |f, i| f * i as f64));
        let term = |k: usize| (reach - k as f64).powi(WEIGHT as i32) / factorial(k) / factorial(WEIGHT - k);
        2.0 * (0..=reach as usize).map(|k| if k % 2 == 0 { term(k) } else { -term(k) }).sum::<f64>()
    }

    /// How often ModRaise adds each multiple of the first prime, up to its sign.
    fn multiples(params: &Params, runs: usize) -> crate::Result<[f64; 17]> {
        let client = ClientKey::insecure_from_seed(params, 1);
        let evaluator = Evaluator::new(&client.server_key(), &Device::open("cpu")?)?;
        let (server, mut counts) = (&evaluator.server, [0.0; 17]);
        let (keys, unit) =
            (server.bootstrap.as_ref().unwrap(), params.chain.moduli[0].q as f64 / params.scales[0]);
        for _ in 0..runs {
            let zero = evaluator.load(&client.encrypt::<f64>(&[])?)?.value()?.clone();
            let low = zero.form(false).0.cipher(server)?.modulo(&crate::ring::Basis::first(1));
            let raised =
                Value::of(keys.mod_raise(&server.ring, &params.chain, &low, params.base), zero.lineage);
            let slots = client.decrypt::<Complex64>(&evaluator.compute(Fhe::new(server, Ok(raised)))?)?;
            let points = Embedding::of(params.slots()).coefficients(slots.into_iter());
            for part in points.0.iter().flat_map(|point| [point.re, point.im]) {
                let multiple = (part / params.slots() as f64 / unit).abs();
                assert!((multiple - multiple.round()).abs() < 1e-6);
                counts[multiple.round() as usize] += 1.0;
            }
        }
        Ok(counts)
    }

    #[test]
    fn the_multiples_of_mod_raise_follow_irwin_and_hall_and_a_failure_is_under_2_to_the_minus_128() {
        let builder = Params::builder().bootstrapping(1.0).few_keys(true);
        let is_slow = std::env::var_os("LOCKSTEP_SLOW").is_some();
        let params = if is_slow { builder } else { insecure_ring(builder, 1024) }.build().unwrap();
        let counts = multiples(&params, 1024).unwrap();
        let total: f64 = counts.iter().sum();
        for multiple in 1..counts.len() {
            let (found, expected) =
                (counts[multiple..].iter().sum::<f64>(), total * tail(multiple as f64 - 0.5));
            println!("at least {multiple}: {found}, where {expected:.3e} are expected");
            assert!((found - expected).abs() < 5.0 * expected.sqrt() + 0.9);
        }
        let reach = super::REACH.floor() + 0.5 - 1.0 / super::RATIO;
        assert!(tail(reach) * f64::from(1 << 17) < 0.5f64.powi(131));
    }
}
