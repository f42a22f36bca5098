//! Each row's term in the metrics for counts and positive amounts.

use tensorwood_expr::math;

/// Keeps the logarithm of a prediction finite.
const LEAST_MEAN: f32 = 1e-16;
/// XGBoost's gamma metrics keep this far from zero.
const CLEARANCE: f32 = 1e-6;

#[inline(always)]
pub(super) fn poisson(mean: f32, label: f32) -> f64 {
    // Large counts make these terms cancel, so they need every digit.
    let (mean, label) = (f64::from(math::max(mean, LEAST_MEAN)), f64::from(label));
    libm::lgamma(label + 1.0) + mean - label * libm::log(mean)
}

#[inline(always)]
pub(super) fn gamma(mean: f32, label: f32) -> f64 {
    tweedie(2.0, math::max(mean, CLEARANCE), label)
}

#[inline(always)]
pub(super) fn gamma_deviance(mean: f32, label: f32) -> f64 {
    let ratio = (label + CLEARANCE) / (math::max(mean, 0.0) + CLEARANCE);
    2.0 * (f64::from(ratio) - 1.0 - f64::from(math::ln(ratio)))
}

/// Without the terms that the mean does not change.
#[inline(always)]
pub(super) fn tweedie(power: f32, mean: f32, label: f32) -> f64 {
    let log = math::ln(math::max(mean, LEAST_MEAN));
    integral(2.0 - power, log) - f64::from(label) * integral(1.0 - power, log)
}

/// An antiderivative of xᵏ⁻¹, from ln x.
#[inline(always)]
fn integral(k: f32, log: f32) -> f64 {
    if k == 0.0 { log.into() } else { f64::from(math::exp(k * log)) / f64::from(k) }
}
