//! The source of rows that are binned on a GPU, where their margins and gradients stay.

use std::borrow::Cow;
use std::sync::Arc;

use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::{Argument, Buffer, Gpu, Grid};

use super::histograms::{Gradients, Histograms};
use super::loss::{DeviceRows, LossKernels};
use super::rows::{self, Rows};
use super::{DeviceBins, address};
use crate::bin::Cuts;
use crate::grow::{
    Candidate, Engine, FeatureSet, GrowSome, PerOutput, Query, RowSample, Rules, Scale, Source,
    Start, Sum,
};
use crate::objective::elementwise::{self, LEAST_HESSIAN};
use crate::{GradientPair, Objective, Params, Round, Targets, Tree};

pub(crate) struct DeviceSource {
    cpu: Cpu,
    bins: Arc<DeviceBins>,
    /// Each has a run of rows for each output.
    margins: Buffer<f32>,
    pairs: Buffer<GradientPair>,
    /// Uploaded when an objective first needs them.
    targets: Option<DeviceTargets>,
    loss_kernels: LossKernels,
    /// Where the run of the tree being grown starts.
    first_row: usize,
    gradients: Gradients,
    rows: Rows,
    histograms: Histograms,
}

impl DeviceSource {
    pub fn new(
        cpu: Cpu,
        bins: Arc<DeviceBins>,
        weights: Option<&[f32]>,
        start: Start,
    ) -> Result<Self> {
        let gpu = bins.gpu();
        let margins = match start {
            Start::Margins(margins) => gpu.upload(&margins)?,
            Start::Intercept(intercept) => {
                let (margins, intercept) =
                    (gpu.allocate(bins.rows * intercept.len())?, gpu.upload(intercept)?);
                let grid = Grid::covering(margins.len());
                // SAFETY: there is a value for each run of margins.
                unsafe {
                    bins.module.launch(
                        c"fill_runs",
                        grid,
                        &[&intercept, &bins.rows, &margins.len(), &margins],
                    )
                }?;
                margins
            }
        };
        let (pairs, rows) = (gpu.allocate(margins.len())?, Rows::new(&bins, weights)?);
        let histograms = Histograms::new(bins.clone())?;
        Ok(Self {
            cpu,
            bins,
            margins,
            pairs,
            targets: None,
            loss_kernels: LossKernels::default(),
            first_row: 0,
            gradients: Gradients::default(),
            rows,
            histograms,
        })
    }

    /// Runs a kernel that reduces the chosen pairs to two numbers.
    ///
    /// # Safety
    ///
    /// The kernel must take the pairs, their number, `more` and then the results.
    unsafe fn reduce(&self, kernel: &std::ffi::CStr, more: &[&dyn Argument]) -> Result<[u64; 2]> {
        let (results, mut numbers) = (self.bins.gpu().zeros::<u64>(2)?, [0; 2]);
        let grid = Grid::of(self.bins.rows.div_ceil(2048).min(8 * self.bins.gpu().processors()));
        let arguments =
            [&[&self.gradients.pairs as &dyn Argument, &self.bins.rows], more, &[&results]]
                .concat();
        // SAFETY: as the caller promises.
        unsafe { self.bins.module.launch(kernel, grid, &arguments) }?;
        results.read(0, &mut numbers)?;
        Ok(numbers)
    }
}

type DeviceTargets = (Buffer<f32>, Option<Buffer<f32>>);

/// The labels and the weights on the GPU, where they are `kept`.
fn uploaded<'a>(
    kept: &'a mut Option<DeviceTargets>,
    gpu: &Gpu,
    targets: &Targets,
) -> Result<&'a DeviceTargets> {
    Ok(match kept {
        Some(known) => known,
        none => none.insert((
            gpu.upload(targets.labels)?,
            targets.weights.map(|weights| gpu.upload(weights)).transpose()?,
        )),
    })
}

impl Engine for DeviceSource {
    fn cuts(&self) -> &Arc<[Cuts]> {
        &self.bins.cuts
    }

    fn margins(&self) -> Result<Cow<'_, [f32]>> {
        self.margins.download(0..self.margins.len()).map(Cow::Owned)
    }

    fn differentiate(
        &mut self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets,
        round: &mut Round,
    ) -> Result<()> {
        let (gpu, rows, objective) = (self.bins.gpu(), self.bins.rows, params.objective);
        let outputs = self.margins.len() / rows;
        objective.check_shape(params, self.margins.len(), targets)?;
        if let Some(loss) = params.loss() {
            let (labels, weights) = uploaded(&mut self.targets, gpu, targets)?;
            let (module, margins, pairs) = (&self.bins.module, &self.margins, &self.pairs);
            let on_device = DeviceRows { module, margins, labels, weights, pairs };
            if self.loss_kernels.differentiate(cpu, loss, &on_device, targets)? {
                return Ok(());
            }
        }
        let formula = elementwise::formula(objective, params, targets);
        // Each launch has its constants, and covers this many outputs.
        let (kernel, launches, width) = match formula {
            Some(formula) if objective != Objective::Expectile || outputs == 1 => {
                let constants =
                    elementwise::constants(objective, cpu, params, targets, || self.margins())?;
                (formula.kernel.as_c_str(), constants, 1)
            }
            _ if objective.is_multiclass() => {
                (c"softmax_gradients", vec![[LEAST_HESSIAN, 0.0]], outputs)
            }
            _ => {
                let mut pairs = vec![GradientPair::default(); self.pairs.len()];
                objective.gradients(cpu, params, &self.margins()?, targets, round, &mut pairs)?;
                return self.set_pairs(&pairs);
            }
        };
        let (labels, weights) = uploaded(&mut self.targets, gpu, targets)?;
        (0..self.margins.len()).step_by(rows).zip(launches).try_for_each(|(start, constants)| {
            let (margins, labels) = (self.margins.at(start), labels.at(start % labels.len()));
            let (weights, pairs) = (address(weights), self.pairs.at(start));
            // SAFETY: the shape was checked, and there is a weight for each row if any has one.
            unsafe {
                self.bins.module.launch(
                    kernel,
                    Grid::covering(rows),
                    &[&margins, &labels, &weights, &constants, &rows, &width, &pairs],
                )
            }
        })
    }

    fn set_margins(&mut self, margins: &[f32]) -> Result<()> {
        self.margins.write(0, margins)
    }

    fn all_pairs(&self) -> Result<Cow<'_, [GradientPair]>> {
        self.pairs.download(0..self.pairs.len()).map(Cow::Owned)
    }

    fn set_pairs(&mut self, pairs: &[GradientPair]) -> Result<()> {
        self.pairs.write(0, pairs)
    }

    fn grow_each(&mut self, cpu: Cpu, width: usize, grow: GrowSome) -> Result<Vec<Tree>> {
        assert_eq!(width, 1, "vector leaves are grown on the host");
        let mut trees = Vec::new();
        for output in 0..self.pairs.len() / self.bins.rows {
            (self.cpu, self.first_row) = (cpu, output * self.bins.rows);
            self.gradients.pairs = self.pairs.at(self.first_row);
            trees.extend(grow(self, output)?);
        }
        Ok(trees)
    }
}

impl Source for DeviceSource {
    fn features(&self) -> usize {
        self.bins.shapes.len()
    }

    fn pairs(&self) -> Result<Cow<'_, [GradientPair]>> {
        self.pairs.download(self.first_row..self.first_row + self.bins.rows).map(Cow::Owned)
    }

    fn make_summable(&mut self) -> Result<bool> {
        let rows = self.bins.rows;
        // SAFETY: these are the kernels' parameters, and there is a pair for each row.
        unsafe {
            let Some(units) = Scale::units(self.reduce(c"greatest_magnitudes", &[])?) else {
                return Ok(false);
            };
            let quanta = units.quanta(self.reduce(c"total_magnitudes", &[&units.inverses()])?);
            let (shifts, floors) = quanta.shifts_and_floors();
            self.gradients.quanta = quanta.sizes();
            self.bins.module.launch(
                c"round_pairs",
                Grid::covering(rows),
                &[&self.gradients.pairs, &rows, &shifts, &floors],
            )?;
        }
        Ok(true)
    }

    fn replace_pairs(&mut self, pairs: &[GradientPair]) -> Result<()> {
        self.pairs.write(self.first_row, pairs)
    }

    fn start(&mut self, sample: RowSample, _: &FeatureSet) -> Result<PerOutput<Sum>> {
        self.histograms.forget_all();
        // SAFETY: `grow_each` has pointed `gradients` at a pair for each row.
        let total = unsafe {
            self.rows.start(&self.bins, sample, self.gradients.pairs, self.gradients.per_quantum())
        }?;
        Ok(self.gradients.sum(total).into())
    }

    fn partition(&mut self, tree: &Tree, parents: &[u32]) -> Result<()> {
        self.rows.partition(&self.bins, tree, parents)
    }

    fn search(&mut self, rules: &Rules, nodes: &[Query]) -> Result<Vec<Option<Candidate>>> {
        // SAFETY: as in `start`.
        unsafe { self.histograms.search(self.cpu, rules, &self.rows, self.gradients, nodes) }
    }

    fn add_leaves(&mut self, tree: &Tree) -> Result<()> {
        // SAFETY: a run of margins starts there.
        unsafe { rows::add_tree(&self.bins, tree, self.margins.at(self.first_row)) }?;
        self.bins.gpu().finish()
    }
}

impl Drop for DeviceSource {
    /// After a failure, kernels may still be reading bins that another thread is about to free.
    fn drop(&mut self) {
        let _ = self.bins.gpu().finish();
    }
}
