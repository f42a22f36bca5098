//! Metrics for times that may be censored. They read margins, as logarithms of hazards or times.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
use std::iter::zip;

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, dispatch};
use tensorwood_expr::math;

use super::Scored;
use crate::objective::aft::Rows;
use crate::sum::weighted_sum;
use crate::targets::risk::clipped;

impl Scored<'_> {
    pub(super) fn cox_loss(&self) -> Result<f64> {
        let Self { cpu, margins, targets, .. } = *self;
        let sets = targets.risk_sets()?;
        let (events, at_risk) = (&sets.events, sets.at_risk(cpu.level(), margins, targets));
        if events.len() == 1 {
            warn("`cox-nloglik` is NaN unless the data has an event, which is a positive label");
            return Ok(f64::NAN);
        }
        let of_all = weighted_sum(cpu, targets.group, events.len(), None, 2, |at, terms| {
            let stages = zip(&events[at.clone()], &at_risk[at]);
            dispatch!(cpu.level(), _simd => for (term, (events, &hazard)) in zip(terms, stages) {
                *term = events * ln(hazard);
            });
        })?;
        let own =
            weighted_sum(cpu, targets.group, targets.rows, targets.weights, 1, |at, terms| {
                for (term, (&label, &margin)) in
                    zip(terms, zip(&targets.labels[at.clone()], &margins[at]))
                {
                    *term = f64::from(f32::from(label > 0.0) * clipped(margin));
                }
            })?;
        Ok((of_all - own) / events.iter().sum::<f64>())
    }

    pub(super) fn aft_loss(&self) -> Result<f64> {
        self.mean_of_terms(5, |at, terms| {
            Rows::new(self.params, self.margins, self.targets, at).losses(self.cpu.level(), terms);
        })
    }

    pub(super) fn interval_accuracy(&self) -> Result<f64> {
        let [lower, upper] = self.targets.bounds.unwrap_or_default();
        self.mean_of_terms(2, |at, terms| {
            let rows = zip(&self.margins[at.clone()], zip(&lower[at.clone()], &upper[at]));
            dispatch!(self.cpu.level(), _simd => for (term, (&margin, (&lower, &upper))) in zip(terms, rows) {
                let time = math::exp(margin);
                *term = f64::from((lower <= time) & (time <= upper));
            });
        })
    }
}

/// The logarithm of a positive, normal number, to a few ulps. Unlike `libm`'s, it vectorises.
#[inline(always)]
fn ln(x: f64) -> f64 {
    // The mantissa is taken to between √½ and √2, where ln m = 2 artanh((m − 1) / (m + 1)).
    let exponent = (x.to_bits() as i64 - FRAC_1_SQRT_2.to_bits() as i64) >> 52;
    let mantissa = f64::from_bits((x.to_bits() as i64 - (exponent << 52)) as u64);
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let mut series = 0.0;
    for odd in [19.0, 17.0, 15.0, 13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0] {
        series = series * (ratio * ratio) + 2.0 / odd;
    }
    f64::from(exponent as i32) * LN_2 + ratio * series
}

#[cfg(test)]
mod tests {
    #[test]
    fn logarithms_agree_with_libm() {
        for x in (-4000..4000).map(|step| libm::exp(f64::from(step) * 0.0917)) {
            assert!((super::ln(x) - libm::log(x)).abs() <= 1e-15 * libm::log(x).abs(), "{x}");
        }
    }
}
