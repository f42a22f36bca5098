//! Conditions: what they tell of types, and merging what their two sides did.

use std::collections::BTreeSet;
use std::iter::zip;
use std::mem::{replace, take};

use super::statements::{RESULT, RETURNED, SKIPS, VALUE};
use super::syntax::{Comparison, Expr, ExprKind};
use super::{Callee, Checked, Checker, Halt, Term, Variables, refuse};
use crate::Type;
use crate::ir::{BlockId, Operator, ValueId};

/// A bool, and the types that variables have where it is false and where it is true.
#[derive(Clone)]
pub(super) struct Test {
    pub value: Term,
    pub facts: [Vec<(String, Type)>; 2],
}

impl Test {
    pub fn of(value: Term) -> Self {
        Self { value, facts: Default::default() }
    }
}

/// What to do where a test holds, or where it does not.
pub(super) type Sides<'a> = &'a mut dyn FnMut(&mut Checker, bool) -> Checked;

/// The outputs of a node with blocks, as they are found.
struct Outputs {
    blocks: Vec<BlockId>,
    results: Vec<Vec<ValueId>>,
    /// Stand-ins, until the node exists.
    values: Vec<ValueId>,
    holder: BlockId,
    /// Values with lower ids were defined before the node.
    first_inner: ValueId,
}

impl Checker {
    /// The truth of `expr`.
    pub(super) fn test(&mut self, expr: &Expr) -> Checked<Test> {
        self.at(expr.span, |this| match &expr.kind {
            ExprKind::Not(inner) => this.test(inner).and_then(|test| this.negate(test)),
            ExprKind::And(parts) => this.test_each(parts, true),
            ExprKind::Or(parts) => this.test_each(parts, false),
            _ => {
                let value = this.expression(expr)?;
                let value = this.truth(value)?;
                Ok(Test { value, facts: this.facts(expr)? })
            }
        })
    }

    pub(super) fn negate(&mut self, test: Test) -> Checked<Test> {
        let [if_false, if_true] = test.facts;
        Ok(Test { value: self.apply("not", vec![test.value])?, facts: [if_true, if_false] })
    }

    /// Tests `parts` for as long as each is `goes_on`.
    fn test_each(&mut self, parts: &[Expr], goes_on: bool) -> Checked<Test> {
        let first = self.test(&parts[0])?;
        if parts.len() == 1 || first.value.as_bool() == Some(!goes_on) {
            return Ok(first);
        }
        let mut later = Default::default();
        let value = self.fork(&first, &mut |this, holds| {
            if holds != goes_on {
                return Ok(Term::of(holds));
            }
            let rest = this.test_each(&parts[1..], goes_on)?;
            later = rest.facts;
            Ok(rest.value)
        })?;
        let mut facts: [Vec<_>; 2] = later;
        if first.value.as_bool().is_none() {
            facts[usize::from(!goes_on)].clear();
        }
        facts[usize::from(goes_on)].splice(..0, first.facts[usize::from(goes_on)].clone());
        Ok(Test { value, facts })
    }

    /// What `expr`, which has been evaluated, tells of a variable.
    pub(super) fn facts(&mut self, expr: &Expr) -> Checked<[Vec<(String, Type)>; 2]> {
        let (subject, wanted, negated) = match &expr.kind {
            ExprKind::Compare(left, rest) => match &rest[..] {
                [(Comparison::Is { negated }, Expr { kind: ExprKind::None, .. })] => {
                    (&**left, None, *negated)
                }
                _ => return Ok(Default::default()),
            },
            ExprKind::Call(callee, args, _) if args.len() == 2 && self.is_isinstance(callee)? => {
                (&args[0], Some(&args[1]), false)
            }
            _ => (expr, None, true),
        };
        let ExprKind::Name(name) = &subject.kind else { return Ok(Default::default()) };
        let Term::Value(value) = self.get(name) else { return Ok(Default::default()) };
        let ty = self.graph[value].ty.clone();
        let wanted = match wanted {
            Some(classes) => {
                self.expression(classes).and_then(|all| self.tested_type(&ty, &all))?
            }
            None => Some(Type::None),
        };
        let Some(wanted) = wanted else { return Ok(Default::default()) };
        // A bare variable may be false without being None.
        let is_bare = std::ptr::eq(subject, expr);
        let sides = [ty.without(&wanted), ty.within(&wanted).filter(|_| !is_bare)];
        let mut facts = sides.map(|side| Vec::from_iter(side.map(|ty| (name.clone(), ty))));
        if negated {
            facts.reverse();
        }
        Ok(facts)
    }

    fn is_isinstance(&mut self, callee: &Expr) -> Checked<bool> {
        let (ExprKind::Name(name) | ExprKind::Attribute(_, name)) = &callee.kind else {
            return Ok(false);
        };
        if !name.ends_with("isinstance") {
            return Ok(false);
        }
        let Term::Object(callee) = self.expression(callee)? else { return Ok(false) };
        Ok(matches!(self.host.callee(callee)?, Callee::Intrinsic(name) if name == "isinstance"))
    }

    pub(super) fn refine(&mut self, facts: &[(String, Type)]) -> Checked<()> {
        for (name, ty) in facts {
            let old = self.get(name);
            if matches!(old, Term::Value(_)) {
                let new = match ty {
                    Type::None => Term::NONE,
                    _ => Term::Value(self.cast(&old, ty.clone())?),
                };
                self.set(name, new);
            }
        }
        Ok(())
    }

    /// Runs the side that `test` picks, or both if that is known only at run time.
    pub(super) fn fork(&mut self, test: &Test, side: Sides<'_>) -> Checked {
        let mut run = |this: &mut Self, holds: bool| {
            this.refine(&test.facts[usize::from(holds)])?;
            side(this, holds)
        };
        if let Some(holds) = test.value.as_bool() {
            return run(self, holds);
        }
        let condition = self.copy(&test.value, None)?;
        let (before, mut outputs) = (self.frame().variables.clone(), self.outputs(2));
        let then = self.side(outputs.blocks[0], &before, &mut |this| run(this, true))?;
        if then.is_none() {
            self.emit().node(Operator::If, &[condition], &outputs.blocks, &[])?;
            return run(self, false);
        }
        let otherwise = self.side(outputs.blocks[1], &before, &mut |this| run(this, false))?;
        let mut sides = [then, otherwise];
        if let [Some(then), Some(otherwise)] = &mut sides {
            for (name, _) in test.facts.iter().flatten() {
                self.forget_refinement(name, &before, [then, otherwise], &test.facts);
            }
        }
        self.join(Operator::If, &[condition], &mut outputs, sides.into())
    }

    /// Where both sides go on and have only refined a variable, it is what it was.
    fn forget_refinement(
        &self,
        name: &str,
        before: &Variables,
        sides: [&mut Variables; 2],
        facts: &[Vec<(String, Type)>; 2],
    ) {
        let Some(old @ Term::Value(source)) = before.get(name) else { return };
        let is_unchanged = |side: &Variables, facts: &[(String, Type)]| match side.get(name) {
            Some(Term::Value(value)) => {
                self.graph[*value].node.is_none_or(|node| {
                    matches!(self.graph[node].operator, Operator::Cast)
                        && self.graph[node].inputs == [*source]
                }) && self.graph[*value].node.is_some()
                    || value == source
            }
            Some(new) => new.is_none() && facts.contains(&(name.to_owned(), Type::None)),
            None => false,
        };
        let goes_on = |side: &Variables| side[SKIPS].as_bool() == Some(false);
        if zip(&sides, facts.iter().rev()).all(|(side, of)| goes_on(side) && is_unchanged(side, of))
        {
            sides.into_iter().for_each(|side| drop(side.insert(name.to_owned(), old.clone())));
        }
    }

    /// Does `work` with grad mode set to `mode`.
    pub(super) fn in_grad_mode(
        &mut self,
        mode: bool,
        work: &mut dyn FnMut(&mut Self) -> Checked,
    ) -> Checked {
        let (before, mut outputs) = (self.frame().variables.clone(), self.outputs(1));
        let after = self.side(outputs.blocks[0], &before, work)?;
        self.join(Operator::GradMode(mode), &[], &mut outputs, vec![after])
    }

    fn outputs(&mut self, blocks: usize) -> Outputs {
        let holder = self.graph.new_block();
        Outputs {
            first_inner: self.graph.block_param(holder, Type::None),
            blocks: (0..blocks).map(|_| self.graph.new_block()).collect(),
            results: vec![Vec::new(); blocks],
            values: Vec::new(),
            holder,
        }
    }

    /// The variables after `work`, with what it gave as [`VALUE`], unless it raised.
    fn side(
        &mut self,
        block: BlockId,
        before: &Variables,
        work: &mut dyn FnMut(&mut Self) -> Checked,
    ) -> Checked<Option<Variables>> {
        let value = match self.within(block, work) {
            Err(Halt::Raised) => None,
            value => Some(value?),
        };
        let mut after = replace(&mut self.frame().variables, before.clone());
        Ok(value.map(|value| {
            after.insert(VALUE.into(), value);
            after
        }))
    }

    /// Adds the node that owns the blocks, with an output for each value that differs between them.
    fn join(
        &mut self,
        operator: Operator,
        inputs: &[ValueId],
        outputs: &mut Outputs,
        mut sides: Vec<Option<Variables>>,
    ) -> Checked {
        let names: BTreeSet<_> =
            sides.iter().flatten().flat_map(|side| side.keys().cloned()).collect();
        let has = |side: &Option<Variables>, flag| {
            side.as_ref().is_none_or(|side| side[flag].as_bool() == Some(true))
        };
        let exits: Vec<_> =
            sides.iter().map(|side| (has(side, RETURNED), has(side, SKIPS))).collect();
        let mut merged = Variables::new();
        for name in names {
            let terms = zip(&mut sides, &exits).map(|(side, &(has_returned, skips))| {
                match side.as_mut().and_then(|side| side.remove(&name)) {
                    Some(_) if has_returned && !name.starts_with(['$', '.']) => Term::Unset,
                    Some(term) => term,
                    None if skips => Term::Unset,
                    None => {
                        let why =
                            format!("`{name}` is set on only one side of an `if`; set it before");
                        Term::Invalid(why.into(), None)
                    }
                }
            });
            let terms = terms.collect();
            let term = self.merge(&name, terms, outputs)?;
            if let (VALUE | RESULT, Term::Invalid(why, _)) = (&*name, &term) {
                refuse!("{why}");
            }
            merged.insert(name, term);
        }
        for (&block, results) in zip(&outputs.blocks, take(&mut outputs.results)) {
            self.graph.set_results(block, results);
        }
        let types = self.graph.types(&outputs.values);
        let values = self.emit().node(operator, inputs, &outputs.blocks, &types)?;
        let mut rename =
            |value| outputs.values.iter().position(|&v| v == value).map(|at| values[at]);
        merged.values_mut().for_each(|term| term.rename(&mut rename));
        let Some(value) = merged.remove(VALUE) else { return Err(Halt::Raised) };
        for (name, term) in &merged {
            if let Term::Value(value) = term {
                self.graph.name(*value, name.trim_start_matches(['$', '.']));
            }
        }
        self.frame().variables = merged;
        Ok(value)
    }

    /// One term for what a variable is at the end of each block.
    fn merge(&mut self, name: &str, mut terms: Vec<Term>, outputs: &mut Outputs) -> Checked {
        let live: Vec<_> =
            (0..terms.len()).filter(|&at| !matches!(terms[at], Term::Unset)).collect();
        if let Some(invalid) = terms.iter().find(|term| matches!(term, Term::Invalid(..))) {
            return Ok(invalid.clone());
        }
        match (&live[..], &mut terms[..]) {
            ([], _) => return Ok(Term::Unset),
            ([only], _) => return self.export(terms.swap_remove(*only), *only, outputs),
            (_, [a, b]) if a.is_same(b) => return Ok(terms.remove(0)),
            (_, [Term::Tuple(a), Term::Tuple(b)]) if a.len() == b.len() => {
                let declared = self.frame().declared.remove(name);
                let mut items = Vec::new();
                for (at, pair) in zip(take(a), take(b)).enumerate() {
                    let tuple = declared.as_ref().filter(|ty| matches!(ty, Type::Tuple(_)));
                    let item = tuple.and_then(|ty| ty.contained().get(at)).cloned();
                    self.frame().declared.extend(item.map(|ty| (name.to_owned(), ty)));
                    items.push(self.merge(name, <[_; 2]>::from(pair).into(), outputs)?);
                    self.frame().declared.remove(name);
                }
                self.frame().declared.extend(declared.map(|ty| (name.to_owned(), ty)));
                let invalid = items.iter().find(|item| matches!(item, Term::Invalid(..))).cloned();
                return Ok(invalid.unwrap_or(Term::Tuple(items)));
            }
            (_, [Term::Range(a), Term::Range(b)]) => {
                let parts = [a, b].map(|range| Term::Tuple(range.to_vec()));
                let parts = self.merge(name, parts.into(), outputs)?.parts();
                return Ok(Term::Range(parts.try_into().ok().expect("ints merge")));
            }
            _ => {}
        }
        let declared = self.frame().type_for(name);
        let Some(ty) = self.common_type(&terms[0], &terms[1], declared) else {
            let (a, b) = (self.describe(&terms[0]), self.describe(&terms[1]));
            let (what, fix) = match name {
                RESULT => ("the result".into(), "annotate the result"),
                VALUE => ("this".into(), "annotate a variable for it"),
                _ => (format!("`{name}`"), "annotate it"),
            };
            let why = format!(
                "{what} is {a} on one side of a condition and {b} on the other; convert one, or \
                 {fix} as Union[{a}, {b}]"
            );
            return Ok(Term::Invalid(why.into(), None));
        };
        self.output(terms, ty, outputs)
    }

    /// A type for a variable that may be either.
    pub(super) fn common_type(&self, a: &Term, b: &Term, declared: Option<Type>) -> Option<Type> {
        let declared = declared.filter(|ty| self.fits(a, ty) && self.fits(b, ty));
        let is_display = |term: &Term| matches!(term, Term::Container(_));
        if declared.is_some() && (is_display(a) || is_display(b)) {
            return declared;
        }
        let (ours, theirs) = (self.type_of(a), self.type_of(b));
        let unified = ours.as_ref().zip(theirs.as_ref()).and_then(|(a, b)| a.unify(b));
        let suits_both = |ty: &Type| self.fits(a, ty) && self.fits(b, ty);
        // An empty display says nothing of its type.
        let (first, second) =
            if a.parts().is_empty() && is_display(a) { (theirs, ours) } else { (ours, theirs) };
        unified.or(first.filter(suits_both)).or(second.filter(suits_both)).or(declared)
    }

    /// `term`, which only the block `side` gives, as it is seen after the node.
    fn export(&mut self, term: Term, side: usize, outputs: &mut Outputs) -> Checked {
        let mut failure = None;
        let (mut term, here) = (term, self.graph.current_block());
        term.move_to(outputs.blocks[side], here);
        term.rename(&mut |value| {
            if value < outputs.first_inner || outputs.values.contains(&value) {
                return None;
            }
            let mut terms = vec![Term::Unset; outputs.blocks.len()];
            terms[side] = Term::Value(value);
            match self.output(terms, self.graph[value].ty.clone(), outputs) {
                Ok(Term::Value(output)) => return Some(output),
                other => failure = other.err(),
            }
            None
        });
        failure.map_or(Ok(term), Err)
    }

    fn output(&mut self, terms: Vec<Term>, ty: Type, outputs: &mut Outputs) -> Checked {
        for (side, term) in terms.into_iter().enumerate() {
            let result = self.within(outputs.blocks[side], |this| this.store_or_skip(term, &ty))?;
            outputs.results[side].push(result);
        }
        let value = self.graph.block_param(outputs.holder, ty);
        outputs.values.push(value);
        Ok(Term::Value(value))
    }

    pub(super) fn store_or_skip(&mut self, term: Term, ty: &Type) -> Checked<ValueId> {
        match term {
            Term::Unset => Ok(self.graph.typed(Operator::Uninitialized, &[], ty.clone())?),
            _ => self.store(term, Some(ty)),
        }
    }
}

impl Term {
    /// Replaces the values within it for which `new` gives another.
    fn rename(&mut self, new: &mut dyn FnMut(ValueId) -> Option<ValueId>) {
        if let Self::Value(value) | Self::Choice(value, _) = self {
            *value = new(*value).unwrap_or(*value);
        }
        self.visit(&mut |part| part.rename(new));
    }

    /// Lets the containers within it that could change in one block do so in another.
    fn move_to(&mut self, from: BlockId, to: BlockId) {
        if let Self::Container(container) = self
            && let Some((_, block)) = container.origin.as_ref().filter(|(_, at)| at.get() == from)
        {
            block.set(to);
        }
        self.visit(&mut |part| part.move_to(from, to));
    }

    fn visit(&mut self, visit: &mut dyn FnMut(&mut Self)) {
        match self {
            Self::Tuple(parts) | Self::Choice(_, parts) => {
                parts.iter_mut().for_each(visit);
            }
            Self::Range(parts) | Self::Slice(parts) => parts.iter_mut().for_each(visit),
            Self::Container(container) => container.items.borrow_mut().iter_mut().for_each(visit),
            Self::Method(_, part)
            | Self::Builtin(_, part)
            | Self::Super(_, part)
            | Self::Exception(_, part) => visit(part),
            _ => {}
        }
    }
}
