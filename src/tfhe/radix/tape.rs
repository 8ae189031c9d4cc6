//! The operations that a program's builder has recorded, with no circuits yet.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Operation, Radix, Type, Value, with_circuit};
use crate::Result;
use crate::fallible::{MARGIN, check_room, push};

/// One result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id {
    pub node: usize,
    pub result: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// The program's input at this position.
    Input(usize),
    Constant(Vec<u8>),
    /// An operation on values of a type.
    Apply(Operation, Type),
    /// A table of 256 entries, each in digits.
    Map(Vec<Vec<u8>>),
    /// A sum, in which each operand has this factor of 1 or -1.
    Sum(Vec<i32>),
}

/// Its operands are results of earlier nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Node {
    pub kind: Kind,
    pub operands: Vec<Id>,
    pub types: Vec<Type>,
}

#[derive(Default)]
pub(crate) struct Tape(pub Mutex<Vec<Node>>);

// A node is whole before it is pushed, so a panic leaves nothing half changed.
impl std::panic::UnwindSafe for Tape {}
impl std::panic::RefUnwindSafe for Tape {}

impl Tape {
    /// Records a node, and gives a value for each of its results.
    pub fn append(self: &Arc<Self>, node: Node) -> Result<Vec<Radix>> {
        check_room::<Node>(2 * (node.types.len() + node.operands.len()))?;
        let (types, nodes) = (node.types.clone(), &mut *self.0.lock());
        push(nodes, node)?;
        let value = |(result, ty)| Radix::traced(ty, self.clone(), Id { node: nodes.len() - 1, result });
        Ok(types.into_iter().enumerate().map(value).collect())
    }

    /// A value's place on the tape, where a constant is put first. One of another builder or of an evaluator has none.
    pub(super) fn place(self: &Arc<Self>, ty: Type, value: &Value) -> Result<Option<Id>> {
        if let Some((tape, id)) = &value.traced {
            return Ok(Arc::ptr_eq(tape, self).then_some(*id));
        }
        let Some(digits) = value.constant_digits()? else { return Ok(None) };
        let nodes = &mut *self.0.lock();
        push(nodes, Node { kind: Kind::Constant(digits), operands: Vec::new(), types: vec![ty] })?;
        Ok(Some(Id { node: nodes.len() - 1, result: 0 }))
    }
}

impl Value {
    fn constant_digits(&self) -> Result<Option<Vec<u8>>> {
        if self.engine.is_some() || self.traced.is_some() {
            return Ok(None);
        }
        with_circuit(None, &MARGIN, |c| {
            Ok(self.digits(c)?.iter().map(|digit| Some(digit.known()? as u8)).collect())
        })
    }
}

impl Radix {
    /// Its digits, if it is a clear or a trivial constant.
    pub(crate) fn constant_digits(&self) -> Result<Option<Vec<u8>>> {
        self.value()?.constant_digits()
    }

    /// Its place on a tape, unless it belongs elsewhere.
    pub(crate) fn place_on(&self, tape: &Arc<Tape>) -> Result<Option<Id>> {
        tape.place(self.ty, self.value()?)
    }
}
