//! The source of rows that are binned on the host.
//!
//! A batch of nodes becomes one parallel job. Its unit is one block of one node: build the
//! histogram, subtract it from the parent's to get the sibling's, and search both. Where rows are in
//! pages or on several workers, the same steps are [pooled](super::pooled).

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::{Add, Sub};
use std::sync::{Mutex, PoisonError};

use tensorwood_base::{Cpu, Result, lock};
use tensorwood_collective::Group;

use super::arranged::Rows;
use super::few_rows::Listing;
use super::histogram::{self, Pass, Tile};
use super::{Layout, Routes};
use crate::bin::Store;
use crate::grow::search::{block, categorical};
use crate::grow::sum::make_summable;
use crate::grow::{Candidate, FeatureSet, PerOutput, Query, RowSample, Rules, Source, Sum};
use crate::{GradientPair, Tree};

/// Storing a cell and reading it back costs about as much as adding to it this many times: if a
/// node has few enough cells to stay in cache, and otherwise.
const COST_OF_KEEPING: (f64, f64) = (1.0, 3.0);
const CACHED_CELLS: usize = 1 << 15;

/// A block's cells, for one output after another.
pub(super) type Histogram = Vec<Sum>;

pub(super) struct MemorySource<'a> {
    pub cpu: Cpu,
    pub group: &'a Group,
    pub store: &'a Store,
    pub layout: &'a Layout,
    pub weights: Option<&'a [f32]>,
    pub pairs: &'a mut [GradientPair],
    pub margins: &'a mut [f32],
    pub space: &'a mut Workspace,
}

/// The memory that growing a tree takes, kept for the next tree.
pub(super) struct Workspace {
    pub routes: Routes,
    /// With other workers, the sampled rows that all have in each node.
    counts: Vec<usize>,
    /// For each block, the passes that cover this tree's columns. None if it has none of them.
    pub passes: Vec<Option<Vec<Pass>>>,
    /// Histograms by node and block, which the node's children will be derived from.
    pub kept: HashMap<u32, Vec<Option<Histogram>>>,
    pub most_cells_kept: usize,
    pub cost_of_keeping: f64,
    /// Histograms that are not in use, by block.
    pub free: Vec<Mutex<Vec<Histogram>>>,
    workers: Vec<Worker>,
}

/// One thread's scratch space.
#[derive(Default)]
pub(super) struct Worker {
    histogram: Histogram,
    pub tile: Tile,
    pub listing: Listing,
    pub ordering: categorical::Ordering,
}

/// The nodes that are searched together, with an entry for each in every list.
pub(super) struct Batch<'a> {
    pub rules: &'a Rules<'a>,
    pub queries: &'a [Query],
    bars: Vec<block::SharedBar>,
    pub keepable_rows: Vec<usize>,
}

/// One block of a node whose histogram is built from its rows.
pub(super) struct Unit<'q> {
    pub block: usize,
    pub node: u32,
    pub sums: &'q [Sum],
    /// The queries to answer: about the node, and about its sibling by subtraction.
    pub queries: [Option<usize>; 2],
    /// A large unit is built in several parts.
    pub parts: usize,
    pub state: Mutex<UnitState>,
}

#[derive(Default)]
pub(super) struct UnitState {
    pub parts_built: usize,
    pub partial: Option<Histogram>,
    pub parent: Option<Histogram>,
    /// For each query, its best split and the histogram to keep.
    pub answers: [(Option<Candidate>, Option<Histogram>); 2],
}

/// A unit's share of the shards of every page, and about how many nanoseconds that takes.
pub(super) struct Part {
    pub unit: usize,
    pub index: usize,
    pub cost: f64,
}

impl Workspace {
    /// Histograms that are kept may take `budget` bytes, and so may those of a pooled batch.
    pub fn new(routes: Routes, layout: &Layout, group: &Group, budget: usize) -> Self {
        Self {
            routes,
            counts: Vec::new(),
            passes: Vec::new(),
            kept: HashMap::new(),
            most_cells_kept: budget / size_of::<Sum>(),
            cost_of_keeping: match layout.cells() {
                // A histogram that is derived need not be sent.
                _ if !group.is_alone() => 0.0,
                ..=CACHED_CELLS => COST_OF_KEEPING.0,
                _ => COST_OF_KEEPING.1,
            },
            free: layout.blocks.iter().map(|_| Mutex::default()).collect(),
            workers: Vec::new(),
        }
    }
}

impl MemorySource<'_> {
    pub(super) fn release(&self, histograms: Vec<Option<Histogram>>) {
        histograms
            .into_iter()
            .zip(&self.space.free)
            .for_each(|(unused, free)| lock(free).extend(unused));
    }

    /// The rows of each block, unless building has to be pooled.
    pub(super) fn rows_at_hand(&self) -> Option<&[Rows]> {
        self.layout.resident_rows().filter(|_| self.group.is_alone())
    }

    /// The sampled rows of `node`, those of other workers included.
    pub(super) fn count(&self, node: u32) -> usize {
        match self.group.is_alone() {
            true => self.space.routes.count(node),
            false => self.space.counts[node as usize],
        }
    }

    /// Learns how many rows all the workers have in `nodes`.
    fn share_counts(&mut self, nodes: impl Iterator<Item = u32> + Clone) -> Result<()> {
        if self.group.is_alone() {
            return Ok(());
        }
        let Workspace { routes, counts, .. } = self.space;
        let mut totals = Vec::from_iter(nodes.clone().map(|node| routes.count(node)));
        self.group.reduce(&mut totals, usize::add)?;
        for (node, total) in nodes.zip(totals) {
            counts.resize(counts.len().max(node as usize + 1), 0);
            counts[node as usize] = total;
        }
        Ok(())
    }

    /// Adds a part's rows in one page to the cells to build for one output.
    pub(super) fn add_part(
        &self,
        unit: &Unit,
        part: &Part,
        (page, rows): (usize, &[Rows]),
        output: usize,
        tile: &mut Tile,
        cells: &mut [Sum],
    ) {
        let pairs = &self.pairs[output * self.store.rows()..];
        let mut segments =
            self.space.routes.segments(unit.node, page, [part.index, unit.parts], pairs);
        let block = (&self.layout.blocks[unit.block], &rows[unit.block]);
        let passes = self.space.passes[unit.block].as_deref().unwrap_or_default();
        histogram::add(self.cpu.level(), block, passes, &mut segments, tile, cells);
    }

    /// Builds a part of rows that are at hand. Whoever ends a unit's last part finishes the unit.
    fn run_part(
        &self,
        worker: &mut Worker,
        batch: &Batch,
        unit: &Unit,
        part: &Part,
        rows: &[Rows],
    ) {
        let (block, level) = (&self.layout.blocks[unit.block], self.cpu.level());
        let (free, keeps_own) = (&self.space.free[unit.block], self.keeps(batch, unit, 0));
        // The worker's own room is in its cache, but cannot be left with others.
        let mut lent = (keeps_own || unit.parts > 1).then(|| lock(free).pop().unwrap_or_default());
        let Worker { histogram, tile, ordering, .. } = worker;
        let histogram = lent.as_mut().unwrap_or(histogram);

        histogram.clear();
        histogram.reserve_exact((unit.sums.len() - 1) * block.cells + block.cells_to_build);
        for output in 0..unit.sums.len() {
            let start = histogram.len();
            histogram::extend_with_zeros(histogram, block.cells_to_build);
            self.add_part(unit, part, (0, rows), output, tile, &mut histogram[start..]);
            histogram::share_out(block, &mut histogram[start..]);
            histogram.truncate(start + block.cells);
        }

        let mut state = lock(&unit.state);
        state.parts_built += 1;
        if let Some(partial) = state.partial.take() {
            histogram::combine(level, histogram, &partial, Sum::add);
            lock(free).push(partial);
        }
        if state.parts_built < unit.parts {
            state.partial = lent;
            return;
        }
        self.answer(batch, unit, &mut state, histogram, ordering);
        state.answers[0].1 = lent.take_if(|_| keeps_own);
        lock(free).extend(lent);
    }

    /// Finds the best splits of a unit whose `histogram` has all its rows.
    pub(super) fn answer(
        &self,
        batch: &Batch,
        unit: &Unit,
        state: &mut UnitState,
        histogram: &mut [Sum],
        ordering: &mut categorical::Ordering,
    ) {
        let (block, level) = (&self.layout.blocks[unit.block], self.cpu.level());
        if block.is_sparse() {
            for (&sum, cells) in unit.sums.iter().zip(histogram.chunks_mut(block.cells)) {
                histogram::fill_skipped(level, block, sum, cells);
            }
        }
        state.answers[0].0 = unit.queries[0]
            .and_then(|index| self.best_split(batch, unit, index, histogram, ordering));
        if let Some(parent) = &mut state.parent {
            histogram::combine(level, parent, histogram, Sum::sub);
        }
        self.answer_sibling(batch, unit, state, ordering);
    }

    /// Searches what is left of the parent's histogram, once the unit's own has been taken from it.
    pub(super) fn answer_sibling(
        &self,
        batch: &Batch,
        unit: &Unit,
        state: &mut UnitState,
        ordering: &mut categorical::Ordering,
    ) {
        let mut rest = state.parent.take();
        if let (Some(index), Some(cells)) = (unit.queries[1], &rest) {
            let best = self.best_split(batch, unit, index, cells, ordering);
            state.answers[1] = (best, rest.take_if(|_| self.keeps(batch, unit, 1)));
        }
        lock(&self.space.free[unit.block]).extend(rest);
    }

    fn best_split(
        &self,
        batch: &Batch,
        unit: &Unit,
        index: usize,
        histogram: &[Sum],
        ordering: &mut categorical::Ordering,
    ) -> Option<Candidate> {
        let (block, cuts) = (&self.layout.blocks[unit.block], self.store.cuts());
        let query = (&batch.queries[index], &batch.bars[index]);
        block::best_split(self.cpu.level(), batch.rules, cuts, block, query, histogram, ordering)
    }

    fn search_batch(&mut self, rules: &Rules, queries: &[Query]) -> Result<Vec<Option<Candidate>>> {
        let mut units = self.plan_units(queries);
        let (cpu, parts) = self.plan_parts(&mut units);
        let bars = queries.iter().map(|_| block::SharedBar::default()).collect();
        let batch =
            Batch { rules, queries, bars, keepable_rows: self.plan_keeping(rules, queries) };
        let mut workers = std::mem::take(&mut self.space.workers);
        workers.resize_with(self.cpu.threads().max(workers.len()), Worker::default);
        match self.rows_at_hand() {
            Some(rows) => {
                cpu.for_each_with(&mut workers, &parts, |worker, part| match &units[part.unit] {
                    unit if self.is_listed(unit) => self.run_listed(worker, &batch, unit, rows),
                    unit => self.run_part(worker, &batch, unit, part, rows),
                })
            }
            None => self.run_pooled(cpu, &mut workers, &batch, &units, &parts),
        }?;
        self.space.workers = workers;

        let mut found: Vec<Option<Candidate>> = vec![None; queries.len()];
        for unit in units {
            let state = unit.state.into_inner().unwrap_or_else(PoisonError::into_inner);
            for (index, (best, histogram)) in unit.queries.into_iter().zip(state.answers) {
                let Some(index) = index else { continue };
                Candidate::keep_better(&mut found[index], best);
                if histogram.is_some() {
                    let blocks = self
                        .space
                        .kept
                        .entry(queries[index].node)
                        .or_insert_with(|| vec![None; self.space.free.len()]);
                    blocks[unit.block] = histogram;
                }
            }
        }
        for (query, _) in queries.iter().zip(&found).filter(|(_, best)| best.is_none()) {
            let unused = self.space.kept.remove(&query.node).unwrap_or_default();
            self.release(unused);
        }
        Ok(found)
    }
}

impl Source for MemorySource<'_> {
    fn features(&self) -> usize {
        self.store.cuts().len()
    }

    fn make_summable(&mut self) -> Result<bool> {
        make_summable(self.cpu, self.group, self.pairs, self.store.rows())
    }

    fn pairs(&self) -> Result<Cow<'_, [GradientPair]>> {
        Ok(Cow::Borrowed(self.pairs))
    }

    fn replace_pairs(&mut self, pairs: &[GradientPair]) -> Result<()> {
        self.pairs.copy_from_slice(pairs);
        Ok(())
    }

    fn start(&mut self, rows: RowSample, features: &FeatureSet) -> Result<PerOutput<Sum>> {
        std::mem::take(&mut self.space.kept).into_values().for_each(|unused| self.release(unused));
        let passes = self.layout.blocks.iter().map(|block| {
            let is_used = block.members.iter().any(|member| features.contains(member.feature));
            is_used.then(|| Pass::plan(block, features))
        });
        self.space.passes = passes.collect();

        let mut sums = self.space.routes.start(self.cpu, rows, self.weights, self.pairs)?;
        self.group.reduce(&mut sums, Sum::add)?;
        self.share_counts([0].into_iter()).map(|()| sums)
    }

    fn partition(&mut self, tree: &Tree, parents: &[u32]) -> Result<()> {
        self.space.routes.partition(self.cpu, self.store, tree, parents)?;
        let splits = parents.iter().filter_map(|&id| tree.nodes[id as usize].split.as_ref());
        self.share_counts(splits.flat_map(|split| split.children))
    }

    fn search(&mut self, rules: &Rules, mut queries: &[Query]) -> Result<Vec<Option<Candidate>>> {
        if self.rows_at_hand().is_some() {
            return self.search_batch(rules, queries);
        }
        // A pooled batch holds all its histograms at once. Siblings stay together.
        let mut found = Vec::with_capacity(queries.len());
        while !queries.is_empty() {
            let families = queries.chunk_by(|a, b| a.parent() == b.parent());
            let count = families.take(self.most_histograms() / 2).map(<[_]>::len).sum();
            found.extend(self.search_batch(rules, queries.split_off(..count).unwrap_or_default())?);
        }
        Ok(found)
    }

    fn add_leaves(&mut self, tree: &Tree) -> Result<()> {
        self.space.routes.add_leaves(self.cpu, self.store, tree, self.margins)
    }
}
