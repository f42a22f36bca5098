//! Expressions.

use super::branches::Test;
use super::lazy::Lazy;
use super::syntax::{Clause, Comparison, Expr, ExprKind, assigned};
use super::{Checked, Checker, Term, refuse};

impl Checker {
    pub(super) fn expression(&mut self, expr: &Expr) -> Checked {
        self.at(expr.span, |this| this.evaluate(expr)?.kept())
    }

    /// As [`expression`](Self::expression), where an iterator or a view is consumed at once.
    pub(super) fn source(&mut self, expr: &Expr) -> Checked {
        self.at(expr.span, |this| this.evaluate(expr))
    }

    fn boxed<const N: usize>(&mut self, exprs: &[Expr; N]) -> Checked<Box<[Term; N]>> {
        let terms: Checked<Vec<_>> = exprs.iter().map(|expr| self.expression(expr)).collect();
        Ok(terms?.try_into().ok().expect("there is a term for each"))
    }

    fn evaluate(&mut self, expr: &Expr) -> Checked {
        match &expr.kind {
            ExprKind::None => Ok(Term::NONE),
            ExprKind::Ellipsis => Ok(Term::Ellipsis),
            ExprKind::Bool(flag) => Ok(Term::of(*flag)),
            ExprKind::Int(number) => Ok(Term::of(*number)),
            ExprKind::Float(number) => Ok(Term::of(*number)),
            ExprKind::Imaginary(number) => Ok(Term::of(crate::Datum::Complex(0.0, *number))),
            ExprKind::Str(text) => Ok(Term::of(&**text)),
            ExprKind::Name(name) => self.name(name),
            ExprKind::Attribute(owner, name) => {
                self.expression(owner).and_then(|owner| self.attribute(owner, name))
            }
            ExprKind::Subscript(owner, key) => {
                let (owner, key) = (self.expression(owner)?, self.expression(key)?);
                self.item(owner, key)
            }
            ExprKind::Slice(parts) => self.boxed(parts).map(Term::Slice),
            ExprKind::Starred(_) => refuse!("`*` belongs in a call, a tuple or a list"),
            ExprKind::Call(callee, positional, keywords) => {
                let callee = self.expression(callee)?;
                let arguments = self.arguments(positional, keywords)?;
                self.check_consumer(&callee, &arguments)?;
                self.call(callee, arguments)
            }
            ExprKind::Unary(operator, operand) => {
                self.expression(operand).and_then(|operand| self.operate(*operator, vec![operand]))
            }
            ExprKind::Binary(operator, operands) => {
                let [a, b] = *self.boxed(operands)?;
                self.operate(*operator, vec![a, b])
            }
            ExprKind::Not(_) => self.test(expr).map(|test| test.value),
            ExprKind::And(parts) => self.first_that_is(false, parts),
            ExprKind::Or(parts) => self.first_that_is(true, parts),
            ExprKind::Compare(left, rest) => {
                self.expression(left).and_then(|left| self.chain(left, rest))
            }
            ExprKind::IfElse(parts) => {
                let [test, then, otherwise] = &**parts;
                let test = self.test(test)?;
                self.fork(&test, &mut |this, holds| {
                    let side = if holds { then } else { otherwise };
                    let is_certain = test.value.as_bool().is_some();
                    if is_certain { this.source(side) } else { this.expression(side) }
                })
            }
            ExprKind::Tuple(items) => self.display(items, true),
            ExprKind::List(items) => self.display(items, false),
            ExprKind::Dict(entries) => self.dict_display(entries),
            ExprKind::Generator(written) => {
                let Some(Clause::For(_, items)) = written.clauses.first() else {
                    refuse!("a generator starts with `for`");
                };
                Ok(Lazy::Generator(written.clone(), self.source(items)?).into())
            }
            ExprKind::ListOf(written) => {
                let list = self.container(Vec::new(), false)?;
                self.comprehend(&written.clauses, None, &Default::default(), &mut |this| {
                    let item = this.expression(&written.item)?;
                    this.change("append", vec![list.clone(), item]).map(drop)
                })?;
                Ok(list)
            }
            ExprKind::DictOf(entry, clauses) => {
                let dict = self.container(Vec::new(), true)?;
                self.comprehend(clauses, None, &Default::default(), &mut |this| {
                    let [key, value] = *this.boxed(entry)?;
                    this.set_item(dict.clone(), key, value)
                })?;
                Ok(dict)
            }
            ExprKind::Joined(parts) => {
                let parts =
                    parts.iter().map(|part| self.expression(part)).collect::<Checked<_>>()?;
                self.concatenate(parts)
            }
            ExprKind::Formatted(parts, conversion) => {
                let [value, format] = *self.boxed(parts)?;
                self.formatted(value, *conversion, format)
            }
            ExprKind::Unsupported(why) => refuse!("{why}"),
        }
    }

    fn name(&mut self, name: &str) -> Checked {
        let frame = self.frame();
        let Some(term) = frame.variables.get(name).cloned() else {
            let (function, handle) = (frame.function.clone(), frame.handle);
            if assigned(&function.body).contains(name) {
                refuse!("`{name}` is read before it is set");
            }
            let global = self.host.global(handle, name)?;
            return self.read_now(global);
        };
        self.valid(term)
    }

    /// What a variable holds, if it can be read.
    pub(super) fn valid(&mut self, term: Term) -> Checked {
        match term {
            Term::Invalid(_, Some(site)) => Err(self.needs_unrolling(site)),
            Term::Invalid(why, None) => refuse!("{why}"),
            Term::Unset => refuse!("this may be read before it is set; give it a value earlier"),
            _ => Ok(term),
        }
    }

    /// `a or b or ...`, which gives the first part that is true, and `a and b and ...`.
    fn first_that_is(&mut self, truth: bool, parts: &[Expr]) -> Checked {
        let (first, rest) = parts.split_first().expect("there are at least two");
        if rest.is_empty() {
            return self.expression(first);
        }
        let (value, test) = match &first.kind {
            ExprKind::Not(_) | ExprKind::Name(_) => (None, self.test(first)?),
            _ => {
                let value = self.expression(first)?;
                (Some(value.clone()), Test { value: self.truth(value)?, facts: self.facts(first)? })
            }
        };
        self.fork(&test, &mut |this, holds| match (&value, &first.kind) {
            _ if holds != truth => this.first_that_is(truth, rest),
            (Some(value), _) => Ok(value.clone()),
            // Read again, since the test may have refined it.
            (None, ExprKind::Name(name)) => this.name(name),
            (None, _) => Ok(Term::of(holds)),
        })
    }

    /// `left < a <= b`
    fn chain(&mut self, left: Term, rest: &[(Comparison, Expr)]) -> Checked {
        let ((comparison, right), rest) = rest.split_first().expect("there is a comparison");
        let right = match comparison {
            Comparison::In { .. } if rest.is_empty() => self.source(right)?,
            _ => self.expression(right)?,
        };
        let first = self.compare(*comparison, left, right.clone())?;
        if rest.is_empty() {
            return Ok(first);
        }
        let test = Test::of(self.truth(first.clone())?);
        self.fork(&test, &mut |this, holds| {
            if holds { this.chain(right.clone(), rest) } else { Ok(first.clone()) }
        })
    }

    /// A tuple or a list. One that spreads a run-time list is a run-time list.
    fn display(&mut self, exprs: &[Expr], is_tuple: bool) -> Checked {
        let (items, rest) = self.spread(exprs)?;
        let items = items.into_iter().map(Term::kept).collect::<Checked<_>>()?;
        match rest {
            None if is_tuple => Ok(Term::Tuple(items)),
            None => self.container(items, false),
            Some(rest) => self.joined(Term::Tuple(items), rest),
        }
    }

    /// The values of `exprs`, with starred ones spread. From the first whose length is not known on,
    /// they are one list.
    pub(super) fn spread(&mut self, exprs: &[Expr]) -> Checked<(Vec<Term>, Option<Term>)> {
        let (mut known, mut rest) = (Vec::new(), None);
        for expr in exprs {
            let part = match &expr.kind {
                ExprKind::Starred(inner) => {
                    let items = self.source(inner)?;
                    let items = self.at(inner.span, |this| this.drained(items))?;
                    match self.known_items(&items)? {
                        Some(items) => Term::Tuple(items),
                        None => self.at(inner.span, |this| this.collect(items))?,
                    }
                }
                _ => Term::Tuple(vec![self.source(expr)?]),
            };
            match (rest, part) {
                (None, Term::Tuple(items)) => (_, rest) = (known.extend(items), None),
                (None, list) => rest = Some(list),
                (Some(list), part) => rest = Some(self.joined(list, part)?),
            }
        }
        Ok((known, rest))
    }

    fn dict_display(&mut self, entries: &[(Expr, Expr)]) -> Checked {
        let mut items = Vec::new();
        for (key, value) in entries {
            items.push(Term::Tuple(vec![self.expression(key)?, self.expression(value)?]));
        }
        self.container(items, true)
    }
}
