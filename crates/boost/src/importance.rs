//! How much a model relies on each feature.

use std::collections::BTreeMap;
use std::str::FromStr;

use tensorwood_base::{Error, Result, bail};

use crate::Model;

/// A measure of a feature, taken over the splits on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Importance {
    /// Their number.
    Weight,
    /// Their mean gain.
    Gain,
    /// The mean of the sums of Hessians that they divide.
    Cover,
    /// Their total gain.
    TotalGain,
    /// The total of the sums of Hessians that they divide.
    TotalCover,
}

impl FromStr for Importance {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "weight" => Self::Weight,
            "gain" => Self::Gain,
            "cover" => Self::Cover,
            "total_gain" => Self::TotalGain,
            "total_cover" => Self::TotalCover,
            _ => bail!(
                "`importance_type` is weight, gain, cover, total_gain or total_cover, not `{name}`"
            ),
        })
    }
}

impl Model {
    /// The importance of each feature that some tree splits on, by its column.
    pub fn importance(&self, kind: Importance) -> BTreeMap<u32, f64> {
        let mut totals = BTreeMap::<u32, (f64, f64)>::new();
        for tree in &self.trees {
            // From the root, since pruned nodes stay in the list.
            let mut pending = vec![0];
            while let Some(id) = pending.pop() {
                let node = &tree.nodes[id as usize];
                let Some(split) = &node.split else { continue };
                let (total, count) = totals.entry(split.feature).or_default();
                *count += 1.0;
                *total += f64::from(match kind {
                    Importance::Weight => 1.0,
                    Importance::Gain | Importance::TotalGain => split.gain,
                    Importance::Cover | Importance::TotalCover => node.cover,
                });
                pending.extend(split.children);
            }
        }
        let is_mean = matches!(kind, Importance::Gain | Importance::Cover);
        let score = |(total, count)| if is_mean { total / count } else { total };
        totals.into_iter().map(|(feature, sums)| (feature, score(sums))).collect()
    }

    /// Every column's share of the total [`importance`](Self::importance): all zeros if there are
    /// no splits.
    pub fn importance_shares(&self, kind: Importance) -> Vec<f32> {
        let scores = self.importance(kind);
        let total = scores.values().sum::<f64>().max(f64::MIN_POSITIVE);
        let mut shares = vec![0.0; self.schema.columns];
        for (feature, score) in scores {
            shares[feature as usize] = (score / total) as f32;
        }
        shares
    }
}
