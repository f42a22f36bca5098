//! Which rows are in which node.
//!
//! Rows are divided into shards, and each shard keeps its own lists. So shards are partitioned
//! independently, the part of a column that one reads stays in cache, and a row's index is short.
//! No shard spans two pages.

use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, blocks, dispatch};

use super::super::{PerOutput, RowSample, Sum};
use super::histogram::Segment;
use super::lists::{Lists, Router, Scratch};
use crate::bin::Store;
use crate::sum::count_weighty;
use crate::{GradientPair, Node, Split, Tree};

/// A row's offset in its shard.
pub(super) type Row = u16;

pub(super) fn shard_len(rows: usize) -> usize {
    let shards = rows.div_ceil(1 << Row::BITS).next_multiple_of(16).min(rows.div_ceil(8192));
    rows.div_ceil(shards.max(1)).max(1)
}

pub(super) fn shard_ranges(rows: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    blocks(0..rows, shard_len(rows))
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
