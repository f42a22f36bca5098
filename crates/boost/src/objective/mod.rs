//! The losses that training lowers.
//!
//! Margins and gradients are output-major, one run of `rows` values for each output, except in
//! [`Objective::transform`].

pub(crate) mod elementwise;
pub(crate) mod intercept;
pub(crate) mod link;
mod probabilities;
mod round;
pub(crate) mod softmax;

use std::fmt::{self, Display};
use std::str::FromStr;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Error, Result, bail, ensure, suggestion};

pub use self::round::{PositionBias, Round};
use crate::sum::{sum_of, weighted_sum};
use crate::{GradientPair, Metric, Params, Targets};

/// A loss, and the way from margins to predictions that goes with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objective {
    /// `reg:squarederror`: least squares.
    #[default]
    SquaredError,
    /// `reg:logistic`: the logistic loss, for labels that are proportions.
    RegLogistic,
    /// `binary:logistic`: two classes; predicts the probability of class 1.
    BinaryLogistic,
    /// `binary:logitraw`: two classes; predicts the margin.
    BinaryLogitRaw,
    /// `multi:softmax`: `num_class` classes; predicts the likeliest.
    Softmax,
    /// `multi:softprob`: `num_class` classes; predicts the probability of each.
    Softprob,
    /// `count:poisson`: counts; predicts their mean.
    Poisson,
    /// `reg:gamma`: positive amounts; predicts their mean.
    Gamma,
    /// `reg:tweedie`: amounts that are often zero; predicts their mean.
    Tweedie,
}

const NOT_BUILT: [&str; 11] = [
    "reg:squaredlogerror",
    "reg:pseudohubererror",
    "reg:absoluteerror",
    "reg:quantileerror",
    "reg:expectileerror",
    "binary:hinge",
    "survival:cox",
    "survival:aft",
    "rank:ndcg",
    "rank:map",
    "rank:pairwise",
];

impl Objective {
    /// Every objective.
    pub const ALL: [Self; 9] = [
        Self::SquaredError,
        Self::RegLogistic,
        Self::BinaryLogistic,
        Self::BinaryLogitRaw,
        Self::Softmax,
        Self::Softprob,
        Self::Poisson,
        Self::Gamma,
        Self::Tweedie,
    ];

    /// XGBoost's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::SquaredError => "reg:squarederror",
            Self::RegLogistic => "reg:logistic",
            Self::BinaryLogistic => "binary:logistic",
            Self::BinaryLogitRaw => "binary:logitraw",
            Self::Softmax => "multi:softmax",
            Self::Softprob => "multi:softprob",
            Self::Poisson => "count:poisson",
            Self::Gamma => "reg:gamma",
            Self::Tweedie => "reg:tweedie",
        }
    }

    /// Whether it has one label a row, and an output for each of `num_class` classes.
    pub fn is_multiclass(self) -> bool {
        matches!(self, Self::Softmax | Self::Softprob)
    }

    /// Whether its labels stand for classes.
    pub fn has_classes(self) -> bool {
        self.is_multiclass() || matches!(self, Self::BinaryLogistic | Self::BinaryLogitRaw)
    }

    /// The metric for evaluation sets when `eval_metric` names none.
    pub fn default_metric(self, params: &Params) -> Metric {
        match self {
            Self::SquaredError | Self::RegLogistic => Metric::Rmse,
            Self::BinaryLogistic | Self::BinaryLogitRaw => Metric::LogLoss,
            Self::Softmax | Self::Softprob => Metric::MLogLoss,
            Self::Poisson => Metric::PoissonLoss,
            Self::Gamma => Metric::GammaDeviance,
            Self::Tweedie => Metric::TweedieLoss(params.tweedie_variance_power),
        }
    }

    /// The number of margins that a row gets: one for each class, or else for each target.
    ///
    /// # Errors
    ///
    /// If `num_class` is needed and unset, or the number of targets does not suit the parameters.
    pub fn outputs(self, params: &Params, targets: &Targets<'_>) -> Result<usize> {
        let given = targets.runs().len();
        if self.is_multiclass() {
            ensure!(
                params.num_class > 0,
                "objective `{self}` needs `num_class`; set it to the number of classes"
            );
            ensure!(
                given <= 1 && params.num_target == 1,
                "objective `{self}` takes one label a row, not {}; give each row its class's number",
                given.max(params.num_target)
            );
            return Ok(params.num_class);
        }
        ensure!(
            given == 0 || params.num_target == 1 || params.num_target == given,
            "`num_target` is {}, but the labels have {given} columns; leave it unset",
            params.num_target
        );
        Ok(given.max(params.num_target))
    }

    /// Checks that there are labels, and that the loss is defined for those whose weight is not zero.
    ///
    /// # Errors
    ///
    /// If not. The message names the first such row.
    pub fn check_labels(self, params: &Params, targets: &Targets<'_>) -> Result<()> {
        ensure!(
            targets.rows == 0 || !targets.labels.is_empty(),
            "objective `{self}` needs labels, but the data has none"
        );
        let outputs = self.outputs(params, targets)?;
        let (invalid, wanted, fix) = match self {
            Self::SquaredError => return Ok(()),
            Self::Softmax | Self::Softprob => return softmax::check_classes(outputs, targets),
            Self::RegLogistic | Self::BinaryLogistic | Self::BinaryLogitRaw => (
                targets.find_invalid(is_share),
                "from 0 to 1",
                "`multi:softprob` for more than two classes",
            ),
            Self::Poisson | Self::Tweedie => {
                (targets.find_invalid(is_amount), "from 0 up", "`reg:squarederror`")
            }
            Self::Gamma => (
                targets.find_invalid(|label| label > 0.0),
                "above 0",
                "`reg:tweedie`, which takes zeros",
            ),
        };
        let Some((row, label)) = invalid else { return Ok(()) };
        bail!(
            "objective `{self}` needs labels {wanted}, but row {row} has {label}; recode the \
             labels, or use {fix}"
        )
    }

    /// Writes the loss's derivatives at `margins` to `out`. A row of weight zero gets zeros.
    ///
    /// # Errors
    ///
    /// If there are not as many labels as the margins need, or the call is interrupted.
    ///
    /// # Panics
    ///
    /// If `margins` and `out` differ in length.
    pub fn gradients(
        self,
        cpu: Cpu,
        params: &Params,
        margins: &[f32],
        targets: &Targets<'_>,
        _round: &mut Round,
        out: &mut [GradientPair],
    ) -> Result<()> {
        assert_eq!(margins.len(), out.len(), "each margin has a gradient");
        self.check_shape(margins.len(), targets)?;
        if margins.is_empty() {
            Ok(())
        } else if self.is_multiclass() {
            softmax::gradients(cpu, margins, targets, out)
        } else {
            elementwise::gradients(self, cpu, params, margins, targets, out)
        }
    }

    pub(crate) fn check_shape(self, margins: usize, targets: &Targets<'_>) -> Result<()> {
        let needed = if self.is_multiclass() { targets.rows } else { margins };
        ensure!(
            targets.labels.len() == needed,
            "the model needs {} labels a row, but the data has {}",
            needed / targets.rows.max(1),
            targets.runs().len()
        );
        Ok(())
    }

    /// The gain that a split must exceed.
    ///
    /// It is 10⁻⁶, as in XGBoost. But the gains of squared error scale with the labels' variance,
    /// so once their standard deviation is below 0.1 it shrinks in step.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn min_gain(self, cpu: Cpu, targets: &Targets<'_>) -> Result<f64> {
        const USUAL: f64 = 1e-6;
        const SMALL_VARIANCE: f64 = 0.01;

        if self != Self::SquaredError {
            return Ok(USUAL);
        }
        let total = targets.total_weight(cpu)?;
        targets.runs().try_fold(USUAL, |least, labels| {
            let mean = f64::from((sum_of(cpu, labels, targets.weights)? / total) as f32);
            let squares = weighted_sum(cpu, labels.len(), targets.weights, 1, |at, terms| {
                for (term, &label) in terms.iter_mut().zip(&labels[at]) {
                    *term = (f64::from(label) - mean) * (f64::from(label) - mean);
                }
            })?;
            let scaled = USUAL * squares / total / SMALL_VARIANCE;
            Ok(if scaled > 0.0 { least.min(scaled) } else { least })
        })
    }

    /// Turns **row-major** margins into predictions, in place, and returns how many a row has.
    /// `multi:softmax` leaves one a row, packed at the front.
    pub fn transform(self, level: Level, values: &mut [f32], outputs: usize) -> usize {
        match self {
            Self::Softprob => softmax::probabilities(level, values, outputs),
            Self::Softmax => {
                softmax::pack_likeliest(values, outputs);
                return 1;
            }
            _ => self.link().invert(level, values),
        }
        outputs
    }
}

pub(crate) fn is_share(label: f32) -> bool {
    label.clamp(0.0, 1.0) == label
}

pub(crate) fn is_amount(label: f32) -> bool {
    label >= 0.0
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
            None if NOT_BUILT.contains(&name) => {
                bail!("objective `{name}` is not supported yet; there are {}", names.join(", "))
            }
            None => match suggestion(name, names).as_str() {
                "" => bail!("there is no objective `{name}`; there are {}", names.join(", ")),
                hint => bail!("there is no objective `{name}`{hint}"),
            },
        }
    }
}
