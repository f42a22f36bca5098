//! LIBSVM files: `label[:weight] [qid:query] index:value ...`.

use std::ops::Range;

use fearless_simd::{prelude::*, u8x32};
use memchr::{memchr, memchr2};
use tensorwood_base::warning::warn;
use tensorwood_base::{Result, bail, dispatch, ensure, error};

use super::decimal::{self, BATCH, Decimals};
use super::places::{Lines, Places};
use super::reader::Reader;
use super::text::{Cutting, Fault, Parsed, Text, count_lines};
use super::{Data, excerpt};
use crate::{Column, Csr};

/// One mistyped index must not make a table too wide to hold a model of.
const MAX_COLUMNS: usize = 1 << 26;

/// Whether the first lines have `index:value` entries, and nothing that a CSV file would.
pub(super) fn recognises(text: &str) -> bool {
    let is_entry = |token: &str| {
        token.split_once(':').is_some_and(|(index, value)| {
            (index == "qid" || index.parse::<i64>().is_ok()) && value.parse::<f64>().is_ok()
        })
    };
    let lines =
        text.split(['\n', '\r']).map(tokens).filter(|tokens| tokens.clone().next().is_some());
    let mut lines =
        lines.take(100).filter(|tokens| tokens.clone().any(|token| token.parse::<f64>().is_err()));
    let numeric =
        |first: &str| first.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
    let starts_well = lines.next().is_some_and(|mut tokens| {
        tokens.clone().next().is_some_and(numeric) && tokens.any(is_entry)
    });
    // A title with a time of day looks the same, but a header follows it.
    let is_header = lines.take(3).any(|mut tokens| {
        let has_cells =
            tokens.clone().count() > 1 || tokens.clone().any(|t| t.contains([',', ';', '|']));
        has_cells && !tokens.clone().next().is_some_and(numeric) && !tokens.any(is_entry)
    });
    starts_well && !is_header
}

fn tokens(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

/// Gives `reader` the rows of `text`, in at least one piece.
pub(super) fn read(mut text: Text, reader: &mut Reader) -> Result<()> {
    let (request, cpu) = (reader.request, reader.cpu);
    ensure!(
        request.roles().all(|name| Some(name) == request.label)
            && (request.schema.is_some()
                || request.ignore.is_empty() && request.categorical.is_empty()),
        "a LIBSVM file has no named columns to choose, ignore or treat as categories"
    );
    let columns = request.schema.map_or(MAX_COLUMNS, |schema| schema.columns);
    let parser = Parser { first_index: request.counts_from_one.into(), columns };
    let parse = |(): &mut (), text: &str| dispatch!(cpu.level(), simd => parser.block(simd, text));
    let mut left_out = 0;
    loop {
        let blocks = text.parse(cpu, Cutting::BY_LINE, &mut vec![(); cpu.threads()], parse)?;
        left_out += blocks.iter().map(|(_, rows)| rows.left_out).sum::<usize>();
        (reader.visit)(Rows::join(blocks).into_data()?)?;
        if text.is_finished() {
            break;
        }
    }
    if left_out > 0 {
        warn(format!(
            "the model has {columns} columns, so entries with a higher index are ignored ({left_out} in all)"
        ));
    }
    Ok(())
}

#[derive(Default)]
struct Rows {
    lines: Lines,
    labels: Vec<f64>,
    weights: Vec<Option<f32>>,
    queries: Vec<Option<u64>>,
    entries: Csr,
    /// One more than the highest index.
    width: usize,
    /// Entries that lie beyond the last column.
    left_out: usize,
}

impl Rows {
    /// Adds a row whose first token is `first`.
    fn start(&mut self, line: usize, first: &str) -> Result<(), Expected> {
        let finite = |text: &str| {
            text.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or("a numeric label")
        };
        let (label, weight) = first.split_once(':').map_or((first, None), |(a, b)| (a, Some(b)));
        self.labels.push(finite(label)?);
        self.weights.push(weight.map(finite).transpose()?.map(|weight| weight as f32));
        self.queries.push(None);
        self.lines.push(line);
        Ok(())
    }

    /// Each of `blocks` comes after the number of its first line.
    fn join(blocks: Vec<(usize, Self)>) -> Self {
        let mut all = Self::default();
        let count = blocks.iter().map(|(_, rows)| rows.entries.values.len()).sum();
        all.entries.indices.reserve_exact(count);
        all.entries.values.reserve_exact(count);
        for (first_line, rows) in blocks {
            all.lines.append(&rows.lines, first_line);
            all.labels.extend(rows.labels);
            all.weights.extend(rows.weights);
            all.queries.extend(rows.queries);
            let before = all.entries.values.len() as u64;
            all.entries.offsets.extend(rows.entries.offsets[1..].iter().map(|end| before + end));
            all.entries.indices.extend(rows.entries.indices);
            all.entries.values.extend(rows.entries.values);
            all.width = all.width.max(rows.width);
        }
        all
    }

    fn into_data(self) -> Result<Data> {
        let Self { lines, labels, weights, queries, entries, width, .. } = self;
        let places = Places::lines(lines);
        let weights = all_or_none(weights, &places, "a weight").map_err(|error| {
            error!(
                "{error}; every line must start with its label, and all or none with `label:weight`"
            )
        })?;
        let queries = all_or_none(queries, &places, "a query id")
            .map_err(|error| error!("{error}; give every line one `qid:`, or none"))?;
        let (label, table) = (Some(Column::new(labels)), entries.into_table(width)?);
        Ok(Data { label, weights, queries, ..Data::new(table, places) })
    }
}

fn all_or_none<T>(values: Vec<Option<T>>, places: &Places, what: &str) -> Result<Option<Vec<T>>> {
    let first = |test: fn(&Option<T>) -> bool| values.iter().position(test);
    match (first(Option::is_some), first(Option::is_none)) {
        (Some(with), Some(without)) => {
            bail!("{} has {what} and {} has none", places.of(with), places.of(without))
        }
        (with, _) => Ok(with.and_then(|_| values.into_iter().collect())),
    }
}

struct Parser {
    first_index: i64,
    columns: usize,
}

/// What a token should have been.
type Expected = &'static str;

const ENTRY: Expected = "`index:value`";

impl Parser {
    #[inline(always)]
    fn block<S: Simd>(&self, simd: S, text: &str) -> Parsed<Rows> {
        let (bytes, mut rows, mut values) = (text.as_bytes(), Rows::default(), Values::default());
        let (mut at, mut line, mut has_label) = (0, 0, false);
        while at <= bytes.len() {
            match bytes.get(at) {
                Some(b' ' | b'\t' | b'\x0c') => at += 1,
                Some(b'#') => at += memchr2(b'\n', b'\r', &bytes[at..]).unwrap_or(bytes.len() - at),
                Some(b'\n' | b'\r') | None => {
                    if std::mem::take(&mut has_label) {
                        rows.entries.offsets.push(rows.entries.indices.len() as u64);
                    }
                    line += usize::from(at < bytes.len() && !bytes[at..].starts_with(b"\r\n"));
                    at += 1;
                }
                Some(_) => {
                    let (token, colon) = token(simd, bytes, at);
                    at = token.end;
                    let outcome = match std::mem::replace(&mut has_label, true) {
                        true => self.entry(text, token.clone(), colon, &mut rows, &mut values),
                        false => rows.start(line, &text[token.clone()]),
                    };
                    if outcome.is_err() || values.tokens.len() == BATCH {
                        values.parse(text, &mut rows.entries.values)?;
                    }
                    outcome.map_err(|expected| fault(text, token, expected))?;
                }
            }
        }
        values.parse(text, &mut rows.entries.values)?;
        Ok((rows, line))
    }

    /// Adds a `token` that follows the label of the last row.
    #[inline(always)]
    fn entry(
        &self,
        text: &str,
        token: Range<usize>,
        colon: usize,
        rows: &mut Rows,
        values: &mut Values,
    ) -> Result<(), Expected> {
        let (index, value) = (token.start..colon, colon + 1..token.end);
        if colon >= token.end {
            return Err(ENTRY);
        }
        let index = match decimal::whole(text.as_bytes(), index.clone()) {
            Some(index) => index.into(),
            None if &text[index.clone()] == "qid" => {
                let id = text[value].parse().map_err(|_| "a whole query id")?;
                let earlier = rows.queries.last_mut().and_then(|query| query.replace(id));
                return earlier.map_or(Ok(()), |_| Err("one query id"));
            }
            None => text[index].parse::<i64>().map_err(|_| ENTRY)?,
        };
        match index.wrapping_sub(self.first_index) as usize {
            column if column < self.columns => {
                rows.entries.indices.push(column as u32);
                rows.width = rows.width.max(column + 1);
                values.tokens.push((token.start, value));
            }
            ..MAX_COLUMNS => {
                rows.left_out += text[value].parse::<f64>().map(|_| 1).map_err(|_| ENTRY)?
            }
            _ if index == 0 => return Err("an index from 1"),
            _ => return Err("an index from 0 to 67108863"),
        }
        Ok(())
    }
}

/// Values that wait to be parsed together.
#[derive(Default)]
struct Values {
    /// Where each one's token starts, and its own bytes.
    tokens: Vec<(usize, Range<usize>)>,
    decimals: Decimals,
}

impl Values {
    #[inline(always)]
    fn parse(&mut self, text: &str, out: &mut Vec<f32>) -> Result<(), Fault> {
        let numbers = &mut [0.0; BATCH][..self.tokens.len()];
        let spans = self.tokens.iter().map(|(_, value)| value.clone());
        self.decimals.parse(text.as_bytes(), spans, b'.', numbers);
        for ((start, value), number) in self.tokens.drain(..).zip(&mut *numbers) {
            if number.is_nan() {
                let token = start..value.end;
                *number = text[value].parse().map_err(|_| fault(text, token, ENTRY))?;
            }
        }
        out.extend(numbers.iter().map(|&number| number as f32));
        Ok(())
    }
}

fn fault(text: &str, token: Range<usize>, expected: Expected) -> Fault {
    let line = count_lines(&text.as_bytes()[..token.start]);
    Fault::Line(line, format!(": expected {expected}, but found {}", excerpt(&text[token])))
}

/// The token that starts at `start`, and where its first colon is, or else some place past it.
#[inline(always)]
fn token<S: Simd>(simd: S, bytes: &[u8], start: usize) -> (Range<usize>, usize) {
    // The first byte is the token's whatever it is, so that a control character is refused.
    if let Some(window) = bytes[start..].first_chunk::<32>() {
        let window = u8x32::from_slice(simd, window);
        let ends = (window.simd_le(b' ').to_bitmask() | window.simd_eq(b'#').to_bitmask()) & !1;
        if ends != 0 {
            let colon = window.simd_eq(b':').to_bitmask().trailing_zeros() as usize;
            return (start..start + ends.trailing_zeros() as usize, start + colon);
        }
    }
    let rest = bytes[start + 1..].iter().take_while(|&&byte| byte > b' ' && byte != b'#');
    let token = start..start + 1 + rest.count();
    let colon = memchr(b':', &bytes[token.clone()]).unwrap_or(token.len());
    (token, start + colon)
}
