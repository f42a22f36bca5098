//! A learner's SHAP values and interactions.

use std::ops::Range;
use std::sync::OnceLock;

use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::Gpu;

use super::request::Request;
use super::{Learner, Output, Prediction};
use crate::cuda::{DevicePlan, Input, OnGpu};
use crate::explain::{self, Climber, Pairs, Plan};

/// Layouts of a model's trees for explaining, each made when it is first needed.
#[derive(Debug, Default)]
pub(super) struct Plans {
    exact: OnceLock<Plan>,
    device: OnGpu<DevicePlan>,
    pairs: OnceLock<Pairs>,
    climber: OnceLock<Climber>,
}

impl Learner {
    /// One of the four kinds of explanation, in `out`.
    pub(super) fn explain(&self, request: &Request, out: &mut Prediction) -> Result<()> {
        let (rows, outputs) = (request.rows.count(), self.model.outputs);
        let (output, side) = (request.options.output, self.model.schema.columns + 1);
        let is_square = matches!(output, Output::Interactions | Output::ApproximateInteractions);
        let per_output = if is_square { side.saturating_mul(side) } else { side };
        out.reset(rows, outputs.saturating_mul(per_output))?;
        let starts = self.starting_margins(rows, request.base_margin)?;

        let values = &mut out.values[..];
        let means = match output {
            Output::Interactions if self.model.linear.is_none() => {
                self.interact(request, values)?
            }
            // No pair of columns is credited, so only the diagonal is filled.
            _ if is_square => {
                let mut diagonals = explain::zeros(rows * outputs * side)?;
                let means = self.credit(request, &mut diagonals)?;
                let squares = values.chunks_exact_mut(per_output).zip(diagonals.chunks_exact(side));
                let cpu = request.cpu.for_work(rows * outputs * per_output);
                cpu.for_each(squares, |(square, diagonal)| {
                    let places = square.iter_mut().step_by(side + 1);
                    places.zip(diagonal).for_each(|(place, &value)| *place = value);
                })?;
                means
            }
            _ => self.credit(request, values)?,
        };
        let biases = starts.iter().zip(means.iter().cycle());
        for (values, (&start, mean)) in values.chunks_exact_mut(per_output).zip(biases) {
            values[per_output - 1] = (f64::from(start) + mean) as f32;
        }
        Ok(())
    }

    /// Writes each column's SHAP value over the zeros of `values`. Returns what the model adds to
    /// each output's bias.
    fn credit(&self, request: &Request, values: &mut [f32]) -> Result<Vec<f64>> {
        let (model, cpu, trees) = (&self.model, request.cpu, &request.trees);
        if let Some(weights) = &model.linear {
            request.for_each_view(values, |view, values| {
                explain::linear::credit(cpu, weights, view, values)
            })?;
            return Ok(weights[weights.len() - model.outputs..]
                .iter()
                .map(|&b| b.into())
                .collect());
        }
        if request.options.output != Output::Contributions {
            let climber =
                lazily(&self.plans().climber, || Climber::new(&model.trees, model.outputs))?;
            let leaves = self.predictor().leaves(&model.trees);
            request.for_each_view(values, |view, values| {
                climber.credit(cpu, leaves, trees.clone(), view, values)
            })?;
            return Ok(climber.means(trees.clone()));
        }
        let plan = self.plan()?;
        let roots = plan.roots_of(trees.clone());
        if let Some((gpu, input)) = self.device_input(request)?
            && self.credit_on(&gpu, cpu, roots.clone(), input, values)?
        {
            return Ok(plan.means(roots));
        }
        request.for_each_view(values, |view, values| {
            if let Some(gpu) = self.gpu_for_rows(view.rows())?
                && self.credit_on(&gpu, cpu, roots.clone(), Input::Host(cpu, view), values)?
            {
                return Ok(());
            }
            explain::credit(cpu, plan, None, roots.clone(), view, values)
        })?;
        Ok(plan.means(roots))
    }

    /// As [`credit`](Self::credit), for the exact interactions of trees.
    fn interact(&self, request: &Request, values: &mut [f32]) -> Result<Vec<f64>> {
        let plan = self.plan()?;
        let pairs = lazily(&self.plans().pairs, || Pairs::new(plan))?;
        let roots = plan.roots_of(request.trees.clone());
        request.for_each_view(values, |view, values| {
            explain::credit(request.cpu, plan, Some(pairs), roots.clone(), view, values)
        })?;
        Ok(plan.means(roots))
    }

    /// Whether the GPU could do it.
    fn credit_on(
        &self,
        gpu: &Gpu,
        cpu: Cpu,
        roots: Range<usize>,
        input: Input,
        values: &mut [f32],
    ) -> Result<bool> {
        let plan = self.plan()?;
        let copy = self.plans().device.get(gpu, || DevicePlan::new(gpu, plan))?;
        let is_done = copy.credit(cpu, plan, roots, input, self.model.schema.columns, values)?;
        if !is_done {
            values.fill(0.0);
        }
        Ok(is_done)
    }

    fn plan(&self) -> Result<&Plan> {
        lazily(&self.plans().exact, || Plan::new(&self.model.trees, self.model.outputs))
    }

    fn plans(&self) -> &Plans {
        self.plan.get_or_init(Plans::default)
    }
}

fn lazily<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
