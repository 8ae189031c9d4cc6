//! Compiles arbitrary array code in a small ring, and holds its encrypted results to the simulator's. Then damages the files of its
//! program and of its key, and uses whatever opens.

use arbitrary::Arbitrary;
use lockstep_fhe::ckks::{Array, Evaluator, Function, Program, ProgramKey, Tensor};
use lockstep_fhe::unstable::insecure_compiler;
use lockstep_fhe::{Device, Error, Result, Stored};

use crate::oracle::format::Parts;

#[derive(Arbitrary, Debug)]
struct Input {
    lengths: [u8; 3],
    /// For each layer, its kind and two choices.
    layers: [[u8; 3]; 5],
    /// Bytes of a file's body, and what to set them to.
    damage: [(u16, u8); 2],
}

fn tensor(shape: &[usize], seed: u8) -> Tensor {
    let number = |i: usize| {
        let word =
            (i as u64 + 1 + 4096 * u64::from(seed)).wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_pow(3);
        word as i64 as f64 / i64::MAX as f64
    };
    Tensor::new(shape, (0..shape.iter().product()).map(number).collect::<Vec<_>>()).unwrap()
}

/// Every value has a batch, channels, a height and a width.
fn layer(x: &Array, earlier: &[Array], [kind, a, b]: [u8; 3]) -> Result<Array> {
    let (shape, axis, small) = (x.shape()?, 1 + usize::from(a % 3), 1 + usize::from(b % 3));
    let other = earlier.iter().find(|other| other.shape().as_ref() == Ok(&shape)).unwrap_or(x);
    Ok(match kind % 12 {
        0 => x.matmul(&tensor(&[shape[3], 1 + usize::from(a % 9)], b)),
        1 | 2 => {
            x.conv2d(&tensor(&[1 + usize::from(a % 5), shape[1], small, 3], b), [small, 1 + axis % 2], [1; 2])
        }
        3 => x.permute_axes([&[0, 2, 1, 3], &[0, 3, 1, 2], &[0, 1, 3, 2]][axis - 1]),
        4 => x.slice(axis as isize, usize::from(b) % shape[axis]..),
        5 => Array::concatenate(&[x, other], axis as isize),
        6 => x.mean_axis(3).reshape(&[shape[0], 1, shape[2], shape[1]]),
        7 => x * &tensor(&[shape[1], 1, 1], b) + &tensor(&[shape[3]], a),
        8 => x + other,
        9 => x * other,
        10 => x.function(Function::Relu),
        _ => x.function(Function::Tanh),
    })
}

fn encrypted(program: &Program, key: &ProgramKey, samples: &Tensor) -> Result<Vec<Tensor>> {
    let batch = key.encrypt(samples)?;
    key.decrypt(&Evaluator::new(&key.server_key(), &Device::open("cpu")?)?.run(program, &batch)?)
}

fn damaged<T: Stored>(item: &T, input: &Input) -> Option<T> {
    let mut parts = Parts::of(&item.to_bytes().unwrap());
    for (at, value) in input.damage {
        // This leaves out the secret that follows a key's spec, which has a checksum of its own.
        parts.body[usize::from(at) % parts.description[0] as usize] = value;
    }
    T::from_bytes(&parts.sealed())
        .inspect_err(|error| assert!(matches!(error, Error::Format(_)), "{error}"))
        .ok()
}

pub fn check(bytes: &[u8]) {
    let input: Input = super::structured(bytes);
    let own = input.lengths.map(|length| 1 + usize::from(length % 9));
    let [calibration, samples] = [40, 3].map(|count| tensor(&[&[count], &own[..]].concat(), 0));
    let model = |x: &Array| {
        let mut values = vec![x.clone()];
        for choices in input.layers {
            values.push(layer(&values[values.len() - 1], &values, choices).unwrap());
        }
        values.split_off(input.layers.len())
    };
    let program =
        match insecure_compiler(Program::compiler().tolerance(0.05), 1024, 8).compile(&calibration, model) {
            Err(Error::Invalid(cause)) if cause.starts_with("no polynomials") => return,
            compiled => compiled.unwrap(),
        };
    let (simulation, key) =
        (program.simulate(&samples).unwrap(), program.client_spec().insecure_key_from_seed(1));
    if simulation.excursions.is_empty() {
        let (found, wanted) =
            (&encrypted(&program, &key, &samples).unwrap()[0], simulation.outputs[0].values());
        let size =
            program.evaluate(&calibration).unwrap()[0].values().iter().fold(1.0, |most, x| x.abs().max(most));
        assert!(
            found.values().iter().zip(wanted).all(|(a, b)| (a - b).abs() < 0.01 * size),
            "{input:?}\n{program}"
        );
    }

    let by_program = damaged(&program, &input).map(|program| {
        assert!(program.to_string().contains("Device memory"));
        program.simulate(&samples).and(encrypted(
            &program,
            &program.client_spec().insecure_key_from_seed(1),
            &samples,
        ))
    });
    for used in [by_program, damaged(&key, &input).map(|key| encrypted(&program, &key, &samples))] {
        assert!(!matches!(used, Some(Err(Error::Internal(_)))), "{used:?}");
    }
}
