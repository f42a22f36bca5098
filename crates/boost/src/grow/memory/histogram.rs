//! Adding rows' gradients to a block's histogram: the loop that training spends most time in.

#![expect(unsafe_code, reason = "a bounds check for each cell would double the time")]

use std::ops::Range;

use tensorwood_base::dispatch;
use tensorwood_base::simd::{Level, prefetch};

use super::super::{FeatureSet, Sum};
use super::arranged::{Rows, SparseShard};
use super::layout::{Block, Lane, Lanes, WORD};
use super::rows::Row;
use crate::GradientPair;
use crate::bin::{Bin, with_packed};

/// Rows that are gathered together, and then added a few lanes at a time. The cells of those lanes
/// stay in the L1 cache, which a whole block's do not fit.
const TILE: usize = 2048;
/// The extra line keeps the words of different passes in different cache sets.
const TILE_STRIDE: usize = TILE + 8;
/// The full lanes that one pass adds to: their cells take most of a 32 KiB cache.
const PASS_LANES: usize = 7;
/// How many rows ahead memory is asked for.
const AHEAD: usize = 32;
/// A whole shard whose rows have at most this many bytes is read where it lies.
const MOST_UNGATHERED: usize = 16;

/// Lanes of a dense block, within one word, that are added to together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    first: usize,
    /// A bit for each lane in use, from the first.
    used: u8,
}

impl Pass {
    /// The passes that cover those lanes of a block that hold any of `features`.
    pub fn plan(block: &Block, features: &FeatureSet) -> Vec<Self> {
        let Some(rows) = &block.lanes else { return Vec::new() };
        let is_used =
            |lane: &Lane| lane.members.iter().any(|member| features.contains(member.feature));
        let used = || rows.lanes.iter().enumerate().filter(|(_, lane)| is_used(lane));
        // Overfilling the cache a little costs less than another pass.
        let count = used().count();
        let room =
            256 * if count.div_ceil(PASS_LANES) > count.div_ceil(WORD) { WORD } else { PASS_LANES };
        let (mut passes, mut cells) = (Vec::<Self>::new(), 0);
        for (k, lane) in used() {
            // Taller columns miss the cache in any case.
            let height = lane.cells.len().min(256);
            cells += height;
            match passes.last_mut() {
                Some(pass) if k - pass.first < WORD && cells <= room => {
                    pass.used |= 1 << (k - pass.first)
                }
                _ => {
                    passes.push(Self { first: k, used: 1 });
                    cells = height;
                }
            }
        }
        passes
    }
}

/// One shard's share of a node.
#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    /// Its number in its page.
    pub shard: usize,
    /// The page's row that is the shard's first.
    pub first_row: usize,
    /// The gradients of the whole shard.
    pub pairs: &'a [GradientPair],
    pub rows: &'a [Row],
}

/// Room for gathered rows.
#[derive(Default)]
pub(super) struct Tile {
    pairs: Vec<GradientPair>,
    /// For each pass, a word of bins from each row.
    words: Vec<u64>,
}

pub(super) fn extend_with_zeros(histograms: &mut Vec<Sum>, cells: usize) {
    histograms.reserve_exact(cells);
    // SAFETY: there is room for these cells, and zero bytes are a valid `Sum`. Unlike `resize`,
    // this is one `memset`.
    unsafe {
        histograms.as_mut_ptr().add(histograms.len()).write_bytes(0, cells);
        histograms.set_len(histograms.len() + cells);
    }
}

/// Adds the rows of `segments`, which must be among the `rows` arranged for this `block`, to its
/// cells to build. A sparse block's skipped bins are left alone.
pub(super) fn add(
    level: Level,
    (block, rows): (&Block, &Rows),
    passes: &[Pass],
    segments: &mut dyn Iterator<Item = Segment>,
    tile: &mut Tile,
    histogram: &mut [Sum],
) {
    assert_eq!(histogram.len(), block.cells_to_build);
    match (&block.lanes, rows) {
        (Some(lanes), Rows::Dense(bytes)) => match lanes.width {
            1 => add_dense::<u8>(level, (lanes, bytes), passes, segments, tile, histogram),
            2 => add_dense::<u16>(level, (lanes, bytes), passes, segments, tile, histogram),
            _ => add_dense::<u32>(level, (lanes, bytes), passes, segments, tile, histogram),
        },
        (None, Rows::Sparse(shards)) => {
            for segment in segments {
                let SparseShard { starts, cells } = &shards[segment.shard];
                // SAFETY: the histogram has all the cells that the block can name.
                with_packed!(cells, cells => dispatch!(level, _simd => unsafe { add_sparse(starts, cells, segment, histogram) }));
            }
        }
        _ => unreachable!("rows are arranged for their block"),
    }
}

/// Evaluates an expression with the commonest sets of lanes as constants.
macro_rules! with_used {
    ($lanes:expr, $used:ident => $work:expr) => {
        with_used!($lanes, $used => $work, 0xFF, 0x7F, 0x3F, 0x1F, 0x0F, 0x07, 0x03, 0x01)
    };
    ($lanes:expr, $used:ident => $work:expr, $($common:literal),+) => {
        match $lanes {
            $($common => { let $used = $common; $work })+
            $used => $work,
        }
    };
}

fn add_dense<B: Bin>(
    level: Level,
    (rows, bytes): (&Lanes, &[u8]),
    passes: &[Pass],
    segments: &mut dyn Iterator<Item = Segment>,
    tile: &mut Tile,
    histogram: &mut [Sum],
) {
    let Some((first, later)) = passes.split_first() else { return };
    assert!(rows.lanes.iter().all(|lane| lane.cells.end <= histogram.len()));
    assert!(passes.iter().all(|pass| pass.first + (pass.used.ilog2() as usize) < rows.lanes.len()));
    tile.pairs.resize(TILE, GradientPair::default());
    tile.words.resize(tile.words.len().max(passes.len() * TILE_STRIDE * size_of::<B>()), 0);
    let words = bytemuck::cast_slice_mut::<u64, B>(&mut tile.words).as_chunks_mut::<WORD>().0;
    let (pairs, bins) = (&mut tile.pairs[..], bytemuck::cast_slice::<u8, B>(bytes));
    let cells = histogram.as_mut_ptr();
    let starts = |pass: &Pass| {
        std::array::from_fn(|k| {
            cells.wrapping_add(rows.lanes.get(pass.first + k).map_or(0, |lane| lane.cells.start))
        })
    };
    let flush = |words: &[[B; WORD]], pairs: &[GradientPair]| {
        for (pass, words) in passes.iter().zip(words.chunks(TILE_STRIDE)) {
            let starts = starts(pass);
            // SAFETY: the words were gathered from this pass's lanes. Their bins are among their
            // cells, which the assertions above show to be in the histogram.
            dispatch!(level, _simd => with_used!(pass.used, used => unsafe { add_words(used, starts, words, pairs) }));
        }
    };

    let (stride, first_starts, mut filled) = (rows.stride, starts(first), 0);
    for Segment { first_row, pairs: shard_pairs, rows: mut listed, .. } in segments {
        let shard = Shard {
            bins: &bins[first_row * stride..][..shard_pairs.len() * stride + WORD],
            stride,
            pairs: shard_pairs,
        };
        if listed.len() == shard_pairs.len() && stride * size_of::<B>() <= MOST_UNGATHERED {
            for start in (0..listed.len()).step_by(TILE) {
                for pass in passes {
                    let (run, starts) = (start..listed.len().min(start + TILE), starts(pass));
                    // SAFETY: the pass is this block's, and the cells are as in `flush`.
                    dispatch!(level, _simd => with_used!(pass.used, used => unsafe { shard.add_run(run, pass.first, used, starts) }));
                }
            }
            continue;
        }
        if later.is_empty() {
            // SAFETY: the pass is this block's, and the cells are as in `flush`.
            dispatch!(level, _simd => with_used!(first.used, used => unsafe { shard.add(listed, first.first, used, first_starts) }));
            continue;
        }
        while let Some(run) =
            listed.split_off(..listed.len().min(TILE - filled)).filter(|run| !run.is_empty())
        {
            // SAFETY: the passes are this block's.
            unsafe { shard.gather(run, passes, &mut words[filled..], &mut pairs[filled..]) };
            filled += run.len();
            if filled == TILE {
                flush(words, pairs);
                filled = 0;
            }
        }
    }
    flush(words, &pairs[..filled]);
}

/// The dense rows of a shard. `bins` has `stride` for each of `pairs`, and a word to spare.
#[derive(Clone, Copy)]
struct Shard<'a, B> {
    bins: &'a [B],
    stride: usize,
    pairs: &'a [GradientPair],
}

impl<B: Bin> Shard<'_, B> {
    /// Visits each of `rows` with its position, its gradients and the address of its first bin.
    #[inline(always)]
    fn for_each(self, rows: &[Row], mut visit: impl FnMut(usize, GradientPair, *const B)) {
        let Self { bins, stride, pairs } = self;
        let ask_for = |row: Row| {
            prefetch(bins, usize::from(row) * stride);
            prefetch(pairs, usize::from(row));
        };
        rows.iter().take(AHEAD).copied().for_each(ask_for);
        for (at, &row) in rows.iter().enumerate() {
            if let Some(&ahead) = rows.get(at + AHEAD) {
                ask_for(ahead);
            }
            visit(
                at,
                pairs[usize::from(row)],
                bins.as_ptr().wrapping_add(usize::from(row) * stride),
            );
        }
    }

    /// # Safety
    ///
    /// `first` must be a lane, and `used` and `starts` as [`add_word`] needs them for any row.
    #[inline(always)]
    unsafe fn add(self, rows: &[Row], first: usize, used: u8, starts: [*mut Sum; WORD]) {
        self.for_each(
            rows,
            #[inline(always)]
            move |_, pair, bins| {
                // SAFETY: the row has a pair, so it has bins, and a word can be read from any of them.
                unsafe { add_word(used, starts, bins.add(first).cast::<[B; WORD]>().read(), pair) };
            },
        );
    }

    /// # Safety
    ///
    /// As [`add`](Self::add).
    #[inline(always)]
    unsafe fn add_run(self, rows: Range<usize>, first: usize, used: u8, starts: [*mut Sum; WORD]) {
        let mut bins = self.bins.as_ptr().wrapping_add(rows.start * self.stride + first);
        for &pair in &self.pairs[rows] {
            // SAFETY: as in `add`.
            unsafe { add_word(used, starts, bins.cast::<[B; WORD]>().read(), pair) };
            bins = bins.wrapping_add(self.stride);
        }
    }

    /// Copies the gradients of `rows`, and their words for each pass, `TILE_STRIDE` apart.
    ///
    /// # Safety
    ///
    /// Each pass must start at a lane.
    unsafe fn gather(
        self,
        rows: &[Row],
        passes: &[Pass],
        words: &mut [[B; WORD]],
        pairs: &mut [GradientPair],
    ) {
        assert!(
            pairs.len() >= rows.len()
                && words.len() >= (passes.len() - 1) * TILE_STRIDE + rows.len()
        );
        let (words, pairs) = (words.as_mut_ptr(), pairs.as_mut_ptr());
        macro_rules! gather {
            ($passes:expr) => {{
                let passes = $passes;
                // SAFETY: the assertion covers the writes, and the reads are as in `add`.
                self.for_each(rows, move |at, pair, bins| unsafe {
                    pairs.add(at).write(pair);
                    for (k, pass) in passes.iter().enumerate() {
                        words
                            .add(k * TILE_STRIDE + at)
                            .write(bins.add(pass.first).cast::<[B; WORD]>().read());
                    }
                })
            }};
        }
        // A fixed number of passes stays in registers.
        match *passes {
            [a, b] => gather!([a, b]),
            [a, b, c] => gather!([a, b, c]),
            [a, b, c, d] => gather!([a, b, c, d]),
            _ => gather!(passes),
        }
    }
}

/// # Safety
///
/// As [`add_word`], for as many words as there are pairs.
#[inline(always)]
unsafe fn add_words<B: Bin>(
    used: u8,
    starts: [*mut Sum; WORD],
    words: &[[B; WORD]],
    pairs: &[GradientPair],
) {
    for (&word, &pair) in words.iter().zip(pairs) {
        // SAFETY: the caller vouches for the cells.
        unsafe { add_word(used, starts, word, pair) };
    }
}

/// # Safety
///
/// For each `used` lane, its start plus its bin must point to a cell that nothing else is using.
#[inline(always)]
unsafe fn add_word<B: Bin>(
    used: u8,
    starts: [*mut Sum; WORD],
    word: [B; WORD],
    pair: GradientPair,
) {
    let sum = Sum::from(pair);
    for lane in 0..WORD {
        if used >> lane & 1 == 1 {
            // SAFETY: the caller vouches for this cell.
            unsafe { *starts[lane].add(word[lane].index()) += sum };
        }
    }
}

/// Turns the cells of shared lanes into those of their members, once all rows are added.
pub(super) fn share_out(block: &Block, histogram: &mut [Sum]) {
    let lanes = block.lanes.iter().flat_map(|all| &all.lanes);
    lanes.filter(|lane| lane.members.len() > 1).for_each(|lane| share_out_lane(lane, histogram));
}

fn share_out_lane(lane: &Lane, histogram: &mut [Sum]) {
    let (own, shared) = histogram.split_at_mut(lane.cells.start);
    let mut len = lane.cells.len();
    for member in &lane.members {
        // Summing over this member's bins leaves the combinations of those after it.
        let (own, height) = (&mut own[member.cells()], member.height as usize);
        len /= height;
        for rest in 0..len {
            let run = &shared[rest * height..][..height];
            own.iter_mut().zip(run).for_each(|(cell, &part)| *cell += part);
            shared[rest] = run.iter().copied().sum();
        }
    }
}

/// # Safety
///
/// `histogram` must have every one of `cells`.
#[inline(always)]
unsafe fn add_sparse<B: Bin>(starts: &[u32], cells: &[B], segment: Segment, histogram: &mut [Sum]) {
    let Segment { pairs, rows, .. } = segment;
    for (at, &row) in rows.iter().enumerate() {
        if let Some(&[near, .., far]) = rows.get(at + AHEAD / 4..at + AHEAD / 2) {
            prefetch(starts, far.into());
            prefetch(pairs, far.into());
            prefetch(cells, starts[usize::from(near)] as usize);
            prefetch(cells, starts[usize::from(near) + 1] as usize);
        }
        let (row, sum) = (usize::from(row), Sum::from(pairs[usize::from(row)]));
        for cell in &cells[starts[row] as usize..starts[row + 1] as usize] {
            // SAFETY: the caller vouches for this cell.
            unsafe { *histogram.get_unchecked_mut(cell.index()) += sum };
        }
    }
}

/// Fills each skipped bin of a sparse block with what the member's other bins leave of `total`.
pub(super) fn fill_skipped(level: Level, block: &Block, total: Sum, histogram: &mut [Sum]) {
    dispatch!(level, _simd => for member in &block.members {
        let cells = &mut histogram[member.cells()];
        cells[member.skipped as usize] = total - Sum::of(cells);
    });
}

/// Replaces each of `cells` with what `operation` makes of it and its twin in `others`.
pub(super) fn combine(
    level: Level,
    cells: &mut [Sum],
    others: &[Sum],
    operation: impl Fn(Sum, Sum) -> Sum,
) {
    dispatch!(level, _simd => for (cell, &other) in cells.iter_mut().zip(others) {
        *cell = operation(*cell, other);
    });
}
