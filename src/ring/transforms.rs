//! Makes the calls for a batch of transforms or of basis conversions.

use std::sync::Arc;

use lockstep_reference::kernels::{Convert, ConvertJob, Division, Ntt};
use lockstep_reference::rns::NttJob;
use smallvec::{SmallVec, smallvec};

use super::DeviceRing;
use super::graph::{Operation, Poly, State, Term};
use super::launch::{Launch, Located, Reads, Sources};
use super::schedule::{Kind, Task};
use crate::Result;

/// A transform reads one buffer of sources, and one of dividends. If a batch's are in several, and average fewer words than this in
/// each, copying them together takes less time than a launch for each would.
const SMALL_SOURCE: usize = 1 << 18;

/// A task, its operands, and the first row of its result.
struct Transform<'a> {
    task: &'a Task,
    source: Located<'a>,
    dividend: Option<Located<'a>>,
    row: u32,
}

impl Transform<'_> {
    /// The buffers that its NTT reads. After a conversion, that works in place.
    fn reads(&self) -> Reads {
        let source = self.task.operation.conversion().is_none().then_some(self.source.source);
        [source].into_iter().chain(self.dividend.as_ref().map(|dividend| Some(dividend.source))).collect()
    }
}

impl DeviceRing {
    /// All the results go to one buffer, however many the sources are in, so that the batch which reads them takes one call.
    pub(super) fn launch_transforms(&self, kind: Kind, tasks: &[Task]) -> Result<()> {
        let [sources, dividends] = [0, 1].map(|nth| {
            let polys = tasks.iter().filter_map(|task| task.operation.operands().nth(nth));
            self.in_few_buffers(polys.cloned().collect())
        });
        let (sources, dividends) = (sources?, dividends?);
        let mut launch = Launch::default();
        let mut transforms = Vec::with_capacity(tasks.len());
        for (index, (task, source)) in tasks.iter().zip(&sources).enumerate() {
            let source = launch.sources.locate(source)?;
            let dividend = dividends.get(index).map(|poly| launch.sources.locate(poly)).transpose()?;
            transforms.push(Transform { task, source, dividend, row: 0 });
        }
        transforms
            .sort_by_key(|own| (own.dividend.as_ref().map(|dividend| dividend.source), own.source.source));
        for transform in &mut transforms {
            transform.row = launch.add(transform.task);
        }

        let mut calls = SmallVec::<[_; 2]>::new();
        if matches!(kind, Kind::Convert | Kind::Ntt { converts: true, .. }) {
            for together in transforms.chunk_by(|a, b| a.source.source == b.source.source) {
                calls.push((conversions(together)?.into(), smallvec![Some(together[0].source.source)]));
            }
        }
        if kind != Kind::Convert {
            for together in transforms.chunk_by(|a, b| a.reads() == b.reads()) {
                calls.push((self.ntts(kind == Kind::InverseNtt, together)?.into(), together[0].reads()));
            }
        }
        self.submit(launch, &calls)
    }

    /// The same polynomials; or, if they are small and scattered, copies of them in as few buffers as can be.
    fn in_few_buffers(&self, polys: Vec<Poly>) -> Result<Vec<Poly>> {
        let mut buffers = Sources::default();
        polys.iter().try_for_each(|poly| buffers.locate(poly).map(drop))?;
        let words = polys.iter().map(|poly| poly.basis().len()).sum::<usize>() * self.size();
        if buffers.len() <= 2 || words >= SMALL_SOURCE * buffers.len() {
            return Ok(polys);
        }
        let copy = |poly: &Poly| {
            let operation = Arc::new(Operation::Sum([Term::of(poly)].into()));
            Task { node: self.node(poly.basis(), 0, State::Pending(operation.clone())), operation }
        };
        let copies: Vec<_> = polys.iter().map(copy).collect();
        self.launch(Kind::Sum, &copies)?;
        Ok(copies.into_iter().map(|task| Poly::new(task.node, 0)).collect())
    }

    /// The NTTs of some transforms that read the same buffers.
    fn ntts(&self, inverse: bool, transforms: &[Transform<'_>]) -> Result<Ntt> {
        let count = transforms.iter().map(|transform| transform.task.node.basis.len()).sum();
        let mut call = Ntt { inverse, jobs: Vec::with_capacity(count), divisions: Vec::new() };
        for Transform { task, source, dividend, row } in transforms {
            for (to, &prime) in (*row..).zip(task.node.basis.iter()) {
                let (from, from_prime) = match (task.operation.conversion(), &source.poly.basis()[..]) {
                    (Some(_), _) => (to, prime),
                    (None, &[only]) => (source.row(only)?, only),
                    (None, _) => (source.row(prime)?, prime),
                };
                call.jobs.push(NttJob { from, from_prime, to, prime });
                if let Some((dividend, division)) = dividend.as_ref().zip(task.operation.division()) {
                    let inverse = division.inverse.residue(prime, self.modulus(prime));
                    call.divisions.push(Division { dividend: dividend.row(prime)?.into(), inverse });
                }
            }
        }
        Ok(call)
    }
}

/// The conversions of some transforms whose sources are in one buffer.
fn conversions(transforms: &[Transform<'_>]) -> Result<Convert> {
    let mut call = Convert::default();
    for Transform { task, source, row, .. } in transforms {
        if let Some(how) = task.operation.conversion() {
            call.jobs.push(ConvertJob {
                how: how.clone(),
                from: source.row(source.poly.basis()[0])?,
                to: *row,
            });
        }
    }
    Ok(call)
}
