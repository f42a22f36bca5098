//! Deciding whether a column that was read as text really holds categories.

use std::borrow::Cow;

use hashbrown::HashMap;
use tensorwood_base::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use super::cell::{Cell, Spelling};
use super::words::{Texts, ranked, renumber};
use crate::column::Dictionary;
use crate::files::history::Tally;
use crate::files::request::{Expect, Wanted};
use crate::files::{Places, excerpt};
use crate::{Categories, Category, Column};

/// Makes categories of a column's `texts`, and tallies those.
///
/// # Errors
///
/// If they are more likely to be damaged numbers or dates than categories.
pub fn settle(
    mut texts: Texts,
    wanted: &Wanted,
    spelling: &Spelling,
    places: &Places,
) -> Result<(Column<'static>, Tally)> {
    let (known, tally) = match wanted.expect {
        Expect::Categories(known) if !wanted.is_inferred => (known, Tally::default()),
        expect => {
            let cells = Vec::from_iter(texts.distinct.iter().map(|text| spelling.cell(text)));
            let tally = tally(&cells, &texts);
            if let Some((row, code, cause)) = misfit(&cells, texts.rows(), tally, expect) {
                let way_out = if wanted.is_inferred {
                    ", or declare the column categorical or ignored"
                } else {
                    ""
                };
                let (place, text) = (places.of(row), excerpt(&texts.distinct[code]));
                bail!("{place}, column `{}`: {text} {cause}{way_out}", wanted.name);
            }
            (None, tally)
        }
    };
    let (categories, recoded) = categories(&texts.distinct, known, spelling)?;
    if !recoded.iter().copied().eq(0..recoded.len() as i32) {
        texts.codes.iter_mut().for_each(|codes| renumber(codes, &recoded));
    }
    let chunks = texts.codes.into_iter().map(Column::new);
    let dictionary = Dictionary { categories: categories.into(), interned: true };
    Ok((Column::concat(chunks.collect())?.with_dictionary(Some(dictionary)), tally))
}

fn tally(cells: &[Cell], texts: &Texts) -> Tally {
    if cells.iter().all(|cell| *cell == Cell::Word) {
        return Tally { words: texts.codes.iter().map(Vec::len).sum(), ..Tally::default() };
    }
    let mut counts = vec![0; cells.len()];
    texts.rows().for_each(|code| counts[code] += 1);
    let mut tally = Tally::default();
    for (cell, count) in cells.iter().zip(counts) {
        match cell {
            Cell::Missing => {}
            Cell::Word => tally.words += count,
            Cell::Time(_) | Cell::AmbiguousDate => tally.times += count,
            _ => tally.numbers += count,
        }
    }
    tally
}

/// The categories that `texts` name, and the code of each text or -1.
fn categories(
    texts: &[Cow<str>],
    known: Option<&Categories>,
    spelling: &Spelling,
) -> Result<(Categories, Vec<i32>)> {
    let is_known =
        |text: &str| known.is_some_and(|known| known.code_of(Category::Text(text)).is_some());
    // A model from a frame may know a category with its padding, or one called `NA`.
    let untidy = std::cell::LazyCell::new(|| {
        let names = known.and_then(Categories::strings).into_iter().flatten();
        let names = names.map(|name| (composed(name.trim()), name));
        HashMap::<_, _>::from_iter(names.filter(|(tidy, name)| tidy != name))
    });
    let name = |text| {
        let name = match composed(text) {
            _ if is_known(text) => text.into(),
            tidy => untidy.get(&tidy).map_or(tidy, |&name| name.into()),
        };
        (!spelling.is_missing_text(text) || !text.is_empty() && is_known(&name)).then_some(name)
    };
    let names = Vec::from_iter(texts.iter().map(|text| name(text)));
    let integer = |name: &str| name.parse::<i64>().ok().filter(|value| value.to_string() == name);
    if known.is_none() && names.iter().flatten().all(|name| integer(name).is_some()) {
        let values = names.iter().map(|name| name.as_deref().and_then(integer));
        return ranked(values.collect())
            .map(|(all, codes)| (Categories::from_integers(all), codes));
    }
    ranked(names).map(|(all, codes)| (Categories::from_strings(all), codes))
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
        let plain: String = match name.trim_end_matches('.') {
            name if name.is_ascii() => name.to_ascii_lowercase(),
            name => name.nfkc().flat_map(char::to_lowercase).collect(),
        };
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

/// The first row that spoils a column of values, its place among the distinct `cells`, and how it does.
/// `None` if the column is text, plainly or by request.
fn misfit(
    cells: &[Cell],
    rows: impl Iterator<Item = usize>,
    tally: Tally,
    expect: Expect,
) -> Option<(usize, usize, &'static str)> {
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
            Some("could start with its day, its month or its year; write dates as 2024-12-31")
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
    rows.enumerate().find_map(|(row, code)| Some((row, code, cause(cells[code])?)))
}
