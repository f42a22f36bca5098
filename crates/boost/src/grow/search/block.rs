//! Finding the best split in a block's histogram.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::super::memory::layout::{Block, Member, QUAD};
use super::super::{Candidate, Query, Rules, Sum};
use super::categorical::{self, Ordering};
use super::numeric::{self, Screen};
use super::{Search, vector};
use crate::bin::Cuts;

/// The best gain that any block has found for a node, which lets other blocks skip what cannot
/// reach it. They skip nothing that could win, so the result does not depend on who is first.
#[derive(Default)]
pub(crate) struct SharedBar(AtomicU64);

pub(crate) fn best_split(
    level: Level,
    rules: &Rules,
    cuts: &[Cuts],
    block: &Block,
    (query, shared): (&Query, &SharedBar),
    histogram: &[Sum],
    ordering: &mut Ordering,
) -> Option<Candidate> {
    if query.sums.len() > 1 {
        return vector::best_split(level, rules, cuts, block, query, histogram);
    }
    // One side of any split lacks the skipped bin, so a column with too little elsewhere has none.
    let is_worth_searching = |member: &Member| {
        let elsewhere =
            || query.sums[0].hessian - histogram[(member.offset + member.skipped) as usize].hessian;
        query.features.contains(member.feature)
            && !(block.is_sparse() && (0.0..rules.regulariser.min_hessian).contains(&elsewhere()))
    };
    let (numeric, categorical) = block.members.split_at(block.numeric);
    dispatch!(level, simd => {
        let mut search = Search::new(rules, query);
        search.bar = search.bar.max(search.leaf_score + f64::from_bits(shared.0.load(Relaxed)));
        let screen = Screen::new(&search);
        for quad in numeric.chunks(QUAD) {
            let mut worthy = quad.iter().filter(|member| is_worth_searching(member));
            if let Some(tallest) = worthy.next() {
                let mut members = [tallest; QUAD];
                members[1..].iter_mut().zip(worthy).for_each(|(lane, member)| *lane = member);
                numeric::search(simd, &mut search, &screen, members, cuts, histogram);
            }
        }
        for member in categorical {
            if let Cuts::Categories { count } = cuts[member.feature as usize]
                && is_worth_searching(member)
            {
                let cells = &histogram[member.cells()][usize::from(member.has_missing)..][..count as usize];
                categorical::search(level, &mut search, member.feature, cells, ordering);
            }
        }
        // Numbers that are not negative are in the order of their bits.
        shared.0.fetch_max((search.bar - search.leaf_score).max(0.0).to_bits(), Relaxed);
        search.best
    })
}
