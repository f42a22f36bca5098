//! How often values occur.

use tensorwood_base::{Result, bail, ensure};

use super::selected::integers;
use crate::kernel::selection::Selection;
use crate::{Buffer, DType, Element, Tensor, kernel, op, with_float};

/// The least and the greatest of some integers.
pub(super) fn extent(input: &Tensor) -> Result<(i64, i64)> {
    Ok((input.min()?.item()?.to_i64(), input.max()?.item()?.to_i64()))
}

/// How often each number from 0 up occurs in a vector of integers, or the sum of its `weights`.
#[op]
fn bincount(input: &Tensor, weights: Option<&Tensor>, #[or(0)] minlength: i64) -> Result<Tensor> {
    let shape = input.shape();
    ensure!(shape.len() == 1, "bincount needs a vector, but got shape {shape:?}");
    ensure!(minlength >= 0, "bincount: `minlength` cannot be negative, but it is {minlength}");
    let input = integers("bincount", input)?;
    let (least, greatest) = if shape == [0] { (0, -1) } else { extent(&input)? };
    ensure!(least >= 0, "bincount cannot count negative numbers, such as {least}");
    let bins = [greatest.saturating_add(1).max(minlength) as usize];
    let Some(weights) = weights else {
        return histogram(&input.values::<i64>()?, bins[0], |number| number as usize);
    };
    let selection = Selection::slices("bincount", &bins, 0..1, shape);
    let has = weights.shape();
    ensure!(has == shape, "bincount: `weights` needs shape {shape:?}, but it has {has:?}");
    let sums = selection.spread(&weights.to(DType::F64)?, &bins, &[input])?;
    if weights.dtype() == DType::F32 { sums.to(DType::F32) } else { Ok(sums) }
}

/// Counts the elements in `bins` equal intervals from `min` to `max`, leaving out the others. If
/// the two are equal, the data's own range is used.
#[op]
fn histc(
    input: &Tensor,
    #[or(100)] bins: i64,
    #[or(0.0)] min: f64,
    #[or(0.0)] max: f64,
) -> Result<Tensor> {
    input.require_float("histc")?;
    ensure!(bins > 0, "histc: `bins` must be positive, but it is {bins}");
    let (input, mut low, mut high) = (input.detach(), min, max);
    if low == high && input.numel() > 0 {
        (low, high) = (input.min()?.item()?.to_f64(), input.max()?.item()?.to_f64());
    }
    if low == high {
        (low, high) = (low - 1.0, high + 1.0);
    }
    if !(low.is_finite() && high.is_finite() && low < high) {
        bail!("histc: the range from {low} to {high} must be finite and rising");
    }
    let counts = with_float!(input.dtype(), T => {
        let [low, high, scale] = [low, high, bins as f64].map(T::from_f64);
        histogram(&input.values::<T>()?, bins as usize, move |value| {
            let bin = (((value - low) * scale / (high - low)) as i64).min(bins - 1);
            if (low..=high).contains(&value) { bin as usize } else { usize::MAX }
        })
    });
    counts?.to(input.dtype())
}

/// How many of `values` fall in each bin. Those past the last are left out.
pub(super) fn histogram<T: Element>(
    values: &[T],
    bins: usize,
    bin: impl Fn(T) -> usize + Copy + Sync,
) -> Result<Tensor> {
    let cpu = kernel::cpu(values.len().saturating_sub(bins))?;
    let counts = (0..cpu.threads()).map(|_| Buffer::<i64>::zeroed(bins));
    let mut counts = counts.collect::<Result<Vec<_>>>()?;
    cpu.for_each_with(&mut counts, values.chunks(1 << 15), |counts, values| {
        let (counts, bin) = (&mut counts[..], bin);
        for &value in values {
            if let Some(count) = counts.get_mut(bin(value)) {
                *count += 1;
            }
        }
    })?;
    let mut total = counts.swap_remove(0);
    for counts in &counts {
        total.iter_mut().zip(counts.iter()).for_each(|(total, count)| *total += count);
    }
    Ok(total.into_tensor(&[bins]))
}
