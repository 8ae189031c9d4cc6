//! RNS polynomials on a device. Operations are recorded in a graph, and run when a result is needed, so that one launch
//! serves all the polynomials that are ready.

mod basis;
mod graph;
mod launch;
mod memo;
mod pool;
mod scaling;
mod schedule;
mod steps;
mod sums;
mod transforms;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use bytemuck::{cast_slice, cast_slice_mut};
use lockstep_reference::rns::{Conversion, Modulus, RingSpec};
use lockstep_reference::{Backend, SharedWords, Source, Tables};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use basis::Basis;
use graph::{Node, Operation, Place, State};
pub use graph::{Poly, Scalar, Sum, Term};
use launch::place;
pub use memo::Memo;
use pool::Pool;
pub(crate) use scaling::scaled_plaintext;
use schedule::{Kind, Task, Window};
use steps::{ConversionKey, DigitBases, Divisor, PrimeProduct};

use crate::device::Work;
use crate::progress::{checkpoint, is_watched};
use crate::{Device, Error, Result};

/// The bytes of results that are scheduled together, for each of the device's lanes.
const WINDOW_PER_LANE: usize = 4 << 20;
/// The least and the most bytes of results that are scheduled together.
const WINDOW: [usize; 2] = [16 << 20, 512 << 20];
/// The least for a run of sums of products.
const PRODUCT_WINDOW: usize = 256 << 20;
/// The windows of results that a watched thread queues before it waits. They take a large GPU about a tenth of a second.
const WINDOWS_BETWEEN_WAITS: usize = 64;
/// Polynomials with this many words gain nothing from sharing their launches.
const LARGE: usize = 1 << 20;
/// Pending work is started once it has this many nodes, which bounds the host's memory for it.
const MOST_PENDING: usize = 1 << 15;
/// Pending work is also started once this many words have been uploaded, because it keeps its operands on the device.
const MOST_UPLOADED: usize = 1 << 26;

/// Residues on the host that never change.
pub type Residues = Arc<dyn AsRef<[u64]> + Send + Sync>;

struct AsWords(Residues);

impl AsRef<[u32]> for AsWords {
    fn as_ref(&self) -> &[u32] {
        cast_slice((*self.0).as_ref())
    }
}

/// What has been recorded and uploaded since all pending work was last started.
#[derive(Default)]
struct Backlog {
    nodes: Vec<Weak<Node>>,
    uploaded: usize,
}

/// A ring on a device.
pub struct DeviceRing {
    backend: Arc<dyn Backend>,
    spec: RingSpec,
    tables: Tables,
    pool: Arc<Pool>,
    window: Window,
    serials: AtomicU64,
    backlog: Mutex<Backlog>,
    /// Held from when a buffer is taken until the calls that fill it are queued.
    turn: Mutex<()>,
    conversions: Mutex<FxHashMap<ConversionKey, Arc<Conversion>>>,
    digit_bases: Mutex<FxHashMap<(Basis, usize, Basis), DigitBases>>,
    divisors: Mutex<FxHashMap<(Basis, usize), Arc<Divisor>>>,
    products: Mutex<FxHashMap<Basis, PrimeProduct>>,
}

impl DeviceRing {
    /// Puts the tables of some primes on a device.
    pub fn new(device: &Device, size: usize, primes: &[u64]) -> Result<Self> {
        let backend = device.backend_for(Work::Rings).clone();
        let spec = RingSpec::new(size, primes)?;
        let window = (backend.lanes() * WINDOW_PER_LANE).clamp(WINDOW[0], WINDOW[1]);
        Ok(Self {
            tables: backend.load(&Source::Ring(spec.clone()))?,
            pool: Pool::new(backend.clone(), spec.width()),
            window: Window {
                rows: window / (8 * size),
                product_rows: window.max(PRODUCT_WINDOW) / (8 * size),
            },
            spec,
            backend,
            serials: AtomicU64::new(0),
            backlog: Mutex::default(),
            turn: Mutex::default(),
            conversions: Mutex::default(),
            digit_bases: Mutex::default(),
            divisors: Mutex::default(),
            products: Mutex::default(),
        })
    }

    pub fn size(&self) -> usize {
        self.spec.size()
    }

    pub fn moduli(&self) -> &[Modulus] {
        self.spec.moduli()
    }

    pub fn modulus(&self, prime: u32) -> &Modulus {
        &self.moduli()[prime as usize]
    }

    /// The primes of a basis.
    pub fn primes(&self, basis: &[u32]) -> impl Iterator<Item = u64> {
        basis.iter().map(|&prime| self.modulus(prime).q)
    }

    fn node(&self, basis: &Basis, shift: u32, state: State) -> Arc<Node> {
        let serial = self.serials.fetch_add(1, Ordering::Relaxed);
        Arc::new(Node { basis: basis.clone(), shift, serial, state: Mutex::new(state) })
    }

    fn record(&self, basis: &Basis, operation: Operation) -> Poly {
        let node = self.node(basis, 0, State::Pending(Arc::new(operation)));
        let mut backlog = self.backlog.lock();
        backlog.nodes.push(Arc::downgrade(&node));
        if backlog.nodes.len() >= MOST_PENDING {
            backlog.nodes.retain(|node| node.upgrade().is_some_and(|node| node.operation().is_some()));
            if backlog.nodes.len() >= MOST_PENDING / 2 {
                self.start_all(&mut backlog);
            }
        }
        Poly::new(node, 0)
    }

    /// Starts all pending work. A node that fails stays pending, so the error comes again to whoever needs it.
    fn start_all(&self, backlog: &mut Backlog) {
        let nodes: Vec<_> = std::mem::take(backlog).nodes.iter().filter_map(Weak::upgrade).collect();
        if let Err(error) = self.start_nodes(&schedule::outermost(nodes)) {
            log::info!("work that was started early has failed: {error}");
        }
    }

    fn start_nodes(&self, roots: &[Arc<Node>]) -> Result<()> {
        let _turn = self.turn.lock();
        let mut window = self.window;
        loop {
            let batches = schedule::batches(roots, window, self.moduli());
            match self.launch_all(batches) {
                Err(Error::OutOfMemory(_)) if window.product_rows > 1 => {
                    window = Window { rows: window.rows / 8, product_rows: window.product_rows / 8 };
                }
                outcome => return outcome,
            }
        }
    }

    /// If the thread is watched, this waits for the device now and then, so that the reports do not run far ahead of it.
    fn launch_all(&self, batches: Vec<(Kind, Vec<Task>)>) -> Result<()> {
        let (total, mut queued_rows) = (batches.len(), 0);
        for (done, (kind, tasks)) in batches.into_iter().enumerate() {
            if queued_rows > WINDOWS_BETWEEN_WAITS * self.window.rows && is_watched() {
                self.backend.finish()?;
                queued_rows = 0;
            }
            checkpoint(done, total)?;
            self.launch(kind, &tasks)?;
            queued_rows += tasks.iter().map(|task| task.node.basis.len()).sum::<usize>();
        }
        Ok(())
    }

    /// Queues the work that some polynomials need, without waiting for it.
    pub fn start<'a>(&self, polys: impl IntoIterator<Item = &'a Poly>) -> Result<()> {
        self.start_nodes(&polys.into_iter().map(|poly| poly.node.clone()).collect::<Vec<_>>())
    }

    /// Queues that work now if the polynomials fill a device by themselves. The device is then busy while the host records
    /// what follows. A failure comes again to whoever needs the results.
    pub fn start_if_large<'a>(&self, polys: impl IntoIterator<Item = &'a Poly> + Clone) {
        if polys.clone().into_iter().map(|poly| poly.basis().len()).sum::<usize>() * self.size() >= LARGE {
            self.start(polys).ok();
        }
    }

    /// Waits until some polynomials are made, and checks that no fault has lost them.
    pub fn finish<'a>(&self, polys: impl IntoIterator<Item = &'a Poly> + Clone) -> Result<()> {
        self.start(polys.clone())?;
        // The wait also confirms the values on the way, some of which their holders still use.
        let earlier = {
            let _turn = self.turn.lock();
            self.pool.close_epoch()
        };
        self.backend.finish()?;
        earlier.inspect(|earlier| drop(earlier.confirm(&*self.backend)));
        polys.into_iter().try_for_each(|poly| place(poly)?.buffer.pending.confirm(&*self.backend))
    }

    /// Takes the canonical residues of `count` polynomials, each by limb, and padded to whole rows. A limb has N / 2^`shift`
    /// words.
    pub fn upload(&self, basis: &Basis, count: usize, shift: u32, residues: Residues) -> Result<Vec<Poly>> {
        let length = (*residues).as_ref().len();
        {
            let mut backlog = self.backlog.lock();
            if backlog.uploaded >= MOST_UPLOADED {
                self.start_all(&mut backlog);
            }
            backlog.uploaded += length;
        }
        let _turn = self.turn.lock();
        let mut buffer = self.pool.take(length / self.size(), &[])?;
        self.backend.write_shared(&mut buffer.rows, &(Arc::new(AsWords(residues)) as SharedWords))?;
        let node = self.node(basis, shift, State::Ready(Place { buffer: Arc::new(buffer), row: 0 }));
        Ok((0..count).map(|part| Poly::new(node.clone(), part)).collect())
    }

    /// Waits, and reads the residues of some polynomials, each by limb. The limbs of each must be neighbours.
    pub fn download(&self, polys: &[Poly], mut words: &mut [u64]) -> Result<()> {
        self.finish(polys)?;
        for poly in polys {
            let Place { buffer, row } = place(poly)?;
            let (own, rest) = words.split_at_mut(poly.basis().len() * self.size());
            let first = row + poly.limb(poly.basis()[0]).unwrap_or(0);
            self.backend.read(&buffer.rows, first, cast_slice_mut(own))?;
            words = rest;
        }
        Ok(())
    }
}
