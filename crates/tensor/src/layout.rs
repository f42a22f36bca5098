//! Arithmetic on shapes and strides.

use std::cmp::Reverse;
use std::iter::zip;

use smallvec::{SmallVec, smallvec};
use tensorwood_base::{Result, bail, ensure, error};

/// A shape, or strides in elements.
pub type Dims = SmallVec<[usize; 4]>;

/// The most dimensions that a tensor may have.
pub const MAX_DIMS: usize = 64;

/// Where a tensor's elements lie in its storage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub shape: Dims,
    pub strides: Dims,
    pub offset: usize,
}

impl Layout {
    /// The elements from the first to the last, gaps included.
    #[inline]
    pub fn span(&self) -> usize {
        if self.shape.contains(&0) {
            return 0;
        }
        zip(&self.shape, &self.strides).map(|(size, stride)| (size - 1) * stride).sum::<usize>() + 1
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let is_packed = zip(&self.shape, &self.strides).rev().all(|(&size, &stride)| {
            let fits = size == 1 || stride == expected;
            expected *= size;
            fits
        });
        is_packed || self.shape.contains(&0)
    }

    /// Whether each dimension steps over all those with smaller strides, so that no two elements
    /// share a place.
    pub fn is_nested(&self) -> bool {
        let mut reach = 0;
        let is_nested = by_stride(&self.shape, &self.strides).iter().rev().all(|&dim| {
            let clears = self.strides[dim] > reach;
            reach += self.shape[dim].saturating_sub(1) * self.strides[dim];
            clears
        });
        is_nested || self.shape.contains(&0)
    }

    /// The strides that give the same elements, in the same order, the shape `shape`.
    pub fn strides_as(&self, shape: &[usize]) -> Option<Dims> {
        if self.is_contiguous() {
            return Some(contiguous_strides(shape));
        }
        let mut old = zip(&self.shape, &self.strides).rev().filter(|(size, _)| **size != 1);
        let mut strides: Dims = smallvec![0; shape.len()];
        // The next new dimension is cut from a run of `left` elements that lie `stride` apart.
        let (mut left, mut stride) = (1, 1);
        for (&size, slot) in zip(shape, &mut strides).rev() {
            while left % size != 0 {
                let (&old_size, &old_stride) = old.next()?;
                if left == 1 {
                    stride = old_stride;
                } else if old_stride != left * stride {
                    return None;
                }
                left *= old_size;
            }
            *slot = stride;
            (left, stride) = (left / size, stride * size);
        }
        Some(strides)
    }
}

/// The dimensions that are not of size 1, from the largest stride to the smallest.
pub(crate) fn by_stride(shape: &[usize], strides: &[usize]) -> Dims {
    let mut dims: Dims = (0..shape.len()).filter(|&dim| shape[dim] != 1).collect();
    dims.sort_by_key(|&dim| Reverse(strides[dim]));
    dims
}

/// A copy of `dims`. A few are copied in registers, where `from_slice` would call `memcpy`.
#[inline(always)]
pub(crate) fn owned(dims: &[usize]) -> Dims {
    match *dims {
        [a] => Dims::from_buf_and_len([a, 0, 0, 0], 1),
        [a, b] => Dims::from_buf_and_len([a, b, 0, 0], 2),
        [a, b, c] => Dims::from_buf_and_len([a, b, c, 0], 3),
        _ => Dims::from_slice(dims),
    }
}

/// The elements in a shape.
///
/// # Errors
///
/// If it has too many dimensions, or its sizes multiply to more than memory could hold.
#[inline]
pub fn count(shape: &[usize]) -> Result<usize> {
    ensure!(
        shape.len() <= MAX_DIMS,
        "a tensor has at most {MAX_DIMS} dimensions, not {}",
        shape.len()
    );
    // Zeros are skipped, so that no product of sizes overflows even in an empty tensor.
    let product = shape.iter().try_fold(1_usize, |product, &size| product.checked_mul(size.max(1)));
    ensure!(product.is_some_and(|n| n <= isize::MAX as usize / 16), "shape {shape:?} is too large");
    Ok(shape.iter().product())
}

/// A user's sizes as a shape.
///
/// # Errors
///
/// If one is negative, or as [`count`].
#[inline]
pub fn sizes(sizes: &[i64]) -> Result<Dims> {
    ensure!(sizes.iter().all(|&size| size >= 0), "a size cannot be negative, as in {sizes:?}");
    let shape: Dims = sizes.iter().map(|&size| size as usize).collect();
    count(&shape).map(|_| shape)
}

/// The shape that both broadcast to.
///
/// # Errors
///
/// If there is none.
#[inline]
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Dims> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = Dims::from_slice(long);
    for (size, &other) in zip(shape.iter_mut().rev(), short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            bail!(
                "shapes {a:?} and {b:?} do not broadcast: counting from the end, sizes must match \
                 or be 1, unlike {size} and {other}"
            );
        }
    }
    count(&shape).map(|_| shape)
}

/// The position of dimension `dim` among `ndim`, counted from the end if it is negative.
///
/// # Errors
///
/// If there is no such dimension.
#[inline]
pub fn wrap_dim(dim: i64, ndim: usize) -> Result<usize> {
    let n = ndim.max(1) as i64;
    let wrapped = (-n..n).contains(&dim).then(|| if dim < 0 { dim + n } else { dim } as usize);
    wrapped.ok_or_else(
        || error!(Index: "dimension {dim} is out of range; expected one from {} to {}", -n, n - 1),
    )
}

/// The strides of row-major order.
#[inline]
pub fn contiguous_strides(shape: &[usize]) -> Dims {
    let mut strides = Dims::from_slice(shape);
    let mut stride = 1;
    for slot in strides.iter_mut().rev() {
        let size = std::mem::replace(slot, stride);
        stride *= size.max(1);
    }
    strides
}

/// Strides without gaps that order the dimensions of `shape` as `operands` do, the earliest that
/// tells two apart deciding. Each operand has a stride for each dimension, which is 0 if it is
/// broadcast.
pub fn dense_strides_like(shape: &[usize], operands: &[&[usize]]) -> Dims {
    let compare = |a: usize, b: usize| {
        let telling = operands.iter().filter(|strides| strides[a] != 0 && strides[b] != 0);
        telling.map(|strides| strides[a].cmp(&strides[b])).find(|order| order.is_ne())
    };
    // An insertion sort, innermost first, as the comparison is not a total order.
    let mut order: Dims = (0..shape.len()).rev().filter(|&dim| shape[dim] > 1).collect();
    let mut has_moved = false;
    for next in 1..order.len() {
        let mut at = next;
        for inner in (0..next).rev() {
            match compare(order[inner], order[at]) {
                Some(std::cmp::Ordering::Greater) => order.swap(inner, at),
                Some(_) => break,
                None => continue,
            }
            (at, has_moved) = (inner, true);
        }
    }
    let mut strides = contiguous_strides(shape);
    if has_moved {
        let mut stride = 1;
        for dim in order {
            strides[dim] = stride;
            stride *= shape[dim];
        }
    }
    strides
}
