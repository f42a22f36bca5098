//! Values unlike any in training. A misspelt category predicts as missing, which nothing in the
//! output would show.

use std::collections::BTreeMap;

use tensorwood::boost::Model;
use tensorwood::table::{Kind, Table, Unseen};
use tensorwood::warning::warn;
use tensorwood::{Result, ensure};

use crate::days::Days;

pub struct Strangers<'a> {
    model: &'a Model,
    days: Days<'a>,
    rows: usize,
    /// By column, how many rows have one, and the first of them with its place.
    found: BTreeMap<usize, (usize, String)>,
}

impl<'a> Strangers<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, days: Days::new(model), rows: 0, found: BTreeMap::new() }
    }

    /// Takes in rows that have the model's columns, and refuses one if the model would.
    pub fn count(&mut self, table: &Table, place: impl Fn(usize) -> String) -> Result<()> {
        self.rows += table.rows();
        self.days.check(table, &place);
        for (position, kind) in self.model.schema.kinds.iter().enumerate().take(table.columns()) {
            let (Kind::Named(known), Some(column)) = (kind, table.column(position)) else {
                continue;
            };
            let Some(given) = column.categories() else { continue };
            let unseen: Vec<_> =
                given.iter().map(|name| known.code_of(name).is_none().then_some(name)).collect();
            if unseen.iter().all(Option::is_none) {
                continue;
            }
            let rows = column.codes().enumerate();
            let mut rows = rows.filter_map(|(row, code)| Some((row, unseen[code?]?)));
            let Some((row, name)) = rows.next() else { continue };
            ensure!(
                self.model.params.unseen_category != Unseen::Error,
                "{}, column {}: training never saw the category `{name}`; correct it, or add \
                 unseen_category=missing",
                place(row),
                self::name(self.model, position)
            );
            let example = || (0, format!("{:?} on {}", name.to_string(), place(row)));
            self.found.entry(position).or_insert_with(example).0 += rows.count() + 1;
        }
        Ok(())
    }

    pub fn warn(&self) {
        for (&position, (count, example)) in &self.found {
            warn(format!(
                "in column {}, {count} of {} rows have a category that training never saw, such as {example}; it counts as missing",
                self::name(self.model, position),
                self.rows
            ));
        }
    }
}

/// How a message refers to one of the model's columns.
pub fn name(model: &Model, position: usize) -> String {
    let names = model.schema.names.as_ref();
    names.map_or_else(
        || position.to_string(),
        |names| format!("`{}`", names[position].escape_debug()),
    )
}
