//! The CPU backend, with a hook in every call: for counting, for planting faults, and for flipping bits.

use std::sync::Arc;

use lockstep_fhe::unstable::backend;
use lockstep_reference::{Backend, Call, Fault, Inputs, Result, Rows, Source, Tables};

use crate::common::CPU;

/// Takes a call's name and its number of jobs or rows. It may fail the call, or ask for a bit of its result to be flipped.
type Hook = dyn Fn(&str, usize) -> Result<bool> + Send + Sync;

struct Hooked(Box<Hook>);

pub fn hooked(hook: impl Fn(&str, usize) -> Result<bool> + Send + Sync + 'static) -> Arc<dyn Backend> {
    Arc::new(Hooked(Box::new(hook)))
}

pub fn planted<T>() -> Result<T> {
    Err(Fault::Device("planted".into()))
}

impl Hooked {
    fn cpu(&self, name: &str, size: usize) -> Result<&dyn Backend> {
        self.0(name, size).map(|_| &**backend(&CPU))
    }
}

impl Backend for Hooked {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        self.cpu("alloc", rows)?.alloc(rows, width)
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        self.cpu("write", words.len() / to.width())?.write(to, first, words)
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        self.cpu("read", words.len() / from.width())?.read(from, first, words)
    }

    fn finish(&self) -> Result<()> {
        self.cpu("finish", 0)?.finish()
    }

    fn name(&self) -> String {
        "the hooked device".into()
    }

    fn lanes(&self) -> usize {
        3
    }

    fn load(&self, source: &Source) -> Result<Tables> {
        self.cpu("load", 1)?.load(source)
    }

    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        let flip = self.0(call.about().name, call.jobs(inputs))?;
        let cpu = backend(&CPU);
        cpu.run(call, inputs, to)?;
        if flip {
            let row = if let Call::Bootstrap(call) = call {
                call.lookups[0].samples().next().unwrap().1 as usize
            } else {
                0
            };
            let mut words = vec![0; to.width()];
            cpu.read(to, row, &mut words)?;
            words[2] ^= 1;
            cpu.write(to, row, &words)?;
        }
        Ok(())
    }
}
