//! Reading and writing files.

use std::path::PathBuf;

use numpy::PyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::table::files::{self, Request};
use tensorwood::table::{self, Column};
use tensorwood::{Cpu, boost, file};

use crate::call;
use crate::table::Table;

/// Writes a file, all at once or not at all.
#[pyfunction]
pub fn replace_file(py: Python<'_>, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    call::long(py, || file::replace(&path, |out| out.write_all(bytes)))
}

/// Whether `save_binary` wrote the file.
#[pyfunction]
pub fn is_saved_matrix(path: PathBuf) -> bool {
    boost::Dataset::is_saved(path)
}

/// A file's features, and its "label", "weight" and "qid". `label` and `weight` name columns.
#[pyfunction]
pub fn read_file<'py>(
    py: Python<'py>,
    uri: PathBuf,
    label: Option<&str>,
    weight: Option<&str>,
    threads: usize,
) -> PyResult<(Table, Bound<'py, PyDict>)> {
    let request = Request { label, weights: weight, ..Request::default() };
    let data = call::long(py, || files::read_uri(&uri, &request, Cpu::new(threads)?))?;
    let alone = |column| table::Table::from_columns(vec![column]).map(Table::from);
    let info = PyDict::new(py);
    for (name, column) in [("label", data.label), ("weight", data.weights.map(Column::new))] {
        info.set_item(name, column.map(alone).transpose().map_err(call::exception)?)?;
    }
    info.set_item("qid", data.queries.map(|ids| PyArray::from_vec(py, ids)))?;
    Ok((data.table.into(), info))
}
