//! Strings into and out of tensors.

use std::sync::Arc;

use tensorwood_base::{Result, ensure, error, memory};

use super::Words;
use super::words::numbers_from;
use crate::{DType, Tensor, layout};

/// Collects strings, which may be any bytes, for a tensor.
#[derive(Clone)]
pub struct StringsBuilder {
    offsets: Vec<i64>,
    bytes: Vec<u8>,
}

impl Default for StringsBuilder {
    fn default() -> Self {
        Self { offsets: vec![0], bytes: Vec::new() }
    }
}

impl StringsBuilder {
    /// Adds a string.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    #[inline]
    pub fn push(&mut self, string: &[u8]) -> Result<()> {
        memory::reserve(&mut self.bytes, string.len(), "the strings")?;
        memory::reserve(&mut self.offsets, 1, "the strings")?;
        self.bytes.extend_from_slice(string);
        self.offsets.push(self.bytes.len() as i64);
        Ok(())
    }

    /// The strings as a tensor.
    ///
    /// # Errors
    ///
    /// If `shape` does not have that many elements.
    pub fn finish(self, shape: &[usize]) -> Result<Tensor> {
        let len = self.len();
        ensure!(layout::count(shape)? == len, "{len} strings do not fill the shape {shape:?}");
        Ok(numbers_from(0, shape)?.numbering(self.into_words()?))
    }

    pub(super) fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(super) fn parts(&self) -> (&[i64], &[u8]) {
        (&self.offsets, &self.bytes)
    }

    pub(super) fn into_words(self) -> Result<Arc<Words>> {
        let offsets = Tensor::from_slice(&self.offsets, &[self.offsets.len()])?;
        Ok(Words::new(offsets, Tensor::from_slice(&self.bytes, &[self.bytes.len()])?))
    }
}

impl Tensor {
    /// A tensor of strings, given in row-major order.
    ///
    /// ```
    /// use tensorwood_tensor::Tensor;
    ///
    /// let colours = Tensor::from_strings(["Red", "Green"], &[2])?.strings_lower("")?;
    /// assert!(colours.strings()?.iter().eq([&b"red"[..], b"green"]));
    /// # Ok::<(), tensorwood_base::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `shape` does not have that many elements.
    pub fn from_strings(
        strings: impl IntoIterator<Item: AsRef<[u8]>>,
        shape: &[usize],
    ) -> Result<Self> {
        let mut builder = StringsBuilder::default();
        strings.into_iter().try_for_each(|string| builder.push(string.as_ref()))?;
        builder.finish(shape)
    }

    /// A vector of strings in Arrow's layout, which shares `bytes`: string `i` runs from
    /// `offsets[i]` to `offsets[i + 1]`.
    ///
    /// # Errors
    ///
    /// If the offsets are not rising integers within `bytes`, a vector of `u8`.
    pub fn from_offsets(offsets: &Self, bytes: &Self) -> Result<Self> {
        ensure!(
            offsets.ndim() == 1 && offsets.numel() > 0 && offsets.dtype().is_integer()
                && bytes.ndim() == 1 && bytes.dtype() == DType::U8,
            Type: "strings need a vector of offsets and one of bytes, not {offsets:?} and {bytes:?}"
        );
        let offsets = offsets.to(DType::I64)?.contiguous()?;
        let fits = |all: &[i64]| {
            all[0] >= 0 && all.is_sorted() && all[all.len() - 1] as usize <= bytes.numel()
        };
        ensure!(
            fits(&offsets.read()),
            "the offsets of strings must rise, and stay within their bytes"
        );
        let words = Words::new(offsets, bytes.contiguous()?);
        Ok(numbers_from(0, &[words.first_count()])?.numbering(words))
    }

    /// Offsets and bytes for [`from_offsets`](Self::from_offsets). If the strings lie in order
    /// already, those are their own, and must not be written.
    ///
    /// # Errors
    ///
    /// If it holds numbers.
    pub fn to_offsets(&self) -> Result<(Self, Self)> {
        let (strings, words) = (self.strings()?, self.words());
        let (first, len) = (strings.codes.first().copied().unwrap_or(0), self.numel());
        if first as usize + len <= words.first_count()
            && strings.codes.iter().copied().eq((first..).take(len))
        {
            return Ok((words.offsets.narrow(0, first, len as i64 + 1)?, words.bytes.clone()));
        }
        Self::from_strings(strings.iter(), &[len])?.to_offsets()
    }

    /// A tensor of strings as bytes, for files: the rank, the sizes and each string's
    /// length as little-endian `u64`, and then the strings.
    ///
    /// # Errors
    ///
    /// If it holds numbers.
    pub fn packed_strings(&self) -> Result<Vec<u8>> {
        let strings = self.strings()?;
        let numbers = [self.ndim()].into_iter().chain(self.shape().iter().copied());
        let numbers = numbers.chain(strings.iter().map(<[u8]>::len));
        let mut packed = StringsBuilder::default();
        packed.bytes.extend(numbers.flat_map(|number| (number as u64).to_le_bytes()));
        strings.iter().try_for_each(|string| packed.push(string))?;
        Ok(packed.bytes)
    }

    /// The tensor that gave these [`packed_strings`](Self::packed_strings).
    ///
    /// # Errors
    ///
    /// If they are damaged.
    pub fn from_packed_strings(mut rest: &[u8]) -> Result<Self> {
        let damaged = || error!("the stored strings are damaged");

        let mut numbers = |count: usize| {
            let taken =
                count.checked_mul(8).and_then(|size| rest.split_off(..size)).ok_or_else(damaged)?;
            Ok::<_, tensorwood_base::Error>(
                taken.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word) as usize),
            )
        };
        let rank = numbers(1)?.sum();
        let shape: Vec<usize> = numbers(rank)?.collect();
        let mut builder = StringsBuilder::default();
        for length in numbers(layout::count(&shape)?)? {
            builder.push(rest.split_off(..length).ok_or_else(damaged)?)?;
        }
        if rest.is_empty() { builder.finish(&shape) } else { Err(damaged()) }
    }
}
