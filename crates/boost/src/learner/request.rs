//! What a prediction is asked for, and what it gives.

use std::borrow::Cow;
use std::ops::Range;

use tensorwood_base::{Cpu, Result, memory};
use tensorwood_table::{Reading, Table, View};

use super::Learner;
use crate::Dataset;

/// A kind of prediction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Output {
    /// What the objective makes of the margins, such as probabilities or classes.
    #[default]
    Value,
    /// A margin for each output.
    Margin,
    /// For each output, the SHAP value of each column and then the bias. They add up to the margin.
    Contributions,
    /// Likewise, but each split on a row's path is credited with the change in the mean leaf.
    ApproximateContributions,
    /// For each output, a square of SHAP interaction values, whose rows add up to `Contributions`.
    Interactions,
    /// That square for `ApproximateContributions`, which lie on its diagonal.
    ApproximateInteractions,
    /// The id of the leaf that each tree leads to.
    Leaves,
}

impl Output {
    /// Every kind, in the order of the numbers that XGBoost's C API gives them.
    pub const ALL: [Self; 7] = [
        Self::Value,
        Self::Margin,
        Self::Contributions,
        Self::ApproximateContributions,
        Self::Interactions,
        Self::ApproximateInteractions,
        Self::Leaves,
    ];
}

/// What to predict. The default is the objective's prediction from every round.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions<'a> {
    /// The kind of prediction.
    pub output: Output,
    /// Whether values and margins leave out the trees that the next round will, as dropout does.
    pub training: bool,
    /// The rounds whose trees count. The intercept always does.
    pub rounds: Option<Range<usize>>,
    /// Margins that replace the intercept and any that a dataset has, row after row.
    pub base_margin: Option<&'a [f32]>,
    /// A number that means missing, in place of the one that the model was trained with.
    pub missing: Option<f32>,
    /// Whether to match columns by position even if they have names.
    pub ignore_names: bool,
}

impl PredictOptions<'_> {
    pub(super) fn adjust(&self, reading: Reading) -> Reading {
        Reading {
            missing: self.missing.or(reading.missing),
            match_names: !self.ignore_names,
            ..reading
        }
    }
}

/// The rows to predict.
#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    /// A dataset's, with its base margins.
    Dataset(&'a Dataset),
    /// A table's, where they lie.
    Table(&'a Table<'a>),
}

impl Rows<'_> {
    /// How many there are.
    pub fn count(self) -> usize {
        match self {
            Self::Dataset(data) => data.rows(),
            Self::Table(table) => table.rows(),
        }
    }
}

/// A matrix with a row for each row of the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    /// Row after row.
    pub values: Vec<f32>,
    /// The values in a row.
    pub columns: usize,
}

impl Prediction {
    /// Makes it a matrix of zeros.
    pub(crate) fn reset(&mut self, rows: usize, columns: usize) -> Result<()> {
        let size = rows.saturating_mul(columns);
        self.values.clear();
        if size <= self.values.capacity() {
            self.values.resize(size, 0.0);
        } else {
            self.values =
                memory::zeros(size, format_args!("{rows} rows of {columns} predictions"))?;
        }
        self.columns = columns;
        Ok(())
    }
}

/// Rows and options that have been checked against a learner's model.
pub(super) struct Request<'a> {
    learner: &'a Learner,
    pub rows: Rows<'a>,
    pub options: &'a PredictOptions<'a>,
    pub cpu: Cpu,
    pub trees: Range<usize>,
    pub reading: Reading,
    pub base_margin: Option<&'a [f32]>,
}

impl<'a> Request<'a> {
    pub fn new(learner: &'a Learner, rows: Rows<'a>, options: &'a PredictOptions) -> Result<Self> {
        let (model, cpu, trees) = (learner.fitted()?, learner.cpu()?, learner.trees_of(options)?);
        let (reading, base_margin) = match rows {
            Rows::Table(_) => (learner.reading(options), options.base_margin),
            Rows::Dataset(data) => {
                (options.adjust(data.reading(model)), options.base_margin.or(data.base_margin()))
            }
        };
        Ok(Self { learner, rows, options, cpu, trees, reading, base_margin })
    }

    /// The margins that training has kept for these rows, a run for each output.
    pub fn cached_margins(&self) -> Result<Option<Cow<'a, [f32]>>> {
        let (Self { learner, options, trees, .. }, model) = (self, &self.learner.model);
        let is_plain = options.base_margin.is_none()
            && options.missing.is_none()
            && !options.ignore_names
            && !(options.training && learner.leaves_trees_out());
        match self.rows {
            Rows::Dataset(data)
                if is_plain && !trees.is_empty() && trees.len() == model.trees.len() =>
            {
                learner.current_margins(data)
            }
            _ => Ok(None),
        }
    }

    /// Visits the rows in one or more runs, each with its part of `out`, which has as many values
    /// for each row.
    pub fn for_each_view(
        &self,
        out: &mut [f32],
        mut visit: impl FnMut(&View, &mut [f32]) -> Result<()>,
    ) -> Result<()> {
        let model = &self.learner.model;
        let data = match self.rows {
            Rows::Table(table) => return visit(&model.schema.view(table, self.reading)?, out),
            Rows::Dataset(data) => data,
        };
        data.check_resolves(&model.schema, self.reading, &model.trees[self.trees.clone()])?;
        let width = out.len() / data.rows().max(1);
        data.for_each_view(&model.schema, self.reading, |rows, view| {
            visit(view, &mut out[rows.start * width..rows.end * width])
        })
    }
}
