//! A whole bootstrap of one value, or of two real ones: one or two passes, and the witness of their error.

use std::sync::Arc;

use super::cannot_bootstrap;
use super::circuit::{Circuit, projection_gain};
use super::dft::periods;
use super::lineage::Lineage;
use super::witness::Link;
use crate::ckks::arithmetic::Value;
use crate::ckks::level::{Leveled, Server};
use crate::ckks::precision::power_of_two;
use crate::ring::{Basis, Scalar};
use crate::rlwe::cipher::Cipher;
use crate::rlwe::sealed::Encoder;
use crate::{Error, Result};

/// A refreshed value, with the link that its bootstrap has in the witness.
pub(super) type Refreshed = (Value, Arc<Link>);

/// A value as a bootstrap takes it.
struct Input {
    /// Projected, at the last level, without the spare prime.
    cipher: Cipher,
    /// What its slots are multiplied by, besides the projection's gain. It is near 1.
    excess: f64,
}

impl Input {
    /// A value that also has a finer scale is taken from that, and the base's spare prime divides it down. One that is too fine
    /// for that is dropped, if it may be.
    fn new(server: &Server, circuit: &Circuit<'_>, value: &Value) -> Result<Self> {
        let (ring, base) = (&server.ring, server.params.base);
        let quotient = |bits: u32| server.params.chain.moduli[base - 1].q as f64 / power_of_two(bits);
        let (form, bits) = value.form(value.needs_fine_form() || quotient(value.form(true).1) >= 2.0);
        let cipher = form.lower(server, base)?.cipher(server)?;
        if bits == 0 {
            return Ok(Self {
                cipher: circuit.project(&cipher.modulo(&Basis::first(base - 1)))?,
                excess: 1.0,
            });
        }
        let exact = quotient(bits);
        if exact < 2.0 {
            return Err(Error::Invalid(format!(
                "very small constants have given the value a scale that is {bits} bits larger, which cannot be refreshed; \
                 bootstrap it before some of them, or build the parameters with more `scale_bits`"
            )));
        }
        let divided = cipher.times(ring, Scalar::Integer(exact.round() as i64)).mod_down(ring, base - 1);
        Ok(Self { cipher: circuit.project(&divided)?, excess: exact.round() / exact })
    }

    /// The input less an output, times the projection's `gain`.
    fn error(&self, server: &Server, output: &Cipher, gain: usize) -> Result<Cipher> {
        let output = Leveled::of(output.clone()).times_constant(server, self.excess)?;
        let output = output.lower(server, server.params.base)?.cipher(server)?;
        let terms = [(&self.cipher, Scalar::ONE), (&output, Scalar::Integer(-(gain as i64)))];
        Ok(Cipher::combination(&server.ring, &Basis::first(server.params.unspared()), &terms))
    }
}

/// Records the bootstrap of one value, or of two real ones.
pub(super) fn refresh(server: &Server, values: &[&Value]) -> Result<Vec<Refreshed>> {
    let (params, ring) = (&server.params, &server.ring);
    let settings = params.bootstrap.ok_or_else(cannot_bootstrap)?;
    let (bound, more_bits) =
        (settings.working_bound(params.scale_bits), settings.second_pass_bits(params.scale_bits));
    // A second pass could not correct noise that differs from one period to the next.
    let is_enough =
        |period: &usize| more_bits == 0 && values.iter().all(|value| value.lineage.period <= *period);
    let period = periods(params.slots()).into_iter().find(is_enough).unwrap_or(params.slots());
    let (is_real, gain) = (values[0].lineage.is_real, projection_gain(params.slots(), period));
    let circuit = Circuit::new(server, period, is_real, bound)?;

    let inputs =
        values.iter().map(|value| Input::new(server, &circuit, value)).collect::<Result<Vec<_>>>()?;
    let outputs = match more_bits {
        0 => circuit.pass(
            &inputs.iter().map(|input| (input.cipher.clone(), bound / input.excess)).collect::<Vec<_>>(),
        )?,
        _ => two_passes(server, &circuit, &inputs, bound, more_bits)?,
    };

    let witnessed = |((value, input), output): ((&&Value, Input), Cipher)| {
        let error = input.error(server, &output, gain)?;
        let error = error.times(ring, Scalar::Integer((params.witness_gain() / gain) as i64));
        let conjugate = if is_real { error.clone() } else { circuit.conjugate(&error)? };
        let (witness, link) =
            value.lineage.witness.extended(server, Cipher(ring.tensor(&error.0, &conjugate.0)));
        Ok((Value::of(output, Lineage::new(is_real, value.lineage.period, witness)), link))
    };
    values.iter().zip(inputs).zip(outputs).map(witnessed).collect()
}

/// A pass, and then one on its magnified error (Bae, Cheon, Cho, Kim and Kim, "META-BTS: bootstrapping precision beyond the
/// limit").
fn two_passes(
    server: &Server,
    circuit: &Circuit<'_>,
    inputs: &[Input],
    bound: f64,
    bits: u32,
) -> Result<Vec<Cipher>> {
    // The first pass gives halves, for a projection to double. The second could not correct a real value's imaginary noise.
    let halves = inputs.iter().map(|input| (input.cipher.clone(), bound / input.excess / 2.0));
    let first = circuit.pass(&halves.collect::<Vec<_>>())?;
    let first = first.iter().map(|half| circuit.project(half)).collect::<Result<Vec<_>>>()?;
    let magnified = |(input, output): (&Input, &Cipher)| {
        let error = input.error(server, output, 2)?.times(&server.ring, Scalar::Integer(1 << bits));
        Ok((error, bound / input.excess / power_of_two(bits)))
    };
    let second = circuit.pass(&inputs.iter().zip(&first).map(magnified).collect::<Result<Vec<_>>>()?)?;
    Ok(first.iter().zip(&second).map(|(first, second)| circuit.plus(first, second, 1)).collect())
}

/// Starts the work of some bootstraps, so that their witnesses do not keep their inputs alive.
pub(super) fn start(server: &Server, refreshed: &[Refreshed]) -> Result<()> {
    let mut polys = Vec::new();
    for (value, link) in refreshed {
        polys.extend(value.form(false).0.cipher(server)?.0);
        polys.extend(link.sum().0.iter().cloned());
    }
    server.ring.start(&polys).map_err(|error| server.params.with_memory_advice(error))
}
