//! Deciding whether a column that was read as text really holds categories.

use hashbrown::HashMap;
use tensorwood_base::{Result, bail};

use super::cell::{Cell, Spelling};
use crate::files::excerpt;
use crate::files::request::{Expect, Wanted};
use crate::{Categories, Category, Column};

/// Finishes a column whose categories, if it has any, are still its cells' exact text.
///
/// # Errors
///
/// If the text is more likely to be damaged numbers or dates than categories.
pub fn settle(
    column: Column<'static>,
    wanted: &Wanted,
    spelling: &Spelling,
    place: impl Fn(usize) -> String,
) -> Result<Column<'static>> {
    let Some(texts) = column.categories().and_then(|categories| categories.strings()) else {
        return Ok(column);
    };
    let texts: Vec<_> = texts.collect();
    let codes: Vec<_> = column.codes().flatten().collect();
    let known = match wanted.expect {
        Expect::Categories(known) => known,
        Expect::Anything | Expect::Numbers => {
            let cells: Vec<_> = texts.iter().map(|text| spelling.cell(text)).collect();
            if let Some((row, cause)) = misfit(&cells, &codes, wanted.expect) {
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
            None
        }
    };

    // A model from a frame may know a category with its padding, or one called `NA`.
    let padded = known
        .and_then(Categories::strings)
        .into_iter()
        .flatten()
        .filter(|name| name.trim() != *name);
    let padded: HashMap<_, _> = padded.map(|name| (name.trim(), name)).collect();
    let is_known = |text| known.is_some_and(|known| known.code_of(Category::Text(text)).is_some());
    let mut names = Vec::new();
    let mut recoded = Vec::with_capacity(texts.len());
    for text in texts {
        let name = if is_known(text) { text } else { padded.get(text).copied().unwrap_or(text) };
        let is_present = !spelling.is_missing_text(text) || !text.is_empty() && is_known(name);
        recoded.push(if is_present { names.len() as i32 } else { -1 });
        names.extend(is_present.then_some(name));
    }
    let codes: Vec<_> = codes.into_iter().map(|code| recoded[code]).collect();
    let integer = |name: &&str| name.parse::<i64>().ok().filter(|value| value.to_string() == *name);
    match names.iter().map(integer).collect::<Option<Vec<_>>>() {
        Some(integers) if known.is_none() => {
            let value = |&code: &i32| integers.get(code as usize).copied().unwrap_or(0);
            let values = Vec::from_iter(codes.iter().map(value));
            Column::masked(values, Vec::from_iter(codes.iter().map(|&code| code < 0)))?
                .into_categorical()
        }
        _ => Ok(Column::interned(codes, Categories::from_strings(names))),
    }
}

/// The first row that spoils a column of values, and how. `None` if the column is plainly text.
fn misfit(cells: &[Cell], codes: &[usize], expect: Expect) -> Option<(usize, &'static str)> {
    let is_word = |cell: &Cell| *cell == Cell::Word;
    let is_value = |cell: &Cell| !matches!(cell, Cell::Word | Cell::Missing);
    let is_time = |cell: &Cell| matches!(cell, Cell::Time(_) | Cell::AmbiguousDate);
    let rows =
        |test: &dyn Fn(&Cell) -> bool| codes.iter().filter(|&&code| test(&cells[code])).count();
    let distinct = |test: &dyn Fn(&Cell) -> bool| cells.iter().filter(|cell| test(cell)).count();
    // Many words may stand for "unknown", so few rows of numbers still count if they vary more.
    let is_text = rows(&is_word) > rows(&is_value) && distinct(&is_word) >= distinct(&is_value);
    if is_text && matches!(expect, Expect::Anything) {
        return None;
    }
    let of_times = rows(&is_time) * 2 > rows(&is_value);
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
