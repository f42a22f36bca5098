//! Metrics for times that may be censored. They read margins, as logarithms of hazards or times.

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
                *term = events * math::ln(hazard);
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
