//! Training parameters, under XGBoost's names and with its defaults.

pub(crate) mod choices;
pub(crate) mod plan;
mod table;
pub(crate) mod text;

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, ensure, suggestion};
use tensorwood_table::Unseen;

use self::choices::{
    AftDistribution, Booster, DefaultDirection, FeatureSelector, GrowPolicy, MultiStrategy,
    NormalizeType, PairMethod, ProcessType, SampleType, SamplingMethod, TreeMethod, Updater,
};
use self::table::{BUILT, NOT_BUILT};
use crate::{Loss, Metric, Objective};

/// How many of a query's first documents count, unless a parameter or a metric's name says.
pub(crate) const USUAL_TOP: u32 = 32;

/// The most outputs that a model may have.
pub(crate) const MOST_OUTPUTS: usize = 1 << 20;

/// Where to compute. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The host's processors.
    #[default]
    Cpu,
    /// The NVIDIA GPU with this number, or the CPU if there is none at all.
    Cuda(u32),
}

impl std::fmt::Display for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
        }
    }
}

/// How to train. Set the fields, or give names and values as text.
///
/// ```
/// use tensorwood_boost::{Objective, Params};
///
/// let mut params = Params { max_depth: 4, ..Params::default() };
/// params.set_all([("learning_rate", "0.1"), ("num_class", "3")])?;
/// assert_eq!((params.eta, params.objective), (Some(0.1), Objective::Softmax));
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Params {
    /// The loss to lower.
    pub objective: Objective,
    /// What [`Objective::Custom`] stands for; see [`with_loss`](Self::with_loss).
    pub loss_formula: Option<Loss>,
    /// The number of classes of a multiclass objective.
    pub num_class: usize,
    /// The number of outputs when there are no labels to count, as with a custom objective.
    pub num_target: usize,
    /// The prediction before the first tree: one value, or one for each output.
    pub base_score: Option<Vec<f32>>,
    /// Whether an unset `base_score` is estimated from the labels, rather than 0.5.
    pub boost_from_average: bool,
    /// Multiplies the weight of labels that equal 1, under squared error, gamma and logistic losses.
    pub scale_pos_weight: f32,
    /// The metrics for evaluation sets. Early stopping watches the last.
    pub eval_metric: Vec<Metric>,
    /// Whether an empty `eval_metric` means none, rather than the objective's own.
    pub disable_default_eval_metric: bool,
    /// The slope of `reg:pseudohubererror` and of the metric `mphe`.
    pub huber_slope: f32,
    /// The power of the mean that the variance follows under `reg:tweedie`, from 1 to 2.
    pub tweedie_variance_power: f32,
    /// The ascending quantiles that `reg:quantileerror` predicts.
    pub quantile_alpha: Vec<f32>,
    /// The ascending expectiles that `reg:expectileerror` predicts.
    pub expectile_alpha: Vec<f32>,
    /// The noise under `survival:aft`.
    pub aft_loss_distribution: AftDistribution,
    /// The scale of that noise.
    pub aft_loss_distribution_scale: f32,
    /// How ranking picks pairs.
    pub lambdarank_pair_method: PairMethod,
    /// How many of the highest ranked documents are paired, or how many pairs each document gets.
    /// Unset, it is 32 for `topk` and 1 for `mean`.
    pub lambdarank_num_pair_per_sample: Option<u32>,
    /// Whether ranking estimates, and corrects for, the effect of position on clicks.
    pub lambdarank_unbiased: bool,
    /// Whether a query's gradients are scaled down as its pairs add up.
    pub lambdarank_normalization: bool,
    /// Whether a pair's weight is divided by the difference of its scores.
    pub lambdarank_score_normalization: bool,
    /// Draws the estimated effects of position towards 1.
    pub lambdarank_bias_norm: f32,
    /// Whether NDCG's gain is `2^label - 1`, rather than the label.
    pub ndcg_exp_gain: bool,
    /// The kind of model.
    pub booster: Booster,
    /// Which thresholds a split may have.
    pub tree_method: TreeMethod,
    /// The steps of a round. If there are any, they outrank `tree_method`.
    pub updater: Vec<Updater>,
    /// Whether rounds grow trees, or revise those that the model has.
    pub process_type: ProcessType,
    /// Whether the `refresh` updater changes leaves as well as statistics.
    pub refresh_leaf: bool,
    /// How trees serve several outputs.
    pub multi_strategy: MultiStrategy,
    /// The trees that a round grows on the same gradients, which share the learning rate.
    pub num_parallel_tree: u32,
    /// The learning rate, which multiplies every step. Unset, it is 0.3, or 0.5 for a linear model.
    pub eta: Option<f32>,
    /// The least gain for which a leaf is split.
    pub gamma: f32,
    /// The L2 penalty on weights. Unset, it is 1, or 0 for a linear model.
    pub lambda: Option<f32>,
    /// The L1 penalty on weights.
    pub alpha: f32,
    /// The least sum of Hessians in a child.
    pub min_child_weight: f32,
    /// The greatest size of a leaf weight, before `eta`; 0 is no limit. Unset, it is 0.7 for
    /// `count:poisson` and otherwise 0.
    pub max_delta_step: Option<f32>,
    /// The share of rows that each tree sees.
    pub subsample: f32,
    /// How those rows are picked.
    pub sampling_method: SamplingMethod,
    /// The share of columns that each tree sees.
    pub colsample_bytree: f32,
    /// The share of its tree's columns that each level sees.
    pub colsample_bylevel: f32,
    /// The share of its level's columns that each node sees.
    pub colsample_bynode: f32,
    /// The greatest depth of a tree; 0 is no limit.
    pub max_depth: u32,
    /// The most leaves in a tree; 0 is no limit.
    pub max_leaves: u32,
    /// The most bins for a numeric column.
    pub max_bin: u32,
    /// A column with fewer categories than this is split one category against the rest.
    pub max_cat_to_onehot: u32,
    /// Limits how many categories a partition split sends to one side.
    pub max_cat_threshold: u32,
    /// Which leaf is split next.
    pub grow_policy: GrowPolicy,
    /// For each column from the first: 1 if predictions may only rise with it, −1 if they may only
    /// fall, and 0 if they are free.
    pub monotone_constraints: Vec<i8>,
    /// Groups of columns. If there are any, the columns on a path through a tree share a group.
    pub interaction_constraints: Vec<Vec<u32>>,
    /// Where the exact method sends missing values.
    pub default_direction: DefaultDirection,
    /// The most histograms that are kept for subtraction. It changes memory and time, not the model.
    pub max_cached_hist_node: u32,
    /// The chance that a round leaves each earlier tree out of its gradients.
    pub rate_drop: f32,
    /// The chance that a round drops no tree after all.
    pub skip_drop: f32,
    /// Whether a round that is not skipped drops at least one tree.
    pub one_drop: bool,
    /// How dropout picks trees.
    pub sample_type: SampleType,
    /// What a new tree weighs after dropout.
    pub normalize_type: NormalizeType,
    /// The order in which linear weights move.
    pub feature_selector: FeatureSelector,
    /// How many weights `greedy` and `thrifty` move in a round; 0 is all.
    pub top_k: u32,
    /// A linear model stops changing once no weight moves by more than this in a round.
    pub tolerance: f32,
    /// Decides which rows and columns are sampled.
    pub seed: u64,
    /// What prediction does with a category that training never saw.
    pub unseen_category: Unseen,
    /// Where to train, predict and explain.
    pub device: Device,
    /// Threads to use; 0 leaves it to the `threads` knob.
    pub nthread: usize,
    /// From 0 to 3. At 0, Python and the command line show no warnings.
    pub verbosity: u32,
    /// Whether an unknown name gets a warning.
    pub validate_parameters: bool,
}

impl Params {
    /// Sets a parameter from its value as Python's `str` prints it. `eval_metric` adds to its list,
    /// `num_class` replaces the default objective with `multi:softmax`, and `objective` also takes
    /// the text of a [`Loss`]. An unknown name only gets a warning.
    ///
    /// # Errors
    ///
    /// If the parameter does not take the value, or the value is not supported yet. Nothing
    /// changes then.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let value = value.trim();
        if name == "objective" && value.starts_with(Loss::PREFIX) {
            self.set("loss_formula", value)?;
        } else if let Some(parameter) = BUILT.iter().find(|known| known.names.contains(&name)) {
            (parameter.parse)(self, name, value)?;
            match name {
                "loss_formula" if !value.is_empty() => self.objective = Objective::Custom,
                "objective" if self.objective != Objective::Custom => self.loss_formula = None,
                _ => {}
            }
            if name == "num_class" && self.num_class > 1 && self.objective == Objective::default() {
                self.objective = Objective::Softmax;
            }
        } else if let Some((_, accepted)) = NOT_BUILT.iter().find(|(known, _)| *known == name) {
            accepted.check(name, value)?;
        } else if self.validate_parameters && self.verbosity > 0 {
            let built = BUILT.iter().flat_map(|parameter| parameter.names);
            let known = built.chain(NOT_BUILT.iter().map(|(name, _)| name));
            warn(format!(
                "parameter `{name}` is unknown and has no effect{}",
                suggestion(name, known.copied())
            ));
        }
        Ok(())
    }

    /// Sets many parameters, in an order that does not depend on theirs: of two aliases, the
    /// alphabetically later wins. The metrics that they name replace those set before.
    ///
    /// # Errors
    ///
    /// As [`set`](Self::set). None of them is set then.
    pub fn set_all(
        &mut self,
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<()> {
        let pairs: Vec<_> = pairs.into_iter().collect();
        let mut pairs: Vec<_> =
            pairs.iter().map(|(name, value)| (name.as_ref(), value.as_ref())).collect();
        // Those that decide about warnings go first.
        pairs
            .sort_by_key(|&(name, _)| (!matches!(name, "verbosity" | "validate_parameters"), name));
        let mut changed = self.clone();
        if pairs.iter().any(|&(name, _)| name == "eval_metric") {
            changed.eval_metric.clear();
        }
        pairs.into_iter().try_for_each(|(name, value)| changed.set(name, value))?;
        *self = changed;
        Ok(())
    }

    /// Checks each field's range, and that the fields agree with each other.
    ///
    /// # Errors
    ///
    /// If they do not.
    pub fn validate(&self) -> Result<()> {
        let mut scratch = Self::default();
        // A loss is valid once it exists.
        for parameter in BUILT.iter().filter(|parameter| parameter.names != ["loss_formula"]) {
            (parameter.parse)(&mut scratch, parameter.names[0], &(parameter.print)(self))?;
        }
        if self.objective == Objective::Custom {
            self.own_loss()?;
        }
        ensure!(
            self.loss_formula.as_ref() == self.loss(),
            "`loss_formula` is set, but the objective is `{}`; set the two with `with_loss`",
            self.objective
        );
        ensure!(
            self.num_class <= 1
                || self.objective.is_multiclass()
                || self.loss().is_some_and(|loss| loss.inputs().margins == self.num_class),
            "objective `{}` does not take `num_class` {}; leave it unset, or use `multi:softprob`",
            self.objective,
            self.num_class
        );
        self.objective.base_margins(self.base_score.as_deref().unwrap_or_default()).map(drop)
    }

    /// Whether a model that is loaded decides this parameter, whatever was set before. It decides
    /// its objective's too, if those that were set have gone into an `earlier` model.
    pub(crate) fn is_of_the_model(name: &str, earlier: bool) -> bool {
        match name {
            "base_score" | "boost_from_average" | "booster" | "num_class" | "num_target"
            | "objective" | "loss_formula" => true,
            "expectile_alpha"
            | "huber_slope"
            | "ndcg_exp_gain"
            | "quantile_alpha"
            | "scale_pos_weight"
            | "tweedie_variance_power" => earlier,
            _ => earlier && (name.starts_with("aft_") || name.starts_with("lambdarank_")),
        }
    }

    /// `eta`, or the booster's default for it.
    pub fn learning_rate(&self) -> f32 {
        self.eta.unwrap_or(if self.booster == Booster::Linear { 0.5 } else { 0.3 })
    }

    /// `lambda`, or the booster's default for it.
    pub fn l2_penalty(&self) -> f32 {
        self.lambda.unwrap_or(if self.booster == Booster::Linear { 0.0 } else { 1.0 })
    }

    /// The margins that a model with this `base_score` starts from. As in XGBoost, all of a linear
    /// model's outputs start from the first, and its biases learn the rest.
    pub(crate) fn intercept(&self, base_score: &[f32]) -> Result<Vec<f32>> {
        let mut margins = self.objective.base_margins(base_score)?;
        if let (Booster::Linear, [first, rest @ ..]) = (self.booster, &mut margins[..]) {
            rest.fill(*first);
        }
        Ok(margins)
    }

    /// Whether any column has a direction.
    pub(crate) fn is_monotone(&self) -> bool {
        self.monotone_constraints.iter().any(|&way| way != 0)
    }

    /// `scale_pos_weight`, if the objective takes it.
    pub(crate) fn positive_weight(&self) -> f32 {
        if self.objective.takes_scale_pos_weight() { self.scale_pos_weight } else { 1.0 }
    }

    /// `max_delta_step`, or the objective's default for it.
    pub(crate) fn longest_step(&self) -> f32 {
        self.max_delta_step.unwrap_or(if self.objective == Objective::Poisson { 0.7 } else { 0.0 })
    }

    /// `lambdarank_num_pair_per_sample`, or the pair method's default for it.
    pub(crate) fn pair_count(&self) -> u32 {
        // XGBoost writes the greatest count for none.
        let given = self.lambdarank_num_pair_per_sample.filter(|&count| count < u32::MAX);
        given.unwrap_or(if self.lambdarank_pair_method == PairMethod::TopK { USUAL_TOP } else { 1 })
    }

    /// The metrics for evaluation sets: `eval_metric`, or else the objective's own.
    pub fn metrics(&self) -> Vec<Metric> {
        if self.eval_metric.is_empty() && !self.disable_default_eval_metric {
            return vec![self.objective.default_metric(self)];
        }
        self.eval_metric.clone()
    }

    /// Whether a field has this name or alias.
    pub(crate) fn has(name: &str) -> bool {
        BUILT.iter().any(|parameter| parameter.names.contains(&name))
    }

    /// The value of the parameter with this name or alias, as [`set`](Self::set) takes it; empty
    /// if it is unset.
    pub fn get(&self, name: &str) -> Option<String> {
        let parameter = BUILT.iter().find(|parameter| parameter.names.contains(&name));
        parameter.map(|parameter| (parameter.print)(self))
    }

    /// The name and value of every field that has one, as [`set_all`](Self::set_all) takes them.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let pairs = BUILT.iter().map(|parameter| (parameter.names[0], (parameter.print)(self)));
        pairs.filter(|(_, value)| !value.is_empty()).collect()
    }
}
