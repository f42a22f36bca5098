//! Arrays with a run of rows for each output: margins and labels.

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, memory};
use tensorwood_table::transpose_singles;

/// The transpose of a matrix whose rows have `width` values. It turns labels that come row
/// after row into a run for each target, and back.
pub fn transposed(values: &[f32], width: usize) -> Vec<f32> {
    if width <= 1 || width == values.len() {
        return values.to_vec();
    }
    let level = Level::current();
    let (rows, mut columns) = (values.len() / width, vec![0.0; values.len()]);
    memory::prefer_huge(&mut columns);
    transpose_singles(level, (values, width), [rows, width], (&mut columns, rows));
    columns
}

/// Empties `margins`, and makes room for those of `rows` rows.
pub(crate) fn make_room(margins: &mut Vec<f32>, rows: usize, outputs: usize) -> Result<()> {
    margins.clear();
    let what = format_args!("the margins of {rows} rows and {outputs} outputs");
    memory::reserve(margins, rows.saturating_mul(outputs), what)?;
    memory::prefer_huge(margins.spare_capacity_mut());
    Ok(())
}
