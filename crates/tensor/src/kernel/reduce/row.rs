//! Reducing adjacent elements in vectors, in an order that is the same on every CPU.

use crate::Float;
use crate::kernel::rows::read_ahead;

/// Terms that are joined side by side, in long rows and in short ones.
pub(super) const LANES: usize = 32;
pub(super) const NARROW_LANES: usize = 8;
/// Terms that are joined before their result is widened.
pub(super) const BLOCK: usize = 2048;

/// Joins the terms that `term` makes of equally long rows, in vectors and in a fixed order.
#[inline(always)]
pub(crate) fn fold_lanes<T: Copy, Part: Copy, const N: usize>(
    mut rows: [&[T]; N],
    identity: Part,
    join: impl Fn(Part, Part) -> Part,
    term: impl Fn([T; N]) -> Part,
) -> Part {
    let mut lanes = [identity; NARROW_LANES];
    if rows[0].len() >= LANES {
        let mut wide = [identity; LANES];
        rows = join_chunks(&mut wide, rows, &join, &term);
        let (quarters, _) = wide.as_chunks::<NARROW_LANES>();
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane =
                join(join(quarters[0][i], quarters[1][i]), join(quarters[2][i], quarters[3][i]));
        }
    }
    rows = join_chunks(&mut lanes, rows, &join, &term);
    let mut rest = [identity];
    join_chunks(&mut rest, rows, &join, &term);
    // Without a barrier, the compiler narrows the loops above to suit the last joins.
    let [a, b, c, d, e, f, g, h] = std::hint::black_box(lanes);
    join(join(join(join(a, e), join(c, g)), join(join(b, f), join(d, h))), rest[0])
}

/// Joins as many whole chunks as there are into `lanes`, and returns what is left of the rows.
#[inline(always)]
fn join_chunks<'a, T: Copy, Part: Copy, const N: usize, const WIDTH: usize>(
    lanes: &mut [Part; WIDTH],
    mut rows: [&'a [T]; N],
    join: &impl Fn(Part, Part) -> Part,
    term: &impl Fn([T; N]) -> Part,
) -> [&'a [T]; N] {
    let count = rows[0].len() / WIDTH;
    let mut chunks: [&[[T; WIDTH]]; N] = [&[]; N];
    for (chunks, row) in chunks.iter_mut().zip(&mut rows) {
        (*chunks, *row) = (&row.as_chunks().0[..count], &row[count * WIDTH..]);
    }

    for index in 0..count {
        if WIDTH == LANES {
            chunks.iter().for_each(|row| read_ahead(row.as_flattened(), index * WIDTH, WIDTH));
        }
        for (i, lane) in lanes.iter_mut().enumerate() {
            *lane = join(*lane, term(std::array::from_fn(|row| chunks[row][index][i])));
        }
    }
    rows
}

/// The sum of the terms that `term` makes of equally long rows, accurate for any length.
#[inline(always)]
pub(crate) fn sum_rows<T: Float, const N: usize>(
    rows: [&[T]; N],
    term: impl Fn([T; N]) -> T + Copy,
) -> f64 {
    let (len, mut total) = (rows[0].len(), 0.0);
    for start in (0..len).step_by(BLOCK) {
        let mut blocks = rows;
        blocks.iter_mut().for_each(|row| *row = &row[start..len.min(start + BLOCK)]);
        total += fold_lanes(blocks, T::ZERO, |a, b| a + b, term).to_f64();
    }
    total
}
