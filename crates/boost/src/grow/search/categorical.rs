//! Finding the best split of a categorical column.
//!
//! The chosen categories go right, and they are always the short list: one category, or the few
//! with the lowest or the highest weights.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::super::Sum;
use super::super::gain::Sums;
use super::Search;
use crate::Condition;
use crate::rank::sort_key;

/// Categories are first compared in runs of this many, by the one that goes furthest.
const RUN: usize = 32;

/// Room for ordering categories by weight.
#[derive(Default)]
pub(crate) struct Ordering {
    weights: Vec<u32>,
    /// The runs that hold the extremes, each as its furthest weight above its number.
    runs: Vec<u64>,
    /// A weight above its code.
    extremes: Vec<u64>,
    /// The right side of each split to be scored.
    rights: Vec<Sum>,
}

/// Offers `search` the best splits of a column whose categories have the sums `cells`.
pub(crate) fn search(
    level: Level,
    search: &mut Search,
    feature: u32,
    cells: &[Sum],
    room: &mut Ordering,
) {
    dispatch!(level, simd => search_with(simd, search, feature, cells, room));
}

#[inline(always)]
fn search_with<S: Simd>(
    simd: S,
    search: &mut Search,
    feature: u32,
    cells: &[Sum],
    room: &mut Ordering,
) {
    let (total, regulariser) = (search.total, search.rules.regulariser);
    if cells.len() < search.rules.params.max_cat_to_onehot as usize {
        let missing = total - cells.iter().copied().sum();
        room.rights.clear();
        room.rights.extend(cells.iter().flat_map(|&cell| [cell, cell + missing]));
        let (score, at) = best_of(simd, search, &room.rights);
        let codes = || Condition::Among([at as u32 / 2].into());
        return search.offer(score, feature, || (codes(), at % 2 == 0, total - room.rights[at]));
    }

    room.weights.resize(cells.len(), 0);
    for (key, &cell) in room.weights.iter_mut().zip(cells) {
        *key = sort_key(regulariser.weight(cell) as f32);
    }
    let most = cells.len().min(search.rules.params.max_cat_threshold as usize).saturating_sub(1);
    // Flipping every bit reverses the order.
    for flip in [0, u64::MAX] {
        let code = |key: &u64| (key ^ flip) as u32;
        room.find_extremes(most, flip);
        room.rights.clear();
        room.rights.extend(room.extremes.iter().scan(Sum::default(), |right, key| {
            *right += cells[code(key) as usize];
            Some(*right)
        }));
        let (score, at) = best_of(simd, search, &room.rights);
        search.offer(score, feature, || {
            let mut codes: Vec<u32> = room.extremes[..=at].iter().map(code).collect();
            codes.sort_unstable();
            (Condition::Among(codes.into()), true, total - room.rights[at])
        });
    }
}

impl Ordering {
    /// Finds the `count` least keys, once `flip` is applied to them.
    #[inline(always)]
    fn find_extremes(&mut self, count: usize, flip: u64) {
        let Self { weights, runs, extremes, .. } = self;
        let key = |weight: u32, number: usize| (u64::from(weight) << 32 | number as u64) ^ flip;
        if weights.len().div_ceil(RUN) <= count {
            let keys = weights.iter().enumerate().map(|(code, &weight)| key(weight, code));
            return least(keys, count, extremes);
        }
        // The least keys are in the runs whose own least are, and none is beyond all of those.
        runs.clear();
        for (number, run) in weights.chunks(RUN).enumerate() {
            let mut furthest = u32::MAX;
            for &weight in run {
                furthest = furthest.min(weight ^ flip as u32);
            }
            runs.push(key(furthest ^ flip as u32, number));
        }
        if flip != 0 {
            runs.reverse(); // Ties would otherwise come in the order that costs most.
        }
        least(runs.iter().copied(), count, extremes);
        std::mem::swap(runs, extremes);
        let bound = runs.last().map_or(0, |last| last | u64::from(u32::MAX));
        let codes = runs.iter().flat_map(|run| {
            let first = (run ^ flip) as u32 as usize * RUN;
            first..weights.len().min(first + RUN)
        });
        least(
            codes.map(|code| key(weights[code], code)).filter(|&key| key <= bound),
            count,
            extremes,
        );
    }
}

/// Fills `found` with the `count` least keys, ascending.
#[inline(always)]
pub(super) fn least(keys: impl Iterator<Item = u64>, count: usize, found: &mut Vec<u64>) {
    found.clear();
    let mut limit = u64::MAX;
    for key in keys {
        if key < limit {
            found.push(key);
            if found.len() > 2 * count {
                limit = *found.select_nth_unstable(count).1;
                found.truncate(count);
            }
        }
    }
    found.sort_unstable();
    found.truncate(count);
}

/// The best score of the splits with these right sides, and the first that has it.
#[inline(always)]
fn best_of<S: Simd>(simd: S, search: &Search, rights: &[Sum]) -> (f64, usize) {
    let total = Sums::new(simd, [search.total; 4]);
    let mut best = (f64::NEG_INFINITY, 0);
    for (run, sums) in rights.chunks(4).enumerate() {
        let mut padded = [Sum::default(); 4];
        padded[..sums.len()].copy_from_slice(sums);
        let right = Sums::new(simd, padded);
        let scores = search.regulariser.split_scores(
            simd,
            total.minus(right),
            right,
            f64x4::splat(simd, 0.0),
        );
        for (lane, score) in scores.to_array().into_iter().enumerate() {
            if score > best.0 {
                best = (score, 4 * run + lane);
            }
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]

        #[test]
        fn extremes_are_the_ends_of_a_sort(
            picks in prop::collection::vec(0..5000_u32, 1..900),
            levels in prop::sample::select(vec![1, 3, 5000]),
            count in 0..20_usize,
        ) {
            let weights: Vec<_> = picks.iter().map(|pick| 1 + pick % levels).collect();
            for flip in [0, u64::MAX] {
                let keys = weights.iter().zip(0..).map(|(&w, code)| (u64::from(w) << 32 | code) ^ flip);
                let mut sorted = Vec::from_iter(keys);
                sorted.sort_unstable();
                sorted.truncate(count);
                let mut room = Ordering { weights: weights.clone(), ..Ordering::default() };
                room.find_extremes(count, flip);
                prop_assert_eq!(room.extremes, sorted);
            }
        }
    }
}
