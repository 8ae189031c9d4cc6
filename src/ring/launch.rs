//! Makes the calls for one batch of nodes. `transforms.rs` has those for the batches that are not sums.

use std::sync::Arc;

use lockstep_reference::kernels::{self, Operand, SumJob, SumOfProducts};
use lockstep_reference::{Call, Inputs, MAX_SOURCES, Rows};
use smallvec::SmallVec;

use super::graph::{Operation, Place, Poly, State, Sum, Term};
use super::pool::Buffer;
use super::schedule::{Kind, Task};
use super::{Basis, DeviceRing};
use crate::{Error, Result};

/// Stands for a limb that an operand lacks.
const ABSENT: Operand = Operand { row: u32::MAX, part: 0, source: 0, shift: 0 };

/// The distinct buffers that a call reads.
#[derive(Default)]
pub(super) struct Sources(SmallVec<[Arc<Buffer>; 8]>);

/// What one call reads, as positions among a launch's sources. `None` is the target.
pub(super) type Reads = SmallVec<[Option<usize>; 8]>;

/// A polynomial, with the position of its buffer among a call's sources.
pub(super) struct Located<'a> {
    pub poly: &'a Poly,
    pub source: usize,
    row: usize,
}

impl Sources {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn locate<'a>(&mut self, poly: &'a Poly) -> Result<Located<'a>> {
        let State::Ready(Place { buffer, row }) = &*poly.node.state.lock() else { return Err(unmade()) };
        let source = self.0.iter().rposition(|known| Arc::ptr_eq(known, buffer)).unwrap_or_else(|| {
            self.0.push(buffer.clone());
            self.0.len() - 1
        });
        Ok(Located { poly, source, row: *row })
    }
}

impl Located<'_> {
    /// Puts its limb for each prime of a basis in every `stride`th place, where it has one.
    fn scatter(&self, basis: &Basis, places: &mut [Operand], stride: usize) {
        let (own, shift) = (self.poly.basis(), self.poly.node.shift);
        let mut put = |place: usize, limb: usize| {
            let (row, part) = (self.row + (limb >> shift), limb & ((1 << shift) - 1));
            places[place * stride] =
                Operand { row: row as u32, part: part as u16, source: self.source as u8, shift: shift as u8 };
        };
        let (whole, first) = (&self.poly.node.basis, self.poly.part * self.poly.node.basis.len());
        if own.is(whole) {
            for (limb, &prime) in (first..).zip(own.iter()) {
                basis.limb(prime).inspect(|&place| put(place, limb));
            }
        } else {
            for &prime in own.iter() {
                basis.limb(prime).zip(whole.limb(prime)).inspect(|&(place, limb)| put(place, first + limb));
            }
        }
    }

    pub fn row(&self, prime: u32) -> Result<u32> {
        let limb = self.poly.limb(prime).ok_or_else(|| Error::Internal("a transform lacks a limb".into()))?;
        Ok((self.row + limb) as u32)
    }
}

pub(super) fn place(poly: &Poly) -> Result<Place> {
    poly.node.place().ok_or_else(unmade)
}

fn unmade() -> Error {
    Error::Internal("a polynomial was read before it was made".into())
}

/// Calls that are being put together, and the tasks whose results they write to one buffer.
#[derive(Default)]
pub(super) struct Launch<'a> {
    pub sources: Sources,
    tasks: SmallVec<[&'a Task; 32]>,
    rows: u32,
}

impl<'a> Launch<'a> {
    /// Makes room for a task's result, and gives its first row.
    pub fn add(&mut self, task: &'a Task) -> u32 {
        let row = self.rows;
        self.rows += task.node.basis.len() as u32;
        self.tasks.push(task);
        row
    }
}

impl DeviceRing {
    /// Queues a batch, whose operands are all on the device. If that fails, its nodes stay pending.
    pub(super) fn launch(&self, kind: Kind, tasks: &[Task]) -> Result<()> {
        if kind == Kind::Sum { self.launch_sums(tasks) } else { self.launch_transforms(kind, tasks) }
    }

    fn launch_sums(&self, tasks: &[Task]) -> Result<()> {
        let mut launch = Launch::default();
        let jobs = tasks.iter().map(|task| task.node.basis.len()).sum();
        let mut call = SumOfProducts { jobs: Vec::with_capacity(jobs), terms: Vec::with_capacity(2 * jobs) };
        for task in tasks {
            let Operation::Sum(sum) = &*task.operation else { continue };
            let known = launch.sources.0.len();
            let locate = |launch: &mut Launch<'_>| {
                let mut operands = SmallVec::<[_; 16]>::new();
                for poly in task.operation.operands() {
                    operands.push(launch.sources.locate(poly)?);
                }
                Ok::<_, Error>(operands)
            };
            let mut operands = locate(&mut launch)?;
            if launch.sources.0.len() > MAX_SOURCES {
                launch.sources.0.truncate(known);
                self.submit_sums(std::mem::take(&mut launch), std::mem::take(&mut call))?;
                operands = locate(&mut launch)?;
            }
            self.add_sum(&mut call, sum, &operands, &task.node.basis, launch.add(task));
        }
        self.submit_sums(launch, call)
    }

    fn submit_sums(&self, launch: Launch<'_>, call: SumOfProducts) -> Result<()> {
        let reads = (0..launch.sources.len()).map(Some).collect();
        self.submit(launch, &[(call.into(), reads)])
    }

    /// Adds a job for each limb of a sum. `operands` are those of its terms, in order.
    fn add_sum(
        &self,
        call: &mut SumOfProducts,
        sum: &Sum,
        operands: &[Located<'_>],
        basis: &Basis,
        row: u32,
    ) {
        // For each limb of the sum, that of each operand.
        let width = operands.len();
        let mut limbs: SmallVec<[Operand; 128]> = SmallVec::from_elem(ABSENT, basis.len() * width);
        for (index, operand) in operands.iter().enumerate() {
            operand.scatter(basis, &mut limbs[index..], width);
        }
        // Each term, by its first operand's position.
        let (mut products, mut multiples) = (SmallVec::<[_; 32]>::new(), SmallVec::<[_; 8]>::new());
        for term in &sum.terms {
            let first = 2 * products.len() + multiples.len();
            match term {
                Term::Product(..) => products.push(first),
                Term::Multiple(_, factor) => multiples.push((first, factor)),
            }
        }
        call.terms.reserve(basis.len() * sum.terms.len());
        for (index, &prime) in basis.iter().enumerate() {
            let (m, limbs, first) = (self.modulus(prime), &limbs[index * width..][..width], call.terms.len());
            let has = |operand: usize| limbs[operand].row != ABSENT.row;
            for &at in products.iter().filter(|&&at| has(at) && has(at + 1)) {
                call.terms.push(kernels::Term::product(limbs[at], limbs[at + 1]));
            }
            let middle = call.terms.len();
            for &(at, factor) in multiples.iter().filter(|multiple| has(multiple.0)) {
                call.terms.push(kernels::Term { limb: limbs[at], factor: factor.residue(prime, m) });
            }
            call.jobs.push(SumJob {
                to: row + index as u32,
                prime,
                first: first as u32,
                products: (middle - first) as u32,
                multiples: (call.terms.len() - middle) as u32,
                galois: sum.galois,
                constant: sum.constant.residue(prime, m),
            });
        }
    }

    /// Makes some calls in turn, on one new buffer. Only then does it mark the tasks as done.
    pub(super) fn submit(&self, launch: Launch<'_>, calls: &[(Call, Reads)]) -> Result<()> {
        let sources = &launch.sources.0;
        let mut target = self.pool.for_results(launch.rows as usize, sources)?;
        for (call, reads) in calls {
            let from: SmallVec<[Option<&Rows>; 8]> =
                reads.iter().map(|read| read.map(|source| &sources[source].rows)).collect();
            self.backend.run(call, Inputs { tables: Some(&self.tables), from: &from }, &mut target.rows)?;
        }
        let (buffer, mut row) = (Arc::new(target), 0);
        for task in launch.tasks {
            *task.node.state.lock() = State::Ready(Place { buffer: buffer.clone(), row });
            row += task.node.basis.len();
        }
        Ok(())
    }
}
