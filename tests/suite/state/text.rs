//! Encrypted text, with `str` as the oracle.

use lockstep_fhe::tfhe::text::{EncryptedText, MAX_CAPACITY, Text};
use lockstep_fhe::tfhe::{Fhe, Plan, Program};
use lockstep_fhe::unstable::INSECURE_CLASSIC;
use lockstep_fhe::{Error, Result, Stored};
use rayon::prelude::*;

use super::{assert_refused, packing_keys};
use crate::common::{CPU, Numbers, PLANS, size};

/// Flags, numbers and texts.
type Answers<B, N, T> = (Vec<B>, [N; 2], Vec<T>);

fn encrypted(a: &Text, b: &Text) -> Answers<Fhe<bool>, Fhe<u32>, Text> {
    let (position, is_found) = a.find(b);
    let order = [a.eq(b), a.ne(b), a.lt(b), a.le(b), a.gt(b), a.ge(b), a.eq_ignore_ascii_case(b)];
    let flags =
        order.into_iter().chain([a.contains(b), a.starts_with(b), a.ends_with(b), a.is_empty(), is_found]);
    let texts = vec![
        a.to_uppercase(),
        a.to_lowercase(),
        a.trim(),
        a.trim_start(),
        a.trim_end(),
        a.concat(b),
        a.trim().concat(b),
    ];
    (flags.collect(), [a.len(), position], texts)
}

fn clear(a: &str, b: &str) -> Answers<bool, u32, String> {
    let order = [a == b, a != b, a < b, a <= b, a > b, a >= b, a.eq_ignore_ascii_case(b)];
    let flags = order.into_iter().chain([
        a.contains(b),
        a.starts_with(b),
        a.ends_with(b),
        a.is_empty(),
        a.contains(b),
    ]);
    let trimmed = [a.trim(), a.trim_start(), a.trim_end()].map(String::from);
    let texts = [a.to_uppercase(), a.to_lowercase()]
        .into_iter()
        .chain(trimmed)
        .chain([[a, b].concat(), [a.trim(), b].concat()]);
    (flags.collect(), [a.len() as u32, a.find(b).unwrap_or(0) as u32], texts.collect())
}

/// A text from few characters, so that patterns are often found. They include both ends of ASCII, of the letters and of white space.
fn draw(numbers: &mut Numbers, most: usize) -> String {
    let alphabet: &[u8] =
        if numbers.below(2) == 0 { b"aA " } else { b"aaAzZ@[`{\x01\x7f\x08\t\n\x0b\x0c\r\x0e\x1f  !" };
    (0..numbers.below(most + 1)).map(|_| char::from(alphabet[numbers.below(alphabet.len())])).collect()
}

fn padded(text: &str, capacity: usize) -> Text {
    Text::trivial(text).unwrap().padded_to(capacity).unwrap()
}

/// One program for each pair of capacities, and one more for each clear pattern.
#[test]
fn every_operation_agrees_with_str_in_programs() {
    let shapes = [(0, 0), (0, 2), (1, 1), (2, 4), (4, 2), (5, 5), (8, 3), (size(9, 70), 2)];
    shapes.into_par_iter().enumerate().for_each(|(seed, (first, second))| {
        let mut numbers = Numbers::new(seed as u64);
        let patterns =
            (0..size(3, 20)).map(|_| Some(draw(&mut numbers, second))).chain([None]).collect::<Vec<_>>();
        for (index, pattern) in patterns.into_iter().enumerate() {
            let mut builder = Program::builder();
            let (a, b) = (builder.text_input(first).unwrap(), builder.text_input(second).unwrap());
            let (flags, counts, texts) =
                encrypted(&a, &pattern.as_ref().map_or(b, |pattern| Text::trivial(pattern).unwrap()));
            // A flag after each text marks its end.
            let texts: Vec<_> = texts.into_iter().map(|text| (text, Fhe::trivial(true))).collect();
            let program = builder.compile((flags, counts, texts), PLANS[index % 2]).unwrap();
            for _ in 0..size(60, 600) {
                let (a, b) = (
                    draw(&mut numbers, first),
                    pattern.clone().unwrap_or_else(|| draw(&mut numbers, second)),
                );
                let found: Answers<bool, u32, (String, bool)> =
                    program.simulate((padded(&a, first), padded(&b, second))).unwrap();
                assert_eq!(
                    (found.0, found.1, found.2.into_iter().map(|text| text.0).collect()),
                    clear(&a, &b),
                    "{a:?} and {b:?}"
                );
            }
        }
    });
}

/// Constants fold, so this takes every mix of public and hidden lengths through the same code with no bootstrap.
#[test]
fn public_and_hidden_lengths_agree_with_str() -> Result<()> {
    let mut numbers = Numbers::new(1);
    for round in 0..size(400, 8000) {
        let common = if round % 40 < 4 { "a".repeat(62) } else { String::new() };
        let [a, b] = [6, 4].map(|most| common.clone() + &draw(&mut numbers, most));
        let mut text = |text: &str, is_padded: bool| {
            if is_padded { padded(text, text.len() + numbers.below(3)) } else { Text::trivial(text).unwrap() }
        };
        let (flags, counts, texts) = encrypted(&text(&a, round % 2 == 1), &text(&b, round % 4 > 1));
        let texts: Vec<_> = texts.into_iter().map(|text| (text, Fhe::trivial(true))).collect();
        let program = Program::builder().compile((flags, counts, texts), Plan::Lean)?;
        let found: Answers<bool, u32, (String, bool)> = program.simulate([0u8; 0])?;
        assert_eq!(
            (found.0, found.1, found.2.into_iter().map(|text| text.0).collect()),
            clear(&a, &b),
            "{a:?} and {b:?}"
        );
    }
    Ok(())
}

#[test]
fn texts_are_encrypted_computed_stored_and_packed() -> Result<()> {
    let (client, server) = packing_keys(&INSECURE_CLASSIC, &CPU)?;
    let (public, a, b) = (client.public_key()?, " Ada\n", "da");
    let load = |text: EncryptedText| server.load_text(&EncryptedText::from_bytes(&text.to_bytes()?)?);
    for (first, second) in [
        (client.encrypt_text(a)?, public.encrypt_padded_text(b, 3)?),
        (client.encrypt_padded_text(a, 6)?, public.encrypt_text(b)?),
        (public.encrypt_text(a)?, client.encrypt_text(b)?),
    ] {
        let answers = encrypted(&load(first)?, &load(second)?);
        let texts = server
            .compute(&answers.2)?
            .iter()
            .map(|text| client.decrypt_text(text))
            .collect::<Result<_>>()?;
        let (flags, counts) = client.decrypt_list(&server.pack((&answers.0, &answers.1))?)?;
        assert_eq!((flags, counts, texts), clear(a, b));
        let packed = server.pack(&answers.2[2])?;
        assert_eq!(client.decrypt_list::<String>(&packed)?, "Ada");
        let again = load(EncryptedText::from_list(packed)?)?;
        assert!(client.decrypt(&server.compute(again.eq("Ada"))?)?);
    }
    assert_eq!(client.decrypt_text(&server.compute(load(client.encrypt_text("")?)?)?)?, "");
    Ok(())
}

#[test]
fn other_characters_and_other_lists_are_refused() -> Result<()> {
    let (client, server) = packing_keys(&INSECURE_CLASSIC, &CPU)?;
    for other in ["caf\u{e9}", "abc\0", "abc\u{1f600}"] {
        assert_refused(client.encrypt_text(other), "character 3 of the text is NUL, or is not ASCII");
        assert_refused(client.encrypt_padded_text(other, 9), "character 3");
        let text = server.load_text(&client.encrypt_text("a")?)?;
        assert_refused(server.compute(text.contains(other)), "`contains`: character 3");
        assert_refused(server.compute(text.find(other).0), "`find`: character 3");
        assert_refused(server.compute(text.concat(other).len()), "`concat`: character 3");
    }
    assert_refused(client.encrypt_padded_text("abc", 2), "3 characters, and its capacity is 2");
    assert_refused(client.encrypt_padded_text("", usize::MAX), "past the limit of 4096");
    assert_refused(server.compute(padded("", MAX_CAPACITY).concat("a")), "past the limit");
    assert_refused(EncryptedText::from_list(client.encrypt_list((1u8, 2i8))?), "has a i8");
    assert_refused(
        EncryptedText::from_bytes(&client.encrypt_list(1u8)?.to_bytes()?),
        "a TFHE list, not a TFHE text",
    );
    for bytes in [[b'a', 0, b'b'], [b'a', 0xc3, 0xa9]] {
        assert_eq!(
            client.decrypt_text(&EncryptedText::from_list(client.encrypt_list(bytes)?)?),
            Err(Error::Damaged)
        );
        assert_refused(client.decrypt_list::<String>(&client.encrypt_list(bytes)?), "an ASCII text");
    }
    Ok(())
}

/// A text that a mistake has spoilt has one byte, so a longer pattern could be ruled out without reading it.
#[test]
fn a_spoilt_text_gives_its_mistake_to_every_answer() -> Result<()> {
    let spoilt = padded("hello", MAX_CAPACITY).concat("!");
    let other = Text::trivial("hello")?;
    for (a, b) in [(&spoilt, &other), (&other, &spoilt), (&other.concat(&spoilt), &other)] {
        let (flags, [_, position], texts) = encrypted(a, b);
        for flag in
            flags.iter().take(10).chain([&texts[5].starts_with("hello"), &texts[6].eq("hello, world")])
        {
            assert_refused(Program::builder().compile(flag, Plan::Lean), "past the limit");
        }
        assert_refused(Program::builder().compile(position, Plan::Lean), "past the limit");
    }
    assert_refused(spoilt.padded_to(5), "past the limit");
    Ok(())
}
