//! Distinct values.

use std::iter::zip;

use tensorwood_base::{Result, dispatch};

use super::count::{extent, histogram};
use crate::kernel::positions::positions;
use crate::kernel::sort::with_keys;
use crate::{Buffer, DType, Element, Tensor, Value, kernel, op, with_element};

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
        Ok(one_or_all(results))
    }
}

fn one_or_all(mut results: Vec<Tensor>) -> Value {
    if results.len() == 1 { Value::Tensor(results.remove(0)) } else { Value::Tensors(results) }
}

/// `unique` without a sort, for integers that span fewer values than they are, as categories do.
fn unique_by_counting(
    input: &Tensor,
    has_inverse: bool,
    has_counts: bool,
) -> Result<Option<Value>> {
    if input.dtype().is_float() || input.dtype() == DType::U64 || input.numel() == 0 {
        return Ok(None);
    }
    let numbers = input.to(DType::I64)?;
    let (least, greatest) = extent(&numbers)?;
    if greatest.abs_diff(least) >= input.numel() as u64 {
        return Ok(None);
    }
    let bins = (greatest - least) as usize + 1;
    let counts =
        histogram(&numbers.values::<i64>()?, bins, |number| number.wrapping_sub(least) as usize)?;
    let found = positions(&counts)?;
    let mut results = vec![found.add(least)?.to(input.dtype())?];
    if has_inverse {
        results.push(counts.gt(0)?.cumsum(0, None)?.sub(1)?.take(&numbers.sub(least)?)?);
    }
    if has_counts {
        results.push(counts.take(&found)?);
    }
    Ok(Some(one_or_all(results)))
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
    if dim.is_none()
        && let Some(found) = unique_by_counting(input, return_inverse, return_counts)?
    {
        return Ok(found);
    }
    let order = lexical_order(&items)?;
    let runs = Runs::new(items.index_select(0, &order)?)?;
    let inverse = return_inverse.then(|| order.index_copy(0, &order, &runs.number_of_each()?));
    runs.report(input, dim, inverse.transpose()?, return_counts)
}

/// The first element of a vector, and each that differs from the one before it.
fn first_of_runs<T: Element>(items: &Tensor) -> Result<Tensor> {
    const PIECE: usize = 1 << 15;

    let (values, cpu) = (items.values::<T>()?, kernel::cpu(items.numel())?);
    let pieces = || zip(values[..values.len() - 1].chunks(PIECE), values[1..].chunks(PIECE));
    let counts = cpu.map(pieces(), |(before, after)| {
        dispatch!(cpu.level(), _simd => zip(before, after).filter(|(a, b)| a != b).count())
    })?;
    let mut out = Buffer::<T>::new(1 + counts.iter().sum::<usize>())?;
    out[0] = values[0];
    let mut rest = &mut out[1..];
    let shares = counts.iter().map(|&count| kernel::carve(&mut rest, count));
    cpu.for_each(shares.zip(pieces()), |(share, (before, after))| {
        // Every value is written, and only those that start a run are kept.
        let mut kept = 0;
        for (before, after) in zip(before, after) {
            let Some(slot) = share.get_mut(kept) else { break };
            *slot = *after;
            kept += usize::from(before != after);
        }
    })?;
    let len = out.len();
    Ok(out.into_tensor(&[len]))
}

/// As `unique`, but it merges only equal neighbours, and does not sort.
#[op]
fn unique_consecutive(
    input: &Tensor,
    #[or(false)] return_inverse: bool,
    #[or(false)] return_counts: bool,
    dim: Option<i64>,
) -> Result<Value> {
    let items = items(input, dim)?;
    let is_numeric = !matches!(input.dtype(), DType::Bool | DType::String);
    if is_numeric && dim.is_none() && !return_inverse && !return_counts && items.numel() > 0 {
        return with_element!(items.dtype(), T => first_of_runs::<T>(&items)).map(Value::Tensor);
    }
    let runs = Runs::new(items)?;
    runs.report(
        input,
        dim,
        return_inverse.then(|| runs.number_of_each()).transpose()?,
        return_counts,
    )
}
