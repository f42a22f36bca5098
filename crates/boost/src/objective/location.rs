//! Typical values of one run of labels.

use std::iter::zip;

use tensorwood_base::{Cpu, Result, dispatch};

use crate::Targets;
use crate::rank::{from_sort_key, sort_key};
use crate::sum::weighted_sum;

impl Targets<'_> {
    /// The weighted mean over rows of `term(label)`.
    pub(super) fn mean_of(
        &self,
        cpu: Cpu,
        labels: &[f32],
        term: impl Fn(f32) -> f64 + Sync,
    ) -> Result<f64> {
        let sum = weighted_sum(cpu, labels.len(), self.weights, 2, |at, terms| {
            dispatch!(cpu.level(), _simd => for (out, &label) in zip(terms, &labels[at]) {
                *out = term(label);
            });
        })?;
        Ok(sum / self.total_weight(cpu)?)
    }

    /// The mean of the labels, reweighted by a function of how far each is above `centre`.
    pub(super) fn reweighted_mean(
        &self,
        cpu: Cpu,
        labels: &[f32],
        centre: f64,
        weight: impl Fn(f64) -> f64 + Sync,
    ) -> Result<f64> {
        let above = |label: f32| f64::from(label) - centre;
        let pull = self.mean_of(cpu, labels, |label| above(label) * weight(above(label)))?;
        let total = self.mean_of(cpu, labels, |label| weight(above(label)))?;
        Ok(if total > 0.0 { centre + pull / total } else { centre })
    }

    /// Quantiles at ascending levels. As in XGBoost, they are interpolated unless weights differ.
    pub(super) fn quantiles(&self, labels: &[f32], levels: &[f32]) -> Vec<f32> {
        let rows = (0..labels.len()).map(|row| (sort_key(labels[row]), self.weight(row)));
        let rows = rows.filter(|&(_, weight)| weight > 0.0);
        let mut weights = rows.clone().map(|(_, weight)| weight);
        let first = weights.next();
        if weights.all(|weight| Some(weight) == first) {
            return interpolated_quantiles(rows.map(|(key, _)| key).collect(), levels);
        }
        let pack = |(key, weight): (u32, f32)| u64::from(key) << 32 | u64::from(weight.to_bits());
        let mut sorted: Vec<_> = rows.map(pack).collect();
        sorted.sort_unstable();
        let mut total = 0.0;
        let add = |&row: &u64| {
            total += f64::from(f32::from_bits(row as u32));
            total
        };
        let so_far: Vec<_> = sorted.iter().map(add).collect();
        let quantile = |&level: &f32| {
            let at = so_far.partition_point(|&weight| weight < total * f64::from(level));
            from_sort_key((sorted[at] >> 32) as u32)
        };
        levels.iter().map(quantile).collect()
    }
}

fn interpolated_quantiles(mut keys: Vec<u32>, levels: &[f32]) -> Vec<f32> {
    // Each selection leaves the later levels only the keys above it to search.
    let (count, mut settled) = (keys.len() as f64, 0);
    let quantile = |&level: &f32| {
        let place = (f64::from(level) * (count + 1.0)).clamp(1.0, count) - 1.0;
        let (_, &mut low, above) = keys[settled..].select_nth_unstable(place as usize - settled);
        let high = above.iter().copied().min().unwrap_or(low);
        let [low, high] = [low, high].map(|key| f64::from(from_sort_key(key)));
        settled = place as usize;
        (low + place.fract() * (high - low)) as f32
    };
    levels.iter().map(quantile).collect()
}
