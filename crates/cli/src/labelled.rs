//! A file's rows with their labels as numbers.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use tensorwood::boost::{Classes, Dataset, DatasetBuilder, Field, Objective, Params, Targets};
use tensorwood::table::files::{Data, Request};
use tensorwood::table::{Column, Table};
use tensorwood::{Cpu, Result, bail};

use crate::features::{Access, Features};
use crate::labels;

/// Reads a file for a model whose `classes` are already known.
pub fn read<T: Features>(
    path: &Path,
    request: Request,
    params: &Params,
    classes: Option<&Classes>,
    access: Access,
) -> Result<Data<T>> {
    let as_text = request.label.filter(|_| matches!(classes, Some(Classes::Text(_))));
    let categorical = Vec::from_iter(as_text.map(String::from));
    let further = labels::further_columns(params);
    T::read(path, &Request { categorical: &categorical, further, ..request }, access)
}

pub struct Labelled<T> {
    pub table: T,
    /// With `upper_bounds`, these are the lower ones.
    pub labels: Vec<f32>,
    /// The further columns that a user's loss takes.
    further: Vec<Vec<f32>>,
    pub weights: Option<Vec<f32>>,
    upper_bounds: Option<Vec<f32>>,
    /// Each row's query, numbered in the order in which they first appear.
    queries: Option<Vec<usize>>,
}

impl<T: Features> Labelled<T> {
    /// Call [`grouped`](Self::grouped) before making a dataset of it.
    pub fn new(data: Data<T>, objective: Objective, classes: Option<&Classes>) -> Result<Self> {
        let labels = labels::encode(Self::label_of(&data)?, classes, &data.places)?;
        let Data { table, weights, upper_bounds, queries, further, .. } = data;
        if objective.is_ranking() && queries.is_none() {
            bail!(
                "objective `{objective}` ranks the rows of each query; name their column with --query"
            );
        }
        if (objective == Objective::Aft) != upper_bounds.is_some() {
            bail!(
                "objective `survival:aft`, and no other, takes a column of upper bounds with \
                 --upper; if every time is exact, name the label's column"
            );
        }
        let mut numbers = HashMap::new();
        let number = |id: u64| {
            let next = numbers.len();
            *numbers.entry(id).or_insert(next)
        };
        let queries = queries.map(|ids| ids.into_iter().map(number).collect());
        Ok(Self { table, labels, further, weights, upper_bounds, queries })
    }

    /// As [`read`], ready to be made a dataset.
    pub fn read(
        path: &Path,
        request: Request,
        params: &Params,
        classes: Option<&Classes>,
        access: Access,
    ) -> Result<Self> {
        let data = read(path, request, params, classes, access)?;
        let rows =
            Self::new(data, params.objective, classes).and_then(|rows| rows.grouped(access.cpu));
        rows.map_err(|error| error.context(path.display()))
    }

    pub fn label_of(data: &Data<T>) -> Result<&Column<'static>> {
        const SHOWN: usize = 12;
        match (&data.label, data.table.names()) {
            _ if data.table.rows() == 0 => bail!("there are no rows"),
            (Some(label), _) => Ok(label),
            (None, None) => {
                bail!("there is no header; add a first line that names the columns")
            }
            (None, Some(names)) => {
                let rest = if names.len() > SHOWN { ", ..." } else { "" };
                let names = names[..names.len().min(SHOWN)].join(", ");
                bail!(
                    "say which column holds the labels with --label (columns read: {names}{rest})"
                )
            }
        }
    }

    /// Checks that the labels and weights are fit for `params`' objective.
    pub fn check(&self, params: &Params) -> Result<()> {
        let blank = Table::from_columns(vec![Column::missing(self.labels.len())])?;
        self.attach(Dataset::builder(&blank), self.weights.clone()).build()?;
        let targets = Targets {
            rows: self.labels.len(),
            labels: &self.labels_and_further(),
            weights: self.weights.as_deref(),
            bounds: self.upper_bounds.as_deref().map(|upper| [&self.labels, upper]),
            ..Targets::default()
        };
        params.objective.check_labels(params, &targets)
    }

    /// With each query's rows together, which must all have one weight.
    pub fn grouped(self, cpu: Cpu) -> Result<Self> {
        let Some(queries) = &self.queries else { return Ok(self) };
        let mut order = Vec::from_iter(0..queries.len());
        order.sort_by_key(|&row| queries[row]);
        if let Some(weights) = &self.weights
            && let Some([one, other]) = (order.array_windows())
                .find(|&&[a, b]| queries[a] == queries[b] && weights[a] != weights[b])
        {
            bail!(
                "rows {one} and {other} are of one query, but differ in weight; a query is weighed as a whole"
            );
        }
        if order.is_sorted() { Ok(self) } else { self.take_rows(cpu, &order) }
    }

    /// The runs of rows that must stay together: the queries, or else each row.
    pub fn units(&self) -> Vec<Range<usize>> {
        let rows = self.labels.len();
        let is_start = |&row: &usize| {
            self.queries.as_ref().is_none_or(|ids| row == 0 || ids[row] != ids[row - 1])
        };
        let starts: Vec<_> = (0..rows).filter(is_start).chain([rows]).collect();
        starts.array_windows().map(|&[start, end]| start..end).collect()
    }

    pub fn take_rows(&self, cpu: Cpu, rows: &[usize]) -> Result<Self> {
        fn take<T: Copy>(values: &[T], rows: &[usize]) -> Vec<T> {
            rows.iter().map(|&row| values[row]).collect()
        }
        Ok(Self {
            table: self.table.take_rows(cpu, rows)?,
            labels: take(&self.labels, rows),
            further: self.further.iter().map(|values| take(values, rows)).collect(),
            weights: self.weights.as_ref().map(|values| take(values, rows)),
            upper_bounds: self.upper_bounds.as_ref().map(|values| take(values, rows)),
            queries: self.queries.as_ref().map(|values| take(values, rows)),
        })
    }

    pub fn builder(&self, marker: Option<f32>, threads: usize) -> DatasetBuilder<'_> {
        let builder = self.table.builder().missing(marker.unwrap_or(f32::NAN)).threads(threads);
        if self.queries.is_none() {
            return self.attach(builder, self.weights.clone());
        }
        let queries = self.units();
        let of_queries =
            |weights: &Vec<f32>| queries.iter().map(|rows| weights[rows.start]).collect();
        let sizes = queries.iter().map(|rows| rows.len() as u32).collect();
        self.attach(builder.groups(sizes), self.weights.as_ref().map(of_queries))
    }

    /// A run of rows for the label, and one for each further column.
    fn labels_and_further(&self) -> Vec<f32> {
        [&self.labels[..], &self.further.concat()].concat()
    }

    fn attach<'t>(
        &self,
        builder: DatasetBuilder<'t>,
        weights: Option<Vec<f32>>,
    ) -> DatasetBuilder<'t> {
        let label = if self.upper_bounds.is_some() { Field::LabelLowerBound } else { Field::Label };
        let fields = [
            (label, Some(self.labels_and_further())),
            (Field::LabelUpperBound, self.upper_bounds.clone()),
            (Field::Weight, weights),
        ];
        fields.into_iter().fold(builder, |builder, (field, values)| match values {
            Some(values) => builder.field(field, values),
            None => builder,
        })
    }
}
