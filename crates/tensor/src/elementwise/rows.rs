//! Running a kernel straight over rows, where nothing needs gathering or converting.
//!
//! That is so for whole arrays, slices of columns, and broadcast rows and columns. The kernel then
//! takes many rows at a call, and memory streams without the pauses that staged tiles make.

#![expect(unsafe_code, reason = "threads write rows that interleave, some over their inputs")]

use std::iter::zip;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::Result;
use tensorwood_base::simd::Level;
use tensorwood_expr::{Kernel, LINE, Line, Source};

use super::evaluate::Evaluation;
use super::sweep::Sweep;
use super::tiling::{Tile, Tiling};
use crate::{Dims, Operand, Tensor, Walk, kernel, with_bits};

/// The most rows in a tile, each of which takes a line for every broadcast column.
const HEIGHT: usize = 512;

/// The elements of a tile that pay for a call of the kernel, and the most that it has.
const LEAST_TILE: usize = 1024;
const LONGEST_TILE: usize = 1 << 15;

/// An evaluation whose arrays all lie in rows.
pub(super) struct Rows<'a> {
    evaluation: &'a Evaluation<'a>,
    results: &'a [Tensor],
    /// Over the results, and then the operands, of which numbers have no strides.
    tiling: Tiling,
}

impl<'a> Rows<'a> {
    /// The plan, if the arrays allow it. Their shape must have elements.
    #[inline(always)]
    pub fn new(evaluation: &'a Evaluation<'a>, results: &'a [Tensor]) -> Option<Self> {
        let &Evaluation { working, operands, shape, .. } = evaluation;
        let tensors = operands.iter().filter_map(|operand| operand.tensor());
        if results.iter().chain(tensors.clone()).any(|array| array.dtype() != working) {
            return None;
        }
        let arrays =
            results.iter().map(Some).chain(operands.iter().map(|operand| operand.tensor()));
        let strides: SmallVec<[Dims; 6]> = arrays
            .map(|array| {
                array.map_or_else(|| smallvec![0; shape.len()], |array| array.strides_for(shape))
            })
            .collect();
        let walk = Walk::new(
            shape,
            &strides.iter().map(|strides| &strides[..]).collect::<SmallVec<[_; 6]>>(),
        );

        let (run, bytes) = (walk.run(), walk.run() * working.size());
        let height = walk.sizes().iter().rev().nth(1).map_or(1, |&rows| rows.min(HEIGHT));
        let (written, read) = walk.steps().split_at(results.len());
        let lie_in_rows =
            written.iter().all(|&step| step == 1) && read.iter().all(|&step| step <= 1);
        let pays = bytes >= LINE && (run * height >= LEAST_TILE || run * height == walk.len());
        // The end of a ragged row is computed twice.
        let is_in_place = || tensors.clone().any(|operand| operand.shares_memory(&results[0]));
        if !lie_in_rows || !pays || !bytes.is_multiple_of(LINE) && height > 1 && is_in_place() {
            return None;
        }
        // Small enough for threads to share.
        let most = (walk.len() / 8).clamp(LEAST_TILE, LONGEST_TILE);
        let room = if run > most { most } else { run * height.min(most / run) };
        Some(Self { evaluation, results, tiling: Tiling::new(walk, room, false) })
    }

    /// # Safety
    ///
    /// As [`Sweep::run`].
    pub unsafe fn run(&self) -> Result<()> {
        let (tiles, nanoseconds) =
            (self.tiling.count(), self.evaluation.nanoseconds(self.tiling.walk.len()));
        let cpu = kernel::cpu(nanoseconds)?;
        let piece = Sweep::piece(cpu, tiles, nanoseconds);
        let streaming =
            self.evaluation.streaming(self.results.iter().map(|it| Some(it.data_ptr())));
        let kernel = streaming.as_ref().unwrap_or(self.evaluation.kernel);
        cpu.for_each((0..tiles).step_by(piece), |first| {
            let (mut tile, mut columns) = (self.tiling.tile(first), Vec::new());
            for index in first..tiles.min(first + piece) {
                if index > first {
                    self.tiling.advance(&mut tile);
                }
                // SAFETY: the caller vouches for the arrays, and pieces share no tile.
                unsafe { self.run_tile(kernel, cpu.level(), &tile, &mut columns) };
            }
        })
    }

    /// `columns` is room for the lines of broadcast columns.
    ///
    /// # Safety
    ///
    /// As [`Sweep::run`], and no other thread has this tile.
    unsafe fn run_tile(&self, kernel: &Kernel, level: Level, tile: &Tile, columns: &mut Vec<Line>) {
        let (evaluation, walk) = (self.evaluation, &self.tiling.walk);
        let (size, inner) = (evaluation.working.size(), tile.extents.len() - 1);
        let (rows, len) =
            (if inner == 0 { 1 } else { tile.extents[inner - 1] }, tile.extents[inner]);
        let corner =
            |at: usize, array: &Tensor| array.data_ptr().wrapping_add(tile.offsets[at] * size);
        let mut pitches: SmallVec<[usize; 8]> = SmallVec::new();
        for stride in walk.strides(inner.saturating_sub(1)) {
            pitches.push(if rows > 1 { stride * size } else { 0 });
        }
        let targets: SmallVec<[_; 4]> =
            self.results.iter().enumerate().map(|(at, result)| corner(at, result)).collect();
        let is_column = |at: &usize| walk.steps()[*at] == 0 && pitches[*at] != 0;
        // It must not grow while sources point into it.
        columns.clear();
        columns.reserve(rows * (0..pitches.len()).filter(is_column).count());

        let mut sources = SmallVec::<[Source; 8]>::new();
        for (at, operand) in zip(targets.len().., evaluation.operands) {
            let start = match *operand {
                Operand::Tensor(tensor) => corner(at, tensor),
                Operand::Scalar(number) => {
                    sources.push(evaluation.number(number));
                    continue;
                }
            };
            // SAFETY: the tile lies in the operand, which nobody else is writing there.
            sources.push(with_bits!(evaluation.working, T => unsafe {
                match (walk.steps()[at], pitches[at]) {
                    (1, _) => Source::Each(start),
                    (_, 0) => Source::all(start.cast::<T>().read()),
                    (_, pitch) => {
                        let first = columns.as_mut_ptr().add(columns.len());
                        for row in 0..rows {
                            let value = start.add(row * pitch).cast::<T>().read();
                            first.add(row).cast::<[T; LINE / size_of::<T>()]>().write([value; _]);
                        }
                        columns.set_len(columns.len() + rows);
                        pitches[at] = LINE;
                        Source::Row(first.cast())
                    }
                }
            }));
        }
        // SAFETY: each pointer leads to the tile's rows. Only the first result can be an operand,
        // and then exactly, and with rows that are not ragged.
        unsafe {
            match rows {
                1 => kernel.run(level, &sources, &targets, len),
                _ => kernel.run_rows(level, &sources, &targets, &pitches, [rows, len]),
            }
        }
    }
}
