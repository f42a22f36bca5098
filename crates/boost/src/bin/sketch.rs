//! Learning a column's cuts in one pass over its values, or seldom two.
//!
//! Cuts depend only on the rows that have weight, and on their order: never on threads, tiles
//! or workers.

use std::mem::{replace, take};

use tensorwood_base::Result;
use tensorwood_collective::Group;

use super::Cuts;
use super::cuts::{CutRules, Weighted};
use super::distinct::Distinct;
use crate::rank::{from_sort_key, sort_key};

/// What all the sketches of one table share.
pub(crate) struct Sampling<'a> {
    rules: &'a CutRules<'a>,
    priorities: Vec<u32>,
}

impl<'a> Sampling<'a> {
    pub fn new(rules: &'a CutRules<'a>) -> Self {
        Self { rules, priorities: rules.priorities() }
    }

    fn has_weight(&self, row: usize) -> bool {
        !self.rules.has_weightless_rows || self.priorities[row] != u32::MAX
    }

    /// The cuts of a whole numeric column.
    pub fn cuts(&self, values: &[f32]) -> Cuts {
        let mut sketch = Sketch::new(self, false, values.len());
        loop {
            values.chunks(1024).enumerate().for_each(|(tile, run)| sketch.add(1024 * tile.., run));
            if let Some((cuts, _)) = sketch.end_pass() {
                return cuts;
            }
        }
    }
}

/// A summary of the values seen so far in one column.
pub(super) struct Sketch<'a> {
    sampling: &'a Sampling<'a>,
    stage: Stage,
    /// Values that are not missing, in rows that have weight.
    count: usize,
    /// A value's sort key above its row.
    sample: Vec<u64>,
    /// How many times the bound on its priorities has been halved.
    halvings: u32,
    /// Once the workers have pooled their samples, the rows are places among these weights.
    pooled_weights: Option<Vec<f32>>,
}

enum Stage {
    Categories {
        count: u32,
    },
    /// There are at most `max_bin` distinct values so far, and these are they.
    Few(Distinct),
    Many,
    /// A second pass, which leaves out the values that the first sample held.
    Others(Distinct, Vec<Weighted>),
}

impl<'a> Sketch<'a> {
    /// It starts with room for this many `values`.
    pub fn new(sampling: &'a Sampling<'a>, is_categorical: bool, values: usize) -> Self {
        let stage = if is_categorical {
            Stage::Categories { count: 0 }
        } else {
            Stage::Few(Distinct::new(sampling.rules.max_bin, values))
        };
        Self { sampling, stage, count: 0, sample: Vec::new(), halvings: 0, pooled_weights: None }
    }

    /// Takes in `values`, which come from `rows`.
    #[inline(always)]
    pub fn add(&mut self, rows: impl Iterator<Item = usize> + Clone, values: &[f32]) {
        let sampling = self.sampling;
        let entries = rows.zip(values.iter().copied());
        let mut counted =
            entries.clone().filter(|&(row, value)| !value.is_nan() & sampling.has_weight(row));
        self.count += counted.clone().count();
        match &mut self.stage {
            Stage::Categories { count } => {
                *count =
                    counted.map(|(_, code)| (code as u32).saturating_add(1)).fold(*count, u32::max);
                return;
            }
            Stage::Few(set) => {
                if !counted.all(|(_, value)| set.insert(value)) {
                    self.stage = Stage::Many;
                }
            }
            Stage::Many => {}
            // The set is full, so it takes only what it has.
            Stage::Others(common, _) => {
                let others: Vec<_> = counted.filter(|&(_, value)| !common.insert(value)).collect();
                return self.draw(others.len(), others.into_iter());
            }
        }
        self.draw(values.len(), entries);
    }

    #[inline(always)]
    fn draw(&mut self, most: usize, entries: impl Iterator<Item = (usize, f32)>) {
        let (sample, priorities) = (&mut self.sample, &self.sampling.priorities[..]);
        let (mut len, bound) = (sample.len(), 1 << 31 >> self.halvings);
        // Doubling would end at twice what a full sample takes.
        let room = (len + most).next_power_of_two().min(self.sampling.rules.sample_size() + most);
        if sample.capacity() < len + most {
            sample.reserve_exact(room.max(len + most) - len);
        }
        sample.resize(len + most, 0);
        for (row, value) in entries {
            sample[len] = u64::from(sort_key(value)) << 32 | row as u64;
            len += usize::from(!value.is_nan() & (priorities[row] < bound));
        }
        sample.truncate(len);
        while self.is_too_full(self.sample.len()) {
            self.thin_to(self.halvings + 1);
        }
    }

    fn is_too_full(&self, sampled: usize) -> bool {
        sampled > self.sampling.rules.sample_size() && self.halvings < 31
    }

    /// Drops from the sample what this many halvings of the bound leave out.
    fn thin_to(&mut self, halvings: u32) {
        let (sample, priorities) = (&mut self.sample, &self.sampling.priorities[..]);
        let mut kept = 0;
        for at in 0..sample.len() {
            sample[kept] = sample[at];
            kept += usize::from(priorities[sample[at] as u32 as usize] < 1 << 31 >> halvings);
        }
        sample.truncate(kept);
        self.halvings = halvings;
    }

    /// Makes each of `sketches` what it would be after a pass over all the workers' rows.
    pub fn pool(group: &Group, sketches: &mut [&mut Self]) -> Result<()> {
        let facts = |sketch: &&mut Self| match sketch.stage {
            Stage::Categories { count } => [sketch.count, count as usize],
            Stage::Few(_) => [sketch.count, 0],
            Stage::Many | Stage::Others(..) => [sketch.count, 1],
        };
        let mut facts: Vec<_> = sketches.iter().map(facts).collect();
        group.reduce(&mut facts, |a, b| [a[0] + b[0], a[1].max(b[1])])?;
        for (sketch, [count, most]) in sketches.iter_mut().zip(facts) {
            sketch.count = count;
            match &mut sketch.stage {
                Stage::Categories { count } => *count = most as u32,
                Stage::Few(_) if most > 0 => sketch.stage = Stage::Many,
                _ => {}
            }
        }
        let keys = sketches.iter().map(|sketch| match &sketch.stage {
            Stage::Few(set) => set.keys().collect(),
            _ => Vec::new(),
        });
        let keys = gather_each(group, keys)?;
        for (sketch, keys) in sketches.iter_mut().zip(keys) {
            if let Stage::Few(set) = &mut sketch.stage
                && !keys.into_iter().all(|key| set.insert(from_sort_key(key)))
            {
                sketch.stage = Stage::Many;
            }
        }
        let sampled =
            sketches.iter_mut().filter(|s| matches!(s.stage, Stage::Many | Stage::Others(..)));
        Self::pool_samples(group, &mut Vec::from_iter(sampled.map(|sketch| &mut **sketch)))
    }

    /// The workers thin their samples until those are small enough together, and only then send them.
    fn pool_samples(group: &Group, sketches: &mut [&mut Self]) -> Result<()> {
        let mut wanted = Vec::from_iter(sketches.iter().map(|sketch| sketch.halvings));
        group.reduce(&mut wanted, u32::max)?;
        loop {
            sketches.iter_mut().zip(&wanted).for_each(|(sketch, &wanted)| sketch.thin_to(wanted));
            let mut sizes = Vec::from_iter(sketches.iter().map(|sketch| sketch.sample.len()));
            group.reduce(&mut sizes, |a, b| a + b)?;
            let next = |(sketch, size): (&&mut Self, _)| {
                sketch.halvings + u32::from(sketch.is_too_full(size))
            };
            if replace(&mut wanted, sketches.iter().zip(sizes).map(next).collect()) == wanted {
                break;
            }
        }
        let entries = sketches.iter_mut().map(|sketch| {
            let weight = |entry: u64| sketch.sampling.rules.weight(entry as u32 as usize).to_bits();
            take(&mut sketch.sample)
                .into_iter()
                .map(|entry| [(entry >> 32) as u32, weight(entry)])
                .collect()
        });
        let entries = gather_each(group, entries)?;
        for (sketch, entries) in sketches.iter_mut().zip(entries) {
            sketch.sample =
                entries.iter().zip(0..).map(|(e, place)| u64::from(e[0]) << 32 | place).collect();
            sketch.pooled_weights = Some(entries.iter().map(|e| f32::from_bits(e[1])).collect());
        }
        Ok(())
    }

    /// The cuts, and whether they give every value of the column a bin of its own. None if the
    /// sketch needs to see the column again.
    pub fn end_pass(&mut self) -> Option<(Cuts, bool)> {
        let weights = self.pooled_weights.take();
        let rules = weights
            .as_deref()
            .map_or(*self.sampling.rules, |all| self.sampling.rules.with_weights(all));
        let (mut sample, halvings, count) =
            (take(&mut self.sample), take(&mut self.halvings), take(&mut self.count));
        let values = match replace(&mut self.stage, Stage::Many) {
            Stage::Categories { count } => return Some((Cuts::Categories { count }, true)),
            Stage::Few(set) => {
                return Some((rules.of_distinct(set.slots), !rules.has_weightless_rows));
            }
            Stage::Many => {
                let values = rules.weigh(&mut sample, halvings);
                if rules.is_crowded(&values) {
                    let mut common = Distinct::new(values.len(), values.len());
                    values.iter().for_each(|&(value, _)| _ = common.insert(value));
                    self.stage = Stage::Others(common, values);
                    return None;
                }
                values
            }
            Stage::Others(_, mut values) => {
                values.extend(rules.weigh(&mut sample, halvings));
                values.sort_by(|a, b| a.0.total_cmp(&b.0));
                values
            }
        };
        Some((rules.of_weighted(&values, count), false))
    }
}

/// Each of `lists`, with its twins on all the workers joined in the order of their ranks.
fn gather_each<T: bytemuck::Pod>(
    group: &Group,
    lists: impl Iterator<Item = Vec<T>>,
) -> Result<Vec<Vec<T>>> {
    let (mut lengths, mut values) = (Vec::new(), Vec::new());
    for list in lists {
        lengths.push(list.len());
        values.extend(list);
    }
    let mut joined = vec![Vec::new(); lengths.len()];
    for (lengths, values) in group.gather(&lengths)?.into_iter().zip(group.gather(&values)?) {
        let mut values = values.into_iter();
        joined.iter_mut().zip(lengths).for_each(|(all, len)| all.extend(values.by_ref().take(len)));
    }
    Ok(joined)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Stream;

    fn cuts(values: &[f32], weights: Option<&[f32]>, max_bin: u32, tile: usize) -> Vec<f32> {
        let cpu = tensorwood_base::Cpu::new(1).unwrap();
        let rules = CutRules::new(cpu, Group::alone(), values.len(), weights, max_bin).unwrap();
        let sampling = Sampling::new(&rules);
        let mut sketch = Sketch::new(&sampling, false, 0);
        values.chunks(tile).enumerate().for_each(|(i, run)| sketch.add(i * tile.., run));
        let cuts = sampling.cuts(values);
        assert!(sketch.end_pass().is_none_or(|(tiled, _)| tiled == cuts));
        let Cuts::Numbers(lowest) = cuts else { panic!("not numbers") };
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

    #[test]
    fn a_few_heavy_rows_get_bins_for_their_weight() {
        let (mut values, mut weights) = (uniform(200_000), vec![1.0; 200_000]);
        for row in (0..200_000).step_by(1000) {
            (values[row], weights[row]) = (values[row] + 1e6, 3000.0);
        }
        let heavy_bins =
            cuts(&values, Some(&weights), 64, 512).iter().filter(|&&cut| cut >= 1e6).count();
        assert!(
            (46..=50).contains(&heavy_bins),
            "three quarters of the weight got {heavy_bins} bins"
        );
    }

    #[test]
    fn a_spike_does_not_hide_a_rare_tail() {
        let mut values = vec![0.0; 300_000];
        (1..=100).for_each(|rank| values[rank * 2999] = rank as f32);
        let lowest = cuts(&values, None, 32, 512);
        assert_eq!((lowest.len(), lowest[1]), (32, 1.0));
    }
}
