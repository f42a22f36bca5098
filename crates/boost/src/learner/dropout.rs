//! Dropout: a round fits what some earlier trees fitted, and then shares the work with them.

use std::ops::Range;

use super::Learner;
use crate::random::Stream;
use crate::{NormalizeType, Params, ProcessType, SampleType, Tree};

impl Params {
    /// Whether rounds drop earlier trees.
    pub(crate) fn has_dropout(&self) -> bool {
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
        let is_grown = params.process_type == ProcessType::Grow;
        if !(params.has_dropout() && is_grown)
            || trees.is_empty()
            || for_skip < params.skip_drop.into()
        {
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

    /// Whether the next round's gradients might be taken without some trees. If not, they are taken
    /// at the cached [`margins`](Self::margins).
    pub fn leaves_trees_out(&self) -> bool {
        self.params().has_dropout() || self.is_about_to_revise()
    }

    /// Those of the `chosen` trees that the next round keeps; none if it leaves nothing out.
    pub(super) fn kept_trees(&self, chosen: Range<usize>) -> Option<Vec<Tree>> {
        if self.is_about_to_revise() {
            return Some(Vec::new());
        }
        let dropped = self.dropped_trees();
        let kept = chosen.filter(|index| dropped.binary_search(index).is_err());
        (!dropped.is_empty()).then(|| kept.map(|index| self.model.trees[index].clone()).collect())
    }

    /// Scales the `dropped` trees and the `new` ones, which have both fitted the same.
    pub(super) fn share_with_dropped(&mut self, dropped: &[usize], new: &mut [Tree]) {
        if dropped.is_empty() {
            return;
        }
        let equals = match self.params().normalize_type {
            NormalizeType::Tree => dropped.len() as f32,
            NormalizeType::Forest => 1.0,
        };
        let total = equals + self.params().learning_rate();
        let scale = |tree: &mut Tree, factor: f32| {
            tree.scale_leaves(factor);
            tree.weight *= factor;
        };
        dropped.iter().for_each(|&index| scale(&mut self.model.trees[index], equals / total));
        new.iter_mut().for_each(|tree| scale(tree, 1.0 / total));
    }
}
