//! Copying a graph, node by node, while inlining calls and folding what is known.

use std::collections::HashMap;

use tensorwood_base::{Result, ensure};

use super::fold;
use crate::Datum;
use crate::ir::{BlockId, Builder, Graph, MAX_NESTING, Node, Operator, ValueId};

/// The most nodes that a graph may have after inlining.
const MAX_NODES: usize = 1 << 20;

/// What to change in the copy. With nothing to change, it only numbers the values afresh.
#[derive(Default)]
pub(crate) struct Rewrite<'a> {
    /// The methods whose calls are inlined.
    pub methods: HashMap<&'a str, &'a Graph>,
    /// Whether constants are folded and types propagated.
    pub folds: bool,
    /// Whether a call to the host gives way to its block, if it has one.
    pub is_portable: bool,
}

impl Rewrite<'_> {
    /// The copy of a verified graph.
    pub fn apply(&self, graph: &Graph) -> Result<Graph> {
        let mut copier = Copier { rewrite: self, builder: Builder::default(), visits: 0 };
        let parameters =
            graph.parameters().iter().map(|parameter| copier.builder.parameter(parameter.clone()));
        let arguments: Vec<_> = parameters.collect();
        let results = copier.block(&mut Origin::new(graph), Graph::BODY, &arguments, 0)?;
        Ok(copier.builder.finish(results[0], graph.result_type().clone()))
    }
}

struct Copier<'a> {
    rewrite: &'a Rewrite<'a>,
    builder: Builder,
    visits: usize,
}

/// A graph that is being copied, and the copy of each of its values.
struct Origin<'a> {
    graph: &'a Graph,
    copies: HashMap<ValueId, ValueId>,
}

impl<'a> Origin<'a> {
    fn new(graph: &'a Graph) -> Self {
        Self { graph, copies: HashMap::new() }
    }

    fn copies_of(&self, values: &[ValueId]) -> Vec<ValueId> {
        values.iter().map(|value| self.copies[value]).collect()
    }
}

impl Copier<'_> {
    /// Copies the nodes of `block` to where the builder stands, and gives their results.
    fn block(
        &mut self,
        origin: &mut Origin<'_>,
        block: BlockId,
        arguments: &[ValueId],
        depth: usize,
    ) -> Result<Vec<ValueId>> {
        ensure!(
            depth <= MAX_NESTING,
            "calls and blocks nest more than {MAX_NESTING} deep; a method cannot call itself"
        );
        let graph = origin.graph;
        self.bind(origin, &graph[block].params, arguments);
        for &node in &graph[block].nodes {
            self.visits += 1;
            ensure!(
                self.visits <= MAX_NODES,
                "a method has more than {MAX_NODES} steps; use a loop"
            );
            let outputs = self.node(origin, &graph[node], depth + 1)?;
            self.bind(origin, &graph[node].outputs, &outputs);
        }
        Ok(origin.copies_of(&graph[block].results))
    }

    fn bind(&mut self, origin: &mut Origin<'_>, values: &[ValueId], copies: &[ValueId]) {
        for (&value, &copy) in values.iter().zip(copies) {
            origin.copies.insert(value, copy);
            origin.graph[value].name.iter().for_each(|name| self.builder.name(copy, name));
        }
    }

    fn node(&mut self, origin: &mut Origin<'_>, node: &Node, depth: usize) -> Result<Vec<ValueId>> {
        let (graph, rewrite, inputs) = (origin.graph, self.rewrite, origin.copies_of(&node.inputs));
        let known = |at: usize| self.builder.constant(inputs[at]).filter(|_| rewrite.folds);
        match (&node.operator, &node.blocks[..]) {
            (Operator::Call(name), _) if let Some(method) = rewrite.methods.get(&**name) => {
                return self.block(&mut Origin::new(method), Graph::BODY, &inputs, depth);
            }
            (Operator::Foreign(_), &[block]) if rewrite.is_portable => {
                return self.block(origin, block, &[], depth);
            }
            (Operator::FusionGroup(group), _) if rewrite.folds => {
                return self.block(&mut Origin::new(group), Graph::BODY, &inputs, depth - 1);
            }
            (Operator::If, &[then, otherwise]) if let Some(&Datum::Bool(holds)) = known(0) => {
                return self.block(origin, if holds { then } else { otherwise }, &[], depth);
            }
            (Operator::Loop, _)
                if matches!(
                    (known(0), known(1)),
                    (Some(Datum::Int(..=0)), _) | (_, Some(Datum::Bool(false)))
                ) =>
            {
                return Ok(inputs[2..].to_vec());
            }
            _ => {}
        }
        let (mut blocks, mut types) = (Vec::new(), graph.types(&node.outputs));
        // The host's code runs in place of its block, which matters only until it is saved.
        let is_spare = rewrite.folds && matches!(node.operator, Operator::Foreign(_));
        for &block in node.blocks.iter().filter(|_| !is_spare) {
            let copy = self.builder.new_block();
            let params = graph.types(&graph[block].params).into_iter();
            let params: Vec<_> = params.map(|ty| self.builder.block_param(copy, ty)).collect();
            let outer = self.builder.enter(copy);
            let results = self.block(origin, block, &params, depth)?;
            self.builder.set_results(copy, results);
            self.builder.enter(outer);
            blocks.push(copy);
        }
        self.builder.locate(node.location.clone());
        if rewrite.folds {
            if let Some(outputs) = fold::outputs(&mut self.builder, &node.operator, &inputs, &types)
            {
                return Ok(outputs);
            }
            let narrower = fold::types(&self.builder, &node.operator, &inputs, &blocks);
            for (declared, ty) in types.iter_mut().zip(narrower) {
                if let Some(ty) = ty.filter(|ty| ty.is_subtype_of(declared)) {
                    *declared = ty;
                }
            }
        }
        Ok(self.builder.unchecked(node.operator.clone(), inputs, blocks, types))
    }
}
