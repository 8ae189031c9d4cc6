//! Encrypted arrays of any shape, which span as many ciphertexts as they need.

mod dry_run;
mod elementwise;
mod encrypted;
mod functions;
mod layout;
mod levels;
mod map;
mod piece;
mod products;
mod record;
mod shape;
mod sums;
mod tensor;
mod trace;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use dry_run::DryRun;
pub use elementwise::ArrayOperand;
pub use encrypted::EncryptedArray;
pub(super) use encrypted::uniform;
use layout::Layout;
use piece::Piece;
pub use products::MatrixOperand;
pub use tensor::Tensor;

use super::graph::Id;
use crate::{Error, Result};

/// An array's ciphertexts, by the first [position](layout) in each.
type Pieces = BTreeMap<u64, Piece>;

/// An array's layout, with a piece for each ciphertext that the layout has.
#[derive(Clone)]
struct Packed {
    layout: Layout,
    pieces: Pieces,
}

impl Packed {
    fn first(&self) -> &Piece {
        &self.pieces[&0]
    }

    /// Each piece changed, given its first position.
    fn map(&self, change: impl Fn(u64, &Piece) -> Piece) -> Self {
        Self {
            layout: self.layout.clone(),
            pieces: self.pieces.iter().map(|(&at, piece)| (at, change(at, piece))).collect(),
        }
    }

    fn axis(&self, axis: isize) -> Result<usize> {
        crate::shape::axis(&self.layout.shape(), axis)
    }
}

/// Encrypted real numbers with a shape, from [`Evaluator::load_array`](super::Evaluator::load_array). Cloning is cheap.
///
/// `+`, `-` and `*` work element by element with NumPy's broadcasting, on another array, a [`Tensor`] or an `f64`. Operations
/// cannot fail: a mistake is carried in the result, to be returned from [`compute`](super::Evaluator::compute).
///
/// Products and most changes of shape take a level, and so may broadcasting and sums along an axis. A
/// [dry run](super::Builder::dry_run) counts them, and lists the rotations.
///
/// ```
/// use lockstep_fhe::Device;
/// use lockstep_fhe::ckks::{Array, ClientKey, Evaluator, Params, Tensor};
///
/// let variances = |x: &[Array]| {
///     let centred = &x[0] - x[0].mean_axis(0);
///     (&centred * &centred).mean_axis(0)
/// };
/// let rows = Tensor::from_rows(&[[1.0, 10.0], [2.0, 20.0], [3.0, 30.0]])?;
/// let plan = Params::builder().dry_run(&[&rows], variances)?;
///
/// let client = ClientKey::generate(plan.params());
/// let server = Evaluator::new(&client.server_key_for(plan.rotations()), &Device::auto()?)?;
/// let x = server.load_array(&client.encrypt_array(&rows)?)?;
/// let found = client.decrypt_array(&server.compute(variances(&[x]))?)?;
/// assert!(found.shape() == [2] && (found.values()[1] - 200.0 / 3.0).abs() < 1e-3);
/// # Ok::<(), lockstep_fhe::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    packed: Result<Arc<Packed>>,
    /// Its node, if it belongs to a model that is being compiled. It then has no pieces.
    symbol: Option<record::Symbol>,
}

impl Array {
    /// The result of an operation. A mistake of its own, or in one of its steps, gets the operation's name.
    fn of(name: &'static str, result: Result<Packed>) -> Self {
        let checked = result.and_then(|packed| match packed.pieces.values().try_for_each(Piece::check) {
            Err(Error::Operand { cause, .. }) => Err(Error::Invalid(cause)),
            outcome => outcome.and_then(|()| packed.with_known_period().map(Arc::new)),
        });
        Self { packed: checked.map_err(|error| error.within(name)), symbol: None }
    }

    fn packed(&self) -> Result<&Packed> {
        self.packed.as_deref().map_err(Error::clone)
    }

    fn apply(&self, name: &'static str, operation: impl FnOnce(&Packed) -> Result<Packed>) -> Self {
        Self::of(name, self.packed().and_then(operation))
    }

    /// An operation that is recorded in a model that is being compiled, and otherwise done on the pieces.
    fn either(
        &self,
        name: &'static str,
        record: impl FnOnce(&mut record::Recorder<'_>, Id) -> Result<Id>,
        operation: impl FnOnce(&Packed) -> Result<Packed>,
    ) -> Self {
        self.recorded(name, record).unwrap_or_else(|| self.apply(name, operation))
    }

    /// The length of each axis, or the mistake that has spoilt the array.
    pub fn shape(&self) -> Result<Vec<usize>> {
        self.symbol.as_ref().map_or_else(|| Ok(self.packed()?.layout.shape()), |symbol| Ok(symbol.shape()))
    }
}

/// One array is a list of one, as the result of a dry run.
impl AsRef<[Self]> for Array {
    fn as_ref(&self) -> &[Self] {
        std::slice::from_ref(self)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
