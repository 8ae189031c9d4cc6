//! A `calc` line: `TYPE OP OPERAND...`.

use std::ffi::OsStr;

use lockstep_fhe::tfhe::Fhe;
use lockstep_fhe::tfhe::dynamic::{Clear, Dynamic, Operation, Role, Type};
use lockstep_fhe::{Error, Result};
use num_bigint::BigInt;

/// More characters than a name has, or a number of 512 bits in binary with a separator after each digit.
const LONGEST_WORD: usize = 1100;

/// The list of operations, for a command's help.
pub fn operations() -> String {
    let names: Vec<_> = Operation::ALL.iter().map(|operation| operation.name()).collect();
    let names: Vec<_> = names.chunks(6).map(|names| names.join(" ")).collect();
    format!("OP is one of:\n  {} cast", names.join("\n  "))
}

/// The end of `calc --help`.
pub fn help() -> String {
    format!(
        "TYPE is u or i and an even width from 2 to 512, or bool.\n\n{}\n\n\
         An OPERAND is decimal, 0x hex, true or false. It is encrypted unless it starts with clear: or trivial:.\n\
         An amount, an exponent or an index is unsigned and as wide as TYPE, or typed: u8:200.\n\
         On lists: get INDEX VALUE..., set INDEX NEW VALUE..., contains or position WANTED VALUE..., sort_by_key KEY VALUE...\n\
         `cast` ends with a TYPE.",
        operations()
    )
}

/// An operation, and the words that are its operands.
pub fn operation<'a, W: AsRef<OsStr>>(name: &str, words: &'a [W]) -> Result<(Operation, &'a [W])> {
    match words {
        _ if !name.eq_ignore_ascii_case("cast") => Ok((name.parse()?, words)),
        [_, to] => Ok((Operation::Cast(to.as_ref().to_string_lossy().parse()?), &words[..1])),
        _ => Err(Error::Invalid(format!("`cast`: takes an operand and a type, not {} words", words.len()))),
    }
}

/// How an operand enters a circuit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Encrypted,
    Clear,
    Trivial,
}

pub struct Operand {
    form: Form,
    pub value: Clear,
}

pub struct Expression {
    ty: Type,
    operation: Operation,
    operands: Vec<Operand>,
}

impl Expression {
    /// Reads a line, and checks everything about it that needs no keys.
    pub fn parse(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        words.iter().try_for_each(|word| check_length(word))?;
        let [ty, name, rest @ ..] = &words[..] else {
            return Err(Error::Invalid(
                "an operation is missing; write TYPE OP OPERAND..., such as u8 add 1 2".into(),
            ));
        };
        let ty: Type = ty.parse()?;
        let (operation, rest) = operation(name, rest)?;
        let operands = operation
            .roles_of(rest.len())?
            .zip(rest)
            .map(|(role, word)| Operand::of(operation, word, ty, role));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let types: Vec<_> = operands.iter().map(|operand| operand.value.ty()).collect();
        operation.result_types(ty, &types)?;
        Ok(Self { ty, operation, operands })
    }

    /// The operands as values, with `load` for the encrypted ones.
    pub fn load(&self, mut load: impl FnMut(&Clear) -> Result<Fhe<Dynamic>>) -> Result<Vec<Fhe<Dynamic>>> {
        let value = |operand: &Operand| operand.constant().map_or_else(|| load(&operand.value), Ok);
        self.operands.iter().map(value).collect()
    }

    pub fn apply(&self, operands: &[Fhe<Dynamic>]) -> Vec<Fhe<Dynamic>> {
        self.operation.apply(self.ty, operands)
    }
}

fn check_length(word: &str) -> Result<()> {
    if word.len() <= LONGEST_WORD {
        return Ok(());
    }
    let start: String = word.chars().take(20).collect();
    Err(Error::Invalid(format!("`{start}...` is too long for a name, or for a number of any type")))
}

impl Operand {
    /// Reads an operand of an operation on values of type `ty`.
    pub fn of(operation: Operation, word: &str, ty: Type, role: Role) -> Result<Self> {
        let ty = match role {
            Role::Condition => Type::BOOL,
            Role::Byte => Type::of::<u8>(),
            Role::Amount if ty == Type::BOOL => Type::of::<u32>(),
            Role::Amount => Type::integer(ty.bits(), false)?,
            _ => ty,
        };
        Self::parse(word, ty, role)
            .map_err(|cause| Error::Invalid(format!("`{}`: {cause}", operation.name())))
    }

    /// The value, unless it is to be encrypted.
    pub fn constant(&self) -> Option<Fhe<Dynamic>> {
        match self.form {
            Form::Encrypted => None,
            Form::Clear => Some(self.value.to_operand()),
            Form::Trivial => Some(self.value.to_trivial()),
        }
    }

    /// Reads `[clear:|trivial:][TYPE:]VALUE`, with the prefixes in either order.
    pub fn parse(word: &str, default: Type, role: Role) -> Result<Self> {
        check_length(word)?;
        let plain = word.trim().to_lowercase();
        let mut parts = plain.rsplit(':');
        let text = parts.next().unwrap_or_default();
        let mut form = None;
        let mut ty = None;
        for prefix in parts {
            let repeated = match prefix {
                "clear" => form.replace(Form::Clear).is_some(),
                "trivial" => form.replace(Form::Trivial).is_some(),
                _ if prefix.contains(|c: char| c.is_ascii_digit()) || prefix == "bool" => {
                    ty.replace(prefix.parse()?).is_some()
                }
                _ => {
                    return Err(Error::Invalid(format!(
                        "`{word}` has an unknown prefix; use clear:, trivial: or a type"
                    )));
                }
            };
            if repeated {
                return Err(Error::Invalid(format!("`{word}` has two prefixes of one kind")));
            }
        }
        let ty = ty.unwrap_or(default);
        let value = match (text, ty == Type::BOOL) {
            ("true" | "false", true) => Some(u8::from(text == "true").into()),
            _ => number(text),
        };
        let expected =
            if ty == Type::BOOL { "true or false" } else { "a whole number, in decimal or 0x hex" };
        let value = value.ok_or_else(|| Error::Invalid(format!("`{word}` is not {expected}")))?;
        if role == Role::Amount && value < BigInt::ZERO {
            return Err(Error::Invalid(format!("the amount or index {value} is negative")));
        }
        let value = Clear::from_signed_le_bytes(ty, &value.to_signed_bytes_le())?;
        Ok(Self { form: form.unwrap_or(Form::Encrypted), value })
    }
}

/// An integer as Rust writes it, in lower case, with an optional sign.
fn number(text: &str) -> Option<BigInt> {
    let negative = text.strip_prefix(['-', '\u{2212}']);
    let magnitude = negative.or(text.strip_prefix('+')).unwrap_or(text);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((magnitude.strip_prefix(prefix)?, radix)));
    let (digits, radix) = prefixed.unwrap_or((magnitude, 10));
    let digits =
        Some(digits.replace('_', "")).filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
    BigInt::parse_bytes(digits.as_bytes(), radix).map(|value| if negative.is_some() { -value } else { value })
}

/// Results, as `calc` and `decrypt` print them.
pub fn show(values: &[Clear]) -> String {
    values.iter().map(Clear::to_string).collect::<Vec<_>>().join(" ")
}
