//! XGBoost's way to name a file with options, as in `train.csv?format=csv&label_column=0`.

use std::path::Path;

use tensorwood_base::{Cpu, Result, bail, ensure, error};

use super::{Data, Request};
use crate::{Column, Table};

/// As [`read`](super::read), from a path that may end in `?` and options joined by `&`: `format`,
/// `label_column`, `weight_column` and `indexing_mode`.
///
/// # Errors
///
/// As [`read`](super::read), or if an option is unknown or does not suit the file.
pub fn read_uri(uri: &Path, request: &Request, cpu: Cpu) -> Result<Data> {
    let parts = uri.to_str().filter(|_| !uri.exists()).and_then(|uri| uri.rsplit_once('?'));
    let Some((path, options)) = parts else { return super::read(uri, request, cpu) };
    let (mut request, mut label, mut weight) = (*request, None, None);
    for option in options.split('&') {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        match (name, value.parse::<usize>()) {
            // The contents tell which.
            ("format", _) if matches!(value, "csv" | "libsvm") => {}
            ("indexing_mode", Ok(first @ (0 | 1))) => request.counts_from_one = first == 1,
            ("label_column", Ok(column)) if request.label.is_none() => label = Some(column),
            ("weight_column", Ok(column)) if request.weights.is_none() => weight = Some(column),
            _ => bail!("cannot use the option `{option}` in the path of {path}; leave it out"),
        }
    }
    let mut data = super::read(path.as_ref(), &request, cpu)?;
    if label.is_some() || weight.is_some() {
        let [label, weight] = remove(&mut data.table, [label, weight])?;
        data.label = label.or(data.label);
        data.weights = weight.map(|weights| weights.to_f32()).or(data.weights);
    }
    Ok(data)
}

/// Takes the columns at these positions out of `table`.
fn remove(
    table: &mut Table<'static>,
    positions: [Option<usize>; 2],
) -> Result<[Option<Column<'static>>; 2]> {
    ensure!(positions[0] != positions[1], "`label_column` and `weight_column` must differ");
    let (columns, has_names) = (table.columns(), table.names().is_some());
    let names = table.names().map(<[_]>::to_vec);
    let names = names.unwrap_or_else(|| (0..columns).map(|column| column.to_string()).collect());
    table.set_names(Some(names.clone()))?;
    let mut take = |option: &str, position: usize| {
        let absent = || error!("`{option}` is {position}, but the file has {columns} columns");
        table.remove_column(names.get(position).ok_or_else(absent)?)
    };
    let label = positions[0].map(|position| take("label_column", position)).transpose()?;
    let weight = positions[1].map(|position| take("weight_column", position)).transpose()?;
    if !has_names {
        table.set_names(None)?;
    }
    Ok([label, weight])
}
