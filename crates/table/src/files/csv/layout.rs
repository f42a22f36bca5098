//! Finding a file's delimiter, header and decimal mark from its first lines.

use std::ops::Range;

use hashbrown::HashSet;
use tensorwood_base::{Result, bail};

use super::cell::{Cell, Spelling, decimal_mark, tidy};
use super::records::Records;
use crate::files::request::loose;
use crate::files::{DecimalMark, Request};

/// Where two fit equally well the later wins, since a comma is the likeliest to be part of a cell.
const DELIMITERS: [u8; 4] = *b"|,;\t";

/// The first lines are this many, or as many as end within the byte limit.
const SAMPLE_LINES: usize = 200;
const SAMPLE_BYTES: usize = 1 << 18;

pub struct Layout<'a> {
    pub delimiter: u8,
    pub header: Option<Vec<String>>,
    /// The fewest cells that a row may have, and the most that it may fill.
    pub width: Range<usize>,
    /// Where the first row starts.
    pub start: usize,
    pub spelling: Spelling<'a>,
    /// The first rows.
    pub sample: Vec<Vec<String>>,
}

struct Line {
    cells: Vec<String>,
    span: Range<usize>,
}

impl Line {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

impl<'a> Layout<'a> {
    pub fn of(text: &str, request: &Request<'a>) -> Result<Self> {
        let names: HashSet<_> = request.names().map(loose).collect();
        let known =
            |line: &Line| line.cells.iter().filter(|cell| names.contains(&loose(cell))).count();
        let candidates = DELIMITERS.map(|delimiter| (delimiter, first_lines(text, delimiter)));
        let fit = |(delimiter, lines): &(u8, Vec<Line>)| {
            let (width, count) = usual_width(lines);
            let splits = width > 1;
            let named = lines.iter().filter(|line| line.cells.len() > 1).map(known).max();
            (named, if splits { count } else { 0 }, !splits && *delimiter == b',')
        };
        let (delimiter, lines) =
            candidates.into_iter().max_by_key(fit).expect("there are delimiters");
        let spelling = spelling(&lines, delimiter, request);

        let (width, _) = usual_width(&lines);
        let fullest = lines.iter().map(Line::filled).max().unwrap_or(0);
        let is_value = |cell: &String| !matches!(spelling.cell(cell), Cell::Word);
        let is_number = |cell: &String| matches!(spelling.cell(cell), Cell::Number(_));
        // A title or a note fills far fewer cells than the table below it.
        let in_table = |line: &Line| line.filled() * 2 > fullest || line.cells.iter().all(is_value);
        let named = (0..lines.len()).rev().filter(|&i| known(&lines[i]) > 0 && in_table(&lines[i]));
        let named = named.max_by_key(|&i| (known(&lines[i]), lines[i].cells.len() == width));
        let first = named
            .or_else(|| lines.iter().position(|line| line.cells.len() >= width && in_table(line)));
        let Some(first) = first.or((!lines.is_empty()).then_some(0)) else {
            bail!("the file has no rows")
        };

        let Line { cells, span } = &lines[first];
        let counts_from_zero = || {
            cells
                .iter()
                .filter(|cell| !cell.is_empty())
                .zip(0..)
                .all(|(cell, i)| *cell == i.to_string())
        };
        let is_data = match request.schema {
            Some(schema) if schema.names.is_none() => {
                cells.iter().any(is_number) && !(cells.len() > 1 && counts_from_zero())
            }
            _ => cells.iter().all(is_value),
        };
        let header = (named.is_some() || !is_data).then(|| cells.clone());
        let least = match header {
            Some(_) => cells.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            None => cells.len(),
        };
        let (width, start) =
            (least..cells.len(), if header.is_some() { span.end } else { span.start });
        let sample = lines
            .into_iter()
            .skip(first + usize::from(header.is_some()))
            .map(|line| line.cells)
            .collect();
        Ok(Self { delimiter, header, width, start, spelling, sample })
    }
}

/// The first lines that are not blank.
fn first_lines(text: &str, delimiter: u8) -> Vec<Line> {
    let mut records = Records::new(text, 0..text.len(), delimiter);
    let mut lines = Vec::new();
    while lines.len() < SAMPLE_LINES && records.advance() {
        let line = Line {
            cells: records.record.iter().map(|cell| tidy(cell).into()).collect(),
            span: records.span(),
        };
        let is_last = line.span.end > SAMPLE_BYTES && lines.len() >= 8;
        lines.extend((line.filled() > 0).then_some(line));
        if is_last {
            break;
        }
    }
    lines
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
    let (points, commas): (Vec<_>, Vec<_>) = marks.partition(|&mark| mark == DecimalMark::Point);
    let shown = if commas.len() > points.len() { commas.first() } else { points.first() };
    let decimal = request.decimal.or(shown.copied());
    let presume_point = decimal.map_or(delimiter != b';', |mark| mark == DecimalMark::Point);
    Spelling { decimal, presume_point, missing: request.missing }
}
