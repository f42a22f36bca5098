//! Operators, and the operations of the language.

use super::lazy::{Lazy, Part};
use super::syntax::{self, Comparison};
use super::{Arguments, Checked, Checker, Term, refuse};
use crate::builtins::{Builtin, Effect};
use crate::ir::Operator;
use crate::{Datum, Type};

impl Checker {
    /// The built-in operation `name`, which is computed now if its operands are known.
    pub(super) fn apply(&mut self, name: &str, operands: Vec<Term>) -> Checked {
        self.require_exact(!self.is_exact || !self.may_overflow(name, &operands), "an int")?;
        self.computed(name, operands)
    }

    /// As [`apply`](Self::apply), for operands that cannot make it overflow.
    pub(super) fn computed(&mut self, name: &str, operands: Vec<Term>) -> Checked {
        if let Some(data) = operands.iter().map(Term::datum).collect::<Option<Vec<_>>>()
            && let types = data.iter().map(Datum::ty).collect::<Vec<_>>()
            && let Some((builtin, ty)) = Builtin::find(name, &types)
            && matches!(builtin.effect, Effect::Total | Effect::Partial)
            && let Ok(result) = (builtin.evaluate)(&data, &ty)
            && let Some(term) = self.term_of(&result)?
        {
            return Ok(term);
        }
        self.emit_builtin(name, operands)
    }

    /// Whether an operation could take ints of a usual size beyond 64 bits.
    fn may_overflow(&self, name: &str, operands: &[Term]) -> bool {
        let is_small = |term: &Term| {
            match term {
            Term::Value(value) => self.graph[*value].node.is_some_and(|node| {
                matches!(self.graph[node].operator, Operator::Builtin(builtin) if matches!(builtin.name, "size" | "dim" | "len"))
            }),
            _ => term.as_int().is_some_and(|number| number.unsigned_abs() < 1 << 16),
        }
        };
        let grows = match name {
            "mul" => !self.loops.is_empty() || !operands.iter().any(is_small),
            "add" | "sub" => !self.loops.is_empty() && !operands.iter().any(is_small),
            _ => matches!(name, "pow" | "lshift"),
        };
        grows && operands.iter().all(|operand| self.fits(operand, &Type::Int))
    }

    fn term_of(&mut self, datum: &Datum) -> Checked<Option<Term>> {
        let items = match datum {
            Datum::Tuple(tuple) => tuple.to_vec(),
            Datum::List(list) => list.to_vec(),
            Datum::Tensor(_) => return Ok(None),
            _ => return Ok(Some(Term::Constant(datum.clone()))),
        };
        let is_short = items.len() as i64 <= super::loops::MAX_UNROLLED;
        if !is_short || !items.iter().all(|item| item.address().is_none()) {
            return Ok(None);
        }
        let items = items.into_iter().map(Term::Constant).collect();
        Ok(Some(if let Datum::List(_) = datum {
            self.container(items, false)?
        } else {
            Term::Tuple(items)
        }))
    }

    pub(super) fn emit_builtin(&mut self, name: &str, operands: Vec<Term>) -> Checked {
        let types = operands.iter().map(|term| self.type_of(term)).collect::<Option<Vec<_>>>();
        let Some((builtin, _)) = types.and_then(|types| Builtin::find(name, &types)) else {
            let shown = syntax::Operator::named(name).map_or(name, |operator| operator.symbol);
            refuse!(
                "`{shown}` does not take ({}){}",
                self.describe_all(&operands),
                self.advice(&operands)
            );
        };
        let inputs = operands
            .into_iter()
            .map(|operand| self.lend(operand, None))
            .collect::<Checked<Vec<_>>>()?;
        Ok(Term::Value(self.emit().value(Operator::Builtin(builtin), &inputs)?))
    }

    pub(super) fn truth(&mut self, term: Term) -> Checked {
        let operands = [term];
        if let Some(truth) = self.special("bool", &operands)? {
            return Ok(truth);
        } else if let Some(length) = self.special("len", &operands)? {
            return self.truth(length);
        }
        let [term] = operands;
        match term {
            Term::Tuple(_) | Term::Container(_) => Ok(Term::of(!term.parts().is_empty())),
            Term::Object(_) => Ok(self.host.evaluate("truth", &[term])?),
            Term::Method(..) | Term::Builtin(..) => Ok(Term::of(true)),
            Term::Range(_) => self.length(&term).and_then(|length| self.truth(length)),
            _ if self.fits(&term, &Type::Bool) => self.read_now(term),
            _ => self.apply("bool", vec![term]),
        }
    }

    /// An operator with one operand or two.
    pub(super) fn operate(
        &mut self,
        operator: syntax::Operator,
        mut operands: Vec<Term>,
    ) -> Checked {
        let name = operator.name;
        if let Some(result) = self.special(name, &operands)? {
            return Ok(result);
        } else if let [a, b] = &operands[..]
            && let Some(result) = self.special(&format!("r{name}"), &[b.clone(), a.clone()])?
        {
            return Ok(result);
        }
        let is_equality = matches!(name, "eq" | "ne");
        if operands.iter().any(|operand| self.is_tensor(operand)) {
            if is_equality && operands.iter().any(Term::is_none) {
                return Ok(Term::of(name == "ne"));
            }
            return self.tensor_operation(operator.method, Arguments::of(operands));
        }
        if operands.iter().all(Term::is_known)
            && operands.iter().any(|term| self.type_of(term).is_none())
            && !operands.iter().any(Term::is_sequence)
        {
            return Ok(self.host.evaluate(name, &operands)?);
        }
        match (name, &mut operands[..]) {
            ("add", [a, b]) if a.is_sequence() || b.is_sequence() => {
                self.joined(a.clone(), b.clone())
            }
            ("mul", [items, times] | [times, items])
                if items.is_sequence() && times.as_int().is_some_and(|times| times <= 64) =>
            {
                let all = vec![items.parts(); times.as_int().unwrap_or(0).max(0) as usize].concat();
                self.sequence_like(items, all)
            }
            (_, [a, b]) => {
                // A shape is a list in a script, where Python compares it with tuples.
                let is_list = |term: &Term| matches!(term, Term::Container(_));
                self.require_exact(!is_list(a) && !is_list(b), "a comparison with a list")?;
                self.match_list(a, b)?;
                self.match_list(b, a)?;
                self.apply(name, operands)
            }
            _ => self.apply(name, operands),
        }
    }

    /// Gives a display the type of the run-time list that it meets, if it can have that.
    fn match_list(&mut self, display: &mut Term, other: &Term) -> Checked<()> {
        if let (Term::Value(_), Some(ty @ Type::List(_))) = (other, self.type_of(other))
            && display.is_sequence()
            && self.fits(display, &ty)
        {
            *display = Term::Value(self.lend(display.clone(), Some(&ty))?);
        }
        Ok(())
    }

    /// `a + b` of tuples or lists.
    pub(super) fn joined(&mut self, mut a: Term, mut b: Term) -> Checked {
        for term in [&mut a, &mut b] {
            if matches!(self.type_of(term), Some(Type::Tuple(_))) {
                *term = self.iterable(term.clone())?;
            }
        }
        if a.is_sequence() && b.is_sequence() {
            return self.sequence_like(&a, [a.parts(), b.parts()].concat());
        }
        self.match_list(&mut a, &b)?;
        self.match_list(&mut b, &a)?;
        self.apply("add", vec![a, b])
    }

    /// `old += by` and its kin.
    pub(super) fn in_place(&mut self, operator: syntax::Operator, old: Term, by: Term) -> Checked {
        let operands = vec![old.clone(), by];
        let is_list = self.is_list(&old);
        if let Some(result) = self.special(&format!("i{}", operator.name), &operands)? {
            Ok(result)
        } else if self.is_tensor(&old) && operator.name != "matmul" {
            self.tensor_operation(&format!("{}_", operator.method), Arguments::of(operands))
                .map(|_| old)
        } else if is_list && operator.name == "add" && !self.is_shape(&old) {
            self.change("extend", operands).map(|_| old)
        } else if is_list && !self.is_shape(&old) {
            refuse!("a script cannot apply `{}=` to a list; assign a new one", operator.symbol)
        } else {
            self.operate(operator, operands)
        }
    }

    pub(super) fn compare(&mut self, comparison: Comparison, left: Term, right: Term) -> Checked {
        let (holds, negated) = match comparison {
            Comparison::Operator(operator) => return self.operate(operator, vec![left, right]),
            Comparison::Is { negated } => (self.is(left, right)?, negated),
            Comparison::In { negated } => (self.contains(right, left)?, negated),
        };
        if negated { self.apply("not", vec![holds]) } else { Ok(holds) }
    }

    fn is(&mut self, a: Term, b: Term) -> Checked {
        let may_be_same = match (self.type_of(&a), self.type_of(&b)) {
            _ if a.is_same(&b) => return Ok(Term::of(true)),
            (Some(ours), Some(theirs)) => ours.within(&theirs).is_some(),
            _ => false,
        };
        let is_run_time = |term: &Term| matches!(term, Term::Value(_) | Term::State(_));
        if !may_be_same || !is_run_time(&a) && !is_run_time(&b) {
            return Ok(Term::of(false));
        } else if self.fits(&a, &Type::None) && self.fits(&b, &Type::None) {
            return Ok(Term::of(true));
        }
        self.apply("is", vec![a, b])
    }

    fn contains(&mut self, mut all: Term, item: Term) -> Checked {
        match all.as_lazy() {
            Some(Lazy::View(Part::Keys, dict, _)) => all = dict.clone(),
            Some(_) => all = self.iterable(all).and_then(|all| self.as_list(all, None))?,
            None => {}
        }
        if let Some(result) = self.special("contains", &[all.clone(), item.clone()])? {
            return self.truth(result);
        } else if all.is_dict() {
            all = Term::Tuple(self.require_items(all, "`in`")?);
        }
        if all.is_known() && item.is_known() {
            return Ok(self.host.evaluate("contains", &[all, item])?);
        } else if let Term::Object(_) = all {
            all = self.iterable(all)?;
        }
        if !all.is_sequence() {
            let all = if let Term::Range(_) = all { self.collect(all)? } else { all };
            return self.apply("contains", vec![all, item]);
        }
        let (equals, mut found) =
            (syntax::Operator::named("eq").expect("it is listed"), Term::of(false));
        for option in all.parts() {
            let is_it = self
                .operate(equals, vec![item.clone(), option])
                .and_then(|is_it| self.truth(is_it))?;
            found = if found.as_bool() == Some(false) {
                is_it
            } else {
                self.apply("or", vec![found, is_it])?
            };
        }
        Ok(found)
    }
}
