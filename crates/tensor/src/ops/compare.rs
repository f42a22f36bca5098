//! Comparing elements, and choosing between them.

use tensorwood_base::{Result, bail, ensure};
use tensorwood_expr::Expr;

use crate::elementwise::{Elementwise, binary, elementwise};
use crate::{DType, Operand, Tensor, op, result_type};

binary! {
    /// `input == other`.
    eq: Comparison, |a, b| a.equals(b);
    /// `input != other`.
    ne ["not_equal"]: Comparison, |a, b| a.differs_from(b);
    /// `input < other`.
    lt ["less"]: Comparison, |a, b| a.is_below(b);
    /// `input <= other`.
    le ["less_equal"]: Comparison, |a, b| a.is_at_most(b);
    /// `input > other`.
    gt ["greater"]: Comparison, |a, b| a.is_above(b);
    /// `input >= other`.
    ge ["greater_equal"]: Comparison, |a, b| a.is_at_least(b);
    /// The greater of each pair, or NaN if either is. A tie shares the gradient.
    maximum: Any, |a, b| a.maximum(b);
    /// The lesser of each pair, or NaN if either is. A tie shares the gradient.
    minimum: Any, |a, b| a.minimum(b);
    /// The greater of each pair, passing over NaN.
    fmax: Any, |a, b| b.is_nan().select(a, a.is_nan().select(b, a.maximum(b)));
    /// The lesser of each pair, passing over NaN.
    fmin: Any, |a, b| b.is_nan().select(a, a.is_nan().select(b, a.minimum(b)));
}

/// Whether each element is NaN.
#[op(elementwise)]
fn isnan(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("isnan", Comparison, |input| input.is_nan())
}

/// Whether each element is neither infinite nor NaN.
#[op(elementwise)]
fn isfinite(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("isfinite", Comparison, |input| is_finite(input))
}

fn is_finite(x: &Expr) -> Expr {
    (x * 0.0).equals(0.0)
}

/// Whether each element is infinite.
#[op(elementwise)]
fn isinf(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("isinf", FloatTest, |input| input.abs().equals(f64::INFINITY))
}

/// Whether each element is positive infinity.
#[op(elementwise)]
fn isposinf(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("isposinf", FloatTest, |input| input.equals(f64::INFINITY))
}

/// Whether each element is negative infinity.
#[op(elementwise)]
fn isneginf(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("isneginf", FloatTest, |input| input.equals(f64::NEG_INFINITY))
}

/// Whether each element's sign is minus, as that of -0.0 is.
#[op(elementwise)]
fn signbit(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("signbit", FloatTest, |input| Expr::from(1.0).copysign(input).is_below(0.0))
}

/// Whether each element is within `atol + rtol * abs(other)` of `other`.
#[op(elementwise)]
fn isclose<'a>(
    input: &'a Tensor,
    other: &'a Tensor,
    #[or(1e-5)] rtol: f64,
    #[or(1e-8)] atol: f64,
    #[or(false)] equal_nan: bool,
) -> Result<Elementwise<'a>> {
    let (ours, theirs) = (input.dtype(), other.dtype());
    ensure!(ours == theirs, "isclose needs one dtype, but got {ours} and {theirs}; convert one");
    ensure!(
        rtol >= 0.0 && atol >= 0.0,
        "isclose needs tolerances of 0 or more, but rtol is {rtol} and atol {atol}"
    );
    elementwise!("isclose", FloatTest, |input, other; rtol, atol, equal_nan| {
        let gap = (input - other).abs();
        let is_near = gap.is_at_most(atol + rtol * other.abs()) * is_finite(&gap);
        is_near.max(input.equals(other)).max(equal_nan * input.is_nan() * other.is_nan())
    })
}

/// Whether `isclose` holds everywhere.
#[op]
fn allclose(
    input: &Tensor,
    other: &Tensor,
    #[or(1e-5)] rtol: f64,
    #[or(1e-8)] atol: f64,
    #[or(false)] equal_nan: bool,
) -> Result<bool> {
    Ok(!isclose(input, other, rtol, atol, equal_nan)?.compute()?.logical_not()?.has_any()?)
}

/// Whether the two have the same shape and equal elements.
#[op(text)]
fn equal(input: &Tensor, other: &Tensor) -> Result<bool> {
    Ok(input.shape() == other.shape() && !input.ne(other)?.has_any()?)
}

impl Tensor {
    /// Whether any element is other than zero.
    pub(crate) fn has_any(&self) -> Result<bool> {
        Ok(self.any()?.item()?.to_i64() != 0)
    }
}

/// `input` where `condition` holds, and `other` elsewhere.
#[op("where", elementwise)]
fn choose<'a>(
    condition: &'a Tensor,
    input: Operand<'a>,
    other: Operand<'a>,
) -> Result<Elementwise<'a>> {
    check_mask("where", condition)?;
    let dtype = result_type(&[input, other])?;
    for operand in [input, other] {
        if let Operand::Scalar(value) = operand {
            value.check_fits(dtype)?;
        }
    }
    elementwise!("where", Any, |input, other; condition| condition.select(input, other))
}

/// This tensor where `condition` holds, and `other` elsewhere.
#[op("Tensor.where", elementwise)]
fn keep_where<'a>(
    input: &'a Tensor,
    condition: &'a Tensor,
    other: Operand<'a>,
) -> Result<Elementwise<'a>> {
    choose(condition, input.into(), other)
}

/// `value` where `mask` holds, and `input` elsewhere.
#[op(elementwise, inplace)]
fn masked_fill<'a>(
    input: &'a Tensor,
    mask: &'a Tensor,
    value: Operand<'a>,
) -> Result<Elementwise<'a>> {
    check_mask("masked_fill", mask)?;
    match value {
        Operand::Scalar(value) => value.check_fits(input.dtype())?,
        Operand::Tensor(value) => ensure!(
            value.ndim() == 0,
            "masked_fill needs one value, but got shape {:?}; `where` takes a whole tensor",
            value.shape()
        ),
    }
    elementwise!("masked_fill", Any, |input; mask, value| mask.select(value, input))
}

fn check_mask(op: &str, mask: &Tensor) -> Result<()> {
    let dtype = mask.dtype();
    ensure!(dtype == DType::Bool, "{op} needs a bool mask, not {dtype}; convert it with `.bool()`");
    Ok(())
}

/// Whether `bound` is a number that takes the whole gradient of a tie. A tensor takes half.
fn is_firm(bound: Operand<'_>) -> bool {
    matches!(bound, Operand::Scalar(bound) if !bound.to_f64().is_nan())
}

/// Raises each element to at least `min`.
#[op(elementwise, inplace)]
fn clamp_min<'a>(input: &'a Tensor, min: Operand<'a>) -> Result<Elementwise<'a>> {
    if is_firm(min) {
        elementwise!("clamp_min", Any, |input, min| input.max(min))
    } else {
        maximum(input.into(), min)
    }
}

/// Lowers each element to at most `max`.
#[op(elementwise, inplace)]
fn clamp_max<'a>(input: &'a Tensor, max: Operand<'a>) -> Result<Elementwise<'a>> {
    if is_firm(max) {
        elementwise!("clamp_max", Any, |input, max| input.min(max))
    } else {
        minimum(input.into(), max)
    }
}

/// Raises each element to at least `min`, and then lowers it to at most `max`.
#[op("clamp", "clip", elementwise, inplace)]
fn clamp<'a>(
    input: &'a Tensor,
    min: Option<Operand<'a>>,
    max: Option<Operand<'a>>,
) -> Result<Elementwise<'a>> {
    match (min, max) {
        (None, None) => bail!("clamp needs `min`, `max` or both"),
        (Some(min), None) => clamp_min(input, min),
        (None, Some(max)) => clamp_max(input, max),
        (Some(min), Some(max)) if is_firm(min) && is_firm(max) => {
            elementwise!("clamp", Any, |input, min, max| input.max(min).min(max))
        }
        (Some(min), Some(max)) => elementwise!("clamp", Any, |input, min, max| {
            let is_pinned = input.equals(min) * input.equals(max);
            is_pinned.select(input, input.maximum(min).minimum(max))
        }),
    }
}

/// Replaces NaN, by default with zero, and infinities, by default with the dtype's extremes.
#[op(elementwise, inplace)]
fn nan_to_num(
    input: &Tensor,
    nan: Option<f64>,
    posinf: Option<f64>,
    neginf: Option<f64>,
) -> Result<Elementwise<'_>> {
    let greatest = match input.dtype() {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return elementwise!("nan_to_num", Any, |input| input.clone()),
    };
    let (nan, posinf, neginf) =
        (nan.unwrap_or(0.0), posinf.unwrap_or(greatest), neginf.unwrap_or(-greatest));
    elementwise!("nan_to_num", Any, |input; nan, posinf, neginf| {
        let high = input.equals(f64::INFINITY).select(posinf, input);
        input.is_nan().select(nan, input.equals(f64::NEG_INFINITY).select(neginf, high))
    })
}
