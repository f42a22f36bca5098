//! Finding a file's delimiter, header and decimal mark from its first lines.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::HashSet;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, bail, ensure};

use super::cell::{Cell, Spelling, decimal_mark};
use super::scan::Cells;
use crate::files::request::loose;
use crate::files::text::Fault;
use crate::files::{DecimalMark, Request};

/// Where two fit equally well the later wins, since a comma is the likeliest to be part of a cell.
const DELIMITERS: [u8; 4] = *b"|,;\t";

/// The most lines that are looked at, and the most numbers that vote on the decimal mark.
const SAMPLE_LINES: usize = 200;
const MOST_VOTES: usize = 200;

const MOST_COLUMNS: usize = 1 << 22;

pub struct Layout<'a> {
    pub delimiter: u8,
    pub header: Option<Vec<String>>,
    /// The fewest cells that a row may have, and the most that it may fill.
    pub width: Range<usize>,
    /// Where the first row starts.
    pub start: usize,
    pub spelling: Spelling<'a>,
    /// The first rows.
    sample: Vec<Line<'a>>,
}

struct Line<'a> {
    cells: Vec<Cow<'a, str>>,
    /// With its line break.
    span: Range<usize>,
    quotes: Result<(), Fault>,
}

impl Line<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

impl<'a> Layout<'a> {
    /// That of a file which starts with the lines in `head`.
    pub fn of(level: Level, head: &'a str, request: &Request<'a>) -> Result<Self> {
        let names: HashSet<_> = request.names().map(loose).collect();
        // Most cells are numbers, which their first character tells from most names.
        let initials: HashSet<_> = names.iter().map(|name| name.chars().next()).collect();
        let is_known = |cell: &&Cow<str>| match cell.chars().next() {
            first @ Some('0'..='9' | '-') if !initials.contains(&first) => false,
            _ => !names.is_empty() && names.contains(&loose(cell)),
        };
        let known = |line: &Line| line.cells.iter().filter(is_known).count();
        let candidate = |delimiter| Ok((delimiter, first_lines(level, head, delimiter)?));
        let occurs = |&delimiter: &u8| delimiter == b',' || head.contains(char::from(delimiter));
        let candidates =
            DELIMITERS.into_iter().filter(occurs).map(candidate).collect::<Result<Vec<_>>>()?;
        let fit = |(delimiter, lines): &(u8, Vec<Line>)| {
            let (width, count) = usual_width(lines);
            let splits = width > 1;
            let named = lines.iter().filter(|line| line.cells.len() > 1).map(known).max();
            let count = if splits { count } else { 0 };
            // A wrong delimiter may find more lines, since it does not see their quotes.
            let share = count * SAMPLE_LINES / lines.len().max(1);
            (named, share, count, !splits && *delimiter == b',')
        };
        let (delimiter, mut lines) =
            candidates.into_iter().max_by_key(fit).expect("there are delimiters");
        let spelling = spelling(&lines, delimiter, request);

        let (width, _) = usual_width(&lines);
        let fullest = lines.iter().map(Line::filled).max().unwrap_or(0);
        let is_value = |cell: &Cow<str>| !matches!(spelling.cell(cell), Cell::Word);
        let is_number = |cell: &Cow<str>| matches!(spelling.cell(cell), Cell::Number(_));
        // A title or a note fills far fewer cells than the table below it.
        let in_table = |line: &Line| line.filled() * 2 > fullest || line.cells.iter().all(is_value);
        let named = (0..lines.len()).rev().filter(|&i| known(&lines[i]) > 0 && in_table(&lines[i]));
        let named = named.max_by_key(|&i| (known(&lines[i]), lines[i].cells.len() == width));
        let first = named
            .or_else(|| lines.iter().position(|line| line.cells.len() >= width && in_table(line)));
        let Some(first) = first.or((!lines.is_empty()).then_some(0)) else {
            bail!("the file has no rows")
        };

        let Line { cells, span, quotes } = &lines[first];
        quotes.clone().map_err(|fault| fault.after(0))?;
        let counts_from_zero = || {
            cells
                .iter()
                .filter(|cell| !cell.is_empty())
                .zip(0..)
                .all(|(cell, i)| **cell == i.to_string())
        };
        let is_data = match request.schema {
            Some(schema) if schema.names.is_none() => {
                cells.iter().any(is_number) && !(cells.len() > 1 && counts_from_zero())
            }
            _ => cells.iter().all(is_value),
        };
        let header =
            (named.is_some() || !is_data).then(|| cells.iter().map(Cow::to_string).collect());
        let least = match header {
            Some(_) => cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            None => cells.len(),
        };
        let (width, start) =
            (least..cells.len(), if header.is_some() { span.end } else { span.start });
        let sample = lines.split_off(first + usize::from(header.is_some()));
        Ok(Self { delimiter, header, width, start, spelling, sample })
    }

    /// Whether `field` has a word in the first rows.
    pub fn starts_with_words(&self, field: usize) -> bool {
        let is_header =
            |line: &&Line| self.header.as_ref().is_some_and(|names| line.cells == *names);
        let rows = self.sample.iter().filter(|line| !is_header(line));
        rows.filter_map(|line| line.cells.get(field))
            .any(|cell| self.spelling.cell(cell) == Cell::Word)
    }
}

/// The first lines that are not blank.
fn first_lines(level: Level, head: &str, delimiter: u8) -> Result<Vec<Line<'_>>> {
    let (mut cells, mut lines, mut total) = (Cells::default(), Vec::new(), 0);
    cells.find(level, head, delimiter);
    for record in cells.records(head) {
        ensure!(
            record.cells.len() <= MOST_COLUMNS,
            "line {} has more than {MOST_COLUMNS} cells; save a table so wide as LIBSVM",
            record.lines_before + 1
        );
        let Range { start, end } = record.span();
        let next = end + if head[end..].starts_with("\r\n") { 2 } else { 1 };
        let span = start..next.min(head.len());
        let line = Line { cells: record.iter().collect(), span, quotes: record.check_quotes() };
        total += line.cells.len();
        lines.extend((line.filled() > 0).then_some(line));
        if lines.len() == SAMPLE_LINES || total > MOST_COLUMNS {
            break;
        }
    }
    Ok(lines)
}

/// The commonest number of cells, the largest among equals, and how many lines have it.
fn usual_width(lines: &[Line]) -> (usize, usize) {
    let mut widths: Vec<_> = lines.iter().map(|line| line.cells.len()).collect();
    widths.sort_unstable();
    widths
        .chunk_by(PartialEq::eq)
        .max_by_key(|run| run.len())
        .map_or((0, 0), |run| (run[0], run.len()))
}

fn spelling<'a>(lines: &[Line], delimiter: u8, request: &Request<'a>) -> Spelling<'a> {
    let marks = lines.iter().flat_map(|line| &line.cells).filter_map(|cell| decimal_mark(cell));
    let (points, commas): (Vec<_>, Vec<_>) =
        marks.take(MOST_VOTES).partition(|&mark| mark == DecimalMark::Point);
    let shown = if commas.len() > points.len() { commas.first() } else { points.first() };
    let decimal = request.decimal.or(shown.copied());
    let presume_point = decimal.map_or(delimiter != b';', |mark| mark == DecimalMark::Point);
    Spelling { decimal, presume_point, missing: request.missing }
}
