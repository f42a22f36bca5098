//! Checking the arrays that a user gives for a sparse matrix.

use tensorwood_base::{Cpu, Result, dispatch, ensure, memory};

use super::as_i32;
use crate::Matrix;

/// Checks that there is memory to put a matrix's entries into rows.
pub(super) fn check_room(rows: usize, entries: usize) -> Result<()> {
    let what = format_args!("a sparse matrix of {rows} rows and {entries} entries");
    memory::check(rows + entries, size_of::<usize>(), what)
}

pub(super) fn check_count(count: usize, axis: &str) -> Result<()> {
    ensure!(
        i32::try_from(count).is_ok(),
        "a sparse matrix has {count} {axis}s, but at most {} are supported",
        i32::MAX
    );
    Ok(())
}

/// Integers of any type, where `f64` is exact for all that could be valid.
fn integers(values: &Matrix, what: &str) -> Result<Vec<f64>> {
    ensure!(
        values.dtype().is_integer() && values.columns() == 1,
        "a sparse matrix's {what} must be a vector of integers, not {values:?}"
    );
    Ok(values.to_vec())
}

pub(super) fn checked_offsets(
    offsets: &Matrix,
    count: usize,
    indices: &Matrix,
    values: &Matrix,
) -> Result<Vec<usize>> {
    check_count(count, "row")?;
    let offsets = integers(offsets, "offsets (indptr)")?;
    ensure!(
        offsets.len() == count + 1,
        "a sparse matrix of this shape needs {} offsets (indptr), but has {}",
        count + 1,
        offsets.len()
    );
    let entries = indices.rows().min(values.rows());
    ensure!(
        offsets[0] == 0.0
            && offsets.is_sorted()
            && offsets[count] <= entries as f64
            && values.columns() == 1,
        "a sparse matrix's offsets (indptr) must rise from 0 to at most its {entries} entries"
    );
    Ok(offsets.into_iter().map(|offset| offset as usize).collect())
}

/// `indices` as packed `i32`, of which the first `entries` are below `bound`.
pub(super) fn checked_indices<'a>(
    indices: Matrix<'a>,
    entries: usize,
    bound: usize,
    axis: &str,
) -> Result<Matrix<'a>> {
    check_count(bound, axis)?;
    let indices = match indices.as_slice::<i32>() {
        Some(_) if indices.columns() == 1 => indices,
        // The cast saturates, so what is out of range stays so.
        _ => {
            Vec::from_iter(integers(&indices, "indices")?.iter().map(|&index| index as i32)).into()
        }
    };
    let used = as_i32(&indices)[..entries].iter().map(|&index| index as u32);
    let worst = dispatch!(Cpu::new(1)?.level(), _simd => used.fold(0, u32::max));
    ensure!(
        entries == 0 || (worst as usize) < bound,
        "a sparse matrix with {bound} {axis}s has an entry in {axis} {}",
        worst as i32
    );
    Ok(indices)
}
