//! Writing the text form.

use std::collections::HashMap;
use std::fmt::Write;

use tensorwood_base::{Error, error};
use tensorwood_tensor::Tensor;

use crate::Datum;
use crate::ir::{BlockId, Graph, IndexItem, Location, MAX_NESTING, NodeId, Operator, ValueId};
use crate::types::MAX_DEPTH;

macro_rules! put {
    ($writer:expr, $($text:tt)+) => {{
        // Writing to a `String` cannot fail.
        let _ = write!($writer.text, $($text)+);
    }};
}

/// Text that is being written, and the tensors that it refers to by name.
#[derive(Default)]
pub(crate) struct Writer {
    pub text: String,
    pub tensors: Vec<(String, Tensor)>,
    /// What the next tensors are named after.
    pub owner: String,
    /// Why the text will not parse back, if it will not.
    pub fault: Option<Error>,
    is_exact: bool,
    /// The position in `tensors` of each, by identity, and how many each owner has.
    tensor_positions: HashMap<usize, usize>,
    tensor_counts: HashMap<String, usize>,
    /// The label of each container, by address, and whether its text is complete. Holding the
    /// container keeps its address from being used again.
    labels: HashMap<usize, (usize, bool, Datum)>,
}

impl Writer {
    /// Exact text has operations' full names, and lines of source.
    pub fn new(is_exact: bool) -> Self {
        Self { is_exact, ..Self::default() }
    }

    pub fn graph(&mut self, graph: &Graph, depth: usize) {
        let body = &graph[Graph::BODY];
        put!(self, "{:1$}graph(", "", 2 * depth);
        self.each(body.params.iter().enumerate(), |this, (at, &value)| {
            let Some(parameter) = graph.parameters().get(at) else {
                return this.define(graph, value);
            };
            put!(this, "{}", if parameter.is_keyword { "*" } else { "" });
            this.define(graph, value);
            if graph.debug_name(value) != parameter.name {
                put!(this, " as {:?}", parameter.name);
            }
            if let Some(default) = &parameter.default {
                put!(this, " = ");
                this.datum(default);
            }
        });
        put!(self, ") -> {:#}:\n", graph.result_type());
        self.body(graph, Graph::BODY, "return", depth + 1);
    }

    fn body(&mut self, graph: &Graph, block: BlockId, ending: &str, depth: usize) {
        if depth > 2 * MAX_NESTING + 3 {
            return put!(self, "...\n");
        }
        graph[block].nodes.iter().for_each(|&node| self.node(graph, node, depth));
        put!(self, "{:1$}{ending} (", "", 2 * depth);
        self.each(&graph[block].results, |this, &value| put!(this, "%{}", graph.debug_name(value)));
        put!(self, ")\n");
    }

    fn node(&mut self, graph: &Graph, id: NodeId, depth: usize) {
        let node = &graph[id];
        put!(self, "{:1$}", "", 2 * depth);
        self.each(&node.outputs, |this, &value| this.define(graph, value));
        put!(self, "{}= ", if node.outputs.is_empty() { "" } else { " " });
        self.operator(&node.operator);
        put!(self, "(");
        self.each(node.inputs.iter().enumerate(), |this, (at, &value)| {
            if let Operator::Tensor(op) = node.operator {
                put!(this, "{}=", op.params[at].name);
            }
            put!(this, "%{}", graph.debug_name(value));
        });
        match node.location.as_deref() {
            Some(Location { file, line, text, columns }) if self.is_exact => {
                // A file that is handed on should not tell of its author's folders.
                let file = file.rsplit(['/', '\\']).next().unwrap_or_default();
                put!(self, ") @ {file:?} {line} {} {} {text:?}\n", columns.start, columns.end);
            }
            Some(Location { file, line, .. }) => put!(self, ") # {}:{line}\n", file.escape_debug()),
            None => put!(self, ")\n"),
        }
        if let Operator::FusionGroup(group) = &node.operator {
            self.graph(group, depth + 1);
        }
        for (at, &block) in node.blocks.iter().enumerate() {
            put!(self, "{:1$}block{at}(", "", 2 * depth + 2);
            self.each(&graph[block].params, |this, &value| this.define(graph, value));
            put!(self, "):\n");
            self.body(graph, block, "->", depth + 2);
        }
    }

    fn operator(&mut self, operator: &Operator) {
        use Operator::*;

        match operator {
            Tensor(op) if self.is_exact => put!(self, "aten::{}", op.name),
            _ => put!(self, "{}", operator.kind()),
        }
        match operator {
            Constant(datum) => self.bracketed(|this| this.datum(datum)),
            GradMode(is_on) => self.bracketed(|this| this.datum(&Datum::Bool(*is_on))),
            GetAttr(name) | SetAttr(name) | Call(name) => put!(self, "[name={name:?}]"),
            Raise(text) | Guard(text) => put!(self, "[{text:?}]"),
            Foreign(foreign) => put!(self, "[name={:?}]", foreign.name),
            IsInstance(ty) => put!(self, "[{ty:#}]"),
            GetField(at) | SetField(at) => put!(self, "[{at}]"),
            Index(items) => self.bracketed(|this| {
                this.each(items.iter(), |this, item| match item {
                    IndexItem::Value => put!(this, "value"),
                    IndexItem::Slice => put!(this, "slice"),
                    IndexItem::Ellipsis => put!(this, "..."),
                });
            }),
            _ => {}
        }
    }

    fn define(&mut self, graph: &Graph, value: ValueId) {
        put!(self, "%{} : {:#}", graph.debug_name(value), graph[value].ty);
    }

    fn bracketed(&mut self, inside: impl FnOnce(&mut Self)) {
        put!(self, "[");
        inside(self);
        put!(self, "]");
    }

    fn each<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Self, T)) {
        for (at, item) in items.into_iter().enumerate() {
            put!(self, "{}", if at == 0 { "" } else { ", " });
            write(self, item);
        }
    }

    /// A container that can change is `&label Type(items)`, and after that `*label`.
    pub fn datum(&mut self, datum: &Datum) {
        self.datum_within(datum, MAX_DEPTH);
    }

    fn datum_within(&mut self, datum: &Datum, depth: usize) {
        let items = match datum {
            Datum::None | Datum::Bool(_) | Datum::Int(_) => return put!(self, "{datum}"),
            Datum::Float(number) => return put!(self, "{number:?}"),
            Datum::Complex(real, imaginary) => {
                return put!(self, "complex({real:?}, {imaginary:?})");
            }
            Datum::DType(dtype) => return put!(self, "{}", dtype.name()),
            Datum::Str(text) => return put!(self, "{text:?}"),
            Datum::Tensor(tensor) => return self.tensor(tensor),
            Datum::Generator(_) | Datum::Index(_) => {
                return self.refuse(error!("a {} cannot be saved", datum.ty()));
            }
            _ if depth == 0 => {
                return self.refuse(error!("values nest more than {MAX_DEPTH} deep"));
            }
            Datum::Tuple(tuple) => {
                tuple.named().iter().for_each(|_| put!(self, "{:#}", datum.ty()));
                return self.items(tuple, depth - 1);
            }
            _ if let Some(&(label, is_complete, _)) =
                datum.address().and_then(|at| self.labels.get(&at)) =>
            {
                return if is_complete {
                    put!(self, "*{label}")
                } else {
                    self.refuse(error!("a value contains itself"))
                };
            }
            Datum::List(list) => list.to_vec(),
            Datum::Dict(dict) => dict.to_vec().into_iter().flat_map(<[_; 2]>::from).collect(),
            Datum::Instance(instance) => instance.to_vec(),
            Datum::Opaque(object) => match object.to_tensors() {
                Ok(tensors) => tensors.into_iter().map(Datum::Tensor).collect(),
                Err(error) => return self.refuse(error),
            },
        };
        let (address, label) = (datum.address().unwrap_or_default(), self.labels.len());
        self.labels.insert(address, (label, false, datum.clone()));
        put!(self, "&{label} {:#}", datum.ty());
        self.items(&items, depth - 1);
        self.labels.insert(address, (label, true, datum.clone()));
    }

    fn items(&mut self, items: &[Datum], depth: usize) {
        put!(self, "(");
        self.each(items, |this, item| this.datum_within(item, depth));
        put!(self, ")");
    }

    fn tensor(&mut self, tensor: &Tensor) {
        let at = *self.tensor_positions.entry(tensor.id()).or_insert_with(|| {
            let count = self.tensor_counts.entry(self.owner.clone()).or_default();
            let name =
                if *count == 0 { self.owner.clone() } else { format!("{}#{count}", self.owner) };
            *count += 1;
            self.tensors.push((name, tensor.clone()));
            self.tensors.len() - 1
        });
        let flag = if tensor.requires_grad() { ", requires_grad" } else { "" };
        put!(self, "tensor({:?}{flag})", self.tensors[at].0);
    }

    fn refuse(&mut self, fault: Error) {
        self.fault.get_or_insert_with(|| fault.context(format_args!("`{}`", self.owner)));
        put!(self, "...");
    }
}
