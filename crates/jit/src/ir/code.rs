//! A graph as Python, for people to read.

use super::operator::short_name;
use super::{BlockId, Graph, IndexItem, MAX_NESTING, Node, Operator, ValueId};
use crate::{Datum, Type};

/// The operations that Python spells between their operands.
const INFIX: [(&str, &str); 20] = [
    ("add", "+"),
    ("sub", "-"),
    ("mul", "*"),
    ("truediv", "/"),
    ("floordiv", "//"),
    ("mod", "%"),
    ("pow", "**"),
    ("and", "&"),
    ("or", "|"),
    ("xor", "^"),
    ("lshift", "<<"),
    ("rshift", ">>"),
    ("eq", "=="),
    ("ne", "!="),
    ("lt", "<"),
    ("le", "<="),
    ("gt", ">"),
    ("ge", ">="),
    ("is", "is"),
    ("is_not", "is not"),
];

impl Graph {
    /// Its parameters and its result, as `name(x: Tensor, n: int = 2) -> Tensor`.
    pub fn schema(&self, name: &str) -> String {
        let mut parts = Vec::new();
        for (at, parameter) in self.parameters.iter().enumerate() {
            if parameter.is_keyword
                && !self.parameters[..at].last().is_some_and(|last| last.is_keyword)
            {
                parts.push("*".to_owned());
            }
            let default = parameter
                .default
                .as_ref()
                .map_or_else(String::new, |value| format!(" = {value:?}"));
            parts.push(format!("{}: {}{default}", parameter.name, parameter.ty));
        }
        format!("{name}({}) -> {}", parts.join(", "), self.result)
    }

    /// A listing in the manner of Python, with a statement for each node.
    pub fn code(&self, name: &str) -> String {
        let mut listing =
            Listing { graph: self, text: format!("def {}:\n", self.schema(name)), depth: 0 };
        listing.suite(Self::BODY, &[], |listing| {
            listing.line(&format!("return {}", listing.list(&self[Self::BODY].results)));
        });
        listing.text
    }
}

struct Listing<'a> {
    graph: &'a Graph,
    text: String,
    depth: usize,
}

impl Listing<'_> {
    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth));
    }

    /// An indented block, whose results go to `targets`, and then what `finish` writes.
    fn suite(&mut self, block: BlockId, targets: &[String], finish: impl FnOnce(&mut Self)) {
        let (graph, start) = (self.graph, self.text.len());
        self.depth += 1;
        if self.depth <= MAX_NESTING + 1 {
            graph[block].nodes.iter().for_each(|&node| self.statement(&graph[node]));
        }
        self.assign(targets, &self.list(&graph[block].results));
        finish(self);
        if self.text.len() == start {
            self.line("pass");
        }
        self.depth -= 1;
    }

    fn assign(&mut self, targets: &[String], values: &str) {
        if !targets.is_empty() {
            self.line(&format!("{} = {values}", targets.join(", ")));
        }
    }

    fn name(&self, value: ValueId) -> String {
        match self.graph.constant(value) {
            Some(constant) => format!("{constant:?}"),
            None if self.graph[value].name.is_none() => format!("_{}", value.index()),
            None => self.graph.debug_name(value).replace('.', "_"),
        }
    }

    fn names(&self, values: &[ValueId]) -> Vec<String> {
        values.iter().map(|&value| self.name(value)).collect()
    }

    fn list(&self, values: &[ValueId]) -> String {
        self.names(values).join(", ")
    }

    fn statement(&mut self, node: &Node) {
        let (inputs, outputs) = (self.names(&node.inputs), self.names(&node.outputs));
        match &node.operator {
            Operator::Constant(_) => {}
            Operator::If => {
                self.line(&format!("if {}:", inputs[0]));
                self.suite(node.blocks[0], &outputs, |_| {});
                self.line("else:");
                self.suite(node.blocks[1], &outputs, |_| {});
            }
            Operator::Loop => {
                let mut carried = self.names(&self.graph[node.blocks[0]].params);
                let going = format!("{}_goes_on", carried[0]);
                let trip = std::mem::replace(&mut carried[0], going.clone());
                self.assign(&carried, &inputs[1..].join(", "));
                self.line(&format!("for {trip} in range({}):", inputs[0]));
                self.line(&format!("    if not {going}: break"));
                self.suite(node.blocks[0], &carried, |_| {});
                self.assign(&outputs, &carried[1..].join(", "));
            }
            Operator::GradMode(is_on) => {
                self.line(if *is_on { "with enable_grad():" } else { "with no_grad():" });
                self.suite(node.blocks[0], &outputs, |_| {});
            }
            Operator::SetAttr(name) => self.line(&format!("self.{name} = {}", inputs[0])),
            Operator::SetField(at) => {
                self.line(&format!("{} = {}", self.field(node.inputs[0], *at), inputs[1]))
            }
            Operator::Raise(class) => self.line(&format!("raise {class}({})", inputs[0])),
            Operator::Guard(claim) => self.line(&format!("guard({}, {claim:?})", inputs[0])),
            Operator::Unpack => self.line(&format!("[{}] = {}", outputs.join(", "), inputs[0])),
            _ if outputs.is_empty() => self.line(&self.expression(node, &inputs)),
            _ => self.assign(&outputs, &self.expression(node, &inputs)),
        }
    }

    fn expression(&self, node: &Node, inputs: &[String]) -> String {
        let (all, ty) = (inputs.join(", "), || &self.graph[node.outputs[0]].ty);
        match &node.operator {
            Operator::Tensor(op) => {
                let arguments = op.params.iter().zip(&node.inputs).zip(inputs).filter_map(
                    |((param, &value), text)| {
                        let Some(default) = param.default else { return Some(text.clone()) };
                        let default = Datum::from_value(default(), &Type::Any);
                        let is_default =
                            self.graph.constant(value).is_some_and(|given| given.is(&default));
                        (!is_default).then(|| format!("{}={text}", param.name))
                    },
                );
                format!(
                    "tensorwood.{}({})",
                    short_name(op.name),
                    arguments.collect::<Vec<_>>().join(", ")
                )
            }
            Operator::Builtin(builtin) => {
                match (INFIX.iter().find(|(name, _)| *name == builtin.name), inputs) {
                    (Some((_, sign)), [a, b]) => format!("{a} {sign} {b}"),
                    (_, [items, index]) if builtin.name == "getitem" => format!("{items}[{index}]"),
                    _ => format!("{}({all})", builtin.name),
                }
            }
            Operator::GetAttr(name) => format!("self.{name}"),
            Operator::GetField(at) => self.field(node.inputs[0], *at),
            Operator::Call(name) => format!("self.{name}({all})"),
            Operator::Foreign(foreign) => format!("{}({all})", foreign.name),
            Operator::Print => format!("print({all})"),
            Operator::Uninitialized => format!("uninitialized({})", ty()),
            Operator::Cast => format!("cast({}, {all})", ty()),
            Operator::IsInstance(ty) => format!("isinstance({all}, {ty})"),
            Operator::ListConstruct => format!("[{all}]"),
            Operator::TupleConstruct => {
                format!("({all}{})", if inputs.len() == 1 { "," } else { "" })
            }
            Operator::DictConstruct => {
                format!(
                    "{{{}}}",
                    inputs.chunks(2).map(|entry| entry.join(": ")).collect::<Vec<_>>().join(", ")
                )
            }
            Operator::InstanceConstruct => format!("{}({all})", ty()),
            Operator::Index(items) => {
                let mut inputs = inputs.iter().map(String::as_str);
                let mut take = |count| inputs.by_ref().take(count).collect::<Vec<_>>().join(":");
                let items = items.iter().map(|item| match item {
                    IndexItem::Value => take(1),
                    IndexItem::Slice => take(3),
                    IndexItem::Ellipsis => "...".to_owned(),
                });
                format!("index[{}]", items.collect::<Vec<_>>().join(", "))
            }
            _ => format!("fused({all})"),
        }
    }

    fn field(&self, owner: ValueId, at: usize) -> String {
        match &self.graph[owner].ty {
            Type::Class(class) => format!("{}.{}", self.name(owner), class.field_names()[at]),
            _ => format!("{}[{at}]", self.name(owner)),
        }
    }
}
