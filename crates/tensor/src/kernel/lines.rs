//! Running a kernel that turns whole lines along one dimension into lines of the same length.
//!
//! Long lines of adjacent elements are given to it as they lie. Others are packed side by side
//! into a panel, so that each lane of a vector works on a line of its own however short that is.

#![expect(unsafe_code, reason = "threads write bands of columns, which are not slices")]

use std::marker::PhantomData;
use std::ptr::NonNull;

use smallvec::SmallVec;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch};

use super::pack::{Axis, pack};
use crate::{Buffer, Element, Tensor, kernel};

/// The most lines in a panel.
pub(crate) const WIDTH: usize = 256;
/// Elements in a panel, unless its lines are very long, and in one thread's piece of work.
const PANEL: usize = 2048;
const PIECE: usize = 1 << 14;
/// Fewer columns than this are not worth copying row by row.
pub(super) const NARROW: usize = 8;

/// A function of `N` lines. Its methods must be `#[inline(always)]`.
pub(crate) trait LineKernel<T, const N: usize>: Sync {
    /// The shortest adjacent lines that are faster one by one than in a panel.
    const LONG: usize;
    /// The time for an element on one core.
    const PICOSECONDS: usize;

    fn line(&self, inputs: [&[T]; N], out: &mut [T]);

    /// Replaces the first panel by the result. Each column is a line, and there are `width`.
    fn panel(&self, panels: [&mut [T]; N], width: usize);
}

/// Maps the lines along `dim` of inputs that share a shape, to an untracked, contiguous tensor.
pub(crate) fn map_lines<T: Element, K: LineKernel<T, N>, const N: usize>(
    kernel: &K,
    inputs: [&Tensor; N],
    dim: usize,
) -> Result<Tensor> {
    let shape = inputs[0].shape();
    let lanes = kernel::lanes(shape, dim);
    if (2..NARROW).contains(&lanes.2) {
        let swapped = inputs.iter().map(|input| input.detach().transpose(dim as i64, -1));
        let swapped = swapped.collect::<Result<Vec<_>>>()?;
        let out = map_lines(kernel, std::array::from_fn(|i| &swapped[i]), shape.len() - 1)?;
        return out.transpose(dim as i64, -1)?.contiguous();
    }
    let mut values = SmallVec::<[_; N]>::new();
    for input in inputs {
        values.push(input.values::<T>()?);
    }
    Ok(map_slices(kernel, std::array::from_fn(|i| &*values[i]), lanes)?.into_tensor(shape))
}

/// Maps the lines along the middle dimension of contiguous inputs of shape `(outer, len, inner)`.
fn map_slices<T: Element, K: LineKernel<T, N>, const N: usize>(
    kernel: &K,
    inputs: [&[T]; N],
    (outer, len, inner): (usize, usize, usize),
) -> Result<Buffer<T>> {
    let mut out = Buffer::new(inputs[0].len())?;
    if out.is_empty() {
        return Ok(out);
    }
    let cpu = kernel::cpu(out.len() / 1000 * K::PICOSECONDS)?;
    let level = cpu.level();
    if inner == 1 && (len >= K::LONG || outer < 4) {
        let size = len * (PIECE / len).max(1);
        cpu.for_each(out.chunks_mut(size).enumerate(), |(piece, out)| {
            dispatch!(level, _simd => {
                for (line, out) in out.chunks_exact_mut(len).enumerate() {
                    kernel.line(inputs.map(|input| &input[piece * size + line * len..][..len]), out);
                }
            });
        })?;
        return Ok(out);
    }

    // A panel holds a band of the columns of one matrix, or all the columns of several.
    let width = (PANEL / len).next_multiple_of(32).clamp(32, WIDTH);
    let width = if inner > width { width.max(64) } else { width };
    let (columns, matrices) = (inner.min(width), (width / inner).clamp(1, outer));
    let size = len * columns * matrices;
    let panels = (PIECE / size).max(1);
    let (group, span) =
        if inner > width { (1, columns * panels) } else { (matrices * panels, inner) };
    let mut scratch = Buffer::new(cpu.threads().min(out.len() / size) * N * size)?;
    let mut scratch: SmallVec<[_; 4]> = scratch.chunks_mut(N * size).collect();
    let pieces = out.chunks_mut(group * len * inner).enumerate().flat_map(|(index, out)| {
        Band::split(out, inner, span).map(move |band| (index * group * len * inner, band))
    });
    cpu.for_each_with(&mut scratch, pieces, |scratch, (start, mut band)| {
        let count = band.rows / len;
        for matrix in (0..count).step_by(matrices) {
            for column in (0..band.width).step_by(columns) {
                let layout = Panel {
                    level,
                    len,
                    inner,
                    matrices: matrices.min(count - matrix),
                    columns: columns.min(band.width - column),
                };
                let start = start + matrix * len * inner + band.first + column;
                let mut rest = scratch.chunks_exact_mut(len * layout.width());
                let panels = inputs.map(|input| {
                    let panel = rest.next().expect("there is a panel for each input");
                    layout.load(&input[start..], panel);
                    panel
                });
                dispatch!(level, _simd => kernel.panel(panels, layout.width()));
                layout.store(scratch, &mut band, matrix * len, column);
            }
        }
    })?;
    Ok(out)
}

/// Where a panel's lines lie: in `columns` columns of each of several `len` by `inner` matrices.
struct Panel {
    level: Level,
    len: usize,
    inner: usize,
    matrices: usize,
    columns: usize,
}

impl Panel {
    fn width(&self) -> usize {
        self.matrices * self.columns
    }

    fn load<T: Element>(&self, source: &[T], panel: &mut [T]) {
        let Self { level, len, inner, matrices, columns } = *self;
        let rows = Axis { len, step: inner };
        if inner == 1 {
            return pack(level, source, rows, Axis { len: matrices, step: len }, panel, matrices);
        }
        for matrix in 0..matrices {
            let (source, panel) = (&source[matrix * len * inner..], &mut panel[matrix * columns..]);
            pack(level, source, rows, Axis { len: columns, step: 1 }, panel, self.width());
        }
    }

    fn store<T: Element>(&self, panel: &[T], band: &mut Band<T>, row: usize, column: usize) {
        let Self { level, len, inner, matrices, columns } = *self;
        if inner == 1 {
            let (lines, elements) = (Axis { len: matrices, step: 1 }, Axis { len, step: matrices });
            return pack(level, panel, lines, elements, &mut band.whole()[row..], len);
        }
        for matrix in 0..matrices {
            for index in 0..len {
                let source = &panel[index * self.width() + matrix * columns..][..columns];
                band.row(row + matrix * len + index)[column..][..columns].copy_from_slice(source);
            }
        }
    }
}

/// Sole access to `width` columns, from `first` on, of a matrix whose rows are `pitch` long.
struct Band<'a, T> {
    matrix: NonNull<T>,
    rows: usize,
    pitch: usize,
    first: usize,
    width: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a band is a set of mutable slices that nothing else reaches.
unsafe impl<T: Send> Send for Band<'_, T> {}

impl<'a, T> Band<'a, T> {
    fn split(matrix: &'a mut [T], pitch: usize, width: usize) -> Bands<'a, T> {
        let (rows, matrix) = (matrix.len() / pitch, NonNull::from(matrix).cast());
        Bands(Self { matrix, rows, pitch, first: 0, width, borrow: PhantomData })
    }

    fn row(&mut self, index: usize) -> &mut [T] {
        assert!(index < self.rows);
        // SAFETY: the row is in the matrix, and no other band has these columns.
        unsafe {
            let start = self.matrix.add(index * self.pitch + self.first);
            std::slice::from_raw_parts_mut(start.as_ptr(), self.width)
        }
    }

    fn whole(&mut self) -> &mut [T] {
        assert_eq!(self.width, self.pitch);
        // SAFETY: this band has every column.
        unsafe { std::slice::from_raw_parts_mut(self.matrix.as_ptr(), self.rows * self.pitch) }
    }
}

/// The bands of a matrix, from left to right. The one inside is the next, before it is trimmed.
struct Bands<'a, T>(Band<'a, T>);

impl<'a, T> Iterator for Bands<'a, T> {
    type Item = Band<'a, T>;

    fn next(&mut self) -> Option<Self::Item> {
        let band = Band { width: self.0.width.min(self.0.pitch - self.0.first), ..self.0 };
        self.0.first += band.width;
        (band.width > 0).then_some(band)
    }
}
