//! What a model is fitted to and judged by.

use tensorwood_base::{Cpu, Result};

use crate::sum::sum_of;

/// The labels and weights of some rows, all finite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Targets<'a> {
    /// The number of rows.
    pub rows: usize,
    /// One run of `rows` labels for each target.
    pub labels: &'a [f32],
    /// A weight for each row: none negative, and not all zero.
    pub weights: Option<&'a [f32]>,
    /// The first row of each query group, and then `rows`. A group's rows share one weight.
    pub group_starts: Option<&'a [u32]>,
    /// The lower and the upper bound of each row's time of event. They may be infinite.
    pub bounds: Option<[&'a [f32]; 2]>,
}

impl<'a> Targets<'a> {
    /// Each target's labels.
    pub(crate) fn runs(&self) -> std::slice::ChunksExact<'a, f32> {
        self.labels.chunks_exact(self.rows.max(1))
    }

    /// The exact sum of the rows' weights.
    pub(crate) fn total_weight(&self, cpu: Cpu) -> Result<f64> {
        self.weights.map_or(Ok(self.rows as f64), |weights| sum_of(cpu, weights, None))
    }

    /// The row and value of the first label that counts and is not `valid`.
    pub(crate) fn find_invalid(&self, valid: impl Fn(f32) -> bool) -> Option<(usize, f32)> {
        // With no early exit, this first pass vectorises.
        if self.labels.iter().fold(true, |all, &label| all & valid(label)) {
            return None;
        }
        let counts = |row: usize| self.weights.is_none_or(|weights| weights[row] != 0.0);
        let mut labels = self.runs().flat_map(|labels| labels.iter().copied().enumerate());
        labels.find(|&(row, label)| !valid(label) && counts(row))
    }
}
