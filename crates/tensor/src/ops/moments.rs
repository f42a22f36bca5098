//! Variances, standard deviations and covariances.

use tensorwood_base::{Result, ensure, warning};

use super::sum::{average, working};
use crate::elementwise::elementwise;
use crate::kernel::reduce::{Over, Reduction, Sum};
use crate::{DType, Element, Tensor, op, with_float};

/// The variance over `dim`, or over everything: squared deviations from the mean, divided by their
/// number less `correction`, which is 1 by default.
#[op]
fn var(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[keyword] correction: Option<f64>,
    #[or(false)] keepdim: bool,
) -> Result<Tensor> {
    spread(Spread::Variance, input, Over::new(input, dim, keepdim)?, correction)
}

/// The variance over `dim`, with Bessel's correction if `unbiased`.
#[op("var")]
fn var_unbiased_over(
    input: &Tensor,
    #[required] dim: Option<&[i64]>,
    #[or(true)] unbiased: bool,
    #[or(false)] keepdim: bool,
) -> Result<Tensor> {
    input.var(dim, bessel(unbiased), keepdim)
}

/// The variance of all elements, with Bessel's correction if `unbiased`.
#[op("var")]
fn var_unbiased(
    input: &Tensor,
    unbiased: bool,
    #[keyword]
    #[or(false)]
    keepdim: bool,
) -> Result<Tensor> {
    input.var(None, bessel(unbiased), keepdim)
}

/// The standard deviation over `dim`, or over everything: the square root of `var`.
#[op]
fn std(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[keyword] correction: Option<f64>,
    #[or(false)] keepdim: bool,
) -> Result<Tensor> {
    spread(Spread::Deviation, input, Over::new(input, dim, keepdim)?, correction)
}

/// The standard deviation over `dim`, with Bessel's correction if `unbiased`.
#[op("std")]
fn std_unbiased_over(
    input: &Tensor,
    #[required] dim: Option<&[i64]>,
    #[or(true)] unbiased: bool,
    #[or(false)] keepdim: bool,
) -> Result<Tensor> {
    input.std(dim, bessel(unbiased), keepdim)
}

/// The standard deviation of all elements, with Bessel's correction if `unbiased`.
#[op("std")]
fn std_unbiased(
    input: &Tensor,
    unbiased: bool,
    #[keyword]
    #[or(false)]
    keepdim: bool,
) -> Result<Tensor> {
    input.std(None, bessel(unbiased), keepdim)
}

/// `var` and `mean` together.
#[op]
fn var_mean(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[keyword] correction: Option<f64>,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    Ok((input.var(dim, correction, keepdim)?, input.mean_over(dim, keepdim, None)?))
}

/// `var` and `mean` over `dim`, with Bessel's correction if `unbiased`.
#[op("var_mean")]
fn var_mean_unbiased_over(
    input: &Tensor,
    #[required] dim: Option<&[i64]>,
    #[or(true)] unbiased: bool,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    input.var_mean(dim, bessel(unbiased), keepdim)
}

/// `var` and `mean` of all elements, with Bessel's correction if `unbiased`.
#[op("var_mean")]
fn var_mean_unbiased(input: &Tensor, unbiased: bool) -> Result<(Tensor, Tensor)> {
    input.var_mean(None, bessel(unbiased), false)
}

/// `std` and `mean` together.
#[op]
fn std_mean(
    input: &Tensor,
    dim: Option<&[i64]>,
    #[keyword] correction: Option<f64>,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    Ok((input.std(dim, correction, keepdim)?, input.mean_over(dim, keepdim, None)?))
}

/// `std` and `mean` over `dim`, with Bessel's correction if `unbiased`.
#[op("std_mean")]
fn std_mean_unbiased_over(
    input: &Tensor,
    #[required] dim: Option<&[i64]>,
    #[or(true)] unbiased: bool,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    input.std_mean(dim, bessel(unbiased), keepdim)
}

/// `std` and `mean` of all elements, with Bessel's correction if `unbiased`.
#[op("std_mean")]
fn std_mean_unbiased(input: &Tensor, unbiased: bool) -> Result<(Tensor, Tensor)> {
    input.std_mean(None, bessel(unbiased), false)
}

fn bessel(unbiased: bool) -> Option<f64> {
    Some(f64::from(unbiased))
}

#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Variance,
    Deviation,
}

/// The divisor of squared deviations, with a warning if nothing is left of it.
fn freedom(op: &str, count: f64, correction: f64) -> f64 {
    if count <= correction {
        warning::warn(format!(
            "{op}: degrees of freedom is <= 0, as there are {count} values and the correction is \
             {correction}; give more values or a smaller correction"
        ));
        return 0.0;
    }
    count - correction
}

fn spread(kind: Spread, input: &Tensor, over: Over, correction: Option<f64>) -> Result<Tensor> {
    let root = kind == Spread::Deviation;
    let (op, name) = if root { ("std", "StdBackward") } else { ("var", "VarBackward") };
    input.require_float(op)?;
    let count = over.count(input.shape()) as f64;
    let divisor = freedom(op, count, correction.unwrap_or(1.0));
    let values = working(input)?;
    // Two passes in double precision lose nothing to a large mean.
    let out = with_float!(input.dtype(), T => {
        let reduction = Reduction::new(&values, &over)?;
        let means = reduction.fold::<Sum<f64>, T, _>(T::to_f64, |sum| sum / count)?;
        let square = |x: T, mean: f64, _| (x.to_f64() - mean) * (x.to_f64() - mean);
        let finish = |sum: f64| T::from_f64(if root { (sum / divisor).sqrt() } else { sum / divisor });
        reduction.tensor(reduction.fold_around::<Sum<f64>, T, _, _>(&means, square, finish)?)?
    })
    .to(input.dtype())?;
    out.record(name, [input], [Some(input), root.then_some(&out)], move |pass| {
        pass.give(0, |pass| {
            let input = pass.saved(0)?;
            let scale = match pass.saved_if_any(1)? {
                Some(deviation) => ratio_or_zero(pass.grad(), &deviation)?.div(divisor)?,
                None => pass.grad().mul(2.0 / divisor)?,
            };
            let (x, scale) = (&input, &over.restore(&scale, input.shape())?);
            let mean = &average(x, over.keeping())?;
            elementwise!("var_slope", OnlyFloat, |x, mean, scale| (x - mean) * scale)?.compute()
        })
    })?;
    Ok(out)
}

/// `a / b`, but zero where `b` is, in its derivatives too.
pub(super) fn ratio_or_zero(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    elementwise!("ratio", OnlyFloat, |a, b| b.select(a / b.select(b, 1.0), 0.0))?.compute()
}

/// The covariance matrix of the variables in the rows of `input`. `fweights` counts how often each
/// column was observed, and `aweights` says how much it matters.
#[op]
fn cov(
    input: &Tensor,
    #[keyword]
    #[or(1)]
    correction: i64,
    fweights: Option<&Tensor>,
    aweights: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(
        input.ndim() <= 2 && input.dtype() != DType::Bool,
        "cov needs a matrix or a vector of numbers, not {} of shape {:?}",
        input.dtype(),
        input.shape()
    );
    let dtype = input.dtype().or_default_float();
    let input = if input.ndim() < 2 { &input.reshape_to(&[1, input.numel()])? } else { input };
    let (input, columns) = (input.to(dtype)?, input.shape()[1]);
    for (name, weights, floats) in [("fweights", fweights, false), ("aweights", aweights, true)] {
        let Some(weights) = weights else { continue };
        let kind = if floats { "floats" } else { "integers" };
        ensure!(
            weights.ndim() <= 1
                && weights.numel() == columns
                && weights.dtype().is_float() == floats
                && !weights.lt(0)?.has_any()?,
            "cov needs {name} to be {columns} {kind}, one for each column and none negative"
        );
    }
    let weights = match (fweights, aweights) {
        (Some(counts), Some(weights)) => counts.mul(weights)?.to(dtype)?,
        (Some(weights), None) | (None, Some(weights)) => weights.to(dtype)?,
        (None, None) => {
            let centred = input.sub(&input.mean_over(Some(&[1]), true, None)?)?;
            let divisor = freedom("cov", columns as f64, correction as f64);
            return centred.matmul(&centred.t()?)?.div(divisor)?.squeeze_dims(&[0, 1]);
        }
    };
    let total = weights.sum()?;
    ensure!(total.item()?.to_f64() != 0.0, "cov needs weights whose sum is not zero");
    let centred =
        input.sub(&input.mul(&weights)?.sum_over(Some(&[1]), true, None)?.div(&total)?)?;
    let divisor = match aweights {
        Some(aweights) => {
            total.sub(&weights.mul(aweights)?.sum()?.mul(correction)?.div(&total)?)?
        }
        None => total.sub(correction)?,
    };
    let divisor = divisor.clamp_min(0.0)?.to(dtype)?;
    centred.mul(&weights)?.matmul(&centred.t()?)?.div(&divisor)?.squeeze_dims(&[0, 1])
}

/// Pearson's correlations between the variables in the rows of `input`.
#[op]
fn corrcoef(input: &Tensor) -> Result<Tensor> {
    let covariances = input.cov(1, None, None)?;
    if covariances.ndim() == 0 {
        return covariances.div(&covariances);
    }
    let deviations = covariances.diagonal(0, 0, 1)?.sqrt()?;
    covariances.div(&deviations.unsqueeze(1)?)?.div(&deviations)?.clamp_min(-1.0)?.clamp_max(1.0)
}
