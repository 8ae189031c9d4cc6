//! Encrypts and decrypts lists, on all cores.

use lockstep_reference::cpu::{Level, SecretFactor};
use lockstep_reference::packing::RANK;
use lockstep_reference::tfhe::{LARGE, N};
use zeroize::Zeroizing;

use super::{Blocks, List, PACKED_FACTOR, Types, bodies_of, seeded_mask};
use crate::fallible::{grow, zeros};
use crate::random::Seed;
use crate::tfhe::client_key::Secrets;
use crate::tfhe::packing_key::add_secret_product;
use crate::tfhe::parallel::for_each_chunk;
use crate::tfhe::params::{GLWE_NOISE, LOG_DELTA};
use crate::tfhe::radix::Radix;
use crate::tfhe::values::{self, Inputs, Results};
use crate::tfhe::{ClientKey, PublicKey};
use crate::{Error, Result};

type Digits = Zeroizing<Vec<u8>>;

/// The types and all the digits of some clear values.
fn clear_digits(values: &impl Inputs) -> Result<(Types, Digits)> {
    let (mut types, mut digits) = (Types::default(), Digits::default());
    let add = |value: Radix| {
        let encrypted = || {
            Error::Invalid(format!("value {} is encrypted already; `pack` takes such values", types.len()))
        };
        let own = Zeroizing::new(value.constant_digits()?.ok_or_else(encrypted)?);
        grow(&mut digits, own.len())?;
        digits.extend_from_slice(&own);
        types.push(value.ty(), 1)
    };
    values::visit(values, add).map_err(|error| error.within("encrypt_list"))?;
    Ok((types, digits))
}

/// The large key as a polynomial, ready to multiply masks by.
fn large_factor(secrets: &Secrets) -> Result<SecretFactor> {
    Ok(SecretFactor::new(Level::detect()?, &secrets.large.as_chunks().0[0]))
}

fn add_digits(bodies: &mut [u64], digits: &[u8]) {
    bodies
        .iter_mut()
        .zip(digits)
        .for_each(|(body, &digit)| *body = body.wrapping_add(u64::from(digit) << LOG_DELTA));
}

/// The digit that is nearest to a phase, whose digits sit above this many bits.
fn nearest(phase: u64, log_delta: u32) -> u8 {
    (phase.wrapping_add(1 << (log_delta - 1)) >> log_delta) as u8
}

impl ClientKey {
    /// Encrypts clear numbers, or a tuple, slice, array or `Vec` of them, as one list. That is far quicker to make and to load
    /// than a ciphertext for each.
    pub fn encrypt_list(&self, values: impl Inputs) -> Result<List> {
        let (secrets, (types, digits)) = (self.secrets()?, clear_digits(&values)?);
        let (fresh, secret) = (self.freshness.next(&secrets.seed)?, large_factor(secrets)?);
        let (seed, noise) = (*fresh.derive("list masks", &[]).bytes(), fresh.derive("list noise", &[]));
        let mut bodies = zeros(digits.len())?;
        for_each_chunk(&mut bodies, N, |glwe, bodies| {
            let (mut noise, mut body) = (noise.stream(glwe), Zeroizing::new([0; N]));
            body.fill_with(|| noise.noise(GLWE_NOISE));
            secret.add_product(&seeded_mask(&seed, glwe), &mut body);
            bodies.copy_from_slice(&body[..bodies.len()]);
            add_digits(bodies, bodies_of(&digits, glwe, N));
        })?;
        Ok(List::new(secrets.keys, types, Blocks::Seeded { seed, bodies }))
    }

    /// Decrypts a list of any form, to clear numbers in the shape that is asked for: `decrypt_list::<(bool, Vec<u64>)>(&list)`.
    pub fn decrypt_list<R: Results>(&self, list: &List) -> Result<R> {
        let digits = self.digits_of(list)?;
        // A block that holds more than its type's digits can is damaged. They are ORed together, so that no secret steers a branch.
        let (mut rest, mut excess) = (&digits[..], 0);
        for (ty, count) in list.types.runs() {
            let own;
            (own, rest) = rest.split_at(count * ty.digits());
            excess |= own.iter().fold(0, |all, digit| all | digit) & !ty.largest_digit();
        }
        if excess != 0 {
            return Err(Error::Damaged);
        }
        values::take_from("decrypt_list", list.len(), &[], &|index| {
            let (ty, blocks) = list.types.get(index)?;
            Some(Radix::constant(ty, digits[blocks].iter().copied(), false))
        })
    }

    /// What each block decrypts to, with any bits above its digit.
    fn digits_of(&self, list: &List) -> Result<Digits> {
        let (secrets, size) = (self.secrets()?, list.polynomial_size());
        secrets.keys.admit(&list.keys)?;
        let (large, packing) = (large_factor(secrets)?, secrets.packing());
        let decrypt_glwe = |mask: &[u64; N], bodies: &[u64], digits: &mut [u8]| {
            let mut product = Zeroizing::new([0; N]);
            large.add_product(mask, &mut product);
            for ((digit, body), product) in digits.iter_mut().zip(bodies).zip(product.iter()) {
                *digit = nearest(body.wrapping_sub(*product), LOG_DELTA);
            }
        };
        let mut digits = Zeroizing::new(zeros(list.types.blocks())?);
        for_each_chunk(&mut digits, size, |glwe, digits| match &*list.blocks {
            Blocks::Seeded { seed, bodies } => {
                decrypt_glwe(&seeded_mask(seed, glwe), bodies_of(bodies, glwe, N), digits)
            }
            Blocks::Compact { masks, bodies } => {
                decrypt_glwe(&masks.as_chunks().0[glwe], bodies_of(bodies, glwe, N), digits)
            }
            Blocks::Packed { masks, bodies } => {
                let mut product = Zeroizing::new(vec![0u16; size]);
                add_secret_product(&masks[glwe * RANK * size..][..RANK * size], &packing, &mut product);
                for ((digit, body), product) in
                    digits.iter_mut().zip(bodies_of(bodies, glwe, size)).zip(product.iter())
                {
                    *digit = nearest(
                        u64::from(body.wrapping_sub(*product)) << 48,
                        LOG_DELTA + PACKED_FACTOR.ilog2(),
                    );
                }
            }
            Blocks::Whole(rows) => {
                let row = &rows[glwe * LARGE..][..LARGE];
                let terms =
                    row.iter().zip(secrets.large.iter()).map(|(word, &bit)| word.wrapping_mul(bit as u32));
                digits[0] = nearest(u64::from(terms.fold(row[N], u32::wrapping_sub)) << 32, LOG_DELTA);
            }
        })?;
        Ok(digits)
    }
}

impl PublicKey {
    /// [`ClientKey::encrypt_list`], for anyone. Every 2,048 blocks of two bits share a mask of 16 KB.
    pub fn encrypt_list(&self, values: impl Inputs) -> Result<List> {
        let (types, digits) = clear_digits(&values)?;
        encrypt_compact(self, types, &digits, &Seed::from_os().ok_or(Error::NoRandomness)?)
    }
}

/// Zeros under the public key, all of whose randomness grows from a seed.
pub(in crate::tfhe) fn zeros_in_public(key: &PublicKey, types: Types, seed: &Seed) -> Result<List> {
    encrypt_compact(key, types, &[], seed)
}

/// Public-key encryption: a fresh GLWE ciphertext of zero for every `N` blocks, with the digits added to its body. Blocks past the
/// end of `digits` stay zero.
fn encrypt_compact(key: &PublicKey, types: Types, digits: &[u8], seed: &Seed) -> Result<List> {
    let (count, level) = (types.blocks(), Level::detect()?);
    let mut glwes = Zeroizing::new(zeros(2 * count.next_multiple_of(N))?);
    for_each_chunk(&mut glwes, 2 * N, |glwe, to| {
        to.chunks_mut(N)
            .zip(key.encrypt_zero(level, &mut seed.stream(glwe)))
            .for_each(|(to, part)| to.copy_from_slice(&*part))
    })?;
    let part = |first: usize| glwes.chunks(N).skip(first).step_by(2).flatten().copied();
    let masks = crate::fallible::collect(count.next_multiple_of(N), part(0))?;
    let mut bodies = crate::fallible::collect(count, part(1))?;
    add_digits(&mut bodies, digits);
    Ok(List::new(key.keys, types, Blocks::Compact { masks, bodies }))
}
