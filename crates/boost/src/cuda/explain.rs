//! SHAP values on a GPU.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::{Buffer, Gpu, Grid, Module};

use super::{Input, WARP, kernels};
use crate::explain::plan::{Plan, Point, Root, Step};

/// The numbers that a block's stacks may take in shared memory.
const SHARED_NUMBERS: usize = 12 * 1024;
/// The SHAP values in one batch of rows.
const BATCH_VALUES: usize = 1 << 26;
/// Values whose fresh pages one thread touches, which is most of the cost of copying to them.
const TOUCHED_TOGETHER: usize = 1 << 19;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RawPlan {
    roots: u64,
    steps: u64,
    points: u64,
    sets: u64,
    features: usize,
}

/// A copy of a [`Plan`].
#[derive(Debug)]
pub(crate) struct DevicePlan {
    module: Module,
    features: Buffer<u32>,
    roots: Buffer<Root>,
    steps: Buffer<Step>,
    points: Buffer<Point>,
    sets: Buffer<u32>,
    units: Buffer<f64>,
}

impl DevicePlan {
    pub fn new(gpu: &Gpu, plan: &Plan) -> Result<Self> {
        Ok(Self {
            module: kernels(gpu)?,
            features: gpu.upload(&plan.features)?,
            roots: gpu.upload(&plan.roots)?,
            steps: gpu.upload(&plan.steps)?,
            points: gpu.upload(&plan.points)?,
            sets: gpu.upload(&plan.sets)?,
            units: gpu.upload(&plan.units)?,
        })
    }

    /// As [`credit`](crate::explain::credit), for the `plan` that this is a copy of, but with zeros
    /// for the biases. False if the CPU must do it: for too deep a tree, or an unknown code.
    pub fn credit(
        &self,
        cpu: Cpu,
        plan: &Plan,
        chosen: Range<usize>,
        input: Input,
        columns: usize,
        values: &mut [f32],
    ) -> Result<bool> {
        let stack = |root: &Root| (root.frames * (1 + 2 * root.points)) as usize;
        let stack = plan.roots[chosen.clone()].iter().map(stack).max().unwrap_or(1);
        let threads = (SHARED_NUMBERS / stack).min(2 * WARP) / WARP * WARP;
        if threads == 0 {
            return Ok(false);
        }
        let (gpu, width, outputs) = (self.module.gpu(), plan.features.len(), plan.units.len());
        let (per_row, trees) = (outputs * (columns + 1), chosen.len());
        assert!(plan.features.last().is_none_or(|&last| (last as usize) < columns));
        let raw = RawPlan {
            roots: self.roots.at(chosen.start),
            steps: self.steps.at(0),
            points: self.points.at(0),
            sets: self.sets.at(0),
            features: width,
        };
        input.for_each_batch(gpu, &plan.features, (BATCH_VALUES / per_row).min(1 << 18), |batch| {
            let (rows, stride) = (batch.rows.len(), batch.rows.len().next_multiple_of(WARP));
            let (gathered, sums) =
                (gpu.allocate::<f32>(width * stride)?, gpu.zeros::<i64>(outputs * width * stride)?);
            let out = gpu.zeros::<f32>(rows * per_row)?;
            let grid = Grid {
                blocks: [rows.div_ceil(threads), trees.min(4096)],
                threads,
                shared: threads * stack * size_of::<f32>(),
            };
            // SAFETY: each buffer has the shape that its kernels document, and each thread a stack
            // for the deepest tree. A plan's steps stay within its arrays and its frames.
            unsafe {
                self.module.launch(
                    c"gather_columns",
                    Grid::covering(width * rows),
                    &[&batch.array, batch.used, &width, &stride, &gathered, batch.is_odd],
                )?;
                self.module.launch(
                    c"explain",
                    grid,
                    &[&raw, &trees, &gathered, &rows, &stride, &sums],
                )?;
                self.module.launch(
                    c"spread_credits",
                    Grid::covering(outputs * width * rows),
                    &[
                        &sums,
                        &self.features,
                        &width,
                        &stride,
                        &self.units,
                        &rows,
                        &outputs,
                        &columns,
                        &out,
                    ],
                )?;
            }
            let values = &mut values[batch.rows.start * per_row..batch.rows.end * per_row];
            // The pages are touched while the GPU works.
            cpu.for_work(values.len())
                .for_each(values.chunks_mut(TOUCHED_TOGETHER), |part| part.fill(0.0))?;
            out.read(0, values)
        })
    }
}
