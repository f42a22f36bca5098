//! A file's columns, by name, as tensors.

use std::path::Path;
use std::sync::Arc;

use tensorwood::table::files::{self, Request};
use tensorwood::table::{Categories, Column, Kind, Schema, Table};
use tensorwood::tensor::{DType, Tensor};
use tensorwood::{Cpu, Error, Result, bail, ensure, error};

use crate::args::Spelling;

/// From here on, a whole number that was read as `f64` may have lost digits.
const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub is_optional: bool,
    /// Whether the user chose the dtype.
    pub is_stated: bool,
}

/// A vector for each column that is wanted, or is optional and there. There is at least one.
pub fn read<'a>(
    path: &Path,
    mut wanted: Vec<Wanted<'a>>,
    spelling: &Spelling,
) -> Result<Vec<(&'a str, Tensor)>> {
    let bytes = std::fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    let table = |wanted: &[Wanted<'_>]| table(bytes.clone(), wanted, spelling);
    let mut read = || {
        let is_absent = |name: &str, error: Error| {
            error.to_string().contains(&format!("has no column `{name}`"))
        };
        let found = loop {
            ensure!(!wanted.is_empty(), "no column is an argument of the program");
            match table(&wanted) {
                Err(error)
                    if let Some(at) = wanted
                        .iter()
                        .position(|one| one.is_optional && is_absent(one.name, error.clone())) =>
                {
                    wanted.remove(at);
                }
                found => break found?,
            }
        };
        let tensor = |(at, one): (usize, &Wanted<'a>)| {
            let column = found.column(at).expect("a file's table has columns");
            let as_text = || {
                Ok(table(&[Wanted { dtype: DType::String, ..*one }])?
                    .column(0)
                    .expect("it was asked for"))
            };
            let tensor = match one.dtype {
                DType::String => strings(&column),
                _ => numbers(&column, one, spelling.marker, as_text),
            };
            Ok((
                one.name,
                tensor.map_err(|error| error.context(format_args!("column `{}`", one.name)))?,
            ))
        };
        wanted.iter().enumerate().map(tensor).collect::<Result<_>>()
    };
    read().map_err(|error| error.context(path.display()))
}

fn table(bytes: Vec<u8>, wanted: &[Wanted<'_>], spelling: &Spelling) -> Result<Table<'static>> {
    let text = Kind::Named(Arc::new(Categories::from_strings([""; 0])));
    let schema = Schema {
        names: Some(wanted.iter().map(|one| one.name.into()).collect()),
        kinds: wanted
            .iter()
            .map(|one| if one.dtype == DType::String { text.clone() } else { Kind::Number })
            .collect(),
        ..Schema::numbers(wanted.len())
    };
    // `NA` may be a word that the program knows, so only an empty cell is missing text.
    let (only_empty, request) = ([String::new()], spelling.request());
    let missing = if request.missing.is_empty() { &only_empty } else { request.missing };
    let request = Request { schema: Some(&schema), missing, keep_empty_rows: true, ..request };
    let table = files::parse(bytes, &request, Cpu::new(0)?)?.table;
    ensure!(table.names().is_some(), "there is no header; add a first line that names the columns");
    Ok(table)
}

/// What is missing becomes the empty string.
fn strings(column: &Column<'_>) -> Result<Tensor> {
    let column = column.clone().into_categorical()?;
    let words = Vec::from_iter(
        column.categories().into_iter().flat_map(|all| all.iter()).map(|name| name.to_string()),
    );
    let word = |code: Option<usize>| code.map_or("", |code| &words[code]);
    Tensor::from_strings(column.codes().map(word), &[column.rows()])
}

fn numbers(
    column: &Column<'_>,
    &Wanted { name, dtype, is_stated, .. }: &Wanted<'_>,
    marker: Option<f32>,
    as_text: impl FnOnce() -> Result<Column<'static>>,
) -> Result<Tensor> {
    ensure!(
        column.categories().is_none(),
        "it holds text, but the program takes numbers; see --dtype"
    );
    let (mut values, shape) = (column.to_f64(), [column.rows()]);
    values
        .iter_mut()
        .filter(|value| marker == Some(**value as f32))
        .for_each(|value| *value = f64::NAN);
    // Long ids keep every digit.
    if matches!(dtype, DType::I64 | DType::U64 | DType::F64)
        && values.iter().any(|value| value.abs() >= INEXACT)
    {
        let texts = strings(&as_text()?)?;
        let exact = |text: &[u8]| str::from_utf8(text).ok()?.parse::<i128>().ok();
        let exact =
            texts.strings()?.iter().map(exact).collect::<Option<Vec<_>>>().unwrap_or_default();
        let signed = exact.iter().map(|&id| i64::try_from(id)).collect::<Result<Vec<_>, _>>();
        match (
            dtype,
            signed,
            exact.iter().map(|&id| u64::try_from(id)).collect::<Result<Vec<_>, _>>(),
        ) {
            (DType::U64, _, Ok(ids)) if !ids.is_empty() => return Tensor::from_slice(&ids, &shape),
            (DType::I64 | DType::F64, Ok(ids), _) if !ids.is_empty() => {
                return Tensor::from_slice(&ids, &shape);
            }
            _ => {}
        }
    }
    let tensor = Tensor::from_slice(&values, &shape)?.to(dtype)?;
    let kept = tensor.to_vec::<f64>()?;
    if dtype.is_float() {
        // An id or a time may need every digit, and the program does not say.
        let is_changed = |&row: &usize| values[row].fract() == 0.0 && kept[row] != values[row];
        return match (0..values.len()).filter(|_| !is_stated).find(is_changed) {
            Some(row) => bail!(
                "row {row} has {}, which {} would round to {}; pass `--dtype {name}={1}` to allow \
                 that, or else `int64` or `float64`",
                values[row],
                dtype.name(),
                kept[row]
            ),
            None => Ok(tensor),
        };
    }
    match (0..values.len()).find(|&row| kept[row] != values[row] || values[row].abs() >= INEXACT) {
        Some(row) if values[row].is_nan() => {
            bail!("row {row} is missing, which {dtype} cannot be; fill it in")
        }
        Some(row) => bail!(
            "row {row} has {}, but the program takes {dtype}; correct it, or see --dtype",
            values[row]
        ),
        None => Ok(tensor),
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

/// The columns that a user's loss takes after the label, as one run each.
pub fn of_loss(path: &Path, names: &[String], request: Request<'_>, cpu: Cpu) -> Result<Vec<f32>> {
    let schema = Schema { names: Some(names.into()), ..Schema::numbers(names.len()) };
    let request = Request { schema: Some(&schema), ..request };
    let table = files::read(path, &request, cpu)?.table;
    Ok((0..names.len())
        .filter_map(|at| table.column(at))
        .flat_map(|column| column.to_f32())
        .collect())
}
