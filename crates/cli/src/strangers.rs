//! Categories that training never saw. A misspelt one predicts as missing, which nothing in the
//! output would show.

use std::collections::BTreeMap;

use tensorwood::boost::Model;
use tensorwood::table::{Kind, Table, Unseen};
use tensorwood::warning::warn;

#[derive(Default)]
pub struct Strangers {
    rows: usize,
    /// By column, how many rows have one, and the first of them.
    found: BTreeMap<usize, (usize, String)>,
}

impl Strangers {
    /// Takes in rows that have the model's columns.
    pub fn count(&mut self, model: &Model, table: &Table) {
        self.rows += table.rows();
        for (position, kind) in model.schema.kinds.iter().enumerate().take(table.columns()) {
            let (Kind::Named(known), Some(column)) = (kind, table.column(position)) else {
                continue;
            };
            let Some(given) = column.categories() else { continue };
            let unseen: Vec<_> =
                given.iter().map(|name| known.code_of(name).is_none().then_some(name)).collect();
            let mut rows = column.codes().filter_map(|code| unseen[code?]);
            if let Some(example) = rows.next() {
                self.found.entry(position).or_insert((0, example.to_string())).0 +=
                    rows.count() + 1;
            }
        }
    }

    pub fn warn(self, model: &Model) {
        if model.params.unseen_category == Unseen::Error {
            return;
        }
        for (position, (count, example)) in self.found {
            let names = model.schema.names.as_ref();
            let name = names
                .map_or_else(|| position.to_string(), |names| format!("{:?}", names[position]));
            warn(format!(
                "in column {name}, {count} of {} rows have a category that training never saw, such as {example:?}; it counts as missing",
                self.rows
            ));
        }
    }
}
