//! The names that a categorical column's codes stand for.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use hashbrown::{DefaultHashBuilder, HashSet, HashTable};
use tensorwood_base::{Result, ensure};

use crate::{Column, DType, Matrix};

/// The most categories that a column can have, since models hold codes as `f32`.
pub const MAX_CATEGORIES: usize = 1 << 24;

/// The name of one category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category<'a> {
    /// An integer, a boolean or a whole float.
    Integer(i64),
    /// A string, or a float's shortest text.
    Text(&'a str),
}

impl fmt::Display for Category<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// Flat, so that two sets are compared with `memcmp`.
#[derive(Clone, Debug, PartialEq)]
enum Names {
    Integers(Vec<i64>),
    Strings { text: String, ends: Vec<usize> },
}

impl Names {
    fn len(&self) -> usize {
        match self {
            Self::Integers(values) => values.len(),
            Self::Strings { ends, .. } => ends.len(),
        }
    }

    fn strings(&self) -> Option<impl ExactSizeIterator<Item = &str> + Clone> {
        let Self::Strings { text, ends } = self else { return None };
        let start = |code: usize| code.checked_sub(1).map_or(0, |previous| ends[previous]);
        Some((0..ends.len()).map(move |code| &text[start(code)..ends[code]]))
    }

    #[inline]
    fn get(&self, code: usize) -> Category<'_> {
        match self {
            Self::Integers(values) => Category::Integer(values[code]),
            Self::Strings { text, ends } => {
                let start = code.checked_sub(1).map_or(0, |previous| ends[previous]);
                Category::Text(&text[start..ends[code]])
            }
        }
    }
}

/// Finds codes by name, without a second copy of the names.
#[derive(Clone, Default)]
struct Index {
    codes: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Index {
    #[inline]
    fn find(&self, names: &Names, name: Category) -> Option<u32> {
        let hash = self.hasher.hash_one(name);
        self.codes.find(hash, |&code| names.get(code as usize) == name).copied()
    }

    fn insert(&mut self, names: &Names, code: u32) {
        let hash = |&code: &u32| self.hasher.hash_one(names.get(code as usize));
        self.codes.insert_unique(hash(&code), code, hash);
    }
}

/// Strings or integers, in the order of their codes.
#[derive(Clone)]
pub struct Categories {
    names: Names,
    /// The type that integer names came in. It does not affect equality.
    dtype: DType,
    index: OnceLock<Index>,
}

impl Categories {
    fn new(names: Names) -> Self {
        Self { names, dtype: DType::I64, index: OnceLock::new() }
    }

    /// The integer type that the names came in, which XGBoost wants to see again; `I64` if none.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Records the integer type that the names came in.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Categories named by strings.
    pub fn from_strings(names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let mut text = String::new();
        let push = |name: &str, text: &mut String| {
            text.push_str(name);
            text.len()
        };
        let ends = names.into_iter().map(|name| push(name.as_ref(), &mut text)).collect();
        Self::new(Names::Strings { text, ends })
    }

    /// Categories named by integers.
    pub fn from_integers(names: Vec<i64>) -> Self {
        Self::new(Names::Integers(names))
    }

    /// Categories named by numbers of any type: integers if all are whole, and otherwise each
    /// one's shortest text.
    pub fn from_numbers<'a>(names: impl Into<Matrix<'a>>) -> Self {
        let names = names.into();
        let numbers: Vec<Number> = if names.dtype().is_integer() {
            names.to_vec().into_iter().map(Number::Integer).collect()
        } else {
            names.to_vec().into_iter().map(|value| Number::float(value, names.dtype())).collect()
        };
        let dtype = if names.dtype().is_integer() { names.dtype() } else { DType::I64 };
        Self::named_by(&numbers).with_dtype(dtype)
    }

    pub(crate) fn named_by(numbers: &[Number]) -> Self {
        match numbers.iter().map(|number| number.whole()).collect() {
            Some(integers) => Self::from_integers(integers),
            None => Self::from_strings(numbers.iter().map(Number::to_string)),
        }
    }

    /// Integers if all of `names` are, and otherwise their text.
    pub(crate) fn from_names<'a>(names: impl Iterator<Item = Category<'a>> + Clone) -> Self {
        let integer = |name| if let Category::Integer(value) = name { Some(value) } else { None };
        match names.clone().map(integer).collect() {
            Some(integers) => Self::from_integers(integers),
            None => Self::from_strings(names.map(|name| name.to_string())),
        }
    }

    /// The names in any of `all`: `sorted`, or else in the order in which they first come.
    pub(crate) fn united(all: &[&Self], sorted: bool) -> Result<Self> {
        // Integers beside text become text first, so that they sort and match as that does.
        let joined = Self::from_names(all.iter().flat_map(|categories| categories.iter()));
        let mut seen = HashSet::new();
        let mut names: Vec<_> = joined.iter().filter(|&name| seen.insert(name)).collect();
        check_count(names.len())?;
        if sorted {
            names.sort_unstable();
        }
        Ok(Self::from_names(names.into_iter()))
    }

    /// The number of categories.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The name of `code`.
    pub fn get(&self, code: usize) -> Option<Category<'_>> {
        (code < self.len()).then(|| self.names.get(code))
    }

    /// The names, in the order of their codes.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Category<'_>> + Clone {
        (0..self.len()).map(|code| self.names.get(code))
    }

    /// The names, if they are integers.
    pub fn integers(&self) -> Option<&[i64]> {
        if let Names::Integers(values) = &self.names { Some(values) } else { None }
    }

    /// The names, if they are strings.
    pub fn strings(&self) -> Option<impl ExactSizeIterator<Item = &str> + Clone> {
        self.names.strings()
    }

    /// The first code with this name. A number matches its text, and the reverse.
    pub fn code_of(&self, name: Category) -> Option<u32> {
        match (name, &self.names) {
            (Category::Integer(value), _) => self.code_of_number(Number::Integer(value.into())),
            (Category::Text(text), Names::Integers(_)) => self.code_of_number(Number::parse(text)?),
            (Category::Text(_), Names::Strings { .. }) => self.find(name),
        }
    }

    pub(crate) fn code_of_number(&self, number: Number) -> Option<u32> {
        let text = |text: String| self.find(Category::Text(&text));
        match (number.whole(), &self.names) {
            (whole, Names::Integers(_)) => self.find(Category::Integer(whole?)),
            (Some(whole), _) => text(whole.to_string()).or_else(|| text(format!("{whole}.0"))),
            (None, _) => text(number.to_string()),
        }
    }

    /// Whether a number could name any of these.
    pub(crate) fn has_numbers(&self) -> bool {
        self.strings().is_none_or(|mut names| names.any(|name| name.parse::<f64>().is_ok()))
    }

    /// The same names without repeats, which Arrow allows in a dictionary.
    pub(crate) fn distinct(self: &Arc<Self>) -> Arc<Self> {
        if self.index().codes.len() == self.len() {
            return Arc::clone(self);
        }
        let firsts = self.iter().zip(0..).filter(|&(name, code)| self.find(name) == Some(code));
        Arc::new(Self::from_names(firsts.map(|(name, _)| name)))
    }

    fn find(&self, name: Category) -> Option<u32> {
        self.index().find(&self.names, name)
    }

    fn index(&self) -> &Index {
        // Built outside the cell's lock, which a forked child could otherwise inherit held.
        self.index.get().unwrap_or_else(|| {
            let mut index =
                Index { codes: HashTable::with_capacity(self.len()), ..Index::default() };
            for (name, code) in self.iter().zip(0..) {
                if index.find(&self.names, name).is_none() {
                    index.insert(&self.names, code);
                }
            }
            self.index.get_or_init(|| index)
        })
    }
}

impl PartialEq for Categories {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.names == other.names
    }
}

impl fmt::Debug for Categories {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// A number that may name a category.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Integer(i128),
    Single(f32),
    Double(f64),
}

impl Number {
    /// A value that was stored as `dtype`, which decides its shortest text.
    pub fn float(value: f64, dtype: DType) -> Self {
        if dtype == DType::F32 { Self::Single(value as f32) } else { Self::Double(value) }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let truth = || ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
        (text.parse().ok().map(Self::Integer))
            .or_else(|| text.parse().ok().map(Self::Double))
            .or_else(|| truth().map(|truth| Self::Integer(truth as i128)))
    }

    fn whole(self) -> Option<i64> {
        let float = match self {
            Self::Integer(value) => return value.try_into().ok(),
            Self::Single(value) => value.into(),
            Self::Double(value) => value,
        };
        (float as i64 as f64 == float && float < i64::MAX as f64).then_some(float as i64)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Single(value) => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

/// Builds a column of strings, storing each distinct one once.
pub struct Interner {
    names: Names,
    index: Index,
    codes: Vec<i32>,
}

impl Default for Interner {
    fn default() -> Self {
        let names = Names::Strings { text: String::new(), ends: Vec::new() };
        Self { names, index: Index::default(), codes: Vec::new() }
    }
}

impl Interner {
    /// Adds a row; `None` is missing.
    #[inline]
    pub fn push(&mut self, value: Option<&str>) {
        let code = value.map_or(-1, |value| self.intern(value));
        self.codes.push(code);
    }

    /// The distinct strings, in the order of their codes so far.
    #[cfg(feature = "files")]
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.names.strings().expect("it holds strings")
    }

    #[inline]
    pub(crate) fn intern(&mut self, value: &str) -> i32 {
        if let Some(code) = self.index.find(&self.names, Category::Text(value)) {
            return code as i32;
        }
        let code = self.names.len();
        // One too many is enough for `finish` to refuse.
        if let (Names::Strings { text, ends }, ..=MAX_CATEGORIES) = (&mut self.names, code) {
            text.push_str(value);
            ends.push(text.len());
            self.index.insert(&self.names, code as u32);
        }
        code as i32
    }

    /// The column, with its categories sorted so that the order of rows does not decide them.
    ///
    /// # Errors
    ///
    /// If there are more than [`MAX_CATEGORIES`] distinct strings.
    pub fn finish(mut self) -> Result<Column<'static>> {
        check_count(self.names.len())?;
        let found = Categories::new(self.names);
        let mut sorted: Vec<(&str, usize)> =
            found.strings().into_iter().flatten().zip(0..).collect();
        sorted.sort_unstable();
        let mut ranks = vec![0; sorted.len()];
        sorted.iter().zip(0..).for_each(|(&(_, code), rank)| ranks[code] = rank);
        for code in &mut self.codes {
            *code = ranks.get(*code as usize).copied().unwrap_or(-1);
        }
        let categories = Categories::from_strings(sorted.iter().map(|(name, _)| name));
        Ok(Column::interned(self.codes, categories))
    }
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_CATEGORIES,
        "a column has more than {MAX_CATEGORIES} categories; drop it, or group its values"
    );
    Ok(())
}
