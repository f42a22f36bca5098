//! Activation functions. With `inplace`, each overwrites its input and returns it.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, SQRT_2, TAU};

use tensorwood_base::{Result, bail, ensure};
use tensorwood_expr::Expr;

use crate::elementwise::{Elementwise, elementwise, unary};
use crate::{Dims, Scalar, Tensor, op};

/// The constants that make SELU keep a mean of zero and a variance of one.
const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

unary! {
    /// `1 / (1 + exp(-input))`.
    sigmoid ["nn.functional.sigmoid", "special.expit"]: Float, keeps_output, |x| x.sigmoid();
    /// The hyperbolic tangent of each element.
    tanh ["nn.functional.tanh"]: Float, keeps_output, |x| x.tanh();
    /// Raises each element to at least zero.
    relu: Number, keeps_output, |x| x.max(0.0);
}

/// Raises each element to at least zero.
#[op("nn.functional.relu", elementwise)]
fn functional_relu(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    Ok(relu(input)?.in_place(inplace))
}

/// Clamps each element to from 0 to 6.
#[op("nn.functional.relu6", elementwise)]
fn relu6(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    hardtanh(input, Scalar::Int(0), Scalar::Int(6), inplace)
}

/// Clamps each element to from `min_val` to `max_val`.
#[op("nn.functional.hardtanh", elementwise)]
fn hardtanh(
    input: &Tensor,
    #[or(-1.0)] min_val: Scalar,
    #[or(1.0)] max_val: Scalar,
    #[or(false)] inplace: bool,
) -> Result<Elementwise<'_>> {
    let (low, high) = (min_val.to_f64(), max_val.to_f64());
    ensure!(low <= high, "hardtanh needs min_val <= max_val, but they are {low} and {high}");
    let clamped =
        elementwise!("hardtanh", Number, |input; min_val, max_val| input.max(min_val).min(max_val));
    Ok(clamped?.in_place(inplace))
}

/// `value` where `input` is at most `threshold`, and `input` elsewhere.
#[op("nn.functional.threshold", elementwise)]
fn cut_off(
    input: &Tensor,
    threshold: Scalar,
    value: Scalar,
    #[or(false)] inplace: bool,
) -> Result<Elementwise<'_>> {
    let kept = elementwise!("threshold", Number, |input; threshold, value| {
        input.is_at_most(threshold).select(value, input)
    });
    Ok(kept?.in_place(inplace))
}

/// Scales the negative elements by `negative_slope`.
#[op("nn.functional.leaky_relu", elementwise)]
fn leaky_relu(
    input: &Tensor,
    #[or(0.01)] negative_slope: f64,
    #[or(false)] inplace: bool,
) -> Result<Elementwise<'_>> {
    let scaled = elementwise!("leaky_relu", OnlyFloat, |input; negative_slope| {
        input * input.is_above(0.0).select(1.0, negative_slope)
    });
    Ok(scaled?.in_place(inplace))
}

/// Scales the negative elements by `weight`: one number, or one for each index of dimension 1.
#[op("prelu", "nn.functional.prelu")]
fn prelu(input: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let channels = input.shape().get(1).copied().unwrap_or(1);
    ensure!(
        weight.ndim() <= 1 && [1, channels].contains(&weight.numel()),
        "prelu needs one weight, or one for each of the {channels} channels of shape {:?}, but got shape {:?}",
        input.shape(),
        weight.shape()
    );
    let shape: Dims =
        (0..input.ndim()).map(|dim| if dim == 1 { weight.numel() } else { 1 }).collect();
    let weight = &weight.reshape_to(&shape)?;
    elementwise!("prelu", OnlyFloat, |input, weight| input
        * input.is_above(0.0).select(1.0, weight))?
    .compute()
}

/// x where that is positive, and `height` (exp(`rate` x) − 1) elsewhere.
fn exponential_linear(x: &Expr, height: impl Into<Expr>, rate: impl Into<Expr>) -> Expr {
    let (is_positive, height, rate) = (x.is_above(0.0), height.into(), rate.into());
    // An overflow on the side that is not taken would still spoil the second derivative.
    let growth = (is_positive.select(0.0, x) * &rate).exp();
    let value = is_positive.select(x, (x * &rate).exp_m1() * &height);
    value.with_slopes([(x, is_positive.select(1.0, growth * (height * rate)))])
}

/// `input` where that is positive, and `alpha * (exp(input) - 1)` elsewhere.
#[op("nn.functional.elu", elementwise)]
fn elu(
    input: &Tensor,
    #[or(1.0)] alpha: f64,
    #[or(false)] inplace: bool,
) -> Result<Elementwise<'_>> {
    Ok(elementwise!("elu", OnlyFloat, |input; alpha| exponential_linear(input, alpha, 1.0))?
        .in_place(inplace))
}

/// `input` where that is positive, and `alpha * (exp(input / alpha) - 1)` elsewhere.
#[op("nn.functional.celu", elementwise)]
fn celu(
    input: &Tensor,
    #[or(1.0)] alpha: f64,
    #[or(false)] inplace: bool,
) -> Result<Elementwise<'_>> {
    ensure!(alpha != 0.0, "celu divides by alpha, so that cannot be 0");
    Ok(elementwise!("celu", OnlyFloat, |input; alpha| exponential_linear(input, alpha, 1.0 / alpha))?.in_place(inplace))
}

/// `elu`, with the constants that keep a mean of zero and a variance of one.
#[op("nn.functional.selu", elementwise)]
fn selu(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    Ok(elementwise!("selu", OnlyFloat, |input| exponential_linear(input, SELU_ALPHA, 1.0)
        * SELU_SCALE)?
    .in_place(inplace))
}

/// Each element times the normal distribution function there, or a sigmoid that is close to it if
/// `approximate` is "tanh".
#[op("nn.functional.gelu", elementwise)]
fn gelu<'a>(input: &'a Tensor, #[or("none")] approximate: &str) -> Result<Elementwise<'a>> {
    match approximate {
        "none" => elementwise!("gelu", OnlyFloat, |input| {
            let (gate, decay) = (input.normal_cdf(), (input.square() * (-0.5 * LOG2_E)).exp2());
            (input * &gate)
                .with_slopes([(input, (input * decay).mul_add(TAU.sqrt().recip(), gate))])
        }),
        // ½ (1 + tanh u) is the sigmoid of 2u.
        "tanh" => elementwise!("gelu", OnlyFloat, |input| {
            let rate = FRAC_2_SQRT_PI * SQRT_2;
            input * (input * input.square().mul_add(0.044715 * rate, rate)).sigmoid()
        }),
        _ => bail!("gelu's approximate is 'none' or 'tanh', not '{approximate}'"),
    }
}

/// `input * sigmoid(input)`.
#[op("nn.functional.silu", elementwise)]
fn silu(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    let gated = elementwise!("silu", OnlyFloat, |input| {
        let gate = input.sigmoid();
        (input * &gate).with_slopes([(input, ((1.0 - &gate) * input + 1.0) * gate)])
    });
    Ok(gated?.in_place(inplace))
}

/// `input * tanh(softplus(input))`.
#[op("nn.functional.mish", elementwise)]
fn mish(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    let gated = elementwise!("mish", OnlyFloat, |input| {
        // One exponential serves. Beyond the bound, the gate is one anyway.
        let power = input.min(30.0).exp();
        let total = (&power + 1.0).square() + 1.0;
        let slope = (&power / &total) * ((&power + 1.0) / &total) * 4.0;
        input * (&power * (&power + 2.0) / total).with_slopes([(input, slope)])
    });
    Ok(gated?.in_place(inplace))
}

/// The first half of dimension `dim`, times the sigmoid of the second.
#[op("nn.functional.glu")]
fn glu(input: &Tensor, #[or(-1)] dim: i64) -> Result<Tensor> {
    let size = input.shape().get(input.dim(dim)?).copied().unwrap_or(1);
    ensure!(size % 2 == 0, "glu halves dimension {dim}, which is odd in shape {:?}", input.shape());
    let halves = input.chunk(2, dim)?;
    let (values, gates) = (&halves[0], &halves[1]);
    elementwise!("glu", OnlyFloat, |values, gates| values * gates.sigmoid())?.compute()
}

/// `log(1 + exp(beta * input)) / beta`, and `input` where `beta * input` is above `threshold`.
#[op("nn.functional.softplus", elementwise)]
fn softplus(
    input: &Tensor,
    #[or(1.0)] beta: f64,
    #[or(20.0)] threshold: f64,
) -> Result<Elementwise<'_>> {
    elementwise!("softplus", OnlyFloat, |input; beta, threshold| {
        let scaled = input * beta;
        let is_linear = scaled.is_above(threshold);
        let value = is_linear.select(input, scaled.softplus() / beta);
        value.with_slopes([(input, is_linear.select(1.0, scaled.sigmoid()))])
    })
}

/// `log(sigmoid(input))`, which never underflows.
#[op("nn.functional.logsigmoid", elementwise)]
fn logsigmoid(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("logsigmoid", OnlyFloat, |input| (-(-input).softplus())
        .with_slopes([(input, (-input).sigmoid())]))
}

/// `input / (1 + abs(input))`.
#[op("nn.functional.softsign", elementwise)]
fn softsign(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("softsign", Float, |input| {
        let divisor = input.abs() + 1.0;
        (input / &divisor).with_slopes([(input, 1.0 / divisor.square())])
    })
}

fn ramp(x: &Expr) -> Expr {
    (x.max(-3.0).min(3.0) + 3.0) * (1.0 / 6.0)
}

/// A straight ramp from 0 at -3 to 1 at 3.
#[op("nn.functional.hardsigmoid", elementwise)]
fn hardsigmoid(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    Ok(elementwise!("hardsigmoid", OnlyFloat, |input| ramp(input))?.in_place(inplace))
}

/// `input * hardsigmoid(input)`.
#[op("nn.functional.hardswish", elementwise)]
fn hardswish(input: &Tensor, #[or(false)] inplace: bool) -> Result<Elementwise<'_>> {
    let gated = elementwise!("hardswish", OnlyFloat, |input| {
        let slope = input.is_below(3.0).select(input * (1.0 / 3.0) + 0.5, 1.0);
        (input * ramp(input)).with_slopes([(input, input.is_at_most(-3.0).select(0.0, slope))])
    });
    Ok(gated?.in_place(inplace))
}

/// Zeroes the elements that are within `lambd` of zero.
#[op("hardshrink", "nn.functional.hardshrink", elementwise)]
fn hardshrink(input: &Tensor, #[or(0.5)] lambd: f64) -> Result<Elementwise<'_>> {
    elementwise!("hardshrink", OnlyFloat, |input; lambd| input.abs().is_at_most(lambd).select(0.0, input))
}

/// Moves each element `lambd` towards zero, and no further than that.
#[op("nn.functional.softshrink", elementwise)]
fn softshrink(input: &Tensor, #[or(0.5)] lambd: f64) -> Result<Elementwise<'_>> {
    ensure!(lambd >= 0.0, "softshrink needs a lambd of 0 or more, not {lambd}");
    elementwise!("softshrink", OnlyFloat, |input; lambd| {
        input.abs().is_at_most(lambd).select(0.0, input - lambd.copysign(input))
    })
}

/// `input - tanh(input)`.
#[op("nn.functional.tanhshrink", elementwise)]
fn tanhshrink(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("tanhshrink", Float, |input| input - input.tanh())
}
