//! Ids for words.

use tensorwood_base::{Result, bail, ensure};

use super::index::{Index, Key};
use crate::registry::Class;
use crate::{DType, Tensor, text};

/// Gives each known word its position, and spreads the others over some further ids by their hash,
/// as TensorFlow does. It never changes.
#[derive(Debug)]
pub struct Vocabulary {
    index: Index,
    buckets: i64,
}

impl Vocabulary {
    /// Numbers `words`, a vector of strings or integers. Without `buckets`, unknown words get -1.
    ///
    /// # Errors
    ///
    /// If a word is repeated.
    pub fn new(words: &Tensor, buckets: i64) -> Result<Self> {
        let dtype = words.dtype();
        ensure!(
            words.ndim() == 1,
            "a vocabulary needs a vector of words, not shape {:?}",
            words.shape()
        );
        ensure!(dtype == DType::String || dtype.is_integer(), Type: "words are strings or integers, not {dtype}");
        ensure!(
            (0..=1 << 62).contains(&buckets),
            "`buckets` must be from 0 to 2^62, not {buckets}"
        );
        let mut index = Index::new(dtype);
        let ids = index.update(words, |index, word| {
            let next = index.len() as u32;
            index.get_or_insert(word, || next)
        })?;
        if let Some((again, first)) = (0..).zip(ids).find(|&(at, id)| at != i64::from(id)) {
            let word = words.select(0, again)?;
            bail!("the word {word} is at both {first} and {again}; a vocabulary lists each once");
        }
        Ok(Self { index, buckets })
    }

    /// The id of each element of `words`, as int64.
    ///
    /// # Errors
    ///
    /// If they are of another kind than this vocabulary's.
    pub fn lookup(&self, words: &Tensor) -> Result<Tensor> {
        let (known, is_signed) = (self.index.len() as i64, self.index.dtype().is_signed());
        let bucket = |word: &[u8]| known + text::bucket(word, self.buckets);
        self.index.find(words, |word| match word {
            _ if self.buckets == 0 => -1,
            Key::String(word) => bucket(word),
            Key::Number(number) if is_signed => bucket(number.to_string().as_bytes()),
            Key::Number(bits) => bucket(bits.cast_unsigned().to_string().as_bytes()),
        })
    }

    /// The known words, in order.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn words(&self) -> Result<Tensor> {
        Ok(self.index.entries()?.0)
    }

    /// The dtype of its words, which is `I64` for any signed or narrow integers.
    pub fn key_dtype(&self) -> DType {
        self.index.dtype()
    }

    /// The ids for unknown words.
    pub fn buckets(&self) -> i64 {
        self.buckets
    }

    /// The number of ids, buckets included.
    pub fn size(&self) -> i64 {
        self.index.len() as i64 + self.buckets
    }
}

impl Class for Vocabulary {
    const NAME: &'static str = "Vocabulary";

    fn to_tensors(&self) -> Result<Vec<Tensor>> {
        Ok(vec![self.words()?, Tensor::scalar(self.buckets, DType::I64)?])
    }

    fn from_tensors(tensors: Vec<Tensor>) -> Result<Self> {
        let [words, buckets] = super::exactly(tensors)?;
        Self::new(&words, buckets.item()?.to_i64())
    }
}
