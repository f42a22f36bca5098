//! How much a model relies on each feature.

use std::collections::BTreeMap;
use std::str::FromStr;

use tensorwood_base::{Error, Result, bail, ensure, error, memory};

use crate::dump::Features;
use crate::{FeatureMap, Model, Node, Split, Tree};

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
    /// If the linear booster is asked for more than its weights, or they do not fit in memory.
    pub fn importance_shares(&self, kind: Option<Importance>) -> Result<Vec<f32>> {
        let columns = self.schema.columns;
        memory::check(columns, 12, format_args!("the importance of {columns} columns"))?;
        let scores: Vec<f64> = if self.linear.is_some() {
            self.feature_scores(kind, None, None)?.1.into_iter().map(f64::from).collect()
        } else {
            let used = self.importance(kind.unwrap_or(Importance::Gain));
            (0..columns as u32).map(|at| used.get(&at).map_or(0.0, |&s| s)).collect()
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

fn measure<'a>(
    trees: impl IntoIterator<Item = &'a Tree> + Clone,
    kind: Importance,
) -> BTreeMap<u32, f64> {
    let (mut totals, mut orphans) = (Totals::default(), 0);
    for tree in trees.clone() {
        orphans += tree.nodes.len() as isize - 1;
        tree.branches().for_each(|(id, split)| {
            totals.add(kind, &tree.nodes[id], split);
            orphans -= 2;
        });
    }
    // Pruned nodes stay in the list, so it takes a walk from the root to leave them out.
    if orphans != 0 {
        totals = Totals::default();
        for node in trees.into_iter().flat_map(|tree| tree.reached().0) {
            node.split.iter().for_each(|split| totals.add(kind, node, split));
        }
    }
    let is_mean = matches!(kind, Importance::Gain | Importance::Cover);
    let used = (0..).zip(totals.first).filter(|&(_, [_, count])| count > 0.0).chain(totals.others);
    used.map(|(column, [sum, count])| (column, if is_mean { sum / count } else { sum })).collect()
}

/// For each column, a sum over its splits and their number.
#[derive(Default)]
struct Totals {
    /// Looking a column up would take longer than all the rest, so the first are in an array.
    first: Vec<[f64; 2]>,
    others: BTreeMap<u32, [f64; 2]>,
}

impl Totals {
    #[inline(always)]
    fn add(&mut self, kind: Importance, node: &Node, split: &Split) {
        let [sum, count] = match self.first.get_mut(split.feature as usize) {
            Some(known) => known,
            None => self.beyond_first(split.feature),
        };
        *count += 1.0;
        *sum += f64::from(match kind {
            Importance::Weight => 1.0,
            Importance::Gain | Importance::TotalGain => split.gain,
            Importance::Cover | Importance::TotalCover => node.cover,
        });
    }

    #[cold]
    fn beyond_first(&mut self, column: u32) -> &mut [f64; 2] {
        if column >= 1 << 14 {
            return self.others.entry(column).or_default();
        }
        self.first.resize(column as usize + 1, [0.0; 2]);
        &mut self.first[column as usize]
    }
}
