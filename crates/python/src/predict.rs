//! From XGBoost's prediction arguments to predictions.

use numpy::{PyArray, PyArrayMethods};
use pyo3::prelude::*;
use tensorwood::boost::{Learner, Output, PredictOptions};
use tensorwood::{Result, bail};

use crate::dataset::Dataset;
use crate::device::DeviceTable;
use crate::numbers::Numbers;
use crate::shared::Shared;
use crate::table::{Rows, with_rows};

/// Predictions that visit fewer trees and cells than this take tens of microseconds at most.
const BRIEF_WORK: usize = 16_000;

/// The arguments that every way to predict shares.
pub struct Request {
    pub output: Output,
    pub training: bool,
    /// The first round and the end, where an end of 0 stands for the model's.
    pub rounds: [i64; 2],
    pub match_names: bool,
    /// NaN leaves the model's marker in force.
    pub missing: f32,
    pub base_margin: Option<Numbers>,
}

impl Request {
    pub fn options(&self, learner: &Learner, rows: usize) -> Result<PredictOptions<'_>> {
        let rounds = match self.rounds.map(usize::try_from) {
            [Ok(0), Ok(0)] => None,
            [Ok(start), Ok(0)] => Some(start..learner.rounds()),
            [Ok(start), Ok(end)] => Some(start..end),
            _ => bail!("`iteration_range` counts rounds from 0, unlike {:?}", self.rounds),
        };
        Ok(PredictOptions {
            output: self.output,
            training: self.training,
            rounds,
            base_margin: self.base_margin.as_ref().map(|m| m.for_rows(rows)).transpose()?,
            missing: Some(self.missing).filter(|marker| !marker.is_nan()),
            ignore_names: !self.match_names,
        })
    }

    /// Predicts the rows of a dataset, in XGBoost's shape.
    pub fn run_on<'py>(
        &self,
        py: Python<'py>,
        learner: &Shared<Learner>,
        data: &Dataset,
        strict_shape: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (shape, prediction) = learner.with(py, |learner| {
            data.read(|data| {
                let options = self.options(learner, data.rows())?;
                let shape = learner.shape(data.rows(), &options, strict_shape)?;
                Ok((shape, learner.predict(data, &options)?))
            })
        })?;
        Ok(PyArray::from_vec(py, prediction.values).reshape(shape)?.into_any())
    }

    /// Predicts from the user's own memory, into an array on the same device.
    pub fn run<'py>(
        &self,
        learner: &Shared<Learner>,
        data: &Bound<'py, PyAny>,
        always_2d: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = data.py();
        with_rows(data, |rows| match rows {
            Rows::Host(table) => {
                let is_brief = |learner: &Learner| {
                    let trees = learner.model().map_or(0, |model| model.trees.len());
                    let cells = if table.is_sparse() { 0 } else { table.columns() };
                    table.rows().saturating_mul(trees + cells) < BRIEF_WORK
                };
                let predict = |learner: &Learner| {
                    learner.predict_table(table, &self.options(learner, table.rows())?)
                };
                Numbers::from(learner.with_if(py, is_brief, predict)?).into_array(py, always_2d)
            }
            Rows::Device(table) => {
                let predict = |learner: &Learner| {
                    learner.predict_device(table, &self.options(learner, table.shape()[0])?)
                };
                DeviceTable::export(learner.with_if(py, |_| false, predict)?, data, always_2d)
            }
        })
    }
}

pub fn output_of(predict_type: &str) -> Result<Output> {
    match predict_type {
        "value" => Ok(Output::Value),
        "margin" => Ok(Output::Margin),
        _ => bail!("`predict_type` is \"value\" or \"margin\", not \"{predict_type}\""),
    }
}

/// The kind of prediction with this name.
pub fn any_output_of(name: &str) -> Result<Output> {
    Ok(match name {
        "contributions" => Output::Contributions,
        "approximate contributions" => Output::ApproximateContributions,
        "interactions" => Output::Interactions,
        "approximate interactions" => Output::ApproximateInteractions,
        "leaves" => Output::Leaves,
        _ => output_of(name)?,
    })
}
