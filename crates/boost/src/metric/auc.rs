//! Metrics of the curves that a falling threshold traces.

use std::borrow::Cow;
use std::iter::zip;
use std::ops::Range;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, dispatch, ensure};
use tensorwood_collective::Group;
use tensorwood_expr::math;

use super::Scored;
use crate::objective::softmax::{self, Softmax};
use crate::sum::weighted_sum;

/// Every thread that sorts reads all the scores, so more than this gain little.
const MOST_PARTS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Curve {
    Roc,
    PrecisionRecall,
}

/// The weight of some rows' positive and negative labels, in fixed point so that sums are exact.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Mass {
    positive: u64,
    negative: u64,
}

impl Mass {
    fn plus(self, other: Self) -> Self {
        Self { positive: self.positive + other.positive, negative: self.negative + other.negative }
    }
}

impl Scored<'_> {
    /// The area of each target, or of each class against the rest, averaged as XGBoost does.
    pub(super) fn area(&self, curve: Curve) -> Result<f64> {
        if self.targets.group_starts.is_some() {
            return self.area_by_query(curve);
        }
        let (rows, unit) = (self.targets.rows, self.unit()?);
        let is_multiclass = self.params.objective.is_multiclass();
        let scores = if is_multiclass {
            Cow::Owned(self.class_probabilities()?)
        } else {
            self.predictions()
        };
        let (mut sum, mut total) = (0.0, 0.0);
        for (output, scores) in scores.chunks(rows).enumerate() {
            let labels = &self.targets.labels[output * rows % self.targets.labels.len()..];
            let class = is_multiclass.then_some(output as f32);
            let entries = entries(scores, labels, class, self.targets.weights);
            let (area, all) = self.area_of_all(curve, entries, unit)?;
            if all.positive == 0 || all.negative == 0 {
                warn("`auc` and `aucpr` are NaN unless the data has rows of every class");
                return Ok(f64::NAN);
            }
            let share =
                if is_multiclass && curve == Curve::Roc { all.positive as f64 } else { 1.0 };
            sum += area * share;
            total += share;
        }
        Ok(sum / total)
    }

    /// The area of every worker's entries, and their mass. Each worker takes a range of scores.
    fn area_of_all(&self, curve: Curve, entries: Vec<Ranked>, unit: f64) -> Result<(f64, Mass)> {
        let (cpu, group) = (self.cpu, self.targets.group);
        let ranked = rank(cpu, deal_by_score(group, entries)?)?;
        let mut above = Mass::default();
        if !group.is_alone() {
            let masses =
                group.gather(&[for_each_tie(&ranked, unit, above, |_, _, _| ())])?.concat();
            above = masses[..group.rank()].iter().copied().fold(above, Mass::plus);
        }
        let mut terms = Vec::new();
        let mut ends = [curve.trace(&ranked, unit, above, |term| terms.push(term))];
        // The last worker's curve ends at the mass of all.
        group.reduce(&mut ends, |a, b| [a[0] + b[0], a[1].max(b[1]), a[2].max(b[2])])?;
        let sum = weighted_sum(cpu, group, terms.len(), None, 1, |at, out| {
            out.copy_from_slice(&terms[at])
        })?;
        Ok(curve.area(ends[0], sum))
    }

    /// The approximate median significance of selecting the top `share` of rows, or with 0 or 1, the
    /// best of any threshold. Rows that tie at the cut are all selected in part.
    pub(super) fn significance(&self, share: f32) -> Result<f64> {
        /// What the Higgs challenge added to the background.
        const REGULARIZER: f64 = 10.0;

        let (scores, unit) = (self.predictions(), self.unit()?);
        let entry = |row: usize| Ranked {
            key: key_of(scores[row]),
            weight: self
                .targets
                .weight(row)
                .copysign(f32::from(self.targets.labels[row] > 0.5) - 0.5),
        };
        let entries: Vec<_> =
            (0..scores.len()).map(entry).filter(|entry| entry.weight != 0.0).collect();
        let group = self.targets.group;
        let entries = if group.is_alone() { entries } else { group.gather(&entries)?.concat() };
        let (count, selected) = (entries.len(), (share * entries.len() as f32) as usize);
        let ranked = rank(self.cpu, entries)?;
        let significance = |above: Mass, tie: Mass, part: f64| {
            let signal = (above.positive as f64 + part * tie.positive as f64) / unit;
            let background =
                (above.negative as f64 + part * tie.negative as f64) / unit + REGULARIZER;
            (2.0 * ((signal + background) * libm::log1p(signal / background) - signal))
                .max(0.0)
                .sqrt()
        };
        let mut best = 0.0;
        if selected == 0 || selected >= count {
            // The best threshold has just passed some signal, and leaves out some row.
            let mut before = (Mass::default(), Mass::default());
            for_each_tie(&ranked, unit, Mass::default(), |above, tie, _| {
                if before.1.positive > 0 {
                    best = significance(before.0, before.1, 1.0).max(best);
                }
                before = (above, tie);
            });
        } else {
            for_each_tie(&ranked, unit, Mass::default(), |above, tie, places| {
                if places.contains(&selected) {
                    best = significance(
                        above,
                        tie,
                        (selected - places.start) as f64 / places.len() as f64,
                    );
                }
            });
        }
        Ok(best)
    }

    fn unit(&self) -> Result<f64> {
        let rows = self.targets.rows;
        ensure!(
            i32::try_from(rows).is_ok(),
            "`auc`, `aucpr` and `ams` take fewer than 2³¹ rows, not {rows}"
        );
        self.targets.weight_unit(self.cpu)
    }

    fn class_probabilities(&self) -> Result<Vec<f32>> {
        let mut scores = vec![0.0; self.margins.len()];
        softmax::for_each_tile(self.cpu, self.targets.rows, &mut scores, |at, classes| {
            dispatch!(self.cpu.level(), _simd => {
                let softmax = Softmax::new(self.margins, self.targets.rows, at);
                for (class, scores) in classes.enumerate() {
                    zip(scores, softmax.of_class(class)).for_each(|(score, p)| *score = p);
                }
            });
        })?;
        Ok(scores)
    }
}

impl Curve {
    /// The area of fewer than 2³² rows of equal weight, if they have both classes.
    pub(super) fn area_of_query(self, scores: &[f32], labels: &[f32]) -> Option<f64> {
        let ranked = radix_sort(entries(scores, labels, None, None));
        let mut sum = 0.0;
        let end = self.trace(&[ranked], f64::from(1 << 30), Mass::default(), |term| sum += term);
        let (area, all) = self.area(end, sum);
        (all.positive > 0 && all.negative > 0).then_some(area)
    }

    /// Follows the curve on from the mass `above`. Returns twice the area that the ROC curve adds,
    /// and the positive and the negative mass at the end. The other curve's area goes to `add`.
    fn trace(
        self,
        ranked: &[Vec<Ranked>],
        unit: f64,
        above: Mass,
        mut add: impl FnMut(f64),
    ) -> [u128; 3] {
        let mut twice = 0;
        let all = match self {
            Self::Roc => for_each_tie(ranked, unit, above, |above, tie, _| {
                twice += u128::from(tie.negative) * u128::from(2 * above.positive + tie.positive);
            }),
            Self::PrecisionRecall => for_each_tie(ranked, unit, above, |above, tie, _| {
                if tie.positive > 0 {
                    add(tie.positive as f64 * mean_precision(above, tie));
                }
            }),
        };
        [twice, all.positive.into(), all.negative.into()]
    }

    /// The area and the mass of all rows, from what a whole [`trace`](Self::trace) returns and adds.
    fn area(self, [twice, positive, negative]: [u128; 3], sum: f64) -> (f64, Mass) {
        let area = match self {
            Self::Roc => twice as f64 / (2 * positive * negative) as f64,
            Self::PrecisionRecall => sum / positive as f64,
        };
        (area, Mass { positive: positive as u64, negative: negative as u64 })
    }
}

/// The mean precision while tied rows join those above them at an even rate (Davis and Goadrich).
fn mean_precision(above: Mass, tie: Mass) -> f64 {
    let [size_above, size] = [above, tie].map(|mass| (mass.positive + mass.negative) as f64);
    let own = tie.positive as f64 / size;
    if size_above == 0.0 {
        return own;
    }
    let growth = (size / size_above) as f32;
    own + (above.positive as f64 / size_above - own) * f64::from(math::ln_1p(growth) / growth)
}

/// Gives `visit` the mass above each group of equal scores, the group's own, and its places in the
/// ranking. Returns the total.
fn for_each_tie(
    ranked: &[Vec<Ranked>],
    unit: f64,
    mut above: Mass,
    mut visit: impl FnMut(Mass, Mass, Range<usize>),
) -> Mass {
    let (mut tie, mut key) = (Mass::default(), 0);
    let mut places = 0..0;
    for part in ranked {
        for next in part {
            if next.key != key {
                visit(above, tie, places.clone());
                places.start = places.end;
                (above, tie, key) = (above.plus(tie), Mass::default(), next.key);
            }
            places.end += 1;
            let mass = (f64::from(next.weight.abs()) * unit) as i64 as u64;
            let negative = mass * u64::from(next.weight.is_sign_negative());
            tie = tie.plus(Mass { positive: mass - negative, negative });
        }
    }
    visit(above, tie, places);
    above.plus(tie)
}

#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(8))]
struct Ranked {
    key: u32,
    /// Negated for a negative label.
    weight: f32,
}

/// An entry for each row, and a second for a label between 0 and 1. Given a `class`, only its
/// labels are positive.
fn entries(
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
fn key_of(score: f32) -> u32 {
    let bits = (score + 0.0).to_bits(); // The two zeros tie.
    bits ^ (!(bits as i32 >> 31) as u32 >> 1)
}

/// Trades entries, so that each worker has all those of a range of scores, the first the highest.
fn deal_by_score(group: &Group, entries: Vec<Ranked>) -> Result<Vec<Ranked>> {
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
fn rank(cpu: Cpu, entries: Vec<Ranked>) -> Result<Vec<Vec<Ranked>>> {
    let parts = cpu.for_work(entries.len() / 4).threads().min(MOST_PARTS);
    if parts == 1 {
        return Ok(vec![radix_sort(entries)]);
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
        radix_sort(rows)
    })
}

fn radix_sort(mut rows: Vec<Ranked>) -> Vec<Ranked> {
    const BITS: usize = 11;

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
