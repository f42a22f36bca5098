//! Rewriting formulas so that they keep their digits where a sigmoid saturates.
//!
//! With p = σ(x), 1 − p is zero long before σ(−x) is. So whatever is a straight line in one sigmoid,
//! such as `y p + (1 − y)(1 − p)`, becomes a [`Blend`] of its two ends, in which nothing cancels.

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::Expr;
use crate::primitive::Primitive::{self, *};
use crate::simplify::fold;

/// `ends[0]` σ(−x) + `ends[1]` σ(x), where the ends do not vary.
#[derive(Clone)]
struct Blend {
    x: Expr,
    ends: [Expr; 2],
}

impl Expr {
    /// The same formula over floats, whose sigmoids and exponentials of the first `variables` inputs
    /// neither cancel nor overflow on their way to a logarithm.
    pub fn stabilized(&self, variables: usize) -> Self {
        let simple = Self::shared(&Self::simplified(std::slice::from_ref(self)));
        let (mut varying, mut blends) = (HashSet::new(), HashMap::<_, Blend>::new());
        let mut stable = Self::rebuilt(&simple, |part, operands| {
            let varies = |old: &Self| varying.contains(&old.identity());
            let is_variable = part.as_input().is_some_and(|index| index < variables);
            if !is_variable && !part.operands().iter().any(varies) {
                return part.clone();
            }
            // What does not vary is a blend with equal ends.
            let x = part.operands().iter().find_map(|old| Some(&blends.get(&old.identity())?.x));
            let ends = part.operands().iter().map(|old| match blends.get(&old.identity()) {
                Some(blend) => (blend.x.identity() == x?.identity()).then(|| blend.ends.clone()),
                None => (!varies(old)).then(|| [old.clone(), old.clone()]),
            });
            let line = x.cloned().zip(ends.collect::<Option<Vec<_>>>());
            let fixed: Vec<_> = part.operands().iter().map(|old| !varies(old)).collect();
            varying.insert(part.identity());
            let angle = |old: &Self| blends.get(&old.identity())?.angle();
            if let (Sub, [a, b], None) = (part.primitive(), part.operands(), &line)
                && let (Some(a), Some(b)) = (angle(a), angle(b))
            {
                return between(&a, &b);
            }
            let blend = match (part.primitive(), &fixed[..], line) {
                (Ln, _, Some((x, ends))) => return Blend { x, ends: ends[0].clone() }.ln(),
                (Ln1p, _, Some((x, ends))) => {
                    let ends = ends[0].clone().map(|end| fold(Add, &[end, 1.0.into()]));
                    return Blend { x, ends }.ln();
                }
                (Neg | Add | Sub, _, Some(line))
                | (Mul, [true, _] | [_, true], Some(line))
                | (Div, [_, true], Some(line))
                | (Select, [true, ..], Some(line)) => Blend::after(part.primitive(), line),
                _ => match as_sigmoid(part, operands, &fixed) {
                    Some(blend) => blend,
                    None => return of_exponential(part.primitive(), operands),
                },
            };
            let value = blend.value();
            blends.insert(part.identity(), blend);
            value
        });
        stable.remove(0)
    }
}

impl Blend {
    /// `height` σ(x)
    fn rising(x: &Expr, height: Expr) -> Self {
        match x.under(Neg) {
            Some(x) => Self { x: x.clone(), ends: [height, 0.0.into()] },
            None => Self { x: x.clone(), ends: [0.0.into(), height] },
        }
    }

    /// What a linear step makes of operands with these ends.
    fn after(primitive: Primitive, (x, operands): (Expr, Vec<[Expr; 2]>)) -> Self {
        let end = |side: usize| {
            let ends: Vec<_> = operands.iter().map(|ends| ends[side].clone()).collect();
            match primitive {
                Mul if ends.iter().any(|end| end.is(0.0)) => 0.0.into(),
                Div if ends[0].is(0.0) => 0.0.into(),
                _ => fold(primitive, &ends),
            }
        };
        Self { ends: [end(0), end(1)], x }
    }

    /// What it is the sigmoid of, if it is no more than one.
    fn angle(&self) -> Option<Expr> {
        match &self.ends {
            [low, high] if low.is(0.0) && high.is(1.0) => Some(self.x.clone()),
            [low, high] if low.is(1.0) && high.is(0.0) => Some(-&self.x),
            _ => None,
        }
    }

    fn value(&self) -> Expr {
        let Self { x, ends: [low, high] } = self;
        let (p, q) = (x.sigmoid(), (-x).sigmoid());
        let bell = (&p * &q).with_slopes([(x, &p * &q * (&q - &p))]);
        let term = |end: &Expr, share| if end.is(0.0) { end.clone() } else { end * share };
        let rise = fold(Sub, &[high.clone(), low.clone()]);
        fold(Add, &[term(low, q), term(high, p)]).with_slopes([(x, rise * bell)])
    }

    fn ln(&self) -> Expr {
        self.angle().map_or_else(|| self.value().ln(), |x| -softplus(&fold(Neg, &[x])))
    }
}

/// σ(a) − σ(b), from the tail in which both are small.
fn between(a: &Expr, b: &Expr) -> Expr {
    let sigmoid = |x: &Expr| Blend::rising(x, 1.0.into()).value();
    (a + b).is_above(0.0).select(sigmoid(&-b) - sigmoid(&-a), sigmoid(a) - sigmoid(b))
}

/// `part` as a blend, if it is σ(x), c / (1 + eˣ) or eˣ / (1 + eˣ).
fn as_sigmoid(part: &Expr, operands: &[Expr], fixed: &[bool]) -> Option<Blend> {
    match (part.primitive(), operands) {
        (Sigmoid, [x]) => Some(Blend::rising(x, 1.0.into())),
        (Div, [above, below]) => {
            let power = less_one(below)?;
            let x = power.under(Exp)?;
            if above.identity() == power.identity() {
                return Some(Blend::rising(x, 1.0.into()));
            }
            fixed[0].then(|| Blend::rising(&fold(Neg, std::slice::from_ref(x)), above.clone()))
        }
        _ => None,
    }
}

/// The other term of a sum with one.
fn less_one(sum: &Expr) -> Option<&Expr> {
    match (sum.primitive(), sum.operands()) {
        (Add, [one, other] | [other, one]) if one.is(1.0) => Some(other),
        _ => None,
    }
}

/// A step, in a form that skips the exponential if it is ln eˣ, ln(1 + eˣ) or ±(eˣ − 1).
fn of_exponential(primitive: Primitive, operands: &[Expr]) -> Expr {
    let growth = |x: &Expr| x.exp_m1().with_slopes([(x, x.exp())]);
    match (primitive, operands) {
        (Ln, [power]) if let Some(x) = power.under(Exp) => x.clone(),
        (Ln, [sum]) if let Some(x) = less_one(sum).and_then(|power| power.under(Exp)) => {
            softplus(x)
        }
        // With a sign forced on it, it is the inside of a softplus already.
        (Ln1p, [power]) if let Some(x) = power.under(Exp).filter(|x| x.primitive() != Copysign) => {
            softplus(x)
        }
        (Sub, [power, one]) if let Some(x) = power.under(Exp).filter(|_| one.is(1.0)) => growth(x),
        (Sub, [one, power]) if let Some(x) = power.under(Exp).filter(|_| one.is(1.0)) => -growth(x),
        _ => Expr::new(primitive, operands.iter().cloned()),
    }
}

fn softplus(x: &Expr) -> Expr {
    x.softplus().with_slopes([(x, Blend::rising(x, 1.0.into()).value())])
}
