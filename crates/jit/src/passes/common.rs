//! Computing each common subexpression once.

use std::collections::{HashMap, HashSet};
use std::ptr;
use std::sync::Arc;

use super::Aliases;
use super::effects::acts;
use crate::ir::{BlockId, Graph, Node, NodeId, Operator, ValueId};
use crate::{Datum, Type};

/// What two nodes must share to be the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    operator: (usize, String),
    inputs: Vec<ValueId>,
    types: Vec<Type>,
}

/// Makes what read a repeated node read the first. A list of constants that only tensor operations
/// read becomes a constant too.
pub(super) fn merge(graph: &mut Graph) {
    freeze_lists(graph);
    let (mut assigned, mut has_host) = (HashSet::new(), false);
    for node in graph.walk(Graph::BODY) {
        match &graph[node].operator {
            Operator::SetAttr(name) => drop(assigned.insert(name.clone())),
            Operator::Foreign(_) => has_host = true,
            _ => {}
        }
    }
    let aliases = Aliases::of(graph);
    Merger { graph, aliases, assigned, has_host, firsts: HashMap::new() }
        .block(Graph::BODY, &mut HashMap::new());
}

fn freeze_lists(graph: &mut Graph) {
    let nodes: Vec<_> = graph.walk(Graph::BODY).collect();
    let mut needed: HashSet<ValueId> = graph[Graph::BODY].results.iter().copied().collect();
    for node in nodes.iter().map(|&node| &graph[node]) {
        if !matches!(node.operator, Operator::Tensor(_)) {
            needed.extend(
                node.inputs
                    .iter()
                    .chain(node.blocks.iter().flat_map(|&block| &graph[block].results)),
            );
        }
    }
    for id in nodes {
        let node = &graph[id];
        if matches!(node.operator, Operator::ListConstruct)
            && !needed.contains(&node.outputs[0])
            && let Some(items) = node
                .inputs
                .iter()
                .map(|&item| graph.constant(item).cloned())
                .collect::<Option<Vec<_>>>()
        {
            let (tuple, output) = (Datum::tuple(items), node.outputs[0]);
            graph.value_mut(output).ty = tuple.ty();
            let node = graph.node_mut(id);
            (node.operator, node.inputs) = (Operator::Constant(tuple), Vec::new());
        }
    }
}

struct Merger<'a> {
    graph: &'a mut Graph,
    aliases: Aliases,
    /// The attributes that the graph sets, and whether it calls code that could set any.
    assigned: HashSet<Arc<str>>,
    has_host: bool,
    /// The value that stands for each repeated one.
    firsts: HashMap<ValueId, ValueId>,
}

impl Merger<'_> {
    /// `seen` has the nodes that are sure to have run, in this grad mode.
    fn block(&mut self, block: BlockId, seen: &mut HashMap<Key, NodeId>) {
        let (mut kept, mut own) = (Vec::new(), Vec::new());
        for id in self.graph[block].nodes.clone() {
            redirect(&self.firsts, &mut self.graph.node_mut(id).inputs);
            for inner in self.graph[id].blocks.clone() {
                match self.graph[id].operator {
                    Operator::GradMode(_) => self.block(inner, &mut HashMap::new()),
                    _ => self.block(inner, seen),
                }
            }
            if let Some(key) = self.key(&self.graph[id]) {
                if let Some(&first) = seen.get(&key) {
                    let [repeated, first] =
                        [id, first].map(|node| self.graph[node].outputs.iter().copied());
                    self.firsts.extend(repeated.zip(first));
                    continue;
                }
                seen.insert(key.clone(), id);
                own.push(key);
            }
            kept.push(id);
        }
        for key in &own {
            seen.remove(key);
        }
        self.graph.block_mut(block).nodes = kept;
        redirect(&self.firsts, &mut self.graph.block_mut(block).results);
    }

    /// `None` for a node that must stay, whatever ran before it.
    fn key(&self, node: &Node) -> Option<Key> {
        let (graph, aliases) = (&*self.graph, &self.aliases);
        let is_steady = !acts(graph, node)
            && !node
                .inputs
                .iter()
                .chain(&node.outputs)
                .any(|&value| aliases.is_written(graph, value))
            && !node.outputs.iter().any(|&value| aliases.is_exposed(graph, value));
        let operator = match &node.operator {
            Operator::Constant(datum) => (0, format!("{datum:?}")),
            Operator::GetAttr(name) if !self.has_host && !self.assigned.contains(name) => {
                (1, name.to_string())
            }
            _ if !is_steady => return None,
            // The host's code could change the grad mode, or the default dtype.
            Operator::Tensor(op) if !self.has_host => (ptr::from_ref(*op).addr(), String::new()),
            Operator::Builtin(builtin) if !self.has_host => {
                (ptr::from_ref(*builtin).addr(), String::new())
            }
            Operator::Guard(_)
            | Operator::IsInstance(_)
            | Operator::GetField(_)
            | Operator::Index(_)
            | Operator::Cast
            | Operator::ListConstruct
            | Operator::TupleConstruct
            | Operator::Unpack => (2, format!("{:?}", node.operator)),
            _ => return None,
        };
        Some(Key { operator, inputs: node.inputs.clone(), types: graph.types(&node.outputs) })
    }
}

fn redirect(firsts: &HashMap<ValueId, ValueId>, values: &mut [ValueId]) {
    values.iter_mut().for_each(|value| *value = *firsts.get(value).unwrap_or(value));
}
