//! Exponentials, logarithms, and circular, hyperbolic and special functions.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

use tensorwood_base::{Result, ensure};
use tensorwood_expr::Expr;

use crate::elementwise::{Elementwise, binary, elementwise, unary};
use crate::{Operand, Tensor, op};

/// Beyond this, a number's square may overflow, and one is nothing beside it.
const HUGE: f64 = 1e17;

unary! {
    /// e to the power of each element.
    exp: Float, keeps_output, |x| x.exp();
    /// 2 to the power of each element.
    exp2 ["special.exp2"]: Float, keeps_output, |x| x.exp2();
    /// `exp(input) - 1`, accurate near zero.
    expm1 ["special.expm1"]: Float, keeps_output, |x| x.exp_m1();
    /// The natural logarithm of each element.
    log: Float, |x| x.ln();
    /// The logarithm to base 2 of each element.
    log2: Float, |x| x.log2();
    /// The logarithm to base 10 of each element.
    log10: Float, |x| x.log10();
    /// `log(1 + input)`, accurate near zero.
    log1p ["special.log1p"]: Float, |x| x.ln_1p();

    /// The sine of each element.
    sin: Float, |x| x.sin();
    /// The cosine of each element.
    cos: Float, |x| x.cos();
    /// The tangent of each element.
    tan: Float, keeps_output, |x| {
        let y = x.sin() / x.cos();
        y.with_slopes([(x, y.square() + 1.0)])
    };
    /// The inverse sine of each element.
    asin ["arcsin"]: Float, |x| x.atan2(other_leg(x)).with_slopes([(x, 1.0 / other_leg(x))]);
    /// The inverse cosine of each element.
    acos ["arccos"]: Float, |x| other_leg(x).atan2(x).with_slopes([(x, -1.0 / other_leg(x))]);
    /// The inverse tangent of each element.
    atan ["arctan"]: Float, |x| x.atan2(1.0).with_slopes([(x, 1.0 / (x.square() + 1.0))]);
    /// Turns degrees into radians.
    deg2rad: Float, |x| x * (PI / 180.0);
    /// Turns radians into degrees.
    rad2deg: Float, |x| x * (180.0 / PI);

    /// The hyperbolic sine of each element.
    sinh: Float, |x| hyperbolic_sine(x);
    /// The hyperbolic cosine of each element.
    cosh: Float, |x| hyperbolic_cosine(x).with_slopes([(x, hyperbolic_sine(x))]);
    /// The inverse hyperbolic sine of each element.
    asinh ["arcsinh"]: Float, |x| {
        let root = (x.square() + 1.0).sqrt();
        let size = x.abs();
        ln_of_sum(&size, x.square() / (&root + 1.0)).copysign(x).with_slopes([(x, 1.0 / root)])
    };
    /// The inverse hyperbolic cosine of each element.
    acosh ["arccosh"]: Float, |x| {
        let root = (x - 1.0).sqrt() * (x + 1.0).sqrt();
        ln_of_sum(&(x - 1.0), root.clone()).with_slopes([(x, 1.0 / root)])
    };
    /// The inverse hyperbolic tangent of each element.
    atanh ["arctanh"]: Float, |x| {
        let size = x.abs();
        let value = ((&size + &size) / (1.0 - &size)).ln_1p() * 0.5;
        value.copysign(x).with_slopes([(x, 1.0 / ((1.0 - x) * (1.0 + x)))])
    };

    /// The error function of each element.
    erf ["special.erf"]: Float, |x| x.erf();
    /// `1 - erf(input)`, accurate however small that is.
    erfc ["special.erfc"]: Float, |x| x.erfc();
    /// The inverse error function of each element.
    erfinv ["special.erfinv"]: Float, |x| x.erf_inverse();
    /// The logarithm of the gamma function's magnitude at each element.
    lgamma ["special.gammaln"]: Float, |x| x.ln_gamma();
    /// The derivative of `lgamma` at each element.
    digamma ["special.digamma", "special.psi"]: Float, |x| x.polygamma(0.0);
}

binary! {
    /// The angle of each point (`other`, `input`).
    atan2 ["arctan2"]: Float, |y, x| y.atan2(x);
    /// `sqrt(input**2 + other**2)`, without overflow.
    hypot: Float, |a, b| {
        let (long, short) = (a.abs().maximum(b.abs()), a.abs().minimum(b.abs()));
        let length = long.select(&long * ((short / &long).square() + 1.0).sqrt(), 0.0);
        let is_endless = a.abs().equals(f64::INFINITY) + b.abs().equals(f64::INFINITY);
        is_endless.select(f64::INFINITY, &length).with_slopes([(a, a / &length), (b, b / &length)])
    };
    /// `log(exp(input) + exp(other))`, without overflow.
    logaddexp: Float, |a, b| {
        // Equal infinities have no difference.
        let lead = a.equals(b).select(0.0, a - b);
        let value = a.maximum(b) + lead.copysign(-1.0).exp().ln_1p();
        value.with_slopes([(a, (a - b).sigmoid()), (b, (b - a).sigmoid())])
    };
    /// `input * log(other)`, and zero where `input` is.
    xlogy ["special.xlogy"]: Float, |x, y| x_ln_y(x, y);
}

/// √(1 − x²)
fn other_leg(x: &Expr) -> Expr {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

/// ln(1 + x + y), where y nears x as they grow.
fn ln_of_sum(x: &Expr, y: Expr) -> Expr {
    let is_huge = x.is_above(HUGE);
    is_huge.select(x, x + y).ln_1p() + is_huge * LN_2
}

/// From half the angle, as eˣ overflows before the result does.
fn hyperbolic_cosine(x: &Expr) -> Expr {
    let root = (x * 0.5).exp();
    &root * 0.5 * &root + 0.5 / &root / &root
}

/// 2 sinh(x/2) cosh(x/2), which neither cancels near zero nor overflows early.
fn hyperbolic_sine(x: &Expr) -> Expr {
    let growth = (x.abs() * 0.5).exp_m1();
    let inverse = 1.0 / (&growth + 1.0);
    let twice_sine = &growth + Expr::from(1.0).min(&growth * &inverse);
    (twice_sine * ((growth + 1.0 + inverse) * 0.5))
        .copysign(x)
        .with_slopes([(x, hyperbolic_cosine(x))])
}

/// x ln y, and zero where x is, unless y is NaN.
pub(super) fn x_ln_y(x: &Expr, y: &Expr) -> Expr {
    let (is_zero, ln) = (x.equals(0.0), y.ln());
    let value = (&is_zero * y.equals(y)).select(0.0, x * &ln);
    value.with_slopes([(x, (is_zero * y.is_at_most(0.0)).select(0.0, ln)), (y, x / y)])
}

/// The inverse of `sigmoid`. With `eps`, elements are first clamped to from `eps` to `1 - eps`.
#[op("logit", "special.logit", elementwise, inplace)]
fn logit(input: &Tensor, eps: Option<f64>) -> Result<Elementwise<'_>> {
    fn odds(p: &Expr) -> Expr {
        (p / (1.0 - p)).ln().with_slopes([(p, 1.0 / (p * (1.0 - p)))])
    }

    match eps {
        None => elementwise!("logit", Float, |input| odds(input)),
        Some(eps) => elementwise!("logit", Float, |input; eps| {
            odds(&input.is_below(eps).select(eps, input.is_above(1.0 - eps).select(1.0 - eps, input)))
        }),
    }
}

/// The chance that a standard normal variable is below each element.
#[op("special.ndtr", elementwise)]
fn ndtr(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("ndtr", Float, |input| (input * -FRAC_1_SQRT_2).erfc() * 0.5)
}

/// The `n`th derivative of `digamma` at each element.
#[op("polygamma", "special.polygamma", elementwise)]
fn polygamma(n: i64, input: &Tensor) -> Result<Elementwise<'_>> {
    ensure!((0..=100).contains(&n), "polygamma needs an order from 0 to 100, not {n}");
    elementwise!("polygamma", Float, |input; n| input.polygamma(n))
}

/// The `n`th derivative of `digamma` at each element.
#[op("Tensor.polygamma", elementwise)]
fn polygamma_of(input: &Tensor, n: i64) -> Result<Elementwise<'_>> {
    polygamma(n, input)
}
