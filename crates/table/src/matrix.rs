//! Numbers of one type, at any strides.
#![expect(unsafe_code, reason = "the door for foreign memory")]

use std::fmt;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, bail, blocks, dispatch, ensure, error};

use crate::bytes::Bytes;
use crate::copy::{copied_together, filled};
use crate::dtype::{ByteOrder, DType, Decoded, Element, Packed, Strided};
use crate::transpose::{self, transpose, transpose_singles};

/// Shorter runs are not worth choosing vector code for.
const SHORT_RUN: usize = 16;

/// Numbers of one [`DType`] in rows and columns, at any strides and alignment.
///
/// A slice or a `Vec` converts to a matrix of one column.
#[derive(Clone)]
pub struct Matrix<'a> {
    bytes: Bytes<'a>,
    /// Where in `bytes` the first value starts.
    origin: usize,
    dtype: DType,
    order: ByteOrder,
    shape: [usize; 2],
    strides: [isize; 2],
}

impl<'a> Matrix<'a> {
    /// Reads `bytes` as `shape` rows and columns, the first value at `origin` and the others
    /// `strides` bytes apart.
    ///
    /// # Errors
    ///
    /// If a value would lie outside `bytes`.
    pub fn from_bytes(
        bytes: &'a [u8],
        origin: usize,
        dtype: DType,
        order: ByteOrder,
        shape: [usize; 2],
        strides: [isize; 2],
    ) -> Result<Self> {
        let (before, after) = extent(dtype, shape, strides)?;
        ensure!(
            before <= origin && origin.saturating_add(after) <= bytes.len(),
            "shape {shape:?} with strides {strides:?} from byte {origin} does not fit in {} bytes",
            bytes.len()
        );
        Ok(Self { bytes: Bytes::Borrowed(bytes), origin, dtype, order, shape, strides })
    }

    /// Borrows foreign memory whose `first` value is followed by the others `strides` bytes apart.
    ///
    /// # Errors
    ///
    /// If the values would span more than an address space.
    ///
    /// # Safety
    ///
    /// Unless `shape` holds a zero, the bytes from the lowest value to the highest must lie in one
    /// allocation that stays alive and unchanged for `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        first: *const u8,
        dtype: DType,
        order: ByteOrder,
        shape: [usize; 2],
        strides: [isize; 2],
    ) -> Result<Self> {
        let (origin, after) = extent(dtype, shape, strides)?;
        let bytes = match origin + after {
            0 => &[],
            // SAFETY: these are the bytes from the lowest value to the highest, which the caller
            // vouches for, and `extent` has checked that their count fits an `isize`.
            len => unsafe { std::slice::from_raw_parts(first.sub(origin), len) },
        };
        Ok(Self { bytes: Bytes::Borrowed(bytes), origin, dtype, order, shape, strides })
    }

    /// The shape and strides in two dimensions of an array that has one or two, and no strides if
    /// it is row-major.
    ///
    /// # Errors
    ///
    /// If it has other dimensions, or not a stride for each.
    #[inline]
    pub fn layout(
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
    ) -> Result<([usize; 2], [isize; 2])> {
        let size = dtype.size() as isize;
        Ok(match (shape, strides) {
            (&[rows], None) => ([rows, 1], [size; 2]),
            (&[rows], Some(&[down])) => ([rows, 1], [down, size]),
            (&[rows, columns], None) => {
                ([rows, columns], [size.saturating_mul(columns as isize), size])
            }
            (&[rows, columns], Some(&[down, across])) => ([rows, columns], [down, across]),
            ([_] | [_, _], Some(strides)) => {
                bail!("the strides {strides:?} do not suit the shape {shape:?}")
            }
            _ => bail!("a table has 1 or 2 dimensions, but this has the shape {shape:?}"),
        })
    }

    /// One column of adjacent values.
    #[inline]
    pub(crate) fn packed(bytes: Bytes<'a>, dtype: DType, order: ByteOrder) -> Self {
        let (shape, strides) = ([bytes.len() / dtype.size(), 1], [dtype.size() as isize; 2]);
        Self { bytes, origin: 0, dtype, order, shape, strides }
    }

    /// Folds a [packed](Self::packed) column of `rows * columns` values into rows.
    #[inline]
    pub(crate) fn folded(self, [rows, columns]: [usize; 2]) -> Self {
        debug_assert_eq!(self.shape, [rows * columns, 1]);
        let size = self.strides[0];
        Self {
            shape: [rows, columns],
            strides: [size.wrapping_mul(columns as isize), size],
            ..self
        }
    }

    /// So many `rows` from the `first`, in the same memory.
    #[cfg(feature = "files")]
    pub(crate) fn run(&self, first: usize, rows: usize) -> Self {
        assert!(first + rows <= self.rows(), "no {rows} rows from {first} among {}", self.rows());
        Self { origin: self.at(first, 0), shape: [rows, self.columns()], ..self.clone() }
    }

    /// One column of `rows` missing values.
    pub(crate) fn missing(rows: usize) -> Self {
        Self { shape: [rows, 1], strides: [0, 0], ..Self::from(&[f32::NAN][..]) }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    /// The number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    /// How the values are stored.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub(crate) fn order(&self) -> ByteOrder {
        self.order
    }

    /// The same values with rows and columns exchanged.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// One column, sharing this matrix's memory.
    ///
    /// # Panics
    ///
    /// If there is no such column.
    #[must_use]
    pub fn column(&self, column: usize) -> Self {
        assert!(column < self.columns(), "no column {column} among {}", self.columns());
        let origin = if self.rows() == 0 { 0 } else { self.at(0, column) };
        Self { origin, shape: [self.rows(), 1], ..self.clone() }
    }

    /// A row-major copy, rounded to `f32`.
    pub fn to_f32(&self) -> Vec<f32> {
        self.to_vec()
    }

    pub(crate) fn to_vec<T: Decoded>(&self) -> Vec<T> {
        let mut values = vec![T::signed(0); self.rows() * self.columns()];
        self.read_rows(0..self.rows(), &mut values);
        values
    }

    #[inline]
    fn at(&self, row: usize, column: usize) -> usize {
        self.origin
            .wrapping_add_signed(row as isize * self.strides[0] + column as isize * self.strides[1])
    }

    /// The same memory, unless it is borrowed.
    pub(crate) fn to_shared(&self) -> Option<Matrix<'static>> {
        let Self { bytes: Bytes::Shared(ref owner), origin, dtype, order, shape, strides } = *self
        else {
            return None;
        };
        Some(Matrix { bytes: Bytes::Shared(owner.clone()), origin, dtype, order, shape, strides })
    }

    /// The bytes of one value.
    pub(crate) fn raw(&self, row: usize, column: usize) -> &[u8] {
        &self.bytes[self.at(row, column)..][..self.dtype.size()]
    }

    /// Whether the rows follow each other with no gap anywhere.
    #[inline]
    fn is_packed(&self) -> bool {
        let size = self.dtype.size() as isize;
        (self.columns() <= 1 || self.strides[1] == size)
            && (self.rows() <= 1 || self.strides[0] == size * self.columns() as isize)
    }

    /// Whether reading along rows is the quicker way through memory.
    #[inline]
    pub(crate) fn is_row_major(&self) -> bool {
        self.shape.contains(&1) || self.strides[1].unsigned_abs() <= self.strides[0].unsigned_abs()
    }

    /// The row-major values, if the memory is exactly that.
    #[inline]
    pub(crate) fn as_slice<T: Element + bytemuck::Pod>(&self) -> Option<&[T]> {
        if self.dtype != T::DTYPE || self.order != ByteOrder::NATIVE || !self.is_packed() {
            return None;
        }
        let len = self.rows() * self.columns() * size_of::<T>();
        if len == 0 {
            return Some(&[]);
        }
        bytemuck::try_cast_slice(&self.bytes[self.origin..][..len]).ok()
    }

    /// Decodes the values that lie `stride` bytes apart from `start`.
    fn read_run<T: Decoded>(&self, start: usize, stride: isize, out: &mut [T]) {
        let (bytes, order) = (&*self.bytes, self.order);
        if out.is_empty() {
        } else if stride == self.dtype.size() as isize && order == ByteOrder::NATIVE {
            self.dtype.decode(Packed(&bytes[start..]), out);
        } else {
            self.dtype.decode(Strided { bytes, start, stride, order }, out);
        }
    }

    pub(crate) fn read_rows<T: Decoded>(&self, rows: Range<usize>, out: &mut [T]) {
        if self.is_packed() {
            self.read_run(self.at(rows.start, 0), self.dtype.size() as isize, out);
        } else if self.columns() == 1 {
            self.read_column(0, rows.start, out);
        } else if self.columns() > 0 {
            for (row, out) in rows.zip(out.chunks_exact_mut(self.columns())) {
                self.read_run(self.at(row, 0), self.strides[1], out);
            }
        }
    }

    /// An `f32` copy of the given rows, which lies in memory as this does.
    pub(crate) fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Matrix<'static>> {
        let (count, width) = (rows.len(), self.columns());
        let transposed = self.clone().transposed();
        if let Some(given) = transposed.as_slice::<f32>() {
            let values = filled(cpu, [width, count], copied_together(count), |first, out| {
                for (given, out) in given.chunks(self.rows()).skip(first).zip(out.chunks_mut(count))
                {
                    out.iter_mut().zip(rows).for_each(|(out, &row)| *out = given[row]);
                }
            })?;
            return Ok(Matrix::from(values).folded([width, count]).transposed());
        }
        let singles = self.as_slice::<f32>();
        let values = filled(cpu, [count, width], copied_together(width), |first, out| {
            for (&row, out) in rows[first..].iter().zip(out.chunks_exact_mut(width)) {
                match singles {
                    Some(given) => out.copy_from_slice(&given[row * width..][..width]),
                    None => self.read_rows(row..row + 1, out),
                }
            }
        })?;
        Ok(Matrix::from(values).folded([count, width]))
    }

    pub(crate) fn read_column<T: Decoded>(&self, column: usize, first_row: usize, out: &mut [T]) {
        self.read_run(self.at(first_row, column), self.strides[0], out);
    }

    /// As [`read_column`](Self::read_column), with `level`'s instructions.
    pub(crate) fn read_column_at(
        &self,
        level: Level,
        column: usize,
        first_row: usize,
        out: &mut [f32],
    ) {
        self.read_run_at(level, self.at(first_row, column), self.strides[0], out);
    }

    /// Writes each of `columns`, in turn, `stride` further into `out`.
    pub(crate) fn read_columns(
        &self,
        level: Level,
        columns: Range<usize>,
        rows: Range<usize>,
        out: &mut [f32],
        stride: usize,
    ) {
        let shape = [rows.len(), columns.len()];
        let transposable = self.order == ByteOrder::NATIVE
            && self.strides[1] == self.dtype.size() as isize
            && self.strides[0] > 0
            && transpose::pays(shape);
        let first = || &self.bytes[self.at(rows.start, columns.start)..];
        let pitch = self.strides[0].unsigned_abs();
        match self.dtype {
            DType::F32 if transposable => {
                transpose::<f32>(level, first(), pitch, shape, out, stride)
            }
            DType::F64 if transposable => {
                transpose::<f64>(level, first(), pitch, shape, out, stride)
            }
            _ if self.is_row_major() && shape.iter().all(|&count| count >= SHORT_RUN) => {
                self.convert_and_transpose(level, columns, rows, out, stride);
            }
            _ => {
                for (k, column) in columns.enumerate() {
                    let out = &mut out[k * stride..][..rows.len()];
                    self.read_column_at(level, column, rows.start, out);
                }
            }
        }
    }

    /// Converts pieces of rows into a tile that is then transposed.
    #[inline(never)]
    fn convert_and_transpose(
        &self,
        level: Level,
        columns: Range<usize>,
        rows: Range<usize>,
        out: &mut [f32],
        stride: usize,
    ) {
        const WIDTH: usize = 128;
        let mut tile = [[0f32; WIDTH]; 16];
        for part in blocks(rows.clone(), tile.len()) {
            for piece in blocks(columns.clone(), WIDTH) {
                for (row, line) in part.clone().zip(&mut tile) {
                    self.read_run_at(
                        level,
                        self.at(row, piece.start),
                        self.strides[1],
                        &mut line[..piece.len()],
                    );
                }
                let out =
                    &mut out[(piece.start - columns.start) * stride + part.start - rows.start..];
                let shape = [part.len(), piece.len()];
                transpose_singles(level, (tile.as_flattened(), WIDTH), shape, (out, stride));
            }
        }
    }

    /// As [`read_run`](Self::read_run), with `level`'s instructions.
    fn read_run_at(&self, level: Level, start: usize, stride: isize, out: &mut [f32]) {
        let is_packed = stride == self.dtype.size() as isize && self.order == ByteOrder::NATIVE;
        if is_packed && out.len() >= SHORT_RUN {
            let run = Packed(&self.bytes[start..]);
            dispatch!(level, _simd => self.dtype.decode(run, out));
        } else {
            self.read_run(start, stride, out);
        }
    }
}

/// How many bytes the values take before the first one's start, and from there on.
#[inline]
fn extent(dtype: DType, shape: [usize; 2], strides: [isize; 2]) -> Result<(usize, usize)> {
    if shape.contains(&0) {
        return Ok((0, 0));
    }
    let checked = || {
        isize::try_from(shape[0].checked_mul(shape[1])?.checked_mul(dtype.size())?).ok()?;
        let (mut before, mut after) = (0, dtype.size());
        for (count, stride) in shape.into_iter().zip(strides) {
            let side = if stride < 0 { &mut before } else { &mut after };
            *side = side.checked_add((count - 1).checked_mul(stride.unsigned_abs())?)?;
        }
        isize::try_from(before.checked_add(after)?).ok().map(|_| (before, after))
    };
    checked().ok_or_else(|| error!("shape {shape:?} with strides {strides:?} overflows memory"))
}

impl<'a, T: Element> From<&'a [T]> for Matrix<'a> {
    #[inline]
    fn from(values: &'a [T]) -> Self {
        Self::packed(Bytes::Borrowed(bytemuck::cast_slice(values)), T::DTYPE, ByteOrder::NATIVE)
    }
}

impl<T: Element> From<Vec<T>> for Matrix<'_> {
    fn from(values: Vec<T>) -> Self {
        Self::packed(Bytes::own(values), T::DTYPE, ByteOrder::NATIVE)
    }
}

impl fmt::Debug for Matrix<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Matrix({} x {} of {:?})", self.rows(), self.columns(), self.dtype)
    }
}
