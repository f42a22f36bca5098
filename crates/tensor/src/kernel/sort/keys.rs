//! Elements as unsigned integers in the same order, so that one sorter serves every dtype.

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch};

use crate::{DType, Tensor};

/// The keys of a tensor's elements, in row-major order. Both zeros have one key, and so have all
/// NaNs, after infinity's.
#[derive(Clone, Copy)]
pub(crate) struct Keys<'a> {
    elements: Elements<'a>,
    /// All ones to reverse the order.
    flip: u64,
}

#[derive(Clone, Copy)]
enum Elements<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
    /// With the bits whose flipping makes them unsigned.
    Integers(&'a [u64], u64),
}

/// Lends `work` the keys of `input`.
pub(crate) fn with_keys<R>(
    input: &Tensor,
    descending: bool,
    work: impl FnOnce(Keys) -> Result<R>,
) -> Result<R> {
    let dtype = match input.dtype() {
        dtype if dtype.is_float() || dtype == DType::U64 => dtype.working(),
        _ => DType::I64,
    };
    let input = input.detach().to(dtype)?.contiguous()?;
    let keys = |elements| Keys { elements, flip: if descending { u64::MAX } else { 0 } };
    let (narrow, wide);
    work(keys(if dtype == DType::F32 {
        narrow = input.read::<f32>();
        Elements::F32(&narrow)
    } else {
        wide = input.read::<u64>();
        match dtype {
            DType::F64 => Elements::F64(bytemuck::cast_slice(&wide)),
            _ => Elements::Integers(&wide, u64::from(dtype == DType::I64) << 63),
        }
    }))
}

#[inline(always)]
fn f32_key(value: f32) -> u64 {
    let bits = (value + 0.0).to_bits();
    let key = bits ^ ((bits.cast_signed() >> 31).cast_unsigned() | 1 << 31);
    u64::from(if value.is_nan() { u32::MAX } else { key })
}

#[inline(always)]
fn f64_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    let key = bits ^ ((bits.cast_signed() >> 63).cast_unsigned() | 1 << 63);
    if value.is_nan() { u64::MAX } else { key }
}

impl Keys<'_> {
    /// The keys from position `start` on.
    pub fn skip(self, start: usize) -> Self {
        let elements = match self.elements {
            Elements::F32(values) => Elements::F32(&values[start..]),
            Elements::F64(values) => Elements::F64(&values[start..]),
            Elements::Integers(values, sign) => Elements::Integers(&values[start..], sign),
        };
        Self { elements, ..self }
    }

    #[inline]
    pub fn get(self, position: usize) -> u64 {
        self.flip
            ^ match self.elements {
                Elements::F32(values) => f32_key(values[position]),
                Elements::F64(values) => f64_key(values[position]),
                Elements::Integers(values, sign) => values[position] ^ sign,
            }
    }

    /// Fills `out` with the first keys, and returns the least and the greatest.
    pub fn fill(self, level: Level, out: &mut [u64]) -> (u64, u64) {
        #[inline(always)]
        fn fill<T: Copy>(out: &mut [u64], values: &[T], key: impl Fn(T) -> u64) -> (u64, u64) {
            let (mut least, mut greatest) = (u64::MAX, 0);
            for (out, &value) in out.iter_mut().zip(values) {
                *out = key(value);
                (least, greatest) = (least.min(*out), greatest.max(*out));
            }
            (least, greatest)
        }

        let flip = self.flip;
        dispatch!(level, _simd => match self.elements {
            Elements::F32(values) => fill(out, values, |value| f32_key(value) ^ flip),
            Elements::F64(values) => fill(out, values, |value| f64_key(value) ^ flip),
            Elements::Integers(values, sign) => fill(out, values, |value| value ^ sign ^ flip),
        })
    }
}

/// Packs the leading bits of a key above its position. Such words are all different, so sorting
/// them in any way is stable.
#[derive(Clone, Copy)]
pub(super) struct Packing {
    least: u64,
    /// The trailing bits of a key that are left out.
    dropped: u32,
    pub key_bits: u32,
    pub position_bits: u32,
}

impl Packing {
    /// For lanes of `len` keys from `least` to `greatest`, keeping at most `most` bits of each. The
    /// top bit stays clear, as vectors compare signed words faster.
    pub fn new((least, greatest): (u64, u64), len: usize, most: u32) -> Self {
        let position_bits = len.next_power_of_two().ilog2();
        let bits = u64::BITS - (greatest - least).leading_zeros();
        let key_bits = bits.min(most).min(63 - position_bits);
        Self { least, dropped: bits - key_bits, key_bits, position_bits }
    }

    #[inline(always)]
    pub fn word(self, key: u64, position: usize) -> u64 {
        key.wrapping_sub(self.least) >> self.dropped << self.position_bits | position as u64
    }

    /// Turns keys, whose first is at position `start`, into words.
    pub fn pack(self, keys: &mut [u64], start: usize) {
        keys.iter_mut().zip(start..).for_each(|(key, position)| *key = self.word(*key, position));
    }

    /// Turns sorted words into the positions of sorted keys.
    #[inline(always)]
    pub fn unpack(self, words: &mut [u64], keys: Keys) {
        if self.dropped > 0 {
            self.settle_ties(words, keys);
        }
        words.iter_mut().for_each(|word| *word &= (1 << self.position_bits) - 1);
    }

    /// Orders the words whose leading bits tie by the bits that were left out.
    fn settle_ties(self, words: &mut [u64], keys: Keys) {
        let finer = Self { dropped: self.dropped.saturating_sub(64 - self.position_bits), ..self };
        let runs = words.chunk_by_mut(|a, b| (a ^ b) >> self.position_bits == 0);
        for run in runs.filter(|run| run.len() > 1) {
            for word in &mut *run {
                let position = (*word & ((1 << self.position_bits) - 1)) as usize;
                *word = finer.word(keys.get(position), position);
            }
            run.sort_unstable();
            if finer.dropped > 0 {
                finer.settle_ties(run, keys);
            }
        }
    }
}
