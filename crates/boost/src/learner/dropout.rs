//! Dropout: a round fits what some earlier trees fitted, and then shares the work with them.

use std::ops::Range;

use super::Learner;
use crate::random::Stream;
use crate::{Params, SampleType, Tree};

impl Params {
    /// Whether rounds drop earlier trees.
    pub fn has_dropout(&self) -> bool {
        self.rate_drop > 0.0 || self.one_drop
    }
}

impl Learner {
    /// The trees that the next round leaves out, ascending. They depend only on the seed and the
    /// model, so a custom objective can be given the margins without them.
    pub(super) fn dropped_trees(&self) -> Vec<usize> {
        let (params, trees) = (self.params(), &self.model.trees);
        let random = Stream::new(!params.seed).fork(self.rounds() as u64);
        let [for_skip, for_one] = [0, 1].map(|index| random.fraction(index));
        if !params.has_dropout() || trees.is_empty() || for_skip < params.skip_drop.into() {
            return Vec::new();
        }
        let weight = |tree: &Tree| match params.sample_type {
            SampleType::Uniform => 1.0,
            SampleType::Weighted => f64::from(tree.weight),
        };
        let total: f64 = trees.iter().map(weight).sum();
        let rate = f64::from(params.rate_drop) * trees.len() as f64 / total;
        let is_dropped =
            |&index: &usize| random.fraction(2 + index as u64) < rate * weight(&trees[index]);
        let mut dropped: Vec<usize> = (0..trees.len()).filter(is_dropped).collect();
        if dropped.is_empty() && params.one_drop {
            let mut left = for_one * total;
            let chosen = trees.iter().position(|tree| {
                left -= weight(tree);
                left < 0.0
            });
            dropped.push(chosen.unwrap_or(trees.len() - 1));
        }
        dropped
    }

    /// Those of the `chosen` trees that the next round keeps; none if it drops nothing.
    pub(super) fn kept_trees(&self, chosen: Range<usize>) -> Option<Vec<Tree>> {
        let dropped = self.dropped_trees();
        let kept = chosen.filter(|index| dropped.binary_search(index).is_err());
        (!dropped.is_empty()).then(|| kept.map(|index| self.model.trees[index].clone()).collect())
    }
}
