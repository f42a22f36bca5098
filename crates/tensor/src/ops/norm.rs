//! Norms of vectors and matrices.

use tensorwood_base::{Result, bail, ensure};

use super::moments::ratio_or_zero;
use super::sum::working;
use crate::elementwise::elementwise;
use crate::kernel::reduce::{Over, Reduction, Sum};
use crate::{DType, Element, Tensor, op, with_float};

/// The `ord`-norm of the elements over `dim`, or of all. Order 0 counts those that are not zero.
#[op("linalg.vector_norm")]
fn vector_norm(
    x: &Tensor,
    #[or(2.0)] ord: f64,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let x = widened(x, dtype)?;
    let over = Over::new(&x, dim, keepdim)?;
    ensure!(
        over.count(x.shape()) > 0 || (0.0..f64::INFINITY).contains(&ord),
        "a norm of order {ord} needs at least one element, but the shape is {:?}",
        x.shape()
    );
    match ord {
        1.0 | 2.0 => common_norm(&x, ord == 2.0, over),
        f64::INFINITY => x.abs()?.amax(dim, keepdim),
        f64::NEG_INFINITY => x.abs()?.amin(dim, keepdim),
        0.0 => x.ne(0.0)?.sum_over(dim, keepdim, None)?.to(x.dtype()),
        _ => any_norm(&x, ord, dim, keepdim),
    }
}

fn any_norm(input: &Tensor, ord: f64, dim: Option<&[i64]>, keepdim: bool) -> Result<Tensor> {
    let (x, over) = (&working(&input.detach())?, Over::new(input, dim, keepdim)?);
    let sums = x.abs()?.pow(ord)?.sum_over(dim, keepdim, None)?;
    let out = sums.pow(1.0 / ord)?.to(input.dtype())?;
    out.record("NormBackward", [input], [input, &out], move |pass| {
        pass.give(0, |pass| {
            let x = &pass.saved(0)?;
            let share = &ratio_or_zero(x, &over.restore(&pass.saved(1)?, x.shape())?)?;
            let (grad, power) = (&over.restore(pass.grad(), x.shape())?, ord - 1.0);
            let slope = elementwise!("norm_slope", OnlyFloat, |share, grad; power| {
                share.select(share.abs(), 1.0).pow(power) * share.sign() * grad
            });
            slope?.compute()
        })
    })?;
    Ok(out)
}

fn widened(input: &Tensor, dtype: Option<DType>) -> Result<Tensor> {
    input.require_float("a norm")?;
    let (own, dtype) = (input.dtype(), dtype.unwrap_or(input.dtype()));
    ensure!(own.promote(dtype)? == dtype, "a norm of {own} needs a dtype as wide, not {dtype}");
    input.to(dtype)
}

/// The norm of order 2 if `euclidean`, or else of order 1.
fn common_norm(input: &Tensor, euclidean: bool, over: Over) -> Result<Tensor> {
    let values = working(input)?;
    let out = with_float!(input.dtype(), T => {
        let reduction = Reduction::new(&values, &over)?;
        reduction.tensor(if euclidean {
            let norms = reduction.fold::<Sum<T>, T, T>(|x| x * x, |sum| T::from_f64(sum).sqrt())?;
            // Squares may have overflowed or vanished, as those of float32 cannot in float64.
            if T::DTYPE == DType::F64 || norms.iter().all(|norm| (1e-12..1e19).contains(norm)) {
                norms
            } else {
                let square = |x: T| x.to_f64() * x.to_f64();
                reduction.fold::<Sum<f64>, T, T>(square, |sum| T::from_f64(sum.sqrt()))?
            }
        } else {
            reduction.fold::<Sum<T>, T, T>(T::abs, T::from_f64)?
        })?
    })
    .to(input.dtype())?;
    out.record("NormBackward", [input], [Some(input), euclidean.then_some(&out)], move |pass| {
        pass.give(0, |pass| {
            let input = pass.saved(0)?;
            let (slopes, scale) = match pass.saved_if_any(1)? {
                Some(norms) => (input, ratio_or_zero(pass.grad(), &norms)?),
                None => (input.sign()?, pass.grad().clone()),
            };
            slopes.mul(&over.restore(&scale, slopes.shape())?)
        })
    })?;
    Ok(out)
}

/// The `p`-norm of the elements over `dim`, or of all; 2 by default.
#[op]
fn norm(
    input: &Tensor,
    p: Option<f64>,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.vector_norm(p.unwrap_or(2.0), dim, keepdim, dtype)
}

/// The Frobenius norm, for `p="fro"`.
#[op("norm")]
fn norm_named(
    input: &Tensor,
    p: &str,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    match p {
        "fro" => input.vector_norm(2.0, dim, keepdim, dtype),
        "nuc" => bail!("{}", needs_singular_values("\"nuc\"")),
        _ => bail!("a norm's order must be a number or \"fro\", not {p:?}"),
    }
}

fn needs_singular_values(ord: impl std::fmt::Display) -> String {
    format!(
        "the matrix norm of order {ord} needs singular values, which tensorwood does not compute; \
         use \"fro\", 1, -1, inf or -inf, or numpy.linalg.norm"
    )
}

/// The Frobenius norm of the matrices in the two dimensions `dim`.
#[op("linalg.matrix_norm")]
fn matrix_norm_named(
    input: &Tensor,
    #[or("fro")] ord: &str,
    #[or(&[-2, -1])] dim: &[i64],
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    matrix_dims(input, dim)?;
    input.norm_named(ord, Some(dim), keepdim, dtype)
}

/// The greatest absolute sum of a column (`ord` 1) or a row (inf) of the matrices in the two
/// dimensions `dim`, or the least (-1, -inf).
#[op("linalg.matrix_norm")]
fn matrix_norm(
    input: &Tensor,
    ord: f64,
    #[or(&[-2, -1])] dim: &[i64],
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let [rows, columns] = matrix_dims(input, dim)?;
    let (summed, compared) = match ord.abs() {
        1.0 => (rows, columns),
        f64::INFINITY => (columns, rows),
        2.0 => bail!("{}", needs_singular_values(ord)),
        _ => bail!("a matrix norm's order must be \"fro\", 1, -1, inf or -inf, not {ord}"),
    };
    let sums = input.vector_norm(1.0, Some(&[summed]), true, dtype)?;
    if ord < 0.0 {
        sums.amin(Some(dim), keepdim)
    } else if input.shape()[input.dim(compared)?] == 0 {
        sums.sum_over(Some(dim), keepdim, None)
    } else {
        sums.amax(Some(dim), keepdim)
    }
}

fn matrix_dims(input: &Tensor, dim: &[i64]) -> Result<[i64; 2]> {
    match *dim {
        [rows, columns] if input.ndim() >= 2 => input.dims(dim).map(|_| [rows, columns]),
        _ => bail!("a matrix norm needs two dimensions, not {dim:?} of shape {:?}", input.shape()),
    }
}

/// A vector norm over one dimension, or a matrix norm over two. Without `ord`, the 2-norm of the
/// elements.
#[op("linalg.norm")]
fn linalg_norm(
    input: &Tensor,
    ord: Option<f64>,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    match (ord, dim.map_or(input.ndim(), <[i64]>::len)) {
        (Some(ord), 2) => input.matrix_norm(ord, dim.unwrap_or(&[0, 1]), keepdim, dtype),
        (_, 1 | 2) => input.norm(ord, dim, keepdim, dtype),
        (None, _) if dim.is_none() => input.norm(ord, dim, keepdim, dtype),
        (_, count) => bail!("linalg.norm works over one dimension or two, not {count}; give dim"),
    }
}

/// The Frobenius norm of matrices, for `ord="fro"`.
#[op("linalg.norm")]
fn linalg_norm_named(
    input: &Tensor,
    ord: &str,
    dim: Option<&[i64]>,
    #[or(false)] keepdim: bool,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    ensure!(
        dim.is_some() || input.ndim() == 2,
        "linalg.norm of order {ord:?} needs a matrix, not shape {:?}; give dim",
        input.shape()
    );
    input.matrix_norm_named(ord, dim.unwrap_or(&[0, 1]), keepdim, dtype)
}

/// The `p`-norm of `input - other`.
#[op]
fn dist(input: &Tensor, other: &Tensor, #[or(2.0)] p: f64) -> Result<Tensor> {
    input.sub(other)?.vector_norm(p, None, false, None)
}

/// Divides by the `p`-norm over `dim`, or by `eps` where that is greater.
#[op("nn.functional.normalize")]
fn normalize(
    input: &Tensor,
    #[or(2.0)] p: f64,
    #[or(&[1])] dim: &[i64],
    #[or(1e-12)] eps: f64,
) -> Result<Tensor> {
    input.div(&input.vector_norm(p, Some(dim), true, None)?.clamp_min(eps)?)
}

/// The cosine of the angle between vectors along `dim`. Lengths below `eps` count as `eps`.
#[op("cosine_similarity", "nn.functional.cosine_similarity")]
fn cosine_similarity(
    x1: &Tensor,
    x2: &Tensor,
    #[or(1)] dim: i64,
    #[or(1e-8)] eps: f64,
) -> Result<Tensor> {
    ensure!(eps >= 0.0, "cosine_similarity needs an eps of at least 0, not {eps}");
    let dtype = crate::result_type(&[x1.into(), x2.into()])?;
    let shape = crate::layout::broadcast(x1.shape(), x2.shape())?;
    let unit = |x: &Tensor| x.to(dtype)?.expand_to(&shape)?.normalize(2.0, &[dim], eps);
    unit(x1)?.mul(&unit(x2)?)?.sum_over(Some(&[dim]), false, None)
}
