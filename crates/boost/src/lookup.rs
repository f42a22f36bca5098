//! Looking up sixteen values at once in a short table, which AVX-512 does by permuting registers.
//! A gather would be no quicker than sixteen loads.

use std::arch::x86_64::{__m512, __m512i, _mm512_permutex2var_ps};

use fearless_simd::prelude::*;
use fearless_simd::{Avx512, f32x16, i32x16};

/// The longest table.
pub(crate) const MOST_ENTRIES: usize = 256;

fearless_simd::kernel!(
    #[inline]
    fn permute(avx512: Avx512, low: __m512, places: __m512i, high: __m512) -> __m512 {
        _mm512_permutex2var_ps(low, places, high)
    }
);

/// The entry at each of `places`, modulo `N`, which is a power of two from 32 to [`MOST_ENTRIES`].
#[inline(always)]
fn look_up<const N: usize>(simd: Avx512, table: &[f32], places: i32x16<Avx512>) -> f32x16<Avx512> {
    let mut found = [f32x16::splat(simd, 0.0); MOST_ENTRIES / 32];
    for (found, entries) in found.iter_mut().zip(table[..N].as_chunks::<32>().0) {
        let low = f32x16::from_slice(simd, &entries[..16]);
        let high = f32x16::from_slice(simd, &entries[16..]);
        *found = permute(simd, low.into(), places.into(), high.into()).simd_into(simd);
    }
    for bit in 5..N.ilog2() {
        let is_clear = (places & (1 << bit)).simd_eq(0);
        for k in 0..N >> (bit + 1) {
            found[k] = is_clear.select(found[2 * k], found[2 * k + 1]);
        }
    }
    found[0]
}

/// Adds to each of `sums` the entry at its place, which is among the first `used`.
#[inline(always)]
pub(crate) fn add<const ROWS: usize>(
    simd: Avx512,
    table: &[f32; MOST_ENTRIES],
    used: usize,
    places: &[u8; ROWS],
    sums: &mut [f32; ROWS],
) {
    #[inline(always)]
    fn among<const N: usize>(simd: Avx512, table: &[f32], places: &[u8], sums: &mut [f32]) {
        for (places, sums) in places.as_chunks::<16>().0.iter().zip(sums.as_chunks_mut().0) {
            let places = i32x16::from_fn(simd, |lane| places[lane].into());
            (f32x16::load_array_ref(simd, sums) + look_up::<N>(simd, table, places))
                .store_array(sums);
        }
    }
    const { assert!(ROWS.is_multiple_of(16)) };
    match used {
        ..=32 => among::<32>(simd, table, places, sums),
        33..=64 => among::<64>(simd, table, places, sums),
        65..=128 => among::<128>(simd, table, places, sums),
        _ => among::<256>(simd, table, places, sums),
    }
}

/// Fewer than [`MOST_ENTRIES`] ascending thresholds, as a whole binary search tree.
#[derive(Clone, Debug, Default)]
pub(crate) struct SearchTree {
    /// Node 1 is the root, and node `k` has the children `2k` and `2k + 1`. No value is at least
    /// NaN, which pads them.
    nodes: Vec<f32>,
    depth: u32,
}

impl SearchTree {
    pub fn new(thresholds: &[f32]) -> Self {
        let depth = (thresholds.len() + 1).next_power_of_two().ilog2();
        let mut nodes = vec![f32::NAN; (1 << depth).max(32)];
        for (number, &threshold) in (1_usize..).zip(thresholds) {
            nodes[(number | 1 << depth) >> (number.trailing_zeros() + 1)] = threshold;
        }
        Self { nodes, depth }
    }

    /// How many thresholds are at most each value; none for NaN.
    #[inline(always)]
    pub fn rank(&self, simd: Avx512, values: &[f32; 32]) -> [u32; 32] {
        let values =
            [f32x16::from_slice(simd, &values[..16]), f32x16::from_slice(simd, &values[16..])];
        let mut at = [i32x16::splat(simd, 1); 2];
        for _ in 0..self.depth.min(5) {
            descend::<32>(simd, &self.nodes, values, &mut at);
        }
        if self.depth > 5 {
            descend::<32>(simd, &self.nodes[32..], values, &mut at);
        }
        if self.depth > 6 {
            descend::<64>(simd, &self.nodes[64..], values, &mut at);
        }
        if self.depth > 7 {
            descend::<128>(simd, &self.nodes[128..], values, &mut at);
        }
        let first = 1 << self.depth;
        bytemuck::cast([(at[0] - first).to_array(), (at[1] - first).to_array()])
    }
}

/// Takes each value from its node among `nodes` to a child.
#[inline(always)]
fn descend<const N: usize>(
    simd: Avx512,
    nodes: &[f32],
    values: [f32x16<Avx512>; 2],
    at: &mut [i32x16<Avx512>; 2],
) {
    for (at, values) in at.iter_mut().zip(values) {
        let left = *at + *at;
        *at = values.simd_ge(look_up::<N>(simd, nodes, *at)).select(left + 1, left);
    }
}
