//! Checking that a graph is well formed.

use std::collections::HashSet;

use tensorwood_base::{Result, ensure};

use super::typing::{admit, fit};
use super::{BlockId, Graph, MAX_NESTING, NodeId, Operator, ValueId};

impl Graph {
    /// Checks that each value is defined once, before it is read and within reach, that every type
    /// suits its use, and that blocks nest at most [`MAX_NESTING`] deep.
    ///
    /// # Errors
    ///
    /// If not, naming the node at fault.
    pub fn verify(&self) -> Result<()> {
        self.verify_body()?;
        let body = &self[Self::BODY];
        let declared: Vec<_> =
            self.parameters.iter().map(|parameter| parameter.ty.clone()).collect();
        fit(&declared, &self.types(&body.params))
            .map_err(|error| error.context("the parameters"))?;
        let mut names = HashSet::new();
        for parameter in &self.parameters {
            let (name, ty) = (&parameter.name, &parameter.ty);
            ensure!(names.insert(name), "two parameters are named `{name}`");
            let suits =
                parameter.default.as_ref().is_none_or(|default| default.coerced(ty).is_some());
            ensure!(suits, Type: "the default of `{name}` is not of its type, {ty}");
        }
        fit(&self.types(&body.results), std::slice::from_ref(&self.result))
            .map_err(|error| error.context("the result"))
    }

    fn verify_body(&self) -> Result<()> {
        let is_visible = vec![false; self.values.len()];
        Verifier { graph: self, is_visible, entered: HashSet::new() }.block(Self::BODY, 0)
    }
}

struct Verifier<'a> {
    graph: &'a Graph,
    is_visible: Vec<bool>,
    entered: HashSet<BlockId>,
}

impl Verifier<'_> {
    fn block(&mut self, id: BlockId, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_NESTING, "blocks nest more than {MAX_NESTING} deep");
        ensure!(self.entered.insert(id), "a block has two owners");
        let graph = self.graph;
        self.set_visible(&graph[id].params, true);
        for &node in &graph[id].nodes {
            self.node(node).map_err(|error| {
                crate::stop::locate(
                    error.context(graph[node].operator.kind()),
                    &graph[node].location,
                )
            })?;
            graph[node].blocks.iter().try_for_each(|&inner| self.block(inner, depth + 1))?;
            self.set_visible(&graph[node].outputs, true);
        }
        self.check_visible(&graph[id].results)?;
        self.set_visible(&graph[id].params, false);
        graph[id].nodes.iter().for_each(|&node| self.set_visible(&graph[node].outputs, false));
        Ok(())
    }

    fn node(&self, id: NodeId) -> Result<()> {
        let (graph, node) = (self.graph, &self.graph[id]);
        self.check_visible(&node.inputs)?;
        if let Operator::FusionGroup(group) = &node.operator {
            let is_plain = |node: NodeId| {
                matches!(group[node].operator, Operator::Constant(_) | Operator::Tensor(_))
            };
            ensure!(group.walk(Graph::BODY).all(is_plain), "it may hold only tensor operations");
            group.verify_body()?;
        }
        let declared = graph.types(&node.outputs);
        let inferred = graph.infer(&node.operator, &node.inputs, &node.blocks, &declared)?;
        admit(&node.operator, &inferred, &declared)
    }

    fn check_visible(&self, values: &[ValueId]) -> Result<()> {
        for &value in values {
            let is_visible = self.is_visible[value.index()];
            ensure!(
                is_visible,
                "%{} is read where it is not defined",
                self.graph.debug_name(value)
            );
        }
        Ok(())
    }

    fn set_visible(&mut self, values: &[ValueId], is_visible: bool) {
        values.iter().for_each(|value| self.is_visible[value.index()] = is_visible);
    }
}
