//! What comes with a table: labels, weights, margins and query groups.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::boost::{Dataset, DatasetBuilder, Field};
use tensorwood::{Result, ensure, error};

use crate::call;
use crate::numbers::Numbers;

/// One such thing, copied out of Python. Empty, it stands for none.
pub enum Info {
    Field(Field, Numbers),
    GroupSizes(Vec<u32>),
    Queries(Vec<u64>),
}

impl Info {
    /// `name` is a [`Field`]'s, "group" or "qid".
    pub fn read(name: &str, values: &Bound<'_, PyAny>) -> PyResult<Self> {
        if !matches!(name, "group" | "qid") {
            let field = name.parse().map_err(call::exception)?;
            return Ok(Self::Field(field, Numbers::read(values, name)?));
        }
        let whole = whole_numbers(values, name)?;
        if name == "qid" {
            return Ok(Self::Queries(whole));
        }
        let sizes = whole.into_iter().map(u32::try_from).collect::<Result<_, _>>();
        let too_large = |_| call::exception(error!("a `group` has fewer than 2³² rows"));
        sizes.map(Self::GroupSizes).map_err(too_large)
    }

    /// The entries that are not `None`.
    pub fn read_all(given: &Bound<'_, PyDict>) -> PyResult<Vec<Self>> {
        let present = given.iter().filter(|(_, values)| !values.is_none());
        present.map(|(name, values)| Self::read(name.extract()?, &values)).collect()
    }

    pub fn give(self, builder: DatasetBuilder<'_>, rows: usize) -> Result<DatasetBuilder<'_>> {
        Ok(match self {
            Self::Field(field, numbers) => builder.field(field, flat(field, numbers, rows)?),
            Self::GroupSizes(sizes) => builder.groups(sizes),
            Self::Queries(qid) => builder.qid(qid),
        })
    }

    pub fn set(self, data: &mut Dataset) -> Result<()> {
        match self {
            Self::Field(field, numbers) if numbers.values.is_empty() => data.set_field(field, None),
            Self::Field(field, numbers) => {
                data.set_field(field, Some(flat(field, numbers, data.rows())?))
            }
            Self::GroupSizes(sizes) => data.set_groups(Some(&sizes[..]).filter(|s| !s.is_empty())),
            Self::Queries(qid) if qid.is_empty() => data.set_groups(None),
            Self::Queries(qid) => data.set_qid(&qid),
        }
    }
}

/// Copies any container of counts or ids. `what` names it in messages.
pub fn whole_numbers(values: &Bound<'_, PyAny>, what: &str) -> PyResult<Vec<u64>> {
    let tables = values.py().import("tensorwood._tables")?;
    let array: PyReadonlyArray1<u64> =
        tables.call_method1("to_whole", (values, what))?.extract()?;
    Ok(array.as_array().to_vec())
}

/// The values in the order that a dataset keeps them.
fn flat(field: Field, numbers: Numbers, rows: usize) -> Result<Vec<f32>> {
    let is_one_row = numbers.rows() == 1 && numbers.columns == rows;
    match field {
        _ if is_one_row => Ok(numbers.values),
        Field::Label => {
            let count = numbers.rows();
            ensure!(count == rows, "the data has {rows} rows, but there are {count} labels");
            Ok(if numbers.columns == 1 { numbers.values } else { numbers.transposed().values })
        }
        Field::FeatureWeights => Ok(numbers.values),
        _ => numbers.for_rows(rows).map(<[f32]>::to_vec),
    }
}

/// A copy of a field, with a row for each of the data's if it has several values for each.
pub fn field(data: &Dataset, field: Field) -> Numbers {
    let (values, rows) = (data.field(field).unwrap_or_default().to_vec(), data.rows());
    match (field, values.len().checked_div(rows)) {
        (Field::Label, Some(2..)) => Numbers { values, columns: rows }.transposed(),
        (Field::BaseMargin, Some(columns @ 2..)) => Numbers { values, columns },
        _ => Numbers { values, columns: 1 },
    }
}
