//! Arithmetic as Python has it, except that an integer beyond 64 bits is an error.
//!
//! That does not make an operation `Partial`: where nothing reads it, Python would not have failed.

use std::cmp::Ordering;

use tensorwood_base::{Error, Result};

use super::{Builtin, is_index, value_error};
use crate::Type::{self, Bool, Complex, Float, Int, Number, Str};
use crate::{Datum, Stop};

pub(super) static TABLE: &[Builtin] = builtins! {
    "add" Total [a, b] => promoted(a, b)?, |a: &Datum, b: &Datum| add(a, b)?;
    "sub" Total [a, b] => promoted(a, b)?, |a: &Datum, b: &Datum| match pair(a, b)? {
        Pair::Ints(a, b) => Datum::Int(fitting(a.checked_sub(b))?),
        Pair::Floats(a, b) => Datum::Float(a - b),
        Pair::Complexes([a, b], [c, d]) => Datum::Complex(a - c, b - d),
    };
    "mul" Total [a, b] => promoted(a, b)?, |a: &Datum, b: &Datum| match pair(a, b)? {
        Pair::Ints(a, b) => Datum::Int(fitting(a.checked_mul(b))?),
        Pair::Floats(a, b) => Datum::Float(a * b),
        Pair::Complexes([a, b], [c, d]) => Datum::Complex(a * c - b * d, a * d + b * c),
    };
    "truediv" Partial [a, b] => promoted(&promoted(a, b)?, &Float)?, |a: &Datum, b: &Datum| divide(a, b)?;
    "floordiv" Partial [a, b] => real(a, b)?, |a: &Datum, b: &Datum| floor_divide(a, b)?.0;
    "mod" Partial [a, b] => real(a, b)?, |a: &Datum, b: &Datum| match pair(a, b)? {
        // The least int's quotient would overflow.
        Pair::Ints(_, -1) => Datum::Int(0),
        _ => floor_divide(a, b)?.1,
    };
    "divmod" Partial [a, b] => Type::tuple([real(a, b)?, real(a, b)?]).ok()?,
        |a: &Datum, b: &Datum| Datum::tuple(<[_; 2]>::from(floor_divide(a, b)?));
    "pow" Partial [a, b] => real(a, b)?, |a: &Datum, b: &Datum| power(a, b)?;
    "pos" Total [a] => promoted(a, a)?, |a: &Datum| if let Datum::Bool(_) = a { a.get::<i64>()?.into() } else { a.clone() };
    "neg" Total [a] => promoted(a, a)?, |a: &Datum| match pair(a, a)? {
        Pair::Ints(a, _) => Datum::Int(fitting(a.checked_neg())?),
        Pair::Floats(a, _) => Datum::Float(-a),
        Pair::Complexes([a, b], _) => Datum::Complex(-a, -b),
    };
    "abs" Total [a] => if *a == Complex { Float } else { promoted(a, a)? }, |a: &Datum| match pair(a, a)? {
        Pair::Ints(a, _) => Datum::Int(fitting(a.checked_abs())?),
        Pair::Floats(a, _) => Datum::Float(a.abs()),
        Pair::Complexes([a, b], _) => Datum::Float(a.hypot(b)),
    };
    "min" Total [a, b] => real(a, b)?, |a: &Datum, b: &Datum; ty| pick(a, b, Ordering::Less, ty)?;
    "max" Total [a, b] => real(a, b)?, |a: &Datum, b: &Datum; ty| pick(a, b, Ordering::Greater, ty)?;
    "round" Partial [a] if is_real(a) => Int, |a: &Datum| to_int(a, f64::round_ties_even)?;
    "round" Partial [Float, Int] => Float, |a: f64, places: i64| round_to(a, places);

    "and" Total [Bool, Bool] => Bool, |a: bool, b: bool| a & b;
    "or" Total [Bool, Bool] => Bool, |a: bool, b: bool| a | b;
    "xor" Total [Bool, Bool] => Bool, |a: bool, b: bool| a ^ b;
    "and" Partial [a, b] if is_index(a) && is_index(b) => Int, |a: i64, b: i64| a & b;
    "or" Partial [a, b] if is_index(a) && is_index(b) => Int, |a: i64, b: i64| a | b;
    "xor" Partial [a, b] if is_index(a) && is_index(b) => Int, |a: i64, b: i64| a ^ b;
    "invert" Partial [a] if is_index(a) => Int, |a: i64| !a;
    "lshift" Partial [a, b] if is_index(a) && is_index(b) => Int,
        |a: i64, b: i64| fitting((i128::from(a) << shift(b)?).try_into().ok())?;
    "rshift" Partial [a, b] if is_index(a) && is_index(b) => Int, |a: i64, b: i64| a.unbounded_shr(shift(b)?);
    "range_len" Partial [a, b, c] if [a, b, c].into_iter().all(is_index) => Int,
        |start: i64, end: i64, step: i64| range_len(start, end, step)?;

    "int" Partial [a] if is_real(a) => Int, |a: &Datum| to_int(a, f64::trunc)?;
    "float" Total [a] if is_real(a) => Float, |a: f64| a;
    "int" Partial [Str] => Int, |text: &str| parse::<i64>(text, "an int")?;
    "float" Partial [Str] => Float, |text: &str| parse::<f64>(text, "a float")?;
    "complex" Total [a, b] if is_real(a) && is_real(b) => Complex, |a: f64, b: f64| Datum::Complex(a, b);
    "real" Total [Complex] => Float, |a: &Datum| complex(a)?[0];
    "imag" Total [Complex] => Float, |a: &Datum| complex(a)?[1];

    "math.floor" Partial [a] if is_real(a) => Int, |a: &Datum| to_int(a, f64::floor)?;
    "math.ceil" Partial [a] if is_real(a) => Int, |a: &Datum| to_int(a, f64::ceil)?;
    "math.trunc" Partial [a] if is_real(a) => Int, |a: &Datum| to_int(a, f64::trunc)?;
    "math.isnan" Total [a] if is_real(a) => Bool, |a: f64| a.is_nan();
    "math.isinf" Total [a] if is_real(a) => Bool, |a: f64| a.is_infinite();
    "math.isfinite" Total [a] if is_real(a) => Bool, |a: f64| a.is_finite();
    "math.fabs" Total [a] if is_real(a) => Float, |a: f64| a.abs();
    "math.degrees" Total [a] if is_real(a) => Float, |a: f64| a.to_degrees();
    "math.radians" Total [a] if is_real(a) => Float, |a: f64| a.to_radians();
    "math.sqrt" Partial [a] if is_real(a) => Float, |a: f64| checked(a.sqrt(), [a])?;
    "math.exp" Partial [a] if is_real(a) => Float, |a: f64| growing(a.exp(), [a])?;
    "math.expm1" Partial [a] if is_real(a) => Float, |a: f64| growing(a.exp_m1(), [a])?;
    "math.log" Partial [a] if is_real(a) => Float, |a: f64| checked(a.ln(), [a])?;
    "math.log1p" Partial [a] if is_real(a) => Float, |a: f64| checked(a.ln_1p(), [a])?;
    "math.log2" Partial [a] if is_real(a) => Float, |a: f64| checked(a.log2(), [a])?;
    "math.log10" Partial [a] if is_real(a) => Float, |a: f64| checked(a.log10(), [a])?;
    "math.sin" Partial [a] if is_real(a) => Float, |a: f64| checked(a.sin(), [a])?;
    "math.cos" Partial [a] if is_real(a) => Float, |a: f64| checked(a.cos(), [a])?;
    "math.tan" Partial [a] if is_real(a) => Float, |a: f64| checked(a.tan(), [a])?;
    "math.asin" Partial [a] if is_real(a) => Float, |a: f64| checked(a.asin(), [a])?;
    "math.acos" Partial [a] if is_real(a) => Float, |a: f64| checked(a.acos(), [a])?;
    "math.atan" Total [a] if is_real(a) => Float, |a: f64| a.atan();
    "math.sinh" Partial [a] if is_real(a) => Float, |a: f64| growing(a.sinh(), [a])?;
    "math.cosh" Partial [a] if is_real(a) => Float, |a: f64| growing(a.cosh(), [a])?;
    "math.tanh" Total [a] if is_real(a) => Float, |a: f64| a.tanh();
    "math.asinh" Total [a] if is_real(a) => Float, |a: f64| libm::asinh(a);
    "math.acosh" Partial [a] if is_real(a) => Float, |a: f64| checked(libm::acosh(a), [a])?;
    "math.atanh" Partial [a] if is_real(a) => Float, |a: f64| checked(libm::atanh(a), [a])?;
    "math.erf" Total [a] if is_real(a) => Float, |a: f64| libm::erf(a);
    "math.erfc" Total [a] if is_real(a) => Float, |a: f64| libm::erfc(a);
    "math.gamma" Partial [a] if is_real(a) => Float, |a: f64| checked(libm::tgamma(a), [a])?;
    "math.lgamma" Partial [a] if is_real(a) => Float, |a: f64| checked(libm::lgamma(a), [a])?;
    "math.log" Partial [a, b] if is_real(a) && is_real(b) => Float,
        |a: f64, base: f64| divide(&checked(a.ln(), [a])?.into(), &checked(base.ln(), [base])?.into())?;
    "math.pow" Partial [a, b] if is_real(a) && is_real(b) => Float, |a: f64, b: f64| growing(a.powf(b), [a, b])?;
    "math.fmod" Partial [a, b] if is_real(a) && is_real(b) => Float, |a: f64, b: f64| checked(a % b, [a, b])?;
    "math.atan2" Total [a, b] if is_real(a) && is_real(b) => Float, |a: f64, b: f64| a.atan2(b);
    "math.hypot" Total [a, b] if is_real(a) && is_real(b) => Float, |a: f64, b: f64| a.hypot(b);
    "math.copysign" Total [a, b] if is_real(a) && is_real(b) => Float, |a: f64, b: f64| a.copysign(b);
    "math.gcd" Total [Int, Int] => Int, |a: i64, b: i64| fitting(gcd(a.unsigned_abs(), b.unsigned_abs()).try_into().ok())?;
};

/// The type of a sum of such numbers.
pub(super) fn promoted(a: &Type, b: &Type) -> Option<Type> {
    let is_number = |ty: &Type| *ty == Bool || ty.is_subtype_of(&Number);
    (is_number(a) && is_number(b)).then_some(match (a, b) {
        (Complex, _) | (_, Complex) => Complex,
        (Float, _) | (_, Float) => Float,
        (Int | Bool, Int | Bool) => Int,
        _ => Number,
    })
}

fn real(a: &Type, b: &Type) -> Option<Type> {
    promoted(a, b).filter(|ty| *ty != Complex)
}

pub(super) fn is_real(ty: &Type) -> bool {
    real(ty, ty).is_some()
}

/// Two numbers, as the wider of their types.
enum Pair {
    Ints(i64, i64),
    Floats(f64, f64),
    Complexes([f64; 2], [f64; 2]),
}

#[inline]
fn pair(a: &Datum, b: &Datum) -> Result<Pair> {
    Ok(match (a, b) {
        (Datum::Int(a), Datum::Int(b)) => Pair::Ints(*a, *b),
        (Datum::Complex(..), _) | (_, Datum::Complex(..)) => {
            Pair::Complexes(complex(a)?, complex(b)?)
        }
        (Datum::Float(_), _) | (_, Datum::Float(_)) => Pair::Floats(a.get()?, b.get()?),
        _ => Pair::Ints(a.get()?, b.get()?),
    })
}

fn complex(number: &Datum) -> Result<[f64; 2]> {
    if let Datum::Complex(a, b) = *number { Ok([a, b]) } else { Ok([number.get()?, 0.0]) }
}

#[inline]
pub(super) fn add(a: &Datum, b: &Datum) -> Result<Datum> {
    Ok(match pair(a, b)? {
        Pair::Ints(a, b) => Datum::Int(fitting(a.checked_add(b))?),
        Pair::Floats(a, b) => Datum::Float(a + b),
        Pair::Complexes([a, b], [c, d]) => Datum::Complex(a + c, b + d),
    })
}

#[inline]
pub(super) fn fitting(result: Option<i64>) -> Result<i64> {
    result.ok_or_else(|| {
        Stop::raise(
            "OverflowError",
            "a script's ints have 64 bits; use a float, or reduce with `%`",
        )
    })
}

#[cold]
fn by_zero() -> Error {
    Stop::raise("ZeroDivisionError", "division by zero")
}

fn divide(a: &Datum, b: &Datum) -> Result<Datum> {
    match pair(a, b)? {
        Pair::Ints(_, 0) | Pair::Floats(_, 0.0) | Pair::Complexes(_, [0.0, 0.0]) => Err(by_zero()),
        Pair::Ints(a, b) => Ok(Datum::Float(a as f64 / b as f64)),
        Pair::Floats(a, b) => Ok(Datum::Float(a / b)),
        Pair::Complexes([a, b], [c, d]) => {
            // Scaled, so that the divisor's square cannot overflow.
            let size = c.hypot(d);
            let (c, d) = (c / size, d / size);
            Ok(Datum::Complex((a * c + b * d) / size, (b * c - a * d) / size))
        }
    }
}

/// The quotient, rounded down, and the remainder, which has the divisor's sign.
#[inline]
fn floor_divide(a: &Datum, b: &Datum) -> Result<(Datum, Datum)> {
    match pair(a, b)? {
        Pair::Ints(_, 0) | Pair::Floats(_, 0.0) => Err(by_zero()),
        Pair::Ints(a, b) => {
            let (quotient, rest) = (fitting(a.checked_div(b))?, a % b);
            let overshoot = i64::from(rest != 0 && (rest < 0) != (b < 0));
            Ok(((quotient - overshoot).into(), (rest + overshoot * b).into()))
        }
        Pair::Floats(a, b) => {
            let (mut quotient, mut rest) = ((a - a % b) / b, a % b);
            if rest != 0.0 && (rest < 0.0) != (b < 0.0) {
                (quotient, rest) = (quotient - 1.0, rest + b);
            }
            // It is whole but for rounding, and a tie goes down.
            quotient = quotient.floor() + f64::from(quotient - quotient.floor() > 0.5);
            Ok((quotient.copysign(a / b).into(), rest.copysign(b).into()))
        }
        Pair::Complexes(..) => Err(Stop::raise("TypeError", "a complex number has no floor")),
    }
}

fn power(base: &Datum, exponent: &Datum) -> Result<Datum> {
    if let Pair::Ints(base, exponent) = pair(base, exponent)? {
        if exponent < 0 {
            return Err(value_error("an int to a negative power is no int; make the base a float"));
        }
        // Beyond 64, only 0, 1 and -1 have a power that fits, and only the parity matters.
        return fitting(base.checked_pow(exponent.min(64 + exponent % 2) as u32)).map(Datum::Int);
    }
    let (base, exponent): (f64, f64) = (base.get()?, exponent.get()?);
    if base == 0.0 && exponent < 0.0 && exponent.is_finite() {
        return Err(by_zero());
    }
    growing(base.powf(exponent), [base, exponent]).map(Datum::Float)
}

/// `b` if it comes in `order` against `a`, or else `a`, as a value of `ty`.
pub(super) fn pick(a: &Datum, b: &Datum, order: Ordering, ty: &Type) -> Result<Datum> {
    let picked = if b.order(a)? == Some(order) { b } else { a };
    match ty {
        Float => picked.get().map(Datum::Float),
        Int => picked.get().map(Datum::Int),
        _ => Ok(picked.clone()),
    }
}

pub(super) fn to_int(number: &Datum, rounding: fn(f64) -> f64) -> Result<i64> {
    let Datum::Float(float) = *number else { return number.get() };
    let whole = rounding(float);
    if (i64::MIN as f64..-(i64::MIN as f64)).contains(&whole) {
        return Ok(whole as i64);
    }
    let class = if float.is_nan() { "ValueError" } else { "OverflowError" };
    Err(Stop::raise(class, format!("cannot convert {number} to a 64-bit int")))
}

/// Rounds the exact decimal value, as scaling would not.
fn round_to(number: f64, places: i64) -> f64 {
    match usize::try_from(places) {
        Ok(places) => format!("{number:.*}", places.min(1100)).parse().unwrap_or(number),
        Err(_) => {
            let scale = 10_f64.powi(places.max(-308).unsigned_abs() as i32);
            (number / scale).round_ties_even() * scale
        }
    }
}

fn shift(count: i64) -> Result<u32> {
    u32::try_from(count.min(64)).map_err(|_| value_error("negative shift count"))
}

pub(super) fn range_len(start: i64, end: i64, step: i64) -> Result<i64> {
    if step == 0 {
        return Err(value_error("a step cannot be zero"));
    }
    let span = if (start < end) == (step > 0) { start.abs_diff(end) } else { 0 };
    Ok(span.div_ceil(step.unsigned_abs()).try_into().unwrap_or(i64::MAX))
}

fn parse<T: std::str::FromStr>(text: &str, what: &str) -> Result<T> {
    text.trim().parse().map_err(|_| value_error(format!("{text:?} is not {what}")))
}

/// `result`, unless it shows that `arguments` were outside the function's domain.
fn checked<const N: usize>(result: f64, arguments: [f64; N]) -> Result<f64> {
    let is_pole = result.is_infinite() && arguments.iter().all(|x| x.is_finite());
    if is_pole || result.is_nan() && !arguments.iter().any(|x| x.is_nan()) {
        return Err(value_error("math domain error"));
    }
    Ok(result)
}

/// As [`checked`], for a function that overflows.
fn growing<const N: usize>(result: f64, arguments: [f64; N]) -> Result<f64> {
    if result.is_infinite() && arguments[0] != 0.0 && arguments.iter().all(|x| x.is_finite()) {
        return Err(Stop::raise("OverflowError", "math range error"));
    }
    checked(result, arguments)
}

fn gcd(mut a: u64, mut b: u64) -> u64 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}
