//! A file's delimiter, header and decimal mark, as its first lines show them.

use std::borrow::Cow;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::warning::warn;
use tensorwood_base::{Result, ensure};

use super::cell::{Cell, Spelling, decimal_mark};
use super::header::{Known, Top};
use super::sample::{Line, SAMPLE_LINES, first_lines, usual_width};
use crate::files::{DecimalMark, Request};

/// Where two fit equally well the later wins, since a comma is the likeliest to be part of a cell.
const DELIMITERS: [u8; 4] = *b"|,;\t";

/// The most columns that vote on the decimal mark.
const MOST_VOTES: usize = 32;

pub struct Layout<'a> {
    pub delimiter: u8,
    pub header: Option<Vec<String>>,
    /// The fewest cells that a row may have, and the most that it may fill.
    pub width: Range<usize>,
    /// Where the first row starts.
    pub start: usize,
    spelling: Spelling<'a>,
    /// If some column's decimal mark is unusual for the delimiter, whether each shows one.
    shows_mark: Option<Vec<bool>>,
    /// The first rows.
    sample: Vec<Line<'a>>,
}

impl<'a> Layout<'a> {
    /// That of a file which starts with the lines in `head`.
    pub fn of(level: Level, head: &'a str, request: &Request<'a>) -> Result<Self> {
        let (known, spelling) = (Known::of(request), Spelling::unknown(request));
        let (delimiter, mut lines) = split(level, head, &known)?;
        ensure!(!lines.is_empty(), "the file has no rows");
        let top = Top::of(&lines, &known, request);
        let (Top::Named(at) | Top::Header(at) | Top::Numbering(at) | Top::Row(at)) = top;
        let line = &lines[at];
        line.quotes.clone().map_err(|fault| fault.after(0))?;
        match top {
            Top::Numbering(_) => {
                warn(format!("line {} counts from 0, so it is taken for a header", line.number));
            }
            Top::Header(_) if lines[..at].iter().any(|above| above.filled() > 1) => {
                warn(format!("line {} is taken for the header, below a title", line.number));
            }
            _ => {}
        }
        let (header, least, start, first_row) = if let Top::Row(_) = top {
            // With no header to end the titles, whatever has no word is a row.
            let title = lines[..at].iter().rposition(|line| line.has_word(&spelling));
            if let Some(title) = title {
                warn(format!("line {} is taken for a title, and left out", lines[title].number));
            }
            let first_row = title.map_or(0, |title| title + 1);
            (None, line.cells.len(), title.map_or(0, |_| lines[first_row].span.start), first_row)
        } else {
            let names = Vec::from_iter(line.cells.iter().map(Cow::to_string));
            (Some(names), line.filled_width(), line.span.end, at + 1)
        };
        let width = least..line.cells.len();
        let mut sample = lines.split_off(first_row);
        sample.retain(|line| header.as_ref().is_none_or(|names| line.cells != *names));
        let mut layout =
            Self { delimiter, header, width, start, spelling, shows_mark: None, sample };
        layout.find_decimal_mark(request);
        Ok(layout)
    }

    /// How `field` spells its values.
    #[inline]
    pub fn spelling(&self, field: usize) -> Spelling<'a> {
        match &self.shows_mark {
            // On other columns' word alone, `1.250` must not become a thousand times as much.
            Some(shows) if !shows[field] => Spelling { decimal: None, ..self.spelling },
            _ => self.spelling,
        }
    }

    /// Whether `field` has a word in the first rows.
    pub fn starts_with_words(&self, field: usize) -> bool {
        let spelling = self.spelling(field);
        self.first_cells(field).any(|cell| spelling.cell(cell) == Cell::Word)
    }

    /// The first column that has values but no name, bar the one that holds row labels.
    pub fn nameless_column(&self) -> Option<usize> {
        let names = self.header.as_ref()?;
        let has_values = |field| self.first_cells(field).any(|cell| !cell.is_empty());
        (1..names.len()).find(|&field| names[field].is_empty() && has_values(field))
    }

    fn first_cells(&self, field: usize) -> impl Iterator<Item = &str> {
        self.sample.iter().filter_map(move |line| Some(&**line.cells.get(field)?))
    }

    fn is_mostly_words(&self, field: usize) -> bool {
        let cells = || self.first_cells(field).filter(|cell| !cell.is_empty());
        2 * cells().filter(|cell| self.spelling.cell(cell) == Cell::Word).count() > cells().count()
    }

    /// Each column of numbers votes with the first of them that has only one reading.
    fn find_decimal_mark(&mut self, request: &Request) {
        let usual = if self.delimiter == b';' { DecimalMark::Comma } else { DecimalMark::Point };
        let shown = |field| self.first_cells(field).find_map(decimal_mark);
        let vote = |field| shown(field).filter(|_| !self.is_mostly_words(field));
        let votes = Vec::from_iter((0..self.width.end).filter_map(vote).take(MOST_VOTES));
        let support = |&mark: &DecimalMark| {
            let count = votes.iter().filter(|&&vote| vote == mark).count();
            (count, mark == usual)
        };
        let voted = votes.iter().copied().max_by_key(support);
        if request.decimal.is_none() && votes.iter().any(|&vote| vote != usual) {
            self.shows_mark = Some((0..self.width.end).map(|at| shown(at).is_some()).collect());
        }
        self.spelling.decimal = request.decimal.or(voted);
        self.spelling.presume_point = self.spelling.decimal.unwrap_or(usual) == DecimalMark::Point;
    }
}

/// The delimiter that fits the first lines best, and their cells.
fn split<'a>(level: Level, head: &'a str, known: &Known) -> Result<(u8, Vec<Line<'a>>)> {
    let candidate = |delimiter| Ok((delimiter, first_lines(level, head, delimiter)?));
    let occurs = |&delimiter: &u8| delimiter == b',' || head.contains(char::from(delimiter));
    let candidates =
        DELIMITERS.into_iter().filter(occurs).map(candidate).collect::<Result<Vec<_>>>()?;
    let fit = |(delimiter, lines): &(u8, Vec<Line>)| {
        let (width, count) = usual_width(lines);
        let splits = width > 1;
        let divided = lines.iter().filter(|line| line.cells.len() > 1);
        let named = divided.map(|line| known.count_in(line)).max();
        let count = if splits { count } else { 0 };
        // A wrong delimiter may find more lines, since it does not see their quotes.
        let share = count * SAMPLE_LINES / lines.len().max(1);
        (named, share, count, !splits && *delimiter == b',')
    };
    Ok(candidates.into_iter().max_by_key(fit).expect("there are delimiters"))
}
