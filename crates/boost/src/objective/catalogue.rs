//! The objectives, and the facts that tell them apart.

use std::fmt::{self, Display};
use std::str::FromStr;

use tensorwood_base::{Error, Result, bail, suggestion};

use super::link::Link;
use crate::targets::Domain;
use crate::{Cutoff, Metric, PairMethod, Params};

/// Declares each objective once, with its name and its link.
macro_rules! objectives {
    ($($(#[$more:meta])* $Variant:ident = $name:literal, $link:ident, $doc:literal;)*) => {
        /// A loss, and the way from margins to predictions that goes with it.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Objective {
            $(#[doc = concat!("`", $name, "`: ", $doc)] $(#[$more])* $Variant,)*
        }

        impl Objective {
            /// Every objective.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$Variant),*];

            /// XGBoost's name for it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Variant => $name,)*
                }
            }

            /// A multiclass objective's margins only mean something together, so each alone stays
            /// as it is.
            pub(crate) fn link(self) -> Link {
                match self {
                    $(Self::$Variant => Link::$link,)*
                }
            }
        }
    };
}

objectives! {
    #[default]
    SquaredError = "reg:squarederror", Identity, "least squares.";
    SquaredLogError = "reg:squaredlogerror", Identity, "least squares of ln(1 + value).";
    PseudoHuber = "reg:pseudohubererror", Identity, "squared within `huber_slope`, linear beyond.";
    AbsoluteError = "reg:absoluteerror", Identity, "predicts the median.";
    Quantile = "reg:quantileerror", Sorted, "predicts each quantile in `quantile_alpha`.";
    Expectile = "reg:expectileerror", Gaps, "predicts each expectile in `expectile_alpha`.";
    RegLogistic = "reg:logistic", Logit, "the logistic loss, for labels that are proportions.";
    Poisson = "count:poisson", Log, "counts; predicts their mean.";
    Gamma = "reg:gamma", Log, "positive amounts; predicts their mean.";
    Tweedie = "reg:tweedie", Log, "amounts that are often zero; predicts their mean.";
    BinaryLogistic = "binary:logistic", Logit, "two classes; predicts the probability of class 1.";
    BinaryLogitRaw = "binary:logitraw", Identity, "two classes; predicts the margin.";
    Hinge = "binary:hinge", Sign, "two classes; predicts 0 or 1.";
    Softmax = "multi:softmax", Identity, "`num_class` classes; predicts the likeliest.";
    Softprob = "multi:softprob", Identity, "`num_class` classes; predicts each one's probability.";
    Cox = "survival:cox", Log, "times, negated if censored; predicts the hazard ratio.";
    Aft = "survival:aft", Log, "times known to lie between bounds; predicts the time.";
    RankNdcg = "rank:ndcg", Identity, "pairs of documents, weighted by their effect on NDCG.";
    RankMap = "rank:map", Identity, "pairs of documents, weighted by their effect on MAP.";
    RankPairwise = "rank:pairwise", Identity, "pairs of documents, all of one weight.";
    Custom = "custom", Identity, "the [`Loss`](crate::Loss) that [`Params::with_loss`] gives.";
}

impl Objective {
    /// Whether it has one label a row, and an output for each of `num_class` classes.
    pub fn is_multiclass(self) -> bool {
        matches!(self, Self::Softmax | Self::Softprob)
    }

    /// Whether its labels stand for classes.
    pub fn has_classes(self) -> bool {
        self.is_multiclass()
            || matches!(self, Self::BinaryLogistic | Self::BinaryLogitRaw | Self::Hinge)
    }

    /// Whether it orders the rows within each query group.
    pub fn is_ranking(self) -> bool {
        matches!(self, Self::RankNdcg | Self::RankMap | Self::RankPairwise)
    }

    pub(crate) fn takes_scale_pos_weight(self) -> bool {
        use Objective::*;

        matches!(self, SquaredError | RegLogistic | BinaryLogistic | BinaryLogitRaw | Gamma)
    }

    /// Whether it takes several columns of labels, and then has an output for each.
    pub(super) fn takes_many_targets(self) -> bool {
        use Objective::*;

        !(self.is_multiclass()
            || self.is_ranking()
            || matches!(self, Quantile | Expectile | Cox | Aft))
    }

    /// Whether its gradients are in the labels' units.
    pub(super) fn scales_with_labels(self) -> bool {
        use Objective::*;

        matches!(self, SquaredError | PseudoHuber | AbsoluteError | Quantile | Expectile | Custom)
    }

    pub(super) fn domain(self, params: &Params) -> Domain {
        use Objective::*;

        match self {
            SquaredError | PseudoHuber | AbsoluteError | Quantile | Expectile => Domain::Any,
            Cox | RankPairwise | Custom => Domain::Any,
            SquaredLogError => Domain::AboveMinusOne,
            RegLogistic | BinaryLogistic | BinaryLogitRaw | Hinge => Domain::Share,
            Poisson | Tweedie => Domain::Amount,
            Gamma => Domain::Positive,
            Softmax | Softprob => Domain::Classes(params.num_class),
            Aft => Domain::Interval,
            RankNdcg => Domain::of_gains(params.ndcg_exp_gain),
            RankMap => Domain::Binary,
        }
    }

    /// The metric for evaluation sets when `eval_metric` names none.
    pub fn default_metric(self, params: &Params) -> Metric {
        use Objective::*;

        let is_cut = params.lambdarank_pair_method == PairMethod::TopK;
        let cutoff = Cutoff { top: is_cut.then(|| params.pair_count()), is_strict: false };
        match self {
            SquaredError | RegLogistic => Metric::Rmse,
            SquaredLogError => Metric::Rmsle,
            PseudoHuber => Metric::Mphe,
            AbsoluteError => Metric::Mae,
            Quantile => Metric::Quantile,
            Expectile => Metric::Expectile,
            Poisson => Metric::PoissonLoss,
            Gamma => Metric::GammaDeviance,
            Tweedie => Metric::TweedieLoss(params.tweedie_variance_power),
            BinaryLogistic | BinaryLogitRaw => Metric::LogLoss,
            Hinge => Metric::Error(0.5),
            Softmax | Softprob => Metric::MLogLoss,
            Cox => Metric::CoxLoss,
            Aft => Metric::AftLoss,
            RankNdcg | RankPairwise => Metric::Ndcg(cutoff),
            RankMap => Metric::Map(cutoff),
            Custom => Metric::Loss,
        }
    }
}

impl Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let names = Self::ALL.map(Self::name);
        match Self::ALL.into_iter().find(|objective| objective.name() == name) {
            Some(objective) => Ok(objective),
            None if name == "reg:linear" => Ok(Self::SquaredError),
            None if name.starts_with(crate::Loss::PREFIX) => Ok(Self::Custom),
            None => match suggestion(name, names).as_str() {
                "" => bail!("there is no objective `{name}`; there are {}", names.join(", ")),
                hint => bail!("there is no objective `{name}`{hint}"),
            },
        }
    }
}
