//! Making a [`Dataset`], and checking what comes with its table.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_table::{Reading, Schema, Table, Unseen};

use super::Dataset;
use super::content::{Binned, Content, Values};
use crate::DeviceTable;
use crate::bin::{Bins, CutSource};
use crate::cuda::DeviceBins;

#[derive(Clone, Copy, Debug)]
pub(super) enum Rows<'t> {
    Host(&'t Table<'t>),
    Device(&'t DeviceTable<'t>),
}

/// Collects the parts of a [`Dataset`]; see [`Dataset::builder`].
#[derive(Debug)]
#[must_use]
pub struct DatasetBuilder<'t> {
    table: Rows<'t>,
    labels: Option<Vec<f32>>,
    weights: Option<Vec<f32>>,
    base_margin: Option<Vec<f32>>,
    missing: f32,
    threads: usize,
}

impl<'t> DatasetBuilder<'t> {
    pub(super) fn new(table: Rows<'t>) -> Self {
        Self {
            table,
            labels: None,
            weights: None,
            base_margin: None,
            missing: f32::NAN,
            threads: 0,
        }
    }

    /// A label for each row. With several targets, all of the first come before the second's.
    pub fn labels(self, labels: Vec<f32>) -> Self {
        Self { labels: Some(labels), ..self }
    }

    /// A weight for each row. A row of weight zero has no effect on the model.
    pub fn weights(self, weights: Vec<f32>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Margins that replace the model's intercept: one for each output, row after row.
    pub fn base_margin(self, base_margin: Vec<f32>) -> Self {
        Self { base_margin: Some(base_margin), ..self }
    }

    /// A number that means missing, as NaN always does.
    pub fn missing(self, missing: f32) -> Self {
        Self { missing, ..self }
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
        self.finish(schema, |table, cpu, _, _| {
            Ok(Content::Values(match table {
                Rows::Host(table) => Values::on_host(table.clone().into_owned(cpu)?),
                Rows::Device(table) => Values::on_device(table.to_owned()?),
            }))
        })
    }

    /// A dataset that keeps only bins, at most `max_bin` for each numeric column. It takes about
    /// a quarter of the memory, but serves only models whose thresholds are among its cuts.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build), or if `max_bin` is below 2.
    pub fn build_binned(self, max_bin: u32) -> Result<Dataset> {
        ensure!(max_bin >= 2, "`max_bin` must be at least 2, not {max_bin}");
        let schema = self.own_schema()?;
        self.finish(schema, |table, cpu, schema, weights| {
            Ok(Content::Bins(match table {
                Rows::Host(table) => {
                    let view = schema.view(table, Reading::default())?;
                    Binned::on_host(
                        Bins::new(cpu, &view, schema, CutSource::Values { max_bin, weights })?,
                        max_bin,
                    )
                }
                Rows::Device(table) => Binned::on_device(
                    DeviceBins::new(cpu, table, schema, max_bin, weights)?,
                    max_bin,
                ),
            }))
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
            Rows::Host(table) => table,
            Rows::Device(table) => &table.to_host()?,
        };
        let (schema, reading) = (&reference.schema, Reading { missing, ..Reading::default() });
        let Ok(view) = schema.view(table, Reading { unseen: Unseen::Error, ..reading }) else {
            // Bins would lose the categories that `reference` lacks, whose fate is a model's choice.
            schema.view(table, reading)?;
            return self.build();
        };
        self.finish(schema.clone(), |_, cpu, schema, _| {
            let bins = Bins::new(cpu, &view, schema, CutSource::Given(&like.cuts))?;
            Ok(Content::Bins(Binned::on_host(bins, like.max_bin)))
        })
    }

    fn own_schema(&self) -> Result<Schema> {
        match self.table {
            Rows::Host(table) => {
                table.warn_of_merged_values();
                Schema::of(table, self.missing)
            }
            Rows::Device(table) => {
                table.warn_of_merged_values().and_then(|()| table.schema(self.missing))
            }
        }
    }

    fn finish(
        self,
        schema: Schema,
        content: impl FnOnce(Rows, Cpu, &Schema, Option<&[f32]>) -> Result<Content>,
    ) -> Result<Dataset> {
        let rows = match self.table {
            Rows::Host(table) => table.rows(),
            Rows::Device(table) => table.shape()[0],
        };
        check_labels(rows, self.labels.as_deref())?;
        check_weights(rows, self.weights.as_deref())?;
        check_base_margin(rows, self.base_margin.as_deref())?;
        let content =
            content(self.table, Cpu::new(self.threads)?, &schema, self.weights.as_deref())?;
        let Self { labels, weights, base_margin, .. } = self;
        let (weights, identity) = (weights.map(Arc::new), Arc::default());
        Ok(Dataset { rows, schema, content, labels, weights, base_margin, identity })
    }
}

fn fills_rows(rows: usize, values: &[f32]) -> bool {
    values.len().is_multiple_of(rows) && values.len() >= rows
}

pub(super) fn check_labels(rows: usize, labels: Option<&[f32]>) -> Result<()> {
    let Some(labels) = labels else { return Ok(()) };
    ensure!(fills_rows(rows, labels), "there are {} labels for {rows} rows", labels.len());
    if let Some(at) = labels.iter().position(|label| !label.is_finite()) {
        bail!(
            "the label of row {} is {}; labels must be finite, so drop or fix that row",
            at % rows,
            labels[at]
        );
    }
    Ok(())
}

pub(super) fn check_weights(rows: usize, weights: Option<&[f32]>) -> Result<()> {
    let Some(weights) = weights else { return Ok(()) };
    ensure!(weights.len() == rows, "there are {} weights for {rows} rows", weights.len());
    if let Some(row) = weights.iter().position(|weight| !(0.0..f32::INFINITY).contains(weight)) {
        bail!(
            "the weight of row {row} is {}; weights must be finite and not negative",
            weights[row]
        );
    }
    ensure!(
        rows == 0 || weights.iter().any(|&weight| weight > 0.0),
        "every weight is zero; at least one row needs a positive weight"
    );
    Ok(())
}

pub(crate) fn check_base_margin(rows: usize, margins: Option<&[f32]>) -> Result<()> {
    let Some(margins) = margins else { return Ok(()) };
    ensure!(fills_rows(rows, margins), "there are {} base margins for {rows} rows", margins.len());
    if let Some(at) = margins.iter().position(|margin| !margin.is_finite()) {
        bail!(
            "the base margin of row {} is {}; it must be finite",
            at / (margins.len() / rows),
            margins[at]
        );
    }
    Ok(())
}
