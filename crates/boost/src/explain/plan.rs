//! A model compiled for explaining: flat arrays of plain data, which any device can run.
//!
//! A row needs a stack of frames, one for each level of a tree. Frame `f` has a pull and two slots,
//! `2 f` for a light child and `2 f + 1` for a heavy one. A slot has a number for each quadrature
//! point: the branch's reach on the way down, and its expected leaf on the way up. A tree starts
//! with ones in `pulls[0]` and in slot 0, the root's. Then each [`Step`] does this, in `f32`:
//!
//! ```text
//! frame = slot / 2 + 1;  own, light, heavy = slots[slot], slots[2 frame], slots[2 frame + 1]
//! if DOWN:
//!     is_on_path = earlier is even ? pulls[earlier / 2] > 0 : pulls[earlier / 2] < 0
//!     pulls[frame] = !is_on_path ? 0 : the row goes to the light child ? 1 - share : -share
//!     for each point q, unless both children are leaves:
//!         light[q] = own[q] * (share + pulls[frame] * known[q])
//!         heavy[q] = own[q] - light[q]
//! if UP:
//!     total = 0
//!     for each point q, in order, with `leaves` in place of the slots of children that are leaves:
//!         gap = light[q] - heavy[q]
//!         total = total + (own[q] * weight[q]) * gap
//!         own[q] = heavy[q] + (share + pulls[frame] * known[q]) * gap
//!     sums[output][feature] += round(pulls[frame] * total)
//! ```

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// A visit to a branch. A branch with two leaves has one, and any other has two.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Step {
    /// A union of this type's constants.
    pub flags: u32,
    /// The place of its feature in [`Plan::features`].
    pub feature: u32,
    /// Where its categories start in [`Plan::sets`], or else the bits of its threshold.
    pub test: u32,
    /// Twice its depth, plus 1 if it is a heavy child.
    pub slot: u32,
    /// The slot by which the path leaves the last earlier split on this feature, or 0.
    pub earlier: u32,
    /// Where its points start in [`Plan::points`].
    pub first_point: u32,
    /// The light child's share of the cover: above 0, and at most a half.
    pub share: f32,
    /// The values, in units, of the light and the heavy child, if they are leaves.
    pub leaves: [f32; 2],
}

impl Step {
    pub const DOWN: u32 = 1;
    pub const UP: u32 = 1 << 1;
    pub const LIGHT_IS_LEAF: u32 = 1 << 2;
    pub const HEAVY_IS_LEAF: u32 = 1 << 3;
    /// Values that are not below the threshold, or are in the set, go to the light child.
    pub const RIGHT_IS_LIGHT: u32 = 1 << 4;
    pub const MISSING_IS_LIGHT: u32 = 1 << 5;
    /// The set has a bit for each code, from the lowest bit of its first word.
    pub const BIT_SET: u32 = 1 << 6;
    /// The set lists ascending codes, as bits would take far more room.
    pub const LISTED_SET: u32 = 1 << 7;

    /// Whether it has any of `flags`.
    #[inline(always)]
    pub fn has(&self, flags: u32) -> bool {
        self.flags & flags != 0
    }
}

/// A quadrature point, as one branch sees it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Point {
    /// The chance that the branch's feature is known.
    pub known: f32,
    /// The point's weight, times the slope of `known`.
    pub weight: f32,
}

/// A tree. One that is only a leaf has no steps.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Root {
    pub first_step: u32,
    pub end_step: u32,
    /// How many points each of its steps has.
    pub points: u32,
    /// How many frames its steps use.
    pub frames: u32,
    pub output: u32,
}

impl Root {
    pub fn steps(&self) -> Range<usize> {
        self.first_step as usize..self.end_step as usize
    }
}

/// A model's trees, laid out for explaining.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The columns that splits read, ascending.
    pub features: Vec<u32>,
    /// One for each output of each tree, in the model's order.
    pub roots: Vec<Root>,
    pub steps: Vec<Step>,
    pub points: Vec<Point>,
    /// Sets of categories, each a count of words and then those words.
    pub sets: Vec<u32>,
    /// For each output, the power of two that its leaves and sums count in.
    pub units: Vec<f64>,
    /// Each root's expected leaf, not in units.
    pub(super) means: Vec<f64>,
    /// Where each tree's roots start, and then where the last one's end.
    pub(super) first_roots: Vec<usize>,
}

impl Plan {
    /// The roots of these `trees`.
    pub fn roots_of(&self, trees: Range<usize>) -> Range<usize> {
        self.first_roots[trees.start]..self.first_roots[trees.end]
    }

    /// The greatest `size` of any root.
    pub fn most(&self, size: fn(&Root) -> usize) -> usize {
        self.roots.iter().map(size).max().unwrap_or(0)
    }

    /// For each output, what the `chosen` roots are expected to add to a margin.
    pub fn means(&self, chosen: Range<usize>) -> Vec<f64> {
        let mut means = vec![0.0; self.units.len()];
        chosen.for_each(|root| means[self.roots[root].output as usize] += self.means[root]);
        means
    }

    /// The words of the set that `step` tests.
    #[inline(always)]
    pub fn set(&self, step: &Step) -> &[u32] {
        let start = step.test as usize;
        &self.sets[start + 1..][..self.sets[start] as usize]
    }
}

/// The nearest whole number, ties to even, to one below 2⁵¹ in size. Unlike a cast, it vectorises.
#[inline(always)]
pub(super) fn round(value: f32) -> i64 {
    /// Numbers near this are one apart.
    const SHIFT: f64 = (3_u64 << 51) as f64;
    (f64::from(value) + SHIFT).to_bits().wrapping_sub(SHIFT.to_bits()) as i64
}
