//! Carrying a binned dataset's cuts across a copy of its table, as pickling makes.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_table::Reading;

use super::Dataset;
use super::content::{Binned, Content};
use crate::bin::{Bins, CutSource, Cuts};

impl Dataset {
    /// What [`to_table`](Self::to_table) leaves out: each column whose bins may have merged values,
    /// with the lowest value of each bin.
    pub fn lossy_cuts(&self) -> Vec<(usize, Vec<f32>)> {
        let Content::Bins(binned) = &self.content else { return Vec::new() };
        let lossy = |column: usize| match &binned.cuts[column] {
            Cuts::Numbers(lowest) if !binned.shapes[column].is_lossless => {
                Some((column, lowest.clone()))
            }
            _ => None,
        };
        (0..self.columns()).filter_map(lossy).collect()
    }

    /// Gives a dataset that was binned from another's table that one's
    /// [`lossy_cuts`](Self::lossy_cuts), so that it refuses the same models.
    ///
    /// # Errors
    ///
    /// If they are not ascending cuts for numeric columns.
    pub fn restore_cuts(&mut self, lossy: Vec<(usize, Vec<f32>)>) -> Result<()> {
        let (Content::Bins(binned), false) = (&self.content, lossy.is_empty()) else {
            return Ok(());
        };
        let (mut cuts, mut shapes) = (binned.cuts.to_vec(), binned.shapes.clone());
        for (column, lowest) in lossy {
            ensure!(
                matches!(cuts.get(column), Some(Cuts::Numbers(_)))
                    && lowest.is_sorted_by(|a, b| a < b),
                "the cuts for column {column} do not suit this matrix"
            );
            (cuts[column], shapes[column].is_lossless) = (Cuts::Numbers(lowest), false);
        }
        let (table, cuts) = (self.to_table()?, Arc::from(cuts));
        let view = self.schema.view(&table, Reading::default())?;
        let mut bins =
            Bins::new(Cpu::new(self.threads)?, &view, &self.schema, CutSource::Given(&cuts))?;
        for (column, shape) in bins.columns.iter_mut().zip(shapes) {
            column.shape.is_lossless = shape.is_lossless;
        }
        self.content = Content::Bins(Binned::on_host(bins, binned.max_bin));
        self.forget_bins();
        Ok(())
    }
}
