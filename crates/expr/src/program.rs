//! Running formulas over arrays.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use crate::formula::{self, Binary, Expr, Step, Unary};
use crate::math;

/// The values that all the steps' tiles hold together: half of a small L1 cache.
const CACHED_VALUES: usize = 4096;

/// Tiles are multiples of this, so that only the last has a ragged end.
const NARROWEST_TILE: usize = 64;

/// The values of one of a formula's inputs.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// A value for each element.
    Each(&'a [f32]),
    /// One value for all of them.
    All(f32),
}

/// `N` formulas that are evaluated together, and compute what they share once.
#[derive(Clone, Debug)]
pub struct Program<const N: usize> {
    pub(crate) steps: Vec<Step>,
    pub(crate) results: [usize; N],
}

impl<const N: usize> Program<N> {
    /// Prepares the formulas. Nothing is compiled: each step is a loop that already exists.
    pub fn new(formulas: [Expr; N]) -> Self {
        let (steps, results) = formula::merge(formulas);
        Self { steps, results }
    }

    /// Evaluates `len` elements a tile at a time, and gives `take` each tile's place and results.
    ///
    /// # Panics
    ///
    /// If an input that the formulas use is absent or shorter than `len`.
    pub fn run(
        &self,
        level: Level,
        inputs: &[Input<'_>],
        len: usize,
        mut take: impl FnMut(Range<usize>, [&[f32]; N]),
    ) {
        let width = (CACHED_VALUES / self.steps.len().max(1)).min(len);
        let width = width.max(1).next_multiple_of(NARROWEST_TILE);
        let mut scratch = vec![0.0; self.steps.len() * width + NARROWEST_TILE];
        // A vector that straddles two cache lines costs twice as much to store.
        let skipped = scratch.as_ptr().align_offset(64).min(NARROWEST_TILE);
        let scratch = &mut scratch[skipped..];
        for start in (0..len).step_by(width) {
            let tile =
                Tile { steps: &self.steps, inputs, width, at: start..len.min(start + width) };
            tile.evaluate(level, scratch);
            let results = self.results.map(|step| tile.read(scratch, step));
            dispatch!(level, _simd => take(tile.at.clone(), results));
        }
    }
}

/// Some consecutive elements. Scratch memory holds `width` values for each step.
struct Tile<'a> {
    steps: &'a [Step],
    inputs: &'a [Input<'a>],
    width: usize,
    at: Range<usize>,
}

impl Tile<'_> {
    fn evaluate(&self, level: Level, scratch: &mut [f32]) {
        dispatch!(level, _simd => for (position, step) in self.steps.iter().enumerate() {
            let (earlier, out) = scratch.split_at_mut(position * self.width);
            let out = &mut out[..self.at.len()];
            match *step {
                Step::Input(index) => if let Input::All(value) = self.inputs[index] {
                    self.fill_once(out, value);
                },
                Step::Constant(bits) => self.fill_once(out, f32::from_bits(bits)),
                Step::Unary(operation, x) => unary(operation, self.read(earlier, x), out),
                Step::Binary(operation, [a, b]) => {
                    binary(operation, self.read(earlier, a), self.read(earlier, b), out);
                }
                Step::Select([test, a, b]) => {
                    let choices = zip(self.read(earlier, a), self.read(earlier, b));
                    for ((out, &test), (&a, &b)) in zip(zip(out, self.read(earlier, test)), choices) {
                        *out = if test == 0.0 { b } else { a };
                    }
                }
            }
        });
    }

    /// Later tiles find the value still there.
    #[inline(always)]
    fn fill_once(&self, out: &mut [f32], value: f32) {
        if self.at.start == 0 {
            out.fill(value);
        }
    }

    #[inline(always)]
    fn read<'a>(&'a self, scratch: &'a [f32], step: usize) -> &'a [f32] {
        match self.steps[step] {
            Step::Input(index) if let Input::Each(values) = self.inputs[index] => {
                &values[self.at.clone()]
            }
            _ => &scratch[step * self.width..][..self.at.len()],
        }
    }
}

#[inline(always)]
fn unary(operation: Unary, x: &[f32], out: &mut [f32]) {
    macro_rules! each {
        ($function:path) => {
            for (out, &x) in zip(out, x) {
                *out = $function(x);
            }
        };
    }
    match operation {
        Unary::Exp => each!(math::exp),
        Unary::Ln => each!(math::ln),
        Unary::Ln1p => each!(math::ln_1p),
        Unary::Tanh => each!(math::tanh),
        Unary::Sqrt => each!(f32::sqrt),
        Unary::Sigmoid => each!(math::sigmoid),
    }
}

#[inline(always)]
fn binary(operation: Binary, a: &[f32], b: &[f32], out: &mut [f32]) {
    #[inline(always)]
    fn each(a: &[f32], b: &[f32], out: &mut [f32], function: impl Fn(f32, f32) -> f32) {
        for (out, (&a, &b)) in zip(out, zip(a, b)) {
            *out = function(a, b);
        }
    }
    match operation {
        Binary::Add => each(a, b, out, |a, b| a + b),
        Binary::Sub => each(a, b, out, |a, b| a - b),
        Binary::Mul => each(a, b, out, |a, b| a * b),
        Binary::Div => each(a, b, out, |a, b| a / b),
        Binary::Max => each(a, b, out, math::max),
        Binary::Equal => each(a, b, out, |a, b| f32::from(a == b)),
        Binary::Less => each(a, b, out, |a, b| f32::from(a < b)),
    }
}
