//! LIBSVM files: `label[:weight] [qid:query] index:value ...`.

use std::ops::Range;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure, error};

use super::{CHUNK_BYTES, Data, Request, excerpt, line_at};
use crate::{Column, Table};

/// One mistyped index must not make a table too wide to hold a model of.
const MAX_COLUMNS: i32 = 1 << 26;

/// Whether the first lines have `index:value` entries, and nothing that a CSV file would.
pub(super) fn recognises(text: &str) -> bool {
    let is_entry = |token: &str| {
        token.split_once(':').is_some_and(|(index, value)| {
            (index == "qid" || index.parse::<i64>().is_ok()) && value.parse::<f64>().is_ok()
        })
    };
    let lines = text.lines().map(tokens).filter(|tokens| tokens.clone().next().is_some());
    let mut lines = lines
        .take(100)
        .skip_while(|tokens| tokens.clone().all(|token| token.parse::<f64>().is_ok()));
    lines.next().is_some_and(|mut tokens| {
        let numeric =
            |first: &str| first.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c));
        tokens.clone().next().is_some_and(numeric) && tokens.any(is_entry)
    })
}

fn tokens(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split('#').next().unwrap_or_default().split_ascii_whitespace()
}

#[derive(Default)]
struct Rows {
    labels: Vec<f64>,
    /// NaN for a row that has none.
    weights: Vec<f32>,
    queries: Vec<u64>,
    lengths: Vec<u64>,
    indices: Vec<i32>,
    values: Vec<f32>,
    /// Entries that were left out for lying beyond the last column.
    extra: usize,
}

impl Rows {
    /// Adds `line`, or returns the token at fault and what it should have been.
    fn push<'t>(
        &mut self,
        line: &'t str,
        first_index: i32,
        columns: usize,
    ) -> Result<(), (&'t str, &'static str)> {
        let mut tokens = tokens(line);
        let Some(first) = tokens.next() else { return Ok(()) };
        let finite = |text: &str| text.parse::<f64>().ok().filter(|value| value.is_finite());
        let (label, weight) = match first.split_once(':') {
            Some((label, weight)) => (finite(label), finite(weight)),
            None => (finite(first), Some(f64::NAN)),
        };
        let (label, weight) = label.zip(weight).ok_or((first, "a numeric label"))?;
        let start = self.indices.len();
        for token in tokens {
            if let Some(query) = token.strip_prefix("qid:") {
                self.queries.push(query.parse().map_err(|_| (token, "a whole query id"))?);
                continue;
            }
            let entry = token.split_once(':').and_then(|(index, value)| {
                index.parse::<i32>().ok().zip(value.parse::<f64>().ok())
            });
            let (index, value) = entry.ok_or((token, "`index:value`"))?;
            if index == 0 && first_index == 1 {
                return Err((token, "an index from 1"));
            }
            let index = index.saturating_sub(first_index);
            if !(0..MAX_COLUMNS).contains(&index) {
                return Err((token, "an index from 0 to 67108863"));
            }
            if index as usize >= columns {
                self.extra += 1;
                continue;
            }
            self.indices.push(index);
            self.values.push(value as f32);
        }
        self.labels.push(label);
        self.weights.push(weight as f32);
        self.lengths.push((self.indices.len() - start) as u64);
        Ok(())
    }
}

pub(super) fn read(text: &str, request: &Request, cpu: Cpu) -> Result<Data> {
    ensure!(
        request.weights.or(request.query).or(request.upper_bounds).is_none()
            && (request.schema.is_some()
                || request.ignore.is_empty() && request.categorical.is_empty()),
        "a LIBSVM file has no named columns to choose, ignore or treat as categories"
    );
    let columns = request.schema.map_or(usize::MAX, |schema| schema.columns);
    let parse = |span: Range<usize>| {
        let mut rows = Rows::default();
        text[span]
            .split(['\n', '\r'])
            .try_for_each(|line| rows.push(line, request.counts_from_one.into(), columns))
            .map(|()| rows)
    };
    let parts: Result<Vec<_>, _> = cpu.map(chunks(text), parse)?.into_iter().collect();
    let parts = parts.map_err(|(token, expected)| {
        let line = line_at(text, token.as_ptr().addr() - text.as_ptr().addr());
        error!("line {line}: expected {expected}, but found {}", excerpt(token))
    })?;
    let mut all = Rows::default();
    let mut offsets = vec![0];
    for part in parts {
        all.labels.extend(part.labels);
        all.weights.extend(part.weights);
        all.queries.extend(part.queries);
        all.indices.extend(part.indices);
        all.values.extend(part.values);
        all.extra += part.extra;
        part.lengths.iter().for_each(|length| offsets.push(offsets[offsets.len() - 1] + length));
    }
    let weighted = all.weights.iter().filter(|weight| !weight.is_nan()).count();
    ensure!(
        weighted == 0 || weighted == all.labels.len(),
        "only {weighted} of {} lines start with `label:weight`; every line must start with its \
         label, and all or none with a weight",
        all.labels.len()
    );
    ensure!(
        all.queries.is_empty() || all.queries.len() == all.labels.len(),
        "there are {} query ids on {} lines; give every line one `qid:`, or none",
        all.queries.len(),
        all.labels.len()
    );
    if all.extra > 0 {
        warn(format!(
            "the model has {columns} columns, so entries with a higher index are ignored ({} in all)",
            all.extra
        ));
    }
    let shape = [all.labels.len(), all.indices.iter().max().map_or(0, |&last| last as usize + 1)];
    let table = Table::from_csr(shape, offsets, all.indices, all.values)?;
    Ok(Data {
        query_names: None,
        tallies: Vec::new(),
        table,
        label: Some(Column::new(all.labels)),
        weights: (weighted > 0).then_some(all.weights),
        queries: (!all.queries.is_empty()).then_some(all.queries),
        upper_bounds: None,
    })
}

/// Pieces that end where lines do.
fn chunks(text: &str) -> impl Iterator<Item = Range<usize>> {
    let end_from = |start: usize| {
        let least = text.len().min(start + CHUNK_BYTES);
        memchr::memchr(b'\n', &text.as_bytes()[least..]).map_or(text.len(), |at| least + at + 1)
    };
    std::iter::successors(Some(0..end_from(0)), move |last| {
        (last.end < text.len()).then(|| last.end..end_from(last.end))
    })
}
