//! A file's columns, by name, as tensors.

use std::sync::Arc;

use tensorwood::table::files::{Data, INEXACT, Places, Request};
use tensorwood::table::{Categories, Column, Kind, Schema};
use tensorwood::tensor::{DType, Tensor};
use tensorwood::{Result, bail, ensure, error};

use crate::args::Spelling;

pub struct Wanted<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub is_optional: bool,
    /// Whether the user chose the dtype.
    pub is_stated: bool,
}

/// The columns that a program takes.
pub struct Columns<'a> {
    wanted: Vec<Wanted<'a>>,
    schema: Schema,
    optional: Vec<String>,
    spelling: Spelling,
}

impl<'a> Columns<'a> {
    pub fn new(wanted: Vec<Wanted<'a>>, mut spelling: Spelling) -> Self {
        let text = Kind::Named(Arc::new(Categories::from_strings([""; 0])));
        let kind =
            |one: &Wanted| if one.dtype == DType::String { text.clone() } else { Kind::Number };
        let schema = Schema {
            names: Some(wanted.iter().map(|one| one.name.into()).collect()),
            kinds: wanted.iter().map(kind).collect(),
            ..Schema::numbers(wanted.len())
        };
        let optional =
            wanted.iter().filter(|one| one.is_optional).map(|one| one.name.into()).collect();
        // `NA` may be a word that the program knows, so only an empty cell is missing text.
        spelling.words.push(String::new());
        Self { wanted, schema, optional, spelling }
    }

    pub fn request(&self) -> Request<'_> {
        let (schema, optional) = (Some(&self.schema), &self.optional);
        Request { schema, optional, keep_empty_rows: true, ..self.spelling.request() }
    }

    /// A vector for each column of what was read by the [`request`](Self::request). There is at
    /// least one.
    pub fn tensors(&self, data: &Data) -> Result<Vec<(&'a str, Tensor)>> {
        let Some(names) = data.table.names() else {
            bail!("there is no header; add a first line that names the columns")
        };
        ensure!(!names.is_empty(), "no column is an argument of the program");
        let found = self.wanted.iter().filter(|one| names.iter().any(|name| name == one.name));
        let tensor = |(at, one): (usize, &Wanted<'a>)| {
            let column = data.table.column(at).expect("a table with names has columns");
            let tensor = match one.dtype {
                DType::String => strings(column),
                _ => numbers(&column, one, self.spelling.marker, &data.places),
            };
            Ok((one.name, tensor?))
        };
        found.enumerate().map(tensor).collect()
    }
}

/// What is missing becomes the empty string.
fn strings(column: Column<'_>) -> Result<Tensor> {
    let column = column.into_categorical()?;
    let names = column.categories().into_iter().flat_map(|all| all.iter());
    let words = Vec::from_iter(names.map(|name| name.to_string()).chain([String::new()]));
    let codes = Vec::from_iter(column.codes().map(|code| code.unwrap_or(words.len() - 1) as i64));
    let codes = Tensor::from_slice(&codes, &[codes.len()])?;
    Tensor::from_strings(&words, &[words.len()])?.index_select(0, &codes)
}

fn numbers(
    column: &Column<'_>,
    &Wanted { name, dtype, is_stated, .. }: &Wanted<'_>,
    marker: Option<f32>,
    places: &Places,
) -> Result<Tensor> {
    ensure!(
        column.categories().is_none(),
        "column `{name}` holds text, but the program takes numbers; see --dtype"
    );
    let mut values = column.to_f64();
    for value in values.iter_mut().filter(|value| marker == Some(**value as f32)) {
        *value = f64::NAN;
    }
    let has_long = values.iter().any(|value| value.abs() >= INEXACT);
    if has_long
        && !values.iter().any(|value| value.is_nan())
        && let Some(ids) = long_ids(column, dtype)
    {
        return ids;
    }
    let tensor = Tensor::from_slice(&values, &[values.len()])?.to(dtype)?;
    let kept = tensor.to_vec::<f64>()?;
    let is_changed = |&row: &usize| match dtype.is_float() {
        // An id or a time may need every digit, and the program does not say.
        true => kept[row] != values[row] && !is_stated && values[row].fract() == 0.0,
        false => kept[row] != values[row] || values[row].abs() >= INEXACT,
    };
    // Long ids are at fault only if no cell is plainly so.
    let mut faults = (0..values.len()).filter(is_changed);
    let Some(row) = faults.clone().find(|&row| kept[row] != values[row]).or_else(|| faults.next())
    else {
        return Ok(tensor);
    };
    let (value, short) = (values[row], dtype.name());
    let fault = match value {
        _ if dtype.is_float() => format!(
            "{short} would round {value} to {}; pass `--dtype {name}={short}` to allow that, or \
             else `int64` or `float64`",
            kept[row]
        ),
        _ if value.is_nan() => format!("the value is missing, which {short} cannot be; fill it in"),
        _ => format!(
            "the program takes {short}, which cannot hold {value}; correct it, or see --dtype"
        ),
    };
    bail!("{}, column `{name}`: {fault}", places.of(row))
}

/// Every digit of a column of integers, if `dtype` is one that ids may come in.
fn long_ids(column: &Column<'_>, dtype: DType) -> Option<Result<Tensor>> {
    fn narrowed<T: TryFrom<i128>>(ids: Vec<Option<i128>>) -> Option<Vec<T>> {
        ids.into_iter().map(|id| id?.try_into().ok()).collect()
    }
    let (ids, shape) = (column.to_integers()?, [column.rows()]);
    match dtype {
        DType::U64 => Some(Tensor::from_slice(&narrowed::<u64>(ids)?, &shape)),
        DType::I64 | DType::F64 => Some(Tensor::from_slice(&narrowed::<i64>(ids)?, &shape)),
        _ => None,
    }
}

/// A value from the command line, as a tensor without dimensions.
pub fn parse(text: &str, dtype: DType) -> Result<Tensor> {
    let value = match dtype {
        DType::String => Some(Tensor::from_strings([text], &[])),
        DType::Bool => {
            text.to_lowercase().parse::<bool>().ok().map(|flag| Tensor::scalar(flag, dtype))
        }
        _ if dtype.is_float() => {
            text.parse::<f64>().ok().map(|number| Tensor::scalar(number, dtype))
        }
        _ => text.parse::<i64>().ok().map(|number| Tensor::scalar(number, dtype)),
    };
    value.ok_or_else(|| error!("`{text}` is no {dtype}"))?
}
