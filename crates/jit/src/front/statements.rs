//! Statements, and the variables that stand for `break`, `continue` and `return`.

use super::branches::Test;
use super::syntax::{Expr, ExprKind, Stmt, StmtKind, always_leaves};
use super::{Checked, Checker, Halt, Term, refuse};
use crate::Type;
use crate::ir::Operator;

/// Whether the rest of this trip of a loop, or of this call, is skipped.
pub(super) const SKIPS: &str = "$skips";
/// Whether this loop makes no more trips.
pub(super) const STOPS: &str = "$stops";
/// Whether this call has its result.
pub(super) const RETURNED: &str = "$returned";
pub(super) const RESULT: &str = "$result";
/// What the two sides of a condition give.
pub(super) const VALUE: &str = "$value";

impl Checker {
    pub(super) fn get(&mut self, name: &str) -> Term {
        self.frame().variables.get(name).cloned().unwrap_or(Term::Unset)
    }

    pub(super) fn set(&mut self, name: &str, term: Term) {
        self.frame().variables.insert(name.to_owned(), term);
    }

    pub(super) fn set_all(&mut self, names: &[&str], term: &Term) {
        names.iter().for_each(|name| self.set(name, term.clone()));
    }

    /// Notes that no `break`, `continue` or `return` has run.
    pub(super) fn carry_on(&mut self) {
        self.set_all(&[SKIPS, STOPS, RETURNED], &Term::of(false));
        self.set(RESULT, Term::Unset);
    }

    /// Does `work` where `flag`, which is [`SKIPS`] or [`STOPS`], is false.
    pub(super) fn unless(
        &mut self,
        flag: &str,
        work: &mut dyn FnMut(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        let value = self.get(flag);
        let outcome = self.fork(&Test::of(value.clone()), &mut |this, is_set| {
            if is_set {
                for name in [SKIPS, STOPS, RETURNED] {
                    if name == SKIPS || this.get(name).is_same(&value) {
                        this.set(name, Term::of(true));
                    }
                }
            } else {
                this.carry_on();
                work(this)?;
            }
            Ok(Term::NONE)
        });
        outcome.map(drop)
    }

    pub(super) fn body(&mut self, body: &[Stmt]) -> Checked<()> {
        self.statements(&Vec::from_iter(body))
    }

    fn statements(&mut self, all: &[&Stmt]) -> Checked<()> {
        for (at, statement) in all.iter().enumerate() {
            if self.get(SKIPS).as_bool() != Some(false) {
                return self.unless(SKIPS, &mut |this| this.statements(&all[at..]));
            }
            // What follows a branch that jumps belongs to the other, where its refinements hold.
            if let StmtKind::If(test, then, otherwise) = &statement.kind
                && [then, otherwise]
                    .iter()
                    .any(|b| always_leaves(b, true) && !always_leaves(b, false))
            {
                let rest = &all[at + 1..];
                return self.at(statement.span, |this| this.branch(test, then, otherwise, rest));
            }
            self.at(statement.span, |this| this.statement(&statement.kind))?;
        }
        Ok(())
    }

    fn branch(
        &mut self,
        test: &Expr,
        then: &[Stmt],
        other: &[Stmt],
        rest: &[&Stmt],
    ) -> Checked<()> {
        // A branch that raises goes first, so that the other needs no block.
        let (test, is_swapped) = (self.test(test)?, always_leaves(other, false));
        let test = if is_swapped { self.negate(test)? } else { test };
        let outcome = self.fork(&test, &mut |this, holds| {
            let taken = if holds == is_swapped { other } else { then };
            let all: Vec<_> = taken.iter().chain(rest.iter().copied()).collect();
            this.statements(&all).map(|()| Term::NONE)
        });
        outcome.map(drop)
    }

    fn statement(&mut self, statement: &StmtKind) -> Checked<()> {
        match statement {
            StmtKind::Pass | StmtKind::Declare(_, _, None) => {}
            StmtKind::Expr(expr) => drop(self.expression(expr)?),
            StmtKind::Assign(targets, value)
                if let [target @ Expr { kind: ExprKind::Tuple(_) | ExprKind::List(_), .. }] =
                    &targets[..] =>
            {
                self.source(value).and_then(|value| self.assign(target, value))?;
            }
            StmtKind::Assign(targets, value) => {
                let declared = match &targets[0].kind {
                    ExprKind::Name(name) => self.frame().declared.get(name).cloned(),
                    _ => None,
                };
                let value = self.expression_for(value, declared)?;
                let (last, others) = targets.split_last().expect("an assignment has a target");
                others.iter().try_for_each(|target| self.assign(target, value.clone()))?;
                self.assign(last, value)?;
            }
            StmtKind::Declare(target, annotation, Some(value)) => {
                self.annotated(target, annotation, value)?;
            }
            StmtKind::Update(target, operator, value) => self.update(target, *operator, value)?,
            StmtKind::Delete(targets) => {
                targets.iter().try_for_each(|target| self.delete(target))?
            }
            StmtKind::If(test, then, otherwise) => self.branch(test, then, otherwise, &[])?,
            StmtKind::While(test, body) => self.while_loop(test, body)?,
            StmtKind::For(target, items, body) => self.for_loop(target, items, body)?,
            StmtKind::With(context, body) => match self.expression(context)? {
                Term::GradMode(mode) => {
                    self.in_grad_mode(mode, &mut |this| this.body(body).map(|()| Term::NONE))?;
                }
                other => refuse!(
                    "`with` takes `no_grad()`, `enable_grad()` or `set_grad_enabled(constant)`, not {}",
                    self.describe(&other)
                ),
            },
            StmtKind::Return(value) => {
                let declared = self.frame().declared.get(RESULT).cloned();
                let mut value = self.expression_for(value, declared.clone())?;
                if let Some(ty) = declared {
                    value = self.conform(value, &ty, "the result", self.frames.len() == 2)?;
                }
                self.set(RESULT, value);
                self.set_all(&[SKIPS, STOPS, RETURNED], &Term::of(true));
            }
            StmtKind::Break => self.set_all(&[SKIPS, STOPS], &Term::of(true)),
            StmtKind::Continue => self.set(SKIPS, Term::of(true)),
            StmtKind::Raise(exception) => {
                let exception = match self.expression(exception)? {
                    class @ Term::Object(_) => self.call(class, Default::default())?,
                    other => other,
                };
                let Term::Exception(class, message) = exception else {
                    refuse!("`raise` takes an exception, not {}", self.describe(&exception));
                };
                self.raise(&class, &message)?;
            }
            StmtKind::Assert(test, message) => {
                let test = self.test(test)?;
                let fails = self.negate(test)?;
                self.fork(&fails, &mut |this, fails| {
                    if !fails {
                        return Ok(Term::NONE);
                    }
                    let message = message.as_ref().map(|text| this.expression(text)).transpose()?;
                    let message = this.text("str", message.unwrap_or(Term::of("")))?;
                    this.raise("AssertionError", &message)
                })?;
            }
            StmtKind::Unsupported(why) => refuse!("{why}"),
        }
        if let StmtKind::Declare(Expr { kind: ExprKind::Name(name), .. }, text, None) = statement
            && let Some(ty) = self.annotation(text)?
        {
            self.frame().declared.insert(name.clone(), ty);
        }
        Ok(())
    }

    pub(super) fn raise(&mut self, class: &str, message: &Term) -> Checked {
        let message = self.copy(message, None)?;
        self.emit().effect(Operator::Raise(class.into()), &[message])?;
        Err(Halt::Raised)
    }

    /// Raises where `test` holds.
    pub(super) fn raise_if(&mut self, test: Term, class: &str, message: &str) -> Checked<()> {
        let mut side = |this: &mut Self, holds| {
            if holds { this.raise(class, &Term::of(message)) } else { Ok(Term::NONE) }
        };
        self.fork(&Test::of(test), &mut side).map(drop)
    }

    pub(super) fn annotation(&mut self, text: &str) -> Checked<Option<Type>> {
        let function = self.frame().handle;
        Ok(self.host.annotation(function, text)?)
    }

    /// Evaluates `expr`, whose branches may merge into the `declared` type.
    pub(super) fn expression_for(&mut self, expr: &Expr, declared: Option<Type>) -> Checked {
        let Some(ty) = declared else { return self.expression(expr) };
        self.frame().declared.insert(VALUE.into(), ty);
        let term = self.expression(expr);
        if let Ok(_) | Err(Halt::Raised) = term {
            self.frame().declared.remove(VALUE);
        }
        term
    }

    /// Checks `term` against an annotation. One that is not `is_binding` is held only to simple
    /// types, since Python code annotates shapes and other containers loosely.
    pub(super) fn conform(
        &mut self,
        term: Term,
        ty: &Type,
        what: &str,
        is_binding: bool,
    ) -> Checked {
        let is_simple = |ty: &Type| ty.members().iter().all(|ty| ty.contained().is_empty());
        let clashes = self.type_of(&term).is_some_and(|own| {
            (is_simple(&own) || is_simple(ty))
                && own.within(ty).is_none()
                && !matches!(own, Type::None | Type::Bool)
        });
        if self.is_exact || *ty == Type::Any {
            Ok(term)
        } else if is_binding || clashes {
            self.declare(term, ty, what)
        } else {
            self.promote(term, ty)
        }
    }

    fn annotated(&mut self, target: &Expr, annotation: &str, value: &Expr) -> Checked<()> {
        let ty = self.annotation(annotation)?;
        let mut value = self.expression_for(value, ty.clone())?;
        match (&target.kind, ty) {
            (_, None) => {}
            (ExprKind::Name(name), Some(ty)) => {
                drop(self.frame().declared.insert(name.clone(), ty))
            }
            (_, Some(ty)) => {
                value = self.declare(value, &ty, "this")?;
                value = Term::Value(self.cast(&value, ty)?);
            }
        }
        self.assign(target, value)
    }

    pub(super) fn assign(&mut self, target: &Expr, mut value: Term) -> Checked<()> {
        match &target.kind {
            ExprKind::Name(name) => {
                if let Some(ty) = self.frame().declared.get(name).cloned() {
                    value = self.declare(value, &ty, &format!("`{name}`"))?;
                }
                if let Term::Value(value) = value {
                    self.graph.name(value, name);
                }
                self.set(name, value);
                Ok(())
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                let is_starred = |target: &Expr| matches!(target.kind, ExprKind::Starred(_));
                let items =
                    self.unpack(value, targets.len(), targets.iter().position(is_starred))?;
                targets.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item))
            }
            ExprKind::Starred(inner) => self.assign(inner, value),
            ExprKind::Attribute(owner, name) => {
                let owner = self.expression(owner)?;
                self.set_attribute(&owner, name, value)
            }
            ExprKind::Subscript(owner, key) => {
                let (owner, key) = (self.expression(owner)?, self.expression(key)?);
                self.set_item(owner, key, value)
            }
            _ => refuse!("this cannot be assigned to"),
        }
    }

    fn update(
        &mut self,
        target: &Expr,
        operator: super::syntax::Operator,
        by: &Expr,
    ) -> Checked<()> {
        let updated = |this: &mut Self, old: Term| {
            let by = this.expression(by)?;
            this.in_place(operator, old, by)
        };
        match &target.kind {
            ExprKind::Attribute(owner, name) => {
                let owner = self.expression(owner)?;
                let old = self.attribute(owner.clone(), name)?;
                let new = updated(self, old.clone())?;
                // A tensor or a list has changed in place, and is still the attribute.
                if new.is_same(&old) { Ok(()) } else { self.set_attribute(&owner, name, new) }
            }
            ExprKind::Subscript(owner, key) => {
                let (owner, key) = (self.expression(owner)?, self.expression(key)?);
                let old = self.item(owner.clone(), key.clone())?;
                let new = updated(self, old)?;
                self.set_item(owner, key, new)
            }
            _ => {
                let old = self.expression(target)?;
                let new = updated(self, old)?;
                self.assign(target, new)
            }
        }
    }

    fn delete(&mut self, target: &Expr) -> Checked<()> {
        match &target.kind {
            ExprKind::Name(name) => drop(self.frame().variables.remove(name)),
            ExprKind::Subscript(owner, key) => {
                let operands = vec![self.expression(owner)?, self.expression(key)?];
                self.change("delitem", operands)?;
            }
            _ => refuse!("`del` takes a variable, or an item of a list or a dict"),
        }
        Ok(())
    }
}
