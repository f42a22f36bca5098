//! A table with each value replaced by the number of its bin.

mod build;
mod column;
mod decode;
mod sketch;

use std::sync::Arc;

pub(crate) use build::CutSource;
pub(crate) use column::{Bin, Column, Packed, with_packed};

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

    /// Whether the bins of `feature` tell which of its values are below `threshold`.
    pub fn resolves(&self, feature: usize, threshold: f32) -> bool {
        match &self.cuts[feature] {
            Cuts::Numbers(lowest) if !self.columns[feature].is_lossless => {
                let above_first = lowest.get(1..).unwrap_or_default();
                threshold == f32::NEG_INFINITY
                    || above_first.binary_search_by(|cut| cut.total_cmp(&(threshold + 0.0))).is_ok()
            }
            _ => true,
        }
    }
}
