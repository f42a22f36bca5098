//! Noticing columns that `f32` cannot do justice to.

use hashbrown::HashMap;
use tensorwood_base::blocks;
use tensorwood_base::warning::warn;

use crate::Table;
use crate::table::Storage;

/// The sample is a few runs of adjacent rows, since neighbours are the likeliest to merge.
const RUNS: usize = 4;
const RUN_ROWS: usize = 32;

/// Columns that a warning names.
const SHOWN: usize = 5;

impl Table<'_> {
    /// Warns of columns, such as epoch seconds, in which `f32` merges much of a sample's distinct
    /// values.
    pub fn warn_of_merged_values(&self) {
        self.warn_of_merged(|column| self.describe(column));
    }

    /// As [`warn_of_merged_values`](Self::warn_of_merged_values), for a table of labels.
    pub fn warn_of_merged_labels(&self) {
        self.warn_of_merged(|column| match self.columns() {
            1 => "column `label`".into(),
            _ => format!("column {column} of `label`"),
        });
    }

    fn warn_of_merged(&self, describe: impl Fn(usize) -> String) {
        let spacing = self.rows().div_ceil(RUNS).max(RUN_ROWS);
        let runs = || {
            blocks(0..self.rows(), spacing)
                .map(|rows| rows.start..rows.end.min(rows.start + RUN_ROWS))
        };
        let mut merged = Vec::new();
        match &self.storage {
            Storage::Sparse(sparse) if !sparse.dtype().fits_f32() => {
                let mut samples = HashMap::<usize, Vec<f64>>::new();
                for rows in runs() {
                    let note = |_, column, value| samples.entry(column).or_default().push(value);
                    sparse.for_each(rows, 0..sparse.columns(), note);
                }
                merged.extend(
                    samples
                        .into_iter()
                        .filter_map(|(column, sample)| merges(sample).then_some(column)),
                );
                merged.sort_unstable();
            }
            Storage::Dense(matrix) if matrix.dtype().fits_f32() => {}
            _ => merged.extend((0..self.columns()).filter(|&column| {
                self.column(column).filter(|column| !column.dtype().fits_f32()).is_some_and(
                    |column| {
                        let mut sample = Vec::new();
                        for rows in runs() {
                            let start = sample.len();
                            sample.resize(start + rows.len(), 0.0);
                            column.read(rows.start, &mut sample[start..]);
                        }
                        merges(sample)
                    },
                )
            })),
        }
        if merged.is_empty() {
            return;
        }
        let mut names: Vec<_> = merged.iter().take(SHOWN).map(|&column| describe(column)).collect();
        if merged.len() > SHOWN {
            names.push(format!("{} more", merged.len() - SHOWN));
        }
        warn(format!(
            "float32, in which trees compare values, merges distinct values of {}; if they \
             matter, subtract an offset or rescale",
            names.join(", ")
        ));
    }
}

/// Whether rounding to `f32` loses at least half of the distinct values. Those that differ only by
/// `f64`'s own rounding, as 0.1 + 0.2 and 0.3 do, count as one.
fn merges(mut sample: Vec<f64>) -> bool {
    sample.retain(|value| value.is_finite());
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup_by(|a, b| (*a - *b).abs() <= a.abs() * 1e-12);
    let distinct = sample.len();
    sample.dedup_by_key(|value| *value as f32);
    distinct > 1 && sample.len() * 2 <= distinct
}
