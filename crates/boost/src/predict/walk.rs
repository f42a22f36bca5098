//! Prediction by walking trees from the root, several at once and without branches.
//!
//! This serves any model and any number of rows. Its cost grows with the depth of the trees.

#![expect(unsafe_code, reason = "bounds checks would be a third of each step")]

use std::collections::VecDeque;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;
use tensorwood_table::MAX_CATEGORIES;

use crate::rank::sort_key;
use crate::{Condition, Tree};

/// Trees that are walked together, so that the loads of one hide behind those of the others.
const LANES: usize = 8;
/// Deeper walks look whether every lane has already reached its leaf.
const UNCHECKED_DEPTH: u32 = 8;

/// Values are walked as their sort keys, which integer instructions compare sooner. This is the
/// key of a missing value; adding one turns it from the greatest into the least.
const MISSING: u32 = u32::MAX;

/// A node. A leaf leads to itself, so a walk may take more steps than it needs.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub(crate) struct Step {
    feature: u32,
    /// 1 if missing values go left, and otherwise 0.
    bias: u32,
    /// A row goes right if its key plus `bias` is at least this.
    threshold: u32,
    /// The right child is next to it.
    left: u32,
}

impl Step {
    /// A step that sends every value left, and missing ones as told.
    fn leading_to(left: usize, default_left: bool) -> Self {
        Self { feature: 0, bias: default_left.into(), threshold: MISSING, left: left as u32 }
    }
}

/// The categories that a step sends right.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Set {
    /// Its first word in `Walker::words`.
    start: usize,
    /// It has a bit for each code below this, and one more that is clear.
    bits: u32,
    /// If not 0, it is instead a list of this many codes, as bits would take far more room.
    listed: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Root {
    step: u32,
    depth: u32,
    output: usize,
}

/// A model's trees, laid out for walking.
#[derive(Debug)]
pub(crate) struct Walker {
    /// Step 0 is a leaf that adds nothing, for lanes without a tree.
    pub steps: Vec<Step>,
    /// The value of each step.
    pub leaves: Vec<f32>,
    /// The set of each step; empty if no step has one.
    pub sets: Vec<Set>,
    /// Word 0 is the empty set.
    pub words: Vec<u32>,
    pub roots: Vec<Root>,
    pub outputs: usize,
    /// Every step's feature is below this.
    width: usize,
}

impl Walker {
    /// `position` gives the place of a feature in a row.
    pub fn new(trees: &[Tree], outputs: usize, position: impl Fn(u32) -> u32) -> Self {
        let (steps, roots) = (vec![Step::leading_to(0, true)], Vec::new());
        let mut walker = Self {
            steps,
            leaves: vec![-0.0],
            sets: Vec::new(),
            words: vec![0],
            roots,
            outputs,
            width: 0,
        };
        let mut queue = VecDeque::new();
        for tree in trees {
            let mut root = Root { step: walker.steps.len() as u32, depth: 0, output: tree.output };
            queue.push_back((0, 0));
            while let Some((id, depth)) = queue.pop_front() {
                let node = &tree.nodes[id as usize];
                let at = walker.steps.len();
                let mut step = Step::leading_to(at, true);
                if let Some(split) = &node.split {
                    step = Step::leading_to(at + 1 + queue.len(), split.default_left);
                    step.feature = position(split.feature);
                    match &split.condition {
                        Condition::Below(threshold) => {
                            step.threshold = sort_key(*threshold) + step.bias
                        }
                        Condition::Among(codes) => walker.add_set(at, codes),
                    }
                    walker.width = walker.width.max(step.feature as usize + 1);
                    queue.extend(split.children.map(|child| (child, depth + 1)));
                }
                walker.steps.push(step);
                walker.leaves.push(node.value);
                root.depth = depth;
            }
            walker.roots.push(root);
        }
        if !walker.sets.is_empty() {
            walker.sets.resize(walker.steps.len(), Set::default());
        }
        assert!(u32::try_from(walker.steps.len()).is_ok(), "a model has under 2³² nodes");
        walker
    }

    fn add_set(&mut self, step: usize, codes: &[u32]) {
        let (start, bits) = (self.words.len(), codes.last().map_or(0, |last| last + 1));
        self.sets.resize(step, Set::default());
        if bits as usize / 32 > 256 + 4 * codes.len() {
            self.sets.push(Set { start, bits: 0, listed: codes.len() as u32 });
            return self.words.extend(codes);
        }
        self.sets.push(Set { start, bits, listed: 0 });
        self.words.resize(start + bits as usize / 32 + 1, 0);
        codes.iter().for_each(|&code| self.words[start + code as usize / 32] |= 1 << (code % 32));
    }

    /// Adds the leaves of the `chosen` trees to the margins of `rows`, which are overwritten.
    pub fn add(
        &self,
        level: Level,
        rows: &mut [f32],
        width: usize,
        chosen: Range<usize>,
        margins: &mut [f32],
    ) {
        assert!(width >= self.width.max(1), "rows have every feature");
        let keys: &mut [u32] = bytemuck::cast_slice_mut(rows);
        dispatch!(level, _simd => for key in keys.iter_mut() {
            let value = f32::from_bits(*key);
            *key = if value.is_nan() { MISSING } else { sort_key(value) };
        });
        for group in self.roots[chosen].chunks(LANES) {
            let starts = std::array::from_fn(|lane| group.get(lane).map_or(0, |root| root.step));
            let depth = group.iter().map(|root| root.depth).max().unwrap_or(0);
            for (row, margins) in
                keys.chunks_exact(width).zip(margins.chunks_exact_mut(self.outputs))
            {
                // SAFETY: `starts` are steps, and the assertion above shows `row` wide enough.
                let leaves = unsafe {
                    if self.sets.is_empty() {
                        self.descend::<false>(starts, depth, row)
                    } else {
                        self.descend::<true>(starts, depth, row)
                    }
                };
                // In order, so that sums are rounded as XGBoost rounds them.
                match margins {
                    [margin] => *margin = leaves.iter().fold(*margin, |sum, leaf| sum + leaf),
                    _ => group
                        .iter()
                        .zip(leaves)
                        .for_each(|(root, leaf)| margins[root.output] += leaf),
                }
            }
        }
    }

    /// The values of the leaves that `row` reaches.
    ///
    /// # Safety
    ///
    /// Each of `at` must be a step, `row` must have at least one key and `self.width`, and `SETS`
    /// must be false if there are none.
    #[inline(never)]
    unsafe fn descend<const SETS: bool>(
        &self,
        mut at: [u32; LANES],
        depth: u32,
        row: &[u32],
    ) -> [f32; LANES] {
        let steps = &self.steps[..];
        // SAFETY: `new` gives a branch two children, and a leaf itself and a threshold that no key
        // reaches, so a step leads only to steps.
        let step = |at: u32| unsafe { steps.get_unchecked(at as usize) };
        let mut levels = depth.min(UNCHECKED_DEPTH);
        while levels > 0 {
            for _ in 0..levels {
                for at in &mut at {
                    let Step { feature, bias, threshold, left } = *step(*at);
                    // SAFETY: a step's feature is 0 or below `self.width`.
                    let key = unsafe { *row.get_unchecked(feature as usize) };
                    // SAFETY: if any step has a set, each has one.
                    let is_member = SETS
                        && self.contains(unsafe { self.sets.get_unchecked(*at as usize) }, key);
                    *at = left + u32::from((key.wrapping_add(bias) >= threshold) | is_member);
                }
            }
            let goes_on = depth > UNCHECKED_DEPTH
                && at.iter().fold(false, |any, &at| any | (step(at).left != at));
            levels = 2 * u32::from(goes_on);
        }
        // SAFETY: each step has a value.
        at.map(|at| unsafe { *self.leaves.get_unchecked(at as usize) })
    }

    #[inline(always)]
    fn contains(&self, set: &Set, key: u32) -> bool {
        // Negative and missing values, like huge ones, become a code that no set has.
        let bits = key.wrapping_sub(sort_key(0.0)).min((MAX_CATEGORIES as f32).to_bits());
        // SAFETY: these are the bits of a number from 0 to `MAX_CATEGORIES`.
        let code = unsafe { f32::from_bits(bits).to_int_unchecked::<i32>() } as u32;
        if set.listed > 0 {
            return self.lists(set, code);
        }
        let bit = code.min(set.bits);
        // SAFETY: `add_set` stores `set.bits + 1` bits.
        unsafe { self.words.get_unchecked(set.start + bit as usize / 32) >> (bit % 32) & 1 == 1 }
    }

    #[cold]
    fn lists(&self, set: &Set, code: u32) -> bool {
        self.words[set.start..][..set.listed as usize].binary_search(&code).is_ok()
    }
}
