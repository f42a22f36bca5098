//! Lists of words as bytes, for another process of this version or for a scratch file.

use std::fmt::Display;
use std::str::FromStr;

use tensorwood_base::{Result, error};

use crate::{Categories, DType};

const INTEGERS: [DType; 9] = {
    use DType::{Bool, I8, I16, I32, I64, U8, U16, U32, U64};
    [I64, Bool, I8, I16, I32, U8, U16, U32, U64]
};

/// It ends each word with a byte that no UTF-8 text holds.
#[derive(Default)]
pub(crate) struct Packer(pub Vec<u8>);

const END: u8 = 0xFF;

impl Packer {
    pub fn word(&mut self, word: impl Display) -> &mut Self {
        self.0.extend(word.to_string().bytes().chain([END]));
        self
    }

    pub fn list(&mut self, words: impl ExactSizeIterator<Item: Display>) -> &mut Self {
        self.word(words.len());
        words.fold(self, Self::word)
    }

    pub fn categories(&mut self, categories: &Categories) -> &mut Self {
        let dtype = INTEGERS.iter().position(|&dtype| dtype == categories.dtype()).unwrap_or(0);
        self.word(categories.integers().is_some()).word(dtype).list(categories.iter())
    }
}

pub(crate) struct Unpacker<'a>(pub &'a [u8]);

impl Unpacker<'_> {
    pub fn word<T: FromStr>(&mut self) -> Result<T> {
        let word =
            self.0.iter().position(|&byte| byte == END).and_then(|end| {
                str::from_utf8(&self.0.split_off(..=end)?[..end]).ok()?.parse().ok()
            });
        word.ok_or_else(|| error!("the description of a table is damaged"))
    }

    pub fn list<T: FromStr>(&mut self) -> Result<Vec<T>> {
        (0..self.word::<usize>()?).map(|_| self.word()).collect()
    }

    pub fn categories(&mut self) -> Result<Categories> {
        let (are_integers, dtype): (bool, usize) = (self.word()?, self.word()?);
        let categories = match are_integers {
            true => Categories::from_integers(self.list()?),
            false => Categories::from_strings(self.list::<String>()?),
        };
        Ok(categories.with_dtype(INTEGERS[dtype % INTEGERS.len()]))
    }
}
