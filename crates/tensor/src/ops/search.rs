//! Finding values in sorted sequences.

use tensorwood_base::{Result, bail, ensure};

use crate::kernel::carve;
use crate::kernel::sort::{lane_len, with_keys};
use crate::{Buffer, DType, Operand, Tensor, kernel, op, result_type};

/// The values in one job.
const PIECE: usize = 1 << 12;

/// The searches that advance together, so that their loads overlap.
const ABREAST: usize = 8;

/// `operand` in the dtype in which it is compared.
fn compared(operand: Operand, dtype: DType) -> Result<Tensor> {
    let dtype = if dtype.is_float() || dtype == DType::U64 { dtype } else { DType::I64 };
    match operand {
        Operand::Tensor(tensor) => tensor.detach().to(dtype),
        Operand::Scalar(number) => Tensor::scalar(number, dtype),
    }
}

/// For each of `values`, how many elements of its lane of `sorted` are less, or with `right`, not
/// greater.
fn count_below(sorted: &Tensor, values: &Tensor, right: bool) -> Result<Tensor> {
    let len = lane_len(sorted);
    if len == 0 || values.numel() == 0 {
        return Tensor::filled(values.shape(), 0, DType::I64);
    }
    let cpu = kernel::cpu(values.numel().saturating_mul(1 + len.ilog2() as usize))?;
    let mut bounds = Buffer::<u64>::new(sorted.numel())?;
    with_keys(sorted, false, |keys| Ok(keys.fill(cpu.level(), &mut bounds)))?;
    let (bounds, per_lane) = (&*bounds, values.numel() / (sorted.numel() / len));
    let mut out = Buffer::<i64>::new(values.numel())?;
    let pieces = bytemuck::cast_slice_mut(&mut out).chunks_mut(PIECE).enumerate();
    with_keys(values, false, |keys| {
        cpu.for_each(pieces, |(piece, mut out): (usize, &mut [u64])| {
            let mut start = piece * PIECE;
            keys.skip(start).fill(cpu.level(), out);
            while !out.is_empty() {
                let count = out.len().min(per_lane - start % per_lane);
                let (bounds, keys) =
                    (&bounds[start / per_lane * len..][..len], carve(&mut out, count));
                if right {
                    search(bounds, keys, |bound, key| bound <= key);
                } else {
                    search(bounds, keys, |bound, key| bound < key);
                }
                start += count;
            }
        })
    })?;
    Ok(out.into_tensor(values.shape()))
}

/// Replaces each key with the number of `bounds` that come before it.
fn search(bounds: &[u64], keys: &mut [u64], is_before: impl Fn(u64, u64) -> bool) {
    let (groups, rest) = keys.as_chunks_mut::<ABREAST>();
    for keys in groups {
        let (mut starts, mut len) = ([0; ABREAST], bounds.len());
        while len > 1 {
            let half = len / 2;
            for (start, &key) in starts.iter_mut().zip(&*keys) {
                let further = *start + half;
                *start = std::hint::select_unpredictable(
                    is_before(bounds[further], key),
                    further,
                    *start,
                );
            }
            len -= half;
        }
        for (key, start) in keys.iter_mut().zip(starts) {
            *key = start as u64 + u64::from(is_before(bounds[start], *key));
        }
    }
    for key in rest {
        *key = bounds.partition_point(|&bound| is_before(bound, *key)) as u64;
    }
}

/// Where each of `input` would go in the last dimension of `sorted_sequence`: before equal
/// elements, or after them with `right` or `side="right"`. `sorter` holds positions that sort a
/// sequence that is not sorted. NaN is the greatest value.
#[op]
fn searchsorted(
    sorted_sequence: &Tensor,
    input: Operand<'_>,
    #[keyword]
    #[or(false)]
    out_int32: bool,
    #[or(false)] right: bool,
    side: Option<&str>,
    sorter: Option<&Tensor>,
) -> Result<Tensor> {
    let right = match side {
        None => right,
        Some("right") => true,
        Some("left") if !right => false,
        Some("left") => bail!("searchsorted: `side=\"left\"` contradicts `right=True`"),
        Some(other) => bail!("searchsorted: `side` must be \"left\" or \"right\", not {other:?}"),
    };
    let (shape, values) = (sorted_sequence.shape(), input.shape());
    let batch = |shape: &[usize]| shape.split_last().map(|(_, batch)| batch.to_vec());
    ensure!(
        shape.len() == 1 || shape.len() > 1 && batch(shape) == batch(values),
        "searchsorted: the sequence must be a vector, or match the values in all but its last \
         dimension, but their shapes are {shape:?} and {values:?}"
    );
    let dtype = result_type(&[sorted_sequence.into(), input])?;
    let mut sorted = compared(sorted_sequence.into(), dtype)?;
    if let Some(sorter) = sorter {
        let has = sorter.shape();
        ensure!(has == shape, "searchsorted: `sorter` needs shape {shape:?}, but it has {has:?}");
        sorted = sorted.gather(-1, sorter).map_err(|error| error.context("searchsorted"))?;
    }
    let places = count_below(&sorted, &compared(input, dtype)?, right)?;
    if out_int32 { places.to(DType::I32) } else { Ok(places) }
}

/// The bucket of each of `input` among the rising `boundaries`: how many of them are less, or with
/// `right`, not greater.
#[op]
fn bucketize(
    input: Operand<'_>,
    boundaries: &Tensor,
    #[keyword]
    #[or(false)]
    out_int32: bool,
    #[or(false)] right: bool,
) -> Result<Tensor> {
    let shape = boundaries.shape();
    ensure!(shape.len() == 1, "bucketize: `boundaries` must be a vector, not of shape {shape:?}");
    boundaries.searchsorted(input, out_int32, right, None, None)
}

/// Whether each of `elements` equals one of `test_elements`, or with `invert`, none.
#[op]
fn isin(
    elements: Operand<'_>,
    test_elements: Operand<'_>,
    #[keyword]
    #[or(false)]
    #[named("assume_unique")]
    _needless_promise: bool,
    #[or(false)] invert: bool,
) -> Result<Tensor> {
    let dtype = result_type(&[elements, test_elements])?;
    let (elements, known) = (compared(elements, dtype)?, compared(test_elements, dtype)?);
    let Some(last) = known.numel().checked_sub(1) else {
        return Tensor::filled(elements.shape(), invert, DType::Bool);
    };
    let known = known.reshape(&[-1])?.sort(0, false)?.0;
    let nearest = known.take(&count_below(&known.narrow(0, 0, last as i64)?, &elements, false)?)?;
    if invert { nearest.ne(&elements) } else { nearest.eq(&elements) }
}
