//! `lockstep encrypt`, `decrypt` and `inspect`, and what the commands on files share.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::Args;
use lockstep_fhe::tfhe::{ClientKey, PublicKey};
use lockstep_fhe::unstable::{self, Encrypted, Role, Type, check_target, is_key, open_either, open_with};
use lockstep_fhe::{Error, Stored};
use serde_json::{Map, Value, json};

use crate::Common;
use crate::expression::{Operand, show};
use crate::terminal::{Failure, Outcome, fail, print};

/// Checks that each path can be saved to, given whether it is for a secret, and that no two are one file. `force` is that
/// flag's value, if the command has it.
pub fn check_targets<'a>(paths: impl Iterator<Item = (&'a Path, bool)>, force: Option<bool>) -> Outcome {
    let (mut seen, replace) = (HashSet::new(), force == Some(true));
    let advice = format!("choose another name{}", force.map_or("", |_| ", or pass --force"));
    for (path, secret) in paths {
        let name = path.display();
        match check_target(path, secret, replace) {
            _ if path == Path::new("-") => {
                return fail("`-` is not a file; for standard output, write /dev/stdout");
            }
            Err(error @ Error::Io { kind: ErrorKind::AlreadyExists, .. }) => {
                return fail(format!("{error}; {advice}"));
            }
            _ if !replace && is_key(path) => return fail(format!("{name}: this is a key; {advice}")),
            target => {
                if target?.is_some_and(|file| !seen.insert(file)) {
                    return fail(format!("{name} is named twice; each output needs its own file"));
                }
            }
        }
    }
    Ok(())
}

/// Names the file that an error is about.
pub fn about(path: &Path) -> impl Fn(Error) -> Failure {
    move |error| Failure::Message(format!("{}: {error}", path.display()))
}

#[derive(Args)]
pub struct Encrypt {
    /// u or i and an even width from 2 to 512, or bool
    #[arg(value_name = "TYPE")]
    ty: String,
    /// Decimal, 0x hex, true or false
    value: String,
    /// A client key, or a public key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Where to save the ciphertext
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub fn encrypt(options: &Encrypt) -> Outcome {
    let ty: Type = options.ty.trim().parse()?;
    if options.value.contains(':') {
        return fail(format!("`{}` has a prefix; give the value alone", options.value.trim()));
    }
    let digits = ty.to_digits(&Operand::parse(&options.value, ty, Role::Value)?.value)?;
    check_targets([(&*options.out, false)].into_iter(), None)?;
    let ciphertext = match open_either::<ClientKey, PublicKey>(&options.key)? {
        Ok(client) => unstable::encrypt(&client, ty, digits),
        Err(public) => unstable::encrypt_in_public(&public, ty, digits)?,
    };
    Ok(ciphertext.save(&options.out)?)
}

#[derive(Args)]
pub struct Decrypt {
    /// Ciphertexts, compressed or not
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The client key
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
}

pub fn decrypt(common: &Common, options: &Decrypt) -> Outcome {
    let client = ClientKey::open(&options.key)?;
    let value = |path: &PathBuf| {
        let ciphertext = Encrypted::open(path)?;
        let digits = unstable::decrypt(&client, &ciphertext).map_err(about(path))?;
        Ok(show(ciphertext.ty, &ciphertext.ty.from_digits(&digits)))
    };
    let result = options.files.iter().map(value).collect::<Outcome<Vec<_>>>()?.join(" ");
    print(common.json, &json!({ "result": result }), &result)
}

#[derive(Args)]
pub struct Inspect {
    /// Parameters, keys or ciphertexts, of any scheme
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn inspect(common: &Common, options: &Inspect) -> Outcome {
    for path in &options.files {
        let (mut text, mut object) = (path.display().to_string(), Map::new());
        object.insert("file".into(), text.clone().into());
        for (name, fact) in open_with(path, unstable::inspect)? {
            text += &format!("\n  {name:<16}{fact}");
            let number = fact.parse::<u64>().ok().filter(|_| name != "key set");
            object.insert(name.replace(' ', "_"), number.map_or(fact.into(), Value::from));
        }
        print(common.json, &object.into(), text)?;
    }
    Ok(())
}
