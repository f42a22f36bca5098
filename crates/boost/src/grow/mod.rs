//! Growing one tree.
//!
//! The grower decides which nodes to split and in what order. A [`Source`] holds the rows: it finds
//! the best split of each node in a batch, and divides rows between children.

mod constraint;
mod gain;
mod memory;
mod sample;
pub(crate) mod search;
mod sum;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::sync::Arc;

use constraint::Limits;
pub(crate) use constraint::check_constraints;
pub(crate) use gain::Regulariser;
pub(crate) use memory::{Layout, MemoryEngine, Routes};
pub(crate) use sample::{FeatureSet, RowSample};
pub(crate) use sum::{Scale, Sum};
use tensorwood_base::{Cpu, Result};

use crate::bin::Cuts;
use crate::random::Stream;
use crate::{Condition, GradientPair, GrowPolicy, Node, Params, Round, Split, Targets, Tree};

/// The margins that rows start from.
pub(crate) enum Start<'a> {
    /// One for each output, which every row shares.
    Intercept(&'a [f32]),
    Margins(Vec<f32>),
}

/// Grows the tree for the output with this number, and adds it to that output's margins.
pub(crate) type GrowOne<'a> = &'a (dyn Fn(&mut dyn Source, usize) -> Result<Tree> + Sync);

/// A binned training table on some device, with the margins and gradients of its rows. Those have a
/// run of rows for each output.
pub(crate) trait Engine: Send + Sync {
    fn cuts(&self) -> &Arc<[Cuts]>;

    fn margins(&self) -> Result<Cow<'_, [f32]>>;

    /// Sets the gradients to the objective's at the margins.
    fn differentiate(
        &mut self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets,
        round: &mut Round,
    ) -> Result<()>;

    fn set_pairs(&mut self, pairs: &[GradientPair]) -> Result<()>;

    /// Gives `grow` a source for each output, and returns the trees in the outputs' order.
    fn grow_each(&mut self, cpu: Cpu, grow: GrowOne) -> Result<Vec<Tree>>;
}

/// Rows with one output's gradients, which a tree is grown on.
pub(crate) trait Source {
    fn features(&self) -> usize;

    /// As [`sum::make_summable`]. It comes before [`start`](Self::start).
    fn make_summable(&mut self) -> Result<bool>;

    fn pairs(&self) -> Result<Cow<'_, [GradientPair]>>;

    /// Puts the sampled rows in the root of a new tree, and returns their sum.
    fn start(&mut self, rows: Option<RowSample>, features: &FeatureSet) -> Result<Sum>;

    /// Divides the rows of each of `parents` between its children.
    fn partition(&mut self, tree: &Tree, parents: &[u32]) -> Result<()>;

    /// The best split of each node, if it has one that is allowed. Siblings are adjacent.
    fn search(&mut self, rules: &Rules, nodes: &[Query]) -> Result<Vec<Option<Candidate>>>;

    /// Adds its leaf of the finished tree to the margin of every row, sampled or not.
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
}

impl<'a> Rules<'a> {
    /// `noise` is the gain below which a split is put down to rounding.
    pub fn new(params: &'a Params, noise: f64) -> Self {
        let min_gain = noise.max(f64::from(params.gamma).next_down());
        Self { params, regulariser: Regulariser::new(params), min_gain }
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
    pub sum: Sum,
    pub features: FeatureSet,
    /// Whether its children might be asked about in turn.
    pub may_have_grandchildren: bool,
    depth: u32,
    limits: Limits,
}

impl Query {
    pub fn parent(&self) -> Option<u32> {
        self.family.map(|family| family.parent)
    }

    pub fn regulariser(&self) -> Regulariser {
        self.limits.regulariser
    }
}

/// A node's parent and sibling.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Family {
    pub parent: u32,
    pub sibling: u32,
    pub sibling_sum: Sum,
}

/// A way to split a node.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub score: f64,
    pub feature: u32,
    pub condition: Condition,
    pub default_left: bool,
    pub left: Sum,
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

/// Grows the model's tree number `index`, for `output`.
pub(crate) fn grow(
    source: &mut dyn Source,
    rules: &Rules,
    index: usize,
    output: usize,
) -> Result<Tree> {
    let params = rules.params;
    let [by_row, by_tree, by_level, by_node] =
        [0, 1, 2, 3].map(|purpose| Stream::new(params.seed).fork(index as u64).fork(purpose));
    let features = FeatureSet::all(source.features()).sample(params.colsample_bytree, by_tree);
    let unlimited_if_zero = |limit| if limit == 0 { u32::MAX } else { limit };
    let max_depth = unlimited_if_zero(params.max_depth);
    let mut splits_left = unlimited_if_zero(params.max_leaves) - 1;
    let is_depthwise = params.grow_policy == GrowPolicy::Depthwise;

    let leaf = |sum: Sum, weight: f64| Node {
        split: None,
        value: weight as f32,
        cover: saturate(sum.hessian),
    };
    let mut levels: Vec<FeatureSet> = Vec::new();
    let mut ask = |node: u32, family, sum, depth: u32, limits: Limits| {
        (depth < max_depth && rules.regulariser.can_split(sum)).then(|| {
            if levels.len() == depth as usize {
                levels.push(features.sample(params.colsample_bylevel, by_level.fork(depth.into())));
            }
            let level = &levels[depth as usize];
            let features = limits
                .narrow(params, level.sample(params.colsample_bynode, by_node.fork(node.into())));
            Query {
                node,
                family,
                sum,
                features,
                may_have_grandchildren: depth + 1 < max_depth,
                depth,
                limits,
            }
        })
    };

    let total = source.start(RowSample::new(params.subsample, by_row), &features)?;
    let mut tree = Tree::new(output, vec![leaf(total, rules.regulariser.weight(total))]);
    let mut queries = Vec::from_iter(ask(0, None, total, 0, Limits::at_root(rules.regulariser)));
    let mut waiting = BinaryHeap::new();
    while splits_left > 0 && !(queries.is_empty() && waiting.is_empty()) {
        if !queries.is_empty() {
            let mut parents: Vec<u32> = queries.iter().filter_map(Query::parent).collect();
            parents.dedup();
            source.partition(&tree, &parents)?;
            let found = source.search(rules, &queries)?;
            waiting.extend(queries.drain(..).zip(found).filter_map(|(query, best)| {
                let best = best?;
                let gain = best.score - query.regulariser().leaf_score(query.sum);
                Some(Waiting { priority: if is_depthwise { 0.0 } else { gain }, gain, query, best })
            }));
        }
        let batch = if is_depthwise { splits_left as usize } else { 1 };
        for Waiting { gain, query, best, .. } in std::iter::from_fn(|| waiting.pop()).take(batch) {
            let children = [0, 1].map(|side| tree.nodes.len() as u32 + side);
            let sums = [best.left, query.sum - best.left];
            let weights = sums.map(|sum| query.regulariser().weight(sum));
            for (side, limits) in
                query.limits.below(params, best.feature, weights).into_iter().enumerate()
            {
                tree.nodes.push(leaf(sums[side], weights[side]));
                let family = Family {
                    parent: query.node,
                    sibling: children[1 - side],
                    sibling_sum: sums[1 - side],
                };
                queries.extend(ask(
                    children[side],
                    Some(family),
                    sums[side],
                    query.depth + 1,
                    limits,
                ));
            }
            let Candidate { feature, condition, default_left, .. } = best;
            let split = Split { feature, condition, default_left, children, gain: saturate(gain) };
            tree.nodes[query.node as usize].split = Some(split);
            splits_left -= 1;
        }
    }
    let leaves = tree.nodes.iter_mut().filter(|node| node.split.is_none());
    leaves.for_each(|leaf| leaf.value *= params.learning_rate());
    tree.nodes.shrink_to_fit();
    Ok(tree)
}

/// Statistics are stored as `f32`, which huge labels can overflow.
fn saturate(statistic: f64) -> f32 {
    (statistic as f32).clamp(f32::MIN, f32::MAX)
}
