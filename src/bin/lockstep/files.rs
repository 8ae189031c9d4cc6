//! `lockstep encrypt`, `decrypt` and `inspect`.

use std::path::{Path, PathBuf};

use clap::Args;
use lockstep_fhe::files::{Reader, Summary};
use lockstep_fhe::tfhe::dynamic::{Dynamic, Role, Type};
use lockstep_fhe::tfhe::{Ciphertext, ClientKey, PublicKey};
use lockstep_fhe::{Error, Stored};
use serde_json::{Map, Value, json};

use crate::Common;
use crate::expression::{Operand, show};
use crate::saving::{Output, Saving};
use crate::terminal::{Failure, Outcome, fail, hex, print};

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
    let value = Operand::parse(&options.value, ty, Role::Value)?.value;
    let mut saving = Saving::new(None);
    saving.check::<Ciphertext<Dynamic>>(&options.out)?;
    let key = Reader::open(&options.key)?;
    let ciphertext = if key.holds::<ClientKey>() {
        key.read::<ClientKey>()?.encrypt_dynamic(&value)?
    } else if key.holds::<PublicKey>() {
        key.read::<PublicKey>()?.encrypt_dynamic(&value)?
    } else {
        let path = options.key.display();
        return fail(format!("{path}: this is a {}, not a TFHE client key or a TFHE public key", key.kind()));
    };
    saving.finish([Output::new(&ciphertext, &options.out)])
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
    let value = |path: &PathBuf| client.decrypt_dynamic(&Stored::open(path)?).map_err(about(path));
    let result = show(&options.files.iter().map(value).collect::<Outcome<Vec<_>>>()?);
    print(common.json, &json!({ "result": result }), &result)
}

#[derive(Args)]
pub struct Inspect {
    /// Parameters, keys, ciphertexts or programs, of any scheme
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn inspect(common: &Common, options: &Inspect) -> Outcome {
    for path in &options.files {
        let mut text = path.display().to_string();
        let mut object = Map::new();
        object.insert("file".into(), text.clone().into());
        for (name, fact) in facts(Reader::open(path)?.inspect()?) {
            text +=
                &format!("\n  {name:<16}{}", fact.as_str().map_or_else(|| fact.to_string(), String::from));
            object.insert(name.replace(' ', "_"), fact);
        }
        print(common.json, &object.into(), text)?;
    }
    Ok(())
}

/// The lines of `inspect`, in order. Counts are numbers, so that JSON has them as such.
fn facts(summary: Summary) -> Vec<(&'static str, Value)> {
    let Summary { kind, version, bytes, memory, key_set, details, .. } = summary;
    let mut facts = vec![("kind", kind.into()), ("version", version.into()), ("bytes", bytes.into())];
    facts.extend(key_set.map(|id| ("key set", hex(&id).into())));
    facts.extend(
        details.into_iter().map(|(name, text)| (name, text.parse::<u64>().map_or(text.into(), Value::from))),
    );
    facts.push(("memory", memory.into()));
    facts
}
