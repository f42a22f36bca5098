//! Metrics that average a loss over rows.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::{Result, dispatch};
use tensorwood_expr::math;

use super::{Scored, surprise};
use crate::objective::link::Link;
use crate::objective::softmax::Softmax;
use crate::sum::{TILE, weighted_sum};

impl Scored<'_> {
    /// The weighted mean of `loss(prediction, label)` over rows and outputs.
    pub(super) fn mean(&self, loss: impl Fn(f32, f32) -> f64 + Copy + Sync) -> Result<f64> {
        self.mean_by_output(|_| loss)
    }

    /// The same, with each output's loss tilted towards its level.
    pub(super) fn mean_at_levels(
        &self,
        levels: &[f32],
        loss: impl Fn(f32, f32) -> f64 + Copy + Sync,
    ) -> Result<f64> {
        self.mean_by_output(|output| {
            let level = levels[output / self.targets.runs().len()];
            move |p, y| loss(p, y) * f64::from(if p < y { level } else { 1.0 - level })
        })
    }

    fn mean_by_output<L>(&self, loss_of: impl Fn(usize) -> L) -> Result<f64>
    where
        L: Fn(f32, f32) -> f64 + Copy + Sync,
    {
        let (level, rows) = (self.cpu.level(), self.targets.rows);
        let outputs = self.margins.len() / rows;
        // Margins that stand alone become predictions a tile at a time, while they are in cache.
        let (margins, link) = if self.link.joins(outputs) {
            (self.predictions(), Link::Identity)
        } else {
            (self.margins.into(), self.link)
        };
        let mut total = 0.0;
        for (output, (margins, labels)) in
            zip(margins.chunks(rows), self.targets.runs().cycle()).enumerate()
        {
            let loss = loss_of(output);
            total += self.mean_of_terms(2, |at, terms| {
                let mut predictions = [0.0; TILE];
                let predictions = &mut predictions[..at.len()];
                predictions.copy_from_slice(&margins[at.clone()]);
                link.invert(level, predictions, 1);
                let labels = &labels[at];
                dispatch!(level, _simd => fill(terms, predictions, labels, loss));
            })?;
        }
        Ok(total / outputs as f64)
    }

    pub(super) fn class_error(&self) -> Result<f64> {
        let classes = self.margins.chunks(self.targets.rows);
        self.mean_of_terms(classes.len().div_ceil(4), |at, terms| {
            dispatch!(self.cpu.level(), _simd => {
                let (mut greatest, mut likeliest) = ([f32::NEG_INFINITY; TILE], [0.0; TILE]);
                for (class, margins) in classes.clone().enumerate() {
                    let best = zip(&mut greatest, &mut likeliest);
                    for ((greatest, likeliest), &margin) in zip(best, &margins[at.clone()]) {
                        *likeliest = if margin > *greatest { class as f32 } else { *likeliest };
                        *greatest = math::max(*greatest, margin);
                    }
                }
                for (term, (class, label)) in zip(terms, zip(&likeliest, &self.targets.labels[at])) {
                    *term = f64::from(class != label);
                }
            });
        })
    }

    pub(super) fn class_log_loss(&self) -> Result<f64> {
        self.mean_of_terms(self.margins.len() / self.targets.rows, |at, terms| {
            dispatch!(self.cpu.level(), _simd => {
                let softmax = Softmax::new(self.margins, self.targets.rows, at.clone());
                let mut chances = [0.0; TILE];
                for (row, (chance, &label)) in zip(&mut chances, &self.targets.labels[at]).enumerate() {
                    *chance = softmax.of(row, label as u32);
                }
                for (term, &chance) in zip(terms, &chances) {
                    *term = surprise(chance).into();
                }
            });
        })
    }

    pub(super) fn mean_of_terms(
        &self,
        nanoseconds: usize,
        terms: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<f64> {
        let sum = weighted_sum(
            self.cpu,
            self.targets.group,
            self.targets.rows,
            self.targets.weights,
            nanoseconds,
            terms,
        )?;
        Ok(sum / self.targets.total_weight(self.cpu)?)
    }
}

#[inline(always)]
fn fill(terms: &mut [f64], predictions: &[f32], labels: &[f32], loss: impl Fn(f32, f32) -> f64) {
    for (term, (&prediction, &label)) in zip(terms, zip(predictions, labels)) {
        *term = loss(prediction, label);
    }
}
