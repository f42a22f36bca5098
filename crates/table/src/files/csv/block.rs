//! Parsing one block of delimited text into columns.

use std::iter::zip;
use std::ops::Range;

use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::cell::Cell;
use super::layout::Layout;
use super::scan::{Cells, Record, tidy};
use super::slabs::{Lot, Slabs};
use super::values::{INEXACT, Seen};
use super::words::Words;
use crate::files::decimal::{BATCH, Decimals};
use crate::files::places::Lines;
use crate::files::text::{Fault, Parsed};

/// With more columns than this, each row is on pages of its own.
const WIDE: usize = 256;

/// What to read of each row.
pub struct Parser<'a> {
    pub layout: &'a Layout<'a>,
    pub level: Level,
    pub keep_empty_rows: bool,
    /// The fields to read as values, and those to read as text.
    pub value_fields: Vec<usize>,
    pub text_fields: Vec<usize>,
}

/// What a thread keeps from one block to the next.
#[derive(Default)]
pub struct Worker {
    number: usize,
    /// For each field of text.
    pub words: Vec<Words>,
    pub slabs: Slabs,
    cells: Cells,
    decimals: Decimals,
    /// The first cell of each row.
    rows: Vec<u32>,
}

impl Worker {
    pub fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }
}

pub struct Block {
    pub rows: Rows,
    /// Where the worker has put the fields of values, one after another, and what each has held.
    pub values: Lot,
    pub seen: Vec<Seen>,
    /// For each field of text, the codes that the `worker` of this number gave.
    pub codes: Vec<Vec<i32>>,
    pub worker: usize,
}

/// Where a block's rows are. Lines are counted from its first.
#[derive(Default)]
pub struct Rows {
    pub lines: Lines,
    /// The line of the first row that has only empty cells.
    pub first_empty: Option<usize>,
    /// The first line that has nothing at all, and the rows before it.
    pub first_blank: Option<(usize, usize)>,
}

impl Parser<'_> {
    pub fn parse(&self, worker: &mut Worker, text: &str) -> Parsed<Block> {
        worker.cells.find(self.level, text, self.layout.delimiter).map_err(Fault::Other)?;
        worker.words.resize_with(self.text_fields.len(), Words::default);
        let (rows, lines) = self.find_rows(worker, text)?;
        let Worker { words, slabs, cells, decimals, rows: firsts, .. } = worker;

        let (count, mut seen) = (firsts.len(), vec![Seen::default(); self.value_fields.len()]);
        let (lot, values) = slabs.lend(count * seen.len()).map_err(Fault::Other)?;
        let mut codes = Vec::from_iter(words.iter().map(|_| Vec::with_capacity(firsts.len())));
        // Columns take turns over a few rows, whose text stays in the first-level cache.
        let step = if self.layout.width.end > WIDE { BATCH / 4 } else { BATCH };
        for (firsts, start) in zip(firsts.chunks(step), (0..).step_by(step)) {
            let run = |field| Run { text, cells, firsts, field };
            let outs = values.chunks_mut(count).map(|all| &mut all[start..][..firsts.len()]);
            for ((&field, seen), out) in zip(&self.value_fields, &mut seen).zip(outs) {
                dispatch!(self.level, _simd => self.read_values(run(field), decimals, seen, out));
            }
            for ((&field, words), codes) in zip(&self.text_fields, &mut *words).zip(&mut codes) {
                words.add(text, run(field).spans(), codes);
            }
        }
        Ok((Block { rows, values: lot, seen, codes, worker: worker.number }, lines))
    }

    fn find_rows(&self, worker: &mut Worker, text: &str) -> Parsed<Rows> {
        let (mut rows, mut lines) = (Rows::default(), 0);
        worker.rows.clear();
        for record in worker.cells.records(text) {
            record.check_quotes()?;
            let line = record.lines_before;
            lines = line + record.lines;
            if record.span().is_empty() {
                rows.first_blank.get_or_insert((line, worker.rows.len()));
                continue;
            }
            let first = record.first();
            if first.is_empty() && record.iter().all(|cell| cell.is_empty()) {
                if !self.keep_empty_rows || record.cells.len() < self.layout.width.start {
                    continue;
                }
                rows.first_empty.get_or_insert(line);
            } else if self.repeats_header(&first, &record) {
                continue;
            }
            self.check_width(&record)?;
            rows.lines.push(line);
            worker.rows.push(record.cells.start as u32);
        }
        Ok((rows, lines))
    }

    /// Files that were joined end to end each bring their header.
    #[inline]
    fn repeats_header(&self, first_cell: &str, record: &Record) -> bool {
        // In one column, or among numbers, a row may equal the header by chance.
        let Some(header @ [first, _, ..]) = self.layout.header.as_deref() else { return false };
        first == first_cell
            && record.iter().eq(header.iter().map(String::as_str))
            && header.iter().any(|name| self.layout.spelling(0).cell(name) == Cell::Word)
    }

    #[inline]
    fn check_width(&self, record: &Record) -> Result<(), Fault> {
        let (cells, least, most) =
            (record.cells.len(), self.layout.width.start, self.layout.width.end);
        let fix = if cells < least {
            "complete or remove it".into()
        } else if cells > most && !record.iter().skip(most).all(|cell| cell.is_empty()) {
            format!("if a cell holds `{}`, put it in quotes", self.layout.delimiter.escape_ascii())
        } else {
            return Ok(());
        };
        let plural = if cells == 1 { "" } else { "s" };
        let fault = format!(" has {cells} cell{plural} where the table has {least} columns; {fix}");
        Err(Fault::Line(record.lines_before, fault))
    }

    #[inline(always)]
    fn read_values(&self, run: Run, decimals: &mut Decimals, seen: &mut Seen, out: &mut [f64]) {
        // The column will be read again, as text.
        if seen.words {
            return;
        }
        let (bytes, spelling) = (run.text.as_bytes(), self.layout.spelling(run.field));
        let inner = |span| unquoted(bytes, span);
        if !seen.numbers && (seen.bools || seen.times) {
            for (span, out) in zip(run.spans(), &mut *out) {
                *out = spelling.like_before(&bytes[inner(span)], seen.bools);
            }
            return self.read_unusual(run, seen, out);
        }
        let empty = match run.cells.has_quotes() {
            true => decimals.parse(bytes, run.spans().map(inner), spelling.mark(), out),
            false => decimals.parse(bytes, run.spans(), spelling.mark(), out),
        };
        let left = out.iter().filter(|value| value.is_nan()).count();
        seen.numbers |= left < out.len();
        if left > empty {
            self.read_unusual(run, seen, out);
        }
        if out.iter().fold(false, |any, value| any | (value.abs() >= INEXACT)) {
            let long = zip(run.spans(), out).filter(|(_, value)| value.abs() >= INEXACT);
            seen.long
                .extend(long.filter_map(|(span, _)| tidy(&run.text[span]).parse::<i128>().ok()));
        }
    }

    fn read_unusual(&self, run: Run, seen: &mut Seen, out: &mut [f64]) {
        let spelling = self.layout.spelling(run.field);
        for (span, out) in zip(run.spans(), out).filter(|(_, value)| value.is_nan()) {
            *out = seen.note(spelling.cell(&tidy(&run.text[span])));
        }
    }
}

#[inline(always)]
fn unquoted(text: &[u8], span: Range<usize>) -> Range<usize> {
    match text[span.clone()] {
        [b'"', .., b'"'] => span.start + 1..span.end - 1,
        _ => span,
    }
}

/// One field of some rows.
#[derive(Clone, Copy)]
struct Run<'a> {
    text: &'a str,
    cells: &'a Cells,
    firsts: &'a [u32],
    field: usize,
}

impl Run<'_> {
    #[inline(always)]
    fn spans(self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.firsts.iter().map(move |&first| self.cells.span(first as usize + self.field))
    }
}
