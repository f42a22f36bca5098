//! Every parameter that XGBoost knows, each defined once.

use tensorwood_base::{Result, ensure};
use tensorwood_table::Unseen;

use super::text::{
    self, Choice, Directions, Flag, Groups, Metrics, Named, Optional, Place, Real, Scores, Seed,
    Syntax, Threads, Whole,
};
use super::{Device, GrowPolicy, MOST_OUTPUTS, Params};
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
const POLICIES: Choice<GrowPolicy> =
    Choice(&[("depthwise", GrowPolicy::Depthwise), ("lossguide", GrowPolicy::Lossguide)]);
const UNSEEN: Choice<Unseen> = Choice(&[("missing", Unseen::Missing), ("error", Unseen::Error)]);

parameters! {
    objective: Named => Objective::SquaredError;
    num_class: Whole(0, MOST_OUTPUTS) => 0;
    num_target: Whole(1, MOST_OUTPUTS) => 1;
    base_score: Scores => None;
    boost_from_average: Flag => true;
    scale_pos_weight: Real::NOT_NEGATIVE => 1.0;
    eval_metric: Metrics => Vec::new();
    disable_default_eval_metric: Flag => false;
    huber_slope: Real::POSITIVE => 1.0;
    tweedie_variance_power: Real::ONE_TO_TWO => 1.5;
    eta | learning_rate: Real::NOT_NEGATIVE => 0.3;
    gamma | min_split_loss: Real::NOT_NEGATIVE => 0.0;
    lambda | reg_lambda: Real::NOT_NEGATIVE => 1.0;
    alpha | reg_alpha: Real::NOT_NEGATIVE => 0.0;
    min_child_weight: Real::NOT_NEGATIVE => 1.0;
    max_delta_step: Optional(Real::NOT_NEGATIVE) => None;
    subsample: Real::POSITIVE_SHARE => 1.0;
    colsample_bytree: Real::SHARE => 1.0;
    colsample_bylevel: Real::SHARE => 1.0;
    colsample_bynode: Real::SHARE => 1.0;
    max_depth: Whole(0, NO_LIMIT) => 6;
    max_leaves: Whole(0, NO_LIMIT) => 0;
    max_bin: Whole(2, NO_LIMIT) => 256;
    max_cat_to_onehot: Whole(1, NO_LIMIT) => 4;
    max_cat_threshold: Whole(1, NO_LIMIT) => 64;
    grow_policy: POLICIES => GrowPolicy::Depthwise;
    monotone_constraints: Directions => Vec::new();
    interaction_constraints: Groups => Vec::new();
    seed | random_state: Seed => 0;
    unseen_category: UNSEEN => Unseen::Missing;
    device: Place => Device::Cpu;
    nthread | n_jobs: Threads => 0;
    verbosity: Whole(0, 3) => 1;
    validate_parameters: Flag => true;
}

/// The values at which a parameter asks for nothing that is not built.
pub(super) enum Accepted {
    Words(&'static [&'static str]),
    Number(f32),
    Flag(bool),
    /// Both values ask for what happens anyway.
    EitherFlag,

    /// An empty list, or no value.
    Empty,
}

pub(super) const NOT_BUILT: &[(&str, Accepted)] = &[
    ("booster", Accepted::Words(&["gbtree", "dart"])),
    ("tree_method", Accepted::Words(&["hist", "auto"])),
    ("updater", Accepted::Words(&["grow_quantile_histmaker"])),
    ("updater_seq", Accepted::Words(&["grow_quantile_histmaker"])),
    ("process_type", Accepted::Words(&["default"])),
    ("refresh_leaf", Accepted::Flag(true)),
    ("multi_strategy", Accepted::Words(&["one_output_per_tree"])),
    ("num_parallel_tree", Accepted::Number(1.0)),
    ("sampling_method", Accepted::Words(&["uniform"])),
    // Sampling always hashes the seed with the round.
    ("seed_per_iteration", Accepted::EitherFlag),
    // Dropout.
    ("rate_drop", Accepted::Number(0.0)),
    ("skip_drop", Accepted::Number(0.0)),
    ("one_drop", Accepted::Flag(false)),
    ("sample_type", Accepted::Words(&["uniform"])),
    ("normalize_type", Accepted::Words(&["tree"])),
    // The linear booster.
    ("feature_selector", Accepted::Words(&["cyclic"])),
    ("top_k", Accepted::Number(0.0)),
    ("tolerance", Accepted::Number(0.0)),
    ("max_row_perbatch", Accepted::Empty),
    // The exact method.
    ("default_direction", Accepted::Words(&["learn"])),
    ("opt_dense_col", Accepted::Number(1.0)),
    // Other objectives.
    ("quantile_alpha", Accepted::Empty),
    ("expectile_alpha", Accepted::Empty),
    ("aft_loss_distribution", Accepted::Words(&["normal"])),
    ("aft_loss_distribution_scale", Accepted::Number(1.0)),
    ("lambdarank_pair_method", Accepted::Words(&["topk"])),
    ("lambdarank_num_pair_per_sample", Accepted::Empty),
    ("lambdarank_unbiased", Accepted::Flag(false)),
    ("lambdarank_normalization", Accepted::Flag(true)),
    ("lambdarank_score_normalization", Accepted::Flag(true)),
    ("lambdarank_bias_norm", Accepted::Number(1.0)),
    ("ndcg_exp_gain", Accepted::Flag(true)),
    // XGBoost's own machinery.
    ("max_cached_hist_node", Accepted::Number(65536.0)),
    ("sparse_threshold", Accepted::Number(0.2)),
    ("debug_synchronize", Accepted::Flag(false)),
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
            Self::Words(words) => (words.contains(&value), format!(", or use `{}`", words[0])),
            Self::Number(number) => (value.parse() == Ok(*number), format!(", or use {number}")),
            Self::Flag(flag) => (text::flag(value) == Some(*flag), format!(", or use {flag}")),
            Self::EitherFlag => return Flag.parse(name, value, &mut false),
            Self::Empty => (text::items(value).next().is_none(), String::new()),
        };
        ensure!(is_accepted, "`{name}={value}` is not supported yet; leave it unset{alternative}");
        Ok(())
    }
}
