//! From a column's values to their bins.

use fearless_simd::Simd;
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::{Bin, Column, Cuts, Packed, Shape, with_packed};
use crate::rank::{RUN, Ranker};

/// A sparse column with more than one row in this many is stored densely.
const DENSE_FROM_ONE_IN: usize = 4;

/// Encodes values of which a survey found the shape.
pub(super) struct Encoder {
    /// None for categories, whose codes are their bins.
    ranker: Option<Ranker>,
    shape: Shape,
}

impl Encoder {
    pub fn new(cuts: &Cuts, shape: Shape) -> Self {
        Self { ranker: cuts.thresholds().map(Ranker::new), shape }
    }

    /// Writes the bins of `values` from `start` on.
    pub fn put(&self, level: Level, column: &mut Column, start: usize, values: &[f32]) {
        let (ranker, first) = (self.ranker.as_ref(), u32::from(self.shape.has_missing));
        with_packed!(&mut column.bins, bins => {
            let bins = &mut bins[start..][..values.len()];
            dispatch!(level, simd => encode(simd, ranker, first, values, bins));
        });
    }

    /// The column of `rows` rows, of which those `present` have `values`.
    pub fn sparse(&self, level: Level, rows: usize, present: Vec<u32>, values: Vec<f32>) -> Column {
        let (values, present) = if values.len() * DENSE_FROM_ONE_IN > rows {
            let mut dense = vec![f32::NAN; rows];
            present.iter().zip(values).for_each(|(&row, value)| dense[row as usize] = value);
            (dense, None)
        } else {
            (values, Some(present))
        };
        let mut column = Column { present, ..Column::zeros(self.shape, values.len()) };
        self.put(level, &mut column, 0, &values);
        column
    }
}

impl Column {
    /// A dense column whose rows are all in the first bin.
    pub fn zeros(shape: Shape, rows: usize) -> Self {
        Self { bins: Packed::zeros(shape.height, rows), present: None, shape }
    }
}

#[inline(always)]
fn encode<S: Simd, B: Bin>(
    simd: S,
    ranker: Option<&Ranker>,
    first: u32,
    values: &[f32],
    bins: &mut [B],
) {
    for (values, bins) in values.chunks(RUN).zip(bins.chunks_mut(RUN)) {
        let mut run = [0.0; RUN];
        run[..values.len()].copy_from_slice(values);
        let ranks = match ranker {
            Some(ranker) => ranker.rank(simd, &run),
            None => run.map(|code| code as u32),
        };
        for ((bin, rank), value) in bins.iter_mut().zip(ranks).zip(run) {
            *bin = B::narrow(if value.is_nan() { 0 } else { first + rank });
        }
    }
}
