//! Matrix products, on operands with any strides.
//!
//! An element of a product is a chain of fused multiply-adds, in order of depth. So its bits depend
//! neither on how the output is cut into tiles and tasks, nor on the vector width, nor on whether
//! zeros are skipped. The two exceptions are chosen by shape and strides alone: a very deep product
//! is a sum of shallower ones, and [`dots`] keeps a fixed number of chains for each element.
//!
//! This file cuts a batch of products into tasks, and [`block`] computes one.

#![expect(unsafe_code, reason = "threads write interleaved blocks of one output")]

mod block;
mod dots;
mod integers;
mod pack;
mod sparse;
mod tile;
mod view;

use fearless_simd::{Simd, SimdFloat, SimdFloatElement, f32x16, f64x8};
use smallvec::SmallVec;
use tensorwood_base::{Cpu, Result};

pub use self::integers::multiply_integers;
use self::view::{Block, View};
use crate::{Buffer, Dims, Float};

/// A type that the kernels multiply.
pub trait Factor: Float + SimdFloatElement {
    /// 64 bytes of them, at every SIMD level.
    type Line<S: Simd>: SimdFloat<S, Element = Self>;
}

impl Factor for f32 {
    type Line<S: Simd> = f32x16<S>;
}

impl Factor for f64 {
    type Line<S: Simd> = f64x8<S>;
}

/// A batch of matrices. The last two strides are those of rows and columns.
#[derive(Clone, Copy)]
pub struct Matrices<'a, T> {
    /// The memory, from the first element on.
    pub values: &'a [T],
    /// One for each dimension of the batch, then two.
    pub strides: &'a [usize],
}

/// `start + a @ b` for each index of a batch.
#[derive(Clone, Copy)]
pub struct Product<'a, T> {
    /// The result's: the batch, then rows and columns.
    pub shape: &'a [usize],
    /// The columns of `a`, and the rows of `b`.
    pub depth: usize,
    /// The left factors.
    pub a: Matrices<'a, T>,
    /// The right factors.
    pub b: Matrices<'a, T>,
    /// What the sums start from.
    pub start: Start<'a, T>,
}

/// What the sums of a [`Product`] start from.
#[derive(Clone, Copy)]
pub enum Start<'a, T> {
    /// Nothing.
    Zero,
    /// A bias.
    From(Matrices<'a, T>),
    /// What the output already holds.
    Output,
}

/// Products up to this deep are never split.
const SHALLOW: usize = 1024;
/// The most rows of a task, so that its output stays in cache from one slab of depth to the next.
const TASK_ROWS: usize = 768;
/// Tasks are cut at multiples of these, so that only the last has ragged tiles.
const ROW_UNIT: usize = tile::ROWS;
const COLUMN_UNIT: usize = 64;
/// Threads get several tasks each, to even out their speeds, if each still takes this long.
const TASK_NANOSECONDS: usize = 150_000;

/// Whether a product can be written with these strides: rows or columns must be contiguous,
/// and each dimension must step over the ones inside it.
pub fn can_write(shape: &[usize], strides: &[usize]) -> bool {
    let mut long: SmallVec<[_; 4]> = strides.iter().zip(shape).filter(|(_, n)| **n > 1).collect();
    long.sort_unstable();
    let nested = long.windows(2).all(|pair| pair[0].0 * pair[0].1 <= *pair[1].0);
    let ([m, n], [down, across]) = (last_two(shape), last_two(strides));
    let contiguous = (m > 1 && down == 1) || across == 1 || n == 1;
    nested && contiguous && long.first().is_none_or(|(stride, _)| **stride > 0)
}

/// Runs `work`, which multiplies matrices for about `nanoseconds`, on every item. Threads share the
/// items if those are enough, and else the products: `work` is told which threads it may use.
///
/// # Errors
///
/// The first of `work`'s, or if the call is interrupted.
pub fn each<I: Send>(
    items: impl ExactSizeIterator<Item = I> + Send,
    nanoseconds: usize,
    work: impl Fn(Cpu, I) -> Result<()> + Sync,
) -> Result<()> {
    each_on(crate::kernel::cpu(nanoseconds.saturating_mul(items.len()))?, items, work)
}

/// As [`each`], on the given threads.
///
/// # Errors
///
/// As for [`each`].
pub fn each_on<I: Send>(
    cpu: Cpu,
    items: impl ExactSizeIterator<Item = I> + Send,
    work: impl Fn(Cpu, I) -> Result<()> + Sync,
) -> Result<()> {
    let alone = cpu.for_work(0);
    let (outer, inner) = if items.len() >= cpu.threads() { (cpu, alone) } else { (alone, cpu) };
    let mut outcomes = SmallVec::<[Result<()>; 4]>::from_elem(Ok(()), outer.threads());
    outer.for_each_with(&mut outcomes, items, |outcome, item| {
        if outcome.is_ok() {
            *outcome = work(inner, item);
        }
    })?;
    outcomes.into_iter().collect()
}

fn last_two(values: &[usize]) -> [usize; 2] {
    *values.last_chunk().expect("matrices have two dimensions")
}

impl<T: Factor> Product<'_, T> {
    /// Computes the product into `out`.
    ///
    /// # Errors
    ///
    /// If the call is interrupted, or there is no memory for partial sums.
    ///
    /// # Panics
    ///
    /// If an operand is shorter than its strides need, or [`can_write`] refuses `strides`.
    pub fn write(&self, cpu: Cpu, out: &mut [T], strides: &[usize]) -> Result<()> {
        if self.shape.contains(&0) {
            return Ok(());
        }
        let (batch, [m, n]) = (&self.shape[..self.shape.len() - 2], last_two(self.shape));
        assert!(self.a.holds(batch, [m, self.depth]) && self.b.holds(batch, [self.depth, n]));
        assert!(Matrices { values: out, strides }.holds(batch, [m, n]));
        assert!(can_write(self.shape, strides));

        let target = View::new(out.as_mut_ptr(), last_two(strides));
        let start = match self.start {
            Start::Zero => None,
            Start::Output => Some((target, strides)),
            Start::From(start) => {
                assert!(start.holds(batch, [m, n]));
                Some((start.view(), start.strides))
            }
        };
        // The partial sums then take less memory than a quarter of either factor.
        let (deepest, len) = (SHALLOW.max(4 * m.max(n)), self.shape.iter().product::<usize>());
        if self.depth <= deepest || out.len() != len {
            // SAFETY: by the asserts above.
            return unsafe { self.write_parts(cpu, 1, start, target, strides) };
        }
        let parts = self.depth.div_ceil(deepest).next_multiple_of(2);
        let mut partial = Buffer::<T>::new(parts.saturating_mul(len))?;
        let target = View { first: partial.as_mut_ptr(), ..target };
        // SAFETY: as above; each part takes `len` elements, as `out` does.
        unsafe { self.write_parts(cpu, parts, start, target, strides)? };
        add_parts(cpu, &partial, out)
    }

    /// Splits the depth in `parts`, and writes their products one after another.
    ///
    /// # Safety
    ///
    /// The operands must hold their shapes, and `out` must hold `parts` results with `strides`,
    /// which must satisfy [`can_write`].
    unsafe fn write_parts(
        &self,
        cpu: Cpu,
        parts: usize,
        start: Option<(View<T>, &[usize])>,
        out: View<T>,
        strides: &[usize],
    ) -> Result<()> {
        let (batch, [m, n]) = (&self.shape[..self.shape.len() - 2], last_two(self.shape));
        let count: usize = batch.iter().product();
        let (depth, deeper) = (self.depth / parts, self.depth % parts);
        let whole = Block {
            m,
            n,
            k: self.depth,
            a: self.a.view(),
            b: self.b.view(),
            start: start.map(|(view, _)| view),
            out,
        };
        // Kernels put the output's contiguous dimension in the vector lanes.
        let transpose = if n == 1 { out.down == 1 } else { out.across != 1 };
        let item = |item: usize| {
            let (part, mut block) = (item / count, whole);
            if count > 1 {
                let index = unravel(item % count, batch);
                let offset =
                    |strides: &[usize]| index.iter().zip(strides).map(|(i, s)| i * s).sum();
                block.a = block.a.skip(offset(self.a.strides));
                block.b = block.b.skip(offset(self.b.strides));
                block.out = block.out.skip(offset(strides));
                block.start = start.map(|(view, strides)| view.skip(offset(strides)));
            }
            if parts > 1 {
                let first = part * depth + part.min(deeper);
                block = block.depths(first, depth + usize::from(part < deeper));
                block.start = block.start.filter(|_| part == 0);
                block.out = block.out.skip(part * count * m * n);
            }
            if transpose { block.transposed() } else { block }
        };

        // The last part is the shallowest.
        let items = parts * count;
        let by_dots = dots::suits(&item(items - 1));
        let nanoseconds = nanoseconds::<T>(m, n, depth).saturating_mul(items);
        let cpu = cpu.for_work(nanoseconds);
        if items == 1 && cpu.threads() == 1 && nanoseconds < TASK_NANOSECONDS {
            // SAFETY: the caller vouches for the whole block.
            unsafe { block::compute(cpu.level(), by_dots, item(0)) };
            return Ok(());
        }
        let tasks = cpu.threads() * (nanoseconds / cpu.threads() / TASK_NANOSECONDS).clamp(1, 8);
        let [m, n] = if transpose { [n, m] } else { [m, n] };
        let is_even = items.is_multiple_of(cpu.threads()) || items >= 4 * cpu.threads();
        let sharers = if is_even { 1 } else { cpu.threads() };
        let [rows, columns] = task_shape(m, n, tasks.div_ceil(items), sharers);
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let group = (items / tasks).clamp(1, 4096);
        cpu.for_each(0..items.div_ceil(group) * down * across, |task| {
            let (first, place) = (task / (down * across) * group, task % (down * across));
            for i in first..items.min(first + group) {
                let block = item(i).rows(place / across * rows, rows);
                // SAFETY: the block is part of what the caller vouches for. No two tasks have the
                // same item and place, and distinct elements of the output do not share memory.
                unsafe {
                    block::compute(
                        cpu.level(),
                        by_dots,
                        block.columns(place % across * columns, columns),
                    )
                };
            }
        })
    }
}

impl<'a, T> Matrices<'a, T> {
    /// The matrices that `strides` find in `values`.
    pub fn new(values: &'a [T], strides: &'a [usize]) -> Self {
        Self { values, strides }
    }

    /// The matrix at one position of a batch of this shape, in row-major order.
    pub fn at(self, batch: &[usize], position: usize) -> Self {
        let (steps, strides) = self.strides.split_at(batch.len());
        let offset: usize = unravel(position, batch).iter().zip(steps).map(|(i, s)| i * s).sum();
        Self { values: &self.values[offset..], strides }
    }

    fn view(self) -> View<T> {
        View::new(self.values.as_ptr().cast_mut(), last_two(self.strides))
    }

    /// Whether every element of a batch of matrices of this shape is within `values`.
    fn holds(&self, batch: &[usize], matrix: [usize; 2]) -> bool {
        let reach = |last: usize, (size, stride): (&usize, &usize)| {
            last.saturating_add((size - 1).saturating_mul(*stride))
        };
        let sizes = batch.iter().chain(&matrix);
        self.strides.len() == batch.len() + 2
            && (matrix.contains(&0) || sizes.zip(self.strides).fold(0, reach) < self.values.len())
    }
}

fn unravel(mut position: usize, shape: &[usize]) -> Dims {
    let mut index = Dims::from_slice(shape);
    if let [outermost, rest @ ..] = &mut index[..] {
        for size in rest.iter_mut().rev() {
            (position, *size) = (position / *size, position % *size);
        }
        *outermost = position;
    }
    index
}

/// Roughly how long one core takes: for the call, the arithmetic, and the memory.
fn nanoseconds<T>(m: usize, n: usize, k: usize) -> usize {
    let (arithmetic, memory) = ((m * n).saturating_mul(k), (m + n).saturating_mul(k));
    40 + (arithmetic / 200 + memory / 100 + m * n / 100) * size_of::<T>()
}

/// The rows and columns of a task, if an `m` by `n` output is shared by `threads`, which would
/// like `tasks` of them.
///
/// Each task packs its own factors, which costs least if it is large and square.
fn task_shape(m: usize, n: usize, tasks: usize, threads: usize) -> [usize; 2] {
    let (mut down, mut across) = (m.div_ceil(TASK_ROWS), n.div_ceil(4096));
    while down * across < tasks {
        let (rows, columns) = (m / down, n / across);
        let least = if down * across < threads { 1 } else { 4 };
        if columns >= rows && columns >= 2 * least * COLUMN_UNIT {
            across *= 2;
        } else if rows >= least * least * 4 * ROW_UNIT {
            down *= 2;
        } else {
            break;
        }
    }
    if down > threads {
        down = down.next_multiple_of(threads);
    }
    [m.div_ceil(down).next_multiple_of(ROW_UNIT), n.div_ceil(across).next_multiple_of(COLUMN_UNIT)]
}

/// Adds up the results that follow one another in `partial`, in double precision.
pub(super) fn add_parts<T: Factor>(cpu: Cpu, partial: &[T], out: &mut [T]) -> Result<()> {
    const PIECE: usize = 2048;

    let len = out.len();
    cpu.for_work(partial.len() / 4).for_each(out.chunks_mut(PIECE).enumerate(), |(i, out)| {
        let mut sums = [0.0; PIECE];
        for part in partial.chunks_exact(len) {
            let part = &part[i * PIECE..][..out.len()];
            sums.iter_mut().zip(part).for_each(|(sum, value)| *sum += value.to_f64());
        }
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out = T::from_f64(sum));
    })
}
