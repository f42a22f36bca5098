//! Pooling the embeddings of bags of categories.

use tensorwood_base::{Result, bail, dispatch, ensure};

use super::embedding::{Lookup, per_use};
use super::selected::integers;
use crate::kernel::positions::positions;
use crate::kernel::take::{AHEAD, prefetch_row};
use crate::{Buffer, DType, Float, Tensor, kernel, op, with_float};

/// The "sum", "mean" or "max" of the rows of `weight` in each bag. The bags are the rows of a
/// matrix `input`, or the stretches of a vector that start at `offsets`. `padding_idx` is left out,
/// and an empty bag gives zeros.
#[op("nn.functional.embedding_bag")]
#[expect(clippy::too_many_arguments, reason = "PyTorch's signature")]
fn embedding_bag(
    input: &Tensor,
    weight: &Tensor,
    offsets: Option<&Tensor>,
    max_norm: Option<f64>,
    #[or(2.0)] norm_type: f64,
    #[or(false)] scale_grad_by_freq: bool,
    #[or("mean")] mode: &str,
    #[or(false)] sparse: bool,
    per_sample_weights: Option<&Tensor>,
    #[or(false)] include_last_offset: bool,
    padding_idx: Option<i64>,
) -> Result<Tensor> {
    const OP: &str = "embedding_bag";
    weight.require_float(OP)?;
    ensure!(
        ["sum", "mean", "max"].contains(&mode),
        "{OP}: `mode` must be \"sum\", \"mean\" or \"max\", not {mode:?}"
    );
    ensure!(mode != "max" || !scale_grad_by_freq, "{OP}: mode \"max\" cannot scale by frequency");
    if let Some(scales) = per_sample_weights {
        ensure!(
            mode == "sum" && scales.shape() == input.shape() && scales.dtype() == weight.dtype(),
            "{OP}: `per_sample_weights` needs mode \"sum\", shape {:?} and dtype {}",
            input.shape(),
            weight.dtype()
        );
    }
    let lookup = Lookup::new(OP, input, weight, padding_idx, sparse)?;
    lookup.selection.check(weight.shape(), &lookup.index)?;
    let sizes = bag_sizes(input, offsets, include_last_offset)?;
    if let Some(max_norm) = max_norm {
        lookup.limit_norms(weight, max_norm, norm_type)?;
    }

    let (count, bags) = (sizes.numel(), sizes.repeat_positions(None)?);
    let flat = |all: &Tensor| all.reshape_to(&[all.numel()])?.narrow(0, 0, bags.numel() as i64);
    let rows = flat(&lookup.index[0])?;
    let kept = lookup.padding.map(|padding| positions(&rows.ne(padding)?)).transpose()?;
    let keep = |all: &Tensor| kept.as_ref().map_or_else(|| Ok(all.clone()), |kept| all.take(kept));
    let scales = per_sample_weights.map(|scales| keep(&flat(scales)?)).transpose()?;
    let (rows, bags) = (keep(&rows)?, keep(&bags)?);
    if mode == "max" {
        return greatest(weight, &rows, &bags, count);
    }
    let sums = send(weight, [&rows, &bags], scales.as_ref(), count, scale_grad_by_freq)?;
    if mode == "sum" {
        return Ok(sums);
    }
    let sizes = if kept.is_some() { bags.bincount(None, count as i64)? } else { sizes };
    sums.div(&sizes.clamp_min(1)?.unsqueeze(1)?)
}

fn bag_sizes(input: &Tensor, offsets: Option<&Tensor>, has_end: bool) -> Result<Tensor> {
    let (len, offsets) = match (input.shape(), offsets) {
        (&[bags, size], None) => return Tensor::filled(&[bags], size as i64, DType::I64),
        (&[len], Some(offsets)) if offsets.ndim() == 1 => (len as i64, offsets),
        (shape, _) => bail!(
            "embedding_bag needs a matrix, or a vector and a vector of `offsets`, but got shape \
             {shape:?} and offsets of shape {:?}",
            offsets.map(Tensor::shape)
        ),
    };
    let mut bounds = integers("embedding_bag", offsets)?.to_vec::<i64>()?;
    bounds.extend((!has_end).then_some(len));
    ensure!(
        (bounds.len() == 1 || bounds.first() == Some(&0))
            && bounds.is_sorted()
            && bounds.last() <= Some(&len),
        "embedding_bag: `offsets` must rise from 0 to at most {len}, the length of the input"
    );
    let sizes: Vec<_> = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    Tensor::from_slice(&sizes, &[sizes.len()])
}

/// `count` rows, where row `to[i]` sums `table[from[i]] * scales[i]`. It is its own adjoint.
fn send(
    table: &Tensor,
    [from, to]: [&Tensor; 2],
    scales: Option<&Tensor>,
    count: usize,
    scales_by_use: bool,
) -> Result<Tensor> {
    let out = with_float!(table.dtype(), T => sum_rows::<T>(table, from, to, scales, count))?;
    let out = out.to(table.dtype())?;
    let saved =
        [Some(from), Some(to), scales, scales.filter(|s| s.requires_grad()).and(Some(table))];
    out.record("EmbeddingBagBackward", [Some(table), scales], saved, move |pass| {
        let (from, to) = (pass.saved(0)?, pass.saved(1)?);
        pass.give(0, |pass| {
            let (scales, rows) = (pass.saved_if_any(2)?, pass.input_shape(0)[0]);
            let sums = send(pass.grad(), [&to, &from], scales.as_ref(), rows, false)?;
            if scales_by_use { per_use(&sums, &from) } else { Ok(sums) }
        })?;
        pass.give(1, |pass| {
            let (rows, grads) =
                (pass.saved(3)?.index_select(0, &from)?, pass.grad().index_select(0, &to)?);
            rows.mul(&grads)?.sum_over(Some(&[1]), false, None)
        })
    })?;
    Ok(out)
}

/// Each thread sums its own rows of the result, in order.
fn sum_rows<T: Float>(
    table: &Tensor,
    from: &Tensor,
    to: &Tensor,
    scales: Option<&Tensor>,
    count: usize,
) -> Result<Tensor> {
    let width = table.shape()[1];
    let mut out = Buffer::<T>::zeroed(crate::layout::count(&[count, width])?)?;
    let (table, from, to) = (table.values::<T>()?, from.values::<i64>()?, to.values::<i64>()?);
    let scales = scales.map(Tensor::values::<T>).transpose()?;
    let (table, from, to, scales) = (&*table, &*from, &*to, scales.as_deref());
    let cpu = kernel::cpu(from.len().saturating_mul(2 + width / 8))?;
    let (height, is_grouped) = (count.div_ceil(cpu.threads()), to.is_sorted());
    cpu.for_each(out.chunks_mut((height * width).max(1)).enumerate(), |(part, out)| {
        let first = part * height;
        let reach = |row: usize| to.partition_point(|&target| target < row as i64);
        let own = if is_grouped { reach(first)..reach(first + height) } else { 0..to.len() };
        let scales = scales.map(|scales| &scales[own.clone()]);
        let rows = Rows { table, width, from: &from[own.clone()], scales };
        dispatch!(cpu.level(), _simd => rows.send(&to[own], first, out));
    })?;
    Ok(out.into_tensor(&[count, width]))
}

/// Scaled rows of a table.
#[derive(Clone, Copy)]
struct Rows<'a, T> {
    table: &'a [T],
    width: usize,
    from: &'a [i64],
    scales: Option<&'a [T]>,
}

impl<T: Float> Rows<'_, T> {
    /// Adds each to its row `to`, if that is in `out`, which starts at row `first`.
    #[inline(always)]
    fn send(self, to: &[i64], first: usize, out: &mut [T]) {
        let (width, height, mut end) = (self.width, out.len() / self.width, 0);
        let own = |row: i64| Some((row as usize).wrapping_sub(first)).filter(|&row| row < height);
        while let Some(&target) = to.get(end) {
            let start = end;
            end += to[start..].iter().take(AHEAD).take_while(|&&next| next == target).count();
            let coming = (start + AHEAD).min(to.len())..(end + AHEAD).min(to.len());
            let coming = match to.get(coming.start).and_then(|&row| own(row)) {
                Some(row) => {
                    prefetch_row(out, row * width, width);
                    &self.from[coming]
                }
                None => &[],
            };
            let Some(row) = own(target) else {
                coming
                    .iter()
                    .for_each(|&row| prefetch_row(self.table, row as usize * width, width));
                continue;
            };
            let scales = self.scales.map(|scales| &scales[start..end]);
            let run = Self { from: &self.from[start..end], scales, ..self };
            let rest = run.add::<64>(coming, &mut out[row * width..][..width]);
            run.add::<1>(coming, run.add::<8>(coming, run.add::<32>(coming, rest)));
        }
    }

    /// Adds them all to the last columns, `N` at a time in registers, and returns those left over.
    /// It fetches those columns of the `coming` rows meanwhile.
    #[inline(always)]
    fn add<'c, const N: usize>(self, coming: &[i64], columns: &'c mut [T]) -> &'c mut [T] {
        let first = self.width - columns.len();
        let (blocks, rest) = columns.as_chunks_mut::<N>();
        for (number, block) in blocks.iter_mut().enumerate() {
            let (mut sums, table) = (*block, &self.table[first + number * N..]);
            for (i, &row) in self.from.iter().enumerate() {
                if let Some(&row) = coming.get(i) {
                    prefetch_row(table, row as usize * self.width, N);
                }
                let scale = self.scales.map_or(T::from_f64(1.0), |scales| scales[i]);
                for (sum, value) in sums.iter_mut().zip(&table[row as usize * self.width..][..N]) {
                    *sum = value.mul_add(scale, *sum);
                }
            }
            *block = sums;
        }
        rest
    }
}

/// The greatest element in each column of each bag; the first of several gets the gradient.
fn greatest(table: &Tensor, rows: &Tensor, bags: &Tensor, count: usize) -> Result<Tensor> {
    let sizes = bags.bincount(None, count as i64)?;
    let winners = with_float!(table.dtype(), T => winning_rows::<T>(table, rows, &sizes))?;
    table.gather(0, &winners)?.masked_fill(&sizes.eq(0)?.unsqueeze(1)?, 0)
}

fn winning_rows<T: Float>(table: &Tensor, rows: &Tensor, sizes: &Tensor) -> Result<Tensor> {
    const BAGS: usize = 64;
    let shape @ [_, width] = [sizes.numel(), table.shape()[1]];
    let mut out = Buffer::<i64>::zeroed(crate::layout::count(&shape)?)?;
    let (table, rows, sizes) =
        (table.values::<T>()?, rows.values::<i64>()?, sizes.values::<i64>()?);
    let (table, mut rest) = (&*table, &*rows);
    let bags: Vec<_> =
        sizes.iter().map(|&size| rest.split_off(..size as usize).unwrap_or_default()).collect();
    let cpu = kernel::cpu(rows.len().saturating_mul(width))?;
    cpu.for_each(out.chunks_mut(BAGS * width.max(1)).zip(bags.chunks(BAGS)), |(out, bags)| {
        let mut best = vec![T::ZERO; width];
        dispatch!(cpu.level(), _simd => for (winners, bag) in out.chunks_mut(width).zip(bags) {
            for (i, &row) in bag.iter().enumerate() {
                let values = &table[row as usize * width..][..width];
                for ((winner, best), &value) in winners.iter_mut().zip(&mut best).zip(values) {
                    let wins = (i == 0) | (value > *best) | value.is_nan();
                    (*winner, *best) = if wins { (row, value) } else { (*winner, *best) };
                }
            }
        });
    })?;
    Ok(out.into_tensor(&shape))
}
