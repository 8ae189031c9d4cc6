//! A device whose work the CPU checks, by doing a random part of each call again.

use std::collections::BTreeSet;
use std::sync::Arc;

use lockstep_reference::cpu::Cpu;
use lockstep_reference::fork::PerProcess;
use lockstep_reference::{Backend, Call, Fault, HostCall, HostRows, Inputs, Result, Rows, Source, Tables};
use parking_lot::Mutex;

use crate::random::{Seed, Stream};

/// A device, and the CPU that checks it.
pub struct Checked {
    device: Arc<dyn Backend>,
    cpu: Cpu,
    rate: f64,
    /// Seeded by the operating system, so a device cannot know which jobs to get right.
    choices: PerProcess<Mutex<Stream>>,
}

/// A key or a ring, on the device and on the CPU.
struct Both {
    device: Tables,
    cpu: Tables,
}

impl Checked {
    /// `rate` is the share of each call's jobs to check, which is rounded up.
    pub fn new(device: Arc<dyn Backend>, rate: f64) -> crate::Result<Self> {
        Ok(Self { device, cpu: Cpu::new()?, rate, choices: PerProcess::new() })
    }

    /// Chooses the jobs to check. Each subset of the right size is as likely, by Floyd's method.
    fn choose(&self, jobs: usize) -> Result<Vec<u32>> {
        let seed = || Seed::from_os().ok_or_else(|| Fault::Device(crate::Error::NoRandomness.to_string()));
        let mut choices =
            self.choices.get_or_try_init(|| seed().map(|seed| Mutex::new(seed.stream(0))))?.lock();
        let count = ((jobs as f64 * self.rate).ceil() as usize).min(jobs);
        let mut chosen = BTreeSet::new();
        let mut job = [0];
        for last in jobs - count..jobs {
            choices.fill_below(last as u64 + 1, &mut job);
            if !chosen.insert(job[0] as u32) {
                chosen.insert(last as u32);
            }
        }
        Ok(chosen.into_iter().collect())
    }

    /// Compares rows on the device with what they should be. Among `doubles`, any NaN is as good as another.
    fn compare(
        &self,
        what: &str,
        buffer: &Rows,
        rows: &[u32],
        expected: &HostRows,
        doubles: bool,
    ) -> Result<()> {
        let found = HostRows::gather(&*self.device, buffer, rows)?;
        let Some(at) = found.first_difference(expected, doubles) else { return Ok(()) };
        let (row, word) = (rows[at / buffer.width()], at % buffer.width());
        Err(Fault::Device(format!(
            "`{what}` went wrong on {}: word {word} of row {row} is {:#010x}, but the CPU has {:#010x}",
            self.device.name(),
            found.words()[at],
            expected.words()[at]
        )))
    }

    /// Reads some of the rows that have just been moved.
    fn check_transfer(&self, what: &str, buffer: &Rows, first: usize, words: &[u32]) -> Result<()> {
        let width = buffer.width();
        let chosen = self.choose(words.len() / width)?;
        let expected: Vec<_> =
            chosen.iter().flat_map(|&row| &words[row as usize * width..][..width]).copied().collect();
        let rows: Vec<_> = chosen.iter().map(|row| row + first as u32).collect();
        self.compare(what, buffer, &rows, &HostRows::new(&expected, width), false)
    }
}

impl Backend for Checked {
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

    fn name(&self) -> String {
        self.device.name()
    }

    fn lanes(&self) -> usize {
        self.device.lanes()
    }

    fn load(&self, source: &Source) -> Result<Tables> {
        Ok(Tables::new(source, Both { device: self.device.load(source)?, cpu: self.cpu.load(source)? }))
    }

    /// The device only queues the call, so it works while the CPU does.
    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        call.check(inputs, to)?;
        let both = inputs.tables.map(Tables::storage::<Both>).transpose()?;
        let (share, rows) =
            HostCall::take(&*self.device, call, &self.choose(call.jobs(inputs))?, inputs, to)?;
        self.device.run(call, Inputs { tables: both.map(|both| &both.device), ..inputs }, to)?;
        let expected = share.run(&self.cpu, both.map(|both| &both.cpu))?;
        self.compare(call.about().name, to, &rows, &expected, call.writes_doubles())
    }
}
