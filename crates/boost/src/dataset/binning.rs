//! The bins in which a model sees a dataset's rows.

use std::path::Path;
use std::sync::Arc;

use tensorwood_base::{Cpu, Result, ensure, lock};
use tensorwood_collective::Group;
use tensorwood_table::{Chunks, Reading, Schema};

use super::{Binned, Content, Dataset};
use crate::Model;
use crate::bin::{Bins, CutSource, Cuts, Paging, Parts, Store, Visit};
use crate::cuda::DeviceBins;

impl Dataset {
    /// The folder on whose disk its rows are; none if they are in memory.
    pub fn folder(&self) -> Option<&Path> {
        match &self.content {
            Content::Values(values) => values.chunks.as_ref()?.folder(),
            Content::Bins(binned) => binned.folder(),
        }
    }

    /// The bins that `model` trains on.
    pub(crate) fn training_bins(
        &self,
        cpu: Cpu,
        group: &Group,
        model: &Model,
    ) -> Result<Arc<Binned>> {
        let (schema, max_bin) = (&model.schema, model.params.max_bin);
        let bin = || self.bins_weighted_by(cpu, group, model, self.weights());
        match &self.content {
            Content::Bins(binned) => {
                ensure!(
                    binned.max_bin == max_bin,
                    "the data was binned with `max_bin` {}, but the parameter is {max_bin}; they must be consistent, so give both the same",
                    binned.max_bin
                );
                if self.schema == *schema { Ok(binned.clone()) } else { bin() }
            }
            // Those that depend on other workers' rows are not kept.
            Content::Values(_) if !group.is_alone() => bin(),
            Content::Values(values) => {
                let bin_values = || match values.device.as_ref().filter(|_| self.schema == *schema)
                {
                    Some(table) => Ok(Binned::on_device(
                        DeviceBins::new(cpu, table, schema, max_bin, self.weights())?,
                        max_bin,
                    )),
                    None => bin(),
                };
                let lock = || lock(&values.last_binned);
                let last = lock()
                    .take()
                    .filter(|(read_as, binned)| read_as == schema && binned.max_bin == max_bin);
                let binned = last.map_or_else(bin_values, |(_, binned)| Ok(binned))?;
                *lock() = Some((schema.clone(), binned.clone()));
                Ok(binned)
            }
        }
    }

    /// Its rows in new bins for `model`, each with about the same share of all the workers' `weights`.
    pub(crate) fn bins_weighted_by(
        &self,
        cpu: Cpu,
        group: &Group,
        model: &Model,
        weights: Option<&[f32]>,
    ) -> Result<Arc<Binned>> {
        let max_bin = model.params.max_bin;
        Ok(Binned::on_host(
            self.bin(cpu, group, model, CutSource::Values { max_bin, weights })?,
            max_bin,
        ))
    }

    /// Its rows in the bins of `cuts`; none if it was binned some other way, or is sparse and
    /// would have to be filled with zeros.
    pub(crate) fn bins_like(
        &self,
        cpu: Cpu,
        model: &Model,
        cuts: &Arc<[Cuts]>,
    ) -> Result<Option<Store>> {
        match &self.content {
            Content::Bins(binned) => {
                let is_alike = self.schema == model.schema && binned.cuts == *cuts;
                is_alike.then(|| binned.host().cloned()).transpose()
            }
            Content::Values(_) if self.rows == 0 => Ok(None),
            Content::Values(_)
                if self.is_sparse && !model.schema.keeps_sparse(self.reading(model)) =>
            {
                Ok(None)
            }
            Content::Values(_) => {
                self.bin(cpu, Group::alone(), model, CutSource::Given(cuts)).map(Some)
            }
        }
    }

    fn bin(&self, cpu: Cpu, group: &Group, model: &Model, source: CutSource) -> Result<Store> {
        let (schema, reading) = (&model.schema, self.reading(model));
        let paging = self.folder().map(|folder| Paging { folder, page_bytes: self.page_bytes });
        if group.is_alone() && paging.is_none() {
            return Ok(
                Bins::new(cpu, &schema.view(&self.to_table()?, reading)?, schema, source)?.into()
            );
        }
        let for_each = &|visit: Visit| self.for_each_view(schema, reading, visit);
        Parts { rows: self.rows, schema, is_sparse: self.is_sparse, for_each }
            .bin(cpu, group, source, paging)
    }
}

/// Visits each of `chunks` as `schema` reads it.
pub(super) fn for_each_view(
    chunks: &Chunks,
    schema: &Schema,
    reading: Reading,
    visit: Visit,
) -> Result<()> {
    chunks
        .for_each(|first, table| visit(first..first + table.rows(), &schema.view(table, reading)?))
}
