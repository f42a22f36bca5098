//! Columns of Python objects.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyList, PyString};
use tensorwood::table::{Column, Interner};

use crate::call::{Error, exception};

/// A column of numbers or of strings, from a list that may hold any spelling of missing too.
pub fn column(items: &Bound<'_, PyList>) -> PyResult<Column<'static>> {
    let to_cell = items.py().import("tensorwood._tables")?.getattr("to_cell")?;
    let (mut numbers, mut strings) = (Vec::with_capacity(items.len()), Interner::default());
    let (mut number_row, mut string_row) = (None, None);
    for (row, item) in items.iter().enumerate() {
        let is_plain = item.is_none()
            || item.is_instance_of::<PyString>()
            || item.is_instance_of::<PyFloat>()
            || item.is_instance_of::<PyInt>();
        let cell = if is_plain { item } else { to_cell.call1((item,))? };
        let text = cell.cast::<PyString>().ok().map(|text| text.to_str()).transpose()?;
        let number = if text.is_some() || cell.is_none() { f64::NAN } else { cell.extract()? };
        strings.push(text);
        numbers.push(number);
        string_row = string_row.or(text.map(|_| row));
        number_row = number_row.or((!number.is_nan()).then_some(row));
    }
    match (number_row, string_row) {
        (Some(number), Some(string)) => Err(Error::new_err(format!(
            "row {number} holds a number, but row {string} the string {}; convert the column to \
             one type",
            items.get_item(string)?.repr()?
        ))),
        (None, Some(_)) => strings.finish().map_err(exception),
        (Some(_), None) => Ok(Column::new(numbers)),
        (None, None) => Ok(Column::missing(numbers.len())),
    }
}
