//! A file's rows with their labels as numbers.

use std::path::Path;

use tensorwood::boost::{Classes, Dataset, DatasetBuilder, Params, Targets};
use tensorwood::table::files::{self, Data, Request};
use tensorwood::table::{Column, Table};
use tensorwood::{Cpu, Result};

use crate::{labels, refusal};

pub struct Labelled {
    pub table: Table<'static>,
    pub labels: Vec<f32>,
    pub weights: Option<Vec<f32>>,
}

impl Labelled {
    pub fn new(data: Data, classes: Option<&Classes>) -> Result<Self> {
        let labels = labels::encode(Self::label_of(&data)?, classes)?;
        Ok(Self { table: data.table, labels, weights: data.weights })
    }

    /// Reads rows for a model whose `classes` are already known.
    pub fn read(
        path: &Path,
        request: Request,
        classes: Option<&Classes>,
        cpu: Cpu,
    ) -> Result<Self> {
        let as_text = request.label.filter(|_| matches!(classes, Some(Classes::Text(_))));
        let categorical = Vec::from_iter(as_text.map(String::from));
        let data = files::read(path, &Request { categorical: &categorical, ..request }, cpu)?;
        Self::new(data, classes).map_err(|error| error.context(path.display()))
    }

    pub fn label_of(data: &Data) -> Result<&Column<'static>> {
        const SHOWN: usize = 12;
        match (&data.label, data.table.names()) {
            _ if data.table.rows() == 0 => Err(refusal("there are no rows")),
            (Some(label), _) => Ok(label),
            (None, None) => {
                Err(refusal("there is no header; add a first line that names the columns"))
            }
            (None, Some(names)) => {
                let rest = if names.len() > SHOWN { ", ..." } else { "" };
                let names = names[..names.len().min(SHOWN)].join(", ");
                Err(refusal(format!(
                    "say which column holds the labels with --label (columns read: {names}{rest})"
                )))
            }
        }
    }

    /// Checks that the labels and weights are fit for `params`' objective.
    pub fn check(&self, params: &Params) -> Result<()> {
        let blank = Table::from_columns(vec![Column::missing(self.labels.len())])?;
        self.attach(Dataset::builder(&blank)).build()?;
        let targets = Targets {
            rows: self.labels.len(),
            labels: &self.labels,
            weights: self.weights.as_deref(),
            ..Targets::default()
        };
        params.objective.check_labels(params, &targets)
    }

    pub fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Self> {
        let take = |values: &Vec<f32>| rows.iter().map(|&row| values[row]).collect();
        Ok(Self {
            table: self.table.take_rows(cpu, rows)?,
            labels: take(&self.labels),
            weights: self.weights.as_ref().map(take),
        })
    }

    pub fn builder(&self, marker: Option<f32>, threads: usize) -> DatasetBuilder<'_> {
        self.attach(Dataset::builder(&self.table))
            .missing(marker.unwrap_or(f32::NAN))
            .threads(threads)
    }

    fn attach<'t>(&self, builder: DatasetBuilder<'t>) -> DatasetBuilder<'t> {
        let builder = builder.labels(self.labels.clone());
        match &self.weights {
            Some(weights) => builder.weights(weights.clone()),
            None => builder,
        }
    }
}
