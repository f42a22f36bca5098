//! Writing formulas.

use std::array;
use std::collections::HashMap;
use std::ops::{Add, Div, Mul, Sub};

/// One operation. Its operands are the positions of earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Input(usize),
    /// The bits of an `f32`.
    Constant(u32),
    Unary(Unary, usize),
    Binary(Binary, [usize; 2]),
    Select([usize; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unary {
    Exp,
    Ln,
    Ln1p,
    Sigmoid,
    Tanh,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Equal,
    Less,
}

/// A formula over `f32` inputs, built with arithmetic operators and the methods here.
#[derive(Clone, Debug)]
pub struct Expr {
    /// No step appears twice, and the last gives the value. A flat list needs no recursion.
    steps: Vec<Step>,
}

impl Expr {
    /// The first `N` inputs of a [`Program`](crate::Program).
    pub fn inputs<const N: usize>() -> [Self; N] {
        array::from_fn(|index| Self { steps: vec![Step::Input(index)] })
    }

    /// See [`math::exp`](crate::math::exp).
    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    /// See [`math::ln`](crate::math::ln).
    pub fn ln(self) -> Self {
        self.unary(Unary::Ln)
    }

    /// See [`math::ln_1p`](crate::math::ln_1p).
    pub fn ln_1p(self) -> Self {
        self.unary(Unary::Ln1p)
    }

    /// See [`math::tanh`](crate::math::tanh).
    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    /// The square root.
    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    /// See [`math::sigmoid`](crate::math::sigmoid).
    pub fn sigmoid(self) -> Self {
        self.unary(Unary::Sigmoid)
    }

    /// See [`math::max`](crate::math::max).
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Max, other.into())
    }

    /// One where the two are equal, and zero elsewhere.
    pub fn equals(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Equal, other.into())
    }

    /// One where this is the lesser of the two, and zero elsewhere.
    pub fn is_below(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Less, other.into())
    }

    /// `otherwise` where this is zero, and `then` elsewhere.
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::apply([self, then.into(), otherwise.into()], Step::Select)
    }

    fn unary(self, operation: Unary) -> Self {
        Self::apply([self], |[operand]| Step::Unary(operation, operand))
    }

    fn binary(self, operation: Binary, other: Self) -> Self {
        Self::apply([self, other], |operands| Step::Binary(operation, operands))
    }

    fn apply<const N: usize>(operands: [Self; N], step: impl FnOnce([usize; N]) -> Step) -> Self {
        let (mut steps, operands) = merge(operands);
        steps.push(step(operands));
        Self { steps }
    }
}

/// The steps of all the formulas with shared ones kept once, and the position of each one's value.
pub(crate) fn merge<const N: usize>(formulas: [Expr; N]) -> (Vec<Step>, [usize; N]) {
    let mut steps = Vec::new();
    let mut positions = HashMap::new();
    let values = formulas.map(|formula| {
        let mut moved: Vec<usize> = Vec::new();
        for step in formula.steps {
            let step = match step {
                Step::Input(_) | Step::Constant(_) => step,
                Step::Unary(operation, operand) => Step::Unary(operation, moved[operand]),
                Step::Binary(operation, pair) => Step::Binary(operation, pair.map(|at| moved[at])),
                Step::Select(operands) => Step::Select(operands.map(|at| moved[at])),
            };
            moved.push(*positions.entry(step).or_insert_with(|| {
                steps.push(step);
                steps.len() - 1
            }));
        }
        moved[moved.len() - 1]
    });
    (steps, values)
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        Self { steps: vec![Step::Constant(value.to_bits())] }
    }
}

impl From<&Self> for Expr {
    fn from(formula: &Self) -> Self {
        formula.clone()
    }
}

macro_rules! operators {
    ($($Operator:ident::$method:ident),*) => {$(
        impl<T: Into<Expr>> $Operator<T> for Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.binary(Binary::$Operator, other.into())
            }
        }

        impl<T: Into<Expr>> $Operator<T> for &Expr {
            type Output = Expr;
            fn $method(self, other: T) -> Expr {
                self.clone().$method(other)
            }
        }

        impl $Operator<&Expr> for f32 {
            type Output = Expr;
            fn $method(self, other: &Expr) -> Expr {
                Expr::from(self).$method(other)
            }
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);
