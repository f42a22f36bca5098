//! Losses that compare each element with its own target.

use std::f64::consts::TAU;

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, bail, ensure};
use tensorwood_expr::Expr;

use super::math::x_ln_y;
use crate::elementwise::elementwise;
use crate::{Operand, Tensor, op};

/// Binary cross-entropy stays finite: no logarithm counts as less than the first, and no variance
/// in its gradient as less than the second.
const LEAST_LOG: f64 = -100.0;
const LEAST_VARIANCE: f64 = 1e-12_f32 as f64;

/// The "mean" or the "sum" of `losses`, or for "none", themselves.
pub(crate) fn reduce(losses: Tensor, reduction: &str) -> Result<Tensor> {
    match reduction {
        "none" => Ok(losses),
        "mean" => losses.mean(),
        "sum" => losses.sum(),
        _ => bail!("a loss's reduction is 'none', 'mean' or 'sum', not '{reduction}'"),
    }
}

/// As [`reduce`], but a mean is over the weights' total.
fn reduce_weighted(
    op: &str,
    losses: Tensor,
    weight: Option<&Tensor>,
    reduction: &str,
) -> Result<Tensor> {
    let weighted = weigh(op, losses, weight)?;
    match weight {
        Some(weight) if reduction == "mean" => {
            weighted.sum()?.div(&weight.expand_to(weighted.shape())?.sum()?)
        }
        _ => reduce(weighted, reduction),
    }
}

fn weigh(op: &str, losses: Tensor, weight: Option<&Tensor>) -> Result<Tensor> {
    let Some(weight) = weight else { return Ok(losses) };
    losses.mul(check_spread(op, "weight", weight, &losses)?)
}

/// Refuses a `part` that would broadcast `whole` to more elements.
fn check_spread<'a>(op: &str, name: &str, part: &'a Tensor, whole: &Tensor) -> Result<&'a Tensor> {
    let mut sizes = part.shape().iter().rev().zip(whole.shape().iter().rev());
    ensure!(
        part.ndim() <= whole.ndim() && sizes.all(|(part, whole)| *part == 1 || part == whole),
        "{op} needs a {name} that broadcasts to shape {:?}, but its shape is {:?}",
        whole.shape(),
        part.shape()
    );
    Ok(part)
}

/// Predictions of shape `[n, 1]` against targets of shape `[n]` make n² losses, and a bad model.
fn warn_of_broadcast(op: &str, input: &Tensor, target: &Tensor) {
    let (ours, theirs) = (input.shape(), target.shape());
    if ours != theirs {
        warn(format!(
            "{op} is broadcasting an input of shape {ours:?} against a target of shape {theirs:?}, \
             which is seldom meant; give them one shape"
        ));
    }
}

fn require_one_shape(op: &str, input: &Tensor, target: &Tensor) -> Result<()> {
    let (ours, theirs) = (input.shape(), target.shape());
    ensure!(
        ours == theirs,
        "{op} needs a target of the input's shape {ours:?}, not {theirs:?}; reshape one"
    );
    Ok(())
}

/// The squared error.
#[op("nn.functional.mse_loss")]
fn mse_loss(
    input: &Tensor,
    target: &Tensor,
    #[keyword]
    #[or("mean")]
    reduction: &str,
    weight: Option<&Tensor>,
) -> Result<Tensor> {
    warn_of_broadcast("mse_loss", input, target);
    let losses = elementwise!("mse_loss", OnlyFloat, |input, target| (input - target).square())?;
    reduce_weighted("mse_loss", losses.compute()?, weight, reduction)
}

/// The absolute error.
#[op("nn.functional.l1_loss")]
fn l1_loss(
    input: &Tensor,
    target: &Tensor,
    #[keyword]
    #[or("mean")]
    reduction: &str,
    weight: Option<&Tensor>,
) -> Result<Tensor> {
    warn_of_broadcast("l1_loss", input, target);
    let losses = elementwise!("l1_loss", Number, |input, target| (input - target).abs())?;
    reduce_weighted("l1_loss", losses.compute()?, weight, reduction)
}

fn huber(error: &Expr, delta: &Expr) -> Expr {
    let slope = error.max(-delta).min(delta);
    (&slope * slope.mul_add(-0.5, error)).with_slopes([(error, slope)])
}

/// Half the squared error within `delta` of the target, and growing linearly beyond.
#[op("nn.functional.huber_loss")]
fn huber_loss(
    input: &Tensor,
    target: &Tensor,
    #[or("mean")] reduction: &str,
    #[or(1.0)] delta: f64,
    weight: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(delta > 0.0, "huber_loss needs a positive delta, not {delta}");
    warn_of_broadcast("huber_loss", input, target);
    let losses = elementwise!("huber_loss", OnlyFloat, |input, target; delta| huber(&(input - target), delta))?;
    reduce(weigh("huber_loss", losses.compute()?, weight)?, reduction)
}

/// The absolute error, with its corner rounded within `beta` of the target.
#[op("nn.functional.smooth_l1_loss")]
fn smooth_l1_loss(
    input: &Tensor,
    target: &Tensor,
    #[keyword]
    #[or("mean")]
    reduction: &str,
    #[or(1.0)] beta: f64,
) -> Result<Tensor> {
    ensure!(beta >= 0.0, "smooth_l1_loss needs a beta of 0 or more, not {beta}");
    if beta == 0.0 {
        return l1_loss(input, target, reduction, None);
    }
    warn_of_broadcast("smooth_l1_loss", input, target);
    let losses = elementwise!("smooth_l1_loss", OnlyFloat, |input, target; beta| huber(&(input - target), beta) / beta)?;
    reduce(losses.compute()?, reduction)
}

/// The cross-entropy of probabilities `input` against probabilities `target`.
#[op("nn.functional.binary_cross_entropy")]
fn binary_cross_entropy(
    input: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    #[keyword]
    #[or("mean")]
    reduction: &str,
) -> Result<Tensor> {
    const OP: &str = "binary_cross_entropy";

    require_one_shape(OP, input, target)?;
    let strays = elementwise!("binary_cross_entropy", FloatTest, |input, target| {
        1.0 - input.minimum(target).is_at_least(0.0) * input.maximum(target).is_at_most(1.0)
    })?;
    ensure!(
        !strays.compute()?.has_any()?,
        "{OP} needs inputs and targets from 0 to 1; for raw scores, use {OP}_with_logits"
    );
    let losses = elementwise!("binary_cross_entropy", OnlyFloat, |input, target| {
        let (of_one, of_zero) = (input.ln(), (-input).ln_1p());
        let value = (target - 1.0) * of_zero.max(LEAST_LOG) - target * of_one.max(LEAST_LOG);
        let variance = (input * (1.0 - input)).max(LEAST_VARIANCE);
        value.with_slopes([(input, (input - target) / variance), (target, of_zero - of_one)])
    })?;
    reduce(weigh(OP, losses.compute()?, weight)?, reduction)
}

/// The cross-entropy of `sigmoid(input)` against probabilities `target`, without overflow.
/// `pos_weight` scales the part that is due to positive targets.
#[op("nn.functional.binary_cross_entropy_with_logits")]
fn binary_cross_entropy_with_logits(
    input: &Tensor,
    target: &Tensor,
    weight: Option<&Tensor>,
    #[keyword]
    #[or("mean")]
    reduction: &str,
    pos_weight: Option<&Tensor>,
) -> Result<Tensor> {
    const OP: &str = "binary_cross_entropy_with_logits";

    require_one_shape(OP, input, target)?;
    let losses = if let Some(pos_weight) = pos_weight {
        check_spread(OP, "pos_weight", pos_weight, input)?;
        elementwise!("binary_cross_entropy_with_logits", OnlyFloat, |input, target, pos_weight| {
            (1.0 - target) * input.softplus() + pos_weight * target * (-input).softplus()
        })
    } else {
        elementwise!("binary_cross_entropy_with_logits", OnlyFloat, |input, target| {
            // The large terms cancel before the small one is added.
            let value = input.max(0.0) - input * target + input.copysign(-1.0).exp().ln_1p();
            value.with_slopes([(input, input.sigmoid() - target), (target, -input)])
        })
    };
    reduce(weigh(OP, losses?.compute()?, weight)?, reduction)
}

/// The Kullback-Leibler divergence of log-probabilities `input` from probabilities `target`, which
/// are logarithms too with `log_target`. The reduction "batchmean" gives the mean over rows.
#[op("nn.functional.kl_div")]
fn kl_div(
    input: &Tensor,
    target: &Tensor,
    #[keyword]
    #[or("mean")]
    reduction: &str,
    #[or(false)] log_target: bool,
) -> Result<Tensor> {
    let losses = if log_target {
        elementwise!("kl_div", OnlyFloat, |input, target| target.exp() * (target - input))
    } else {
        elementwise!("kl_div", OnlyFloat, |input, target| x_ln_y(target, target) - target * input)
    };
    let losses = losses?.compute()?;
    match reduction {
        "batchmean" => {
            return losses.sum()?.div(input.shape().first().map_or(1, |&rows| rows as i64));
        }
        "mean" => {
            warn("kl_div's 'mean' is over all elements; the divergence itself is 'batchmean'")
        }
        _ => {}
    }
    reduce(losses, reduction)
}

/// Minus the log-likelihood of counts `target` under Poisson rates `input`, which are logarithms
/// with `log_input`. `full` adds Stirling's approximation to the constant term.
#[op("nn.functional.poisson_nll_loss")]
fn poisson_nll_loss(
    input: &Tensor,
    target: &Tensor,
    #[or(true)] log_input: bool,
    #[or(false)] full: bool,
    #[keyword]
    #[or(1e-8)]
    eps: f64,
    #[or("mean")] reduction: &str,
) -> Result<Tensor> {
    let losses = if log_input {
        elementwise!("poisson_nll_loss", Float, |input, target| input.exp() - target * input)
    } else {
        elementwise!("poisson_nll_loss", Float, |input, target; eps| input - target * (input + eps).ln())
    };
    let losses = losses?.compute()?;
    if full {
        let partial = &losses;
        let whole = elementwise!("poisson_nll_loss", Float, |partial, target| {
            let count = target.max(1.0);
            let stirling = (&count + 0.5) * count.ln() - count + 0.5 * TAU.ln();
            partial + target.is_at_most(1.0).select(0.0, stirling)
        })?;
        return reduce(whole.compute()?, reduction);
    }
    reduce(losses, reduction)
}

/// Minus the log-likelihood of `target` under normal distributions of mean `input` and variance
/// `var`, which counts as at least `eps` and may lack the last dimension. `full` adds the constant.
#[op("nn.functional.gaussian_nll_loss")]
fn gaussian_nll_loss(
    input: &Tensor,
    target: &Tensor,
    var: Operand<'_>,
    #[or(false)] full: bool,
    #[or(1e-6)] eps: f64,
    #[or("mean")] reduction: &str,
) -> Result<Tensor> {
    let var = &match var {
        Operand::Scalar(var) => Tensor::scalar(var, input.dtype().or_default_float())?,
        Operand::Tensor(var)
            if input.shape().split_last().is_some_and(|(_, rows)| rows == var.shape()) =>
        {
            var.unsqueeze(-1)?
        }
        Operand::Tensor(var) => check_spread("gaussian_nll_loss", "var", var, input)?.clone(),
    };
    ensure!(
        !var.lt(0)?.has_any()?,
        "gaussian_nll_loss needs variances of 0 or more; try a softplus"
    );
    let constant = if full { TAU.ln() } else { 0.0 };
    let losses = elementwise!("gaussian_nll_loss", Float, |input, target, var; eps, constant| {
        // A variance below the floor still gets a gradient, which can lift it.
        let var = var.max(eps).with_slopes([(var, 1.0.into())]);
        (var.ln() + (input - target).square() / var + constant) * 0.5
    })?;
    reduce(losses.compute()?, reduction)
}

/// How far `input1` falls short of leading `input2` by `margin`, or the reverse where `target` is -1.
#[op("nn.functional.margin_ranking_loss")]
fn margin_ranking_loss(
    input1: &Tensor,
    input2: &Tensor,
    target: &Tensor,
    #[or(0.0)] margin: f64,
    #[keyword]
    #[or("mean")]
    reduction: &str,
) -> Result<Tensor> {
    let shapes = [input1.shape(), input2.shape(), target.shape()];
    ensure!(
        shapes.iter().all(|shape| shape.len() == target.ndim()),
        "margin_ranking_loss needs tensors with as many dimensions as each other, but got shapes {shapes:?}"
    );
    let losses = elementwise!("margin_ranking_loss", Float, |input1, input2, target; margin| {
        (margin - target * (input1 - input2)).max(0.0)
    })?;
    reduce(losses.compute()?, reduction)
}

/// The logistic loss of scores `input` against labels `target` of 1 or -1.
#[op("nn.functional.soft_margin_loss")]
fn soft_margin_loss(
    input: &Tensor,
    target: &Tensor,
    #[keyword]
    #[or("mean")]
    reduction: &str,
) -> Result<Tensor> {
    let losses = elementwise!("soft_margin_loss", OnlyFloat, |input, target| (-(input * target))
        .softplus())?;
    reduce(losses.compute()?, reduction)
}
