//! The bytes behind tensors of strings, and reading them.

use std::sync::{Arc, Mutex};

use tensorwood_base::{Result, ensure, lock};

use super::{BATCH, MaybeText, PIECE, StringsBuilder};
use crate::{Buffer, DType, Element, Reading, Tensor, kernel};

/// Numbered strings. A number keeps its meaning, so any number of tensors can share them.
pub struct Words {
    /// As in Arrow, word `i` is `bytes[offsets[i]..offsets[i + 1]]`. Both are contiguous.
    pub(super) offsets: Tensor,
    pub(super) bytes: Tensor,
    /// Those that came later, by assignment. They are numbered on from the others.
    added: Mutex<Arc<StringsBuilder>>,
}

impl Words {
    pub(super) fn new(offsets: Tensor, bytes: Tensor) -> Arc<Self> {
        Arc::new(Self { offsets, bytes, added: Mutex::default() })
    }

    pub(super) fn none() -> Arc<Self> {
        StringsBuilder::default().into_words().expect("a few bytes can be had")
    }

    pub(super) fn first_count(&self) -> usize {
        self.offsets.numel() - 1
    }

    pub(super) fn len(&self) -> usize {
        self.first_count() + lock(&self.added).len()
    }

    /// Adds the strings of `tensor`, and gives their numbers in its shape.
    pub(super) fn adopt(&self, tensor: &Tensor) -> Result<Tensor> {
        let strings = tensor.strings()?;
        let mut added = lock(&self.added);
        let (first, added) = (self.first_count() + added.len(), Arc::make_mut(&mut added));
        strings.iter().try_for_each(|string| added.push(string))?;
        numbers_from(first, tensor.shape())
    }
}

/// Consecutive numbers, in a storage of their own.
pub(super) fn numbers_from(first: usize, shape: &[usize]) -> Result<Tensor> {
    let mut codes = Buffer::<i64>::new(crate::layout::count(shape)?)?;
    codes.iter_mut().zip(first as i64..).for_each(|(code, number)| *code = number);
    Ok(codes.into_tensor(shape))
}

/// The elements of a tensor of strings, in row-major order.
pub struct Strings<'a> {
    pub(super) codes: Reading<'a, i64>,
    offsets: Reading<'a, i64>,
    bytes: Reading<'a, u8>,
    added: Arc<StringsBuilder>,
}

impl Tensor {
    /// Lends the strings. Writing to this tensor waits until they are given back.
    ///
    /// # Errors
    ///
    /// If it holds numbers.
    pub fn strings(&self) -> Result<Strings<'_>> {
        let dtype = self.dtype();
        ensure!(self.is_text(), Type: "expected strings, not {dtype}; see `strings.as_string`");
        let (codes, words) = (self.elements_as(DType::String)?, self.words());
        // After the codes, so that it has every word that they number.
        let added = lock(&words.added).clone();
        Ok(Strings { codes, offsets: words.offsets.read(), bytes: words.bytes.read(), added })
    }

    /// `function` of each string, which takes about `nanoseconds`.
    pub(crate) fn map_strings<T: Element>(
        &self,
        nanoseconds: usize,
        function: impl Fn(&[u8]) -> T + Sync,
    ) -> Result<Self> {
        self.map_string_batches(nanoseconds, |strings, out| {
            out.iter_mut().zip(strings).for_each(|(out, string)| *out = function(string));
        })
    }

    /// What `fill` makes of the strings, up to [`BATCH`] at a time. Where few words are shared by
    /// many elements, as categories are, it sees each word once.
    pub(crate) fn map_string_batches<T: Element>(
        &self,
        nanoseconds: usize,
        fill: impl Fn(&[&[u8]], &mut [T]) + Sync,
    ) -> Result<Self> {
        let strings = self.strings()?;
        let (codes, word) = (&*strings.codes, strings.lexicon());
        let count = strings.offsets.len() - 1 + strings.added.len();
        let is_shared = count <= codes.len() / 2;
        let mut out = Buffer::<T>::new(if is_shared { count } else { codes.len() })?;
        let cpu = kernel::cpu(out.len() * nanoseconds)?;
        cpu.for_each(out.chunks_mut(PIECE).zip((0..).step_by(PIECE)), |(out, start)| {
            let mut batch = [&[][..]; BATCH];
            for (out, start) in out.chunks_mut(BATCH).zip((start..).step_by(BATCH)) {
                for (string, at) in batch[..out.len()].iter_mut().zip(start..) {
                    *string = word(if is_shared { at as i64 } else { codes[at] });
                }
                fill(&batch[..out.len()], out);
            }
        })?;
        drop(word);
        drop(strings);
        if !is_shared {
            return Ok(out.into_tensor(self.shape()));
        }
        out.into_tensor(&[count]).take(&self.codes())
    }
}

impl Strings<'_> {
    /// Finds a word by its number. Foreign offsets may have changed: a misplaced word is empty.
    #[inline]
    fn lexicon<'s>(&'s self) -> impl Fn(i64) -> &'s [u8] + Sync {
        let (first, added) = ((&*self.offsets, &*self.bytes), self.added.parts());
        move |code| {
            let code = code as usize;
            let ((offsets, bytes), at) = match code.checked_sub(first.0.len() - 1) {
                None => (first, code),
                Some(at) => (added, at),
            };
            let find = || {
                let &[start, end] = offsets.get(at..)?.first_chunk()?;
                bytes.get(start as usize..end as usize)
            };
            find().unwrap_or_default()
        }
    }

    /// The bytes of each.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.iter_from(0)
    }

    /// The bytes of each from position `start` on.
    ///
    /// # Panics
    ///
    /// If that is past the end.
    pub fn iter_from(&self, start: usize) -> impl ExactSizeIterator<Item = &[u8]> {
        let word = self.lexicon();
        self.codes[start..].iter().map(move |&code| word(code))
    }
}
