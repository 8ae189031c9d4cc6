//! A device whose work the CPU checks, by doing a random part of each call again.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use lockstep_reference::cpu::Cpu;
use lockstep_reference::fourier::Format;
use lockstep_reference::{Backend, Fault, Memory, Result, Rows};

use super::share::{Share, gather};
use super::{Call, Layer, Operands, Source, Tables, lock};
use crate::Error;
use crate::random::{Seed, Stream};

/// A device, and the CPU that checks it.
pub struct Checked {
    device: Arc<dyn Backend>,
    cpu: Cpu,
    rate: f64,
    /// Seeded by the operating system, so a device cannot know which jobs to get right.
    choices: Mutex<Stream>,
}

impl Checked {
    /// `rate` is the share of each call's jobs to check, which is rounded up.
    pub fn new(device: Arc<dyn Backend>, rate: f64) -> crate::Result<Self> {
        let choices = Mutex::new(Seed::from_os().ok_or(Error::NoRandomness)?.stream(0));
        Ok(Self { device, cpu: Cpu::new()?, rate, choices })
    }

    /// Each subset of the right size is as likely, by Floyd's method.
    fn choose(&self, jobs: usize) -> Vec<u32> {
        let count = ((jobs as f64 * self.rate).ceil() as usize).min(jobs);
        let (mut chosen, mut choices, mut job) = (BTreeSet::new(), lock(&self.choices), [0]);
        for last in jobs - count..jobs {
            choices.fill_below(last as u64 + 1, &mut job);
            if !chosen.insert(job[0] as u32) {
                chosen.insert(last as u32);
            }
        }
        chosen.into_iter().collect()
    }

    /// Compares rows on the device with what they should be. Among `doubles`, any NaN is as good as another.
    fn compare(
        &self,
        what: &str,
        buffer: &Rows,
        rows: &[u32],
        expected: &[u32],
        doubles: bool,
    ) -> Result<()> {
        let found = gather(&*self.device, buffer, rows)?;
        let is_nan =
            |words: &[u32], at: usize| bytemuck::cast::<_, f64>(words.as_chunks::<2>().0[at / 2]).is_nan();
        let differs = |&at: &usize| {
            found[at] != expected[at] && !(doubles && is_nan(&found, at) && is_nan(expected, at))
        };
        let Some(at) = (0..found.len()).find(differs) else { return Ok(()) };
        let (device, row, word) = (self.device.name(), rows[at / buffer.width()], at % buffer.width());
        Err(Fault::Device(format!(
            "`{what}` went wrong on {device}: word {word} of row {row} is {:#010x}, but the CPU has {:#010x}",
            found[at], expected[at]
        )))
    }

    /// Reads some of the rows that have just been moved.
    fn check_transfer(&self, what: &str, buffer: &Rows, first: usize, words: &[u32]) -> Result<()> {
        let (width, chosen) = (buffer.width(), self.choose(words.len() / buffer.width()));
        let expected: Vec<_> =
            chosen.iter().flat_map(|&row| &words[row as usize * width..][..width]).copied().collect();
        self.compare(
            what,
            buffer,
            &chosen.iter().map(|row| row + first as u32).collect::<Vec<_>>(),
            &expected,
            false,
        )
    }
}

impl Memory for Checked {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        self.device.alloc(rows, width)
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        self.device.write(to, first, words)?;
        self.check_transfer("write", to, first, words)
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        self.device.read(from, first, words)?;
        self.check_transfer("read", from, first, words)
    }

    fn discard(&self, rows: &mut Rows) {
        self.device.discard(rows);
    }

    fn finish(&self) -> Result<()> {
        self.device.finish()
    }

    fn faults(&self) -> u64 {
        self.device.faults()
    }
}

impl Layer for Checked {
    /// The device's, and the CPU's.
    type Tables = [Tables; 2];

    fn name(&self) -> String {
        self.device.name()
    }

    fn lanes(&self) -> usize {
        self.device.lanes()
    }

    fn load(&self, source: Source) -> Result<[Tables; 2]> {
        Ok([source.load(&*self.device)?, source.load(&self.cpu)?])
    }

    /// The device only queues the call, so it works while the CPU does.
    fn run(
        &self,
        call: Call,
        tables: Option<&[Tables; 2]>,
        from: &Operands<'_>,
        to: &mut Rows,
    ) -> Result<()> {
        let share = Share::take(&*self.device, &call, &self.choose(call.jobs(from)), from, to)?;
        call.run(&*self.device, tables.map(|tables| &tables[0]), from, to)?;
        let expected = share.run(&self.cpu, tables.map(|tables| &tables[1]))?;
        let doubles = matches!(
            call,
            Call::Forward(_) | Call::Inverse(Format::Real) | Call::Multiply { .. } | Call::Probe
        );
        self.compare(call.name(), to, &share.targets, &expected, doubles)
    }
}
