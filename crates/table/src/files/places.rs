//! Where in its file each row is, so that a message can send the user there.

/// The line of each row, in little room where rows follow each other.
#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    /// The row and the line at which each run of adjacent ones starts.
    runs: Vec<(usize, usize)>,
    rows: usize,
}

impl Lines {
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, line: usize) {
        if self.runs.last().is_none_or(|&(row, first)| first + (self.rows - row) != line) {
            self.runs.push((self.rows, line));
        }
        self.rows += 1;
    }

    /// Adds `later` rows, whose lines count from `first_line`.
    pub fn append(&mut self, later: &Self, first_line: usize) {
        self.runs.extend(later.runs.iter().map(|(row, line)| (self.rows + row, first_line + line)));
        self.rows += later.rows;
    }

    fn of(&self, row: usize) -> usize {
        let (first_row, line) = self.runs[self.runs.partition_point(|run| run.0 <= row) - 1];
        line + (row - first_row)
    }
}

/// Where the rows of a table were in its file.
#[derive(Clone, Debug)]
pub struct Places(Form);

#[derive(Clone, Debug)]
enum Form {
    Lines(Lines),
    RowsFrom(usize),
}

impl Places {
    pub(super) fn lines(lines: Lines) -> Self {
        Self(Form::Lines(lines))
    }

    /// For rows that have no lines, and come after `first` others.
    pub(super) fn rows_from(first: usize) -> Self {
        Self(Form::RowsFrom(first))
    }

    /// As in `line 7`, counted from 1, or for what is not one file of text `row 5`, counted from 0.
    ///
    /// # Panics
    ///
    /// It may, if there is no such row.
    pub fn of(&self, row: usize) -> String {
        match &self.0 {
            Form::Lines(lines) => format!("line {}", lines.of(row)),
            Form::RowsFrom(first) => format!("row {}", first + row),
        }
    }
}
