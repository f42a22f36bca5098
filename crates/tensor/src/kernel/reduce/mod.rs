//! Reducing any dimensions of a tensor with any strides.
//!
//! The work is cut into tiles by the layout alone and their totals are merged in a fixed order, so
//! a result depends neither on the threads nor on the SIMD level.

mod combine;
mod row;
mod tile;

use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Cpu, Result};

pub(crate) use self::combine::{Combine, First, Greatest, Least, Product, Sum, greater, is_nan};
pub(crate) use self::row::{fold_lanes, sum_rows};
use self::tile::{Loops, Terms, Tile};
use super::Walk;
use super::pack::Axis;
use crate::{Buffer, Dims, Element, Tensor, kernel, layout};

/// Elements in one thread's piece of work.
const PIECE: usize = 1 << 16;
/// The most outputs in a tile, and the fewest terms of each that are worth a total of their own.
const WIDTH: usize = 1024;
const DEPTH: usize = 256;

/// Which dimensions are reduced, and whether they stay with length 1.
#[derive(Clone)]
pub(crate) struct Over {
    dims: Option<Dims>,
    keepdim: bool,
}

impl Over {
    /// Every dimension, for a 0-dimensional result.
    pub const ALL: Self = Self { dims: None, keepdim: false };

    /// The dimensions that a caller gave. Giving none means all.
    pub fn new(input: &Tensor, dim: Option<&[i64]>, keepdim: bool) -> Result<Self> {
        let dims = dim.filter(|dim| !dim.is_empty()).map(|dim| input.dims(dim)).transpose()?;
        Ok(Self { dims, keepdim })
    }

    /// Exactly these dimensions.
    pub fn exactly(dims: Dims, keepdim: bool) -> Self {
        Self { dims: Some(dims), keepdim }
    }

    /// The same dimensions, kept in the result.
    pub fn keeping(&self) -> Self {
        Self { dims: self.dims.clone(), keepdim: true }
    }

    fn has(&self, dim: usize) -> bool {
        self.dims.as_ref().is_none_or(|dims| dims.contains(&dim))
    }

    /// The number of terms in each output.
    pub fn count(&self, shape: &[usize]) -> usize {
        let reduced = (0..shape.len()).filter(|&dim| self.has(dim));
        reduced.fold(1, |count, dim| count.saturating_mul(shape[dim]))
    }

    /// The shape of the result.
    pub fn shape(&self, shape: &[usize]) -> Dims {
        let size = |dim| if self.has(dim) { self.keepdim.then_some(1) } else { Some(shape[dim]) };
        (0..shape.len()).filter_map(size).collect()
    }

    /// A result, or its gradient, as a view that broadcasts against the input of `shape`.
    pub fn restore(&self, result: &Tensor, shape: &[usize]) -> Result<Tensor> {
        if self.keepdim || result.ndim() == 0 {
            return Ok(result.clone());
        }
        result.reshape_to(&self.keeping().shape(shape))
    }
}

/// One or more passes over a tensor, each of which makes a number for every output.
///
/// Passes list the outputs in the order of the input's memory; [`tensor`](Self::tensor) puts them
/// back in order.
pub(crate) struct Reduction<'a> {
    input: &'a Tensor,
    over: &'a Over,
    cpu: Cpu,
    /// Outermost first, and merged where they can be.
    kept: Axes,
    reduced: Axes,
    /// The kept dimensions in the order of `kept`.
    order: Dims,
    outputs: usize,
    /// An output's terms in `reduced`, and how often broadcasting repeats each.
    count: usize,
    copies: usize,
}

type Axes = SmallVec<[Axis; 3]>;

impl<'a> Reduction<'a> {
    pub fn new(input: &'a Tensor, over: &'a Over) -> Result<Self> {
        let (shape, strides) = (input.shape(), input.strides());
        let mut dims: Dims = (0..shape.len()).filter(|&dim| shape[dim] != 1).collect();
        if !input.is_contiguous() {
            // Broadcast dimensions go outermost, where they break no runs.
            dims.sort_by_key(|&dim| Reverse(strides[dim].wrapping_sub(1)));
        }
        let (mut kept, mut reduced, mut order) = (Axes::new(), Axes::new(), Dims::new());
        let (mut outputs, mut count, mut copies) = (1_usize, 1_usize, 1_usize);
        for dim in dims {
            let (len, step) = (shape[dim], strides[dim]);
            if step == 0 && len > 0 && over.has(dim) {
                copies = copies.saturating_mul(len);
                continue;
            }
            let (axes, product) = if over.has(dim) {
                (&mut reduced, &mut count)
            } else {
                order.push(dim);
                (&mut kept, &mut outputs)
            };
            *product = product.saturating_mul(len);
            match axes.last_mut() {
                Some(outer) if Some(outer.step) == len.checked_mul(step) => {
                    *outer = Axis { len: outer.len.saturating_mul(len), step };
                }
                _ => axes.push(Axis { len, step }),
            }
        }
        let bytes = (input.numel() / copies).saturating_mul(input.dtype().size());
        let cpu = kernel::cpu((bytes / 24).saturating_add(outputs / 2))?;
        Ok(Self { input, over, cpu, kept, reduced, order, outputs, count, copies })
    }

    /// Tells of passes that spend about `nanoseconds` on an element, far more than a sum.
    pub fn costing(self, nanoseconds: usize) -> Result<Self> {
        Ok(Self { cpu: kernel::cpu(self.input.numel().saturating_mul(nanoseconds))?, ..self })
    }

    /// The number of terms in each output.
    pub fn count(&self) -> usize {
        self.count * self.copies
    }

    /// For each output, `finish` of the combination of `term(value)`.
    #[inline]
    pub fn fold<C: Combine, T: Element, Out: Element>(
        &self,
        term: impl Fn(T) -> C::Part + Sync,
        finish: impl Fn(C::Total) -> Out + Sync,
    ) -> Result<Buffer<Out>> {
        self.fold_around::<C, T, (), Out>(
            &vec![(); self.outputs],
            #[inline(always)]
            move |value, (), _| term(value),
            finish,
        )
    }

    /// As [`fold`](Self::fold), with `term(value, centre, position)`. The centres come from an
    /// earlier pass, and only [`First`] is given true positions.
    #[inline]
    pub fn fold_around<C: Combine, T: Element, Centre: Copy + Sync, Out: Element>(
        &self,
        centres: &[Centre],
        term: impl Fn(T, Centre, u32) -> C::Part + Sync,
        finish: impl Fn(C::Total) -> Out + Sync,
    ) -> Result<Buffer<Out>> {
        let loops =
            Terms { level: self.cpu.level(), centres, term, combine: PhantomData::<fn() -> C> };
        self.run(&loops, C::widen(C::IDENTITY, 0), C::merge, &|totals, out| {
            out.iter_mut().zip(totals).for_each(|(out, &total)| *out = finish(total));
        })
    }

    /// The contiguous tensor of a pass's results.
    pub fn tensor<T: Element>(&self, results: Buffer<T>) -> Result<Tensor> {
        let sizes = self.input.shape();
        let shape = self.over.shape(sizes);
        if self.order.is_sorted() {
            return Ok(results.into_tensor(&shape));
        }
        let (mut strides, mut stride): (Dims, _) = (smallvec![1; sizes.len()], 1);
        for &dim in self.order.iter().rev() {
            strides[dim] = stride;
            stride *= sizes[dim];
        }
        let stays = |&dim: &usize| self.over.keepdim || !self.over.has(dim);
        let strides: Dims = (0..sizes.len()).filter(stays).map(|dim| strides[dim]).collect();
        results.into_strided(T::DTYPE, &shape, &strides).contiguous()
    }

    fn run<T: Element, Total: Element, Out: Element>(
        &self,
        loops: &dyn Loops<T, Total>,
        identity: Total,
        merge: fn(Total, Total) -> Total,
        finish: Finish<'_, Total, Out>,
    ) -> Result<Buffer<Out>> {
        let mut out = Buffer::new(self.outputs)?;
        if self.input.numel() == 0 {
            out.chunks_mut(1).for_each(|out| finish(&[identity], out));
            return Ok(out);
        }
        let finish_copies = |totals: &[Total], out: &mut [Out]| {
            for (&total, out) in totals.iter().zip(out.chunks_mut(1)) {
                finish(&[repeated(total, self.copies, merge)], out);
            }
        };
        let finish = if self.copies > 1 { &finish_copies } else { finish };
        let (values, level) = (&*self.input.read::<T>(), self.cpu.level());
        if let (Some(outputs), Some(terms)) = (only(&self.kept), only(&self.reduced))
            && outputs.len <= WIDTH
            && outputs.len * terms.len <= PIECE
        {
            let mut totals: SmallVec<[Total; 32]> = smallvec![identity; outputs.len];
            let tile = Tile { outputs, terms, first_output: 0, first_term: 0 };
            tile::merge(level, loops, values, tile, &mut totals, &mut Vec::new());
            finish(&totals, &mut out);
            return Ok(out);
        }

        let (kept, reduced) = (walk(&self.kept), walk(&self.reduced));
        // Gives `done` the totals of some terms of some outputs, a tile's width at a time.
        let piece = |outputs: Range<usize>, terms: Range<usize>, done: Done<'_, Total>| {
            let (mut totals, mut scratch) = (Vec::new(), Vec::new());
            for start in outputs.clone().step_by(WIDTH) {
                let end = outputs.end.min(start + WIDTH);
                totals.clear();
                totals.resize(end - start, identity);
                let mut first_output = start;
                kept.runs(start..end, |base, len| {
                    let outputs = Axis { len, step: kept.steps()[0] };
                    let totals = &mut totals[first_output - start..][..len];
                    let mut first_term = terms.start;
                    reduced.runs(terms.clone(), |offset, len| {
                        let terms = Axis { len, step: reduced.steps()[0] };
                        let tile = Tile { outputs, terms, first_output, first_term };
                        let values = &values[base[0] + offset[0]..];
                        tile::merge(level, loops, values, tile, totals, &mut scratch);
                        first_term += len;
                    });
                    first_output += len;
                });
                done(start - outputs.start..end - outputs.start, &totals);
            }
        };
        let (width, depth) = self.piece_size();
        if depth >= self.count {
            self.cpu.for_each(
                out.chunks_mut(width).zip((0..).step_by(width)),
                |(out, start)| {
                    piece(start..start + out.len(), 0..self.count, &mut |at, totals| {
                        finish(totals, &mut out[at]);
                    });
                },
            )?;
            return Ok(out);
        }
        let mut layers = Buffer::new(layout::count(&[self.count.div_ceil(depth), self.outputs])?)?;
        let pieces = layers.chunks_mut(self.outputs).enumerate().flat_map(|(index, layer)| {
            let terms = index * depth..self.count.min((index + 1) * depth);
            layer.chunks_mut(width).enumerate().map(move |(i, out)| (i * width, terms.clone(), out))
        });
        self.cpu.for_each(pieces, |(start, terms, out)| {
            piece(start..start + out.len(), terms, &mut |at, totals| {
                out[at].copy_from_slice(totals)
            });
        })?;
        let (totals, layers) = layers.split_at_mut(self.outputs);
        for layer in layers.chunks(self.outputs) {
            totals.iter_mut().zip(layer).for_each(|(total, &more)| *total = merge(*total, more));
        }
        finish(totals, &mut out);
        Ok(out)
    }

    /// How many outputs make a piece of work, and how many terms of each.
    fn piece_size(&self) -> (usize, usize) {
        let inner = self.kept.last().copied().unwrap_or(Axis::SINGLE);
        // Outputs whose terms lie among each other's are read together.
        let within = self.reduced.iter().filter(|axis| axis.step < inner.step);
        let apart: usize = within.map(|axis| axis.len).product();
        let width = (4 * WIDTH / apart).clamp(1, inner.len.min(WIDTH));
        let depth = (PIECE / width).max(DEPTH);
        // A few terms more are not worth another layer of totals.
        let depth = if self.count < 2 * depth { self.count } else { depth };
        (width * (PIECE / (width * depth)).max(1), depth)
    }
}

type Finish<'a, Total, Out> = &'a (dyn Fn(&[Total], &mut [Out]) + Sync);
type Done<'a, Total> = &'a mut dyn FnMut(Range<usize>, &[Total]);

/// The total of one or more `copies` of `total`, by doubling.
fn repeated<Total: Copy>(total: Total, copies: usize, merge: fn(Total, Total) -> Total) -> Total {
    (0..copies.ilog2()).rev().fold(total, |so_far, bit| {
        let twice = merge(so_far, so_far);
        if copies >> bit & 1 == 1 { merge(twice, total) } else { twice }
    })
}

fn only(axes: &[Axis]) -> Option<Axis> {
    match axes {
        [] => Some(Axis::SINGLE),
        [axis] => Some(*axis),
        _ => None,
    }
}

fn walk(axes: &[Axis]) -> Walk {
    let (shape, strides): (Dims, Dims) = axes.iter().map(|axis| (axis.len, axis.step)).unzip();
    Walk::in_order(&shape, &[&strides])
}
