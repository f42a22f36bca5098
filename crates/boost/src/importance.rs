//! How much a model relies on each feature.

use std::collections::BTreeMap;
use std::str::FromStr;

use tensorwood_base::{Error, Result, bail, ensure, error};

use crate::dump::Features;
use crate::{FeatureMap, Model, Tree};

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
        measure(&self.trees, kind)
    }

    /// Every column's share of the total [`importance`](Self::importance), which by default is the
    /// mean gain: all zeros if there are no splits. The linear booster gives each weight's share.
    ///
    /// # Errors
    ///
    /// If the linear booster is asked for more than its weights.
    pub fn importance_shares(&self, kind: Option<Importance>) -> Result<Vec<f32>> {
        let scores: Vec<f64> = if self.linear.is_some() {
            self.feature_scores(kind, None, None)?.1.into_iter().map(f64::from).collect()
        } else {
            let used = self.importance(kind.unwrap_or(Importance::Gain));
            (0..self.schema.columns as u32).map(|at| used.get(&at).map_or(0.0, |&s| s)).collect()
        };
        let total = Some(scores.iter().sum()).filter(|&total| total != 0.0).unwrap_or(1.0);
        Ok(scores.into_iter().map(|score| (score / total) as f32).collect())
    }

    /// Features' names, their scores and the shape of those, as XGBoost's `get_score` has them.
    ///
    /// Trees score the features that they split on: by [`Importance::Weight`] unless `kind` is
    /// given, and all of them unless some `trees` are listed. The linear booster gives its weights,
    /// with a row for each column if there are several outputs.
    ///
    /// # Errors
    ///
    /// If a tree does not exist, `map` is for another number of columns, or the linear booster is
    /// asked for more than its weights.
    pub fn feature_scores(
        &self,
        kind: Option<Importance>,
        map: Option<&FeatureMap>,
        trees: Option<&[usize]>,
    ) -> Result<(Vec<String>, Vec<f32>, Vec<usize>)> {
        let (kind, listed) = (kind.unwrap_or(Importance::Weight), trees.unwrap_or_default());
        let features = Features::new(self, map)?;
        let name = |column| features.name(column).into_owned();
        let tree = |&index: &usize| {
            let count = self.trees.len();
            self.trees.get(index).ok_or_else(|| error!("there is no tree {index} among {count}"))
        };
        let listed: Vec<_> = listed.iter().map(tree).collect::<Result<_>>()?;
        if let Some(weights) = &self.linear {
            ensure!(
                kind == Importance::Weight,
                "gblinear only has `weight` as a measure of importance, since it has no splits"
            );
            let (columns, outputs) = (self.schema.columns, self.outputs);
            let shape = if outputs == 1 { vec![columns] } else { vec![columns, outputs] };
            let names = (0..columns as u32).map(name).collect();
            return Ok((names, weights[..columns * outputs].to_vec(), shape));
        }
        let scores = if listed.is_empty() { self.importance(kind) } else { measure(listed, kind) };
        let names = scores.keys().copied().map(name).collect();
        Ok((names, scores.values().map(|&score| score as f32).collect(), vec![scores.len()]))
    }
}

fn measure<'a>(trees: impl IntoIterator<Item = &'a Tree>, kind: Importance) -> BTreeMap<u32, f64> {
    /// Looking a column up would take longer than all the rest, so the first ones are in an array.
    const MOST_DIRECT: u32 = 1 << 14;

    let (mut direct, mut totals) = (Vec::new(), BTreeMap::<u32, (f64, f64)>::new());
    for tree in trees {
        for node in tree.reached().0 {
            let Some(split) = &node.split else { continue };
            let column = split.feature as usize;
            if column >= direct.len() && split.feature < MOST_DIRECT {
                direct.resize(column + 1, (0.0, 0.0));
            }
            let (total, count) =
                direct.get_mut(column).unwrap_or_else(|| totals.entry(split.feature).or_default());
            *count += 1.0;
            *total += f64::from(match kind {
                Importance::Weight => 1.0,
                Importance::Gain | Importance::TotalGain => split.gain,
                Importance::Cover | Importance::TotalCover => node.cover,
            });
        }
    }
    let is_mean = matches!(kind, Importance::Gain | Importance::Cover);
    let score = |(total, count)| if is_mean { total / count } else { total };
    let used = (0..).zip(direct).filter(|&(_, (_, count))| count > 0.0);
    used.chain(totals).map(|(feature, sums)| (feature, score(sums))).collect()
}
