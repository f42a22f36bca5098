//! Rewriting formulas over floats to take fewer steps.

use foldhash::{HashMap, HashMapExt};
use smallvec::SmallVec;

use crate::Expr;
use crate::primitive::Primitive::{self, *};

impl Expr {
    /// The same formulas over floats, with the same slopes, in fewer steps. They may round
    /// otherwise, and a zero may change its sign.
    pub fn simplified(formulas: &[Self]) -> Vec<Self> {
        Self::rebuilt(formulas, |part, operands| fold(part.primitive(), operands))
    }

    /// The same formulas, in which parts that are written alike are one.
    pub(crate) fn shared(formulas: &[Self]) -> Vec<Self> {
        let mut known = HashMap::new();
        Self::rebuilt(formulas, |part, operands| {
            let key: SmallVec<[_; 3]> = operands.iter().map(Self::identity).collect();
            let new = || Self::new(part.primitive(), operands.iter().cloned());
            known.entry((part.primitive(), key)).or_insert_with(new).clone()
        })
    }

    /// Its value, if it is nothing more than a number.
    pub fn as_number(&self) -> Option<f64> {
        if let Constant(bits) = self.primitive() { Some(f64::from_bits(bits)) } else { None }
    }

    pub(crate) fn is(&self, number: f64) -> bool {
        self.as_number() == Some(number)
    }

    /// Its operand, if it is such a step of one.
    pub(crate) fn under(&self, primitive: Primitive) -> Option<&Self> {
        (self.primitive() == primitive).then(|| &self.operands()[0])
    }
}

/// A step on operands that are simple already. Signs move outwards, until a sum takes them in.
pub(crate) fn fold(primitive: Primitive, operands: &[Expr]) -> Expr {
    let numbers: Option<SmallVec<[_; 3]>> = operands.iter().map(Expr::as_number).collect();
    if let Some(number) = numbers.and_then(|numbers| compute(primitive, &numbers)) {
        return number.into();
    }
    let of = |primitive, a: &Expr, b: &Expr| fold(primitive, &[a.clone(), b.clone()]);
    let negated = |x: Expr| fold(Neg, &[x]);
    match (primitive, operands) {
        (Neg, [x]) if let Some(x) = x.under(Neg) => x.clone(),
        (Add, [x, zero] | [zero, x]) | (Sub, [x, zero]) if zero.is(0.0) => x.clone(),
        (Sub, [zero, x]) if zero.is(0.0) => negated(x.clone()),
        (Add, [a, b] | [b, a]) if let Some(b) = b.under(Neg) => of(Sub, a, b),
        (Sub, [a, b]) if let Some(b) = b.under(Neg) => of(Add, a, b),
        (Sub, [a, b]) if let Some(a) = a.under(Neg) => negated(of(Add, a, b)),
        (Sub, [one, rest]) if one.is(1.0) && rest.under(Sub).is_some_and(|one| one.is(1.0)) => {
            rest.operands()[1].clone()
        }
        (Div | Pow, [x, one]) if one.is(1.0) => x.clone(),
        (Mul, [x, sign] | [sign, x]) if sign.is(-1.0) => negated(x.clone()),
        (Mul | Div, [a, b]) if let Some(a) = a.under(Neg) => negated(of(primitive, a, b)),
        (Mul | Div, [a, b]) if let Some(b) = b.under(Neg) => negated(of(primitive, a, b)),
        (Pow, [_, zero]) if zero.is(0.0) => 1.0.into(),
        (Pow, [x, two]) if two.is(2.0) => x.square(),
        (MulAdd, [a, b, c]) => of(Add, &of(Mul, a, b), c),
        (Select, [test, then, otherwise]) if let Some(test) = test.as_number() => {
            if test == 0.0 { otherwise } else { then }.clone()
        }
        _ => Expr::new(primitive, operands.iter().cloned()),
    }
}

fn compute(primitive: Primitive, numbers: &[f64]) -> Option<f64> {
    Some(match (primitive, numbers) {
        (Copy, &[x]) => x,
        (Neg, &[x]) => -x,
        (Add, &[a, b]) => a + b,
        (Sub, &[a, b]) => a - b,
        (Mul, &[a, b]) => a * b,
        (Div, &[a, b]) => a / b,
        (Equal, &[a, b]) => f64::from(a == b),
        _ => return None,
    })
}
