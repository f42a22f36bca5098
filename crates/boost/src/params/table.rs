//! Every parameter that XGBoost knows, each defined once.

use tensorwood_base::{Result, ensure};
use tensorwood_table::Unseen;

use super::choices::*;
use super::text::{
    self, Choice, Directions, Flag, Formula, Groups, Levels, Metrics, Named, Optional, Place, Real,
    Scores, Seed, Syntax, Threads, Whole, Word, Words,
};
use super::{Device, MOST_OUTPUTS, Params};
use crate::Objective;

/// A parameter that has a field.
pub(super) struct Parameter {
    /// The field's name, then its aliases.
    pub names: &'static [&'static str],
    /// Takes the name that was used, and the value.
    pub parse: fn(&mut Params, &str, &str) -> Result<()>,
    pub print: fn(&Params) -> String,
}

macro_rules! parameters {
    ($($field:ident $(| $alias:ident)*: $syntax:expr => $default:expr;)*) => {
        pub(super) const BUILT: &[Parameter] = &[$(Parameter {
            names: &[stringify!($field) $(, stringify!($alias))*],
            parse: |params, name, text| $syntax.parse(name, text, &mut params.$field),
            print: |params| $syntax.print(&params.$field),
        }),*];

        impl Default for Params {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }
    };
}

const NO_LIMIT: usize = i32::MAX as usize;
const UNSEEN: Choice<Unseen> = Choice(&[("missing", Unseen::Missing), ("error", Unseen::Error)]);

parameters! {
    objective: Named => Objective::SquaredError;
    loss_formula: Formula => None;
    num_class: Whole(0, MOST_OUTPUTS) => 0;
    num_target: Whole(1, MOST_OUTPUTS) => 1;
    base_score: Scores => None;
    boost_from_average: Flag => true;
    scale_pos_weight: Real::NOT_NEGATIVE => 1.0;
    eval_metric: Metrics => Vec::new();
    disable_default_eval_metric: Flag => false;
    huber_slope: Real::POSITIVE => 1.0;
    tweedie_variance_power: Real::ONE_TO_TWO => 1.5;
    quantile_alpha: Levels => Vec::new();
    expectile_alpha: Levels => Vec::new();
    aft_loss_distribution: Word => AftDistribution::Normal;
    aft_loss_distribution_scale: Real::POSITIVE => 1.0;
    lambdarank_pair_method: Word => PairMethod::TopK;
    lambdarank_num_pair_per_sample: Optional(Whole(1, u32::MAX as usize)) => None;
    lambdarank_unbiased: Flag => false;
    lambdarank_normalization: Flag => true;
    lambdarank_score_normalization: Flag => true;
    lambdarank_bias_norm: Real::NOT_NEGATIVE => 1.0;
    ndcg_exp_gain: Flag => true;
    booster: Word => Booster::Trees;
    tree_method: Word => TreeMethod::Auto;
    updater | updater_seq: Words => Vec::new();
    process_type: Word => ProcessType::Grow;
    refresh_leaf: Flag => true;
    multi_strategy: Word => MultiStrategy::OneOutputPerTree;
    num_parallel_tree: Whole(1, MOST_OUTPUTS) => 1;
    eta | learning_rate: Optional(Real::NOT_NEGATIVE) => None;
    gamma | min_split_loss: Real::NOT_NEGATIVE => 0.0;
    lambda | reg_lambda: Optional(Real::NOT_NEGATIVE) => None;
    alpha | reg_alpha: Real::NOT_NEGATIVE => 0.0;
    min_child_weight: Real::NOT_NEGATIVE => 1.0;
    max_delta_step: Optional(Real::NOT_NEGATIVE) => None;
    subsample: Real::POSITIVE_SHARE => 1.0;
    sampling_method: Word => SamplingMethod::Uniform;
    colsample_bytree: Real::SHARE => 1.0;
    colsample_bylevel: Real::SHARE => 1.0;
    colsample_bynode: Real::SHARE => 1.0;
    max_depth: Whole(0, NO_LIMIT) => 6;
    max_leaves: Whole(0, NO_LIMIT) => 0;
    max_bin: Whole(2, NO_LIMIT) => 256;
    max_cat_to_onehot: Whole(1, NO_LIMIT) => 4;
    max_cat_threshold: Whole(1, NO_LIMIT) => 64;
    grow_policy: Word => GrowPolicy::Depthwise;
    monotone_constraints: Directions => Vec::new();
    interaction_constraints: Groups => Vec::new();
    default_direction: Word => DefaultDirection::Learn;
    max_cached_hist_node: Whole(1, u32::MAX as usize) => 65536;
    rate_drop: Real::SHARE => 0.0;
    skip_drop: Real::SHARE => 0.0;
    one_drop: Flag => false;
    sample_type: Word => SampleType::Uniform;
    normalize_type: Word => NormalizeType::Tree;
    feature_selector: Word => FeatureSelector::Cyclic;
    top_k: Whole(0, NO_LIMIT) => 0;
    tolerance: Real::NOT_NEGATIVE => 0.0;
    seed | random_state: Seed => 0;
    unseen_category: UNSEEN => Unseen::Missing;
    device: Place => Device::Cpu;
    nthread | n_jobs: Threads => 0;
    verbosity: Whole(0, 3) => 1;
    validate_parameters: Flag => true;
}

/// The values at which a parameter asks for nothing that is not built.
pub(super) enum Accepted {
    Number(f32),
    Flag(bool),
    /// Both values ask for what happens anyway.
    EitherFlag,
    /// An empty list, or no value.
    Empty,
}

/// Parameters of XGBoost's own machinery.
pub(super) const NOT_BUILT: &[(&str, Accepted)] = &[
    // Sampling always hashes the seed with the round.
    ("seed_per_iteration", Accepted::EitherFlag),
    // Exact sums leave workers no way to grow different trees.
    ("debug_synchronize", Accepted::EitherFlag),
    ("max_row_perbatch", Accepted::Empty),
    ("opt_dense_col", Accepted::Number(1.0)),
    ("sparse_threshold", Accepted::Number(0.2)),
    ("fail_on_invalid_gpu_id", Accepted::Flag(false)),
    ("use_rmm", Accepted::Flag(false)),
    ("use_cuda_async_pool", Accepted::Flag(false)),
    ("num_feature", Accepted::Number(0.0)),
    ("num_trees", Accepted::Number(0.0)),
    ("num_output_group", Accepted::Empty),
];

impl Accepted {
    pub(super) fn check(&self, name: &str, value: &str) -> Result<()> {
        let (is_accepted, alternative) = match self {
            Self::Number(number) => (value.parse() == Ok(*number), format!(", or use {number}")),
            Self::Flag(flag) => (text::flag(value) == Some(*flag), format!(", or use {flag}")),
            Self::EitherFlag => return Flag.parse(name, value, &mut false),
            Self::Empty => (text::items(value).next().is_none(), String::new()),
        };
        ensure!(is_accepted, "`{name}={value}` is not supported; leave it unset{alternative}");
        Ok(())
    }
}
