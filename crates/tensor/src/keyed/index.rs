//! Numbering the distinct elements of tensors.

use foldhash::{HashMap, HashMapExt};
use tensorwood_base::{Result, ensure};

use crate::text::PIECE;
use crate::{Buffer, DType, Reading, Tensor, kernel, with_bits};

/// The longest string that fits in a key beside its length.
const SHORT: usize = 15;

/// One element.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    /// An integer's value, or a float's bits.
    Number(i64),
    /// A string's bytes and length, which compare without following a pointer.
    Short((u64, u64)),
    Long(&'a [u8]),
}

impl<'a> Key<'a> {
    /// `onwards` starts with `string`.
    #[inline(always)]
    fn of(string: &'a [u8], onwards: &[u8]) -> Self {
        if string.len() > SHORT {
            return Self::Long(string);
        }
        let wide = onwards
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| string.get(at).copied().unwrap_or(0)));
        let bytes = u128::from_le_bytes(wide) & ((1 << (8 * string.len())) - 1);
        Self::Short((bytes as u64, (bytes >> 64) as u64 | (string.len() as u64) << 56))
    }
}

/// A number for each of some keys of one dtype. No key is reserved.
#[derive(Clone, Debug)]
pub struct Index {
    dtype: DType,
    numbers: HashMap<i64, u32>,
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Vec<u8>, u32>,
}

impl Index {
    pub fn new(dtype: DType) -> Self {
        Self {
            dtype: key_dtype(dtype),
            numbers: HashMap::new(),
            short: HashMap::new(),
            long: HashMap::new(),
        }
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn len(&self) -> usize {
        self.numbers.len() + self.short.len() + self.long.len()
    }

    #[inline(always)]
    pub fn get(&self, key: Key<'_>) -> Option<u32> {
        match key {
            Key::Number(number) => self.numbers.get(&number).copied(),
            Key::Short(words) => self.short.get(&words).copied(),
            Key::Long(string) => self.long.get(string).copied(),
        }
    }

    /// The number of `key`, which `new` gives if it has none.
    pub fn get_or_insert(&mut self, key: Key<'_>, new: impl FnOnce() -> u32) -> u32 {
        *match key {
            Key::Number(number) => self.numbers.entry(number).or_insert_with(new),
            Key::Short(words) => self.short.entry(words).or_insert_with(new),
            Key::Long(string) => self.long.entry(string.to_vec()).or_insert_with(new),
        }
    }

    pub fn remove(&mut self, key: Key<'_>) -> Option<u32> {
        match key {
            Key::Number(number) => self.numbers.remove(&number),
            Key::Short(words) => self.short.remove(&words),
            Key::Long(string) => self.long.remove(string),
        }
    }

    /// The number of each element of `keys`, or what `unknown` makes of it, as int64 in their shape.
    /// `unknown` is given a string, or else a number.
    pub fn find(
        &self,
        keys: &Tensor,
        unknown: impl Fn(Result<&[u8], i64>) -> i64 + Sync,
    ) -> Result<Tensor> {
        let keys = &self.accept(keys)?;
        if self.dtype == DType::String {
            let find = |string: &[u8], onwards: &[u8]| {
                self.get(Key::of(string, onwards)).map_or_else(|| unknown(Ok(string)), i64::from)
            };
            return keys.map_strings(15, find);
        }
        let (numbers, mut out) = (numbers(keys)?, Buffer::<i64>::new(keys.numel())?);
        let pieces = out.chunks_mut(PIECE).zip(numbers.chunks(PIECE));
        kernel::cpu(numbers.len() * 5)?.for_each(pieces, |(out, numbers)| {
            for (out, &number) in out.iter_mut().zip(numbers) {
                *out =
                    self.get(Key::Number(number)).map_or_else(|| unknown(Err(number)), i64::from);
            }
        })?;
        Ok(out.into_tensor(keys.shape()))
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
            keys.strings()?.iter().map(|string| change(self, Key::of(string, string))).collect()
        } else {
            numbers(keys)?.iter().map(|&number| change(self, Key::Number(number))).collect()
        })
    }

    /// Every key, and its number, in the order of those.
    pub fn entries(&self) -> Result<(Tensor, Tensor)> {
        let (keys, numbers): (Tensor, Vec<u32>) = if self.dtype == DType::String {
            let unpack = |&(low, high): &(u64, u64)| {
                let bytes = [low, high].map(u64::to_le_bytes).concat();
                bytes[..usize::from(bytes[SHORT])].to_vec()
            };
            let strings = self.short.keys().map(unpack).chain(self.long.keys().cloned());
            let numbers = self.short.values().chain(self.long.values()).copied().collect();
            (Tensor::from_strings(strings, &[self.len()])?, numbers)
        } else {
            let (keys, numbers): (Vec<i64>, _) = self.numbers.iter().unzip();
            let bits = with_bits!(self.dtype, T => <T as crate::Element>::DTYPE);
            (Tensor::from_slice(&keys, &[keys.len()])?.to(bits)?.view_bits(self.dtype)?, numbers)
        };
        let (numbers, order) =
            Tensor::from_slice(&numbers, &[numbers.len()])?.long()?.sort(0, false)?;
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
    let bits = with_bits!(keys.dtype(), T => <T as crate::Element>::DTYPE);
    Ok(kernel::packed(&keys.view_bits(bits)?, DType::I64)?.into_reading())
}
