//! The gradients of a user's loss, from its formula printed as a kernel.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::{Buffer, Gpu, Grid, Module};

use super::address;
use crate::objective::loss::Sample;
use crate::objective::loss::step::Evaluator;
use crate::{GradientPair, Loss, Targets};

/// Rows that stay on a GPU. Each array has a run of rows for each of its columns.
pub(super) struct DeviceRows<'a> {
    /// The kernels that every model shares.
    pub module: &'a Module,
    pub margins: &'a Buffer<f32>,
    pub labels: &'a Buffer<f32>,
    pub weights: &'a Option<Buffer<f32>>,
    pub pairs: &'a Buffer<GradientPair>,
}

/// The kernels of the formulas so far: none for one that cannot be printed as CUDA.
#[derive(Default)]
pub(super) struct LossKernels(Vec<(Arc<Evaluator>, Option<Module>)>);

impl LossKernels {
    /// Writes the pairs that the host would, or returns false if the host must: for a joint loss, a
    /// formula with no kernel, or a round in which a row needs `f64`.
    pub fn differentiate(
        &mut self,
        cpu: Cpu,
        loss: &Loss,
        on: &DeviceRows<'_>,
        targets: &Targets<'_>,
    ) -> Result<bool> {
        let (gpu, rows, count) = (on.module.gpu(), targets.rows, loss.inputs().margins);
        loss.check_shape(on.margins.len(), targets)?;
        if !loss.is_formula() {
            return Ok(false);
        }
        assert_eq!((on.labels.len(), on.pairs.len()), (targets.labels.len(), on.margins.len()));
        let spoilt = gpu.zeros::<u64>(1)?;
        let mut plans = Vec::new();
        for (at, targets) in loss.problems(targets).enumerate() {
            let first = at * count * rows;
            let sample = Sample::of(&targets, |chosen| {
                let runs = (first..).step_by(rows).take(count);
                on.margins_at(&Vec::from_iter(
                    runs.flat_map(|run| chosen.iter().map(move |row| run + row)),
                ))
            })?;
            plans.push((first, at * targets.labels.len(), loss.plan(cpu, &sample)?));
        }
        for (first, first_label, plan) in plans {
            let plan = plan.expect("a formula has a plan");
            let Some(module) = self.module(gpu, loss, &plan.formula)? else { return Ok(false) };
            let (margins, labels) = (on.margins.at(first), on.labels.at(first_label));
            let (weights, pairs) = (address(on.weights), on.pairs.at(first));
            let constants = gpu.upload(&plan.constants)?;
            // SAFETY: the kernel was printed for this loss's counts, the shape was checked, and
            // there is a weight for each row if any has one.
            unsafe {
                module.launch(
                    c"loss_gradients",
                    Grid::covering(rows),
                    &[&margins, &labels, &weights, &constants, &rows, &pairs, &spoilt],
                )
            }?;
        }
        Ok(spoilt.download(0..1)? == [0])
    }

    fn module(
        &mut self,
        gpu: &Gpu,
        loss: &Loss,
        formula: &Arc<Evaluator>,
    ) -> Result<Option<Module>> {
        if let Some((_, module)) = self.0.iter().find(|(known, _)| Arc::ptr_eq(known, formula)) {
            return Ok(module.clone());
        }
        let module = source(loss, formula).map(|source| gpu.module(&source)).transpose()?;
        self.0.push((formula.clone(), module.clone()));
        Ok(module)
    }
}

impl DeviceRows<'_> {
    fn margins_at(&self, places: &[usize]) -> Result<Vec<f32>> {
        if places.is_empty() {
            return Ok(Vec::new());
        }
        assert!(places.iter().all(|&place| place < self.margins.len()));
        let (gpu, count) = (self.module.gpu(), places.len());
        let (places, values) = (gpu.upload(places)?, gpu.allocate::<f32>(count)?);
        // SAFETY: each place is among the margins, and has room among the values.
        unsafe {
            self.module.launch(
                c"take_values",
                Grid::covering(count),
                &[self.margins, &places, &count, &values],
            )
        }?;
        values.download(0..count)
    }
}

/// The kernel `loss_gradients` for a round's formula, if it can have one.
pub(super) fn source(loss: &Loss, formula: &Evaluator) -> Option<String> {
    let (margins, count) = (loss.inputs().margins, loss.inputs().count());
    let parts = [
        include_str!("kernels/common.cu"),
        &tensorwood_expr::cuda_math(),
        &format!("constexpr u64 MARGINS = {margins}, LABELS = {};\n", count - margins),
        &formula.narrow.to_cuda("formula").ok()?,
        include_str!("kernels/loss.cu"),
    ];
    Some(parts.concat())
}
