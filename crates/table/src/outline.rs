//! The schema of a table that is seen only in parts.

use std::sync::Arc;

use tensorwood_base::{Result, bail, ensure};

use crate::column::Dictionary;
use crate::pack::{Packer, Unpacker};
use crate::{Categories, DType, Kind, Schema, Table, Zeros};

/// What some rows tell of their table's columns. Those of its parts, [merged](Self::merge) in
/// order, give the [`Schema`] of the whole.
#[derive(Clone, Debug, Default)]
pub struct Outline {
    rows: usize,
    width: usize,
    pub(crate) names: Option<Arc<[String]>>,
    /// Empty if all hold plain numbers.
    columns: Vec<Content>,
    /// If it is sparse, its entries and the zeros among them.
    counts: Option<[usize; 2]>,
    is_literal: bool,
}

#[derive(Clone, Debug)]
enum Content {
    /// No value has shown its kind yet.
    Blank,
    /// With whether its categories came as text, and so are sorted.
    Known(Kind, bool),
}

const NUMBERS: Content = Content::Known(Kind::Number, false);

impl Outline {
    /// That of a table in which `missing` marks a missing value.
    ///
    /// # Errors
    ///
    /// As [`Schema::of`].
    pub fn of(table: &Table, missing: f32) -> Result<Self> {
        let schema = Schema::of(table, missing)?;
        let content = |column: usize| match schema.kind(column) {
            Kind::Number
                if table.came_as_frame() && table.find(column, |x| !x.is_nan()).is_none() =>
            {
                Content::Blank
            }
            kind => {
                Content::Known(kind.clone(), table.dictionary(column).is_some_and(|d| d.interned))
            }
        };
        let columns =
            (0..if table.is_plain() { 0 } else { table.columns() }).map(content).collect();
        let (rows, width, is_literal) = (table.rows(), table.columns(), table.is_literal());
        Ok(Self {
            rows,
            width,
            names: schema.names,
            columns,
            counts: Zeros::count(table),
            is_literal,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.width
    }

    /// The columns' names, if they have any.
    pub fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    /// Whether entries can be absent.
    pub fn is_sparse(&self) -> bool {
        self.counts.is_some()
    }

    /// Whether the table is [literal](Table::literal).
    pub fn is_literal(&self) -> bool {
        self.is_literal
    }

    /// The categories of `column`, if it has named ones.
    pub(crate) fn dictionary(&self, column: usize) -> Option<Dictionary> {
        match self.columns.get(column)? {
            &Content::Known(Kind::Named(ref categories), interned) => {
                Some(Dictionary { categories: categories.clone(), interned })
            }
            _ => None,
        }
    }

    /// Adds the rows that follow. Those of no column change nothing.
    ///
    /// # Errors
    ///
    /// If they have other columns. Nothing changes then.
    pub fn merge(&mut self, later: Self) -> Result<()> {
        if (self.rows, self.width) == (0, 0) {
            *self = later;
            return Ok(());
        }
        if (later.rows, later.width) == (0, 0) {
            return Ok(());
        }
        let counts = match (self.counts, later.counts) {
            (Some(ours), Some(theirs)) => Some([0, 1].map(|k| ours[k] + theirs[k])),
            (None, None) => None,
            _ => bail!("sparse rows and dense ones are mixed; give all of them one way"),
        };
        let (ours, theirs) = (self.width, later.width);
        ensure!(
            ours == theirs || counts.is_some(),
            "it has {theirs} columns, but the rows before it have {ours}"
        );
        ensure!(
            self.names == later.names,
            "its columns' names differ from those of the rows before it; give them in one order"
        );
        let described = 0..self.columns.len().max(later.columns.len());
        let columns = described.map(|column| self.merged(&later, column)).collect::<Result<_>>()?;
        (self.rows, self.width) = (self.rows + later.rows, ours.max(theirs));
        (self.columns, self.counts) = (columns, counts);
        Ok(())
    }

    fn merged(&self, later: &Self, column: usize) -> Result<Content> {
        use Content::{Blank, Known};

        let [ours, theirs] = [self, later].map(|part| match part.columns.get(column) {
            _ if column >= part.width => Blank,
            content => content.cloned().unwrap_or(NUMBERS),
        });
        Ok(match (ours, theirs) {
            (Blank, other) | (other, Blank) => other,
            (Known(Kind::Number, _), Known(Kind::Number, _)) => NUMBERS,
            (Known(Kind::Codes { count: a }, _), Known(Kind::Codes { count: b }, _)) => {
                Known(Kind::Codes { count: a.max(b) }, false)
            }
            (Known(Kind::Named(a), a_is_sorted), Known(Kind::Named(b), b_is_sorted)) => {
                let is_sorted = a_is_sorted || b_is_sorted;
                let adds_nothing = || {
                    (a.dtype(), a_is_sorted) == (DType::I64, is_sorted)
                        && a.integers().is_some() == b.integers().is_some()
                        && b.iter().all(|name| a.code_of(name).is_some())
                };
                let all = match a == b || adds_nothing() {
                    true => a,
                    false => Categories::united(&[&a, &b], is_sorted)?.into(),
                };
                Known(Kind::Named(all), is_sorted)
            }
            (Known(before, _), Known(here, _)) => {
                let [before, here] = [before, here].map(|kind| match kind {
                    Kind::Number => "numbers",
                    Kind::Codes { .. } => "category codes",
                    Kind::Named(_) => "named categories",
                });
                let name = self.names.as_ref().map(|names| format!("`{}`", names[column]));
                bail!(
                    "Inconsistent feature types: column {} holds {here}, but {before} in the rows \
                     before; make it categorical in all, or correct it",
                    name.unwrap_or_else(|| column.to_string())
                )
            }
        })
    }

    /// The schema of all the rows.
    pub fn schema(&self, missing: f32) -> Schema {
        let kind = |content: &Content| match content {
            Content::Blank => Kind::Number,
            Content::Known(kind, _) => kind.clone(),
        };
        let mut kinds: Vec<_> = self.columns.iter().map(kind).collect();
        let described = if kinds.iter().any(Kind::is_categorical) { self.width } else { 0 };
        kinds.resize(described, Kind::Number);
        let zeros = match self.is_literal {
            true => Zeros::AsGiven,
            false => Zeros::of_counts([self.rows, self.width], self.counts),
        };
        Schema { columns: self.width, names: self.names.clone(), kinds, missing, zeros }
    }

    /// Bytes for another process to [read](Self::from_bytes).
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Packer::default();
        out.word(self.rows).word(self.width).word(self.is_literal);
        out.list(self.names.as_deref().unwrap_or_default().iter());
        out.list(self.counts.as_slice().as_flattened().iter()).word(self.columns.len());
        for content in &self.columns {
            match content {
                Content::Blank => out.word('-'),
                Content::Known(Kind::Number, _) => out.word('q'),
                Content::Known(Kind::Codes { count }, _) => out.word('c').list(count.iter()),
                Content::Known(Kind::Named(names), sorted) => {
                    out.word('n').categories(names).word(sorted)
                }
            };
        }
        out.0
    }

    /// Reads what [`to_bytes`](Self::to_bytes) of this version gave.
    ///
    /// # Errors
    ///
    /// If they are damaged.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut words = Unpacker(bytes);
        let (rows, width, is_literal) = (words.word()?, words.word()?, words.word()?);
        let names = Some(words.list()?).filter(|names| !names.is_empty()).map(Arc::from);
        let (counts, described): (_, usize) = (words.list()?.try_into().ok(), words.word()?);
        let content = |_| {
            Ok(match words.word()? {
                '-' => Content::Blank,
                'q' => NUMBERS,
                'c' => Content::Known(Kind::Codes { count: words.list()?.pop() }, false),
                _ => Content::Known(Kind::Named(words.categories()?.into()), words.word()?),
            })
        };
        let columns = (0..described).map(content).collect::<Result<_>>()?;
        Ok(Self { rows, width, names, columns, counts, is_literal })
    }
}
