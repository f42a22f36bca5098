//! A learner's predictions on a GPU.
//!
//! The GPU takes rows that are already there, and large batches from the host. Whatever it cannot
//! take goes to the CPU, whose results are the same.

use tensorwood_base::Result;
use tensorwood_cuda::Gpu;

use super::request::Request;
use super::{Learner, Output, PredictOptions, Prediction, Rows};
use crate::cuda::Input;
use crate::grow::Start;
use crate::{Device, DeviceTable, Loss};

/// Fewer rows on the host than this are done before a GPU would have them.
const FEWEST_UPLOADED: usize = 1000;

impl Learner {
    /// Predicts the rows of a table that is on a GPU, and leaves the result there. Unless the
    /// `device` parameter names a GPU, the rows are copied to the host and the result back.
    ///
    /// # Errors
    ///
    /// As [`predict_table`](Self::predict_table), or if the GPU has too little memory.
    pub fn predict_device(
        &self,
        table: &DeviceTable,
        options: &PredictOptions,
    ) -> Result<DeviceTable<'static>> {
        let is_mapped = self.params().loss().is_some_and(Loss::has_output);
        if let Some(gpu) = self.gpu_for(Some(table))?
            && !(is_mapped && options.output == Output::Value)
        {
            let input = Input::Device(table, &self.model.schema, self.reading(options));
            if let Some(values) = self.predict_on(&gpu, input, options, options.base_margin)? {
                return Ok(values);
            }
        }
        let Prediction { values, columns } = self.predict_table(&table.to_host()?, options)?;
        DeviceTable::upload(table.ordinal(), &values, columns)
    }

    /// The GPU that should read `table`, if there is one and the parameters ask for any.
    pub(super) fn gpu_for(&self, table: Option<&DeviceTable>) -> Result<Option<Gpu>> {
        self.fitted()?;
        let table = table.filter(|_| self.params().device != Device::Cpu);
        table.map(|table| Gpu::open(table.ordinal())).transpose()
    }

    /// The rows of `request` with the GPU that should read them, if they are on one.
    pub(super) fn device_input<'a>(
        &'a self,
        request: &Request<'a>,
    ) -> Result<Option<(Gpu, Input<'a>)>> {
        let Rows::Dataset(data) = request.rows else { return Ok(None) };
        let input = |table| Input::Device(table, &self.model.schema, request.reading);
        Ok(self.gpu_for(data.on_device())?.zip(data.on_device().map(input)))
    }

    /// The GPU that should take `rows` rows from the host.
    pub(super) fn gpu_for_rows(&self, rows: usize) -> Result<Option<Gpu>> {
        if rows < FEWEST_UPLOADED { Ok(None) } else { self.params().device.gpu() }
    }

    pub(super) fn predict_on(
        &self,
        gpu: &Gpu,
        input: Input,
        options: &PredictOptions,
        base_margin: Option<&[f32]>,
    ) -> Result<Option<DeviceTable<'static>>> {
        let is_summed =
            matches!(options.output, Output::Value | Output::Margin) && !options.training;
        if !is_summed || self.model.linear.is_some() || self.predictor().has_vectors {
            return Ok(None);
        }
        let start = match base_margin {
            Some(_) => Start::Margins(self.starting_margins(input.rows(), base_margin)?),
            None => Start::Intercept(&self.intercept),
        };
        let objective = (options.output == Output::Value).then_some(self.params().objective);
        self.predictor().on_device(gpu, &self.model.trees)?.predict(
            input,
            self.trees_of(options)?,
            start,
            objective,
        )
    }
}

impl Prediction {
    pub(super) fn download(values: &DeviceTable) -> Result<Self> {
        Ok(Self { values: values.to_f32()?, columns: values.shape()[1] })
    }
}
