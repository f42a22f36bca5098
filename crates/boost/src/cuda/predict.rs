//! Prediction on a GPU.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::Result;
use tensorwood_cuda::{Buffer, Gpu, Grid, Module};

use super::{DeviceTable, Input, address, kernels};
use crate::Objective;
use crate::grow::Start;
use crate::objective::link::Link;
use crate::predict::walk::{Root, Set, Step, Walker};

/// The keys that a block's shared memory holds.
const SHARED_KEYS: usize = 11 * 1024;
/// Rows in one launch, which keeps Ctrl-C prompt.
const BATCH_ROWS: usize = 1 << 24;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RawWalker {
    steps: u64,
    leaves: u64,
    sets: u64,
    words: u64,
    roots: u64,
    trees: usize,
    outputs: usize,
}

/// A copy of a [`Walker`].
#[derive(Debug)]
pub(crate) struct DeviceWalker {
    module: Module,
    /// The column behind each place in the walker's rows.
    features: Vec<u32>,
    steps: Buffer<Step>,
    leaves: Buffer<f32>,
    sets: Option<Buffer<Set>>,
    words: Buffer<u32>,
    roots: Buffer<Root>,
    outputs: usize,
}

impl DeviceWalker {
    pub fn new(gpu: &Gpu, walker: &Walker, features: Vec<u32>) -> Result<Self> {
        Ok(Self {
            module: kernels(gpu)?,
            features,
            steps: gpu.upload(&walker.steps)?,
            leaves: gpu.upload(&walker.leaves)?,
            sets: (!walker.sets.is_empty()).then(|| gpu.upload(&walker.sets)).transpose()?,
            words: gpu.upload(&walker.words)?,
            roots: gpu.upload(&walker.roots)?,
            outputs: walker.outputs,
        })
    }

    /// What the `chosen` trees make of row-major margins, transformed by `objective` if there is
    /// one. None if the CPU must do it: for a row too wide for shared memory, an unknown code, or
    /// outputs that depend on each other.
    pub fn predict(
        &self,
        input: Input,
        chosen: Range<usize>,
        start: Start,
        objective: Option<Objective>,
    ) -> Result<Option<DeviceTable<'static>>> {
        let (gpu, rows, outputs, width) =
            (self.module.gpu(), input.rows(), self.outputs, self.features.len());
        let Some(tile) =
            (SHARED_KEYS / width.max(1)).min(256).checked_ilog2().map(|log| 1_usize << log)
        else {
            return Ok(None);
        };
        let link = objective.map_or(Link::Identity, Objective::link);
        if link.joins(outputs) {
            return Ok(None);
        }
        let count = rows * outputs;
        let mut values = gpu.allocate(count)?;
        match start {
            Start::Margins(margins) => values.write(0, &margins)?,
            Start::Intercept(intercept) => {
                assert_eq!(intercept.len(), outputs);
                // SAFETY: there is a value for each output.
                unsafe {
                    self.module.launch(
                        c"fill_rows",
                        Grid::covering(count),
                        &[&gpu.upload(intercept)?, &outputs, &count, &values],
                    )
                }?;
            }
        }
        assert!(chosen.end <= self.roots.len());
        let walker = RawWalker {
            steps: self.steps.at(0),
            leaves: self.leaves.at(0),
            sets: address(&self.sets),
            words: self.words.at(0),
            roots: self.roots.at(chosen.start),
            trees: chosen.len(),
            outputs,
        };
        let is_sound = input.for_each_batch(gpu, &self.features, BATCH_ROWS, |batch| {
            let grid = Grid {
                shared: tile * width.max(1) * size_of::<u32>(),
                ..Grid::of(batch.rows.len().div_ceil(tile))
            };
            let margins = values.at(batch.rows.start * outputs);
            // SAFETY: a walker's steps lead only to steps, and read places below `width` or place 0.
            // Each row of the batch has its margins.
            unsafe {
                self.module.launch(
                    c"walk",
                    grid,
                    &[&batch.array, batch.used, &width, &tile, &walker, &margins, batch.is_odd],
                )
            }
        })?;
        if !is_sound {
            return Ok(None);
        }
        // SAFETY: there are `outputs` values for each row, and then a class for each.
        unsafe {
            match objective {
                Some(Objective::Softprob) => self.module.launch(
                    c"probabilities",
                    Grid::covering(rows),
                    &[&values, &rows, &outputs],
                )?,
                Some(Objective::Softmax) => {
                    let classes = gpu.allocate(rows)?;
                    self.module.launch(
                        c"likeliest",
                        Grid::covering(rows),
                        &[&values, &rows, &outputs, &classes],
                    )?;
                    return DeviceTable::owning(classes, [rows, 1]).map(Some);
                }
                _ => {
                    let kernel = match link {
                        Link::Identity | Link::Sorted | Link::Gaps => None,
                        Link::Sign => Some(c"is_positive"),
                        Link::Logit => Some(c"sigmoid"),
                        Link::Log => Some(c"exponential"),
                    };
                    if let Some(kernel) = kernel {
                        self.module.launch(kernel, Grid::covering(count), &[&values, &count])?;
                    }
                }
            }
        }
        DeviceTable::owning(values, [rows, outputs]).map(Some)
    }
}
