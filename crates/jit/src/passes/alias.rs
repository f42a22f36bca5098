//! Which values may share memory, and which of that memory is written.
//!
//! Values fall into classes, whatever the order of the nodes: a view is in its base's class, an item
//! in its container's, and all that comes from outside the graph in one.

use super::effects::written;
use crate::Type;
use crate::builtins::Effect;
use crate::ir::{Graph, Node, Operator, ValueId};

const TENSOR_IS_WRITTEN: u8 = 1;
const CONTAINER_IS_WRITTEN: u8 = 2;
const IS_EXPOSED: u8 = 4;

pub(crate) struct Aliases {
    /// A forest over the values, and then the outside.
    parents: Vec<usize>,
    /// What is known of the class at each root.
    facts: Vec<u8>,
}

impl Aliases {
    pub fn of(graph: &Graph) -> Self {
        let outside = graph.value_count();
        let mut aliases = Self { parents: (0..=outside).collect(), facts: vec![0; outside + 1] };
        aliases.facts[outside] = IS_EXPOSED;
        aliases.expose(graph, &graph[Graph::BODY].params, 0);
        aliases.mark(&graph[Graph::BODY].results, IS_EXPOSED);
        graph.walk(Graph::BODY).for_each(|node| aliases.visit(graph, &graph[node]));
        for value in 0..outside {
            let root = aliases.root(value);
            aliases.facts[value] = aliases.facts[root];
        }
        aliases
    }

    /// Whether anything in the graph may change `value`, or what it holds.
    pub fn is_written(&self, graph: &Graph, value: ValueId) -> bool {
        let ty = &graph[value].ty;
        let changes = TENSOR_IS_WRITTEN | if ty.is_tensor() { 0 } else { CONTAINER_IS_WRITTEN };
        is_mutable(ty) && self.facts[value.index()] & changes != 0
    }

    /// Whether `value` could be told from an equal one: by the caller, or by `is`.
    pub fn is_exposed(&self, graph: &Graph, value: ValueId) -> bool {
        is_mutable(&graph[value].ty) && self.facts[value.index()] & IS_EXPOSED != 0
    }

    fn visit(&mut self, graph: &Graph, node: &Node) {
        let all = [&node.inputs[..], &node.outputs].concat();
        let change = |value: ValueId| match graph[value].ty {
            Type::Tensor(_) => TENSOR_IS_WRITTEN,
            _ => CONTAINER_IS_WRITTEN,
        };
        match &node.operator {
            Operator::Tensor(op) => {
                let written = written(graph, op, node);
                let is_opaque = |&value: &ValueId| {
                    graph[value].ty.mentions(&|ty| matches!(ty, Type::Opaque(_)))
                };
                if op.is_view || all.iter().any(is_opaque) {
                    self.join(graph, &all);
                } else if let [target] = *written {
                    self.join(graph, &[&[target], &node.outputs[..]].concat());
                }
                for &value in written {
                    self.mark(
                        &[value],
                        if is_opaque(&value) { CONTAINER_IS_WRITTEN } else { TENSOR_IS_WRITTEN },
                    );
                }
            }
            Operator::FusionGroup(_) => {}
            Operator::GetAttr(_) | Operator::SetAttr(_) => self.expose(graph, &all, 0),
            Operator::Call(_) | Operator::Foreign(_) => {
                self.expose(graph, &all, TENSOR_IS_WRITTEN | CONTAINER_IS_WRITTEN)
            }
            Operator::If | Operator::Loop | Operator::GradMode(_) => {
                // Each list ends with the values that become the outputs.
                let ends = node
                    .blocks
                    .iter()
                    .flat_map(|&block| [&graph[block].params, &graph[block].results]);
                let carried = matches!(node.operator, Operator::Loop).then_some(&node.inputs);
                for values in ends.chain(carried) {
                    for (&value, &output) in values.iter().rev().zip(node.outputs.iter().rev()) {
                        self.join(graph, &[value, output]);
                    }
                }
            }
            operator => {
                self.join(graph, &all);
                let is_builtin = matches!(operator, Operator::Builtin(_));
                let is_write = matches!(operator, Operator::Builtin(builtin) if builtin.effect == Effect::Writes);
                if is_write || matches!(operator, Operator::SetField(_)) {
                    self.mark(&node.inputs[..1], change(node.inputs[0]));
                }
                let may_compare =
                    node.inputs.iter().filter(|&&value| is_mutable(&graph[value].ty)).count() > 1;
                if may_compare && (is_builtin || matches!(operator, Operator::DictConstruct)) {
                    self.mark(&node.inputs, IS_EXPOSED);
                }
            }
        }
    }

    fn root(&mut self, mut at: usize) -> usize {
        while self.parents[at] != at {
            self.parents[at] = self.parents[self.parents[at]];
            at = self.parents[at];
        }
        at
    }

    fn unite(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.parents[a] = b;
        self.facts[b] |= self.facts[a];
    }

    fn join(&mut self, graph: &Graph, values: &[ValueId]) {
        let mut mutable = values.iter().filter(|&&value| is_mutable(&graph[value].ty));
        if let Some(first) = mutable.next() {
            mutable.for_each(|next| self.unite(next.index(), first.index()));
        }
    }

    /// Puts `values` with what is outside, and adds `facts` to that.
    fn expose(&mut self, graph: &Graph, values: &[ValueId], facts: u8) {
        let outside = graph.value_count();
        values
            .iter()
            .filter(|&&value| is_mutable(&graph[value].ty))
            .for_each(|value| self.unite(value.index(), outside));
        let root = self.root(outside);
        self.facts[root] |= facts;
    }

    fn mark(&mut self, values: &[ValueId], facts: u8) {
        for value in values {
            let root = self.root(value.index());
            self.facts[root] |= facts;
        }
    }
}

fn is_mutable(ty: &Type) -> bool {
    use Type::*;
    ty.mentions(&|ty| {
        matches!(ty, Any | Generator | Index | Tensor(_) | List(_) | Dict(_) | Class(_) | Opaque(_))
    })
}
