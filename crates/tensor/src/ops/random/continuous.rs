//! Uniform, normal and exponential numbers.

use std::f64::consts::{PI, TAU};

use tensorwood_base::{Result, dispatch, ensure};
use tensorwood_expr::math;

use super::bits::{Stream, TILE, draw_key, fill_pieces};
use crate::{
    Buffer, DType, Float, Generator, Operand, Tensor, layout, op, result_type, with_float,
};

#[derive(Clone, Copy)]
pub enum Law {
    Uniform { low: f64, high: f64 },
    Normal { mean: f64, std: f64 },
    Exponential { rate: f64 },
    Truncated { mean: f64, std: f64, low: f64, high: f64 },
}

const UNIT: Law = Law::Uniform { low: 0.0, high: 1.0 };
const STANDARD: Law = Law::Normal { mean: 0.0, std: 1.0 };

impl Law {
    pub fn sample(
        self,
        op: &str,
        shape: &[usize],
        dtype: Option<DType>,
        generator: Option<&Generator>,
    ) -> Result<Tensor> {
        let dtype = dtype.unwrap_or_else(DType::default_float);
        ensure!(dtype.is_float(), Type: "{op} needs a floating-point dtype, not {dtype}");
        self.check(op, dtype)?;
        let (len, key) = (layout::count(shape)?, draw_key(generator));
        with_float!(dtype, T => {
            let mut out = Buffer::<T>::new(len)?;
            fill_pieces(&mut out, key, len, |_, piece, stream| self.fill(piece, dtype, stream))?;
            out.into_tensor(shape).to(dtype)
        })
    }

    fn check(self, op: &str, dtype: DType) -> Result<()> {
        match self {
            Self::Uniform { low, high } => {
                let most = if dtype == DType::F64 { f64::MAX } else { f32::MAX.into() };
                ensure!(
                    low <= high && low.abs().max(high.abs()).max(high - low) <= most,
                    "{op} needs a range that is in order and fits {dtype}, not {low:?} to {high:?}"
                );
            }
            Self::Normal { std, .. } => ensure!(std >= 0.0, "{op}: `std` cannot be {std}"),
            Self::Exponential { rate } => {
                ensure!(rate > 0.0, "{op}: `lambd` must be positive, not {rate}");
            }
            Self::Truncated { mean, std, low, high } => ensure!(
                mean.is_finite() && std.is_finite() && std >= 0.0 && low <= high,
                "{op} needs a finite mean and std, with std >= 0 and a <= b, not mean {mean}, \
                 std {std}, a {low} and b {high}"
            ),
        }
        Ok(())
    }

    fn refill(self, op: &str, target: &Tensor, generator: Option<&Generator>) -> Result<()> {
        target.copy_(&self.sample(op, target.shape(), Some(target.dtype()), generator)?)
    }

    fn fill<T: Float>(self, out: &mut [T], dtype: DType, stream: &mut Stream) {
        let mut tile = [T::ZERO; TILE];
        let (offset, scale, limit) = match self {
            Self::Uniform { low, high } => (low, high - low, high),
            Self::Normal { mean, std } => (mean, std, f64::NAN),
            Self::Exponential { rate } => (0.0, -1.0 / rate, f64::NAN),
            Self::Truncated { mean, std, low, high } => {
                return truncated(out, mean, std, [low, high], stream);
            }
        };
        let (offset, scale, limit) = (T::of(offset), T::of(scale), T::of(limit));
        for out in out.chunks_mut(TILE) {
            match self {
                Self::Uniform { .. } => units(&mut tile, dtype, stream),
                Self::Normal { .. } => normals(&mut tile, stream),
                _ => logarithms(&mut tile, stream),
            }
            dispatch!(stream.level, _simd => stretch(out, &tile, offset, scale, limit));
        }
    }
}

#[inline(always)]
fn stretch<T: Float>(out: &mut [T], tile: &[T; TILE], offset: T, scale: T, limit: T) {
    for (out, &x) in out.iter_mut().zip(tile) {
        let value = x.mul_add(scale, offset);
        // Rounding must not reach the open end of a range.
        *out = if value >= limit { offset } else { value };
    }
}

/// Puts `bits` more random binary digits, at most 31, after the first `known` of each number.
fn add_digits<T: Float>(tile: &mut [T; TILE], known: u32, bits: u32, stream: &mut Stream) {
    #[inline(always)]
    fn add<T: Float>(tile: &mut [T; TILE], words: &[u32; TILE], shift: u32, kept: T, step: T) {
        for (x, &word) in tile.iter_mut().zip(words) {
            *x = T::of(f64::from((word >> shift) as i32)).mul_add(step, *x * kept);
        }
    }

    let (kept, step) = (T::of(f64::from(known > 0)), T::of(1.0 / (1u64 << (known + bits)) as f64));
    let (level, words) = (stream.level, stream.tile());
    dispatch!(level, _simd => add(tile, words, 32 - bits, kept, step));
}

/// Uniform in [0, 1), with no more digits than `dtype` holds.
pub fn units<T: Float>(tile: &mut [T; TILE], dtype: DType, stream: &mut Stream) {
    let bits = match dtype {
        DType::BF16 => 8,
        DType::F16 => 11,
        _ => 24,
    };
    add_digits(tile, 0, bits, stream);
    if T::IS_DOUBLE {
        add_digits(tile, 24, 29, stream);
    }
}

/// The logarithm of a number that is uniform in (0, 1).
#[inline(always)]
fn logarithm<T: Float>(unit: T) -> T {
    let (half_step, top) = match T::IS_DOUBLE {
        true => (f64::EPSILON / 4.0, 1.0 - f64::EPSILON / 2.0),
        false => (1.0 / (1u64 << 32) as f64, 1.0 - f64::from(f32::EPSILON) / 2.0),
    };
    math::ln(math::min(unit + T::of(half_step), T::of(top)))
}

/// Uniform in [0, 1], and finer near 0 than [`units`], which lengthens the tails of logarithms.
fn fine_units<T: Float>(tile: &mut [T; TILE], stream: &mut Stream) {
    if T::IS_DOUBLE { units(tile, T::DTYPE, stream) } else { add_digits(tile, 0, 31, stream) }
}

fn logarithms<T: Float>(tile: &mut [T; TILE], stream: &mut Stream) {
    fine_units(tile, stream);
    dispatch!(stream.level, _simd => for x in tile.iter_mut() {
        *x = logarithm(*x);
    });
}

/// Box and Muller's transform.
fn normals<T: Float>(tile: &mut [T; TILE], stream: &mut Stream) {
    fine_units(tile, stream);
    let (first, second) = tile.split_at_mut(TILE / 2);
    dispatch!(stream.level, _simd => for (a, b) in first.iter_mut().zip(second) {
        let radius = (T::of(-2.0) * logarithm(*a)).sqrt();
        let (sine, cosine) = math::sin_cos(b.mul_add(T::of(TAU), T::of(-PI)));
        (*a, *b) = (radius * cosine, radius * sine);
    });
}

/// Rejection sampling after Robert (1995), which keeps at least a third of its proposals however
/// narrow or remote the range is.
fn truncated<T: Float>(out: &mut [T], mean: f64, std: f64, range: [f64; 2], stream: &mut Stream) {
    // Mirrored, so that the range lies mostly above the mean.
    let std = if range[1] - mean < mean - range[0] { -std } else { std };
    let [a, b] = range.map(|end| (end - mean) / std);
    let (a, b) = (a.min(b), a.max(b));
    let nearest = a.max(0.0);
    if !(a < b && nearest < 1e100) {
        return out.fill(T::of(mean.clamp(range[0], range[1])));
    }
    let is_narrow = (b - nearest) * (b + nearest) <= 2.0;
    let rate = (a + (a * a + 4.0).sqrt()) / 2.0;
    let (mut proposals, mut trials, mut filled) = ([0.0; TILE], [-1.0; TILE], 0);
    while filled < out.len() {
        match is_narrow {
            true => units(&mut proposals, DType::F64, stream),
            false if a > 0.0 => logarithms(&mut proposals, stream),
            false => normals(&mut proposals, stream),
        }
        if is_narrow || a > 0.0 {
            logarithms(&mut trials, stream);
        }
        for (&x, &trial) in proposals.iter().zip(&trials) {
            let (z, twice_deficit) = match is_narrow {
                true => {
                    let z = a + x * (b - a);
                    (z, (z - nearest) * (z + nearest))
                }
                // rate - a = 1 / rate, which does not cancel.
                false if a > 0.0 => (a - x / rate, (x + 1.0) * (x + 1.0) / (rate * rate)),
                false => (x, 0.0),
            };
            let Some(slot) = out.get_mut(filled) else { break };
            *slot = T::of((mean + std * z).clamp(range[0], range[1]));
            filled += usize::from((a <= z) & (z <= b) & (twice_deficit <= -2.0 * trial));
        }
    }
}

/// Numbers that are uniform in [0, 1).
#[op(factory, random)]
fn rand(
    #[spread] size: &[i64],
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    UNIT.sample("rand", &layout::sizes(size)?, dtype, generator)
}

/// Normal numbers with mean 0 and variance 1.
#[op(factory, random)]
fn randn(
    #[spread] size: &[i64],
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    STANDARD.sample("randn", &layout::sizes(size)?, dtype, generator)
}

/// `rand` with `input`'s shape and dtype.
#[op(factory, random)]
fn rand_like(
    input: &Tensor,
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    UNIT.sample("rand_like", input.shape(), dtype.or(Some(input.dtype())), generator)
}

/// `randn` with `input`'s shape and dtype.
#[op(factory, random)]
fn randn_like(
    input: &Tensor,
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    STANDARD.sample("randn_like", input.shape(), dtype.or(Some(input.dtype())), generator)
}

/// Normal numbers with one mean and standard deviation.
#[op(factory, random)]
fn normal(
    mean: f64,
    std: f64,
    size: &[i64],
    #[keyword] generator: Option<&Generator>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    Law::Normal { mean, std }.sample("normal", &layout::sizes(size)?, dtype, generator)
}

/// Normal numbers, each with its own mean and standard deviation. No gradient flows to those.
#[op("normal", random)]
fn normal_each<'a>(
    mean: Operand<'a>,
    #[or(1.0)] std: Operand<'a>,
    #[keyword] generator: Option<&Generator>,
) -> Result<Tensor> {
    let _untracked = crate::autograd::no_grad();
    let (shape, dtype) =
        (layout::broadcast(mean.shape(), std.shape())?, result_type(&[mean, std])?);
    let is_valid = match std {
        Operand::Tensor(std) => std.values::<f64>()?.iter().all(|&std| std >= 0.0),
        Operand::Scalar(std) => std.to_f64() >= 0.0,
    };
    ensure!(is_valid, "normal: `std` cannot be negative or NaN");
    let noise = STANDARD.sample("normal", &shape, Some(dtype), generator)?;
    noise.mul_(std)?;
    noise.add_(mean)?;
    Ok(noise)
}

/// Fills the tensor with numbers that are uniform in [`from`, `to`).
#[op("Tensor.uniform_", random)]
fn uniform_(
    input: &Tensor,
    #[named("from")]
    #[or(0.0)]
    low: f64,
    #[named("to")]
    #[or(1.0)]
    high: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    Law::Uniform { low, high }.refill("uniform_", input, generator)
}

/// Fills the tensor with normal numbers.
#[op("Tensor.normal_", random)]
fn normal_(
    input: &Tensor,
    #[or(0.0)] mean: f64,
    #[or(1.0)] std: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    Law::Normal { mean, std }.refill("normal_", input, generator)
}

/// Fills the tensor with normal numbers, on condition that they lie from `a` to `b`.
#[op("Tensor.trunc_normal_", random)]
fn trunc_normal_(
    input: &Tensor,
    #[or(0.0)] mean: f64,
    #[or(1.0)] std: f64,
    #[or(-2.0)] a: f64,
    #[or(2.0)] b: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    Law::Truncated { mean, std, low: a, high: b }.refill("trunc_normal_", input, generator)
}

/// Fills the tensor with exponential numbers, whose mean is `1 / lambd`. None is zero.
#[op("Tensor.exponential_", random)]
fn exponential_(
    input: &Tensor,
    #[or(1.0)] lambd: f64,
    #[keyword] generator: Option<&Generator>,
) -> Result<()> {
    Law::Exponential { rate: lambd }.refill("exponential_", input, generator)
}
