//! Padding.

use std::ops::Range;

use tensorwood_base::{Result, bail, ensure};

use super::NOTHING;
use super::ranges::tabulate;
use crate::{Dims, Scalar, Tensor, op};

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
    if mode == "constant" {
        value.check_fits(input.dtype())?;
        return pad_with(input, amounts, value);
    }
    let mut out = input.clone();
    for (dim, &[before, after]) in (0..input.ndim()).rev().zip(amounts.as_chunks().0) {
        if before != 0 || after != 0 {
            out = pad_along(&out, dim, [before, after], mode)?;
        }
    }
    if out.is(input) { input.duplicate() } else { Ok(out) }
}

/// The positions in dimension `dim` that the result spans, and those of them that `input` has.
fn extent(input: &Tensor, dim: usize, [before, after]: [i64; 2]) -> Result<[Range<i64>; 2]> {
    let size = input.shape()[dim] as i64;
    let (start, end) = (before.saturating_neg(), size.saturating_add(after));
    ensure!(
        start <= end,
        "pad cannot crop ({before}, {after}) from dimension {dim} of size {size}"
    );
    Ok([start..end, start.clamp(0, size)..end.clamp(0, size)])
}

fn pad_with(input: &Tensor, amounts: &[i64], value: Scalar) -> Result<Tensor> {
    let (mut shape, mut source, mut windows) =
        (Dims::from(input.shape()), input.detach(), Vec::new());
    for (dim, &amounts) in (0..input.ndim()).rev().zip(amounts.as_chunks().0) {
        let [all, kept] = extent(input, dim, amounts)?;
        shape[dim] = all.end.abs_diff(all.start) as usize;
        source = source.narrow(dim as i64, kept.start, kept.end - kept.start)?;
        windows.push((dim as i64, amounts[0].max(0), kept.end - kept.start));
    }
    let out = Tensor::filled(&shape, value, input.dtype())?;
    if source.numel() > 0 {
        let narrow = |part: Tensor, (dim, start, len)| part.narrow(dim, start, len);
        windows.into_iter().try_fold(out.detach(), narrow)?.copy_(&source)?;
    }
    let undoing: Vec<_> = amounts.iter().map(|amount| amount.saturating_neg()).collect();
    out.record("ConstantPadBackward", [input], NOTHING, move |pass| {
        pass.give(0, |pass| pad_with(pass.grad(), &undoing, Scalar::Int(0)))
    })?;
    Ok(out)
}

/// Pads one dimension with elements of its own.
fn pad_along(input: &Tensor, dim: usize, [before, after]: [i64; 2], mode: &str) -> Result<Tensor> {
    let size = input.shape()[dim] as i64;
    let [Range { start, end }, kept] = extent(input, dim, [before, after])?;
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
    let len = end.abs_diff(start) as usize;
    let places = match mode {
        "reflect" => tabulate(len, |i| size - 1 - (size - 1 - (start + i).abs()).abs()),
        "replicate" => tabulate(len, |i| (start + i).clamp(0, size - 1)),
        _ => tabulate(len, |i| kept.start + (start + i - kept.start).rem_euclid(kept_len)),
    };
    input.index_select(dim as i64, &places?)
}
