//! The batches of a `DataIter`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::Result;
use tensorwood::boost::{self, Annotations};
use tensorwood::table::Table;

use crate::info::Description;
use crate::shared::Shared;
use crate::table::with_table;

/// Copies of the batches so far.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Batches(Shared<boost::Batches>);

impl Batches {
    /// Joins them, leaving none. Only for use within [`crate::call::long`].
    pub fn finish(&self) -> Result<(Table<'static>, Annotations)> {
        std::mem::take(&mut *self.0.write()?).finish()
    }
}

#[pymethods]
impl Batches {
    #[new]
    fn new(threads: usize) -> Self {
        Self(Shared::new(boost::Batches::new(threads)))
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
