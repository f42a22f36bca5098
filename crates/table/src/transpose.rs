//! Turning rows of floats into columns of `f32`.
#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "the AVX2 kernel checks its bounds once, outside its loops")
)]

use tensorwood_base::simd::Level;

/// A block's rows fill one cache line of each output column.
#[cfg(target_arch = "x86_64")]
const BLOCK_ROWS: usize = 16;
const BLOCK_COLUMNS: usize = 4;

pub(crate) trait Float: bytemuck::Pod {
    fn narrow(self) -> f32;
}

impl Float for f32 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self
    }
}

impl Float for f64 {
    #[inline(always)]
    fn narrow(self) -> f32 {
        self as f32
    }
}

/// Whether [`transpose`] beats reading each column on its own.
#[inline]
pub(crate) fn pays([rows, columns]: [usize; 2]) -> bool {
    rows > 0 && columns >= BLOCK_COLUMNS
}

/// Reads a matrix of this `shape` whose rows start `pitch` values apart, and writes its columns
/// `stride` apart.
///
/// # Panics
///
/// If `source` or `out` is too short.
pub fn transpose_singles(
    level: Level,
    (source, pitch): (&[f32], usize),
    shape: [usize; 2],
    (out, stride): (&mut [f32], usize),
) {
    let (bytes, pitch) = (bytemuck::cast_slice(source), pitch.saturating_mul(size_of::<f32>()));
    transpose::<f32>(level, bytes, pitch, shape, out, stride);
}

/// Reads rows of adjacent `T`s that start `pitch` bytes apart in `source`, and writes column `k`
/// at `out[k * stride]`.
///
/// # Panics
///
/// If `source` or `out` is too short.
pub(crate) fn transpose<T: Float>(
    level: Level,
    source: &[u8],
    pitch: usize,
    [rows, columns]: [usize; 2],
    out: &mut [f32],
    stride: usize,
) {
    if rows == 0 || columns == 0 {
        return;
    }
    let end =
        |count: usize, step: usize, last| (count - 1).saturating_mul(step).saturating_add(last);
    let source = &source[..end(rows, pitch, columns.saturating_mul(size_of::<T>()))];
    let out = &mut out[..end(columns, stride, rows)];
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) | Level::Avx2(_) if rows >= BLOCK_ROWS && columns >= BLOCK_COLUMNS => {
            // SAFETY: either level proves AVX2, the guard that there is a whole block, and the
            // slicing above that both buffers hold the whole shape.
            unsafe { avx2::transpose::<T>(source, pitch, [rows, columns], out, stride) }
        }
        _ => portable::<T>(source, pitch, [rows, columns], out, stride),
    }
}

fn portable<T: Float>(
    source: &[u8],
    pitch: usize,
    [rows, columns]: [usize; 2],
    out: &mut [f32],
    stride: usize,
) {
    let line = |row: usize| &source[row * pitch..][..columns * size_of::<T>()];
    let value = |line: &[u8], column: usize| {
        bytemuck::pod_read_unaligned::<T>(&line[column * size_of::<T>()..][..size_of::<T>()])
            .narrow()
    };
    let blocked = rows - rows % 4;
    for row in (0..blocked).step_by(4) {
        let lines = [0, 1, 2, 3].map(|i| line(row + i));
        for column in 0..columns {
            let values = lines.map(|line| value(line, column));
            out[column * stride + row..][..4].copy_from_slice(&values);
        }
    }
    for row in blocked..rows {
        let line = line(row);
        (0..columns).for_each(|column| out[column * stride + row] = value(line, column));
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::{BLOCK_COLUMNS, BLOCK_ROWS, Float};

    /// # Safety
    ///
    /// `source` and `out` must hold the whole shape, which must be at least one block each way.
    #[target_feature(enable = "avx2")]
    pub unsafe fn transpose<T: Float>(
        source: &[u8],
        pitch: usize,
        [rows, columns]: [usize; 2],
        out: &mut [f32],
        stride: usize,
    ) {
        // A ragged edge is covered by a last block that overlaps the one before it.
        for row in (0..rows).step_by(BLOCK_ROWS).map(|row| row.min(rows - BLOCK_ROWS)) {
            for block in 0..columns.div_ceil(BLOCK_COLUMNS) {
                let column = (block * BLOCK_COLUMNS).min(columns - BLOCK_COLUMNS);
                // SAFETY: the block at (`row`, `column`) lies within the shape.
                unsafe {
                    let from = source.as_ptr().add(row * pitch + column * size_of::<T>());
                    let to = out.as_mut_ptr().add(column * stride + row);
                    let upper = eight_by_four::<T>(from, pitch);
                    let lower = eight_by_four::<T>(from.add(8 * pitch), pitch);
                    for k in 0..BLOCK_COLUMNS {
                        _mm256_storeu_ps(to.add(k * stride), upper[k]);
                        _mm256_storeu_ps(to.add(k * stride + 8), lower[k]);
                    }
                }
            }
        }
    }

    /// Loading rows `i` and `i + 4` into one vector's halves leaves no shuffle to cross lanes.
    ///
    /// # Safety
    ///
    /// Eight rows of four `T`s, `pitch` bytes apart, must be readable at `from`.
    #[inline]
    #[target_feature(enable = "avx2")]
    unsafe fn eight_by_four<T: Float>(from: *const u8, pitch: usize) -> [__m256; 4] {
        // SAFETY: only rows 0 to 7 are asked for, and each load takes four unaligned `T`s.
        let row = |i: usize| unsafe {
            match size_of::<T>() {
                4 => _mm_loadu_ps(from.add(i * pitch).cast()),
                _ => _mm256_cvtpd_ps(_mm256_loadu_pd(from.add(i * pitch).cast())),
            }
        };
        let pair = |i: usize| _mm256_set_m128(row(i + 4), row(i));
        let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
        let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        [
            _mm256_shuffle_ps::<0b01_00_01_00>(ab_low, cd_low),
            _mm256_shuffle_ps::<0b11_10_11_10>(ab_low, cd_low),
            _mm256_shuffle_ps::<0b01_00_01_00>(ab_high, cd_high),
            _mm256_shuffle_ps::<0b11_10_11_10>(ab_high, cd_high),
        ]
    }
}
