//! Distinct values, and how often values occur.

use tensorwood_base::{Result, bail, ensure};

use super::selected::integers;
use crate::kernel::positions::positions;
use crate::kernel::selection::Selection;
use crate::kernel::sort::with_keys;
use crate::{Buffer, DType, Element, Float, Tensor, Value, kernel, op, with_float};

/// What `unique` compares, along dimension 0: the slices along `dim`, or the elements.
fn items(input: &Tensor, dim: Option<i64>) -> Result<Tensor> {
    match dim {
        Some(dim) if input.ndim() > 0 => input.detach().movedim(&[dim], &[0]),
        _ => input.detach().reshape_to(&[input.numel()]),
    }
}

/// The order that sorts `items` by their first differing element.
fn lexical_order(items: &Tensor) -> Result<Tensor> {
    let count = items.shape()[0];
    let width = items.numel() / count.max(1);
    if width == 1 {
        return items.reshape_to(&[count])?.argsort(0, false);
    }
    let (level, mut rows) = (kernel::cpu(0)?.level(), Buffer::<u64>::new(items.numel())?);
    with_keys(items, false, |keys| Ok(keys.fill(level, &mut rows)))?;
    let mut order = Buffer::<i64>::new(count)?;
    order.iter_mut().zip(0..).for_each(|(slot, item)| *slot = item);
    order.sort_unstable_by_key(|&item| (&rows[item as usize * width..][..width], item));
    Ok(order.into_tensor(&[count]))
}

/// The runs of equal `items`.
struct Runs {
    items: Tensor,
    /// For each item, whether it starts a run.
    is_start: Tensor,
    starts: Tensor,
}

impl Runs {
    fn new(items: Tensor) -> Result<Self> {
        let count = items.shape()[0];
        let is_start = Tensor::filled(&[count], true, DType::Bool)?;
        if let pairs @ 1.. = count as i64 - 1 {
            let mut differs = items.narrow(0, 1, pairs)?.ne(&items.narrow(0, 0, pairs)?)?;
            if differs.ndim() > 1 {
                differs = differs.flatten(1, -1)?.sum_over(Some(&[1]), false, None)?;
            }
            is_start.narrow(0, 1, pairs)?.copy_(&differs)?;
        }
        Ok(Self { items, starts: positions(&is_start)?, is_start })
    }

    fn number_of_each(&self) -> Result<Tensor> {
        self.is_start.cumsum(0, None)?.sub(1)
    }

    fn lengths(&self) -> Result<Tensor> {
        let end = Tensor::filled(&[1], self.is_start.numel() as i64, DType::I64)?;
        let bounds = Tensor::cat(&[self.starts.clone(), end], 0)?;
        bounds.narrow(0, 1, self.starts.numel() as i64)?.sub(&self.starts)
    }

    /// The first of each run, alone or with what else was asked for.
    fn report(
        &self,
        input: &Tensor,
        dim: Option<i64>,
        inverse: Option<Tensor>,
        has_counts: bool,
    ) -> Result<Value> {
        let values = self.items.index_select(0, &self.starts)?;
        let mut results = vec![values.movedim(&[0], &[dim.unwrap_or(0)])?.contiguous()?];
        if let Some(inverse) = inverse {
            results.push(if dim.is_some() {
                inverse
            } else {
                inverse.reshape_to(input.shape())?
            });
        }
        if has_counts {
            results.push(self.lengths()?);
        }
        Ok(if results.len() == 1 {
            Value::Tensor(results.remove(0))
        } else {
            Value::Tensors(results)
        })
    }
}

/// The distinct elements, or slices along `dim`, always sorted; each NaN is distinct. On request it
/// also gives where each of `input` is among them, and how often each occurs.
#[op]
fn unique(
    input: &Tensor,
    #[or(true)]
    #[named("sorted")]
    _always_sorted: bool,
    #[or(false)] return_inverse: bool,
    #[or(false)] return_counts: bool,
    dim: Option<i64>,
) -> Result<Value> {
    let items = items(input, dim)?;
    let order = lexical_order(&items)?;
    let runs = Runs::new(items.index_select(0, &order)?)?;
    let inverse = return_inverse.then(|| order.index_copy(0, &order, &runs.number_of_each()?));
    runs.report(input, dim, inverse.transpose()?, return_counts)
}

/// As `unique`, but it merges only equal neighbours, and does not sort.
#[op]
fn unique_consecutive(
    input: &Tensor,
    #[or(false)] return_inverse: bool,
    #[or(false)] return_counts: bool,
    dim: Option<i64>,
) -> Result<Value> {
    let runs = Runs::new(items(input, dim)?)?;
    runs.report(
        input,
        dim,
        return_inverse.then(|| runs.number_of_each()).transpose()?,
        return_counts,
    )
}

/// How often each number from 0 up occurs in a vector of integers, or the sum of its `weights`.
#[op]
fn bincount(input: &Tensor, weights: Option<&Tensor>, #[or(0)] minlength: i64) -> Result<Tensor> {
    let shape = input.shape();
    ensure!(shape.len() == 1, "bincount needs a vector, but got shape {shape:?}");
    ensure!(minlength >= 0, "bincount: `minlength` cannot be negative, but it is {minlength}");
    let input = integers("bincount", input)?;
    let greatest = if shape == [0] { -1 } else { input.max()?.item()?.to_i64() };
    let bins = [greatest.saturating_add(1).max(minlength) as usize];
    let selection = Selection::slices("bincount", &bins, 0..1, shape);
    let Some(weights) = weights else {
        return selection.spread(&Tensor::scalar(1, DType::I64)?, &bins, &[input]);
    };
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
    let counts = with_float!(input.dtype(), T => count_in_bins(&input.values::<T>()?, bins as usize, T::from_f64(low), T::from_f64(high)))?;
    counts.to(input.dtype())
}

fn count_in_bins<T: Float>(values: &[T], bins: usize, low: T, high: T) -> Result<Tensor> {
    let cpu = kernel::cpu(values.len())?;
    let (scale, span) = (T::from_f64(bins as f64), high - low);
    let counts = (0..cpu.threads()).map(|_| Buffer::<i64>::zeroed(bins));
    let mut counts = counts.collect::<Result<Vec<_>>>()?;
    cpu.for_each_with(&mut counts, values.chunks(1 << 15), |counts, values| {
        let counts = &mut counts[..];
        for &value in values {
            let bin = ((value - low) * scale / span).to_i64().clamp(0, bins as i64 - 1);
            counts[bin as usize] += i64::from((value >= low) & (value <= high));
        }
    })?;
    let mut total = counts.swap_remove(0);
    for counts in &counts {
        total.iter_mut().zip(counts.iter()).for_each(|(total, count)| *total += count);
    }
    Ok(total.into_tensor(&[bins]))
}
