//! Approximate SHAP values, by Saabas's method: each split on a row's path is credited with the
//! change that it makes in the expected leaf.

use std::ops::Range;

use tensorwood_base::{Cpu, Result};
use tensorwood_table::View;

use super::compile::by_cover;
use crate::Tree;
use crate::predict::Leaves;
use crate::tree::in_tree;

/// The way from a node up to its parent.
#[derive(Clone, Copy, Debug, Default)]
struct Link {
    parent: u32,
    /// The column that the parent splits on.
    feature: u32,
    /// The node's expected leaf, less its parent's.
    change: f32,
}

/// What one tree adds to one output.
#[derive(Debug)]
struct Part {
    output: usize,
    /// By the id of their node.
    links: Vec<Link>,
    /// The expected leaf of the whole tree.
    mean: f64,
}

/// A model's trees, laid out for climbing from a leaf to the root.
#[derive(Debug)]
pub(crate) struct Climber {
    /// For each tree, a part for each of its outputs.
    parts: Vec<Vec<Part>>,
    outputs: usize,
}

impl Climber {
    /// Fails if a cover is negative or not finite.
    pub fn new(trees: &[Tree], outputs: usize) -> Result<Self> {
        let parts = trees.iter().enumerate().map(|(index, tree)| {
            let parts: Result<_> = tree.scalars().map(|tree| Part::new(&tree)).collect();
            parts.map_err(in_tree(index))
        });
        Ok(Self { parts: parts.collect::<Result<_>>()?, outputs })
    }

    /// For each output, what the `chosen` trees are expected to add to a margin.
    pub fn means(&self, chosen: Range<usize>) -> Vec<f64> {
        let mut means = vec![0.0; self.outputs];
        self.parts[chosen].iter().flatten().for_each(|part| means[part.output] += part.mean);
        means
    }

    /// As [`credit`](super::credit). `leaves` must be of the same trees.
    pub fn credit(
        &self,
        cpu: Cpu,
        leaves: &Leaves,
        chosen: Range<usize>,
        view: &View,
        values: &mut [f32],
    ) -> Result<()> {
        let per_output = view.columns() + 1;
        let per_row = self.outputs * per_output;
        // Climbing is slower than finding a leaf, so it pays to share less work.
        leaves.for_each_block(cpu.for_many_jobs(), chosen.clone(), view, values, |ids, values| {
            for tree in chosen.clone() {
                for Part { output, links, .. } in &self.parts[tree] {
                    let ids = ids[tree..].iter().step_by(self.parts.len());
                    for (row, &id) in values.chunks_exact_mut(per_row).zip(ids) {
                        let (values, mut id) = (&mut row[output * per_output..], id as u32);
                        while id != 0 {
                            let link = links[id as usize];
                            values[link.feature as usize] += link.change;
                            id = link.parent;
                        }
                    }
                }
            }
        })
    }
}

impl Part {
    fn new(tree: &Tree) -> Result<Self> {
        let (mut branches, mut pending) = (Vec::new(), vec![0]);
        while let Some(id) = pending.pop() {
            if let Some(split) = &tree.nodes[id as usize].split {
                branches.push((id, split));
                pending.extend(split.children);
            }
        }
        let mut means: Vec<f64> = tree.nodes.iter().map(|node| node.value.into()).collect();
        let mut links = vec![Link::default(); tree.nodes.len()];
        for (parent, split) in branches.into_iter().rev() {
            let (children, share) = by_cover(tree, split)?;
            let [light, heavy] = children.map(|child| means[child as usize]);
            let mean = heavy + f64::from(share) * (light - heavy);
            means[parent as usize] = mean;
            for child in children.map(|child| child as usize) {
                let change = (means[child] - mean) as f32;
                links[child] = Link { parent, feature: split.feature, change };
            }
        }
        Ok(Self { output: tree.output, links, mean: means[0] })
    }
}
