//! The types of terms, and turning terms into run-time values.

use std::iter::zip;
use std::rc::Rc;

use super::term::Container;
use super::{Checked, Checker, Halt, Term, refuse};
use crate::ir::{Operator, ValueId};
use crate::types::MAX_DEPTH;
use crate::{Datum, Type};

impl Checker {
    /// The type that `term` would have at run time, if it can exist then.
    pub(super) fn type_of(&self, term: &Term) -> Option<Type> {
        self.type_within(term, MAX_DEPTH)
    }

    fn type_within(&self, term: &Term, depth: usize) -> Option<Type> {
        let inner = |term: &Term| self.type_within(term, depth.checked_sub(1)?);
        match term {
            Term::Constant(datum) => Some(datum.ty()),
            Term::Value(value) => Some(self.graph[*value].ty.clone()),
            Term::State(state) => Some(state.ty.clone()),
            Term::Tuple(items) => {
                Type::tuple(items.iter().map(inner).collect::<Option<Vec<_>>>()?).ok()
            }
            Term::Container(container) => {
                let items = container.items.borrow();
                let types = items.iter().map(inner).collect::<Option<Vec<_>>>()?;
                let shared = match types.split_first() {
                    None if container.is_dict => return Type::dict(Type::Str, Type::TENSOR).ok(),
                    None => Type::TENSOR,
                    Some((first, rest)) => {
                        let unified = rest.iter().try_fold(first.clone(), |all, ty| all.unify(ty));
                        let suits_all = |ty: &&Type| items.iter().all(|item| self.fits(item, ty));
                        unified.or_else(|| types.iter().find(suits_all).cloned())?
                    }
                };
                container_of(shared, container.is_dict)
            }
            _ => None,
        }
    }

    pub(super) fn is_tensor(&self, term: &Term) -> bool {
        matches!(term, Term::Value(_) | Term::State(_))
            && self.type_of(term).is_some_and(|ty| ty.is_tensor())
    }

    /// What to call the type of `term` in an error.
    pub(super) fn describe(&self, term: &Term) -> String {
        let listed = |items: Vec<Term>| self.describe_all(&items);
        match (self.type_of(term), term) {
            (Some(ty), _) => ty.to_string(),
            (_, Term::Object(_)) => {
                let name = self.host.evaluate("describe", std::slice::from_ref(term));
                name.ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
            }
            (_, Term::Tuple(_)) => format!("a tuple of ({})", listed(term.parts())),
            (_, Term::Container(_)) if term.is_dict() => "a dict of mixed types".into(),
            (_, Term::Container(_)) => format!("a list of ({})", listed(term.parts())),
            (_, Term::Method(..) | Term::Builtin(..)) => "a method".into(),
            (_, Term::Range(_)) => "a range".into(),
            (_, Term::Lazy(_)) => "an iterator".into(),
            (_, Term::Slice(_) | Term::Ellipsis) => "a slice".into(),
            (_, Term::Choice(..)) => "an item that is chosen at run time".into(),
            (_, Term::Unfinished(..)) => "an unfinished instance".into(),
            _ => "this object".into(),
        }
    }

    pub(super) fn describe_all(&self, terms: &[Term]) -> String {
        terms.iter().map(|term| self.describe(term)).collect::<Vec<_>>().join(", ")
    }

    /// How to make `terms` usable, if some must be refined first.
    pub(super) fn advice(&self, terms: &[Term]) -> &'static str {
        let types: Vec<_> = terms.iter().filter_map(|term| self.type_of(term)).collect();
        if types.iter().any(|ty| matches!(ty.members(), [_, .., Type::None])) {
            "; put the Optional in a variable, and test that it `is not None` first"
        } else if types.iter().any(|ty| matches!(ty, Type::Any | Type::Union(_))) {
            "; test which type it has with `isinstance` first"
        } else {
            "; convert the values, or annotate the arguments, which are otherwise Tensors"
        }
    }

    /// Whether `term` can become a value of `ty`. A display may take any type that suits its items,
    /// and a tuple may stand for a list, since shapes are lists.
    pub(super) fn fits(&self, term: &Term, ty: &Type) -> bool {
        let items = term.parts();
        match (term, ty) {
            (_, Type::Any) => self.type_of(term).is_some(),
            (Term::Tuple(_) | Term::Container(_), Type::Union(_)) => {
                ty.members().iter().any(|member| self.fits(term, member))
            }
            (Term::Tuple(_), Type::Tuple(tuple)) => {
                tuple.name().is_none()
                    && items.len() == tuple.items().len()
                    && zip(&items, tuple.items()).all(|(item, ty)| self.fits(item, ty))
            }
            (_, Type::List(list)) if term.is_sequence() => {
                items.iter().all(|item| self.fits(item, list.element()))
            }
            (_, Type::Dict(_)) if term.is_dict() => items.iter().all(|entry| {
                zip(entry.parts(), ty.contained()).all(|(part, ty)| self.fits(&part, ty))
            }),
            (Term::Tuple(_) | Term::Container(_), _) => false,
            _ => self.type_of(term).is_some_and(|own| own.is_subtype_of(ty)),
        }
    }

    /// `term`, with floats in the place of ints where `ty` declares floats.
    pub(super) fn promote(&mut self, term: Term, ty: &Type) -> Checked {
        if self.is_exact || self.fits(&term, ty) {
            return Ok(term);
        }
        let wanted = ty.without(&Type::None).unwrap_or(Type::None);
        match (&term, &wanted) {
            (Term::Value(value), _) if self.is_from_tolist(*value) => {
                self.cast(&term, ty.clone()).map(Term::Value)
            }
            (_, Type::Float) if self.fits(&term, &Type::Number) => self.apply("float", vec![term]),
            (Term::Value(_), Type::Int) if self.fits(&term, &Type::Number) => {
                self.cast(&term, Type::Int).map(Term::Value)
            }
            (Term::Tuple(items), Type::Tuple(tuple)) if items.len() == tuple.items().len() => {
                let items = zip(term.parts(), tuple.items()).map(|(x, ty)| self.promote(x, ty));
                items.collect::<Checked<_>>().map(Term::Tuple)
            }
            (Term::Container(list), Type::List(ty)) if Rc::strong_count(list) == 1 => {
                let items = term.parts().into_iter().map(|item| self.promote(item, ty.element()));
                list.items.replace(items.collect::<Checked<_>>()?);
                Ok(term)
            }
            _ => Ok(term),
        }
    }

    /// Only an annotation can say which type such a value has.
    fn is_from_tolist(&self, value: ValueId) -> bool {
        let operator = self.graph[value].node.map(|node| &self.graph[node].operator);
        matches!(operator, Some(Operator::Builtin(builtin)) if builtin.name == "tolist")
    }

    /// `term` as a value of the type that `what` is declared to have.
    pub(super) fn declare(&mut self, term: Term, ty: &Type, what: &str) -> Checked {
        let term = self.promote(term, ty)?;
        if !self.fits(&term, ty) {
            let (given, advice) = (self.describe(&term), self.advice(&[term]));
            let advice = if advice.contains("first") {
                advice
            } else {
                "; convert it, or change the annotation"
            };
            refuse!("{what} is declared as {ty}, but this gives it {given}{advice}");
        }
        match term {
            Term::Container(_) => self.store(term, Some(ty)).map(Term::Value),
            _ => Ok(term),
        }
    }

    /// `term` as a value whose type is exactly `ty`, which it fits or is known to have.
    pub(super) fn cast(&mut self, term: &Term, ty: Type) -> Checked<ValueId> {
        let value = self.copy(term, None)?;
        if self.graph[value].ty == ty {
            return Ok(value);
        }
        Ok(self.emit().typed(Operator::Cast, &[value], ty)?)
    }

    /// The value that `term` has now, for a node that keeps no part of it and changes none.
    pub(super) fn copy(&mut self, term: &Term, wanted: Option<&Type>) -> Checked<ValueId> {
        self.materialise(term.clone(), wanted, usize::MAX)
    }

    /// As [`copy`](Self::copy), for a node that may keep the items of `term`.
    pub(super) fn lend(&mut self, term: Term, wanted: Option<&Type>) -> Checked<ValueId> {
        self.materialise(term, wanted, 1)
    }

    /// `term` as a value that may be kept and changed.
    pub(super) fn store(&mut self, term: Term, wanted: Option<&Type>) -> Checked<ValueId> {
        self.materialise(term, wanted, 0)
    }

    /// Containers may be copied to the depth `copies`. One that lies deeper, and that something else
    /// refers to, must have existed from the start.
    fn materialise(
        &mut self,
        term: Term,
        wanted: Option<&Type>,
        copies: usize,
    ) -> Checked<ValueId> {
        let suited = wanted.and_then(|ty| ty.members().iter().find(|ty| self.fits(&term, ty)));
        if let Some(wanted) = wanted.filter(|ty| !self.fits(&term, ty)) {
            refuse!("expected {wanted}, but got {}{}", self.describe(&term), self.advice(&[term]));
        }
        let Some(ty) =
            suited.filter(|ty| **ty != Type::Any).cloned().or_else(|| self.type_of(&term))
        else {
            refuse!(
                "{} cannot be a value at run time; give a container's items one type or annotate \
                 it, and choose between modules with `if`",
                self.describe(&term)
            );
        };
        let items = match term {
            Term::Value(value) => return Ok(value),
            Term::Constant(datum) => return Ok(self.graph.literal(datum)?),
            Term::State(state) => {
                let value = self.emit().typed(
                    Operator::GetAttr(state.name.clone()),
                    &[],
                    state.ty.clone(),
                )?;
                self.graph.name(value, state.name.rsplit('.').next().unwrap_or_default());
                return Ok(value);
            }
            Term::Tuple(items) => items,
            Term::Container(container) => match Rc::try_unwrap(container) {
                Ok(only) => only.items.into_inner(),
                Err(shared) if copies > 0 || shared.origin.is_none() => {
                    shared.items.borrow().clone()
                }
                Err(shared) => return Err(self.needs_to_exist(&shared, wanted.map(|_| ty))),
            },
            _ => unreachable!("nothing else has a type"),
        };
        let (operator, items) = match ty {
            Type::Tuple(_) => (Operator::TupleConstruct, items),
            Type::List(_) => (Operator::ListConstruct, items),
            _ => (Operator::DictConstruct, items.into_iter().flat_map(into_parts).collect()),
        };
        let mut inputs = Vec::new();
        for (item, ty) in zip(items, ty.contained().iter().cycle()) {
            inputs.push(self.materialise(item, Some(ty), copies.saturating_sub(1))?);
        }
        let constants = inputs.iter().map(|&input| self.graph.constant(input).cloned());
        if let (Type::Tuple(_), Some(all)) = (&ty, constants.collect::<Option<Vec<_>>>()) {
            return Ok(self.graph.literal(Datum::tuple(all))?);
        }
        Ok(self.emit().typed(operator, &inputs, ty)?)
    }

    /// Notes that `container`, which the script made, must be a run-time value that allows `ty`.
    pub(super) fn needs_to_exist(&mut self, container: &Container, ty: Option<Type>) -> Halt {
        let (site, _) = container.origin.as_ref().expect("the host's containers are copied");
        self.lessons.containers.insert(*site, ty);
        Halt::Retry
    }
}

fn into_parts(entry: Term) -> Vec<Term> {
    if let Term::Tuple(parts) = entry { parts } else { Vec::new() }
}

/// The type of a list of `item`, or of a dict whose entries are such tuples.
pub(super) fn container_of(item: Type, is_dict: bool) -> Option<Type> {
    match item.contained() {
        [key, value] if is_dict => Type::dict(key.clone(), value.clone()).ok(),
        _ => Type::list(item).ok(),
    }
}
