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
mod libsvm;
mod parquet;
mod request;
mod stream;
mod uri;

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;
use tensorwood_base::{Cpu, Error, Result, bail, ensure, error};

pub use self::request::{DecimalMark, Request};
pub use self::stream::{for_each_piece, list, read_chunks};
pub use self::uri::read_uri;
use crate::{Categories, Chunks, Column, Table};

/// Text that one thread parses at a time.
const CHUNK_BYTES: usize = 1 << 21;

const GZIP: &[u8] = b"\x1f\x8b";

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
    /// What the numbers of a requested column of queries stand for.
    query_names: Option<Arc<Categories>>,
    /// What the cells of each column of delimited text looked like, by name.
    tallies: Vec<(String, csv::Tally)>,
}

/// Reads the file at `path`, or the [files](list) of that folder. Their contents, not their names,
/// decide the format.
///
/// # Errors
///
/// If the file cannot be read, is malformed or ambiguous, or lacks a requested column.
pub fn read(path: &Path, request: &Request, cpu: Cpu) -> Result<Data> {
    if path.is_dir() {
        let Data { table, label, weights, queries, upper_bounds, query_names, tallies } =
            read_chunks(path, request, cpu, Chunks::new(None, f32::NAN)?)?;
        return Ok(Data {
            table: table.to_table()?,
            label,
            weights,
            queries,
            upper_bounds,
            query_names,
            tallies,
        });
    }
    let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
    parse(bytes, request, cpu).map_err(|error| error.context(path.display()))
}

/// As [`read`], from a file's contents.
///
/// # Errors
///
/// If they are malformed or ambiguous, or lack a requested column.
pub fn parse(mut bytes: Vec<u8>, request: &Request, cpu: Cpu) -> Result<Data> {
    if bytes.starts_with(GZIP) {
        let mut unpacked = Vec::new();
        let outcome = MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unpacked);
        outcome.map_err(|cause| error!("the gzip data is damaged: {cause}"))?;
        bytes = unpacked;
    }
    if is_parquet(&bytes) {
        return parquet::read(bytes, request, cpu);
    }
    ensure!(
        !bytes.starts_with(b"PK\x03\x04"),
        "this is a workbook or a zip archive; save the table as CSV"
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    check_text(&text, malformed, 0)?;
    ensure!(!text.trim_start().is_empty(), "the file is empty");
    if libsvm::recognises(&text) {
        libsvm::read(&text, request, cpu)
    } else {
        csv::read(&text, request, cpu)
    }
}

fn is_parquet(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PAR1") && bytes.iter().take(256).any(|&byte| byte == 0 || byte == 0x15)
}

/// Checks text that decoding may have found `malformed`.
fn check_text(text: &str, malformed: bool, lines_before: usize) -> Result<()> {
    if let Some(offset) = malformed.then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten() {
        bail!(
            "line {} is not UTF-8 text; save the table as CSV in UTF-8",
            lines_before + line_at(text, offset)
        );
    }
    if let Some(offset) = memchr::memchr(0, text.as_bytes()) {
        bail!(
            "line {} has a NUL byte; save the table as CSV in UTF-8",
            lines_before + line_at(text, offset)
        );
    }
    Ok(())
}

/// The line, counted from 1, that holds byte `offset`.
fn line_at(text: &str, offset: usize) -> usize {
    let bytes = text.as_bytes();
    let ends_line = |&at: &usize| bytes[at] == b'\n' || bytes.get(at + 1) != Some(&b'\n');
    1 + memchr::memchr2_iter(b'\n', b'\r', &bytes[..offset]).filter(ends_line).count()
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
