//! Tables over memory that Python owns. `tensorwood._tables` takes containers apart for them.
#![expect(unsafe_code, reason = "tables here live beside the lenders of their memory")]

use std::sync::Arc;

use numpy::PyUntypedArray;
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};
use tensorwood::table::{self, Column};
use tensorwood::{ErrorKind, boost};

use crate::array::{self, Lender};
use crate::call::{self, Error, exception};
use crate::device::DeviceTable;
use crate::{arrow, objects};

/// A table, wherever it is.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Host(&'a table::Table<'a>),
    Device(&'a boost::DeviceTable<'a>),
}

/// Lends `work` the table in any container.
pub fn with_rows<R>(
    data: &Bound<'_, PyAny>,
    work: impl FnOnce(Rows<'_>) -> PyResult<R>,
) -> PyResult<R> {
    static TO_TABLE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

    if let Some(matrix) = array::if_plain(data) {
        return work(Rows::Host(&table::Table::from_matrix(matrix?)));
    }
    let converted = TO_TABLE.import(data.py(), "tensorwood._tables", "to_table")?.call1((data,))?;
    match converted.cast::<Table>() {
        Ok(table) => work(Rows::Host(&table.get().table)),
        Err(_) => work(Rows::Device(converted.cast::<DeviceTable>()?.get().table())),
    }
}

/// As [`with_rows`], with a copy of what is on a GPU.
pub fn with_table<R>(
    data: &Bound<'_, PyAny>,
    work: impl FnOnce(&table::Table<'_>) -> PyResult<R>,
) -> PyResult<R> {
    with_rows(data, |rows| match rows {
        Rows::Host(table) => work(table),
        Rows::Device(table) => work(&call::long(data.py(), || table.to_host())?),
    })
}

/// A table, and the arrays that it reads.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Table {
    /// Valid only while `_lender` lives, so it is lent out with a shorter lifetime or not at all.
    table: table::Table<'static>,
    _lender: Lender,
}

impl From<table::Table<'static>> for Table {
    fn from(table: table::Table<'static>) -> Self {
        Self { table, _lender: Lender::default() }
    }
}

#[pymethods]
impl Table {
    #[staticmethod]
    fn from_array(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let mut lender = Lender::default();
        // SAFETY: the matrix is stored with its lender.
        let matrix = unsafe { lender.lend(array) }?;
        Ok(Self { table: table::Table::from_matrix(matrix), _lender: lender })
    }

    /// Each column is an array, a list of objects, a `ChunkedArray`, or an array paired with its
    /// mask or its `Categories`.
    #[staticmethod]
    fn from_columns(given: &Bound<'_, PyList>, names: Option<Vec<String>>) -> PyResult<Self> {
        let mut lender = Lender::default();
        let read = |parts: Bound<'_, PyAny>| {
            // SAFETY: the column is stored with its lender, or dropped unread.
            unsafe { column(&parts, &mut lender) }.or_else(|error| unreadable(&parts, error))
        };
        let columns = given.iter().map(read).collect::<PyResult<_>>()?;
        let mut table = table::Table::from_columns(columns).map_err(exception)?;
        table.set_names(names).map_err(exception)?;
        Ok(Self { table, _lender: lender })
    }

    /// `first` and `second` are SciPy's `indptr` and `indices`, or for "coo" its `row` and `col`.
    #[staticmethod]
    fn from_sparse(
        format: &str,
        shape: [usize; 2],
        first: &Bound<'_, PyAny>,
        second: &Bound<'_, PyAny>,
        values: &Bound<'_, PyAny>,
    ) -> PyResult<Self> {
        const FEW_ENTRIES: usize = 10_000;

        let (py, mut lender) = (values.py(), Lender::default());
        // SAFETY: the table that keeps these is stored with their lender.
        let [first, second, values] =
            unsafe { [lender.lend(first)?, lender.lend(second)?, lender.lend(values)?] };
        let is_brief = values.rows() < FEW_ENTRIES;
        let check = || match format {
            "csr" => table::Table::from_csr(shape, first, second, values),
            "csc" => table::Table::from_csc(shape, first, second, values),
            _ => table::Table::from_coo(shape, first, second, values),
        };
        let table = if is_brief { call::brief(py, check) } else { call::long(py, check) }?;
        Ok(Self { table, _lender: lender })
    }

    #[staticmethod]
    fn from_arrow(data: &Bound<'_, PyAny>) -> PyResult<Self> {
        arrow::table(data).map(Self::from)
    }
}

/// # Safety
///
/// The column must not be used after `lender` is dropped.
unsafe fn column(parts: &Bound<'_, PyAny>, lender: &mut Lender) -> PyResult<Column<'static>> {
    // SAFETY: as the caller promises.
    let mut lend = |array: &Bound<'_, PyAny>| match unsafe { lender.lend(array) }? {
        matrix if matrix.columns() == 1 => Ok(matrix),
        _ => Err(Error::new_err("it has more than one dimension")),
    };
    if let Ok(pair) = parts.cast::<PyTuple>() {
        let (values, second) = (lend(&pair.get_item(0)?)?, pair.get_item(1)?);
        match second.cast::<Categories>() {
            Ok(categories) => Column::new(values).with_categories(categories.get().0.clone()),
            Err(_) => Column::masked(values, lend(&second)?),
        }
        .map_err(exception)
    } else if let Ok(items) = parts.cast::<PyList>() {
        objects::column(items)
    } else if parts.is_instance_of::<PyUntypedArray>() {
        Ok(Column::new(lend(parts)?))
    } else {
        arrow::column(parts)
    }
}

/// Keeps a column's fault until the column is used, since a model ignores those it does not know.
fn unreadable(parts: &Bound<'_, PyAny>, error: PyErr) -> PyResult<Column<'static>> {
    let py = parts.py();
    let kind = if error.is_instance_of::<PyTypeError>(py) {
        ErrorKind::Type
    } else if error.is_instance_of::<PyValueError>(py)
        || error.is_instance_of::<PyOverflowError>(py)
    {
        ErrorKind::Value
    } else {
        return Err(error);
    };
    let values = parts.cast::<PyTuple>().map_or(Ok(parts.clone()), |pair| pair.get_item(0))?;
    Ok(Column::unreadable(values.len()?, tensorwood::Error::new(kind, error.value(py).to_string())))
}

/// The names of a column's categories, from an array of numbers or a list of strings.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct Categories(Arc<table::Categories>);

#[pymethods]
impl Categories {
    #[new]
    fn new(names: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(list) = names.cast::<PyList>() {
            return Ok(Self(
                table::Categories::from_strings(list.extract::<Vec<String>>()?).into(),
            ));
        }
        let mut lender = Lender::default();
        // SAFETY: the numbers are copied before the lender is dropped.
        Ok(Self(table::Categories::from_numbers(unsafe { lender.lend(names) }?).into()))
    }
}
