//! What a model remembers of its training table.

use std::sync::Arc;

use tensorwood_base::{Result, bail, ensure, memory};

use crate::column::as_code;
use crate::names::{places, position_of};
use crate::table::Storage;
use crate::{Categories, DType, MAX_CATEGORIES, Table, View};

/// What a model remembers of its training table, and so how it reads any other.
#[derive(Clone, Debug)]
pub struct Schema {
    /// The number of columns.
    pub columns: usize,
    /// A name for each column.
    pub names: Option<Arc<[String]>>,
    /// What each column holds; empty if all hold numbers.
    pub kinds: Vec<Kind>,
    /// The number that means missing. NaN always does too.
    pub missing: f32,
    /// How zeros and absent entries relate.
    pub zeros: Zeros,
}

/// What a column holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// Quantities.
    Number,
    /// Categories known only by their codes.
    Codes {
        /// One more than the highest code in training. XGBoost's models do not record it.
        count: Option<u32>,
    },
    /// Categories known by name.
    Named(Arc<Categories>),
}

/// How a model reads zeros and absent entries, so that a matrix predicts the same dense or sparse.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zeros {
    /// An absent entry is missing and a zero is zero, as in XGBoost.
    #[default]
    AsGiven,
    /// Trained on a dense table: a sparse one's absent entries are zeros.
    AbsentIsZero,
    /// Trained on a sparse table: a dense one's zeros are missing.
    ZeroIsAbsent,
}

/// What becomes of a category that training never saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unseen {
    /// It is missing.
    #[default]
    Missing,
    /// A row that holds one is refused.
    Error,
}

/// The caller's say in how a [`Schema`] reads a table.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Replaces the schema's missing marker.
    pub missing: Option<f32>,
    /// What becomes of unseen categories.
    pub unseen: Unseen,
    /// Whether columns match by name when both sides have names. True by default.
    pub match_names: bool,
}

impl Default for Reading {
    #[inline]
    fn default() -> Self {
        Self { missing: None, unseen: Unseen::Missing, match_names: true }
    }
}

impl Schema {
    /// Unnamed columns of numbers, read as XGBoost reads them.
    pub fn numbers(columns: usize) -> Self {
        Self { columns, names: None, kinds: Vec::new(), missing: f32::NAN, zeros: Zeros::AsGiven }
    }

    /// The schema of a training table in which `missing` marks a missing value.
    ///
    /// # Errors
    ///
    /// If two columns share a name, or a column of codes holds something else.
    pub fn of(table: &Table, missing: f32) -> Result<Self> {
        if let Some(names) = table.names() {
            positions(names, names)?;
        }
        let columns = 0..if table.is_plain() { 0 } else { table.columns() };
        let mut kinds: Vec<_> =
            columns.map(|column| Kind::of(table, column, missing)).collect::<Result<_>>()?;
        if !kinds.iter().any(Kind::is_categorical) {
            kinds.clear();
        }
        let names = table.names.clone();
        Ok(Self { columns: table.columns(), names, kinds, missing, zeros: Zeros::of(table) })
    }

    /// What `column` holds.
    #[inline]
    pub fn kind(&self, column: usize) -> &Kind {
        self.kinds.get(column).unwrap_or(&Kind::Number)
    }

    /// The kind of each column that has categories in `other` which this schema lacks, with those
    /// added after its own. Columns that cannot be matched are left to [`view`](Self::view).
    pub fn widened_kinds(&self, other: &Self) -> Vec<(usize, Kind)> {
        let names = self.names.as_ref().zip(other.names.as_ref());
        let places = names.map(|(ours, theirs)| (ours, places(theirs.iter())));
        let widen = |(column, kind): (usize, &Kind)| {
            let source = match &places {
                Some((ours, places)) => (*places.get(ours.get(column)?)?)?,
                None => column,
            };
            Some((column, kind.widened(other.kind(source))?))
        };
        self.kinds.iter().enumerate().filter_map(widen).collect()
    }

    /// Reads `table` as this schema's columns.
    ///
    /// # Errors
    ///
    /// If a column is absent or of the wrong kind, a code is out of range, or a category is unseen
    /// and `reading` refuses that.
    #[inline]
    pub fn view<'t>(&self, table: &'t Table<'t>, reading: Reading) -> Result<View<'t>> {
        if table.is_sparse() && !self.keeps_sparse(reading) {
            // Its rows are read filled with zeros, however few entries they have.
            memory::check(self.columns, 8, format_args!("rows of {} columns", self.columns))?;
        }
        View::new(self, table, self.sources(table, reading)?, reading)
    }

    /// Whether it reads a sparse table's absent entries as missing, so that the view is sparse.
    pub fn keeps_sparse(&self, reading: Reading) -> bool {
        self.zeros != Zeros::AbsentIsZero || reading.missing.unwrap_or(self.missing) == 0.0
    }

    /// The table's column for each of ours; empty if each is in its own place.
    ///
    /// # Errors
    ///
    /// If a column is absent.
    #[inline]
    pub fn sources(&self, table: &Table, reading: Reading) -> Result<Vec<u32>> {
        if let (Some(ours), Some(theirs), true) = (&self.names, &table.names, reading.match_names)
            && ours.len() == self.columns
            && ours != theirs
        {
            return positions(ours, theirs);
        }
        let (ours, theirs) = (self.columns, table.columns());
        ensure!(
            theirs == ours || (theirs < ours && table.is_sparse()),
            "the model expects {ours} columns, but the data has {theirs}"
        );
        Ok(Vec::new())
    }
}

/// Where each of `wanted` is among `names`.
fn positions(wanted: &[String], names: &[String]) -> Result<Vec<u32>> {
    let places = places(names.iter());
    let place = |name: &String| match places.get(name) {
        Some(&Some(position)) => Ok(position as u32),
        _ => position_of(name, names).map(|position| position as u32),
    };
    wanted.iter().map(place).collect()
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        let described = self.kinds.len().max(other.kinds.len());
        (self.columns, &self.names, self.zeros) == (other.columns, &other.names, other.zeros)
            && (self.missing == other.missing || self.missing.is_nan() && other.missing.is_nan())
            && (0..described).all(|column| self.kind(column) == other.kind(column))
    }
}

impl Kind {
    /// Whether the column holds categories.
    #[inline]
    pub fn is_categorical(&self) -> bool {
        !matches!(self, Self::Number)
    }

    /// How many categories it has, if that is known.
    pub fn count(&self) -> Option<usize> {
        match self {
            Self::Number => None,
            Self::Codes { count } => count.map(|count| count as usize),
            Self::Named(names) => Some(names.len()),
        }
    }

    /// None if `other` adds no category, or too many.
    fn widened(&self, other: &Self) -> Option<Self> {
        let wider = match (self, other) {
            (Self::Codes { .. }, Self::Codes { .. }) => other.clone(),
            (Self::Named(known), Self::Named(given)) if known != given => {
                let mut names = Vec::from_iter(known.iter());
                for name in given.iter() {
                    match known.code_of(name) {
                        None => names.push(name),
                        // Once 1 is text, it must be spelt as the data spells it, perhaps "1.0".
                        Some(code) if known.integers().is_some() => names[code as usize] = name,
                        Some(_) => {}
                    }
                }
                let dtype = if known.dtype() == given.dtype() { known.dtype() } else { DType::I64 };
                Self::Named(Categories::from_names(names.into_iter()).with_dtype(dtype).into())
            }
            _ => return None,
        };
        (self.count()? + 1..=MAX_CATEGORIES).contains(&wider.count()?).then_some(wider)
    }

    fn of(table: &Table, column: usize, missing: f32) -> Result<Self> {
        table.check_readable(column)?;
        if let Some(dictionary) = table.dictionary(column) {
            return Ok(Self::Named(dictionary.categories.distinct()));
        }
        if !table.holds_codes(column) {
            return Ok(Self::Number);
        }
        if table.is_literal() {
            return Ok(Self::Codes { count: None });
        }
        let mut count = 0;
        let invalid = |value: f32| {
            if value.is_nan() || value == missing {
                return false;
            }
            as_code(value, MAX_CATEGORIES).inspect(|code| count = count.max(code + 1)).is_none()
        };
        if let Some((row, value)) = table.find(column, invalid) {
            bail!(
                "{} is categorical, but row {row} holds {value}; codes are whole numbers from 0 \
                 to {}, and NaN marks a missing one",
                table.describe(column),
                MAX_CATEGORIES - 1
            );
        }
        Ok(Self::Codes { count: Some(count as u32) })
    }
}

impl Zeros {
    fn of(table: &Table) -> Self {
        match table.is_literal() {
            true => Self::AsGiven,
            false => Self::of_counts([table.rows(), table.columns()], Self::count(table)),
        }
    }

    /// A sparse table's entries, and the zeros among them.
    pub(crate) fn count(table: &Table) -> Option<[usize; 2]> {
        let Storage::Sparse(sparse) = &table.storage else { return None };
        Some([sparse.entries(), sparse.zeros()])
    }

    pub(crate) fn of_counts([rows, columns]: [usize; 2], counts: Option<[usize; 2]>) -> Self {
        let Some([entries, zeros]) = counts else { return Self::AbsentIsZero };
        // A dense copy cannot tell the two apart, so its zeros are taken for the commoner.
        if zeros > rows.saturating_mul(columns) - entries {
            Self::AsGiven
        } else {
            Self::ZeroIsAbsent
        }
    }
}
