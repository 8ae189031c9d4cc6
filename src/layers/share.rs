//! Some of a call's jobs, taken out with their inputs so that another backend can do them.

use lockstep_reference::rns::{Dot, Linear, Transform};
use lockstep_reference::tfhe::{Lookup, Sum};
use lockstep_reference::{Backend, Result, Rows, host_words};

use super::{Call, Operands, Tables};

/// Reads some rows, a run of neighbours at a time.
pub(super) fn gather(backend: &dyn Backend, from: &Rows, rows: &[u32]) -> Result<Vec<u32>> {
    let (mut words, mut done) = (host_words(rows.len() * from.width())?, 0);
    for run in rows.chunk_by(|a, b| a + 1 == *b) {
        backend.read(from, run[0] as usize, &mut words[done * from.width()..][..run.len() * from.width()])?;
        done += run.len();
    }
    Ok(words)
}

/// The rows that a share takes from each operand, and those that it writes.
#[derive(Default)]
struct Places {
    sources: [Vec<u32>; 3],
    targets: Vec<u32>,
}

/// Adds rows to a list, and gives the place of the first.
fn take(list: &mut Vec<u32>, rows: impl IntoIterator<Item = u32>) -> u32 {
    let first = list.len() as u32;
    list.extend(rows);
    first
}

impl Places {
    /// The call for these jobs, on buffers that hold only their rows.
    fn narrow(&mut self, call: &Call, from: &Operands<'_>, chosen: &[u32]) -> Call {
        fn pick<J: Copy>(jobs: &[J], chosen: &[u32], moved: impl FnMut(J) -> J) -> Vec<J> {
            chosen.iter().map(|&i| jobs[i as usize]).map(moved).collect()
        }
        let Self { sources, targets } = self;
        match call {
            Call::Combine(sums) => {
                targets.extend(chosen);
                Call::Combine(pick(sums, chosen, |sum| {
                    let row = |i: usize| take(&mut sources[0], (sum.weights[i] != 0).then_some(sum.rows[i]));
                    Sum { rows: std::array::from_fn(row), ..sum }
                }))
            }
            Call::Bootstrap(lookups) => {
                sources[0].extend(chosen);
                Call::Bootstrap(pick(lookups, chosen, |lookup| Lookup {
                    row: take(targets, [lookup.row]),
                    ..lookup
                }))
            }
            &Call::Ntt { inverse, ref jobs } => {
                let moved = |job: Transform| Transform {
                    from: take(&mut sources[0], [job.from]),
                    to: take(targets, [job.to]),
                    ..job
                };
                Call::Ntt { inverse, jobs: pick(jobs, chosen, moved) }
            }
            &Call::Linear { galois, ref jobs } => {
                let moved = |job: Linear| {
                    let row =
                        |i: usize| take(&mut sources[i], (job.factors[i].value != 0).then_some(job.from[i]));
                    Linear { from: [0, 1].map(row), to: take(targets, [job.to]), ..job }
                };
                Call::Linear { galois, jobs: pick(jobs, chosen, moved) }
            }
            Call::Dot(jobs) => Call::Dot(pick(jobs, chosen, |job| {
                let [a, b] =
                    [0, 1].map(|i| take(&mut sources[i], (0..job.terms).map(|k| job.row(i, k) as u32)));
                let addend = take(&mut sources[2], (job.factor != 0).then_some(job.from[2]));
                Dot { from: [a, b, addend], steps: [1, 1], to: take(targets, [job.to]), ..job }
            })),
            Call::Convert(how, jobs) => {
                let moved = |[from, to]: [u32; 2]| {
                    [
                        take(&mut sources[0], (from..).take(how.sources().len())),
                        take(targets, (to..).take(how.targets().len())),
                    ]
                };
                Call::Convert(how.clone(), pick(jobs, chosen, moved))
            }
            _ => self.row_by_row(call, from, chosen),
        }
    }

    /// The same, for a call whose job `i` reads and writes row `i`. A probe's rows depend on their places, so it is one job.
    fn row_by_row(&mut self, call: &Call, from: &Operands<'_>, chosen: &[u32]) -> Call {
        self.targets = match (call, from) {
            (Call::Probe, [Some(all)]) => (0..all.rows() as u32).collect(),
            _ => chosen.into(),
        };
        self.sources.fill(self.targets.clone());
        match call {
            Call::Keyswitch(_) => Call::Keyswitch(chosen.len()),
            Call::Squash(_) => Call::Squash(chosen.len()),
            other => other.clone(),
        }
    }
}

/// Rows on the host, and their width.
struct Held(Vec<u32>, usize);

pub(super) struct Share {
    call: Call,
    operands: Vec<Held>,
    /// What the target holds at first, if the call adds to it.
    start: Held,
    /// The row of the original target that each result belongs in.
    pub targets: Vec<u32>,
}

impl Share {
    /// Reads the inputs of the chosen jobs, so it must come before the call itself.
    pub fn take(
        backend: &dyn Backend,
        call: &Call,
        chosen: &[u32],
        from: &Operands<'_>,
        to: &Rows,
    ) -> Result<Self> {
        let mut places = Places::default();
        let call = places.narrow(call, from, chosen);
        let held = |buffer: &Rows, rows: &[u32]| Ok(Held(gather(backend, buffer, rows)?, buffer.width()));
        let operands = from.iter().zip(&places.sources).map(|(from, rows)| held(from.unwrap_or(to), rows));
        let start = held(
            to,
            if matches!(call, Call::Multiply { accumulate: true }) { &places.targets } else { &[] },
        )?;
        Ok(Self { operands: operands.collect::<Result<_>>()?, call, start, targets: places.targets })
    }

    /// The words of each result.
    pub fn run(&self, backend: &dyn Backend, tables: Option<&Tables>) -> Result<Vec<u32>> {
        let upload = |Held(words, width): &Held, rows: usize| {
            let mut buffer = backend.alloc(rows, *width)?;
            backend.write(&mut buffer, 0, words).map(|()| buffer)
        };
        let faults = backend.faults();
        let operands = self
            .operands
            .iter()
            .map(|held| upload(held, held.0.len() / held.1))
            .collect::<Result<Vec<_>>>()?;
        let (mut to, mut words) =
            (upload(&self.start, self.targets.len())?, host_words(self.targets.len() * self.start.1)?);
        self.call.run(backend, tables, &operands.iter().map(Some).collect::<Vec<_>>(), &mut to)?;
        backend.read(&to, 0, &mut words)?;
        backend.unbroken_since(faults).map(|()| words)
    }
}
