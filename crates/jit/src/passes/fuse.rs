//! Gathering element-wise operations into groups.
//!
//! A block is read from its end. An operation sinks into the group of its first reader, unless a
//! write or another effect lies between them. A sum or a mean may end a group.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use tensorwood_tensor::Value;
use tensorwood_tensor::registry::Kind;

use super::effects::{acts, is_barrier};
use crate::ir::{BlockId, Builder, Graph, Node, NodeId, Operator, ValueId};
use crate::{Datum, Type};

/// Longer chains gain nothing more, and their values would outgrow the registers and the L1 cache.
const MOST_STEPS: usize = 48;

/// A sum or a mean over dimensions that are known.
pub(crate) struct Reduction {
    pub dims: Option<Vec<i64>>,
    pub keepdim: bool,
    pub is_mean: bool,
}

impl Reduction {
    pub fn of(graph: &Graph, node: &Node) -> Option<Self> {
        let (Operator::Tensor(op), &[_, dims, keepdim, dtype]) = (&node.operator, &node.inputs[..])
        else {
            return None;
        };
        if !matches!((op.name, graph.constant(dtype)?), ("sum" | "mean", Datum::None)) {
            return None;
        }
        let dims = match graph.constant(dims)?.to_value(Kind::Ints).ok()? {
            Value::Int(dim) => Some(vec![dim]),
            Value::Ints(dims) => Some(dims.to_vec()),
            _ => None,
        };
        Some(Self {
            dims,
            keepdim: graph.constant(keepdim)?.get().ok()?,
            is_mean: op.name == "mean",
        })
    }
}

pub(super) fn group(graph: &mut Graph) {
    let inner = graph.walk(Graph::BODY).flat_map(|node| graph[node].blocks.clone());
    for block in inner.chain([Graph::BODY]).collect::<Vec<_>>() {
        group_block(graph, block);
    }
}

fn is_element_wise(graph: &Graph, node: &Node) -> bool {
    let is_operand = |&input: &ValueId| {
        let ty = &graph[input].ty;
        ty.is_tensor()
            || *ty == Type::Bool
            || ty.is_subtype_of(&Type::Number)
            || graph.constant(input).is_some()
    };
    matches!(node.operator, Operator::Tensor(op) if op.lower.is_some())
        && !acts(graph, node)
        && node.inputs.iter().all(is_operand)
}

fn group_block(graph: &mut Graph, block: BlockId) {
    let nodes = graph[block].nodes.clone();
    // Groups, last member first, by the position of that member.
    let mut groups = IndexMap::<usize, Vec<NodeId>>::new();
    // The first and the last position at which each value is read, once its readers have sunk.
    let end = nodes.len();
    let mut readers: HashMap<_, _> =
        graph[block].results.iter().map(|&value| (value, (end, end))).collect();
    let mut barrier = end;
    for (at, &id) in nodes.iter().enumerate().rev() {
        let (node, mut position) = (&graph[id], at);
        if is_element_wise(graph, node) {
            let first = readers.get(&node.outputs[0]).map_or(end, |&(first, _)| first);
            if first < barrier && groups.get(&first).is_some_and(|group| group.len() < MOST_STEPS) {
                position = first;
            }
            groups.entry(position).or_default().push(id);
        } else if Reduction::of(graph, node).is_some() {
            groups.insert(at, vec![id]);
        } else if is_barrier(graph, id) {
            barrier = at;
        }
        for value in graph.reads(id) {
            let (first, last) = readers.entry(value).or_insert((position, position));
            (*first, *last) = (position.min(*first), position.max(*last));
        }
    }
    let mut absorbed = HashSet::new();
    for (position, mut members) in groups.into_iter().filter(|(_, members)| members.len() > 1) {
        absorbed.extend(members[1..].iter().copied());
        members.reverse();
        let is_read_later =
            |value: &ValueId| readers.get(value).is_some_and(|&(_, last)| last > position);
        let outputs =
            members.iter().map(|&member| graph[member].outputs[0]).filter(is_read_later).collect();
        replace(graph, nodes[position], &members, outputs);
    }
    graph.block_mut(block).nodes.retain(|node| !absorbed.contains(node));
}

/// Makes the node `last` a group of all the `members`.
fn replace(graph: &mut Graph, last: NodeId, members: &[NodeId], outputs: Vec<ValueId>) {
    let (mut builder, mut copies, mut inputs) = (Builder::default(), HashMap::new(), Vec::new());
    for node in members.iter().map(|&member| &graph[member]) {
        builder.locate(node.location.clone());
        let mut copy = |value: ValueId| match graph.constant(value) {
            Some(datum) => builder.unchecked(
                Operator::Constant(datum.clone()),
                vec![],
                vec![],
                graph.types(&[value]),
            )[0],
            None => {
                inputs.push(value);
                builder.block_param(Graph::BODY, graph[value].ty.clone())
            }
        };
        let own = node
            .inputs
            .iter()
            .map(|&value| *copies.entry(value).or_insert_with(|| copy(value)))
            .collect();
        let output =
            builder.unchecked(node.operator.clone(), own, vec![], graph.types(&node.outputs))[0];
        copies.insert(node.outputs[0], output);
    }
    builder.set_results(Graph::BODY, outputs.iter().map(|output| copies[output]).collect());
    let result = Type::tuple(graph.types(&outputs)).unwrap_or(Type::Any);
    outputs.iter().for_each(|&output| graph.value_mut(output).node = Some(last));
    let node = graph.node_mut(last);
    node.operator = Operator::FusionGroup(Arc::new(builder.into_graph(result)));
    (node.inputs, node.outputs) = (inputs, outputs);
}
