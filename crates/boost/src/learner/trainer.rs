//! What training on one dataset keeps from round to round.

use std::collections::HashMap;
use std::sync::Arc;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure, memory};
use tensorwood_collective::Group;
use tensorwood_table::Schema;

use super::Learner;
use crate::bin::Cuts;
use crate::cuda::DeviceSource;
use crate::dataset::{Binned, Identity, Whole, check_same};
use crate::grow::{Engine, MemoryEngine, SortedColumns, Start};
use crate::linear::Descent;
use crate::model::check_columns;
use crate::params::plan::{Method, Plan};
use crate::sum::sum_of;
use crate::{Condition, Dataset, Device, GradientPair, Model, Node, Tree};

pub(super) const APPROXIMATE: &str = "training goes on from approximate predictions, since the \
    model's earlier splits fall inside this matrix's bins; use a `DMatrix` for exact ones";

pub(super) struct Trainer {
    pub data: Identity,
    pub group: Group,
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
        group: &Group,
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
        if !group.any(!is_same)? || !(sum_of(cpu, group, &weights, None)? as f32).is_normal() {
            return Ok(());
        }
        let binned = data.bins_weighted_by(cpu, group, model, Some(&weights))?;
        let margins = Start::Margins(self.engine.margins()?.into_owned());
        let mut engine = new_engine(cpu, group, model, plan, data, &binned, margins)?;
        engine.set_pairs(&pairs)?;
        (self.engine, self.cut_weights) = (engine, Some(weights));
        Ok(())
    }
}

fn new_engine(
    cpu: Cpu,
    group: &Group,
    model: &Model,
    plan: &Plan,
    data: &Dataset,
    binned: &Binned,
    start: Start,
) -> Result<Box<dyn Engine>> {
    binned.check_shared(group)?;
    if plan.runs_on_gpu()
        && is_all_here(group, data)
        && let Some(gpu) = model.params.device.gpu()?
    {
        return Ok(Box::new(DeviceSource::new(cpu, binned.device(&gpu)?, data.weights(), start)?));
    }
    let (bins, layout) = (binned.host()?.clone(), binned.layout(cpu, group)?);
    let cells = layout.blocks.iter().map(|block| block.cells_to_build).max().unwrap_or(0);
    let sums = cells * if plan.has_vector_leaves { model.outputs } else { 1 };
    // A node's and its parent's, each a pair of `f64` a cell.
    memory::check(sums, 32, format_args!("histograms of {sums} bins, categories and outputs"))?;
    Ok(Box::new(MemoryEngine::new(group, bins, layout, data.shared_weights(), start)?))
}

/// Whether all the rows are in this process's memory.
fn is_all_here(group: &Group, data: &Dataset) -> bool {
    group.is_alone() && data.folder().is_none()
}

/// Checks that the host has room for a round's margins, gradients and trees.
fn check_room(data: &Dataset, plan: &Plan, model: &Model) -> Result<()> {
    let (rows, outputs, params) = (data.rows(), model.outputs, &model.params);
    let forests = if plan.has_vector_leaves { 1 } else { outputs };
    let trees = forests * params.num_parallel_tree as usize;
    let size = size_of::<Tree>() + size_of::<Node>();
    memory::check(trees, size, format_args!("a round of {trees} trees"))?;
    if params.device != Device::Cpu && plan.runs_on_gpu() {
        return Ok(());
    }
    // Only an engine works on its margins and gradients in place.
    let copies = if plan.method == Method::Hist && !plan.has_dropout { 1 } else { 2 };
    let size = copies * outputs * (size_of::<f32>() + size_of::<GradientPair>());
    memory::check(rows, size, format_args!("the gradients of {rows} rows and {outputs} outputs"))
}

/// Checks that the plan runs where the rows are, and that all workers are to train one model.
fn check_place(group: &Group, data: &Dataset, plan: &Plan, model: &Model) -> Result<()> {
    const OF_EACH_WORKER: [&str; 4] = ["nthread", "device", "verbosity", "validate_parameters"];

    let name = match plan.method {
        Method::Exact => Some("the `exact` tree method"),
        Method::Linear => Some("the linear booster"),
        Method::Hist | Method::Approx | Method::Revise => None,
    };
    if let Some(name) = name {
        ensure!(!group.has_joined(), "{name} does not run on workers; use trees grown by `hist`");
        if data.folder().is_some() {
            warn(format!("{name} reads all the rows into memory; `hist` leaves them on disk"));
        }
    }
    if model.params.device != Device::Cpu && plan.runs_on_gpu() && !is_all_here(group, data) {
        warn("training runs on the CPU: the GPU takes neither pages on disk nor several workers");
    }
    if group.is_alone() {
        return Ok(());
    }
    let mut params = model.params.pairs();
    params.retain(|(name, _)| !OF_EACH_WORKER.contains(name));
    let leaves = model.trees.iter().flat_map(|tree| &tree.nodes).map(|node| node.value.to_bits());
    check_same(
        group,
        (params, Vec::from_iter(leaves)),
        "differ in their parameters or models; give all the same",
    )
}

impl Learner {
    /// Takes out the trainer for `data` and `plan`, which is new unless the last round had the same.
    pub(super) fn take_trainer(
        &mut self,
        cpu: Cpu,
        group: &Group,
        data: &Dataset,
        plan: Plan,
    ) -> Result<Trainer> {
        match self.trainer.take() {
            Some(trainer)
                if trainer.data.is(data) && trainer.plan == plan && trainer.group == *group =>
            {
                return Ok(trainer);
            }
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
        check_place(group, data, &plan, &self.model)?;
        check_room(data, &plan, &self.model)?;
        let whole = data.whole(group)?;
        self.admit_categories(&whole.schema);
        self.admit_marker(whole.schema.missing);
        let model = &self.model;
        let rows = match plan.method {
            Method::Hist | Method::Approx => {
                Prepared::Binned(self.bin_rows(cpu, group, data, &plan)?)
            }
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
            group: group.clone(),
            plan,
            rows,
            first_tree: self.model.trees.len(),
            given_cuts: data.cuts().cloned(),
            noise: self.params().objective.min_gain(cpu, &data.targets(group)?)?,
            feature_weights: feature_weights(whole, &self.model),
            has_checked_labels: false,
        })
    }

    fn bin_rows(
        &mut self,
        cpu: Cpu,
        group: &Group,
        data: &Dataset,
        plan: &Plan,
    ) -> Result<BinnedRows> {
        let (model, binned) = (&self.model, data.training_bins(cpu, group, &self.model)?);
        if data.check_resolves(&model.schema, data.reading(model), &model.trees).is_err() {
            warn(APPROXIMATE);
        }
        let start = if model.trees.is_empty() && data.base_margin().is_none() {
            Start::Intercept(&self.intercept)
        } else {
            Start::Margins(self.take_margins(cpu, data)?.values)
        };
        let engine = new_engine(cpu, group, &self.model, plan, data, &binned, start)?;
        Ok(BinnedRows { engine, is_current: true, cut_weights: None })
    }

    /// Lets later trees learn the categories that are new in `given`. Earlier trees go on sending
    /// them the way of missing values, so no prediction changes.
    fn admit_categories(&mut self, given: &Schema) {
        let Model { schema, trees, .. } = &mut self.model;
        let mut new_codes = HashMap::new();
        for (column, kind) in schema.widened_kinds(given) {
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

fn feature_weights(data: Whole, model: &Model) -> Option<Vec<f32>> {
    let mut weights = data.feature_weights?;
    if let (Some(wanted), Some(names)) = (&model.schema.names, &data.schema.names) {
        let by_name: HashMap<_, _> = names.iter().zip(weights).collect();
        weights = wanted.iter().map(|name| by_name.get(name).copied().unwrap_or(0.0)).collect();
    }
    weights.resize(model.schema.columns, 0.0);
    Some(weights)
}

pub(super) fn check_not_empty(data: &Dataset) -> Result<()> {
    let (rows, columns) = (data.rows(), data.columns());
    ensure!(rows > 0 && columns > 0, "cannot train on data with {rows} rows and {columns} columns");
    check_columns(columns)
}
