//! What only BFV has: its parameters, its integer types, its rows and its noise budget.

use lockstep_fhe::bfv::{Builder, Ciphertext, ClientKey, Evaluator, Fhe, Params, PublicKey, ServerKey};
use lockstep_fhe::{Error, Result};

use super::cpu;

#[test]
fn parameters_are_built_or_given() -> Result<()> {
    let builder: Builder = Params::builder();
    assert_eq!(builder.clone().build()?.plain_modulus(), 65537u64);
    let built: Params = builder.depth(2usize).plain_modulus(786_433u64).slots(8192usize).build()?;
    assert!(built.is_secure() && built.slots() >= 8192usize);
    assert_eq!(built.plain_modulus(), 786_433);

    let given = Params::from_bits(4096usize, &[34u32, 34], &[35u32], 65537u64)?;
    let primes: Vec<u64> = given.primes();
    assert!(given.is_secure() && given.slots() == 4096);
    assert!(primes.len() == 2 && primes.iter().all(|prime| prime.ilog2() == 33 && prime % 8192 == 1));
    assert!(matches!(Params::from_bits(1024, &[50, 50], &[50], 12289), Err(Error::Invalid(_))));
    assert!(!Params::insecure_from_bits(1024, &[50, 50], &[50], 12289)?.is_secure());
    Ok(())
}

#[test]
fn slots_hold_each_integer_type_until_the_noise_is_spent() -> Result<()> {
    let client: ClientKey = ClientKey::generate(&Params::insecure_from_bits(1024, &[50, 50], &[55], 12289)?);
    let public: PublicKey = client.public_key()?;
    let key: ServerKey = client.server_key_with_rotations(&[]);
    let server: Evaluator = Evaluator::new(&key, &cpu())?;
    macro_rules! check {
        ($($t:ty)+) => {$(
            let x: Fhe = server.load(&public.encrypt::<$t>(&[3])?)?;
            let ten: $t = 10;
            let found = [ten + &x, ten - &x, ten * &x, ten + x.clone(), ten - x.clone(), ten * x.clone(), x * ten];
            let found = server.compute(found)?.map(|value| client.decrypt::<$t>(&value).unwrap()[0]);
            assert_eq!(found, [13, 7, 30, 13, 7, 30, 30]);
        )+};
    }
    check!(i32 i64 u32 u64);

    let fresh: Ciphertext = client.encrypt(&[-4i64])?;
    let x = server.load(&fresh)?;
    assert_eq!(client.decrypt::<u64>(&fresh)?[0], 12289 - 4);
    assert_eq!(client.decrypt::<i64>(&server.compute(x.swap_rows())?)?[512], -4);
    assert_eq!(client.decrypt::<i64>(&server.compute(x.switch_modulus())?)?[0], -4);

    let budget: u32 = client.noise_budget(&fresh)?;
    assert!((1..budget).contains(&client.noise_budget(&server.compute(&x * &x)?)?));
    let spent = server.compute((0..8).fold(x, |x, _| &x * &x))?;
    assert_eq!(client.noise_budget(&spent)?, 0);
    assert!(matches!(client.decrypt::<i64>(&spent), Err(Error::Exhausted(_))));
    Ok(())
}
