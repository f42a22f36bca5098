//! Differentiating formulas. A derivative is a formula, so every order comes of the same rules.

use std::collections::hash_map::Entry;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};
use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

use crate::Expr;
use crate::primitive::Primitive;

impl Expr {
    /// The derivative with respect to the input at `index`.
    pub fn derivative(&self, index: usize) -> Self {
        self.gradients(&1.0.into()).remove(&index).unwrap_or_else(|| 0.0.into())
    }

    /// As [`derivative`](Self::derivative), carried from the input forwards. For one input that takes
    /// fewer steps, and a branch that is not taken cannot spoil it.
    pub fn tangent(&self, index: usize) -> Self {
        let mut tangents = HashMap::<_, Self>::new();
        for part in Self::parts([self], |part| part) {
            let of = |operand: &Self| tangents.get(&operand.identity());
            let tangent = match (part.primitive(), part.operands()) {
                (Primitive::Input(input), _) => (input == index).then(|| 1.0.into()),
                (Primitive::Select, [test, a, b]) => of(a).or(of(b)).map(|_| {
                    let [a, b] = [a, b].map(|side| of(side).cloned().unwrap_or(0.0.into()));
                    test.select(a, b)
                }),
                // The rules are linear, so each serves in this direction too.
                (_, operands) => (operands.iter().enumerate())
                    .filter_map(|(at, operand)| shares(part, of(operand)?).into_iter().nth(at)?)
                    .reduce(|sum, term| sum + term),
            };
            tangents.extend(tangent.map(|tangent| (part.identity(), tangent)));
        }
        tangents.remove(&self.identity()).unwrap_or_else(|| 0.0.into())
    }

    /// `seed` times the derivative with respect to each input, by index. An input is absent if no
    /// slope reaches it. The results share what they can with each other and with this formula.
    pub fn gradients(&self, seed: &Self) -> HashMap<usize, Self> {
        let mut of_parts = HashMap::from_iter([(self.identity(), seed.clone())]);
        let mut of_inputs = HashMap::new();
        for part in Self::parts([self], |part| part).into_iter().rev() {
            let Some(gradient) = of_parts.remove(&part.identity()) else { continue };
            if let Some(index) = part.as_input() {
                accumulate(&mut of_inputs, index, gradient);
                continue;
            }
            for (operand, share) in part.operands().iter().zip(shares(part, &gradient)) {
                if let Some(share) = share {
                    accumulate(&mut of_parts, operand.identity(), share);
                }
            }
        }
        of_inputs
    }
}

fn accumulate<K: Eq + Hash>(sums: &mut HashMap<K, Expr>, key: K, term: Expr) {
    match sums.entry(key) {
        Entry::Occupied(mut sum) => drop(sum.insert(sum.get() + term)),
        Entry::Vacant(sum) => drop(sum.insert(term)),
    }
}

/// What each operand gets of `g`, the gradient of `y`. A rule uses `y` where that is cheaper than
/// the operands. A gradient that a kink stops is selected away, as zero times NaN is not zero.
fn shares(y: &Expr, g: &Expr) -> Vec<Option<Expr>> {
    use Primitive::*;

    macro_rules! to {
        ($($share:expr),*) => { vec![$(Option::from($share)),*] };
    }
    let shared = |a: &Expr, b: &Expr| a.equals(b).select(g * 0.5, g);
    match (y.primitive(), y.operands()) {
        (Slope, [_, _, slope]) => to![g.clone(), g * slope],
        (Neg, _) => to![-g],
        (Abs, [x]) => to![g * x.sign()],
        (Sqrt, _) => to![g / (y + y)],
        (Exp, _) => to![g * y],
        (ExpM1, _) => to![g * (y + 1.0)],
        (Ln, [x]) => to![g / x],
        (Ln1p, [x]) => to![g / (x + 1.0)],
        (Exp2, _) => to![g * y * LN_2],
        (Log2, [x]) => to![g / (x * LN_2)],
        (Log10, [x]) => to![g / (x * LN_10)],
        (Sigmoid, _) => to![g * (1.0 - y) * y],
        (Tanh, _) => to![g * (1.0 - y * y)],
        (Sin, [x]) => to![g * x.cos()],
        (Cos, [x]) => to![g * -x.sin()],
        (Erf, [x]) => to![g * (-x.square()).exp() * FRAC_2_SQRT_PI],
        (Erfc, [x]) => to![g * (-x.square()).exp() * -FRAC_2_SQRT_PI],
        (ErfInverse, _) => to![g * y.square().exp() * FRAC_2_SQRT_PI.recip()],
        (NormalCdf, [x]) => {
            to![g * (x.square() * -0.5).exp() * (0.5 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2)]
        }
        (LnGamma, [x]) => to![g * x.polygamma(0.0)],
        (Polygamma, [x, order]) => to![g * x.polygamma(order + 1.0)],

        (Add, _) => to![g.clone(), g.clone()],
        (Sub, _) => to![g.clone(), -g],
        (Mul, [a, b]) => to![g * b, g * a],
        (Div, [a, b]) => to![g / b, -g * (a / b / b)],
        (Rem, [a, b]) => to![g.clone(), -g * (a / b).trunc()],
        (Pow, [base, exponent]) => {
            let is_flat = base.equals(0.0) * exponent.is_at_least(0.0);
            let of_base = exponent.select(g * (exponent * base.pow(exponent - 1.0)), 0.0);
            to![of_base, g * is_flat.select(0.0, y * base.ln())]
        }
        (Atan2, [height, width]) => {
            let square = height.square() + width.square();
            let scaled = g * square.select(1.0 / &square, 0.0);
            to![&scaled * width, -scaled * height]
        }
        (Copysign, [size, _]) => to![g * (size.sign() * y.sign())],
        (Max, [_, floor]) => {
            let is_bound = y.is_at_most(floor);
            to![is_bound.select(0.0, g), is_bound.select(g, 0.0)]
        }
        (Min, [_, ceiling]) => {
            let is_bound = y.is_at_least(ceiling);
            to![is_bound.select(0.0, g), is_bound.select(g, 0.0)]
        }
        (Maximum, [a, b]) => {
            to![a.is_below(b).select(0.0, shared(a, b)), b.is_below(a).select(0.0, shared(a, b))]
        }
        (Minimum, [a, b]) => {
            to![a.is_above(b).select(0.0, shared(a, b)), b.is_above(a).select(0.0, shared(a, b))]
        }

        (MulAdd, [a, b, _]) => to![g * b, g * a, g.clone()],
        (Select, [test, ..]) => to![None, test.select(g, 0.0), test.select(0.0, g)],
        // The rest are flat wherever they are continuous.
        _ => Vec::new(),
    }
}
