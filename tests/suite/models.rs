//! Compiled models, in small rings with no security. `python/tests` holds the importer to ONNX Runtime, at real sizes.

use lockstep_fhe::ckks::{
    Array, ClientSpec, Compiler, EncryptedBatch, Evaluator, Function, Program, ProgramKey, Tensor,
};
use lockstep_fhe::unstable::insecure_compiler;
use lockstep_fhe::{Error, Result, Stored};

use crate::common::{CPU, Numbers, OPENCL};
use crate::oracle::format::Parts;

fn uniform(seed: u64, shape: &[usize], bound: f64) -> Tensor {
    let words = Numbers::new(seed).words(shape.iter().product());
    Tensor::new(
        shape,
        words.iter().map(|&word| word as i64 as f64 / i64::MAX as f64 * bound).collect::<Vec<_>>(),
    )
    .unwrap()
}

fn small() -> Compiler {
    insecure_compiler(Program::compiler(), 1024, 12)
}

/// A residual network with a stride, whose images of 2 × 8 × 8 give three scores.
fn network(x: &Array) -> Array {
    let conv = |x: &Array, seed, [to, from]: [usize; 2], stride| {
        x.conv2d(&uniform(seed, &[to, from, 3, 3], 0.4), [stride; 2], [1; 2])
    };
    let first = conv(x, 1, [4, 2], 1).function(Function::Relu);
    let block = conv(&conv(&first, 2, [4, 4], 1).function(Function::Relu), 3, [4, 4], 1) + &first;
    let last = conv(&block.function(Function::Relu), 4, [8, 4], 2).function(Function::Tanh);
    last.reshape(&[x.shape().unwrap()[0], 8, 16]).mean_axis(2).matmul(&uniform(5, &[8, 3], 1.0))
}

/// The program of `network`, and five samples that it has not seen.
pub fn deep() -> (Program, Tensor) {
    (small().compile(&uniform(6, &[100, 2, 8, 8], 1.0), network).unwrap(), uniform(7, &[5, 2, 8, 8], 1.0))
}

fn distance(a: &Tensor, b: &Tensor) -> f64 {
    assert_eq!(a.shape(), b.shape());
    (a.values().iter().zip(b.values()).map(|(a, b)| (a - b) * (a - b)).sum::<f64>() / a.values().len() as f64)
        .sqrt()
}

fn reopened<T: Stored>(item: &T) -> T {
    T::from_bytes(&item.to_bytes().unwrap()).unwrap()
}

fn run(program: &Program, key: &ProgramKey, samples: &Tensor) -> Result<EncryptedBatch> {
    Evaluator::new(&key.server_key(), &CPU)?.run(program, &key.encrypt(samples)?)
}

#[test]
fn a_deep_network_bootstraps_and_has_one_digest_through_files_and_devices() -> Result<()> {
    let (program, samples) = deep();
    let key = program.client_spec().insecure_key_from_seed(1);
    let (keys, batch) = (key.server_key(), key.encrypt(&samples)?);
    let results = Evaluator::new(&keys, &CPU)?.run(&program, &batch)?;
    assert_eq!(
        results.digest(),
        Evaluator::new(&keys, &OPENCL)?.run(&reopened(&program), &reopened(&batch))?.digest()
    );
    assert!(program.bootstraps() >= 2 && program.client_spec().batch() == 2, "{program}");

    let (found, simulation) = (&reopened(&key).decrypt(&reopened(&results))?[0], program.simulate(&samples)?);
    let (to_simulation, to_model) =
        (distance(found, &simulation.outputs[0]), distance(found, &program.evaluate(&samples)?[0]));
    assert!(to_model < 5e-3 && to_simulation < to_model / 10.0, "{to_simulation} {to_model}");
    Ok(())
}

#[test]
fn the_simulators_noise_has_the_size_of_the_real_one() -> Result<()> {
    let (samples, weights) = (uniform(1, &[200, 8], 1.0), uniform(2, &[8, 8], 1.0));
    let program = Program::compiler().compile(&samples, |x| x.matmul(&weights) * x)?;
    let (key, clear) = (program.client_spec().generate_key()?, &program.evaluate(&samples)?[0]);
    let real = distance(&key.decrypt(&run(&program, &key, &samples)?)?[0], clear);
    let simulated = distance(&program.simulate(&samples)?.outputs[0], clear);
    assert!((0.3..3.0).contains(&(simulated / real)), "{simulated} {real}");
    Ok(())
}

#[test]
fn a_result_has_zeros_in_the_slots_that_it_does_not_use() -> Result<()> {
    let (samples, weights) = (uniform(1, &[50, 700], 1.0), uniform(2, &[700, 3], 1.0));
    let program = small().compile(&samples, |x| (x * x).matmul(&weights))?;
    let (key, one) =
        (program.client_spec().insecure_key_from_seed(1), Tensor::new(&[1, 700], &samples.values()[..700])?);
    let results = run(&program, &key, &one)?;
    assert!(distance(&key.decrypt(&results)?[0], &program.evaluate(&one)?[0]) < 1e-4);

    // The three scores repeat with a period of four.
    let slots = key.client_key().decrypt::<f64>(&lockstep_fhe::unstable::ciphertexts_of(&results)[0])?;
    assert!(
        slots
            .iter()
            .enumerate()
            .all(|(i, slot)| (slot - if i % 4 == 3 { 0.0 } else { slots[i % 4] }).abs() < 1e-6)
    );
    Ok(())
}

/// So many diagonals are hoisted only once. The second ciphertext of the result needs no rotation at all.
#[test]
fn a_wide_layer_is_right() -> Result<()> {
    let (samples, weights) = (uniform(1, &[2, 512], 1.0), uniform(2, &[512, 512], 1.0));
    let program = small().compile(&samples, |x| Array::concatenate(&[&x.matmul(&weights), x], 1))?;
    let key = program.client_spec().insecure_key_from_seed(1);
    assert!(
        distance(&key.decrypt(&run(&program, &key, &samples)?)?[0], &program.evaluate(&samples)?[0]) < 1e-4
    );
    Ok(())
}

#[test]
fn a_program_is_the_same_on_any_number_of_threads() {
    let on = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| deep().0.to_bytes())
    };
    assert!(on(1) == on(3));
}

#[test]
fn a_client_refuses_a_spec_with_no_security() -> Result<()> {
    let program = small().compile(&uniform(1, &[9, 2], 1.0), |x| x * 2.0)?;
    assert!(
        matches!(program.client_spec().generate_key(), Err(Error::Invalid(cause)) if cause.contains("128-bit"))
    );
    assert!(program.client_spec().to_bytes().is_err());
    // A hostile server can still write the file, since a key's body starts with that of its spec.
    let mut parts = Parts::of(&program.client_spec().insecure_key_from_seed(1).to_bytes()?);
    parts.body.truncate(parts.description[0] as usize);
    let parts = Parts { kind: [3, 12], id: [0; 32], description: vec![parts.description[0]], ..parts };
    assert!(
        matches!(ClientSpec::from_bytes(&parts.sealed()), Err(Error::Format(cause)) if cause.contains("insecure"))
    );
    Ok(())
}

#[test]
fn code_that_mixes_its_samples_is_refused() {
    let refusal = |model: fn(&Array) -> Array| {
        small().compile(&uniform(1, &[9, 2], 1.0), model).unwrap_err().to_string()
    };
    assert!(refusal(|x| x - x.slice(0, ..1)).contains("depends on the rest of the batch"));
    assert!(refusal(|x| x.matmul(&x.transpose())).contains("depends on the rest of the batch"));
    assert!(refusal(|x| x.reshape(&[1, 2, 1])).contains("must take a batch of any size"));
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let samples = uniform(1, &[9, 2], 1.0);
    let [double, square] = [small().compile(&samples, |x| x * 2.0)?, small().compile(&samples, |x| x * x)?];
    let [key, stranger] = [1, 2].map(|seed| double.client_spec().insecure_key_from_seed(seed));
    let results = run(&double, &key, &samples)?;
    for (outcome, cause) in [
        (run(&square, &key, &samples).map(drop), "another program"),
        (stranger.decrypt(&results).map(drop), "other keys"),
        (Evaluator::new(&key.server_key(), &CPU)?.run(&double, &results).map(drop), "results already"),
        (key.encrypt(&Tensor::from_rows(&[[0.0, f64::NAN]])?).map(drop), "element 1 is NaN"),
        (key.encrypt(&uniform(1, &[0, 2], 1.0)).map(drop), "0 samples"),
        (small().compile(&uniform(1, &[1, 2], 1.0), |x| x * x).map(drop), "at least two samples"),
        (small().tolerance(f64::NAN).compile(&samples, |x| x * x).map(drop), "tolerance"),
        (
            small().tolerance(1e-12).compile(&samples, |x| x.function(Function::Relu)).map(drop),
            "larger tolerance",
        ),
    ] {
        assert!(
            outcome.as_ref().is_err_and(|error| error.to_string().contains(cause)),
            "{cause}: {outcome:?}"
        );
    }
    Ok(())
}
