//! The choice of keys, and `lockstep keygen`.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use lockstep_fhe::tfhe::{ClientKey, Params};
use lockstep_fhe::unstable::Staged;

use crate::files::check_targets;
use crate::terminal::{self, Outcome};

#[derive(Args)]
pub struct Choice {
    /// The parameter set
    #[arg(long, value_name = "SET", default_value = "classic", ignore_case = true)]
    params: ParamsName,
    /// Make the keys from this number, so that a run can be repeated. Anyone can guess such keys
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

#[derive(Clone, Copy, ValueEnum)]
enum ParamsName {
    Classic,
    #[value(alias = "multi_bit", alias = "multibit")]
    MultiBit,
}

impl Choice {
    pub fn params(&self) -> Params {
        match self.params {
            ParamsName::Classic => Params::CLASSIC,
            ParamsName::MultiBit => Params::MULTI_BIT,
        }
    }

    pub fn client_key(&self) -> ClientKey {
        let Some(seed) = self.seed else { return ClientKey::generate(&self.params()) };
        terminal::note("warning: keys made from --seed are guessable; use it only for tests");
        ClientKey::insecure_from_seed(&self.params(), seed)
    }
}

#[derive(Args)]
pub struct Keygen {
    /// Where to save the secret key, which encrypts and decrypts
    #[arg(long, value_name = "FILE")]
    client: PathBuf,
    /// Where to save the key that computes
    #[arg(long, value_name = "FILE")]
    server: PathBuf,
    /// Where to save a key with which anyone can encrypt
    #[arg(long, value_name = "FILE")]
    public: Option<PathBuf>,
    #[command(flatten)]
    keys: Choice,
    /// Replace keys that exist. Whatever was encrypted under a replaced client key is lost
    #[arg(long)]
    force: bool,
}

/// No file takes its name until all are whole, so a full disk leaves the old set as it was.
pub fn generate(options: &Keygen) -> Outcome {
    let Keygen { client, server, public, keys, force } = options;
    let others = [server].into_iter().chain(public).map(|path| (Path::new(path), false));
    check_targets([(Path::new(client), true)].into_iter().chain(others), Some(*force))?;
    let key = keys.client_key();
    let mut files =
        vec![Staged::new(&key, client, *force)?, Staged::new(&terminal::server_key(&key), server, *force)?];
    if let Some(path) = public {
        files.push(Staged::new(&key.public_key()?, path, *force)?);
    }
    Ok(files.into_iter().try_for_each(Staged::commit)?)
}
