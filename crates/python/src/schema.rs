//! The columns of a dataset or a model.

use numpy::PyArray;
use pyo3::prelude::*;
use tensorwood::memory;
use tensorwood::table::{self, Kind};

use crate::call;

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
        call::brief(py, || memory::check(self.0.columns, 16, "a list of the columns"))?;
        (0..self.0.columns).map(names).collect()
    }
}

/// A word for each column, or none. PyO3 would end the process over a long enough `range`.
pub fn words(given: Option<&Bound<'_, PyAny>>) -> PyResult<Option<Vec<String>>> {
    let read = |words: &Bound<'_, PyAny>| {
        let count = words.len()?;
        call::brief(words.py(), || memory::check(count, size_of::<String>(), "these words"))?;
        words.extract()
    };
    given.map(read).transpose()
}

/// XGBoost's `feature_types`: those `given`, or else all that it takes to mark any categories.
pub fn feature_types(schema: &table::Schema, given: &[String]) -> Option<Vec<String>> {
    if !given.is_empty() {
        return Some(given.to_vec());
    }
    let word = |kind: &Kind| if kind.is_categorical() { "c" } else { "float" }.to_owned();
    schema.kinds.iter().any(Kind::is_categorical).then(|| schema.kinds.iter().map(word).collect())
}
