//! Order statistics.

use tensorwood_base::{Result, bail, ensure};

use super::ranges::tabulate;
use super::sort::{chosen, lanes};
use crate::kernel::sort::{lane_len, ranked};
use crate::{DType, Dims, Operand, Tensor, op};

/// The element along `dim` whose rank `rank` gives for each lane, and its position.
fn statistic(
    input: &Tensor,
    dim: i64,
    keepdim: bool,
    rank: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<(Tensor, Tensor)> {
    let (values, positions) = chosen(input, dim, |lanes| ranked(lanes, &rank(lanes)?))?;
    if keepdim || input.ndim() == 0 {
        return Ok((values, positions));
    }
    Ok((values.select(dim, 0)?, positions.select(dim, 0)?))
}

/// The shape of `count` results for each of the lanes.
fn per_lane(lanes: &Tensor, count: usize) -> Dims {
    lanes.shape()[..lanes.ndim() - 1].iter().copied().chain([count]).collect()
}

fn count_nans(lanes: &Tensor) -> Result<Tensor> {
    lanes.isnan()?.sum_over(Some(&[-1]), true, None)
}

/// The `k`th smallest element along `dim`, counting from 1, and its position.
#[op(returns(values, indices))]
fn kthvalue(
    input: &Tensor,
    k: i64,
    #[or(-1)] dim: i64,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    statistic(input, dim, keepdim, |lanes| {
        let len = lane_len(lanes);
        ensure!(
            (1..=len as i64).contains(&k),
            "kthvalue: `k` must be from 1 to {len}, but it is {k}"
        );
        Tensor::filled(&per_lane(lanes, 1), k - 1, DType::I64)
    })
}

fn middle(input: &Tensor, dim: i64, keepdim: bool, skips_nan: bool) -> Result<(Tensor, Tensor)> {
    statistic(input, dim, keepdim, |lanes| {
        let len = lane_len(lanes) as i64;
        ensure!(len > 0, Index: "median: dimension {dim} of shape {:?} is empty", input.shape());
        let nans = count_nans(lanes)?.to_vec::<i64>()?;
        let rank = |nans| if nans > 0 && !skips_nan { len - nans } else { (len - nans - 1) / 2 };
        tabulate(nans.len(), |lane| rank(nans[lane as usize]))?.reshape_to(&per_lane(lanes, 1))
    })
}

fn middle_of_all(input: &Tensor, skips_nan: bool) -> Result<Tensor> {
    let out = if input.numel() == 0 {
        input.require_float("the median of no elements")?;
        Tensor::scalar(f64::NAN, input.dtype())?
    } else {
        middle(&input.detach().reshape(&[-1])?, 0, false, skips_nan)?.0.duplicate()?
    };
    out.record("MedianBackward", [input], [input, &out], |pass| {
        pass.give(0, |pass| {
            let (input, out) = (pass.saved(0)?, pass.saved(1)?);
            let ties =
                if out.item()?.to_f64().is_nan() { input.isnan()? } else { input.eq(&out)? };
            ties.choose(&pass.grad().div(&ties.sum()?)?, 0)
        })
    })?;
    Ok(out)
}

/// The lower median of all elements. Any NaN makes it NaN.
#[op]
fn median(input: &Tensor) -> Result<Tensor> {
    middle_of_all(input, false)
}

/// The lower median along `dim`, and its position.
#[op("median", returns(values, indices))]
fn median_over(input: &Tensor, dim: i64, #[or(false)] keepdim: bool) -> Result<(Tensor, Tensor)> {
    middle(input, dim, keepdim, false)
}

/// As `median`, leaving out NaN.
#[op]
fn nanmedian(input: &Tensor) -> Result<Tensor> {
    middle_of_all(input, true)
}

/// Along `dim`, with its position.
#[op("nanmedian", returns(values, indices))]
fn nanmedian_over(
    input: &Tensor,
    dim: i64,
    #[or(false)] keepdim: bool,
) -> Result<(Tensor, Tensor)> {
    middle(input, dim, keepdim, true)
}

/// The quantiles `q`, a number or a vector from 0 to 1, along `dim` or of all elements. A vector
/// adds a first dimension. Between two elements, `interpolation` is "linear", "lower", "higher",
/// "nearest" or "midpoint". Any NaN makes the result NaN.
#[op]
fn quantile(
    input: &Tensor,
    q: Operand<'_>,
    dim: Option<i64>,
    #[or(false)] keepdim: bool,
    #[keyword]
    #[or("linear")]
    interpolation: &str,
) -> Result<Tensor> {
    quantiles(input, q, dim, keepdim, interpolation, false)
}

/// As `quantile`, leaving out NaN.
#[op]
fn nanquantile(
    input: &Tensor,
    q: Operand<'_>,
    dim: Option<i64>,
    #[or(false)] keepdim: bool,
    #[keyword]
    #[or("linear")]
    interpolation: &str,
) -> Result<Tensor> {
    quantiles(input, q, dim, keepdim, interpolation, true)
}

fn quantiles(
    input: &Tensor,
    q: Operand,
    dim: Option<i64>,
    keepdim: bool,
    interpolation: &str,
    skips_nan: bool,
) -> Result<Tensor> {
    input.require_float("quantile")?;
    ensure!(input.numel() > 0, "quantile needs elements, but got shape {:?}", input.shape());
    let lanes = match dim {
        Some(dim) => lanes(input, dim)?,
        None => input.reshape(&[-1])?.contiguous()?,
    };
    let (len, nans) = (lane_len(&lanes) as i64, count_nans(&lanes)?);
    let places = places(q, &nans, len, skips_nan)?;
    let at = |ranks: &Tensor| lanes.gather(-1, &ranked(&lanes, &ranks.to(DType::I64)?)?);
    let whole = places.detach();
    let values = match interpolation {
        "lower" => at(&whole.floor()?)?,
        "higher" => at(&whole.ceil()?)?,
        "nearest" => at(&whole.round()?)?,
        "linear" | "midpoint" => {
            let (below, count) = (whole.floor()?, lane_len(&places) as i64);
            let both = at(&Tensor::cat(&[below.clone(), whole.ceil()?], -1)?)?;
            let weight = match interpolation {
                "linear" => places.sub(&below)?.to(input.dtype())?,
                _ => Tensor::scalar(0.5, input.dtype())?,
            };
            both.narrow(-1, 0, count)?.lerp(&both.narrow(-1, count, count)?, &weight)?
        }
        other => bail!(
            "quantile: `interpolation` must be \"linear\", \"lower\", \"higher\", \"nearest\" or \
             \"midpoint\", not {other:?}"
        ),
    };
    let dim = dim.map(|dim| input.dim(dim)).transpose()?;
    let sizes = input.shape().iter().enumerate().filter_map(|(other, &size)| {
        if dim.is_none_or(|dim| dim == other) { keepdim.then_some(1) } else { Some(size) }
    });
    let shape: Dims = q.shape().iter().copied().chain(sizes).collect();
    values.movedim(&[-1], &[0])?.contiguous()?.reshape_to(&shape)
}

/// The fractional ranks of the quantiles `q` in lanes of `len` elements, of which `nans` are NaN.
fn places(q: Operand, nans: &Tensor, len: i64, skips_nan: bool) -> Result<Tensor> {
    let dtype = DType::F64;
    let q = match q {
        Operand::Tensor(q) => q.to(dtype)?,
        Operand::Scalar(q) => Tensor::scalar(q, dtype)?,
    };
    ensure!(
        q.ndim() <= 1,
        "quantile: `q` must be a number or a vector, not of shape {:?}",
        q.shape()
    );
    if let Some(stray) = q.to_vec::<f64>()?.into_iter().find(|q| !(0.0..=1.0).contains(q)) {
        bail!("quantile: `q` must be from 0 to 1, but it holds {stray}");
    }
    let places = q.mul(&nans.neg()?.add(len - 1)?.clamp_min(0)?.to(dtype)?)?;
    if skips_nan { Ok(places) } else { places.masked_fill(&nans.gt(0)?, len - 1) }
}
