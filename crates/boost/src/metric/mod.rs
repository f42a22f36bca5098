//! Scores of a model on labelled rows. None depends on the order of the rows or the threads.

mod auc;
mod likelihood;
mod mean;

use std::fmt::{self, Display};
use std::str::FromStr;

use tensorwood_base::{Cpu, Error, Result, bail, ensure, error, suggestion};
use tensorwood_expr::math;

use self::auc::Curve;
use crate::objective::link::Link;
use crate::objective::{is_amount, is_share, softmax};
use crate::{Objective, Targets};

/// A score, under XGBoost's name for it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Metric {
    /// `rmse`: root mean squared error.
    Rmse,
    /// `rmsle`: the same, of ln(1 + value).
    Rmsle,
    /// `mae`: mean absolute error.
    Mae,
    /// `mape`: mean absolute error as a share of the label.
    Mape,
    /// `mphe`: mean pseudo-Huber error with this slope, which [`Params::metrics`](crate::Params::metrics)
    /// takes from `huber_slope`.
    Mphe(f32),
    /// `logloss`: mean negative log-likelihood of two classes.
    LogLoss,
    /// `error@t`: the share of wrong classes, if predictions above `t` mean 1. Plain `error` is 0.5.
    Error(f32),
    /// `merror`: the share of rows whose likeliest class is wrong.
    MError,
    /// `mlogloss`: mean negative log-likelihood of several classes.
    MLogLoss,
    /// `auc`: area under the ROC curve.
    Auc,
    /// `aucpr`: area under the precision-recall curve.
    AucPr,
    /// `poisson-nloglik`: mean negative log-likelihood of counts.
    PoissonLoss,
    /// `gamma-nloglik`: mean negative log-likelihood of amounts, under a gamma law of shape 1.
    GammaLoss,
    /// `gamma-deviance`: mean deviance under a gamma law.
    GammaDeviance,
    /// `tweedie-nloglik@p`: mean Tweedie loss with this variance power, from 1 to 2.
    TweedieLoss(f32),
}

const NAMED: [(&str, Metric); 15] = [
    ("rmse", Metric::Rmse),
    ("rmsle", Metric::Rmsle),
    ("mae", Metric::Mae),
    ("mape", Metric::Mape),
    ("mphe", Metric::Mphe(1.0)),
    ("logloss", Metric::LogLoss),
    ("error", Metric::Error(0.5)),
    ("merror", Metric::MError),
    ("mlogloss", Metric::MLogLoss),
    ("auc", Metric::Auc),
    ("aucpr", Metric::AucPr),
    ("poisson-nloglik", Metric::PoissonLoss),
    ("gamma-nloglik", Metric::GammaLoss),
    ("gamma-deviance", Metric::GammaDeviance),
    ("tweedie-nloglik@1.5", Metric::TweedieLoss(1.5)),
];

const NOT_BUILT: [&str; 9] = [
    "pre",
    "ndcg",
    "map",
    "ams",
    "cox-nloglik",
    "aft-nloglik",
    "interval-regression-accuracy",
    "quantile",
    "expectile",
];

impl Metric {
    /// Whether a better model scores higher.
    pub fn higher_is_better(&self) -> bool {
        matches!(self, Self::Auc | Self::AucPr)
    }

    /// Scores the predictions that `objective` makes of output-major `margins`. The score of no
    /// rows is NaN, and so, with a warning, is an area under a curve that lacks a class.
    ///
    /// # Errors
    ///
    /// If the metric does not suit the objective or the labels, or the call is interrupted.
    pub fn evaluate(
        &self,
        cpu: Cpu,
        objective: Objective,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<f64> {
        self.check_suits(objective)?;
        if targets.rows == 0 {
            return Ok(f64::NAN);
        }
        self.check_labels(objective, margins.len() / targets.rows, targets)?;
        // The logarithm of a raw margin would mean nothing.
        let link = match (objective, self) {
            (Objective::BinaryLogitRaw, Self::LogLoss) => Link::Logit,
            _ => objective.link(),
        };
        let rows = Scored { cpu, margins, targets, link };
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
            Self::Mphe(slope) => rows.mean(move |p, y| {
                // slope² (√(1 + x²) − 1), in a form that does not cancel.
                square(miss(p, y)) / ((1.0 + square(miss(p, y) / f64::from(slope))).sqrt() + 1.0)
            }),
            Self::LogLoss => rows.mean(
                #[inline(always)]
                |p, y| f64::from(y * surprise(p) + (1.0 - y) * surprise(1.0 - p)),
            ),
            Self::Error(threshold) => {
                rows.mean(move |p, y| f64::from(if p > threshold { 1.0 - y } else { y }))
            }
            Self::MError => rows.class_error(),
            Self::MLogLoss => rows.class_log_loss(),
            Self::Auc => rows.area(Curve::Roc, objective.is_multiclass()),
            Self::AucPr => rows.area(Curve::PrecisionRecall, objective.is_multiclass()),
            Self::PoissonLoss => rows.mean(likelihood::poisson),
            Self::GammaLoss => rows.mean(likelihood::gamma),
            Self::GammaDeviance => rows.mean(likelihood::gamma_deviance),
            Self::TweedieLoss(power) => rows.mean(
                #[inline(always)]
                move |p, y| likelihood::tweedie(power, p, y),
            ),
        }
    }

    pub(crate) fn check_suits(&self, objective: Objective) -> Result<()> {
        let fix = match (self, objective.is_multiclass()) {
            (Self::Auc | Self::AucPr, _) | (Self::MError | Self::MLogLoss, true) => return Ok(()),
            (Self::MError | Self::MLogLoss, false) => "`logloss` or `error` for two classes",
            (_, true) => "`mlogloss`, `merror`, `auc` or `aucpr`",
            (_, false) => return Ok(()),
        };
        bail!("metric `{self}` does not suit objective `{objective}`; use {fix}")
    }

    fn check_labels(
        &self,
        objective: Objective,
        outputs: usize,
        targets: &Targets<'_>,
    ) -> Result<()> {
        let (needed, given) =
            (if objective.is_multiclass() { 1 } else { outputs }, targets.runs().len());
        ensure!(given > 0, "metric `{self}` needs labels, but the data has none");
        ensure!(given == needed, "the model needs {needed} labels a row, but the data has {given}");
        if objective.is_multiclass() {
            return softmax::check_classes(outputs, targets);
        }
        let (invalid, wanted) = match self {
            Self::LogLoss | Self::Error(_) | Self::Auc | Self::AucPr => {
                (targets.find_invalid(is_share), "from 0 to 1")
            }
            Self::PoissonLoss | Self::GammaLoss | Self::GammaDeviance | Self::TweedieLoss(_) => {
                (targets.find_invalid(is_amount), "from 0 up")
            }
            _ => return Ok(()),
        };
        let Some((row, label)) = invalid else { return Ok(()) };
        bail!("metric `{self}` needs labels {wanted}, but row {row} has {label}; recode the labels")
    }
}

/// Rows whose labels suit their margins.
struct Scored<'a> {
    cpu: Cpu,
    margins: &'a [f32],
    targets: &'a Targets<'a>,
    link: Link,
}

/// −ln p, kept finite.
#[inline(always)]
fn surprise(probability: f32) -> f32 {
    -math::ln(math::max(probability, 1e-16))
}

impl Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, NAMED.iter().find(|(_, metric)| metric == self)) {
            (_, Some((name, _))) => f.write_str(name),
            (Self::Error(threshold), None) => write!(f, "error@{threshold}"),
            (Self::TweedieLoss(power), None) => write!(f, "tweedie-nloglik@{power}"),
            (_, None) => f.write_str("mphe"),
        }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((_, metric)) = NAMED.into_iter().find(|(name, _)| *name == text) {
            return Ok(metric);
        }
        if let Some(threshold) = text.strip_prefix("error@") {
            let threshold = threshold.parse().ok().filter(|t: &f32| t.is_finite());
            return threshold.map(Self::Error).ok_or_else(|| {
                error!("metric `{text}` needs a number after `@`, as in `error@0.7`")
            });
        }
        if let Some(rest) = text.strip_prefix("tweedie-nloglik") {
            let power = rest.strip_prefix('@').and_then(|power| power.parse().ok());
            return power
                .filter(|p: &f32| (1.0..=2.0).contains(p))
                .map(Self::TweedieLoss)
                .ok_or_else(|| {
                    error!("metric `{text}` needs a power from 1 to 2, as in `tweedie-nloglik@1.5`")
                });
        }
        let names = NAMED.map(|(name, _)| name);
        let stem = text.split('@').next().unwrap_or(text).trim_end_matches('-');
        ensure!(
            !NOT_BUILT.contains(&stem),
            "metric `{text}` is not supported yet; there are {}",
            names.join(", ")
        );
        match suggestion(text, names).as_str() {
            "" => bail!("there is no metric `{text}`; there are {}", names.join(", ")),
            hint => bail!("there is no metric `{text}`{hint}"),
        }
    }
}
