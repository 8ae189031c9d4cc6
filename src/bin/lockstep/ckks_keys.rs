//! `lockstep keygen --ckks`.

use std::path::Path;

use clap::Args;
use lockstep_fhe::ckks::{ClientKey, Params, PublicKey, Rotation, ServerKey};

use crate::saving::{Output, Saving};
use crate::terminal::{self, Bar, Outcome};

#[derive(Args)]
#[group(id = "ckks choice", requires = "ckks")]
#[command(next_help_heading = "CKKS")]
pub struct Choice {
    /// Make CKKS keys, for programs that use the library
    #[arg(id = "ckks", long, conflicts_with = "params")]
    pub is_chosen: bool,
    /// The longest chain of products, or with --bootstrapping the longest between two bootstraps [default: 1]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// The precision, from 20 to 57 bits [default: 40]
    #[arg(long, value_name = "N")]
    scale_bits: Option<u32>,
    /// Results may be as large as 2 to this power [default: 20]
    #[arg(long, value_name = "N")]
    magnitude_bits: Option<u32>,
    /// The steps that values will be rotated by, such as 1,2,-4
    #[arg(long, value_name = "STEPS", value_delimiter = ',', value_parser = step)]
    rotations: Vec<isize>,
    /// Let values be refreshed if they are within this bound
    #[arg(long, value_name = "BOUND", value_parser = bound)]
    bootstrapping: Option<f64>,
    /// Make the bootstrapping keys smaller, and a bootstrap slower
    #[arg(long, requires = "bootstrapping")]
    few_keys: bool,
    /// Make a bootstrap twice as precise, and twice as slow. It needs --scale-bits 57
    #[arg(long, requires = "bootstrapping")]
    double_precision: bool,
}

fn step(text: &str) -> Result<isize, std::num::ParseIntError> {
    text.trim().parse()
}

fn bound(text: &str) -> Result<f64, std::num::ParseFloatError> {
    text.trim().parse()
}

impl Choice {
    fn params(&self) -> lockstep_fhe::Result<Params> {
        let builder = Params::builder().few_keys(self.few_keys).double_precision(self.double_precision);
        let builder = self.depth.into_iter().fold(builder, |builder, depth| builder.depth(depth));
        let builder = self.scale_bits.into_iter().fold(builder, |builder, bits| builder.scale_bits(bits));
        let builder =
            self.magnitude_bits.into_iter().fold(builder, |builder, bits| builder.magnitude_bits(bits));
        self.bootstrapping.into_iter().fold(builder, |builder, bound| builder.bootstrapping(bound)).build()
    }

    pub fn generate(
        &self,
        mut saving: Saving,
        seed: Option<u64>,
        paths: [&Path; 2],
        public: Option<&Path>,
    ) -> Outcome {
        let (params, [client, server]) = (self.params()?, paths);
        saving.check::<ClientKey>(client)?;
        saving.check::<ServerKey>(server)?;
        public.iter().try_for_each(|path| saving.check::<PublicKey>(path))?;
        let rotations: Vec<_> = self.rotations.iter().copied().map(Rotation::from).collect();
        let key = seed.map_or_else(
            || ClientKey::generate(&params),
            |seed| ClientKey::insecure_from_seed(&params, seed),
        );
        let public_key = public.map(|_| key.public_key()).transpose()?;
        add_server_key(&mut saving, &key, &rotations, server)?;
        let public = public_key.iter().zip(public).map(|(key, path)| Output::new(key, path));
        saving.finish([Output::new(&key, client)].into_iter().chain(public))
    }
}

/// A server key may take gigabytes, so this says how large it will be, and writes it as it is made.
pub fn add_server_key(saving: &mut Saving, key: &ClientKey, rotations: &[Rotation], path: &Path) -> Outcome {
    let size = key.params().server_key_size(rotations);
    let [file, memory] = [size.file_bytes, size.memory_bytes].map(|bytes| bytes as f64 / 1e6);
    terminal::note(format_args!(
        "note: the server key takes {file:.1} MB as a file, and {memory:.1} MB in memory"
    ));
    let bar = Bar::new("making keys");
    Ok(key.add_server_key(saving.transaction(), rotations, path, move |progress| bar.show(progress))?)
}
