//! Numbering the distinct cells of a column of text.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::iter::zip;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};
use tensorwood_base::Result;
use tensorwood_base::simd::prefetch;

use super::scan::tidy;
use crate::categories::check_count;
use crate::files::decimal::BATCH;
use crate::{Interner, MAX_CATEGORIES};

/// A short cell, and then zeros, which no text has.
type Key = [u128; 2];

/// The cells that one thread has met, as they are written, so that each is tidied only once. Short
/// ones have even codes, and the others odd ones.
#[derive(Default)]
pub struct Words {
    /// These have one size, so they are quick to hash and to compare.
    short: Vec<Key>,
    places: HashTable<u32>,
    hasher: DefaultHashBuilder,
    long: Interner,
}

impl Words {
    /// Adds to `codes` the code of each of the `spans` of `text`, of which there is at most a batch.
    pub fn add(
        &mut self,
        text: &str,
        spans: impl Iterator<Item = Range<usize>> + Clone,
        codes: &mut Vec<i32>,
    ) {
        // Each step is a short loop of its own, so that its cache misses overlap.
        let (mut keys, mut hashes, mut guesses) = ([[0; 2]; BATCH], [0; BATCH], [0; BATCH]);
        let mut count = 0;
        for (span, (key, hash)) in zip(spans.clone(), zip(&mut keys, &mut hashes)) {
            *key = key_of(text.as_bytes(), span);
            (*hash, count) = (hash_of(&self.hasher, key), count + 1);
        }
        for (&hash, guess) in zip(&hashes[..count], &mut guesses) {
            *guess = self.places.find(hash, |_| true).map_or(u32::MAX, |&place| place);
            prefetch(&self.short, *guess as usize);
        }
        codes.extend(zip(spans, zip(&keys, guesses)).map(|(span, (key, guess))| {
            if span.len() > size_of::<Key>() {
                2 * self.long.intern(&text[span]) + 1
            } else if self.short.get(guess as usize) == Some(key) {
                2 * guess as i32
            } else {
                2 * self.place_of(key) as i32
            }
        }));
    }

    #[inline(never)]
    fn place_of(&mut self, key: &Key) -> u32 {
        let (hash, next) = (hash_of(&self.hasher, key), self.short.len() as u32);
        if let Some(&place) = self.places.find(hash, |&at| self.short[at as usize] == *key) {
            return place;
        }
        // One too many is enough for the column to be refused.
        if self.short.len() <= MAX_CATEGORIES {
            self.short.push(*key);
            self.places
                .insert_unique(hash, next, |&at| hash_of(&self.hasher, &self.short[at as usize]));
        }
        next
    }

    /// The cell of each code, if any has it.
    fn cells(&self) -> Result<impl Iterator<Item = Option<&str>>> {
        let mut short = self.short.iter().map(|key| {
            let bytes = bytemuck::bytes_of(key);
            let cell = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
            str::from_utf8(cell).expect("it was a cell of text")
        });
        let mut long = self.long.names();
        let count = short.len().max(long.len());
        check_count(count).map(|()| (0..count).flat_map(move |_| [short.next(), long.next()]))
    }
}

/// That of the cell's first bytes, if it is long.
#[inline(always)]
fn key_of(text: &[u8], span: Range<usize>) -> Key {
    const SIZE: usize = size_of::<Key>();
    static MASKS: [[u8; SIZE]; 2] = [[u8::MAX; SIZE], [0; SIZE]];
    let (length, mut padded) = (span.len().min(SIZE), [0; SIZE]);
    let window = text[span.start..].first_chunk().unwrap_or_else(|| {
        padded[..length].copy_from_slice(&text[span]);
        &padded
    });
    let [low, high]: Key = bytemuck::cast(*window);
    let mask: Key = bytemuck::pod_read_unaligned(&MASKS.as_flattened()[SIZE - length..][..SIZE]);
    [low & mask[0], high & mask[1]]
}

#[inline(always)]
fn hash_of(hasher: &DefaultHashBuilder, &[low, high]: &Key) -> u64 {
    hasher.hash_one((low, high))
}

/// A column as the text of its cells.
pub struct Texts<'a> {
    /// Tidied and sorted.
    pub distinct: Vec<Cow<'a, str>>,
    /// Block by block, each row's place among those.
    pub codes: Vec<Vec<i32>>,
}

impl<'a> Texts<'a> {
    /// Each of `blocks` says which thread numbered it. A thread that had no block has no `words`.
    pub fn join(
        words: impl Iterator<Item = Option<&'a Words>>,
        blocks: Vec<(usize, Vec<i32>)>,
    ) -> Result<Self> {
        let (mut cells, mut starts) = (Vec::new(), Vec::new());
        for words in words {
            starts.push(cells.len());
            let Some(words) = words else { continue };
            cells.extend(words.cells()?.map(|cell| cell.map(tidy).map(with_prefix)));
        }
        let (distinct, places) = ranked(cells)?;
        let distinct = distinct.into_iter().map(|(_, text)| text).collect();
        let recode = |(thread, mut codes): (usize, Vec<i32>)| {
            renumber(&mut codes, &places[starts[thread]..]);
            codes
        };
        Ok(Self { distinct, codes: blocks.into_iter().map(recode).collect() })
    }

    /// The place of each row's cell among the distinct ones.
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.codes.iter().flatten().map(|&code| code as usize)
    }
}

/// It sorts as the text does, and seldom needs to look at that.
fn with_prefix(text: Cow<str>) -> ((u128, u128), Cow<str>) {
    let [first, second] = key_of(text.as_bytes(), 0..text.len());
    ((u128::from_be(first), u128::from_be(second)), text)
}

pub fn renumber(codes: &mut [i32], places: &[i32]) {
    codes.iter_mut().for_each(|code| *code = places[*code as usize]);
}

/// The distinct `names` in order, and the place of each name among them, or -1.
pub fn ranked<T: Ord>(names: Vec<Option<T>>) -> Result<(Vec<T>, Vec<i32>)> {
    let (mut distinct, mut places) = (Vec::new(), vec![-1; names.len()]);
    let mut sorted: Vec<_> =
        names.into_iter().enumerate().filter_map(|(at, name)| Some((name?, at))).collect();
    sorted.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
    for (name, at) in sorted {
        if distinct.last() != Some(&name) {
            distinct.push(name);
        }
        places[at] = distinct.len() as i32 - 1;
    }
    check_count(distinct.len()).map(|()| (distinct, places))
}
