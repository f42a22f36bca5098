//! `tensorwood predict` on a program file: its method's arguments are the table's columns.

mod columns;
mod results;

use std::fs::File;
use std::io::Read;
use std::iter::zip;
use std::ops::Range;
use std::path::Path;

use tensorwood::jit::ir::Parameter;
use tensorwood::jit::{Method, Program, Type};
use tensorwood::table::files::{self, Data};
use tensorwood::tensor::{DType, Tensor};
use tensorwood::warning::warn;
use tensorwood::{Cpu, Error, Result, ensure, error};

use self::columns::{Columns, Wanted};
use self::results::Results;
use crate::args::Predict;
use crate::csv::{self, CsvText};
use crate::memory;
use crate::output::{self, Sink};

/// So many rows at each end of a piece are run again on their own.
const PROBED_ROWS: usize = 4;

type Arguments<'a> = Vec<(&'a str, Tensor)>;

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

pub fn predict(all @ Predict { method, apply: args, .. }: &Predict) -> Result<()> {
    ensure!(
        args.ignore.is_empty(),
        "a program reads only the columns that it names; leave out --ignore"
    );
    let program = Program::load(&args.model)?;
    let method = program.method(method.as_deref().unwrap_or("forward"))?;
    warn_if_training(&program, &method);
    let (columns, fixed) = bind(all, &method, program.argument_dtypes(&method))?;
    let (request, cpu) = (columns.request(), Cpu::new(0)?);
    let mut run =
        Run { method: &method, columns: &columns, fixed, cpu, header: None, mixes_rows: false };
    let explained = |error: Error| match error.kind() {
        tensorwood::ErrorKind::Value => error!("{error}; the program is {}", method.schema()),
        _ => error,
    };

    output::write(args.destination.path(), |out| {
        let mut needs_all_rows = memory::fits(&args.data)?;
        if !needs_all_rows {
            let outcome = files::for_each_piece(&args.data, &request, cpu, |piece| {
                run.print(&piece, true, out)
            });
            needs_all_rows = run.mixes_rows && run.header.is_none();
            outcome.or_else(|error| if needs_all_rows { Ok(()) } else { Err(explained(error)) })?;
        }
        if needs_all_rows {
            let data = files::read(&args.data, &request, cpu).map_err(explained)?;
            run.print(&data, false, out)
                .map_err(|error| explained(error.context(args.data.display())))?;
        }
        // Without a row, nothing tells what the results are called.
        if run.header.is_none() { out.put(csv::header(["prediction"])) } else { Ok(()) }
    })
}

/// The arguments that come from the table, and those that the command line gives.
fn bind<'a>(
    Predict { dtype: stated, apply: args, .. }: &'a Predict,
    method: &'a Method,
    mut dtypes: Vec<DType>,
) -> Result<(Columns<'a>, Arguments<'a>)> {
    let parameters = method.graph().parameters();
    let place = |name: &str| {
        let at = parameters.iter().position(|parameter| parameter.name == name);
        at.ok_or_else(|| error!("the program has no argument `{name}`: it is {}", method.schema()))
    };
    for (name, word) in stated {
        dtypes[place(name)?] = word.parse()?;
    }
    let value = |(name, text)| {
        Ok((name, columns::parse(text, dtypes[place(name)?]).map_err(|error| error.context(name))?))
    };
    let fixed = args.common.pairs().map(value).collect::<Result<_>>()?;
    let wanted = |(parameter, dtype): (&'a Parameter, _)| Wanted {
        name: &parameter.name,
        dtype,
        is_optional: parameter.default.is_some(),
        is_stated: stated.iter().any(|(name, _)| *name == parameter.name),
    };
    let wanted = zip(parameters, dtypes).map(wanted).filter(|one| !args.common.sets(one.name));
    Ok((Columns::new(wanted.collect(), args.common.spelling()?), fixed))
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

struct Run<'a> {
    method: &'a Method,
    columns: &'a Columns<'a>,
    fixed: Arguments<'a>,
    cpu: Cpu,
    /// The names that have been printed.
    header: Option<Vec<String>>,
    /// Whether a row's results have been seen to depend on the other rows.
    mixes_rows: bool,
}

impl Run<'_> {
    /// Prints the results of the rows in `data`, which may be only a piece of the table.
    fn print(&mut self, data: &Data, is_piece: bool, out: &mut Sink) -> Result<()> {
        let (columns, rows) = (self.columns.tensors(data)?, data.table.rows());
        if rows == 0 {
            return Ok(());
        }
        if !columns.iter().all(|(name, _)| self.takes_tensors(name)) {
            return self.print_one_by_one(&columns, data, out);
        }
        let results = self.call(&columns, 0..rows)?;
        let few = PROBED_ROWS.min(rows);
        let stands_alone = |start: usize| {
            self.call(&columns, start..start + few).is_ok_and(|own| own.are_among(&results, start))
        };
        self.mixes_rows = is_piece && ![0, rows - few].into_iter().all(stands_alone);
        ensure!(
            !self.mixes_rows,
            "a row's results depend on the other rows, and the table is too large to run at once"
        );
        out.put(self.header_for(&results)?)?;
        csv::write_rows(out, self.cpu, [rows, results.names.len()], |row, line| {
            results.print(row, line)
        })
    }

    /// A parameter that takes a number or a str takes one row at a time.
    fn print_one_by_one(&mut self, columns: &Arguments, data: &Data, out: &mut Sink) -> Result<()> {
        let mut lines = CsvText::default();
        for row in 0..data.table.rows() {
            let in_row = |error: Error| error.context(data.places.of(row));
            let results = self.call(columns, row..row + 1).map_err(in_row)?;
            lines.0 += &self.header_for(&results).map_err(in_row)?;
            results.print(0, &mut lines);
            lines.end_line();
        }
        out.put(lines.0)
    }

    /// The line that must come before `results`, which is empty unless they are the first.
    fn header_for(&mut self, results: &Results) -> Result<String> {
        match &self.header {
            Some(names) if *names == results.names => Ok(String::new()),
            Some(_) => Err(error!("the results differ in names or number from the first row's")),
            None => Ok(csv::header(self.header.insert(results.names.clone()))),
        }
    }

    fn takes_tensors(&self, name: &str) -> bool {
        let named =
            self.method.graph().parameters().iter().filter(|parameter| parameter.name == name);
        named
            .flat_map(|parameter| parameter.ty.members())
            .any(|ty| matches!(ty, Type::Tensor(_) | Type::Any))
    }

    fn call(&self, columns: &Arguments, rows: Range<usize>) -> Result<Results> {
        // A method may write to its arguments, which would change them for a later call.
        let part = |&(name, ref column): &(_, Tensor)| {
            Ok((Some(name), column.narrow(0, rows.start as i64, rows.len() as i64)?.duplicate()?))
        };
        let mut inputs = columns.iter().map(part).collect::<Result<Vec<_>>>()?;
        inputs.extend(self.fixed.iter().map(|(name, value)| (Some(*name), value.clone())));
        Results::new(&self.method.serve(inputs)?, rows.len())
    }
}
