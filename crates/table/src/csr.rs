//! Rows written out as compressed rows.

use tensorwood_base::{Result, blocks, memory};

use crate::{Table, View};

/// Dense rows are read about this many values at a time.
const READ_TOGETHER: usize = 1 << 14;

/// The three arrays of a matrix in compressed rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    /// Where each row's entries start, and where the last row's end.
    pub offsets: Vec<u64>,
    /// The column of each entry.
    pub indices: Vec<u32>,
    /// The value of each entry.
    pub values: Vec<f32>,
}

impl Default for Csr {
    fn default() -> Self {
        Self { offsets: vec![0], indices: Vec::new(), values: Vec::new() }
    }
}

impl Csr {
    /// Adds the rows of `view`, with the values that pass `keep`.
    ///
    /// # Errors
    ///
    /// If they may not fit in memory.
    pub fn extend(&mut self, view: &View, keep: impl Fn(f32) -> bool) -> Result<()> {
        let most = if view.is_sparse() { view.entries() } else { view.rows() * view.columns() };
        memory::reserve(&mut self.offsets, view.rows(), "compressed rows")?;
        memory::reserve(&mut self.indices, most, "compressed rows")?;
        memory::reserve(&mut self.values, most, "compressed rows")?;
        view.for_each_row(|columns, values| {
            for (&column, &value) in columns.iter().zip(values).filter(|(_, value)| keep(**value)) {
                self.indices.push(column);
                self.values.push(value);
            }
            self.offsets.push(self.values.len() as u64);
        });
        Ok(())
    }

    /// A sparse table of this many columns.
    ///
    /// # Errors
    ///
    /// If an offset or an index is out of range.
    pub fn into_table(self, columns: usize) -> Result<Table<'static>> {
        let shape = [self.offsets.len().saturating_sub(1), columns];
        let indices: Vec<i32> = bytemuck::cast_vec(self.indices);
        Table::from_csr(shape, self.offsets, indices, self.values)
    }
}

impl View<'_> {
    /// Visits each row's columns and values: those that it stores if the view
    /// [is sparse](Self::is_sparse), and otherwise all. A value may be NaN.
    pub fn for_each_row(&self, mut visit: impl FnMut(&[u32], &[f32])) {
        if self.is_sparse() {
            let (mut columns, mut values) = (Vec::new(), Vec::new());
            for row in 0..self.rows() {
                self.for_each_entry(row, |column, value| {
                    columns.push(column);
                    values.push(value);
                });
                visit(&columns, &values);
                columns.clear();
                values.clear();
            }
            return;
        }
        let width = self.columns();
        let (columns, step) = (Vec::from_iter(0..width as u32), READ_TOGETHER / width.max(1) + 1);
        let mut values = vec![0.0; step * width];
        for rows in blocks(0..self.rows(), step) {
            self.read_rows(rows.clone(), &mut values);
            (0..rows.len()).for_each(|row| visit(&columns, &values[row * width..][..width]));
        }
    }
}
