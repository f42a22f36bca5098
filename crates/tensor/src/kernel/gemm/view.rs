//! Unchecked matrices, for the kernels' use.

#![expect(unsafe_code, reason = "a bounds check would cost as much as the arithmetic")]

use fearless_simd::{Simd, SimdBase};
pub(super) use tensorwood_base::simd::prefetch_address as prefetch;

/// The address of a matrix, and the elements from one row, and from one column, to the next.
pub(super) struct View<T> {
    pub first: *mut T,
    pub down: usize,
    pub across: usize,
}

impl<T> Clone for View<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<T> {}

// SAFETY: a view is only an address. Whoever reads or writes through it vouches for the access.
unsafe impl<T: Sync> Sync for View<T> {}

impl<T> View<T> {
    #[inline(always)]
    pub fn new(first: *mut T, [down, across]: [usize; 2]) -> Self {
        Self { first, down, across }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_add(row * self.down + column * self.across)
    }

    /// The matrix whose corner is at the given place.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..self }
    }

    #[inline(always)]
    pub fn skip(self, elements: usize) -> Self {
        Self { first: self.first.wrapping_add(elements), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self::new(self.first, [self.across, self.down])
    }
}

/// `out = start + a @ b`, where `a` is `m` by `k` and `b` is `k` by `n`.
///
/// A block is *valid* if all those elements may be read, and those of `out` written by this thread
/// alone. `start` may be `out` itself. The methods give valid parts of a valid block.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: View<T>,
    pub b: View<T>,
    pub start: Option<View<T>>,
    pub out: View<T>,
}

impl<T> Block<T> {
    /// Up to `most` rows, from `first` on.
    #[inline(always)]
    pub fn rows(self, first: usize, most: usize) -> Self {
        let (a, out) = (self.a.from(first, 0), self.out.from(first, 0));
        let start = self.start.map(|start| start.from(first, 0));
        Self { m: most.min(self.m - first), a, start, out, ..self }
    }

    /// Up to `most` columns, from `first` on.
    #[inline(always)]
    pub fn columns(self, first: usize, most: usize) -> Self {
        let (b, out) = (self.b.from(0, first), self.out.from(0, first));
        let start = self.start.map(|start| start.from(0, first));
        Self { n: most.min(self.n - first), b, start, out, ..self }
    }

    /// Up to `most` terms of each sum, from `first` on, continuing from the terms before.
    #[inline(always)]
    pub fn depths(self, first: usize, most: usize) -> Self {
        let (a, b) = (self.a.from(0, first), self.b.from(first, 0));
        let start = if first == 0 { self.start } else { Some(self.out) };
        Self { k: most.min(self.k - first), a, b, start, ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self {
            m: self.n,
            n: self.m,
            k: self.k,
            a: self.b.transposed(),
            b: self.a.transposed(),
            start: self.start.map(View::transposed),
            out: self.out.transposed(),
        }
    }
}

/// # Safety
///
/// A vector's worth of elements must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise; the array is aligned as its elements are.
    V::load_array_ref(simd, unsafe { &*from.cast() })
}

/// # Safety
///
/// A vector's worth of elements must be writable at `to`.
#[inline(always)]
pub(super) unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: as for `load`.
    vector.store_array(unsafe { &mut *to.cast() });
}

/// `0, step, 2 * step..` below `end`, without the division that `step_by` starts with.
#[inline(always)]
pub(super) fn steps(end: usize, step: usize) -> impl Iterator<Item = usize> {
    (0..).map(move |i| i * step).take_while(move |&at| at < end)
}
