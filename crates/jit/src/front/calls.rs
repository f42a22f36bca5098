//! Calls of functions, modules and classes.

use std::collections::HashMap;
use std::iter::zip;
use std::sync::Arc;

use tensorwood_base::suggestion;

use super::branches::Test;
use super::lazy::Lazy;
use super::statements::RESULT;
use super::syntax::{Expr, Function, Param, ParamKind};
use super::{Callee, Checked, Checker, Field, Frame, Halt, Handle, Term, Variables, refuse};
use crate::Type;
use crate::ir::Operator;

/// What a call is given.
#[derive(Clone, Default)]
pub struct Arguments {
    /// By position.
    pub positional: Vec<Term>,
    /// By name.
    pub keywords: Vec<(String, Term)>,
    /// A run-time list of more that are given by position.
    pub rest: Option<Term>,
}

impl Arguments {
    /// Positional ones alone.
    pub fn of(positional: impl Into<Vec<Term>>) -> Self {
        Self { positional: positional.into(), ..Self::default() }
    }

    /// With `first` put before the others.
    #[must_use]
    pub fn after(mut self, first: Term) -> Self {
        self.positional.insert(0, first);
        self
    }

    /// Takes the keyword of this name, if it is given.
    pub(super) fn take(&mut self, name: &str) -> Option<Term> {
        let at = self.keywords.iter().position(|(keyword, _)| keyword == name)?;
        Some(self.keywords.remove(at).1)
    }

    /// One for each of `names`, where it is given.
    pub(super) fn bind(mut self, callee: &str, names: &[&str]) -> Checked<Vec<Option<Term>>> {
        self.require_count(callee)?;
        let (given, most) = (self.positional.len(), names.len());
        if given > most {
            refuse!("{callee}() takes at most {most} positional arguments, but got {given}");
        }
        let mut bound: Vec<_> = self.positional.drain(..).map(Some).collect();
        bound.extend(names[given..].iter().map(|name| self.take(name)));
        match self.keywords.first() {
            Some((name, _)) if names.contains(&&**name) => refuse!("{callee}() got `{name}` twice"),
            Some((name, _)) => {
                let hint = suggestion(name, names.iter().copied());
                refuse!("{callee}() got an unexpected keyword argument `{name}`{hint}")
            }
            None => Ok(bound),
        }
    }

    /// The positional ones, which must be all.
    pub(super) fn plain(self, callee: &str) -> Checked<Vec<Term>> {
        self.require_count(callee)?;
        if let Some((name, _)) = self.keywords.first() {
            refuse!("in a script, {callee}() does not take the keyword `{name}`");
        }
        Ok(self.positional)
    }

    fn require_count(&self, callee: &str) -> Checked<()> {
        if self.rest.is_some() {
            refuse!("{callee}() needs to know how many arguments `*` gives it; spread a tuple");
        }
        Ok(())
    }
}

impl Checker {
    pub(super) fn arguments(
        &mut self,
        positional: &[Expr],
        keywords: &[(Option<String>, Expr)],
    ) -> Checked<Arguments> {
        let (positional, rest) = self.spread(positional)?;
        let mut arguments = Arguments { positional, rest, keywords: Vec::new() };
        for (name, value) in keywords {
            let value = self.expression(value)?;
            let Some(name) = name else {
                let named = |entry: Term| {
                    Some((entry.parts()[0].as_str()?.to_owned(), entry.parts().pop()?))
                };
                let entries =
                    value.is_dict().then(|| value.parts().into_iter().map(named).collect());
                let Some(Some::<Vec<_>>(entries)) = entries else {
                    refuse!("`**` needs a dict whose keys are constant strings");
                };
                arguments.keywords.extend(entries);
                continue;
            };
            arguments.keywords.push((name.clone(), value));
        }
        Ok(arguments)
    }

    pub(super) fn call(&mut self, callee: Term, arguments: Arguments) -> Checked {
        match callee {
            Term::Object(object) => self.call_object(object, arguments),
            Term::Method(function, owner) => self.call_object(function, arguments.after(*owner)),
            Term::Builtin(name, owner) => self.call_method(*owner, &name, arguments),
            Term::Choice(key, options) => self.call_chosen(&Term::Value(key), &options, &arguments),
            _ => match self.find_attribute(callee.clone(), "__call__")? {
                Some(method) => self.call(method, arguments),
                None => refuse!("{} cannot be called", self.describe(&callee)),
            },
        }
    }

    /// Calls the option that `key` picks. Halving keeps the blocks shallow.
    fn call_chosen(&mut self, key: &Term, options: &[Term], arguments: &Arguments) -> Checked {
        if let [only] = options {
            return self.call(only.parts().remove(1), arguments.clone());
        }
        let (first, second) = options.split_at(options.len() / 2);
        let keys = first.iter().map(|option| option.parts().remove(0)).collect();
        let is_first = Test::of(self.apply("contains", vec![Term::Tuple(keys), key.clone()])?);
        self.fork(&is_first, &mut |this, holds| {
            this.call_chosen(key, if holds { first } else { second }, arguments)
        })
    }

    fn call_object(&mut self, object: Handle, arguments: Arguments) -> Checked {
        match self.host.callee(object)? {
            Callee::Operation(function) => self.operation(function, arguments),
            Callee::Intrinsic(name) => self.intrinsic(&name, arguments),
            Callee::Source(function, defaults) => {
                self.inline(object, function, &defaults, arguments).map(|(result, _)| result)
            }
            Callee::Delegate(callee) => self.call(callee, arguments),
            Callee::InMode(callee, mode) => {
                self.in_grad_mode(mode, &mut |this| this.call(callee.clone(), arguments.clone()))
            }
            Callee::Pure(is_lazy) => {
                let entry = |(name, value): (String, _)| Term::Tuple(vec![Term::of(name), value]);
                let keywords =
                    Term::captured(arguments.keywords.into_iter().map(entry).collect(), true);
                let call = [Term::Object(object), Term::Tuple(arguments.positional), keywords];
                if arguments.rest.is_some() || !call.iter().all(Term::is_known) {
                    refuse!("in a script, {} takes only constants", self.describe(&call[0]));
                }
                let result = self.host.evaluate("call", &call)?;
                Ok(if is_lazy { Lazy::Members(result).into() } else { result })
            }
            Callee::Class(name, init) => self.construct(object, &name, init, arguments),
            Callee::Fields(name, is_tuple, fields) => self.fill(&name, is_tuple, fields, arguments),
            Callee::Foreign(function, ty) => self.foreign(function, arguments, None, ty),
            Callee::Custom(name, forward, takes_context) => {
                let block = self.graph.new_block();
                let result = self.within(block, |this| {
                    let context = Term::Unfinished(this.frames.len(), None);
                    let all = if takes_context {
                        arguments.clone().after(context)
                    } else {
                        arguments.clone()
                    };
                    let result = this
                        .in_grad_mode(false, &mut |this| this.call(forward.clone(), all.clone()))?;
                    this.without_gradient(&name, &result, &arguments)
                })?;
                self.graph.set_results(block, vec![result]);
                self.foreign(object, arguments, Some(block), self.graph[result].ty.clone())
            }
            Callee::Graph(graph, state) => self.splice(&graph, &state, arguments),
            Callee::Exception(class) => {
                let message = match arguments.plain(&class)? {
                    none if none.is_empty() => Term::of(""),
                    mut one if one.len() == 1 => one.remove(0),
                    several => Term::Tuple(several),
                };
                Ok(Term::Exception(class.into(), self.text("str", message)?.into()))
            }
            Callee::Unused(message) => self.raise("RuntimeError", &Term::of(message)),
        }
    }

    /// The result of a function, and its variables at the end.
    fn inline(
        &mut self,
        handle: Handle,
        function: Arc<Function>,
        defaults: &HashMap<String, Term>,
        arguments: Arguments,
    ) -> Checked<(Term, Variables)> {
        const MAX_REPEATS: usize = 24;

        // Nested modules of one class are not recursion, as each has another `self`.
        if self.frames.iter().filter(|frame| frame.handle == handle).count() > MAX_REPEATS {
            let first = self.frames.iter().position(|frame| frame.handle == handle);
            self.frames.truncate(first.unwrap_or_default() + 1);
            refuse!(
                "scripts do not support recursion, and `{}` calls itself; use a loop",
                function.name
            );
        }
        let mut frame = Frame::new(function.clone(), handle, self.graph.current_block());
        let is_init = function.name == "__init__";
        for (param, mut value) in bind(&function, defaults, arguments)? {
            let annotation = param.annotation.as_ref().filter(|_| param.is_single());
            if let Some(ty) =
                annotation.map(|text| self.host.annotation(handle, text)).transpose()?.flatten()
            {
                let what = format!("the argument `{}` of {}()", param.name, function.name);
                value = self.conform(value, &ty, &what, is_init)?;
                // The fields that are set from it must have one type for every instance.
                if is_init && self.fits(&value, &ty) {
                    let stored = Term::Value(self.store(value, Some(&ty))?);
                    value = Term::Value(self.cast(&stored, ty.clone())?);
                }
                frame.merges.insert(param.name.clone(), ty);
            }
            frame.variables.insert(param.name.clone(), value);
        }
        let returns = function.returns.as_ref().map(|text| self.host.annotation(handle, text));
        frame.declared.extend(returns.transpose()?.flatten().map(|ty| (RESULT.into(), ty)));
        self.frames.push(frame);
        self.carry_on();
        let outcome = self.body(&function.body);
        if let Err(halt @ (Halt::Error(_) | Halt::Retry)) = outcome {
            return Err(halt);
        }
        let mut variables = self.frames.pop().expect("it was pushed above").variables;
        outcome.map(|()| (variables.remove(RESULT).unwrap_or(Term::NONE), variables))
    }

    fn construct(
        &mut self,
        class: Handle,
        name: &str,
        init: Handle,
        arguments: Arguments,
    ) -> Checked {
        let Callee::Source(function, defaults) = self.host.callee(init)? else {
            refuse!("a script cannot make a {name}; make it beforehand, or give it an `__init__`");
        };
        let this = Term::Unfinished(self.frames.len(), Some(class));
        let (_, variables) = self.inline(init, function, &defaults, arguments.after(this))?;
        let fields = variables
            .into_iter()
            .filter_map(|(name, term)| Some((name.strip_prefix('.')?.to_owned(), term)));
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (field, term) in fields.collect::<Vec<_>>() {
            let value = self.valid(term).and_then(|term| self.store(term, None))?;
            types.push((field, self.graph[value].ty.clone()));
            values.push(value);
        }
        let ty = Type::class(name, types)?;
        Ok(Term::Value(self.emit().typed(Operator::InstanceConstruct, &values, ty)?))
    }

    fn fill(
        &mut self,
        name: &str,
        is_tuple: bool,
        fields: Vec<Field>,
        arguments: Arguments,
    ) -> Checked {
        let names: Vec<_> = fields.iter().map(|field| &*field.name).collect();
        let (mut types, mut values) = (Vec::new(), Vec::new());
        for (field, given) in zip(&fields, arguments.bind(name, &names)?) {
            let Some(mut term) = given.or_else(|| field.default.clone()) else {
                refuse!("{name}() needs the argument `{}`", field.name);
            };
            if let Some(ty) = &field.ty {
                term = self.declare(term, ty, &format!("the field `{}` of {name}", field.name))?;
            }
            let value = self.store(term, field.ty.as_ref())?;
            types.push((
                &field.name,
                field.ty.clone().unwrap_or_else(|| self.graph[value].ty.clone()),
            ));
            values.push(value);
        }
        let (operator, ty) = if is_tuple {
            (Operator::TupleConstruct, Type::named_tuple(name, types)?)
        } else {
            (Operator::InstanceConstruct, Type::class(name, types)?)
        };
        Ok(Term::Value(self.emit().typed(operator, &values, ty)?))
    }

    /// A method of a tensor, a string, a container or an opaque object.
    pub(super) fn call_method(&mut self, owner: Term, name: &str, arguments: Arguments) -> Checked {
        match self.type_of(&owner) {
            Some(Type::Tensor(_)) => self.tensor_method(owner, name, arguments),
            Some(Type::Opaque(class)) if let Some(function) = Self::opaque_method(&class, name) => {
                self.operation(function, arguments.after(owner))
            }
            // What a context keeps is for `backward`, which the host runs.
            None if matches!(owner, Term::Unfinished(_, None)) => Ok(Term::NONE),
            _ if let ("format", Some(template)) = (name, owner.as_str()) => {
                self.fill_in(template, arguments)
            }
            _ => self.container_method(name, arguments.after(owner)),
        }
    }
}

impl Param {
    fn is_single(&self) -> bool {
        matches!(self.kind, ParamKind::Plain | ParamKind::KeywordOnly)
    }
}

/// A value for each parameter.
fn bind<'a>(
    function: &'a Function,
    defaults: &HashMap<String, Term>,
    mut arguments: Arguments,
) -> Checked<Vec<(&'a Param, Term)>> {
    let of_kind = |kind| function.params.iter().filter(move |param| param.kind == kind);
    let plain: Vec<_> = of_kind(ParamKind::Plain).map(|param| &*param.name).collect();
    let mut given: Vec<_> =
        of_kind(ParamKind::KeywordOnly).map(|param| (param, arguments.take(&param.name))).collect();
    for param in of_kind(ParamKind::Rest) {
        let rest = arguments.positional.split_off(plain.len().min(arguments.positional.len()));
        given.push((param, Some(Term::Tuple(rest))));
    }
    for param in of_kind(ParamKind::Keywords) {
        let others = arguments.keywords.extract_if(.., |(name, _)| !plain.contains(&&**name));
        let entries = others.map(|(name, value)| Term::Tuple(vec![Term::of(name), value]));
        given.push((param, Some(Term::captured(entries.collect(), true))));
    }
    given.extend(zip(of_kind(ParamKind::Plain), arguments.bind(&function.name, &plain)?));
    let complete = |(param, value): (&'a Param, Option<Term>)| match value
        .or_else(|| defaults.get(&param.name).cloned())
    {
        Some(value) => Ok((param, value)),
        None => refuse!("{}() needs the argument `{}`", function.name, param.name),
    };
    given.into_iter().map(complete).collect()
}
