//! One round of boosting.

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, bail, ensure};

use super::Learner;
use crate::dataset::Identity;
use crate::grow::{MemorySource, Rules, check_constraints, grow, make_summable};
use crate::{Dataset, GradientPair, Model};

/// What training on one dataset keeps from round to round.
pub(super) struct Trainer {
    data: Identity,
    pub source: MemorySource,
    /// This tree and all later ones were grown on the cuts of `source`.
    pub first_tree: usize,
    min_gain: f64,
    has_checked_labels: bool,
}

impl Learner {
    /// Takes the model's columns and intercept from `data`, unless there is a model already.
    /// [`update`](Self::update) and [`boost`](Self::boost) do this themselves.
    ///
    /// # Errors
    ///
    /// If `data` is empty, or its labels do not suit the objective.
    pub fn prepare(&mut self, data: &Dataset) -> Result<()> {
        if self.model().is_some() {
            return Ok(());
        }
        check_not_empty(data)?;
        let (params, targets) = (&self.model.params, data.targets());
        let objective = params.objective;
        if data.labels().is_some() && params.boost_from_average && params.base_score.is_none() {
            objective.check_labels(params, &targets)?;
        }
        let base_score = objective.estimate_base_score(self.cpu()?, params, &targets)?;
        self.intercept = objective.base_margins(&base_score)?;
        self.model.schema = data.schema().clone();
        (self.model.outputs, self.model.base_score) = (base_score.len(), base_score);
        Ok(())
    }

    /// Adds a round of trees that lower the objective's loss on `data`.
    ///
    /// # Errors
    ///
    /// If `data` does not suit the model or the objective, or the call is interrupted. The model
    /// then has none of this round's trees.
    pub fn update(&mut self, data: &Dataset) -> Result<()> {
        self.add_round(data, |cpu, model, trainer, margins| {
            let (params, targets) = (&model.params, data.targets());
            if !trainer.has_checked_labels {
                params.objective.check_labels(params, &targets)?;
                trainer.has_checked_labels = true;
            }
            params.objective.gradients(cpu, params, margins, &targets, &mut trainer.source.pairs)
        })
    }

    /// Adds a round of trees for a loss of the caller's own, given its derivatives at the current
    /// [`margins`](Self::margins): one for each output, row after row, with weights applied.
    ///
    /// # Errors
    ///
    /// As [`update`](Self::update), or if there are too many or too few derivatives, or one is
    /// not finite.
    pub fn boost(&mut self, data: &Dataset, gradients: &[f32], hessians: &[f32]) -> Result<()> {
        self.add_round(data, |_, model, trainer, margins| {
            ensure!(
                gradients.len() == margins.len() && hessians.len() == margins.len(),
                "the objective gave {} gradients and {} Hessians, but {} rows of {} outputs need {}",
                gradients.len(),
                hessians.len(),
                data.rows(),
                model.outputs,
                margins.len()
            );
            for (output, pairs) in trainer.source.pairs.chunks_mut(data.rows()).enumerate() {
                for (pair, at) in pairs.iter_mut().zip((output..).step_by(model.outputs)) {
                    *pair = GradientPair { gradient: gradients[at], hessian: hessians[at] };
                }
            }
            Ok(())
        })
    }

    /// The trainer and the margins are put back only on success, so a failure leaves nothing stale.
    fn add_round(
        &mut self,
        data: &Dataset,
        differentiate: impl FnOnce(Cpu, &Model, &mut Trainer, &[f32]) -> Result<()>,
    ) -> Result<()> {
        self.prepare(data)?;
        let (cpu, rows, round) = (self.cpu()?.for_many_jobs(), data.rows(), self.rounds());
        let trainer = self.trainer.take().filter(|trainer| trainer.data.is(data));
        let mut trainer = trainer.map_or_else(|| self.start_training(cpu, data), Ok)?;
        let mut margins = self.take_margins(cpu, data)?;
        let model = &self.model;
        differentiate(cpu, model, &mut trainer, &margins.values)?;

        check_constraints(&model.params, &model.schema)?;
        let rules = Rules::new(&model.params, trainer.min_gain);
        let source = &mut trainer.source;
        source.cpu = cpu;
        let mut trees = Vec::with_capacity(model.outputs);
        for (output, margins) in margins.values.chunks_mut(rows).enumerate() {
            source.first_pair = output * rows;
            let pairs = &mut source.pairs[output * rows..][..rows];
            if !make_summable(cpu, pairs)? {
                let is_bad =
                    |pair: &GradientPair| !(pair.gradient.is_finite() && pair.hessian.is_finite());
                let row = pairs.iter().position(is_bad).unwrap_or_default();
                let GradientPair { gradient, hessian } = pairs[row];
                bail!(
                    "in round {round}, row {row} has gradient {gradient} and Hessian {hessian}; both \
                     must be finite, so check the objective and that row's label and weight"
                );
            }
            let tree = grow(source, &rules, model.trees.len() + output, output)?;
            ensure!(
                tree.nodes.iter().all(|node| node.value.is_finite()),
                "in round {round}, a leaf is too large for float32; raise `lambda` or set `max_delta_step`"
            );
            source.routes.add_leaves(cpu, &source.bins, &tree, margins)?;
            trees.push(tree);
        }

        self.model.trees.extend(trees);
        self.model.round_ends.push(self.model.trees.len());
        self.predictor.take();
        self.plan.take();
        margins.trees = self.model.trees.len();
        self.cache.push(margins);
        self.trainer = Some(trainer);
        Ok(())
    }

    fn start_training(&self, cpu: Cpu, data: &Dataset) -> Result<Trainer> {
        check_not_empty(data)?;
        let model = &self.model;
        let binned = data.training_bins(cpu, model)?;
        if let Err(cause) = data.check_resolves(&model.schema, data.reading(model), &model.trees) {
            warn(format!("training goes on from approximate predictions: {cause}"));
        }
        let source = MemorySource::new(
            cpu,
            binned.bins.clone(),
            binned.layout(cpu)?,
            data.shared_weights(),
            model.outputs,
        )?;
        let min_gain = model.params.objective.min_gain(cpu, &data.targets())?;
        Ok(Trainer {
            data: data.identity(),
            source,
            first_tree: model.trees.len(),
            min_gain,
            has_checked_labels: false,
        })
    }
}

fn check_not_empty(data: &Dataset) -> Result<()> {
    let (rows, columns) = (data.rows(), data.columns());
    ensure!(rows > 0 && columns > 0, "cannot train on data with {rows} rows and {columns} columns");
    Ok(())
}
