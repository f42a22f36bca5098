//! Numbering the distinct elements of tensors.

use std::iter::zip;

use tensorwood_base::simd::prefetch;
use tensorwood_base::{Result, ensure};

use super::slots::{Slot, Slots};
use crate::text::{BATCH, PIECE};
use crate::{Buffer, DType, Reading, Tensor, kernel, with_bits};

/// One element.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// An integer's value, or a float's bits.
    Number(i64),
    String(&'a [u8]),
}

/// A number for each of some keys of one dtype.
#[derive(Debug)]
pub struct Index {
    dtype: DType,
    numbers: Slots<()>,
    /// Strings that fit in their slots; see [`Self::short_key`].
    short: Slots<u64>,
    strings: Slots<Box<[u8]>>,
}

impl Index {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype: key_dtype(dtype),
            numbers: Slots::default(),
            short: Slots::default(),
            strings: Slots::default(),
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.numbers.len() + self.short.len() + self.strings.len()
    }

    /// The number of `key`, which `new` gives if it has none.
    pub fn get_or_insert(&mut self, key: Key<'_>, new: impl FnOnce() -> u32) -> u32 {
        match key {
            Key::Number(number) => {
                self.numbers.get_or_insert(number as u64, |()| true, || ((), new()))
            }
            Key::String(string) if let Some((tag, rest)) = self.short_key(string) => {
                self.short.get_or_insert(tag, |&own| own == rest, || (rest, new()))
            }
            Key::String(string) => {
                let tag = self.strings.tag_of(string);
                self.strings.get_or_insert(tag, |own| **own == *string, || (string.into(), new()))
            }
        }
    }

    pub fn remove(&mut self, key: Key<'_>) -> Option<u32> {
        match key {
            Key::Number(number) => self.numbers.remove(number as u64, |()| true),
            Key::String(string) if let Some((tag, rest)) = self.short_key(string) => {
                self.short.remove(tag, |&own| own == rest)
            }
            Key::String(string) => {
                self.strings.remove(self.strings.tag_of(string), |own| **own == *string)
            }
        }
    }

    /// The number of each element of `keys`, or what `unknown` makes of it, as int64 in their shape.
    pub fn find(&self, keys: &Tensor, unknown: impl Fn(Key<'_>) -> i64 + Sync) -> Result<Tensor> {
        let keys = &self.accept(keys)?;
        if self.dtype == DType::String {
            return keys
                .map_string_batches(15, |strings, out| self.find_strings(strings, out, &unknown));
        }
        let (numbers, mut out) = (numbers(keys)?, Buffer::<i64>::new(keys.numel())?);
        let pieces = zip(numbers.chunks(PIECE), out.chunks_mut(PIECE));
        kernel::cpu(numbers.len() * 5)?.for_each(pieces, |(numbers, out)| {
            self.numbers.find_all(numbers, out);
            for (&key, out) in zip(numbers, out) {
                *out = if *out < 0 { unknown(Key::Number(key)) } else { *out };
            }
        })?;
        Ok(out.into_tensor(keys.shape()))
    }

    /// Each pass asks for the memory that the next one reads: the places, and then long strings.
    fn find_strings(&self, strings: &[&[u8]], out: &mut [i64], unknown: &impl Fn(Key<'_>) -> i64) {
        let (short, long, mut searches) = (&self.short, &self.strings, [(0, 0, None); BATCH]);
        let searches = &mut searches[..strings.len()];
        for (&string, search) in zip(strings, &mut *searches) {
            *search = match self.short_key(string) {
                Some((tag, rest)) => (short.home(tag), tag, Some(rest)),
                None => {
                    let tag = long.tag_of(string);
                    (long.home(tag), tag, None)
                }
            };
        }
        for (at, tag, rest) in &mut *searches {
            if rest.is_some() {
                *at = short.skip(*at, *tag);
                continue;
            }
            let likely;
            (*at, likely) = long.search(long.skip(*at, *tag), *tag, |_| true);
            if let Some(Slot { rest, .. }) = likely {
                prefetch(rest, 0);
                prefetch(rest, rest.len() - 1);
            }
        }
        for ((&string, &(at, tag, rest)), out) in zip(zip(strings, &*searches), out) {
            let found = match rest {
                Some(rest) => short.search(at, tag, |&own| own == rest).1.map(Slot::number),
                None => long.search(at, tag, |own| **own == *string).1.map(Slot::number),
            };
            *out = found.map_or_else(|| unknown(Key::String(string)), i64::from);
        }
    }

    /// A string of under 16 bytes as a tag and a rest. The rest is its bytes after the eighth, and
    /// then its length. The tag is its first eight, scrambled by the rest.
    #[inline(always)]
    fn short_key(&self, string: &[u8]) -> Option<(u64, u64)> {
        let len = string.len();
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        let (first, later) = match len {
            0..4 => (string.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), 0),
            4..8 => {
                (half(string.first_chunk()?) | half(string.last_chunk()?) << (8 * (len - 4)), 0)
            }
            8..16 => {
                let last = u64::from_le_bytes(*string.last_chunk()?);
                (u64::from_le_bytes(*string.first_chunk()?), last >> 8 >> (8 * (15 - len)))
            }
            _ => return None,
        };
        let rest = later | (len as u64) << 56;
        Some((first ^ self.short.tag_of(rest), rest))
    }

    fn short_string(&self, slot: &Slot<u64>) -> Vec<u8> {
        let words = [slot.tag ^ self.short.tag_of(slot.rest), slot.rest];
        words.map(u64::to_le_bytes).as_flattened()[..(slot.rest >> 56) as usize].to_vec()
    }

    /// What `change` makes of each element of `keys`, in order.
    pub fn update<T>(
        &mut self,
        keys: &Tensor,
        mut change: impl FnMut(&mut Self, Key<'_>) -> T,
    ) -> Result<Vec<T>> {
        let keys = &self.accept(keys)?;
        ensure!(
            self.len() + keys.numel() < u32::MAX as usize,
            "a table holds fewer than 2^32 keys"
        );
        Ok(if self.dtype == DType::String {
            keys.strings()?.iter().map(|string| change(self, Key::String(string))).collect()
        } else {
            numbers(keys)?.iter().map(|&number| change(self, Key::Number(number))).collect()
        })
    }

    /// Every key, and its number, in the order of those.
    pub fn entries(&self) -> Result<(Tensor, Tensor)> {
        let shape = [self.len()];
        let keys = if self.dtype == DType::String {
            let short = self.short.iter().map(|slot| self.short_string(slot));
            Tensor::from_strings(
                short.chain(self.strings.iter().map(|slot| slot.rest.to_vec())),
                &shape,
            )?
        } else {
            let tags: Vec<u64> = self.numbers.iter().map(|slot| slot.tag).collect();
            Tensor::from_slice(&tags, &shape)?.to(bits(self.dtype))?.view_bits(self.dtype)?
        };
        let numbers =
            self.numbers.iter().map(Slot::number).chain(self.short.iter().map(Slot::number));
        let numbers = numbers.chain(self.strings.iter().map(Slot::number));
        let numbers: Vec<i64> = numbers.map(i64::from).collect();
        let (numbers, order) = Tensor::from_slice(&numbers, &shape)?.sort(0, false)?;
        Ok((keys.index_select(0, &order)?, numbers))
    }

    /// `keys`, if they can be looked up here. Integers of any width go by their value.
    fn accept(&self, keys: &Tensor) -> Result<Tensor> {
        let (own, given) = (self.dtype, keys.dtype());
        if keys.numel() == 0 && own != given {
            return empty(keys.shape(), own);
        }
        ensure!(
            own == key_dtype(given),
            Type: "this table has keys of {own}, not {given}; convert them first"
        );
        Ok(keys.detach())
    }
}

/// The dtype in which keys of `dtype` are kept.
fn key_dtype(dtype: DType) -> DType {
    if dtype.is_integer() && dtype != DType::U64 { DType::I64 } else { dtype }
}

fn empty(shape: &[usize], dtype: DType) -> Result<Tensor> {
    if dtype == DType::String {
        Tensor::from_strings([""; 0], shape)
    } else {
        Tensor::filled(shape, 0, dtype)
    }
}

fn numbers(keys: &Tensor) -> Result<Reading<'_, i64>> {
    if !keys.dtype().is_float() {
        return keys.values();
    }
    Ok(kernel::packed(&keys.view_bits(bits(keys.dtype()))?, DType::I64)?.into_reading())
}

/// The unsigned integer of the same size.
fn bits(dtype: DType) -> DType {
    with_bits!(dtype, T => <T as crate::Element>::DTYPE)
}
