//! One decision tree.

use std::borrow::Cow;
use std::sync::Arc;

use tensorwood_base::{Error, Result, bail};

/// A tree whose root is node 0. Ids are those of the model file, so pruned nodes may remain in it,
/// out of the root's reach.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The model output that its leaves add to; 0 if they are vectors.
    pub output: usize,
    /// Its nodes, by id.
    pub nodes: Vec<Node>,
    /// Empty, or for each node a value for every output, in place of [`Node::value`].
    pub vectors: Vec<f32>,
    /// What dropout has multiplied its leaves by. They include it.
    pub weight: f32,
}

/// A leaf or a branch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// How a branch divides its rows; a leaf has none.
    pub split: Option<Split>,
    /// What a leaf adds to the margin, learning rate included. For a branch, its weight before
    /// the learning rate.
    pub value: f32,
    /// The sum of the Hessians of its training rows.
    pub cover: f32,
}

/// The question that a branch asks.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// The column that it reads.
    pub feature: u32,
    /// Where a value goes.
    pub condition: Condition,
    /// Whether a missing value goes left.
    pub default_left: bool,
    /// The ids of the left and the right child.
    pub children: [u32; 2],
    /// How much it lowered the training loss.
    pub gain: f32,
}

/// Where a value that is not missing goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Condition {
    /// Left if it is less than this, which is never NaN.
    Below(f32),
    /// Right if, with its fraction cut off, it is one of these ascending codes, each below 2²⁴.
    /// Negative values go left.
    Among(Arc<[u32]>),
}

impl Tree {
    /// A tree whose leaves add to one output.
    pub fn new(output: usize, nodes: Vec<Node>) -> Self {
        Self { output, nodes, vectors: Vec::new(), weight: 1.0 }
    }

    /// Whether each leaf has a value for every output.
    pub fn is_vector(&self) -> bool {
        !self.vectors.is_empty()
    }

    /// The number of values that a node has.
    pub fn width(&self) -> usize {
        (self.vectors.len() / self.nodes.len()).max(1)
    }

    /// The values of a node, for the outputs from [`output`](Self::output) on.
    pub fn values(&self, id: usize) -> &[f32] {
        if self.is_vector() {
            &self.vectors[id * self.width()..][..self.width()]
        } else {
            std::slice::from_ref(&self.nodes[id].value)
        }
    }

    /// The tree as each of its outputs sees it.
    pub fn scalars(&self) -> impl Iterator<Item = Cow<'_, Self>> {
        (0..self.width()).map(|output| match self.is_vector() {
            true => Cow::Owned(self.with_values(output, |id| self.values(id)[output])),
            false => Cow::Borrowed(self),
        })
    }

    /// A tree with the same splits, whose node `id` adds `value(id)` to `output`.
    pub(crate) fn with_values(&self, output: usize, value: impl Fn(usize) -> f32) -> Self {
        let node = |(id, node): (usize, &Node)| Node { value: value(id), ..node.clone() };
        Self::new(output, self.nodes.iter().enumerate().map(node).collect())
    }

    /// Multiplies every leaf by `factor`.
    pub(crate) fn scale_leaves(&mut self, factor: f32) {
        let width = self.vectors.len() / self.nodes.len();
        for (id, leaf) in self.nodes.iter_mut().enumerate().filter(|(_, node)| node.split.is_none())
        {
            leaf.value *= factor;
            self.vectors[id * width..][..width].iter_mut().for_each(|value| *value *= factor);
        }
    }

    /// Checks that every leaf is finite.
    pub(crate) fn validate_leaves(&self) -> Result<()> {
        let is_suspect = |node: &Node| self.is_vector() || !node.value.is_finite();
        for (id, node) in self.nodes.iter().enumerate().filter(|(_, node)| is_suspect(node)) {
            let odd = self.values(id).iter().find(|value| !value.is_finite());
            if let Some(value) = odd.filter(|_| node.split.is_none()) {
                bail!("leaf {id} holds {value}");
            }
        }
        Ok(())
    }

    /// The id and split of every branch, whether or not rows can reach it. Whether a node is a leaf
    /// is as good as random, so they are found as bits, which beats asking on the way.
    pub(crate) fn branches(&self) -> impl Iterator<Item = (usize, &Split)> {
        self.nodes.chunks(64).zip((0..).step_by(64)).flat_map(|(nodes, first)| {
            let bit = |bits: u64, node: &Node| bits << 1 | u64::from(node.split.is_some());
            let mut bits = nodes.iter().rfold(0, bit);
            std::iter::from_fn(move || {
                let at = bits.trailing_zeros() as usize;
                bits &= bits.wrapping_sub(1);
                Some((first + at, nodes.get(at)?.split.as_ref()?))
            })
        })
    }

    /// How many category codes its splits list.
    pub(crate) fn listed_codes(&self) -> usize {
        let length = |(_, split): (_, &Split)| match &split.condition {
            Condition::Among(codes) => codes.len(),
            Condition::Below(_) => 0,
        };
        self.branches().map(length).sum()
    }

    /// The splits that rows can reach, level by level.
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        self.reached().0.into_iter().filter_map(|node| node.split.as_ref())
    }

    /// The most splits on the way to a leaf.
    pub fn depth(&self) -> usize {
        self.reached().1
    }

    /// The branches that rows can reach, level by level, and how many levels that is. As in
    /// [`ids_where`], every node is listed and only a branch is kept.
    pub(crate) fn reached(&self) -> (Vec<&Node>, usize) {
        let mut found = vec![&self.nodes[0]; self.nodes.len() / 2 + 1];
        let (mut level, mut depth) = (0..usize::from(found[0].split.is_some()), 0);
        while !level.is_empty() {
            let mut end = level.end;
            for at in level.clone() {
                let Some(split) = &found[at].split else { continue };
                for child in split.children {
                    found[end] = &self.nodes[child as usize];
                    end += usize::from(found[end].split.is_some());
                }
            }
            (level, depth) = (level.end..end, depth + 1);
        }
        found.truncate(level.end);
        (found, depth)
    }

    /// The leaf that a row of every column reaches.
    pub(crate) fn leaf_of(&self, row: &[f32]) -> &Node {
        let mut node = &self.nodes[0];
        while let Some(split) = &node.split {
            let value = row[split.feature as usize];
            let goes_right = match &split.condition {
                _ if value.is_nan() => !split.default_left,
                Condition::Below(threshold) => value >= *threshold,
                Condition::Among(codes) => {
                    value >= 0.0 && codes.binary_search(&(value as u32)).is_ok()
                }
            };
            node = &self.nodes[split.children[usize::from(goes_right)] as usize];
        }
        node
    }
}

/// Says that an error is about the model's tree `index`.
pub(crate) fn in_tree(index: usize) -> impl Fn(Error) -> Error {
    move |error| error.context(format_args!("tree {index}"))
}

/// Whether each code is above the one before. It does not stop early, so it vectorises.
pub(crate) fn ascends(codes: &[u32]) -> bool {
    codes.iter().zip(codes.iter().skip(1)).fold(true, |all, (one, next)| all & (one < next))
}

/// The ids below `count` that are `chosen`, ascending. Whether a node is a leaf is as good as
/// random, so listing the branches like this and then visiting them beats asking on the way.
pub(crate) fn ids_where(count: usize, chosen: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut ids, mut found) = (vec![0; count], 0);
    for id in 0..count {
        ids[found] = id;
        found += usize::from(chosen(id));
    }
    ids.truncate(found);
    ids
}

/// The columns that any of `trees` splits on, ascending.
pub(crate) fn used_features(trees: &[Tree]) -> Vec<u32> {
    let mut used: Vec<u32> =
        trees.iter().flat_map(Tree::splits).map(|split| split.feature).collect();
    used.sort_unstable();
    used.dedup();
    used
}
