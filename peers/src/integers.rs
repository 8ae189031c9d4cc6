//! One integer operation on all threads, through each library's own operators.

use std::time::Duration;

use lockstep_fhe::Device;
use lockstep_fhe::tfhe::{ClientKey, Evaluator, Fhe, Params};
use tfhe::prelude::*;
use tfhe::shortint::parameters::PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128;
use tfhe::{ConfigBuilder, FheInt16, FheUint64};

use crate::{Result, ensure, medians, timed};

fn keys() -> Result<(ClientKey, Evaluator, tfhe::ClientKey)> {
    let (peer_client, peer) = tfhe::generate_keys(ConfigBuilder::with_custom_parameters(
        PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128,
    ));
    tfhe::set_server_key(peer);
    let client = ClientKey::generate(&Params::CLASSIC);
    let server = Evaluator::new(&client.server_key(), &Device::open("cpu")?)?;
    Ok((client, server, peer_client))
}

fn binary(
    rounds: u64,
    ours: fn(&Fhe<u64>, &Fhe<u64>) -> Fhe<u64>,
    theirs: fn(&FheUint64, &FheUint64) -> FheUint64,
    clear: fn(u64, u64) -> u64,
) -> Result<[Duration; 2]> {
    let (client, server, peer) = keys()?;
    medians(rounds, |x| {
        let y = x.rotate_left(29);
        let (a, b) = (server.load(&client.encrypt(x))?, server.load(&client.encrypt(y))?);
        let (result, our_time) = timed(|| server.compute(ours(&a, &b)));
        ensure(client.decrypt(&result?)? == clear(x, y), "Lockstep")?;
        let (a, b) = (FheUint64::encrypt(x, &peer), FheUint64::encrypt(y, &peer));
        let (result, their_time) = timed(|| theirs(&a, &b));
        ensure(clear(x, y) == FheDecrypt::<u64>::decrypt(&result, &peer), "TFHE-rs")?;
        Ok([our_time, their_time])
    })
}

pub fn add() -> Result<[Duration; 2]> {
    binary(9, |a, b| a + b, |a, b| a + b, u64::wrapping_add)
}

pub fn mul() -> Result<[Duration; 2]> {
    binary(3, |a, b| a * b, |a, b| a * b, u64::wrapping_mul)
}

pub fn div_rem() -> Result<[Duration; 2]> {
    let (client, server, peer) = keys()?;
    medians(3, |seed| {
        let (x, y) = (seed as i16, (seed >> 32) as i16 >> 8 | 1);
        let expected = (x.wrapping_div(y), x.wrapping_rem(y));
        let (a, b) = (server.load(&client.encrypt(x))?, server.load(&client.encrypt(y))?);
        let (results, our_time) = timed(|| server.compute(a.div_rem(&b)));
        let (quotient, remainder) = results?;
        ensure((client.decrypt(&quotient)?, client.decrypt(&remainder)?) == expected, "Lockstep")?;
        let (a, b) = (FheInt16::encrypt(x, &peer), FheInt16::encrypt(y, &peer));
        let ((quotient, remainder), their_time) = timed(|| a.div_rem(&b));
        let found: (i16, i16) = (quotient.decrypt(&peer), remainder.decrypt(&peer));
        ensure(found == expected, "TFHE-rs")?;
        Ok([our_time, their_time])
    })
}
