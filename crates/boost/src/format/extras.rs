//! What XGBoost has no field for. It is JSON in one attribute, because XGBoost keeps attributes
//! when it saves a model again, and drops keys that it does not know.

use std::iter::zip;

use tensorwood_base::{Result, ensure};
use tensorwood_table::{Kind, Zeros};

use super::value::{Field, Value};
use super::{json, objective};
use crate::{Classes, Model, Objective, Params};

/// The attribute's name.
pub(crate) const ATTRIBUTE: &str = "tensorwood";

/// Rises when a reader of the previous version would misread the attribute. A model without a
/// user's loss is written as version 1.
const VERSION: i64 = 2;

/// Parameters that belong to a run rather than a model, or that XGBoost has a field for.
const LEFT_OUT: [&str; 12] = [
    "booster",
    "max_cached_hist_node",
    "device",
    "nthread",
    "verbosity",
    "validate_parameters",
    "objective",
    "loss_formula",
    "num_class",
    "base_score",
    "boost_from_average",
    "scale_pos_weight",
];

const ZEROS: [(&str, Zeros); 2] =
    [("absent_is_zero", Zeros::AbsentIsZero), ("zero_is_absent", Zeros::ZeroIsAbsent)];

/// The count of a column that is not codes, or whose count is unknown.
const NO_COUNT: i64 = -1;

/// The attribute's value, unless the model has nothing to put in it.
pub(crate) fn write(model: &Model) -> Option<String> {
    let loss = model.params.loss();
    if model.omits_extras && loss.is_none() {
        return None;
    }
    let schema = &model.schema;
    let count = |kind: &Kind| {
        if let Kind::Codes { count: Some(count) } = *kind { count.into() } else { NO_COUNT }
    };
    let counts = schema.kinds.iter().map(count);
    let weights = model.trees.iter().map(|tree| tree.weight);
    let defaults = Params::default().pairs();
    let mut params = model.params.clone().without_revision().pairs();
    params.retain(|pair| !LEFT_OUT.contains(&pair.0) && !defaults.contains(pair));
    params.retain(|pair| !objective::stores(&model.params, pair.0));
    let params: Vec<_> =
        params.into_iter().map(|(name, value)| (name, Value::text(value))).collect();
    let fields = [
        ("missing", (!schema.missing.is_nan()).then(|| Value::text(schema.missing))),
        (
            "zeros",
            ZEROS
                .iter()
                .find(|(_, zeros)| *zeros == schema.zeros)
                .map(|(name, _)| Value::text(name)),
        ),
        (
            "code_counts",
            counts.clone().any(|count| count != NO_COUNT).then(|| Value::numbers(counts)),
        ),
        ("params", (!params.is_empty()).then(|| Value::object(params))),
        (
            "drop_weights",
            weights.clone().any(|weight| weight != 1.0).then(|| Value::numbers(weights)),
        ),
        ("label", model.label.as_ref().map(Value::text)),
        ("classes", model.classes.as_ref().map(write_classes)),
        ("loss", loss.map(Value::text)),
    ];
    let fields = fields.into_iter().filter(|(key, _)| !model.omits_extras || *key == "loss");
    let mut fields = fields.filter_map(|(key, value)| Some((key, value?))).peekable();
    fields.peek()?;
    let version = if loss.is_some() { VERSION } else { 1 };
    let head =
        [("version", Value::Integer(version)), ("trees", Value::Integer(model.trees.len() as i64))];
    Some(guard_backslashes(&json::to_string(&Value::object(head.into_iter().chain(fields)))))
}

/// When XGBoost saves JSON, it leaves a backslash unescaped if `u` follows, which damages an
/// escaped backslash. So such a `u` is escaped too.
fn guard_backslashes(json: &str) -> String {
    let mut parts = json.split(r"\\");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| match part.strip_prefix('u') {
        Some(rest) => text + r"\\\u0075" + rest,
        None => text + r"\\" + part,
    })
}

/// As text, which holds every `f64` exactly.
fn write_classes(classes: &Classes) -> Value<'static> {
    let (kind, values) = match classes {
        Classes::Bool(values) => ("bool", Value::texts(values)),
        Classes::Integer(values) => ("integer", Value::texts(values)),
        Classes::Float(values) => {
            ("float", Value::texts(values.iter().map(|value| format!("{value:?}"))))
        }
        Classes::Text(values) => ("text", Value::texts(values)),
    };
    Value::object([("type", Value::text(kind)), ("values", values)])
}

/// Adds what the attribute holds to a model that has been read from XGBoost's fields.
pub(super) fn read(text: &str, model: &mut Model) -> Result<()> {
    let document = json::read(text.as_bytes())?;
    let extras = Field::root(&document);
    let version = extras.get("version")?.integer()?;
    ensure!(
        (1..=VERSION).contains(&version),
        "it has version {version}, but this tensorwood reads up to version {VERSION}; upgrade tensorwood"
    );
    model.schema.missing = extras.parse_or("missing", f32::NAN)?;
    model.label = extras.find("label").map(Field::parse).transpose()?;
    model.classes = extras.find("classes").map(read_classes).transpose()?;
    // Unless XGBoost has given the model another objective since.
    if let (Some(loss), Objective::SquaredError) = (extras.find("loss"), model.params.objective) {
        model.params = model.params.clone().with_loss(loss.text()?.parse()?);
    }
    if let Some(params) = extras.find("params") {
        for (name, value) in params.entries()?.filter(|(name, _)| !LEFT_OUT.contains(name)) {
            model.params.set(name, value.text()?)?;
        }
    }
    // The leaves include these, so that every XGBoost reads them right.
    let weights = extras.find("drop_weights").map_or(Ok(Vec::new()), Field::floats)?;
    zip(&mut model.trees, weights).for_each(|(tree, weight)| tree.weight *= weight);
    // Trees that XGBoost added read zeros its way, and may have met more codes.
    if model.trees.len() as i64 > extras.get("trees")?.integer()? {
        return Ok(());
    }
    if let Some(field) = extras.find("zeros") {
        let text = field.text()?;
        let known = ZEROS.into_iter().find(|(name, _)| *name == text);
        (_, model.schema.zeros) = known.ok_or_else(|| field.is_not("a way to read zeros"))?;
    }
    if let Some(counts) = extras.find("code_counts") {
        for (kind, stored) in zip(&mut model.schema.kinds, counts.integers()?) {
            if let Kind::Codes { count } = kind {
                *count = stored.try_into().ok();
            }
        }
    }
    Ok(())
}

fn read_classes(classes: Field<'_>) -> Result<Classes> {
    let values = classes.get("values")?.items()?;
    match classes.get("type")?.text()? {
        "bool" => values.map(Field::parse).collect::<Result<_>>().map(Classes::Bool),
        "integer" => values.map(Field::parse).collect::<Result<_>>().map(Classes::Integer),
        "float" => values.map(Field::parse).collect::<Result<_>>().map(Classes::Float),
        "text" => values.map(Field::parse).collect::<Result<_>>().map(Classes::Text),
        _ => Err(classes.is_not("of a known type")),
    }
}
