//! Accelerated failure time: the logarithm of a time is the margin plus noise.
//!
//! The likelihood of an interval is a difference of two probabilities, which cancels when the
//! interval is narrow and underflows when it is far out. Each distribution is therefore written in
//! a form that does neither, and that has an exact time as its limit.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_expr::math;

use super::elementwise::LEAST_HESSIAN;
use crate::sum::TILE;
use crate::{AftDistribution, GradientPair, Params, Targets};

/// XGBoost's limit on the size of both derivatives.
const GREATEST_DERIVATIVE: f32 = 15.0;
/// −ln 10⁻¹², XGBoost's limit on a row's loss.
const GREATEST_LOSS: f32 = 27.631_021;
/// Stands for infinity in standard units, and has a finite square.
const FAR: f32 = 1e9;
const LN_SQRT_TAU: f32 = 0.918_938_5;

/// The noise that a row's bounds allow, in standard units.
#[derive(Clone, Copy)]
struct Interval {
    low: f32,
    high: f32,
    /// Their difference, free of cancellation. It is 0 for an exact time.
    width: f32,
    /// −ln of the width, or for an exact time, of the width per unit of time.
    narrowness: f32,
}

/// −ln likelihood, and its derivatives as the margin rises by one standard unit.
struct Loss {
    value: f32,
    slope: f32,
    curvature: f32,
}

pub(super) fn gradients(
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    out: &mut [GradientPair],
) -> Result<()> {
    let inverse = 1.0 / params.aft_loss_distribution_scale;
    let blocks = out.chunks_mut(4 * TILE).enumerate();
    cpu.for_work(4 * margins.len()).for_each(blocks, |(block, out)| {
        for (start, out) in zip((4 * TILE * block..).step_by(TILE), out.chunks_mut(TILE)) {
            let rows = Rows::new(params, margins, targets, start..start + out.len());
            rows.map(
                cpu.level(),
                out,
                #[inline(always)]
                move |loss, weight| {
                    let gradient =
                        (loss.slope * inverse).clamp(-GREATEST_DERIVATIVE, GREATEST_DERIVATIVE);
                    let hessian = (loss.curvature * inverse * inverse)
                        .clamp(LEAST_HESSIAN, GREATEST_DERIVATIVE);
                    // The bounds of a row that does not count were not checked.
                    let weigh =
                        |derivative: f32| if weight == 0.0 { 0.0 } else { derivative * weight };
                    GradientPair { gradient: weigh(gradient), hessian: weigh(hessian) }
                },
            );
        }
    })
}

/// At most a tile of rows.
pub(crate) struct Rows<'a> {
    params: &'a Params,
    margins: &'a [f32],
    bounds: [&'a [f32]; 2],
    weights: &'a [f32],
}

impl<'a> Rows<'a> {
    /// `targets` must have bounds.
    pub fn new(
        params: &'a Params,
        margins: &'a [f32],
        targets: &Targets<'a>,
        at: Range<usize>,
    ) -> Self {
        let bounds = targets.bounds.unwrap_or_default().map(|bounds| &bounds[at.clone()]);
        Self { params, margins: &margins[at.clone()], bounds, weights: targets.tile_weights(at) }
    }

    /// Each row's −ln likelihood.
    pub fn losses(&self, level: Level, out: &mut [f64]) {
        // Widening them in the same loop would halve its vectors.
        let mut losses = [0.0; TILE];
        self.map(
            level,
            &mut losses,
            #[inline(always)]
            |loss, _| math::min(loss.value, GREATEST_LOSS),
        );
        zip(out, losses).for_each(|(out, loss)| *out = loss.into());
    }

    /// Gives `keep` each row's loss and weight. What it does not read is never computed.
    fn map<T>(&self, level: Level, out: &mut [T], keep: impl Fn(Loss, f32) -> T + Copy) {
        let scale = self.params.aft_loss_distribution_scale;
        macro_rules! under {
            ($distribution:ident) => {
                dispatch!(level, _simd => self.fill(out, scale, #[inline(always)] move |interval, weight| {
                    keep($distribution(interval), weight)
                }))
            };
        }
        match self.params.aft_loss_distribution {
            AftDistribution::Normal => under!(normal),
            AftDistribution::Logistic => under!(logistic),
            AftDistribution::Extreme => under!(extreme),
        }
    }

    #[inline(always)]
    fn fill<T>(&self, out: &mut [T], scale: f32, of_row: impl Fn(Interval, f32) -> T) {
        let rows = zip(zip(self.margins, self.weights), zip(self.bounds[0], self.bounds[1]));
        for (out, ((&margin, &weight), (&lower, &upper))) in zip(out, rows) {
            *out = of_row(Interval::new(margin, [lower, upper], scale), weight);
        }
    }
}

impl Interval {
    #[inline(always)]
    fn new(margin: f32, [lower, upper]: [f32; 2], scale: f32) -> Self {
        let (lower, inverse) = (if lower > 0.0 { lower } else { 0.0 }, 1.0 / scale);
        let (log_lower, log_upper) = (math::ln(lower), math::ln(upper));
        let (low, high) = ((log_lower - margin) * inverse, (log_upper - margin) * inverse);
        // Between close bounds, ln(upper / lower) = 2 atanh(s) keeps the digits that a difference loses.
        let s = (upper - lower) / (upper + lower);
        let close = s * (2.0 + s * s * (2.0 / 3.0 + s * s * (2.0 / 5.0 + s * s * (2.0 / 7.0))));
        let width = if s < 0.15 { close } else { log_upper - log_lower };
        let width = math::min(width * inverse, FAR);
        let narrowness = if width == 0.0 { log_lower + math::ln(scale) } else { -math::ln(width) };
        Self { low: low.clamp(-FAR, FAR), high: high.clamp(-FAR, FAR), width, narrowness }
    }
}

/// The derivatives are the mean and the variance of a truncated normal distribution.
#[inline(always)]
fn normal(Interval { low, high, width, narrowness }: Interval) -> Loss {
    // By symmetry, the middle is not negative.
    let (near, far, sign) = if low + high < 0.0 { (-high, -low, 1.0) } else { (low, high, -1.0) };
    let middle = 0.5 * (near + far);

    // In a tail, densities and probabilities are in units of the density at the near end.
    let is_in_tail = near >= 0.0;
    let surprise = 0.5 * near * near + LN_SQRT_TAU;
    let (density, decay) = (decayed(surprise), decayed(width * middle));
    let (inner, outer) = (mills_ratio(near.abs()), decay * mills_ratio(far));
    let mass = if is_in_tail { inner - outer } else { 1.0 - density * (inner + outer) };
    let at_near = if is_in_tail { 1.0 } else { density } / mass;
    let at_far = at_near * decay;
    let mean = at_near - at_far;
    let curvature = at_near * (mean - near) + at_far * (far - mean);

    if width * (1.0 + middle) < 0.3 {
        let variance = width * width * (1.0 / 12.0);
        let square = middle * middle;
        Loss {
            value: 0.5 * (square - variance * (square - 1.0)) + LN_SQRT_TAU + narrowness,
            slope: sign * middle * (1.0 - variance),
            curvature: 1.0 - variance,
        }
    } else {
        Loss {
            value: if is_in_tail { surprise } else { 0.0 } - math::ln(mass),
            slope: sign * mean,
            // Far out, the variance is below 1 / near², and less than the error in computing it.
            curvature: if near > 30.0 { 1.0 } else { curvature },
        }
    }
}

/// The standard normal's upper tail over its density, for `z` from 0 up, within 3·10⁻⁷.
#[inline(always)]
fn mills_ratio(z: f32) -> f32 {
    /// A least-squares fit at Chebyshev nodes, from the highest power down.
    const SERIES: [f32; 10] = [
        0.000_392_889_2,
        0.000_323_453_86,
        -0.003_916_737,
        -0.008_712_057,
        0.018_828_224,
        0.151_387_7,
        0.467_553_65,
        0.970_410_1,
        1.523_770_3,
        1.893_219,
    ];
    let inverse = 1.0 / (4.0 + z);
    let x = (4.0 - z) * inverse;
    let mut sum = SERIES[0];
    for coefficient in &SERIES[1..] {
        sum = sum * x + coefficient;
    }
    sum * inverse
}

/// The probability is the product of F(high), 1 − F(low) and 1 − e^−width.
#[inline(always)]
fn logistic(Interval { low, high, width, narrowness }: Interval) -> Loss {
    let ([below_low, above_low], [below_high, above_high]) = (tails(low), tails(high));
    Loss {
        value: math::softplus(low) + math::softplus(-high) + narrowness
            - math::ln(mean_decay(width)),
        slope: above_high - below_low,
        curvature: below_low * above_low + below_high * above_high,
    }
}

/// The logistic distribution's probabilities below and above `z`.
#[inline(always)]
fn tails(z: f32) -> [f32; 2] {
    let odds = decayed(z.abs());
    let greater = 1.0 / (1.0 + odds);
    if z < 0.0 { [odds * greater, greater] } else { [greater, odds * greater] }
}

/// The probability is the product of e^−before and 1 − e^−during, where those are the cumulative
/// hazards before the interval and during it.
#[inline(always)]
fn extreme(Interval { low, high, width, narrowness }: Interval) -> Loss {
    let high = math::min(high, 40.0);
    let (before, share) = (decayed(-math::min(low, 40.0)), mean_decay(width));
    let during = decayed(-high) * width * share;
    let survival = mean_decay(during);
    // during / (e^during − 1)
    let ratio = decayed(during) / survival;
    let excess =
        if during < 0.05 { during * (0.5 + during * (1.0 / 12.0)) } else { ratio + during - 1.0 };
    let log_during = high + math::ln(share) - narrowness;
    Loss {
        value: before - if during > 20.0 { 0.0 } else { log_during + math::ln(survival) },
        slope: ratio - before,
        curvature: before + ratio * excess,
    }
}

/// e⁻ˣ, but zero before it gets so small that products of it would be subnormal, which is slow.
#[inline(always)]
fn decayed(x: f32) -> f32 {
    let power = math::exp(-math::min(x, 40.0));
    if x > 40.0 { 0.0 } else { power }
}

/// (1 − e⁻ˣ) / x, the mean of e⁻ᵗ from 0 to x.
#[inline(always)]
fn mean_decay(x: f32) -> f32 {
    let high = 1.0 / 24.0 - x * (1.0 / 120.0 - x * (1.0 / 720.0));
    let series = 1.0 - x * (0.5 - x * (1.0 / 6.0 - x * high));
    let direct = (1.0 - decayed(x)) / x;
    if x < 0.25 { series } else { direct }
}
