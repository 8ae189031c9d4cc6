//! Compiled programs on disk, and what has been learnt about them. Whatever goes wrong here only costs time.
//!
//! A file is named by the hash of all that it depends on. It starts with a checksum of its name and contents, because
//! drivers crash on damaged binaries.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use lockstep_reference::Result;

/// `LOCKSTEP_CACHE_DIR`, or else `lockstep` in the user's cache folder.
pub(crate) fn default_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("LOCKSTEP_CACHE_DIR").filter(|folder| !folder.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("lockstep")))
}

/// A folder that only this user can enter, since a driver will run what is in it.
pub(crate) struct Cache(PathBuf);

/// Makes a folder for this user alone, or checks that it is one.
#[cfg(unix)]
fn make_private(folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = std::fs::metadata(folder)?;
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    if found.uid() != unsafe { libc::geteuid() } {
        return Err(io::Error::other("it belongs to another user"));
    }
    if found.mode() & 0o077 != 0 {
        return Err(io::Error::other("other users have access to it"));
    }
    Ok(())
}

/// Elsewhere, the user's cache folder is private already.
#[cfg(not(unix))]
fn make_private(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)
}

impl Cache {
    /// The cache is a folder inside the chosen one, whose own permissions are the user's business.
    pub fn open(chosen: &Path) -> Option<Self> {
        let folder = chosen.join("programs");
        make_private(&folder)
            .inspect_err(|cause| log::warn!("programs will not be cached in {}: {cause}", folder.display()))
            .ok()
            .map(|()| Self(folder))
    }

    pub fn entry(&self, extension: &'static str, inputs: &[&str]) -> Entry {
        Entry { folder: self.0.clone(), name: blake3::hash(inputs.join("\0").as_bytes()), extension }
    }
}

/// The place of one file.
pub(crate) struct Entry {
    folder: PathBuf,
    name: blake3::Hash,
    extension: &'static str,
}

/// The answer that an entry keeps. If there is none yet, it is found and stored.
pub(crate) fn answer(entry: Option<Entry>, find: impl FnOnce() -> Result<bool>) -> Result<bool> {
    match entry.as_ref().and_then(Entry::load).as_deref() {
        Some([answer]) => Ok(*answer == 1),
        _ => find().inspect(|&answer| entry.iter().for_each(|entry| entry.store(&[answer.into()]))),
    }
}

impl Entry {
    fn path(&self) -> PathBuf {
        self.folder.join(format!("{}.{}", self.name, self.extension))
    }

    fn checksum(&self, contents: &[u8]) -> [u8; 32] {
        blake3::keyed_hash(self.name.as_bytes(), contents).into()
    }

    /// The contents, if they are there and whole.
    pub fn load(&self) -> Option<Vec<u8>> {
        // The folder may have been removed or replaced since it was opened.
        make_private(&self.folder).ok()?;
        let file = std::fs::read(self.path()).ok()?;
        let (checksum, contents) = file.split_first_chunk::<32>()?;
        (*checksum == self.checksum(contents)).then(|| contents.to_vec())
    }

    /// Writes the file whole or not at all, so that processes may share the folder.
    pub fn store(&self, contents: &[u8]) {
        let write = || -> io::Result<()> {
            make_private(&self.folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(&self.checksum(contents))?;
            file.write_all(contents)?;
            file.persist(self.path())?;
            Ok(())
        };
        if let Err(error) = write() {
            log::info!("a file was not cached in {}: {error}", self.folder.display());
        }
    }
}
