//! Linear transforms of the slots: Halevi and Shoup's method of diagonals, with baby steps and giant steps.
//!
//! Hoisting is double (Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux, "Efficient bootstrapping for approximate homomorphic
//! encryption with non-sparse keys"). Baby steps share their digits, and everything stays modulo QP until the last division.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::cipher::Cipher;
use super::galois::{GaloisKeys, Order};
use super::parallel::map_each;
use super::plaintext::{COMPACT, Encoded, Encoding, Plaintext};
use super::plan::{Plan, direct_steps};
use super::routes::{Routes, Tree};
use super::sealed::Scheme;
use super::server::Server;
use super::switching::Digits;
use crate::fallible::{push, zeros};
use crate::ring::{Basis, Memo, Poly, Sum, Term};
use crate::{Error, Result};

/// The most bytes of plaintexts that are uploaded together.
const UPLOAD_BYTES: usize = 64 << 20;
/// A prepared transform keeps plaintexts without a short period in NTT form, if that takes no more bytes than this.
const EXPANDED_BYTES: usize = 2 << 30;
/// This many inner sums are made together, which reads the baby steps once. More would take too much memory, so each is then
/// made with its giant step.
const TOGETHER: std::ops::RangeInclusive<usize> = 2..=8;

/// The entries of each diagonal that has any, with their slots. Diagonal `k` adds input slot `i + k` to output slot `i`.
pub type Diagonals<Slot> = BTreeMap<isize, Vec<(u32, Slot)>>;

/// One or more linear maps of one ciphertext. In BFV, they take the first row to the first row, and the second to zero.
pub struct Transform<S: Scheme> {
    pub outputs: Vec<Diagonals<S::Slot>>,
    /// The diagonals repeat with this period, from 2 on.
    pub period: usize,
    /// The input's slots repeat with this period.
    pub input_period: usize,
    /// Each entry stands for this many neighbouring slots, and every diagonal's number is a multiple of that.
    pub copies: usize,
    /// A stride for the giant steps that some keys are made for.
    pub stride: usize,
    /// Whether it will be used again, and so keeps its plaintexts for every level, ready for use.
    pub is_kept: bool,
    /// Whether the baby steps may be divided by P before they meet the plaintexts, which then need no special primes. That is single
    /// hoisting, and pays where there are many plaintexts at a low level. BFV's bound on the noise does not cover it.
    pub may_hoist_once: bool,
    /// For CKKS, the smallest size of an entry, and the largest.
    pub sizes: OnceLock<[f64; 2]>,
    /// For CKKS, whether every entry is real.
    pub is_real: OnceLock<bool>,
    encodings: Memo<Encoding, Arc<Uploaded>>,
}

/// A transform's plan and plaintexts for one level.
struct Uploaded {
    plan: Plan,
    /// The primes that the rotations work modulo: QP, unless there are none.
    basis: Basis,
    /// Those of the plaintexts.
    inner: Basis,
    /// For each output and giant step, each baby step with its plaintext.
    plaintexts: Vec<BTreeMap<usize, Vec<(usize, Plaintext)>>>,
    /// For each output, the sum of its plaintexts' norms.
    norms: Vec<f64>,
}

/// One output of a transform, with what its noise depends on.
pub struct Transformed {
    pub cipher: Cipher,
    /// The most key switches on the way to a baby step.
    pub baby_switches: usize,
    /// The key switches of all giant steps.
    pub giant_switches: usize,
    /// The sum of the plaintexts' norms.
    pub norm: f64,
}

/// P times a ciphertext, modulo QP. A part that is zero modulo P may lack those primes.
type Extended = [Poly; 2];

impl<S: Scheme> Transform<S> {
    /// A transform with no outputs yet.
    pub fn new(period: usize, input_period: usize, is_kept: bool) -> Self {
        Self {
            outputs: Vec::new(),
            period: period.max(2),
            input_period,
            copies: 1,
            stride: 1,
            is_kept,
            may_hoist_once: false,
            sizes: OnceLock::new(),
            is_real: OnceLock::new(),
            encodings: Memo::default(),
        }
    }

    /// Adds an entry to some diagonals, unless it is zero.
    pub fn add(
        diagonals: &mut Diagonals<S::Slot>,
        diagonal: isize,
        slot: usize,
        entry: S::Slot,
    ) -> Result<()> {
        if entry == S::Slot::default() {
            return Ok(());
        }
        push(diagonals.entry(diagonal).or_default(), (slot as u32, entry))
    }

    /// Every entry.
    pub fn entries(&self) -> impl Iterator<Item = S::Slot> {
        self.outputs.iter().flat_map(BTreeMap::values).flatten().map(|entry| entry.1)
    }

    /// The numbers of each output's diagonals.
    pub fn numbers(&self) -> Vec<Vec<isize>> {
        self.outputs.iter().map(|diagonals| diagonals.keys().copied().collect()).collect()
    }

    /// The period of the outputs' slots.
    pub fn output_period(&self) -> usize {
        self.period.max(self.input_period)
    }

    /// Its plan in a row of this many slots, if there were keys for the first few steps and for every power of two. The keys that this
    /// plan uses are those that are worth making.
    pub fn usual_plan(&self, slots: usize) -> Result<Plan> {
        let numbers = self.numbers();
        let powers = || (self.copies.ilog2()..slots.ilog2()).map(|log| 1 << log);
        let direct = direct_steps(numbers.iter().map(Vec::len).sum()).map(|step| step as usize * self.copies);
        let keys = || direct.clone().chain(powers()).chain(powers().map(|power| slots - power));
        let [babies, giants] =
            [self.input_period, self.output_period()].map(|period| Routes::new(period, keys()));
        Plan::cheapest(&numbers, self.stride, &babies, &giants)
            .ok_or_else(|| Error::Internal("a transform has no plan".into()))
    }

    /// Applies it to a ciphertext of two parts, and keeps `limbs` limbs of each result. The keys must always be the same.
    pub(crate) fn apply(
        &self,
        server: &Server<S>,
        keys: &GaloisKeys,
        cipher: &Cipher,
        boost: u32,
        limbs: usize,
    ) -> Result<Vec<Transformed>> {
        let encoding = Encoding { is_factor: true, limbs: cipher.limbs(), boost };
        let uploaded = self.encodings.get(&server.ring, encoding, !self.is_kept, || {
            self.upload(server, keys, encoding).map(Arc::new)
        })?;
        let Uploaded { plan, basis, inner, plaintexts, norms } = &*uploaded;
        let steps = Steps { server, keys, basis, inner, limbs: cipher.limbs() };
        let babies = steps.baby_steps(cipher, &plan.babies)?;
        let output = |((giants, tree), &norm): ((&BTreeMap<_, Vec<_>>, &Tree), _)| {
            let sums = giants
                .iter()
                .map(|(&giant, terms)| {
                    (giant, steps.inner_sum(&babies, terms, TOGETHER.contains(&giants.len())))
                })
                .collect();
            let cipher = Cipher(steps.giant_steps(sums, tree)?.into()).mod_down(&server.ring, limbs);
            Ok(Transformed {
                cipher,
                baby_switches: plan.babies.depth(),
                giant_switches: tree.edges.len(),
                norm,
            })
        };
        plaintexts.iter().zip(&plan.giants).zip(norms).map(output).collect()
    }

    /// Weighs what the special primes add to each plaintext against a ModDown for each baby step, in pointwise products of a limb.
    fn hoists_once(&self, plan: &Plan, diagonals: usize, limbs: usize, special: usize) -> bool {
        const NTT: usize = 6;
        let for_plaintext = if self.is_kept { 3 } else { 3 + NTT };
        self.may_hoist_once
            && diagonals * special * for_plaintext > plan.babies.edges.len() * 2 * (limbs + special) * NTT
    }

    fn upload(&self, server: &Server<S>, keys: &GaloisKeys, encoding: Encoding) -> Result<Uploaded> {
        let [babies, giants] =
            [self.input_period, self.output_period()].map(|period| keys.routes(period, encoding.limbs));
        let plan = Plan::cheapest(&self.numbers(), self.stride, &babies, &giants).ok_or_else(|| {
            Error::Invalid(format!(
                "the rotation keys cannot make its steps; give {} the parameters' `rotations_for_matrix`, or a dry run's",
                server.key_advice(encoding.limbs)
            ))
        })?;
        let rotates = plan.steps().next().is_some();
        let outer = if rotates { keys.gadget.basis(encoding.limbs) } else { Basis::first(encoding.limbs) };
        let count: usize = self.outputs.iter().map(BTreeMap::len).sum();
        let hoists_once = self.hoists_once(&plan, count, encoding.limbs, outer.len() - encoding.limbs);
        let basis = if hoists_once { Basis::first(encoding.limbs) } else { outer.clone() };
        let size = server.ring.size();
        let expands = self.is_kept && 8 * count * basis.len() * size <= EXPANDED_BYTES;
        let words = if 2 * self.period * COMPACT <= size { 2 * self.period * basis.len() } else { size };
        let (mut plaintexts, mut norms) = (Vec::new(), Vec::new());
        for (diagonals, tree) in self.outputs.iter().zip(&plan.giants) {
            let (mut groups, mut norm) = (BTreeMap::<_, Vec<_>>::new(), 0.0);
            let diagonals: Vec<_> = diagonals.iter().collect();
            for diagonals in diagonals.chunks(UPLOAD_BYTES.div_ceil(8 * words)) {
                let encode = |&(&k, entries): &(_, &Vec<_>)| {
                    self.encode(server, keys.order, entries, plan.split.giant(k), encoding)
                };
                let encoded = map_each(diagonals, encode).into_iter().collect::<Result<Vec<_>>>()?;
                norm += encoded.iter().map(|plaintext| plaintext.norm).sum::<f64>();
                for (&(&k, _), plaintext) in diagonals.iter().zip(server.upload_plaintexts(&encoded, &basis)?)
                {
                    let plaintext =
                        if expands { Plaintext::Ready(server.expand(&plaintext, &basis)) } else { plaintext };
                    let baby = plan.babies.node(plan.split.baby(k));
                    groups.entry(tree.node(plan.split.giant(k))).or_default().push((baby, plaintext));
                }
            }
            plaintexts.push(groups);
            norms.push(norm);
        }
        Ok(Uploaded { plan, basis: outer, inner: basis, plaintexts, norms })
    }

    /// A diagonal, rotated back by its giant step, which the later rotations undo.
    fn encode(
        &self,
        server: &Server<S>,
        order: Order,
        entries: &[(u32, S::Slot)],
        giant: isize,
        encoding: Encoding,
    ) -> Result<Encoded> {
        let mut slots: Vec<S::Slot> = zeros(self.period)?;
        for &(slot, entry) in entries {
            for slot in slot as usize..slot as usize + self.copies {
                let place = &mut slots[slot.wrapping_add_signed(giant) & (self.period - 1)];
                *place = *place + entry;
            }
        }
        if order == Order::Twisted {
            slots.iter_mut().skip(1).step_by(2).for_each(|slot| *slot = S::conjugate(*slot));
        }
        server.params.encode(&slots, self.period, encoding)
    }
}

/// The three steps of a transform at one level.
struct Steps<'a, S> {
    server: &'a Server<S>,
    keys: &'a GaloisKeys,
    basis: &'a Basis,
    /// The primes of the baby steps and of the inner sums.
    inner: &'a Basis,
    limbs: usize,
}

impl<S: Scheme> Steps<'_, S> {
    /// The digits of an extended ciphertext's mask.
    fn digits(&self, [_, mask]: &Extended) -> Digits {
        let ring = &self.server.ring;
        self.keys.gadget.decompose(ring, &ring.mod_down(mask, self.limbs), None)
    }

    fn hoists_once(&self) -> bool {
        self.inner.len() < self.basis.len()
    }

    fn raised(&self, parts: [&Poly; 2]) -> Extended {
        let ring = &self.server.ring;
        parts.map(|part| ring.sum(part.basis(), [self.keys.gadget.raised(ring, part)]))
    }

    /// An extended ciphertext, rotated by a step that has a key.
    fn rotate(&self, [body, _]: &Extended, digits: &Digits, step: usize) -> Result<Extended> {
        let galois = self.keys.order.galois(self.server.params.chain(), step as isize);
        let key = self.server.key(self.keys, galois, self.limbs)?;
        Ok(key.product(&self.server.ring, digits, [Some(Term::of(body)), None], galois))
    }

    /// The ciphertext under each rotation of a tree.
    fn baby_steps(&self, cipher: &Cipher, tree: &Tree) -> Result<BTreeMap<usize, Extended>> {
        let (ring, gadget) = (&self.server.ring, &self.keys.gadget);
        let own = [&cipher.0[0], &cipher.0[1]];
        let root = if self.basis.len() > self.limbs { self.raised(own) } else { own.map(Poly::clone) };
        let divided = |value: &Extended| value.each_ref().map(|part| ring.mod_down(part, self.limbs));
        let mut in_q = BTreeMap::from([(0, own.map(Poly::clone))]);
        let mut values = BTreeMap::from([(0, root)]);
        let mut digits = BTreeMap::new();
        for edge in &tree.edges {
            let parent = &values[&edge.parent];
            let digits = digits.entry(edge.parent).or_insert_with(|| match in_q.get(&edge.parent) {
                Some([_, mask]) => gadget.decompose(ring, mask, None),
                None => self.digits(parent),
            });
            let child = self.rotate(parent, digits, edge.step)?;
            in_q.extend(self.hoists_once().then(|| (edge.child, divided(&child))));
            values.insert(edge.child, child);
        }
        Ok(if self.hoists_once() { in_q } else { values })
    }

    /// The sum of some baby steps times their plaintexts.
    fn inner_sum(
        &self,
        babies: &BTreeMap<usize, Extended>,
        terms: &[(usize, Plaintext)],
        is_apart: bool,
    ) -> Extended {
        /// Plaintexts are expanded this many at a time, which bounds the memory for them.
        const GROUP: usize = 31;
        let mut sums: Option<Extended> = None;
        for terms in terms.chunks(GROUP) {
            let plaintexts: Vec<_> =
                terms.iter().map(|term| self.server.expand(&term.1, self.inner)).collect();
            sums = Some([0, 1].map(|part| {
                let products = terms.iter().zip(&plaintexts);
                let products =
                    products.map(|(term, plain)| Term::Product(babies[&term.0][part].clone(), plain.clone()));
                let terms = products.chain(sums.as_ref().map(|sums| Term::of(&sums[part])));
                self.server.ring.sum(self.inner, Sum { is_apart, ..terms.into() })
            }));
        }
        sums.unwrap_or_else(|| self.total(&[]))
    }

    fn total(&self, values: &[Extended]) -> Extended {
        match values {
            [only] => only.clone(),
            _ => [0, 1].map(|part| {
                self.server.ring.sum(self.basis, values.iter().map(|value| Term::of(&value[part])))
            }),
        }
    }

    /// The sum of some values, each under its rotation in a tree. It is extended, unless it lacks the special primes.
    fn giant_steps(&self, sums: BTreeMap<usize, Extended>, tree: &Tree) -> Result<Extended> {
        let extended =
            |sum: &Extended| if self.hoists_once() { self.raised(sum.each_ref()) } else { sum.clone() };
        let mut waiting: BTreeMap<_, _> =
            sums.iter().map(|(&giant, sum)| (giant, vec![extended(sum)])).collect();
        // A sum that was never multiplied by P has its digits without a ModDown.
        let mut in_q = sums;
        in_q.retain(|_, _| self.hoists_once());
        for edge in tree.edges.iter().rev() {
            let value = self.total(&waiting.remove(&edge.child).unwrap_or_default());
            let digits = match in_q.remove(&edge.child) {
                Some([_, mask]) => self.keys.gadget.decompose(&self.server.ring, &mask, None),
                None => self.digits(&value),
            };
            in_q.remove(&edge.parent);
            waiting.entry(edge.parent).or_default().push(self.rotate(&value, &digits, edge.step)?);
        }
        Ok(in_q.remove(&0).unwrap_or_else(|| self.total(&waiting.remove(&0).unwrap_or_default())))
    }
}
