//! What the text of one cell means.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::TimeUnit;
use crate::files::DecimalMark;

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

impl Spelling<'_> {
    /// Reads a [tidy](tidy) cell.
    #[inline]
    pub fn cell(&self, text: &str) -> Cell {
        if self.presume_point || !text.contains('.') {
            match text.parse::<f64>() {
                Ok(value) if !value.is_nan() => return Cell::Number(value),
                _ => {}
            }
        }
        self.unusual(text)
    }

    fn unusual(&self, text: &str) -> Cell {
        if text.is_empty()
            || is_among(text, &MISSING)
            || is_among(text.strip_prefix('-').unwrap_or(""), &["nan"])
            || is_among(text, &MISSING_NUMBER)
            || self.missing.iter().any(|word| word == text)
        {
            return Cell::Missing;
        }
        if is_among(text, &["true", "false"]) {
            return Cell::Bool(text.len() == "true".len());
        }
        if !text.bytes().any(|byte| byte.is_ascii_digit()) {
            return Cell::Word;
        }
        let value = match self.decimal {
            Some(mark) => number(text, mark),
            None => match (number(text, DecimalMark::Point), number(text, DecimalMark::Comma)) {
                (Some(point), Some(comma)) if point != comma => return Cell::AmbiguousNumber,
                (point, comma) => point.or(comma),
            },
        };
        match value.map(Cell::Number).or_else(|| time(text).map(Cell::Time)) {
            Some(cell) => cell,
            None if is_ambiguous_date(text) => Cell::AmbiguousDate,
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

/// A cell without its padding, or the quotes that padding hid from the parser.
#[inline]
pub fn tidy(text: &str) -> &str {
    match text.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => text,
        _ => {
            let trimmed = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let quoted = || trimmed.strip_prefix('"')?.strip_suffix('"');
            text.starts_with(' ').then(quoted).flatten().map_or(trimmed, str::trim)
        }
    }
}

/// The decimal mark that `text` shows, if it is a number with only one reading.
pub fn decimal_mark(text: &str) -> Option<DecimalMark> {
    match (number(text, DecimalMark::Point), number(text, DecimalMark::Comma)) {
        (Some(_), None) if text.contains('.') => Some(DecimalMark::Point),
        (None, Some(_)) if text.contains(',') => Some(DecimalMark::Comma),
        _ => None,
    }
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

/// A date, with or without a time, that starts with its year or names its month. With no offset it
/// is in UTC.
fn time(text: &str) -> Option<f64> {
    const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
    const YEAR_LAST: [&str; 3] = ["%d %B %Y", "%d-%B-%Y", "%B %d, %Y"];
    let is_year = |digits: Option<&[u8; 4]>| {
        digits.is_some_and(|digits| digits.iter().all(u8::is_ascii_digit))
    };
    let formats = match text.as_bytes() {
        bytes if is_year(bytes.first_chunk()) => YEAR_FIRST,
        bytes if is_year(bytes.last_chunk()) => YEAR_LAST,
        _ => return None,
    };
    let (date, rest) =
        formats.iter().find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    let (clock, zone) = match rest.strip_prefix(['T', ' ']) {
        None => (NaiveTime::MIN, rest),
        Some(rest) => ["%H:%M:%S%.f", "%H:%M"]
            .iter()
            .find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?,
    };
    let moment = match zone.trim_start() {
        "" | "Z" | "UTC" => NaiveDateTime::new(date, clock).and_utc(),
        _ if rest.is_empty() || rest == zone => return None,
        zone => DateTime::parse_from_str(&format!("{date} {clock} {zone}"), "%F %T%.f %#z")
            .ok()?
            .to_utc(),
    };
    Some(
        moment.timestamp() as f64
            + TimeUnit::Nanosecond.seconds(moment.timestamp_subsec_nanos().into()),
    )
}

/// Whether `text` starts with a date that puts the day or the month first.
fn is_ambiguous_date(text: &str) -> bool {
    let date = text.split(' ').next().unwrap_or_default();
    let lengths =
        date.split(['/', '.', '-']).map(|part| part.parse::<u16>().map_or(0, |_| part.len()));
    match Vec::from_iter(lengths)[..] {
        [1 | 2, 1 | 2, 4] => true,
        // With points, this is more likely a version.
        [1 | 2, 1 | 2, 2] => date.contains('/'),
        _ => false,
    }
}
