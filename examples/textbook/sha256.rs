//! SHA-256's compression function, as FIPS 180-4 writes it.

use lockstep_fhe::tfhe::Fhe;

/// The standard's first example.
pub const DIGEST_OF_ABC: [u32; 8] =
    [0xba7816bf, 0x8f01cfea, 0x414140de, 0x5dae2223, 0xb00361a3, 0x96177a9c, 0xb410ff61, 0xf20015ad];

/// The first 32 bits of the fraction in a root of each of the first primes.
fn fractions<const N: usize>(degree: u32) -> [u32; N] {
    let mut primes = (2u128..).filter(|&n| (2..n).all(|divisor| n % divisor != 0));
    std::array::from_fn(|_| {
        let scaled = primes.next().unwrap_or(0) << (32 * degree);
        (0..36).rev().fold(0u128, |root, bit| {
            if (root | 1 << bit).pow(degree) <= scaled { root | 1 << bit } else { root }
        }) as u32
    })
}

/// The state before the first block.
pub fn initial_state() -> [u32; 8] {
    fractions(2)
}

/// The one block of a message of up to 55 bytes.
pub fn padded(message: &[u8]) -> [u32; 16] {
    let mut bytes = [message, &[0x80]].concat();
    bytes.resize(56, 0);
    bytes.extend((8 * message.len() as u64).to_be_bytes());
    std::array::from_fn(|i| u32::from_be_bytes(std::array::from_fn(|j| bytes[4 * i + j])))
}

/// The state after one more block of 16 words.
pub fn compress(state: &[Fhe<u32>; 8], block: &[Fhe<u32>]) -> [Fhe<u32>; 8] {
    let mut w = block.to_vec();
    for t in 16..64 {
        let s0 = w[t - 15].rotate_right(7) ^ w[t - 15].rotate_right(18) ^ (&w[t - 15] >> 3);
        let s1 = w[t - 2].rotate_right(17) ^ w[t - 2].rotate_right(19) ^ (&w[t - 2] >> 10);
        w.push(s1 + &w[t - 7] + s0 + &w[t - 16]);
    }
    let mut working = state.clone();
    for (k, w) in fractions::<64>(3).into_iter().zip(w) {
        let [a, b, c, d, e, f, g, h] = working;
        let choice = (&e & &f) ^ (!&e & &g);
        let majority = (&a & &b) ^ (&a & &c) ^ (&b & &c);
        let t1 = h + (e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25)) + choice + k + w;
        let t2 = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22)) + majority;
        working = [&t1 + t2, a, b, c, d + t1, e, f, g];
    }
    std::array::from_fn(|i| &state[i] + &working[i])
}
