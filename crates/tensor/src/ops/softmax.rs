//! Softmax and its relatives.

use tensorwood_base::{Result, dispatch, warning};
use tensorwood_expr::math::{self, Arithmetic};

use super::sum::working;
use crate::elementwise::elementwise;
use crate::kernel::lines::map_lines;
use crate::kernel::reduce::{Greatest, Over, Reduction, Sum};
use crate::kernel::softmax::{LogSoftmaxSlope, Softmax, SoftmaxSlope};
use crate::{DType, Tensor, kernel, op, with_float};

/// `exp(input)`, scaled to sum to 1 along `dim`.
#[op]
fn softmax(input: &Tensor, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
    normalized(input, dim, dtype, false)
}

/// The logarithm of `softmax`, finite where that rounds to zero.
#[op]
fn log_softmax(input: &Tensor, dim: i64, dtype: Option<DType>) -> Result<Tensor> {
    normalized(input, dim, dtype, true)
}

/// `exp(input)`, scaled to sum to 1 along `dim`.
#[op("nn.functional.softmax")]
fn softmax_layer(
    input: &Tensor,
    dim: Option<i64>,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.softmax(dim_or_guess("softmax", input, dim), dtype)
}

/// The logarithm of `softmax`, finite where that rounds to zero.
#[op("nn.functional.log_softmax")]
fn log_softmax_layer(
    input: &Tensor,
    dim: Option<i64>,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.log_softmax(dim_or_guess("log_softmax", input, dim), dtype)
}

/// The softmax of `-input`.
#[op("nn.functional.softmin")]
fn softmin(input: &Tensor, dim: Option<i64>, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    let dim = dim_or_guess("softmin", input, dim);
    input.to(dtype.unwrap_or(input.dtype()))?.neg()?.softmax(dim, None)
}

fn dim_or_guess(op: &str, input: &Tensor, dim: Option<i64>) -> i64 {
    dim.unwrap_or_else(|| {
        let dim = i64::from(!matches!(input.ndim(), 0 | 1 | 3));
        warning::warn(format!("{op} was given no dim, so it uses dim={dim}; say which you mean"));
        dim
    })
}

fn normalized(input: &Tensor, dim: i64, dtype: Option<DType>, log: bool) -> Result<Tensor> {
    let (op, name) =
        if log { ("log_softmax", "LogSoftmaxBackward") } else { ("softmax", "SoftmaxBackward") };
    let input = input.to(dtype.unwrap_or(input.dtype()))?;
    input.require_float(op)?;
    let axis = input.dim(dim)?;
    let out =
        with_float!(input.dtype(), T => map_lines::<T, _, 1>(&Softmax { log }, [&input], axis))?;
    let out = out.to(input.dtype())?;
    out.record(name, [&input], [&out], move |pass| {
        pass.give(0, |pass| {
            let (grad, out) = (pass.grad(), &pass.saved(0)?);
            with_float!(out.dtype(), T => match (log, pass.builds_graph()) {
                (false, false) => map_lines::<T, _, 2>(&SoftmaxSlope, [grad, out], axis),
                (false, true) => out.mul(&grad.sub(&grad.mul(out)?.sum_over(Some(&[dim]), true, None)?)?),
                (true, false) => map_lines::<T, _, 2>(&LogSoftmaxSlope, [grad, out], axis),
                (true, true) => through_log_softmax(grad, out, dim),
            })
        })
    })?;
    Ok(out)
}

/// The gradient of the input of `log_softmax`, from ops that have derivatives of every order.
pub(super) fn through_log_softmax(grad: &Tensor, logs: &Tensor, dim: i64) -> Result<Tensor> {
    grad.sub(&logs.exp()?.mul(&grad.sum_over(Some(&[dim]), true, None)?)?)
}

/// `log(sum(exp(input)))` over `dim`, without overflow.
#[op]
fn logsumexp(input: &Tensor, dim: &[i64], #[or(false)] keepdim: bool) -> Result<Tensor> {
    let over = Over::new(input, Some(dim), keepdim)?;
    let input = input.to(input.dtype().or_default_float())?;
    let values = working(&input)?;
    let out = with_float!(input.dtype(), T => {
        let reduction = Reduction::new(&values, &over)?.costing(1)?;
        let shift = |most: f64| T::of(if most.is_finite() { most } else { 0.0 });
        let shifts = reduction.fold::<Greatest<T>, T, T>(|x| x, shift)?;
        let mut sums = reduction.fold_around::<Sum<T>, T, T, T>(
            &shifts,
            #[inline(always)]
            |x, shift, _| math::exp(x - shift),
            T::of,
        )?;
        dispatch!(kernel::cpu(0)?.level(), _simd => {
            for (sum, &shift) in sums.iter_mut().zip(shifts.iter()) {
                *sum = math::ln(*sum) + shift;
            }
        });
        reduction.tensor(sums)?.to(input.dtype())?
    });
    out.record("LogsumexpBackward", [&input], [&input, &out], move |pass| {
        pass.give(0, |pass| {
            let x = &pass.saved(0)?;
            let out = &over.restore(&pass.saved(1)?, x.shape())?;
            let grad = &over.restore(pass.grad(), x.shape())?;
            elementwise!("logsumexp_slope", OnlyFloat, |x, out, grad| (x - out).exp() * grad)?
                .compute()
        })
    })?;
    Ok(out)
}
