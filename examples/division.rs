//! Divides two encrypted numbers on the best device present, and multiplies back.

use lockstep_fhe::Device;
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Params};

fn main() -> lockstep_fhe::Result<()> {
    let client = ClientKey::generate(&Params::MULTI_BIT);
    let server = Evaluator::new(&client.server_key(), &Device::auto()?)?; // or Device::open("cpu")?

    let a = server.load(&client.encrypt(-1000i64))?; // Ciphertext<i64> becomes Fhe<i64>
    let b = server.load(&client.encrypt(7i64))?;
    let (quotient, remainder) = a.div_rem(&b);
    let back = &quotient * &b + &remainder;

    let (quotient, back) = server.compute((&quotient, &back))?; // one value, a tuple or a slice
    assert_eq!((client.decrypt(&quotient)?, client.decrypt(&back)?), (-142, -1000));
    println!("-1000 / 7 = {}", client.decrypt(&quotient)?);
    Ok(())
}
