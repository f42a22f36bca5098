//! Reading and writing files.

use std::path::PathBuf;

use pyo3::prelude::*;
use tensorwood::table::files::{self, Request};
use tensorwood::table::{self, Column};
use tensorwood::{Cpu, Result, error, file};

use crate::call;
use crate::table::Table;

/// Writes a file, all at once or not at all.
#[pyfunction]
pub fn replace_file(py: Python<'_>, path: PathBuf, bytes: &[u8]) -> PyResult<()> {
    call::long(py, || file::replace(&path, |out| out.write_all(bytes)))
}

/// A file's features, labels and weights. `label` and `weight` name columns, and `label_column`
/// counts them from 0.
#[pyfunction]
pub fn read_file(
    py: Python<'_>,
    path: PathBuf,
    label: Option<&str>,
    weight: Option<&str>,
    label_column: Option<usize>,
    threads: usize,
) -> PyResult<(Table, Option<Table>, Option<Table>)> {
    call::long(py, || {
        let request = Request { label, weights: weight, ..Request::default() };
        let mut data = files::read(&path, &request, Cpu::new(threads)?)?;
        if let Some(position) = label_column {
            data.label = Some(remove_at(&mut data.table, position)?);
        }
        let alone = |column| table::Table::from_columns(vec![column]).map(Table::from);
        let weights = data.weights.map(Column::new);
        Ok((data.table.into(), data.label.map(alone).transpose()?, weights.map(alone).transpose()?))
    })
}

fn remove_at(table: &mut table::Table<'static>, position: usize) -> Result<Column<'static>> {
    let (columns, has_names) = (table.columns(), table.names().is_some());
    if !has_names {
        table.set_names(Some((0..columns).map(|i| i.to_string()).collect()))?;
    }
    let name = table.names().and_then(|names| names.get(position)).cloned();
    let absent = || error!("`label_column` is {position}, but the file has {columns} columns");
    let column = table.remove_column(&name.ok_or_else(absent)?)?;
    if !has_names {
        table.set_names(None)?;
    }
    Ok(column)
}
