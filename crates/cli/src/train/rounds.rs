//! Boosting, with a bar that shows how far it has come.

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tensorwood::Result;
use tensorwood::boost::{Dataset, Learner, Training};

use crate::args::Train;
use crate::output::{self, note};

const ROUNDS_WITH_EARLY_STOPPING: usize = 1000;
const ROUNDS_WITHOUT: usize = 100;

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
    let plural = if learner.rounds() == 1 { "" } else { "s" };
    note(format_args!("Saved {} round{plural} to {}", learner.rounds(), args.output.display()));
    let line = |(metric, value)| format!("{what} {metric}: {}\n", brief(value));
    output::write(None, |out| out.put(String::from_iter(scores.into_iter().map(line))))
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
    let rounds = args.rounds.unwrap_or(usual);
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
