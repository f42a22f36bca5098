//! Running a kernel over operands of any layout and dtype, a tile at a time, on many threads.
//!
//! A tile that lies flat, in the working dtype, is used where it is. Any other is staged: gathered
//! and converted into a buffer that stays in cache, or converted and scattered from one.

#![expect(unsafe_code, reason = "threads write tiles that interleave, some over their inputs")]

use std::iter::zip;
use std::ops::Range;
use std::slice;
use std::sync::LazyLock;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};
use tensorwood_expr::{Expr, Kernel, Program, Source};

use super::evaluate::{Evaluation, lane};
use super::gather::{self, Place};
use super::tiling::{Lie, Tile, Tiling};
use crate::{Buffer, DType, Dims, Operand, Tensor, Walk, kernel, layout, with_bits};

/// The bytes of one array's staged tile. A few of them share the L1 cache with the kernel's own.
const STAGED_BYTES: usize = 8192;

/// Rows of this many elements pay for a call of the kernel each.
const LONG_ROW: usize = 512;

/// A piece folds at least this many elements, and this many into each of its sums.
const FOLDED_PIECE: usize = 1 << 16;
const FOLDED_DEPTH: usize = 16;

static ADD: LazyLock<Program> = LazyLock::new(|| Program::new([Expr::input(0) + Expr::input(1)]));

/// The memory of an operand or a result.
pub(super) struct Array {
    start: *mut u8,
    dtype: DType,
    strides: Dims,
    /// For a result that is summed over leading dimensions, the elements in the rest.
    fold: Option<usize>,
    /// How it lies in a tile, and where a thread's scratch has its buffer, if it is staged. The
    /// plan sets both.
    lie: Lie,
    buffer: Option<usize>,
}

pub(super) type Arrays = SmallVec<[Array; 4]>;

// SAFETY: it is only an address. `Sweep::run` says who may use it.
unsafe impl Sync for Array {}

impl Array {
    /// `tensor`, broadcast to `shape`.
    #[inline(always)]
    pub fn of(tensor: &Tensor, shape: &[usize]) -> Self {
        Self {
            start: tensor.data_ptr(),
            dtype: tensor.dtype(),
            strides: tensor.strides_for(shape),
            fold: None,
            lie: Lie::Flat,
            buffer: None,
        }
    }

    /// A result to be summed over the dimensions that `shape` has before those of `kept`. It has
    /// no memory until [`Sweep::sums`].
    pub fn folded(dtype: DType, kept: &[usize], shape: &[usize]) -> Self {
        let (len, mut strides) = (kept.iter().product(), layout::contiguous_strides(shape));
        strides.iter_mut().filter(|stride| **stride >= len).for_each(|stride| *stride = 0);
        Self {
            start: std::ptr::null_mut(),
            dtype,
            strides,
            fold: Some(len),
            lie: Lie::Flat,
            buffer: None,
        }
    }
}

/// An evaluation that has been planned.
pub(super) struct Sweep<'a> {
    evaluation: &'a Evaluation<'a>,
    /// The results, and then the operands that are tensors.
    arrays: &'a mut [Array],
    results: usize,
    tiling: Tiling,
    /// The tiles in a piece, if folding fixes that. Sums must not depend on the threads.
    folded_piece: Option<usize>,
    /// Where in a thread's scratch a tile waits to be converted, and the bytes of that scratch.
    unconverted: usize,
    scratch: usize,
}

impl<'a> Sweep<'a> {
    /// Roughly the most nanoseconds between two looks for an interruption.
    pub const LONGEST_PIECE: usize = 10_000_000;

    /// The tiles that a thread takes at a time. Few pieces keep each thread on the memory that the
    /// last operation left in its cache.
    pub fn piece(cpu: Cpu, tiles: usize, nanoseconds: usize) -> usize {
        tiles.div_ceil((nanoseconds / Self::LONGEST_PIECE + 1).next_multiple_of(cpu.threads()))
    }

    /// Plans for a shape that has elements. Results that go with a folded one must be contiguous.
    #[inline(always)]
    pub fn new(evaluation: &'a Evaluation<'a>, arrays: &'a mut Arrays) -> Self {
        let (&Evaluation { working, operands, shape, .. }, results) = (evaluation, arrays.len());
        for operand in operands.iter().filter_map(|operand| operand.tensor()) {
            arrays.push(Array::of(operand, shape));
        }
        let arrays = &mut arrays[..];
        let fold = arrays.iter().filter_map(|array| array.fold).max();
        let walk = {
            let mut strides = SmallVec::<[&[usize]; 6]>::new();
            arrays.iter().for_each(|array| strides.push(&array.strides));
            if fold.is_some() {
                Walk::in_order(shape, &strides)
            } else {
                Walk::new(shape, &strides)
            }
        };

        let has_rows = walk.run() >= LONG_ROW && walk.steps().iter().all(|&step| step <= 1);
        let most = STAGED_BYTES / working.size();
        // Short rows are worth gathering, but an operand that changes with each long row is not.
        let room = if has_rows { most.min(walk.run()) } else { most };
        let tiling = Tiling::new(walk, room, fold.is_none());
        let room = tiling.room();

        let size_of_buffer =
            |dtype: DType| (room * dtype.size() + gather::OVERRUN).next_multiple_of(64);
        let (mut unconverted, mut widest) = (0, 0);
        for (at, array) in arrays.iter_mut().enumerate() {
            array.lie = tiling.lie(at);
            let is_one_number = array.lie == Lie::Single && at >= results;
            let (converts, is_flat) = (array.dtype != working, array.lie == Lie::Flat);
            if !is_one_number && (converts || !is_flat || array.fold.is_some()) {
                array.buffer = Some(unconverted);
                unconverted += size_of_buffer(working);
                widest =
                    widest.max(if converts && !is_flat { size_of_buffer(array.dtype) } else { 0 });
            }
        }
        let folded_piece = fold.map(|len| FOLDED_PIECE.max(FOLDED_DEPTH * len).div_ceil(room));
        Self {
            evaluation,
            arrays,
            results,
            tiling,
            folded_piece,
            unconverted,
            scratch: unconverted + widest,
        }
    }

    /// Gives folded result number `at` its memory: for each piece, sums of the shape `kept`.
    pub fn sums(&mut self, at: usize, kept: &[usize]) -> Result<Tensor> {
        let pieces = self.tiling.count().div_ceil(self.folded_piece.unwrap_or(1));
        let (len, dtype) = (pieces * self.period(at), self.arrays[at].dtype);
        let mut shape = Dims::from_slice(kept);
        shape.insert(0, len / kept.iter().product::<usize>());
        let sums = with_bits!(dtype, T => Buffer::<T>::zeroed(len)?.into_dtype(dtype, &shape));
        self.arrays[at].start = sums.data_ptr();
        Ok(sums)
    }

    /// The sums that a piece has for a folded result. A tile of many rows gets one for each.
    fn period(&self, at: usize) -> usize {
        self.arrays[at].fold.unwrap_or(0).max(self.tiling.room())
    }

    /// # Safety
    ///
    /// Nobody else may be writing an operand, or using a result. Results overlap nothing, not even
    /// themselves, except that the first may be exactly some operands. Folded ones have their sums.
    pub unsafe fn run(&self) -> Result<()> {
        let (tiles, len) = (self.tiling.count(), self.tiling.walk.len());
        let nanoseconds = self.evaluation.nanoseconds(len);
        let cpu = kernel::cpu(nanoseconds)?;
        let piece = self.folded_piece.unwrap_or_else(|| Self::piece(cpu, tiles, nanoseconds));
        let words = (self.scratch / 8).max(1);
        let mut memory = Buffer::<u64>::new(words * cpu.threads())?;
        let add = ADD.kernel(lane(self.evaluation.working))?;
        let direct =
            self.arrays[..self.results].iter().map(|it| it.buffer.is_none().then_some(it.start));
        let streaming = self.evaluation.streaming(direct);
        let work = |scratch: &mut [u64], index: usize| {
            let worker = Worker {
                sweep: self,
                level: cpu.level(),
                kernel: streaming.as_ref().unwrap_or(self.evaluation.kernel),
                add,
                scratch: scratch.as_mut_ptr().cast(),
            };
            // SAFETY: the caller vouches for the arrays. Pieces share no tile and no sums.
            unsafe { worker.run(index, index * piece..tiles.min((index + 1) * piece)) };
        };
        if piece >= tiles {
            work(&mut memory, 0);
            return Ok(());
        }
        let mut scratch: Vec<_> = memory.chunks_mut(words).collect();
        cpu.for_each_with(&mut scratch, 0..tiles.div_ceil(piece), |scratch, index| {
            work(scratch, index)
        })
    }
}

/// One thread's part in a sweep.
struct Worker<'a> {
    sweep: &'a Sweep<'a>,
    level: Level,
    kernel: &'a Kernel,
    add: &'a Kernel,
    scratch: *mut u8,
}

impl Worker<'_> {
    /// # Safety
    ///
    /// As [`Sweep::run`], and no other thread has this piece.
    unsafe fn run(&self, piece: usize, tiles: Range<usize>) {
        let Sweep { evaluation, results, tiling, .. } = self.sweep;
        let mut sources: SmallVec<[Source; 8]> =
            smallvec![Source::All(0); evaluation.operands.len()];
        let mut targets: SmallVec<[*mut u8; 4]> = smallvec![std::ptr::null_mut(); *results];
        // Where each operand's last tile began, if that was whole. A broadcast one comes again.
        let mut held: SmallVec<[Option<usize>; 8]> = smallvec![None; sources.len()];
        let (sources, targets, held) = (&mut sources[..], &mut targets[..], &mut held[..]);
        let (mut tile, room) = (tiling.tile(tiles.start), tiling.room());
        for index in tiles.clone() {
            if index > tiles.start {
                tiling.advance(&mut tile);
            }
            let (len, mut at) = (tile.extents.iter().product(), *results);
            for ((source, held), operand) in
                zip(zip(&mut *sources, &mut *held), evaluation.operands)
            {
                if let Operand::Scalar(number) = *operand {
                    *source = evaluation.number(number);
                    continue;
                }
                let start = tile.offsets[at];
                // A tile of whole rows that is cut short is the start of a whole one.
                let is_held =
                    *held == Some(start) && tile.extents[1..].iter().eq(&tiling.extents[1..]);
                if !is_held {
                    // SAFETY: the tile lies in the operand, which nobody else is writing there.
                    *source = unsafe { self.load(at, &tile, len) };
                    *held = (len == room).then_some(start);
                }
                at += 1;
            }
            for (at, target) in targets.iter_mut().enumerate() {
                *target = self.buffer(at).unwrap_or_else(|| self.corner(at, &tile));
            }
            // SAFETY: each pointer leads to a flat tile of the lane. Only the first result can be
            // an operand, and then exactly. Nobody else has this tile of a result, or these sums.
            unsafe {
                self.kernel.run(self.level, sources, targets, len);
                (0..*results).for_each(|at| self.store(at, &tile, len, piece));
            }
        }
    }

    /// For an array that is staged, room for a tile in the working dtype.
    fn buffer(&self, at: usize) -> Option<*mut u8> {
        Some(self.scratch.wrapping_add(self.sweep.arrays[at].buffer?))
    }

    fn unconverted(&self) -> *mut u8 {
        self.scratch.wrapping_add(self.sweep.unconverted)
    }

    fn corner(&self, at: usize, tile: &Tile) -> *mut u8 {
        let array = &self.sweep.arrays[at];
        array.start.wrapping_add(tile.offsets[at] * array.dtype.size())
    }

    fn place<'t>(&'t self, at: usize, tile: &'t Tile) -> Place<'t> {
        Place {
            start: self.corner(at, tile),
            extents: &tile.extents,
            walk: &self.sweep.tiling.walk,
            array: at,
        }
    }

    /// # Safety
    ///
    /// The operand's tile, which has `len` elements, must be readable.
    unsafe fn load(&self, at: usize, tile: &Tile, len: usize) -> Source {
        let (evaluation, dtype) = (self.sweep.evaluation, self.sweep.arrays[at].dtype);
        let (mut flat, converts) = (self.corner(at, tile), dtype != evaluation.working);
        // SAFETY: the caller vouches for the tile, and each buffer has room for one.
        unsafe {
            let buffer = match self.buffer(at) {
                Some(buffer) => buffer,
                None if self.sweep.arrays[at].lie == Lie::Single => {
                    return evaluation.element(flat, dtype);
                }
                None => return Source::Each(flat),
            };
            if self.sweep.arrays[at].lie == Lie::Scattered {
                flat = if converts { self.unconverted() } else { buffer };
                gather::gather(self.level, dtype, flat, &self.place(at, tile));
            }
            if converts {
                self.convert((evaluation.working, buffer), (dtype, flat), len);
            }
            Source::Each(buffer)
        }
    }

    /// # Safety
    ///
    /// The result's tile, which has `len` elements, must be writable, or else the piece's sums.
    unsafe fn store(&self, at: usize, tile: &Tile, len: usize, piece: usize) {
        let Some(mut flat) = self.buffer(at) else { return };
        let (Array { dtype, fold, .. }, working) =
            (&self.sweep.arrays[at], self.sweep.evaluation.working);
        let (corner, is_flat) = (self.corner(at, tile), self.sweep.arrays[at].lie == Lie::Flat);
        // SAFETY: the caller vouches for the result, and the kernel has filled the buffer. A folded
        // tile is a range of the walk: part of one period, or whole rows from a period's start.
        unsafe {
            if fold.is_some() {
                let sums = corner.add(piece * self.sweep.period(at) * dtype.size());
                return self.add.run(
                    self.level,
                    &[Source::Each(sums), Source::Each(flat)],
                    &[sums],
                    len,
                );
            }
            if *dtype != working {
                let converted = if is_flat { corner } else { self.unconverted() };
                self.convert((*dtype, converted), (working, flat), len);
                flat = converted;
            }
            if !is_flat {
                gather::scatter(self.level, *dtype, &self.place(at, tile), flat);
            }
        }
    }

    /// # Safety
    ///
    /// Each must lead to `len` elements of its dtype, apart from the other's.
    unsafe fn convert(&self, to: (DType, *mut u8), from: (DType, *mut u8), len: usize) {
        // SAFETY: the caller vouches for both.
        let (out, values) = unsafe {
            (
                slice::from_raw_parts_mut(to.1, len * to.0.size()),
                slice::from_raw_parts(from.1, len * from.0.size()),
            )
        };
        kernel::cast_piece(self.level, (to.0, out), (from.0, values));
    }
}
