//! The prediction that a model makes before its first tree.

use std::iter::zip;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_collective::Group;
use tensorwood_expr::math;

use super::Objective;
use super::elementwise::residual_scale;
use super::link::{Link, margin_of_gap};
use crate::sum::{sum_of, weighted_sum};
use crate::{GradientPair, Params, Round, Targets};

/// How far a probability is kept from 0 and 1, and a mean count from 0, so that its logarithm is finite.
const CLEARANCE: f32 = 1e-6;

/// Reweighted means approach the pseudo-Huber optimum at every step, and start near it.
const HUBER_STEPS: usize = 8;

impl Objective {
    /// The `base_score` of each output: the parameter if it is set, or else an estimate.
    /// It is 0.5 without labels, under `survival:aft` or with `boost_from_average` off.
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
        match self {
            Self::Softmax | Self::Softprob => centred_log_shares(cpu, outputs, targets),
            Self::Quantile => targets.quantiles(cpu, targets.labels, &params.quantile_alpha),
            Self::Expectile => expectiles(cpu, &params.expectile_alpha, targets),
            Self::Aft => Ok(vec![0.5]),
            Self::Custom => params.own_loss()?.intercept(cpu, targets),
            // Their losses do not change if all margins move together.
            Self::Cox => Ok(vec![1.0]),
            _ if self.is_ranking() => Ok(vec![0.0]),
            _ if self == Self::Hinge || (params.positive_weight() - 1.0).abs() > 1e-6 => {
                self.newton_step(cpu, params, targets)
            }
            _ => targets.runs().map(|labels| self.centre(cpu, params, targets, labels)).collect(),
        }
    }

    /// The constant that suits one target's labels.
    fn centre(
        self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets<'_>,
        labels: &[f32],
    ) -> Result<f32> {
        let mean = || targets.mean_of(cpu, labels, f64::from);
        // One step towards the least pseudo-Huber error, which never overshoots as Newton's can.
        let huber_step = |from: f64, slope: f32| {
            let square = f64::from(slope) * f64::from(slope);
            targets
                .reweighted_mean(cpu, labels, from, |above| 1.0 / (square + above * above).sqrt())
        };
        let centre = match self {
            Self::SquaredLogError => libm::expm1(targets.mean_of(
                cpu,
                labels,
                #[inline(always)]
                |label| math::ln_1p(label).into(),
            )?),
            Self::PseudoHuber => {
                let median = targets.quantiles(cpu, labels, &[0.5])?[0].into();
                (0..HUBER_STEPS).try_fold(median, |from, _| huber_step(from, params.huber_slope))?
            }
            Self::AbsoluteError => {
                let mean = mean()?;
                let scale = residual_scale(cpu, &vec![mean as f32; labels.len()], labels, targets)?;
                huber_step(mean, math::max(scale, f32::MIN_POSITIVE))?
            }
            _ => mean()?,
        } as f32;
        Ok(if centre == 0.0 && self.link() == Link::Log { CLEARANCE } else { centre })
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
                weighted_sum(cpu, targets.group, pairs.len(), None, 2, |at, terms| {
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
        let margin = |(output, &score): (usize, &f32)| {
            ensure!(score.is_finite(), "`base_score` must be finite, not {score}");
            match self.link() {
                Link::Gaps if output > 0 => Ok(margin_of_gap(score - base_score[output - 1])),
                Link::Identity | Link::Sign | Link::Sorted | Link::Gaps => Ok(score),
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
        base_score.iter().enumerate().map(margin).collect()
    }

    /// The inverse of [`base_margins`](Self::base_margins).
    pub(crate) fn base_score_of(self, level: Level, margins: &[f32]) -> Vec<f32> {
        let mut scores = margins.to_vec();
        if !matches!(self.link(), Link::Sign | Link::Sorted) {
            self.link().invert(level, &mut scores, margins.len());
        }
        scores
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

/// One Newton step from the mean for each level, kept in ascending order.
fn expectiles(cpu: Cpu, levels: &[f32], targets: &Targets<'_>) -> Result<Vec<f32>> {
    let (mean, mut last) = (targets.mean_of(cpu, targets.labels, f64::from)?, f32::MIN);
    let expectile = |&level: &f32| {
        let weight = |above: f64| f64::from(if above > 0.0 { level } else { 1.0 - level });
        last = last.max(targets.reweighted_mean(cpu, targets.labels, mean, weight)? as f32);
        Ok(last)
    };
    levels.iter().map(expectile).collect()
}

fn centred_log_shares(cpu: Cpu, classes: usize, targets: &Targets<'_>) -> Result<Vec<f32>> {
    let total = targets.total_weight(cpu)?;
    let mut members = vec![Vec::new(); classes];
    for (row, &label) in targets.labels.iter().enumerate() {
        if let Some(weights) = members.get_mut(label as usize) {
            weights.push(targets.weight(row));
        }
    }
    let log_share = |weights: &Vec<f32>| {
        Ok(math::ln((sum_of(cpu, targets.group, weights, None)? / total) as f32 + CLEARANCE))
    };
    let logs = members.iter().map(log_share).collect::<Result<Vec<_>>>()?;
    let mean = (sum_of(cpu, Group::alone(), &logs, None)? / classes as f64) as f32;
    Ok(logs.into_iter().map(|log| log - mean).collect())
}
