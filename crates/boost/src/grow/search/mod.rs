//! Finding a node's best split in its histogram.

pub(super) mod block;
pub(crate) mod categorical;
pub(crate) mod numeric;
pub(super) mod vector;

use super::{Candidate, PerOutput, Query, Regulariser, Rules, Sum};
use crate::Condition;

/// The search of one node, in progress. `regulariser` and `total` are its first output's.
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
        let (total, regulariser) = query.scalar();
        let leaf_score = query.leaf_score();
        Self { rules, regulariser, total, leaf_score, bar: leaf_score + rules.min_gain, best: None }
    }

    /// Keeps a split with this score if it is allowed and the best so far. `describe` gives its
    /// condition, whether missing values go left, and the sum on the left.
    #[inline(always)]
    pub fn offer<L: Into<PerOutput<Sum>>>(
        &mut self,
        score: f64,
        feature: u32,
        describe: impl FnOnce() -> (Condition, bool, L),
    ) {
        if score - self.leaf_score > self.rules.min_gain
            && Candidate::is_beaten_by(self.best.as_ref(), score, feature)
        {
            let (condition, default_left, left) = describe();
            self.bar = self.bar.max(score);
            self.best =
                Some(Candidate { score, feature, condition, default_left, left: left.into() });
        }
    }
}
