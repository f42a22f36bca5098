//! Deciding whether a column that was read as text really holds categories.

use std::borrow::Cow;

use hashbrown::HashMap;
use tensorwood_base::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use super::cell::{Cell, Spelling};
use crate::files::excerpt;
use crate::files::request::{Expect, Wanted};
use crate::{Categories, Category, Column};

/// The rows of each sort in a column, by which pieces that are read apart are judged together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub numbers: usize,
    pub times: usize,
    pub words: usize,
}

impl Tally {
    /// `codes` has each row's place among the distinct `cells`.
    fn of(cells: &[Cell], codes: &[usize]) -> Self {
        let mut tally = Self::default();
        for &code in codes {
            match cells[code] {
                Cell::Missing => {}
                Cell::Word => tally.words += 1,
                Cell::Time(_) | Cell::AmbiguousDate => tally.times += 1,
                _ => tally.numbers += 1,
            }
        }
        tally
    }

    pub fn add(&mut self, other: Self) {
        self.numbers += other.numbers;
        self.times += other.times;
        self.words += other.words;
    }

    /// Why these cells do not belong in one column, if they do not.
    pub fn misfit(self) -> Option<&'static str> {
        match self {
            Self { words: 0, numbers: 1.., times: 1.. } => {
                Some("dates in some rows, and numbers in others")
            }
            Self { words: 1.., .. } if self.numbers + self.times >= self.words => {
                Some("words in its first rows, but mostly numbers or dates")
            }
            _ => None,
        }
    }
}

/// Finishes a column whose categories, if it has any, are still its cells' exact text, and tallies
/// those.
///
/// # Errors
///
/// If the text is more likely to be damaged numbers or dates than categories.
pub fn settle(
    column: Column<'static>,
    wanted: &Wanted,
    spelling: &Spelling,
    place: impl Fn(usize) -> String,
) -> Result<(Column<'static>, Tally)> {
    let Some(texts) = column.categories().and_then(|categories| categories.strings()) else {
        return Ok((column, Tally::default()));
    };
    let texts: Vec<_> = texts.collect();
    let codes: Vec<_> = column.codes().flatten().collect();
    let (known, tally) = match wanted.expect {
        Expect::Categories(known @ Some(_)) => (known, Tally::default()),
        expect => {
            let cells: Vec<_> = texts.iter().map(|text| spelling.cell(text)).collect();
            let tally = Tally::of(&cells, &codes);
            if let Some((row, cause)) = misfit(&cells, &codes, tally, expect) {
                let way_out = match wanted.expect {
                    Expect::Anything => ", or declare the column categorical or ignored",
                    _ => "",
                };
                bail!(
                    "{}, column `{}`: {} {cause}{way_out}",
                    place(row),
                    wanted.name,
                    excerpt(texts[codes[row]])
                );
            }
            (None, tally)
        }
    };

    // A model from a frame may know a category with its padding, or one called `NA`.
    let untidy = known.and_then(Categories::strings).into_iter().flatten();
    let untidy =
        untidy.map(|name| (composed(name.trim()), name)).filter(|(tidy, name)| tidy != name);
    let untidy: HashMap<_, _> = untidy.collect();
    let is_known =
        |text: &str| known.is_some_and(|known| known.code_of(Category::Text(text)).is_some());
    let name = |text| {
        let tidy = composed(text);
        let name = match untidy.get(&tidy) {
            _ if is_known(text) => text.into(),
            Some(&name) => name.into(),
            None => tidy,
        };
        (!spelling.is_missing_text(text) || !text.is_empty() && is_known(&name)).then_some(name)
    };
    let names: Vec<_> = texts.into_iter().map(name).collect();
    let integer = |name: &str| name.parse::<i64>().ok().filter(|value| value.to_string() == name);
    let distinct = if known.is_none() && names.iter().flatten().all(|name| integer(name).is_some())
    {
        let values =
            Vec::from_iter(names.iter().map(|name| name.as_deref().and_then(integer).unwrap_or(0)));
        Column::masked(values, Vec::from_iter(names.iter().map(Option::is_none)))?
            .into_categorical()?
    } else {
        Column::from_strings(names)?
    };
    let recoded: Vec<_> =
        distinct.codes().map(|code| code.map_or(-1, |code| code as i32)).collect();
    let categories = distinct.categories().expect("both branches give categories");
    let codes = codes.into_iter().map(|code| recoded[code]).collect();
    Ok((Column::interned(codes, Categories::clone(categories)), tally))
}

/// Accents are saved as part of their letters or after them, and look the same either way.
fn composed(text: &str) -> Cow<'_, str> {
    if text.is_ascii() { text.into() } else { text.nfc().collect::<String>().into() }
}

/// A row whose category looks like a slip, and why. It is kept all the same, since it may be meant.
pub fn suspect(column: &Column) -> Option<(usize, String)> {
    const MOST_COMPARED: usize = 10_000;
    let names: Vec<_> =
        column.categories().filter(|names| names.len() <= MOST_COMPARED)?.strings()?.collect();
    let rows = |code| {
        column
            .codes()
            .enumerate()
            .filter(move |&(_, other)| other == Some(code))
            .map(|(row, _)| row)
    };
    let mut plain_forms = HashMap::new();
    for (code, name) in names.iter().enumerate() {
        let plain: String =
            name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        if ["total", "totals", "grand total", "sum"].contains(&plain.as_str())
            && rows(code).eq([column.rows() - 1])
        {
            return Some((
                column.rows() - 1,
                format!("{} looks like a row of totals; if so, remove it", excerpt(name)),
            ));
        }
        if let Some(other) = plain_forms.insert(plain, code) {
            let mut pair = [code, other];
            pair.sort_by_cached_key(|&code| rows(code).count());
            let [rare, usual] = pair.map(|code| excerpt(names[code]));
            let why = format!(
                "{rare} and {usual} count as different categories; if they are one, spell them alike"
            );
            return Some((rows(pair[0]).next()?, why));
        }
    }
    None
}

/// The first row that spoils a column of values, and how. `None` if the column is text, plainly or by
/// request.
fn misfit(
    cells: &[Cell],
    codes: &[usize],
    tally: Tally,
    expect: Expect,
) -> Option<(usize, &'static str)> {
    let is_word = |cell: &Cell| *cell == Cell::Word;
    let is_value = |cell: &Cell| !matches!(cell, Cell::Word | Cell::Missing);
    let values = tally.numbers + tally.times;
    let distinct = |test: &dyn Fn(&Cell) -> bool| cells.iter().filter(|cell| test(cell)).count();
    // Many words may stand for "unknown", so few rows of numbers still count if they vary more.
    let is_text = tally.words > values && distinct(&is_word) >= distinct(&is_value);
    if matches!(expect, Expect::Categories(_)) || is_text && matches!(expect, Expect::Anything) {
        return None;
    }
    let of_times = tally.times * 2 > values;
    let cause = |cell| match cell {
        Cell::Missing => None,
        Cell::AmbiguousNumber => Some(
            "reads one way with a decimal point and another with a decimal comma; say which is the decimal mark",
        ),
        Cell::AmbiguousDate => {
            Some("could have its day or its month first; write dates as 2024-12-31")
        }
        Cell::Time(_) if of_times => None,
        _ if of_times => {
            Some("is not a date, unlike the other cells; correct it or declare it a missing marker")
        }
        Cell::Time(_) | Cell::Word => Some(
            "is not a number, in a column of numbers; correct it or declare it a missing marker",
        ),
        Cell::Number(_) | Cell::Bool(_) => None,
    };
    codes.iter().enumerate().find_map(|(row, &code)| Some((row, cause(cells[code])?)))
}
