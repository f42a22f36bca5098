//! Iterators and views, which compute their items only when they are asked for them.
//!
//! One rule keeps them true to Python: each is consumed by the expression or the statement in which
//! it is written. So none is used twice, or after something else has run.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::branches::Test;
use super::loops::{Body, FOUND};
use super::syntax::{Comparison, Comprehension, Operator};
use super::{Arguments, Callee, Checked, Checker, Term, refuse};
use crate::Type;

/// An iterator or a view.
pub enum Lazy {
    /// `zip(...)` or `enumerate(...)`
    Zip(Vec<Term>),
    /// `reversed(items)`, and how many there were.
    Reversed(Term, Term),
    /// The `keys`, `values` or `items` of a dict, and how many there were.
    View(Part, Term, Term),
    /// What one of the host's iterators gives, as a tuple.
    Members(Term),
    /// `map(function, items)`
    Map(Term, Term),
    /// A generator expression, and the items of its first clause.
    Generator(Arc<Comprehension>, Term),
}

/// What a view shows of a dict.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Keys,
    Values,
    Items,
}

impl Part {
    pub(super) const ALL: [Self; 3] = [Self::Keys, Self::Values, Self::Items];

    /// The method that gives it.
    pub(super) fn name(self) -> &'static str {
        ["keys", "values", "items"][self as usize]
    }
}

impl Lazy {
    /// What it reads by position.
    pub(super) fn sources(&self) -> &[Term] {
        match self {
            Self::Zip(parts) => parts,
            Self::Reversed(items, _) | Self::View(_, items, _) => std::slice::from_ref(items),
            _ => &[],
        }
    }
}

impl From<Lazy> for Term {
    fn from(lazy: Lazy) -> Self {
        Self::Lazy(lazy.into())
    }
}

impl Term {
    pub(super) fn as_lazy(&self) -> Option<&Lazy> {
        if let Self::Lazy(lazy) = self { Some(lazy) } else { None }
    }

    /// Whether it runs code for each item, and so can give them only in turn.
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.as_lazy(), Some(Lazy::Map(..) | Lazy::Generator(..)))
    }

    /// It, as something that may be held on to.
    pub(super) fn kept(self) -> Checked {
        if let Self::Lazy(_) = self {
            refuse!(
                "a script must consume an iterator or a view where it is written, as `for`, `list` \
                 and `sum` do; to keep it or pass it on, wrap it in `list(...)`"
            );
        }
        Ok(self)
    }

    /// It, as the items of a `for`, whose body must not meet a generator's variables.
    pub(super) fn looped(self) -> Checked {
        let mut inner = &self;
        while let Some(Lazy::Map(_, items)) = inner.as_lazy() {
            inner = items;
        }
        if inner.is_stream() {
            refuse!("a script cannot loop over a generator; write it as a list, in `[...]`");
        }
        Ok(self)
    }
}

impl Checker {
    /// Refuses to give iterators to a `callee` that might keep them.
    pub(super) fn check_consumer(&self, callee: &Term, arguments: &Arguments) -> Checked<()> {
        const FUNCTIONS: &str = "Size all any dict enumerate len list map math.prod max min reversed sorted sum tuple zip";

        let Some(lazy) = arguments.positional.iter().find(|term| term.as_lazy().is_some()) else {
            return Ok(());
        };
        let consumes = match callee {
            Term::Builtin(name, _) => matches!(&**name, "extend" | "join"),
            Term::Object(object) if let Callee::Intrinsic(name) = self.host.callee(*object)? => {
                FUNCTIONS.split(' ').any(|known| known == name)
            }
            _ => false,
        };
        if consumes { Ok(()) } else { lazy.clone().kept().map(drop) }
    }

    pub(super) fn view(&mut self, part: Part, dict: Term) -> Checked {
        let length = self.length(&dict)?;
        Ok(Lazy::View(part, dict, length).into())
    }

    pub(super) fn reversed(&mut self, items: Term) -> Checked {
        if self.is_tensor(&items) {
            return self.tensor_operation("flip", Arguments::of([items, Term::of(0)]));
        }
        let items = self.iterable(items)?;
        if let Some(Lazy::Zip(_) | Lazy::Reversed(..)) = items.as_lazy() {
            refuse!("an iterator cannot be reversed; wrap it in `list(...)`");
        }
        let length = self.length(&items)?;
        Ok(Lazy::Reversed(items, length).into())
    }

    /// Runs `body`, which may assign the checker's own variables `changed`, on each item of a stream.
    pub(super) fn stream(
        &mut self,
        lazy: &Lazy,
        changed: &BTreeSet<&str>,
        body: Body<'_>,
    ) -> Checked<()> {
        match lazy {
            Lazy::Map(function, items) => self.each(items.clone(), changed, &mut |this, item| {
                let item = this.call(function.clone(), Arguments::of([item]))?.kept()?;
                body(this, item)
            }),
            Lazy::Generator(written, first) => {
                self.comprehend(&written.clauses, Some(first.clone()), changed, &mut |this| {
                    let item = this.expression(&written.item)?;
                    body(this, item)
                })
            }
            _ => unreachable!("nothing else is a stream"),
        }
    }

    /// `any(items)`, or else `all(items)`. Neither computes an item after the one that decides.
    pub(super) fn search(&mut self, is_any: bool, items: Term) -> Checked {
        let flip = |this: &mut Self, it| if is_any { Ok(it) } else { this.apply("not", vec![it]) };
        let found = self.own_variable(FOUND, Term::of(false));
        self.each(items, &[&*found].into(), &mut |this, item| {
            let decides = this.truth(item).and_then(|truth| flip(this, truth))?;
            this.set(&found, decides);
            Ok(())
        })?;
        self.take_own(&found).and_then(|found| flip(self, found))
    }

    /// Combines `start` and each of `items` by `operator`.
    pub(super) fn reduce(&mut self, operator: Operator, items: Term, start: Term) -> Checked {
        // Python's total changes its type at the first item. A loop's cannot, but it may be Optional.
        let total = self.own_variable("$total", Term::NONE);
        self.each(items, &[&*total].into(), &mut |this, item| {
            let old = this.get(&total);
            let old = this.valid(old)?;
            let new = this.unwrapped(&old, &mut |this, old| {
                this.operate(operator, vec![old.unwrap_or_else(|| start.clone()), item.clone()])
            })?;
            this.set(&total, new);
            Ok(())
        })?;
        let total = self.take_own(&total)?;
        let ty = self.type_of(&total).and_then(|ty| ty.without(&Type::None));
        self.unwrapped(&total, &mut |this, total| match (total, &ty) {
            (Some(total), _) => Ok(total),
            (None, None) => Ok(start.clone()),
            (None, Some(ty)) => {
                let start = this.promote(start.clone(), ty)?;
                if this.fits(&start, ty) {
                    return Ok(start);
                }
                this.require_exact(false, "the total of no items")?;
                let why =
                    format!("with no items, this total is no {ty}; give it one to start from");
                this.raise("ValueError", &Term::of(why))
            }
        })
    }

    /// What `side` makes of `term`, which it is given unless that is None.
    fn unwrapped(
        &mut self,
        term: &Term,
        side: &mut dyn FnMut(&mut Self, Option<Term>) -> Checked,
    ) -> Checked {
        let is_none = self.compare(Comparison::Is { negated: false }, term.clone(), Term::NONE)?;
        let ty = self.type_of(term).filter(|_| is_none.as_bool().is_none());
        let ty = ty.and_then(|ty| ty.without(&Type::None));
        self.fork(&Test::of(is_none), &mut |this, is_none| {
            let value = match &ty {
                _ if is_none => None,
                Some(ty) => Some(Term::Value(this.cast(term, ty.clone())?)),
                None => Some(term.clone()),
            };
            side(this, value)
        })
    }

    /// The name of a new variable, which differs from those of the expressions around this one.
    fn own_variable(&mut self, stem: &str, start: Term) -> String {
        let name = format!("{stem}{}", self.depth);
        self.set(&name, start);
        name
    }

    fn take_own(&mut self, name: &str) -> Checked {
        let term = self.frame().variables.remove(name).unwrap_or(Term::Unset);
        self.valid(term)
    }
}
