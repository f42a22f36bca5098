//! Copying a table, or some of its rows, on several threads.

use std::sync::atomic::{AtomicBool, Ordering};

use tensorwood_base::{Cpu, Result, bail, memory};

use crate::table::Storage;
use crate::view::Blanks;
use crate::{Column, Matrix, Table};

/// Values that one thread copies at a time.
const COPY_BLOCK: usize = 1 << 16;

impl Table<'_> {
    /// As [`into_owned`](Self::into_owned), with NaN in place of the number `missing`.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn to_blanked(&self, cpu: Cpu, missing: f32) -> Result<Table<'static>> {
        let blanks = Blanks::of(missing);
        let cpu = cpu.for_work(self.rows().saturating_mul(self.columns()));
        let storage = match &self.storage {
            Storage::Dense(matrix) if matrix.is_row_major() => {
                Storage::Dense(copy(cpu, matrix, blanks)?)
            }
            Storage::Dense(matrix) => {
                Storage::Dense(copy(cpu, &matrix.clone().transposed(), blanks)?.transposed())
            }
            Storage::Frame { rows, columns } => {
                let columns = cpu.map(columns, |column| column.to_owned(cpu.level(), blanks))?;
                Storage::Frame { rows: *rows, columns }
            }
            Storage::Sparse(sparse) => Storage::Sparse(sparse.to_owned(blanks)),
        };
        Ok(self.lend_meaning(storage))
    }

    /// As [`to_blanked`](Self::to_blanked), but a frame of plain numbers is copied in one piece.
    /// Nothing that is done with it then costs an allocation for each column.
    ///
    /// # Errors
    ///
    /// If the call is interrupted.
    pub fn to_compact(&self, cpu: Cpu, missing: f32) -> Result<Table<'static>> {
        let is_plain = |column: &Column| column.dictionary().is_none() && column.fault().is_none();
        if let &Storage::Frame { rows, ref columns } = &self.storage
            && columns.iter().all(is_plain)
        {
            let (shape, is_exact) = ([columns.len(), rows], AtomicBool::new(true));
            let cpu = cpu.for_work(rows.saturating_mul(columns.len()));
            let values = filled(cpu, shape, copied_together(rows), |first, out| {
                for (column, out) in columns[first..].iter().zip(out.chunks_mut(rows)) {
                    if is_exact.load(Ordering::Relaxed)
                        && !column.copy_to(cpu.level(), Blanks::of(missing), out)
                    {
                        is_exact.store(false, Ordering::Relaxed);
                    }
                }
            })?;
            if is_exact.into_inner() {
                let storage = Storage::Dense(Matrix::from(values).folded(shape).transposed());
                let mut compact = self.lend_meaning(storage);
                compact.was_frame = true;
                return Ok(compact);
            }
        }
        self.to_blanked(cpu, missing)
    }

    /// A copy of the given rows, in the given order.
    ///
    /// # Errors
    ///
    /// If a row does not exist, or the call is interrupted.
    pub fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Table<'static>> {
        if let Some(row) = rows.iter().find(|&&row| row >= self.rows()) {
            bail!("there is no row {row} among {}", self.rows());
        }
        let cpu = cpu.for_work(rows.len().saturating_mul(self.columns()));
        let storage = match &self.storage {
            Storage::Dense(matrix) => Storage::Dense(matrix.take_rows(cpu, rows)?),
            Storage::Frame { columns, .. } => {
                let columns = cpu.map(columns, |column| column.take_rows(rows))?;
                Storage::Frame { rows: rows.len(), columns }
            }
            Storage::Sparse(sparse) => Storage::Sparse(sparse.take_rows(cpu, rows)?),
        };
        Ok(self.lend_meaning(storage))
    }
}

fn copy(cpu: Cpu, matrix: &Matrix, blanks: Blanks) -> Result<Matrix<'static>> {
    let (rows, columns) = (matrix.rows(), matrix.columns());
    let values = filled(cpu, [rows, columns], copied_together(columns), |first, out| {
        matrix.read_rows(first..first + out.len() / columns, out);
        blanks.apply(out);
    })?;
    Ok(Matrix::from(values).folded([rows, columns]))
}

/// How many runs of this many values one thread copies at a time.
pub(crate) fn copied_together(run: usize) -> usize {
    (COPY_BLOCK / run.max(1)).max(1)
}

/// A copy of a table of this `shape`, made `step` rows at a time. `fill` gets the number of the
/// first of them, and their zeros. Clearing all at once would be one thread's extra pass over memory.
#[expect(unsafe_code, reason = "it lets threads be the first to write")]
pub(crate) fn filled(
    cpu: Cpu,
    [rows, width]: [usize; 2],
    step: usize,
    fill: impl Fn(usize, &mut [f32]) + Sync,
) -> Result<Vec<f32>> {
    let (mut values, len) = (Vec::<f32>::new(), rows.saturating_mul(width));
    memory::reserve(&mut values, len, format_args!("a copy of {rows} by {width} values"))?;
    let room = &mut values.spare_capacity_mut()[..len];
    memory::prefer_huge(room);
    cpu.for_each(room.chunks_mut((step * width).max(1)).enumerate(), |(index, part)| {
        // SAFETY: the part is cleared before it is lent, and zero bytes are a valid `f32`.
        fill(index * step, unsafe {
            part.as_mut_ptr().write_bytes(0, part.len());
            part.assume_init_mut()
        });
    })?;
    // SAFETY: unless it fails, `for_each` has visited every part.
    unsafe { values.set_len(len) };
    Ok(values)
}
