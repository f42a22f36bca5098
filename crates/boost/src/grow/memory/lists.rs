//! One shard's rows, listed by node, and sending them through a split.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u16x8;
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::rows::Row;
use crate::bin::{Bin, Column, Columns, Store, with_packed};
use crate::{Split, Tree};

/// A split in terms of one table's bins.
pub(super) struct Router<'a> {
    column: &'a Column,
    /// For each bin, the child that it goes to: 0 or 1.
    sides: Vec<u8>,
    children: [u32; 2],
}

impl<'a> Router<'a> {
    /// `split` must have been found on the cuts of `store`, of which `columns` are a page.
    pub fn new(store: &Store, columns: Columns<'a>, split: &Split) -> Self {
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
pub(super) struct Scratch {
    spare: Vec<Row>,
    /// All zero between uses.
    marks: Vec<u8>,
}

/// Some rows of a shard, grouped by node.
#[derive(Default)]
pub(super) struct Lists {
    pub rows: Vec<Row>,
    /// Each node's part of `rows`, by id. Empty once the node has passed its rows on.
    nodes: Vec<Range<u32>>,
}

impl Lists {
    pub fn put_all_in_root(&mut self) {
        self.nodes.clear();
        self.nodes.push(0..self.rows.len() as u32);
    }

    pub fn span(&self, node: u32) -> Range<usize> {
        self.nodes.get(node as usize).map_or(0..0, |span| span.start as usize..span.end as usize)
    }

    pub fn split(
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
    pub fn add_leaves(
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
