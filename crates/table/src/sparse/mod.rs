//! Sparse matrices, held as compressed rows.

mod check;

use std::ops::Range;

use bytemuck::Pod;
use tensorwood_base::{Cpu, Result, blocks, ensure};

use self::check::{check_count, check_room, checked_indices, checked_offsets};
use crate::dtype::Element;
use crate::view::Blanks;
use crate::{DType, Matrix};

/// Threads share out rows to be taken this many at a time.
const TAKEN_TOGETHER: usize = 1 << 11;
/// Columns become rows about this many entries at a time.
const BAND_ENTRIES: usize = 1 << 16;
/// More, if that would leave each column fewer than this.
const BAND_RUN: usize = 16;

/// Compressed rows whose columns ascend without repeats.
#[derive(Clone, Debug)]
pub(crate) struct Sparse<'a> {
    columns: usize,
    /// Where each row's entries start, and where the last row's end.
    offsets: Vec<usize>,
    /// Packed `i32`.
    indices: Matrix<'a>,
    /// Packed `f32` or `f64`.
    values: Matrix<'a>,
}

impl<'a> Sparse<'a> {
    pub fn from_csr(
        [rows, columns]: [usize; 2],
        offsets: &Matrix,
        indices: Matrix<'a>,
        values: Matrix<'a>,
    ) -> Result<Self> {
        let offsets = checked_offsets(offsets, rows, &indices, &values)?;
        let entries = offsets[rows];
        let indices = checked_indices(indices, entries, columns, "column")?;
        let sparse = Self { columns, offsets, indices, values };
        if !each_ascends(&sparse.offsets, sparse.indices()) {
            let row_of = owners(&sparse.offsets);
            return Ok(Self::sorted([rows, columns], &row_of, sparse.indices(), &sparse.values));
        }
        Ok(Self { values: packed_floats(sparse.values), ..sparse })
    }

    pub fn from_csc(
        shape: [usize; 2],
        offsets: &Matrix,
        indices: Matrix,
        values: &Matrix,
    ) -> Result<Self> {
        check_count(shape[1], "column")?;
        let offsets = checked_offsets(offsets, shape[1], &indices, values)?;
        let row_of = checked_indices(indices, offsets[shape[1]], shape[0], "row")?;
        let row_of = &as_i32(&row_of)[..offsets[shape[1]]];
        check_room(shape[0], row_of.len())?;
        if !each_ascends(&offsets, row_of) {
            return Ok(Self::sorted(shape, row_of, &owners(&offsets), values));
        }
        let values = packed_floats(values.clone());
        Ok(match values.as_slice::<f32>() {
            Some(singles) => Self::transposed(shape[0], &offsets, row_of, singles),
            None => {
                let doubles: &[f64] = values.as_slice().expect("they are packed floats");
                Self::transposed(shape[0], &offsets, row_of, doubles)
            }
        })
    }

    /// From compressed columns whose rows ascend without repeats.
    fn transposed<T: Element + Pod>(
        rows: usize,
        starts: &[usize],
        row_of: &[i32],
        given: &[T],
    ) -> Self {
        let (columns, entries) = (starts.len() - 1, row_of.len());
        // Each row's count, then its next free place, and in the end where the next row starts.
        let mut offsets = vec![0; rows + 1];
        let next = &mut offsets[1..];
        row_of.iter().for_each(|&row| next[row as usize] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));

        // A band of rows at a time, so that the places being written stay in the cache.
        let bands = entries.div_ceil(BAND_ENTRIES.max(columns * BAND_RUN)).max(1);
        let (mut indices, mut values) = (vec![0; entries], vec![T::zeroed(); entries]);
        let mut cursors = starts[..columns].to_vec();
        for band in blocks(0..rows, rows.div_ceil(bands).max(1)) {
            for ((cursor, &end), column) in cursors.iter_mut().zip(&starts[1..]).zip(0i32..) {
                let left = row_of[*cursor..end].iter().zip(&given[*cursor..end]);
                for (&row, &value) in left.take_while(|(row, _)| (**row as usize) < band.end) {
                    let place = &mut next[row as usize];
                    (indices[*place], values[*place]) = (column, value);
                    *place += 1;
                    *cursor += 1;
                }
            }
        }
        Self { columns, offsets, indices: indices.into(), values: values.into() }
    }

    pub fn from_coo(
        shape: [usize; 2],
        rows: Matrix,
        columns: Matrix,
        values: &Matrix,
    ) -> Result<Self> {
        let entries = values.rows();
        ensure!(
            rows.rows() == entries && columns.rows() == entries && values.columns() == 1,
            "a sparse matrix has {entries} values, {} row indices and {} column indices",
            rows.rows(),
            columns.rows()
        );
        let rows = checked_indices(rows, entries, shape[0], "row")?;
        let columns = checked_indices(columns, entries, shape[1], "column")?;
        check_room(shape[0], entries)?;
        Ok(Self::sorted(shape, as_i32(&rows), as_i32(&columns), values))
    }

    /// Sorts entries by row and column, and sums those that share a place.
    fn sorted(
        [rows, columns]: [usize; 2],
        row_of: &[i32],
        column_of: &[i32],
        values: &Matrix,
    ) -> Self {
        let mut next = vec![0; rows + 1];
        row_of.iter().for_each(|&row| next[row as usize + 1] += 1);
        (0..rows).for_each(|row| next[row + 1] += next[row]);
        let mut entries = vec![(0, 0.0); row_of.len()];
        for ((&row, &column), value) in row_of.iter().zip(column_of).zip(values.to_vec::<f64>()) {
            entries[next[row as usize]] = (column, value);
            next[row as usize] += 1;
        }
        let mut offsets = vec![0];
        let (mut indices, mut sums) = (Vec::new(), Vec::new());
        let mut start = 0;
        for &end in &next[..rows] {
            entries[start..end].sort_by_key(|entry| entry.0);
            for place in entries[start..end].chunk_by(|a, b| a.0 == b.0) {
                let sum: f64 = place.iter().map(|entry| entry.1).sum();
                indices.push(place[0].0);
                sums.push(if values.dtype() == DType::Bool { sum.min(1.0) } else { sum });
            }
            offsets.push(indices.len());
            start = end;
        }
        let sums = Matrix::from(sums);
        let values = if values.dtype().fits_f32() { sums.to_f32().into() } else { sums };
        Self { columns, offsets, indices: indices.into(), values }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn dtype(&self) -> DType {
        self.values.dtype()
    }

    pub fn entries(&self) -> usize {
        self.offsets[self.rows()]
    }

    /// How many of its entries are zero as `f32`.
    pub fn zeros(&self) -> usize {
        match self.values.as_slice::<f32>() {
            Some(singles) => {
                singles[..self.entries()].iter().filter(|&&value| value == 0.0).count()
            }
            None => {
                let doubles = self.values.as_slice::<f64>().expect("they are packed floats");
                doubles[..self.entries()].iter().filter(|&&value| value as f32 == 0.0).count()
            }
        }
    }

    #[inline]
    fn indices(&self) -> &[i32] {
        as_i32(&self.indices)
    }

    #[inline]
    fn span(&self, row: usize) -> Range<usize> {
        self.offsets[row]..self.offsets[row + 1]
    }

    /// Visits the entries that `rows` have in `columns`, as row, column and value.
    #[inline]
    pub fn for_each(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let indices = self.indices();
        let singles = self.values.as_slice::<f32>();
        let doubles = self.values.as_slice::<f64>().unwrap_or_default();
        for row in rows {
            let mut span = self.span(row);
            if columns.start > 0 || columns.end < self.columns {
                let before =
                    |bound| indices[span.clone()].partition_point(|&i| (i as usize) < bound);
                span = span.start + before(columns.start)..span.start + before(columns.end);
            }
            let places = indices[span.clone()].iter().map(|&column| column as usize);
            match singles {
                Some(values) => {
                    places.zip(&values[span]).for_each(|(i, &v)| visit(row, i, v.into()))
                }
                None => places.zip(&doubles[span]).for_each(|(i, &v)| visit(row, i, v)),
            }
        }
    }

    /// An `f32` copy, with NaN for `blanks`.
    pub fn to_owned(&self, blanks: Blanks) -> Sparse<'static> {
        // Entries that had to be sorted are a copy already.
        if let (Some(indices), Some(values)) = (self.indices.to_shared(), self.values.to_shared())
            && values.dtype() == DType::F32
            && !blanks.any()
        {
            return Sparse {
                columns: self.columns,
                offsets: self.offsets.clone(),
                indices,
                values,
            };
        }
        let mut values = vec![0f32; self.entries()];
        self.values.read_column(0, 0, &mut values);
        blanks.apply(&mut values);
        let (offsets, indices) = (self.offsets.clone(), self.indices()[..values.len()].to_vec());
        Sparse { columns: self.columns, offsets, indices: indices.into(), values: values.into() }
    }

    /// An `f32` copy of `rows`.
    pub fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Sparse<'static>> {
        let spans: Vec<_> = rows.iter().map(|&row| self.span(row)).collect();
        let mut offsets = vec![0; rows.len() + 1];
        spans.iter().enumerate().for_each(|(at, span)| offsets[at + 1] = offsets[at] + span.len());
        let entries = offsets[rows.len()];
        let (mut indices, mut values) = (vec![0; entries], vec![0f32; entries]);
        let mut left = (&mut indices[..], &mut values[..]);
        let parts = spans.chunks(TAKEN_TOGETHER).filter_map(|spans| {
            let part = ..spans.iter().map(Range::len).sum();
            Some((spans, left.0.split_off_mut(part)?, left.1.split_off_mut(part)?))
        });
        let (given, singles) = (self.indices(), self.values.as_slice::<f32>());
        cpu.for_each(Vec::from_iter(parts), |(spans, indices, values)| {
            let mut start = 0;
            for span in spans {
                let out = start..start + span.len();
                indices[out.clone()].copy_from_slice(&given[span.clone()]);
                match singles {
                    Some(given) => values[out].copy_from_slice(&given[span.clone()]),
                    None => self.values.read_column(0, span.start, &mut values[out]),
                }
                start += span.len();
            }
        })?;
        Ok(Sparse {
            columns: self.columns,
            offsets,
            indices: indices.into(),
            values: values.into(),
        })
    }
}

#[inline]
fn as_i32<'m>(indices: &'m Matrix) -> &'m [i32] {
    indices.as_slice().expect("indices are packed on the way in")
}

fn packed_floats(values: Matrix) -> Matrix {
    if values.as_slice::<f32>().is_some() || values.as_slice::<f64>().is_some() {
        values
    } else if values.dtype().fits_f32() {
        values.to_f32().into()
    } else {
        values.to_vec::<f64>().into()
    }
}

/// Whether the indices ascend within each span. They do if all that fall are the first of one.
fn each_ascends(offsets: &[usize], indices: &[i32]) -> bool {
    let indices = &indices[..offsets[offsets.len() - 1]];
    let pairs = indices.iter().zip(indices.get(1..).unwrap_or_default());
    let falls: usize = pairs.map(|(before, index)| usize::from(before >= index)).sum();
    let starts = offsets.windows(2).filter(|span| 0 < span[0] && span[0] < span[1]);
    falls == starts.filter(|span| indices[span[0] - 1] >= indices[span[0]]).count()
}

/// For each entry, the row (or column) whose span holds it.
fn owners(offsets: &[usize]) -> Vec<i32> {
    let spans = offsets.windows(2).zip(0..);
    spans.flat_map(|(span, owner)| std::iter::repeat_n(owner, span[1] - span[0])).collect()
}
