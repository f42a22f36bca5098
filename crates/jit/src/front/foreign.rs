//! Calls of code whose source the checker does not see: the host's, and finished graphs.

use std::collections::HashMap;
use std::iter::zip;

use tensorwood_tensor::registry;

use super::{Arguments, Checked, Checker, Handle, State, Term, refuse};
use crate::Type;
use crate::ir::{BlockId, Graph, Operator, ValueId};

impl Checker {
    /// Has the host call `function` at run time. In a file, `stand_in` runs instead.
    pub(super) fn foreign(
        &mut self,
        function: Handle,
        arguments: Arguments,
        stand_in: Option<BlockId>,
        ty: Type,
    ) -> Checked {
        let (names, named): (Vec<_>, Vec<_>) = arguments.keywords.iter().cloned().unzip();
        let positional = Arguments { keywords: Vec::new(), ..arguments }.plain("Python")?;
        // The host keeps its own objects, such as `self`, and is passed the rest.
        let (mut inputs, mut fixed) = (Vec::new(), Vec::new());
        for term in positional.into_iter().chain(named) {
            let is_fixed = term.is_known() && self.type_of(&term).is_none();
            if !is_fixed {
                inputs.push(self.store(term.clone(), None)?);
            }
            fixed.push(is_fixed.then_some(term));
        }
        let operator = Operator::Foreign(self.host.foreign(function, &fixed, &names)?);
        Ok(Term::Value(self.emit().node(operator, &inputs, stand_in.as_slice(), &[ty])?[0]))
    }

    /// `result`, such that backward through it fails: a file lacks the custom function's own rule.
    pub(super) fn without_gradient(
        &mut self,
        name: &str,
        result: &Term,
        arguments: &Arguments,
    ) -> Checked<ValueId> {
        let given =
            arguments.positional.iter().chain(arguments.keywords.iter().map(|(_, term)| term));
        let inputs = Term::Tuple(given.filter(|term| self.is_tensor(term)).cloned().collect());
        let cut = |this: &mut Self, term: Term| {
            if !this.is_tensor(&term) {
                return Ok(term);
            }
            let function = registry::function("jit.undifferentiable").expect("it is an operation");
            this.operation(function, Arguments::of([term, inputs.clone(), Term::of(name)]))
        };
        let result = match result {
            Term::Tuple(items) => Term::Tuple(
                items.iter().map(|item| cut(self, item.clone())).collect::<Checked<_>>()?,
            ),
            _ => cut(self, result.clone())?,
        };
        self.store(result, None)
    }

    /// Copies the nodes of `graph`.
    pub(super) fn splice(
        &mut self,
        graph: &Graph,
        state: &HashMap<String, State>,
        arguments: Arguments,
    ) -> Checked {
        let names: Vec<_> = graph.parameters().iter().map(|parameter| &*parameter.name).collect();
        let (given, mut values) = (arguments.bind("forward", &names)?, HashMap::new());
        for ((parameter, given), &old) in
            zip(graph.parameters(), given).zip(&graph[Graph::BODY].params)
        {
            let value = match (given, &parameter.default) {
                (Some(term), _) => {
                    let what = format!("the argument `{}`", parameter.name);
                    let term = self.declare(term, &parameter.ty, &what)?;
                    self.store(term, Some(&parameter.ty))?
                }
                (None, Some(default)) => self.graph.literal(default.clone())?,
                (None, None) => refuse!("this call needs the argument `{}`", parameter.name),
            };
            values.insert(old, value);
        }
        Ok(Term::Value(self.copy_block(graph, Graph::BODY, state, &mut values)?[0]))
    }

    /// Gives the block's results.
    fn copy_block(
        &mut self,
        graph: &Graph,
        block: BlockId,
        state: &HashMap<String, State>,
        values: &mut HashMap<ValueId, ValueId>,
    ) -> Checked<Vec<ValueId>> {
        for node in graph[block].nodes.iter().map(|&node| &graph[node]) {
            let mut blocks = Vec::new();
            for &old in &node.blocks {
                let new = self.graph.new_block();
                for &param in &graph[old].params {
                    values.insert(param, self.graph.block_param(new, graph[param].ty.clone()));
                }
                let results =
                    self.within(new, |this| this.copy_block(graph, old, state, values))?;
                self.graph.set_results(new, results);
                blocks.push(new);
            }
            let operator = match &node.operator {
                Operator::GetAttr(name) => Operator::GetAttr(state[&**name].name.clone()),
                Operator::SetAttr(name) => Operator::SetAttr(state[&**name].name.clone()),
                Operator::Call(name) => {
                    refuse!("a program that calls its method `{name}` cannot be part of another")
                }
                other => other.clone(),
            };
            let inputs: Vec<_> = node.inputs.iter().map(|input| values[input]).collect();
            let outer = self.graph.locate(node.location.clone());
            let outputs =
                self.graph.node(operator, &inputs, &blocks, &graph.types(&node.outputs))?;
            self.graph.locate(outer);
            values.extend(zip(node.outputs.iter().copied(), outputs));
        }
        Ok(graph[block].results.iter().map(|result| values[result]).collect())
    }
}
