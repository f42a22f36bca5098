//! What the text of one cell means.

use super::date;
use crate::files::{DecimalMark, Request};

/// These mean missing in any column, in any letter case.
const MISSING: [&str; 9] = ["na", "n/a", "nan", "null", "<na>", "#n/a", "nat", "\\n", "(null)"];

/// These mean missing among numbers, but may well be names among text.
const MISSING_NUMBER: [&str; 10] =
    ["none", "nil", "missing", "n.a.", "?", ".", "-", "--", "\u{2013}", "\u{2014}"];

const CURRENCIES: [char; 5] = ['$', '\u{20ac}', '\u{a3}', '\u{a5}', '\u{20b9}'];

/// Group separators in either style: spaces of three widths and Swiss apostrophes.
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Missing,
    Number(f64),
    Bool(bool),
    /// Seconds since 1970, as other sources' times are read.
    Time(f64),
    /// Like `1,234`, in a file whose decimal mark is unknown.
    AmbiguousNumber,
    /// Like `01/02/2024`.
    AmbiguousDate,
    Word,
}

/// How one file spells its values.
#[derive(Clone, Copy)]
pub struct Spelling<'a> {
    /// `None` if no number has shown it.
    pub decimal: Option<DecimalMark>,
    /// Whether `1.234` is plainly a fraction, as it is outside the lands of the decimal comma.
    pub presume_point: bool,
    pub missing: &'a [String],
}

impl<'a> Spelling<'a> {
    /// Before any number has been looked at.
    pub fn unknown(request: &Request<'a>) -> Self {
        Self { decimal: None, presume_point: true, missing: request.missing }
    }

    /// The byte before the fraction of a plain number, or one that no text has if that is unknown.
    pub fn mark(&self) -> u8 {
        match self.decimal {
            _ if self.presume_point => b'.',
            Some(DecimalMark::Comma) => b',',
            _ => 0,
        }
    }

    /// Reads a [tidy](super::scan::tidy) cell.
    #[inline]
    pub fn cell(&self, text: &str) -> Cell {
        let bytes = text.as_bytes();
        if matches!(text, "" | "NA") || self.is_marker(bytes) {
            return Cell::Missing;
        }
        let common =
            truth(bytes).map(Cell::Bool).or_else(|| date::seconds_of_iso(bytes).map(Cell::Time));
        common.unwrap_or_else(|| self.unusual(text))
    }

    /// Quickly reads one more truth value, or else one more time. NaN leaves it to
    /// [`cell`](Self::cell).
    #[inline(always)]
    pub fn like_before(&self, text: &[u8], is_truth: bool) -> f64 {
        match is_truth {
            _ if self.is_marker(text) => f64::NAN,
            true => truth(text).map_or(f64::NAN, |is_true| [0.0, 1.0][usize::from(is_true)]),
            false => date::seconds_of_iso(text).unwrap_or(f64::NAN),
        }
    }

    #[inline(always)]
    fn is_marker(&self, text: &[u8]) -> bool {
        self.missing.iter().any(|word| word.as_bytes() == text)
    }

    fn unusual(&self, text: &str) -> Cell {
        if self.presume_point || !text.contains('.') {
            match text.parse::<f64>() {
                Ok(value) if !value.is_nan() => return Cell::Number(value),
                _ => {}
            }
        }
        if is_among(text, &MISSING)
            || is_among(text.strip_prefix('-').unwrap_or(""), &["nan"])
            || is_among(text, &MISSING_NUMBER)
        {
            return Cell::Missing;
        }
        // Of all values, only a date such as `Dec 31, 2024` starts with a letter.
        let is_name = text.starts_with(char::is_alphabetic) && !date::starts_with_month(text);
        if is_name || !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return Cell::Word;
        }
        let value = match self.decimal {
            Some(mark) => number(text, mark),
            None => match (number(text, DecimalMark::Point), number(text, DecimalMark::Comma)) {
                (Some(point), Some(comma)) if point != comma => return Cell::AmbiguousNumber,
                (point, comma) => point.or(comma),
            },
        };
        match value.map(Cell::Number).or_else(|| date::seconds(text).map(Cell::Time)) {
            Some(cell) => cell,
            None if date::is_ambiguous(text) => Cell::AmbiguousDate,
            None => Cell::Word,
        }
    }

    /// Whether a cell in a column of text is missing.
    pub fn is_missing_text(&self, text: &str) -> bool {
        match self.missing {
            _ if text.is_empty() => true,
            [] => is_among(text, &MISSING),
            words => words.iter().any(|word| word == text),
        }
    }
}

/// The decimal mark that `text` shows, if it is a number with only one reading.
pub fn decimal_mark(text: &str) -> Option<DecimalMark> {
    if !text.contains(['.', ',']) {
        return None;
    }
    match (number(text, DecimalMark::Point), number(text, DecimalMark::Comma)) {
        (Some(_), None) if text.contains('.') => Some(DecimalMark::Point),
        (None, Some(_)) if text.contains(',') => Some(DecimalMark::Comma),
        _ => None,
    }
}

/// `true` or `false` in any letter case, told apart without a branch, which could not be foreseen.
#[inline(always)]
fn truth(text: &[u8]) -> Option<bool> {
    let lower = |bytes: &[u8; 4]| u32::from_ne_bytes(*bytes) | 0x2020_2020;
    let (first, last) = (lower(text.first_chunk()?), lower(text.last_chunk()?));
    let is_true = (text.len() == 4) & (first == lower(b"true"));
    let is_false = (text.len() == 5) & (first == lower(b"fals")) & (last == lower(b"alse"));
    (is_true | is_false).then_some(is_true)
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// A number as a spreadsheet shows it: grouped, with a currency or a percent sign, or negative in
/// parentheses.
fn number(text: &str, mark: DecimalMark) -> Option<f64> {
    let (point, separator) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let bare =
        |text| str::trim_matches(text, |c: char| CURRENCIES.contains(&c) || c.is_whitespace());
    let text = bare(text);
    let bracketed = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
    let negative = bracketed.or_else(|| text.strip_prefix(['-', '\u{2212}']));
    let text = bare(negative.or_else(|| text.strip_prefix('+')).unwrap_or(text));
    let percent = text.strip_suffix('%').map(str::trim_end);
    let text = percent.unwrap_or(text);

    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let groups = whole.split(|c| c == separator || SPACERS.contains(&c));
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let first = groups.clone().next()?;
    let well_grouped = first.len() == whole.len()
        || (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups.clone().skip(1).all(|group| group.len() == 3 && digits(group));
    if !well_grouped || !text.starts_with(|c: char| c.is_ascii_digit() || c == point) {
        return None;
    }
    let mut plain = String::with_capacity(text.len() + 4);
    plain.extend(groups);
    if whole.len() < text.len() {
        plain.extend([".", fraction]);
    }
    plain.extend(percent.map(|_| "e-2"));
    plain.parse().ok().map(|value: f64| if negative.is_some() { -value } else { value })
}
