//! What the columns of earlier pieces held, by which later pieces are read and all are judged.

use std::collections::{BTreeMap, BTreeSet};

use tensorwood_base::{Result, bail};

use super::request::{Expect, Plan, Wanted};
use crate::Column;

/// The rows of each sort in a column of delimited text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub numbers: usize,
    pub times: usize,
    pub words: usize,
}

/// By name, the columns whose kind is inferred, and whether each has held categories.
#[derive(Default)]
pub(super) struct History(BTreeMap<String, (Tally, bool)>);

impl History {
    /// A column that has held text goes on holding categories, even if these look like numbers,
    /// and one that has held numbers may hold no words.
    ///
    /// # Errors
    ///
    /// If `plan` lacks a column that earlier files had.
    pub fn apply(&self, plan: &mut Plan) -> Result<()> {
        let names = BTreeSet::from_iter(plan.columns.iter().map(|wanted| &wanted.name));
        if let Some(name) = self.0.keys().find(|name| !names.contains(name)) {
            bail!("the data has no column `{name}`, which the files before it have");
        }
        for wanted in plan.columns.iter_mut().filter(|wanted| wanted.is_inferred) {
            wanted.expect = match self.0.get(&wanted.name) {
                Some((_, true)) => Expect::Categories(None),
                Some((tally, _)) if tally.numbers + tally.times > 0 => Expect::Numbers,
                _ => Expect::Anything,
            };
        }
        Ok(())
    }

    pub fn note(&mut self, wanted: &Wanted, column: &Column, tally: Tally) {
        if wanted.is_inferred {
            let (total, is_text) = self.0.entry(wanted.name.clone()).or_default();
            total.numbers += tally.numbers;
            total.times += tally.times;
            total.words += tally.words;
            *is_text |= column.categories().is_some();
        }
    }

    /// Refuses a column whose pieces each made sense, but do not together.
    pub fn check(&self) -> Result<()> {
        for (name, &(Tally { numbers, times, words }, _)) in &self.0 {
            let fault = match (numbers, times, words) {
                (1.., 1.., 0) => "dates in some rows, and numbers in others",
                (_, _, 1..) if numbers + times >= words => {
                    "words in its first rows, but mostly numbers or dates"
                }
                _ => continue,
            };
            bail!("column `{name}` has {fault}; correct it, or declare it categorical or ignored");
        }
        Ok(())
    }
}
