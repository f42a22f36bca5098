//! `tensorwood train`.

mod holdout;
mod resume;
mod rounds;

use tensorwood::boost::{Classes, Dataset, Learner, Metric, Objective, Params};
use tensorwood::table::files::Request;
use tensorwood::table::{Chunks, Schema, Table};
use tensorwood::{Cpu, Result, ensure};

use crate::args::{Spelling, Train};
use crate::features::{Access, Features};
use crate::labelled::Labelled;
use crate::output::{self, note};
use crate::{labels, memory, outputs};

/// What XGBoost's other front doors call the things that are options here.
const OPTIONS: [(&str, &str); 5] = [
    ("n_estimators", "--rounds"),
    ("num_boost_round", "--rounds"),
    ("num_round", "--rounds"),
    ("early_stopping_rounds", "--patience"),
    ("missing", "--missing"),
];

pub fn train(args: &Train) -> Result<()> {
    for (name, option) in OPTIONS {
        ensure!(!args.common.sets(name), "`{name}` is not a parameter here; use {option}");
    }
    if let Some(model) = &args.resume {
        return resume::train(args, model);
    }
    let mut params = Params::default();
    params.set_all(args.common.pairs())?;
    let spelling = args.common.spelling()?;
    let further = labels::further_columns(&params).to_vec();
    let request = Request {
        label: args.label.as_deref(),
        further: &further,
        ignore: &args.ignore,
        categorical: &args.categorical,
        ..spelling.request()
    };
    let (access, request) = (access(args, &params, &spelling)?, args.roles.add_to(request));
    match access.cache {
        None => train_on::<Table>(&request, args, params, &spelling, access),
        Some(_) => train_on::<Chunks>(&request, args, params, &spelling, access),
    }
}

/// The table stays on disk if the user says so, or if it may not fit in memory.
fn access<'a>(args: &'a Train, params: &Params, spelling: &Spelling) -> Result<Access<'a>> {
    let fits = memory::fits(&args.data)? && args.eval.as_deref().map_or(Ok(true), memory::fits)?;
    let cache = args.cache.as_deref().or((!fits).then(|| output::folder_of(&args.output)));
    if let Some(folder) = cache {
        note(format_args!("Keeping the table on the disk of {}", folder.display()));
    }
    Ok(Access { cpu: Cpu::new(params.nthread)?, marker: spelling.marker, cache })
}

fn train_on<T: Features>(
    request: &Request,
    args: &Train,
    mut params: Params,
    spelling: &Spelling,
    access: Access,
) -> Result<()> {
    let in_file = |error: tensorwood::Error| error.context(args.data.display());
    let data = T::read(&args.data, request, access)?;
    let label = Labelled::label_of(&data).map_err(in_file)?;
    let schema = data.table.schema().map_err(in_file)?;
    ensure!(
        schema.columns > 0,
        "{}: there is no column to learn from, besides the label",
        args.data.display()
    );
    let is_given = args.common.sets("objective");
    let implied = (data.queries.as_ref().map(|_| Objective::RankNdcg))
        .or(data.upper_bounds.as_ref().map(|_| Objective::Aft))
        .filter(|_| !is_given && params.num_class == 0);
    params.objective = implied.unwrap_or(params.objective);
    let classes =
        labels::choose_task(label, &mut params, is_given || implied.is_some()).map_err(in_file)?;
    let all = Labelled::new(data, params.objective, classes.as_ref()).map_err(in_file)?;
    describe(all.labels.len(), &schema, &params, classes.as_ref());
    let has_odds = classes.is_some() && outputs::has_odds(params.objective);
    if has_odds && params.eval_metric.is_empty() && !params.disable_default_eval_metric {
        // The share of mistakes is easier to read, but early stopping watches the last metric.
        let mistakes =
            if params.objective.is_multiclass() { Metric::MError } else { Metric::Error(0.5) };
        params.eval_metric = vec![mistakes, params.objective.default_metric(&params)];
    }

    let (training, held_out) = datasets(args, all, &params, classes.as_ref(), spelling, access)?;
    let mut learner = Learner::new(params)?;
    learner.set_target(args.label.clone(), classes);
    rounds::finish(learner, args, &training, held_out.as_ref())
}

fn describe(rows: usize, schema: &Schema, params: &Params, classes: Option<&Classes>) {
    let task = match classes {
        Some(Classes::Integer(values)) if values.len() > 2 => {
            format!(
                " for {} classes; if the label is a quantity, add objective=reg:squarederror",
                values.len()
            )
        }
        Some(classes) => format!(" for {} classes", labels::names(classes).len()),
        None => String::new(),
    };
    note(format_args!("Read {rows} rows and {} feature columns", schema.columns));
    note(format_args!("Objective: {}{task}", params.objective));
    for (position, name) in schema.names.as_deref().unwrap_or_default().iter().enumerate() {
        if let Some(count) = schema.kind(position).count().filter(|&count| count > 20.max(rows / 2))
        {
            tensorwood::warning::warn(format!(
                "column {name:?} has {count} different texts, so trees can only memorise it; leave it out with --ignore"
            ));
        }
    }
}

/// The rows to train on, and those to score, if there are any.
fn datasets<T: Features>(
    args: &Train,
    all: Labelled<T>,
    params: &Params,
    classes: Option<&Classes>,
    spelling: &Spelling,
    access: Access,
) -> Result<(Dataset, Option<Dataset>)> {
    let cpu = access.cpu;
    let in_file = |error: tensorwood::Error| error.context(args.data.display());
    let build = |rows: &Labelled<T>, like: Option<&Dataset>| {
        let builder = rows.builder(spelling.marker, params.nthread);
        match like {
            _ if !params.trains_on_bins() => builder.build(),
            Some(training) => builder.build_binned_like(training),
            None => builder.build_binned(params.max_bin),
        }
    };
    // Labels and weights are checked before rows move, while messages can name the file's rows.
    let all = all.check(params).and_then(|()| all.grouped(cpu)).map_err(in_file)?;
    if let Some(path) = &args.eval {
        let training = build(&all, None).map_err(in_file)?;
        let request = Request {
            schema: Some(training.schema()),
            label: args.label.as_deref(),
            ..spelling.request()
        };
        let other = Labelled::read(path, args.roles.add_to(request), params, classes, access)?;
        let other =
            build(&other, Some(&training)).map_err(|error| error.context(path.display()))?;
        return Ok((training, Some(other)));
    }
    let (kept, held) = holdout::hold_out(args.holdout, all, params, classes.is_some())?;
    let training = build(&kept, None)?;
    let held = held.map(|held| build(&held, Some(&training))).transpose()?;
    Ok((training, held))
}
