//! `tensorwood predict`, `explain` and `evaluate`.

use std::fmt::Write;

use tensorwood::boost::{Learner, Model, Objective, Output, PredictOptions, Prediction};
use tensorwood::table::Chunks;
use tensorwood::table::files::{self, Data, Request};
use tensorwood::{Cpu, Error, Result, ensure};

use crate::args::{Apply, Evaluate, Explain, Predict};
use crate::features::Access;
use crate::labelled::Labelled;
use crate::strangers::Strangers;
use crate::{labels, memory, output, pipeline};

/// About how many values one thread prints at a time.
const BLOCK_VALUES: usize = 1 << 14;

pub fn predict(all @ Predict { method, dtype, apply: args }: &Predict) -> Result<()> {
    if pipeline::is_program(&args.model)? {
        return pipeline::predict(all);
    }
    ensure!(
        method.is_none() && dtype.is_empty(),
        "--method and --dtype are for a saved program, and this is a model; leave them out"
    );
    let learner = load(args)?;
    let model = learner.model().expect("a loaded learner has a model");
    let cpu = Cpu::new(model.params.nthread)?;
    let classes = class_names(model);
    // The hinge loss gives no probabilities.
    let is_verdict = model.params.objective == Objective::Hinge;
    let output = if classes.is_some() && !is_verdict { Output::Margin } else { Output::Value };
    let mut prediction = apply(args, &learner, output, cpu)?;
    let header: Vec<String> = match &classes {
        Some(names) if is_verdict => {
            let cells = Vec::from_iter(names.iter().map(|name| output::cell(name)));
            let cell = |class: &f32| &cells[(*class as usize).min(cells.len() - 1)];
            return output::write(args.output.as_deref(), |out| {
                writeln!(out, "prediction")?;
                prediction.values.iter().try_for_each(|class| writeln!(out, "{}", cell(class)))
            });
        }
        Some(names) => {
            prediction = model.params.probabilities(cpu, prediction, names.len())?;
            let columns = names.iter().map(|name| output::cell(&format!("probability_{name}")));
            ["prediction".into()].into_iter().chain(columns).collect()
        }
        None if prediction.columns == 1 => vec!["prediction".into()],
        None => level_names(model).unwrap_or_else(|| {
            (0..prediction.columns).map(|output| format!("prediction_{output}")).collect()
        }),
    };
    print(args, cpu, &header, &prediction, &classes.unwrap_or_default())
}

pub fn explain(Explain { interactions, approximate, apply: args }: &Explain) -> Result<()> {
    let learner = load(args)?;
    let model = learner.model().expect("a loaded learner has a model");
    let cpu = Cpu::new(model.params.nthread)?;
    let output = match (interactions, approximate) {
        (true, _) => Output::Interactions,
        (false, true) => Output::ApproximateContributions,
        (false, false) => Output::Contributions,
    };
    let shap = apply(args, &learner, output, cpu)?;

    let numbered = || (0..model.schema.columns).map(|column| format!("f{column}")).collect();
    let mut names = model.schema.names.as_deref().map_or_else(numbered, <[_]>::to_vec);
    names.push("(bias)".into());
    if *interactions {
        let pairs =
            names.iter().flat_map(|one| names.iter().map(move |other| format!("{one}*{other}")));
        names = pairs.collect();
    }
    let classes = class_names(model).filter(|names| [1, names.len()].contains(&model.outputs));
    let classes = classes.or_else(|| level_names(model)).unwrap_or_default();
    let mut header = Vec::new();
    for output in 0..model.outputs {
        let prefix = match classes.get(output) {
            _ if model.outputs == 1 => String::new(),
            Some(class) => format!("{class}:"),
            None => format!("{output}:"),
        };
        header.extend(names.iter().map(|name| output::cell(&format!("{prefix}{name}"))));
    }
    if let ([_, class], 1) = (&classes[..], model.outputs) {
        let has_odds = !matches!(model.params.objective, Objective::Hinge | Objective::Custom);
        let sum = if has_odds { "log-odds" } else { "margin" };
        output::note(format_args!("each row adds up to the {sum} of {class:?}"));
    }
    print(args, cpu, &header, &shap, &[])
}

pub fn evaluate(Evaluate { label, roles, apply: args }: &Evaluate) -> Result<()> {
    let mut learner = load(args)?;
    let model = learner.model().expect("a loaded learner has a model");
    let (threads, spelling) = (model.params.nthread, args.common.spelling()?);
    let request = Request {
        schema: Some(&model.schema),
        label: label.as_deref().or(learner.label()),
        ignore: &args.ignore,
        ..spelling.request()
    };
    let (request, classes) = (roles.add_to(request), learner.classes());
    let mut access = Access { cpu: Cpu::new(threads)?, marker: spelling.marker, cache: None };
    let mut unseen = Strangers::default();
    let data = if memory::fits(&args.data)? {
        let rows = Labelled::read(&args.data, request, &model.params, classes, access)?;
        unseen.count(model, &rows.table);
        rows.builder(spelling.marker, threads).build()
    } else {
        let folder = std::env::temp_dir();
        access.cache = Some(&folder);
        let rows = Labelled::<Chunks>::read(&args.data, request, &model.params, classes, access)?;
        rows.table.for_each(|_, table| {
            unseen.count(model, table);
            Ok(())
        })?;
        rows.builder(spelling.marker, threads).build()
    };
    unseen.warn(model);
    let scores = data.and_then(|data| learner.evaluate(&data));
    let scores = scores.map_err(|error| error.context(args.data.display()))?;
    output::write(args.output.as_deref(), |out| {
        writeln!(out, "metric,value")?;
        scores.iter().try_for_each(|(metric, value)| writeln!(out, "{metric},{value:?}"))
    })
}

/// The model up to its best round, with the command line's parameters.
fn load(args: &Apply) -> Result<Learner> {
    if let Some(path) = &args.output {
        output::check(path, [&*args.data, &*args.model])?;
    }
    ensure!(
        !pipeline::is_program(&args.model)?,
        "{} is a saved program, which only `predict` runs",
        args.model.display()
    );
    let mut learner = Learner::load(&args.model)?;
    let mut params = learner.params().clone();
    params.set_all(args.common.pairs())?;
    learner.set_params(params)?;
    learner.keep_best_round();
    Ok(learner)
}

/// The prediction for each row. A table that may not fit in memory is read a piece at a time.
fn apply(args: &Apply, learner: &Learner, output: Output, cpu: Cpu) -> Result<Prediction> {
    let model = learner.fitted()?;
    let spelling = args.common.spelling()?;
    let of_loss = model.params.loss().into_iter().flat_map(|loss| &loss.inputs().columns);
    let ignore = Vec::from_iter(args.ignore.iter().chain(&model.label).chain(of_loss).cloned());
    let request = Request {
        schema: Some(&model.schema),
        ignore: &ignore,
        keep_empty_rows: true,
        ..spelling.request()
    };
    let options = PredictOptions { output, missing: spelling.marker, ..PredictOptions::default() };
    let (mut all, mut unseen) = (Prediction::default(), Strangers::default());
    let mut add = |Data { table, .. }| {
        let Prediction { values, columns } = learner.predict_table(&table, &options)?;
        unseen.count(model, &table);
        all.columns = columns;
        if all.values.is_empty() {
            all.values = values
        } else {
            all.values.extend(values)
        }
        Ok(())
    };
    if memory::fits(&args.data)? {
        add(files::read(&args.data, &request, cpu)?)
            .map_err(|error: Error| error.context(args.data.display()))?;
    } else {
        files::for_each_piece(&args.data, &request, cpu, add)?;
    }
    unseen.warn(model);
    Ok(all)
}

/// The classes that the model tells apart, if it is a classifier of one label.
fn class_names(model: &Model) -> Option<Vec<String>> {
    let named = model.classes.as_ref().map(labels::names);
    let count = match model.params.objective {
        objective if objective.is_multiclass() => model.outputs,
        Objective::Custom => named.as_ref()?.len(),
        Objective::BinaryLogistic if model.outputs == 1 => 2,
        Objective::BinaryLogitRaw | Objective::Hinge if model.outputs == 1 && named.is_some() => 2,
        _ => return None,
    };
    let named = named.filter(|names| names.len() == count || names.len() == 1);
    named.or_else(|| Some((0..count).map(|class| class.to_string()).collect()))
}

/// The name of each output, if they are quantiles or expectiles.
fn level_names(model: &Model) -> Option<Vec<String>> {
    let (kind, levels) = match model.params.objective {
        Objective::Quantile => ("quantile", &model.params.quantile_alpha),
        Objective::Expectile => ("expectile", &model.params.expectile_alpha),
        _ => return None,
    };
    let names = levels.iter().map(|level| format!("{kind}_{level}"));
    (levels.len() == model.outputs).then(|| names.collect())
}

/// Writes `header`, and then the [`lines`] of `prediction`.
fn print(
    args: &Apply,
    cpu: Cpu,
    header: &[String],
    prediction: &Prediction,
    classes: &[String],
) -> Result<()> {
    let cells = Vec::from_iter(classes.iter().map(|name| output::cell(name)));
    let blocks = prediction.values.chunks(BLOCK_VALUES.next_multiple_of(prediction.columns));
    let blocks = cpu.map(blocks, |block| lines(block, prediction.columns, &cells))?;
    output::write(args.output.as_deref(), |out| {
        writeln!(out, "{}", header.join(","))?;
        blocks.iter().try_for_each(|block| out.write_all(block.as_bytes()))
    })
}

/// Rows of `values` as CSV, each after its likeliest class if there are `classes`.
fn lines(values: &[f32], columns: usize, classes: &[String]) -> String {
    let mut text = String::new();
    for row in values.chunks(columns) {
        let likeliest = (0..columns).rev().max_by(|&a, &b| row[a].total_cmp(&row[b]));
        if let Some(name) = likeliest.and_then(|class| classes.get(class)) {
            text.extend([name, ","]);
        }
        for value in row {
            write!(text, "{value:?},").expect("a string takes any text");
        }
        text.pop();
        text.push('\n');
    }
    text
}
