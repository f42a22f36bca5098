//! Loops over memory, which know nothing of autograd.

pub mod attend;
pub mod channels;
pub mod convolve;
mod copy;
pub mod depthwise;
pub mod gemm;
mod halves;
pub mod lines;
pub mod lu;
pub mod pack;
pub mod reduce;
pub mod row_norm;
pub mod rows;
pub mod scan;
pub mod softmax;
pub mod window;

pub mod positions;
pub mod put;
pub mod selection;
pub mod sort;
pub mod take;
mod walk;

pub use copy::{cast_piece, copied, copy, fill, packed};
use tensorwood_base::{Cpu, Result};
pub use walk::Walk;

/// The threads for a job that would take one core about `nanoseconds`. Operations come in quick
/// succession, so workers are taken to be awake.
#[inline]
pub fn cpu(nanoseconds: usize) -> Result<Cpu> {
    Ok(Cpu::new(0)?.for_many_jobs().for_work(nanoseconds))
}

/// The elements before, along and after dimension `dim`. A shape without any has one of each.
#[inline]
pub fn lanes(shape: &[usize], dim: usize) -> (usize, usize, usize) {
    let Some(&len) = shape.get(dim) else { return (1, 1, 1) };
    (shape[..dim].iter().product(), len, shape[dim + 1..].iter().product())
}

/// Cuts `len` items from the start of `slice`.
#[inline]
pub fn carve<'a, T>(slice: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    slice.split_off_mut(..len).expect("the shares add up to the whole")
}
