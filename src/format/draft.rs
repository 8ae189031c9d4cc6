//! A new file that is written in its target's folder, and takes the target's name only when it is whole.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

/// A file that does not have its final name yet. Dropping it removes it.
pub(super) enum Draft {
    /// A file with no name at all, so that nothing is left however the process ends. Most of Linux's file systems have these.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    /// A hidden file, which stays behind if the process is killed.
    Hidden(NamedTempFile),
}

impl Draft {
    /// Makes an empty file. A secret one is for its owner alone, and any other has the permissions of the file it replaces.
    pub fn beside(target: &Path, secret: bool) -> io::Result<Self> {
        let mode = if secret { 0o600 } else { 0o666 };
        #[cfg(target_os = "linux")]
        let draft = unnamed::create(folder(target), mode).map(Self::Unnamed);
        #[cfg(not(target_os = "linux"))]
        let draft = None;
        let draft = draft.map_or_else(|| Self::hidden(target, mode), Ok)?;
        if let Ok(old) = fs::metadata(target) {
            #[cfg(unix)]
            check_sticky_folder(&fs::metadata(folder(target))?, &old, &draft.file().metadata()?)?;
            if !secret {
                draft.file().set_permissions(old.permissions())?;
            }
        }
        Ok(draft)
    }

    fn hidden(target: &Path, mode: u16) -> io::Result<Self> {
        let mut builder = hidden_names();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode.into()));
        #[cfg(not(unix))]
        let _ = (mode, &mut builder);
        builder.tempfile_in(folder(target)).map(Self::Hidden)
    }

    pub fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => file,
            Self::Hidden(file) => file.as_file(),
        }
    }

    /// Gives the file its name, in one step. Unless `replace` is set, a file that has the name already is an error.
    pub fn publish(self, target: &Path, replace: bool) -> io::Result<()> {
        let hidden = match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => match unnamed::link(&file, target) {
                // A link cannot replace a file. A rename can, and needs a name to start from.
                Err(error) if error.kind() == ErrorKind::AlreadyExists && replace => hidden_names()
                    .make_in(folder(target), |name| unnamed::link(&file, name))?
                    .into_temp_path(),
                linked => return linked,
            },
            Self::Hidden(file) => file.into_temp_path(),
        };
        let renamed = if replace { hidden.persist(target) } else { hidden.persist_noclobber(target) };
        renamed.map_err(|failure| failure.error)
    }
}

/// Gives the file at `target`, if there is one, a hidden name from which it can be restored.
pub(super) fn back_up(target: &Path) -> io::Result<Option<TempPath>> {
    if !target.is_file() {
        return Ok(None);
    }
    let link = |name: &Path| match fs::hard_link(target, name) {
        // Some file systems have no hard links. There the target is missing until the new file takes its name.
        Err(error) if error.kind() != ErrorKind::AlreadyExists => fs::rename(target, name),
        linked => linked,
    };
    Ok(Some(hidden_names().make_in(folder(target), link)?.into_temp_path()))
}

/// Makes a new name outlast a power cut. Not every system can sync a folder, and the file is whole either way.
pub(super) fn sync_folder(target: &Path) {
    File::open(folder(target)).and_then(|folder| folder.sync_all()).ok();
}

fn folder(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".lockstep-").suffix(".partial");
    builder
}

/// In a folder with the sticky bit, such as `/tmp`, anyone may make a file, but only its owner may replace one. The
/// new file's owner is the user that the file system takes this process for.
#[cfg(unix)]
fn check_sticky_folder(folder: &fs::Metadata, old: &fs::Metadata, new: &fs::Metadata) -> io::Result<()> {
    use std::os::unix::fs::MetadataExt;

    const STICKY: u32 = 0o1000;
    const ROOT: u32 = 0;
    if folder.mode() & STICKY != 0 && ![ROOT, folder.uid(), old.uid()].contains(&new.uid()) {
        return Err(io::Error::new(ErrorKind::PermissionDenied, "the file belongs to another user"));
    }
    Ok(())
}

/// Linux's `O_TMPFILE`, as open(2) describes it.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// A file with no name, if the file system has such files and `/proc` is there to link it through.
    pub fn create(folder: &Path, mode: u16) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode.into())).ok()?);
        descriptor_path(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    /// Linux seldom needs a hidden draft, but every other system does.
    #[test]
    fn a_hidden_draft_replaces_a_file_only_if_asked_and_leaves_nothing() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let target = folder.path().join("target");
        for (text, replace, kept) in
            [("first", false, "first"), ("second", false, "first"), ("third", true, "third")]
        {
            let draft = Draft::hidden(&target, 0o600)?;
            draft.file().write_all(text.as_bytes())?;
            assert_eq!(draft.publish(&target, replace).is_ok(), text == kept);
            assert_eq!((fs::read_to_string(&target)?, fs::read_dir(&folder)?.count()), (kept.into(), 1));
        }
        Ok(())
    }
}
