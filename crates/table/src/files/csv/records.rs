//! Cutting delimited text into records.

use std::ops::Range;

use csv::{Reader, ReaderBuilder, StringRecord};
use memchr::{memchr, memchr2};
use tensorwood_base::{Result, bail};

use crate::files::{CHUNK_BYTES, line_at};

/// In text that is streamed, a quote that has not closed after this many bytes never will.
const LONGEST_CELL: usize = 1 << 26;

pub struct Records<'t> {
    reader: Reader<&'t [u8]>,
    text: &'t str,
    start: usize,
    pub record: StringRecord,
}

impl<'t> Records<'t> {
    pub fn new(text: &'t str, span: Range<usize>, delimiter: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true).buffer_capacity(1 << 16);
        let reader = builder.from_reader(&text.as_bytes()[span.clone()]);
        Self { reader, text, start: span.start, record: StringRecord::new() }
    }

    /// Moves to the next record, if there is one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        self.reader
            .read_record(&mut self.record)
            .expect("text in memory, cut at ASCII, cannot fail")
    }

    /// The bytes of the current record.
    pub fn span(&self) -> Range<usize> {
        let start =
            self.start + self.record.position().map_or(0, |position| position.byte() as usize);
        let breaks = self.text.as_bytes()[start..].iter().take_while(|byte| b"\r\n".contains(byte));
        start + breaks.count()..self.start + self.reader.position().byte() as usize
    }

    /// The line on which the current record starts.
    pub fn line(&self) -> usize {
        line_at(self.text, self.span().start)
    }
}

/// Cuts `text`, from the record at `start`, into pieces of whole records. If it is not
/// `complete`, the last may end within one.
///
/// # Errors
///
/// If a stray quote would swallow the lines that follow it.
pub fn chunks(
    text: &str,
    start: usize,
    delimiter: u8,
    is_complete: bool,
    lines_before: usize,
) -> Result<Vec<Range<usize>>> {
    let bytes = text.as_bytes();
    let is_boundary = |byte: &u8| [delimiter, b'\r', b'\n'].contains(byte);
    let mut cuts = vec![start];
    let mut at = start;
    loop {
        let open = memchr(b'"', &bytes[at..]).map_or(bytes.len(), |found| at + found);
        while let least = at.max(cuts[cuts.len() - 1] + CHUNK_BYTES)
            && let Some(found) = bytes.get(least..open).and_then(|rest| memchr2(b'\n', b'\r', rest))
        {
            cuts.push(least + found + 1);
        }
        if open == bytes.len() {
            break;
        }
        at = open + 1;
        // Within a cell, as in 5'11", a quote is an ordinary character.
        if open > start && !is_boundary(&bytes[open - 1]) {
            continue;
        }
        let end = closing_quote(bytes, at);
        if end.is_none() && !is_complete && bytes.len() - open < LONGEST_CELL {
            break;
        }
        let end = end.filter(|&end| {
            let after = bytes[end..].iter().find(|&&byte| byte != b' ');
            after.is_none_or(is_boundary) || memchr2(b'\n', b'\r', &bytes[open..end]).is_none()
        });
        let Some(end) = end else {
            bail!(
                "line {}: a quote opens a cell and never closes it; close or remove it",
                lines_before + line_at(text, open)
            );
        };
        at = end;
    }
    cuts.push(bytes.len());
    Ok(cuts.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// The place just past the quote that ends a quoted cell.
fn closing_quote(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr(b'"', &bytes[at..])? + 1;
        if bytes.get(at) != Some(&b'"') {
            return Some(at);
        }
        at += 1;
    }
}
