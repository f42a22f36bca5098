//! One column of a frame.

use std::ops::Range;
use std::sync::Arc;

use tensorwood_base::simd::Level;
use tensorwood_base::{Error, Result, ensure, memory};

use crate::bytes::Bytes;
use crate::categories::{Number, check_count};
use crate::dtype::Decoded;
use crate::view::Blanks;
use crate::{Categories, DType, Element, Interner, Matrix};

/// Numbers, or codes and their [`Categories`], in one or more chunks that may have nulls.
#[derive(Clone, Debug)]
pub struct Column<'a> {
    /// At least one, all of one type and byte order.
    chunks: Vec<Chunk<'a>>,
    dictionary: Option<Dictionary>,
    /// Why the user's values could not be read.
    fault: Option<Error>,
}

#[derive(Clone, Debug)]
pub(crate) struct Dictionary {
    pub categories: Arc<Categories>,
    /// The user gave strings, so the codes are ours and mean nothing to anyone else.
    pub interned: bool,
}

#[derive(Clone, Debug)]
struct Chunk<'a> {
    first_row: usize,
    values: Matrix<'a>,
    nulls: Nulls<'a>,
}

#[derive(Clone, Debug)]
enum Nulls<'a> {
    None,
    /// Non-zero where a value is missing.
    Mask(Matrix<'a>),
    /// From bit `offset`, least significant first, zero where a value is missing.
    Validity {
        bits: Matrix<'a>,
        offset: usize,
    },
}

impl Nulls<'_> {
    #[inline]
    fn apply<T: Decoded>(&self, first_row: usize, out: &mut [T]) {
        match self {
            Self::None => {}
            Self::Mask(mask) => {
                let mut flags = [0f32; 64];
                for (block, out) in out.chunks_mut(flags.len()).enumerate() {
                    mask.read_column(0, first_row + block * flags.len(), &mut flags[..out.len()]);
                    for (out, flag) in out.iter_mut().zip(flags) {
                        *out = if flag == 0.0 { *out } else { T::MISSING };
                    }
                }
            }
            Self::Validity { bits, offset } => {
                let bits: &[u8] = bits.as_slice().expect("a bitmap is packed bytes");
                let first = offset + first_row;
                let bytes = first / 8..(first + out.len()).div_ceil(8);
                for (valid, byte) in bits[bytes.clone()].iter().zip(bytes) {
                    let mut nulls = !valid;
                    while nulls != 0 {
                        let row = (byte * 8 + nulls.trailing_zeros() as usize).wrapping_sub(first);
                        if let Some(out) = out.get_mut(row) {
                            *out = T::MISSING;
                        }
                        nulls &= nulls - 1;
                    }
                }
            }
        }
    }
}

impl<'a> Column<'a> {
    /// A column of numbers, from a slice, a `Vec` or a [`Matrix`] of one column.
    ///
    /// # Panics
    ///
    /// If the matrix has another width.
    pub fn new(values: impl Into<Matrix<'a>>) -> Self {
        Self::with_nulls(values.into(), Nulls::None)
    }

    fn with_nulls(values: Matrix<'a>, nulls: Nulls<'a>) -> Self {
        assert_eq!(values.columns(), 1, "a column is one value wide");
        Self { chunks: vec![Chunk { first_row: 0, values, nulls }], dictionary: None, fault: None }
    }

    /// As [`new`](Self::new), missing wherever `mask` is true, as in pandas' nullable types.
    ///
    /// # Errors
    ///
    /// If the lengths differ.
    pub fn masked(values: impl Into<Matrix<'a>>, mask: impl Into<Matrix<'a>>) -> Result<Self> {
        let (values, mask) = (values.into(), mask.into());
        ensure!(
            mask.rows() == values.rows() && mask.columns() == 1,
            "a column of {} values has a mask of {} by {}",
            values.rows(),
            mask.rows(),
            mask.columns()
        );
        Ok(Self::with_nulls(values, Nulls::Mask(mask)))
    }

    /// As [`new`](Self::new), missing wherever `bits` has a zero, as in Arrow. Row 0 has bit
    /// `offset`, counting from the least significant.
    ///
    /// # Errors
    ///
    /// If there are too few bits.
    pub fn with_validity(
        values: impl Into<Matrix<'a>>,
        bits: &'a [u8],
        offset: usize,
    ) -> Result<Self> {
        Self::with_bitmap(values.into(), bits.into(), offset)
    }

    pub(crate) fn with_bitmap(values: Matrix<'a>, bits: Matrix<'a>, offset: usize) -> Result<Self> {
        ensure!(
            offset.saturating_add(values.rows()).div_ceil(8) <= bits.rows(),
            "a validity bitmap of {} bytes is too short for {} values from bit {offset}",
            bits.rows(),
            values.rows()
        );
        Ok(Self::with_nulls(values, Nulls::Validity { bits, offset }))
    }

    /// A column in which every value is missing.
    pub fn missing(rows: usize) -> Self {
        Self::new(Matrix::missing(rows))
    }

    /// Stands in for a column of an unsupported type, so that `fault` is raised only if it is used.
    pub fn unreadable(rows: usize, fault: Error) -> Self {
        Self { fault: Some(fault), ..Self::missing(rows) }
    }

    pub(crate) fn fault(&self) -> Option<&Error> {
        self.fault.as_ref()
    }

    /// A column of strings, which become categories in sorted order. `None` is missing.
    ///
    /// # Errors
    ///
    /// If there are more than [`MAX_CATEGORIES`](crate::MAX_CATEGORIES) distinct strings.
    pub fn from_strings<S: AsRef<str>>(
        values: impl IntoIterator<Item = Option<S>>,
    ) -> Result<Self> {
        let mut interner = Interner::default();
        values.into_iter().for_each(|value| interner.push(value.as_ref().map(S::as_ref)));
        interner.finish()
    }

    pub(crate) fn interned(codes: Vec<i32>, categories: Categories) -> Self {
        let dictionary = Dictionary { categories: Arc::new(categories), interned: true };
        Self { dictionary: Some(dictionary), ..Self::new(codes) }
    }

    pub(crate) fn with_dictionary(self, dictionary: Option<Dictionary>) -> Self {
        Self { dictionary, ..self }
    }

    /// Takes the values for codes of `categories`. One that names no category, such as -1, is
    /// missing.
    ///
    /// # Errors
    ///
    /// If there are more than [`MAX_CATEGORIES`](crate::MAX_CATEGORIES).
    pub fn with_categories(self, categories: impl Into<Arc<Categories>>) -> Result<Self> {
        let categories = categories.into();
        check_count(categories.len())?;
        Ok(Self { dictionary: Some(Dictionary { categories, interned: false }), ..self })
    }

    /// A copy in which each distinct number is a category, in ascending order. A categorical column
    /// stays as it is.
    ///
    /// # Errors
    ///
    /// If there are more than [`MAX_CATEGORIES`](crate::MAX_CATEGORIES) distinct numbers.
    pub fn into_categorical(self) -> Result<Self> {
        fn encode<T: Copy + PartialOrd>(values: &[Option<T>]) -> (Vec<i32>, Vec<T>) {
            let mut names: Vec<T> = values.iter().flatten().copied().collect();
            names.sort_unstable_by(|a, b| a.partial_cmp(b).expect("NaN is left out"));
            names.dedup();
            let code = |value| names.partition_point(|&name| name < value) as i32;
            (values.iter().map(|value| value.map_or(-1, code)).collect(), names)
        }
        if self.dictionary.is_some() || self.fault.is_some() {
            return Ok(self);
        }
        let (codes, names): (_, Vec<_>) = if let Some(integers) = self.to_integers() {
            let (codes, names) = encode(&integers);
            (codes, names.into_iter().map(Number::Integer).collect())
        } else {
            let present = |value: f64| (!value.is_nan()).then_some(value);
            let (codes, names) = encode(&Vec::from_iter(self.to_f64().into_iter().map(present)));
            (codes, names.into_iter().map(|name| Number::float(name, self.dtype())).collect())
        };
        check_count(names.len())?;
        Ok(Self::interned(codes, Categories::named_by(&names)))
    }

    /// Joins `parts` end to end. Only parts with differing categories are copied.
    ///
    /// # Errors
    ///
    /// If they have different types, or too many categories between them.
    pub fn concat(mut parts: Vec<Self>) -> Result<Self> {
        let Some(first) = parts.first() else { return Ok(Self::missing(0)) };
        let storage = |part: &Self| (part.dtype(), part.chunks[0].values.order());
        let alike = |part: &Self| {
            storage(part) == storage(first) && part.categories() == first.categories()
        };
        if !parts.iter().all(alike) {
            return Self::unite(&parts);
        }
        let mut whole = parts.remove(0);
        for chunk in parts.into_iter().flat_map(|part| part.chunks) {
            whole.chunks.push(Chunk { first_row: whole.rows(), ..chunk });
        }
        Ok(whole)
    }

    /// Recodes `parts` to the categories that they have between them.
    fn unite(parts: &[Self]) -> Result<Self> {
        let dictionaries: Vec<_> = parts.iter().filter_map(Self::dictionary).collect();
        ensure!(dictionaries.len() == parts.len(), "the chunks of a column have different types");
        let interned = dictionaries.iter().any(|dictionary| dictionary.interned);
        let all = Vec::from_iter(dictionaries.iter().map(|dictionary| &*dictionary.categories));
        let categories = Arc::new(Categories::united(&all, interned)?);
        let mut codes = Vec::with_capacity(parts.iter().map(Self::rows).sum());
        for (part, dictionary) in parts.iter().zip(dictionaries) {
            let recode = |name| categories.code_of(name).map_or(-1, |code| code as i32);
            let recoded: Vec<i32> = dictionary.categories.iter().map(recode).collect();
            codes.extend(part.codes().map(|code| code.map_or(-1, |code| recoded[code])));
        }
        Ok(Self { dictionary: Some(Dictionary { categories, interned }), ..Self::new(codes) })
    }

    /// The number of values.
    pub fn rows(&self) -> usize {
        self.chunks.last().map_or(0, |last| last.first_row + last.values.rows())
    }

    /// How the numbers, or the codes, are stored.
    pub fn dtype(&self) -> DType {
        self.chunks[0].values.dtype()
    }

    /// What the codes stand for, if this column is categorical.
    pub fn categories(&self) -> Option<&Arc<Categories>> {
        self.dictionary().map(|dictionary| &dictionary.categories)
    }

    pub(crate) fn dictionary(&self) -> Option<&Dictionary> {
        self.dictionary.as_ref()
    }

    /// Each row's place among the [`categories`](Self::categories), or `None` if it has none.
    pub fn codes(&self) -> impl ExactSizeIterator<Item = Option<usize>> + use<> {
        let count = self.categories().map_or(0, |categories| categories.len());
        self.to_f32().into_iter().map(move |value| as_code(value, count))
    }

    /// The stored numbers, rounded to `f32`, with NaN for nulls.
    pub fn to_f32(&self) -> Vec<f32> {
        self.to_vec()
    }

    /// The stored numbers, with NaN for nulls.
    pub fn to_f64(&self) -> Vec<f64> {
        self.to_vec()
    }

    /// The stored numbers exactly, if they have an integer type.
    pub fn to_integers(&self) -> Option<Vec<Option<i128>>> {
        let present = |value: i128| (value != i128::MISSING).then_some(value);
        self.dtype().is_integer().then(|| self.to_vec().into_iter().map(present).collect())
    }

    fn to_vec<T: Decoded>(&self) -> Vec<T> {
        let mut values = vec![T::signed(0); self.rows()];
        self.read(0, &mut values);
        values
    }

    pub(crate) fn read<T: Decoded>(&self, first_row: usize, out: &mut [T]) {
        self.read_with(first_row, out, |values, row, out| values.read_column(0, row, out));
    }

    /// As [`read`](Self::read), with `level`'s instructions.
    pub(crate) fn read_at(&self, level: Level, first_row: usize, out: &mut [f32]) {
        self.read_with(first_row, out, |values, row, out| {
            values.read_column_at(level, 0, row, out)
        });
    }

    #[inline]
    fn read_with<T: Decoded>(
        &self,
        mut row: usize,
        mut out: &mut [T],
        read: impl Fn(&Matrix, usize, &mut [T]),
    ) {
        while !out.is_empty() {
            let (chunk, rows) = self.locate(row);
            let (part, rest) = out.split_at_mut(rows.len().min(out.len()));
            read(&chunk.values, rows.start, part);
            chunk.nulls.apply(rows.start, part);
            (row, out) = (row + part.len(), rest);
        }
    }

    /// The chunk that holds `row`, and its own rows from there on.
    #[inline]
    fn locate(&self, row: usize) -> (&Chunk<'a>, Range<usize>) {
        let chunk = &self.chunks[self.chunks.partition_point(|chunk| chunk.first_row <= row) - 1];
        let rows = row - chunk.first_row..chunk.values.rows();
        assert!(!rows.is_empty(), "no row {row} among {}", self.rows());
        (chunk, rows)
    }

    /// An exact copy of the given rows.
    ///
    /// # Panics
    ///
    /// If a row does not exist.
    pub fn take_rows(&self, rows: &[usize]) -> Column<'static> {
        let plain = match self.dtype() {
            DType::F32 => self.gather::<f32>(rows),
            DType::F64 => self.gather::<f64>(rows),
            DType::I32 => self.gather::<i32>(rows),
            DType::I64 => self.gather::<i64>(rows),
            _ => None,
        };
        if let Some(taken) = plain {
            return self.lend_meaning(Column::new(taken));
        }
        let mut bytes = Vec::with_capacity(rows.len() * self.dtype().size());
        let mut mask = Vec::with_capacity(rows.len());
        for &row in rows {
            let (chunk, rows) = self.locate(row);
            bytes.extend_from_slice(chunk.values.raw(rows.start, 0));
            let mut probe = [0f32];
            chunk.nulls.apply(rows.start, &mut probe);
            mask.push(probe[0].is_nan());
        }
        let values = Matrix::packed(Bytes::own(bytes), self.dtype(), self.chunks[0].values.order());
        let nulls = if mask.contains(&true) { Nulls::Mask(mask.into()) } else { Nulls::None };
        self.lend_meaning(Column::with_nulls(values, nulls))
    }

    /// An exact copy that shares no memory with it.
    pub(crate) fn to_exact(&self) -> Column<'static> {
        match self.dtype() {
            DType::F64 => self.lend_meaning(Column::new(self.to_f64())),
            _ => self.take_rows(&Vec::from_iter(0..self.rows())),
        }
    }

    /// The values of `rows`, if every chunk is a slice without nulls.
    fn gather<T: Element + bytemuck::Pod>(&self, rows: &[usize]) -> Option<Matrix<'static>> {
        let slices = self.chunks.iter().map(|chunk| match chunk.nulls {
            Nulls::None => Some((chunk.first_row, chunk.values.as_slice::<T>()?)),
            _ => None,
        });
        let slices: Vec<_> = slices.collect::<Option<_>>()?;
        // A row is most often in the chunk of the one before.
        let (mut first, mut values) = slices[0];
        let take = |&row: &usize| {
            if row.wrapping_sub(first) >= values.len() {
                (first, values) = slices[slices.partition_point(|slice| slice.0 <= row) - 1];
            }
            values[row - first]
        };
        Some(Vec::from_iter(rows.iter().map(take)).into())
    }

    /// An `f32` copy, unless that would round integers, which may yet be matched with categories.
    pub(crate) fn to_owned(&self, level: Level, blanks: Blanks) -> Column<'static> {
        let mut values = vec![0.0; self.rows()];
        memory::prefer_huge(&mut values);
        if !self.copy_to(level, blanks, &mut values) {
            return self.to_exact();
        }
        self.lend_meaning(Column::new(values))
    }

    /// Writes all its values to `out`, and says whether that copy will do.
    pub(crate) fn copy_to(&self, level: Level, blanks: Blanks, out: &mut [f32]) -> bool {
        self.read_at(level, 0, out);
        if blanks.any() && self.dictionary.is_none() {
            blanks.apply(out);
            return true;
        }
        let is_large = |value: &f32| value.abs() >= (1 << f32::MANTISSA_DIGITS) as f32;
        self.dtype().fits_f32() || !out.iter().fold(false, |any, value| any | is_large(value))
    }

    fn lend_meaning(&self, copy: Column<'static>) -> Column<'static> {
        Column { dictionary: self.dictionary.clone(), fault: self.fault.clone(), ..copy }
    }
}

/// `value` as one of `count` codes.
#[inline(always)]
pub(crate) fn as_code(value: f32, count: usize) -> Option<usize> {
    // Adding 2^52 leaves a whole number in the low bits, without the branches of a saturating cast.
    let code = (f64::from(value) + (1u64 << 52) as f64).to_bits() as u32;
    ((code as f32 == value) & ((code as usize) < count)).then_some(code as usize)
}
