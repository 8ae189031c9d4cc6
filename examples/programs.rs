//! Compiles SHA-256, AES-128 and a sorting network from the plain code in `textbook`, prices them, and tries them on clear
//! numbers. With `--encrypted` it runs them under encryption too, which takes two cores some minutes.

mod textbook;

use std::fmt::Debug;

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Inputs, Outputs, Params, Plain, Plan, Program, Results};
use lockstep_fhe::{Device, Result};
use textbook::{aes, sha256, sort};

fn check<T, O: Outputs>(name: &str, inputs: &[T], expected: &[T], code: impl Fn(&[Fhe<T>]) -> O) -> Result<()>
where
    T: Plain + Inputs + Results + PartialEq + Debug,
{
    let mut builder = Program::builder();
    let values: Vec<_> = inputs.iter().map(|_| builder.input()).collect();
    let program = builder.compile(code(&values), Plan::Lean)?;
    println!("{name}: {} levels, {} bootstraps", program.cost().levels, program.cost().bootstraps);
    assert_eq!(program.simulate::<Vec<T>>(inputs)?, expected);

    if std::env::args().any(|argument| argument == "--encrypted") {
        let client = ClientKey::generate(&Params::CLASSIC);
        let server = Evaluator::new(&client.server_key(), &Device::auto()?)?;
        let loaded =
            inputs.iter().map(|&input| server.load(&client.encrypt(input))).collect::<Result<Vec<_>>>()?;
        let results = server.compute(server.run::<Vec<Fhe<T>>>(&program, &loaded)?)?;
        assert_eq!(
            results.iter().map(|result| client.decrypt(result)).collect::<Result<Vec<_>>>()?,
            expected
        );
        println!("{name}: right under encryption");
    }
    Ok(())
}

fn main() -> Result<()> {
    let inputs = [&sha256::initial_state()[..], &sha256::padded(b"abc")].concat();
    let hash = |words: &[Fhe<u32>]| sha256::compress(&std::array::from_fn(|i| words[i].clone()), &words[8..]);
    check("SHA-256", &inputs, &sha256::DIGEST_OF_ABC, hash)?;

    let [key, block, expected] = aes::EXAMPLE.map(u128::to_be_bytes);
    let encrypt = |bytes: &[Fhe<u8>]| aes::encrypt(&bytes[..16], &bytes[16..], aes::substitute_by_gates);
    check("AES-128", &[&block[..], &aes::round_keys(key)].concat(), &expected, encrypt)?;

    check("sorting", &[31, 4, 159, 26, 5, 35, 8], &[4, 5, 8, 26, 31, 35, 159], sort::sorted)
}
