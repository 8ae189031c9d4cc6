//! Several devices as one.
//!
//! A buffer gets its home when a call first uses it, and a call runs at the home of its target, or else of its first
//! operand. The others are copied there. So a chain of BFV or CKKS operations stays on one device, and independent ones go to the least busy. All of
//! TFHE stays on the fastest, which hands out shares of its wide bootstraps.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Instant;

use lockstep_reference::kernels::Bootstrap;
use lockstep_reference::tfhe::{LARGE, Lookup};
use lockstep_reference::{
    Backend, Call, Fault, HostCall, Inputs, Layout, Result, Rows, Source, Tables, foreign, host_words,
};
use parking_lot::Mutex;

use super::speed::seconds_for;

/// A level of up to this many bootstraps a lane is narrow: moving any of it would cost more than it saves.
const NARROW: usize = 2;
/// A device that is slower than this, beside the fastest, would hold a level up for more than it adds.
const LEAST_SPEED: f64 = 0.05;

/// Some devices.
pub struct Several {
    devices: Vec<Arc<dyn Backend>>,
    /// The one that was quickest with the latest server key.
    fastest: AtomicUsize,
    /// The seconds of ring arithmetic that each has been given.
    given: Mutex<Vec<f64>>,
}

/// A key or a ring on each device.
struct Everywhere {
    tables: Vec<Tables>,
    /// The bootstraps that each runs side by side, or 1 for a ring.
    lanes: Vec<usize>,
    /// The time that each has been measured to take for that many jobs.
    seconds: Mutex<Vec<f64>>,
}

struct Buffer {
    /// On each device that has its present contents.
    copies: Vec<OnceLock<Rows>>,
    rest: Mutex<Rest>,
}

struct Rest {
    home: Option<usize>,
    /// What was written before it had a home.
    waiting: Vec<u32>,
    /// Copies that are out of date, to be used again.
    stale: Vec<Option<Rows>>,
}

impl Buffer {
    fn forget_all_but(&mut self, home: Option<usize>) {
        let mut rest = self.rest.lock();
        for (device, copy) in self.copies.iter_mut().enumerate().filter(|(device, _)| Some(*device) != home) {
            rest.stale[device] = copy.take().or(rest.stale[device].take());
        }
        (rest.home, rest.waiting) = (home, Vec::new());
    }
}

fn home(rows: &Rows) -> Option<usize> {
    rows.storage::<Buffer>().ok()?.rest.lock().home
}

fn least(values: impl Iterator<Item = f64>) -> usize {
    values.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |least| least.0)
}

impl Several {
    /// There must be at least one device.
    pub fn new(devices: Vec<Arc<dyn Backend>>) -> Self {
        Self { fastest: AtomicUsize::new(0), given: Mutex::new(vec![0.0; devices.len()]), devices }
    }

    /// A buffer's copy on a device, which is made if need be.
    fn on<'a>(&self, device: usize, rows: &'a Rows) -> Result<&'a Rows> {
        let (Buffer { copies, rest }, backend) = (rows.storage()?, &self.devices[device]);
        let (place, mut rest) = (copies.get(device).ok_or_else(foreign)?, rest.lock());
        if let Some(copy) = place.get() {
            return Ok(copy);
        }
        let mut copy =
            rest.stale[device].take().map_or_else(|| backend.alloc(rows.rows(), rows.width()), Ok)?;
        let faults = backend.faults();
        if let Some((source, original)) =
            rest.home.and_then(|home| self.devices.get(home).zip(copies[home].get()))
        {
            let mut words = host_words(rows.rows() * rows.width())?;
            source.read(original, 0, &mut words)?;
            backend.write(&mut copy, 0, &words)?;
        } else {
            backend.write(&mut copy, 0, &rest.waiting)?;
        }
        // Whoever wrote these words takes them to be safe, so they must have arrived.
        if rest.home.is_some() || !rest.waiting.is_empty() {
            backend.finish().and_then(|()| backend.unbroken_since(faults))?;
        }
        (rest.home, rest.waiting) = (rest.home.or(Some(device)), Vec::new());
        Ok(place.get_or_init(|| copy))
    }

    /// The same, for a copy that is about to be the only right one.
    fn only_on<'a>(&self, device: usize, rows: &'a mut Rows) -> Result<&'a mut Rows> {
        self.on(device, rows)?;
        let buffer: &mut Buffer = rows.storage_mut()?;
        buffer.forget_all_but(Some(device));
        buffer.copies[device].get_mut().ok_or_else(foreign)
    }

    fn place(&self, call: &Call, tables: Option<&Everywhere>, inputs: Inputs<'_>, to: &Rows) -> usize {
        let settled = [to].into_iter().chain(inputs.from.iter().flatten().copied()).find_map(home);
        let Some(ring) = tables.filter(|tables| matches!(tables.tables[0].layout(), Layout::Ring(_))) else {
            return settled.unwrap_or(self.fastest.load(Ordering::Relaxed));
        };
        let (mut given, seconds, jobs) = (self.given.lock(), ring.seconds.lock(), call.jobs(inputs) as f64);
        let device = settled
            .unwrap_or_else(|| least(given.iter().zip(&*seconds).map(|(given, each)| given + each * jobs)));
        given[device] += seconds[device] * jobs;
        device
    }

    /// How many of a level's bootstraps each device takes: one round of its lanes at a time, to whichever would finish first.
    fn divide(key: &Everywhere, count: usize) -> Vec<usize> {
        let (mut seconds, mut rounds, mut shares) =
            (key.seconds.lock().clone(), vec![0.0; key.lanes.len()], vec![0; key.lanes.len()]);
        let rates: Vec<f64> =
            key.lanes.iter().zip(&seconds).map(|(&lanes, each)| lanes as f64 / each).collect();
        for (each, _) in seconds
            .iter_mut()
            .zip(&rates)
            .filter(|(_, rate)| rates.iter().any(|best| **rate < LEAST_SPEED * best))
        {
            *each = f64::INFINITY;
        }

        while let left @ 1.. = count - shares.iter().sum::<usize>() {
            let next = least(rounds.iter().zip(&*seconds).map(|(rounds, each)| (rounds + 1.0) * each));
            rounds[next] += 1.0;
            shares[next] += key.lanes[next].min(left);
        }
        shares
    }

    /// Runs a wide level. `from` and `to` are on the device `own`, whose share comes first.
    fn split(
        &self,
        own: usize,
        key: &Everywhere,
        lookups: &[Lookup],
        from: &Rows,
        to: &mut Rows,
    ) -> Result<()> {
        let counts = Self::divide(key, lookups.len());
        let device = &*self.devices[own];
        let inputs = Inputs { tables: Some(&key.tables[own]), from: &[Some(from)] };
        let call = Bootstrap { lookups: lookups.into() }.into();
        let (mut left, mut shares) = (counts[own] as u32.., Vec::new());
        for other in (0..counts.len()).filter(|&other| other != own && counts[other] > 0) {
            let mut chosen: Vec<u32> = left.by_ref().take(counts[other]).collect();
            chosen.sort_unstable_by_key(|&job| lookups[job as usize].rows);
            shares.push((other, HostCall::take(device, &call, &chosen, inputs, to)?));
        }
        let call = Bootstrap { lookups: lookups[..counts[own]].into() }.into();
        if shares.is_empty() {
            return device.run(&call, inputs, to);
        }
        let start = Instant::now();
        let note = |device: usize| {
            let (rounds, mut seconds) = (counts[device].div_ceil(key.lanes[device]), key.seconds.lock());
            if rounds > 0 {
                seconds[device] = seconds[device].midpoint(start.elapsed().as_secs_f64() / rounds as f64);
            }
        };
        thread::scope(|scope| {
            let threads = shares.iter().map(|(other, (share, _))| {
                let work =
                    || share.run(&*self.devices[*other], Some(&key.tables[*other])).inspect(|_| note(*other));
                thread::Builder::new()
                    .spawn_scoped(scope, work)
                    .map_err(|error| Fault::Device(format!("no thread could start: {error}")))
            });
            let threads = threads.collect::<Result<Vec<_>>>()?;
            device.run(&call, inputs, to).and_then(|()| device.finish())?;
            note(own);
            for (thread, (_, (_, rows))) in threads.into_iter().zip(&shares) {
                let (words, mut done) =
                    (thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, 0);
                for run in rows.chunk_by(|a, b| a + 1 == *b) {
                    device.write(to, run[0] as usize, &words.words()[done * LARGE..][..run.len() * LARGE])?;
                    done += run.len();
                }
            }
            Ok(())
        })
    }
}

impl Backend for Several {
    fn alloc(&self, rows: usize, width: usize) -> Result<Rows> {
        let (copies, stale) = self.devices.iter().map(|_| (OnceLock::new(), None)).unzip();
        Rows::new(rows, width, |_| {
            Ok(Buffer { copies, rest: Mutex::new(Rest { home: None, waiting: Vec::new(), stale }) })
        })
    }

    fn write(&self, to: &mut Rows, first: usize, words: &[u32]) -> Result<()> {
        if let Some(home) = home(to) {
            return self.devices.get(home).ok_or_else(foreign)?.write(self.only_on(home, to)?, first, words);
        }
        let span = to.span(first, words.len())?;
        let waiting = &mut to.storage::<Buffer>()?.rest.lock().waiting;
        if waiting.is_empty() {
            *waiting = host_words(to.rows() * to.width())?;
        }
        waiting[span].copy_from_slice(words);
        Ok(())
    }

    fn read(&self, from: &Rows, first: usize, words: &mut [u32]) -> Result<()> {
        let home = home(from).unwrap_or(self.fastest.load(Ordering::Relaxed));
        self.devices.get(home).ok_or_else(foreign)?.read(self.on(home, from)?, first, words)
    }

    fn discard(&self, rows: &mut Rows) {
        rows.storage_mut::<Buffer>().map(|buffer| buffer.forget_all_but(None)).ok();
    }

    fn finish(&self) -> Result<()> {
        self.devices.iter().try_for_each(|device| device.finish())
    }

    fn faults(&self) -> u64 {
        self.devices.iter().map(|device| device.faults()).sum()
    }

    fn name(&self) -> String {
        self.devices.iter().map(|device| device.name()).collect::<Vec<_>>().join(" + ")
    }

    fn lanes(&self) -> usize {
        self.devices[self.fastest.load(Ordering::Relaxed)].lanes()
    }

    fn load(&self, source: &Source) -> Result<Tables> {
        let (mut tables, mut lanes, mut seconds) = (Vec::new(), Vec::new(), Vec::new());
        for (i, device) in self.devices.iter().enumerate() {
            tables.push(device.load(source)?);
            lanes.push(if let Source::Key(_) = source { device.lanes() } else { 1 });
            // A ring is timed on several limbs, so that one launch's delay does not count for each.
            let repeats = if let Source::Ring(_) = source { 16 } else { 1 };
            seconds.push(
                (seconds_for(&**device, Some((source, &tables[i])), repeats * lanes[i])? / repeats as f64)
                    .max(1e-9),
            );
        }
        if let Source::Key(_) = source {
            self.fastest.store(
                least(seconds.iter().zip(&lanes).map(|(seconds, &lanes)| seconds / lanes as f64)),
                Ordering::Relaxed,
            );
        }
        Ok(Tables::new(source, Everywhere { tables, lanes, seconds: Mutex::new(seconds) }))
    }

    fn run(&self, call: &Call, inputs: Inputs<'_>, to: &mut Rows) -> Result<()> {
        call.check(inputs, to)?;
        let tables = inputs.tables.map(Tables::storage::<Everywhere>).transpose()?;
        let own = self.place(call, tables, inputs, to);
        let device = self.devices.get(own).ok_or_else(foreign)?;
        let from = inputs
            .from
            .iter()
            .map(|from| from.map(|from| self.on(own, from)).transpose())
            .collect::<Result<Vec<_>>>()?;
        let to = self.only_on(own, to)?;
        match (call, tables, &from[..]) {
            (Call::Bootstrap(Bootstrap { lookups }), Some(key), [Some(from)])
                if lookups.len() > NARROW * key.lanes[own] =>
            {
                self.split(own, key, lookups, from, to)
            }
            _ => device.run(
                call,
                Inputs { tables: tables.and_then(|tables| tables.tables.get(own)), from: &from },
                to,
            ),
        }
    }
}
