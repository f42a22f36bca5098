//! What a table's columns must hold to be a method's arguments.
//!
//! A parameter's type says only that it is a tensor. Its dtype shows in what is done with it.

use std::collections::{HashMap, HashSet};
use std::iter::zip;

use tensorwood_table::Kind;
use tensorwood_tensor::registry::{self, Argument, Op};
use tensorwood_tensor::{DType, Value};

use crate::ir::{Graph, Node, NodeId, Operator, ValueId, short_name};
use crate::{Datum, Method, Program, Trees, Type};

/// Operations, besides views, whose result has the dtype of the tensors that they take.
const KEEPERS: [&str; 7] = ["cat", "clone", "column_stack", "flip", "hstack", "repeat", "stack"];

/// Dtypes, by how firmly a use that needs one decides. A wide float only keeps digits for a cast.
const FIRMNESS: [DType; 6] =
    [DType::F32, DType::F64, DType::I64, DType::U64, DType::Bool, DType::String];

impl Program {
    /// For each parameter of `method`, the dtype that its uses call for: strings for a lookup of words,
    /// integers for an index, and so on. What is only returned is text, and keeps every
    /// character. The rest have the dtype of the weights.
    pub fn argument_dtypes(&self, method: &Method) -> Vec<DType> {
        let graph = method.graph();
        let floats: Vec<_> = (self.state().into_iter())
            .filter_map(|attribute| {
                attribute
                    .value
                    .get::<&tensorwood_tensor::Tensor>()
                    .ok()
                    .map(|tensor| tensor.dtype())
            })
            .filter(|dtype| dtype.is_float())
            .collect();
        let usual = floats.first().filter(|first| floats.iter().all(|dtype| dtype == *first));
        let mut uses = Uses {
            program: self,
            graph,
            usual: usual.copied().unwrap_or(DType::F32),
            needs: HashMap::new(),
        };
        // A node's readers come after it, so backwards each need is known before it is passed on.
        let nodes: Vec<_> = graph.walk(Graph::BODY).collect();
        // A branch's results are known only once its node has been seen, which is after its blocks.
        for _ in 0..2 {
            nodes.iter().rev().for_each(|&node| uses.note(&graph[node]));
        }
        let dtype = |(parameter, value): (&crate::ir::Parameter, &ValueId)| {
            let declared = parameter.ty.members().iter().find_map(|ty| match ty {
                Type::Str => Some(DType::String),
                Type::Int => Some(DType::I64),
                Type::Bool => Some(DType::Bool),
                Type::Float | Type::Number => Some(DType::F64),
                _ => None,
            });
            let needed = uses.needs.get(value).map(|need| need.dtype);
            let as_it_is = || uses.is_only_returned(*value, &nodes).then_some(DType::String);
            declared.or(needed).or_else(as_it_is).unwrap_or(uses.usual)
        };
        zip(graph.parameters(), &graph[Graph::BODY].params).map(dtype).collect()
    }
}

struct Uses<'a> {
    program: &'a Program,
    graph: &'a Graph,
    usual: DType,
    needs: HashMap<ValueId, Need>,
}

#[derive(Clone, Copy)]
struct Need {
    dtype: DType,
    /// The higher decides between two uses.
    rank: usize,
}

impl Uses<'_> {
    fn need(&mut self, value: ValueId, dtype: DType) {
        // Arithmetic with the weights fails on a wider float, though a cast takes a narrower one.
        let rank = match FIRMNESS.iter().position(|&known| known == dtype) {
            _ if dtype == self.usual => 2,
            Some(at @ 2..) => at + 1,
            _ => 1,
        };
        self.insist(value, Need { dtype, rank });
    }

    fn insist(&mut self, value: ValueId, need: Need) {
        let known = self.needs.entry(value).or_insert(need);
        *known = if need.rank > known.rank { need } else { *known };
    }

    fn pass_on(&mut self, from: ValueId, to: &[ValueId]) {
        if let Some(&need) = self.needs.get(&from) {
            to.iter().for_each(|&value| self.insist(value, need));
        }
    }

    /// Whether nothing is done with `value` but to return it, alone or in a container.
    fn is_only_returned(&self, value: ValueId, nodes: &[NodeId]) -> bool {
        use Operator::{DictConstruct, ListConstruct, TupleConstruct};

        let mut carriers = HashSet::from([value]);
        nodes.iter().map(|&node| &self.graph[node]).all(|node| {
            let is_read = node.inputs.iter().any(|input| carriers.contains(input));
            let gathers = matches!(node.operator, DictConstruct | ListConstruct | TupleConstruct);
            carriers.extend(node.outputs.iter().filter(|_| is_read && gathers));
            gathers || !is_read
        }) && (nodes.iter().flat_map(|&node| &self.graph[node].blocks))
            .all(|&block| self.graph[block].results.iter().all(|value| !carriers.contains(value)))
    }

    fn maker(&self, value: ValueId) -> Option<&Node> {
        self.graph[value].node.map(|node| &self.graph[node])
    }

    /// What `value` holds, if it is a constant or an attribute.
    fn held(&self, value: ValueId) -> Option<Datum> {
        match &self.maker(value)?.operator {
            Operator::Constant(datum) => Some(datum.clone()),
            Operator::GetAttr(name) => self.program.get(name).ok(),
            _ => None,
        }
    }

    fn note(&mut self, node: &Node) {
        match &node.operator {
            Operator::Tensor(op) => self.note_operation(op, node),
            Operator::ListConstruct
            | Operator::TupleConstruct
            | Operator::Cast
            | Operator::GetField(_) => {
                self.pass_on(node.outputs[0], &node.inputs);
            }
            Operator::If | Operator::GradMode(_) => {
                for &block in &node.blocks {
                    zip(&node.outputs, &self.graph[block].results)
                        .for_each(|(&from, &to)| self.pass_on(from, &[to]));
                }
            }
            Operator::Index(_) => {
                node.inputs.iter().for_each(|&input| self.need(input, DType::I64))
            }
            Operator::Builtin(builtin) if builtin.name == "getitem" => {
                self.pass_on(node.outputs[0], &node.inputs[..1])
            }
            _ => {}
        }
    }

    fn note_operation(&mut self, op: &'static Op, node: &Node) {
        let (name, inputs) = (short_name(op.name), &node.inputs[..]);
        let object =
            inputs.first().and_then(|&first| self.held(first)?.to_value(registry::Kind::Any).ok());
        let is_text = |&input: &ValueId| match self.held(input) {
            Some(Datum::Tensor(tensor)) => tensor.dtype() == DType::String,
            other => matches!(other, Some(Datum::Str(_))),
        };
        let is_integer = |&input: &ValueId| {
            let held = self.held(input).and_then(|held| held.to_value(registry::Kind::Any).ok());
            matches!(held, Some(Value::DType(DType::I32 | DType::I64)))
        };
        match (name.split_once('.'), &object) {
            (Some(("Booster", _)), Some(trees)) => self.note_trees(trees, inputs[1]),
            (Some((class @ ("Table" | "Vocabulary"), _)), Some(object)) if inputs.len() > 1 => {
                let ask = registry::function(&format!("{class}.key_dtype"))
                    .map(|function| function.overloads[0]);
                if let Some(Ok(Value::DType(dtype))) =
                    ask.map(|op| op.call(std::slice::from_ref(object)))
                {
                    self.need(inputs[1], dtype);
                }
            }
            (Some(("strings", function)), _) if function != "as_string" => {
                self.need(inputs[0], DType::String)
            }
            _ if matches!(name, "embedding" | "embedding_bag" | "one_hot") => {
                let ids = zip(op.params, inputs)
                    .filter(|(param, _)| matches!(param.name, "input" | "indices"));
                ids.for_each(|(_, &input)| self.need(input, DType::I64));
            }
            _ if matches!(name, "eq" | "ne" | "lt" | "le" | "gt" | "ge")
                && inputs.iter().any(is_text) =>
            {
                inputs.iter().for_each(|&input| self.need(input, DType::String));
            }
            // Read as a float, a missing id would become a real one.
            _ if matches!(name, "long" | "int")
                || name == "to" && inputs.iter().any(is_integer) =>
            {
                self.insist(inputs[0], Need { dtype: DType::I64, rank: 0 })
            }
            _ if matches!(name, "float" | "double" | "to") => self.need(inputs[0], DType::F64),
            _ if matches!(name, "bitwise_not") => self.need(inputs[0], DType::Bool),
            _ if op.is_view || KEEPERS.contains(&name) => {
                self.pass_on(node.outputs[0], &inputs[..1])
            }
            _ => {
                // An id may be shifted or clamped on its way to a lookup.
                let is_of_ids = self
                    .needs
                    .get(&node.outputs[0])
                    .is_some_and(|need| need.dtype == DType::I64 && need.rank > 0)
                    && matches!(
                        name,
                        "add"
                            | "sub"
                            | "mul"
                            | "clamp"
                            | "clamp_min"
                            | "clamp_max"
                            | "remainder"
                            | "floor_divide"
                    );
                for (param, &input) in zip(op.params, inputs) {
                    let dtype = match param.name {
                        "condition" | "mask" => DType::Bool,
                        "index" | "indices" => DType::I64,
                        _ if is_of_ids => DType::I64,
                        _ => self.usual,
                    };
                    self.need(input, dtype);
                }
            }
        }
    }

    /// Each column in a list must be of the kind that the trees were trained on.
    fn note_trees(&mut self, trees: &Value, data: ValueId) {
        let Some(model) =
            <&Trees>::from_value(trees).ok().and_then(|trees| trees.learner().model())
        else {
            return;
        };
        let is_list = |node: &&Node| {
            matches!(node.operator, Operator::ListConstruct | Operator::TupleConstruct)
        };
        let columns = self.maker(data).filter(is_list).map(|list| list.inputs.clone());
        for (at, column) in columns.into_iter().flatten().enumerate() {
            match model.schema.kind(at) {
                Kind::Named(names) if names.integers().is_some() => self.need(column, DType::F64),
                Kind::Named(_) => self.need(column, DType::String),
                _ => {}
            }
        }
    }
}
