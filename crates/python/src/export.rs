//! A dataset's values, for NumPy and SciPy.

use numpy::PyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorwood::memory;
use tensorwood::table::{self, Csr, Reading, Table, Zeros};

use crate::call;
use crate::numbers::Numbers;
use crate::schema::Schema;

/// SciPy's `indptr`, `indices` and `data`.
pub fn compressed_rows(py: Python<'_>, csr: Csr) -> PyResult<Bound<'_, PyTuple>> {
    let Csr { offsets, indices, values } = csr;
    (PyArray::from_vec(py, offsets), PyArray::from_vec(py, indices), PyArray::from_vec(py, values))
        .into_pyobject(py)
}

/// What it takes to make `table` again: an array or [`compressed_rows`], and its columns.
pub fn values<'py>(
    py: Python<'py>,
    table: &Table<'_>,
    missing: f32,
) -> PyResult<(Bound<'py, PyAny>, Schema)> {
    let schema = call::brief(py, || table::Schema::of(table, missing))?;
    let schema = table::Schema { zeros: Zeros::AsGiven, ..schema };
    let view = call::brief(py, || schema.view(table, Reading::default()))?;
    let values = if view.is_sparse() {
        let mut csr = Csr::default();
        call::brief(py, || csr.extend(&view, |_| true))?;
        compressed_rows(py, csr)?.into_any()
    } else {
        let (rows, columns) = (view.rows(), view.columns());
        call::brief(py, || {
            memory::check(rows * columns, size_of::<f32>(), "a copy of the values")
        })?;
        let mut values = vec![0.0; rows * columns];
        view.read_rows(0..rows, &mut values);
        Numbers { values, columns }.into_array(py, true)?
    };
    Ok((values, Schema(schema)))
}
