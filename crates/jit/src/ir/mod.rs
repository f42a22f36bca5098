//! Programs as graphs in typed static single assignment form.
//!
//! A [`Graph`] owns its nodes, values and blocks, which are known by small ids. Control flow is
//! structured: a node such as `prim::If` owns blocks, which take parameters and yield results.

mod builder;
mod code;
mod location;
mod operator;
pub(crate) mod text;
mod typing;
mod verify;

use std::ops::Index;
use std::sync::Arc;

pub use self::builder::Builder;
pub use self::location::Location;
pub(crate) use self::operator::short_name;
pub use self::operator::{Foreign, IndexItem, Operator};
pub(crate) use self::typing::{fit, is_literal};
use crate::{Datum, Type};

/// How deeply blocks may nest, after inlining too.
pub const MAX_NESTING: usize = 100;

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident: $item:ident in $arena:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $id(u32);

        impl $id {
            /// A small number that no other of its kind in the graph has.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Graph {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$arena[id.index()]
            }
        }
    )*};
}

ids! {
    /// A [`Node`], as `graph[id]`.
    NodeId: Node in nodes;
    /// A [`Variable`], as `graph[id]`.
    ValueId: Variable in values;
    /// A [`Block`], as `graph[id]`.
    BlockId: Block in blocks;
}

/// One function. It is made by a [`Builder`] or parsed from text, and then never changes.
#[derive(Clone, Debug)]
pub struct Graph {
    nodes: Vec<Node>,
    values: Vec<Variable>,
    blocks: Vec<Block>,
    parameters: Vec<Parameter>,
    result: Type,
}

/// What a caller must know of one of a graph's inputs.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name as a keyword.
    pub name: String,
    /// What it takes.
    pub ty: Type,
    /// Its value when it is left out.
    pub default: Option<Datum>,
    /// Whether it must be passed by name.
    pub is_keyword: bool,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it does.
    pub operator: Operator,
    /// What it reads.
    pub inputs: Vec<ValueId>,
    /// What it defines.
    pub outputs: Vec<ValueId>,
    /// The branches or the body that it runs.
    pub blocks: Vec<BlockId>,
    /// The source that it came from.
    pub location: Option<Arc<Location>>,
}

/// A value that is defined once.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its type.
    pub ty: Type,
    /// The name that it had in the source, which others may share.
    pub name: Option<Arc<str>>,
    /// The node that defines it, unless it is a block's parameter.
    pub node: Option<NodeId>,
}

/// Nodes that run in order. They may read the values of enclosing blocks.
#[derive(Clone, Debug, Default)]
pub struct Block {
    /// What it is given.
    pub params: Vec<ValueId>,
    /// What it does.
    pub nodes: Vec<NodeId>,
    /// What it yields.
    pub results: Vec<ValueId>,
}

impl Graph {
    /// The outermost block. It has a value for each parameter, and one result.
    pub const BODY: BlockId = BlockId(0);

    /// Its parameters.
    pub fn parameters(&self) -> &[Parameter] {
        &self.parameters
    }

    /// The declared type of its result.
    pub fn result_type(&self) -> &Type {
        &self.result
    }

    /// The nodes of `block` and of the blocks within it, each before those that it owns.
    pub fn walk(&self, block: BlockId) -> impl Iterator<Item = NodeId> {
        let mut pending: Vec<_> = self[block].nodes.iter().rev().copied().collect();
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(self[node].blocks.iter().flat_map(|&inner| &self[inner].nodes).rev());
            Some(node)
        })
    }

    /// What `value` holds, if it is a constant.
    pub fn constant(&self, value: ValueId) -> Option<&Datum> {
        if let Operator::Constant(datum) = &self[self[value].node?].operator {
            Some(datum)
        } else {
            None
        }
    }

    /// The name of `value` in the text form, without its `%`: `x.3`, or `7`.
    pub fn debug_name(&self, value: ValueId) -> String {
        let is_parameter = self[Self::BODY].params.contains(&value);
        match &self[value].name {
            Some(name) if is_parameter => name.to_string(),
            Some(name) => format!("{name}.{}", value.0),
            None => value.0.to_string(),
        }
    }

    /// The values that `node` reads, itself or within its blocks.
    pub(crate) fn reads(&self, node: NodeId) -> impl Iterator<Item = ValueId> {
        let inner = self[node].blocks.iter().flat_map(|&block| self.reads_within(block));
        self[node].inputs.iter().copied().chain(inner)
    }

    /// The values that are read in `block`, or in the blocks within it.
    pub(crate) fn reads_within(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        let own = |node: NodeId| {
            let results = self[node].blocks.iter().flat_map(|&block| &self[block].results);
            self[node].inputs.iter().chain(results)
        };
        self.walk(block).flat_map(own).chain(&self[block].results).copied()
    }

    pub(crate) fn node_mut(&mut self, node: NodeId) -> &mut Node {
        &mut self.nodes[node.index()]
    }

    pub(crate) fn block_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block.index()]
    }

    pub(crate) fn value_mut(&mut self, value: ValueId) -> &mut Variable {
        &mut self.values[value.index()]
    }

    /// How many ids its values use.
    pub(crate) fn value_count(&self) -> usize {
        self.values.len()
    }
}
