//! The losses that training lowers.
//!
//! Margins and gradients are output-major, one run of `rows` values for each output, except in
//! [`Objective::transform`].

pub(crate) mod aft;
mod catalogue;
mod cox;
pub(crate) mod elementwise;
mod expectile;
pub(crate) mod intercept;
pub(crate) mod link;
mod location;
pub(crate) mod loss;
mod probabilities;
mod ranking;
mod round;
pub(crate) mod softmax;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, ensure};

pub use self::catalogue::Objective;
pub use self::round::{PositionBias, Round};
use crate::params::MOST_OUTPUTS;
use crate::targets::Domain;
use crate::{GradientPair, Params, Targets};

impl Objective {
    /// The number of margins that a row gets: one for each class, level or target.
    ///
    /// # Errors
    ///
    /// If the parameter that counts them is unset, or the number of targets does not suit.
    pub fn outputs(self, params: &Params, targets: &Targets<'_>) -> Result<usize> {
        if self == Self::Custom {
            return params.own_loss()?.outputs(params, targets);
        }
        let given = targets.runs().len();
        if self.takes_many_targets() {
            ensure!(
                given == 0 || params.num_target == 1 || params.num_target == given,
                "`num_target` is {}, but the labels have {given} columns; leave it unset",
                params.num_target
            );
            return Ok(given.max(params.num_target));
        }
        let (outputs, parameter) = match self {
            Self::Softmax | Self::Softprob => {
                (params.num_class, "`num_class`; set it to the number of classes")
            }
            Self::Quantile => {
                (params.quantile_alpha.len(), "`quantile_alpha`; set it to one or more levels")
            }
            Self::Expectile => {
                (params.expectile_alpha.len(), "`expectile_alpha`; set it to one or more levels")
            }
            _ => (1, ""),
        };
        ensure!(outputs > 0, "objective `{self}` needs {parameter}");
        ensure!(
            outputs <= MOST_OUTPUTS,
            "the model would have {outputs} outputs; the limit is {MOST_OUTPUTS}"
        );
        // XGBoost counts levels as targets.
        let is_plain =
            params.num_target == 1 || (params.num_target == outputs && !self.is_multiclass());
        ensure!(
            is_plain && (given <= 1 || self == Self::Aft),
            "objective `{self}` takes one label a row, not {}; give the labels as one column",
            given.max(params.num_target)
        );
        Ok(outputs)
    }

    /// Checks that there are labels, and that the loss is defined for those whose weight is not zero.
    ///
    /// # Errors
    ///
    /// If not. The message names the first such row.
    pub fn check_labels(self, params: &Params, targets: &Targets<'_>) -> Result<()> {
        self.outputs(params, targets)?;
        self.domain(params).check(format_args!("objective `{self}`"), targets)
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
        round: &mut Round,
        out: &mut [GradientPair],
    ) -> Result<()> {
        assert_eq!(margins.len(), out.len(), "each margin has a gradient");
        self.check_shape(params, margins.len(), targets)?;
        match self {
            _ if margins.is_empty() => Ok(()),
            _ if self.is_ranking() => ranking::gradients(cpu, params, margins, targets, round, out),
            Self::Softmax | Self::Softprob => softmax::gradients(cpu, margins, targets, out),
            Self::Expectile => expectile::gradients(cpu, params, margins, targets, out),
            Self::Custom => params.own_loss()?.gradients(cpu, margins, targets, out),
            Self::Cox => cox::gradients(cpu, margins, targets, out),
            Self::Aft => aft::gradients(cpu, params, margins, targets, out),
            _ => elementwise::gradients(self, cpu, params, margins, targets, out),
        }
    }

    /// Checks that the targets and the parameters call for this many margins.
    pub(crate) fn check_shape(
        self,
        params: &Params,
        margins: usize,
        targets: &Targets<'_>,
    ) -> Result<()> {
        if self == Self::Custom {
            return params.own_loss()?.check_shape(margins, targets);
        }
        let Some(outputs) = margins.checked_div(targets.rows) else { return Ok(()) };
        if !self.takes_many_targets() {
            let wanted = self.outputs(params, targets)?;
            ensure!(
                wanted == outputs,
                "the model has {outputs} outputs, but objective `{self}` with these parameters has \
                 {wanted}; train a new model instead"
            );
        }
        if self == Self::Aft && targets.bounds.is_none() {
            return Domain::Interval.check(format_args!("objective `{self}`"), targets);
        }
        let (needed, given) = (self.labels_per_row(outputs), targets.runs().len());
        ensure!(
            self == Self::Aft || given == needed,
            "the model needs {needed} labels a row, but the data has {given}"
        );
        Ok(())
    }

    pub(crate) fn labels_per_row(self, outputs: usize) -> usize {
        if self.takes_many_targets() { outputs } else { 1 }
    }

    /// The gain that a split must exceed.
    ///
    /// It is 10⁻⁶, as in XGBoost. But the gains of some losses scale with the labels' variance,
    /// so once their standard deviation is below 0.1 it shrinks in step.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn min_gain(self, cpu: Cpu, targets: &Targets<'_>) -> Result<f64> {
        const USUAL: f64 = 1e-6;
        const SMALL_VARIANCE: f64 = 0.01;

        if !self.scales_with_labels() {
            return Ok(USUAL);
        }
        targets.runs().try_fold(USUAL, |least, labels| {
            // A user's loss of whole labels is one of classes or counts, whose gains have no unit.
            let is_part = |label: f32| f64::from(label != label.trunc());
            if self == Self::Custom && targets.mean_of(cpu, labels, is_part)? == 0.0 {
                return Ok(least);
            }
            let mean = f64::from(targets.mean_of(cpu, labels, f64::from)? as f32);
            let square = |label: f32| (f64::from(label) - mean) * (f64::from(label) - mean);
            let scaled = USUAL * targets.mean_of(cpu, labels, square)? / SMALL_VARIANCE;
            Ok(if scaled > 0.0 { least.min(scaled) } else { least })
        })
    }

    /// Turns **row-major** margins into predictions, in place, and returns how many a row has.
    /// `multi:softmax` leaves one a row, packed at the front. For a user's loss, see [`Params::predict`].
    pub fn transform(self, level: Level, values: &mut [f32], outputs: usize) -> usize {
        match self {
            Self::Softprob => softmax::probabilities(level, values, outputs),
            Self::Softmax => {
                softmax::pack_likeliest(values, outputs);
                return 1;
            }
            _ => self.link().invert(level, values, outputs),
        }
        outputs
    }
}
