//! Stand-ins for floats, which record on a [`Tape`](crate::tape::Tape) what is done to them.

use std::array;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::math::{Arithmetic, Real, Truth};
use crate::meaning::truth;
use crate::tape::{Entry, Op, Recorder, Test};
use crate::{Number, Source};

pub(crate) trait Float: Number + Real {}

impl<T: Number + Real> Float for T {}

#[derive(Clone, Copy)]
pub(crate) enum Symbol<'a, T> {
    Known(T),
    /// The value of the entry at this position.
    Recorded(&'a Recorder, usize),
}

/// A symbol, taken for an integer.
#[derive(Clone, Copy)]
pub(crate) struct Bits<'a, T>(Symbol<'a, T>);

/// It has no value of its own: each choice that depends on it compares again.
#[derive(Clone, Copy)]
pub(crate) struct Comparison<'a, T>(Test, [Symbol<'a, T>; 2]);

impl<'a, T: Float> Symbol<'a, T> {
    pub fn position(self, recorder: &Recorder) -> usize {
        match self {
            Self::Known(number) => recorder.record(Op::Constant(Source::pattern(number)), &[]),
            Self::Recorded(_, at) => at,
        }
    }

    /// Records `op`, unless all its operands are known, and `compute` can give its value.
    fn apply<const N: usize>(op: Op, operands: [Self; N], compute: impl Fn([T; N]) -> T) -> Self {
        let mut numbers = [T::of(0.0); N];
        for (number, operand) in numbers.iter_mut().zip(operands) {
            match operand {
                Self::Known(known) => *number = known,
                Self::Recorded(recorder, _) => {
                    let positions = operands.map(|operand| operand.position(recorder));
                    return Self::Recorded(recorder, recorder.record(op, &positions));
                }
            }
        }
        Self::Known(compute(numbers))
    }

    /// What computes it, and from which operands. The last of them repeats.
    fn origin(self) -> Option<(Op, [Self; 4])> {
        let Self::Recorded(recorder, at) = self else { return None };
        let Entry { op, operands } = recorder.entry(at);
        let last = operands.last()?;
        Some((op, array::from_fn(|k| Self::Recorded(recorder, *operands.get(k).unwrap_or(last)))))
    }

    /// Whether the two certainly have the same bits.
    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Known(a), Self::Known(b)) => Source::pattern(a) == Source::pattern(b),
            (Self::Recorded(recorder, at), other) | (other, Self::Recorded(recorder, at)) => {
                other.position(recorder) == at
            }
        }
    }

    /// What it is the negative of, if it was made so.
    fn negated(self) -> Option<Self> {
        let (op, [x, sign, ..]) = self.origin()?;
        (op == Op::Xor && sign.is(Self::of(-0.0))).then_some(x)
    }
}

macro_rules! unary {
    ($($method:ident = $Op:ident),*) => {$(
        fn $method(self) -> Self {
            Self::apply(Op::$Op, [self], |[x]| x.$method())
        }
    )*};
}

impl<'a, T: Float> Arithmetic for Symbol<'a, T> {
    type Bits = Bits<'a, T>;
    type Truth = Comparison<'a, T>;
    const IS_DOUBLE: bool = T::IS_DOUBLE;
    const INFINITY: Self = Self::Known(T::INFINITY);
    const TURN_LIMIT: Self = Self::Known(T::TURN_LIMIT);

    unary!(sqrt = Sqrt, floor = Floor, ceil = Ceil, trunc = Trunc, round_ties_even = Round);

    fn of(value: f64) -> Self {
        Self::Known(T::of(value))
    }

    fn bits(self) -> Self::Bits {
        Bits(self)
    }

    fn of_bits(bits: Self::Bits) -> Self {
        bits.0
    }

    fn mul_add(self, factor: Self, term: Self) -> Self {
        match self.negated() {
            Some(x) => Self::apply(Op::MulSub, [x, factor, term], |[a, b, c]| (-a).mul_add(b, c)),
            None => Self::apply(Op::MulAdd, [self, factor, term], |[a, b, c]| a.mul_add(b, c)),
        }
    }

    fn abs(self) -> Self {
        let ones: T = bytemuck::pod_read_unaligned(&[u8::MAX; 8][..size_of::<T>()]);
        (self.bits() & Self::Known(ones).bits() >> 1).0
    }

    fn copysign(self, sign: Self) -> Self {
        (self.abs().bits() | sign.bits() & Self::of(-0.0).bits()).0
    }

    fn is_nan(self) -> Self::Truth {
        !self.equals(self)
    }

    fn is_below(self, other: Self) -> Self::Truth {
        Comparison(Test::Less, [self, other])
    }

    fn is_at_most(self, other: Self) -> Self::Truth {
        Comparison(Test::LessOrEqual, [self, other])
    }

    fn equals(self, other: Self) -> Self::Truth {
        Comparison(Test::Equal, [self, other])
    }
}

impl<T: Float> Neg for Symbol<'_, T> {
    type Output = Self;

    fn neg(self) -> Self {
        (self.bits() ^ Self::of(-0.0).bits()).0
    }
}

macro_rules! operators {
    ($($Operator:ident::$method:ident),*; $($OnBits:ident::$on_bits:ident = $Op:ident),*; $($Shift:ident::$shift:ident),*) => {
        $(impl<T: Float> $Operator for Symbol<'_, T> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self::apply(Op::$Operator, [self, other], |[a, b]| a.$method(b))
            }
        })*

        $(impl<T: Float> $OnBits for Bits<'_, T> {
            type Output = Self;

            fn $on_bits(self, other: Self) -> Self {
                let compute = |[a, b]: [T; 2]| T::of_bits(a.bits().$on_bits(b.bits()));
                Self(Symbol::apply(Op::$Op, [self.0, other.0], compute))
            }
        })*

        $(impl<T: Float> $Shift<usize> for Bits<'_, T> {
            type Output = Self;

            fn $shift(self, count: usize) -> Self {
                let compute = |[x]: [T; 1]| T::of_bits(x.bits().$shift(count));
                Self(Symbol::apply(Op::$Shift(count as u8), [self.0], compute))
            }
        })*
    };
}

operators! {
    Add::add, Sub::sub, Mul::mul, Div::div;
    BitAnd::bitand = And, BitOr::bitor = Or, BitXor::bitxor = Xor, Add::add = AddBits, Sub::sub = SubBits;
    Shl::shl, Shr::shr
}

impl<'a, T: Float> Comparison<'a, T> {
    /// Records that the tape is right only where this holds.
    pub fn require(self, recorder: &Recorder) {
        recorder.record(Op::Require(self.0), &self.1.map(|operand| operand.position(recorder)));
    }

    fn is_not_zero(value: Symbol<'a, T>) -> Self {
        Self(Test::Unequal, [value, Symbol::of(0.0)])
    }
}

impl<'a, T: Float> Truth<Symbol<'a, T>> for Comparison<'a, T> {
    fn select(self, then: Symbol<'a, T>, otherwise: Symbol<'a, T>) -> Symbol<'a, T> {
        let (Self(test, [a, b]), [zero, one]) = (self, [0.0, 1.0].map(Symbol::of));
        let choose = |[a, b, then, otherwise]: [T; 4]| {
            let holds = match test {
                Test::Equal => a == b,
                Test::Unequal => a != b,
                Test::Less => a < b,
                Test::LessOrEqual => a <= b,
            };
            holds.select(then, otherwise)
        };
        match (test, a.origin()) {
            // A test of a truth is the comparison that gave it.
            (Test::Equal | Test::Unequal, Some((Op::Select(inner), [x, y, yes, no])))
                if b.is(zero) && yes.is(one) && no.is(zero) =>
            {
                let inner = Self(inner, [x, y]);
                match test {
                    Test::Equal => inner.select(otherwise, then),
                    _ => inner.select(then, otherwise),
                }
            }
            (Test::Less, _) if then.is(a) && otherwise.is(b) => {
                Symbol::apply(Op::Lesser, [a, b], |[a, b]| choose([a, b, a, b]))
            }
            (Test::Less, _) if then.is(b) && otherwise.is(a) => {
                Symbol::apply(Op::Greater, [b, a], |[b, a]| choose([a, b, b, a]))
            }
            _ => Symbol::apply(Op::Select(test), [a, b, then, otherwise], choose),
        }
    }
}

impl<T: Float> Not for Comparison<'_, T> {
    type Output = Self;

    fn not(self) -> Self {
        match self.0 {
            Test::Equal => Self(Test::Unequal, self.1),
            Test::Unequal => Self(Test::Equal, self.1),
            _ => !Self::is_not_zero(truth(self)),
        }
    }
}

impl<T: Float> BitAnd for Comparison<'_, T> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self::is_not_zero(self.select(truth(other), Symbol::of(0.0)))
    }
}

impl<T: Float> BitOr for Comparison<'_, T> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::is_not_zero(self.select(Symbol::of(1.0), truth(other)))
    }
}
