//! Clearing and clipping the gradients of many parameters.

use tensorwood_base::{Result, ensure};

use crate::{DType, Tensor, autograd};

/// Drops the parameters' gradients if `set_to_none`, and otherwise fills them with zeros.
pub fn zero_grad(params: &[Tensor], set_to_none: bool) -> Result<()> {
    for param in params {
        if set_to_none {
            param.set_grad(None)?;
        } else if let Some(grad) = param.grad() {
            let zeros = if grad.requires_grad() { grad.detach() } else { grad };
            zeros.zero_()?;
            param.set_grad(Some(&zeros))?;
        }
    }
    Ok(())
}

/// Scales the gradients so that their joint `norm_type`-norm is at most `max_norm`, and returns
/// the norm that they had.
///
/// # Errors
///
/// If `max_norm` is negative, or with `error_if_nonfinite` if the norm is infinite or NaN.
pub fn clip_grad_norm(
    params: &[Tensor],
    max_norm: f64,
    norm_type: f64,
    error_if_nonfinite: bool,
) -> Result<Tensor> {
    ensure!(max_norm >= 0.0, "clip_grad_norm_: `max_norm` cannot be {max_norm}");
    let _untracked = autograd::no_grad();
    let grads: Vec<_> = params.iter().filter_map(Tensor::grad).filter(|g| g.numel() > 0).collect();
    let Some(first) = grads.first() else {
        return Tensor::scalar(0.0, DType::default_float());
    };
    let dtype = grads.iter().try_fold(first.dtype(), |dtype, grad| dtype.promote(grad.dtype()))?;
    let norm = |values: &Tensor| values.vector_norm(norm_type, None, false, None)?.item();
    let norms: Vec<_> = grads.iter().map(|grad| Ok(norm(grad)?.to_f64())).collect::<Result<_>>()?;
    let total = norm(&Tensor::from_slice(&norms, &[norms.len()])?)?.to_f64();
    ensure!(
        total.is_finite() || !error_if_nonfinite,
        "clip_grad_norm_: the gradients' norm is {total}, so they cannot be clipped"
    );
    let factor = max_norm / (total + 1e-6);
    if factor < 1.0 || factor.is_nan() {
        grads.iter().try_for_each(|grad| grad.mul_(factor))?;
    }
    Tensor::scalar(total, dtype)
}

/// Clamps every element of the gradients to ±`limit`.
pub fn clip_grad_value(params: &[Tensor], limit: f64) -> Result<()> {
    ensure!(limit >= 0.0, "clip_grad_value_: `clip_value` cannot be {limit}");
    let _untracked = autograd::no_grad();
    let (low, high) = (Some((-limit).into()), Some(limit.into()));
    params.iter().filter_map(Tensor::grad).try_for_each(|grad| grad.clamp_(low, high))
}
