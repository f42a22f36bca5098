//! Taking each file to the reader of its format, and its rows to the caller.

use std::iter::zip;
use std::path::Path;

use tensorwood_base::{Cpu, Result, ensure};

use super::history::{History, Tally};
use super::places::Places;
use super::request::Plan;
use super::source::Source;
use super::text::Text;
use super::{Data, Request, csv, libsvm, parquet};
use crate::Column;

pub(super) struct Reader<'a> {
    pub request: &'a Request<'a>,
    pub cpu: Cpu,
    /// About how large a piece is, unless each file comes whole.
    pub piece_bytes: Option<usize>,
    pub history: History,
    pub visit: &'a mut dyn FnMut(Data) -> Result<()>,
}

impl Reader<'_> {
    pub fn read_file(&mut self, path: &Path) -> Result<()> {
        self.read(Source::at(path)?).map_err(|error| error.context(path.display()))
    }

    /// Visits at least one piece, unless it fails.
    pub fn read(&mut self, source: Source) -> Result<()> {
        let source = source.open()?;
        if parquet::recognises(&source.signature) {
            return parquet::read(source.into_stored()?, self);
        }
        ensure!(
            !source.signature.starts_with(b"PK\x03\x04"),
            "this is a workbook or a zip archive; save the table as CSV"
        );
        let mut text = Text::new(source, self.piece_bytes);
        let head = text.head()?;
        ensure!(!head.trim_start().is_empty(), "the file is empty");
        match libsvm::recognises(&head) {
            true => libsvm::read(text, self),
            false => csv::read(text, &head, self),
        }
    }

    /// Passes on a piece that has the `columns` of `plan`.
    pub fn take(
        &mut self,
        plan: &Plan,
        rows: usize,
        columns: Vec<(Column<'static>, Tally)>,
        places: Places,
    ) -> Result<()> {
        let note = |(wanted, (column, tally))| {
            self.history.note(wanted, &column, tally);
            column
        };
        let columns = zip(&plan.columns, columns).map(note).collect();
        (self.visit)(plan.finish(rows, columns, places)?)
    }
}
