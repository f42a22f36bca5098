//! Reading tables from CSV, TSV, Parquet and LIBSVM files.
//!
//! ```
//! use tensorwood_base::Cpu;
//! use tensorwood_table::files::{self, Request};
//!
//! let text = b"island;bill;species\nDream;39,1;Adelie\nBiscoe;NA;Gentoo\n";
//! let request = Request { label: Some("species"), ..Request::default() };
//! let data = files::parse(text.to_vec(), &request, Cpu::new(0)?)?;
//! assert_eq!(data.table.names().unwrap(), ["island", "bill"]);
//! assert_eq!(data.label.unwrap().categories().unwrap().len(), 2);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod csv;
mod decimal;
mod folder;
mod history;
mod libsvm;
mod parquet;
mod places;
mod reader;
mod request;
mod source;
mod stream;
mod text;
mod uri;

use std::path::Path;
use std::sync::Arc;

use tensorwood_base::{Cpu, Result};

pub use self::csv::INEXACT;
pub use self::folder::list;
use self::history::History;
pub use self::places::Places;
use self::reader::Reader;
pub use self::request::{DecimalMark, Request};
use self::source::{Source, Stored};
pub use self::stream::{for_each_piece, read_chunks};
pub use self::uri::read_uri;
use crate::{Categories, Chunks, Column, Table};

/// What a file holds.
#[derive(Debug)]
pub struct Data<T = Table<'static>> {
    /// The columns to learn or predict from.
    pub table: T,
    /// The requested label column, or a LIBSVM file's labels. None of its values is missing.
    pub label: Option<Column<'static>>,
    /// The requested weights, or a LIBSVM file's. None is missing.
    pub weights: Option<Vec<f32>>,
    /// A LIBSVM file's query ids, or a number for each value of the requested column.
    pub queries: Option<Vec<u64>>,
    /// The requested upper bounds.
    pub upper_bounds: Option<Vec<f32>>,
    /// The requested further columns. None of their values is missing.
    pub further: Vec<Vec<f32>>,
    /// Where each row was.
    pub places: Places,
    /// What the numbers of a requested column of queries stand for.
    query_names: Option<Arc<Categories>>,
}

impl<T> Data<T> {
    fn new(table: T, places: Places) -> Self {
        let (label, weights, queries, upper_bounds, further, query_names) = Default::default();
        Self { table, label, weights, queries, upper_bounds, further, places, query_names }
    }
}

/// Reads the file at `path`, or the [files](list) of that folder. Their contents, not their names,
/// decide the format.
///
/// # Errors
///
/// If the file cannot be read, is malformed or ambiguous, or lacks a requested column.
pub fn read(path: &Path, request: &Request, cpu: Cpu) -> Result<Data> {
    if !path.is_dir() {
        return whole(request, cpu, |reader| reader.read_file(path));
    }
    let Data { table, label, weights, queries, upper_bounds, further, places, .. } =
        read_chunks(path, request, cpu, Chunks::new(None, f32::NAN)?)?;
    Ok(Data {
        label,
        weights,
        queries,
        upper_bounds,
        further,
        ..Data::new(table.to_table()?, places)
    })
}

/// As [`read`], from a file's contents.
///
/// # Errors
///
/// If they are malformed or ambiguous, or lack a requested column.
pub fn parse(bytes: Vec<u8>, request: &Request, cpu: Cpu) -> Result<Data> {
    whole(request, cpu, |reader| reader.read(Source::Stored(Stored::Memory(bytes.into()))))
}

/// The one piece that `read` gives.
fn whole(
    request: &Request,
    cpu: Cpu,
    read: impl FnOnce(&mut Reader) -> Result<()>,
) -> Result<Data> {
    let mut whole = None;
    let visit = &mut |data| {
        whole = Some(data);
        Ok(())
    };
    read(&mut Reader { request, cpu, piece_bytes: None, history: History::default(), visit })?;
    Ok(whole.expect("a file has a piece"))
}

/// A cell as a message shows it: short, and with no control character to reach a terminal.
fn excerpt(text: &str) -> String {
    const SHOWN: usize = 40;
    let mut shown = String::new();
    for character in text.chars().take(SHOWN) {
        if character.is_control() {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    format!("`{shown}{}`", if text.chars().nth(SHOWN).is_some() { "..." } else { "" })
}
