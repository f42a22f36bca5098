//! A learner's SHAP values.

use std::ops::Range;

use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::Gpu;
use tensorwood_table::{Table, View};

use super::{Learner, PredictOptions, Prediction};
use crate::Dataset;
use crate::cuda::{DevicePlan, Input, OnGpu};
use crate::explain::{Plan, credit, zeros};

impl Learner {
    /// The exact SHAP values of a table's rows, as XGBoost's `pred_contribs` gives them.
    ///
    /// For each output in turn, a row has a value for each of the model's columns and then the
    /// bias. These add up to the output's margin, whatever `options.margin` is.
    ///
    /// # Errors
    ///
    /// As [`predict_table`](Self::predict_table), or if a node's cover is negative or the values
    /// do not fit in memory.
    pub fn explain_table(&self, table: &Table, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu, trees) = (self.fitted()?, self.cpu()?, self.trees_of(options)?);
        let view = model.schema.view(table, self.reading(options))?;
        self.with_biases(table.rows(), trees.clone(), options.base_margin, |values| {
            self.credit(cpu, trees, &view, values)
        })
    }

    /// The exact SHAP values of a dataset's rows, laid out as by
    /// [`explain_table`](Self::explain_table).
    ///
    /// # Errors
    ///
    /// As `explain_table` and [`predict`](Self::predict).
    pub fn explain(&self, data: &Dataset, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu, trees) = (self.fitted()?, self.cpu()?, self.trees_of(options)?);
        let reading = options.adjust(data.reading(model));
        data.check_resolves(&model.schema, reading, &model.trees[trees.clone()])?;
        let base_margin = options.base_margin.or(data.base_margin());
        self.with_biases(data.rows(), trees.clone(), base_margin, |values| {
            if let Some((gpu, table)) = self.gpu_for(data.on_device())?.zip(data.on_device())
                && self.credit_on(
                    &gpu,
                    cpu,
                    trees.clone(),
                    Input::Device(table, &model.schema, reading),
                    values,
                )?
            {
                return Ok(());
            }
            let per_row = model.outputs * (model.schema.columns + 1);
            data.for_each_view(&model.schema, reading, |rows, view| {
                self.credit(
                    cpu,
                    trees.clone(),
                    view,
                    &mut values[rows.start * per_row..rows.end * per_row],
                )
            })
        })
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
