//! One tree, as an array for each property of its nodes.

use std::iter::{repeat_n, zip};
use std::sync::Arc;

use tensorwood_base::{Result, ensure, error};

use super::value::{Element, Field, Packed, Value};
use crate::tree::{ascends, ids_where};
use crate::{Condition, Node, Split, Tree};

/// The children of a leaf.
const NO_CHILD: i32 = -1;

/// The parent of the root, and the column of a pruned node.
const NONE: i32 = i32::MAX;

/// The tree must be valid.
pub(super) fn write(tree: &Tree, id: usize, columns: usize) -> Value<'static> {
    let count = tree.nodes.len();
    // Each array is big-endian from the start.
    let [no_child, none] = [NO_CHILD, NONE].map(i32::to_be_bytes);
    let (values, covers): (Vec<_>, Vec<_>) =
        tree.nodes.iter().map(|node| (node.value.to_be_bytes(), node.cover.to_be_bytes())).unzip();
    let (mut conditions, mut gains) = (values.clone(), vec![[0; 4]; count]);
    let (mut lefts, mut rights) = (vec![no_child; count], vec![no_child; count]);
    let (mut parents, mut features) = (vec![none; count], vec![[0; 4]; count]);
    let (mut default_lefts, mut is_categorical) = (vec![[0]; count], vec![[0]; count]);
    let (mut sets, mut orphans) = (Vec::new(), count - 1);
    for (id, split) in tree.branches() {
        let condition = match &split.condition {
            Condition::Below(threshold) => *threshold,
            // XGBoost refuses an empty set, which sends every code left.
            Condition::Among(codes) if codes.is_empty() => f32::INFINITY,
            Condition::Among(codes) => {
                is_categorical[id] = [1];
                sets.push((id as i32, &codes[..]));
                0.0
            }
        };
        (conditions[id], gains[id]) = (condition.to_be_bytes(), split.gain.to_be_bytes());
        (features[id], default_lefts[id]) =
            (split.feature.to_be_bytes(), [split.default_left.into()]);
        let [left, right] = split.children;
        (lefts[id], rights[id]) = (left.to_be_bytes(), right.to_be_bytes());
        [parents[left as usize], parents[right as usize]] = [(id as u32).to_be_bytes(); 2];
        orphans -= 2;
    }
    let mut leaf_weights = Vec::new();
    if tree.is_vector() {
        parents[0] = no_child;
        for (id, row) in zip(ids_where(count, |id| lefts[id] == no_child), 0_i32..) {
            rights[id] = row.to_be_bytes();
            leaf_weights.extend(tree.values(id).iter().map(|value| value.to_be_bytes()));
        }
    }
    let mut pruned = 0;
    if orphans > 0 {
        for id in ids_where(count, |id| id > 0 && parents[id] == none) {
            // XGBoost follows the parent of every node but the root.
            parents[id] = [0; 4];
            if lefts[id] == no_child {
                (features[id], default_lefts[id]) = (none, [1]);
                pruned += 1;
            }
        }
    }
    let mut codes = Vec::with_capacity(sets.iter().map(|(_, set)| set.len()).sum());
    let starts = Value::numbers(sets.iter().map(|(_, set)| {
        codes.extend(set.iter().map(|code| code.to_be_bytes()));
        (codes.len() - set.len()) as i64
    }));
    let sizes = [
        ("num_deleted", pruned),
        ("num_feature", columns),
        ("num_nodes", count),
        ("size_leaf_vector", tree.width()),
    ];
    let (weights, leaf_weights) = match tree.is_vector() {
        true => {
            (Value::numbers(tree.vectors.iter().copied()), Some(Value::packed::<f32>(leaf_weights)))
        }
        false => (Value::packed::<f32>(values), None),
    };
    let fields = [
        ("base_weights", weights),
        ("categories", Value::packed::<i32>(codes)),
        ("categories_nodes", Value::numbers(sets.iter().map(|&(id, _)| id))),
        ("categories_segments", starts),
        ("categories_sizes", Value::numbers(sets.iter().map(|(_, set)| set.len() as i64))),
        ("default_left", Value::packed::<u8>(default_lefts)),
        ("id", Value::Integer(id as i64)),
        ("left_children", Value::packed::<i32>(lefts)),
        ("loss_changes", Value::packed::<f32>(gains)),
        ("parents", Value::packed::<i32>(parents)),
        ("right_children", Value::packed::<i32>(rights)),
        ("split_conditions", Value::packed::<f32>(conditions)),
        ("split_indices", Value::packed::<i32>(features)),
        ("split_type", Value::packed::<u8>(is_categorical)),
        ("sum_hessian", Value::packed::<f32>(covers)),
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
        Some(_) => (flags("split_type")?, Some(Sets::read(tree)?)),
        None => (Packed::new(repeat_n(0, count)), None),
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
                sets.as_ref()
                    .and_then(|sets| sets.get(id))
                    .ok_or_else(|| error!("node {id} lacks its categories"))?,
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
struct Sets<'a> {
    /// Ascending ids, each with a start and a size in `codes`.
    nodes: Vec<i32>,
    starts: Vec<i64>,
    sizes: Vec<i64>,
    codes: Packed<'a, i32>,
}

impl<'a> Sets<'a> {
    fn read(tree: Field<'a>) -> Result<Self> {
        let sets = Self {
            nodes: tree.get("categories_nodes")?.integers_as()?,
            starts: tree.get("categories_segments")?.integers()?,
            sizes: tree.get("categories_sizes")?.integers()?,
            codes: tree.get("categories")?.packed(Field::integers_as)?,
        };
        // Sets that overlapped could take far more memory than the file.
        let claimed: u128 = sets.sizes.iter().map(|size| u128::from(size.unsigned_abs())).sum();
        ensure!(
            claimed <= sets.codes.len() as u128,
            "its splits claim more categories than it lists"
        );
        Ok(sets)
    }

    fn get(&self, node: usize) -> Option<Arc<[u32]>> {
        let at = self.nodes.binary_search(&node.try_into().ok()?).ok()?;
        let [start, size] =
            [&self.starts, &self.sizes].map(|list| usize::try_from(*list.get(at)?).ok());
        let codes = self.codes.part(start?..start?.checked_add(size?)?)?;
        let codes: Arc<[_]> = codes.map(|code| code as u32).collect();
        if ascends(&codes) {
            return Some(codes);
        }
        let mut codes = codes.to_vec();
        codes.sort_unstable();
        codes.dedup();
        Some(codes.into())
    }
}
