//! Making a [`Dataset`].

use std::sync::{Arc, Mutex};

use tensorwood_base::{Cpu, ErrorKind, Result, ensure, error};
use tensorwood_collective::Group;
use tensorwood_table::{Chunks, Outline, Reading, Schema, Table, Unseen};

use super::content::{Binned, Content, Values};
use super::info::{Info, starts_of, starts_of_queries};
use super::{Annotations, Cache, Dataset, Field, binning, shared};
use crate::bin::{Bins, CutSource, Paging, Parts, Store, Visit};
use crate::cuda::DeviceBins;
use crate::model::check_columns;
use crate::{DeviceTable, Params};

#[derive(Clone, Copy, Debug)]
pub(super) enum Rows<'t> {
    Host(&'t Table<'t>),
    Device(&'t DeviceTable<'t>),
    Chunks(&'t Chunks),
}

impl Rows<'_> {
    fn is_literal(self) -> bool {
        match self {
            Self::Host(table) => table.is_literal(),
            Self::Device(table) => table.is_literal(),
            Self::Chunks(chunks) => chunks.outline().is_literal(),
        }
    }

    fn is_sparse(self) -> bool {
        match self {
            Self::Host(table) => table.is_sparse(),
            Self::Device(_) => false,
            Self::Chunks(chunks) => chunks.outline().is_sparse(),
        }
    }

    fn shape(self) -> [usize; 2] {
        match self {
            Self::Host(table) => [table.rows(), table.columns()],
            Self::Device(table) => table.shape(),
            Self::Chunks(chunks) => [chunks.rows(), chunks.outline().columns()],
        }
    }

    fn outline(self, missing: f32) -> Result<Outline> {
        match self {
            Self::Host(table) => {
                table.warn_of_merged_values();
                Outline::of(table, missing)
            }
            Self::Device(table) => Rows::Host(&table.to_host()?).outline(missing),
            Self::Chunks(chunks) => Ok(chunks.outline().clone()),
        }
    }

    /// Visits them on the host, as `schema` reads them.
    fn for_each_view(self, schema: &Schema, reading: Reading, visit: Visit) -> Result<()> {
        match self {
            // A worker that has no rows may not know the columns.
            _ if self.shape() == [0, 0] && Group::current().has_joined() => Ok(()),
            Self::Host(table) => visit(0..table.rows(), &schema.view(table, reading)?),
            Self::Device(table) => {
                Rows::Host(&table.to_host()?).for_each_view(schema, reading, visit)
            }
            Self::Chunks(chunks) => binning::for_each_view(chunks, schema, reading, visit),
        }
    }

    /// Their bins on the host, which are in pages if the rows are on disk.
    fn bin(
        self,
        cpu: Cpu,
        group: &Group,
        (schema, reading): (&Schema, Reading),
        source: CutSource,
        page_bytes: usize,
    ) -> Result<Store> {
        let folder = match self {
            Self::Host(table) if !group.has_joined() || (group.is_alone() && table.rows() > 0) => {
                return Bins::new(cpu, &schema.view(table, reading)?, schema, source)
                    .map(Store::from);
            }
            Self::Chunks(chunks) => chunks.folder(),
            _ => None,
        };
        let for_each = &|visit: Visit| self.for_each_view(schema, reading, visit);
        let parts = Parts { rows: self.shape()[0], schema, is_sparse: self.is_sparse(), for_each };
        parts.bin(cpu, group, source, folder.map(|folder| Paging { folder, page_bytes }))
    }
}

#[derive(Debug)]
enum Groups {
    Sizes(Vec<u32>),
    Queries(Vec<u64>),
}

/// Collects the parts of a [`Dataset`]; see [`Dataset::builder`].
///
/// On a thread that is [in a job](Group::current), the rows are this worker's share of a table.
#[derive(Debug)]
#[must_use]
pub struct DatasetBuilder<'t> {
    table: Rows<'t>,
    info: Info,
    groups: Option<Groups>,
    types: Option<Vec<String>>,
    missing: f32,
    threads: usize,
    page_bytes: usize,
}

impl<'t> DatasetBuilder<'t> {
    pub(super) fn new(table: Rows<'t>) -> Self {
        Self {
            table,
            info: Info::default(),
            groups: None,
            types: None,
            missing: if let Rows::Chunks(chunks) = table { chunks.missing() } else { f32::NAN },
            threads: 0,
            page_bytes: Cache::PAGE_BYTES,
        }
    }

    pub(super) fn info(self, info: Info) -> Self {
        Self { info, ..self }
    }

    /// Takes the fields, the groups and the words for the columns' types. The table should have
    /// been [described](Annotations::describe) by them.
    pub fn annotated(mut self, annotations: Annotations) -> Self {
        let Annotations { fields, groups, qid, types, .. } = annotations;
        fields.into_iter().for_each(|(field, values)| self.info.set(field, Some(values)));
        let groups = qid.map(Groups::Queries).or(groups.map(Groups::Sizes)).or(self.groups);
        Self { groups, types: types.or(self.types), ..self }
    }

    /// Any field.
    pub fn field(mut self, field: Field, values: Vec<f32>) -> Self {
        self.info.set(field, Some(values));
        self
    }

    /// A label for each row. With several targets, all of the first come before the second's.
    pub fn labels(self, labels: Vec<f32>) -> Self {
        self.field(Field::Label, labels)
    }

    /// A weight for each row, or for each query group. Weight zero has no effect on the model.
    pub fn weights(self, weights: Vec<f32>) -> Self {
        self.field(Field::Weight, weights)
    }

    /// Margins that replace the model's intercept: one for each output, row after row.
    pub fn base_margin(self, base_margin: Vec<f32>) -> Self {
        self.field(Field::BaseMargin, base_margin)
    }

    /// Divides the rows into query groups of these sizes.
    pub fn groups(self, sizes: Vec<u32>) -> Self {
        Self { groups: Some(Groups::Sizes(sizes)), ..self }
    }

    /// A sorted query id for each row. Each run of equal ids is a group.
    pub fn qid(self, qid: Vec<u64>) -> Self {
        Self { groups: Some(Groups::Queries(qid)), ..self }
    }

    /// A number that means missing, as NaN always does. Chunks keep the one that they were made with.
    pub fn missing(self, missing: f32) -> Self {
        if let Rows::Chunks(_) = self.table { self } else { Self { missing, ..self } }
    }

    /// For rows on disk, a page takes whole chunks until it has this many bytes of bins.
    pub fn page_bytes(self, page_bytes: usize) -> Self {
        Self { page_bytes, ..self }
    }

    /// Threads to build with; 0, the default, leaves it to the `threads` knob.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// A dataset that keeps a copy of the table's values.
    ///
    /// # Errors
    ///
    /// If the parts differ in length, or a label, weight, margin or category code is invalid.
    pub fn build(self) -> Result<Dataset> {
        let schema = self.own_schema()?;
        let blanked = if self.table.is_literal() { self.missing } else { f32::NAN };
        self.finish(schema, |table, cpu, _, _| {
            Ok(Content::Values(match table {
                Rows::Host(table) => Values::on_host(table.to_compact(cpu, blanked)?),
                Rows::Device(table) => Values::on_device(table.to_blanked(blanked)?),
                Rows::Chunks(chunks) if chunks.folder().is_some() => {
                    Values::on_disk(chunks.clone())
                }
                Rows::Chunks(chunks) => Values::on_host(chunks.to_table()?),
            }))
        })
    }

    /// As [`build`](Self::build), where the table is already a `copy` that nobody else holds.
    pub(super) fn build_of_copy(self, copy: Table<'static>) -> Result<Dataset> {
        let schema = self.own_schema()?;
        self.finish(schema, |_, _, _, _| Ok(Content::Values(Values::on_host(copy))))
    }

    /// A dataset that keeps only bins, at most `max_bin` for each numeric column. It takes about
    /// a quarter of the memory, but serves only models whose thresholds are among its cuts.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build), or if `max_bin` is below 2. In a job, all the workers must call
    /// it, and get the columns and the cuts of all their rows.
    pub fn build_binned(mut self, max_bin: u32) -> Result<Dataset> {
        let (group, page_bytes) = (Group::current(), self.page_bytes);
        group.together(|| {
            ensure!(max_bin >= 2, "`max_bin` must be at least 2, not {max_bin}");
            let schema = if group.is_alone() {
                self.own_schema()?
            } else {
                let (outline, types) = (self.table.outline(self.missing)?, self.types.take());
                let schema;
                (schema, self.types) = shared::describe(&group, &outline, self.missing, types)?;
                schema
            };
            self.finish(schema, |table, cpu, schema, weights| {
                Ok(Content::Bins(match table {
                    Rows::Device(table) if group.is_alone() => Binned::on_device(
                        DeviceBins::new(cpu, table, schema, max_bin, weights)?,
                        max_bin,
                    ),
                    _ => {
                        let (read_as, source) =
                            ((schema, Reading::default()), CutSource::Values { max_bin, weights });
                        Binned::on_host(
                            table.bin(cpu, &group, read_as, source, page_bytes)?,
                            max_bin,
                        )
                    }
                }))
            })
        })
    }

    /// A dataset with the columns and bins of `reference`, to evaluate a model that trains on that.
    /// If the table has categories that `reference` lacks, it keeps its values instead.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build), or if the table does not have the columns of `reference`.
    pub fn build_binned_like(self, reference: &Dataset) -> Result<Dataset> {
        let Content::Bins(like) = &reference.content else {
            // Values have no cuts until training gives `max_bin`, and suit any.
            return self.build();
        };
        let missing = (!self.missing.is_nan()).then_some(self.missing);
        // Evaluation sets are scored on the host.
        let table = match self.table {
            Rows::Device(table) => Rows::Host(&table.to_host()?),
            table => table,
        };
        let (schema, reading) = (&reference.schema, Reading { missing, ..Reading::default() });
        let check = |reading| table.for_each_view(schema, reading, &mut |_, _| Ok(()));
        if check(Reading { unseen: Unseen::Error, ..reading }).is_err() {
            // Bins would lose the categories that `reference` lacks, whose fate is a model's choice.
            check(reading).map_err(|cause| match cause.kind() {
                ErrorKind::Interrupted | ErrorKind::Io(_) => cause,
                _ => error!("a matrix and its `ref` must have the same features. Here, {cause}"),
            })?;
            return self.build();
        }
        let (source, page_bytes) = (CutSource::Given(&like.cuts), self.page_bytes);
        self.finish(schema.clone(), |_, cpu, schema, _| {
            let store = table.bin(cpu, &Group::current(), (schema, reading), source, page_bytes)?;
            Ok(Content::Bins(Binned::on_host(store, like.max_bin)))
        })
    }

    /// What XGBoost's `QuantileDMatrix` holds: bins like those of `reference`, or else its own.
    ///
    /// # Errors
    ///
    /// As [`build_binned`](Self::build_binned) and [`build_binned_like`](Self::build_binned_like),
    /// or if `max_bin` is not that of `reference`.
    pub fn build_quantiles(
        self,
        max_bin: Option<u32>,
        reference: Option<&Dataset>,
    ) -> Result<Dataset> {
        let Some(reference) = reference else {
            return self.build_binned(max_bin.unwrap_or(Params::default().max_bin));
        };
        ensure!(
            max_bin.zip(reference.max_bin()).is_none_or(|(ours, theirs)| ours == theirs),
            "`max_bin` differs from that of `ref`, whose bins are used; leave it out"
        );
        self.build_binned_like(reference)
    }

    fn own_schema(&self) -> Result<Schema> {
        // Without rows, a table may be of any width, and each of its columns is looked at.
        if !self.table.is_sparse() {
            check_columns(self.table.shape()[1])?;
        }
        match self.table {
            Rows::Host(table) => {
                table.warn_of_merged_values();
                Schema::of(table, self.missing)
            }
            Rows::Device(table) => {
                table.warn_of_merged_values().and_then(|()| table.schema(self.missing))
            }
            Rows::Chunks(chunks) => Ok(chunks.schema()),
        }
    }

    fn finish(
        self,
        mut schema: Schema,
        content: impl FnOnce(Rows, Cpu, &Schema, Option<&[f32]>) -> Result<Content>,
    ) -> Result<Dataset> {
        let [rows, _] = self.table.shape();
        let mut info = self.info;
        for field in Field::ALL {
            info.get(field).map_or(Ok(()), |values| field.check([rows, schema.columns], values))?;
        }
        if let Some(groups) = self.groups {
            info.group_starts = Some(match groups {
                Groups::Sizes(sizes) => starts_of(sizes.into_iter().map(|size| size as usize))?,
                Groups::Queries(qid) => starts_of_queries(rows, &qid)?,
            });
            info.check_fit(rows)?;
        }
        info.settle(rows);
        let weights = info.row_weights.as_deref().map(Vec::as_slice);
        let content = content(self.table, Cpu::new(self.threads)?, &schema, weights)?;
        let is_sparse = self.table.is_sparse();
        let (is_literal, feature_types, identity) =
            (self.table.is_literal(), self.types.map(Arc::<[_]>::from), Arc::default());
        if is_literal {
            // The marker has done its work, and no model is to remember it.
            schema.missing = f32::NAN;
        }
        let count = feature_types.as_ref().map_or(schema.columns, |types| types.len());
        ensure!(
            count == schema.columns,
            "there are {count} feature types for {} columns",
            schema.columns
        );
        Ok(Dataset {
            rows,
            schema,
            content,
            info,
            feature_types,
            is_sparse,
            is_literal,
            threads: self.threads,
            page_bytes: self.page_bytes,
            stand_in: Mutex::default(),
            is_stand_in: false,
            identity,
        })
    }
}
