//! A table with each value replaced by the number of its bin.

mod build;
mod column;
mod cuts;
mod decode;
mod distinct;
mod encode;
mod parts;
mod sketch;
mod store;
mod survey;
mod tally;

use std::sync::Arc;

pub(crate) use build::{CutSource, check_rows};
pub(crate) use column::{Bin, Column, Packed, Shape, with_packed};
pub(crate) use cuts::CutRules;
pub(crate) use parts::{Paging, Parts, Visit};
pub(crate) use sketch::Sampling;
pub(crate) use store::{Columns, Pages, Store};
pub(crate) use tally::Tally;

/// How one column's values fall into bins.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Cuts {
    /// The lowest value of each bin, ascending. The first bin also takes anything lower.
    Numbers(Vec<f32>),
    /// A bin for each code; those below `count` occur in rows that have weight.
    Categories { count: u32 },
}

/// The binned columns of a table.
#[derive(Debug)]
pub(crate) struct Bins {
    pub rows: usize,
    /// Shared with the tables that were binned like this one.
    pub cuts: Arc<[Cuts]>,
    pub columns: Vec<Column>,
}

impl Bins {
    /// How many bins the average row stores; at least one.
    pub fn stored_per_row(&self) -> usize {
        let stored: usize =
            self.columns.iter().map(|column| column.positions(&(0..self.rows)).len()).sum();
        (stored / self.rows.max(1)).max(1)
    }
}

impl Cuts {
    /// Where one numeric bin ends and the next begins; none for categories.
    pub fn thresholds(&self) -> Option<&[f32]> {
        match self {
            Self::Numbers(lowest) => Some(lowest.get(1..).unwrap_or_default()),
            Self::Categories { .. } => None,
        }
    }
}
