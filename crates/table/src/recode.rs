//! Turning a column's categories into a model's codes.

use std::fmt::Display;

use tensorwood_base::{Error, Result, bail, ensure, error};

use crate::categories::Number;
use crate::column::{Dictionary, as_code};
use crate::view::{Blanks, missing_if};
use crate::{Categories, Column, Kind, Table, Unseen};

/// Up to this many rows, it is quicker to check codes at once than to clean them as they are read.
const FEW_ROWS: usize = 64;
/// Comparing two lists of so many names takes about as long as looking up one row's.
const COMPARED_PER_ROW: usize = 500;

/// What becomes of one column's stored numbers, in place of the search for the missing marker.
pub(crate) enum Recode {
    /// Codes below `count` stay, unless they are among `blanks`.
    Keep { count: usize, blanks: Blanks },
    /// The model's code for each of the column's, and then NaN.
    ByCode(Vec<f32>),
    /// The model's code for each row.
    ByRow(Vec<f32>),
}

impl Recode {
    #[inline(always)]
    pub fn apply(&self, first_row: usize, values: &mut [f32]) {
        match self {
            &Self::Keep { count, blanks } => {
                for value in values.iter_mut() {
                    let is_code = (value.abs().floor() == *value) & (*value < count as f32);
                    *value = missing_if(!is_code, *value);
                }
                blanks.apply(values);
            }
            Self::ByCode(codes) => {
                // The last entry takes all that is no code. Places are found in a loop of their own,
                // which vectorises, and wait in `values` as bits.
                let last = codes.len() - 1;
                for value in values.iter_mut() {
                    *value = f32::from_bits(as_code(*value, last).unwrap_or(last) as u32);
                }
                values.iter_mut().for_each(|value| *value = codes[value.to_bits() as usize]);
            }
            Self::ByRow(codes) => values.copy_from_slice(&codes[first_row..][..values.len()]),
        }
    }
}

/// One of a table's columns, on its way to being one of a model's.
pub(crate) struct Source<'t> {
    pub table: &'t Table<'t>,
    pub column: usize,
    pub blanks: Blanks,
    pub unseen: Unseen,
}

impl Source<'_> {
    /// How to read this column as `kind`; `None` if it can be read like a column of numbers.
    pub fn recode(&self, kind: &Kind) -> Result<Option<Recode>> {
        let Self { table, column, .. } = *self;
        table.check_readable(column)?;
        match (kind, table.dictionary(column)) {
            (Kind::Number | Kind::Codes { count: None }, None) => Ok(None),
            (Kind::Named(known), Some(given)) => self.by_name(known, &given.categories).map(Some),
            (Kind::Named(known), None) => {
                // An array's numbers cannot be text, so naming its columns leaves them codes.
                let holds_values = table.names().is_some()
                    && (table.came_as_frame() || known.has_numbers())
                    && !table.holds_codes(column)
                    && !table.is_literal();
                match holds_values.then(|| table.column(column)).flatten() {
                    Some(values) => self.by_value(known, &values).map(Some),
                    None => self.named_codes(known.len()),
                }
            }
            (Kind::Codes { count: Some(count) }, None) => self.codes(*count as usize, self.blanks),
            (_, Some(given)) => self.without_names(kind, given).map(Some),
        }
    }

    fn by_name(&self, known: &Categories, given: &Categories) -> Result<Recode> {
        let is_worth_comparing = given.len() <= COMPARED_PER_ROW * self.table.rows().max(1);
        if std::ptr::eq(known, given) || (is_worth_comparing && known == given) {
            return Ok(Recode::Keep { count: known.len(), blanks: Blanks::NONE });
        }
        let recode = |name| known.code_of(name).map_or(f32::NAN, |code| code as f32);
        if self.table.rows() < given.len() {
            let mut codes = Vec::with_capacity(self.table.rows());
            let unseen = self.table.find(self.column, |value| {
                let name = as_code(value, given.len()).and_then(|code| given.get(code));
                let code = name.map(recode);
                codes.push(code.unwrap_or(f32::NAN));
                self.unseen == Unseen::Error && code.is_some_and(f32::is_nan)
            });
            return self.refuse_unknown(unseen, known, given).map(|()| Recode::ByRow(codes));
        }
        let mut codes: Vec<f32> = given.iter().map(recode).collect();
        if self.unseen == Unseen::Error && codes.iter().any(|code| code.is_nan()) {
            let is_unseen = |value| as_code(value, codes.len()).is_some_and(|i| codes[i].is_nan());
            self.refuse_unknown(self.table.find(self.column, is_unseen), known, given)?;
        }
        codes.push(f32::NAN);
        Ok(Recode::ByCode(codes))
    }

    fn by_value(&self, known: &Categories, values: &Column) -> Result<Recode> {
        let numbers: Vec<Option<Number>> = match values.to_integers() {
            Some(integers) => {
                integers.into_iter().map(|value| value.map(Number::Integer)).collect()
            }
            None => {
                let number =
                    |value: f64| (!value.is_nan()).then(|| Number::float(value, values.dtype()));
                values.to_f64().into_iter().map(number).collect()
            }
        };
        let mut comparable = None;
        let mut codes = values.to_f32();
        for (row, (number, code)) in numbers.into_iter().zip(&mut codes).enumerate() {
            let Some(number) = number else { continue };
            let found = known.code_of_number(number);
            if found.is_none() && !self.blanks.clean(*code).is_nan() {
                ensure!(
                    *comparable.get_or_insert_with(|| known.is_empty() || known.has_numbers()),
                    "{} held text in training, but row {row} has the number {number}; pass the \
                     categories themselves, or mark the column as categorical if it holds their codes",
                    self.name()
                );
                if self.unseen == Unseen::Error {
                    return Err(self.unseen_error(row, number));
                }
            }
            *code = found.map_or(f32::NAN, |code| code as f32);
        }
        Ok(Recode::ByRow(codes))
    }

    /// A plain array stands for named categories. Anything out of range is far more likely to be a
    /// category's value than a new category's code, so it is refused.
    fn named_codes(&self, count: usize) -> Result<Option<Recode>> {
        let mut has_placeholder = false;
        let invalid = |value: f32| {
            if value.is_nan() || as_code(value, count).is_some() {
                return false;
            }
            has_placeholder = true;
            value != -1.0 && !self.blanks.clean(value).is_nan()
        };
        if let Some((row, value)) = self.table.find(self.column, invalid) {
            bail!(
                "{} has {count} categories, so a plain array must hold their codes, counted from \
                 0, but row {row} holds {value}. The data type doesn't match training's; pass a \
                 frame with named columns to match categories by value",
                self.name()
            );
        }
        let needed = has_placeholder || self.blanks.any();
        Ok(needed.then_some(Recode::Keep { count, blanks: Blanks::NONE }))
    }

    fn codes(&self, count: usize, blanks: Blanks) -> Result<Option<Recode>> {
        if self.unseen == Unseen::Error || self.table.rows() <= FEW_ROWS {
            let is_unseen =
                |value| as_code(value, count).is_none() && !blanks.clean(value).is_nan();
            match self.table.find(self.column, is_unseen) {
                None => return Ok(None),
                Some((row, code)) if self.unseen == Unseen::Error => {
                    return Err(self.unseen_error(row, code));
                }
                Some(_) => {}
            }
        }
        Ok(Some(Recode::Keep { count, blanks }))
    }

    /// The column has named categories, but the model has no names to match them with.
    fn without_names(&self, kind: &Kind, given: &Dictionary) -> Result<Recode> {
        let names = &given.categories;
        let keep =
            |count: usize| Recode::Keep { count: count.min(names.len()), blanks: Blanks::NONE };
        let first_from = |least: usize| {
            let reaches = |value| as_code(value, names.len()).is_some_and(|code| code >= least);
            self.table.find(self.column, reaches)
        };
        let names_are_codes = || {
            names.integers().is_some_and(|names| names.iter().copied().eq(0..names.len() as i64))
        };
        let (row, name) = match *kind {
            Kind::Codes { count: None } if !given.interned => return Ok(keep(names.len())),
            Kind::Codes { count: Some(count) } if names_are_codes() => {
                if self.unseen == Unseen::Error {
                    self.refuse_named(first_from(count as usize), names)?;
                }
                return Ok(keep(count as usize));
            }
            _ => match first_from(0).and_then(|(row, code)| Some((row, names.get(code as usize)?)))
            {
                Some(found) => found,
                None => return Ok(keep(0)),
            },
        };
        let expected = if kind.is_categorical() { "category codes" } else { "numbers" };
        bail!(
            "{} held {expected} in training, but now holds categories (row {row} has `{name}`); \
             convert it to {expected}",
            self.name()
        )
    }

    fn refuse_unknown(
        &self,
        found: Option<(usize, f32)>,
        known: &Categories,
        given: &Categories,
    ) -> Result<()> {
        ensure!(
            found.is_none()
                || given.integers().is_none()
                || known.is_empty()
                || known.has_numbers(),
            "{} has integer categories, but had text; the index type must match between the \
             training and test set",
            self.name()
        );
        self.refuse_named(found, given)
    }

    fn refuse_named(&self, found: Option<(usize, f32)>, given: &Categories) -> Result<()> {
        match found.and_then(|(row, code)| Some((row, given.get(code as usize)?))) {
            Some((row, name)) => Err(self.unseen_error(row, name)),
            None => Ok(()),
        }
    }

    fn unseen_error(&self, row: usize, category: impl Display) -> Error {
        error!(
            "Found a category not in the training data: row {row} of {} has the category \
             `{category}`, which training never saw; set unseen_category to \"missing\" to predict anyway",
            self.name()
        )
    }

    fn name(&self) -> String {
        self.table.describe(self.column)
    }
}
