//! Sorting many short lanes without a branch: each takes one slot of a vector, and all go through
//! the same comparisons.

use fearless_simd::{i64x8, prelude::*};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::keys::{Keys, Packing};

/// The lanes that are sorted together.
pub(super) const GROUP: usize = 8;

/// The longest lane whose group stays in the first-level cache.
pub(super) const LONGEST: usize = 512;

/// Batcher's merge exchange for one length: the pairs of places to put in order.
pub(super) struct Network {
    len: usize,
    pairs: Vec<(u16, u16)>,
}

impl Network {
    pub fn new(len: usize) -> Self {
        let halvings = |from: usize| {
            std::iter::successors(Some(from), |&n| Some(n / 2)).take_while(|&n| n > 0)
        };
        let (top, mut pairs) = (len.next_power_of_two() / 2, Vec::new());
        for bit in halvings(top) {
            let merges = halvings(top).take_while(|&span| span > bit).map(|span| (span - bit, bit));
            for (distance, side) in [(bit, 0)].into_iter().chain(merges) {
                let lower = (0..len - distance).filter(|place| place & bit == side);
                pairs.extend(lower.map(|place| (place as u16, (place + distance) as u16)));
            }
        }
        Self { len, pairs }
    }

    /// Fills `out`, which holds up to [`GROUP`] lanes, with their sorted positions.
    pub fn sort(&self, level: Level, keys: Keys, out: &mut [u64], rows: &mut [[i64; GROUP]]) {
        let packing = Packing::new(keys.fill(level, out), self.len, u64::BITS);
        dispatch!(level, simd => self.sort_keys(simd, packing, keys, out, rows));
    }

    #[inline(always)]
    fn sort_keys<S: Simd>(
        &self,
        simd: S,
        packing: Packing,
        keys: Keys,
        out: &mut [u64],
        rows: &mut [[i64; GROUP]],
    ) {
        for (slot, lane) in out.chunks_exact(self.len).enumerate().take(GROUP) {
            rows.iter_mut().zip(lane).for_each(|(row, &key)| row[slot] = key as i64);
        }
        for (position, row) in rows.iter_mut().enumerate() {
            row.iter_mut().for_each(|key| *key = packing.word(*key as u64, position) as i64);
        }
        for &(low, high) in &self.pairs {
            let (low, high) = (usize::from(low), usize::from(high));
            let (a, b) = (i64x8::load_array(simd, rows[low]), i64x8::load_array(simd, rows[high]));
            let swap = (a ^ b) & a.simd_gt(b).to_vector();
            (rows[low], rows[high]) = ((a ^ swap).to_array(), (b ^ swap).to_array());
        }
        for (slot, lane) in out.chunks_exact_mut(self.len).enumerate().take(GROUP) {
            lane.iter_mut().zip(&*rows).for_each(|(word, row)| *word = row[slot] as u64);
            packing.unpack(lane, keys.skip(slot * self.len));
        }
    }
}
