//! A learner's SHAP values.

use std::ops::Range;

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_cuda::Gpu;
use tensorwood_table::View;

use super::request::Request;
use super::{Learner, Output, Prediction};
use crate::cuda::{DevicePlan, Input, OnGpu};
use crate::explain::{Plan, credit, zeros};

impl Learner {
    /// One of the four kinds of explanation, in `out`.
    pub(super) fn explain(&self, request: &Request, out: &mut Prediction) -> Result<()> {
        let (model, cpu, trees) = (&self.model, request.cpu, &request.trees);
        ensure!(
            request.options.output == Output::Contributions
                && model.linear.is_none()
                && !self.predictor().has_vectors,
            "only exact SHAP values of scalar trees are supported so far"
        );
        *out =
            self.with_biases(request.rows.count(), trees.clone(), request.base_margin, |values| {
                if let Some((gpu, input)) = self.device_input(request)?
                    && self.credit_on(&gpu, cpu, trees.clone(), input, values)?
                {
                    return Ok(());
                }
                request.for_each_view(values, |view, values| {
                    self.credit(cpu, trees.clone(), view, values)
                })
            })?;
        Ok(())
    }

    /// SHAP values that start as zeros, get their credits from `credit`, and then their biases.
    fn with_biases(
        &self,
        rows: usize,
        trees: Range<usize>,
        base_margin: Option<&[f32]>,
        credit: impl FnOnce(&mut [f32]) -> Result<()>,
    ) -> Result<Prediction> {
        let per_output = self.model.schema.columns + 1;
        let columns = self.model.outputs * per_output;
        let mut values = zeros(rows.saturating_mul(columns), "explain fewer rows at a time")?;
        let (starts, means) =
            (self.starting_margins(rows, base_margin)?, self.plan()?.0.means(trees));
        credit(&mut values)?;
        let biases = starts.iter().zip(means.iter().cycle());
        for (values, (&start, mean)) in values.chunks_exact_mut(per_output).zip(biases) {
            values[per_output - 1] = (f64::from(start) + mean) as f32;
        }
        Ok(Prediction { values, columns })
    }

    fn credit(&self, cpu: Cpu, trees: Range<usize>, view: &View, values: &mut [f32]) -> Result<()> {
        if let Some(gpu) = self.gpu_for_rows(view.rows())?
            && self.credit_on(&gpu, cpu, trees.clone(), Input::Host(cpu, view), values)?
        {
            return Ok(());
        }
        credit(cpu, &self.plan()?.0, trees, view, values)
    }

    /// Whether the GPU could do it.
    fn credit_on(
        &self,
        gpu: &Gpu,
        cpu: Cpu,
        trees: Range<usize>,
        input: Input,
        values: &mut [f32],
    ) -> Result<bool> {
        let (plan, copy) = self.plan()?;
        let is_done = copy.get(gpu, || DevicePlan::new(gpu, plan))?.credit(
            cpu,
            plan,
            trees,
            input,
            self.model.schema.columns,
            values,
        )?;
        if !is_done {
            values.fill(0.0);
        }
        Ok(is_done)
    }

    fn plan(&self) -> Result<&(Plan, OnGpu<DevicePlan>)> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let plan = Plan::new(&self.model.trees, self.model.outputs)?;
        Ok(self.plan.get_or_init(|| (plan, OnGpu::default())))
    }
}
