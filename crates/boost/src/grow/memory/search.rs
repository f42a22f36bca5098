//! Finding the best split in a block's histogram.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::super::{Candidate, Query, Rules, Sum};
use super::categorical::{self, Ordering};
use super::layout::{Block, Member, QUAD};
use super::numeric::{self, Screen};
use crate::Condition;
use crate::bin::Cuts;

/// The best score that any block has found for a node, which lets other blocks skip what cannot
/// reach it. They skip nothing that could win, so the result does not depend on who is first.
#[derive(Default)]
pub(super) struct SharedBar(AtomicU64);

/// The search of one node, in progress.
pub(super) struct Search<'a> {
    pub rules: &'a Rules,
    pub total: Sum,
    /// The score of the node as one leaf.
    leaf_score: f64,
    /// A split that scores less than this is of no interest.
    pub bar: f64,
    best: Option<Candidate>,
}

impl Search<'_> {
    /// Keeps a split with this score if it is allowed and the best so far. `describe` gives its
    /// condition, whether missing values go left, and the sum on the left.
    #[inline(always)]
    pub fn offer(
        &mut self,
        score: f64,
        feature: u32,
        describe: impl FnOnce() -> (Condition, bool, Sum),
    ) {
        let gain = score - self.leaf_score;
        if gain > self.rules.min_gain && Candidate::is_beaten_by(self.best.as_ref(), gain, feature)
        {
            let (condition, default_left, left) = describe();
            self.bar = self.bar.max(score);
            self.best = Some(Candidate { gain, feature, condition, default_left, left });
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
        let leaf_score = rules.regulariser.leaf_score(simd, query.sum);
        let bar = f64::from_bits(shared.0.load(Relaxed)).max(leaf_score + rules.min_gain);
        let mut search = Search { rules, total: query.sum, leaf_score, bar, best: None };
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
        shared.0.fetch_max(search.bar.to_bits(), Relaxed);
        search.best
    })
}
