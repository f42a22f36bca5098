//! The metrics, and XGBoost's names for them.

use std::fmt::{self, Display};
use std::str::FromStr;

use tensorwood_base::{Error, Result, bail, error, suggestion};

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
    /// `mphe`: mean pseudo-Huber error, with the slope `huber_slope`.
    Mphe,
    /// `quantile`: mean pinball loss over the levels in `quantile_alpha`.
    Quantile,
    /// `expectile`: mean asymmetric squared error over the levels in `expectile_alpha`.
    Expectile,
    /// `logloss`: mean negative log-likelihood of two classes.
    LogLoss,
    /// `error@t`: the share of wrong classes, if predictions above `t` mean 1. Plain `error` is 0.5.
    Error(f32),
    /// `merror`: the share of rows whose likeliest class is wrong.
    MError,
    /// `mlogloss`: mean negative log-likelihood of several classes.
    MLogLoss,
    /// `auc`: area under the ROC curve; with query groups, the share of pairs in order.
    Auc,
    /// `aucpr`: area under the precision-recall curve; with query groups, the mean of theirs.
    AucPr,
    /// `ams@r`: approximate median significance of the top share `r` of rows; for 0, of the best.
    Ams(f32),
    /// `pre@k`: the share of a query's first documents that are relevant.
    Precision(Cutoff),
    /// `ndcg@k`: normalised discounted cumulative gain.
    Ndcg(Cutoff),
    /// `map@k`: mean average precision.
    Map(Cutoff),
    /// `poisson-nloglik`: mean negative log-likelihood of counts.
    PoissonLoss,
    /// `gamma-nloglik`: mean negative log-likelihood of amounts, under a gamma law of shape 1.
    GammaLoss,
    /// `gamma-deviance`: mean deviance under a gamma law.
    GammaDeviance,
    /// `tweedie-nloglik@p`: mean Tweedie loss with this variance power, from 1 to 2.
    TweedieLoss(f32),
    /// `cox-nloglik`: negative log partial likelihood per event.
    CoxLoss,
    /// `aft-nloglik`: mean negative log-likelihood of the bounds, under `aft_loss_distribution`.
    AftLoss,
    /// `interval-regression-accuracy`: the share of predicted times that lie within their bounds.
    IntervalAccuracy,
    /// `loss`: the mean of a user's own [`Loss`](crate::Loss).
    Loss,
}

/// What may follow the name of a ranking metric, as in `ndcg@10-`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cutoff {
    /// How many of a query's first documents count. Unset, it is 32 as in XGBoost, except that the
    /// default metric under sampled pairs takes them all.
    pub top: Option<u32>,
    /// Whether a query with nothing relevant scores 0, rather than 1.
    pub is_strict: bool,
}

const UNCUT: Cutoff = Cutoff { top: None, is_strict: false };

/// Each kind of metric, with the argument that its bare name stands for, or else an example.
const KINDS: [(&str, Metric); 25] = [
    ("rmse", Metric::Rmse),
    ("rmsle", Metric::Rmsle),
    ("mae", Metric::Mae),
    ("mape", Metric::Mape),
    ("mphe", Metric::Mphe),
    ("quantile", Metric::Quantile),
    ("expectile", Metric::Expectile),
    ("logloss", Metric::LogLoss),
    ("error", Metric::Error(0.5)),
    ("merror", Metric::MError),
    ("mlogloss", Metric::MLogLoss),
    ("auc", Metric::Auc),
    ("aucpr", Metric::AucPr),
    ("ams", Metric::Ams(0.15)),
    ("pre", Metric::Precision(UNCUT)),
    ("ndcg", Metric::Ndcg(UNCUT)),
    ("map", Metric::Map(UNCUT)),
    ("poisson-nloglik", Metric::PoissonLoss),
    ("gamma-nloglik", Metric::GammaLoss),
    ("gamma-deviance", Metric::GammaDeviance),
    ("tweedie-nloglik", Metric::TweedieLoss(1.5)),
    ("cox-nloglik", Metric::CoxLoss),
    ("aft-nloglik", Metric::AftLoss),
    ("interval-regression-accuracy", Metric::IntervalAccuracy),
    ("loss", Metric::Loss),
];

impl Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = std::mem::discriminant(self);
        let known = KINDS.iter().find(|(_, metric)| std::mem::discriminant(metric) == kind);
        f.write_str(known.ok_or(fmt::Error)?.0)?;
        match self {
            Self::Error(0.5) => Ok(()),
            Self::Error(number) | Self::Ams(number) | Self::TweedieLoss(number) => {
                write!(f, "@{number}")
            }
            Self::Precision(cutoff) | Self::Ndcg(cutoff) | Self::Map(cutoff) => {
                cutoff.top.map_or(Ok(()), |top| write!(f, "@{top}"))?;
                f.write_str(if cutoff.is_strict { "-" } else { "" })
            }
            _ => Ok(()),
        }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (body, is_strict) = text.strip_suffix('-').map_or((text, false), |body| (body, true));
        let (name, argument) =
            body.split_once('@').map_or((body, None), |(name, argument)| (name, Some(argument)));
        let Some((_, kind)) = KINDS.into_iter().find(|(known, _)| *known == name) else {
            let names = KINDS.map(|(name, _)| name);
            match suggestion(name, names).as_str() {
                "" => bail!("there is no metric `{text}`; there are {}", names.join(", ")),
                hint => bail!("there is no metric `{text}`{hint}"),
            }
        };
        let number = |least: f32, most: f32| {
            argument?.parse().ok().filter(|number| (least..=most).contains(number) && !is_strict)
        };
        let cutoff = match argument {
            Some(top) => top.parse().ok().filter(|&top| top > 0).map(Some),
            None => Some(None),
        };
        let cutoff = cutoff.map(|top| Cutoff { top, is_strict });
        let count = "a whole number from 1 up after `@`, as in `ndcg@10`";
        let (metric, wanted) = match kind {
            Self::Precision(_) => (cutoff.map(Self::Precision), count),
            Self::Ndcg(_) => (cutoff.map(Self::Ndcg), count),
            Self::Map(_) => (cutoff.map(Self::Map), count),
            Self::Ams(_) => {
                (number(0.0, 1.0).map(Self::Ams), "a share from 0 to 1, as in `ams@0.15`")
            }
            Self::TweedieLoss(_) => (
                number(1.0, 2.0).map(Self::TweedieLoss),
                "a power from 1 to 2, as in `tweedie-nloglik@1.5`",
            ),
            Self::Error(_) if name != text => (
                number(f32::MIN, f32::MAX).map(Self::Error),
                "a number after `@`, as in `error@0.7`",
            ),
            plain => ((name == text).then_some(plain), "nothing after its name"),
        };
        metric.ok_or_else(|| error!("metric `{text}` needs {wanted}"))
    }
}
