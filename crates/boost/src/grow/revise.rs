//! Changing a finished tree: pruning it, and refreshing it on other gradients.

use tensorwood_base::Result;
use tensorwood_collective::Group;

use super::{Rules, Sum, cover, saturate};
use crate::{GradientPair, Tree};

/// The ids that the root leads to, each with its depth, children before their parents.
fn bottom_up(tree: &Tree) -> impl Iterator<Item = (usize, u32)> + use<> {
    let (mut found, mut next) = (vec![(0, 0)], 0);
    while let Some(&(id, depth)) = found.get(next) {
        let children = tree.nodes[id].split.iter().flat_map(|split| split.children);
        found.extend(children.map(|child| (child as usize, depth + 1)));
        next += 1;
    }
    found.into_iter().rev()
}

/// Turns into a leaf each branch of two leaves that gains less than `gamma`, or whose leaves are
/// deeper than `max_depth`. Its leaves stay in the list, out of reach. The tree must be scalar.
pub(crate) fn prune(tree: &mut Tree, rules: &Rules) {
    let params = rules.params;
    for (id, depth) in bottom_up(tree) {
        let Some(split) = &tree.nodes[id].split else { continue };
        let is_last =
            split.children.iter().all(|&child| tree.nodes[child as usize].split.is_none());
        if is_last && (split.gain < params.gamma || (1..=depth).contains(&params.max_depth)) {
            tree.nodes[id].split = None;
            tree.nodes[id].value *= rules.shrinkage() * tree.weight;
        }
    }
}

/// Takes a tree's covers, gains and weights from the rows that reach the given `leaves`. `pairs` is
/// summable, with a run of rows for each value that a node is to have.
pub(crate) fn refresh(
    group: &Group,
    tree: &mut Tree,
    rules: &Rules,
    leaves: &[f32],
    pairs: &[GradientPair],
    changes_leaves: bool,
) -> Result<()> {
    let (width, regulariser) = (pairs.len() / leaves.len(), rules.regulariser);
    let mut sums = vec![Sum::ZERO; tree.nodes.len() * width];
    for (output, run) in pairs.chunks(leaves.len()).enumerate() {
        for (&id, &pair) in leaves.iter().zip(run) {
            sums[id as u32 as usize * width + output] += pair.into();
        }
    }
    group.reduce(&mut sums, |a, b| a + b)?;
    tree.vectors.resize(if width > 1 { sums.len() } else { 0 }, 0.0);
    let mut scores = vec![0.0; tree.nodes.len()];
    for (id, _) in bottom_up(tree) {
        let (node, own) = (&mut tree.nodes[id], id * width..(id + 1) * width);
        for child in node.split.iter().flat_map(|split| split.children) {
            for output in 0..width {
                let part = sums[child as usize * width + output];
                sums[own.start + output] += part;
            }
        }
        node.cover = cover(&sums[own.clone()]);
        scores[id] = sums[own.clone()].iter().map(|&sum| regulariser.leaf_score(sum)).sum();
        let factor = match &mut node.split {
            Some(split) => {
                let [left, right] = split.children.map(|child| scores[child as usize]);
                split.gain = saturate(left + right - scores[id]);
                1.0
            }
            None if changes_leaves => rules.shrinkage() * tree.weight,
            None => continue,
        };
        node.value = 0.0;
        let values = if width > 1 {
            &mut tree.vectors[own.clone()]
        } else {
            std::slice::from_mut(&mut node.value)
        };
        for (value, &sum) in values.iter_mut().zip(&sums[own]) {
            *value = regulariser.weight(sum) as f32 * factor;
        }
    }
    Ok(())
}
