//! Sorting long lanes by the digits of their keys.

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};

use super::keys::{Keys, Packing};
use crate::kernel::carve;

/// The bits of the widest digit, whose counts and targets fit in the first-level cache.
const DIGIT: u32 = 11;

/// The leading bits of a key that three passes sort. Few keys tie in these and differ later.
const LEADING: u32 = 3 * DIGIT;

/// The most words that a comparison sort orders faster.
const FEW: usize = 192;

/// Fills `out` with the sorted positions of one lane. `spare` is as long.
pub(super) fn sort(level: Level, keys: Keys, out: &mut [u64], spare: &mut [u64]) {
    let packing = Packing::new(keys.fill(level, out), out.len(), LEADING);
    packing.pack(out, 0);
    sort_words(out, spare, packing.position_bits, packing.key_bits);
    packing.unpack(out, keys);
}

/// As [`sort`], for a lane that overflows the cache: threads deal it into buckets by its first
/// digit, and then sort those.
pub(super) fn sort_shared(cpu: Cpu, keys: Keys, out: &mut [u64], spare: &mut [u64]) -> Result<()> {
    let piece = out.len().div_ceil(cpu.threads());
    let ranges = cpu.map(spare.chunks_mut(piece).enumerate(), |(number, part)| {
        keys.skip(number * piece).fill(cpu.level(), part)
    })?;
    let range = ranges.into_iter().fold((u64::MAX, 0), |a, b| (a.0.min(b.0), a.1.max(b.1)));
    let packing = Packing::new(range, out.len(), LEADING);
    let rest = packing.key_bits.saturating_sub(DIGIT);
    let bucket = |word: u64| (word >> (packing.position_bits + rest)) as usize % (1 << DIGIT);
    let counts = cpu.map(spare.chunks_mut(piece).enumerate(), |(number, part)| {
        let mut counts = vec![0; 1 << DIGIT];
        for (key, position) in part.iter_mut().zip(number * piece..) {
            *key = packing.word(*key, position);
            counts[bucket(*key)] += 1;
        }
        counts
    })?;

    let mut slots: Vec<_> = counts.iter().map(|_| Vec::with_capacity(1 << DIGIT)).collect();
    let mut free = &mut *out;
    for digit in 0..1 << DIGIT {
        for (slots, counts) in slots.iter_mut().zip(&counts) {
            slots.push(carve(&mut free, counts[digit]).iter_mut());
        }
    }
    cpu.for_each(slots.into_iter().zip(spare.chunks(piece)), |(mut slots, words)| {
        for &word in words {
            *slots[bucket(word)].next().expect("every word was counted") = word;
        }
    })?;

    let (mut out, mut spare) = (out, spare);
    let sizes = (0..1 << DIGIT).map(|digit| counts.iter().map(|counts| counts[digit]).sum());
    let buckets = sizes.filter(|&size| size > 0);
    cpu.for_each(
        buckets.map(|size| (carve(&mut out, size), carve(&mut spare, size))),
        |(words, spare)| {
            sort_words(words, spare, packing.position_bits, rest);
            packing.unpack(words, keys);
        },
    )
}

/// Sorts words that are in order of their `low` last bits, and equal above the next `bits`.
fn sort_words(words: &mut [u64], spare: &mut [u64], low: u32, bits: u32) {
    if words.len() <= FEW || u32::try_from(words.len()).is_err() {
        return words.sort_unstable();
    }
    let passes = bits.div_ceil(words.len().ilog2().clamp(8, DIGIT));
    let width = bits.div_ceil(passes.max(1));
    let mut starts = [0u32; 1 << DIGIT];
    let starts = &mut starts[..1 << width];
    let (mut from, mut to, mut is_home) = (words, spare, true);
    for shift in (0..passes).map(|pass| low + pass * width) {
        let digit = |word: u64| (word >> shift) as usize & ((1 << width) - 1);
        starts.fill(0);
        from.iter().for_each(|&word| starts[digit(word)] += 1);
        if starts[digit(from[0])] as usize == from.len() {
            continue;
        }
        starts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &word in &*from {
            let start = &mut starts[digit(word)];
            to[*start as usize] = word;
            *start += 1;
        }
        (from, to, is_home) = (to, from, !is_home);
    }
    if !is_home {
        to.copy_from_slice(from);
    }
}
