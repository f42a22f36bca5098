//! Where each part of a model goes in XGBoost's document.

use std::iter::once;

use tensorwood_base::{Cpu, Result, ensure, memory};
use tensorwood_table::Schema;

use super::value::{Field, Value};
use super::{categories, extras, json, objective, trees};
use crate::objective::intercept::broadcast;
use crate::params::{MOST_OUTPUTS, text};
use crate::tree::in_tree;
use crate::{Booster, Model, Objective, Params, Tree};

/// A linear model's file only counts its rounds, so nothing else bounds them.
const MOST_LINEAR_ROUNDS: i64 = 1 << 24;

/// `trees` is the list of the model's trees.
pub(super) fn write<'a>(model: &'a Model, trees: Value<'a>) -> Value<'a> {
    let Model { schema, params, .. } = model;
    let attributes = model.attributes.iter().map(|(key, value)| (key.as_str(), Value::text(value)));
    let extras = extras::write(model).map(|text| (extras::ATTRIBUTE, Value::text(text)));
    let booster = match params.booster {
        Booster::Trees => write_forest(model, trees),
        Booster::Linear => Value::object([
            ("boosted_rounds", Value::Integer(model.round_ends.len() as i64)),
            (
                "weights",
                Value::numbers(model.linear.as_deref().unwrap_or_default().iter().copied()),
            ),
        ]),
    };
    let learner = Value::object([
        ("attributes", Value::object(attributes.chain(extras))),
        (
            "feature_names",
            Value::words(schema.names.as_deref().unwrap_or_default().iter().map(String::as_str)),
        ),
        ("feature_types", categories::write_types(schema, &model.feature_types)),
        (
            "gradient_booster",
            Value::object([("model", booster), ("name", Value::text(params.booster))]),
        ),
        ("learner_model_param", write_sizes(model)),
        ("objective", objective::write(params, &model.position_bias)),
    ]);
    Value::object([("learner", learner), ("version", Value::counts(super::XGBOOST_VERSION))])
}

pub(super) fn write_sizes(model: &Model) -> Value<'static> {
    let Model { schema, params, .. } = model;
    let (classes, targets) =
        if params.objective.is_multiclass() { (model.outputs, 1) } else { (0, model.outputs) };
    let base_score = json::to_string(&Value::numbers(model.base_score.iter().copied()));
    let is_estimated = params.boost_from_average && params.base_score.is_none();
    Value::object([
        ("base_score", Value::text(base_score)),
        ("boost_from_average", Value::text(u8::from(is_estimated))),
        ("num_class", Value::text(classes)),
        ("num_feature", Value::text(schema.columns)),
        ("num_target", Value::text(targets)),
    ])
}

fn write_forest<'a>(model: &Model, trees: Value<'a>) -> Value<'a> {
    let count = model.trees.len();
    // XGBoost sizes a round of leaf indices by this.
    let of_first_output = |round: &[Tree]| round.iter().filter(|tree| tree.output == 0).count();
    let mut rounds = model.rounds().map(of_first_output);
    let parallel = rounds.next().filter(|&first| rounds.all(|other| other == first));
    let parallel = parallel.unwrap_or(model.params.num_parallel_tree as usize).max(1);
    let sizes = [("num_parallel_tree", Value::text(parallel)), ("num_trees", Value::text(count))];
    Value::object([
        ("cats", categories::write_names(&model.schema)),
        ("gbtree_model_param", Value::object(sizes)),
        ("iteration_indptr", Value::counts(once(0).chain(model.round_ends.iter().copied()))),
        ("tree_info", Value::counts(model.trees.iter().map(|tree| tree.output))),
        ("trees", trees),
    ])
}

/// The model that a document describes, if it is valid.
pub(super) fn read(document: Field<'_>, cpu: Cpu) -> Result<Model> {
    // XGBoost's snapshots wrap the model together with its configuration.
    let document = document.find("Model").unwrap_or(document);
    let learner = document.get("learner")?;
    let booster = learner.get("gradient_booster")?;
    let name = booster.get("name")?.text()?;
    let forest = booster.find("gbtree").unwrap_or(booster).get("model")?;
    let sizes = learner.get("learner_model_param")?;
    let mut params = Params::default();
    let position_bias = objective::read(learner.get("objective")?, &mut params)?;
    let base_score = read_sizes(sizes, &mut params)?;
    params.set("booster", name)?;

    let texts = |key| learner.find(key).map_or(Ok(Vec::new()), Field::texts);
    let feature_types = texts("feature_types")?;
    let schema = Schema {
        names: Some(texts("feature_names")?).filter(|names| !names.is_empty()).map(Into::into),
        kinds: categories::read(&feature_types, forest.find("cats"))?,
        ..Schema::numbers(sizes.get("num_feature")?.parse()?)
    };
    let mut model = Model {
        feature_types: feature_types.into(),
        position_bias,
        ..Model::new(schema, params, base_score)
    };
    // Before XGBoost 1.3.1, this objective's base score was a probability.
    let version = document.find("version").and_then(|version| version.integers().ok());
    if model.params.objective == Objective::BinaryLogitRaw
        && version.is_some_and(|version| version[..] < [1, 3, 1][..])
    {
        model.base_score = Objective::BinaryLogistic.base_margins(&model.base_score)?;
    }

    if model.params.booster == Booster::Linear {
        model.linear = Some(forest.get("weights")?.floats()?);
        let rounds = forest.find("boosted_rounds").map_or(Ok(0), Field::integer)?;
        ensure!(
            (0..=MOST_LINEAR_ROUNDS).contains(&rounds),
            "the model claims {rounds} rounds; the limit is {MOST_LINEAR_ROUNDS}"
        );
        // A copy of the model, or one more round, takes as much again.
        memory::check(rounds as usize, 4 * size_of::<usize>(), format_args!("{rounds} rounds"))?;
        model.round_ends = vec![0; rounds as usize];
    } else {
        // The weights of dropout moved into the forest in XGBoost 3.4.
        let weights = booster.find("weight_drop").or(forest.find("weight_drop"));
        model.trees =
            read_trees(cpu, &model, forest, &weights.map_or(Ok(Vec::new()), Field::floats)?)?;
        model.round_ends = read_rounds(forest, &model)?;
        if let Some(parallel) = forest.get("gbtree_model_param")?.find("num_parallel_tree") {
            model.params.set("num_parallel_tree", parallel.text()?)?;
        }
    }

    for (key, value) in learner.get("attributes")?.entries()? {
        model.attributes.insert(key.into(), value.text()?.into());
    }
    model.omits_extras = !model.attributes.contains_key(extras::ATTRIBUTE);
    if let Some(text) = model.attributes.remove(extras::ATTRIBUTE) {
        let place = format_args!("attribute `{}`", extras::ATTRIBUTE);
        extras::read(&text, &mut model).map_err(|error| error.context(place))?;
    }
    model.validate_all_but_trees()?;
    Ok(model)
}

/// Sets the parameters that go with the sizes, and returns a base score for each output.
fn read_sizes(sizes: Field<'_>, params: &mut Params) -> Result<Vec<f32>> {
    let classes: usize = sizes.get("num_class")?.parse()?;
    let outputs = classes.max(sizes.parse_or("num_target", 1)?);
    ensure!(
        outputs <= MOST_OUTPUTS,
        "the model has {outputs} outputs; the limit is {MOST_OUTPUTS}"
    );
    if params.objective.is_multiclass() {
        params.num_class = classes;
    }
    params.boost_from_average = sizes.parse_or("boost_from_average", 1)? != 0;
    let field = sizes.get("base_score")?;
    let scores: Result<Vec<f32>, _> = text::items(field.text()?).map(str::parse).collect();
    broadcast(&scores.map_err(|_| field.is_not("made of numbers"))?, outputs)
}

/// Each tree is validated for `model` while it is in cache.
fn read_trees(cpu: Cpu, model: &Model, forest: Field<'_>, weights: &[f32]) -> Result<Vec<Tree>> {
    let count: usize = forest.get("gbtree_model_param")?.get("num_trees")?.parse()?;
    let trees = forest.get("trees")?.items()?;
    let outputs: Vec<usize> = forest.get("tree_info")?.integers_as()?;
    ensure!(
        trees.len() == count && outputs.len() == count && weights.len() <= count,
        "the model's `num_trees` is {count}, but it has {} trees, {} `tree_info` and {} `weight_drop`",
        trees.len(),
        outputs.len(),
        weights.len()
    );
    let read = |(id, tree): (usize, Field<'_>)| {
        let tree = trees::read(tree, outputs[id], weights.get(id).copied().unwrap_or(1.0));
        tree.and_then(|tree| model.validate_tree(&tree).map(|()| tree)).map_err(in_tree(id))
    };
    cpu.map(trees.enumerate(), read)?.into_iter().collect()
}

fn read_rounds(forest: Field<'_>, model: &Model) -> Result<Vec<usize>> {
    let (trees, outputs) = (model.trees.len(), model.outputs);
    let has_vectors = model.trees.iter().any(Tree::is_vector);
    ensure!(
        trees == 0 || trees >= outputs || has_vectors,
        "the model has {outputs} outputs, but only {trees} trees"
    );
    if let Some(field) = forest.find("iteration_indptr") {
        let [0, ends @ ..] = &field.integers_as::<usize>()?[..] else {
            return Err(field.is_not("a list that starts at 0"));
        };
        return Ok(ends.to_vec());
    }
    // Before XGBoost 1.6 the size of a forest was not saved. With several outputs, it shows.
    let in_a_row = model.trees.iter().position(|tree| tree.output != 0).unwrap_or(1);
    let parallel = forest.get("gbtree_model_param")?.parse_or("num_parallel_tree", in_a_row)?;
    let in_each = parallel.saturating_mul(outputs).max(1);
    Ok((in_each..=trees).step_by(in_each).collect())
}
