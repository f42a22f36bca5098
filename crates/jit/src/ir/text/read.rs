//! Reading graphs from the text form.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use tensorwood_base::{Error, Result, bail, ensure, error};
use tensorwood_tensor::registry::{self, Op};
use tensorwood_tensor::{Tensor, Value};

use super::scan::{self, Token};
use crate::builtins::Builtin;
use crate::ir::typing::listed;
use crate::ir::{
    BlockId, Builder, Graph, IndexItem, Location, MAX_NESTING, Operator, Parameter, ValueId,
};
use crate::{Datum, Type};

/// A place in some text, and what the text may refer to.
pub(crate) struct Reader<'a> {
    rest: &'a str,
    pub(super) tensors: HashMap<&'a str, &'a Tensor>,
    pub(super) labelled: HashMap<usize, Datum>,
}

/// A graph that is being read, and its values by name.
#[derive(Default)]
struct Scope<'a> {
    builder: Builder,
    values: HashMap<&'a str, ValueId>,
}

impl<'a> Reader<'a> {
    /// What `read` makes of all of `text`. An error names its line.
    pub fn whole<T>(
        text: &'a str,
        tensors: &'a [(String, Tensor)],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let tensors = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let mut reader = Self { rest: text, tensors, labelled: HashMap::new() };
        let result = read(&mut reader).and_then(|result| match reader.peek() {
            Token::End => Ok(result),
            _ => Err(reader.unexpected("the end")),
        });
        let line = text[..text.len() - reader.rest.len()].matches('\n').count() + 1;
        result.map_err(|error| error.context(format_args!("line {line}")))
    }

    pub fn peek(&self) -> Token<'a> {
        scan::next(self.rest).0
    }

    fn advance(&mut self) {
        self.rest = scan::next(self.rest).1;
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        match self.peek() {
            Token::End => error!("expected {wanted}, but the text ends"),
            Token::Word(found) | Token::Quoted(found) | Token::Mark(found) => {
                error!("expected {wanted}, but found `{found:.40}`")
            }
        }
    }

    /// Passes over the next token if it is this word or mark.
    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = matches!(self.peek(), Token::Word(next) | Token::Mark(next) if next == text);
        if is_next {
            self.advance();
        }
        is_next
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn word(&mut self) -> Result<&'a str> {
        let Token::Word(word) = self.peek() else { return Err(self.unexpected("a name")) };
        self.advance();
        Ok(word)
    }

    pub fn string(&mut self) -> Result<String> {
        let Token::Quoted(text) = self.peek() else { return Err(self.unexpected("a string")) };
        self.advance();
        scan::unescape(text)
    }

    pub(super) fn number<T: FromStr>(&mut self) -> Result<T> {
        let word = self.word()?;
        word.parse().map_err(|_| error!("`{word:.40}` is not a suitable number"))
    }

    /// Items with commas between them, up to the mark `end`.
    pub(super) fn until<T>(
        &mut self,
        end: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A graph, which is yet to be verified.
    pub fn graph(&mut self, depth: usize) -> Result<Graph> {
        let mut scope = Scope::default();
        self.expect("graph")?;
        self.expect("(")?;
        self.until(")", |this| {
            let is_keyword = this.eat("*");
            let (spelt, ty) = this.definition()?;
            let name = if this.eat("as") { this.string()? } else { spelt.to_owned() };
            let default = this.eat("=").then(|| this.datum()).transpose()?;
            let value = scope.builder.parameter(Parameter { name, ty, default, is_keyword });
            scope.define(spelt, value)
        })?;
        self.expect("->")?;
        let result = self.ty()?;
        self.body(&mut scope, Graph::BODY, "return", depth)?;
        Ok(scope.builder.into_graph(result))
    }

    fn body(
        &mut self,
        scope: &mut Scope<'a>,
        block: BlockId,
        ending: &str,
        depth: usize,
    ) -> Result<()> {
        ensure!(depth <= MAX_NESTING + 1, "blocks nest more than {MAX_NESTING} deep");
        self.expect(":")?;
        let outer = scope.builder.enter(block);
        while !self.eat(ending) {
            self.node(scope, depth)?;
        }
        self.expect("(")?;
        let results = self.until(")", |this| scope.find(this.value_name()?))?;
        scope.builder.set_results(block, results);
        scope.builder.enter(outer);
        Ok(())
    }

    fn node(&mut self, scope: &mut Scope<'a>, depth: usize) -> Result<()> {
        let (names, declared): (Vec<_>, Vec<_>) =
            self.until("=", Self::definition)?.into_iter().unzip();
        let kind = self.word()?;
        let primitive = kind.strip_prefix("prim::").filter(|&name| name != "FusionGroup");
        let primitive = primitive.map(|name| self.primitive(name)).transpose()?;
        self.expect("(")?;
        let arguments = self.until(")", |this| {
            let keyword =
                if kind.starts_with("aten::") { (this.word()?, this.expect("=")?).0 } else { "" };
            Ok((keyword, scope.find(this.value_name()?)?))
        })?;
        let location = self.eat("@").then(|| self.location()).transpose()?;
        let mut inputs: Vec<_> = arguments.iter().map(|&(_, value)| value).collect();
        let operator = match (primitive, kind.split_once("::")) {
            (Some(operator), _) => operator,
            (_, Some(("prim", _))) => Operator::FusionGroup(self.graph(depth + 1)?.into()),
            (_, Some(("py", name))) => {
                let types = scope.builder.types(&inputs);
                let found = Builtin::find(name, &types);
                Operator::Builtin(
                    found.ok_or_else(|| error!("there is no {kind}({})", listed(&types)))?.0,
                )
            }
            (_, Some(("aten", name))) => {
                let op = resolve(&scope.builder, name, &arguments)?;
                inputs = complete(&mut scope.builder, op, &arguments)?;
                Operator::Tensor(op)
            }
            _ => bail!("there is no operator `{kind}`"),
        };
        let mut blocks = Vec::new();
        while self.eat(&format!("block{}", blocks.len())) {
            blocks.push(self.block(scope, depth + 1)?);
        }
        scope.builder.locate(location);
        let outputs = scope.builder.node(operator, &inputs, &blocks, &declared)?;
        ensure!(outputs.len() == names.len(), "{kind} has {} outputs", outputs.len());
        names.into_iter().zip(outputs).try_for_each(|(name, value)| scope.define(name, value))
    }

    fn block(&mut self, scope: &mut Scope<'a>, depth: usize) -> Result<BlockId> {
        let block = scope.builder.new_block();
        self.expect("(")?;
        for (name, ty) in self.until(")", Self::definition)? {
            let value = scope.builder.block_param(block, ty);
            scope.define(name, value)?;
        }
        self.body(scope, block, "->", depth).map(|()| block)
    }

    /// A `prim::` operator, with what it has in brackets.
    fn primitive(&mut self, name: &str) -> Result<Operator> {
        use Operator::*;

        if !self.eat("[") {
            let plain = [If, Loop, Print, Uninitialized, Cast, Unpack];
            let constructors = [ListConstruct, TupleConstruct, DictConstruct, InstanceConstruct];
            let found = plain
                .into_iter()
                .chain(constructors)
                .find(|op| op.kind().strip_prefix("prim::") == Some(name));
            return found
                .ok_or_else(|| error!("there is no operator `prim::{name}` without brackets"));
        }
        if self.eat("name") {
            self.expect("=")?;
        }
        let operator = match name {
            "Constant" => Constant(self.datum()?),
            "GradMode" => GradMode(self.datum()?.get()?),
            "GetAttr" => GetAttr(self.string()?.into()),
            "SetAttr" => SetAttr(self.string()?.into()),
            "CallMethod" => Call(self.string()?.into()),
            "RaiseException" => Raise(self.string()?.into()),
            "Guard" => Guard(self.string()?.into()),
            "isinstance" => IsInstance(self.ty()?),
            "GetField" => GetField(self.number()?),
            "SetField" => SetField(self.number()?),
            "Index" => return self.until("]", Self::index_item).map(|items| Index(items.into())),
            _ => bail!("`prim::{name}[...]` cannot be read from text"),
        };
        self.expect("]").map(|()| operator)
    }

    fn index_item(&mut self) -> Result<IndexItem> {
        match self.word()? {
            "value" => Ok(IndexItem::Value),
            "slice" => Ok(IndexItem::Slice),
            "..." => Ok(IndexItem::Ellipsis),
            other => bail!("`{other}` is no item of an index"),
        }
    }

    fn location(&mut self) -> Result<Arc<Location>> {
        let (file, line, columns) =
            (self.string()?.into(), self.number()?, self.number()?..self.number()?);
        Ok(Arc::new(Location { file, line, columns, text: self.string()?.into() }))
    }

    fn value_name(&mut self) -> Result<&'a str> {
        let word = self.word()?;
        word.strip_prefix('%').ok_or_else(|| error!("expected a %value, but found `{word:.40}`"))
    }

    fn definition(&mut self) -> Result<(&'a str, Type)> {
        let name = self.value_name()?;
        self.expect(":")?;
        Ok((name, self.ty()?))
    }
}

impl<'a> Scope<'a> {
    fn define(&mut self, name: &'a str, value: ValueId) -> Result<()> {
        ensure!(self.values.insert(name, value).is_none(), "%{name} is defined twice");
        let stem = name.split('.').next().filter(|stem| stem.parse::<u64>().is_err());
        stem.into_iter().for_each(|stem| self.builder.name(value, stem));
        Ok(())
    }

    fn find(&self, name: &str) -> Result<ValueId> {
        self.values.get(name).copied().ok_or_else(|| error!("%{name} is not defined"))
    }
}

/// The overload that takes these named arguments. One that has just those parameters comes first.
fn resolve(graph: &Graph, name: &str, arguments: &[(&str, ValueId)]) -> Result<&'static Op> {
    let functions = ["", "Tensor.", "nn.functional."]
        .map(|prefix| registry::function(&format!("{prefix}{name}")));
    let takes = |op: &&Op| {
        let suits = |&(keyword, value): &(&str, ValueId)| {
            op.params
                .iter()
                .any(|param| param.name == keyword && graph[value].ty.suits_param(param))
        };
        let is_given = |name| arguments.iter().any(|&(keyword, _)| keyword == name);
        arguments.iter().all(suits)
            && op.params.iter().all(|param| param.default.is_some() || is_given(param.name))
    };
    let keywords = || arguments.iter().map(|&(keyword, _)| keyword);
    let overloads =
        functions.into_iter().flatten().flat_map(|function| function.overloads.iter().copied());
    let best = overloads
        .filter(takes)
        .min_by_key(|op| !op.params.iter().map(|param| param.name).eq(keywords()));
    best.ok_or_else(|| {
        let given =
            arguments.iter().map(|&(keyword, value)| format!("{keyword}: {}", graph[value].ty));
        error!("there is no aten::{name}({})", given.collect::<Vec<_>>().join(", "))
    })
}

/// An input for each of `op`'s parameters.
fn complete(builder: &mut Builder, op: &Op, arguments: &[(&str, ValueId)]) -> Result<Vec<ValueId>> {
    let input = |param: &registry::Param| match arguments
        .iter()
        .find(|&&(keyword, _)| keyword == param.name)
    {
        Some(&(_, value)) => Ok(value),
        None => builder.literal(Datum::from_value(
            param.default.map_or(Value::None, |make| make()),
            &Type::Any,
        )),
    };
    op.params.iter().map(input).collect()
}
