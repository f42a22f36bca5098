//! `tensorwood train --resume`: more rounds for a saved model, with its own objective.

use std::path::Path;

use tensorwood::boost::Learner;
use tensorwood::table::files::Request;
use tensorwood::table::{Chunks, Table};
use tensorwood::{Result, ensure};

use super::{holdout, rounds};
use crate::apply;
use crate::args::{Spelling, Train};
use crate::features::{Access, Features};
use crate::labelled::Labelled;

pub fn train(args: &Train, model: &Path) -> Result<()> {
    ensure!(
        args.categorical.is_empty(),
        "the model decides which columns are categorical; leave out --categorical"
    );
    let learner = apply::load(model, &args.common)?;
    let spelling = args.common.spelling()?;
    let access = super::access(args, learner.params(), &spelling)?;
    match access.cache {
        None => train_on::<Table>(learner, args, &spelling, access),
        Some(_) => train_on::<Chunks>(learner, args, &spelling, access),
    }
}

fn train_on<T: Features>(
    mut learner: Learner,
    args: &Train,
    spelling: &Spelling,
    access: Access,
) -> Result<()> {
    let label = args.label.clone().or(learner.label().map(String::from));
    let (model, classes) = (learner.fitted()?, learner.classes().cloned());
    let request = Request {
        schema: Some(&model.schema),
        label: label.as_deref(),
        ignore: &args.ignore,
        ..spelling.request()
    };
    let read = |path| {
        Labelled::read(path, args.roles.add_to(request), &model.params, classes.as_ref(), access)
    };
    // The model's thresholds may fall inside the bins of these rows, so they keep their values.
    let build = |rows: &Labelled<T>| rows.builder(spelling.marker, model.params.nthread).build();
    let all = read(&args.data)?;
    let (training, held_out) = match &args.eval {
        Some(path) => {
            (build(&all), Some(build(&read(path)?).map_err(|error| error.context(path.display()))?))
        }
        None => match holdout::hold_out(args.holdout, all, &model.params, classes.is_some())? {
            (kept, Some(held)) => (build(&kept), Some(build(&held)?)),
            (all, None) => (build(&all), None),
        },
    };
    let training = training.map_err(|error| error.context(args.data.display()))?;
    learner.set_target(label, classes);
    rounds::finish(learner, args, &training, held_out.as_ref())
}
