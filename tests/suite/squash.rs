//! Noise squashing: its results, its noise, and its errors.

use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params};
use lockstep_fhe::unstable::{INSECURE_CLASSIC, INSECURE_MULTI_BIT, secret_bits};
use lockstep_fhe::{Device, Error, Result};

use crate::common::{CPU, on_every_backend, quick_keys, size};

on_every_backend!(squashed_values_decrypt_rightly_with_known_bytes);

const EVERY_BLOCK: u64 = 0xfedc_ba98_7654_3210;

fn squashed_values_decrypt_rightly_with_known_bytes(device: &Device) {
    let digests = [INSECURE_CLASSIC, INSECURE_MULTI_BIT].map(|params| {
        let client = ClientKey::insecure_from_seed(&params, 2);
        let server = Evaluator::new(&client.server_key_with_squashing(), device).unwrap();
        let (a, b) = (
            server.load(&client.encrypt(EVERY_BLOCK)).unwrap(),
            server.load(&client.encrypt(-99i8)).unwrap(),
        );
        let outputs = (
            a.squash(),
            [(&b * 3).squash(), (!&b).squash()],
            &b,
            b.lt(0).squash(),
            Fhe::trivial(200u8).squash(),
        );
        let (a, [product, flipped], b, negative, constant) = server.compute(outputs).unwrap();
        assert_eq!((client.decrypt_squashed(&a), client.decrypt(&b)), (Ok(EVERY_BLOCK), Ok(-99)));
        assert_eq!((client.decrypt_squashed(&product), client.decrypt_squashed(&flipped)), (Ok(-41), Ok(98)));
        assert_eq!(
            (client.decrypt_squashed(&negative), client.decrypt_squashed(&constant)),
            (Ok(true), Ok(200))
        );
        let bytes: Vec<u8> =
            a.blocks().chain(product.blocks()).flatten().flat_map(|word| word.to_le_bytes()).collect();
        blake3::hash(&bytes).to_string()
    });
    assert_eq!(
        digests,
        [
            "dca7da63114e6d1bbd196ee810533b10731620ea5c21f8474dda86c5cf28b820",
            "08d7c78e31a05571448fadab2017b70bfe5c3303485d92fdb964da69e86ea36c"
        ]
    );
}

/// log2 of the noise's root mean square, on the real torus, over `16 * values` blocks.
fn noise(params: Params, values: usize) -> Result<f64> {
    let client = ClientKey::insecure_from_seed(&params, 3);
    let (server, [.., secret]) =
        (Evaluator::new(&client.server_key_with_squashing(), &CPU)?, secret_bits(&client)?);
    let inputs = (0..values)
        .map(|_| Ok(server.load(&client.encrypt(EVERY_BLOCK))?.squash()))
        .collect::<Result<Vec<_>>>()?;
    let squares = server.compute(&inputs)?.into_iter().map(|value| {
        let square = |(block, message): (&[u128], u128)| {
            let phase =
                block.iter().zip(secret).fold(block[4096], |b, (a, &s)| b.wrapping_sub(a * u128::from(s)));
            (phase.wrapping_sub(message << 123) as i128 as f64).powi(2)
        };
        value.blocks().zip(0..).map(square).sum::<f64>()
    });
    let log = (squares.sum::<f64>() / (16 * values) as f64).log2() / 2.0 - 128.0;
    println!("squashed, {params:?}: 2^{log:.1}, {} samples", 16 * values);
    Ok(log)
}

/// The real multi-bit key takes 9 GB, so only the slow run makes it. The quick one has 3 of its 230 steps, whose
/// variances add.
#[test]
fn squashed_noise_is_under_2_to_the_minus_56() -> Result<()> {
    assert!((-66.0..-62.0).contains(&noise(Params::CLASSIC, size(2, 16))?));
    let (params, missing) = size((INSECURE_MULTI_BIT, (230f64 / 3.0).log2() / 2.0), (Params::MULTI_BIT, 0.0));
    assert!((-67.0..-62.0).contains(&(noise(params, 8)? + missing)));
    Ok(())
}

#[test]
fn squashing_needs_its_key_and_decryption_the_same_keys() -> Result<()> {
    let (client, server) = quick_keys();
    let a = server.load(&client.encrypt(7u8))?;
    let message = server.compute((&a * &a).squash()).unwrap_err().to_string();
    assert!(message.starts_with("`squash`: the server key has no squashing key"), "{message}");
    assert!(server.compute(&[a.squash()][..0])?.is_empty());

    let server = Evaluator::new(&client.server_key_with_squashing(), &CPU)?;
    let squashed = server.compute(server.load(&client.encrypt(7u8))?.squash())?;
    assert_eq!(ClientKey::generate(&INSECURE_CLASSIC).decrypt_squashed(&squashed), Err(Error::OtherKeys));
    Ok(())
}
