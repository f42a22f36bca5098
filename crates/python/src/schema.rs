//! The columns of a dataset or a model.

use numpy::PyArray;
use pyo3::prelude::*;
use tensorwood::table::{self, Kind};

/// The columns of a dataset or a model, as they were when it was asked.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Schema(pub table::Schema);

#[pymethods]
impl Schema {
    #[getter]
    fn names(&self) -> Option<Vec<String>> {
        self.0.names.as_deref().map(<[_]>::to_vec)
    }

    /// For each column, an array of integers or a list of strings if it has named categories.
    fn categories<'py>(&self, py: Python<'py>) -> PyResult<Vec<Option<Bound<'py, PyAny>>>> {
        let names = |column| {
            let Kind::Named(names) = self.0.kind(column) else { return Ok(None) };
            Ok(Some(match names.integers() {
                Some(integers) => PyArray::from_slice(py, integers).into_any(),
                None => Vec::from_iter(names.iter().map(|n| n.to_string())).into_pyobject(py)?,
            }))
        };
        (0..self.0.columns).map(names).collect()
    }
}

/// XGBoost's `feature_types`: those `given`, or else all that it takes to mark any categories.
pub fn feature_types(schema: &table::Schema, given: &[String]) -> Option<Vec<String>> {
    if !given.is_empty() {
        return Some(given.to_vec());
    }
    let word = |kind: &Kind| if kind.is_categorical() { "c" } else { "float" }.to_owned();
    schema.kinds.iter().any(Kind::is_categorical).then(|| schema.kinds.iter().map(word).collect())
}
