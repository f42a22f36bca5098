//! Choosing the rows and columns that a tree may use.

use std::sync::Arc;

use crate::random::Stream;

/// The columns that a tree, a level or a node may split on.
#[derive(Clone, Debug)]
pub(crate) struct FeatureSet {
    features: usize,
    /// None for all of them.
    chosen: Option<Arc<[bool]>>,
}

impl FeatureSet {
    pub fn all(features: usize) -> Self {
        Self { features, chosen: None }
    }

    #[inline]
    pub fn contains(&self, feature: u32) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen[feature as usize])
    }

    /// A flag for each column; none if all are in the set.
    pub fn flags(&self) -> Option<&Arc<[bool]>> {
        self.chosen.as_ref()
    }

    /// Those of this set that are among `allowed`.
    pub fn among(&self, allowed: impl Iterator<Item = u32>) -> Self {
        let mut chosen = vec![false; self.features];
        allowed.for_each(|feature| chosen[feature as usize] = self.contains(feature));
        Self { features: self.features, chosen: Some(chosen.into()) }
    }

    /// The given share of this set, rounded down, but at least one.
    pub fn sample(&self, share: f32, random: Stream) -> Self {
        if share >= 1.0 {
            return self.clone();
        }
        let mut left: Vec<u32> = (0..self.features as u32).filter(|&f| self.contains(f)).collect();
        let count = ((share * left.len() as f32) as usize).max(1).min(left.len());
        let mut chosen = vec![false; self.features];
        for draw in 0..count {
            chosen[left.swap_remove(random.below(draw as u64, left.len())) as usize] = true;
        }
        Self { features: self.features, chosen: Some(chosen.into()) }
    }
}

/// The rows that a tree learns from.
#[derive(Clone, Copy, Debug, bytemuck::Zeroable)]
pub(crate) struct RowSample {
    pub random: Stream,
    pub limit: u64,
}

impl RowSample {
    /// None if `share` takes every row.
    pub fn new(share: f32, random: Stream) -> Option<Self> {
        (share < 1.0).then(|| Self { random, limit: (f64::from(share) * u64::MAX as f64) as u64 })
    }

    /// `ordinal` counts only rows that have weight, so that the others change nothing.
    #[inline(always)]
    pub fn contains(self, ordinal: usize) -> bool {
        self.random.at(ordinal as u64) < self.limit
    }
}
