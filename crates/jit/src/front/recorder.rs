//! Building a graph from the steps of a run.

use std::rc::Rc;
use std::sync::Arc;

use tensorwood_base::{Result, bail, error};

use super::syntax::Operator as Symbol;
use super::{Arguments, Checked, Checker, Halt, Handle, Host, Lessons, Term};
use crate::Type;
use crate::ir::{BlockId, Graph, Location, Operator, Parameter, ValueId};

/// Adds each step as the checker would add its source. The host runs the steps, and knows which of
/// its values each result stands for. Each method fails if the checker would refuse the step.
pub struct Recorder {
    checker: Checker,
    /// The blocks that are open, each with the one that it interrupted.
    open: Vec<(BlockId, BlockId)>,
}

#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl Recorder {
    /// One with no steps.
    pub fn new(host: Rc<dyn Host>) -> Self {
        Self { checker: Checker::new(host, Lessons::default(), false), open: Vec::new() }
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut Checker) -> Checked<T>) -> Result<T> {
        work(&mut self.checker).map_err(|halt| match halt {
            Halt::Error(error) => error,
            Halt::Retry | Halt::Raised => error!("this step cannot be recorded"),
        })
    }

    /// Says where the steps that follow are in the source.
    pub fn locate(&mut self, location: Location) {
        self.checker.graph.locate(Some(Arc::new(location)));
    }

    /// Adds a parameter.
    pub fn parameter(&mut self, parameter: Parameter) -> ValueId {
        self.checker.graph.parameter(parameter)
    }

    /// `callee(...)`
    pub fn call(&mut self, callee: Term, arguments: Arguments) -> Result<Term> {
        self.step(|checker| checker.call(callee, arguments))
    }

    /// A step by name: an operator such as `add` or `iadd`, `getitem`, `setitem`, `.attribute`,
    /// `method()` of the first argument, or a built-in function.
    pub fn apply(&mut self, name: &str, mut arguments: Arguments) -> Result<Term> {
        self.step(|checker| {
            let updating = name.strip_prefix('i').and_then(Symbol::named);
            match (name, &arguments.positional[..]) {
                (_, [owner]) if let Some(name) = name.strip_prefix('.') => {
                    checker.attribute(owner.clone(), name)
                }
                (_, [_, ..]) if let Some(name) = name.strip_suffix("()") => {
                    let owner = arguments.positional.remove(0);
                    checker.call_method(owner, name, arguments)
                }
                ("getitem", [owner, key]) => checker.item(owner.clone(), key.clone()),
                ("setitem", [owner, key, value]) => {
                    checker.set_item(owner.clone(), key.clone(), value.clone()).map(|()| Term::NONE)
                }
                (_, [old, by]) if let Some(operator) = updating => {
                    checker.in_place(operator, old.clone(), by.clone())
                }
                _ if let Some(operator) = Symbol::named(name) => {
                    checker.operate(operator, arguments.positional)
                }
                _ => checker.intrinsic(name, arguments),
            }
        })
    }

    /// `term` as one value.
    pub fn value(&mut self, term: &Term) -> Result<ValueId> {
        self.step(|checker| checker.copy(term, None))
    }

    /// `term`, which is known to have the type `ty`.
    pub fn narrow(&mut self, term: &Term, ty: Type) -> Result<ValueId> {
        self.step(|checker| checker.cast(term, ty))
    }

    /// Whether `value` is the result of an operation that never gives back an operand.
    pub fn is_new(&self, value: ValueId) -> bool {
        let graph = &self.checker.graph;
        let node = graph[value].node.map(|node| &graph[node].operator);
        matches!(node, Some(Operator::Tensor(op)) if !op.is_view)
    }

    /// Makes a run fail unless `test` is true, as `assumption` says that it was.
    pub fn guard(&mut self, test: &Term, assumption: &str) -> Result<()> {
        let test = self.value(test)?;
        self.checker.graph.effect(Operator::Guard(assumption.into()), &[test])
    }

    /// Puts the steps that follow in a block.
    pub fn open(&mut self) {
        let block = self.checker.graph.new_block();
        self.open.push((block, self.checker.graph.enter(block)));
    }

    fn close(&mut self, results: Vec<ValueId>) -> Result<(BlockId, Vec<Type>)> {
        let Some((block, outer)) = self.open.pop() else { bail!("no block is open") };
        let graph = &mut self.checker.graph;
        let types = graph.types(&results);
        graph.set_results(block, results);
        graph.enter(outer);
        Ok((block, types))
    }

    /// Ends a block that ran in this grad mode, and gives what stands for `values` after it.
    pub fn close_mode(&mut self, mode: bool, values: Vec<ValueId>) -> Result<Vec<ValueId>> {
        let (block, types) = self.close(values)?;
        self.checker.graph.node(Operator::GradMode(mode), &[], &[block], &types)
    }

    /// Ends a block that was the `forward` of the custom function `name`, whose `apply` the host
    /// calls at run time.
    pub fn close_custom(
        &mut self,
        name: &str,
        apply: Handle,
        arguments: Arguments,
        result: &Term,
    ) -> Result<Term> {
        let result = self.step(|checker| checker.without_gradient(name, result, &arguments))?;
        let (block, mut types) = self.close(vec![result])?;
        self.step(|checker| checker.foreign(apply, arguments, Some(block), types.remove(0)))
    }

    /// The graph that returns `result`.
    pub fn finish(mut self, result: &Term) -> Result<Graph> {
        let result = self.value(result)?;
        let ty = self.checker.graph[result].ty.clone();
        Ok(self.checker.graph.finish(result, ty))
    }
}
