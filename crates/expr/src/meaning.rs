//! What each primitive computes on floats.

use crate::math::{Arithmetic, Truth};

/// `$form!($T, |operands| value)` for a primitive's value, or else returns `None`. Where the value
/// is right only for usual operands, `, if usual, else otherwise` follows; `otherwise` needs floats.
macro_rules! arithmetic {
    ($primitive:expr, $T:ty, $form:ident) => {{
        use $crate::math::real::{max, min};
        use $crate::math::{self, Truth};
        use $crate::meaning::{has_exact_quotient, remainder, truth};
        use $crate::primitive::Primitive::*;

        match $primitive {
            Neg => $form!($T, |x| -x),
            Abs => $form!($T, |x| x.abs()),
            Sign => $form!($T, |x| truth::<$T>(x.is_above(<$T>::of(0.0))) - truth(x.is_below(<$T>::of(0.0)))),
            Floor => $form!($T, |x| x.floor()),
            Ceil => $form!($T, |x| x.ceil()),
            Trunc => $form!($T, |x| x.trunc()),
            Round => $form!($T, |x| x.round_ties_even()),
            Sqrt => $form!($T, |x| x.sqrt()),
            Exp => $form!($T, |x| math::exp(x)),
            ExpM1 => $form!($T, |x| math::exp_m1(x)),
            Ln => $form!($T, |x| math::ln(x)),
            Ln1p => $form!($T, |x| math::ln_1p(x)),
            Exp2 => $form!($T, |x| math::exp2(x)),
            Log2 => $form!($T, |x| math::log2(x)),
            Log10 => $form!($T, |x| math::log10(x)),
            Sigmoid => $form!($T, |x| math::sigmoid(x)),
            Tanh => $form!($T, |x| math::tanh(x)),
            Sin => $form!($T, |x| math::sin_cos(x).0, if x.abs().is_at_most(<$T>::TURN_LIMIT), else <$T>::of(libm::sin(x.widen()))),
            Cos => $form!($T, |x| math::sin_cos(x).1, if x.abs().is_at_most(<$T>::TURN_LIMIT), else <$T>::of(libm::cos(x.widen()))),
            Erf => $form!($T, |x| math::erf(x)),
            Erfc => $form!($T, |x| math::erfc(x)),
            ErfInverse => $form!($T, |x| math::erf_inverse(x)),
            NormalCdf => $form!($T, |x| math::normal_cdf(x)),
            Add => $form!($T, |a, b| a + b),
            Sub => $form!($T, |a, b| a - b),
            Mul => $form!($T, |a, b| a * b),
            Div => $form!($T, |a, b| a / b),
            Rem => $form!($T, |a, b| remainder(a, b), if has_exact_quotient(a, b), else <$T>::of(libm::fmod(a.widen(), b.widen()))),
            Pow => $form!($T, |a, b| math::pow(a, b)),
            Atan2 => $form!($T, |a, b| math::atan2(a, b)),
            Copysign => $form!($T, |a, b| a.copysign(b)),
            Max => $form!($T, |a, b| max(a, b)),
            Min => $form!($T, |a, b| min(a, b)),
            Maximum => $form!($T, |a, b| b.is_nan().select(b, max(a, b))),
            Minimum => $form!($T, |a, b| b.is_nan().select(b, min(a, b))),
            Equal => $form!($T, |a, b| truth(a.equals(b))),
            Unequal => $form!($T, |a, b| truth(!a.equals(b))),
            Less => $form!($T, |a, b| truth(a.is_below(b))),
            LessOrEqual => $form!($T, |a, b| truth(a.is_at_most(b))),
            MulAdd => $form!($T, |a, b, c| a.mul_add(b, c)),
            Select => $form!($T, |test, a, b| test.equals(<$T>::of(0.0)).select(b, a)),
            _ => return None,
        }
    }};
}

pub(crate) use arithmetic;

/// One if it holds, and else zero.
#[inline(always)]
pub(crate) fn truth<T: Arithmetic>(holds: T::Truth) -> T {
    holds.select(T::of(1.0), T::of(0.0))
}

/// Whether [`remainder`] is right. It is too for 0 / 0, which pads a ragged line.
#[inline(always)]
pub(crate) fn has_exact_quotient<T: Arithmetic>(a: T, b: T) -> T::Truth {
    let greatest = b.abs() * T::of((1_u64 << T::FRACTION_BITS) as f64);
    a.abs().is_at_most(greatest) & b.abs().is_below(T::INFINITY)
}

#[inline(always)]
pub(crate) fn remainder<T: Arithmetic>(a: T, b: T) -> T {
    let (size, unit) = (a.abs(), b.abs());
    let rest = (-(size / unit).trunc()).mul_add(unit, size);
    // The quotient may have been rounded up to a whole number.
    rest.is_below(T::of(0.0)).select(rest + unit, rest).copysign(a)
}
