//! One round of boosting.

use std::collections::HashMap;
use std::sync::Arc;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, bail, ensure};

use super::Learner;
use crate::bin::Cuts;
use crate::cuda::DeviceSource;
use crate::dataset::Identity;
use crate::grow::{Engine, MemoryEngine, Rules, Source, Start, check_constraints, grow};
use crate::{Condition, Dataset, GradientPair, Model, Params, Round, Tree};

pub(super) const APPROXIMATE: &str = "training goes on from approximate predictions, since the \
    model's earlier splits fall inside this matrix's bins; use a `DMatrix` for exact ones";

/// What training on one dataset keeps from round to round.
pub(super) struct Trainer {
    pub data: Identity,
    /// Its margins include all the model's trees.
    pub engine: Box<dyn Engine>,
    /// This tree and all later ones were grown on the cuts of `engine`.
    pub first_tree: usize,
    /// The cuts that the data came with, if it holds only bins.
    pub given_cuts: Option<Arc<[Cuts]>>,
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
        let (params, targets) = (&self.model.params, data.targets()?);
        let objective = params.objective;
        if data.labels().is_some() && params.boost_from_average && params.base_score.is_none() {
            objective.check_labels(params, &targets)?;
        }
        let base_score = objective.estimate_base_score(self.cpu()?, params, &targets)?;
        self.intercept = objective.base_margins(&base_score)?;
        self.model.schema = data.schema().clone();
        self.model.feature_types = data.feature_types().unwrap_or_default().to_vec();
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
        let mut round =
            Round { index: self.rounds(), position_bias: self.model.position_bias.clone() };
        self.add_round(data, |cpu, model, trainer| {
            let (params, targets) = (&model.params, data.targets()?);
            if !trainer.has_checked_labels {
                params.objective.check_labels(params, &targets)?;
                trainer.has_checked_labels = true;
            }
            trainer.engine.differentiate(cpu, params, &targets, &mut round)
        })?;
        self.model.position_bias = round.position_bias;
        Ok(())
    }

    /// Adds a round of trees for a loss of the caller's own, given its derivatives at the current
    /// [`margins`](Self::margins): one for each output, row after row, with weights applied.
    ///
    /// # Errors
    ///
    /// As [`update`](Self::update), or if there are too many or too few derivatives, or one is
    /// not finite.
    pub fn boost(&mut self, data: &Dataset, gradients: &[f32], hessians: &[f32]) -> Result<()> {
        self.add_round(data, |_, model, trainer| {
            let (rows, outputs) = (data.rows(), model.outputs);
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
                pairs.extend(places.map(|at| GradientPair { gradient: gradients[at], hessian: hessians[at] }));
            }
            trainer.engine.set_pairs(&pairs)
        })
    }

    /// The trainer is put back only on success, so a failure leaves nothing stale.
    fn add_round(
        &mut self,
        data: &Dataset,
        differentiate: impl FnOnce(Cpu, &Model, &mut Trainer) -> Result<()>,
    ) -> Result<()> {
        self.prepare(data)?;
        check_constraints(&self.model.params, &self.model.schema)?;
        let (cpu, round) = (self.cpu()?.for_many_jobs(), self.rounds());
        if let Some(other) = self.trainer.take_if(|trainer| !trainer.data.is(data)) {
            self.keep_margins(other.data, other.engine.margins()?.into_owned());
        }
        let mut trainer = self.trainer.take().map_or_else(|| self.start_training(cpu, data), Ok)?;
        differentiate(cpu, &self.model, &mut trainer)?;

        let (rules, first_tree) =
            (Rules::new(&self.model.params, trainer.min_gain), self.model.trees.len());
        let grow_one = |source: &mut dyn Source, output| {
            grow_checked(source, &rules, round, first_tree + output, output)
        };
        let trees = trainer.engine.grow_each(cpu, &grow_one)?;
        if round == 0 && data.weights().is_some() {
            warn_if_too_light(&trees, &self.model.params, data.rows());
        }

        self.model.trees.extend(trees);
        self.model.round_ends.push(self.model.trees.len());
        self.predictor.take();
        self.plan.take();
        self.trainer = Some(trainer);
        Ok(())
    }

    /// Lets later trees learn the categories that are new in `data`. Earlier trees go on sending
    /// them the way of missing values, so no prediction changes.
    fn admit_categories(&mut self, data: &Dataset) {
        let Model { schema, trees, .. } = &mut self.model;
        let mut new_codes = HashMap::new();
        for (column, kind) in schema.widened_kinds(data.schema()) {
            let counts = [&schema.kinds[column], &kind].map(|kind| kind.count().unwrap_or(0));
            new_codes.insert(column as u32, counts[0] as u32..counts[1] as u32);
            schema.kinds[column] = kind;
        }
        if new_codes.is_empty() {
            return;
        }
        let nodes = trees.iter_mut().flat_map(|tree| &mut tree.nodes);
        for split in nodes.filter_map(|node| node.split.as_mut()) {
            if let (Some(new), Condition::Among(codes)) =
                (new_codes.get(&split.feature), &mut split.condition)
            {
                let old = codes.iter().copied().filter(|&code| code < new.start);
                let added = (!split.default_left).then(|| new.clone());
                *codes = old.chain(added.into_iter().flatten()).collect();
            }
        }
        self.predictor.take();
        self.plan.take();
        self.release();
    }

    /// Remembers a missing marker that comes only with later training data.
    fn admit_marker(&mut self, marker: f32) {
        let known = self.model.schema.missing;
        if marker.is_nan() || marker == known {
            return;
        }
        if known.is_nan() {
            self.model.schema.missing = marker;
            self.release();
        } else {
            warn(format!(
                "this data marks missing values with {marker}, but the model remembers {known}; \
                 give `missing` when predicting from such data"
            ));
        }
    }

    fn start_training(&mut self, cpu: Cpu, data: &Dataset) -> Result<Trainer> {
        check_not_empty(data)?;
        self.admit_categories(data);
        self.admit_marker(data.schema().missing);
        let (binned, first_tree) = (data.training_bins(cpu, &self.model)?, self.model.trees.len());
        if data
            .check_resolves(&self.model.schema, data.reading(&self.model), &self.model.trees)
            .is_err()
        {
            warn(APPROXIMATE);
        }
        let start = if first_tree == 0 && data.base_margin().is_none() {
            Start::Intercept(&self.intercept)
        } else {
            Start::Margins(self.take_margins(cpu, data)?.values)
        };
        let params = &self.model.params;
        let engine: Box<dyn Engine> = match params.device.gpu()? {
            Some(gpu) => {
                Box::new(DeviceSource::new(cpu, binned.device(&gpu)?, data.weights(), start)?)
            }
            None => Box::new(MemoryEngine::new(
                binned.host()?.clone(),
                binned.layout(cpu)?.clone(),
                data.shared_weights(),
                start,
            )?),
        };
        let min_gain = params.objective.min_gain(cpu, &data.targets()?)?;
        Ok(Trainer {
            data: data.identity(),
            engine,
            first_tree,
            given_cuts: data.cuts().cloned(),
            min_gain,
            has_checked_labels: false,
        })
    }
}

/// Grows the model's tree number `index` and adds it to the margins, if all its numbers are finite.
fn grow_checked(
    source: &mut dyn Source,
    rules: &Rules,
    round: usize,
    index: usize,
    output: usize,
) -> Result<Tree> {
    if !source.make_summable()? {
        let pairs = source.pairs()?;
        let is_bad = |pair: &GradientPair| !(pair.gradient.is_finite() && pair.hessian.is_finite());
        let row = pairs.iter().position(is_bad).unwrap_or_default();
        let GradientPair { gradient, hessian } = pairs[row];
        bail!(
            "in round {round}, row {row} has gradient {gradient} and Hessian {hessian}; both must \
             be finite, so check the objective and that row's label and weight"
        );
    }
    let tree = grow(source, rules, index, output)?;
    ensure!(
        tree.nodes.iter().all(|node| node.value.is_finite()),
        "in round {round}, a leaf is too large for float32; raise `lambda` or set `max_delta_step`"
    );
    source.add_leaves(&tree)?;
    Ok(tree)
}

/// Weights that were scaled to add up to 1 allow no split under the default parameters.
fn warn_if_too_light(trees: &[Tree], params: &Params, rows: usize) {
    let heaviest = trees.iter().map(|tree| tree.nodes[0].cover).fold(0.0, f32::max);
    let needed = 2.0 * params.min_child_weight;
    if heaviest < needed && rows as f32 >= needed {
        warn(format!(
            "no split is possible: the rows' weighted Hessians add up to {heaviest}, less than \
             twice `min_child_weight`; scale the weights to average 1, or lower that parameter"
        ));
    }
}

fn check_not_empty(data: &Dataset) -> Result<()> {
    let (rows, columns) = (data.rows(), data.columns());
    ensure!(rows > 0 && columns > 0, "cannot train on data with {rows} rows and {columns} columns");
    Ok(())
}
