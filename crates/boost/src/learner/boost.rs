//! One round of boosting.

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure, error};
use tensorwood_collective::Group;

use super::Learner;
use super::round::Forest;
use super::trainer::{Prepared, Trainer, check_not_empty};
use crate::dataset::Whole;
use crate::grow::{Rules, Source, check_constraints};
use crate::model::first_weights;
use crate::params::plan::{Method, Plan};
use crate::{
    Dataset, GradientPair, Objective, Params, PositionBias, ProcessType, Round, Tree, Updater,
};

/// A loss's first and second derivatives: as many for each row, row after row, with weights applied.
#[derive(Clone, Copy, Debug)]
pub struct Derivatives<'a> {
    /// The first.
    pub gradients: &'a [f32],
    /// The second.
    pub hessians: &'a [f32],
}

impl Derivatives<'_> {
    /// A run of `rows` pairs for each of `outputs`.
    fn pairs(self, rows: usize, outputs: usize) -> Result<Vec<GradientPair>> {
        let Self { gradients, hessians } = self;
        ensure!(
            gradients.len() == rows * outputs && hessians.len() == rows * outputs,
            "the objective gave {} gradients and {} Hessians, but {rows} rows of {outputs} outputs need {}",
            gradients.len(),
            hessians.len(),
            rows * outputs
        );
        let mut pairs = Vec::with_capacity(rows * outputs);
        for output in 0..outputs {
            let places = (output..rows * outputs).step_by(outputs);
            pairs.extend(
                places.map(|at| GradientPair { gradient: gradients[at], hessian: hessians[at] }),
            );
        }
        Ok(pairs)
    }
}

/// The derivatives that a caller gives in place of the objective's.
#[derive(Default)]
struct Given {
    pairs: Option<Vec<GradientPair>>,
    /// Those that choose the splits, if they are others.
    reduced: Option<Vec<GradientPair>>,
}

impl Given {
    /// Gives zeros to the row that stands in for a worker's, if it has none.
    fn pad(&mut self, group: &Group, rows: usize, outputs: usize) -> Result<()> {
        let zeros = GradientPair::default();
        self.pairs.iter_mut().for_each(|pairs| pairs.resize(rows * outputs, zeros));
        if let Some(reduced) = &mut self.reduced {
            let mut width = [reduced.len() / rows.max(1)];
            group.reduce(&mut width, usize::max)?;
            reduced.resize(rows * width[0], zeros);
        }
        Ok(())
    }
}

/// What a round has made.
struct Fitted {
    trees: Vec<Tree>,
    /// A linear model's weights after it.
    weights: Option<Vec<f32>>,
    position_bias: PositionBias,
}

impl Learner {
    /// Takes the model's columns and intercept from `data`, unless there is a model already.
    /// [`update`](Self::update) and [`boost`](Self::boost) do this themselves.
    ///
    /// # Errors
    ///
    /// If `data` is empty, or its labels do not suit the objective.
    pub fn prepare(&mut self, data: &Dataset) -> Result<()> {
        let is_new = self.model().is_none();
        if !(is_new || self.is_blank()) {
            return Ok(());
        }
        data.on_workers(|group, data| self.start_model(group, data, is_new))
    }

    /// Whether its model is only what [`prepare_for_custom_loss`](Self::prepare_for_custom_loss)
    /// made, and so has learnt nothing.
    pub fn is_blank(&self) -> bool {
        self.awaits_intercept && self.rounds() == 0
    }

    fn start_model(&mut self, group: &Group, data: &Dataset, is_new: bool) -> Result<()> {
        check_not_empty(data)?;
        let Whole { schema, feature_types, .. } = data.whole(group)?;
        let (params, targets) = (&self.model.params, data.targets(group)?);
        let objective = params.objective;
        if data.labels().is_some() && params.boost_from_average && params.base_score.is_none() {
            objective.check_labels(params, &targets)?;
        }
        let base_score = objective.estimate_base_score(self.cpu()?, params, &targets)?;
        let weights = first_weights(params.booster, schema.columns, base_score.len())?;
        self.intercept = params.intercept(&base_score)?;
        self.awaits_intercept = false;
        self.release();
        if !is_new && base_score.len() == self.model.outputs {
            self.model.base_score = base_score;
            return Ok(());
        }
        self.forget_layouts();
        self.model.schema = schema;
        self.model.feature_types = feature_types.unwrap_or_default().into();
        (self.model.outputs, self.model.base_score) = (base_score.len(), base_score);
        self.model.linear = weights;
        Ok(())
    }

    /// A caller's gradients were taken at the intercept that there is.
    fn prepare_once(&mut self, data: &Dataset) -> Result<()> {
        if self.model().is_some() { Ok(()) } else { self.prepare(data) }
    }

    /// As [`prepare`](Self::prepare), for a loss of the caller's own: the labels tell nothing of
    /// its best intercept. If the first round is the objective's after all, it estimates one.
    ///
    /// # Errors
    ///
    /// If `data` is empty.
    pub fn prepare_for_custom_loss(&mut self, data: &Dataset) -> Result<()> {
        if self.model().is_some() {
            return Ok(());
        }
        let estimates = std::mem::take(&mut self.model.params.boost_from_average);
        let prepared = self.prepare(data);
        (self.model.params.boost_from_average, self.awaits_intercept) =
            (estimates, prepared.is_ok());
        prepared
    }

    /// Adds a round of trees that lower the objective's loss on `data`.
    ///
    /// On a thread that is [in a job](Group::current), every worker must call it with its share of
    /// the rows. Each gets the model that all the rows would give in the order of the workers' ranks.
    ///
    /// # Errors
    ///
    /// If `data` does not suit the model or the objective, or the call is interrupted. The model
    /// then has none of this round's trees.
    pub fn update(&mut self, data: &Dataset) -> Result<()> {
        self.prepare(data)?;
        self.add_round(data, Given::default())
    }

    /// Adds a round for a loss of the caller's own, given its derivatives at the margins that
    /// [`training`](crate::PredictOptions::training) predicts: one for each output, row after row,
    /// with weights applied.
    ///
    /// # Errors
    ///
    /// As [`update`](Self::update), or if there are too many or too few derivatives, or one is
    /// not finite.
    pub fn boost(&mut self, data: &Dataset, gradients: &[f32], hessians: &[f32]) -> Result<()> {
        self.prepare_once(data)?;
        let pairs = Derivatives { gradients, hessians }.pairs(data.rows(), self.model.outputs)?;
        self.add_round(data, Given { pairs: Some(pairs), reduced: None })
    }

    /// As [`boost`](Self::boost), for vector leaves whose splits are chosen by other derivatives
    /// than their values. Those `for_splits` may be fewer a row, which is quicker.
    ///
    /// # Errors
    ///
    /// As `boost`, or unless the trees have vector leaves and no monotone constraints.
    pub fn boost_reduced(
        &mut self,
        data: &Dataset,
        for_splits: Derivatives,
        for_leaves: Derivatives,
    ) -> Result<()> {
        self.prepare_once(data)?;
        let (rows, outputs) = (data.rows(), self.model.outputs);
        ensure!(
            Plan::new(self.params(), outputs)?.has_vector_leaves,
            "reduced gradients need vector leaf trees; set `multi_strategy=multi_output_tree`"
        );
        ensure!(
            !self.params().is_monotone(),
            "Monotonic constraints are not supported with reduced gradients; leave one of them out"
        );
        let reduced = for_splits.pairs(rows, (for_splits.gradients.len() / rows.max(1)).max(1))?;
        self.add_round(
            data,
            Given { pairs: Some(for_leaves.pairs(rows, outputs)?), reduced: Some(reduced) },
        )
    }

    /// The number that the next round will have: 0 if it starts to revise the model's trees.
    pub fn next_round(&self) -> usize {
        if self.is_about_to_revise() { 0 } else { self.rounds() }
    }

    pub(super) fn is_about_to_revise(&self) -> bool {
        self.params().process_type == ProcessType::Revise
            && self.unrevised.is_none()
            && self.model.linear.is_none()
    }

    fn add_round(&mut self, data: &Dataset, mut given: Given) -> Result<()> {
        data.on_workers(|group, data| {
            given.pad(group, data.rows(), self.model.outputs)?;
            self.add_round_among(group, data, given)
        })
    }

    fn add_round_among(&mut self, group: &Group, data: &Dataset, given: Given) -> Result<()> {
        check_constraints(&self.model.params, &self.model.schema)?;
        let plan = Plan::new(self.params(), self.model.outputs)?;
        if !self.is_about_to_revise() {
            return self.follow(group, plan, data, given);
        }
        let mut revised = self.slice([])?;
        revised.unrevised = Some(self.model.rounds().map(<[Tree]>::to_vec).collect());
        revised.follow(group, plan, data, given)?;
        *self = revised;
        Ok(())
    }

    /// The trainer is put back only on success, so a failure leaves nothing stale.
    fn follow(&mut self, group: &Group, plan: Plan, data: &Dataset, given: Given) -> Result<()> {
        let (cpu, round) = (self.cpu()?.for_many_jobs(), self.rounds());
        let mut trainer = self.take_trainer(cpu, group, data, plan)?;
        if given.pairs.is_none() && !std::mem::replace(&mut trainer.has_checked_labels, true) {
            self.params().objective.check_labels(self.params(), &data.targets(group)?)?;
        }
        let dropped = self.dropped_trees();
        let needs_margins = match trainer.rows {
            Prepared::Binned(_) => trainer.current_engine().is_none() || !dropped.is_empty(),
            _ => given.pairs.is_none(),
        };
        let margins = needs_margins.then(|| self.margins_for_round(cpu, data)).transpose()?;
        let Fitted { mut trees, weights, position_bias } =
            self.fit(cpu, &mut trainer, data, margins, given, !dropped.is_empty())?;
        let is_finite = |tree: &Tree| {
            tree.nodes.iter().all(|node| node.value.is_finite())
                && tree.vectors.iter().all(|value| value.is_finite())
        };
        ensure!(
            trees.iter().all(is_finite),
            "in round {round}, a leaf is too large for float32; raise `lambda` or set `max_delta_step`"
        );
        if round == 0 && weights.is_none() && group.rank() == 0 {
            warn_if_too_light(&trees, &self.model.params, data);
        }

        if weights.is_some() || !dropped.is_empty() {
            self.cache.clear();
        }
        self.share_with_dropped(&dropped, &mut trees);
        (self.model.linear, self.model.position_bias) = (weights, position_bias);
        self.model.trees.extend(trees);
        self.model.round_ends.push(self.model.trees.len());
        self.forget_layouts();
        self.trainer = Some(trainer);
        Ok(())
    }

    /// `margins` are missing only if the trainer has them, or they are not needed.
    fn fit(
        &self,
        cpu: Cpu,
        trainer: &mut Trainer,
        data: &Dataset,
        margins: Option<Vec<f32>>,
        Given { pairs, reduced }: Given,
        has_dropped: bool,
    ) -> Result<Fitted> {
        let (model, params, group, plan) =
            (&self.model, self.params(), &trainer.group, &trainer.plan);
        let targets = data.targets(group)?;
        // The exact method leaves `gamma` to pruning.
        let gamma =
            if plan.method == Method::Exact { 0.0 } else { f64::from(params.gamma).next_down() };
        let rules =
            Rules::new(params, trainer.noise.max(gamma), trainer.feature_weights.as_deref());
        let adds_leaves = plan.revisions.is_empty() && reduced.is_none() && !has_dropped;
        let forest = Forest { cpu, group, model, data, plan, rules, adds_leaves };
        let grow = |source: &mut dyn Source, output| forest.grow(source, output);
        let mut round = Round { index: self.rounds(), position_bias: model.position_bias.clone() };
        let mut on_host = |pairs: Option<Vec<GradientPair>>| -> Result<_> {
            let Some(margins) = margins.as_ref().filter(|_| pairs.is_none()) else {
                return Ok(pairs.unwrap_or_default());
            };
            let mut pairs = vec![GradientPair::default(); margins.len()];
            params
                .objective
                .gradients(cpu, params, margins, &targets, &mut round, &mut pairs)
                .map(|()| pairs)
        };

        let (mut trees, pairs) = match &mut trainer.rows {
            Prepared::Binned(rows) => {
                margins.iter().try_for_each(|margins| rows.engine.set_margins(margins))?;
                match reduced.as_ref().or(pairs.as_ref()) {
                    Some(pairs) => rows.engine.set_pairs(pairs)?,
                    None => rows.engine.differentiate(cpu, params, &targets, &mut round)?,
                }
                if plan.method == Method::Approx {
                    rows.follow_hessians(cpu, group, model, plan, data)?;
                }
                let pairs = match pairs {
                    None if plan.revisions.contains(&Updater::Refresh) => {
                        rows.engine.all_pairs()?.into_owned()
                    }
                    pairs => pairs.unwrap_or_default(),
                };
                let width = match &reduced {
                    Some(reduced) => reduced.len() / data.rows(),
                    None if plan.has_vector_leaves => model.outputs,
                    None => 1,
                };
                rows.is_current = adds_leaves;
                (rows.engine.grow_each(cpu, width, &grow)?, pairs)
            }
            Prepared::Sorted(columns) => {
                let pairs = on_host(pairs)?;
                (columns.grow_each(cpu, &mut pairs.clone(), &grow)?, pairs)
            }
            Prepared::AsGiven => {
                let rounds = self.unrevised.as_deref().unwrap_or_default();
                let trees = rounds.get(self.rounds()).ok_or_else(|| {
                    error!("`process_type=update` has revised all {} of the model's rounds; ask for no more than that", rounds.len())
                })?;
                (trees.clone(), on_host(pairs)?)
            }
            Prepared::Linear(descent) => {
                let (pairs, weights) =
                    (on_host(pairs)?, model.linear.as_deref().unwrap_or_default());
                forest.check_finite(&pairs)?;
                let weights = Some(descent.step(cpu, params, round.index, &pairs, weights)?);
                return Ok(Fitted {
                    trees: Vec::new(),
                    weights,
                    position_bias: round.position_bias,
                });
            }
        };
        if let Some(reduced) = &reduced {
            forest.fit_leaves(&mut trees, reduced, &pairs)?;
        }
        forest.revise(&mut trees, &pairs)?;
        Ok(Fitted { trees, weights: None, position_bias: round.position_bias })
    }
}

/// Weights that add up to 1 allow no split under the default parameters. Nor do large labels under
/// a loss whose curvature fades.
fn warn_if_too_light(trees: &[Tree], params: &Params, data: &Dataset) {
    let fix = match params.objective {
        Objective::SquaredLogError => "fit ln(1 + label) with `reg:squarederror`",
        Objective::PseudoHuber => "raise `huber_slope` towards the size of the residuals",
        Objective::Custom => "multiply the loss by a large constant",
        objective if data.weights().is_some() && !objective.is_ranking() => {
            "scale the weights to average 1"
        }
        _ => return,
    };
    let heaviest = trees.iter().map(|tree| tree.nodes[0].cover).fold(0.0, f32::max);
    let needed = 2.0 * params.min_child_weight;
    if heaviest < needed && data.rows() as f32 >= needed {
        warn(format!(
            "no split is possible: the rows' weighted Hessians add up to {heaviest}, less than \
             twice `min_child_weight`; {fix}, or lower that parameter"
        ));
    }
}
