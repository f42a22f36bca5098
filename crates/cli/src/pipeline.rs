//! `tensorwood predict` on a program file: its method's arguments are the table's columns.

use std::fs::File;
use std::io::Read;
use std::iter::zip;
use std::path::Path;

use tensorwood::jit::ir::Parameter;
use tensorwood::jit::{Method, Program, Type};
use tensorwood::tensor::{DType, Tensor};
use tensorwood::warning::warn;
use tensorwood::{Error, Result, bail, ensure, error};

use crate::args::Predict;
use crate::arguments::{self, Wanted};
use crate::output;

/// Whether the file begins as a safetensors file does, which no model file can.
pub fn is_program(path: &Path) -> Result<bool> {
    // A pipe can be read only once.
    if !path.is_file() {
        return Ok(false);
    }
    let mut head = Vec::new();
    let read = File::open(path).and_then(|file| file.take(10).read_to_end(&mut head));
    read.map_err(|cause| Error::io("read", path, &cause))?;
    Ok(matches!(head[..], [_, _, _, _, 0, 0, 0, 0, b'{', b'"']))
}

pub fn predict(Predict { method, dtype: stated, apply: args }: &Predict) -> Result<()> {
    if let Some(path) = &args.output {
        output::check(path, [&*args.data, &*args.model])?;
    }
    ensure!(
        args.ignore.is_empty(),
        "a program reads only the columns that it names; leave out --ignore"
    );
    let program = Program::load(&args.model)?;
    let method = program.method(method.as_deref().unwrap_or("forward"))?;
    warn_if_training(&program, &method);

    let parameters = method.graph().parameters();
    let mut dtypes = program.argument_dtypes(&method);
    let place = |name: &str| {
        let at = parameters.iter().position(|parameter| parameter.name == name);
        at.ok_or_else(|| error!("the program has no argument `{name}`: it is {}", method.schema()))
    };
    for (name, word) in stated {
        let known = DType::ALL.into_iter().find(|dtype| dtype.name() == word);
        dtypes[place(name)?] = known.ok_or_else(|| {
            error!("there is no dtype `{word}`; try `string`, `int64` or `float32`")
        })?;
    }
    let mut fixed = Vec::new();
    for (name, text) in args.common.pairs() {
        fixed.push((
            name,
            arguments::parse(text, dtypes[place(name)?]).map_err(|error| error.context(name))?,
        ));
    }
    let is_given = |(parameter, _): &(&Parameter, DType)| {
        fixed.iter().any(|(name, _)| *name == parameter.name)
    };
    let wanted =
        zip(parameters, dtypes).filter(|argument| !is_given(argument)).map(|(parameter, dtype)| {
            Wanted {
                name: &parameter.name,
                dtype,
                is_optional: parameter.default.is_some(),
                is_stated: stated.iter().any(|(name, _)| *name == parameter.name),
            }
        });
    let columns = arguments::read(&args.data, wanted.collect(), &args.common.spelling()?)
        .map_err(|error| error!("{error}; the program is {}", method.schema()))?;

    // A parameter that takes a number or a str takes one row at a time.
    let takes_tensors = |(name, _): &(&str, Tensor)| {
        place(name).is_ok_and(|at| {
            parameters[at].ty.members().iter().any(|ty| matches!(ty, Type::Tensor(_) | Type::Any))
        })
    };
    let rows = columns[0].1.numel();
    let (mut header, mut text) = (None, String::new());
    let batch = if columns.iter().all(takes_tensors) { rows.max(1) } else { 1 };
    for start in (0..rows).step_by(batch) {
        let part = |(name, column): &(&'_ str, Tensor)| {
            Ok((
                Some(&*parameters[place(name)?].name),
                column.narrow(0, start as i64, batch as i64)?,
            ))
        };
        let mut inputs = columns.iter().map(part).collect::<Result<Vec<_>>>()?;
        inputs.extend(fixed.iter().map(|(name, value)| (Some(*name), value.clone())));
        let names = method.serve(inputs).and_then(|outputs| print(&outputs, batch, &mut text));
        let names = names.map_err(|error| {
            if batch == rows { error } else { error.context(format_args!("row {start}")) }
        })?;
        ensure!(
            *header.get_or_insert(names.clone()) == names,
            "row {start} has other results than the first row"
        );
    }
    output::write(args.output.as_deref(), |out| {
        writeln!(out, "{}", header.map_or("prediction".into(), |names| names.join(",")))?;
        out.write_all(text.as_bytes())
    })
}

/// Dropout would make predictions random, and batch normalisation make each depend on the others.
fn warn_if_training(program: &Program, method: &Method) {
    let state = program.state();
    let mut read = method.slots_read().iter().map(|&slot| &state[slot]);
    if read.any(|attribute| {
        attribute.name.rsplit('.').next() == Some("training")
            && attribute.value.get().unwrap_or(false)
    }) {
        warn("the program was saved in training mode; call `eval()` before saving it");
    }
}

/// Adds a line to `text` for each of `rows`, and returns the names of its cells.
fn print(outputs: &[(String, Tensor)], rows: usize, text: &mut String) -> Result<Vec<String>> {
    let (mut names, mut columns) = (Vec::new(), Vec::new());
    for (name, tensor) in outputs {
        let name = name.strip_prefix("output").unwrap_or(name).trim_start_matches('.');
        let name = match name {
            "" => "prediction".to_owned(),
            _ if name.starts_with(|first: char| first.is_ascii_digit()) => {
                format!("prediction_{name}")
            }
            _ => name.to_owned(),
        };
        if rows > 1 && tensor.shape().first() != Some(&rows) {
            bail!(
                "`{name}` has shape {:?}, and so no value for each of the {rows} rows",
                tensor.shape()
            );
        }
        let width = tensor.numel() / rows;
        let cell =
            |at| output::cell(&if width == 1 { name.clone() } else { format!("{name}_{at}") });
        names.extend((0..width).map(cell));
        columns.push((width, cells(tensor)?));
    }
    ensure!(!names.is_empty(), "the program returns nothing to print");
    for row in 0..rows {
        for cell in columns.iter().flat_map(|(width, cells)| &cells[row * width..][..*width]) {
            text.extend([cell, ","]);
        }
        text.pop();
        text.push('\n');
    }
    Ok(names)
}

fn cells(tensor: &Tensor) -> Result<Vec<String>> {
    fn all<T: std::fmt::Debug>(values: Vec<T>) -> Vec<String> {
        values.iter().map(|value| format!("{value:?}")).collect()
    }
    Ok(match tensor.dtype() {
        DType::String => tensor
            .strings()?
            .iter()
            .map(|text| output::cell(&String::from_utf8_lossy(text)))
            .collect(),
        DType::Bool => all(tensor.to_vec::<u8>()?.into_iter().map(|flag| flag != 0).collect()),
        DType::F64 => all(tensor.to_vec::<f64>()?),
        DType::U64 => all(tensor.to_vec::<u64>()?),
        dtype if dtype.is_float() => all(tensor.to_vec::<f32>()?),
        _ => all(tensor.to_vec::<i64>()?),
    })
}
