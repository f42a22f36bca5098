//! Finding the records and cells of delimited text, 64 bytes at a time.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{prelude::*, u8x64};
use memchr::{memchr, memrchr2};
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, memory};

use crate::files::text::{Fault, count_lines};

/// Places are listed this many at a time whether or not there are so many, which saves branches.
const BATCH: usize = 8;

/// A bit for each of 64 bytes.
struct Marks {
    /// What ends a cell: delimiters and line breaks, outside quotes.
    ends: u64,
    /// The line breaks among those.
    breaks: u64,
    quoted_breaks: u64,
}

/// Visits the marks of `text`, which starts with a record, and where each set of them starts.
/// Returns whether it ends inside quotes.
#[inline(always)]
fn scan<S: Simd>(simd: S, text: &[u8], delimiter: u8, mut visit: impl FnMut(usize, Marks)) -> bool {
    let (words, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    // All ones if the word starts inside quotes, and 1 if its first byte may open them.
    let (mut carried, mut may_open) = (0u64, 1);
    for index in 0..=words.len() {
        let (start, bytes) =
            (index * 64, u8x64::from_slice(simd, words.get(index).unwrap_or(&last)));
        let breaks = bytes.simd_eq(b'\n').to_bitmask() | bytes.simd_eq(b'\r').to_bitmask();
        let ends = breaks | bytes.simd_eq(delimiter).to_bitmask();
        let (mut quotes, mut inside) = (bytes.simd_eq(b'"').to_bitmask(), carried);
        if quotes != 0 {
            loop {
                inside = running_parity(quotes) ^ carried;
                // A quote opens a cell, or is the second of a pair. Elsewhere, as in 5'11", it is
                // an ordinary character.
                let doubtful = quotes & inside & !((ends | quotes) << 1 | may_open);
                if doubtful == 0 {
                    break;
                }
                let bit = doubtful.trailing_zeros();
                match starts_cell(&text[..start + bit as usize], delimiter) {
                    true => may_open |= 1 << bit,
                    false => quotes ^= 1 << bit,
                }
            }
        }
        (carried, may_open) = ((inside as i64 >> 63) as u64, (ends | quotes) >> 63);
        let (ends, quoted_breaks) = (ends & !inside, breaks & inside);
        visit(start, Marks { ends, breaks: breaks & !inside, quoted_breaks });
    }
    carried != 0
}

/// Bit `i` is the parity of bits 0 to `i`.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Whether only padding has come since the last cell ended.
fn starts_cell(before: &[u8], delimiter: u8) -> bool {
    let last = before.iter().rfind(|&&byte| byte != b' ');
    last.is_none_or(|byte| [delimiter, b'\n', b'\r'].contains(byte))
}

/// Where the last line break is that ends a record.
pub fn last_break(level: Level, text: &[u8], delimiter: u8) -> Option<usize> {
    if memchr(b'"', text).is_none() {
        return memrchr2(b'\n', b'\r', text);
    }
    let mut last = (0, 0);
    dispatch!(level, simd => scan(simd, text, delimiter, #[inline(always)] |start, marks| {
        last = if marks.breaks == 0 { last } else { (start, marks.breaks) };
    }));
    Some(last.0 + last.1.checked_ilog2()? as usize)
}

/// Where the cells of a text are. It keeps its memory from one text to the next.
#[derive(Default)]
pub struct Cells {
    /// A cell ends one byte before the next starts. Spare room follows the last.
    starts: Vec<u32>,
    /// For each record, the first cell of the next.
    record_ends: Vec<u32>,
    has_quotes: bool,
    has_quoted_breaks: bool,
    ends_in_quotes: bool,
}

impl Cells {
    /// Finds those of `text`, which must be shorter than 4 GB.
    pub fn find(&mut self, level: Level, text: &str, delimiter: u8) -> Result<()> {
        let Self { starts, record_ends, .. } = self;
        record_ends.clear();
        let (mut count, mut quoted_breaks, mut room) = (1, 0, Ok(()));
        let bytes = text.as_bytes();
        self.ends_in_quotes = dispatch!(level, simd => scan(simd, bytes, delimiter, #[inline(always)] |start, marks| {
            let Marks { mut ends, mut breaks, .. } = marks;
            quoted_breaks |= marks.quoted_breaks;
            while breaks != 0 {
                record_ends.push(count as u32 - 1 + (ends & (breaks ^ (breaks - 1))).count_ones());
                breaks &= breaks - 1;
            }
            if starts.len() <= count + 64 && !grow(starts, &mut room) {
                return;
            }
            let found = ends.count_ones() as usize;
            for batch in starts[count..][..64].as_chunks_mut::<BATCH>().0 {
                for place in batch {
                    *place = start as u32 + 1 + ends.trailing_zeros();
                    ends &= ends.wrapping_sub(1);
                }
                if ends == 0 {
                    break;
                }
            }
            count += found;
        }));
        room?;
        (self.has_quotes, self.has_quoted_breaks) =
            (memchr(b'"', bytes).is_some(), quoted_breaks != 0);
        if self.ends_in_quotes || bytes.last().is_some_and(|last| !b"\n\r".contains(last)) {
            self.starts[count] = bytes.len() as u32 + 1;
            self.record_ends.push(count as u32);
        }
        Ok(())
    }

    pub fn has_quotes(&self) -> bool {
        self.has_quotes
    }

    /// The bytes of a cell, with any quotes and padding.
    #[inline(always)]
    pub fn span(&self, cell: usize) -> Range<usize> {
        let &[start, next] = self.starts[cell..].first_chunk().expect("a cell has an end");
        start as usize..next as usize - 1
    }

    /// The records of the `text` in which they were found, empty lines included.
    pub fn records<'t>(&self, text: &'t str) -> impl Iterator<Item = Record<'_, 't>> {
        let (mut first, mut lines_before, mut ends) = (0, 0, self.record_ends.iter());
        std::iter::from_fn(
            #[inline(always)]
            move || loop {
                let end = *ends.next()? as usize;
                let cells = std::mem::replace(&mut first, end)..end;
                let mut record = Record { text, all: self, cells, lines_before, lines: 1 };
                let start = self.starts[record.cells.start] as usize;
                if start > 0 && text.as_bytes()[start - 1..].starts_with(b"\r\n") {
                    continue;
                }
                if self.has_quoted_breaks {
                    record.lines += count_lines(record.raw().as_bytes());
                }
                lines_before += record.lines;
                return Some(record);
            },
        )
    }
}

/// Doubles `starts` unless there is no `room`, as for a line of millions of delimiters.
#[cold]
fn grow(starts: &mut Vec<u32>, room: &mut Result<()>) -> bool {
    let length = 2 * starts.len() + 128;
    if room.is_ok() {
        *room = memory::check(length, 2 * size_of::<u32>(), "a line's cells");
    }
    room.as_ref().map(|()| starts.resize(length, 0)).is_ok()
}

pub struct Record<'a, 't> {
    text: &'t str,
    all: &'a Cells,
    /// The numbers of its cells among all.
    pub cells: Range<usize>,
    pub lines_before: usize,
    pub lines: usize,
}

impl<'t> Record<'_, 't> {
    /// Its bytes, without the line break.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        self.all.span(self.cells.start).start..self.all.span(self.cells.end - 1).end
    }

    fn raw(&self) -> &str {
        &self.text[self.span()]
    }

    /// Its first cell, [tidied](tidy).
    #[inline(always)]
    pub fn first(&self) -> Cow<'t, str> {
        tidy(&self.text[self.all.span(self.cells.start)])
    }

    /// Its cells, [tidied](tidy).
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Cow<'t, str>> {
        let (text, all) = (self.text, self.all);
        self.cells.clone().map(move |cell| tidy(&text[all.span(cell)]))
    }

    /// Refuses a stray quote that has swallowed the lines after it.
    #[inline]
    pub fn check_quotes(&self) -> Result<(), Fault> {
        let is_open = self.all.ends_in_quotes && self.span().end == self.text.len();
        if self.lines == 1 && !is_open {
            return Ok(());
        }
        let is_spoilt = |&cell: &usize| {
            let raw = &self.text[self.all.span(cell)];
            is_open && cell + 1 == self.cells.end
                || raw.contains(['\n', '\r']) && unquoted(raw.trim()).is_none()
        };
        let Some(cell) = self.cells.clone().find(is_spoilt) else { return Ok(()) };
        let before = &self.text[self.span().start..self.all.span(cell).start];
        Err(Fault::Line(
            self.lines_before + count_lines(before.as_bytes()),
            ": a quote opens a cell and never closes it; close or remove it".into(),
        ))
    }
}

/// A cell without its quotes and padding.
#[inline]
pub fn tidy(raw: &str) -> Cow<'_, str> {
    match raw.as_bytes() {
        [b'#'..=b'~', .., b'!'..=b'~'] | [b'#'..=b'~'] | [] => raw.into(),
        [b'"', inner @ .., b'"']
            if inner.iter().fold(true, |all, byte| all & (b'#'..=b'~').contains(byte)) =>
        {
            raw[1..raw.len() - 1].into()
        }
        _ => unquoted(trimmed(raw)).unwrap_or_else(|| trimmed(raw).into()),
    }
}

/// Joining files end to end leaves byte-order marks within them.
fn trimmed(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
}

/// What is between the quotes, if they enclose all of `text`.
fn unquoted(text: &str) -> Option<Cow<'_, str>> {
    let inner = trimmed(text.strip_prefix('"')?.strip_suffix('"')?);
    if !inner.contains('"') {
        return Some(inner.into());
    }
    let is_paired = inner.split("\"\"").all(|part| !part.contains('"'));
    is_paired.then(|| inner.replace("\"\"", "\"").into())
}
