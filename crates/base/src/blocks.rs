//! Dividing a range.

use std::ops::Range;

/// Cuts `range` into pieces of at most `size`.
#[inline]
pub fn blocks(range: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    range.clone().step_by(size).map(move |start| start..range.end.min(start + size))
}
