//! Compiled programs on disk. Whatever goes wrong here costs only a rebuild.
//!
//! A file is named by the hash of all that the compiler saw. It holds the hash of that name and the
//! binary, and then the binary, because drivers crash on damaged binaries.

use std::io::Write;
use std::path::{Path, PathBuf};

/// `LOCKSTEP_CACHE_DIR`, or else `lockstep` in the user's cache folder.
pub(crate) fn default_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("LOCKSTEP_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("lockstep")))
}

/// The place of one program.
pub(crate) struct Entry<'a> {
    folder: &'a Path,
    name: blake3::Hash,
}

impl<'a> Entry<'a> {
    pub fn new(folder: &'a Path, inputs: &[&str]) -> Self {
        Self { folder, name: blake3::hash(inputs.join("\0").as_bytes()) }
    }

    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.bin", self.name))
    }

    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(self.name.as_bytes(), binary).into()
    }

    /// The binary, if it is there and whole.
    pub fn load(&self) -> Option<Vec<u8>> {
        let file = std::fs::read(self.path()).ok()?;
        let (checksum, binary) = file.split_first_chunk::<32>()?;
        (*checksum == self.checksum(binary)).then(|| binary.to_vec())
    }

    /// Writes the binary whole or not at all, so that processes may share the folder.
    pub fn store(&self, binary: &[u8]) {
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(self.folder)?;
            file.write_all(&self.checksum(binary))?;
            file.write_all(binary)?;
            file.persist(self.path())?;
            Ok(())
        };
        if let Err(error) = write() {
            log::info!("a compiled program was not cached in {}: {error}", self.folder.display());
        }
    }
}
