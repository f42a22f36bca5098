//! What a model's outputs are called.

use tensorwood::boost::{Model, Objective};

use crate::labels;

/// The classes that the model tells apart, if it is a classifier of one label.
pub fn class_names(model: &Model) -> Option<Vec<String>> {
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
pub fn level_names(model: &Model) -> Option<Vec<String>> {
    let (kind, levels) = match model.params.objective {
        Objective::Quantile => ("quantile", &model.params.quantile_alpha),
        Objective::Expectile => ("expectile", &model.params.expectile_alpha),
        _ => return None,
    };
    let names = levels.iter().map(|level| format!("{kind}_{level}"));
    (levels.len() == model.outputs).then(|| names.collect())
}

/// Whether a classifier's margins are log-odds.
pub fn has_odds(objective: Objective) -> bool {
    !matches!(objective, Objective::Hinge | Objective::Custom)
}
