//! Which rows are in which node.
//!
//! Rows are divided into shards, and each shard keeps its own lists. So shards are partitioned
//! independently, the part of a column that one reads stays in cache, and a row's index is short.
//! No shard spans two pages.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u16x8;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch};

use super::super::{PerOutput, RowSample, Sum};
use super::histogram::Segment;
use crate::bin::{Bin, Column, Columns, Store, with_packed};
use crate::sum::count_weighty;
use crate::{GradientPair, Node, Split, Tree};

/// A row's offset in its shard.
pub(super) type Row = u16;

pub(super) fn shard_len(rows: usize) -> usize {
    let shards = rows.div_ceil(1 << Row::BITS).next_multiple_of(16).min(rows.div_ceil(8192));
    rows.div_ceil(shards.max(1)).max(1)
}

pub(super) fn shard_ranges(rows: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let len = shard_len(rows);
    (0..rows).step_by(len).map(move |start| start..rows.min(start + len))
}

/// A split in terms of one table's bins.
struct Router<'a> {
    column: &'a Column,
    /// For each bin, the child that it goes to: 0 or 1.
    sides: Vec<u8>,
    children: [u32; 2],
}

impl<'a> Router<'a> {
    /// `split` must have been found on the cuts of `store`, of which `columns` are a page.
    fn new(store: &Store, columns: Columns<'a>, split: &Split) -> Self {
        let column = columns(split.feature);
        let sides = column.shape.sides(&store.cuts()[split.feature as usize], split);
        Self { column, sides, children: split.children }
    }

    /// Calls `job` with a function from a row of `shard` to its side. About `count` are asked for.
    #[inline(always)]
    fn run(&self, shard: &Range<usize>, count: usize, marks: &mut Vec<u8>, job: impl RouteJob) {
        let (positions, sides) = (self.column.positions(shard), &self.sides[..]);
        assert!(sides.len() >= 256);
        with_packed!(&self.column.bins, bins => {
            let bins = &bins[positions.clone()];
            let Some(present) = &self.column.present else {
                return job.run(move |row| sides[bins[usize::from(row)].index()]);
            };
            let present = &present[positions];
            if count * 16 < present.len() {
                let find = |row| present.binary_search(&(shard.start as u32 + u32::from(row)));
                return job.run(|row| sides[find(row).map_or(0, |at| bins[at].index())]);
            }
            // Mark the rows that do not go with the missing ones, and clear the marks afterwards.
            marks.resize(shard.len().max(marks.len()), 0);
            for (&row, bin) in present.iter().zip(bins) {
                marks[row as usize - shard.start] = sides[bin.index()] ^ sides[0];
            }
            job.run(|row| marks[usize::from(row)] ^ sides[0]);
            present.iter().for_each(|&row| marks[row as usize - shard.start] = 0);
        });
    }
}

/// A loop over rows, which is compiled once for each way of finding their sides.
trait RouteJob {
    fn run(self, side: impl Fn(Row) -> u8);
}

/// Moves the rows that go left to the front, keeping both groups ascending.
struct Partition<'a> {
    level: Level,
    rows: &'a mut [Row],
    /// At least as long as `rows`.
    spare: &'a mut [Row],
    lefts: &'a mut usize,
}

/// For each set of eight rows, the byte shuffle that brings them to the front of a vector.
static PICK: [[u8; 16]; 256] = {
    let mut shuffles = [[0; 16]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        let (set, row) = (index / 8, index % 8);
        if set >> row & 1 == 1 {
            let place = 2 * (set & ((1_usize << row) - 1)).count_ones() as usize;
            (shuffles[set][place], shuffles[set][place + 1]) = (2 * row as u8, 2 * row as u8 + 1);
        }
        index += 1;
    }
    shuffles
};

impl RouteJob for Partition<'_> {
    #[inline(always)]
    fn run(self, side: impl Fn(Row) -> u8) {
        let Self { level, rows, spare, lefts } = self;
        // Writing to both sides costs less than a branch that cannot be predicted.
        *lefts = dispatch!(level, simd => {
            let (whole, mut rights) = (rows.len() - rows.len() % 8, 0);
            for at in (0..whole).step_by(8) {
                let run = &rows[at..at + 8];
                let mut set = 0_u8;
                for &row in run.iter().rev() {
                    set = set.wrapping_add(set).wrapping_add(side(row));
                }
                let run = u16x8::from_slice(simd, run);
                run.swizzle_dyn(PICK[usize::from(!set)]).store_slice(&mut rows[at - rights..][..8]);
                run.swizzle_dyn(PICK[usize::from(set)]).store_slice(&mut spare[rights..][..8]);
                rights += set.count_ones() as usize;
            }
            for at in whole..rows.len() {
                let row = rows[at];
                (rows[at - rights], spare[rights]) = (row, row);
                rights += usize::from(side(row));
            }
            rows.len() - rights
        });
        let rights = &mut rows[*lefts..];
        rights.copy_from_slice(&spare[..rights.len()]);
    }
}

/// Adds one of two leaves to each row's margin.
struct AddLeaves<'a> {
    rows: &'a [Row],
    leaves: [f32; 2],
    margins: &'a mut [f32],
}

impl RouteJob for AddLeaves<'_> {
    #[inline(always)]
    fn run(self, side: impl Fn(Row) -> u8) {
        for &row in self.rows {
            self.margins[usize::from(row)] += self.leaves[usize::from(side(row) & 1)];
        }
    }
}

#[derive(Default)]
struct Scratch {
    spare: Vec<Row>,
    /// All zero between uses.
    marks: Vec<u8>,
}

/// Some rows of a shard, grouped by node.
#[derive(Default)]
struct Lists {
    rows: Vec<Row>,
    /// Each node's part of `rows`, by id. Empty once the node has passed its rows on.
    nodes: Vec<Range<u32>>,
}

impl Lists {
    fn put_all_in_root(&mut self) {
        self.nodes.clear();
        self.nodes.push(0..self.rows.len() as u32);
    }

    fn span(&self, node: u32) -> Range<usize> {
        self.nodes.get(node as usize).map_or(0..0, |span| span.start as usize..span.end as usize)
    }

    fn split(
        &mut self,
        level: Level,
        shard: &Range<usize>,
        node: u32,
        router: &Router,
        scratch: &mut Scratch,
    ) {
        let span = self.span(node);
        if span.is_empty() {
            return;
        }
        scratch.spare.resize(span.len().max(scratch.spare.len()), 0);
        let mut lefts = 0;
        let job = Partition {
            level,
            rows: &mut self.rows[span.clone()],
            spare: &mut scratch.spare,
            lefts: &mut lefts,
        };
        router.run(shard, span.len(), &mut scratch.marks, job);

        let [left, right] = router.children.map(|child| child as usize);
        let [start, middle, end] = [span.start, span.start + lefts, span.end].map(|at| at as u32);
        self.nodes.resize(self.nodes.len().max(right + 1), 0..0);
        self.nodes[node as usize] = 0..0;
        (self.nodes[left], self.nodes[right]) = (start..middle, middle..end);
    }

    /// Takes each row from where it is down to its leaf, and adds that to its margin.
    fn add_leaves(
        &mut self,
        level: Level,
        shard: &Range<usize>,
        tree: &Tree,
        routers: &[Option<Router>],
        margins: &mut [f32],
        scratch: &mut Scratch,
    ) {
        // A grown tree numbers children after their parents.
        for (id, (node, router)) in (0..).zip(tree.nodes.iter().zip(routers)) {
            let rows = &self.rows[self.span(id)];
            let Some(router) = router.as_ref().filter(|_| !rows.is_empty()) else {
                rows.iter().for_each(|&row| margins[usize::from(row)] += node.value);
                continue;
            };
            let children = router.children.map(|child| &tree.nodes[child as usize]);
            if children.iter().all(|child| child.split.is_none()) {
                let job = AddLeaves { rows, leaves: children.map(|leaf| leaf.value), margins };
                router.run(shard, rows.len(), &mut scratch.marks, job);
            } else {
                self.split(level, shard, id, router, scratch);
            }
        }
    }
}

struct Shard {
    /// Its rows in the table, and in its page.
    range: Range<usize>,
    in_page: Range<usize>,
    /// How many rows that have weight come before it, those of earlier workers included.
    first_ordinal: usize,
    /// The rows that the tree learns from.
    sampled: Lists,
    /// The others, which wait in the root until the tree is finished.
    unsampled: Lists,
}

/// The place of every row of a table in one tree.
pub(crate) struct Routes {
    rows: usize,
    shards: Vec<Shard>,
    /// The shards of each page.
    pages: Vec<Range<usize>>,
    scratch: Vec<Scratch>,
}

impl Routes {
    /// Earlier workers have `ordinal` rows with weight.
    pub fn new(store: &Store, weights: Option<&[f32]>, mut ordinal: usize) -> Self {
        let (mut shards, mut pages) = (Vec::new(), Vec::new());
        for page in store.pages() {
            let first = shards.len();
            shards.extend(shard_ranges(page.len()).map(|in_page| {
                let range = page.start + in_page.start..page.start + in_page.end;
                let (first_ordinal, (sampled, unsampled)) = (ordinal, Default::default());
                ordinal += count_weighty(range.len(), weights.map(|all| &all[range.clone()]));
                Shard { range, in_page, first_ordinal, sampled, unsampled }
            }));
            pages.push(first..shards.len());
        }
        Self { rows: store.rows(), shards, pages, scratch: Vec::new() }
    }

    /// Adds to each row's margin its leaf of a tree that was grown on the cuts of `store`.
    pub fn add_tree(
        &mut self,
        cpu: Cpu,
        store: &Store,
        tree: &Tree,
        margins: &mut [f32],
    ) -> Result<()> {
        self.shards.iter_mut().for_each(Shard::sample_all);
        self.add_leaves(cpu, store, tree, margins)
    }

    /// Puts the sampled rows in the root, and returns their sum for each run of `pairs`.
    pub(super) fn start(
        &mut self,
        cpu: Cpu,
        sample: RowSample,
        weights: Option<&[f32]>,
        pairs: &[GradientPair],
    ) -> Result<PerOutput<Sum>> {
        let rows = self.rows;
        let sums = cpu.for_work(pairs.len()).map(&mut self.shards, |shard| {
            let range = shard.range.clone();
            let runs = || pairs.chunks(rows).map(|run| &run[range.clone()]);
            match sample {
                RowSample::All => shard.sample_all(),
                RowSample::NotZero => {
                    shard.sample(|row| runs().any(|run| run[row] != GradientPair::default()))
                }
                RowSample::Uniform(..) => {
                    let (weights, mut ordinal) =
                        (weights.map(|all| &all[range.clone()]), shard.first_ordinal);
                    shard.sample(|row| {
                        let has_weight = weights.is_none_or(|weights| weights[row] > 0.0);
                        ordinal += usize::from(has_weight);
                        has_weight & sample.contains(ordinal.wrapping_sub(1))
                    });
                }
            }
            runs()
                .map(|run| sum_at(cpu.level(), run, &shard.sampled.rows))
                .collect::<PerOutput<Sum>>()
        })?;
        Ok((0..pairs.len() / rows)
            .map(|output| sums.iter().map(|sums| sums[output]).sum())
            .collect())
    }

    /// The most shards in a page.
    pub(super) fn most_shards(&self) -> usize {
        self.pages.iter().map(Range::len).max().unwrap_or(0)
    }

    /// The sampled rows of `node` in the shards of a page, or in one of so many parts of those.
    pub(super) fn segments<'a>(
        &'a self,
        node: u32,
        page: usize,
        [part, parts]: [usize; 2],
        pairs: &'a [GradientPair],
    ) -> impl Iterator<Item = Segment<'a>> {
        let shards = &self.shards[self.pages[page].clone()];
        (part * shards.len() / parts..(part + 1) * shards.len() / parts).map(move |index| {
            let Shard { range, in_page, sampled, .. } = &shards[index];
            let (pairs, rows) = (&pairs[range.clone()], &sampled.rows[sampled.span(node)]);
            Segment { shard: index, first_row: in_page.start, pairs, rows }
        })
    }

    pub(super) fn count(&self, node: u32) -> usize {
        self.shards.iter().map(|shard| shard.sampled.span(node).len()).sum()
    }

    pub(super) fn partition(
        &mut self,
        cpu: Cpu,
        store: &Store,
        tree: &Tree,
        parents: &[u32],
    ) -> Result<()> {
        let splits =
            || parents.iter().filter_map(|&id| Some((id, tree.nodes[id as usize].split.as_ref()?)));
        if splits().next().is_none() {
            return Ok(());
        }
        let rows: usize = parents.iter().map(|&node| self.count(node)).sum();
        let cpu = cpu.for_work(rows / self.pages.len());
        self.scratch.resize_with(cpu.threads().max(self.scratch.len()), Scratch::default);
        store.for_each_columns(splits().map(|(_, split)| split.feature), |page, columns| {
            let routers: Vec<_> =
                splits().map(|(id, split)| (id, Router::new(store, columns, split))).collect();
            let shards = &mut self.shards[self.pages[page].clone()];
            cpu.for_each_with(&mut self.scratch, shards, |scratch, shard| {
                for (node, router) in &routers {
                    shard.sampled.split(cpu.level(), &shard.in_page, *node, router, scratch);
                }
            })
        })
    }

    /// For each node of `tree`, its split if any row has yet to pass that.
    fn splits_ahead<'t>(&self, tree: &'t Tree) -> Vec<Option<&'t Split>> {
        let mut is_ahead = vec![false; tree.nodes.len()];
        is_ahead[0] = self.shards.iter().any(|shard| !shard.unsampled.rows.is_empty());
        let split = |(id, node): (usize, &'t Node)| {
            let has_rows =
                || self.shards.iter().any(|shard| !shard.sampled.span(id as u32).is_empty());
            let split = node.split.as_ref().filter(|_| is_ahead[id] || has_rows())?;
            split.children.iter().for_each(|&child| is_ahead[child as usize] = true);
            Some(split)
        };
        tree.nodes.iter().enumerate().map(split).collect()
    }

    /// Adds to each row's margins its leaf of `tree`, going on from the partitions made so far.
    /// There is a run of margins for each value of a leaf.
    pub fn add_leaves(
        &mut self,
        cpu: Cpu,
        store: &Store,
        tree: &Tree,
        mut margins: &mut [f32],
    ) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        if tree.is_vector() {
            let mut ids = vec![0.0; self.rows];
            self.add_leaves(cpu, store, &tree.with_values(0, |id| id as f32), &mut ids)?;
            let (width, runs) = (tree.width(), margins.chunks_mut(self.rows).enumerate());
            return cpu.for_work(self.rows * width).for_each(runs, |(output, margins)| {
                for (margin, &id) in margins.iter_mut().zip(&ids) {
                    *margin += tree.vectors[id as u32 as usize * width + output];
                }
            });
        }
        let (splits, cpu) =
            (self.splits_ahead(tree), cpu.for_work(2 * self.rows / self.pages.len()));
        self.scratch.resize_with(cpu.threads().max(self.scratch.len()), Scratch::default);
        store.for_each_columns(
            splits.iter().flatten().map(|split| split.feature),
            |page, columns| {
                let router =
                    |split: &Option<_>| split.map(|split| Router::new(store, columns, split));
                let routers: Vec<_> = splits.iter().map(router).collect();
                let shards = self.shards[self.pages[page].clone()].iter_mut().map(|shard| {
                    (
                        margins.split_off_mut(..shard.range.len()).expect("each row has a margin"),
                        shard,
                    )
                });
                cpu.for_each_with(&mut self.scratch, shards, |scratch, (margins, shard)| {
                    for lists in [&mut shard.sampled, &mut shard.unsampled] {
                        if !lists.rows.is_empty() {
                            lists.add_leaves(
                                cpu.level(),
                                &shard.in_page,
                                tree,
                                &routers,
                                margins,
                                scratch,
                            );
                        }
                    }
                })
            },
        )
    }
}

fn sum_at(level: Level, pairs: &[GradientPair], rows: &[Row]) -> Sum {
    if rows.len() == pairs.len() {
        return dispatch!(level, _simd => Sum::of(pairs));
    }
    let pair = |row: &Row| Sum::from(pairs[usize::from(*row)]);
    let (fours, rest) = rows.as_chunks();
    let fours = fours.iter().map(|[a, b, c, d]| (pair(a) + pair(b)) + (pair(c) + pair(d)));
    fours.chain(rest.iter().map(pair)).sum()
}

impl Shard {
    fn sample_all(&mut self) {
        self.sampled.rows.clear();
        self.sampled.rows.extend((0..self.range.len() as u32).map(|row| row as Row));
        self.unsampled.rows.clear();
        self.sampled.put_all_in_root();
    }

    /// `is_taken` is asked about each row in turn.
    #[inline(always)]
    fn sample(&mut self, mut is_taken: impl FnMut(usize) -> bool) {
        let len = self.range.len();
        let (taken, left) = (&mut self.sampled.rows, &mut self.unsampled.rows);
        taken.resize(len, 0);
        left.resize(len, 0);
        let mut count = 0;
        for row in 0..len {
            (taken[count], left[row - count]) = (row as Row, row as Row);
            count += usize::from(is_taken(row));
        }
        taken.truncate(count);
        left.truncate(len - count);
        self.sampled.put_all_in_root();
        self.unsampled.put_all_in_root();
    }
}
