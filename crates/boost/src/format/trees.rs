//! One tree, as an array for each property of its nodes.

use std::iter::{repeat_n, zip};

use tensorwood_base::{Result, ensure, error};

use super::value::{Element, Field, Packed, Value};
use crate::tree::ids_where;
use crate::{Condition, Node, Split, Tree};

/// The children of a leaf.
const NO_CHILD: i32 = -1;

/// The parent of the root, and the column of a pruned node.
const NONE: i32 = i32::MAX;

/// The tree must be valid.
pub(super) fn write(tree: &Tree, id: usize, columns: usize) -> Value<'static> {
    let count = tree.nodes.len();
    let values = || Packed::new(tree.nodes.iter().map(|node| node.value));
    let integers = |value: i32| Packed::new(repeat_n(value, count));
    let (mut conditions, mut gains) = (values(), Packed::new(repeat_n(0.0_f32, count)));
    let [mut lefts, mut rights, mut parents, mut features] =
        [NO_CHILD, NO_CHILD, NONE, 0].map(integers);
    let [mut default_lefts, mut is_categorical] =
        [0_u8; 2].map(|no| Packed::new(repeat_n(no, count)));
    let (mut sets, mut orphans) = (Sets::default(), count - 1);
    for (id, split) in tree.branches() {
        let condition = match &split.condition {
            Condition::Below(threshold) => *threshold,
            // XGBoost refuses an empty set, which sends every code left.
            Condition::Among(codes) if codes.is_empty() => f32::INFINITY,
            Condition::Among(codes) => {
                is_categorical.set(id, 1);
                sets.push(id, codes);
                0.0
            }
        };
        conditions.set(id, condition);
        lefts.set(id, split.children[0] as i32);
        rights.set(id, split.children[1] as i32);
        features.set(id, split.feature as i32);
        gains.set(id, split.gain);
        default_lefts.set(id, split.default_left.into());
        split.children.iter().for_each(|&child| parents.set(child as usize, id as i32));
        orphans -= 2;
    }
    let mut leaf_weights = Vec::new();
    if tree.is_vector() {
        parents.set(0, NO_CHILD);
        for (row, id) in ids_where(count, |id| lefts.get(id) == NO_CHILD).into_iter().enumerate() {
            rights.set(id, row as i32);
            leaf_weights.extend(tree.values(id));
        }
    }
    let mut pruned = 0;
    if orphans > 0 {
        for id in ids_where(count, |id| id > 0 && parents.get(id) == NONE) {
            // XGBoost follows the parent of every node but the root.
            parents.set(id, 0);
            if lefts.get(id) == NO_CHILD {
                features.set(id, NONE);
                default_lefts.set(id, 1);
                pruned += 1;
            }
        }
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
        false => (values().into(), None),
    };
    let fields = [
        ("base_weights", weights),
        ("categories", Value::numbers(sets.codes)),
        ("categories_nodes", Value::numbers(sets.nodes)),
        ("categories_segments", Value::numbers(sets.starts)),
        ("categories_sizes", Value::numbers(sets.sizes)),
        ("default_left", default_lefts.into()),
        ("id", Value::Integer(id as i64)),
        ("left_children", lefts.into()),
        ("loss_changes", gains.into()),
        ("parents", parents.into()),
        ("right_children", rights.into()),
        ("split_conditions", conditions.into()),
        ("split_indices", features.into()),
        ("split_type", is_categorical.into()),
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
    let integers = |key| per_node::<i32>(tree, key, count, Field::integers_as);
    let flags = |key| per_node::<u8>(tree, key, count, Field::integers_as);
    let conditions = floats("split_conditions")?;
    let zeros = || Packed::new(repeat_n(0.0, count));
    let weights = if width > 1 { zeros() } else { floats("base_weights")? };
    // Vector trees had no statistics before XGBoost 3.2.
    let statistics = |key| match tree.find(key) {
        None if width > 1 => Ok(zeros()),
        _ => floats(key),
    };
    let (gains, covers) = (statistics("loss_changes")?, statistics("sum_hessian")?);
    let (lefts, rights) = (integers("left_children")?, integers("right_children")?);
    let (features, default_lefts) = (integers("split_indices")?, flags("default_left")?);
    let (is_categorical, sets) = match tree.find("split_type") {
        Some(_) => (flags("split_type")?, Sets::read(tree)?),
        None => (Packed::new(repeat_n(0, count)), Sets::default()),
    };
    let leaf = |(value, cover)| Node { split: None, value, cover };
    let values = if width > 1 { &weights } else { &conditions };
    let mut nodes: Vec<_> = zip(values.iter(), covers.iter()).map(leaf).collect();
    for id in ids_where(count, |id| lefts.get(id) != NO_CHILD) {
        let index = |value: i32| {
            u32::try_from(value).map_err(|_| error!("node {id} holds the index {value}"))
        };
        let condition = match is_categorical.get(id) {
            // Nothing is less than NaN, nor than −∞.
            0 => Condition::Below(conditions.get(id).max(f32::NEG_INFINITY)),
            _ => Condition::Among(
                sets.get(id).ok_or_else(|| error!("node {id} lacks its categories"))?,
            ),
        };
        nodes[id].value = weights.get(id);
        nodes[id].split = Some(Split {
            feature: index(features.get(id))?,
            condition,
            default_left: default_lefts.get(id) != 0,
            children: [index(lefts.get(id))?, index(rights.get(id))?],
            gain: gains.get(id),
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
fn read_vectors(
    tree: Field<'_>,
    nodes: &[Node],
    rights: &Packed<i32>,
    width: usize,
) -> Result<Vec<f32>> {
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
        let row = usize::try_from(rights.get(id))
            .ok()
            .and_then(|row| leaves.chunks_exact(width).nth(row));
        let row = row.ok_or_else(|| error!("leaf {id} is not among its `leaf_weights`"))?;
        vectors[id * width..][..width].copy_from_slice(row);
    }
    Ok(vectors)
}

fn per_node<'a, T: Element>(
    tree: Field<'a>,
    key: &str,
    count: usize,
    read: fn(Field<'a>) -> Result<Vec<T>>,
) -> Result<Packed<'a, T>> {
    let values = tree.get(key)?.packed(read)?;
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
