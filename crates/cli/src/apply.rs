//! Applying a saved model to a table, as `predict` and `explain` do.

use std::path::Path;

use tensorwood::boost::{Learner, Output, PredictOptions, Prediction};
use tensorwood::table::files::{self, Data, Request};
use tensorwood::{Cpu, Result, ensure, error};

use crate::args::{Apply, Common};
use crate::output::{self, Sink};
use crate::strangers::Strangers;
use crate::{csv, labels, program};

/// The model at `path` up to its best round, with the command line's parameters.
pub fn load(path: &Path, common: &Common) -> Result<Learner> {
    ensure!(
        !program::is_program(path)?,
        "{} is a saved program, which only `predict` runs",
        path.display()
    );
    let is_table = path
        .extension()
        .is_some_and(|end| ["csv", "tsv", "parquet"].iter().any(|known| end == *known));
    let mut learner = Learner::load(path).map_err(|error| match is_table && path.exists() {
        true => {
            error!("{} is not a model; name the model first, and then the table", path.display())
        }
        false => error,
    })?;
    let mut params = learner.params().clone();
    params.set_all(common.pairs())?;
    learner.set_params(params)?;
    learner.keep_best_round();
    Ok(learner)
}

/// Reads the table a piece at a time, and has `print` write each one's `output`. The first comes
/// after the names that `header` gives for so many values a row.
pub fn print(
    args: &Apply,
    learner: &Learner,
    output: Output,
    header: impl FnOnce(usize) -> Vec<String>,
    print: impl Fn(&mut Sink, Cpu, Prediction) -> Result<()>,
) -> Result<()> {
    let (model, spelling) = (learner.fitted()?, args.common.spelling()?);
    let others = model.label.iter().chain(labels::further_columns(&model.params));
    let ignore = Vec::from_iter(args.ignore.iter().chain(others).cloned());
    let request = Request {
        schema: Some(&model.schema),
        ignore: &ignore,
        keep_empty_rows: true,
        ..spelling.request()
    };
    let options = PredictOptions { output, missing: spelling.marker, ..PredictOptions::default() };
    let (cpu, mut header) = (Cpu::new(model.params.nthread)?, Some(header));
    let mut unseen = Strangers::new(model);
    output::write(args.destination.path(), |out| {
        files::for_each_piece(&args.data, &request, cpu, |Data { table, places, .. }| {
            unseen.count(&table, |row| places.of(row))?;
            let prediction = learner.predict_table(&table, &options).map_err(|error| {
                match header.is_none() && table.rows() > 0 {
                    true => error.context(format_args!("counting rows from {}", places.of(0))),
                    false => error,
                }
            })?;
            if let Some(header) = header.take() {
                out.put(csv::header(header(prediction.columns)))?;
            }
            print(out, cpu, prediction)
        })
    })?;
    unseen.warn();
    Ok(())
}

/// Writes a line of numbers for each row.
pub fn print_values(
    out: &mut Sink,
    cpu: Cpu,
    Prediction { values, columns }: Prediction,
) -> Result<()> {
    csv::write_rows(out, cpu, [values.len() / columns, columns], |row, line| {
        line.push_floats(&values[row * columns..][..columns]);
    })
}
