//! Dropout. The mask is never stored: the backward pass makes it again from the key.

use tensorwood_base::{Result, dispatch, ensure};

use super::bits::{TILE, draw_key, fill_pieces};
use crate::ops::NOTHING;
use crate::{Buffer, Dims, Float, Tensor, op, with_float};

/// Which positions, in row-major order, are dropped.
#[derive(Clone, Copy)]
struct Mask {
    key: u64,
    p: f64,
}

impl Mask {
    /// A fresh mask, unless nothing is to be dropped.
    fn draw(op: &str, input: &Tensor, p: f64, training: bool) -> Result<Option<Self>> {
        ensure!((0.0..=1.0).contains(&p), "{op}: `p` must be from 0 to 1, not {p}");
        if !training || p == 0.0 {
            return Ok(None);
        }
        input.require_float(op)?;
        Ok(Some(Self { key: draw_key(None), p }))
    }

    /// The map is linear and diagonal, so it is its own derivative.
    fn apply(self, input: &Tensor) -> Result<Tensor> {
        let out = with_float!(input.dtype(), T => {
            let mut out = Buffer::<T>::new(input.numel())?;
            self.multiply(&mut out, Some(&input.values::<T>()?))?;
            out.into_tensor(input.shape()).to(input.dtype())?
        });
        out.record("DropoutBackward", [input], NOTHING, move |pass| {
            let grad = pass.take_grad();
            let is_reusable = grad.is_exclusive() && grad.is_contiguous();
            if is_reusable && grad.dtype() == grad.dtype().working() {
                with_float!(grad.dtype(), T => self.multiply(&mut grad.write::<T>(&[])?, None))?;
                return pass.give(0, |_| Ok(grad));
            }
            pass.give(0, |_| self.apply(&grad))
        })?;
        Ok(out)
    }

    /// Sets `out` to the mask times `source`, or times itself.
    fn multiply<T: Float>(self, out: &mut [T], source: Option<&[T]>) -> Result<()> {
        let scale = T::of(if self.p < 1.0 { 1.0 / (1.0 - self.p) } else { 0.0 });
        let odds = (self.p * (1u64 << 32) as f64) as u64;
        fill_pieces(out, self.key, out.len() / 3, |start, piece, stream| {
            let level = stream.level;
            for (i, out) in piece.chunks_mut(2 * TILE).enumerate() {
                let start = start + i * 2 * TILE;
                // An element gets 16 bits. Dithering the threshold keeps its chance at `p` anyway.
                let dither = (self.key ^ start as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
                let threshold = ((odds + dither) >> 16) as i32;
                let (draws, source) =
                    (bytemuck::cast_slice(stream.tile()), source.map(|all| &all[start..]));
                dispatch!(level, _simd => multiply_tile(out, source, draws, threshold, scale));
            }
        })
    }
}

#[inline(always)]
fn multiply_tile<T: Float>(
    out: &mut [T],
    source: Option<&[T]>,
    draws: &[u16],
    threshold: i32,
    scale: T,
) {
    let factors =
        draws.iter().map(move |&bits| if i32::from(bits) < threshold { T::ZERO } else { scale });
    let pairs = out.iter_mut().zip(factors);
    if let Some(source) = source {
        for ((out, factor), &x) in pairs.zip(source) {
            *out = x * factor;
        }
    } else {
        for (out, factor) in pairs {
            *out *= factor;
        }
    }
}

/// Runs `drop` if there is anything to drop, and writes its result to `input` if `inplace`.
fn dropping(
    op: &str,
    input: &Tensor,
    (p, training, inplace): (f64, bool, bool),
    drop: impl FnOnce(Mask) -> Result<Tensor>,
) -> Result<Tensor> {
    match Mask::draw(op, input, p, training)? {
        Some(mask) if inplace => input.copy_(&drop(mask)?)?,
        Some(mask) => return drop(mask),
        None => {}
    }
    Ok(input.clone())
}

/// Drops all of the last `inner` dimensions at once.
fn drop_channels(mask: Mask, input: &Tensor, inner: usize) -> Result<Tensor> {
    let mut shape = Dims::from_slice(input.shape());
    shape[input.ndim() - inner..].fill(1);
    input.mul(&mask.apply(&Tensor::filled(&shape, 1.0, input.dtype())?)?)
}

/// Zeroes each element with probability `p`, and divides the rest by `1 - p`, if `train`.
#[op(random, view)]
fn dropout(input: &Tensor, p: f64, train: bool) -> Result<Tensor> {
    input.dropout_with(p, train, false)
}

/// Zeroes each element with probability `p`, and divides the rest by `1 - p`, if `training`.
#[op("nn.functional.dropout", random, view, mutates)]
fn dropout_with(
    input: &Tensor,
    #[or(0.5)] p: f64,
    #[or(true)] training: bool,
    #[or(false)] inplace: bool,
) -> Result<Tensor> {
    dropping("dropout", input, (p, training, inplace), |mask| mask.apply(input))
}

/// Dropout of whole channels of `([batch,] channels, length)`.
#[op("nn.functional.dropout1d", random, view, mutates)]
fn dropout1d(
    input: &Tensor,
    #[or(0.5)] p: f64,
    #[or(true)] training: bool,
    #[or(false)] inplace: bool,
) -> Result<Tensor> {
    let shape = input.shape();
    ensure!(matches!(shape.len(), 2 | 3), "dropout1d needs 2 or 3 dimensions, not shape {shape:?}");
    dropping("dropout1d", input, (p, training, inplace), |mask| drop_channels(mask, input, 1))
}

/// Dropout of whole channels of `(batch, channels, ...)`.
#[op("nn.functional.dropout2d", random, view, mutates)]
fn dropout2d(
    input: &Tensor,
    #[or(0.5)] p: f64,
    #[or(true)] training: bool,
    #[or(false)] inplace: bool,
) -> Result<Tensor> {
    let shape = input.shape();
    ensure!(shape.len() >= 2, "dropout2d needs a batch and channels, not shape {shape:?}");
    let inner = shape.len() - 2;
    dropping("dropout2d", input, (p, training, inplace), |mask| drop_channels(mask, input, inner))
}

/// Sets elements to SELU's lower limit with probability `p`, and restores the mean and variance.
#[op("nn.functional.alpha_dropout", random, view, mutates)]
fn alpha_dropout(
    input: &Tensor,
    #[or(0.5)] p: f64,
    #[or(false)] training: bool,
    #[or(false)] inplace: bool,
) -> Result<Tensor> {
    const DEPTH: f64 = 1.758_099_340_847_376_6;
    dropping("alpha_dropout", input, (p, training, inplace), |mask| {
        let scale = ((1.0 - p) / (1.0 + p * DEPTH * DEPTH)).sqrt();
        mask.apply(&input.add(DEPTH)?)?.sub(DEPTH)?.mul(scale)
    })
}
