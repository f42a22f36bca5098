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
    /// A header that has some of the names that are wanted.
    Named(usize),
    /// A line of words, which is taken for the header.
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
        let has_only_words =
            |line: &Line| line.cells.iter().all(|cell| cell.is_empty() || is_word(cell));
        let heads_numbers = |at: usize| {
            lines[at].cells.iter().enumerate().any(|(field, cell)| {
                let mut below = lines[at + 1..].iter().take(3).filter_map(|it| it.cells.get(field));
                is_word(cell) && below.clone().any(is_number) && !below.any(is_word)
            })
        };
        let precedes_header = |at: usize| {
            lines.get(at + 1).is_some_and(|next| {
                lines[at].filled_width() < next.filled_width()
                    && has_only_words(next)
                    && heads_numbers(at + 1)
            })
        };
        let mut at =
            (0..lines.len()).find(|&at| spans(&lines[at]) && !precedes_header(at)).unwrap_or(0);
        // A header may be short, beside row labels or notes. A title is a lone cell at the left.
        if let [.., above, line] = &lines[..=at]
            && line.cells.iter().any(is_number)
            && has_only_words(above)
            && (above.filled_width() > 1 || known.count_in(above) > 0)
        {
            at -= 1;
        }

        let counts = lines.iter().map(|line| known.count_in(line)).enumerate().rev();
        let named = counts.filter(|&(other, count)| {
            let is_row =
                || other > at && !heads_numbers(other) && known.recurs(&lines[other], lines);
            count > 0 && (other == at || in_table(&lines[other]) && !is_row())
        });
        let best = named.max_by_key(|&(other, count)| (count, other == at || spans(&lines[other])));
        if let Some((best, _)) = best {
            return Self::Named(best);
        }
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
