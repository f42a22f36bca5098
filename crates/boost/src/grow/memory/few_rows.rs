//! Searching a node that has far fewer rows than its columns have categories.
//!
//! Its histogram would be nearly all zeros, so only the bins that its rows reach are listed. Empty
//! categories tie, and the search takes those with the lowest or the highest codes first. A few of
//! each are listed too, and so it finds the very split that it would in the whole histogram.

use std::ops::Range;

use tensorwood_base::{dispatch, lock};

use super::arranged::Rows;
use super::histogram::Segment;
use super::layout::Lanes;
use super::source::{Batch, MemorySource, Unit, Worker};
use crate::Condition;
use crate::bin::{Bin, Cuts};
use crate::grow::Sum;
use crate::grow::search::{Search, categorical};

/// Some bins of one column, with their sums.
#[derive(Default)]
pub(super) struct Listing {
    /// A bit for each of the column's bins, and for each word how many are set in earlier ones.
    marks: Vec<u64>,
    before: Vec<u32>,
    /// Those that are marked, ascending.
    bins: Vec<u32>,
    cells: Vec<Sum>,
    /// The bin and the sum of each row.
    entries: Vec<(u32, Sum)>,
}

impl Listing {
    fn read<'a, B: Bin>(
        &mut self,
        bytes: &[u8],
        [lane, stride]: [usize; 2],
        segments: impl Iterator<Item = Segment<'a>>,
    ) {
        let bins: &[B] = bytemuck::cast_slice(bytes);
        self.entries.clear();
        for Segment { first_row, pairs, rows, .. } in segments {
            self.entries.extend(rows.iter().map(|&row| {
                let bin = bins[(first_row + usize::from(row)) * stride + lane];
                (bin.index() as u32, pairs[usize::from(row)].into())
            }));
        }
    }

    /// Lists the bins of the rows that were read, and `spare` others from each end of `categories`.
    #[inline(always)]
    fn add_up(&mut self, height: u32, categories: Range<u32>, spare: usize) {
        let Self { marks, before, bins, cells, entries } = self;
        marks.clear();
        marks.resize(height.div_ceil(64) as usize, 0);
        let mut mark = |bin: &u32| {
            let (word, bit) = (&mut marks[*bin as usize / 64], 1 << (bin % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        };
        entries.iter().for_each(|(bin, _)| _ = mark(bin));
        categories.clone().filter(&mut mark).take(spare).for_each(drop);
        categories.rev().filter(&mut mark).take(spare).for_each(drop);

        bins.clear();
        before.clear();
        for (&(mut word), first) in marks.iter().zip((0..).step_by(64)) {
            before.push(bins.len() as u32);
            while word != 0 {
                bins.push(first + word.trailing_zeros());
                word &= word - 1;
            }
        }
        cells.clear();
        cells.resize(bins.len(), Sum::ZERO);
        for &(bin, sum) in &*entries {
            let (word, lower) = (bin as usize / 64, (1 << (bin % 64)) - 1);
            cells[(before[word] + (marks[word] & lower).count_ones()) as usize] += sum;
        }
    }
}

impl MemorySource<'_> {
    /// Answers a unit of one output, in a block that [has many categories](super::layout::Block).
    pub(super) fn run_listed(
        &self,
        worker: &mut Worker,
        batch: &Batch,
        unit: &Unit,
        rows: &[Rows],
    ) {
        let (Some(Lanes { lanes, width, stride }), Rows::Dense(bytes)) =
            (&self.layout.blocks[unit.block].lanes, &rows[unit.block])
        else {
            unreachable!("such a block is dense")
        };
        let (Worker { listing, ordering, .. }, mut state) = (worker, lock(&unit.state));
        let params = batch.rules.params;
        let spare = params.max_cat_threshold.max(params.max_cat_to_onehot) as usize;
        let query = unit.queries[0].map(|index| &batch.queries[index]);
        let mut search = query.map(|query| Search::new(batch.rules, query));
        for (place, lane) in lanes.iter().enumerate() {
            let (member, first) = (lane.members[0], u32::from(lane.members[0].has_missing));
            let Cuts::Categories { count } = self.store.cuts()[member.feature as usize] else {
                unreachable!("it has only categories")
            };
            let is_offered = query.is_some_and(|query| query.features.contains(member.feature));
            if !is_offered && state.parent.is_none() {
                continue;
            }
            let segments = self.space.routes.segments(unit.node, 0, [0, 1], self.pairs);
            match width {
                2 => listing.read::<u16>(bytes, [place, *stride], segments),
                _ => listing.read::<u32>(bytes, [place, *stride], segments),
            }
            dispatch!(self.cpu.level(), _simd => listing.add_up(member.height, first..first + count, spare));
            let Listing { bins, cells, .. } = listing;
            if let Some(parent) = &mut state.parent {
                let parent = &mut parent[member.cells()];
                bins.iter().zip(&*cells).for_each(|(&bin, &cell)| parent[bin as usize] -= cell);
            }
            let Some(search) = search.as_mut().filter(|_| is_offered) else { continue };
            let [start, end] =
                [first, first + count].map(|at| bins.partition_point(|&bin| bin < at));
            categorical::search(
                self.cpu.level(),
                search,
                member.feature,
                &cells[start..end],
                ordering,
            );
            if let Some(best) = search.best.as_mut().filter(|best| best.feature == member.feature)
                && let Condition::Among(codes) = &mut best.condition
            {
                *codes = codes.iter().map(|&code| bins[start + code as usize] - first).collect();
            }
        }
        state.answers[0].0 = search.and_then(|search| search.best);
        self.answer_sibling(batch, unit, &mut state, ordering);
    }
}
