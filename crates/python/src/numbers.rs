//! Labels, weights, margins, gradients and predictions, to and from NumPy.

use numpy::PyArray;
use numpy::ndarray::Array2;
use pyo3::prelude::*;
use tensorwood::boost::Prediction;
use tensorwood::table::{Reading, Schema, Table};
use tensorwood::{Result, ensure, memory};

use crate::array;
use crate::call::{self, Error};
use crate::table::{self, with_table};

/// A row-major matrix.
pub struct Numbers {
    pub values: Vec<f32>,
    pub columns: usize,
}

impl From<Prediction> for Numbers {
    fn from(Prediction { values, columns }: Prediction) -> Self {
        Self { values, columns }
    }
}

impl Numbers {
    /// Copies any container, with NaN for what is missing. `what` names it in messages.
    pub fn read(object: &Bound<'_, PyAny>, what: &str) -> PyResult<Self> {
        let py = object.py();
        let copy = |table: &Table<'_>| call::brief(py, || Self::copy(table, what));
        if array::if_plain(object).is_some() || object.is_instance_of::<table::Table>() {
            return with_table(object, copy);
        }
        with_table(&py.import("tensorwood._tables")?.call_method1("to_numbers", (object,))?, copy)
    }

    fn copy(table: &Table<'_>, what: &str) -> Result<Self> {
        let columns = table.columns();
        ensure!(columns > 0, "`{what}` has no columns");
        // Callers transpose them, and each column is looked at even if it has no rows.
        memory::check(table.rows().max(1), columns.saturating_mul(8), format_args!("`{what}`"))?;
        ensure!(
            Schema::of(table, f32::NAN)?.kinds.is_empty(),
            "`{what}` must hold numbers, not strings; XGBClassifier takes labels of any kind"
        );
        let mut values = vec![0.0; table.rows() * columns];
        let schema = Schema::numbers(columns);
        schema.view(table, Reading::default())?.read_rows(0..table.rows(), &mut values);
        if what == "label" {
            table.warn_of_merged_labels();
        }
        Ok(Self { values, columns })
    }

    pub fn rows(&self) -> usize {
        self.values.len() / self.columns.max(1)
    }

    /// The values, if they are flat or in that many rows.
    pub fn for_rows(&self, rows: usize) -> Result<&[f32]> {
        ensure!(
            self.columns == 1 || self.rows() == rows,
            "the data has {rows} rows, but an array for it has the shape ({}, {})",
            self.rows(),
            self.columns
        );
        Ok(&self.values)
    }

    /// The same numbers with rows and columns exchanged.
    pub fn transposed(&self) -> Self {
        Self {
            values: tensorwood::boost::transposed(&self.values, self.columns),
            columns: self.rows(),
        }
    }

    /// An array, which for one column has one dimension unless `always_2d`.
    pub fn into_array(self, py: Python<'_>, always_2d: bool) -> PyResult<Bound<'_, PyAny>> {
        if self.columns == 1 && !always_2d {
            return Ok(PyArray::from_vec(py, self.values).into_any());
        }
        let array = Array2::from_shape_vec((self.rows(), self.columns), self.values);
        let array = array.map_err(|error| Error::new_err(error.to_string()))?;
        Ok(PyArray::from_owned_array(py, array).into_any())
    }
}
