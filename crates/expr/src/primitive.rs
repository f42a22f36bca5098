//! The steps that formulas are made of.

/// What a step does with its operands. [`Expr`](crate::Expr)'s methods say what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Primitive {
    Input(usize),
    /// The bits of an `f64`.
    Constant(u64),

    /// Its operand, with no derivative.
    Copy,
    /// Its first operand, which changes with the second at the rate of the third.
    Slope,

    Neg,
    Abs,
    Sign,
    Floor,
    Ceil,
    Trunc,
    Round,
    Sqrt,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Log2,
    Log10,
    Sigmoid,
    Tanh,
    Sin,
    Cos,
    Erf,
    Erfc,
    ErfInverse,
    NormalCdf,
    LnGamma,
    Polygamma,

    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Pow,
    Atan2,
    Copysign,
    Max,
    Min,
    Maximum,
    Minimum,
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,

    MulAdd,
    Select,
}

impl Primitive {
    /// Roughly the picoseconds that an `f32` takes with AVX2.
    pub(crate) fn cost(self) -> usize {
        use Primitive::*;

        match self {
            Input(_) | Constant(_) => 0,
            Sqrt | Div => 200,
            Exp | Exp2 | ExpM1 | Ln | Ln1p | Log2 | Log10 | Sigmoid | Tanh | Sin | Cos | Rem => 500,
            Erf | Erfc | NormalCdf | Atan2 => 700,
            Pow | ErfInverse => 2_000,
            LnGamma | Polygamma => 20_000,
            _ => 80,
        }
    }
}
