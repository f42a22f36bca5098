//! Typical values of one run of labels.

use std::iter::zip;

use tensorwood_base::{Cpu, Result, dispatch};
use tensorwood_collective::Group;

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
        let sum = weighted_sum(cpu, self.group, labels.len(), self.weights, 2, |at, terms| {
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
    pub(super) fn quantiles(&self, cpu: Cpu, labels: &[f32], levels: &[f32]) -> Result<Vec<f32>> {
        let rows = (0..labels.len()).map(|row| (sort_key(labels[row]), self.weight(row)));
        let rows = rows.filter(|&(_, weight)| weight > 0.0);
        let widen = |a: [f32; 2], b: [f32; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let mut range = [rows.clone().map(|row| [row.1; 2]).fold([f32::INFINITY, 0.0], widen)];
        self.group.reduce(&mut range, widen)?;
        let are_even = range[0][0] == range[0][1];
        if are_even && self.group.is_alone() {
            return Ok(selected_quantiles(rows.map(|(key, _)| key).collect(), levels));
        }
        let unit = self.weight_unit(cpu)?;
        let mass = |weight: f32| if are_even { 1 } else { (f64::from(weight) * unit) as usize };
        let ladder = Ladder::new(self.group, rows.map(|(key, weight)| (key, mass(weight))));
        let total = ladder.mass_up_to(u32::MAX)?;
        let quantile = |&level: &f32| {
            if !are_even {
                let wanted = total as f64 * f64::from(level);
                return ladder.first(|mass| mass > 0 && mass as f64 >= wanted).map(from_sort_key);
            }
            let place = place_of(level, total);
            let key_at = |place: usize| ladder.first(|mass| mass > place.min(total - 1));
            Ok(between([key_at(place as usize)?, key_at(place as usize + 1)?], place))
        };
        levels.iter().map(quantile).collect()
    }
}

/// One worker's ascending sort keys, each with the mass of the rows up to it.
struct Ladder<'a> {
    group: &'a Group,
    rungs: Vec<(u32, usize)>,
}

impl<'a> Ladder<'a> {
    fn new(group: &'a Group, rows: impl Iterator<Item = (u32, usize)>) -> Self {
        let mut rungs = Vec::from_iter(rows);
        rungs.sort_unstable_by_key(|&(key, _)| key);
        (1..rungs.len()).for_each(|at| rungs[at].1 += rungs[at - 1].1);
        Self { group, rungs }
    }

    /// That of the rows of every worker.
    fn mass_up_to(&self, key: u32) -> Result<usize> {
        let reached = &self.rungs[..self.rungs.partition_point(|rung| rung.0 <= key)];
        self.group.sum(reached.last().map_or(0, |rung| rung.1))
    }

    /// The least key up to which the mass is enough.
    fn first(&self, is_enough: impl Fn(usize) -> bool) -> Result<u32> {
        (0..u32::BITS).rev().try_fold(u32::MAX, |key, bit| {
            let lower = key & !(1 << bit);
            Ok(if is_enough(self.mass_up_to(lower)?) { lower } else { key })
        })
    }
}

/// Where among this many sorted values a quantile lies.
fn place_of(level: f32, count: usize) -> f64 {
    (f64::from(level) * (count as f64 + 1.0)).clamp(1.0, count as f64) - 1.0
}

/// The value at `place`, given the keys on either side of it.
fn between(keys: [u32; 2], place: f64) -> f32 {
    let [low, high] = keys.map(|key| f64::from(from_sort_key(key)));
    (low + place.fract() * (high - low)) as f32
}

fn selected_quantiles(mut keys: Vec<u32>, levels: &[f32]) -> Vec<f32> {
    // Each selection leaves the later levels only the keys above it to search.
    let (count, mut settled) = (keys.len(), 0);
    let quantile = |&level: &f32| {
        let place = place_of(level, count);
        let (_, &mut low, above) = keys[settled..].select_nth_unstable(place as usize - settled);
        settled = place as usize;
        between([low, above.iter().copied().min().unwrap_or(low)], place)
    };
    levels.iter().map(quantile).collect()
}
