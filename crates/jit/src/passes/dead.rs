//! Removing what nothing needs: nodes, and the values that branches yield and loops carry.

use std::collections::{HashMap, HashSet};

use super::effects::must_run;
use crate::ir::{Graph, NodeId, Operator, ValueId};

pub(super) fn remove(graph: &mut Graph) {
    let nodes: Vec<_> = graph.walk(Graph::BODY).collect();
    let (live_nodes, live_values) = find_live(graph, &nodes);
    let inner = nodes.iter().flat_map(|&node| graph[node].blocks.clone());
    for block in inner.chain([Graph::BODY]).collect::<Vec<_>>() {
        graph.block_mut(block).nodes.retain(|node| live_nodes.contains(node));
    }
    for id in nodes {
        if !is_control(&graph[id].operator) {
            continue;
        }
        let is_live: Vec<_> =
            graph[id].outputs.iter().map(|output| live_values.contains(output)).collect();
        let prune = |values: &mut Vec<ValueId>| {
            let mut keeps =
                (is_live.len()..values.len()).map(|_| true).chain(is_live.iter().copied());
            values.retain(|_| keeps.next() == Some(true));
        };
        let is_loop = matches!(graph[id].operator, Operator::Loop);
        for block in graph[id].blocks.clone() {
            prune(&mut graph.block_mut(block).results);
            prune(&mut graph.block_mut(block).params);
        }
        prune(&mut graph.node_mut(id).outputs);
        if is_loop {
            prune(&mut graph.node_mut(id).inputs);
        }
    }
}

fn is_control(operator: &Operator) -> bool {
    matches!(operator, Operator::If | Operator::Loop | Operator::GradMode(_))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Node(NodeId),
    Value(ValueId),
}

fn find_live(graph: &Graph, nodes: &[NodeId]) -> (HashSet<NodeId>, HashSet<ValueId>) {
    let mut needs = HashMap::<Part, Vec<Part>>::new();
    let mut need = |part, needed| needs.entry(part).or_default().push(needed);
    let mut pending: Vec<_> = graph[Graph::BODY].results.iter().copied().map(Part::Value).collect();
    for &id in nodes {
        let (node, itself) = (&graph[id], Part::Node(id));
        pending.extend(must_run(graph, node).then_some(itself));
        node.outputs.iter().for_each(|&output| need(Part::Value(output), itself));
        // A list that ends with a value for each output needs that only for the output's sake.
        let mut feed = |values: &[ValueId], carried: usize| {
            let (always, ends) = values.split_at(values.len() - carried);
            always.iter().for_each(|&value| need(itself, Part::Value(value)));
            ends.iter()
                .zip(&node.outputs)
                .for_each(|(&end, &output)| need(Part::Value(output), Part::Value(end)));
        };
        feed(
            &node.inputs,
            if matches!(node.operator, Operator::Loop) { node.outputs.len() } else { 0 },
        );
        node.blocks.iter().for_each(|&block| feed(&graph[block].results, node.outputs.len()));
        for block in node.blocks.iter().map(|&block| &graph[block]) {
            block.nodes.iter().for_each(|&inner| need(Part::Node(inner), itself));
            for (&param, &output) in block.params.iter().skip(1).zip(&node.outputs) {
                need(Part::Value(param), Part::Value(output));
            }
        }
    }
    let (mut live_nodes, mut live_values) = (HashSet::new(), HashSet::new());
    while let Some(part) = pending.pop() {
        match part {
            Part::Node(node) => live_nodes.insert(node),
            Part::Value(value) => live_values.insert(value),
        };
        pending.extend(needs.remove(&part).unwrap_or_default());
    }
    (live_nodes, live_values)
}
