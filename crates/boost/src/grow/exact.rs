//! The source of rows for the exact method, which tries a split between every two of a node's values.
//!
//! Each column is sorted once. A tree starts from a copy, in which partitioning keeps each node's
//! entries together and in order.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use tensorwood_base::{Cpu, Result, dispatch, memory};
use tensorwood_collective::Group;

use super::gain::Sums;
use super::search::Search;
use super::search::numeric::Screen;
use super::{
    Candidate, FeatureSet, GrowSome, PerOutput, Query, RowSample, Rules, Source, Sum, make_summable,
};
use crate::columns::Values;
use crate::rank::sort_key;
use crate::{Condition, DefaultDirection, GradientPair, Tree};

#[derive(Clone, Copy, Default)]
struct Entry {
    value: f32,
    row: u32,
}

/// A training table whose columns are in ascending order, without missing values.
pub(crate) struct SortedColumns {
    rows: usize,
    columns: Vec<Column>,
    /// The rows that have weight.
    weighty: Vec<u32>,
    /// The sampled rows, as a column in which nothing is missing.
    members: Lists,
    /// For each row, whether the sample has it, and later whether its node's split sends it right.
    marks: Vec<bool>,
}

struct Column {
    sorted: Vec<Entry>,
    /// Empty unless the tree may use the column.
    lists: Lists,
}

/// Entries grouped by node.
#[derive(Default)]
struct Lists {
    entries: Vec<Entry>,
    /// Each node's part of `entries`, by id.
    nodes: Vec<Range<u32>>,
}

impl Lists {
    fn of(&self, node: u32) -> &[Entry] {
        self.nodes
            .get(node as usize)
            .map_or(&[], |span| &self.entries[span.start as usize..span.end as usize])
    }

    fn start(&mut self, entries: impl Iterator<Item = Entry>) {
        self.entries.clear();
        self.entries.extend(entries);
        self.nodes.clear();
        self.nodes.push(0..self.entries.len() as u32);
    }

    fn split(
        &mut self,
        node: u32,
        [left, right]: [u32; 2],
        goes_right: &[bool],
        spare: &mut Vec<Entry>,
    ) {
        let Some(span) = self.nodes.get(node as usize).filter(|span| !span.is_empty()).cloned()
        else {
            return;
        };
        let entries = &mut self.entries[span.start as usize..span.end as usize];
        spare.resize(entries.len().max(spare.len()), Entry::default());
        let mut rights = 0;
        for at in 0..entries.len() {
            let entry = entries[at];
            (entries[at - rights], spare[rights]) = (entry, entry);
            rights += usize::from(goes_right[entry.row as usize]);
        }
        let lefts = entries.len() - rights;
        entries[lefts..].copy_from_slice(&spare[..rights]);
        let middle = span.start + lefts as u32;
        self.nodes.resize(self.nodes.len().max(right as usize + 1), 0..0);
        (self.nodes[left as usize], self.nodes[right as usize]) =
            (span.start..middle, middle..span.end);
    }
}

impl SortedColumns {
    pub fn new(
        cpu: Cpu,
        columns: Vec<Values>,
        rows: usize,
        weights: Option<&[f32]>,
    ) -> Result<Self> {
        let entries: usize = columns.iter().map(|column| column.values.len()).sum();
        memory::check(
            entries + rows,
            2 * size_of::<Entry>(),
            "the `exact` method's sorted columns",
        )?;
        let has_weight = |row: u32| weights.is_none_or(|weights| weights[row as usize] > 0.0);
        let columns = cpu.map(columns, |column| {
            let entries = column.entries().filter(|&(row, _)| has_weight(row));
            let mut sorted: Vec<_> = entries.map(|(row, value)| Entry { value, row }).collect();
            sorted.sort_unstable_by_key(|entry| {
                u64::from(sort_key(entry.value)) << 32 | u64::from(entry.row)
            });
            Column { sorted, lists: Lists::default() }
        })?;
        let weighty = (0..rows as u32).filter(|&row| has_weight(row)).collect();
        Ok(Self { rows, columns, weighty, members: Lists::default(), marks: vec![false; rows] })
    }

    /// Gives `grow` a source for each run of `pairs`, and returns the trees in that order.
    pub fn grow_each(
        &mut self,
        cpu: Cpu,
        pairs: &mut [GradientPair],
        grow: GrowSome,
    ) -> Result<Vec<Tree>> {
        let mut trees = Vec::new();
        for (output, pairs) in pairs.chunks_mut(self.rows).enumerate() {
            trees.extend(grow(&mut ExactSource { cpu, table: self, pairs }, output)?);
        }
        Ok(trees)
    }
}

struct ExactSource<'a> {
    cpu: Cpu,
    table: &'a mut SortedColumns,
    pairs: &'a mut [GradientPair],
}

impl ExactSource<'_> {
    /// The threads that pay for a pass over the entries of `nodes`.
    fn cpu_for(&self, nodes: impl Iterator<Item = u32>) -> Cpu {
        let rows: usize = nodes.map(|node| self.table.members.of(node).len()).sum();
        self.cpu.for_work(rows * self.table.columns.len())
    }

    /// Columns in one task.
    fn share(&self) -> usize {
        self.table.columns.len().div_ceil(16 * self.cpu.threads())
    }
}

impl Source for ExactSource<'_> {
    fn features(&self) -> usize {
        self.table.columns.len()
    }

    fn make_summable(&mut self) -> Result<bool> {
        make_summable(self.cpu, Group::alone(), self.pairs, self.table.rows)
    }

    fn pairs(&self) -> Result<Cow<'_, [GradientPair]>> {
        Ok(Cow::Borrowed(self.pairs))
    }

    fn replace_pairs(&mut self, pairs: &[GradientPair]) -> Result<()> {
        self.pairs.copy_from_slice(pairs);
        Ok(())
    }

    fn start(&mut self, sample: RowSample, features: &FeatureSet) -> Result<PerOutput<Sum>> {
        let (share, SortedColumns { columns, weighty, members, marks, .. }) =
            (self.share(), &mut *self.table);
        for (ordinal, &row) in weighty.iter().enumerate() {
            marks[row as usize] = match sample {
                RowSample::NotZero => self.pairs[row as usize] != GradientPair::default(),
                _ => sample.contains(ordinal),
            };
        }
        let is_sampled = |entry: &Entry| marks[entry.row as usize];
        members.start(weighty.iter().map(|&row| Entry { value: 0.0, row }).filter(is_sampled));
        let cpu = self.cpu.for_work(weighty.len() * columns.len());
        cpu.for_each(columns.chunks_mut(share).zip((0..).step_by(share)), |(columns, first)| {
            for (Column { sorted, lists }, feature) in columns.iter_mut().zip(first..) {
                let entries = sorted[..if features.contains(feature) { sorted.len() } else { 0 }]
                    .iter()
                    .copied();
                match sample {
                    RowSample::All => lists.start(entries),
                    _ => lists.start(entries.filter(is_sampled)),
                }
            }
        })?;
        Ok(sum(members.of(0), self.pairs).into())
    }

    fn partition(&mut self, tree: &Tree, parents: &[u32]) -> Result<()> {
        let (cpu, share) = (self.cpu_for(parents.iter().copied()), self.share());
        let SortedColumns { columns, members, marks, .. } = &mut *self.table;
        let splits =
            || parents.iter().filter_map(|&id| Some((id, tree.nodes[id as usize].split.as_ref()?)));
        let mut spares = vec![Vec::new(); cpu.threads()];
        for (node, split) in splits() {
            let Condition::Below(threshold) = split.condition else {
                unreachable!("the exact method has no categories")
            };
            members
                .of(node)
                .iter()
                .for_each(|entry| marks[entry.row as usize] = !split.default_left);
            for entry in columns[split.feature as usize].lists.of(node) {
                marks[entry.row as usize] = entry.value >= threshold;
            }
            members.split(node, split.children, marks, &mut spares[0]);
        }
        cpu.for_each_with(&mut spares, columns.chunks_mut(share), |spare, columns| {
            for column in columns {
                splits().for_each(|(node, split)| {
                    column.lists.split(node, split.children, marks, spare)
                });
            }
        })
    }

    fn search(&mut self, rules: &Rules, queries: &[Query]) -> Result<Vec<Option<Candidate>>> {
        let (cpu, share) = (self.cpu_for(queries.iter().map(|query| query.node)), self.share());
        let start = |_| queries.iter().map(|query| Search::new(rules, query)).collect::<Vec<_>>();
        let mut searches: Vec<_> = (0..cpu.threads()).map(start).collect();
        let (table, pairs) = (&*self.table, &*self.pairs);
        cpu.for_each_with(&mut searches, table.columns.chunks(share).zip((0..).step_by(share)), |searches, (columns, first)| {
            for (column, feature) in columns.iter().zip(first..) {
                for (search, query) in searches.iter_mut().zip(queries) {
                    let entries = column.lists.of(query.node);
                    if !entries.is_empty() && query.features.contains(feature) {
                        let has_missing = entries.len() < table.members.of(query.node).len();
                        dispatch!(cpu.level(), simd => search_column(simd, search, feature, entries, has_missing, pairs));
                    }
                }
            }
        })?;
        let mut found = vec![None; queries.len()];
        for searches in searches {
            found
                .iter_mut()
                .zip(searches)
                .for_each(|(best, search)| Candidate::keep_better(best, search.best));
        }
        Ok(found)
    }

    fn add_leaves(&mut self, _: &Tree) -> Result<()> {
        Ok(())
    }
}

fn sum(entries: &[Entry], pairs: &[GradientPair]) -> Sum {
    entries.iter().map(|entry| Sum::from(pairs[entry.row as usize])).sum()
}

/// Offers `search` the best splits of one column's `entries`. Of equals, it has XGBoost's: missing
/// values go right if they can, and then the threshold is the furthest from them.
#[inline(always)]
fn search_column<S: Simd>(
    simd: S,
    search: &mut Search,
    feature: u32,
    entries: &[Entry],
    has_missing: bool,
    pairs: &[GradientPair],
) {
    let allowed = search.rules.params.default_direction;
    if allowed == DefaultDirection::Right || (allowed == DefaultDirection::Learn && has_missing) {
        scan::<S, false>(simd, search, feature, entries, pairs);
    }
    if allowed != DefaultDirection::Right {
        scan::<S, true>(simd, search, feature, entries, pairs);
    }
}

/// Moves `entries` one by one to the side that missing values do not go to.
#[inline(always)]
fn scan<S: Simd, const DEFAULT_LEFT: bool>(
    simd: S,
    search: &mut Search,
    feature: u32,
    entries: &[Entry],
    pairs: &[GradientPair],
) {
    let (screen, total) = (Screen::new(search), Sums::new(simd, [search.total; 4]));
    let direction = f64x4::splat(simd, search.rules.direction(feature));
    let entry = |moved: usize| {
        entries.get(if DEFAULT_LEFT { entries.len().wrapping_sub(moved + 1) } else { moved })
    };
    let (mut running, mut needed) = (Sum::ZERO, screen.needed(search.bar));
    for first in (0..entries.len()).step_by(4) {
        let mut sums = [Sum::ZERO; 4];
        for (lane, sum) in sums.iter_mut().enumerate() {
            running +=
                entry(first + lane).map_or(Sum::ZERO, |entry| pairs[entry.row as usize].into());
            *sum = running;
        }
        let moved = Sums::new(simd, sums);
        let left = if DEFAULT_LEFT { total.minus(moved) } else { moved };
        if !screen.excess(simd, left, needed).simd_ge(0.0).any_true() {
            continue;
        }
        let scores = search.regulariser.split_scores(simd, left, total.minus(left), direction);
        for lane in 0..4 {
            let Some(last) = entry(first + lane) else { break };
            let next = entry(first + lane + 1).map(|next| next.value);
            let threshold = match next {
                Some(next) if next == last.value => continue,
                Some(next) => halfway(last.value.min(next), last.value.max(next)),
                // This parts missing values from all others, whatever those may be in future.
                None if DEFAULT_LEFT => f32::NEG_INFINITY,
                None if last.value < f32::INFINITY => f32::INFINITY,
                None => continue,
            };
            let left = Sum { gradient: left.gradient[lane], hessian: left.hessian[lane] };
            search
                .offer(scores[lane], feature, || (Condition::Below(threshold), DEFAULT_LEFT, left));
        }
        needed = screen.needed(search.bar);
    }
}

/// A threshold above `low`, and not above `high`.
fn halfway(low: f32, high: f32) -> f32 {
    let middle = low.midpoint(high);
    if middle > low { middle } else { high }
}
