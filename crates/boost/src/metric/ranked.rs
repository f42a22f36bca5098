//! Rows in the order of their scores, with the weight of their labels.

use std::iter::zip;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};
use tensorwood_collective::Group;

use crate::rank::{MOST_COUNTED, order_by_counting, sort_key};

/// Every thread that sorts reads all the scores, so more than this gain little.
const MOST_PARTS: usize = 16;

/// The weight of some rows' positive and negative labels, in fixed point so that sums are exact.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Mass {
    pub positive: u64,
    pub negative: u64,
}

impl Mass {
    pub fn plus(self, other: Self) -> Self {
        Self { positive: self.positive + other.positive, negative: self.negative + other.negative }
    }
}

/// Gives `visit` the mass above each group of equal scores, and the group's own. Returns the total.
pub(super) fn for_each_tie(
    ranked: &[Vec<Ranked>],
    unit: f64,
    mut above: Mass,
    mut visit: impl FnMut(Mass, Mass),
) -> Mass {
    let (mut tie, mut key) = (Mass::default(), 0);
    for part in ranked {
        for next in part {
            if next.key != key {
                visit(above, tie);
                (above, tie, key) = (above.plus(tie), Mass::default(), next.key);
            }
            tie = tie.plus(next.mass(unit));
        }
    }
    visit(above, tie);
    above.plus(tie)
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
pub(super) struct Ranked {
    pub key: u32,
    /// Negated for a negative label.
    pub weight: f32,
}

impl Ranked {
    /// Its weight, as so many of `unit`'s inverse.
    #[inline(always)]
    pub fn mass(self, unit: f64) -> Mass {
        let mass = (f64::from(self.weight.abs()) * unit) as i64 as u64;
        let negative = mass * u64::from(self.weight.is_sign_negative());
        Mass { positive: mass - negative, negative }
    }
}

/// An entry for each row, and a second for a label between 0 and 1. Given a `class`, only its
/// labels are positive.
pub(super) fn entries(
    scores: &[f32],
    labels: &[f32],
    class: Option<f32>,
    weights: Option<&[f32]>,
) -> Vec<Ranked> {
    let share = |label: f32| class.map_or(label, |class| f32::from(label == class));
    let first = |(&score, &label)| Ranked {
        key: key_of(score),
        weight: share(label) - f32::from(share(label) == 0.0),
    };
    let mut entries: Vec<_> = zip(scores, labels).map(first).collect();
    for row in 0..scores.len() {
        let Ranked { key, weight: share } = entries[row];
        let weight = weights.map_or(1.0, |weights| weights[row]);
        entries[row].weight = share * weight;
        if share.abs() != 1.0 {
            entries.push(Ranked { key, weight: (share - 1.0) * weight });
        }
    }
    entries
}

/// An integer that rises as the score falls.
pub(super) fn key_of(score: f32) -> u32 {
    !sort_key(score)
}

/// Trades entries, so that each worker has all those of a range of scores, the first the highest.
pub(super) fn deal_by_score(group: &Group, entries: Vec<Ranked>) -> Result<Vec<Ranked>> {
    const SAMPLED_PER_WORKER: usize = 64;

    if group.is_alone() {
        return Ok(entries);
    }
    let stride = group.sum(entries.len())? / (SAMPLED_PER_WORKER * group.size()) + 1;
    let sample = Vec::from_iter(entries.iter().step_by(stride).map(|entry| entry.key));
    let mut sample = group.gather(&sample)?.concat();
    sample.sort_unstable();
    let bounds =
        Vec::from_iter((1..group.size()).map(|rank| sample[rank * sample.len() / group.size()]));
    let mut hands = vec![Vec::new(); group.size()];
    for entry in entries {
        hands[bounds.partition_point(|&bound| bound <= entry.key)].push(entry);
    }
    Ok(group.exchange(|rank| &hands[rank])?.concat())
}

/// The entries from the highest score down, in parts. Each thread sorts a range of keys.
pub(super) fn rank(cpu: Cpu, entries: Vec<Ranked>) -> Result<Vec<Vec<Ranked>>> {
    let parts = cpu.for_work(entries.len() / 4).threads().min(MOST_PARTS);
    if parts == 1 {
        return Ok(vec![sorted(cpu.level(), entries)]);
    }
    let stride = entries.len() / (64 * parts);
    let mut sample: Vec<_> = entries.iter().step_by(stride).map(|entry| entry.key).collect();
    sample.sort_unstable();
    let bound = |part: usize| match part {
        0 => 0,
        _ => sample.get(part * sample.len() / parts).map_or(1 << 32, |&key| u64::from(key)),
    };
    cpu.map(0..parts, |part| {
        let (first, span) = (bound(part), bound(part + 1) - bound(part));
        let is_mine = |key: u32| u64::from(key).wrapping_sub(first) < span;
        let count = entries.iter().filter(|entry| is_mine(entry.key)).count();
        // Writing every entry and keeping some avoids a branch that cannot be predicted.
        let mut rows = vec![Ranked::default(); count + 1];
        let mut kept = 0;
        for &entry in &entries {
            rows[kept] = entry;
            kept += usize::from(is_mine(entry.key));
        }
        rows.pop();
        sorted(cpu.level(), rows)
    })
}

/// By counting, comparing or radix, as they get more.
pub(super) fn sorted(level: Level, mut rows: Vec<Ranked>) -> Vec<Ranked> {
    const BITS: usize = 11;

    if rows.len() <= MOST_COUNTED && !matches!(level, Level::Scalar(_)) {
        let mut sorted = vec![Ranked::default(); rows.len()];
        let keys = rows.iter().map(|row| !row.key);
        order_by_counting(level, keys, |place, rank| sorted[rank] = rows[place]);
        return sorted;
    }
    if rows.len() < 1 << (BITS - 2) {
        rows.sort_unstable_by_key(|row| row.key);
        return rows;
    }
    let digit = |row: &Ranked, pass: usize| (row.key as usize >> (pass * BITS)) % (1 << BITS);
    let mut counts = [[0_u32; 1 << BITS]; 3];
    for row in &rows {
        counts.iter_mut().enumerate().for_each(|(pass, counts)| counts[digit(row, pass)] += 1);
    }
    let mut sorted = vec![Ranked::default(); rows.len()];
    for (pass, places) in counts.iter_mut().enumerate() {
        let mut before = 0;
        places.iter_mut().for_each(|place| (*place, before) = (before, before + *place));
        for row in &rows {
            let place = &mut places[digit(row, pass)];
            sorted[*place as usize] = *row;
            *place += 1;
        }
        std::mem::swap(&mut rows, &mut sorted);
    }
    rows
}
