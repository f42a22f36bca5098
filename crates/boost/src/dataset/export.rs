//! What a dataset tells of its values and cuts.

use tensorwood_base::{Result, error, lock};
use tensorwood_table::{Csr, Reading, Schema, View, Zeros};

use super::Dataset;
use super::content::Content;
use crate::bin::Cuts;

impl Dataset {
    /// The number of values that are not missing.
    ///
    /// # Errors
    ///
    /// If they are on a GPU and cannot be fetched.
    pub fn count_present(&self) -> Result<usize> {
        let mut count = 0;
        self.for_each_own_view(|view| {
            view.for_each_row(|_, values| count += values.iter().filter(|v| !v.is_nan()).count());
            Ok(())
        })?;
        Ok(count)
    }

    /// The values that are not missing, with categories as their codes. A binned dataset gives the
    /// lowest value of each bin.
    ///
    /// # Errors
    ///
    /// As [`count_present`](Self::count_present).
    pub fn to_csr(&self) -> Result<Csr> {
        let mut csr = Csr::default();
        self.for_each_own_view(|view| csr.extend(view, |value| !value.is_nan()))?;
        Ok(csr)
    }

    /// Visits the rows as they are stored, with NaN for the missing marker.
    pub(crate) fn for_each_own_view(
        &self,
        mut visit: impl FnMut(&View) -> Result<()>,
    ) -> Result<()> {
        let schema = Schema { zeros: Zeros::AsGiven, ..self.schema.clone() };
        self.for_each_view(&schema, Reading::default(), |_, view| visit(view))
    }

    /// Where each column's cuts start, and the cuts. A numeric column has the edges of its bins,
    /// from −∞ to ∞, and a categorical one has its codes.
    ///
    /// # Errors
    ///
    /// If it holds values, and no model has binned them yet.
    pub fn quantile_cuts(&self) -> Result<(Vec<u64>, Vec<f32>)> {
        let cuts = match &self.content {
            Content::Bins(binned) => Some(binned.cuts.clone()),
            Content::Values(values) => {
                let last = lock(&values.last_binned);
                last.as_ref().map(|(_, binned)| binned.cuts.clone())
            }
        };
        let cuts = cuts.ok_or_else(|| {
            error!("this matrix has no cuts yet; train on it first, or use a `QuantileDMatrix`")
        })?;
        let (mut starts, mut edges) = (vec![0], Vec::new());
        for column in cuts.iter() {
            if let Cuts::Categories { count } = *column {
                edges.extend((0..count).map(|code| code as f32));
            } else {
                edges.push(f32::NEG_INFINITY);
                edges.extend(column.thresholds().unwrap_or_default());
                edges.push(f32::INFINITY);
            }
            starts.push(edges.len() as u64);
        }
        Ok((starts, edges))
    }
}
