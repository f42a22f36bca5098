//! The parameters that XGBoost stores with an objective or a metric.

use tensorwood_base::{Result, ensure};

use super::json;
use super::value::{Field, Value};
use crate::{Metric, Objective, Params, PositionBias};

/// The name of a group of parameters, and their names and values.
type Block = (&'static str, Vec<(&'static str, String)>);

/// The objective's part of a model or a configuration.
pub(super) fn write(params: &Params, bias: &PositionBias) -> Value<'static> {
    let biases = [("ti+", &bias.better), ("tj-", &bias.worse)].into_iter();
    let biases = biases.filter(|_| params.objective.is_ranking() && params.lambdarank_unbiased);
    let biases = biases.map(|(key, values)| (key, Value::numbers(values.iter().copied())));
    // XGBoost then predicts the margins of a user's loss, which itself is among the extras.
    if params.objective == Objective::Custom {
        return write(&Params::default(), bias);
    }
    Value::object(named(params.objective, objective_block(params)).chain(biases))
}

/// A metric's entry in a configuration.
pub(super) fn write_metric(metric: &Metric, params: &Params) -> Value<'static> {
    let block = match metric {
        Metric::Mphe => Some(huber(params)),
        Metric::Quantile => Some(quantiles(params)),
        Metric::Expectile => Some(expectiles(params)),
        Metric::AftLoss => Some(aft(params)),
        Metric::Precision(cut) | Metric::Ndcg(cut) | Metric::Map(cut) => Some(ranking(&Params {
            lambdarank_num_pair_per_sample: cut.top,
            ndcg_exp_gain: params.ndcg_exp_gain,
            ..Params::default()
        })),
        _ => None,
    };
    Value::object(named(metric, block))
}

/// Whether [`write()`] stores this parameter.
pub(super) fn stores(params: &Params, name: &str) -> bool {
    objective_block(params).is_some_and(|(_, fields)| fields.iter().any(|field| field.0 == name))
}

/// Sets the objective and its parameters, as [`write()`] gives them.
pub(super) fn read(objective: Field<'_>, params: &mut Params) -> Result<PositionBias> {
    params.objective = objective.get("name")?.text()?.parse()?;
    if let Some((block, current)) = objective_block(params) {
        for (name, current) in current {
            let Some(field) = objective.find(block).and_then(|block| block.find(name)) else {
                continue;
            };
            let mut stored = params.clone();
            stored.set(name, field.text()?)?;
            // A default stays unset, so that saving again gives the same bytes.
            if objective_block(&stored).is_some_and(|(_, all)| !all.contains(&(name, current))) {
                *params = stored;
            }
        }
    }
    let floats = |key| objective.find(key).map_or(Ok(Vec::new()), Field::floats);
    let (better, worse) = (floats("ti+")?, floats("tj-")?);
    ensure!(
        better.len() == worse.len(),
        "the objective has {} values of `ti+`, but {} of `tj-`",
        better.len(),
        worse.len()
    );
    Ok(PositionBias { better, worse })
}

fn named(
    name: impl ToString,
    block: Option<Block>,
) -> impl Iterator<Item = (&'static str, Value<'static>)> {
    let block = block.map(|(key, fields)| {
        (key, Value::object(fields.into_iter().map(|(name, value)| (name, Value::text(value)))))
    });
    [("name", Value::text(name))].into_iter().chain(block)
}

fn objective_block(params: &Params) -> Option<Block> {
    use Objective::*;

    Some(match params.objective {
        SquaredError | RegLogistic | BinaryLogistic | BinaryLogitRaw | Gamma => {
            one("reg_loss_param", "scale_pos_weight", params.scale_pos_weight)
        }
        Softmax | Softprob => one("softmax_multiclass_param", "num_class", params.num_class),
        Poisson => one("poisson_regression_param", "max_delta_step", params.longest_step()),
        Tweedie => {
            one("tweedie_regression_param", "tweedie_variance_power", params.tweedie_variance_power)
        }
        PseudoHuber => huber(params),
        Quantile => quantiles(params),
        Expectile => expectiles(params),
        Aft => aft(params),
        RankNdcg | RankMap | RankPairwise => ranking(params),
        SquaredLogError | AbsoluteError | Hinge | Cox | Custom => return None,
    })
}

fn one(block: &'static str, name: &'static str, value: impl ToString) -> Block {
    (block, vec![(name, value.to_string())])
}

fn list(values: &[f32]) -> String {
    json::to_string(&Value::numbers(values.iter().copied()))
}

fn huber(params: &Params) -> Block {
    one("pseudo_huber_param", "huber_slope", params.huber_slope)
}

fn quantiles(params: &Params) -> Block {
    one("quantile_loss_param", "quantile_alpha", list(&params.quantile_alpha))
}

fn expectiles(params: &Params) -> Block {
    one("expectile_loss_param", "expectile_alpha", list(&params.expectile_alpha))
}

fn aft(params: &Params) -> Block {
    let fields = vec![
        ("aft_loss_distribution", params.aft_loss_distribution.to_string()),
        ("aft_loss_distribution_scale", params.aft_loss_distribution_scale.to_string()),
    ];
    ("aft_loss_param", fields)
}

fn ranking(params: &Params) -> Block {
    let flag = |is_on: bool| u8::from(is_on).to_string();
    // The greatest count stands for none.
    let pairs = params.lambdarank_num_pair_per_sample.unwrap_or(u32::MAX);
    let fields = vec![
        ("lambdarank_bias_norm", params.lambdarank_bias_norm.to_string()),
        ("lambdarank_normalization", flag(params.lambdarank_normalization)),
        ("lambdarank_num_pair_per_sample", pairs.to_string()),
        ("lambdarank_pair_method", params.lambdarank_pair_method.to_string()),
        ("lambdarank_score_normalization", flag(params.lambdarank_score_normalization)),
        ("lambdarank_unbiased", flag(params.lambdarank_unbiased)),
        ("ndcg_exp_gain", flag(params.ndcg_exp_gain)),
    ];
    ("lambdarank_param", fields)
}
