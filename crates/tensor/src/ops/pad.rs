//! Padding.

use tensorwood_base::{Result, bail, ensure};

use super::ranges::tabulate;
use super::scatter::written;
use crate::{Dims, Operand, Scalar, Tensor, op};

/// Widens the last dimension by `pad[0]` before and `pad[1]` after, the one before it by the next
/// pair, and so on; negative amounts crop. `mode` is "constant" (`value`, or 0), "reflect",
/// "replicate" or "circular".
#[op("nn.functional.pad")]
fn pad(
    input: &Tensor,
    #[named("pad")] amounts: &[i64],
    #[or("constant")] mode: &str,
    value: Option<Scalar>,
) -> Result<Tensor> {
    ensure!(
        amounts.len().is_multiple_of(2) && amounts.len() <= 2 * input.ndim(),
        "pad needs two amounts for each padded dimension of {:?}, but got {amounts:?}",
        input.shape()
    );
    ensure!(
        ["constant", "reflect", "replicate", "circular"].contains(&mode),
        "pad: `mode` must be \"constant\", \"reflect\", \"replicate\" or \"circular\", not {mode:?}"
    );
    let value = value.unwrap_or(Scalar::Int(0));
    ensure!(mode == "constant" || value.to_f64() == 0.0, "pad: mode {mode:?} takes no `value`");
    let value = written(Operand::Scalar(value), input)?;
    let mut out = input.clone();
    for (dim, &[before, after]) in (0..input.ndim()).rev().zip(amounts.as_chunks().0) {
        if before != 0 || after != 0 {
            out = pad_along(&out, dim, [before, after], mode, &value)?;
        }
    }
    if out.is(input) { input.duplicate() } else { Ok(out) }
}

fn pad_along(
    input: &Tensor,
    dim: usize,
    [before, after]: [i64; 2],
    mode: &str,
    value: &Tensor,
) -> Result<Tensor> {
    let size = input.shape()[dim] as i64;
    let (start, end) = (before.saturating_neg(), size.saturating_add(after));
    ensure!(
        start <= end,
        "pad cannot crop ({before}, {after}) from dimension {dim} of size {size}"
    );
    let kept = start.clamp(0, size)..end.clamp(0, size);
    let kept_len = kept.end - kept.start;
    let most = match mode {
        "reflect" => size - 1,
        "circular" => kept_len,
        "replicate" if size == 0 => 0,
        _ => i64::MAX,
    };
    if before.max(after) > most {
        bail!(
            "pad: mode {mode:?} can add at most {most} to dimension {dim}, not ({before}, {after})"
        );
    }
    let margin = |from: i64, to: i64| {
        let len = to.saturating_sub(from).max(0) as usize;
        let mut shape = Dims::from(input.shape());
        shape[dim] = len;
        let places = match mode {
            "constant" => return value.expand_to(&shape),
            "reflect" => tabulate(len, |i| size - 1 - (size - 1 - (from + i).abs()).abs()),
            "replicate" => tabulate(len, |i| (from + i).clamp(0, size - 1)),
            _ => tabulate(len, |i| kept.start + (from + i - kept.start).rem_euclid(kept_len)),
        };
        input.index_select(dim as i64, &places?)
    };
    let middle = input.narrow(dim as i64, kept.start, kept_len)?;
    Tensor::cat(&[margin(start, end.min(0))?, middle, margin(start.max(size), end)?], dim as i64)
}
