//! Survival losses against plain `f64` definitions, where XGBoost is no oracle: far out in the
//! tails, and with ties and weights.

use std::f64::consts::{SQRT_2, TAU};

use fastrand::Rng;
use tensorwood_base::Cpu;
use tensorwood_boost::{AftDistribution, GradientPair, Objective, Params, Round, Targets};

/// The gradients, and the value of the objective's own metric.
fn differentiate(params: &Params, margins: &[f32], targets: &Targets) -> (Vec<GradientPair>, f64) {
    let (cpu, objective) = (Cpu::new(1).unwrap(), params.objective);
    let mut pairs = vec![GradientPair::default(); margins.len()];
    objective.check_labels(params, targets).unwrap();
    objective.gradients(cpu, params, margins, targets, &mut Round::default(), &mut pairs).unwrap();
    (pairs, objective.default_metric(params).evaluate(cpu, params, margins, targets).unwrap())
}

/// A function's value and two derivatives, by central differences.
fn differences(loss: impl Fn(f64) -> f64, at: f64) -> [f64; 3] {
    const STEP: f64 = 1e-3;
    let [before, here, after] = [at - STEP, at, at + STEP].map(loss);
    [here, (after - before) / (2.0 * STEP), (after - 2.0 * here + before) / (STEP * STEP)]
}

fn is_close(ours: impl Into<f64>, exact: f64, tolerance: f64) -> bool {
    (ours.into() - exact).abs() <= tolerance * exact.abs().max(1.0)
}

fn aft_loss(
    distribution: AftDistribution,
    scale: f64,
    [lower, upper]: [f64; 2],
    margin: f64,
) -> f64 {
    // The density, and the probabilities below and above.
    let at = |time: f64| {
        let z = (time.ln() - margin) / scale;
        match distribution {
            AftDistribution::Normal => {
                let [below, above] = [-z, z].map(|z| libm::erfc(z / SQRT_2) / 2.0);
                [(-z * z / 2.0).exp() / TAU.sqrt(), below, above]
            }
            AftDistribution::Logistic => {
                let [below, above] = [-z, z].map(|z| 1.0 / (1.0 + z.exp()));
                [below * above, below, above]
            }
            AftDistribution::Extreme => {
                [(z - z.exp()).exp(), -(-z.exp()).exp_m1(), (-z.exp()).exp()]
            }
        }
    };
    let (low, high) = (at(lower), at(upper));
    let likelihood = match low[1] {
        _ if lower == upper => low[0] / (scale * lower),
        ..0.5 => high[1] - low[1],
        _ => low[2] - high[2],
    };
    -likelihood.ln()
}

fn aft(
    distribution: AftDistribution,
    scale: f32,
    [lower, upper]: [f32; 2],
    margin: f32,
) -> (GradientPair, f64) {
    let params = Params {
        objective: Objective::Aft,
        aft_loss_distribution: distribution,
        aft_loss_distribution_scale: scale,
        ..Params::default()
    };
    let targets = Targets { rows: 1, bounds: Some([&[lower], &[upper]]), ..Targets::default() };
    let (pairs, loss) = differentiate(&params, &[margin], &targets);
    (pairs[0], loss)
}

const DISTRIBUTIONS: [AftDistribution; 3] =
    [AftDistribution::Normal, AftDistribution::Logistic, AftDistribution::Extreme];

#[test]
fn aft_matches_its_definition_for_every_width_and_in_the_tails() {
    let mut random = Rng::with_seed(0);
    for distribution in DISTRIBUTIONS {
        for _ in 0..3000 {
            let (scale, time) = (0.5 + 2.0 * random.f32(), (6.0 * random.f32()).exp());
            let later = time * (10.0_f32.powf(3.5 * random.f32() - 2.5)).exp();
            let kinds =
                [[time, time], [time, later], [time, later], [0.0, time], [time, f32::INFINITY]];
            let bounds = kinds[random.usize(..kinds.len())];
            let farthest = if distribution == AftDistribution::Extreme { 3.0 } else { 12.0 };
            let margin = time.ln() - scale * (farthest - (12.0 + farthest) * random.f32());

            let loss = |margin| aft_loss(distribution, scale.into(), bounds.map(f64::from), margin);
            let [value, slope, curvature] = differences(loss, margin.into());
            let (pair, ours) = aft(distribution, scale, bounds, margin);
            assert!(
                is_close(ours, value.min(-(1e-12_f64).ln()), 1e-5)
                    && is_close(pair.gradient, slope.clamp(-15.0, 15.0), 3e-5)
                    && is_close(pair.hessian, curvature.min(15.0), 1e-3),
                "{distribution} {scale} {bounds:?} {margin}: {ours} {pair:?}, not {value} {slope} {curvature}"
            );
        }
    }
}

#[test]
fn aft_pulls_towards_the_bounds_from_any_distance() {
    let times = [0.0, 1e-45, 1e-20, 1.0, 1.0000001, 1e20, f32::MAX, f32::INFINITY];
    let intervals = times.into_iter().flat_map(|lower| times.map(|upper| [lower, upper]));
    for [lower, upper] in
        intervals.filter(|&[low, high]| low <= high && high > 0.0 && low.is_finite())
    {
        for distribution in DISTRIBUTIONS {
            for (scale, margin) in [1e-6, 1.0, 1e3]
                .into_iter()
                .flat_map(|scale| [-1e30, -1e4, 0.0, 1e4, 1e30].map(|margin| (scale, margin)))
            {
                let (pair, loss) = aft(distribution, scale, [lower, upper], margin);
                let case =
                    format!("{distribution} {scale} {lower} {upper} {margin}: {pair:?} {loss}");
                assert!(
                    loss.is_finite() && pair.gradient.is_finite() && pair.hessian > 0.0,
                    "{case}"
                );
                assert!(margin >= lower.ln() - 1.0 || pair.gradient < 0.0, "{case}");
                assert!(margin <= upper.ln() + 1e3 || pair.gradient > 0.0, "{case}");
            }
        }
    }
}

#[test]
fn cox_matches_breslows_weighted_likelihood() {
    let (mut random, rows) = (Rng::with_seed(1), 60);
    let labels: Vec<_> = (0..rows).map(|_| random.i32(-6..9) as f32).collect();
    let weights: Vec<_> = (0..rows).map(|_| random.i32(0..8) as f32 / 4.0).collect();
    let targets = Targets { rows, labels: &labels, weights: Some(&weights), ..Targets::default() };
    let params = Params { objective: Objective::Cox, ..Params::default() };
    let events = || (0..rows).filter(|&row| labels[row] > 0.0 && weights[row] > 0.0);
    // Hazards beyond `f32` are no obstacle.
    for offset in [0.0, 150.0] {
        let margins: Vec<_> = (0..rows).map(|_| offset + 4.0 * random.f32()).collect();
        let (pairs, ours) = differentiate(&params, &margins, &targets);
        for (moved, pair) in pairs.into_iter().enumerate() {
            let loss = |at: f64| {
                let margin = |row: usize| if row == moved { at } else { margins[row].into() };
                let of_event = |event: usize| {
                    let at_risk = (0..rows).filter(|&row| labels[row].abs() >= labels[event]);
                    let odds = at_risk
                        .map(|row| f64::from(weights[row]) * (margin(row) - margin(event)).exp());
                    f64::from(weights[event]) * odds.sum::<f64>().ln()
                };
                events().map(of_event).sum()
            };
            let [value, slope, curvature] = differences(loss, margins[moved].into());
            assert!(is_close(
                ours,
                value / events().map(|row| f64::from(weights[row])).sum::<f64>(),
                1e-6
            ));
            assert!(
                is_close(pair.gradient, slope, 1e-5) && is_close(pair.hessian, curvature, 1e-5)
            );
        }
    }
}
