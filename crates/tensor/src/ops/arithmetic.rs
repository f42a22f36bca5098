//! Sums, products, quotients and powers, element by element.

use tensorwood_base::{Result, bail, ensure};
use tensorwood_expr::Expr;

use crate::elementwise::{Elementwise, elementwise, unary};
use crate::{DType, Operand, Scalar, Tensor, op, result_type};

/// `input + other`.
#[op(elementwise, inplace)]
fn add<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("add", Any, |input, other| input + other)
}

/// `input + alpha * other`.
#[op("add", elementwise, inplace)]
fn add_scaled<'a>(
    input: Operand<'a>,
    other: Operand<'a>,
    #[keyword] alpha: Scalar,
) -> Result<Elementwise<'a>> {
    check_factor("add", alpha, &[input, other])?;
    elementwise!("add", Any, |input, other; alpha| other.mul_add(alpha, input))
}

/// `input - other`.
#[op("sub", "subtract", elementwise, inplace)]
fn sub<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    refuse_bool("sub", [input, other])?;
    elementwise!("sub", Number, |input, other| input - other)
}

/// `input - alpha * other`.
#[op("sub", "subtract", elementwise, inplace)]
fn sub_scaled<'a>(
    input: Operand<'a>,
    other: Operand<'a>,
    #[keyword] alpha: Scalar,
) -> Result<Elementwise<'a>> {
    refuse_bool("sub", [input, other])?;
    check_factor("sub", alpha, &[input, other])?;
    elementwise!("sub", Number, |input, other; alpha| other.mul_add(-alpha, input))
}

/// `other - alpha * input`.
#[op(elementwise)]
fn rsub<'a>(
    input: Operand<'a>,
    other: Operand<'a>,
    #[or(1)] alpha: Scalar,
) -> Result<Elementwise<'a>> {
    sub_scaled(other, input, alpha)
}

/// Arithmetic on a mask, as in `1 - mask`, is usually meant as logic.
fn refuse_bool(op: &str, operands: [Operand<'_>; 2]) -> Result<()> {
    let is_mask =
        |operand: &Operand<'_>| operand.tensor().is_some_and(|t| t.dtype() == DType::Bool);
    ensure!(
        !operands.iter().any(is_mask),
        "{op} is not defined for a bool tensor; use `~` to invert a mask, `^` to compare two, or \
         convert it with `.float()`"
    );
    Ok(())
}

fn check_factor(op: &str, factor: Scalar, operands: &[Operand<'_>]) -> Result<()> {
    let dtype = result_type(operands)?;
    match factor {
        Scalar::Float(factor) if !dtype.is_float() => {
            bail!("{op} cannot scale {dtype} by {factor}; give an integer, or convert to a float")
        }
        _ => Ok(()),
    }
}

/// `input * other`.
#[op("mul", "multiply", elementwise, inplace)]
fn mul<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("mul", Any, |input, other| input * other)
}

/// `input / other`, as floats.
#[op("div", "divide", "true_divide", elementwise, inplace)]
fn div<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("div", Float, |input, other| input / other)
}

/// `input / other`, rounded down if `rounding_mode` is "floor", and towards zero if it is "trunc".
#[op("div", "divide", elementwise, inplace)]
fn div_rounded<'a>(
    input: Operand<'a>,
    other: Operand<'a>,
    #[keyword]
    #[required]
    rounding_mode: Option<&str>,
) -> Result<Elementwise<'a>> {
    match rounding_mode {
        None => div(input, other),
        Some("floor") => floor_divide(input, other),
        Some("trunc") => elementwise!("div", Quotient, |input, other| (input / other).trunc()),
        Some(mode) => bail!("div's rounding_mode is None, 'floor' or 'trunc', not '{mode}'"),
    }
}

/// Whether a quotient that was rounded towards zero, and left `rest`, is above the true one.
fn overshoots(rest: &Expr, divisor: &Expr) -> Expr {
    (rest.sign() * divisor.sign()).is_below(0.0)
}

/// `input / other`, rounded down, as Python's `//`.
#[op(elementwise, inplace)]
fn floor_divide<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    if !result_type(&[input, other])?.is_float() {
        return elementwise!("floor_divide", Quotient, |input, other| {
            let (quotient, signs_differ) = (input / other, (input ^ other).is_below(0.0));
            &quotient - (signs_differ & (&quotient * other).differs_from(input))
        });
    }
    // Flooring the rounded quotient would make 1 // 0.1 ten, though 1 % 0.1 is almost 0.1.
    elementwise!("floor_divide", Quotient, |input, other| {
        let (rest, ratio) = (input % other, input / other);
        let quotient = ((input - &rest) / other).round() - overshoots(&rest, other);
        other.select(quotient.copysign(&ratio), &ratio).detach()
    })
}

/// What `floor_divide` leaves, which has the sign of `other`, as Python's `%`.
#[op(elementwise, inplace)]
fn remainder<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("remainder", Quotient, |input, other| {
        let rest = input % other;
        &rest + overshoots(&rest, other).select(other, -0.0)
    })
}

/// What division towards zero leaves, which has the sign of `input`.
#[op(elementwise, inplace)]
fn fmod<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("fmod", Quotient, |input, other| input % other)
}

/// `input` to the power of `exponent`.
#[op(elementwise, inplace)]
fn pow<'a>(input: Operand<'a>, exponent: Operand<'a>) -> Result<Elementwise<'a>> {
    let fixed = if let Operand::Scalar(exponent) = exponent { exponent.to_f64() } else { f64::NAN };
    ensure!(
        fixed.is_nan() || fixed >= 0.0 || result_type(&[input, exponent])?.is_float(),
        "pow cannot raise integers to the negative power {fixed}; convert them to floats"
    );
    // The exponent stays an operand, as it has a say in the result's dtype.
    let _exponent = exponent;
    match fixed {
        2.0 => elementwise!("pow", Any, |input, _exponent| input.square()),
        3.0 => elementwise!("pow", Any, |input, _exponent| input.square() * input),
        4.0 => elementwise!("pow", Any, |input, _exponent| input.square().square()),
        0.5 => elementwise!("pow", Any, |input, _exponent| input.sqrt()),
        -0.5 => elementwise!("pow", Any, |input, _exponent| inverse_root(input)),
        -1.0 => elementwise!("pow", Any, |input, _exponent| inverse(input)),
        -2.0 => elementwise!("pow", Any, |input, _exponent| inverse(input).square()),
        _ => elementwise!("pow", Any, keeps_output, |input, exponent| input.pow(exponent)),
    }
}

/// Each element times itself.
#[op(elementwise, inplace)]
fn square(input: &Tensor) -> Result<Elementwise<'_>> {
    pow(input.into(), 2.into())
}

fn inverse(x: &Expr) -> Expr {
    let y = 1.0 / x;
    y.with_slopes([(x, -y.square())])
}

fn inverse_root(x: &Expr) -> Expr {
    let y = 1.0 / x.sqrt();
    y.with_slopes([(x, y.square() * &y * -0.5)])
}

unary! {
    /// Minus each element.
    neg ["negative"]: Number, |x| -x;
    /// The magnitude of each element.
    abs ["absolute"]: Number, |x| x.abs();
    /// 1 or -1 for each element, and 0 for zero and NaN.
    sign ["sgn"]: Any, |x| x.sign();
    /// One over each element.
    reciprocal: Float, keeps_output, |x| inverse(x);
    /// The square root of each element.
    sqrt: Float, keeps_output, |x| x.sqrt();
    /// One over the square root of each element.
    rsqrt: Float, keeps_output, |x| inverse_root(x);
    /// Rounds each element down.
    floor: Number, |x| x.floor();
    /// Rounds each element up.
    ceil: Number, |x| x.ceil();
    /// Rounds each element towards zero.
    trunc ["fix"]: Number, |x| x.trunc();
    /// Rounds each element to the nearest integer, and a tie to the even one.
    round: Number, |x| x.round();
    /// What `trunc` takes from each element.
    frac: OnlyFloat, |x| x - x.trunc();
}

/// Rounds each element to `decimals` places, or to tens, hundreds and so on if that is negative.
#[op("round", elementwise, inplace)]
fn round_to(input: &Tensor, #[keyword] decimals: i64) -> Result<Elementwise<'_>> {
    let scale = libm::pow(10.0, decimals.unsigned_abs() as f64);
    if decimals < 0 {
        return elementwise!("round", OnlyFloat, |input; scale| {
            let count = (input / scale).round();
            count.select(&count * scale, &count).detach()
        });
    }
    elementwise!("round", OnlyFloat, |input; scale| {
        let scaled = input * scale;
        scaled.abs().is_below(f64::INFINITY).select(scaled.round() / scale, input).detach()
    })
}

/// The tensor itself, as unary `+` gives.
#[op(view)]
fn positive(input: &Tensor) -> Result<Tensor> {
    ensure!(
        input.dtype() != DType::Bool,
        "positive is not defined for bool; convert it to a number"
    );
    Ok(input.clone())
}

/// The magnitude of `input` with the sign of `other`.
#[op(elementwise, inplace)]
fn copysign<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    elementwise!("copysign", Float, keeps_output, |input, other| input.copysign(other))
}

/// `input + value * tensor1 * tensor2`.
#[op(elementwise, inplace)]
fn addcmul<'a>(
    input: &'a Tensor,
    tensor1: &'a Tensor,
    tensor2: &'a Tensor,
    #[keyword]
    #[or(1)]
    value: Scalar,
) -> Result<Elementwise<'a>> {
    elementwise!("addcmul", Number, |input, tensor1, tensor2; value| (value * tensor1).mul_add(tensor2, input))
}

/// `input + value * tensor1 / tensor2`.
#[op(elementwise, inplace)]
fn addcdiv<'a>(
    input: &'a Tensor,
    tensor1: &'a Tensor,
    tensor2: &'a Tensor,
    #[keyword]
    #[or(1)]
    value: Scalar,
) -> Result<Elementwise<'a>> {
    elementwise!("addcdiv", OnlyFloat, |input, tensor1, tensor2; value| input + value * tensor1 / tensor2)
}

/// The point that is `weight` of the way from `input` to `end`.
#[op(elementwise, inplace)]
fn lerp<'a>(input: &'a Tensor, end: &'a Tensor, weight: Operand<'a>) -> Result<Elementwise<'a>> {
    /// Starting from the nearer end makes both ends exact.
    fn from([input, end, weight]: [&Expr; 3], start: &Expr, share: Expr) -> Expr {
        let slopes = [(input, 1.0 - weight), (end, weight.clone()), (weight, end - input)];
        share.mul_add(end - input, start).with_slopes(slopes)
    }

    match weight {
        Operand::Scalar(number) if number.to_f64().abs() < 0.5 => {
            elementwise!("lerp", OnlyFloat, |input, end, weight| from(
                [input, end, weight],
                input,
                weight.clone()
            ))
        }
        Operand::Scalar(_) => {
            elementwise!("lerp", OnlyFloat, |input, end, weight| from(
                [input, end, weight],
                end,
                weight - 1.0
            ))
        }
        Operand::Tensor(_) => elementwise!("lerp", OnlyFloat, |input, end, weight| {
            let is_near = weight.abs().is_below(0.5);
            from(
                [input, end, weight],
                &is_near.select(input, end),
                is_near.select(weight, weight - 1.0),
            )
        }),
    }
}
