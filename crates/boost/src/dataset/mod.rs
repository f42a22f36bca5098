//! A table with its labels, weights and other fields.

mod annotations;
mod batches;
mod binning;
mod builder;
mod content;
mod cuts;
mod export;
mod fields;
mod info;
mod shared;

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

pub use annotations::Annotations;
pub(crate) use annotations::categorical;
pub use batches::{Batches, Cache};
pub use builder::DatasetBuilder;
pub(crate) use content::Binned;
use content::Content;
pub use info::Field;
use info::Info;
pub(crate) use info::check_base_margin;
pub(crate) use shared::{Whole, check_same};
use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_collective::Group;
use tensorwood_table::{Chunks, Kind, Reading, Schema, Table, View};

use crate::bin::{Bins, Cuts, Store};
use crate::{Condition, DeviceTable, Model, Tree, columns};

/// Bins are decoded for prediction about this many at a time.
const DECODED_TOGETHER: usize = 1 << 22;

/// Rows to train on, evaluate or predict. It borrows nothing: like XGBoost's `DMatrix` it owns its
/// values, or like `QuantileDMatrix` only their bins.
///
/// ```
/// use tensorwood_boost::Dataset;
/// use tensorwood_table::Table;
///
/// let table = Table::from_rows(&[1.0, 10.0, 2.0, f32::NAN, 3.0, 30.0], 2)?;
/// let data = Dataset::builder(&table).labels(vec![0.0, 1.0, 1.0]).build_binned(256)?;
/// assert_eq!((data.rows(), data.columns()), (3, 2));
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
#[derive(Debug)]
pub struct Dataset {
    rows: usize,
    schema: Schema,
    content: Content,
    info: Info,
    feature_types: Option<Arc<[String]>>,
    /// Whether its table was sparse, and whether [literal](Table::literal).
    is_sparse: bool,
    is_literal: bool,
    /// What it was built with, and makes its slices with.
    threads: usize,
    /// If it is on disk, about how many bytes of bins a page has.
    page_bytes: usize,
    /// If it has no rows, what last took its place among workers.
    stand_in: Mutex<Option<Arc<Dataset>>>,
    is_stand_in: bool,
    /// Replaced by every change, so that nothing cached for the old contents is found again.
    identity: Arc<()>,
}

/// Stands for a dataset as it was at one time, without keeping it alive.
#[derive(Clone, Debug)]
pub(crate) struct Identity(Weak<()>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Identity {
    pub fn is(&self, data: &Dataset) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&data.identity)
    }

    pub fn is_gone(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Dataset {
    /// Starts a dataset of the rows of `table`.
    pub fn builder<'t>(table: &'t Table<'t>) -> DatasetBuilder<'t> {
        DatasetBuilder::new(builder::Rows::Host(table))
    }

    /// Starts a dataset of rows that are on a GPU. They stay there, and are copied to the host, once,
    /// only if the CPU is asked to read them.
    pub fn builder_on_device<'t>(table: &'t DeviceTable<'t>) -> DatasetBuilder<'t> {
        DatasetBuilder::new(builder::Rows::Device(table))
    }

    /// Starts a dataset of rows that are in chunks. If those are on disk, so will the dataset be.
    pub fn builder_of_chunks(chunks: &Chunks) -> DatasetBuilder<'_> {
        DatasetBuilder::new(builder::Rows::Chunks(chunks))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.schema.columns
    }

    /// The names and kinds of the columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The limit that it was binned with; none if it holds values.
    pub fn max_bin(&self) -> Option<u32> {
        match &self.content {
            Content::Values(_) => None,
            Content::Bins(binned) => Some(binned.max_bin),
        }
    }

    /// Replaces the names of the columns.
    ///
    /// # Errors
    ///
    /// If there is not one for each column, or two are the same.
    pub fn set_names(&mut self, names: Option<Vec<String>>) -> Result<()> {
        rename(&mut self.schema, names)?;
        if let Content::Values(values) = &mut self.content {
            *values = values.described(self.schema.names.as_deref(), None)?;
        }
        self.forget_bins();
        Ok(())
    }

    /// XGBoost's word for each column's type (`int`, `float`, `i`, `q`, `c`), if it was given any.
    pub fn feature_types(&self) -> Option<&[String]> {
        self.feature_types.as_deref()
    }

    /// Replaces those words. The plain columns marked `c` hold category codes.
    ///
    /// # Errors
    ///
    /// If a word is unknown, or as [`set_categorical`](Self::set_categorical).
    pub fn set_feature_types(&mut self, types: Option<Vec<String>>) -> Result<()> {
        let flags = types.as_deref().map_or(Ok(vec![false; self.columns()]), categorical)?;
        let is_kept = |(column, &flag): (usize, &bool)| match self.schema.kind(column) {
            Kind::Named(_) => true,
            kind => kind.is_categorical() == flag,
        };
        if flags.len() != self.columns() || !flags.iter().enumerate().all(is_kept) {
            self.set_categorical(flags)?;
        }
        self.feature_types = types.map(Arc::from);
        Ok(())
    }

    /// Says which plain columns hold category codes.
    ///
    /// # Errors
    ///
    /// If there is not one flag for each column, a flagged column holds something else, or the
    /// change comes too late because the dataset is binned.
    pub fn set_categorical(&mut self, categorical: Vec<bool>) -> Result<()> {
        let Content::Values(values) = &mut self.content else {
            let kinds = (0..self.columns()).map(|column| self.schema.kind(column));
            ensure!(
                kinds.map(Kind::is_categorical).eq(categorical),
                "a binned matrix cannot change which columns are categorical; say so when it is made"
            );
            return Ok(());
        };
        let flagged = values.described(self.schema.names.as_deref(), Some(categorical))?;
        self.schema = flagged.schema(self.schema.missing)?;
        *values = flagged;
        self.forget_bins();
        Ok(())
    }

    fn forget_bins(&mut self) {
        self.identity = Arc::default();
        if let Content::Values(values) = &mut self.content {
            values.last_binned = Mutex::default();
        }
    }

    /// Its values. A binned dataset gives each bin's lowest, which fall in the same bins again.
    ///
    /// # Errors
    ///
    /// If a binned sparse dataset is too large to be a table.
    pub fn to_table(&self) -> Result<Table<'static>> {
        match &self.content {
            Content::Values(values) => values.host().cloned(),
            Content::Bins(binned) => {
                let mut pages = Vec::new();
                binned.host()?.for_each_page(|_, bins| {
                    self.decode(bins, &(0..bins.rows)).map(|page| pages.push(page))
                })?;
                Table::concat(pages)
            }
        }
    }

    fn decode(&self, bins: &Bins, rows: &Range<usize>) -> Result<Table<'static>> {
        let table = bins.decode(&self.schema, self.is_literal && !self.is_sparse, rows)?;
        Ok(if self.is_literal { table.literal() } else { table })
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.is_literal
    }

    /// A dataset of the given rows, in the given order. Neighbours that shared a query group
    /// still do, and keep its weight.
    ///
    /// # Errors
    ///
    /// If a row does not exist, or none of them has weight.
    pub fn take_rows(&self, rows: &[usize]) -> Result<Self> {
        let table = self.to_table()?.take_rows(Cpu::new(self.threads)?, rows)?;
        let info = self.info.take_rows(self.rows, rows)?;
        let builder = Self::builder(&table).missing(self.schema.missing).threads(self.threads);
        let taken = match self.content {
            Content::Values(_) => builder.info(info).build_of_copy(table.clone())?,
            Content::Bins(_) => builder.info(info).build_binned_like(self)?,
        };
        Ok(Self { feature_types: self.feature_types.clone(), ..taken })
    }

    /// As [`take_rows`](Self::take_rows), but like XGBoost's `slice` it must be told that query
    /// groups may be cut.
    ///
    /// # Errors
    ///
    /// As `take_rows`, or if there are groups and they are not allowed.
    pub fn slice(&self, rows: &[usize], allow_groups: bool) -> Result<Self> {
        ensure!(
            allow_groups || self.group_starts().is_none(),
            "slice does not support group structure unless `allow_groups` is set"
        );
        self.take_rows(rows)
    }

    /// Its values, if they are on a GPU.
    pub(crate) fn on_device(&self) -> Option<&DeviceTable<'static>> {
        match &self.content {
            Content::Values(values) => values.device.as_ref(),
            Content::Bins(_) => None,
        }
    }

    /// Its cuts, if it holds only bins.
    pub(crate) fn cuts(&self) -> Option<&Arc<[Cuts]>> {
        match &self.content {
            Content::Values(_) => None,
            Content::Bins(binned) => Some(&binned.cuts),
        }
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.identity))
    }

    /// How `model` reads this dataset's table. The dataset's own marker outranks the model's.
    pub(crate) fn reading(&self, model: &Model) -> Reading {
        let missing = (!self.schema.missing.is_nan()).then_some(self.schema.missing);
        Reading { missing, unseen: model.params.unseen_category, match_names: true }
    }

    /// A copy of its columns, as `model` reads them.
    pub(crate) fn read_columns(&self, cpu: Cpu, model: &Model) -> Result<Vec<columns::Values>> {
        columns::read_all(cpu, &model.schema.view(&self.to_table()?, self.reading(model))?)
    }

    /// Visits its rows as `schema` reads them, in one or more runs.
    pub(crate) fn for_each_view(
        &self,
        schema: &Schema,
        reading: Reading,
        mut visit: impl FnMut(Range<usize>, &View) -> Result<()>,
    ) -> Result<()> {
        // A worker that has no rows may not know the columns.
        if (self.rows, self.columns()) == (0, 0) && Group::current().has_joined() {
            return Ok(());
        }
        let store: &Store = match &self.content {
            Content::Values(values) => match &values.chunks {
                Some(chunks) => return binning::for_each_view(chunks, schema, reading, &mut visit),
                None => return visit(0..self.rows, &schema.view(values.host()?, reading)?),
            },
            Content::Bins(binned) => binned.host()?,
        };
        store.for_each_page(|first, bins| {
            let step = (DECODED_TOGETHER / bins.stored_per_row()).max(1);
            (0..bins.rows.max(1)).step_by(step).try_for_each(|start| {
                let rows = start..bins.rows.min(start + step);
                let table = self.decode(bins, &rows)?;
                visit(first + rows.start..first + rows.end, &schema.view(&table, reading)?)
            })
        })
    }

    /// Checks that binning has not lost which side of a split in `trees` a row is on.
    pub(crate) fn check_resolves(
        &self,
        schema: &Schema,
        reading: Reading,
        trees: &[Tree],
    ) -> Result<()> {
        let Content::Bins(binned) = &self.content else { return Ok(()) };
        let names = schema.names.as_ref().zip(self.schema.names.as_ref());
        let names = names.filter(|(theirs, ours)| reading.match_names && theirs != ours);
        for split in trees.iter().flat_map(Tree::splits) {
            let feature = split.feature as usize;
            let column = names.map_or(Some(feature), |(theirs, ours)| {
                ours.iter().position(|name| *name == theirs[feature])
            });
            if let (Condition::Below(threshold), Some(column)) = (&split.condition, column) {
                ensure!(
                    column >= self.columns()
                        || binned.shapes[column].resolves(&binned.cuts[column], *threshold),
                    "the model splits column {column} at {threshold}, which is inside one of this \
                     matrix's bins; use a `DMatrix`, or bin it like the training matrix with `ref`"
                );
            }
        }
        Ok(())
    }
}

/// Gives the columns of `schema` new names.
pub(crate) fn rename(schema: &mut Schema, names: Option<Vec<String>>) -> Result<()> {
    if let Some(names) = &names {
        ensure!(
            names.len() == schema.columns,
            "there are {} names for {} columns",
            names.len(),
            schema.columns
        );
        let mut seen = std::collections::HashSet::new();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            bail!("more than one column is called `{name}`; give each its own name");
        }
    }
    schema.names = names.map(Arc::from);
    Ok(())
}
