//! What JSON and UBJSON have in common.

use std::borrow::Cow;
use std::ops::Range;
use std::str::FromStr;
use std::sync::OnceLock;

use bytemuck::Pod;
use tensorwood_base::{Error, Result, error};

/// Models nest eight deep. The limit keeps the readers' recursion within any stack.
pub(super) const DEEPEST: usize = 32;

/// A document, or part of one.
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Integer(i64),
    Float(f32),
    Text(Cow<'a, str>),
    Numbers(Numbers<'a>),
    List(Vec<Self>),
    /// A list of this many items that are encoded apart, so that threads can share that work.
    /// Writing it notes where they belong.
    Gap(usize, &'a OnceLock<usize>),
    Object(Vec<(Cow<'a, str>, Self)>),
}

impl<'a> Value<'a> {
    pub fn object(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// XGBoost holds its parameters as text, numbers included.
    pub fn text(value: impl ToString) -> Self {
        Self::Text(value.to_string().into())
    }

    pub fn texts(values: impl IntoIterator<Item: ToString>) -> Self {
        Self::List(values.into_iter().map(Self::text).collect())
    }

    /// As [`texts`](Self::texts), with no copies.
    pub fn words(values: impl IntoIterator<Item = &'a str>) -> Self {
        Self::List(values.into_iter().map(|text| Self::Text(text.into())).collect())
    }

    /// A list of integers that UBJSON does not pack.
    pub fn counts(values: impl IntoIterator<Item = usize>) -> Self {
        Self::List(values.into_iter().map(|value| Self::Integer(value as i64)).collect())
    }

    pub fn numbers<T: Element>(values: impl IntoIterator<Item = T>) -> Self {
        Self::packed::<T>(values.into_iter().map(T::to_bytes).collect())
    }

    /// Numbers that are big-endian already.
    pub fn packed<T: Element>(values: Vec<T::Bytes>) -> Self {
        Self::Numbers(Numbers { marker: T::MARKER, bytes: T::flatten(values).into() })
    }

    /// The bytes of all its arrays of numbers.
    pub fn packed_bytes(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.bytes.len(),
            Self::List(items) => items.iter().map(Self::packed_bytes).sum(),
            Self::Object(fields) => fields.iter().map(|(_, value)| value.packed_bytes()).sum(),
            _ => 0,
        }
    }
}

/// An array of one type, as UBJSON packs it, so that it can be borrowed from a file's bytes.
pub(super) struct Numbers<'a> {
    /// UBJSON's letter for the type.
    pub marker: u8,
    /// Big-endian.
    pub bytes: Cow<'a, [u8]>,
}

/// Big-endian numbers, which are read where they lie in a file if they have this type there.
pub(super) struct Packed<'a, T: Element>(Cow<'a, [T::Bytes]>);

impl<T: Element> Packed<'_, T> {
    pub fn new(values: impl IntoIterator<Item = T>) -> Self {
        Self(values.into_iter().map(T::to_bytes).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> T {
        T::from_bytes(self.0[index])
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.0.iter().copied().map(T::from_bytes)
    }

    /// The numbers in `range`, if they are all there.
    pub fn part(&self, range: Range<usize>) -> Option<impl Iterator<Item = T>> {
        Some(self.0.get(range)?.iter().copied().map(T::from_bytes))
    }
}

/// A type that [`Numbers`] can hold.
pub(super) trait Element: Copy {
    const MARKER: u8;
    type Bytes: Pod;

    fn to_bytes(self) -> Self::Bytes;
    fn from_bytes(bytes: Self::Bytes) -> Self;
    fn flatten(values: Vec<Self::Bytes>) -> Vec<u8>;

    fn unpack(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytemuck::cast_slice(bytes).iter().copied().map(Self::from_bytes)
    }
}

macro_rules! elements {
    ($($type:ty = $marker:literal),*) => {$(
        impl Element for $type {
            const MARKER: u8 = $marker;
            type Bytes = [u8; size_of::<$type>()];

            fn to_bytes(self) -> Self::Bytes {
                self.to_be_bytes()
            }

            fn flatten(values: Vec<Self::Bytes>) -> Vec<u8> {
                values.into_flattened()
            }

            fn from_bytes(bytes: Self::Bytes) -> Self {
                Self::from_be_bytes(bytes)
            }
        }
    )*

        /// The size of the number that a marker announces.
        pub(super) fn width(marker: u8) -> Option<usize> {
            match marker {
                $($marker => Some(size_of::<$type>()),)*
                _ => None,
            }
        }
    };
}

elements!(i8 = b'i', u8 = b'U', i16 = b'I', i32 = b'l', i64 = b'L', f32 = b'd', f64 = b'D');

impl Numbers<'_> {
    /// The numbers, unless they are floats.
    pub fn integers(&self) -> Option<Vec<i64>> {
        fn widen<T: Element + Into<i64>>(bytes: &[u8]) -> Option<Vec<i64>> {
            Some(T::unpack(bytes).map(T::into).collect())
        }
        match self.marker {
            i8::MARKER => widen::<i8>(&self.bytes),
            u8::MARKER => widen::<u8>(&self.bytes),
            i16::MARKER => widen::<i16>(&self.bytes),
            i32::MARKER => widen::<i32>(&self.bytes),
            i64::MARKER => widen::<i64>(&self.bytes),
            _ => None,
        }
    }

    pub fn floats(&self) -> Vec<f32> {
        match self.marker {
            f32::MARKER => f32::unpack(&self.bytes).collect(),
            f64::MARKER => f64::unpack(&self.bytes).map(|value| value as f32).collect(),
            _ => self.integers().into_iter().flatten().map(|value| value as f32).collect(),
        }
    }
}

/// A value being read, with its key for error messages.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    key: &'a str,
    value: &'a Value<'a>,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value<'a>) -> Self {
        Self { key: "", value }
    }

    /// The error for a value that is not what it should be.
    pub fn is_not(self, wanted: &str) -> Error {
        error!("the model's `{}` is not {wanted}", self.key.escape_debug())
    }

    pub fn entries(self) -> Result<impl Iterator<Item = (&'a str, Self)>> {
        let Value::Object(fields) = self.value else { return Err(self.is_not("an object")) };
        Ok(fields.iter().map(|(key, value)| (&**key, Self { key, value })))
    }

    /// Visits an object's entries, or a list's items under no name. Other values have no parts.
    pub fn for_each_part(self, mut visit: impl FnMut(&'a str, Self)) {
        match self.value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, value)| visit(key, Self { key, value }))
            }
            Value::List(items) => items.iter().for_each(|value| visit("", Self { value, ..self })),
            _ => {}
        }
    }

    /// A text, or a number as text.
    pub fn spelt(self) -> Option<Cow<'a, str>> {
        match self.value {
            Value::Text(text) => Some(Cow::Borrowed(text)),
            Value::Bool(value) => Some(u8::from(*value).to_string().into()),
            Value::Integer(value) => Some(value.to_string().into()),
            Value::Float(value) => Some(value.to_string().into()),
            _ => None,
        }
    }

    pub fn find(self, key: &str) -> Option<Self> {
        self.entries().ok()?.find(|(other, _)| *other == key).map(|(_, field)| field)
    }

    pub fn get(self, key: &str) -> Result<Self> {
        self.find(key).ok_or_else(|| {
            error!("the model has no `{key}`; it is damaged, or not XGBoost's kind of model")
        })
    }

    pub fn text(self) -> Result<&'a str> {
        if let Value::Text(text) = self.value { Ok(text) } else { Err(self.is_not("text")) }
    }

    /// What a text stands for.
    pub fn parse<T: FromStr>(self) -> Result<T> {
        self.text()?.parse().map_err(|_| self.is_not("a number in range"))
    }

    /// What the text under `key` stands for. Older writers leave some keys out.
    pub fn parse_or<T: FromStr>(self, key: &str, default: T) -> Result<T> {
        self.find(key).map_or(Ok(default), Self::parse)
    }

    pub fn integer(self) -> Result<i64> {
        match *self.value {
            Value::Integer(value) => Ok(value),
            Value::Bool(value) => Ok(value.into()),
            _ => Err(self.is_not("made of integers")),
        }
    }

    pub fn float(self) -> Result<f32> {
        match *self.value {
            Value::Float(value) => Ok(value),
            Value::Integer(value) => Ok(value as f32),
            _ => Err(self.is_not("made of numbers")),
        }
    }

    pub fn items(self) -> Result<impl ExactSizeIterator<Item = Self>> {
        let Value::List(items) = self.value else {
            return Err(self.is_not("the list that it should be"));
        };
        Ok(items.iter().map(move |value| Self { value, ..self }))
    }

    pub fn texts(self) -> Result<Vec<String>> {
        let items = self.items()?;
        let mut texts = Vec::with_capacity(items.len());
        for item in items {
            texts.push(item.text()?.into());
        }
        Ok(texts)
    }

    pub fn integers(self) -> Result<Vec<i64>> {
        match self.value {
            Value::Numbers(numbers) => {
                numbers.integers().ok_or_else(|| self.is_not("made of integers"))
            }
            _ => self.items()?.map(Self::integer).collect(),
        }
    }

    /// Integers that `T` can hold.
    pub fn integers_as<T: TryFrom<i64>>(self) -> Result<Vec<T>> {
        let narrow = |value| T::try_from(value).map_err(|_| self.is_not("in range"));
        self.integers()?.into_iter().map(narrow).collect()
    }

    /// The numbers where they lie, or as `convert` reads them if they have another type.
    pub fn packed<T: Element>(self, convert: fn(Self) -> Result<Vec<T>>) -> Result<Packed<'a, T>> {
        match self.value {
            Value::Numbers(Numbers { marker, bytes }) if *marker == T::MARKER => {
                Ok(Packed(bytemuck::cast_slice(bytes).into()))
            }
            _ => convert(self).map(Packed::new),
        }
    }

    pub fn floats(self) -> Result<Vec<f32>> {
        match self.value {
            Value::Numbers(numbers) => Ok(numbers.floats()),
            _ => self.items()?.map(Self::float).collect(),
        }
    }
}
