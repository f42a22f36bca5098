//! Reading and replacing a dataset's fields and query groups.

use std::sync::Arc;

use tensorwood_base::Result;
use tensorwood_collective::Group;

use super::info::{starts_of, starts_of_queries};
use super::{Dataset, Field};
use crate::Targets;

impl Dataset {
    /// A field, as it was given.
    pub fn field(&self, field: Field) -> Option<&[f32]> {
        self.info.get(field)
    }

    /// The labels: one run of rows for each target.
    pub fn labels(&self) -> Option<&[f32]> {
        self.field(Field::Label)
    }

    /// The weight of each row, which is its group's if there are query groups.
    pub fn weights(&self) -> Option<&[f32]> {
        self.info.row_weights.as_deref().map(Vec::as_slice)
    }

    /// The base margins, row after row.
    pub fn base_margin(&self) -> Option<&[f32]> {
        self.field(Field::BaseMargin)
    }

    /// The weight of each column in column sampling.
    pub fn feature_weights(&self) -> Option<&[f32]> {
        self.field(Field::FeatureWeights)
    }

    /// The first row of each query group, and then the end of the last.
    pub fn group_starts(&self) -> Option<&[u32]> {
        self.info.group_starts.as_deref()
    }

    /// Replaces a field. A binned dataset keeps its cuts.
    ///
    /// # Errors
    ///
    /// If it has the wrong length or an invalid value. Nothing changes then. Fewer weights than
    /// rows are taken to be for query groups, and are refused at first use if they are not.
    pub fn set_field(&mut self, field: Field, values: Option<Vec<f32>>) -> Result<()> {
        let shape = [self.rows, self.columns()];
        values.as_deref().map_or(Ok(()), |values| field.check(shape, values))?;
        self.info.set(field, values);
        self.identity = Arc::default();
        if field == Field::Weight {
            self.reweigh();
        }
        Ok(())
    }

    /// Divides the rows into query groups of these sizes. Weights are then one for each group.
    /// Sizes that do not add up to the rows are refused at first use.
    ///
    /// # Errors
    ///
    /// If they add up to 2³² or more.
    pub fn set_groups(&mut self, sizes: Option<&[u32]>) -> Result<()> {
        let starts = sizes.map(|sizes| starts_of(sizes.iter().map(|&size| size as usize)));
        self.info.group_starts = starts.transpose()?;
        self.reweigh();
        Ok(())
    }

    /// Makes a query group of each run of equal ids.
    ///
    /// # Errors
    ///
    /// If there is not an id for each row, or they are not sorted.
    pub fn set_qid(&mut self, qid: &[u64]) -> Result<()> {
        self.info.group_starts = Some(starts_of_queries(self.rows, qid)?);
        self.reweigh();
        Ok(())
    }

    fn reweigh(&mut self) {
        self.info.settle(self.rows);
        self.forget_bins();
    }

    /// What objectives and metrics read, if groups and weights fit the rows.
    pub(crate) fn targets<'a>(&'a self, group: &'a Group) -> Result<Targets<'a>> {
        Ok(Targets { group, ..self.info.targets(self.rows)? })
    }

    pub(crate) fn shared_weights(&self) -> Option<Arc<Vec<f32>>> {
        self.info.row_weights.clone()
    }
}
