//! Delimited text, as people and spreadsheets save it.

mod block;
mod cell;
mod date;
mod header;
mod kind;
mod layout;
mod sample;
mod scan;
mod slabs;
mod values;
mod words;

use std::iter::zip;
use std::mem;

use tensorwood_base::warning::warn;
use tensorwood_base::{Cpu, Result, ensure};

use self::block::{Block, Parser, Rows, Worker};
use self::layout::Layout;
pub use self::values::INEXACT;
use self::words::Texts;
use super::excerpt;
use super::history::Tally;
use super::places::{Lines, Places};
use super::reader::Reader;
use super::request::{Expect, Plan, Wanted};
use super::text::{BLOCK_BYTES, Cutting, Text};
use crate::Column;

/// A block of a wide table is larger, up to a limit, so that each column has enough of it.
const BLOCK_BYTES_PER_COLUMN: usize = 1 << 11;
const LARGEST_BLOCK: usize = 1 << 23;

/// Gives `reader` the rows of `text`, which starts with `head`, in at least one piece.
pub(super) fn read(mut text: Text, head: &str, reader: &mut Reader) -> Result<()> {
    let (request, cpu) = (reader.request, reader.cpu);
    let layout = Layout::of(cpu.level(), head, request)?;
    let mut plan = match &layout.header {
        Some(header) => request.plan(header)?,
        None => request.plan_by_position(layout.width.end)?,
    };
    if let Some(field) = layout.nameless_column().filter(|_| request.schema.is_none()) {
        warn(format!("column {} has no name in the header, so it is left out", field + 1));
    }
    text.skip(layout.start);
    let file = File { layout: &layout, cpu, keep_empty_rows: request.keep_empty_rows };
    loop {
        reader.history.apply(&mut plan)?;
        let (lines, columns) = file.read_piece(&mut text, &plan)?;
        let (rows, places) = (lines.rows(), Places::lines(lines));
        for (wanted, (column, _)) in zip(&plan.columns, &columns) {
            if let Some((row, why)) =
                request.schema.is_none().then(|| kind::suspect(column)).flatten()
            {
                warn(format!("{}, column {}: {why}", places.of(row), excerpt(&wanted.name)));
            }
        }
        reader.take(&plan, rows, columns, places)?;
        if text.is_finished() {
            return Ok(());
        }
    }
}

#[derive(Clone, Copy)]
struct File<'a> {
    layout: &'a Layout<'a>,
    cpu: Cpu,
    keep_empty_rows: bool,
}

/// What one reading of a piece gives.
struct Pass {
    lines: Lines,
    /// With the number of each one's first line.
    blocks: Vec<(usize, Rows)>,
    /// `None` for a column that was read as values, and holds something else.
    columns: Vec<Option<(Column<'static>, Tally)>>,
}

/// One column's share of the blocks of a piece.
enum Share {
    Values(usize),
    Text(usize, Vec<(usize, Vec<i32>)>),
}

impl File<'_> {
    fn read_piece(
        self,
        text: &mut Text,
        plan: &Plan,
    ) -> Result<(Lines, Vec<(Column<'static>, Tally)>)> {
        let is_text = |wanted: &Wanted| match wanted.expect {
            Expect::Categories(_) => true,
            Expect::Numbers => false,
            Expect::Anything => self.layout.starts_with_words(wanted.field),
        };
        let guesses = Vec::from_iter(plan.columns.iter().map(|wanted| (wanted, is_text(wanted))));
        let Pass { lines, blocks, mut columns } = self.pass(text, &guesses, None)?;
        self.warn_of_gaps(&blocks, lines.rows());

        // A column whose first word comes late is read again, as text.
        let late = Vec::from_iter((0..columns.len()).filter(|&at| columns[at].is_none()));
        if !late.is_empty() {
            let wanted = Vec::from_iter(late.iter().map(|&at| (&plan.columns[at], true)));
            let again = self.pass(&mut text.again()?, &wanted, Some(&lines))?;
            zip(late, again.columns).for_each(|(at, column)| columns[at] = column);
        }
        Ok((lines, columns.into_iter().flatten().collect()))
    }

    /// Reads each of the `wanted` columns as text if it is flagged so, and otherwise as values. The
    /// rows' lines are `known` if the piece has been read before.
    fn pass(
        self,
        text: &mut Text,
        wanted: &[(&Wanted, bool)],
        known: Option<&Lines>,
    ) -> Result<Pass> {
        let Self { layout, cpu, keep_empty_rows } = self;
        let fields = |as_text| {
            let chosen = wanted.iter().filter(|&&(_, is_text)| is_text == as_text);
            chosen.map(|(wanted, _)| wanted.field).collect()
        };
        let (level, value_fields, text_fields) = (cpu.level(), fields(false), fields(true));
        let parser = Parser { layout, level, keep_empty_rows, value_fields, text_fields };
        let cutting = Cutting {
            block_bytes: (wanted.len() * BLOCK_BYTES_PER_COLUMN).clamp(BLOCK_BYTES, LARGEST_BLOCK),
            last_break: &|bytes| scan::last_break(level, bytes, layout.delimiter),
            may_repeat: !parser.value_fields.is_empty(),
        };
        let mut workers = Vec::from_iter((0..cpu.threads()).map(Worker::new));
        let mut blocks =
            text.parse(cpu, cutting, &mut workers, |worker, text| parser.parse(worker, text))?;

        let mut lines = Lines::default();
        blocks.iter().for_each(|(first_line, block)| lines.append(&block.rows.lines, *first_line));
        let known = known.unwrap_or(&lines);
        ensure!(known.rows() == lines.rows(), "the file changed while it was being read");
        let places = Places::lines(known.clone());

        let slabs = Vec::from_iter(workers.iter_mut().map(|worker| worker.slabs.share()));
        let shares = shares(wanted, &mut blocks);
        let join = |(&(wanted, _), share): (&(&Wanted, bool), Share)| match share {
            Share::Values(at) => {
                let parts = blocks.iter().map(|(_, block)| {
                    let (slabs, rows) = (&slabs[block.worker], block.rows.lines.rows());
                    (block.values.column(slabs, rows, at), &block.seen[at])
                });
                values::join(&Vec::from_iter(parts))
            }
            Share::Text(at, codes) => {
                let texts = Texts::join(workers.iter().map(|worker| worker.words.get(at)), codes)?;
                kind::settle(texts, wanted, &layout.spelling(wanted.field), &places).map(Some)
            }
        };
        let columns = cpu.for_work(lines.rows() * wanted.len()).map(zip(wanted, shares), join)?;
        let columns = columns.into_iter().collect::<Result<_>>()?;
        let blocks =
            blocks.into_iter().map(|(first_line, block)| (first_line, block.rows)).collect();
        Ok(Pass { lines, blocks, columns })
    }

    /// Where each row gets a result, the user must know which lines counted as rows.
    fn warn_of_gaps(self, blocks: &[(usize, Rows)], mut rows_left: usize) {
        if let Some(line) = blocks.iter().find_map(|(first, rows)| Some(first + rows.first_empty?))
        {
            warn(format!("line {line}: a row of empty cells counts as a row of missing values"));
        }
        // Some programs write a missing value in a table of one column as a blank line.
        if !self.keep_empty_rows || self.layout.width.end > 1 {
            return;
        }
        for (first, rows) in blocks {
            if let Some((line, _)) = rows.first_blank.filter(|&(_, before)| before < rows_left) {
                return warn(format!(
                    "line {} is blank, so it is skipped; write `NA` if it is a row with a missing value",
                    first + line
                ));
            }
            rows_left -= rows.lines.rows();
        }
    }
}

fn shares(wanted: &[(&Wanted, bool)], blocks: &mut [(usize, Block)]) -> Vec<Share> {
    let mut counts = [0, 0];
    let share = |&(_, is_text): &(_, bool)| {
        let count = &mut counts[usize::from(is_text)];
        let at = mem::replace(count, *count + 1);
        let codes = |(_, block): &mut (_, Block)| (block.worker, mem::take(&mut block.codes[at]));
        if is_text {
            Share::Text(at, blocks.iter_mut().map(codes).collect())
        } else {
            Share::Values(at)
        }
    };
    wanted.iter().map(share).collect()
}
