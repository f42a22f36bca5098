//! What comes with a table: labels, weights, margins, query groups, names and types.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::boost::{Annotations, Dataset, Field};
use tensorwood::table::{self, Column, DType, Table};
use tensorwood::{Result, ensure, error};

use crate::call;
use crate::numbers::Numbers;
use crate::schema::Schema;

/// A field or the query groups, copied out of Python. Empty, it stands for none.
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

    fn add_to(self, annotations: &mut Annotations, rows: usize) -> Result<()> {
        match self {
            Self::Field(field, numbers) => {
                annotations.set_field(field, Some(flat(field, numbers, rows)?));
            }
            Self::GroupSizes(sizes) => annotations.groups = Some(sizes),
            Self::Queries(qid) => annotations.qid = Some(qid),
        }
        Ok(())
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

/// All the arguments of `set_info` that came with a table.
#[derive(Default)]
pub struct Description {
    info: Vec<Info>,
    names: Option<Vec<String>>,
    types: Option<Vec<String>>,
    /// The columns whose codes the table's categories are to have.
    codes: Option<table::Schema>,
    /// XGBoost notes the types of a frame's columns, but not of a file's.
    infers_types: bool,
}

impl Description {
    pub fn read(data: &Bound<'_, PyAny>, given: &Bound<'_, PyDict>) -> PyResult<Self> {
        let infers_types = !data.is_instance_of::<crate::table::Table>();
        let mut all = Self { infers_types, ..Self::default() };
        for (name, value) in given {
            match (name.extract()?, value.cast::<Schema>()) {
                ("feature_names", _) => all.names = value.extract()?,
                ("feature_types", Ok(schema)) => all.codes = Some(schema.get().0.clone()),
                ("feature_types", _) => all.types = value.extract()?,
                (name, _) => all.info.push(Info::read(name, &value)?),
            }
        }
        Ok(all)
    }

    /// What it says of a table with this many rows.
    pub fn annotations(self, rows: usize) -> Result<Annotations> {
        let mut annotations =
            Annotations { names: self.names, types: self.types, ..Annotations::default() };
        self.info.into_iter().try_for_each(|info| info.add_to(&mut annotations, rows))?;
        Ok(annotations)
    }

    /// The table as described, and what goes with it.
    pub fn apply<'t>(mut self, table: &Table<'t>) -> Result<(Table<'t>, Annotations)> {
        let codes = self.codes.take().filter(|codes| !codes.kinds.is_empty());
        let infers_types = self.infers_types && self.types.is_none() && table.names().is_some();
        let mut annotations = self.annotations(table.rows())?;
        let mut table = annotations.describe(table.clone())?;
        if let Some(codes) = codes {
            ensure!(
                codes.names.as_deref().zip(table.names()).is_none_or(|(a, b)| a == b),
                "the categories in `feature_types` are those of other columns, or in another order"
            );
            table = table.recoded(&codes.kinds)?;
        }
        if infers_types {
            let word = |at| table.column(at).map(|column| type_word(&column).to_owned());
            annotations.types = (0..table.columns()).map(word).collect();
        }
        Ok((table, annotations))
    }
}

/// XGBoost's word for what a frame's column holds.
fn type_word(column: &Column<'_>) -> &'static str {
    match column.dtype() {
        _ if column.categories().is_some() => "c",
        DType::Bool => "i",
        dtype if dtype.is_integer() => "int",
        _ => "float",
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
