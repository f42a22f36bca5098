//! Copying a small matrix into the layout that a vector loop wants.

#![expect(unsafe_code, reason = "a bounds check for each element would cost more than its copy")]

use bytemuck::Pod;
use fearless_simd::{SimdBase, u32x4, u64x4};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

/// A number of elements at equal distances.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub len: usize,
    pub step: usize,
}

impl Axis {
    pub const SINGLE: Self = Self { len: 1, step: 1 };

    /// As many elements, at another distance.
    pub fn by(self, step: usize) -> Self {
        Self { step, ..self }
    }
}

/// Copies a matrix that starts at `source[0]`, and is not empty, to rows `pitch` apart in `target`.
pub(crate) fn pack<T: Pod>(
    level: Level,
    source: &[T],
    rows: Axis,
    columns: Axis,
    target: &mut [T],
    pitch: usize,
) {
    use bytemuck::{cast_slice, cast_slice_mut};

    if rows.step == 1 && columns.step != 1 && rows.len.min(columns.len) > 1 {
        let done = match size_of::<T>() {
            4 => dispatch!(level, simd => {
                transpose::<_, u32x4<_>>(simd, cast_slice(source), rows.len, columns, cast_slice_mut(target), pitch)
            }),
            8 => dispatch!(level, simd => {
                transpose::<_, u64x4<_>>(simd, cast_slice(source), rows.len, columns, cast_slice_mut(target), pitch)
            }),
            _ => false,
        };
        if done {
            return;
        }
    }
    for row in 0..rows.len {
        let source = &source[row * rows.step..][..=(columns.len - 1) * columns.step];
        let target = &mut target[row * pitch..][..columns.len];
        match columns.step {
            0 => target.fill(source[0]),
            1 => target.copy_from_slice(source),
            2 => dispatch!(level, _simd => gather(source, 2, target)),
            step => gather(source, step, target),
        }
    }
}

#[inline(always)]
fn gather<T: Copy>(source: &[T], step: usize, target: &mut [T]) {
    assert!((target.len() - 1) * step < source.len());
    for (index, target) in target.iter_mut().enumerate() {
        // SAFETY: the assertion covers the last index.
        *target = unsafe { *source.get_unchecked(index * step) };
    }
}

/// Packs a matrix whose rows are adjacent, and says whether its shape allowed that.
#[inline(always)]
fn transpose<S: fearless_simd::Simd, V: SimdBase<S>>(
    simd: S,
    source: &[V::Element],
    rows: usize,
    columns: Axis,
    target: &mut [V::Element],
    pitch: usize,
) -> bool {
    match (rows, columns.len) {
        (4.., 4..) => transpose_blocks::<S, V>(simd, source, rows, columns, target, pitch),
        (2, _) if columns.step == 2 => unzip::<_, 2>(source, columns.len, target, pitch),
        (3, _) if columns.step == 3 => unzip::<_, 3>(source, columns.len, target, pitch),
        (_, 2) if pitch == 2 => zip::<_, 2>(source, rows, columns.step, target),
        (_, 3) if pitch == 3 => zip::<_, 3>(source, rows, columns.step, target),
        _ => return false,
    }
    true
}

/// Transposes four by four. The last blocks overlap their neighbours, so none is ragged.
#[inline(always)]
fn transpose_blocks<S: fearless_simd::Simd, V: SimdBase<S>>(
    simd: S,
    source: &[V::Element],
    rows: usize,
    columns: Axis,
    target: &mut [V::Element],
    pitch: usize,
) {
    assert!(V::LEN == 4 && rows >= 4 && columns.len >= 4);
    assert!((columns.len - 1) * columns.step + rows <= source.len());
    assert!((rows - 1) * pitch + columns.len <= target.len());
    // The inner loop takes the longer side, as (length, step in the source, step in the target).
    let (down, across) = ((rows, 1, pitch), (columns.len, columns.step, 1));
    let (outer, inner) = if rows > columns.len { (across, down) } else { (down, across) };
    for i in (0..outer.0.div_ceil(4)).map(|block| (4 * block).min(outer.0 - 4)) {
        let ragged = !inner.0.is_multiple_of(4);
        for (j, blocks) in [(0, inner.0 / 4), (inner.0 - 4, usize::from(ragged))] {
            let (mut from, mut to) = (i * outer.1 + j * inner.1, i * outer.2 + j * inner.2);
            for _ in 0..blocks {
                let mut block = [V::splat(simd, Default::default()); 4];
                for (k, vector) in block.iter_mut().enumerate() {
                    let start = from + k * columns.step;
                    // SAFETY: the block lies inside the matrix, whose last element was checked.
                    *vector =
                        V::from_slice(simd, unsafe { source.get_unchecked(start..start + 4) });
                }
                let [a, b, c, d] = block;
                let ((ac_low, ac_high), (bd_low, bd_high)) = (a.interleave(c), b.interleave(d));
                let ((a, b), (c, d)) = (ac_low.interleave(bd_low), ac_high.interleave(bd_high));
                for (k, vector) in [a, b, c, d].into_iter().enumerate() {
                    let start = to + k * pitch;
                    // SAFETY: as for the source.
                    vector.store_slice(unsafe { target.get_unchecked_mut(start..start + 4) });
                }
                (from, to) = (from + 4 * inner.1, to + 4 * inner.2);
            }
        }
    }
}

#[inline(always)]
fn unzip<T: Copy, const N: usize>(source: &[T], len: usize, target: &mut [T], pitch: usize) {
    assert!((N - 1) * pitch + len <= target.len());
    for (column, values) in source.as_chunks::<N>().0[..len].iter().enumerate() {
        for (row, &value) in values.iter().enumerate() {
            // SAFETY: the assertion covers the last row and column.
            unsafe { *target.get_unchecked_mut(row * pitch + column) = value };
        }
    }
}

#[inline(always)]
fn zip<T: Copy, const N: usize>(source: &[T], len: usize, step: usize, target: &mut [T]) {
    assert!((N - 1) * step + len <= source.len());
    for (row, values) in target.as_chunks_mut::<N>().0[..len].iter_mut().enumerate() {
        for (column, value) in values.iter_mut().enumerate() {
            // SAFETY: the assertion covers the last row and column.
            *value = unsafe { *source.get_unchecked(column * step + row) };
        }
    }
}
