//! Tensors of evenly spaced numbers, and the identity matrix.

use tensorwood_base::{Result, dispatch, ensure};

use crate::{Buffer, DType, Element, Scalar, Tensor, kernel, layout, op};

/// The vector of `value(first, i)`, whose position is their sum. The small `i` lets vectors count.
fn tabulate_pieces<T: Element>(
    len: usize,
    value: impl Fn(i64, i32) -> T + Copy + Sync,
) -> Result<Tensor> {
    const PIECE: usize = 1 << 15;
    let (mut out, cpu) = (Buffer::<T>::new(len)?, kernel::cpu(len / 4)?);
    cpu.for_each(out.chunks_mut(PIECE).enumerate(), |(piece, out)| {
        dispatch!(cpu.level(), _simd => {
            // A copy of its own, which the writes cannot alias, stays in registers.
            let (value, first) = (value, (piece * PIECE) as i64);
            for (i, out) in out.iter_mut().enumerate() {
                *out = value(first, i as i32);
            }
        });
    })?;
    Ok(out.into_tensor(&[len]))
}

/// The vector of `value(i)`.
pub(super) fn tabulate<T: Element>(
    len: usize,
    value: impl Fn(i64) -> T + Copy + Sync,
) -> Result<Tensor> {
    tabulate_pieces(len, move |first, i| value(first + i64::from(i)))
}

/// The vector of `value(i)`, each rounded once to `dtype`.
fn tabulate_as(
    dtype: DType,
    len: usize,
    value: impl Fn(f64) -> f64 + Copy + Sync,
) -> Result<Tensor> {
    let value = move |first, i| value(first as f64 + f64::from(i));
    match dtype {
        DType::F32 => tabulate_pieces(len, move |first, i| value(first, i) as f32),
        _ => tabulate_pieces(len, value)?.to(dtype),
    }
}

impl Tensor {
    /// The int64 vector 0, 1, ... `len - 1`.
    pub fn range(len: usize) -> Result<Self> {
        tabulate(len, |i| i)
    }
}

/// The numbers from `start`, or 0, up to but not including `end`, `step` apart. They are int64 if
/// all three are integers.
#[op("arange", factory)]
fn arange_to(end: Scalar, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    Tensor::arange(0, end, 1, dtype)
}

/// With a start and a step.
#[op(factory)]
fn arange(
    start: Scalar,
    end: Scalar,
    #[or(1)] step: Scalar,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let is_whole = [start, end, step].iter().all(|number| !matches!(number, Scalar::Float(_)));
    let dtype = dtype.unwrap_or(if is_whole { DType::I64 } else { DType::default_float() });
    ensure!(dtype != DType::Bool, "arange cannot count in bool; choose another dtype");
    let (from, to, by) = (start.to_f64(), end.to_f64(), step.to_f64());
    ensure!(from.is_finite() && to.is_finite(), "arange: the range {from} to {to} is not finite");
    ensure!(
        by > 0.0 && to >= from || by < 0.0 && to <= from,
        "arange: steps of {by} never lead from {from} to {to}"
    );
    let len = match is_whole {
        true => {
            end.to_i64().abs_diff(start.to_i64()).div_ceil(step.to_i64().unsigned_abs()) as usize
        }
        false => ((to - from) / by).ceil() as usize,
    };
    if dtype.is_float() {
        return tabulate_as(dtype, len, move |i| from + by * i);
    }
    ensure!(
        by.fract() == 0.0,
        "arange: {dtype} cannot count in steps of {by}; choose a float dtype"
    );
    let (start, step) = (start.to_i64(), step.to_i64());
    tabulate(len, move |i| start.wrapping_add(i.wrapping_mul(step)))?.to(dtype)
}

/// Point `i` of `steps` from `start` to `end`, measured from the nearer, so that both are exact.
fn spacing(
    op: &str,
    start: f64,
    end: f64,
    steps: i64,
) -> Result<impl Fn(f64) -> f64 + Copy + use<>> {
    ensure!(steps >= 0, "{op}: the number of steps cannot be negative, but it is {steps}");
    let (last, half) = ((steps - 1) as f64, (steps / 2).max(1) as f64);
    let step = (end - start) / last.max(1.0);
    Ok(move |i: f64| {
        let (origin, place) = if i < half { (start, 0.0) } else { (end, last) };
        origin + step * (i - place)
    })
}

/// `steps` evenly spaced numbers from `start` to `end`, both included.
#[op(factory)]
fn linspace(start: f64, end: f64, steps: i64, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    let dtype = dtype.unwrap_or_else(DType::default_float);
    let (start, end) = if dtype.is_float() { (start, end) } else { (start.trunc(), end.trunc()) };
    tabulate_as(dtype, steps as usize, spacing("linspace", start, end, steps)?)
}

/// `base` to the powers `linspace(start, end, steps)`.
#[op(factory)]
fn logspace(
    start: f64,
    end: f64,
    steps: i64,
    #[or(10.0)] base: f64,
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    let dtype = dtype.unwrap_or_else(DType::default_float);
    let (start, end) = if dtype.is_float() { (start, end) } else { (start.trunc(), end.trunc()) };
    let exponent = spacing("logspace", start, end, steps)?;
    tabulate_as(dtype, steps as usize, |i| libm::pow(base, exponent(i)))
}

/// A matrix of `n` rows and `m` columns, or `n`, with ones on its diagonal and zeros elsewhere.
#[op(factory)]
fn eye(n: i64, m: Option<i64>, #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    let shape = layout::sizes(&[n, m.unwrap_or(n)])?;
    let out = Tensor::filled(&shape, 0, dtype.unwrap_or_else(DType::default_float))?;
    out.diagonal(0, 0, 1)?.fill_(1)?;
    Ok(out)
}
