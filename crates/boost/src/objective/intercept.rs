//! The prediction that a model makes before its first tree.

use std::iter::zip;

use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_expr::math;

use super::Objective;
use super::link::Link;
use crate::sum::{sum_of, weighted_sum};
use crate::{GradientPair, Params, Round, Targets};

/// How far a probability is kept from 0 and 1, and a mean count from 0, so that its logarithm is finite.
const CLEARANCE: f32 = 1e-6;

impl Objective {
    /// The `base_score` of each output: the parameter if it is set, or else XGBoost's estimate.
    /// It is 0.5 without labels or with `boost_from_average` off.
    ///
    /// # Errors
    ///
    /// If the parameter has the wrong length, as [`outputs`](Self::outputs), or if the call is
    /// interrupted.
    pub fn estimate_base_score(
        self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets<'_>,
    ) -> Result<Vec<f32>> {
        let outputs = self.outputs(params, targets)?;
        if let Some(given) = &params.base_score {
            return broadcast(given, outputs);
        }
        if !params.boost_from_average || targets.labels.is_empty() {
            return Ok(vec![0.5; outputs]);
        }
        let total = targets.total_weight(cpu)?;
        if self.is_multiclass() {
            centred_log_shares(cpu, outputs, targets, total)
        } else if (params.scale_pos_weight - 1.0).abs() > 1e-6 {
            self.newton_step(cpu, params, targets)
        } else {
            let mean = |labels| {
                let mean = (sum_of(cpu, labels, targets.weights)? / total) as f32;
                Ok(if mean == 0.0 && self.link() == Link::Log { CLEARANCE } else { mean })
            };
            targets.runs().map(mean).collect()
        }
    }

    fn newton_step(self, cpu: Cpu, params: &Params, targets: &Targets<'_>) -> Result<Vec<f32>> {
        let mut pairs = vec![GradientPair::default(); targets.labels.len()];
        self.gradients(
            cpu,
            params,
            &vec![0.0; pairs.len()],
            targets,
            &mut Round::default(),
            &mut pairs,
        )?;
        let step = |pairs: &[GradientPair]| {
            let sum = |part: fn(&GradientPair) -> f32| {
                weighted_sum(cpu, pairs.len(), None, 2, |at, terms| {
                    zip(terms, &pairs[at]).for_each(|(term, pair)| *term = part(pair).into());
                })
            };
            Ok((-sum(|pair| pair.gradient)? / sum(|pair| pair.hessian)?.max(1e-6)) as f32)
        };
        let mut steps = pairs.chunks(targets.rows).map(step).collect::<Result<Vec<_>>>()?;
        let outputs = steps.len();
        self.transform(cpu.level(), &mut steps, outputs);
        Ok(steps)
    }

    /// The margins that stand for a `base_score`.
    ///
    /// # Errors
    ///
    /// If a score is not finite, or is not one that the objective could predict.
    pub fn base_margins(self, base_score: &[f32]) -> Result<Vec<f32>> {
        let margin = |&score: &f32| {
            ensure!(score.is_finite(), "`base_score` must be finite, not {score}");
            match self.link() {
                Link::Identity => Ok(score),
                Link::Logit => {
                    ensure!(
                        (0.0..=1.0).contains(&score),
                        "objective `{self}` needs a `base_score` from 0 to 1, not {score}"
                    );
                    Ok(-math::ln(1.0 / score.clamp(CLEARANCE, 1.0 - CLEARANCE) - 1.0))
                }
                Link::Log => {
                    ensure!(
                        score > 0.0,
                        "objective `{self}` needs a `base_score` above 0, not {score}"
                    );
                    Ok(math::ln(score))
                }
            }
        };
        base_score.iter().map(margin).collect()
    }
}

/// A score for each output, from as many or from one.
pub(crate) fn broadcast(base_score: &[f32], outputs: usize) -> Result<Vec<f32>> {
    match base_score {
        [score] => Ok(vec![*score; outputs]),
        scores if scores.len() == outputs => Ok(scores.to_vec()),
        scores => bail!(
            "`base_score` has {} values, but the model has {outputs} outputs; give one, or one for each",
            scores.len()
        ),
    }
}

fn centred_log_shares(
    cpu: Cpu,
    classes: usize,
    targets: &Targets<'_>,
    total: f64,
) -> Result<Vec<f32>> {
    let mut members = vec![Vec::new(); classes];
    for (row, &label) in targets.labels.iter().enumerate() {
        if let Some(weights) = members.get_mut(label as usize) {
            weights.push(targets.weights.map_or(1.0, |weights| weights[row]));
        }
    }
    let log_share =
        |weights: &Vec<f32>| Ok(math::ln((sum_of(cpu, weights, None)? / total) as f32 + CLEARANCE));
    let logs = members.iter().map(log_share).collect::<Result<Vec<_>>>()?;
    let mean = (sum_of(cpu, &logs, None)? / classes as f64) as f32;
    Ok(logs.into_iter().map(|log| log - mean).collect())
}
