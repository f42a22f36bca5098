//! A table as a model sees it.

use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, blocks, dispatch};

use crate::recode::{Recode, Source};
use crate::sparse::Sparse;
use crate::table::Storage;
use crate::transpose::transpose_singles;
use crate::{Reading, Schema, Table, Zeros};

/// Columns become rows through a tile of this shape, which fits the first-level cache.
const TILE_ROWS: usize = 256;
const TILE_COLUMNS: usize = 16;

/// Fewer rows than this are read value by value.
const FEW_ROWS: usize = 4;

/// The two numbers that mean missing: the marker, and sometimes zero. NaN stands for neither.
#[derive(Clone, Copy)]
pub(crate) struct Blanks([f32; 2]);

impl Blanks {
    pub const NONE: Self = Self([f32::NAN; 2]);

    pub fn of(marker: f32) -> Self {
        Self([marker, f32::NAN])
    }

    #[inline]
    pub fn any(self) -> bool {
        !(self.0[0].is_nan() && self.0[1].is_nan())
    }

    #[inline(always)]
    pub fn clean(self, value: f32) -> f32 {
        missing_if((value == self.0[0]) | (value == self.0[1]), value)
    }

    #[inline(always)]
    pub fn apply(self, values: &mut [f32]) {
        if self.any() {
            values.iter_mut().for_each(|value| *value = self.clean(*value));
        }
    }
}

/// An `if` here would become a conditional store, which keeps loops from being vectorised.
#[inline(always)]
pub(crate) fn missing_if(condition: bool, value: f32) -> f32 {
    f32::from_bits(value.to_bits() | (u32::from(condition) * f32::NAN.to_bits()))
}

/// A [`Table`] as a [`Schema`]'s columns: matched by name, recoded by category, all `f32`, with
/// NaN for every missing value.
pub struct View<'t> {
    table: &'t Table<'t>,
    columns: usize,
    /// The table's column for each of ours; empty if each is in its own place.
    sources: Vec<u32>,
    /// The inverse of `sources`, for a sparse table.
    targets: Vec<Option<u32>>,
    /// By ascending column.
    recodes: Vec<(u32, Recode)>,
    blanks: Blanks,
    /// What a sparse table's absent entries are.
    absent: f32,
}

impl<'t> View<'t> {
    #[inline]
    pub(crate) fn new(
        schema: &Schema,
        table: &'t Table,
        sources: Vec<u32>,
        reading: Reading,
    ) -> Result<Self> {
        let zero_if = |condition| if condition { 0.0 } else { f32::NAN };
        let zero = zero_if(schema.zeros == Zeros::ZeroIsAbsent && !table.is_sparse());
        let blanks = Blanks([reading.missing.unwrap_or(schema.missing), zero]);
        let absent = blanks.clean(zero_if(schema.zeros == Zeros::AbsentIsZero));
        let (columns, targets, recodes) = (schema.columns, Vec::new(), Vec::new());
        let mut view = Self { table, columns, sources, targets, recodes, blanks, absent };
        if table.is_sparse() && !view.sources.is_empty() {
            view.targets = vec![None; table.columns()];
            for (&source, column) in view.sources.iter().zip(0..) {
                view.targets[source as usize] = Some(column);
            }
        }
        if table.is_frame() || !schema.kinds.is_empty() {
            for column in 0..columns.min(table.columns()) {
                let source =
                    Source { table, column: view.source(column), blanks, unseen: reading.unseen };
                let recode = source.recode(schema.kind(column))?;
                view.recodes.extend(recode.map(|recode| (column as u32, recode)));
            }
        }
        Ok(view)
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    /// The schema's number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Whether absent entries are missing, so that [`for_each_entry`](Self::for_each_entry) sees
    /// every value there is.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        self.table.is_sparse() && self.absent.is_nan()
    }

    /// The number of values that the table stores, in all its columns.
    pub fn entries(&self) -> usize {
        self.table.entries()
    }

    /// All the rows, when the user's memory already is exactly that.
    #[inline]
    pub fn as_rows(&self) -> Option<&'t [f32]> {
        match &self.table.storage {
            Storage::Dense(matrix) if self.is_verbatim() && !self.blanks.any() => matrix.as_slice(),
            _ => None,
        }
    }

    /// Writes `rows` to the start of `out`, one after another.
    ///
    /// # Panics
    ///
    /// If a row does not exist, or `out` is too short.
    pub fn read_rows(&self, rows: Range<usize>, out: &mut [f32]) {
        assert!(rows.end <= self.rows(), "rows {rows:?} are not among {}", self.rows());
        let width = self.columns;
        let out = &mut out[..rows.len() * width];
        match &self.table.storage {
            _ if out.is_empty() => {}
            Storage::Dense(matrix)
                if self.is_verbatim() && (matrix.is_row_major() || rows.len() < FEW_ROWS) =>
            {
                matrix.read_rows(rows, out);
                self.blanks.apply(out);
            }
            Storage::Sparse(sparse) => {
                out.fill(self.absent);
                let first = rows.start;
                self.visit(sparse, rows, 0..width, |row, column, value| {
                    out[(row - first) * width + column] = value;
                });
            }
            _ if rows.len() < FEW_ROWS => self.read_rows_by_value(rows, out),
            _ => self.read_rows_by_tile(Level::current(), rows, out),
        }
    }

    fn read_rows_by_value(&self, rows: Range<usize>, out: &mut [f32]) {
        for (row, out) in rows.zip(out.chunks_exact_mut(self.columns)) {
            for (column, out) in out.chunks_exact_mut(1).enumerate() {
                match &self.table.storage {
                    Storage::Dense(matrix) => matrix.read_column(self.source(column), row, out),
                    Storage::Frame { columns, .. } => columns[self.source(column)].read(row, out),
                    Storage::Sparse(_) => unreachable!("sparse rows are read whole"),
                }
                self.finish(column, row, out);
            }
        }
    }

    fn read_rows_by_tile(&self, level: Level, rows: Range<usize>, out: &mut [f32]) {
        let mut tile = [0.0; TILE_ROWS * TILE_COLUMNS];
        let width = self.columns;
        for (rows, out) in blocks(rows, TILE_ROWS).zip(out.chunks_mut(TILE_ROWS * width)) {
            for columns in blocks(0..width, TILE_COLUMNS) {
                let listed: [u32; TILE_COLUMNS] =
                    std::array::from_fn(|k| (columns.start + k) as u32);
                self.read_columns(
                    level,
                    &listed[..columns.len()],
                    rows.clone(),
                    &mut tile,
                    TILE_ROWS,
                );
                let (shape, out) = ([columns.len(), rows.len()], &mut out[columns.start..]);
                transpose_singles(level, (&tile, TILE_ROWS), shape, (out, width));
            }
        }
    }

    /// Writes `rows` of the `k`th of `columns`, which must ascend, to `out[k * stride..]`.
    ///
    /// # Panics
    ///
    /// If a row or a column does not exist, or `out` is too short.
    pub fn read_columns(
        &self,
        level: Level,
        columns: &[u32],
        rows: Range<usize>,
        out: &mut [f32],
        stride: usize,
    ) {
        let (Some(&first), Some(&last), false) = (columns.first(), columns.last(), rows.is_empty())
        else {
            return;
        };
        assert!(rows.end <= self.rows(), "rows {rows:?} are not among {}", self.rows());
        assert!((last as usize) < self.columns, "no column {last} among {}", self.columns);
        let place = |k: usize| k * stride..k * stride + rows.len();
        let source = |column: u32| self.source(column as usize);
        match &self.table.storage {
            Storage::Dense(matrix) => {
                let mut k = 0;
                for run in columns.chunk_by(|&a, &b| source(a) + 1 == source(b)) {
                    let sources = source(run[0])..source(run[0]) + run.len();
                    matrix.read_columns(
                        level,
                        sources,
                        rows.clone(),
                        &mut out[k * stride..],
                        stride,
                    );
                    k += run.len();
                }
            }
            Storage::Frame { columns: stored, .. } => {
                for (k, &column) in columns.iter().enumerate() {
                    stored[source(column)].read_at(level, rows.start, &mut out[place(k)]);
                }
            }
            Storage::Sparse(sparse) => {
                (0..columns.len()).for_each(|k| out[place(k)].fill(self.absent));
                let span = first as usize..last as usize + 1;
                let is_run = span.len() == columns.len();
                return self.visit(sparse, rows.clone(), span.clone(), |row, column, value| {
                    let k = if is_run {
                        Ok(column - span.start)
                    } else {
                        columns.binary_search(&(column as u32))
                    };
                    if let Ok(k) = k {
                        out[k * stride + row - rows.start] = value;
                    }
                });
            }
        }
        if self.blanks.any() || !self.recodes.is_empty() {
            dispatch!(level, _simd => for (k, &column) in columns.iter().enumerate() {
                self.finish(column as usize, rows.start, &mut out[place(k)]);
            });
        }
    }

    /// Visits the column and value of each entry that a sparse table stores in `row`, in the
    /// table's order of columns. None comes twice, and a value may be NaN.
    ///
    /// # Panics
    ///
    /// If the table is not sparse, or the row does not exist.
    #[inline]
    pub fn for_each_entry(&self, row: usize, mut visit: impl FnMut(u32, f32)) {
        let Storage::Sparse(sparse) = &self.table.storage else {
            panic!("only a sparse table has entries");
        };
        self.visit(sparse, row..row + 1, 0..self.columns, |_, column, value| {
            visit(column as u32, value)
        });
    }

    /// Visits the finished entries that `rows` have in our `columns`.
    #[inline]
    fn visit(
        &self,
        sparse: &Sparse,
        rows: Range<usize>,
        columns: Range<usize>,
        mut visit: impl FnMut(usize, usize, f32),
    ) {
        if self.is_verbatim() {
            let blanks = self.blanks;
            return sparse.for_each(rows, columns, |row, column, value| {
                visit(row, column, blanks.clean(value as f32))
            });
        }
        sparse.for_each(rows, 0..sparse.columns(), |row, source, value| {
            let column =
                self.targets.get(source).map_or(Some(source), |target| target.map(|t| t as usize));
            if let Some(column) = column.filter(|column| columns.contains(column)) {
                let mut value = [value as f32];
                self.finish(column, row, &mut value);
                visit(row, column, value[0]);
            }
        });
    }

    /// Whether every column is in its own place, with no recoding.
    #[inline]
    fn is_verbatim(&self) -> bool {
        self.sources.is_empty() && self.recodes.is_empty()
    }

    #[inline]
    fn source(&self, column: usize) -> usize {
        self.sources.get(column).map_or(column, |&source| source as usize)
    }

    /// Turns a column's stored numbers into what the model sees.
    #[inline(always)]
    fn finish(&self, column: usize, first_row: usize, values: &mut [f32]) {
        match self.recodes.binary_search_by_key(&(column as u32), |recode| recode.0) {
            Ok(found) => self.recodes[found].1.apply(first_row, values),
            Err(_) => self.blanks.apply(values),
        }
    }
}
