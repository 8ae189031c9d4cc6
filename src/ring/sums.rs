//! Makes the calls for a batch of sums of products.

use lockstep_reference::MAX_SOURCES;
use lockstep_reference::kernels::{self, Operand, SumJob, SumOfProducts};
use smallvec::SmallVec;

use super::graph::{Operation, Sum, Term};
use super::launch::{Launch, Located};
use super::schedule::Task;
use super::{Basis, DeviceRing};
use crate::{Error, Result};

/// Stands for a limb that an operand lacks.
const ABSENT: Operand = Operand { row: u32::MAX, part: 0, source: 0, shift: 0 };

impl Located<'_> {
    /// Puts its limb for each prime of a basis in every `stride`th place, where it has one.
    fn scatter(&self, basis: &Basis, places: &mut [Operand], stride: usize) {
        let (own, shift) = (self.poly.basis(), self.poly.node.shift);
        let mut put = |place: usize, limb: usize| {
            let (row, part) = (self.first_row + (limb >> shift), limb & ((1 << shift) - 1));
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
}

impl DeviceRing {
    /// A batch takes one call, unless its operands are in more buffers than a call can read.
    pub(super) fn launch_sums(&self, tasks: &[Task]) -> Result<()> {
        let mut launch = Launch::default();
        let jobs = tasks.iter().map(|task| task.node.basis.len()).sum();
        let mut call = SumOfProducts { jobs: Vec::with_capacity(jobs), terms: Vec::with_capacity(2 * jobs) };
        for task in tasks {
            let Operation::Sum(sum) = &*task.operation else { continue };
            let known = launch.sources.len();
            let locate = |launch: &mut Launch<'_>| {
                let mut operands = SmallVec::<[_; 16]>::new();
                for poly in task.operation.operands() {
                    operands.push(launch.sources.locate(poly)?);
                }
                Ok::<_, Error>(operands)
            };
            let mut operands = locate(&mut launch)?;
            if launch.sources.len() > MAX_SOURCES {
                launch.sources.truncate(known);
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
}
