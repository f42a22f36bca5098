//! Finding where many values fall among thresholds or each other, without a branch.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, i32x16};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

#[cfg(target_arch = "x86_64")]
use crate::lookup::{MOST_ENTRIES, SearchTree};

/// Values are ranked in runs of this many, so buffers are padded to a multiple of it.
pub(crate) const RUN: usize = 32;

/// Up to this many thresholds, comparing a vector of values with each in turn beats a descent.
const MOST_AT_TOP: usize = 31;

/// Ascending thresholds as a search tree with eight of them in a node.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranker {
    top: Vec<f32>,
    /// From the top down. Each level above another holds the last threshold of its full nodes.
    levels: Vec<Vec<[f32; 8]>>,
    /// What AVX-512 searches in place of the top and the first levels, and how many that leaves.
    #[cfg(target_arch = "x86_64")]
    in_registers: Option<(SearchTree, usize)>,
}

impl Ranker {
    pub fn new(thresholds: &[f32]) -> Self {
        let mut ranker = Self { top: thresholds.to_vec(), ..Self::default() };
        loop {
            let (top, levels) = (&mut ranker.top, &mut ranker.levels);
            #[cfg(target_arch = "x86_64")]
            if (12..MOST_ENTRIES).contains(&top.len()) && ranker.in_registers.is_none() {
                ranker.in_registers = Some((SearchTree::new(top), levels.len()));
            }
            if top.len() <= MOST_AT_TOP {
                return ranker;
            }
            let (full, rest) = top.as_chunks::<8>();
            // No value is at least NaN, so the padding is never counted.
            let last = std::array::from_fn(|i| rest.get(i).copied().unwrap_or(f32::NAN));
            levels.insert(0, [full, &[last]].concat());
            *top = full.iter().map(|node| node[7]).collect();
        }
    }

    /// About how many cycles one value takes.
    pub fn cost(&self) -> f32 {
        self.top.len() as f32 / 14.0 + self.levels.len() as f32 * 1.5
    }

    /// The thresholds, if they are few enough to compare a value with each.
    pub fn few(&self) -> Option<&[f32]> {
        self.levels.is_empty().then_some(&self.top)
    }

    /// How many thresholds are at most each value; none for NaN.
    #[inline(always)]
    pub fn rank<S: Simd>(&self, simd: S, values: &[f32; RUN]) -> [u32; RUN] {
        #[cfg(target_arch = "x86_64")]
        if let (Some(avx512), Some((tree, left))) = (simd.level().as_avx512(), &self.in_registers) {
            let levels = &self.levels[self.levels.len() - left..];
            return refine(simd, levels, values, tree.rank(avx512, values));
        }
        let halves =
            [f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..])];
        let mut counts = [i32x16::splat(simd, 0); 2];
        for &threshold in &self.top {
            counts[0] -= halves[0].simd_ge(threshold).to_vector();
            counts[1] -= halves[1].simd_ge(threshold).to_vector();
        }
        refine(
            simd,
            &self.levels,
            values,
            bytemuck::cast([counts[0].to_array(), counts[1].to_array()]),
        )
    }
}

/// Takes the `ranks` of `values` down through `levels`.
#[inline(always)]
fn refine<S: Simd>(
    simd: S,
    levels: &[Vec<[f32; 8]>],
    values: &[f32; RUN],
    mut ranks: [u32; RUN],
) -> [u32; RUN] {
    for level in levels {
        for (rank, &value) in ranks.iter_mut().zip(values) {
            let node = f32x8::load_array_ref(simd, &level[*rank as usize]);
            *rank = *rank * 8 + node.simd_le(value).to_bitmask().count_ones();
        }
    }
    ranks
}

/// Up to this many values, counting those ahead of each in vectors beats sorting.
pub(crate) const MOST_COUNTED: usize = 256;

/// Fills `order` with the places of `values` from the greatest down. Ties keep their order.
pub(crate) fn order_descending(level: Level, values: &[f32], order: &mut Vec<u32>) {
    order.clear();
    if values.len() > MOST_COUNTED || matches!(level, Level::Scalar(_)) {
        let key = |(&value, place): (&f32, u64)| u64::from(!sort_key(value)) << 32 | place;
        let mut keys: Vec<_> = values.iter().zip(0..).map(key).collect();
        keys.sort_unstable();
        return order.extend(keys.into_iter().map(|key| key as u32));
    }
    order.resize(values.len(), 0);
    let keys = values.iter().map(|&value| sort_key(value));
    order_by_counting(level, keys, |place, rank| order[rank] = place as u32);
}

/// Tells `put` the place of each of at most [`MOST_COUNTED`] sort keys, and its rank from the
/// greatest down. Ties keep their order.
#[inline(always)]
pub(crate) fn order_by_counting(
    level: Level,
    given: impl ExactSizeIterator<Item = u32>,
    mut put: impl FnMut(usize, usize),
) {
    let (len, mut keys) = (given.len(), [0; MOST_COUNTED]);
    dispatch!(level, simd => {
        for (key, given) in keys.iter_mut().zip(given) {
            // One less must not wrap. Only a NaN is that low.
            *key = (given.max(1) ^ 1 << 31) as i32;
        }
        let lanes = i32x16::from_fn(simd, |lane| lane as i32);
        for start in (0..len).step_by(16) {
            let (own, end) = (i32x16::from_slice(simd, &keys[start..start + 16]), len.min(start + 16));
            let mut ahead = i32x16::splat(simd, 0);
            for &key in &keys[..start] {
                ahead -= own.simd_le(key).to_vector();
            }
            for (lane, &key) in (0..).zip(&keys[start..end]) {
                ahead -= (own + lanes.simd_gt(lane).to_vector()).simd_lt(key).to_vector();
            }
            for &key in &keys[end..len] {
                ahead -= own.simd_lt(key).to_vector();
            }
            for (place, rank) in (start..end).zip(ahead.to_array()) {
                put(place, rank as usize);
            }
        }
    });
}

/// An integer that sorts as `value` does, and is the same for both zeros.
#[inline(always)]
pub(crate) fn sort_key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

/// The inverse of [`sort_key`].
#[inline(always)]
pub(crate) fn from_sort_key(key: u32) -> f32 {
    f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | 1 << 31))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tensorwood_base::Cpu;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]

        #[test]
        fn orders_equal_a_stable_sort(picks in prop::collection::vec(-20..20_i32, 0..300)) {
            let values: Vec<_> = picks.iter().map(|&pick| pick as f32 / 4.0).collect();
            let mut order: Vec<_> = (0..picks.len() as u32).collect();
            order.sort_by_key(|&at| -picks[at as usize]);
            let mut found = vec![7];
            order_descending(Cpu::new(1)?.level(), &values, &mut found);
            prop_assert_eq!(found, order);
        }

        #[test]
        fn ranks_equal_a_plain_count(most in 0..3000_usize, halvings in 0..8_u32, picks in [const { -9..6100_i32 }; RUN - 3]) {
            let (count, picks) = (most >> halvings, picks.map(|pick| pick >> halvings));
            let thresholds: Vec<f32> = (0..count).map(|i| i as f32).collect();
            let mut values = [f32::NAN; RUN];
            values[..2].copy_from_slice(&[f32::INFINITY, f32::NEG_INFINITY]);
            values[3..].copy_from_slice(&picks.map(|pick| pick as f32 / 2.0));
            let ranker = Ranker::new(&thresholds);
            let ranks = dispatch!(Cpu::new(1)?.level(), simd => ranker.rank(simd, &values));
            prop_assert_eq!(ranks, values.map(|x| thresholds.iter().filter(|&&t| t <= x).count() as u32));
        }
    }
}
