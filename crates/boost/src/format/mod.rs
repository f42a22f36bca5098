//! Model files: XGBoost's layout, in JSON or UBJSON.
//!
//! The two encodings convert between bytes and a [`Value`]. The other modules map
//! that to and from a [`Model`], whichever encoding it has.

mod categories;
pub(crate) mod config;
mod dataset;
pub(crate) mod extras;
mod json;
mod layout;
mod objective;
mod trees;
mod ubjson;
mod value;

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufWriter, Write};
use std::iter::once;
use std::path::Path;
use std::sync::OnceLock;

use tensorwood_base::{Cpu, Error, Result, bail, file, memory};

use self::value::{Field, Value};
use crate::tree::in_tree;
use crate::{Model, Tree};

/// The XGBoost whose files and interfaces these are.
pub const XGBOOST_VERSION: [usize; 3] = [3, 4, 1];

/// About what a tree's keys and sizes take, in either format.
const BYTES_A_TREE: usize = 750;
/// The bytes of small pieces that go to a file in one call.
const WRITTEN_TOGETHER: usize = 1 << 18;

/// How a model file is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Text.
    Json,
    /// Universal Binary JSON, which is smaller and faster.
    Ubjson,
}

impl Format {
    /// JSON if the name ends in `.json`, and otherwise UBJSON.
    pub fn of_path(path: impl AsRef<Path>) -> Self {
        let extension = path.as_ref().extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("json") { Self::Json } else { Self::Ubjson }
    }

    /// The format that a file's contents begin in, if either.
    pub fn of_contents(bytes: &[u8]) -> Option<Self> {
        match without_mark(bytes).trim_ascii_start() {
            [b'{', b'L' | b'l' | b'I' | b'i' | b'U' | b'#', ..] => Some(Self::Ubjson),
            // The old binary format may begin with any four bytes, but zeros follow them.
            [b'{', ..] if !bytes.iter().take(64).any(|&byte| byte == 0) => Some(Self::Json),
            _ => None,
        }
    }
}

impl std::fmt::Display for Format {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Json { "JSON" } else { "UBJSON" })
    }
}

/// Some editors begin text with a byte order mark.
fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

impl Model {
    /// The contents of a model file, which XGBoost reads too.
    ///
    /// # Errors
    ///
    /// If the model is not [valid](Self::validate), or the call is interrupted.
    pub fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        self.validate()?;
        Ok(self.to_pieces(format)?.concat())
    }

    /// Those contents in pieces. The trees' splits must be valid, as a learner's always are.
    pub(crate) fn to_pieces(&self, format: Format) -> Result<Vec<Vec<u8>>> {
        self.validate_all_but_trees()?;
        let (write, bytes_a_node, bytes_a_code): (fn(&Value<'_>, &mut Vec<u8>), _, _) = match format
        {
            Format::Json => (json::write, 64, 7),
            Format::Ubjson => (ubjson::write, 34, 4),
        };
        let (mut head, place) = (Vec::new(), OnceLock::new());
        write(&layout::write(self, Value::Gap(self.trees.len(), &place)), &mut head);
        let tail = head.split_off(place.into_inner().unwrap_or(0));

        let size = |tree: &Tree| {
            let codes = if self.schema.kinds.is_empty() { 0 } else { tree.listed_codes() };
            BYTES_A_TREE + tree.nodes.len() * bytes_a_node + codes * bytes_a_code
        };
        let sizes = Vec::from_iter(self.trees.iter().map(size));
        let total: usize = sizes.iter().sum();
        memory::check(total, 1, "the model's file")?;
        let cpu = Cpu::new(self.params.nthread)?.for_work(total / 2);
        let trees = cpu.map(self.trees.iter().enumerate(), |(id, tree)| {
            tree.validate_leaves().map_err(in_tree(id))?;
            let mut bytes = Vec::with_capacity(sizes[id]);
            bytes.extend((id > 0 && format == Format::Json).then_some(b','));
            write(&trees::write(tree, id, self.schema.columns), &mut bytes);
            Ok(bytes)
        })?;
        once(Ok(head)).chain(trees).chain([Ok(tail)]).collect()
    }

    /// Reads a model file's contents, in either format, from tensorwood or XGBoost.
    ///
    /// # Errors
    ///
    /// If they are not a [valid](Self::validate) model.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { omits_extras: false, ..Self::from_bytes_as_given(bytes)? })
    }

    /// As [`from_bytes`](Self::from_bytes), but a model without extras goes on omitting them.
    pub(crate) fn from_bytes_as_given(bytes: &[u8]) -> Result<Self> {
        let bytes = without_mark(bytes);
        let document = match (Format::of_contents(bytes), bytes.trim_ascii_start()) {
            (Some(Format::Ubjson), _) => ubjson::read(bytes)?,
            (Some(Format::Json), _) => json::read(bytes)?,
            (_, []) => bail!("the model is empty"),
            (_, [0x80, 2..=5, ..]) => bail!(
                "this is a Python pickle, not a model file; unpickle it, then call `save_model`"
            ),
            _ => bail!(
                "this is not a JSON or UBJSON model; if it is in XGBoost's old binary format, load \
                 it in XGBoost 3.0 or earlier and save it under a name that ends in `.json`"
            ),
        };
        // Reading takes about a nanosecond for every four bytes.
        layout::read(Field::root(&document), Cpu::new(0)?.for_work(bytes.len() / 4))
    }

    /// Writes a model file in the format that [its name](Format::of_path) implies.
    ///
    /// # Errors
    ///
    /// If the model is not [valid](Self::validate), or writing fails. A file that was there is then
    /// untouched.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.validate()?;
        self.write_file(path.as_ref())
    }

    /// As [`to_pieces`](Self::to_pieces), to a file.
    pub(crate) fn write_file(&self, path: &Path) -> Result<()> {
        let pieces = self.to_pieces(Format::of_path(path))?;
        file::replace(path, |file| {
            let mut file = BufWriter::with_capacity(WRITTEN_TOGETHER, file);
            pieces.iter().try_for_each(|piece| file.write_all(piece))?;
            file.flush()
        })
    }

    /// Reads a model file, whatever its name.
    ///
    /// # Errors
    ///
    /// If reading fails, or as [`from_bytes`](Self::from_bytes). The message names the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
        Self::from_bytes(&bytes).map_err(|error| error.context(path.display()))
    }
}

/// Reads a JSON object that holds only objects, which hold only text.
pub(crate) fn read_sections(json: &str) -> Result<BTreeMap<String, BTreeMap<String, String>>> {
    fn map<T>(object: Field, read: fn(Field) -> Result<T>) -> Result<BTreeMap<String, T>> {
        object.entries()?.map(|(key, value)| Ok((key.into(), read(value)?))).collect()
    }
    map(Field::root(&json::read(json.as_bytes())?), |section| map(section, |text| text.parse()))
}
