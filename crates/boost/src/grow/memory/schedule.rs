//! Deciding how a batch of nodes is answered: which histograms are built, in how many parts, and
//! which are kept to subtract from.

use std::sync::Mutex;

use tensorwood_base::Cpu;

use super::source::{Batch, MemorySource, Part, Unit, UnitState};
use crate::grow::{Family, Query, Rules};

/// With many categories, a node that adds to under this share of the cells is
/// [listed](super::few_rows), and any other is kept.
const MOST_LISTED: f64 = 0.2;

impl MemorySource<'_> {
    /// How many nodes' histograms the budget has room for.
    pub(super) fn most_histograms(&self) -> usize {
        let cells = self.layout.cells() * (self.pairs.len() / self.store.rows());
        (self.space.most_cells_kept / cells.max(1)).max(4)
    }

    /// The units that answer `queries`. Of two siblings the smaller is built, if the parent's
    /// histogram is there to give the other.
    pub(super) fn plan_units<'q>(&mut self, queries: &'q [Query]) -> Vec<Unit<'q>> {
        let (mut units, mut first) = (Vec::new(), 0);

        for family in queries.chunk_by(|a, b| a.parent() == b.parent()) {
            let asked = first..first + family.len();
            first = asked.end;
            let query_of = |node| asked.clone().find(|&index| queries[index].node == node);
            let mut inherited =
                family[0].parent().and_then(|id| self.space.kept.remove(&id)).unwrap_or_default();
            let by_size =
                family[0].family.as_ref().map(|Family { sibling, sibling_sums, .. }| {
                    let mut pair =
                        [(family[0].node, &family[0].sums[..]), (*sibling, sibling_sums)];
                    pair.sort_by_key(|&(node, _)| self.count(node));
                    pair
                });
            for block in
                (0..self.space.passes.len()).filter(|&block| self.space.passes[block].is_some())
            {
                let mut add = |(node, sums), queries, parent| {
                    let state = Mutex::new(UnitState { parent, ..UnitState::default() });
                    units.push(Unit { block, node, sums, queries, parts: 1, state });
                };
                if let Some([small, large]) = by_size
                    && query_of(large.0).is_some()
                    && let Some(parent) = inherited.get_mut(block).and_then(Option::take)
                {
                    add(small, [query_of(small.0), query_of(large.0)], Some(parent));
                } else {
                    for (index, query) in asked.clone().zip(family) {
                        add((query.node, &query.sums), [Some(index), None], None);
                    }
                }
            }
            self.release(inherited);
        }
        units
    }

    /// Cuts units into parts small enough to balance the threads, dearest first.
    pub(super) fn plan_parts(&self, units: &mut [Unit]) -> (Cpu, Vec<Part>) {
        let costs = |unit: &Unit| {
            let block = &self.layout.blocks[unit.block];
            let building =
                self.space.routes.count(unit.node) as f64 * (2.0 + 0.6 * block.cells_per_row);
            if self.is_listed(unit) {
                // It is one part, as its cost is all counted as a part's own.
                return (0.0, 4.0 * building + 1000.0);
            }
            let outputs = unit.sums.len() as f64;
            (building * outputs, block.cells as f64 * 0.5 * outputs)
        };
        let costs: Vec<_> = units.iter().map(costs).collect();
        let total: f64 = costs.iter().map(|(building, per_part)| building + 2.0 * per_part).sum();
        let cpu = self.cpu.for_work(total as usize);
        let largest = if cpu.threads() == 1 { total } else { total / (6 * cpu.threads()) as f64 };
        let shards = self.space.routes.most_shards();
        let mut parts = Vec::with_capacity(units.len());
        for (index, (unit, (building, per_part))) in units.iter_mut().zip(costs).enumerate() {
            let count = ((building / largest.max(8.0 * per_part)) as usize + 1).min(shards);
            unit.parts = count;
            let cost = building / count as f64 + 2.0 * per_part;
            parts.extend((0..count).map(|k| Part { unit: index, index: k, cost }));
        }
        parts.sort_by(|a, b| b.cost.total_cmp(&a.cost));
        // A part that could not be cut small must start early.
        let is_uneven = parts.first().is_some_and(|dearest| dearest.cost > 1.5 * largest);
        (if is_uneven { cpu.in_turns() } else { cpu }, parts)
    }

    /// For each query, its rows if its histogram may be kept, and otherwise none.
    pub(super) fn plan_keeping(&self, rules: &Rules, queries: &[Query]) -> Vec<usize> {
        let rows = |query: &Query| {
            if query.may_have_grandchildren { self.count(query.node) } else { 0 }
        };
        let mut rows: Vec<_> = queries.iter().map(rows).collect();
        let mut largest_first: Vec<_> = (0..rows.len()).collect();
        largest_first.sort_by_key(|&index| !rows[index]);
        let room = (self.most_histograms())
            .min(rules.params.max_cached_hist_node as usize)
            .saturating_sub(self.space.kept.len());
        largest_first.iter().skip(room).for_each(|&index| rows[index] = 0);
        rows
    }

    /// Whether the histogram for one of a unit's two queries is worth keeping.
    pub(super) fn keeps(&self, batch: &Batch, unit: &Unit, which: usize) -> bool {
        let block = &self.layout.blocks[unit.block];
        unit.queries[which].is_some_and(|index| {
            let added = batch.keepable_rows[index] as f64 * block.cells_per_row;
            let cost = self.space.cost_of_keeping;
            let cost = if block.has_many_categories() { cost.min(MOST_LISTED) } else { cost };
            added > cost * block.cells as f64
        })
    }

    pub(super) fn is_listed(&self, unit: &Unit) -> bool {
        let block = &self.layout.blocks[unit.block];
        block.has_many_categories()
            && unit.sums.len() == 1
            && self.rows_at_hand().is_some()
            && self.count(unit.node) as f64 * block.cells_per_row
                <= MOST_LISTED * block.cells as f64
    }
}
