//! Tables made from other tables: joined end to end, or recoded.

use tensorwood_base::{Result, ensure, memory};

use crate::table::Storage;
use crate::{Column, Csr, Kind, Reading, Schema, Table, Unseen, View};

impl Table<'_> {
    /// Joins batches of rows end to end. The result is sparse if any batch is, and a column has
    /// the categories of all the batches.
    ///
    /// # Errors
    ///
    /// If there is no batch, or they do not have the same columns.
    pub fn concat(mut batches: Vec<Table<'static>>) -> Result<Table<'static>> {
        ensure!(!batches.is_empty(), "there must be at least 1 batch of rows, but there is none");
        if batches.len() == 1 {
            return Ok(batches.remove(0));
        }
        let widest = batches.iter().max_by_key(|batch| batch.columns()).unwrap_or(&batches[0]);
        for (index, batch) in batches.iter().enumerate() {
            batch
                .check_like(widest)
                .map_err(|error| error.context(format_args!("batch {index}")))?;
        }
        let shape = [batches.iter().map(Table::rows).sum(), widest.columns()];
        let joined = if batches.iter().any(Table::is_sparse) {
            let mut all = Csr::default();
            for batch in &batches {
                all.extend(&batch.stored()?, |value| batch.is_sparse() || !value.is_nan())?;
            }
            all.into_table(shape[1])?
        } else if batches.iter().any(Table::is_frame) {
            let columns = (0..shape[1]).map(|column| join_column(&batches, column));
            Table::frame(shape[0], columns.collect::<Result<_>>()?)
        } else {
            memory::check(shape[0] * shape[1], size_of::<f32>(), "the joined batches")?;
            let mut values = vec![0.0; shape[0] * shape[1]];
            let mut start = 0;
            for batch in &batches {
                batch.stored()?.read_rows(0..batch.rows(), &mut values[start..]);
                start += batch.rows() * shape[1];
            }
            Table::from_vec(values, shape[1])?
        };
        Ok(widest.lend_meaning(joined.storage))
    }

    fn check_like(&self, other: &Table) -> Result<()> {
        let (ours, theirs) = (self.columns(), other.columns());
        ensure!(
            ours == theirs || self.is_sparse(),
            "it has {ours} columns, but another batch has {theirs}"
        );
        ensure!(
            self.names() == other.names(),
            "its columns' names differ from another batch's; give them in one order"
        );
        let kind = |table: &Table, column| match table.dictionary(column) {
            Some(_) => "named categories",
            None if table.holds_codes(column) => "category codes",
            None => "numbers",
        };
        for column in 0..if self.is_plain() && other.is_plain() { 0 } else { ours } {
            self.check_readable(column)?;
            let (here, there) = (kind(self, column), kind(other, column));
            ensure!(
                here == there,
                "Inconsistent feature types: {} holds {here}, but {there} in another batch; convert \
                 it alike in all",
                self.describe(column)
            );
        }
        Ok(())
    }

    /// The stored numbers of a table that has no named categories.
    pub(crate) fn stored(&self) -> Result<View<'_>> {
        Schema::numbers(self.columns()).view(self, Reading::default())
    }

    /// The same frame with the categories in `kinds`, and the codes that those give its values.
    ///
    /// # Errors
    ///
    /// If there is not a kind for each column, or a row has a category that its kind lacks.
    pub fn recoded(&self, kinds: &[Kind]) -> Result<Self> {
        let Storage::Frame { rows, columns } = &self.storage else { return Ok(self.clone()) };
        ensure!(
            kinds.len() == columns.len(),
            "the data has {} columns, but the categories given are for {}",
            columns.len(),
            kinds.len()
        );
        let schema = Schema { kinds: kinds.to_vec(), ..Schema::numbers(kinds.len()) };
        let view = schema.view(self, Reading { unseen: Unseen::Error, ..Reading::default() })?;
        let level = tensorwood_base::Cpu::new(1)?.level();
        let recode = |(position, column): (usize, &Column<'_>)| {
            let Kind::Named(names) = &kinds[position] else { return Ok(None) };
            let mut codes = vec![0.0; column.rows()];
            view.read_columns(level, &[position as u32], 0..*rows, &mut codes, *rows);
            Column::new(codes).with_categories(names.clone()).map(Some)
        };
        let recoded = columns
            .iter()
            .enumerate()
            .map(|item| recode(item).map(|recoded| recoded.unwrap_or_else(|| item.1.clone())));
        let columns = recoded.collect::<Result<_>>()?;
        Ok(self.lend_meaning(Storage::Frame { rows: *rows, columns }))
    }
}

fn join_column(batches: &[Table<'static>], column: usize) -> Result<Column<'static>> {
    join_parts(batches.iter().filter_map(|batch| batch.column(column)).collect())
}

/// As [`Column::concat`], for numbers of any types too.
pub(crate) fn join_parts(parts: Vec<Column<'static>>) -> Result<Column<'static>> {
    let is_mixed = parts.iter().any(|part| part.dtype() != parts[0].dtype());
    if is_mixed && parts[0].categories().is_none() {
        return Ok(Column::new(parts.iter().flat_map(Column::to_f64).collect::<Vec<_>>()));
    }
    Column::concat(parts)
}
