//! Gauss–Legendre quadrature from 0 to 1.

use std::f64::consts::PI;

/// Newton's method doubles the correct digits of a root each time, and starts with two.
const REFINEMENTS: usize = 5;

/// The points that a tree needs if a path has at most this many distinct `features`.
pub(super) fn points_for(features: usize) -> usize {
    // Half as many are exact. The error with `n` is about exp(-4 n² / features), so the second
    // count, which is the smaller beyond 36 features, errs by less than an `f64` rounds.
    features.div_ceil(2).min((3.0 * (features as f64).sqrt()).ceil() as usize)
}

/// The place and weight of each point. They integrate polynomials of degree below `2 * points`.
pub(super) fn rule(points: usize) -> Vec<(f64, f64)> {
    let point = |index: usize| {
        let mut x = (PI * (index as f64 + 0.75) / (points as f64 + 0.5)).cos();
        for _ in 0..REFINEMENTS {
            let (value, slope) = legendre(points, x);
            x -= value / slope;
        }
        let (_, slope) = legendre(points, x);
        ((1.0 - x) / 2.0, 1.0 / ((1.0 - x * x) * slope * slope))
    };
    (0..points).map(point).collect()
}

/// The value and slope of a Legendre polynomial.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut lower, mut value) = (0.0, 1.0);
    for n in (0..degree).map(|n| n as f64) {
        (lower, value) = (value, ((2.0 * n + 1.0) * x * value - n * lower) / (n + 1.0));
    }
    (value, degree as f64 * (x * value - lower) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_chosen_rule_integrates_every_power_that_a_path_can_make() {
        for features in (1..80).chain([500, 3000]) {
            let rule = super::rule(super::points_for(features));
            for power in 0..features as i32 {
                let integral: f64 = rule.iter().map(|(t, weight)| weight * t.powi(power)).sum();
                let error = integral - 1.0 / f64::from(power + 1);
                assert!(error.abs() < 1e-13, "{features} features, power {power}: {error}");
            }
        }
    }
}
