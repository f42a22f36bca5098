//! The logarithm of the gamma function, and its derivatives.

use super::{Real, ln};

/// B₂ₖ / 2k, for k from one.
const DIGAMMA_SERIES: [f64; 7] = [
    1.0 / 12.0,
    -1.0 / 120.0,
    1.0 / 252.0,
    -1.0 / 240.0,
    1.0 / 132.0,
    -691.0 / 32760.0,
    1.0 / 12.0,
];

/// B₂ₖ / (2k)!, for k from one.
const BERNOULLI: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30240.0,
    -1.0 / 1209600.0,
    1.0 / 47900160.0,
    -691.0 / 1307674368000.0,
    1.0 / 74724249600.0,
    -3617.0 / 10670622842880000.0,
];

/// ln |Γ(x)|. This one does not vectorise.
pub fn ln_gamma<T: Real>(x: T) -> T {
    T::of(if T::IS_DOUBLE {
        libm::lgamma(x.widen())
    } else {
        libm::lgammaf(x.widen() as f32).into()
    })
}

/// ln Γ of a positive, finite `f32`, within 3 ulp of that type, by Stirling's series from further
/// out. Double precision leaves enough digits beside the zeros at 1 and 2.
#[inline(always)]
pub(crate) fn ln_gamma_of_positive(x: f64) -> f64 {
    const HALF_LN_TAU: f64 = 0.918_938_533_204_672_8;
    const STEPS: u8 = 6;

    let (far, mut rising, mut series) = (x + f64::from(STEPS), x, 0.0);
    for step in 1..STEPS {
        rising *= x + f64::from(step);
    }
    let inverse = 1.0 / far;
    for k in (0..DIGAMMA_SERIES.len()).rev() {
        series = f64::mul_add(series, inverse * inverse, DIGAMMA_SERIES[k] / (2 * k + 1) as f64);
    }
    let value = (far - 0.5).mul_add(ln(far), HALF_LN_TAU - far) + series * inverse - ln(rising);
    if (x == 1.0) | (x == 2.0) { 0.0 } else { value }
}

/// The derivative of ln Γ at a positive `x`, by an asymptotic series from further out.
#[inline(always)]
pub(crate) fn digamma_of_positive<T: Real>(x: T) -> T {
    let (one, (steps, terms)) = (T::of(1.0), if T::IS_DOUBLE { (10, 7) } else { (5, 3) });
    let far = x + T::of(f64::from(steps));
    let (inverse, mut series) = (one / far, T::of(0.0));
    for k in (0..terms).rev() {
        series = (series + T::of(DIGAMMA_SERIES[k])) * (inverse * inverse);
    }
    let mut sum = ln(far) - inverse.mul_add(T::of(0.5), series);
    for step in (0..steps).rev() {
        sum = sum - one / (x + T::of(f64::from(step)));
    }
    sum
}

/// The derivative of ln Γ of order `order + 1`, so digamma for 0. This one does not vectorise.
pub fn polygamma(order: u8, x: f64) -> f64 {
    let power = i32::from(order) + 1;
    let sign = if order.is_multiple_of(2) { -1.0 } else { 1.0 };
    let sum = if x > 0.0 {
        hurwitz_zeta(power, x)
    } else if x == x.floor() {
        // The two sides of digamma's poles disagree, and only a zero's sign chooses between them.
        match order {
            0 if x == 0.0 => 1.0 / x,
            0 => f64::NAN,
            _ => f64::INFINITY,
        }
    } else {
        let negative_terms = hurwitz_zeta(power, x.ceil() - x) - hurwitz_zeta(power, 1.0 - x);
        hurwitz_zeta(power, x - x.floor()) + sign * negative_terms
    };
    (1..=order).map(f64::from).product::<f64>() * sign * sum
}

/// Σ (x + k)^−`power` over k from zero, by Euler and Maclaurin's formula. For a `power` of one it
/// is less a constant that is infinite, which makes it minus digamma.
fn hurwitz_zeta(power: i32, mut x: f64) -> f64 {
    let (s, mut sum) = (f64::from(power), 0.0);
    let inverse_power = |x: f64| 1.0 / (1..power).fold(x, |product, _| product * x);
    while x < 9.0 + s {
        sum += inverse_power(x);
        x += 1.0;
    }
    let integral = if power == 1 { -libm::log(x) } else { x.powi(1 - power) / (s - 1.0) };
    let (first, inverse_square) = (inverse_power(x), 1.0 / (x * x));
    let (mut derivative, mut factor) = (s * first / x, s + 1.0);
    for coefficient in BERNOULLI {
        sum += coefficient * derivative;
        derivative *= factor * (factor + 1.0) * inverse_square;
        factor += 2.0;
    }
    sum + 0.5 * first + integral
}
