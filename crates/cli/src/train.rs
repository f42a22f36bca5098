//! `tensorwood train`.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tensorwood::boost::{Classes, Dataset, Learner, Metric, Objective, Params, Training};
use tensorwood::table::files::Request;
use tensorwood::table::{Chunks, Schema, Table};
use tensorwood::{Cpu, Result};

use crate::args::{Spelling, Train};
use crate::features::{Access, Features};
use crate::labelled::Labelled;
use crate::output::{self, note};
use crate::{holdout, labels, memory, refusal};

const ROUNDS_WITH_EARLY_STOPPING: usize = 1000;
const ROUNDS_WITHOUT: usize = 100;

pub fn train(args: &Train) -> Result<()> {
    output::check(&args.output, [&*args.data].into_iter().chain(args.eval.as_deref()))?;
    let mut params = Params::default();
    params.set_all(args.common.pairs())?;
    let spelling = args.common.spelling()?;
    let request = Request {
        label: args.label.as_deref(),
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
pub fn access<'a>(args: &'a Train, params: &Params, spelling: &Spelling) -> Result<Access<'a>> {
    let fits = memory::fits(&args.data)? && args.eval.as_deref().map_or(Ok(true), memory::fits)?;
    let beside_model = args.output.parent().filter(|folder| folder.is_dir());
    let cache = args.cache.as_deref().or((!fits).then(|| beside_model.unwrap_or(Path::new("."))));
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
    if schema.columns == 0 {
        return Err(in_file(refusal("there is no column to learn from, besides the label")));
    }
    let is_given = args.common.sets("objective");
    let implied = (data.queries.as_ref().map(|_| Objective::RankNdcg))
        .or(data.upper_bounds.as_ref().map(|_| Objective::Aft))
        .filter(|_| !is_given && params.num_class == 0);
    params.objective = implied.unwrap_or(params.objective);
    let classes =
        labels::choose_task(label, &mut params, is_given || implied.is_some()).map_err(in_file)?;
    let all = Labelled::new(data, params.objective, classes.as_ref()).map_err(in_file)?;
    describe(all.labels.len(), &schema, &params, classes.as_ref());
    let has_odds = classes.is_some() && params.objective != Objective::Hinge;
    if has_odds && params.eval_metric.is_empty() && !params.disable_default_eval_metric {
        // The share of mistakes is easier to read, but early stopping watches the last metric.
        let mistakes =
            if params.objective.is_multiclass() { Metric::MError } else { Metric::Error(0.5) };
        params.eval_metric = vec![mistakes, params.objective.default_metric(&params)];
    }

    let (training, held_out) = datasets(args, all, &params, classes.as_ref(), spelling, access)?;
    let mut learner = Learner::new(params)?;
    learner.set_target(args.label.clone(), classes);
    finish(learner, args, &training, held_out.as_ref())
}

/// Trains, saves and reports.
pub fn finish(
    mut learner: Learner,
    args: &Train,
    training: &Dataset,
    held_out: Option<&Dataset>,
) -> Result<()> {
    boost(&mut learner, args, training, held_out)?;
    let (scored, what) = held_out.map_or((training, "training"), |data| (data, "held-out"));
    let scores = learner.evaluate(scored)?;
    learner.save(&args.output)?;
    note(format_args!("Saved {} rounds to {}", learner.rounds(), args.output.display()));
    output::write(None, |out| {
        scores
            .iter()
            .try_for_each(|(metric, value)| writeln!(out, "{what} {metric}: {}", brief(*value)))
    })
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
    let (kept, held) = hold_out(args, all, params, classes.is_some())?;
    let training = build(&kept, None)?;
    let held = held.map(|held| build(&held, Some(&training))).transpose()?;
    Ok((training, held))
}

/// The rows to train on, and those to score, if there are enough.
pub fn hold_out<T: Features>(
    args: &Train,
    all: Labelled<T>,
    params: &Params,
    has_classes: bool,
) -> Result<(Labelled<T>, Option<Labelled<T>>)> {
    let (units, cpu) = (all.units(), Cpu::new(params.nthread)?);
    let counts =
        |&unit: &usize| all.weights.as_ref().is_none_or(|weights| weights[units[unit].start] > 0.0);
    let is_classified = has_classes || params.objective.is_multiclass();
    let class =
        |unit: usize| if is_classified { all.labels[units[unit].start] as usize } else { 0 };
    let [kept, held] =
        holdout::split((0..units.len()).filter(counts).collect(), class, args.holdout, params.seed)
            .map(|side| Vec::from_iter(side.into_iter().flat_map(|unit| units[unit].clone())));
    if held.is_empty() {
        if args.holdout > 0.0 {
            let what = if units.len() < all.labels.len() { "queries" } else { "rows" };
            note(format_args!("There are too few {what} to hold any out"));
        }
        return Ok((all, None));
    }
    note(format_args!("Holding out {} rows", held.len()));
    Ok((all.take_rows(cpu, &kept)?, Some(all.take_rows(cpu, &held)?)))
}

/// Trains, and keeps the best round.
fn boost(
    learner: &mut Learner,
    args: &Train,
    data: &Dataset,
    held_out: Option<&Dataset>,
) -> Result<()> {
    let evals = Vec::from_iter(held_out.map(|data| ("held-out", data)));
    let early_stopping = (held_out.is_some() && args.patience > 0).then_some(args.patience);
    let usual = if early_stopping.is_some() { ROUNDS_WITH_EARLY_STOPPING } else { ROUNDS_WITHOUT };
    let rounds = args.rounds.map_or(usual, NonZeroUsize::get);
    let style = ProgressStyle::with_template("{bar:24} round {pos}/{len}  {elapsed}  {msg}");
    let bar = ProgressBar::new(rounds as u64)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    learner.train(data, &Training { rounds, evals: &evals, early_stopping }, |_, scores| {
        if let Some(score) = scores.last() {
            bar.set_message(format!("{} {} {}", score.data, score.metric, brief(score.value)));
        }
        bar.inc(1);
        ControlFlow::Continue(())
    })?;
    learner.keep_best_round();
    Ok(())
}

/// A score to five significant digits.
fn brief(value: f64) -> f64 {
    format!("{value:.4e}").parse().unwrap_or(value)
}
