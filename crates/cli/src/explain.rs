//! `tensorwood explain`.

use tensorwood::Result;
use tensorwood::boost::{Model, Output};

use crate::args::Explain;
use crate::outputs::{class_names, has_odds, level_names};
use crate::{apply, output};

pub fn explain(Explain { interactions, approximate, apply: args }: &Explain) -> Result<()> {
    let learner = apply::load(&args.model, &args.common)?;
    let model = learner.fitted()?;
    let output = match (interactions, approximate) {
        (true, _) => Output::Interactions,
        (false, true) => Output::ApproximateContributions,
        (false, false) => Output::Contributions,
    };
    let classes = class_names(model).filter(|names| [1, names.len()].contains(&model.outputs));
    let outputs = classes.or_else(|| level_names(model)).unwrap_or_default();
    let header = |_| header(model, &outputs, *interactions);
    apply::print(args, &learner, output, header, apply::print_values)?;
    if let ([_, class], 1) = (&outputs[..], model.outputs) {
        let sum = if has_odds(model.params.objective) { "log-odds" } else { "margin" };
        output::note(format_args!("each row adds up to the {sum} of {class:?}"));
    }
    Ok(())
}

/// The model's `outputs` are numbered if they have no names.
fn header(model: &Model, outputs: &[String], of_pairs: bool) -> Vec<String> {
    let numbered = || (0..model.schema.columns).map(|column| format!("f{column}")).collect();
    let mut names = model.schema.names.as_deref().map_or_else(numbered, <[_]>::to_vec);
    names.push("(bias)".into());
    if of_pairs {
        let pairs =
            names.iter().flat_map(|one| names.iter().map(move |other| format!("{one}*{other}")));
        names = pairs.collect();
    }
    let of_output = |output: usize| {
        let prefix = match outputs.get(output) {
            _ if model.outputs == 1 => String::new(),
            Some(name) => format!("{name}:"),
            None => format!("{output}:"),
        };
        names.iter().map(move |name| format!("{prefix}{name}"))
    };
    (0..model.outputs).flat_map(of_output).collect()
}
