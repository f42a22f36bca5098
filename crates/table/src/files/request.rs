//! Which of a file's columns to read, and as what.

use hashbrown::HashSet;
use tensorwood_base::warning::warn;
use tensorwood_base::{Error, Result, bail, ensure, error, suggestion};
use unicode_normalization::UnicodeNormalization;

use super::{Data, Places, excerpt};
use crate::names::{places, position_of};
use crate::{Categories, Column, Kind, Schema, Table};

/// What to read from a file. The default reads every column and infers its kind.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request<'a> {
    /// A trained model's schema. It decides each column's kind, and others are not parsed.
    pub schema: Option<&'a Schema>,
    /// The column of labels.
    pub label: Option<&'a str>,
    /// The column of weights.
    pub weights: Option<&'a str>,
    /// The column that names each row's query group.
    pub query: Option<&'a str>,
    /// The column of the labels' upper bounds. A missing one is infinite.
    pub upper_bounds: Option<&'a str>,
    /// Further columns of numbers that are not features, such as the costs that a loss takes.
    pub further: &'a [String],
    /// Columns of the schema that the file may lack. The table then lacks them too.
    pub optional: &'a [String],
    /// Columns to leave out.
    pub ignore: &'a [String],
    /// Columns, the label among them, that hold categories even if these look like numbers.
    pub categorical: &'a [String],
    /// More words that mean missing. In columns of text they replace the usual ones, such as `NA`.
    pub missing: &'a [String],
    /// The decimal mark of a CSV file, where its numbers leave that open.
    pub decimal: Option<DecimalMark>,
    /// Whether a line of nothing but delimiters is a row of missing values, or is skipped.
    pub keep_empty_rows: bool,
    /// Whether a LIBSVM file's first column has index 1 rather than 0.
    pub counts_from_one: bool,
}

/// What separates a number's whole part from its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    /// As in `1,234.5`.
    Point,
    /// As in `1.234,5`.
    Comma,
}

/// What a column must hold.
#[derive(Clone, Copy)]
pub(super) enum Expect<'a> {
    Anything,
    Numbers,
    /// With the ones that a model knows, if there is a model.
    Categories(Option<&'a Categories>),
}

pub(super) struct Wanted<'a> {
    /// Its place among the file's columns.
    pub field: usize,
    pub name: String,
    pub expect: Expect<'a>,
    /// Whether its cells decide its kind, rather than a model or the user.
    pub is_inferred: bool,
}

/// The columns to read: features, those of [`Request::extras`] that are asked for, and further ones.
pub(super) struct Plan<'a> {
    pub columns: Vec<Wanted<'a>>,
    has_names: bool,
    has_extras: [bool; 4],
    further: usize,
}

impl<'a> Request<'a> {
    /// The columns that say something about a row, but are not features.
    fn extras(&self) -> [Option<&'a str>; 4] {
        [self.label, self.weights, self.query, self.upper_bounds]
    }

    /// The columns that are asked for by name, besides features.
    pub(super) fn roles(&self) -> impl Iterator<Item = &'a str> {
        self.extras().into_iter().flatten().chain(self.further.iter().map(String::as_str))
    }

    /// The names that the file's header should hold.
    pub(super) fn names(&self) -> impl Iterator<Item = &'a str> {
        let features = self.schema.and_then(|schema| schema.names.as_deref()).unwrap_or_default();
        features.iter().map(String::as_str).chain(self.roles())
    }

    /// Chooses among a file's columns. One whose name is empty is never a feature.
    pub(super) fn plan(&self, header: &[String]) -> Result<Plan<'a>> {
        let exact = places(header.iter().map(String::as_str));
        // A name may differ in padding, letter case or underscores, if no other could be meant.
        let requested: HashSet<_> = self.names().collect();
        let spare = |name: &String| {
            if requested.contains(name.as_str()) { String::new() } else { loose(name) }
        };
        let similar = places(header.iter().map(spare));
        let rivals = places(requested.iter().map(|name| loose(name)));
        let matches = |name: &str| {
            let alike = || {
                Some(loose(name)).filter(|key| !key.is_empty() && rivals.get(key) != Some(&None))
            };
            exact.get(name).or_else(|| similar.get(&alike()?)).copied()
        };
        let find = |name: &str| matches(name).flatten().ok_or_else(|| not_found(name, header));
        // With a model, a column to ignore need not be there.
        let listed = |names: &[String]| -> Result<Vec<usize>> {
            let fields = names.iter().filter(|name| exact.get(name.as_str()) != Some(&None));
            fields
                .map(|name| find(name))
                .filter(|field| field.is_ok() || self.schema.is_none())
                .collect()
        };
        let (ignored, categorical) = (listed(self.ignore)?, listed(self.categorical)?);
        let wanted = |name: &str, expect| Ok(Wanted::new(find(name)?, name.into(), expect));
        let inferred = |name: &str| {
            let is_declared = categorical.contains(&find(name)?);
            wanted(name, if is_declared { Expect::Categories(None) } else { Expect::Anything })
        };
        let extras = [
            self.label.map(inferred),
            self.weights.map(|name| wanted(name, Expect::Numbers)),
            self.query.map(|name| wanted(name, Expect::Categories(None))),
            self.upper_bounds.map(|name| wanted(name, Expect::Numbers)),
        ];
        let further = self.further.iter().map(|name| wanted(name, Expect::Numbers));
        let extras: Vec<_> = extras.into_iter().flatten().chain(further).collect::<Result<_>>()?;
        let is_feature = |field: &usize| {
            let name = &header[*field];
            !(name.is_empty() || self.ignore.contains(name) || ignored.contains(field))
                && extras.iter().all(|extra| extra.field != *field)
        };
        let features = (0..header.len()).filter(is_feature);
        let mut columns: Vec<_> = match self.schema {
            Some(schema @ Schema { names: Some(names), .. }) => {
                let column =
                    |(column, name): (_, &String)| wanted(name, Expect::of(schema.kind(column)));
                let is_due = |(_, name): &(_, &String)| {
                    matches(name).is_some() || !self.optional.contains(name)
                };
                names.iter().enumerate().filter(is_due).map(column).collect::<Result<_>>()?
            }
            Some(schema) => {
                by_position(schema, features.map(|field| (field, header[field].clone())))?
            }
            None => features.map(|field| inferred(&header[field])).collect::<Result<_>>()?,
        };
        if self.schema.is_none() && header.first().is_some_and(String::is_empty) {
            warn("the first column has no name, so it is taken for row labels and left out");
        }
        columns.extend(extras);
        let has_extras = self.extras().map(|name| name.is_some());
        Ok(Plan { columns, has_names: true, has_extras, further: self.further.len() })
    }

    /// Reads all of a file's columns, which have no names.
    pub(super) fn plan_by_position(&self, width: usize) -> Result<Plan<'a>> {
        if let Some(name) = self.roles().next() {
            bail!(
                "there is no header in which to find `{name}`; add a first line that names the columns"
            );
        }
        let fields = (0..width).map(|field| (field, (field + 1).to_string()));
        let columns = match self.schema {
            Some(schema) => by_position(schema, fields)?,
            None => {
                fields.map(|(field, name)| Wanted::new(field, name, Expect::Anything)).collect()
            }
        };
        Ok(Plan { columns, has_names: false, has_extras: [false; 4], further: 0 })
    }
}

/// Showing the header reveals a file that was split at the wrong character, or is no table.
fn not_found(name: &str, header: &[String]) -> Error {
    const SHOWN: usize = 8;
    let error = position_of(name, header).expect_err("it is absent or repeated");
    if header.iter().any(|other| other == name)
        || !suggestion(name, header.iter().map(String::as_str)).is_empty()
    {
        return error;
    }
    let shown = Vec::from_iter(header.iter().take(SHOWN).map(|name| excerpt(name))).join(", ");
    error!("{error}; its header has {shown}{}", if header.len() > SHOWN { ", ..." } else { "" })
}

/// A name without the differences that saving and typing bring.
pub(super) fn loose(name: &str) -> String {
    if name.is_ascii() {
        return name.trim().to_ascii_lowercase().replace('_', " ");
    }
    name.trim().replace('_', " ").nfc().flat_map(char::to_lowercase).collect()
}

fn by_position(
    schema: &Schema,
    fields: impl Iterator<Item = (usize, String)>,
) -> Result<Vec<Wanted<'_>>> {
    let wanted =
        |(column, (field, name))| Wanted::new(field, name, Expect::of(schema.kind(column)));
    let columns: Vec<_> = fields.enumerate().map(wanted).collect();
    ensure!(
        columns.len() == schema.columns,
        "the model expects {} columns and the file has {}, with no names to match them by",
        schema.columns,
        columns.len()
    );
    Ok(columns)
}

impl<'a> Wanted<'a> {
    fn new(field: usize, name: String, expect: Expect<'a>) -> Self {
        Self { field, name, expect, is_inferred: matches!(expect, Expect::Anything) }
    }
}

impl<'a> Expect<'a> {
    fn of(kind: &'a Kind) -> Self {
        match kind {
            Kind::Named(categories) => Self::Categories(Some(categories)),
            Kind::Number | Kind::Codes { .. } => Self::Numbers,
        }
    }
}

impl Plan<'_> {
    /// Assembles the `columns` that were read.
    pub fn finish(
        &self,
        rows: usize,
        mut columns: Vec<Column<'static>>,
        places: Places,
    ) -> Result<Data> {
        // A column that is `needed` for something may have no gaps.
        let mut pop = |needed: Option<&str>| {
            let column = columns.pop().expect("each wanted column was read");
            let name = &self.columns[columns.len()].name;
            if let Some(fault) = column.fault() {
                return Err(fault.clone().context(format!("column `{name}`")));
            }
            let gap = match column.categories() {
                Some(_) => column.codes().position(|code| code.is_none()),
                None => column.to_f32().into_iter().position(f32::is_nan),
            };
            if let Some((row, what)) = gap.zip(needed) {
                bail!(
                    "{}, column `{name}`: the {what} is missing; fill it in or remove the row",
                    places.of(row)
                );
            }
            Ok((column, name))
        };
        let numbers = |(column, name): (Column, &String)| {
            ensure!(column.categories().is_none(), "column `{name}` must hold numbers");
            Ok(column.to_f32())
        };
        let open = |bound: f32| if bound.is_nan() { f32::INFINITY } else { bound };

        let further = (0..self.further).map(|_| numbers(pop(Some("value"))?));
        let mut further = further.collect::<Result<Vec<_>>>()?;
        further.reverse();
        let [has_label, has_weights, has_query, has_bounds] = self.has_extras;
        let bounds = has_bounds.then(|| numbers(pop(None)?)).transpose()?;
        let queries = has_query.then(|| pop(Some("query"))).transpose()?.map(|(column, _)| column);
        let weights = has_weights.then(|| numbers(pop(Some("weight"))?)).transpose()?;
        let label = has_label.then(|| pop(Some("label"))).transpose()?.map(|(column, _)| column);

        let names = self.columns[..columns.len()].iter().map(|wanted| wanted.name.clone());
        let names = self.has_names.then(|| names.collect());
        let mut table = Table::frame(rows, columns);
        table.set_names(names)?;
        Ok(Data {
            label,
            weights,
            query_names: queries.as_ref().and_then(Column::categories).cloned(),
            queries: queries
                .map(|column| column.codes().flatten().map(|code| code as u64).collect()),
            upper_bounds: bounds.map(|bounds| bounds.into_iter().map(open).collect()),
            further,
            ..Data::new(table, places)
        })
    }
}
