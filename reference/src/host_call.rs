//! A call together with its inputs, held on the host so that any backend can make it.

use bytemuck::{Pod, cast, cast_slice};

use crate::{Backend, Call, Inputs, MAX_SOURCES, Result, Rows, Tables, host_words};

/// The rows that some jobs read and write, in the order in which they were noted.
pub struct Footprint {
    /// The rows read from each source.
    pub sources: [Vec<u32>; MAX_SOURCES],
    /// The rows written.
    pub targets: Vec<u32>,
    /// Whether the results depend on what the target rows held before.
    pub reads_targets: bool,
}

impl Default for Footprint {
    fn default() -> Self {
        Self { sources: [const { Vec::new() }; MAX_SOURCES], targets: Vec::new(), reads_targets: false }
    }
}

/// Adds rows to a list, and returns the position of the first.
fn append(list: &mut Vec<u32>, rows: impl IntoIterator<Item = u32>) -> u32 {
    let first = list.len() as u32;
    list.extend(rows);
    first
}

impl Footprint {
    /// Notes rows of a source, and returns the position that the first will have in the gathered buffer.
    pub fn read(&mut self, source: usize, rows: impl IntoIterator<Item = u32>) -> u32 {
        append(&mut self.sources[source], rows)
    }

    /// The same for one row, which many jobs may read. It is gathered only once.
    pub fn read_once(&mut self, source: usize, row: u32) -> u32 {
        let known = self.sources[source].iter().position(|&other| other == row);
        known.map_or_else(|| self.read(source, [row]), |position| position as u32)
    }

    /// Notes rows of the target, and returns the position that the first will have in the gathered buffer.
    pub fn write(&mut self, rows: impl IntoIterator<Item = u32>) -> u32 {
        append(&mut self.targets, rows)
    }

    /// Notes jobs that each read their own row of every source, and write their own row of the target.
    pub fn row_by_row(&mut self, rows: &[u32]) {
        self.sources.iter_mut().chain([&mut self.targets]).for_each(|list| list.extend(rows));
    }
}

/// The contents of a buffer, on the host.
#[derive(Clone, Debug)]
pub struct HostRows {
    rows: usize,
    width: usize,
    /// Empty if the contents do not matter.
    words: Vec<u32>,
}

impl HostRows {
    /// Rows of `width` words with these contents.
    pub fn new<T: Pod>(values: &[T], width: usize) -> Self {
        let words: Vec<u32> = cast_slice(values).to_vec();
        Self { rows: words.len() / width, width, words }
    }

    /// Rows that a call will overwrite.
    pub fn blank(rows: usize, width: usize) -> Self {
        Self { rows, width, words: Vec::new() }
    }

    /// Reads the listed rows of a buffer, with one read for each run of neighbours.
    pub fn gather(backend: &dyn Backend, from: &Rows, rows: &[u32]) -> Result<Self> {
        let width = from.width();
        let mut words = host_words(rows.len() * width)?;
        let mut done = 0;
        for run in rows.chunk_by(|a, b| a + 1 == *b) {
            backend.read(from, run[0] as usize, &mut words[done * width..][..run.len() * width])?;
            done += run.len();
        }
        Ok(Self { rows: rows.len(), width, words })
    }

    /// The words of all the rows.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// Each row's words, for a test to put its own in.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [u32]> {
        self.words.chunks_mut(self.width)
    }

    /// Puts the rows on a device.
    pub fn upload(&self, backend: &dyn Backend) -> Result<Rows> {
        let mut buffer = backend.alloc(self.rows, self.width)?;
        backend.write(&mut buffer, 0, &self.words)?;
        Ok(buffer)
    }

    /// The first word in which these rows differ from the expected ones. Among doubles, any NaN equals any other.
    pub fn first_difference(&self, expected: &Self, doubles: bool) -> Option<usize> {
        let is_nan = |words: &[u32], at: usize| cast::<_, f64>(words.as_chunks::<2>().0[at / 2]).is_nan();
        let (found, expected) = (&self.words, &expected.words);
        let differs = |&at: &usize| {
            found[at] != expected[at] && !(doubles && is_nan(found, at) && is_nan(expected, at))
        };
        (0..found.len()).find(differs)
    }

    /// The same, in words for people.
    pub fn difference(&self, expected: &Self, doubles: bool) -> Option<String> {
        let at = self.first_difference(expected, doubles)?;
        Some(format!(
            "row {}, word {} is {:#010x}, not {:#010x}",
            at / self.width,
            at % self.width,
            self.words[at],
            expected.words[at]
        ))
    }
}

/// A call, and the contents of its buffers. It is a sample for a test, or some jobs taken from another device.
#[derive(Clone, Debug)]
pub struct HostCall {
    /// The kernel and its arguments.
    pub call: Call,
    /// The sources. `None` is the target itself.
    pub from: Vec<Option<HostRows>>,
    /// The target, as it is before the call.
    pub to: HostRows,
}

impl HostCall {
    /// Pairs a kernel's arguments with the contents of its buffers.
    pub fn new<const SOURCES: usize>(
        call: impl Into<Call>,
        from: [impl Into<Option<HostRows>>; SOURCES],
        to: HostRows,
    ) -> Self {
        Self { call: call.into(), from: from.map(Into::into).into(), to }
    }

    /// Reads the inputs of the chosen jobs of a call that has passed its check, and has not been made yet. Also returns
    /// the row of `to` that each row of the result belongs in.
    pub fn take(
        backend: &dyn Backend,
        call: &Call,
        chosen: &[u32],
        inputs: Inputs<'_>,
        to: &Rows,
    ) -> Result<(Self, Vec<u32>)> {
        let mut footprint = Footprint::default();
        let call = call.select(chosen, inputs, &mut footprint);
        let Footprint { sources, targets, reads_targets } = footprint;
        let from = (inputs.from.iter().zip(&sources))
            .map(|(source, rows)| HostRows::gather(backend, source.unwrap_or(to), rows).map(Some))
            .collect::<Result<_>>()?;
        let to = if reads_targets {
            HostRows::gather(backend, to, &targets)?
        } else {
            HostRows::blank(targets.len(), to.width())
        };
        Ok((Self { call, from, to }, targets))
    }

    /// Makes the call, and returns the target.
    pub fn run(&self, backend: &dyn Backend, tables: Option<&Tables>) -> Result<HostRows> {
        let faults = backend.faults();
        let sources = (self.from.iter())
            .map(|source| source.as_ref().map(|rows| rows.upload(backend)).transpose())
            .collect::<Result<Vec<_>>>()?;
        let from: Vec<_> = sources.iter().map(Option::as_ref).collect();
        let mut to = self.to.upload(backend)?;
        backend.run(&self.call, Inputs { tables, from: &from }, &mut to)?;
        let mut words = host_words(to.rows() * to.width())?;
        backend.read(&to, 0, &mut words)?;
        backend.unbroken_since(faults)?;
        Ok(HostRows { rows: to.rows(), width: to.width(), words })
    }
}
