//! Text as blocks of whole lines, which threads take turns to read and then parse while they are
//! in the cache.

use std::borrow::Cow;
use std::io::{Cursor, Read};
use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr2_iter, memrchr2};
use tensorwood_base::{Cpu, Error, Result, error, lock};

use super::source::{Opened, Source, Stored, Stream, unreadable};

/// What one thread parses at a time.
pub(super) const BLOCK_BYTES: usize = 1 << 18;

/// A file's head has at least this many bytes and line breaks.
const HEAD_BYTES: usize = 1 << 17;
const HEAD_BREAKS: usize = 20;

const LONGEST_LINE: usize = 1 << 26;

/// What is wrong with a block.
#[derive(Clone)]
pub(super) enum Fault {
    /// With the block's lines that come before it, and the words that follow its number.
    Line(usize, String),
    Other(Error),
}

impl Fault {
    pub fn after(self, lines: usize) -> Error {
        match self {
            Self::Line(line, fault) => error!("line {}{fault}", lines + line + 1),
            Self::Other(error) => error,
        }
    }
}

/// What parsing a block gives, and how many lines it has.
pub(super) type Parsed<R> = Result<(R, usize), Fault>;

/// How text is cut into blocks.
#[derive(Clone, Copy)]
pub(super) struct Cutting<'a> {
    pub block_bytes: usize,
    /// Where the last line break is that ends a row.
    pub last_break: &'a (dyn Fn(&[u8]) -> Option<usize> + Sync),
    /// Whether a piece may be wanted [again](Text::again).
    pub may_repeat: bool,
}

impl Cutting<'static> {
    pub const BY_LINE: Self = Self {
        block_bytes: BLOCK_BYTES,
        last_break: &|bytes| memrchr2(b'\n', b'\r', bytes),
        may_repeat: false,
    };
}

pub(super) struct Text {
    stream: Stream,
    is_drained: bool,
    /// What has been read but is in no block yet.
    pending: Vec<u8>,
    /// The lines that come before that.
    lines: usize,
    piece_bytes: usize,
    last_piece: LastPiece,
}

enum LastPiece {
    /// It is all of this source but so many bytes of text.
    Stored(Stored, usize),
    Kept(Vec<Vec<u8>>),
}

impl Text {
    /// UTF-8, or UTF-16 that has a byte-order mark, to be parsed in pieces of about `piece_bytes`
    /// or else whole.
    pub fn new(source: Opened, piece_bytes: Option<usize>) -> Self {
        let decoded = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source.contents);
        let mut text = Self::of_utf8(Box::new(decoded));
        match (piece_bytes, source.stored) {
            (Some(bytes), _) => text.piece_bytes = bytes,
            (None, Some(stored)) => text.last_piece = LastPiece::Stored(stored, 0),
            (None, None) => {}
        }
        text
    }

    fn of_utf8(stream: Stream) -> Self {
        let (piece_bytes, last_piece) = (usize::MAX, LastPiece::Kept(Vec::new()));
        Self { stream, is_drained: false, pending: Vec::new(), lines: 0, piece_bytes, last_piece }
    }

    /// The first lines.
    pub fn head(&mut self) -> Result<String> {
        let mut length = HEAD_BYTES;
        loop {
            self.fill(length)?;
            let is_enough = memchr2_iter(b'\n', b'\r', &self.pending).nth(HEAD_BREAKS).is_some()
                || length >= LONGEST_LINE
                || memchr(0, &self.pending).is_some();
            if is_enough || self.is_drained {
                break;
            }
            length *= 2;
        }
        let whole = self.is_drained.then_some(self.pending.len());
        let head = match whole.or_else(|| self.last_end(Cutting::BY_LINE)) {
            Some(end) => checked(&self.pending[..end]),
            None if memchr(0, &self.pending).is_some() => checked(&self.pending),
            None => Err(too_long()),
        };
        head.map(Cow::into_owned).map_err(|fault| fault.after(0))
    }

    /// Leaves out the first `count` bytes of the head, which are whole lines.
    pub fn skip(&mut self, count: usize) {
        self.lines += count_lines(&self.pending[..count]);
        self.pending.drain(..count);
        if let LastPiece::Stored(_, skipped) = &mut self.last_piece {
            *skipped += count;
        }
    }

    /// Whether the last piece has been parsed.
    pub fn is_finished(&self) -> bool {
        self.is_drained && self.pending.is_empty()
    }

    /// What `parse` makes of each block of the next piece, after the number of the block's first
    /// line. Each thread has one of `scratch`.
    pub fn parse<S: Send, R: Send>(
        &mut self,
        cpu: Cpu,
        cutting: Cutting,
        scratch: &mut [S],
        parse: impl Fn(&mut S, &str) -> Parsed<R> + Sync,
    ) -> Result<Vec<(usize, R)>> {
        let keeps = cutting.may_repeat && matches!(self.last_piece, LastPiece::Kept(_));
        if let LastPiece::Kept(blocks) = &mut self.last_piece {
            blocks.clear();
        }
        let cpu = if self.is_drained { cpu.for_work(0) } else { cpu };
        let (has_failed, done) = (AtomicBool::new(false), Mutex::new(Vec::new()));
        // Blocks that are done with, whose memory is still in the cache.
        let spare = Mutex::new(Vec::new());
        let mut room = self.piece_bytes;
        let blocks = std::iter::from_fn(|| {
            if room == 0 || self.is_finished() || has_failed.load(Ordering::Relaxed) {
                return None;
            }
            let room_for_next = lock(&spare).pop().unwrap_or_default();
            let block = self.next_block(cutting, room_for_next);
            room = block.as_ref().map_or(0, |block| room.saturating_sub(block.len()));
            Some(block)
        });
        cpu.in_turns().for_each_with(scratch, blocks.enumerate(), |scratch, (index, block)| {
            let outcome = block.and_then(|block| {
                let parsed = parse(scratch, &checked(&block)?)?;
                if keeps {
                    return Ok((parsed, Some(block)));
                }
                lock(&spare).push(block);
                Ok((parsed, None))
            });
            has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            lock(&done).push((index, outcome));
        })?;

        let mut done = mem::take(&mut *lock(&done));
        done.sort_unstable_by_key(|&(index, _)| index);
        let number = |(_, outcome): (_, Result<((R, usize), _), Fault>)| {
            let ((result, lines), block) = outcome.map_err(|fault| fault.after(self.lines))?;
            if let LastPiece::Kept(blocks) = &mut self.last_piece {
                blocks.extend(block);
            }
            self.lines += lines;
            Ok((self.lines - lines + 1, result))
        };
        done.into_iter().map(number).collect()
    }

    /// The piece that was parsed last, as a text of its own.
    pub fn again(&mut self) -> Result<Self> {
        match &mut self.last_piece {
            LastPiece::Kept(blocks) => {
                Ok(Self::of_utf8(Box::new(Cursor::new(mem::take(blocks).concat()))))
            }
            LastPiece::Stored(stored, skipped) => {
                let mut text = Self::new(Source::Stored(stored.clone()).open()?, None);
                text.fill(*skipped)?;
                text.skip(text.pending.len());
                Ok(text)
            }
        }
    }

    /// What follows it is left pending in `rest`.
    fn next_block(&mut self, cutting: Cutting, mut rest: Vec<u8>) -> Result<Vec<u8>, Fault> {
        let mut length = cutting.block_bytes;
        loop {
            self.fill(length).map_err(Fault::Other)?;
            if self.is_drained {
                return Ok(mem::take(&mut self.pending));
            }
            if let Some(end) = self.last_end(cutting) {
                rest.clear();
                rest.extend(self.pending.drain(end..));
                return Ok(mem::replace(&mut self.pending, rest));
            }
            if self.pending.len() >= LONGEST_LINE {
                return Err(too_long());
            }
            length = LONGEST_LINE.min(self.pending.len() * 2);
        }
    }

    /// Where the last whole row that is pending ends.
    fn last_end(&self, cutting: Cutting) -> Option<usize> {
        // The byte after a break must be known, since it may be the second of a pair.
        let last = (cutting.last_break)(self.pending.split_last()?.1)?;
        Some(last + 1 + usize::from(self.pending[last..].starts_with(b"\r\n")))
    }

    /// Reads until `length` bytes are pending, or there are no more.
    fn fill(&mut self, length: usize) -> Result<()> {
        let wanted = length.saturating_sub(self.pending.len());
        if !self.is_drained {
            self.pending.reserve_exact(wanted);
            let count = self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.pending);
            self.is_drained = count.map_err(unreadable)? < wanted;
        }
        Ok(())
    }
}

fn too_long() -> Fault {
    let most = LONGEST_LINE >> 20;
    Fault::Line(0, format!(" is longer than {most} MB, or opens a quote that never closes"))
}

fn checked(bytes: &[u8]) -> Result<Cow<'_, str>, Fault> {
    let fault = |before: &[u8], what| {
        Err(Fault::Line(count_lines(before), format!(" {what}; save the table as CSV in UTF-8")))
    };
    let valid = || encoding_rs::Encoding::utf8_valid_up_to(bytes);
    let text = encoding_rs::UTF_8.decode_without_bom_handling_and_without_replacement(bytes);
    match (text, memchr(0, bytes)) {
        (None, _) => fault(&bytes[..valid()], "is not UTF-8 text"),
        (_, Some(at)) => fault(&bytes[..at], "has a NUL byte"),
        (Some(text), None) => Ok(text),
    }
}

/// The lines that end in `bytes`.
pub(super) fn count_lines(bytes: &[u8]) -> usize {
    memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n")).count()
}
