//! What only CKKS has: its parameters, complex slots, approximation and flooding.

use lockstep_fhe::ckks::{
    Builder, Ciphertext, ClientKey, Complex64, Evaluator, Fhe, Params, PublicKey, ServerKey,
};
use lockstep_fhe::{Error, Result};

use super::cpu;

fn small_keys() -> Result<(ClientKey, Evaluator)> {
    let client = ClientKey::generate(&Params::insecure_from_bits(1024, &[60, 40, 40, 40, 40], &[60], 40)?);
    let key: ServerKey = client.server_key_with_rotations(&[]);
    Ok((client, Evaluator::new(&key, &cpu())?))
}

#[test]
fn parameters_are_built_or_given() -> Result<()> {
    let builder: Builder = Params::builder();
    let default: Params = builder.clone().build()?;
    assert_eq!((default.depth(), default.scale_bits()), (1usize, 40u32));
    let built = builder.depth(3usize).scale_bits(35u32).magnitude_bits(10u32).slots(8192usize).build()?;
    assert!(built.is_secure() && built.slots() >= 8192usize);
    assert_eq!((built.depth(), built.scale_bits()), (3, 35));

    let given = Params::from_bits(8192usize, &[60u32, 40, 40], &[60u32], 40u32)?;
    let primes: Vec<u64> = given.primes();
    assert!(given.is_secure());
    assert_eq!((given.slots(), given.depth()), (4096, 2));
    assert!(primes.len() == 3 && primes.iter().all(|prime| prime % 16384 == 1));
    assert!(matches!(Params::from_bits(1024, &[60, 40], &[60], 40), Err(Error::Invalid(_))));
    assert!(!Params::insecure_from_bits(1024, &[60, 40], &[60], 40)?.is_secure());
    Ok(())
}

#[test]
fn slots_hold_real_and_complex_numbers() -> Result<()> {
    let (client, server) = small_keys()?;
    let public: PublicKey = client.public_key()?;
    let z = Complex64::new(0.5, -1.5);
    let x: Fhe = server.load(&public.encrypt(&[z])?)?;
    let check = |value: Fhe, wanted: Complex64| {
        let found: Complex64 = client.decrypt(&server.compute(value).unwrap()).unwrap()[0];
        assert!((found - wanted).norm() < 1e-4, "{found} is not {wanted}");
    };
    macro_rules! check_scalars {
        ($($scalar:expr),+) => {$(
            check($scalar + &x, $scalar + z);
            check($scalar - &x, $scalar - z);
            check($scalar * &x, $scalar * z);
            check($scalar + x.clone(), $scalar + z);
            check($scalar - x.clone(), $scalar - z);
            check($scalar * x.clone(), $scalar * z);
            check(&x * $scalar, $scalar * z);
        )+};
    }
    check_scalars!(0.25f64, Complex64::new(2.0, 0.75));
    check(x.conjugate(), z.conj());
    assert!(matches!(server.compute((0..5).fold(x, |x, _| &x * &x)), Err(Error::Operand { .. })));
    Ok(())
}

#[test]
fn functions_are_approximated_and_decryptions_flooded() -> Result<()> {
    let (client, server) = small_keys()?;
    let fresh: Ciphertext = client.encrypt(&[0.5, -0.75])?;
    let powers = server.load(&fresh)?.approximate(f64::exp, -1.0..=1.0, 7usize, 2usize);
    let found: Vec<f64> = client.decrypt(&server.compute(powers)?)?;
    assert!((found[0] - 0.5f64.exp()).abs() < 1e-4 && (found[1] - (-0.75f64).exp()).abs() < 1e-4);

    let flooded: Vec<f64> = client.decrypt_with_flooding(&fresh, 1e-3)?;
    assert!((flooded[0] - 0.5).abs() < 1e-2);
    assert!(flooded[2..].iter().any(|slot| slot.abs() > 1e-3));
    Ok(())
}
