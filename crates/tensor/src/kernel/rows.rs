//! Several slices that one loop reads side by side.

#![expect(unsafe_code, reason = "a loop with a bounds check left in it ends in a long scalar tail")]

use tensorwood_base::simd::prefetch;

/// Slices of one length. The compiler sees that a loop up to that length needs no checks, which it
/// does not for an array of slices.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a, T, const N: usize> {
    rows: [&'a [T]; N],
    len: usize,
}

impl<'a, T: Copy, const N: usize> Rows<'a, T, N> {
    /// The `len` elements from `start` on of each slice.
    #[inline(always)]
    pub fn new(mut rows: [&'a [T]; N], start: usize, len: usize) -> Self {
        for row in &mut rows {
            *row = &row[start..][..len];
        }
        Self { rows, len }
    }

    /// Each slice's element at `index`.
    #[inline(always)]
    pub fn at(self, index: usize) -> [T; N] {
        assert!(index < self.len);
        std::array::from_fn(
            // SAFETY: every row has `len` elements.
            #[inline(always)]
            |row| unsafe { *self.rows[row].get_unchecked(index) },
        )
    }
}

/// Asks for the memory that a pass will reach a page after these `len` elements from `start`. The
/// hardware's own guess stops at the end of each page, and is lost among short rows.
#[inline(always)]
pub(crate) fn read_ahead<T>(values: &[T], start: usize, len: usize) {
    let (page, line) = (4096 / size_of::<T>(), 64 / size_of::<T>());
    for index in 0..len.div_ceil(line) {
        prefetch(values, start + page + index * line);
    }
}

/// [`read_ahead`] of a row that is not read in order, if the rows that follow it are within reach.
#[inline(always)]
pub(crate) fn read_ahead_if_short<T>(row: &[T]) {
    if size_of_val(row) <= 4096 {
        read_ahead(row, 0, row.len());
    }
}
