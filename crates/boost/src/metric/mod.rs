//! Scores of a model on labelled rows. None depends on the order of the rows or the threads.

mod auc;
mod likelihood;
mod mean;
mod names;
mod ranked;
mod ranking;
mod significance;
mod survival;

use std::borrow::Cow;

use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_expr::math;

use self::auc::Curve;
pub use self::names::{Cutoff, Metric};
use crate::objective::link::Link;
use crate::targets::Domain;
use crate::{Objective, Params, Targets};

impl Metric {
    /// Whether a better model scores higher.
    pub fn higher_is_better(&self) -> bool {
        use Metric::*;

        matches!(self, Auc | AucPr | Ams(_) | Precision(_) | Ndcg(_) | Map(_) | IntervalAccuracy)
    }

    /// Scores the predictions that the objective makes of output-major `margins`. The score of no
    /// rows is NaN, and so, with a warning, is an area under a curve that lacks a class.
    ///
    /// # Errors
    ///
    /// If the metric does not suit the objective or the labels, or the call is interrupted.
    pub fn evaluate(
        &self,
        cpu: Cpu,
        params: &Params,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<f64> {
        let objective = params.objective;
        self.check_suits(objective)?;
        if targets.rows == 0 {
            return Ok(f64::NAN);
        }
        if objective == Objective::Custom {
            return params.own_loss()?.score(self, cpu, params, margins, targets);
        }
        self.check_labels(params, margins.len() / targets.rows, targets)?;
        // The logarithm of a raw margin would mean nothing.
        let link = match (objective, self) {
            (Objective::BinaryLogitRaw, Self::LogLoss) => Link::Logit,
            _ => objective.link(),
        };
        let rows = Scored { cpu, params, margins, targets, link };
        let miss = |prediction: f32, label: f32| f64::from(prediction) - f64::from(label);
        let square = |x: f64| x * x;
        match *self {
            Self::Rmse => rows.mean(|p, y| square(miss(p, y))).map(f64::sqrt),
            Self::Rmsle => rows
                .mean(
                    #[inline(always)]
                    |p, y| square(miss(math::ln_1p(p), math::ln_1p(y))),
                )
                .map(f64::sqrt),
            Self::Mae => rows.mean(|p, y| miss(p, y).abs()),
            Self::Mape => rows.mean(|p, y| (miss(p, y) / f64::from(y)).abs()),
            Self::Mphe => rows.mean(|p, y| {
                // slope² (√(1 + x²) − 1), in a form that does not cancel.
                square(miss(p, y))
                    / ((1.0 + square(miss(p, y) / f64::from(params.huber_slope))).sqrt() + 1.0)
            }),
            Self::Quantile => rows.mean_at_levels(&params.quantile_alpha, |p, y| miss(p, y).abs()),
            Self::Expectile => {
                rows.mean_at_levels(&params.expectile_alpha, |p, y| square(miss(p, y)))
            }
            Self::LogLoss => rows.mean(
                #[inline(always)]
                |p, y| f64::from(y * surprise(p) + (1.0 - y) * surprise(1.0 - p)),
            ),
            Self::Error(threshold) => {
                rows.mean(move |p, y| f64::from(if p > threshold { 1.0 - y } else { y }))
            }
            Self::MError => rows.class_error(),
            Self::MLogLoss => rows.class_log_loss(),
            Self::Auc => rows.area(Curve::Roc),
            Self::AucPr => rows.area(Curve::PrecisionRecall),
            Self::Ams(share) => rows.significance(share),
            Self::Precision(cutoff) => rows.precision(cutoff),
            Self::Ndcg(cutoff) => rows.ndcg(cutoff),
            Self::Map(cutoff) => rows.average_precision(cutoff),
            Self::PoissonLoss => rows.mean(likelihood::poisson),
            Self::GammaLoss => rows.mean(likelihood::gamma),
            Self::GammaDeviance => rows.mean(likelihood::gamma_deviance),
            Self::TweedieLoss(power) => rows.mean(
                #[inline(always)]
                move |p, y| likelihood::tweedie(power, p, y),
            ),
            Self::CoxLoss => rows.cox_loss(),
            Self::AftLoss => rows.aft_loss(),
            Self::IntervalAccuracy => rows.interval_accuracy(),
            Self::Loss => unreachable!("it suits only a user's loss, which scores itself"),
        }
    }

    pub(crate) fn check_suits(&self, objective: Objective) -> Result<()> {
        let fix = match (self, objective.is_multiclass()) {
            _ if objective == Objective::Custom => return Ok(()),
            (Self::Loss, _) => "another, or a `Loss` as the objective",
            (Self::Auc | Self::AucPr, _) | (Self::MError | Self::MLogLoss, true) => return Ok(()),
            (Self::MError | Self::MLogLoss, false) => "`logloss` or `error` for two classes",
            (_, true) => "`mlogloss`, `merror`, `auc` or `aucpr`",
            (_, false) => return Ok(()),
        };
        bail!("metric `{self}` does not suit objective `{objective}`; use {fix}")
    }

    fn check_labels(&self, params: &Params, outputs: usize, targets: &Targets<'_>) -> Result<()> {
        use Metric::*;

        let is_by_query = matches!(self, Auc | AucPr) && targets.group_starts.is_some();
        let domain = match self {
            _ if params.objective.is_multiclass() => Domain::Classes(outputs),
            Auc if is_by_query => Domain::Any,
            LogLoss | Error(_) | Auc | AucPr | Ams(_) => Domain::Share,
            Rmsle => Domain::AboveMinusOne,
            PoissonLoss | GammaLoss | GammaDeviance | TweedieLoss(_) => Domain::Amount,
            Precision(_) | Map(_) => Domain::Binary,
            Ndcg(_) => Domain::of_gains(params.ndcg_exp_gain),
            AftLoss | IntervalAccuracy => Domain::Interval,
            Rmse | Mae | Mape | Mphe | Quantile | Expectile | MError | MLogLoss | CoxLoss
            | Loss => Domain::Any,
        };
        domain.check(format_args!("metric `{self}`"), targets)?;

        let takes_one = matches!(
            self,
            Ams(_) | Precision(_) | Ndcg(_) | Map(_) | CoxLoss | AftLoss | IntervalAccuracy
        );
        ensure!(
            outputs == 1 || !(takes_one || is_by_query),
            "metric `{self}` takes one output here, but the model has {outputs}"
        );
        let (given, needed) = (targets.runs().len(), params.objective.labels_per_row(outputs));
        let levels = match self {
            AftLoss | IntervalAccuracy => return Ok(()),
            Quantile => params.quantile_alpha.len(),
            Expectile => params.expectile_alpha.len(),
            _ => {
                ensure!(
                    given == needed,
                    "the model needs {needed} labels a row, but the data has {given}"
                );
                return Ok(());
            }
        };
        ensure!(
            levels * given == outputs,
            "metric `{self}` needs `{self}_alpha` to have a level for each output of a target, but \
             it has {levels} for {outputs} outputs and {given} targets"
        );
        Ok(())
    }
}

/// Rows whose labels suit their margins.
struct Scored<'a> {
    cpu: Cpu,
    params: &'a Params,
    margins: &'a [f32],
    targets: &'a Targets<'a>,
    link: Link,
}

impl Scored<'_> {
    /// A run of rows for each output.
    fn predictions(&self) -> Cow<'_, [f32]> {
        self.link.predictions(self.cpu.level(), self.margins, self.targets.rows)
    }
}

/// −ln p, kept finite.
#[inline(always)]
fn surprise(probability: f32) -> f32 {
    -math::ln(math::max(probability, 1e-16))
}
