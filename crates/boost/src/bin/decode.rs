//! Turning bins back into a table, with each value the lowest of its bin.

use std::ops::Range;

use tensorwood_base::Result;
use tensorwood_table::{Column, Kind, Schema, Table, Zeros};

use super::{Bins, Cuts};

impl Bins {
    /// `rows` as a table that `schema`, which they were binned under, reads as the same bins.
    pub fn decode(
        &self,
        schema: &Schema,
        was_dense: bool,
        rows: &Range<usize>,
    ) -> Result<Table<'static>> {
        let features = 0..self.columns.len();
        let is_named = |feature| matches!(schema.kind(feature), Kind::Named(_));
        let is_dense =
            was_dense || schema.zeros == Zeros::AbsentIsZero || features.clone().any(is_named);
        let mut table = if is_dense {
            let column = |feature| self.decode_column(feature, schema.kind(feature), rows);
            Table::from_columns(features.clone().map(column).collect::<Result<_>>()?)?
        } else {
            let (mut ends, mut present, mut values) = (vec![0], Vec::new(), Vec::new());
            for feature in features.clone() {
                self.for_each_value(feature, rows, |row, value| {
                    present.push(row as u32);
                    values.push(value);
                });
                ends.push(values.len() as u64);
            }
            Table::from_csc([rows.len(), features.len()], ends, present, values)?
        };
        table.set_names(schema.names.as_deref().map(<[_]>::to_vec))?;
        table.with_categorical(
            features.map(|f| matches!(schema.kind(f), Kind::Codes { .. })).collect(),
        )
    }

    fn decode_column(
        &self,
        feature: usize,
        kind: &Kind,
        rows: &Range<usize>,
    ) -> Result<Column<'static>> {
        if let Kind::Named(categories) = kind {
            let mut codes = vec![-1; rows.len()];
            self.for_each_value(feature, rows, |row, code| codes[row] = code as i32);
            return Column::new(codes).with_categories(categories.clone());
        }
        let mut values = vec![f32::NAN; rows.len()];
        self.for_each_value(feature, rows, |row, value| values[row] = value);
        Ok(Column::new(values))
    }

    /// Visits the values that are not missing, each with its offset in `rows`.
    fn for_each_value(
        &self,
        feature: usize,
        rows: &Range<usize>,
        mut visit: impl FnMut(usize, f32),
    ) {
        let column = &self.columns[feature];
        column.for_each_stored(rows, |row, bin| {
            let Some(bin) = bin.checked_sub(column.shape.has_missing.into()) else { return };
            visit(
                row,
                match &self.cuts[feature] {
                    // A column with no cuts can only be split from its missing values.
                    Cuts::Numbers(lowest) => lowest.get(bin).copied().unwrap_or(f32::MIN),
                    Cuts::Categories { .. } => bin as f32,
                },
            );
        });
    }
}
