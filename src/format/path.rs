//! Files by path. A new one is written beside the old, and then takes its name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::frame::MAGIC;
use super::{Item, Stored};
use crate::{Error, Result};

/// The most symbolic links that are followed from a path.
const LINKS: usize = 40;

/// Puts a path before an error about its file.
fn named(path: &Path) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Format(cause) => Error::Format(format!("{}: {cause}", path.display())),
        Error::Io { kind, cause } => Error::Io { kind, cause: format!("{}: {cause}", path.display()) },
        other => other,
    }
}

fn not_saved(error: io::Error) -> Error {
    Error::io("could not save", &error)
}

/// Calls `read` on a file and, unless it is a pipe or a device, its size.
pub fn open_with<T>(path: &Path, read: impl FnOnce(&mut dyn Read, Option<u64>) -> Result<T>) -> Result<T> {
    let open = || {
        let mut file = File::open(path).map_err(|error| Error::io("could not open", &error))?;
        let size = file.metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len());
        read(&mut file, size)
    };
    open().map_err(named(path))
}

/// A path, and each that it links to in turn.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::successors(std::path::absolute(path).ok(), |link| {
        Some(link.parent()?.join(fs::read_link(link).ok()?))
    })
    .take(LINKS)
}

/// Whether a path is a pipe, a device, or a descriptor that is already open, such as `/dev/stdout`.
fn is_stream(path: &Path) -> bool {
    let is_descriptor = |link: PathBuf| link.starts_with("/dev/fd") || link.starts_with("/proc");
    fs::metadata(path).is_ok_and(|old| !old.is_file() && !old.is_dir()) || links(path).any(is_descriptor)
}

/// The item that a file claims to hold. Every version keeps that byte's meaning.
fn claim(path: &Path) -> io::Result<Option<u8>> {
    let mut start = Vec::new();
    if path.is_file() && !is_stream(path) {
        File::open(path)?.take(16).read_to_end(&mut start)?;
    }
    Ok(start.strip_prefix(MAGIC).and_then(|rest| rest.get(3).copied()))
}

/// Whether a file claims to be a key of any kind.
pub fn is_key(path: &Path) -> bool {
    [Item::ClientKey, Item::PublicKey, Item::ServerKey]
        .iter()
        .any(|&item| claim(path).ok() == Some(Some(item as u8)))
}

/// The file that saving to a path would replace, unless it is a stream; or why that would be refused. This lets a caller find
/// out before long work.
pub fn check_target(path: &Path, secret: bool, replace: bool) -> Result<Option<PathBuf>> {
    let refuse = |kind: ErrorKind, cause: &str| Err(Error::Io { kind, cause: cause.into() });
    let check = || {
        let target = links(path).last().unwrap_or_default();
        match (target.parent(), target.file_name()) {
            _ if is_stream(path) => Ok(None),
            _ if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) => {
                refuse(ErrorKind::IsADirectory, "this is a folder; name a file")
            }
            _ if target.is_symlink() => refuse(ErrorKind::InvalidInput, "its symbolic links form a loop"),
            _ if !replace && claim(path).map_err(not_saved)? == Some(Item::ClientKey as u8) => {
                refuse(ErrorKind::AlreadyExists, "this is a secret key, which is not replaced unasked")
            }
            _ if !replace && secret && path.exists() => {
                refuse(ErrorKind::AlreadyExists, "the file exists, and a secret key replaces none unasked")
            }
            (Some(folder), Some(name)) => Ok(Some(folder.canonicalize().map_err(not_saved)?.join(name))),
            _ => refuse(ErrorKind::InvalidInput, "this is not the name of a file"),
        }
    };
    check().map_err(named(path))
}

/// A file that is whole on the disk, but does not have its name yet. Dropping it removes it.
pub struct Staged {
    /// Absent if the target is a stream, which has been written to as it is.
    file: Option<NamedTempFile>,
    target: PathBuf,
    replace: bool,
}

impl Staged {
    /// Writes an item beside its path.
    pub fn new<T: Stored>(item: &T, path: &Path, replace: bool) -> Result<Self> {
        let secret = T::KIND.1 == Item::ClientKey;
        let Some(target) = check_target(path, secret, replace)? else {
            let stream = File::options().append(true).open(path).map_err(not_saved);
            stream.and_then(|stream| item.write_to(stream)).map_err(named(path))?;
            return Ok(Self { file: None, target: path.into(), replace });
        };
        let write = || {
            let file = beside(&target, secret).map_err(not_saved)?;
            if let Some(old) = fs::metadata(&target).ok().filter(|_| !secret) {
                file.as_file().set_permissions(old.permissions()).map_err(not_saved)?;
            }
            item.write_to(file.as_file())?;
            file.as_file().sync_all().map_err(not_saved).map(|()| Some(file))
        };
        Ok(Self { file: write().map_err(named(path))?, replace: replace || !secret, target })
    }

    /// Gives the file its name.
    pub fn commit(self) -> Result<()> {
        let Self { file: Some(file), target, replace } = self else { return Ok(()) };
        let renamed = if replace { file.persist(&target) } else { file.persist_noclobber(&target) };
        renamed.map_err(|failure| not_saved(failure.error)).map_err(named(&target))?;
        // This makes the name outlast a power cut. Not every system can sync a folder, and the file is whole either way.
        target.parent().and_then(|folder| File::open(folder).ok()?.sync_all().ok());
        Ok(())
    }
}

fn beside(target: &Path, secret: bool) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".lockstep-").suffix(".partial");
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(if secret { 0o600 } else { 0o666 }));
    #[cfg(not(unix))]
    let _ = secret;
    builder.tempfile_in(target.parent().unwrap_or(target))
}
