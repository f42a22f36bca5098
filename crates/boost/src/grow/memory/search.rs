//! Finding the best split in a block's histogram.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::super::{Candidate, Query, Regulariser, Rules, Sum};
use super::categorical::{self, Ordering};
use super::layout::{Block, Member, QUAD};
use super::numeric::{self, Screen};
use crate::Condition;
use crate::bin::Cuts;

/// The best gain that any block has found for a node, which lets other blocks skip what cannot
/// reach it. They skip nothing that could win, so the result does not depend on who is first.
#[derive(Default)]
pub(super) struct SharedBar(AtomicU64);

/// The search of one node, in progress.
pub(crate) struct Search<'a> {
    pub rules: &'a Rules<'a>,
    pub regulariser: Regulariser,
    pub total: Sum,
    /// The score of the node as one leaf.
    leaf_score: f64,
    /// A split that scores less than this is of no interest.
    pub bar: f64,
    pub best: Option<Candidate>,
}

impl<'a> Search<'a> {
    pub fn new(rules: &'a Rules, query: &Query) -> Self {
        let regulariser = query.regulariser();
        let leaf_score = regulariser.leaf_score(query.sum);
        Self {
            rules,
            regulariser,
            total: query.sum,
            leaf_score,
            bar: leaf_score + rules.min_gain,
            best: None,
        }
    }

    /// Keeps a split with this score if it is allowed and the best so far. `describe` gives its
    /// condition, whether missing values go left, and the sum on the left.
    #[inline(always)]
    pub fn offer(
        &mut self,
        score: f64,
        feature: u32,
        describe: impl FnOnce() -> (Condition, bool, Sum),
    ) {
        if score - self.leaf_score > self.rules.min_gain
            && Candidate::is_beaten_by(self.best.as_ref(), score, feature)
        {
            let (condition, default_left, left) = describe();
            self.bar = self.bar.max(score);
            self.best = Some(Candidate { score, feature, condition, default_left, left });
        }
    }
}

pub(super) fn best_split(
    level: Level,
    rules: &Rules,
    cuts: &[Cuts],
    block: &Block,
    (query, shared): (&Query, &SharedBar),
    histogram: &[Sum],
    ordering: &mut Ordering,
) -> Option<Candidate> {
    // One side of any split lacks the skipped bin, so a column with too little elsewhere has none.
    let is_worth_searching = |member: &Member| {
        let elsewhere =
            || query.sum.hessian - histogram[(member.offset + member.skipped) as usize].hessian;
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
                categorical::search(simd, &mut search, member.feature, cells, ordering);
            }
        }
        // Numbers that are not negative are in the order of their bits.
        shared.0.fetch_max((search.bar - search.leaf_score).max(0.0).to_bits(), Relaxed);
        search.best
    })
}
