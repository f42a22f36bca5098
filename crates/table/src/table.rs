//! A user's data, where it lies.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result, bail, blocks, ensure};

use crate::column::Dictionary;
use crate::names::position_of;
use crate::sparse::Sparse;
use crate::{Column, Element, Matrix};

/// Rows and columns in any layout, borrowed or owned. Read it through a [`Schema`](crate::Schema).
#[derive(Clone, Debug)]
pub struct Table<'a> {
    pub(crate) storage: Storage<'a>,
    pub(crate) names: Option<Arc<[String]>>,
    /// Which plain columns hold codes; empty if none does.
    categorical: Vec<bool>,
    is_literal: bool,
    /// Whether it is a frame's [compact](Self::to_compact) copy.
    pub(crate) was_frame: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Storage<'a> {
    Dense(Matrix<'a>),
    Frame { rows: usize, columns: Vec<Column<'a>> },
    Sparse(Sparse<'a>),
}

impl<'a> Table<'a> {
    #[inline]
    fn new(storage: Storage<'a>) -> Self {
        Self { storage, names: None, categorical: Vec::new(), is_literal: false, was_frame: false }
    }

    /// Borrows row-major `values`.
    ///
    /// # Errors
    ///
    /// If they do not fill whole rows.
    #[inline]
    pub fn from_rows<T: Element>(values: &'a [T], columns: usize) -> Result<Self> {
        Self::folded(values.into(), columns)
    }

    /// As [`from_rows`](Self::from_rows), keeping `values`.
    ///
    /// # Errors
    ///
    /// If they do not fill whole rows.
    pub fn from_vec<T: Element>(values: Vec<T>, columns: usize) -> Result<Self> {
        Self::folded(values.into(), columns)
    }

    #[inline]
    fn folded(values: Matrix<'a>, columns: usize) -> Result<Self> {
        let count = values.rows();
        let rows = count.checked_div(columns).unwrap_or(0);
        ensure!(rows * columns == count, "{count} values do not fill rows of {columns} columns");
        Ok(Self::from_matrix(values.folded([rows, columns])))
    }

    /// A dense table of one type.
    #[inline]
    pub fn from_matrix(matrix: Matrix<'a>) -> Self {
        Self::new(Storage::Dense(matrix))
    }

    /// A frame, whose columns each have their own type.
    ///
    /// # Errors
    ///
    /// If their lengths differ.
    pub fn from_columns(columns: Vec<Column<'a>>) -> Result<Self> {
        let rows = columns.first().map_or(0, Column::rows);
        if let Some(odd) = columns.iter().position(|column| column.rows() != rows) {
            bail!("column {odd} has {} rows, but column 0 has {rows}", columns[odd].rows());
        }
        Ok(Self::frame(rows, columns))
    }

    /// A frame that knows its rows even if it has no column.
    pub(crate) fn frame(rows: usize, columns: Vec<Column<'a>>) -> Self {
        Self::new(Storage::Frame { rows, columns })
    }

    /// A sparse table from compressed rows, given as SciPy's `shape`, `indptr`, `indices` and
    /// `data`. Entries may come in any order, and those that share a place are summed.
    ///
    /// # Errors
    ///
    /// If an offset or an index is out of range.
    pub fn from_csr<'o>(
        shape: [usize; 2],
        offsets: impl Into<Matrix<'o>>,
        indices: impl Into<Matrix<'a>>,
        values: impl Into<Matrix<'a>>,
    ) -> Result<Self> {
        let sparse = Sparse::from_csr(shape, &offsets.into(), indices.into(), values.into())?;
        Ok(Self::new(Storage::Sparse(sparse)))
    }

    /// As [`from_csr`](Self::from_csr), from a copy of compressed columns.
    ///
    /// # Errors
    ///
    /// If an offset or an index is out of range.
    pub fn from_csc<'m>(
        shape: [usize; 2],
        offsets: impl Into<Matrix<'m>>,
        indices: impl Into<Matrix<'m>>,
        values: impl Into<Matrix<'m>>,
    ) -> Result<Self> {
        let sparse = Sparse::from_csc(shape, &offsets.into(), indices.into(), &values.into())?;
        Ok(Self::new(Storage::Sparse(sparse)))
    }

    /// As [`from_csr`](Self::from_csr), from a copy of each entry's row, column and value.
    ///
    /// # Errors
    ///
    /// If the lengths differ, or an index is out of range.
    pub fn from_coo<'m>(
        shape: [usize; 2],
        rows: impl Into<Matrix<'m>>,
        columns: impl Into<Matrix<'m>>,
        values: impl Into<Matrix<'m>>,
    ) -> Result<Self> {
        let sparse = Sparse::from_coo(shape, rows.into(), columns.into(), &values.into())?;
        Ok(Self::new(Storage::Sparse(sparse)))
    }

    /// Names the columns.
    ///
    /// # Errors
    ///
    /// If there is not one name for each.
    pub fn with_names(mut self, names: Vec<String>) -> Result<Self> {
        self.set_names(Some(names))?;
        Ok(self)
    }

    /// Replaces or removes the names.
    ///
    /// # Errors
    ///
    /// If there is not one name for each column.
    pub fn set_names(&mut self, names: Option<Vec<String>>) -> Result<()> {
        let (count, columns) = (names.as_ref().map_or(self.columns(), Vec::len), self.columns());
        ensure!(count == columns, "there are {count} names for {columns} columns");
        self.names = names.map(Arc::from);
        Ok(())
    }

    /// Says which plain columns hold category codes rather than quantities.
    ///
    /// # Errors
    ///
    /// If there is not one flag for each column.
    pub fn with_categorical(self, categorical: Vec<bool>) -> Result<Self> {
        let (count, columns) = (categorical.len(), self.columns());
        ensure!(count == columns, "there are {count} feature types for {columns} columns");
        Ok(Self { categorical, ..self })
    }

    /// Has it read as XGBoost would. A model that is trained on it remembers nothing of zeros or
    /// of the range of codes, and a plain column always holds codes for named categories.
    #[must_use]
    #[inline]
    pub fn literal(self) -> Self {
        Self { is_literal: true, ..self }
    }

    /// Whether it is [`literal`](Self::literal).
    #[inline]
    pub fn is_literal(&self) -> bool {
        self.is_literal
    }

    /// Other values under the same names and flags.
    pub(crate) fn lend_meaning<'s>(&self, storage: Storage<'s>) -> Table<'s> {
        let (names, categorical) = (self.names.clone(), self.categorical.clone());
        Table {
            storage,
            names,
            categorical,
            is_literal: self.is_literal,
            was_frame: self.was_frame,
        }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(&self) -> usize {
        match &self.storage {
            Storage::Dense(matrix) => matrix.rows(),
            Storage::Frame { rows, .. } => *rows,
            Storage::Sparse(sparse) => sparse.rows(),
        }
    }

    /// The number of columns.
    #[inline]
    pub fn columns(&self) -> usize {
        match &self.storage {
            Storage::Dense(matrix) => matrix.columns(),
            Storage::Frame { columns, .. } => columns.len(),
            Storage::Sparse(sparse) => sparse.columns(),
        }
    }

    /// The columns' names, if they have any.
    #[inline]
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// The number of values that it stores.
    pub(crate) fn entries(&self) -> usize {
        match &self.storage {
            Storage::Sparse(sparse) => sparse.entries(),
            _ => self.rows() * self.columns(),
        }
    }

    /// Whether entries can be absent.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse(_))
    }

    /// A copy in `f32` that borrows nothing. It keeps sparsity and categories, and a frame's
    /// columns of large numbers stay exact.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn into_owned(self, cpu: Cpu) -> Result<Table<'static>> {
        self.to_blanked(cpu, f32::NAN)
    }

    /// Takes the column called `name` out of the table.
    ///
    /// # Errors
    ///
    /// If there is not exactly one such column, or the table is sparse.
    pub fn remove_column(&mut self, name: &str) -> Result<Column<'a>> {
        let position = position_of(name, self.names().unwrap_or_default())?;
        self.check_readable(position)?;
        if let Storage::Dense(matrix) = &self.storage {
            let columns = (0..matrix.columns()).map(|i| Column::new(matrix.column(i))).collect();
            self.storage = Storage::Frame { rows: matrix.rows(), columns };
        }
        let (Storage::Frame { columns, .. }, Some(names)) = (&mut self.storage, &mut self.names)
        else {
            bail!("cannot remove column `{name}` from a sparse table");
        };
        *names = [&names[..position], &names[position + 1..]].concat().into();
        if !self.categorical.is_empty() {
            self.categorical.remove(position);
        }
        Ok(columns.remove(position))
    }

    /// How messages refer to a column.
    pub(crate) fn describe(&self, column: usize) -> String {
        match self.names() {
            Some(names) => format!("column `{}`", names[column]),
            None => format!("column {column}"),
        }
    }

    #[inline]
    pub(crate) fn check_readable(&self, column: usize) -> Result<()> {
        let Storage::Frame { columns, .. } = &self.storage else { return Ok(()) };
        columns[column]
            .fault()
            .map_or(Ok(()), |fault| Err(fault.clone().context(self.describe(column))))
    }

    /// Whether every column is sure to hold plain quantities.
    pub(crate) fn is_plain(&self) -> bool {
        !self.came_as_frame() && self.categorical.is_empty()
    }

    #[inline]
    pub(crate) fn holds_codes(&self, column: usize) -> bool {
        self.categorical.get(column) == Some(&true)
    }

    #[inline]
    pub(crate) fn is_frame(&self) -> bool {
        matches!(self.storage, Storage::Frame { .. })
    }

    /// Whether the user gave each column its own type, so that one could have held text.
    pub(crate) fn came_as_frame(&self) -> bool {
        self.is_frame() || self.was_frame
    }

    #[inline]
    pub(crate) fn dictionary(&self, column: usize) -> Option<&Dictionary> {
        let Storage::Frame { columns, .. } = &self.storage else { return None };
        columns[column].dictionary()
    }

    /// One column, sharing the table's memory. A sparse table has none to give.
    ///
    /// # Panics
    ///
    /// If there is no such column.
    pub fn column(&self, column: usize) -> Option<Column<'a>> {
        match &self.storage {
            Storage::Dense(matrix) => Some(Column::new(matrix.column(column))),
            Storage::Frame { columns, .. } => Some(columns[column].clone()),
            Storage::Sparse(_) => None,
        }
    }

    /// The first row whose stored number in `column` passes `test`, and that number. Null and
    /// absent entries are NaN.
    pub(crate) fn find(
        &self,
        column: usize,
        mut test: impl FnMut(f32) -> bool,
    ) -> Option<(usize, f32)> {
        let mut block = [0.0; 64];
        blocks(0..self.rows(), block.len()).find_map(|rows| {
            let values = &mut block[..rows.len()];
            match &self.storage {
                Storage::Dense(matrix) => matrix.read_column(column, rows.start, values),
                Storage::Frame { columns, .. } => columns[column].read(rows.start, values),
                Storage::Sparse(sparse) => {
                    values.fill(f32::NAN);
                    let store = |row, _, value| values[row - rows.start] = value as f32;
                    sparse.for_each(rows.clone(), column..column + 1, store);
                }
            }
            rows.zip(values.iter().copied()).find(|&(_, value)| test(value))
        })
    }
}
