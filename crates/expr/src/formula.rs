//! Writing formulas.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Rem, Shl, Shr, Sub};
use std::sync::Arc;
use std::{array, fmt, mem, slice};

use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};
use smallvec::SmallVec;

use crate::Program;
use crate::primitive::Primitive;

/// A formula over numbered inputs, built with operators and the methods here. Clones share it.
///
/// It has no type: every step runs in the one [`Lane`](crate::Lane) that its caller chooses. A
/// truth is one or zero. Integers wrap, `/` and `%` round towards zero, and an integer over zero
/// is zero, with all of it left over.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    primitive: Primitive,
    operands: SmallVec<[Expr; 3]>,
}

impl Drop for Node {
    /// Unlinks the nodes in a loop, as a long formula would overflow the stack.
    fn drop(&mut self) {
        let mut orphans = mem::take(&mut self.operands);
        while let Some(Expr(node)) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(node) {
                orphans.append(&mut node.operands);
            }
        }
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) = $Primitive:ident;)*) => {$(
        $(#[$doc])*
        pub fn $method(&self, $($operand: impl Into<Self>),*) -> Self {
            Self::new(Primitive::$Primitive, [self.clone(), $($operand.into()),*])
        }
    )*};
}

impl Expr {
    /// The input at `index`.
    pub fn input(index: usize) -> Self {
        Self::new(Primitive::Input(index), [])
    }

    /// The first `N` inputs.
    pub fn inputs<const N: usize>() -> [Self; N] {
        array::from_fn(Self::input)
    }

    methods! {
        /// The same value, with a derivative of zero.
        detach() = Copy;
        /// The magnitude. Its slope at zero is zero.
        abs() = Abs;
        /// 1 or −1, and 0 for zero and NaN.
        sign() = Sign;
        /// Rounds down.
        floor() = Floor;
        /// Rounds up.
        ceil() = Ceil;
        /// Rounds towards zero.
        trunc() = Trunc;
        /// Rounds to the nearest integer, and a tie to the even one.
        round() = Round;
        /// The square root.
        sqrt() = Sqrt;
        /// See [`math::exp`](crate::math::exp).
        exp() = Exp;
        /// See [`math::exp_m1`](crate::math::exp_m1).
        exp_m1() = ExpM1;
        /// See [`math::ln`](crate::math::ln).
        ln() = Ln;
        /// See [`math::ln_1p`](crate::math::ln_1p).
        ln_1p() = Ln1p;
        /// See [`math::exp2`](crate::math::exp2).
        exp2() = Exp2;
        /// See [`math::log2`](crate::math::log2).
        log2() = Log2;
        /// See [`math::log10`](crate::math::log10).
        log10() = Log10;
        /// See [`math::sigmoid`](crate::math::sigmoid).
        sigmoid() = Sigmoid;
        /// See [`math::tanh`](crate::math::tanh).
        tanh() = Tanh;
        /// The sine, within 2 ulp for any angle.
        sin() = Sin;
        /// The cosine, within 2 ulp for any angle.
        cos() = Cos;
        /// See [`math::erf`](crate::math::erf).
        erf() = Erf;
        /// See [`math::erfc`](crate::math::erfc).
        erfc() = Erfc;
        /// See [`math::erf_inverse`](crate::math::erf_inverse).
        erf_inverse() = ErfInverse;
        /// See [`math::normal_cdf`](crate::math::normal_cdf).
        normal_cdf() = NormalCdf;
        /// The logarithm of the gamma function's magnitude.
        ln_gamma() = LnGamma;
        /// See [`math::polygamma`](crate::math::polygamma).
        polygamma(order) = Polygamma;

        /// See [`math::pow`](crate::math::pow). An integer's negative powers round towards zero.
        pow(exponent) = Pow;
        /// The angle of the point (`x`, this); see [`math::atan2`](crate::math::atan2).
        atan2(x) = Atan2;
        /// This magnitude with the sign of `sign`.
        copysign(sign) = Copysign;
        /// This, raised to `floor` if it is less. NaN stays, and a tie's slope goes to `floor`.
        max(floor) = Max;
        /// This, lowered to `ceiling` if it is more; see [`max`](Self::max).
        min(ceiling) = Min;
        /// The greater of the two, or NaN if either is. A tie shares the slope.
        maximum(other) = Maximum;
        /// The lesser of the two, or NaN if either is. A tie shares the slope.
        minimum(other) = Minimum;
        /// Whether the two are equal.
        equals(other) = Equal;
        /// Whether the two are not equal, as NaN never is.
        differs_from(other) = Unequal;
        /// Whether this is less than `other`.
        is_below(other) = Less;
        /// Whether this is less than `other`, or equal.
        is_at_most(other) = LessOrEqual;
        /// `self * factor + term`, rounded once.
        mul_add(factor, term) = MulAdd;
        /// `otherwise` where this is zero, and `then` elsewhere.
        select(then, otherwise) = Select;
    }

    /// Whether this is greater than `other`.
    pub fn is_above(&self, other: impl Into<Self>) -> Self {
        other.into().is_below(self)
    }

    /// Whether this is greater than `other`, or equal.
    pub fn is_at_least(&self, other: impl Into<Self>) -> Self {
        other.into().is_at_most(self)
    }

    /// Whether this is NaN.
    pub fn is_nan(&self) -> Self {
        self.differs_from(self)
    }

    /// This times itself.
    pub fn square(&self) -> Self {
        (self * self).with_slopes([(self, self + self)])
    }

    /// ln(1 + eˣ), which never overflows.
    pub fn softplus(&self) -> Self {
        // The two terms have corners at zero, though their sum has none.
        (self.max(0.0) + self.copysign(-1.0).exp().ln_1p()).with_slopes([(self, self.sigmoid())])
    }

    /// The same value, whose only slopes are these, each with respect to the formula beside it. It
    /// replaces a derivative that would be slow or inexact.
    pub fn with_slopes<const N: usize>(&self, slopes: [(&Self, Self); N]) -> Self {
        let add =
            |value, (x, slope): (&Self, _)| Self::new(Primitive::Slope, [value, x.clone(), slope]);
        slopes.into_iter().fold(self.detach(), add)
    }

    /// This formula with each input replaced by the formula at its index in `inputs`.
    ///
    /// # Panics
    ///
    /// If it uses an input beyond them.
    pub fn of(&self, inputs: &[Self]) -> Self {
        Self::substitute(slice::from_ref(self), |index| inputs[index].clone()).remove(0)
    }

    /// `formulas`, with each input replaced by the formula that `replacement` gives for its index.
    pub fn substitute(formulas: &[Self], mut replacement: impl FnMut(usize) -> Self) -> Vec<Self> {
        Self::rebuilt(formulas, |part, operands| match part.as_input() {
            Some(index) => replacement(index),
            None => Self::new(part.primitive(), operands.iter().cloned()),
        })
    }

    /// This formula with `new` wherever it has `old`, whatever slopes were given to either.
    pub fn replace(&self, old: &Self, new: &Self) -> Self {
        let mut replaced = Self::rebuilt(slice::from_ref(self), |part, operands| {
            let is_old = part.bare().identity() == old.bare().identity();
            if is_old { new.clone() } else { Self::new(part.primitive(), operands.iter().cloned()) }
        });
        replaced.remove(0)
    }

    /// The input's index, if this is nothing more than an input.
    pub fn as_input(&self) -> Option<usize> {
        if let Primitive::Input(index) = self.primitive() { Some(index) } else { None }
    }

    /// `roots`, with what `build` makes of each part and of what it has made of its operands.
    pub(crate) fn rebuilt(
        roots: &[Self],
        mut build: impl FnMut(&Self, &[Self]) -> Self,
    ) -> Vec<Self> {
        let mut built = HashMap::<_, Self>::new();
        for part in Self::parts(roots, |part| part) {
            let operands = part.operands().iter().map(|old| built[&old.identity()].clone());
            let new = build(part, &operands.collect::<SmallVec<[_; 3]>>());
            built.insert(part.identity(), new);
        }
        roots.iter().map(|root| built[&root.identity()].clone()).collect()
    }

    /// The parts of `roots`, each seen through `view`, once each, and each after its operands.
    pub(crate) fn parts<'a>(
        roots: impl IntoIterator<Item = &'a Self, IntoIter: DoubleEndedIterator>,
        view: impl Fn(&'a Self) -> &'a Self,
    ) -> Vec<&'a Self> {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        let mut stack: Vec<_> = roots.into_iter().rev().map(|root| (view(root), false)).collect();
        while let Some((part, is_expanded)) = stack.pop() {
            if is_expanded {
                parts.push(part);
            } else if seen.insert(part.identity()) {
                stack.push((part, true));
                stack.extend(part.operands().iter().rev().map(|operand| (view(operand), false)));
            }
        }
        parts
    }

    pub(crate) fn new(primitive: Primitive, operands: impl IntoIterator<Item = Self>) -> Self {
        let mut operands: SmallVec<_> = operands.into_iter().collect();
        // Derivatives are full of factors of one.
        let is_one = |operand: &Self| operand.primitive() == Primitive::Constant(1_f64.to_bits());
        match operands.iter().position(is_one) {
            Some(at) if primitive == Primitive::Mul => operands.swap_remove(1 - at),
            _ => Self(Arc::new(Node { primitive, operands })),
        }
    }

    pub(crate) fn primitive(&self) -> Primitive {
        self.0.primitive
    }

    pub(crate) fn operands(&self) -> &[Self] {
        &self.0.operands
    }

    /// This formula's value, without the steps that only steer its derivatives.
    pub(crate) fn bare(&self) -> &Self {
        let mut part = self;
        while matches!(part.primitive(), Primitive::Copy | Primitive::Slope) {
            part = &part.operands()[0];
        }
        part
    }

    /// What clones have in common, while one of them lives.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Program::new([self.clone()]).fmt(f)
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::new(Primitive::Constant(value.to_bits()), [])
    }
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<&Self> for Expr {
    fn from(formula: &Self) -> Self {
        formula.clone()
    }
}

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        Expr::new(Primitive::Neg, [self])
    }
}

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -self.clone()
    }
}

macro_rules! operators {
    ($($Operator:ident::$method:ident),*) => {$(
        impl<T: Into<Expr>> $Operator<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                Expr::new(Primitive::$Operator, [self, other.into()])
            }
        }

        impl<T: Into<Expr>> $Operator<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.clone().$method(other)
            }
        }

        impl $Operator<Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }

        impl $Operator<&Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: &Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);
operators!(BitAnd::bitand, BitOr::bitor, BitXor::bitxor, Shl::shl, Shr::shr);
