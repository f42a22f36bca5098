//! Gradient-boosted trees.

mod bin;
mod columns;
mod cuda;
mod dataset;
mod dump;
mod explain;
mod format;
mod gradient;
mod grow;
mod importance;
mod learner;
mod linear;
#[cfg(target_arch = "x86_64")]
mod lookup;
mod margins;
mod metric;
mod model;
mod objective;
mod params;
mod predict;
mod random;
mod rank;
mod sum;
mod targets;
mod tree;

pub use cuda::{DeviceTable, compile_kernels};
pub use dataset::{Annotations, Batches, Cache, Dataset, DatasetBuilder, Field};
pub use dump::{DumpFormat, FeatureMap, GraphStyle, NodeTable};
pub use format::{Format, XGBOOST_VERSION};
pub use gradient::GradientPair;
pub use importance::Importance;
pub use learner::{
    Derivatives, EarlyStopping, Learner, Output, PredictOptions, Prediction, Rows, Score, Training,
};
pub use margins::transposed;
pub use metric::{Cutoff, Metric};
pub use model::{Classes, Model};
pub use objective::loss::{JointLoss, JointLossReader, Loss, LossInputs};
pub use objective::{Objective, PositionBias, Round};
pub use params::choices::{
    AftDistribution, Booster, DefaultDirection, FeatureSelector, GrowPolicy, MultiStrategy,
    NormalizeType, PairMethod, ProcessType, SampleType, SamplingMethod, TreeMethod, Updater,
};
pub use params::{Device, Params};
pub use targets::{LabelOrders, Targets};
pub use tree::{Condition, Node, Split, Tree};

/// Settings for a property test that gives the same cases on every run.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
