//! A command's output files. They are checked before the work, and saved all together or not at all.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use lockstep_fhe::files::{Replace, Transaction};
use lockstep_fhe::{Error, Result, Stored};

use crate::terminal::{Outcome, fail};

/// Writes one item to its path.
type Write<'a> = Box<dyn FnOnce(&mut Transaction) -> Result<()> + 'a>;

pub struct Saving {
    transaction: Transaction,
    /// Whether the command has a `--force` flag that advice can name.
    can_force: bool,
}

/// An item, and the path that it is to be saved to.
pub struct Output<'a> {
    path: &'a Path,
    write: Write<'a>,
}

impl<'a> Output<'a> {
    pub fn new(item: &'a impl Stored, path: &'a Path) -> Self {
        Self { path, write: Box::new(move |transaction| transaction.add(item, path)) }
    }
}

impl Saving {
    /// `force` is the value of that flag, if the command has it.
    pub fn new(force: Option<bool>) -> Self {
        let replace = if force == Some(true) { Replace::All } else { Replace::AllButKeys };
        Self { transaction: Transaction::new(replace), can_force: force.is_some() }
    }

    /// Checks that a `T` can be saved to a path, and that no other output leads to the same file.
    pub fn check<T: Stored>(&mut self, path: &Path) -> Outcome {
        if path == Path::new("-") {
            return fail("`-` is not a file; for standard output, write /dev/stdout");
        }
        match self.transaction.check::<T>(path) {
            Err(error @ Error::Io { kind: ErrorKind::AlreadyExists, .. }) => fail(format!(
                "{error}; choose another name{}",
                if self.can_force { ", or pass --force" } else { "" }
            )),
            checked => Ok(checked?),
        }
    }

    /// For an output that is written as it is made, while Ctrl-C still works. It must be no secret, since an interrupt may
    /// leave its draft on a file system that has no unnamed files.
    pub fn transaction(&mut self) -> &mut Transaction {
        &mut self.transaction
    }

    /// Saves the outputs. This must be the last long step of a command, because Ctrl-C no longer stops it afterwards.
    ///
    /// A pipe can wait for ever for its reader, so pipes and devices are written first, while Ctrl-C still works.
    pub fn finish<'a>(mut self, outputs: impl IntoIterator<Item = Output<'a>>) -> Outcome {
        let is_stream = |output: &Output<'_>| output.path.metadata().is_ok_and(|old| !old.is_file());
        let (streams, files): (Vec<_>, Vec<_>) = outputs.into_iter().partition(is_stream);
        streams.into_iter().try_for_each(|output| (output.write)(&mut self.transaction))?;
        if !files.is_empty() {
            ignore_interrupts()?;
        }
        files.into_iter().try_for_each(|output| (output.write)(&mut self.transaction))?;
        Ok(self.transaction.commit()?)
    }
}

/// From here on, a request to stop lets the command finish. Stopping could leave half of a key set, or a hidden copy of a
/// secret key.
fn ignore_interrupts() -> Outcome {
    let signals = signal_hook::consts::TERM_SIGNALS.iter();
    #[cfg(unix)]
    let signals = signals.chain(&[signal_hook::consts::SIGHUP]);
    for &signal in signals {
        // Nothing reads the flag: it is the handler that keeps the signal from ending the process.
        if let Err(error) = signal_hook::flag::register(signal, Arc::default()) {
            return fail(format!("could not hold off interrupts while saving: {error}"));
        }
    }
    Ok(())
}
