//! Sorting, and the least or greatest few. Ties keep their order, and NaN is the greatest value.

use tensorwood_base::{Result, ensure};

use crate::kernel::sort;
use crate::{Tensor, op};

/// A contiguous tensor with the lanes of `input` along `dim` in its last dimension.
pub(super) fn lanes(input: &Tensor, dim: i64) -> Result<Tensor> {
    match input.dim(dim)? + 1 {
        _ if input.ndim() == 0 => input.unsqueeze(0),
        end if end == input.ndim() => input.contiguous(),
        _ => input.movedim(&[dim], &[-1])?.contiguous(),
    }
}

/// Moves the last dimension of `result` back to where [`lanes`] found it in `input`.
pub(super) fn restored(result: Tensor, input: &Tensor, dim: i64) -> Result<Tensor> {
    match input.dim(dim)? + 1 {
        _ if input.ndim() == 0 && result.numel() == 1 => result.reshape_to(&[]),
        end if end >= input.ndim() => Ok(result),
        _ => result.movedim(&[-1], &[dim])?.contiguous(),
    }
}

/// The elements at the positions that `choose` finds in the lanes along `dim`, and those positions.
pub(super) fn chosen(
    input: &Tensor,
    dim: i64,
    choose: impl FnOnce(&Tensor) -> Result<Tensor>,
) -> Result<(Tensor, Tensor)> {
    let lanes = lanes(input, dim)?;
    let positions = choose(&lanes)?;
    Ok((restored(lanes.gather(-1, &positions)?, input, dim)?, restored(positions, input, dim)?))
}

/// Sorts along `dim`, and gives the positions that the values came from. The sort is always
/// stable, and NaN is the greatest value.
#[op(returns(values, indices))]
fn sort(
    input: &Tensor,
    #[or(-1)] dim: i64,
    #[or(false)] descending: bool,
) -> Result<(Tensor, Tensor)> {
    chosen(input, dim, |lanes| sort::order(lanes, descending))
}

/// `stable` is granted, whatever it asks.
#[op("sort", returns(values, indices))]
fn sort_stably(
    input: &Tensor,
    #[or(-1)] dim: i64,
    #[or(false)] descending: bool,
    #[keyword]
    #[named("stable")]
    _always_stable: Option<bool>,
) -> Result<(Tensor, Tensor)> {
    input.sort(dim, descending)
}

/// The positions that `sort` gives.
#[op]
fn argsort(input: &Tensor, #[or(-1)] dim: i64, #[or(false)] descending: bool) -> Result<Tensor> {
    restored(sort::order(&lanes(&input.detach(), dim)?, descending)?, input, dim)
}

/// `stable` is granted, whatever it asks.
#[op("argsort")]
fn argsort_stably(
    input: &Tensor,
    #[or(-1)] dim: i64,
    #[or(false)] descending: bool,
    #[named("stable")] _always_stable: bool,
) -> Result<Tensor> {
    input.argsort(dim, descending)
}

/// The values sorted along dimension 0.
#[op]
fn msort(input: &Tensor) -> Result<Tensor> {
    Ok(input.sort(0, false)?.0)
}

/// The `k` largest or smallest elements along `dim`, always sorted, and their positions.
#[op(returns(values, indices))]
fn topk(
    input: &Tensor,
    k: i64,
    #[or(-1)] dim: i64,
    #[or(true)] largest: bool,
    #[or(true)]
    #[named("sorted")]
    _always_sorted: bool,
) -> Result<(Tensor, Tensor)> {
    chosen(input, dim, |lanes| {
        let len = sort::lane_len(lanes);
        ensure!((0..=len as i64).contains(&k), "topk: `k` must be from 0 to {len}, but it is {k}");
        sort::first(lanes, k as usize, largest)
    })
}
