//! One tree, as an array for each property of its nodes.

use tensorwood_base::{Result, ensure, error};

use super::value::{Field, Value};
use crate::{Condition, Node, Split, Tree};

/// The children of a leaf.
const NO_CHILD: i32 = -1;

/// The parent of the root, and the column of a pruned node.
const NONE: i32 = i32::MAX;

/// The tree must be valid.
pub(super) fn write(tree: &Tree, id: usize, columns: usize) -> Value<'static> {
    let count = tree.nodes.len();
    let floats = || vec![0.0_f32; count];
    let (mut conditions, mut gains) = (floats(), floats());
    let (mut lefts, mut rights) = (vec![NO_CHILD; count], vec![NO_CHILD; count]);
    let (mut parents, mut features) = (vec![NONE; count], vec![0; count]);
    let (mut default_lefts, mut is_categorical) = (vec![0_u8; count], vec![0_u8; count]);
    let mut sets = Sets::default();
    for (id, node) in tree.nodes.iter().enumerate() {
        let Some(split) = &node.split else {
            conditions[id] = node.value;
            continue;
        };
        match &split.condition {
            Condition::Below(threshold) => conditions[id] = *threshold,
            // XGBoost refuses an empty set, which sends every code left.
            Condition::Among(codes) if codes.is_empty() => conditions[id] = f32::INFINITY,
            Condition::Among(codes) => {
                is_categorical[id] = 1;
                sets.push(id, codes);
            }
        }
        [lefts[id], rights[id]] = split.children.map(|child| child as i32);
        (features[id], gains[id]) = (split.feature as i32, split.gain);
        default_lefts[id] = split.default_left.into();
        split.children.iter().for_each(|&child| parents[child as usize] = id as i32);
    }
    let mut leaf_weights = Vec::new();
    if tree.is_vector() {
        parents[0] = NO_CHILD;
        for (row, id) in (0..count).filter(|&id| lefts[id] == NO_CHILD).enumerate() {
            rights[id] = row as i32;
            leaf_weights.extend(tree.values(id));
        }
    }
    let mut pruned = 0;
    for id in 1..count {
        if parents[id] == NONE && lefts[id] == NO_CHILD {
            (features[id], default_lefts[id]) = (NONE, 1);
            pruned += 1;
        }
        // XGBoost follows the parent of every node but the root.
        parents[id] = if parents[id] == NONE { 0 } else { parents[id] };
    }
    let sizes = [
        ("num_deleted", pruned),
        ("num_feature", columns),
        ("num_nodes", count),
        ("size_leaf_vector", tree.width()),
    ];
    let (weights, leaf_weights) = match tree.is_vector() {
        true => (
            Value::numbers(tree.vectors.iter().copied()),
            Some(Value::numbers::<f32>(leaf_weights)),
        ),
        false => (Value::numbers(tree.nodes.iter().map(|node| node.value)), None),
    };
    let fields = [
        ("base_weights", weights),
        ("categories", Value::numbers(sets.codes)),
        ("categories_nodes", Value::numbers(sets.nodes)),
        ("categories_segments", Value::numbers(sets.starts)),
        ("categories_sizes", Value::numbers(sets.sizes)),
        ("default_left", Value::numbers(default_lefts)),
        ("id", Value::Integer(id as i64)),
        ("left_children", Value::numbers(lefts)),
        ("loss_changes", Value::numbers(gains)),
        ("parents", Value::numbers(parents)),
        ("right_children", Value::numbers(rights)),
        ("split_conditions", Value::numbers(conditions)),
        ("split_indices", Value::numbers(features)),
        ("split_type", Value::numbers(is_categorical)),
        ("sum_hessian", Value::numbers(tree.nodes.iter().map(|node| node.cover))),
        ("tree_param", Value::object(sizes.map(|(key, size)| (key, Value::text(size))))),
    ];
    Value::object(fields.into_iter().chain(leaf_weights.map(|values| ("leaf_weights", values))))
}

/// Every leaf is multiplied by `weight`, which rounds just as XGBoost's dropout does.
pub(super) fn read(tree: Field<'_>, output: usize, weight: f32) -> Result<Tree> {
    let sizes = tree.get("tree_param")?;
    let width = sizes.parse_or("size_leaf_vector", 1_usize)?;
    let count: usize = sizes.get("num_nodes")?.parse()?;
    let floats = |key| per_node(tree, key, count, Field::floats);
    let integers = |key| per_node(tree, key, count, Field::integers);
    let conditions = floats("split_conditions")?;
    let weights = if width > 1 { vec![0.0; count] } else { floats("base_weights")? };
    // Vector trees had no statistics before XGBoost 3.2.
    let statistics = |key| match tree.find(key) {
        None if width > 1 => Ok(vec![0.0; count]),
        _ => floats(key),
    };
    let (gains, covers) = (statistics("loss_changes")?, statistics("sum_hessian")?);
    let (lefts, rights) = (integers("left_children")?, integers("right_children")?);
    let (features, default_lefts) = (integers("split_indices")?, integers("default_left")?);
    let (is_categorical, sets) = match tree.find("split_type") {
        Some(_) => (integers("split_type")?, Sets::read(tree)?),
        None => (vec![0; count], Sets::default()),
    };
    let leaf = |(&value, &cover)| Node { split: None, value, cover };
    let values = if width > 1 { &weights } else { &conditions };
    let mut nodes: Vec<_> = values.iter().zip(&covers).map(leaf).collect();
    for (id, node) in nodes.iter_mut().enumerate().filter(|&(id, _)| lefts[id] != NO_CHILD.into()) {
        let index = |value: i64| {
            u32::try_from(value).map_err(|_| error!("node {id} holds the index {value}"))
        };
        let condition = match is_categorical[id] {
            // Nothing is less than NaN, nor than −∞.
            0 => Condition::Below(conditions[id].max(f32::NEG_INFINITY)),
            _ => Condition::Among(
                sets.get(id).ok_or_else(|| error!("node {id} lacks its categories"))?,
            ),
        };
        node.value = weights[id];
        node.split = Some(Split {
            feature: index(features[id])?,
            condition,
            default_left: default_lefts[id] != 0,
            children: [index(lefts[id])?, index(rights[id])?],
            gain: gains[id],
        });
    }
    let vectors = if width > 1 { read_vectors(tree, &nodes, &rights, width)? } else { Vec::new() };
    let mut tree = Tree { output, nodes, vectors, weight };
    if weight != 1.0 && count > 0 {
        tree.scale_leaves(weight);
    }
    Ok(tree)
}

/// `width` values for each node. A leaf's right child is its row in `leaf_weights`.
fn read_vectors(tree: Field<'_>, nodes: &[Node], rights: &[i64], width: usize) -> Result<Vec<f32>> {
    let (weights, size) = (tree.get("base_weights")?.floats()?, nodes.len().saturating_mul(width));
    let Some(leaves) = tree.find("leaf_weights").map(Field::floats).transpose()? else {
        ensure!(weights.len() == size, "it has too few or too many `base_weights`");
        return Ok(weights);
    };
    // Over half of a tree's nodes are leaves.
    ensure!(size / 2 <= leaves.len(), "it has too few `leaf_weights`");
    // A tree that was grown on reduced gradients has fewer weights for its branches.
    let mut vectors = if weights.len() == size { weights } else { vec![0.0; size] };
    for id in (0..nodes.len()).filter(|&id| nodes[id].split.is_none()) {
        let row =
            usize::try_from(rights[id]).ok().and_then(|row| leaves.chunks_exact(width).nth(row));
        let row = row.ok_or_else(|| error!("leaf {id} is not among its `leaf_weights`"))?;
        vectors[id * width..][..width].copy_from_slice(row);
    }
    Ok(vectors)
}

fn per_node<'a, T>(
    tree: Field<'a>,
    key: &str,
    count: usize,
    read: fn(Field<'a>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let values = read(tree.get(key)?)?;
    ensure!(values.len() == count, "it has {count} nodes, but {} `{key}`", values.len());
    Ok(values)
}

/// The codes that each categorical split sends right.
#[derive(Default)]
struct Sets {
    /// Ascending ids, each with a start and a size in `codes`.
    nodes: Vec<i32>,
    starts: Vec<i64>,
    sizes: Vec<i64>,
    codes: Vec<i32>,
}

impl Sets {
    fn push(&mut self, node: usize, codes: &[u32]) {
        self.nodes.push(node as i32);
        self.starts.push(self.codes.len() as i64);
        self.sizes.push(codes.len() as i64);
        self.codes.extend(codes.iter().map(|&code| code as i32));
    }

    fn read(tree: Field<'_>) -> Result<Self> {
        let sets = Self {
            nodes: tree.get("categories_nodes")?.integers_as()?,
            starts: tree.get("categories_segments")?.integers()?,
            sizes: tree.get("categories_sizes")?.integers()?,
            codes: tree.get("categories")?.integers_as()?,
        };
        // Sets that overlapped could take far more memory than the file.
        let claimed: u128 = sets.sizes.iter().map(|size| u128::from(size.unsigned_abs())).sum();
        ensure!(
            claimed <= sets.codes.len() as u128,
            "its splits claim more categories than it lists"
        );
        Ok(sets)
    }

    fn get(&self, node: usize) -> Option<Box<[u32]>> {
        let at = self.nodes.binary_search(&node.try_into().ok()?).ok()?;
        let [start, size] =
            [&self.starts, &self.sizes].map(|list| usize::try_from(*list.get(at)?).ok());
        let mut codes: Vec<_> =
            self.codes.get(start?..)?.get(..size?)?.iter().map(|&code| code as u32).collect();
        codes.sort_unstable();
        codes.dedup();
        Some(codes.into())
    }
}
