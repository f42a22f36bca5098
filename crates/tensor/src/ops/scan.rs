//! Running sums and products, and differences.

use tensorwood_base::{Result, ensure};

use super::sum::accumulated;
use crate::kernel::reduce::{Combine, Product, Sum};
use crate::kernel::scan::Scan;
use crate::{DType, Tensor, op};

/// Running sums along `dim`. Integers and bools give int64, unless `dtype` is given.
#[op]
fn cumsum(input: &Tensor, dim: i64, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    running_sum(input, dim, dtype, false)
}

fn running_sum(input: &Tensor, dim: i64, dtype: Option<DType>, backwards: bool) -> Result<Tensor> {
    let (input, dtype) = accumulated(input, dtype)?;
    let out = scan::<Sum<f64>, Sum<i64>>(&input, dim, backwards)?.to(dtype)?;
    out.record("CumsumBackward", [&input], super::NOTHING, move |pass| {
        pass.give(0, |pass| running_sum(pass.grad(), dim, None, !backwards))
    })?;
    Ok(out)
}

/// Running products along `dim`. Integers and bools give int64, unless `dtype` is given.
#[op]
fn cumprod(input: &Tensor, dim: i64, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    let (input, dtype) = accumulated(input, dtype)?;
    let out = scan::<Product<f64>, Product<i64>>(&input, dim, false)?.to(dtype)?;
    out.record("CumprodBackward", [&input], [&input, &out], move |pass| {
        pass.give(0, |pass| {
            let (input, out, grad) = (pass.saved(0)?, pass.saved(1)?, pass.grad());
            if input.numel() <= 1 {
                Ok(grad.clone())
            } else if out.all()?.item()?.to_i64() != 0 {
                running_sum(&out.mul(grad)?, dim, None, true)?.div(&input)
            } else {
                cumprod_slope(&input, &out, grad, dim)
            }
        })
    })?;
    Ok(out)
}

/// The gradient of running products, without dividing, so that every order is right at zeros.
///
/// It is `out[i - 1] * later[i]`, where `later[i] = grad[i] + input[i + 1] * later[i + 1]`. Each
/// round doubles the distance that this recurrence has covered.
fn cumprod_slope(input: &Tensor, out: &Tensor, grad: &Tensor, dim: i64) -> Result<Tensor> {
    let len = input.shape()[input.dim(dim)?] as i64;
    let filled =
        |by, value| Tensor::filled(input.narrow(dim, 0, by)?.shape(), value, input.dtype());
    let ahead =
        |x: &Tensor, by| Tensor::cat(&[x.narrow(dim, by, len - by)?, filled(by, 0.0)?], dim);
    let (mut later, mut factors, mut distance) = (grad.clone(), ahead(input, 1)?, 1);
    while distance < len {
        later = later.add(&factors.mul(&ahead(&later, distance)?)?)?;
        factors = factors.mul(&ahead(&factors, distance)?)?;
        distance *= 2;
    }
    Tensor::cat(&[filled(1, 1.0)?, out.narrow(dim, 0, len - 1)?], dim)?.mul(&later)
}

/// Scans floats by `Real` and integers by `Whole`, in the type that kernels compute in.
fn scan<Real: Combine<Part = f64>, Whole: Combine<Part = i64>>(
    input: &Tensor,
    dim: i64,
    backwards: bool,
) -> Result<Tensor> {
    let dim = input.dim(dim)?;
    match input.dtype().working() {
        DType::F32 => Scan::<Real>::new(backwards).along::<f32>(input, dim),
        DType::F64 => Scan::<Real>::new(backwards).along::<f64>(input, dim),
        _ => Scan::<Whole>::new(backwards).along::<i64>(input, dim),
    }
}

/// Differences between neighbours along `dim`, taken `n` times, after `prepend` and `append` are
/// joined on. For bools, whether neighbours differ.
#[op]
fn diff(
    input: &Tensor,
    #[or(1)] n: i64,
    #[or(-1)] dim: i64,
    prepend: Option<&Tensor>,
    append: Option<&Tensor>,
) -> Result<Tensor> {
    ensure!(input.ndim() > 0, "diff needs at least one dimension, but the tensor has none");
    ensure!(n >= 0, "diff needs an order n of at least 0, not {n}");
    let axis = input.dim(dim)?;
    if n == 0 {
        return input.duplicate();
    }
    let mut out = if prepend.or(append).is_some() {
        let parts: Vec<_> = [prepend, Some(input), append].into_iter().flatten().cloned().collect();
        Tensor::cat(&parts, dim)?
    } else {
        input.clone()
    };
    let len = out.shape()[axis] as i64;
    if out.numel() == 0 {
        return out.narrow(dim, 0, (len - n).max(0))?.duplicate();
    }
    for left in (0..len).rev().take(n as usize) {
        let (after, before) = (out.narrow(dim, 1, left)?, out.narrow(dim, 0, left)?);
        out = if out.dtype() == DType::Bool { after.ne(&before)? } else { after.sub(&before)? };
    }
    Ok(out)
}
