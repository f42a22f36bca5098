//! Delimited text, as people and spreadsheets save it.

mod cell;
mod kind;
mod layout;
mod records;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use csv::StringRecord;
use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, bail};

use self::cell::{Cell, tidy};
pub(super) use self::kind::Tally;
use self::layout::Layout;
use self::records::Records;
use super::request::{Expect, Wanted};
use super::stream::Reader;
use super::{Data, Request, check_text, excerpt, line_at};
use crate::{Column, Interner};

pub(super) fn read(text: &str, request: &Request, cpu: Cpu) -> Result<Data> {
    let layout = Layout::of(text, request)?;
    let chunks = records::chunks(text, layout.start, layout.delimiter, true, 0)?;
    read_rows(File::new(text, &layout, chunks, 0, request), request, cpu)
}

/// Gives `reader` the rows of UTF-8 text that starts with `bytes`. `fill` adds more to them, and
/// says whether those were the last.
pub(super) fn stream(
    mut bytes: Vec<u8>,
    fill: &mut dyn FnMut(&mut Vec<u8>) -> Result<bool>,
    reader: &mut Reader,
) -> Result<()> {
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    let (mut layout, mut lines_before, mut is_last, cpu) = (None, 0, false, reader.cpu);
    loop {
        // Whole lines are whole characters too.
        let lines = memchr::memrchr2(b'\n', b'\r', &bytes).map_or(0, |last| last + 1);
        let ready = &bytes[..if is_last { bytes.len() } else { lines }];
        let (text, malformed) = encoding_rs::UTF_8.decode_without_bom_handling(ready);
        check_text(&text, malformed, lines_before)?;
        let layout = match &mut layout {
            Some(layout) => layout,
            none => none.insert(Layout::of(&text, reader.request())?),
        };
        let mut chunks =
            records::chunks(&text, layout.start, layout.delimiter, is_last, lines_before)?;
        let kept = if is_last { text.len() } else { chunks.pop().map_or(0, |last| last.start) };
        if !chunks.is_empty() {
            let layout = &*layout;
            reader.take(|request| {
                read_rows(File::new(&text, layout, chunks, lines_before, request), request, cpu)
            })?;
        }
        if is_last {
            return Ok(());
        }
        lines_before += line_at(&text, kept) - 1;
        layout.start = 0;
        bytes.drain(..kept);
        is_last = fill(&mut bytes)?;
    }
}

fn read_rows(file: File, request: &Request, cpu: Cpu) -> Result<Data> {
    let File { text, layout, lines_before, .. } = file;
    let plan = match &layout.header {
        Some(header) => request.plan(header)?,
        None => request.plan_by_position(layout.width.end)?,
    };
    let guesses: Vec<_> =
        plan.columns.iter().map(|wanted| (wanted.field, file.starts_as_text(wanted))).collect();
    let (counts, mut columns) = file.parse(cpu, &guesses)?;
    // A column whose first word comes late is read again, as text.
    let late: Vec<_> = (0..columns.len()).filter(|&k| columns[k].is_none()).collect();
    if !late.is_empty() {
        let (_, again) =
            file.parse(cpu, &Vec::from_iter(late.iter().map(|&k| (guesses[k].0, true))))?;
        late.into_iter().zip(again).for_each(|(k, column)| columns[k] = column);
    }

    let start = file.first_empty_row.load(Ordering::Relaxed);
    if start < text.len() {
        warn(format!(
            "line {}: a row of empty cells counts as a row of missing values",
            lines_before + line_at(text, start)
        ));
    }

    if file.keep_empty_rows && file.layout.width.end == 1 {
        warn_of_blank_line(text, layout.start.saturating_sub(1), lines_before);
    }

    let place = |row| format!("line {}", file.line_of(row, &counts));
    let settle = |(read, wanted): (Option<Read>, &Wanted)| {
        let ((column, seen), spelling) =
            (read.expect("any column reads as text"), &layout.spelling);
        let (column, of_text) = kind::settle(column, wanted, spelling, place)?;
        let tally = match seen {
            TIMES => Tally { times: column.rows(), ..Tally::default() },
            0 if request.schema.is_none() => of_text,
            0 => Tally::default(),
            _ => Tally { numbers: column.rows(), ..Tally::default() },
        };
        Ok((column, (wanted.name.clone(), tally)))
    };
    let columns = cpu.map(columns.into_iter().zip(&plan.columns), settle)?;
    let (columns, tallies): (Vec<_>, Vec<_>) = columns.into_iter().collect::<Result<_>>()?;
    for (column, wanted) in columns.iter().zip(&plan.columns).filter(|_| request.schema.is_none()) {
        if let Some((row, why)) = kind::suspect(column) {
            warn(format!("{}, column {}: {why}", place(row), excerpt(&wanted.name)));
        }
    }
    Ok(Data { tallies, ..plan.finish(counts.iter().sum(), columns, place)? })
}

/// Some programs write a missing value in a table of one column as a blank line.
fn warn_of_blank_line(text: &str, from: usize, lines_before: usize) {
    let rows = text.trim_end().as_bytes().get(from..).unwrap_or_default();
    if let Some(at) = rows.windows(2).position(|two| matches!(two, b"\n\n" | b"\n\r" | b"\r\r")) {
        warn(format!(
            "line {} is blank, so it is skipped; write `NA` if it is a row with a missing value",
            lines_before + line_at(text, from + at + 1)
        ));
    }
}

struct File<'a> {
    text: &'a str,
    /// The file's lines that come before the text.
    lines_before: usize,
    layout: &'a Layout<'a>,
    chunks: Vec<Range<usize>>,
    keep_empty_rows: bool,
    /// Where in the text the first one that was kept starts.
    first_empty_row: AtomicUsize,
}

impl<'a> File<'a> {
    fn new(
        text: &'a str,
        layout: &'a Layout<'a>,
        chunks: Vec<Range<usize>>,
        lines_before: usize,
        request: &Request,
    ) -> Self {
        let (keep_empty_rows, first_empty_row) = (request.keep_empty_rows, usize::MAX.into());
        Self { text, lines_before, layout, chunks, keep_empty_rows, first_empty_row }
    }

    fn starts_as_text(&self, wanted: &Wanted) -> bool {
        let is_word = |cell: &String| self.layout.spelling.cell(cell) == Cell::Word;
        let mut cells = self
            .layout
            .sample
            .iter()
            .filter(|row| Some(*row) != self.layout.header.as_ref())
            .filter_map(|row| row.get(wanted.field));
        matches!(wanted.expect, Expect::Categories(_)) || cells.any(is_word)
    }

    /// Reads each field as text if it is flagged so, and otherwise as values, giving `None` if it
    /// holds anything else. Also counts each chunk's rows.
    fn parse(&self, cpu: Cpu, fields: &[(usize, bool)]) -> Result<(Vec<usize>, Vec<Option<Read>>)> {
        let mut counts = Vec::new();
        let mut parts: Vec<Vec<Part>> = fields.iter().map(|_| Vec::new()).collect();
        for chunk in cpu.map(&self.chunks, |span| self.parse_chunk(span, fields))? {
            let (count, chunk) = chunk?;
            counts.push(count);
            parts.iter_mut().zip(chunk).for_each(|(parts, part)| parts.push(part));
        }
        Ok((counts, cpu.map(parts, Part::join)?.into_iter().collect::<Result<_>>()?))
    }

    fn parse_chunk(
        &self,
        span: &Range<usize>,
        fields: &[(usize, bool)],
    ) -> Result<(usize, Vec<Part>)> {
        let mut parts: Vec<_> = fields.iter().map(|&(_, as_text)| Part::new(as_text)).collect();
        let mut records = self.records(span);
        let mut count = 0;
        while self.next_row(&mut records) {
            self.check_width(&records)?;
            let record = &records.record;
            if self.keep_empty_rows && record.iter().all(is_blank) {
                self.first_empty_row.fetch_min(records.span().start, Ordering::Relaxed);
            }
            for (part, &(field, _)) in parts.iter_mut().zip(fields) {
                part.push(tidy(&record[field]), &self.layout.spelling);
            }
            count += 1;
        }
        for part in &mut parts {
            if let Part::Values { values, .. } = part {
                values.shrink_to_fit();
            }
        }
        Ok((count, parts))
    }

    #[inline]
    fn check_width(&self, records: &Records) -> Result<()> {
        let (cells, Range { start: least, end: most }) = (records.record.len(), &self.layout.width);
        let fix = if cells < *least {
            "complete or remove it".into()
        } else if cells > *most && !records.record.iter().skip(*most).all(is_blank) {
            format!("if a cell holds `{}`, put it in quotes", self.layout.delimiter.escape_ascii())
        } else {
            return Ok(());
        };
        let plural = if cells == 1 { "" } else { "s" };
        bail!(
            "line {} has {cells} cell{plural} where the table has {least} columns; {fix}",
            self.lines_before + records.line()
        )
    }

    fn records(&self, span: &Range<usize>) -> Records<'a> {
        Records::new(self.text, span.clone(), self.layout.delimiter)
    }

    /// Moves past blank lines, and the headers of files that were joined end to end.
    #[inline]
    fn next_row(&self, records: &mut Records) -> bool {
        let is_row = |record: &StringRecord| match &self.layout.header {
            _ if record.iter().all(is_blank) => {
                self.keep_empty_rows && record.len() >= self.layout.width.start
            }
            // In one column, or among numbers, a row may equal the header by chance.
            Some(header) if header.len() > 1 && record.iter().map(tidy).eq(header) => {
                header.iter().all(|name| self.layout.spelling.cell(name) != Cell::Word)
            }
            _ => true,
        };
        while records.advance() {
            if is_row(&records.record) {
                return true;
            }
        }
        false
    }

    fn line_of(&self, mut row: usize, counts: &[usize]) -> usize {
        let mut chunk = 0;
        while row >= counts[chunk] {
            (row, chunk) = (row - counts[chunk], chunk + 1);
        }
        let mut records = self.records(&self.chunks[chunk]);
        for _ in 0..=row {
            self.next_row(&mut records);
        }
        self.lines_before + records.line()
    }
}

#[inline]
fn is_blank(cell: &str) -> bool {
    tidy(cell).is_empty()
}

/// A column, and the sorts of cell in it unless it was read as text.
type Read = (Column<'static>, u8);

/// One chunk of one column.
enum Part {
    Values { values: Vec<f64>, seen: u8 },
    Text(Interner),
}

/// The sorts of cell that a [`Part`] has seen.
const NUMBERS: u8 = 1;
const BOOLS: u8 = 2;
const TIMES: u8 = 4;
const WORDS: u8 = 8;

impl Part {
    fn new(as_text: bool) -> Self {
        if as_text {
            Self::Text(Interner::default())
        } else {
            Self::Values { values: Vec::new(), seen: 0 }
        }
    }

    #[inline]
    fn push(&mut self, text: &str, spelling: &cell::Spelling) {
        match self {
            Self::Text(interner) => interner.push(Some(text)),
            Self::Values { seen, .. } if *seen & WORDS != 0 => {}
            Self::Values { values, seen } => {
                let (value, sort) = match spelling.cell(text) {
                    Cell::Missing => (f64::NAN, 0),
                    Cell::Number(value) => (value, NUMBERS),
                    Cell::Bool(value) => (value.into(), BOOLS),
                    Cell::Time(seconds) => (seconds, TIMES),
                    Cell::AmbiguousNumber | Cell::AmbiguousDate | Cell::Word => (f64::NAN, WORDS),
                };
                values.push(value);
                *seen |= sort;
            }
        }
    }

    /// `None` if the parts were read as values, and those do not belong in one column.
    fn join(parts: Vec<Self>) -> Result<Option<Read>> {
        let seen = |part: &Self| if let Self::Values { seen, .. } = part { *seen } else { 0 };
        let seen = parts.iter().fold(0, |all, part| all | seen(part));
        if seen & WORDS != 0 || seen & TIMES != 0 && seen != TIMES {
            return Ok(None);
        }
        let column = |part| match part {
            Self::Text(interner) => interner.finish(),
            Self::Values { values, .. } if seen == BOOLS => {
                let flags = |test: fn(&f64) -> bool| Vec::from_iter(values.iter().map(test));
                Column::masked(flags(|&value| value == 1.0), flags(|value| value.is_nan()))
            }
            Self::Values { values, .. } => Ok(Column::new(values)),
        };
        Column::concat(parts.into_iter().map(column).collect::<Result<_>>()?)
            .map(|column| Some((column, seen)))
    }
}
