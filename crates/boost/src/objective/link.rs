//! The way between one margin and its prediction.

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;
use tensorwood_expr::math;

use super::Objective;

/// The function of a prediction that a margin is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Identity,
    Logit,
    Log,
}

impl Link {
    /// Turns margins into predictions.
    pub fn invert(self, level: Level, values: &mut [f32]) {
        match self {
            Self::Identity => {}
            Self::Logit => dispatch!(level, _simd => for value in values {
                *value = math::sigmoid(*value);
            }),
            Self::Log => dispatch!(level, _simd => for value in values {
                *value = math::exp(*value);
            }),
        }
    }
}

impl Objective {
    /// A multiclass objective's margins only mean something together, so each alone stays as it is.
    pub(crate) fn link(self) -> Link {
        match self {
            Self::SquaredError | Self::BinaryLogitRaw | Self::Softmax | Self::Softprob => {
                Link::Identity
            }
            Self::RegLogistic | Self::BinaryLogistic => Link::Logit,
            Self::Poisson | Self::Gamma | Self::Tweedie => Link::Log,
        }
    }
}
