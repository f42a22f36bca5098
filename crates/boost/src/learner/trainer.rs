//! What training on one dataset keeps from round to round.

use std::collections::HashMap;
use std::sync::Arc;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure};

use super::Learner;
use crate::bin::Cuts;
use crate::cuda::DeviceSource;
use crate::dataset::{Binned, Identity};
use crate::grow::{Engine, MemoryEngine, SortedColumns, Start};
use crate::linear::Descent;
use crate::params::plan::{Method, Plan};
use crate::{Condition, Dataset, GradientPair, Model};

pub(super) const APPROXIMATE: &str = "training goes on from approximate predictions, since the \
    model's earlier splits fall inside this matrix's bins; use a `DMatrix` for exact ones";

pub(super) struct Trainer {
    pub data: Identity,
    pub plan: Plan,
    pub rows: Prepared,
    /// The model's trees when it started.
    pub first_tree: usize,
    /// The cuts that the data came with, if it holds only bins.
    pub given_cuts: Option<Arc<[Cuts]>>,
    /// The gain below which a split is put down to rounding.
    pub noise: f64,
    /// The data's, in the order of the model's columns.
    pub feature_weights: Option<Vec<f32>>,
    pub has_checked_labels: bool,
}

/// The training rows, as the plan's method reads them.
pub(super) enum Prepared {
    Binned(BinnedRows),
    Sorted(SortedColumns),
    Linear(Descent),
    /// Revising trees reads the dataset itself.
    AsGiven,
}

pub(super) struct BinnedRows {
    pub engine: Box<dyn Engine>,
    /// Whether the engine's margins are the model's.
    pub is_current: bool,
    /// Under `approx`, the weights that its cuts were taken with.
    cut_weights: Option<Vec<f32>>,
}

impl Trainer {
    /// The engine, if its margins are the model's.
    pub fn current_engine(&self) -> Option<&dyn Engine> {
        match &self.rows {
            Prepared::Binned(rows) if rows.is_current => Some(&*rows.engine),
            _ => None,
        }
    }

    /// The cuts that every tree since the first was grown on, if those trees stay as they are.
    pub fn cuts(&self) -> Option<&Arc<[Cuts]>> {
        match &self.rows {
            Prepared::Binned(rows)
                if self.plan.method == Method::Hist && !self.plan.has_dropout =>
            {
                Some(rows.engine.cuts())
            }
            _ => None,
        }
    }
}

impl BinnedRows {
    /// Bins the rows again if their Hessians, added over the outputs, call for other cuts.
    pub fn follow_hessians(
        &mut self,
        cpu: Cpu,
        model: &Model,
        plan: &Plan,
        data: &Dataset,
    ) -> Result<()> {
        let pairs = self.engine.all_pairs()?;
        let mut weights = vec![0.0; data.rows()];
        for run in pairs.chunks(data.rows()) {
            let add = |(weight, pair): (&mut f32, &GradientPair)| *weight += pair.hessian.abs();
            weights.iter_mut().zip(run).for_each(add);
        }
        let is_same = match self.cut_weights.as_deref().or(data.weights()) {
            Some(known) => known == weights,
            None => weights.iter().all(|&weight| weight == 1.0),
        };
        // Growing refuses Hessians that are not finite, and needs no cuts if all are zero.
        let total: f32 = weights.iter().sum();
        if is_same || !total.is_normal() {
            return Ok(());
        }
        let binned = data.bins_weighted_by(cpu, model, Some(&weights))?;
        let margins = Start::Margins(self.engine.margins()?.into_owned());
        let mut engine = new_engine(cpu, model, plan, data, &binned, margins)?;
        engine.set_pairs(&pairs)?;
        (self.engine, self.cut_weights) = (engine, Some(weights));
        Ok(())
    }
}

fn new_engine(
    cpu: Cpu,
    model: &Model,
    plan: &Plan,
    data: &Dataset,
    binned: &Binned,
    start: Start,
) -> Result<Box<dyn Engine>> {
    if plan.runs_on_gpu()
        && let Some(gpu) = model.params.device.gpu()?
    {
        return Ok(Box::new(DeviceSource::new(cpu, binned.device(&gpu)?, data.weights(), start)?));
    }
    let (bins, layout) = (binned.host()?.clone(), binned.layout(cpu)?.clone());
    Ok(Box::new(MemoryEngine::new(bins, layout, data.shared_weights(), start)?))
}

impl Learner {
    /// Takes out the trainer for `data` and `plan`, which is new unless the last round had the same.
    pub(super) fn take_trainer(&mut self, cpu: Cpu, data: &Dataset, plan: Plan) -> Result<Trainer> {
        match self.trainer.take() {
            Some(trainer) if trainer.data.is(data) && trainer.plan == plan => return Ok(trainer),
            Some(other) => {
                if let Some(engine) = other.current_engine() {
                    self.keep_margins(other.data.clone(), engine.margins()?.into_owned());
                }
            }
            None => {}
        }
        check_not_empty(data)?;
        plan.check(data)?;
        plan.warn_of_unused(self.params());
        self.admit_categories(data);
        self.admit_marker(data.schema().missing);
        let model = &self.model;
        let rows = match plan.method {
            Method::Hist | Method::Approx => Prepared::Binned(self.bin_rows(cpu, data, &plan)?),
            Method::Exact => Prepared::Sorted(SortedColumns::new(
                cpu,
                data.read_columns(cpu, model)?,
                data.rows(),
                data.weights(),
            )?),
            Method::Linear => Prepared::Linear(Descent::new(
                cpu,
                data.read_columns(cpu, model)?,
                data.rows(),
                data.weights(),
            )?),
            Method::Revise => Prepared::AsGiven,
        };
        Ok(Trainer {
            data: data.identity(),
            plan,
            rows,
            first_tree: self.model.trees.len(),
            given_cuts: data.cuts().cloned(),
            noise: self.params().objective.min_gain(cpu, &data.targets()?)?,
            feature_weights: feature_weights(data, &self.model),
            has_checked_labels: false,
        })
    }

    fn bin_rows(&mut self, cpu: Cpu, data: &Dataset, plan: &Plan) -> Result<BinnedRows> {
        let (model, binned) = (&self.model, data.training_bins(cpu, &self.model)?);
        if data.check_resolves(&model.schema, data.reading(model), &model.trees).is_err() {
            warn(APPROXIMATE);
        }
        let start = if model.trees.is_empty() && data.base_margin().is_none() {
            Start::Intercept(&self.intercept)
        } else {
            Start::Margins(self.take_margins(cpu, data)?.values)
        };
        let engine = new_engine(cpu, &self.model, plan, data, &binned, start)?;
        Ok(BinnedRows { engine, is_current: true, cut_weights: None })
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
        self.forget_layouts();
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
}

fn feature_weights(data: &Dataset, model: &Model) -> Option<Vec<f32>> {
    let mut weights = data.feature_weights()?.to_vec();
    if let (Some(wanted), Some(names)) = (&model.schema.names, &data.schema().names) {
        let by_name: HashMap<_, _> = names.iter().zip(weights).collect();
        weights = wanted.iter().map(|name| by_name.get(name).copied().unwrap_or(0.0)).collect();
    }
    weights.resize(model.schema.columns, 0.0);
    Some(weights)
}

pub(super) fn check_not_empty(data: &Dataset) -> Result<()> {
    let (rows, columns) = (data.rows(), data.columns());
    ensure!(rows > 0 && columns > 0, "cannot train on data with {rows} rows and {columns} columns");
    Ok(())
}
