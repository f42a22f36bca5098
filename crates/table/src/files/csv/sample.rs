//! A file's first lines, from which its layout is guessed.

use std::borrow::Cow;
use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, ensure};

use super::cell::{Cell, Spelling};
use super::scan::Cells;
use crate::files::text::Fault;

/// The most lines that are looked at.
pub const SAMPLE_LINES: usize = 200;

const MOST_COLUMNS: usize = 1 << 20;

pub struct Line<'a> {
    /// Counted from 1.
    pub number: usize,
    pub cells: Vec<Cow<'a, str>>,
    /// With its line break.
    pub span: Range<usize>,
    pub quotes: Result<(), Fault>,
}

impl Line<'_> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Its cells, but for the empty ones at its end.
    pub fn filled_width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn has_word(&self, spelling: &Spelling) -> bool {
        self.cells.iter().any(|cell| spelling.cell(cell) == Cell::Word)
    }
}

/// The first lines that are not blank.
pub fn first_lines(level: Level, head: &str, delimiter: u8) -> Result<Vec<Line<'_>>> {
    let (mut cells, mut lines, mut total) = (Cells::default(), Vec::new(), 0);
    cells.find(level, head, delimiter)?;
    for record in cells.records(head) {
        let number = record.lines_before + 1;
        ensure!(
            record.cells.len() <= MOST_COLUMNS,
            "line {number} has more than {MOST_COLUMNS} cells; save a table so wide as LIBSVM"
        );
        let Range { start, end } = record.span();
        let next = end + if head[end..].starts_with("\r\n") { 2 } else { 1 };
        let (span, quotes) = (start..next.min(head.len()), record.check_quotes());
        let line = Line { number, cells: record.iter().collect(), span, quotes };
        total += line.cells.len();
        lines.extend((line.filled() > 0).then_some(line));
        if lines.len() == SAMPLE_LINES || total > 4 * MOST_COLUMNS {
            break;
        }
    }
    Ok(lines)
}

/// The commonest number of cells, the largest among equals, and how many lines have it.
pub fn usual_width(lines: &[Line]) -> (usize, usize) {
    let mut widths: Vec<_> = lines.iter().map(|line| line.cells.len()).collect();
    widths.sort_unstable();
    widths
        .chunk_by(PartialEq::eq)
        .max_by_key(|run| run.len())
        .map_or((0, 0), |run| (run[0], run.len()))
}
