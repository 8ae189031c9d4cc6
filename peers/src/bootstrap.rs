//! The keyswitch and bootstrap of a batch.

use std::time::Duration;

use lockstep_fhe::tfhe::{ClientKey, Params};
use lockstep_fhe::unstable::{decrypt, encrypt, host_key};
use lockstep_reference::cpu::{Cpu, Level};
use lockstep_reference::kernels::{Bootstrap, Keyswitch};
use lockstep_reference::tfhe::{LARGE, Lookup, narrow};
use lockstep_reference::{Backend, Kernel, Source};
use rayon::prelude::*;
use tfhe::shortint::parameters::PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128;

use crate::{Result, ensure, medians, timed};

fn function(x: u64) -> u64 {
    (3 * x + 1) % 4
}

/// Zero threads means all of them.
pub fn compare(batch: usize, threads: usize, rounds: u64) -> Result<[Duration; 2]> {
    let (client, cpu) = (ClientKey::generate(&Params::CLASSIC), Cpu::with(Level::detect()?, threads)?);
    let (host, digit) = (host_key(&client.server_key())?, "u2".parse()?);
    let (mut large, mut small) = (cpu.alloc(batch, LARGE)?, cpu.alloc(batch, host.shape().small())?);
    let key = cpu.load(&Source::Key(host))?;
    let table = std::array::from_fn(|x| (function(x as u64) as u32) << 27);
    let lookups: Vec<_> = (0..batch as u32).map(|row| Lookup::single(table, row)).collect();

    let (peer_client, peer) = tfhe::shortint::gen_keys(PARAM_MESSAGE_2_CARRY_2_KS32_PBS_TUNIFORM_2M128);
    let (peer_table, pool) =
        (peer.generate_lookup_table(function), rayon::ThreadPoolBuilder::new().num_threads(threads).build()?);

    medians(rounds, |seed| {
        let messages: Vec<u64> = (0..batch as u32).map(|i| seed.rotate_right(i) % 4).collect();
        let mut blocks: Vec<_> =
            messages.iter().map(|&message| encrypt(&client, digit, [message as u8])).collect();
        let mut words: Vec<_> =
            blocks.iter().flat_map(|block| &block.words).map(|&word| narrow(word)).collect();
        cpu.write(&mut large, 0, &words)?;
        let (done, ours) = timed(|| {
            Keyswitch { count: batch }.run(&cpu, Some(&key), [&large], &mut small)?;
            Bootstrap { lookups: lookups.clone() }.run(&cpu, Some(&key), [&small], &mut large)
        });
        done.and_then(|()| cpu.read(&large, 0, &mut words))?;
        for ((block, words), &message) in blocks.iter_mut().zip(words.chunks(LARGE)).zip(&messages) {
            block.words = words.iter().map(|&word| u64::from(word) << 32).collect();
            ensure(decrypt(&client, block)?[..] == [function(message) as u8], "Lockstep")?;
        }

        let mut blocks: Vec<_> = messages.iter().map(|&message| peer_client.encrypt(message)).collect();
        let apply = |block| peer.apply_lookup_table_assign(block, &peer_table);
        let ((), theirs) = timed(|| pool.install(|| blocks.par_iter_mut().for_each(apply)));
        ensure(
            blocks.iter().zip(messages).all(|(block, x)| peer_client.decrypt(block) == function(x)),
            "TFHE-rs",
        )?;
        Ok([ours, theirs])
    })
}
