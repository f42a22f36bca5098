//! One decision tree.

/// A tree whose root is node 0. Ids are those of the model file, so pruned nodes may remain in it,
/// out of the root's reach.
#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The model output that its leaves add to.
    pub output: usize,
    /// Its nodes, by id.
    pub nodes: Vec<Node>,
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
    Among(Box<[u32]>),
}

impl Tree {
    /// The splits that rows can reach, parents first.
    pub fn splits(&self) -> impl Iterator<Item = &Split> {
        let mut stack = vec![0];
        std::iter::from_fn(move || {
            let split = std::iter::from_fn(|| stack.pop())
                .find_map(|id| self.nodes[id as usize].split.as_ref())?;
            stack.extend(split.children);
            Some(split)
        })
    }

    /// The most splits on the way to a leaf.
    pub fn depth(&self) -> usize {
        let (mut stack, mut deepest) = (vec![(0, 0)], 0);
        while let Some((id, depth)) = stack.pop() {
            deepest = deepest.max(depth);
            let children = self.nodes[id as usize].split.iter().flat_map(|split| split.children);
            stack.extend(children.map(|child| (child, depth + 1)));
        }
        deepest
    }
}

/// The columns that any of `trees` splits on, ascending.
pub(crate) fn used_features(trees: &[Tree]) -> Vec<u32> {
    let mut used: Vec<u32> =
        trees.iter().flat_map(Tree::splits).map(|split| split.feature).collect();
    used.sort_unstable();
    used.dedup();
    used
}
