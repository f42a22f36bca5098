//! What a node does besides giving its outputs.

use tensorwood_tensor::registry::Op;

use crate::builtins::Effect;
use crate::ir::{Graph, Node, NodeId, Operator, ValueId};
use crate::{Datum, Type};

/// The inputs that a tensor operation may change.
pub(super) fn written<'a>(graph: &Graph, op: &Op, node: &'a Node) -> &'a [ValueId] {
    let is_asked = |name: &str| {
        op.params.iter().zip(&node.inputs).any(|(param, &argument)| {
            param.name == name
                && !matches!(graph.constant(argument), Some(Datum::Bool(false) | Datum::None))
        })
    };
    // Two parameters decide whether an operation writes. An embedding's `max_norm` rescales its weight.
    let count = match op.mutates {
        _ if op.params.iter().any(|param| param.name == "inplace") => {
            usize::from(is_asked("inplace"))
        }
        true if op.name.ends_with('_') => 1,
        true => usize::MAX,
        false if is_asked("max_norm") => usize::MAX,
        false => 0,
    };
    &node.inputs[..count.min(node.inputs.len())]
}

/// Whether running `node` could be noticed other than by its outputs or its failure. Its blocks are
/// not looked at.
pub(super) fn acts(graph: &Graph, node: &Node) -> bool {
    use Operator::*;

    match &node.operator {
        Tensor(op) => op.is_random || !written(graph, op, node).is_empty(),
        Builtin(builtin) => matches!(builtin.effect, Effect::Writes | Effect::Ambient),
        SetAttr(_) | SetField(_) | Call(_) | Foreign(_) | Raise(_) | Print => true,
        _ => false,
    }
}

/// Whether `node` must run even if nothing reads its outputs. Its blocks are not looked at.
pub(super) fn must_run(graph: &Graph, node: &Node) -> bool {
    match &node.operator {
        Operator::Builtin(builtin) => builtin.effect != Effect::Total,
        Operator::Unpack => matches!(graph[node.inputs[0]].ty, Type::List(_)),
        // A loop may never end.
        Operator::Guard(_) | Operator::Loop => true,
        _ => acts(graph, node),
    }
}

/// Whether a tensor operation must stay on its side of `node`.
pub(super) fn is_barrier(graph: &Graph, node: NodeId) -> bool {
    let inner = graph[node].blocks.iter().flat_map(|&block| graph.walk(block));
    [node].into_iter().chain(inner).any(|node| acts(graph, &graph[node]))
}
