//! Making a graph.

use std::ops::Deref;
use std::sync::Arc;

use tensorwood_base::{Result, bail, error};

use super::typing::{admit, listed};
use super::{
    Block, BlockId, Graph, Location, Node, NodeId, Operator, Parameter, ValueId, Variable,
};
use crate::builtins::Builtin;
use crate::{Datum, Type};

/// A graph that is being made, which it derefs to. Nodes go to the end of the current block.
///
/// Blocks are made first and may be filled in any order; the node that owns them is added last.
/// Adding a node fails if the types of its inputs do not suit it.
#[derive(Clone, Debug)]
pub struct Builder {
    graph: Graph,
    block: BlockId,
    location: Option<Arc<Location>>,
}

impl Default for Builder {
    fn default() -> Self {
        let (blocks, result) = (vec![Block::default()], Type::None);
        let graph = Graph { nodes: vec![], values: vec![], blocks, parameters: vec![], result };
        Self { graph, block: Graph::BODY, location: None }
    }
}

impl Deref for Builder {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

impl Builder {
    /// Adds a parameter to the graph.
    pub fn parameter(&mut self, parameter: Parameter) -> ValueId {
        let value = self.block_param(Graph::BODY, parameter.ty.clone());
        self.name(value, &parameter.name);
        self.graph.parameters.push(parameter);
        value
    }

    /// A new block, which no node owns yet. One that never gets an owner is harmless.
    pub fn new_block(&mut self) -> BlockId {
        self.graph.blocks.push(Block::default());
        BlockId(self.graph.blocks.len() as u32 - 1)
    }

    /// Makes `block` the current one, and gives the one that was.
    pub fn enter(&mut self, block: BlockId) -> BlockId {
        std::mem::replace(&mut self.block, block)
    }

    /// Where nodes go.
    pub fn current_block(&self) -> BlockId {
        self.block
    }

    /// Adds a parameter to `block`.
    pub fn block_param(&mut self, block: BlockId, ty: Type) -> ValueId {
        let value = self.new_value(ty, None);
        self.graph.blocks[block.index()].params.push(value);
        value
    }

    /// Says what `block` yields.
    pub fn set_results(&mut self, block: BlockId, results: Vec<ValueId>) {
        self.graph.blocks[block.index()].results = results;
    }

    /// Sets the source of the nodes that follow, and gives the one that was set.
    pub fn locate(&mut self, location: Option<Arc<Location>>) -> Option<Arc<Location>> {
        std::mem::replace(&mut self.location, location)
    }

    /// Names a value that has no name yet. What an identifier cannot have becomes `_`.
    pub fn name(&mut self, value: ValueId, name: &str) {
        let spelt = name.replace(|letter: char| !letter.is_alphanumeric(), "_");
        let start = if spelt.starts_with(|first: char| !first.is_numeric()) { "" } else { "_" };
        self.graph.values[value.index()]
            .name
            .get_or_insert_with(|| format!("{start}{spelt}").into());
    }

    /// Adds any node, and gives its outputs. `declared` has their types, or is empty to infer them.
    pub fn node(
        &mut self,
        operator: Operator,
        inputs: &[ValueId],
        blocks: &[BlockId],
        declared: &[Type],
    ) -> Result<Vec<ValueId>> {
        let types = self.infer(&operator, inputs, blocks, declared).and_then(|inferred| {
            if declared.is_empty() {
                return Ok(inferred);
            }
            admit(&operator, &inferred, declared).map(|()| declared.to_vec())
        });
        let types = types.map_err(|error| error.context(operator.kind()))?;
        Ok(self.unchecked(operator, inputs.to_vec(), blocks.to_vec(), types))
    }

    /// Adds a node with one output, whose type is inferred.
    pub fn value(&mut self, operator: Operator, inputs: &[ValueId]) -> Result<ValueId> {
        match self.node(operator, inputs, &[], &[])?[..] {
            [only] => Ok(only),
            _ => bail!("this node has not exactly one output"),
        }
    }

    /// Adds a node with one output, whose type is declared.
    pub fn typed(&mut self, operator: Operator, inputs: &[ValueId], ty: Type) -> Result<ValueId> {
        Ok(self.node(operator, inputs, &[], &[ty])?[0])
    }

    /// Adds a node with no output.
    pub fn effect(&mut self, operator: Operator, inputs: &[ValueId]) -> Result<()> {
        self.node(operator, inputs, &[], &[]).map(drop)
    }

    /// Adds a constant. A list, a dict or a `NamedTuple` of constants is made anew at each run.
    pub fn literal(&mut self, datum: impl Into<Datum>) -> Result<ValueId> {
        self.literal_within(datum.into(), crate::types::MAX_DEPTH)
    }

    fn literal_within(&mut self, datum: Datum, depth: usize) -> Result<ValueId> {
        let (operator, items) = match &datum {
            _ if super::is_literal(&datum, depth) => {
                return self.value(Operator::Constant(datum), &[]);
            }
            Datum::List(list) if depth > 0 => (Operator::ListConstruct, list.to_vec()),
            Datum::Tuple(tuple) if depth > 0 => (Operator::TupleConstruct, tuple.to_vec()),
            Datum::Dict(dict) if depth > 0 => (
                Operator::DictConstruct,
                dict.to_vec().into_iter().flat_map(<[_; 2]>::from).collect(),
            ),
            _ => bail!(Type: "a {} cannot be a constant", datum.ty()),
        };
        let items = items.into_iter().map(|item| self.literal_within(item, depth - 1));
        let items = items.collect::<Result<Vec<_>>>()?;
        self.typed(operator, &items, datum.ty())
    }

    /// Adds the first built-in operation of this name that takes `inputs`.
    pub fn builtin(&mut self, name: &str, inputs: &[ValueId]) -> Result<ValueId> {
        let types = self.types(inputs);
        let (builtin, _) = Builtin::find(name, &types)
            .ok_or_else(|| error!(Type: "`{name}` does not take ({})", listed(&types)))?;
        self.value(Operator::Builtin(builtin), inputs)
    }

    /// The graph that returns `result`, whose type callers know as `ty`.
    pub fn finish(mut self, result: ValueId, ty: Type) -> Graph {
        self.set_results(Graph::BODY, vec![result]);
        self.into_graph(ty)
    }

    /// The graph whose body has been given its results, however many, and perhaps its parameters.
    pub(crate) fn into_graph(self, result: Type) -> Graph {
        Graph { result, ..self.graph }
    }

    pub(crate) fn unchecked(
        &mut self,
        operator: Operator,
        inputs: Vec<ValueId>,
        blocks: Vec<BlockId>,
        types: Vec<Type>,
    ) -> Vec<ValueId> {
        let id = NodeId(self.graph.nodes.len() as u32);
        let outputs: Vec<_> = types.into_iter().map(|ty| self.new_value(ty, Some(id))).collect();
        let location = self.location.clone();
        self.graph.nodes.push(Node {
            operator,
            inputs,
            outputs: outputs.clone(),
            blocks,
            location,
        });
        self.graph.blocks[self.block.index()].nodes.push(id);
        outputs
    }

    fn new_value(&mut self, ty: Type, node: Option<NodeId>) -> ValueId {
        self.graph.values.push(Variable { ty, name: None, node });
        ValueId(self.graph.values.len() as u32 - 1)
    }
}
