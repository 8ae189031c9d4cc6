//! Files and bytes, for everything that is `Stored`. A kind is named as its Python class is.

use std::io::ErrorKind;
use std::path::PathBuf;

use lockstep_fhe::files::Reader;
use lockstep_fhe::tfhe::dynamic::Dynamic;
use lockstep_fhe::{Error, Result, Stored, bfv, ckks, tfhe};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::call::functions;
use crate::convert::Bytes;
use crate::handle::{Handle, Held};

macro_rules! kinds {
    ($($variant:ident $name:literal $type:ty;)+) => {
        #[derive(FromPyObject)]
        enum Item {
            $($variant(Held<$type>),)+
        }

        impl Item {
            fn to_bytes(&self) -> Result<Vec<u8>> {
                match self {
                    $(Self::$variant(item) => item.to_bytes(),)+
                }
            }

            fn save(&self, path: PathBuf, replaces: bool) -> Result<()> {
                match self {
                    $(Self::$variant(item) => if replaces { item.save_replacing(path) } else { item.save(path) },)+
                }
            }
        }

        /// Reads a file of the kind that is asked for, or else of any kind, and gives that kind too.
        fn read(reader: Reader<'_>, kind: Option<String>, limit: Option<u64>) -> Result<(&'static str, Handle)> {
            let reader = reader.memory_limit(limit.unwrap_or(u64::MAX));
            $(if kind.as_ref().map_or(reader.holds::<$type>(), |kind| kind == $name) {
                return Ok(($name, Handle::new(reader.read::<$type>()?)));
            })+
            Err(Error::Format(format!("Python has no class for a {}", reader.kind())))
        }
    };
}

kinds! {
    TfheParams "tfhe.Params" tfhe::Params;
    TfheClientKey "tfhe.ClientKey" tfhe::ClientKey;
    TfhePublicKey "tfhe.PublicKey" tfhe::PublicKey;
    TfheServerKey "tfhe.ServerKey" tfhe::ServerKey;
    TfhePackingKey "tfhe.PackingKey" tfhe::PackingKey;
    TfheCiphertext "tfhe.Ciphertext" tfhe::Ciphertext<Dynamic>;
    TfheArray "tfhe.EncryptedArray" tfhe::EncryptedArray;
    TfheList "tfhe.List" tfhe::List;
    TfheText "tfhe.EncryptedText" tfhe::text::EncryptedText;
    TfheProgram "tfhe.Program" tfhe::Program;
    BfvParams "bfv.Params" bfv::Params;
    BfvClientKey "bfv.ClientKey" bfv::ClientKey;
    BfvPublicKey "bfv.PublicKey" bfv::PublicKey;
    BfvServerKey "bfv.ServerKey" bfv::ServerKey;
    BfvCiphertext "bfv.Ciphertext" bfv::Ciphertext;
    CkksParams "ckks.Params" ckks::Params;
    CkksClientKey "ckks.ClientKey" ckks::ClientKey;
    CkksPublicKey "ckks.PublicKey" ckks::PublicKey;
    CkksServerKey "ckks.ServerKey" ckks::ServerKey;
    CkksCiphertext "ckks.Ciphertext" ckks::Ciphertext;
    CkksArray "ckks.EncryptedArray" ckks::EncryptedArray;
    CkksProgram "ckks.Program" ckks::Program;
    CkksSpec "ckks.ClientSpec" ckks::ClientSpec;
    CkksProgramKey "ckks.ProgramKey" ckks::ProgramKey;
    CkksBatch "ckks.EncryptedBatch" ckks::EncryptedBatch;
}

functions! { register;
    fn to_bytes(item: Item) -> Bytes { Bytes(item.to_bytes()?) }

    fn save(item: Item, path: PathBuf, replace: bool) -> () {
        let mut outcome = item.save(path, replace);
        if let Err(Error::Io { kind: ErrorKind::AlreadyExists, cause, .. }) = &mut outcome {
            cause.push_str("; choose another name, or pass `replace=True`");
        }
        outcome?
    }

    fn from_bytes(data: PyBackedBytes, kind: Option<String>, memory_limit: Option<u64>) -> (&'static str, Handle) {
        read(Reader::from_bytes(&data)?, kind, memory_limit)?
    }

    fn open(path: PathBuf, kind: Option<String>, memory_limit: Option<u64>) -> (&'static str, Handle) {
        read(Reader::open(path)?, kind, memory_limit)?
    }

    fn inspect(path: PathBuf) -> (String, u16, u64, u64, Option<[u8; 32]>, Vec<(&'static str, String)>) {
        let summary = Reader::open(path)?.inspect()?;
        (summary.kind, summary.version, summary.bytes, summary.memory, summary.key_set, summary.details)
    }
}
