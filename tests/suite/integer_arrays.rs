//! TFHE's arrays, as Rust uses them. The Python tests hold every operation to NumPy itself.

use lockstep_fhe::files::Reader;
use lockstep_fhe::tfhe::dynamic::{Operation, Simulator, Type};
use lockstep_fhe::tfhe::{
    Array, ClientKey, EncryptedArray, Evaluator, Fhe, Plain, Plan, Program, Reduction, Tensor, U256,
};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use lockstep_fhe::{Error, Result, Stored};

use crate::common::{CPU, OPENCL};
use crate::oracle::format::{Parts, checked_in};

fn tensor<T: Plain>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::new(shape, values).unwrap()
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, cause: &str) {
    let message = outcome.err().map(|error| error.to_string());
    assert!(message.as_ref().is_some_and(|message| message.contains(cause)), "{message:?} lacks `{cause}`");
}

#[test]
fn operations_give_numpys_results() -> Result<()> {
    let simulator = Simulator::new(Plan::Lean);
    let a = simulator.load_array(&tensor(&[2, 2], &[-7i8, 5, -128, 0]))?;
    let b = simulator.load_array(&tensor(&[2], &[200u8, 0]))?;
    let wide = simulator.load_array(&tensor(&[], &[u64::MAX]))?;
    let cases = [
        (&a + &b, tensor(&[2, 2], &[193i16, 5, 72, 0])),
        (&a / 2i8, tensor(&[2, 2], &[-4i8, 2, -64, 0])),
        (&a % &b, tensor(&[2, 2], &[193i16, 0, 72, 0])),
        (&a / 0i8, tensor(&[2, 2], &[0i8; 4])),
        (&wide + -1i64, tensor(&[], &[i128::from(u64::MAX) - 1])),
        (&a >> -1i8, tensor(&[2, 2], &[-1i8, 0, -1, 0])),
        (a.gt(0i8).select(&a, !&a), tensor(&[2, 2], &[6i8, 5, 127, -1])),
        (a.sum(), tensor(&[], &[-130i64])),
        (a.ne(0i8).sum_axis(0), tensor(&[2], &[2i64, 1])),
        (a.reduce(Reduction::Argmin, -1), tensor(&[2], &[0i64, 0])),
        (a.accumulate(Reduction::Product, 0), tensor(&[2, 2], &[-7i64, 5, 896, 0])),
        (a.sort(0).transpose(), tensor(&[2, 2], &[-128i8, -7, 0, 5])),
        (a.matmul(&b), tensor(&[2], &[-1400i16, -25600])),
        (
            Array::concatenate(&[&a.slice(0, 1..), &b.reshape(&[1, 2])], 0),
            tensor(&[2, 2], &[-128i16, 0, 200, 0]),
        ),
        (a.slice(1, 0..0).sum_axis(1), tensor(&[2], &[0i64, 0])),
    ];
    for (found, expected) in cases {
        assert_eq!(simulator.compute_array(&found)?, expected);
    }
    Ok(())
}

#[test]
fn a_negative_amount_of_a_narrow_type_is_out_of_range() -> Result<()> {
    let simulator = Simulator::new(Plan::Lean);
    let amounts = simulator.load_array(&tensor(&[3], &[-128i8, -1, 127]))?;
    let one = simulator.load_array(&tensor(&[], &[U256::ONE]))?;
    let shifted = tensor(&[3], &[U256::ZERO, U256::ZERO, U256::ONE << 127u32]);
    assert_eq!(simulator.compute_array(&(&one << &amounts))?, shifted);

    let values: Vec<_> = (1..=200u8).map(|value| Array::from(Fhe::trivial(value))).collect();
    let found = Array::apply(Operation::Get, &[&amounts].into_iter().chain(&values).collect::<Vec<_>>());
    assert_eq!(simulator.compute_array(&found[0])?, tensor(&[3], &[0u8, 0, 128]));
    assert_eq!(simulator.compute_array(&found[1])?, tensor(&[3], &[false, false, true]));
    Ok(())
}

#[test]
fn mistakes_are_carried_and_name_their_operation() -> Result<()> {
    let a = Simulator::new(Plan::Lean).load_array(&tensor(&[3], &[1i8, 2, 3]))?;
    let other = Simulator::new(Plan::Lean).load_array(&tensor(&[], &[1i8]))?;
    let long = Array::from(&tensor(&[5000], &[0u8; 5000]));
    let cases = [
        (&a + tensor(&[2], &[1u8, 2]), "`add`: the shapes [3] and [2] do not broadcast"),
        (&a % &other, "two evaluators"),
        (a.slice(0, 0..0).reduce(Reduction::Max, 0), "`max`: axis 0 has no elements"),
        (a.sum_axis(1), "no axis 1"),
        (a.matmul(1i8), "have no product"),
        (Array::apply(Operation::Pow, &[&a, &a]).swap_remove(0), "give it an unsigned type"),
        (long.reshape(&[5000, 1]) + &long, "too large"),
        (a.slice(0, 0..0).reshape(&[0, 1 << 40]), "too large"),
        (
            long.reshape(&[2500, 2]).take(1, &[0, 1, 0]).matmul(long.reshape(&[2, 2500]).take(0, &[0, 1, 0])),
            "pairs of elements",
        ),
    ];
    for (spoilt, cause) in cases {
        assert_refused((spoilt * 2u8).sum().shape(), cause);
    }
    Ok(())
}

/// It takes an encrypted matrix, a flag, a clear vector and an empty array.
fn program() -> Result<Program> {
    let (mut builder, ty) = (Program::builder(), Type::of::<u8>());
    let (matrix, flag) = (builder.array_input(ty, &[2, 1])?, builder.input::<bool>());
    let (vector, empty) = (builder.clear_array_input(ty, &[2])?, builder.array_input(ty, &[0, 3])?);
    builder.compile((empty, matrix ^ vector, !flag), Plan::Lean)
}

#[test]
fn a_stored_program_keeps_the_shapes_of_its_arrays() -> Result<()> {
    let program = Program::from_bytes(&program()?.to_bytes()?)?;
    let (matrix, vector, empty) =
        (tensor(&[2, 1], &[1u8, 2]), tensor(&[2], &[4u8, 8]), tensor::<u8>(&[0, 3], &[]));
    let expected = vec![empty.clone(), tensor(&[2, 2], &[5u8, 9, 6, 10]), tensor(&[], &[false])];
    assert_eq!(program.simulate((&matrix, true, &vector, &empty)), Ok(expected.clone()));
    assert_eq!(program.simulate(([1u8, 2], true, [4u8, 8])), Ok(([5u8, 9, 6, 10], false)));
    assert_refused(
        program.simulate::<Vec<Tensor>>((&vector, true, &vector)),
        "the shape [2], where the program takes [2, 1]",
    );

    let client = ClientKey::insecure_from_seed(&INSECURE_CLASSIC, 1);
    let input = EncryptedArray::from_bytes(&client.public_key()?.encrypt_array(&matrix)?.to_bytes()?)?;
    let digests = [&*CPU, &*OPENCL].map(|device| {
        let server = Evaluator::new(&client.server_key(), device)?;
        let (_, array, flag): (Array, Array, Fhe<bool>) =
            server.run(&program, (server.load_array(&input)?, true, &vector))?;
        let (before, array, after) = server.compute((&flag, &array, !&flag))?;
        assert_eq!((client.decrypt(&before)?, client.decrypt(&after)?), (false, true));
        assert_eq!(client.decrypt_array(&array)?, expected[1]);
        array.digest()
    });
    assert_eq!(digests[0].clone()?, digests[1].clone()?);
    Ok(())
}

#[test]
fn checked_in_files_open_and_lies_about_shapes_are_refused() -> Result<()> {
    let [array, program] = ["array", "array-program"].map(|name| checked_in(&format!("../v2/tfhe-{name}")));
    let client = ClientKey::from_bytes(&checked_in("tfhe-client"))?;
    assert_eq!(client.decrypt_array(&Stored::from_bytes(&array)?)?, tensor(&[2, 1], &[-3i8, 4]));
    assert_eq!(
        Program::from_bytes(&program)?.simulate(tensor(&[2, 1], &[-3i8, 4])),
        Ok(tensor(&[1, 2], &[2i8, -5]))
    );

    type Lie = fn(&mut Parts);
    let lies: [(&[u8], Lie, &str); 5] = [
        (&array, |file| *file.description.last_mut().unwrap() = 2, "2 values do not fill the shape [2, 2]"),
        (&array, |file| file.body[2] = 0, "an element is u8, but must be i8"),
        (
            &program,
            |file| *file.body.iter_mut().nth_back(3).unwrap() = 3,
            "does not match the program's values",
        ),
        (&program, |file| *file.body.last_mut().unwrap() = 0xff, "too large"),
        (&program, |file| *file.body.iter_mut().nth_back(11).unwrap() = 3, "cut short"),
    ];
    for (bytes, lie, cause) in lies {
        let mut parts = Parts::of(bytes);
        lie(&mut parts);
        let outcome = Reader::from_bytes(&parts.sealed()).and_then(Reader::inspect);
        assert!(matches!(outcome, Err(Error::Format(_))), "{cause}: {outcome:?}");
        assert_refused(outcome, cause);
    }
    Ok(())
}
