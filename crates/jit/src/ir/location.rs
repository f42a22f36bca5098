//! Places in source code.

use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;

/// A stretch of one line of source. It keeps the line, so that a saved program can show it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file's name.
    pub file: Arc<str>,
    /// The line's number, from 1.
    pub line: u32,
    /// The line.
    pub text: Arc<str>,
    /// The characters of `text` that are meant.
    pub columns: Range<u32>,
}

/// Three lines, as in a Python traceback.
impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.text.trim();
        let indent = self.text.chars().take_while(|letter| letter.is_whitespace()).count();
        let [start, end] = [self.columns.start, self.columns.end]
            .map(|column| (column as usize).saturating_sub(indent).min(text.chars().count()));
        write!(f, "  File \"{}\", line {}\n    {text}", self.file, self.line)?;
        if start < end {
            write!(f, "\n    {}{}", " ".repeat(start), "^".repeat(end - start))?;
        }
        Ok(())
    }
}
