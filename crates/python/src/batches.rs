//! The batches of a `DataIter`.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::Result;
use tensorwood::boost::{self, Cache};

use crate::call;
use crate::info::Description;
use crate::shared::Shared;
use crate::table::with_table;

/// Copies of the batches so far.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Batches(Shared<boost::Batches>);

impl Batches {
    /// Takes them, leaving none. Only for use within [`call::long`].
    pub fn take(&self) -> Result<boost::Batches> {
        Ok(std::mem::take(&mut *self.0.write()?))
    }
}

#[pymethods]
impl Batches {
    /// They go to disk if there is a `cache`: a prefix, and the size of a page.
    #[new]
    fn new(
        py: Python<'_>,
        missing: Option<f32>,
        threads: usize,
        cache: Option<(Option<PathBuf>, Option<usize>)>,
    ) -> PyResult<Self> {
        let cache = cache.map(|(prefix, bytes)| Cache::from_prefix(prefix.as_deref(), bytes));
        let new = || boost::Batches::new(missing.unwrap_or(f32::NAN), threads, cache.as_ref());
        call::brief(py, new).map(|batches| Self(Shared::new(batches)))
    }

    fn discard(&self, py: Python<'_>) -> PyResult<()> {
        call::long(py, || self.take().map(drop))
    }

    fn push(&self, data: &Bound<'_, PyAny>, info: &Bound<'_, PyDict>) -> PyResult<()> {
        let description = Description::read(data, info)?;
        with_table(data, |table| {
            self.0.change(data.py(), |batches| {
                let (table, annotations) = description.apply(table)?;
                batches.push(&table, annotations)
            })
        })
    }
}
