//! From what is learnt of a numeric column to its cuts, on any device.
//!
//! A column with too many distinct values is sampled. Each row that has weight gets a random
//! priority below 2³¹, and the sample is the values whose priority is below that bound, halved
//! until they are few enough. A heavy row's priority is halved beforehand, so that a few rows that
//! hold most of the weight are not missed.

use tensorwood_base::{Cpu, Result};
use tensorwood_collective::Group;

use super::Cuts;
use crate::random::Stream;
use crate::rank::from_sort_key;
use crate::sum::{count_weighty, total_weight};

/// Quantiles come from a sample of at most this many values a bin, and at least half as many.
const SAMPLE_PER_BIN: usize = 128;
const SMALLEST_SAMPLE: usize = 8192;

/// A value, and the weight that it is thought to have in its column.
pub(crate) type Weighted = (f32, f64);

/// What all the columns of one table share.
#[derive(Clone, Copy)]
pub(crate) struct CutRules<'a> {
    pub max_bin: usize,
    pub has_weightless_rows: bool,
    /// Those of this worker. The other fields are about the rows of all.
    rows: usize,
    weights: Option<&'a [f32]>,
    weighty_rows: usize,
    /// Those of them that earlier workers have.
    weighty_before: usize,
    mean_weight: f32,
}

impl<'a> CutRules<'a> {
    pub fn new(
        cpu: Cpu,
        group: &Group,
        rows: usize,
        weights: Option<&'a [f32]>,
        max_bin: u32,
    ) -> Result<Self> {
        let (weighty_before, weighty_rows) = group.sum_before(count_weighty(rows, weights))?;
        Ok(Self {
            max_bin: max_bin as usize,
            has_weightless_rows: weighty_rows < group.sum(rows)?,
            rows,
            weights,
            weighty_rows,
            weighty_before,
            mean_weight: (total_weight(cpu, group, rows, weights)? / weighty_rows as f64) as f32,
        })
    }

    /// The same rules, to [weigh](Self::weigh) a sample whose rows have these weights.
    pub fn with_weights<'w>(&self, weights: &'w [f32]) -> CutRules<'w>
    where
        'a: 'w,
    {
        CutRules { rows: weights.len(), weights: Some(weights), ..*self }
    }

    /// The top 31 bits of its `n`th value, counted from 1, are for the `n`th row that has weight.
    pub fn stream() -> Stream {
        Stream::new(0)
    }

    /// Each row's priority. One without weight has the largest number, which is in no sample.
    pub fn priorities(&self) -> Vec<u32> {
        let (stream, mut weighty) = (Self::stream(), self.weighty_before as u64);
        let priority = |row| match self.weight(row) {
            0.0 => u32::MAX,
            weight => {
                weighty += 1;
                (stream.at(weighty) >> 33) as u32 >> self.halvings(weight)
            }
        };
        (0..self.rows).map(priority).collect()
    }

    pub fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// How many times over `weight` is double the mean.
    fn halvings(&self, weight: f32) -> u32 {
        (weight.to_bits().saturating_sub(self.mean_weight.to_bits()) >> 23).min(31)
    }

    /// The most values in a sample.
    pub fn sample_size(&self) -> usize {
        SMALLEST_SAMPLE.max(SAMPLE_PER_BIN * self.max_bin)
    }

    /// The cuts for at most `max_bin` distinct values, given their sort keys among zeros.
    pub fn of_distinct(&self, mut keys: Vec<u32>) -> Cuts {
        keys.retain(|&key| key != 0);
        keys.sort_unstable();
        Cuts::Numbers(keys.iter().map(|&key| from_sort_key(key)).collect())
    }

    /// The ascending distinct values of a sample whose bound was halved `halvings` times. It has a
    /// sort key above each row.
    pub fn weigh(&self, sample: &mut [u64], halvings: u32) -> Vec<Weighted> {
        sample.sort_unstable();
        let stands_for = |&entry: &u64| {
            let weight = self.weight(entry as u32 as usize);
            f64::from(weight) * f64::from(1_u32 << halvings.saturating_sub(self.halvings(weight)))
        };
        let mut values = Vec::with_capacity(sample.len());
        let runs = sample.chunk_by(|a, b| a >> 32 == b >> 32);
        values.extend(
            runs.map(|run| {
                (from_sort_key((run[0] >> 32) as u32), run.iter().map(stands_for).sum())
            }),
        );
        values
    }

    /// Whether a few common values have crowded the others out of a sample, which would leave bins
    /// unused. Those others are then sampled on their own.
    pub fn is_crowded(&self, values: &[Weighted]) -> bool {
        values.len() < self.max_bin
    }

    /// The cuts for ascending `values`, of a column that is present in `count` rows with weight.
    pub fn of_weighted(&self, values: &[Weighted], count: usize) -> Cuts {
        // One bin less is a small price for keeping missing values within a byte.
        let makes_room = self.max_bin == 256 && count < self.weighty_rows;
        Cuts::Numbers(quantiles(values, self.max_bin - usize::from(makes_room)))
    }
}

/// The lowest values of at most `bins` bins of about equal weight.
fn quantiles(values: &[Weighted], bins: usize) -> Vec<f32> {
    if values.len() <= bins {
        return values.iter().map(|&(value, _)| value).collect();
    }
    // A value that outweighs a bin still fills only one. Capping it leaves more bins to the rest.
    let (mut cap, mut remaining) = (f64::INFINITY, 0.0);
    for _ in 0..16 {
        let light = values.iter().map(|&(_, weight)| weight).filter(|&weight| weight < cap);
        let (light_count, light_weight) = light.fold((0, 0.0), |(n, sum), w| (n + 1, sum + w));
        let heavy = values.len() - light_count;
        let share = light_weight / bins.saturating_sub(heavy).max(1) as f64;
        if share >= cap {
            break;
        }
        cap = share;
        remaining = values.iter().map(|&(_, weight)| weight.min(cap)).sum();
    }
    let (mut lowest, mut room) = (Vec::with_capacity(bins), 0.0);
    for &(value, weight) in values {
        let share = remaining / (bins - lowest.len()).max(1) as f64;
        // A bin to itself cuts its neighbours' short, so it gets one only while there are enough.
        let is_alone = weight >= cap && share <= 1.5 * cap;
        let weight = weight.min(cap);
        if (is_alone || weight / 2.0 >= room) && lowest.len() < bins {
            room = if is_alone { 0.0 } else { share };
            lowest.push(value);
        }
        room -= weight;
        remaining -= weight;
    }
    lowest
}
