//! Growing one tree.
//!
//! The grower decides which nodes to split and in what order. A [`Source`] holds the rows: it finds
//! the best split of each node in a batch, and divides rows between children.

mod constraint;
mod exact;
mod gain;
mod memory;
pub(crate) mod revise;
mod sample;
pub(crate) mod search;
mod sum;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use constraint::Limits;
pub(crate) use constraint::check_constraints;
pub(crate) use exact::SortedColumns;
pub(crate) use gain::Regulariser;
pub(crate) use memory::{Layout, MemoryEngine, Routes};
pub(crate) use sample::{FeatureSet, RowSample, row_factors};
use smallvec::SmallVec;
pub(crate) use sum::{Scale, Sum, make_summable};
use tensorwood_base::{Cpu, Result};

use crate::bin::Cuts;
use crate::model::MOST_NODES;
use crate::random::Stream;
use crate::{Condition, GradientPair, GrowPolicy, Node, Params, Round, Split, Targets, Tree};

/// One value for each output that a tree serves.
pub(crate) type PerOutput<T> = SmallVec<[T; 1]>;

/// The margins that rows start from.
pub(crate) enum Start<'a> {
    /// One for each output, which every row shares.
    Intercept(&'a [f32]),
    Margins(Vec<f32>),
}

/// Grows a round's trees for the outputs from this number on.
pub(crate) type GrowSome<'a> = &'a (dyn Fn(&mut dyn Source, usize) -> Result<Vec<Tree>> + Sync);

/// A binned training table on some device, with the margins and gradients of its rows. Those have a
/// run of rows for each output.
pub(crate) trait Engine: Send + Sync {
    fn cuts(&self) -> &Arc<[Cuts]>;

    fn margins(&self) -> Result<Cow<'_, [f32]>>;

    fn set_margins(&mut self, margins: &[f32]) -> Result<()>;

    /// Sets the gradients to the objective's at the margins.
    fn differentiate(
        &mut self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets,
        round: &mut Round,
    ) -> Result<()>;

    fn all_pairs(&self) -> Result<Cow<'_, [GradientPair]>>;

    fn set_pairs(&mut self, pairs: &[GradientPair]) -> Result<()>;

    /// Gives `grow` a source for each run of `width` outputs, and returns the trees in the outputs'
    /// order.
    fn grow_each(&mut self, cpu: Cpu, width: usize, grow: GrowSome) -> Result<Vec<Tree>>;
}

/// Rows with the gradients that a tree is grown on: a run of rows for each output that it serves.
pub(crate) trait Source {
    fn features(&self) -> usize;

    /// As [`make_summable`], for each output. It comes before [`start`](Self::start).
    fn make_summable(&mut self) -> Result<bool>;

    fn pairs(&self) -> Result<Cow<'_, [GradientPair]>>;

    fn replace_pairs(&mut self, pairs: &[GradientPair]) -> Result<()>;

    /// Puts the sampled rows in the root of a new tree, and returns their sums.
    fn start(&mut self, rows: RowSample, features: &FeatureSet) -> Result<PerOutput<Sum>>;

    /// Divides the rows of each of `parents` between its children.
    fn partition(&mut self, tree: &Tree, parents: &[u32]) -> Result<()>;

    /// The best split of each node, if it has one that is allowed. Siblings are adjacent.
    fn search(&mut self, rules: &Rules, nodes: &[Query]) -> Result<Vec<Option<Candidate>>>;

    /// Adds its leaf of the finished tree to the margins of every row, sampled or not, if the
    /// source has margins.
    fn add_leaves(&mut self, tree: &Tree) -> Result<()>;
}

/// What makes a split good, and what makes it allowed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules<'a> {
    pub params: &'a Params,
    /// That of the root.
    pub regulariser: Regulariser,
    /// A split gains more than this.
    pub min_gain: f64,
    /// How likely each column is to be sampled.
    pub feature_weights: Option<&'a [f32]>,
}

impl<'a> Rules<'a> {
    pub fn new(params: &'a Params, min_gain: f64, feature_weights: Option<&'a [f32]>) -> Self {
        Self { params, regulariser: Regulariser::new(params), min_gain, feature_weights }
    }

    /// What a weight is multiplied by to become a leaf.
    pub fn shrinkage(&self) -> f32 {
        self.params.learning_rate() / self.params.num_parallel_tree as f32
    }

    /// 1 if predictions must rise with `feature`, −1 if they must fall, and otherwise 0.
    pub fn direction(&self, feature: u32) -> f64 {
        self.params.monotone_constraints.get(feature as usize).map_or(0.0, |&way| way.into())
    }
}

/// A node whose best split is wanted.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    pub node: u32,
    /// None for the root.
    pub family: Option<Family>,
    pub sums: PerOutput<Sum>,
    pub features: FeatureSet,
    /// Whether its children might be asked about in turn.
    pub may_have_grandchildren: bool,
    depth: u32,
    limits: Limits,
}

impl Query {
    pub fn parent(&self) -> Option<u32> {
        self.family.as_ref().map(|family| family.parent)
    }

    /// Each output's sum, with its regulariser.
    pub fn outputs(&self) -> impl Iterator<Item = (Sum, Regulariser)> {
        self.sums.iter().copied().zip(self.limits.regularisers.iter().copied())
    }

    /// The sum and the regulariser of a tree that serves one output.
    pub fn scalar(&self) -> (Sum, Regulariser) {
        (self.sums[0], self.limits.regularisers[0])
    }

    /// The score of the node as one leaf.
    pub fn leaf_score(&self) -> f64 {
        self.outputs().map(|(sum, regulariser)| regulariser.leaf_score(sum)).sum()
    }
}

/// A node's parent and sibling.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    pub parent: u32,
    pub sibling: u32,
    pub sibling_sums: PerOutput<Sum>,
}

/// A way to split a node.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub score: f64,
    pub feature: u32,
    pub condition: Condition,
    pub default_left: bool,
    pub left: PerOutput<Sum>,
}

impl Candidate {
    /// Ties go to the lower feature, so the winner does not depend on the order of the search.
    pub fn is_beaten_by(best: Option<&Self>, score: f64, feature: u32) -> bool {
        best.is_none_or(|best| {
            score > best.score || (score == best.score && feature < best.feature)
        })
    }

    /// Keeps the better of `best` and `other` in `best`.
    pub fn keep_better(best: &mut Option<Self>, other: Option<Self>) {
        if other
            .as_ref()
            .is_some_and(|other| Self::is_beaten_by(best.as_ref(), other.score, other.feature))
        {
            *best = other;
        }
    }
}

/// A leaf that is waiting to be split. The greatest is next.
struct Waiting {
    priority: f64,
    gain: f64,
    query: Query,
    best: Candidate,
}

impl Ord for Waiting {
    fn cmp(&self, other: &Self) -> Ordering {
        self.priority.total_cmp(&other.priority).then(other.query.node.cmp(&self.query.node))
    }
}

impl PartialOrd for Waiting {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Waiting {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Waiting {}

/// The random decisions about the model's tree number `index`: by row, tree, level and node.
pub(crate) fn streams(params: &Params, index: usize) -> [Stream; 4] {
    [0, 1, 2, 3].map(|purpose| Stream::new(params.seed).fork(index as u64).fork(purpose))
}

/// Grows the model's tree number `index`, for the outputs from `output` on.
pub(crate) fn grow(
    source: &mut dyn Source,
    rules: &Rules,
    rows: RowSample,
    index: usize,
    output: usize,
) -> Result<Tree> {
    let params = rules.params;
    let [_, by_tree, by_level, by_node] = streams(params, index);
    let sample = |set: &FeatureSet, share, random| set.sample(share, rules.feature_weights, random);
    let features = sample(&FeatureSet::all(source.features()), params.colsample_bytree, by_tree);
    let unlimited_if_zero = |limit| if limit == 0 { u32::MAX } else { limit };
    let max_depth = unlimited_if_zero(params.max_depth);
    let mut splits_left = unlimited_if_zero(params.max_leaves).min(MOST_NODES as u32 / 2) - 1;
    let is_depthwise = params.grow_policy == GrowPolicy::Depthwise;

    let mut levels: Vec<FeatureSet> = Vec::new();
    let mut ask = |node: u32, family, sums: PerOutput<Sum>, depth: u32, limits: Limits| {
        (depth < max_depth && rules.regulariser.can_split(&sums)).then(|| {
            if levels.len() == depth as usize {
                levels.push(sample(
                    &features,
                    params.colsample_bylevel,
                    by_level.fork(depth.into()),
                ));
            }
            let offered =
                sample(&levels[depth as usize], params.colsample_bynode, by_node.fork(node.into()));
            let (features, may_have_grandchildren) =
                (limits.narrow(params, offered), depth + 1 < max_depth);
            Query { node, family, sums, features, may_have_grandchildren, depth, limits }
        })
    };

    let totals = source.start(rows, &features)?;
    let mut tree = Tree::new(output, Vec::new());
    add_leaf(&mut tree, &totals, totals.iter().map(|&sum| rules.regulariser.weight(sum)));
    let limits = Limits::at_root(rules.regulariser, totals.len());
    let mut queries = Vec::from_iter(ask(0, None, totals, 0, limits));
    let mut waiting = BinaryHeap::new();
    while splits_left > 0 && !(queries.is_empty() && waiting.is_empty()) {
        if !queries.is_empty() {
            let mut parents: Vec<u32> = queries.iter().filter_map(Query::parent).collect();
            parents.dedup();
            source.partition(&tree, &parents)?;
            let found = source.search(rules, &queries)?;
            waiting.extend(queries.drain(..).zip(found).filter_map(|(query, best)| {
                let best = best?;
                let gain = best.score - query.leaf_score();
                Some(Waiting { priority: if is_depthwise { 0.0 } else { gain }, gain, query, best })
            }));
        }
        let batch = if is_depthwise { splits_left as usize } else { 1 };
        for Waiting { gain, query, best, .. } in std::iter::from_fn(|| waiting.pop()).take(batch) {
            let Candidate { feature, condition, default_left, left, .. } = best;
            let children = [0, 1].map(|side| tree.nodes.len() as u32 + side);
            let right = query.sums.iter().zip(&left).map(|(&all, &left)| all - left).collect();
            let direction = rules.direction(feature);
            let weigh = |((all, regulariser), &left): ((Sum, Regulariser), &Sum)| {
                regulariser.child_weights(left, all - left, direction)
            };
            let weights: PerOutput<[f64; 2]> = query.outputs().zip(&left).map(weigh).collect();
            let sums = [left, right];
            for (side, limits) in
                query.limits.below(params, feature, &weights).into_iter().enumerate()
            {
                add_leaf(&mut tree, &sums[side], weights.iter().map(|both| both[side]));
                let (sibling, sibling_sums) = (children[1 - side], sums[1 - side].clone());
                let family = Family { parent: query.node, sibling, sibling_sums };
                queries.extend(ask(
                    children[side],
                    Some(family),
                    sums[side].clone(),
                    query.depth + 1,
                    limits,
                ));
            }
            let split = Split { feature, condition, default_left, children, gain: saturate(gain) };
            tree.nodes[query.node as usize].split = Some(split);
            splits_left -= 1;
        }
    }
    tree.scale_leaves(rules.shrinkage());
    tree.nodes.shrink_to_fit();
    Ok(tree)
}

fn add_leaf(tree: &mut Tree, sums: &[Sum], weights: impl Iterator<Item = f64>) {
    let mut weights = weights.map(|weight| weight as f32);
    let value = if sums.len() == 1 { weights.next().unwrap_or_default() } else { 0.0 };
    tree.vectors.extend(weights);
    tree.nodes.push(Node { split: None, value, cover: cover(sums) });
}

fn cover(sums: &[Sum]) -> f32 {
    saturate(sums.iter().map(|sum| sum.hessian).sum())
}

/// Statistics are stored as `f32`, which huge labels can overflow.
fn saturate(statistic: f64) -> f32 {
    (statistic as f32).clamp(f32::MIN, f32::MAX)
}
