//! Choosing a column's cuts in one pass over its values.
//!
//! Cuts depend only on the rows that have weight, and on their order: never on threads or tiles.

use super::Cuts;
use crate::random::Stream;
use crate::rank::{from_sort_key, sort_key};

/// Quantiles come from a sample of at most this many values a bin, and at least half as many.
const SAMPLE_PER_BIN: usize = 128;
const SMALLEST_SAMPLE: usize = 8192;

/// The stream that gives the `n`th row with weight, counted from 1, its priority in the top 31 bits.
/// A column's sample is its values whose priority is below 2³¹, halved until they are few enough.
pub(crate) fn priorities() -> Stream {
    Stream::new(0)
}

/// How what is learnt of a numeric column becomes its cuts, on any device. Each method also says
/// whether those give every value a bin of its own.
pub(crate) struct CutRules<'a> {
    max_bin: usize,
    weights: Option<&'a [f32]>,
    weighty_rows: usize,
    has_weightless_rows: bool,
}

impl<'a> CutRules<'a> {
    pub fn new(rows: usize, weights: Option<&'a [f32]>, max_bin: u32) -> Self {
        let weighty_rows =
            weights.map_or(rows, |all| all.iter().filter(|&&weight| weight > 0.0).count());
        Self {
            max_bin: max_bin as usize,
            weights,
            weighty_rows,
            has_weightless_rows: weighty_rows < rows,
        }
    }

    /// The most values in a sample.
    pub fn sample_size(&self) -> usize {
        SMALLEST_SAMPLE.max(SAMPLE_PER_BIN * self.max_bin)
    }

    /// `keys` are the sort keys of at most `max_bin` distinct values, among zeros.
    pub fn of_distinct(&self, mut keys: Vec<u32>) -> (Cuts, bool) {
        keys.retain(|&key| key != 0);
        keys.sort_unstable();
        (
            Cuts::Numbers(keys.iter().map(|&key| from_sort_key(key)).collect()),
            !self.has_weightless_rows,
        )
    }

    /// `sample` has a sort key above each row. It was drawn from `count` values.
    pub fn of_sample(&self, sample: &mut [u64], count: usize) -> (Cuts, bool) {
        sample.sort_unstable();
        let weight = |&entry: &u64| {
            self.weights.map_or(1.0, |weights| f64::from(weights[entry as u32 as usize]))
        };
        let runs = sample.chunk_by(|a, b| a >> 32 == b >> 32);
        let mut values = Vec::with_capacity(sample.len());
        values.extend(
            runs.map(|run| (from_sort_key((run[0] >> 32) as u32), run.iter().map(weight).sum())),
        );
        // One bin less is a small price for keeping missing values within a byte.
        let makes_room = self.max_bin == 256 && count < self.weighty_rows;
        (Cuts::Numbers(quantiles(&values, self.max_bin - usize::from(makes_room))), false)
    }
}

/// What all the sketches of one table share.
pub(super) struct Sampling<'a> {
    rules: CutRules<'a>,
    /// Rows without weight have the largest, which is in no sample.
    priorities: Vec<u32>,
}

impl<'a> Sampling<'a> {
    pub fn new(rows: usize, weights: Option<&'a [f32]>, max_bin: u32) -> Self {
        let (stream, mut weighty) = (priorities(), 0);
        let priority = |row: usize| {
            if weights.is_some_and(|weights| weights[row] == 0.0) {
                return u32::MAX;
            }
            weighty += 1;
            (stream.at(weighty) >> 33) as u32
        };
        Self {
            rules: CutRules::new(rows, weights, max_bin),
            priorities: (0..rows).map(priority).collect(),
        }
    }

    fn has_weight(&self, row: usize) -> bool {
        !self.rules.has_weightless_rows || self.priorities[row] != u32::MAX
    }
}

/// A summary of the values seen so far in one column.
pub(super) struct Sketch<'a> {
    sampling: &'a Sampling<'a>,
    seen: Seen,
    /// Values that are not missing, in rows that have weight.
    count: usize,
}

enum Seen {
    Numbers {
        /// Every distinct value, until there are more than `max_bin`.
        distinct: Option<Distinct>,
        /// A value's sort key above its row.
        sample: Vec<u64>,
        priority_limit: u32,
    },
    Categories {
        count: u32,
    },
}

impl<'a> Sketch<'a> {
    /// A sketch for at most `values` values.
    pub fn new(sampling: &'a Sampling<'a>, is_categorical: bool, values: usize) -> Self {
        let seen = if is_categorical {
            Seen::Categories { count: 0 }
        } else {
            let distinct = Some(Distinct::new(sampling.rules.max_bin.min(values)));
            Seen::Numbers { distinct, sample: Vec::new(), priority_limit: 1 << 31 }
        };
        Self { sampling, seen, count: 0 }
    }

    /// Takes in `values`, which come from `rows`.
    #[inline(always)]
    pub fn add(&mut self, rows: impl Iterator<Item = usize> + Clone, values: &[f32]) {
        let sampling = self.sampling;
        let entries = rows.zip(values.iter().copied());
        let counts = |&(row, value): &(usize, f32)| !value.is_nan() & sampling.has_weight(row);
        self.count += entries.clone().filter(counts).count();
        match &mut self.seen {
            Seen::Categories { count } => {
                let above = entries.filter(counts).map(|(_, code)| (code as u32).saturating_add(1));
                *count = above.fold(*count, u32::max);
            }
            Seen::Numbers { distinct, sample, priority_limit } => {
                distinct.take_if(|set| !entries.clone().filter(counts).all(|(_, x)| set.insert(x)));
                let mut len = sample.len();
                sample.resize(len + values.len(), 0);
                for (row, value) in entries {
                    sample[len] = u64::from(sort_key(value)) << 32 | row as u64;
                    len +=
                        usize::from(!value.is_nan() & (sampling.priorities[row] < *priority_limit));
                }
                sample.truncate(len);
                while sample.len() > sampling.rules.sample_size() {
                    *priority_limit /= 2;
                    let mut kept = 0;
                    for at in 0..sample.len() {
                        sample[kept] = sample[at];
                        let priority = sampling.priorities[sample[at] as u32 as usize];
                        kept += usize::from(priority < *priority_limit);
                    }
                    sample.truncate(kept);
                }
            }
        }
    }

    /// The cuts, and whether they give every value of the column a bin of its own.
    pub fn finish(self) -> (Cuts, bool) {
        match self.seen {
            Seen::Categories { count } => (Cuts::Categories { count }, true),
            Seen::Numbers { distinct: Some(set), .. } => self.sampling.rules.of_distinct(set.slots),
            Seen::Numbers { mut sample, .. } => {
                self.sampling.rules.of_sample(&mut sample, self.count)
            }
        }
    }
}

/// The lowest values of at most `bins` bins of about equal weight.
fn quantiles(values: &[(f32, f64)], bins: usize) -> Vec<f32> {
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

/// A bounded set of numbers. It is mostly asked for what it has, so it is kept nearly empty and a
/// lookup is one comparison.
struct Distinct {
    /// Sort keys; 0 is that of a NaN, and marks a free slot.
    slots: Vec<u32>,
    room: usize,
}

impl Distinct {
    fn new(room: usize) -> Self {
        Self { slots: vec![0; (8 * room + 2).next_power_of_two()], room }
    }

    /// Whether `value` is now in the set.
    #[inline(always)]
    fn insert(&mut self, value: f32) -> bool {
        let key = sort_key(value);
        let hash = u64::from(key).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut slot = (hash >> (64 - self.slots.len().trailing_zeros())) as usize;
        while self.slots[slot] != key {
            if self.slots[slot] != 0 {
                slot = (slot + 1) & (self.slots.len() - 1);
            } else if self.room == 0 {
                return false;
            } else {
                self.slots[slot] = key;
                self.room -= 1;
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cuts(values: &[f32], weights: Option<&[f32]>, max_bin: u32, tile: usize) -> Vec<f32> {
        let sampling = Sampling::new(values.len(), weights, max_bin);
        let mut sketch = Sketch::new(&sampling, false, values.len());
        values.chunks(tile).enumerate().for_each(|(i, run)| sketch.add(i * tile.., run));
        let (Cuts::Numbers(lowest), _) = sketch.finish() else { panic!("not numbers") };
        lowest
    }

    fn uniform(rows: u64) -> Vec<f32> {
        (0..rows).map(|row| Stream::new(7).below(row, 1_000_000) as f32).collect()
    }

    #[test]
    fn a_rare_value_gets_its_bin() {
        let mut values = vec![-0.0; 200_000];
        values[..3].copy_from_slice(&[0.0, f32::NAN, f32::INFINITY]);
        values[123_456] = -5.0;
        assert_eq!(cuts(&values, None, 3, 1000), [-5.0, 0.0, f32::INFINITY]);
    }

    #[test]
    fn bins_are_even_and_do_not_depend_on_tiles_or_weightless_rows() {
        let values = uniform(100_000);
        let plain = cuts(&values, None, 16, 100_000);
        assert_eq!(plain.len(), 16);
        assert!(
            plain.iter().enumerate().all(|(i, cut)| (cut - i as f32 * 62_500.0).abs() < 25_000.0)
        );
        assert_eq!(cuts(&values, None, 16, 77), plain);
        let padded: Vec<f32> = values.iter().flat_map(|&value| [value, -1.0]).collect();
        assert_eq!(cuts(&padded, Some(&[1.0, 0.0].repeat(100_000)), 16, 512), plain);
    }

    #[test]
    fn a_common_value_takes_one_bin_and_leaves_the_rest() {
        let spike = |(row, value)| if row % 10 == 0 { value } else { 500_000.5 };
        let values: Vec<f32> = uniform(8000).into_iter().enumerate().map(spike).collect();
        let lowest = cuts(&values, None, 32, 512);
        assert_eq!(lowest.len(), 32);
        let at = lowest.iter().position(|&cut| cut == 500_000.5).expect("it starts a bin");
        assert!((13..=18).contains(&at), "{at} bins lie below it");
        assert!(values.iter().all(|&x| x <= lowest[at] || x >= lowest[at + 1]));
    }

    #[test]
    fn many_common_values_do_not_use_up_the_bins() {
        let mostly_round = |(row, value): (usize, f32)| {
            if row % 5 == 0 { value } else { (value / 20_000.0).floor() * 20_000.0 }
        };
        let values: Vec<f32> = uniform(8000).into_iter().enumerate().map(mostly_round).collect();
        let lowest = cuts(&values, None, 64, 512);
        let mut edges = lowest.iter().zip(lowest[1..].iter().chain([&1e6]));
        assert!(edges.all(|(low, high)| high - low < 50_000.0), "{lowest:?}");
    }
}
