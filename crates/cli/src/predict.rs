//! `tensorwood predict`.

use tensorwood::boost::{Objective, Output, Prediction};
use tensorwood::{Cpu, Result, ensure};

use crate::args::Predict;
use crate::output::Sink;
use crate::outputs::{class_names, level_names};
use crate::{apply, csv, program};

pub fn predict(all @ Predict { method, dtype, apply: args }: &Predict) -> Result<()> {
    if program::is_program(&args.model)? {
        return program::predict(all);
    }
    ensure!(
        method.is_none() && dtype.is_empty(),
        "--method and --dtype are for a saved program, and this is a model; leave them out"
    );
    let learner = apply::load(&args.model, &args.common)?;
    let model = learner.fitted()?;
    let Some(classes) = class_names(model) else {
        let header = |columns| match level_names(model) {
            _ if columns == 1 => vec!["prediction".into()],
            Some(levels) => levels,
            None => (0..columns).map(|output| format!("prediction_{output}")).collect(),
        };
        return apply::print(args, &learner, Output::Value, header, apply::print_values);
    };

    // The hinge loss gives no probabilities.
    let shown = if model.params.objective == Objective::Hinge { 0 } else { classes.len() };
    let probabilities = classes[..shown].iter().map(|name| format!("probability_{name}"));
    let header = |_| ["prediction".into()].into_iter().chain(probabilities).collect();
    let cells = Vec::from_iter(classes.iter().map(|name| csv::cell(name)));
    let print = |out: &mut Sink, cpu: Cpu, margins| {
        let Prediction { values, columns } =
            model.params.probabilities(cpu, margins, cells.len())?;
        ensure!(
            columns == cells.len(),
            "the model has {columns} outputs for {} classes",
            cells.len()
        );
        csv::write_rows(out, cpu, [values.len() / columns, columns], |row, line| {
            let row = &values[row * columns..][..columns];
            let likeliest = (0..columns).rev().max_by(|&a, &b| row[a].total_cmp(&row[b]));
            line.push(&cells[likeliest.unwrap_or(0)]);
            line.push_floats(&row[..shown]);
        })
    };
    apply::print(args, &learner, Output::Margin, header, print)
}
