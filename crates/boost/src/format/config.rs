//! A learner's parameters in the layout of XGBoost's `save_config`, and the snapshots that hold
//! them together with a model.

use std::collections::BTreeMap;

use tensorwood_base::{Result, error};

use super::value::{Field, Value};
use super::{XGBOOST_VERSION, json, layout, objective, ubjson};
use crate::params::text;
use crate::{Booster, Model, Params, TreeMethod};

const GENERIC: &[&str] =
    &["device", "n_jobs", "nthread", "random_state", "seed", "validate_parameters"];
const LEARNER: &[&str] = &["booster", "disable_default_eval_metric", "multi_strategy", "objective"];
const DROPOUT: &[&str] = &["normalize_type", "one_drop", "rate_drop", "sample_type", "skip_drop"];
const FOREST: &[&str] = &["process_type", "tree_method", "updater", "updater_seq"];
#[rustfmt::skip]
const TREE: &[&str] = &[
    "alpha", "colsample_bylevel", "colsample_bynode", "colsample_bytree", "eta", "gamma",
    "grow_policy", "interaction_constraints", "lambda", "learning_rate", "max_bin",
    "max_cat_threshold", "max_cat_to_onehot", "max_delta_step", "max_depth", "max_leaves",
    "min_child_weight", "min_split_loss", "monotone_constraints", "refresh_leaf", "reg_alpha",
    "reg_lambda", "sampling_method", "subsample",
];
const LINEAR: &[&str] =
    &["alpha", "eta", "feature_selector", "lambda", "learning_rate", "reg_alpha", "reg_lambda"];

/// The block for the parameters that XGBoost's layout has no place for. XGBoost passes it over.
const OTHERS: &str = "tensorwood_param";
/// Is in that block if `base_score` is a parameter, rather than an estimate.
const SETS_BASE_SCORE: &str = "sets_base_score";

/// What XGBoost writes for a count that is unset.
const UNSET: [&str; 2] = ["4294967295", "18446744073709551615"];

pub(crate) fn to_json(model: &Model) -> String {
    json::to_string(&write(model))
}

/// The parameters of `model`, changed to those in a configuration.
pub(crate) fn from_json(text: &str, model: &Model) -> Result<Params> {
    let document = json::read(text.as_bytes())
        .map_err(|_| error!("the configuration is not valid JSON; pass what `save_config` gave"))?;
    read(Field::root(&document), model)
}

/// A UBJSON object of the configuration and, if there is one, the pieces of the model's `file`.
pub(crate) fn to_snapshot(model: &Model, file: Option<Vec<Vec<u8>>>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(file.iter().flatten().map(Vec::len).sum::<usize>() + 4096);
    ubjson::write(&Value::object([("Config", write(model))]), &mut bytes);
    if let Some(file) = file {
        bytes.pop();
        bytes.extend([&b"L"[..], &5_u64.to_be_bytes(), b"Model"].concat());
        file.iter().for_each(|piece| bytes.extend_from_slice(piece));
        bytes.push(b'}');
    }
    bytes
}

/// The configuration in a snapshot as JSON, and whether a model comes with it.
pub(crate) fn in_snapshot(bytes: &[u8]) -> Result<(Option<String>, bool)> {
    // XGBoost's snapshots were JSON before its version 1.6.
    let document = if bytes.starts_with(b"{\"") { json::read(bytes) } else { ubjson::read(bytes) }?;
    let has_model =
        ["Model", "learner"].iter().any(|key| Field::root(&document).find(key).is_some());
    Ok((take(document, "Config").map(|config| json::to_string(&config)), has_model))
}

fn take<'a>(object: Value<'a>, key: &str) -> Option<Value<'a>> {
    let Value::Object(fields) = object else { return None };
    fields.into_iter().find(|(name, _)| name == key).map(|(_, value)| value)
}

/// A parameter's value, or the default that is in force.
fn shown(params: &Params, name: &str) -> String {
    let given = params.get(name).unwrap_or_default();
    match name {
        "eta" | "learning_rate" => params.learning_rate().to_string(),
        "lambda" | "reg_lambda" => params.l2_penalty().to_string(),
        "max_delta_step" => params.longest_step().to_string(),
        "monotone_constraints" => format!("({})", Vec::from_iter(text::items(&given)).join(",")),
        "updater" | "updater_seq" if given.is_empty() => match (params.booster, params.tree_method)
        {
            (Booster::Linear, _) => "shotgun",
            (_, TreeMethod::Auto | TreeMethod::Hist) => "grow_quantile_histmaker",
            (_, TreeMethod::Approx) => "grow_histmaker",
            (_, TreeMethod::Exact) => "grow_colmaker,prune",
        }
        .into(),
        _ => given,
    }
}

fn fields<'a>(params: &Params, names: &[&'a str]) -> Vec<(&'a str, Value<'a>)> {
    names.iter().map(|&name| (name, Value::text(shown(params, name)))).collect()
}

fn block<'a>(params: &Params, names: &[&'a str]) -> Value<'a> {
    Value::object(fields(params, names))
}

fn write(model: &Model) -> Value<'_> {
    let params = &model.params;
    let mut generic = fields(params, GENERIC);
    // Sampling hashes the seed with the round, so those two are all its state.
    generic.push(("rng_state", Value::text(format!("{} {}", params.seed, model.round_ends.len()))));
    let metrics = params.metrics().into_iter();
    let metrics = metrics.map(|metric| objective::write_metric(&metric, params));
    let sizes = if model.outputs > 0 {
        layout::write_sizes(model)
    } else {
        block(params, &["base_score", "boost_from_average", "num_class", "num_target"])
    };
    // XGBoost's estimators resume with the name that is here, so it must not be the file's stand-in.
    let objective = match params.loss() {
        Some(_) => Value::object([("name", Value::text(params.objective))]),
        None => objective::write(params, &model.position_bias),
    };
    let mut learner = Value::object([
        ("generic_param", Value::object(generic)),
        ("gradient_booster", write_booster(model)),
        ("learner_model_param", sizes),
        ("learner_train_param", block(params, LEARNER)),
        ("metrics", Value::List(metrics.collect())),
        ("objective", objective),
    ]);
    let placed = settings(Field::root(&learner));
    let others = params.pairs().into_iter().filter(|(name, _)| !placed.contains_key(*name));
    let others = others.chain(params.base_score.is_some().then(|| (SETS_BASE_SCORE, "1".into())));
    let others = Value::object(others.map(|(name, value)| (name, Value::text(value))));
    if let Value::Object(fields) = &mut learner {
        fields.push((OTHERS.into(), others));
    }
    Value::object([("learner", learner), ("version", Value::counts(XGBOOST_VERSION))])
}

fn write_booster(model: &Model) -> Value<'static> {
    let params = &model.params;
    let name = ("name", Value::text(params.booster));
    if params.booster == Booster::Linear {
        let updater = Value::object([
            ("coordinate_param", block(params, &["top_k"])),
            ("linear_train_param", block(params, LINEAR)),
        ]);
        let train = ("gblinear_train_param", block(params, &["tolerance", "updater"]));
        return Value::object([train, name, ("updater", updater)]);
    }
    let updater = |name: &str| {
        let own = match name {
            "grow_colmaker" => {
                Some(("colmaker_train_param", block(params, &["default_direction"])))
            }
            "prune" | "refresh" => None,
            _ => Some(("hist_train_param", block(params, &["max_cached_hist_node"]))),
        };
        Value::object(own.into_iter().chain([("name", Value::text(name))]))
    };
    let mut sizes = fields(params, &["num_parallel_tree"]);
    sizes.push(("num_trees", Value::text(model.trees.len())));
    Value::object([
        ("dart_train_param", block(params, DROPOUT)),
        ("gbtree_model_param", Value::object(sizes)),
        ("gbtree_train_param", block(params, FOREST)),
        name,
        ("specified_updater", Value::Bool(!params.updater.is_empty())),
        ("tree_train_param", block(params, TREE)),
        ("updater", Value::List(text::items(&shown(params, "updater")).map(updater).collect())),
    ])
}

/// Every parameter that is set anywhere in a configuration's `learner`.
fn settings(learner: Field<'_>) -> BTreeMap<String, String> {
    fn gather(field: Field<'_>, skips: fn(&str) -> bool, found: &mut BTreeMap<String, String>) {
        field.for_each_part(|name, part| match part.spelt() {
            // XGBoost writes every value as text, but an editor may not.
            Some(text) if Params::has(name) && !skips(name) => {
                if name.ends_with("seed") || !UNSET.contains(&&*text) {
                    found.insert(name.into(), text.into());
                }
            }
            _ => gather(part, skips, found),
        });
    }
    let mut found = BTreeMap::new();
    learner.for_each_part(|name, part| match name {
        // A ranking metric spells its own cutoff with the objective's names.
        "metrics" => gather(part, |name| name.starts_with("lambdarank"), &mut found),
        _ => gather(part, |_| false, &mut found),
    });
    if let Some(Ok(metrics)) = learner.find("metrics").map(Field::items) {
        let names = metrics.filter_map(|metric| metric.find("name").unwrap_or(metric).text().ok());
        found.insert("eval_metric".into(), Vec::from_iter(names).join(","));
    }
    found
}

/// Only what differs from the model's own configuration is set, so that defaults stay unset and go
/// on following the booster and the objective.
fn read(document: Field<'_>, model: &Model) -> Result<Params> {
    let learner = document.find("learner").ok_or_else(|| {
        error!("the configuration has no `learner`; pass what `save_config` gave")
    })?;
    let (mut given, mut params) = (settings(learner), model.params.clone());
    let booster = learner.find("gradient_booster");
    let booster = booster.map(|booster| booster.find("gbtree").unwrap_or(booster));
    let is_specified = booster.and_then(|booster| booster.find("specified_updater"));
    if let Some(Ok(0)) = is_specified.map(Field::integer) {
        given.retain(|name, _| !name.starts_with("updater"));
        params.updater.clear();
    }
    // An intercept that was estimated belongs to its model, and one that trees build on must stay.
    let was_given = match learner.find(OTHERS) {
        Some(others) => others.find(SETS_BASE_SCORE).is_some(),
        None => given.get("boost_from_average").is_none_or(|flag| flag != "1"),
    };
    if !was_given || !model.round_ends.is_empty() {
        given.remove("base_score");
    }

    let mut outline = Model::new(model.schema.clone(), params, model.base_score.clone());
    let stages: [fn(&str) -> bool; 3] = [
        |name| matches!(name, "booster" | "loss_formula" | "num_class" | "objective"),
        |name| name != "eval_metric",
        |name| name == "eval_metric",
    ];
    let settings_of = |model: &Model| Field::root(&write(model)).get("learner").map(settings);
    let mut known = None;
    for is_due in stages {
        let own = known.take().map_or_else(|| settings_of(&outline), Ok)?;
        let differs = |(name, value): &(&String, &String)| {
            is_due(name) && own.get(*name).is_none_or(|own| !mean_the_same(name, own, value))
        };
        let changes = Vec::from_iter(given.iter().filter(differs));
        known = changes.is_empty().then_some(own);
        outline.params.set_all(changes)?;
    }
    // As in XGBoost, since a revision that starts again drops the rounds that it does not reach.
    Ok(outline.params.without_revision())
}

/// XGBoost spells numbers in its own way.
fn mean_the_same(name: &str, ours: &str, theirs: &str) -> bool {
    let parsed = |text: &str| {
        let mut params = Params::default();
        params.set(name, text).ok().and_then(|()| params.get(name))
    };
    ours == theirs || parsed(ours).is_some_and(|ours| Some(ours) == parsed(theirs))
}
