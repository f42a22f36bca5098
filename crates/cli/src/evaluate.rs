//! `tensorwood evaluate`.

use std::path::Path;

use tensorwood::boost::{Dataset, Learner};
use tensorwood::table::files::Request;
use tensorwood::table::{Chunks, Table};
use tensorwood::{Cpu, Result};

use crate::args::Evaluate;
use crate::features::{Access, Features};
use crate::labelled::{self, Labelled};
use crate::strangers::Strangers;
use crate::{apply, csv, memory, output};

pub fn evaluate(all @ Evaluate { apply: args, .. }: &Evaluate) -> Result<()> {
    let mut learner = apply::load(&args.model, &args.common)?;
    let data = match memory::fits(&args.data)? {
        true => dataset::<Table>(all, &learner, None),
        false => dataset::<Chunks>(all, &learner, Some(&std::env::temp_dir())),
    };
    let scores = learner.evaluate(&data?).map_err(|error| error.context(args.data.display()))?;
    let line = |(metric, value)| format!("{},{value:?}\n", csv::cell(&format!("{metric}")));
    let lines = String::from_iter(scores.into_iter().map(line));
    output::write(args.destination.path(), |out| out.put(csv::header(["metric", "value"]) + &lines))
}

fn dataset<T: Features>(
    Evaluate { label, roles, apply: args }: &Evaluate,
    learner: &Learner,
    cache: Option<&Path>,
) -> Result<Dataset> {
    let (model, spelling) = (learner.fitted()?, args.common.spelling()?);
    let request = roles.add_to(Request {
        schema: Some(&model.schema),
        label: label.as_deref().or(learner.label()),
        ignore: &args.ignore,
        ..spelling.request()
    });
    let threads = model.params.nthread;
    let access = Access { cpu: Cpu::new(threads)?, marker: spelling.marker, cache };
    let data = labelled::read::<T>(&args.data, request, &model.params, learner.classes(), access)?;
    let mut unseen = Strangers::new(model);
    let build = || {
        data.table.for_each(|first, part| unseen.count(part, |row| data.places.of(first + row)))?;
        let rows = Labelled::new(data, model.params.objective, learner.classes())?;
        rows.grouped(access.cpu)?.builder(spelling.marker, threads).build()
    };
    let dataset = build().map_err(|error| error.context(args.data.display()))?;
    unseen.warn();
    Ok(dataset)
}
