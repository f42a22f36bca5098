//! The native part of `Loss`.

use pyo3::prelude::*;
use tensorwood::boost::{self, LossInputs, Targets, transposed};
use tensorwood::jit::{Program, loss_examples};
use tensorwood::{Cpu, Result, ensure};

use crate::call;
use crate::numbers::Numbers;
use crate::tensor::PyTensor;

/// A user's loss.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Loss(boost::Loss);

impl Loss {
    /// What `work` makes of margins and labels that come row by row, in the same layout.
    fn at<'py, const N: usize>(
        &self,
        margins: &Bound<'py, PyAny>,
        labels: &Bound<'py, PyAny>,
        work: impl FnOnce(Cpu, &[f32], &Targets<'_>) -> Result<[Vec<f32>; N]> + Send,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (py, margins, labels) =
            (margins.py(), Numbers::read(margins, "margin")?, Numbers::read(labels, "labels")?);
        let rows = margins.rows();
        let results = call::long(py, || {
            ensure!(labels.rows() == rows, "there are {} labels for {rows} rows", labels.rows());
            let (margins, labels) = (margins.transposed().values, labels.transposed().values);
            work(Cpu::new(0)?, &margins, &Targets { rows, labels: &labels, ..Targets::default() })
        })?;
        let array = |runs: Vec<f32>| {
            let columns = (runs.len() / rows.max(1)).max(1);
            Numbers { values: transposed(&runs, rows.min(runs.len())), columns }
                .into_array(py, false)
        };
        results.into_iter().map(array).collect()
    }
}

#[pymethods]
impl Loss {
    /// The loss whose `text` this is.
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Self> {
        call::brief(py, || text.parse()).map(Self)
    }

    /// The arguments on which to trace a loss.
    #[staticmethod]
    fn examples(
        py: Python<'_>,
        margins: usize,
        labels: usize,
        columns: Vec<String>,
    ) -> PyResult<Vec<PyTensor>> {
        let tensors = call::brief(py, || loss_examples(&LossInputs { margins, labels, columns }))?;
        Ok(tensors.into_iter().map(PyTensor::from).collect())
    }

    /// The loss that a saved program computes.
    #[staticmethod]
    fn of(
        py: Python<'_>,
        program: &[u8],
        margins: usize,
        labels: usize,
        columns: Vec<String>,
    ) -> PyResult<Self> {
        call::long(py, || {
            Program::from_bytes(program)?.to_loss(&LossInputs { margins, labels, columns })
        })
        .map(Self)
    }

    fn with_output(&self, py: Python<'_>, program: &[u8]) -> PyResult<Self> {
        call::long(py, || Program::from_bytes(program)?.to_output_of(&self.0)).map(Self)
    }

    #[getter]
    fn text(&self) -> String {
        self.0.to_string()
    }

    /// The margins, the labels and the names of the other columns.
    #[getter]
    fn inputs(&self) -> (usize, usize, Vec<String>) {
        let LossInputs { margins, labels, columns } = self.0.inputs().clone();
        (margins, labels, columns)
    }

    #[getter]
    fn is_formula(&self) -> bool {
        self.0.is_formula()
    }

    /// The values that it predicts for a row.
    #[getter]
    fn predictions(&self) -> usize {
        self.0.predictions(self.0.inputs().margins)
    }

    fn values<'py>(
        &self,
        margins: &Bound<'py, PyAny>,
        labels: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.at(margins, labels, |cpu, margins, targets| {
            Ok([self.0.values(cpu, margins, targets)?])
        })
    }

    fn derivatives<'py>(
        &self,
        margins: &Bound<'py, PyAny>,
        labels: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.at(margins, labels, |cpu, margins, targets| self.0.derivatives(cpu, margins, targets))
    }
}
