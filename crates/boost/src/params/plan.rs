//! What a round does, as `booster`, `tree_method`, `updater` and `process_type` decide between them.

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, bail, ensure};

use super::Params;
use super::choices::{Booster, FeatureSelector, MultiStrategy, ProcessType, TreeMethod, Updater};
use crate::{Dataset, Device, Metric, Objective};

const FOR_LINEAR_MODELS: [&str; 3] = ["feature_selector", "top_k", "tolerance"];
const FOR_TREES: [&str; 26] = [
    "tree_method",
    "process_type",
    "refresh_leaf",
    "multi_strategy",
    "num_parallel_tree",
    "gamma",
    "min_child_weight",
    "subsample",
    "sampling_method",
    "colsample_bytree",
    "colsample_bylevel",
    "colsample_bynode",
    "max_depth",
    "max_leaves",
    "max_bin",
    "max_cat_to_onehot",
    "max_cat_threshold",
    "grow_policy",
    "monotone_constraints",
    "interaction_constraints",
    "default_direction",
    "rate_drop",
    "skip_drop",
    "one_drop",
    "sample_type",
    "normalize_type",
];

/// Where a round's trees or weights come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Hist,
    Approx,
    Exact,
    /// The model's own trees.
    Revise,
    Linear,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    pub method: Method,
    /// `prune` and `refresh`, in the order in which each tree goes through them.
    pub revisions: Vec<Updater>,
    pub has_vector_leaves: bool,
    pub has_dropout: bool,
}

impl Params {
    /// These parameters, for rounds that grow trees.
    #[must_use]
    pub(crate) fn without_revision(self) -> Self {
        match self.process_type {
            ProcessType::Revise => {
                Self { process_type: ProcessType::Grow, updater: Vec::new(), ..self }
            }
            ProcessType::Grow => self,
        }
    }

    /// Whether `name` belongs to objectives and metrics, none of which is in use.
    fn has_no_loss_for(&self, name: &str) -> bool {
        let (objective, metrics) = (self.objective, self.metrics());
        let serves = |own, metric| objective == own || metrics.contains(&metric);
        !match name {
            "huber_slope" => serves(Objective::PseudoHuber, Metric::Mphe),
            "quantile_alpha" => serves(Objective::Quantile, Metric::Quantile),
            "expectile_alpha" => serves(Objective::Expectile, Metric::Expectile),
            "tweedie_variance_power" => objective == Objective::Tweedie,
            "ndcg_exp_gain" => {
                objective == Objective::RankNdcg
                    || metrics.iter().any(|metric| matches!(metric, Metric::Ndcg(_)))
            }
            _ if name.starts_with("aft_") => serves(Objective::Aft, Metric::AftLoss),
            _ if name.starts_with("lambdarank_") => objective.is_ranking(),
            _ => true,
        }
    }
    /// Whether training takes a binned dataset, which needs less memory than one of values.
    pub fn trains_on_bins(&self) -> bool {
        matches!(steps(self), Ok((Method::Hist, _)))
    }
}

impl Plan {
    /// The plan for a model with this many outputs.
    pub fn new(params: &Params, outputs: usize) -> Result<Self> {
        let (method, revisions) = steps(params)?;
        let is_grown = !matches!(method, Method::Revise | Method::Linear);
        let has_vector_leaves =
            is_grown && outputs > 1 && params.multi_strategy == MultiStrategy::MultiOutputTree;
        ensure!(
            !has_vector_leaves || (method == Method::Hist && !revisions.contains(&Updater::Prune)),
            "only the `hist` tree method grows vector leaves; use that, or `multi_strategy=one_output_per_tree`"
        );
        ensure!(
            method != Method::Exact || params.colsample_bynode == 1.0,
            "the `exact` tree method takes no column sample by node; use `colsample_bylevel`, or `hist`"
        );
        ensure!(
            !revisions.contains(&Updater::Refresh) || !params.is_monotone(),
            "the `refresh` updater cannot keep to `monotone_constraints`; leave one of them out"
        );
        Ok(Self {
            method,
            revisions,
            has_vector_leaves,
            has_dropout: is_grown && params.has_dropout(),
        })
    }

    /// Whether there are kernels for it.
    pub fn runs_on_gpu(&self) -> bool {
        matches!(self.method, Method::Hist | Method::Approx) && !self.has_vector_leaves
    }

    /// Checks that the method can read `data`.
    pub fn check(&self, data: &Dataset) -> Result<()> {
        let name = match self.method {
            Method::Hist | Method::Revise => return Ok(()),
            Method::Approx => "the `approx` tree method",
            Method::Exact => "the `exact` tree method",
            Method::Linear => "the linear booster",
        };
        ensure!(
            self.method == Method::Approx
                || !data.schema().kinds.iter().any(|kind| kind.is_categorical()),
            "{name} does not take categorical features; use trees grown by `hist`, or one-hot columns"
        );
        ensure!(
            data.max_bin().is_none(),
            "Only the `hist` tree method trains on a binned matrix; give {name} a `DMatrix`"
        );
        Ok(())
    }

    /// Names the parameters that are set, but that this plan has no use for.
    pub fn warn_of_unused(&self, params: &Params) {
        if params.positive_weight() != params.scale_pos_weight {
            warn(format!(
                "`scale_pos_weight` has no effect on objective `{}`; weight the rows instead",
                params.objective
            ));
        }
        let is_unused = |name: &str| match (self.method, name) {
            (Method::Linear, "top_k") => !matches!(
                params.feature_selector,
                FeatureSelector::Greedy | FeatureSelector::Thrifty
            ),
            (Method::Linear, "max_delta_step") => params.objective != Objective::Poisson,
            (Method::Linear, _) => FOR_TREES.contains(&name),
            (_, "tree_method") => !params.updater.is_empty(),
            (Method::Exact, "max_bin") | (Method::Hist | Method::Approx, "default_direction") => {
                true
            }
            _ => FOR_LINEAR_MODELS.contains(&name),
        };
        let chosen = match self.method {
            Method::Linear => "this linear booster",
            _ if params.updater.is_empty() => "this tree method",
            _ => "this `updater`",
        };
        let defaults = Params::default().pairs();
        let is_set = |pair: &_| params.validate_parameters && !defaults.contains(pair);
        for (name, _) in params.pairs().into_iter().filter(is_set) {
            if is_unused(name) {
                warn(format!("parameter `{name}` is not used by {chosen}"));
            } else if params.has_no_loss_for(name) {
                warn(format!("parameter `{name}` is not used by objective `{}`", params.objective));
            }
        }
        if params.device != Device::Cpu && !self.runs_on_gpu() {
            warn(
                "training runs on the CPU: the GPU grows only scalar trees, by `hist` and `approx`",
            );
        }
    }
}

fn steps(params: &Params) -> Result<(Method, Vec<Updater>)> {
    use Updater::{CoordinateDescent, GrowApprox, GrowExact, GrowHist, Prune, Refresh, Shotgun};

    let updaters = &params.updater[..];
    if params.booster == Booster::Linear {
        let is_ordered =
            matches!(params.feature_selector, FeatureSelector::Cyclic | FeatureSelector::Shuffle);
        ensure!(
            params
                .base_score
                .iter()
                .flat_map(|scores| scores.windows(2))
                .all(|two| two[0] == two[1]),
            "the linear booster takes one `base_score` for all outputs; give a number, or `base_margin`"
        );
        match updaters {
            [CoordinateDescent] => {}
            [] | [Shotgun] => ensure!(
                is_ordered,
                "`feature_selector={}` needs `updater=coord_descent`",
                params.feature_selector
            ),
            _ => bail!("the linear booster's `updater` is `shotgun` or `coord_descent`"),
        }
        return Ok((Method::Linear, Vec::new()));
    }
    let (method, revisions) = match (params.process_type, updaters) {
        (ProcessType::Revise, []) => {
            bail!("`process_type=update` needs `updater` to be `refresh`, `prune` or both")
        }
        (ProcessType::Revise, all) => (Method::Revise, all),
        (_, []) => match params.tree_method {
            TreeMethod::Auto | TreeMethod::Hist => (Method::Hist, updaters),
            TreeMethod::Approx => (Method::Approx, updaters),
            TreeMethod::Exact => (Method::Exact, &[Prune][..]),
        },
        (_, [GrowHist, rest @ ..]) => (Method::Hist, rest),
        (_, [GrowApprox, rest @ ..]) => (Method::Approx, rest),
        (_, [GrowExact, rest @ ..]) => (Method::Exact, rest),
        (_, [first @ (Prune | Refresh), ..]) => bail!(
            "updater `{first}` grows no trees; to revise a model's own, set `process_type=update`"
        ),
        (_, [first, ..]) => bail!("updater `{first}` needs `booster=gblinear`"),
    };
    if let Some(other) = revisions.iter().find(|updater| !matches!(updater, Prune | Refresh)) {
        bail!("updater `{other}` cannot revise a tree; only `prune` and `refresh` can");
    }
    Ok((method, revisions.to_vec()))
}
