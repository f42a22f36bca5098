//! One pass over a parameter, its gradient and its state.

use std::array;

use tensorwood_base::{Result, dispatch, ensure};

use crate::{DType, Float, Tensor, kernel};

/// The elements in one thread's turn.
const PIECE: usize = 1 << 13;

/// Replaces the elements of `targets` with `update(elements, gradient)`. The parameter comes first.
///
/// `update` must be `#[inline(always)]`, to be vectorised.
pub fn sweep<T: Float, const N: usize>(
    targets: [&Tensor; N],
    grad: &Tensor,
    update: impl Fn([T; N], T) -> [T; N] + Sync + Copy,
) -> Result<()> {
    if let Some(copies) = dense_copies(&targets, grad, T::DTYPE)? {
        sweep(array::from_fn(|i| &copies[i]), grad, update)?;
        let mut changed =
            targets.into_iter().zip(&copies).filter(|(target, copy)| !target.is(copy));
        return changed.try_for_each(|(target, copy)| target.copy_(copy));
    }
    let grad = grad.to(T::DTYPE)?.contiguous()?;
    let grad = targets.iter().try_fold(grad, |grad, target| grad.apart_from(target))?;
    let mut targets = Tensor::write_all::<T, N>(targets, &[&grad])?;
    let grad = grad.read::<T>();
    let mut columns = targets.each_mut().map(|target| target.chunks_mut(PIECE));
    let pieces = grad.chunks(PIECE).map(move |grad| {
        (columns.each_mut().map(|column| column.next().unwrap_or_default()), grad)
    });
    let cpu = kernel::cpu(grad.len() * N / 6)?;
    cpu.for_each(pieces, |(targets, grad)| {
        dispatch!(cpu.level(), _simd => update_piece(targets, grad, update));
    })
}

#[inline(always)]
fn update_piece<T: Float, const N: usize>(
    mut targets: [&mut [T]; N],
    grad: &[T],
    update: impl Fn([T; N], T) -> [T; N],
) {
    for target in &mut targets {
        *target = &mut std::mem::take(target)[..grad.len()];
    }
    for i in 0..grad.len() {
        let mut values = [T::ZERO; N];
        for k in 0..N {
            values[k] = targets[k][i];
        }
        let values = update(values, grad[i]);
        for k in 0..N {
            targets[k][i] = values[k];
        }
    }
}

/// Contiguous stand-ins of type `dtype`, unless `targets` all are so already.
fn dense_copies(targets: &[&Tensor], grad: &Tensor, dtype: DType) -> Result<Option<Vec<Tensor>>> {
    let shape = targets[0].shape();
    targets[0].require_float("an optimiser")?;
    for other in targets[1..].iter().chain([&grad]) {
        ensure!(
            other.shape() == shape,
            "a parameter has shape {shape:?}, but its gradient or its optimiser's state has {:?}; \
             was the state saved for another model?",
            other.shape()
        );
    }
    if targets.iter().all(|target| target.dtype() == dtype && target.is_contiguous()) {
        return Ok(None);
    }
    targets.iter().map(|target| target.to(dtype)?.contiguous()).collect::<Result<_>>().map(Some)
}
