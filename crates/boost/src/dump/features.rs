//! The names and types by which columns are described.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use tensorwood_base::{Error, Result, ensure, error};

use crate::Model;

/// A column's type, as far as it changes how a split is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Indicator,
    Integer,
    Other,
}

impl Type {
    fn of(word: &str) -> Option<Self> {
        match word {
            "i" => Some(Self::Indicator),
            "int" => Some(Self::Integer),
            "q" | "float" | "c" => Some(Self::Other),
            _ => None,
        }
    }
}

/// Names and types for a model's columns, in place of its own. An empty map changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FeatureMap {
    names: Vec<String>,
    types: Vec<String>,
}

impl FeatureMap {
    /// A type is `i` (indicator), `int`, `q` or `float` (quantity), or `c` (categorical). With no
    /// `types`, the model's own stay.
    ///
    /// # Errors
    ///
    /// If a type is unknown, or there are types but not one for each name.
    pub fn new(names: Vec<String>, types: Vec<String>) -> Result<Self> {
        ensure!(
            types.is_empty() || types.len() == names.len(),
            "the feature map has {} names, but {} types",
            names.len(),
            types.len()
        );
        match types.iter().find(|word| Type::of(word).is_none()) {
            Some(word) => Err(error!("unknown feature type {word:?}; use i, int, q, float or c")),
            None => Ok(Self { names, types }),
        }
    }

    /// Reads a file that has a line `INDEX NAME TYPE` for each column, in order.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, or is not of that form. The message names the file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|cause| Error::io("read", path, &cause))?;
        Self::parse(text.trim_start_matches('\u{feff}'))
            .map_err(|error| error.context(path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let (mut names, mut types) = (Vec::new(), Vec::new());
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            let column = names.len();
            let (name, word) = (line.trim().split_once(char::is_whitespace))
                .filter(|(index, _)| index.parse() == Ok(column))
                .and_then(|(_, rest)| rest.trim_start().rsplit_once(char::is_whitespace))
                .ok_or_else(|| error!("line {number} should be `{column} NAME TYPE`"))?;
            names.push(name.trim_end().into());
            types.push(word.into());
        }
        Self::new(names, types)
    }
}

/// A model's columns as a [`FeatureMap`], or else the model, describes them.
#[derive(Clone, Copy)]
pub(crate) struct Features<'a> {
    names: &'a [String],
    types: &'a [String],
}

impl<'a> Features<'a> {
    pub fn new(model: &'a Model, map: Option<&'a FeatureMap>) -> Result<Self> {
        let Some(FeatureMap { names, types }) = map.filter(|map| !map.names.is_empty()) else {
            let names = model.schema.names.as_deref().unwrap_or_default();
            return Ok(Self { names, types: &model.feature_types });
        };
        ensure!(
            names.len() == model.schema.columns,
            "the model has {} columns, but the feature map names {}; give one name for each",
            model.schema.columns,
            names.len()
        );
        Ok(Self { names, types: if types.is_empty() { &model.feature_types } else { types } })
    }

    pub fn name(self, column: u32) -> Cow<'a, str> {
        self.names
            .get(column as usize)
            .map_or_else(|| ["f", itoa::Buffer::new().format(column)].concat().into(), Cow::from)
    }

    pub(super) fn type_of(self, column: u32) -> Type {
        self.types.get(column as usize).and_then(|word| Type::of(word)).unwrap_or(Type::Other)
    }
}
