//! Gaussian elimination with partial pivoting, on square row-major matrices. Narrow bands are
//! eliminated directly, and matrix products do the rest.

use std::hint::select_unpredictable;
use std::ops::Range;

use tensorwood_base::{Cpu, Result, dispatch};

use super::gemm::{Factor, Matrices, Product, Start};
use crate::{Buffer, Float};

const BAND: usize = 32;
const LANES: usize = 8;

/// Overwrites `a` with `L`, below its diagonal of ones, and `U`. Row `i` was swapped with row
/// `swaps[i]`, in order. A singular matrix leaves a zero on the diagonal.
pub fn factor<T: Factor>(cpu: Cpu, a: &mut [T], swaps: &mut [i64]) -> Result<()> {
    let n = swaps.len();
    let pitch = n.min(BAND).next_multiple_of(LANES);
    let mut band = Buffer::<T>::zeroed(n * pitch)?;
    for first in (0..n).step_by(BAND) {
        let width = BAND.min(n - first);
        let (end, band) = (first + width, &mut band[..(n - first) * pitch]);
        let (rows, swaps) = (&mut a[first * n..], &mut swaps[first..end]);
        for (to, row) in band.chunks_mut(pitch).zip(rows.chunks(n)) {
            to[..width].copy_from_slice(&row[first..end]);
        }
        eliminate(cpu, band, pitch, swaps);
        for (i, swap) in swaps.iter_mut().enumerate() {
            swap_rows(rows, n, i, *swap as usize);
            *swap += first as i64;
        }
        for (from, row) in band.chunks(pitch).zip(rows.chunks_mut(n)) {
            row[first..end].copy_from_slice(&from[..width]);
        }
        if end == n {
            break;
        }

        let (upper, lower) = rows.split_at_mut(width * n);
        Triangle { values: band, strides: [width, 1], size: width, lower: true, unit: true }
            .substitute(cpu, 0..width, &mut upper[end..], [n, n - end]);
        band.iter_mut().for_each(|x| *x = -*x);
        Product {
            shape: &[n - end, n - end],
            depth: width,
            a: Matrices::new(&band[width * width..], &[width, 1]),
            b: Matrices::new(&upper[end..], &[n, 1]),
            start: Start::Output,
        }
        .write(cpu, &mut lower[end..], &[n, 1])?;
    }
    Ok(())
}

/// As [`factor`], for a tall matrix with a column for each of `swaps`, padded to whole vectors.
fn eliminate<T: Factor>(cpu: Cpu, band: &mut [T], pitch: usize, swaps: &mut [i64]) {
    dispatch!(cpu.level(), _simd => for (j, swap) in swaps.iter_mut().enumerate() {
        let mut best = (j, T::ZERO);
        for i in j..band.len() / pitch {
            let size = band[i * pitch + j].abs();
            best = select_unpredictable(size > best.1, (i, size), best);
        }
        *swap = best.0 as i64;
        swap_rows(band, pitch, j, best.0);
        let (top, below) = band[j * pitch..].split_at_mut(pitch);
        if top[j] == T::ZERO {
            continue;
        }
        // With zeros for the columns that are done, whole vectors can be subtracted.
        let mut rest = [T::ZERO; BAND];
        rest[j + 1..pitch].copy_from_slice(&top[j + 1..]);
        for row in below.chunks_exact_mut(pitch) {
            let multiple = row[j] / top[j];
            let vectors = row.as_chunks_mut::<LANES>().0;
            for (at, rest) in rest.as_chunks::<LANES>().0.iter().enumerate() {
                if let Some(vector) = vectors.get_mut(at) {
                    let mut copy = *vector;
                    subtract(&mut copy, multiple, rest);
                    *vector = copy;
                }
            }
            row[j] = multiple;
        }
    });
}

#[inline(always)]
fn subtract<T: Float>(row: &mut [T], multiple: T, other: &[T]) {
    row.iter_mut().zip(other).for_each(|(x, &y)| *x = (-multiple).mul_add(y, *x));
}

#[inline(always)]
fn swap_rows<T>(matrix: &mut [T], width: usize, upper: usize, lower: usize) {
    if upper != lower {
        let (top, bottom) = matrix.split_at_mut(lower * width);
        top[upper * width..][..width].swap_with_slice(&mut bottom[..width]);
    }
}

/// Overwrites `x`, which has a row for each of `swaps`, with the solution of the system that
/// [`factor`] left in `lu`, or of its transpose.
pub fn solve<T: Factor>(
    cpu: Cpu,
    lu: &[T],
    swaps: &[i64],
    transposed: bool,
    x: &mut [T],
) -> Result<()> {
    let (size, width) = (swaps.len(), x.len() / swaps.len());
    let strides = if transposed { [1, size] } else { [size, 1] };
    let swaps = swaps.iter().enumerate();
    if !transposed {
        swaps.clone().for_each(|(i, &swap)| swap_rows(x, width, i, swap as usize));
    }
    Triangle { values: lu, strides, size, lower: true, unit: !transposed }.solve(cpu, x, width)?;
    Triangle { values: lu, strides, size, lower: false, unit: transposed }.solve(cpu, x, width)?;
    if transposed {
        swaps.rev().for_each(|(i, &swap)| swap_rows(x, width, i, swap as usize));
    }
    Ok(())
}

/// The lower or upper half of a matrix, with its own diagonal or a `unit` one.
struct Triangle<'a, T> {
    values: &'a [T],
    strides: [usize; 2],
    size: usize,
    lower: bool,
    unit: bool,
}

impl<T: Factor> Triangle<'_, T> {
    fn solve(&self, cpu: Cpu, x: &mut [T], width: usize) -> Result<()> {
        let (n, bands) = (self.size, self.size.div_ceil(BAND));
        for band in 0..bands {
            let first = BAND * if self.lower { band } else { bands - 1 - band };
            let end = n.min(first + BAND);
            let (above, rest) = x.split_at_mut(first * width);
            let (rows, below) = rest.split_at_mut((end - first) * width);
            let (known, column) = if self.lower { (above, 0) } else { (below, end) };
            if !known.is_empty() {
                // The product can only add, so the rows are negated around it.
                rows.iter_mut().for_each(|x| *x = -*x);
                Product {
                    shape: &[end - first, width],
                    depth: known.len() / width,
                    a: Matrices::new(&self.values[self.at(first, column)..], &self.strides),
                    b: Matrices::new(known, &[width, 1]),
                    start: Start::Output,
                }
                .write(cpu, rows, &[width, 1])?;
                rows.iter_mut().for_each(|x| *x = T::ZERO - *x);
            }
            self.substitute(cpu, first..end, rows, [width, width]);
        }
        Ok(())
    }

    #[inline(always)]
    fn at(&self, row: usize, column: usize) -> usize {
        row * self.strides[0] + column * self.strides[1]
    }

    /// Solves the small triangle at `band` of the diagonal, for `width` columns of rows `pitch` apart.
    fn substitute(&self, cpu: Cpu, band: Range<usize>, x: &mut [T], [pitch, width]: [usize; 2]) {
        let (first, len) = (band.start, band.len());
        dispatch!(cpu.level(), _simd => for step in 0..len {
            let i = if self.lower { step } else { len - 1 - step };
            if width == 1 {
                // Taking each unknown out of the later rows leaves no sum to wait for.
                if !self.unit {
                    x[i * pitch] /= self.values[self.at(first + i, first + i)];
                }
                let known = -x[i * pitch];
                for row in if self.lower { i + 1..len } else { 0..i } {
                    x[row * pitch] = known.mul_add(self.values[self.at(first + row, first + i)], x[row * pitch]);
                }
                continue;
            }
            let (above, rest) = x.split_at_mut(i * pitch);
            let (row, below) = rest.split_at_mut(width);
            for j in if self.lower { 0..i } else { i + 1..len } {
                let known = if j < i { &above[j * pitch..] } else { &below[(j - i) * pitch - width..] };
                subtract(row, self.values[self.at(first + i, first + j)], known);
            }
            if !self.unit {
                let pivot = self.values[self.at(first + i, first + i)];
                row.iter_mut().for_each(|x| *x /= pivot);
            }
        });
    }
}
