//! A spreadsheet that loses a date's format shows its count of days instead, while dates are read
//! as seconds. A model that learnt from the one would quietly misread the other.

use std::collections::BTreeMap;
use std::ops::Range;

use tensorwood::boost::{Condition, Model};
use tensorwood::table::Table;
use tensorwood::warning::warn;

/// The years from about 1930 to 2100 as a spreadsheet's days, and from 1973 as seconds.
const DAYS: Range<f32> = 11_000.0..73_000.0;
const SECONDS: Range<f32> = 1e8..4.1e9;

/// The columns whose thresholds are all of one scale, each with the other.
pub struct Days<'a>(&'a Model, BTreeMap<usize, Range<f32>>);

impl<'a> Days<'a> {
    pub fn new(model: &'a Model) -> Self {
        let mut others = BTreeMap::new();
        let nodes = model.trees.iter().flat_map(|tree| &tree.nodes);
        for split in nodes.filter_map(|node| node.split.as_ref()) {
            let other = match split.condition {
                Condition::Below(limit) if SECONDS.contains(&limit) => Some(DAYS),
                Condition::Below(limit) if DAYS.contains(&limit) => Some(SECONDS),
                // Such a split only sets missing values apart.
                Condition::Below(limit) if limit.abs() >= f32::MAX => continue,
                _ => None,
            };
            let known = others.entry(split.feature as usize).or_insert(other.clone());
            known.take_if(|known| Some(&*known) != other.as_ref());
        }
        Self(
            model,
            others.into_iter().filter_map(|(column, other)| Some((column, other?))).collect(),
        )
    }

    /// Warns, once for each column, if all its values in these rows are of the other scale.
    pub fn check(&mut self, table: &Table, place: impl Fn(usize) -> String) {
        self.1.retain(|&position, other| {
            let column = (position < table.columns()).then(|| table.column(position)).flatten();
            let values = column.map(|column| column.to_f32()).unwrap_or_default();
            let mut present = values.iter().enumerate().filter(|(_, value)| !value.is_nan());
            let first = present.clone().next();
            let Some((row, _)) = first.filter(|_| present.all(|(_, value)| other.contains(value)))
            else {
                return true;
            };
            let [here, there] = match *other == DAYS {
                true => ["a spreadsheet's counts of days", "dates"],
                false => ["dates", "a spreadsheet's counts of days"],
            };
            warn(format!(
                "{}, column {}: the values look like {here}, but training's like {there}; if so, \
                 save them alike",
                place(row),
                crate::strangers::name(self.0, position)
            ));
            false
        });
    }
}
