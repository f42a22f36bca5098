//! Telling titles, the header and rows apart among a file's first lines.

use std::borrow::Cow;

use hashbrown::HashSet;

use super::cell::{Cell, Spelling};
use super::sample::{Line, usual_width};
use crate::files::Request;
use crate::files::request::loose;

/// The names that a header should hold.
pub struct Known {
    names: HashSet<String>,
    /// Most cells are numbers, which their first character tells from most names.
    initials: HashSet<Option<char>>,
}

impl Known {
    pub fn of(request: &Request) -> Self {
        let names: HashSet<_> = request.names().map(loose).collect();
        Self { initials: names.iter().map(|name| name.chars().next()).collect(), names }
    }

    fn find(&self, cell: &str) -> Option<&String> {
        match cell.chars().next() {
            _ if self.names.is_empty() => None,
            first @ Some('0'..='9' | '-') if !self.initials.contains(&first) => None,
            _ => self.names.get(&loose(cell)),
        }
    }

    /// How many different ones `line` has.
    pub fn count_in(&self, line: &Line) -> usize {
        line.cells.iter().filter_map(|cell| self.find(cell)).collect::<HashSet<_>>().len()
    }

    /// Whether a name in `line` recurs in its column of some other line, as a category would.
    fn recurs(&self, line: &Line, lines: &[Line]) -> bool {
        let mut named = line.cells.iter().enumerate().filter(|(_, cell)| self.find(cell).is_some());
        let others = Vec::from_iter(lines.iter().filter(|other| other.cells != line.cells));
        named.any(|(at, cell)| others.iter().any(|other| other.cells.get(at) == Some(cell)))
    }
}

/// The first line that spans the table.
#[derive(Clone, Copy)]
pub enum Top {
    Header(usize),
    /// The header that pandas gives to columns without names, which could also be a row.
    Numbering(usize),
    Row(usize),
}

impl Top {
    /// That of these `lines`, of which there is at least one.
    pub fn of(lines: &[Line], known: &Known, request: &Request) -> Self {
        let spelling = Spelling::unknown(request);
        let is_word = |cell: &Cow<str>| spelling.cell(cell) == Cell::Word;
        let is_number = |cell: &Cow<str>| {
            matches!(spelling.cell(cell), Cell::Number(_) | Cell::AmbiguousNumber)
        };
        // Rows may end in a delimiter that the header lacks.
        let (usual, _) = usual_width(lines);
        let rows = lines.iter().filter(|line| line.cells.len() == usual);
        let width = rows.map(Line::filled_width).max().unwrap_or(0);
        let fullest = lines.iter().map(Line::filled).max().unwrap_or(0);
        // A title or a note fills far fewer cells than the table below it.
        let in_table = |line: &Line| line.filled() * 2 > fullest || !line.has_word(&spelling);
        let spans = |line: &Line| line.cells.len() >= width && in_table(line);
        let precedes_header = |at: usize| match &lines[at..] {
            [line, next, row, ..] => {
                line.filled_width() < next.filled_width()
                    && next.cells.iter().all(|cell| cell.is_empty() || is_word(cell))
                    && row.cells.iter().any(is_number)
            }
            _ => false,
        };
        let first = (0..lines.len()).find(|&at| spans(&lines[at]) && !precedes_header(at));

        let counts = lines.iter().map(|line| known.count_in(line)).enumerate().rev();
        let named = counts.filter(|&(at, count)| {
            let line = &lines[at];
            count > 0 && in_table(line) && (Some(at) <= first || !known.recurs(line, lines))
        });
        if let Some((at, _)) = named.max_by_key(|&(at, count)| (count, spans(&lines[at]))) {
            return Self::Header(at);
        }
        let at = first.unwrap_or(0);
        let unnamed = request.schema.filter(|schema| schema.names.is_none());
        match &lines[at] {
            line if unnamed.is_some_and(|schema| counts_to(line, schema.columns)) => {
                Self::Numbering(at)
            }
            line if unnamed.is_some() && line.cells.iter().any(is_number) => Self::Row(at),
            line if line.has_word(&spelling) => Self::Header(at),
            _ => Self::Row(at),
        }
    }
}

/// Whether `line` numbers at least so many `columns` from 0, after any place for row labels.
fn counts_to(line: &Line, columns: usize) -> bool {
    let numbers = &line.cells[usize::from(line.cells[0].is_empty())..line.filled_width()];
    line.cells.len() > 1
        && numbers.len() >= columns
        && numbers.iter().zip(0..).all(|(cell, number)| **cell == number.to_string())
}
