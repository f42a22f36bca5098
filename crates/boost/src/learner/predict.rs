//! A learner's predictions.

use std::ops::Range;

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_table::{Reading, Table, View};

use super::Learner;
use super::cache::transposed;
use crate::cuda::Input;
use crate::dataset::check_base_margin;
use crate::predict::Predictor;
use crate::{Dataset, Objective};

/// What to predict. The default is the objective's prediction from every round.
#[derive(Clone, Debug, Default)]
pub struct PredictOptions<'a> {
    /// Whether to give margins, before the objective turns them into probabilities or classes.
    pub margin: bool,
    /// The rounds whose trees count. The intercept always does.
    pub rounds: Option<Range<usize>>,
    /// Margins that replace the intercept and any that a dataset has, row after row.
    pub base_margin: Option<&'a [f32]>,
    /// A number that means missing, in place of the one that the model was trained with.
    pub missing: Option<f32>,
    /// Whether to match columns by position even if they have names.
    pub ignore_names: bool,
}

/// A matrix with a row for each row of the data.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// Row after row.
    pub values: Vec<f32>,
    /// The values in a row.
    pub columns: usize,
}

impl Learner {
    /// Predicts the rows of a table where they lie, with no copy.
    ///
    /// # Errors
    ///
    /// If there is no model, the table does not have its columns, an option is out of range, or
    /// the call is interrupted.
    pub fn predict_table(&self, table: &Table, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu) = (self.fitted()?, self.cpu()?);
        let view = model.schema.view(table, self.reading(options))?;
        if let Some(gpu) = self.gpu_for_rows(table.rows())?
            && let Some(values) =
                self.predict_on(&gpu, Input::Host(cpu, &view), options, options.base_margin)?
        {
            return Prediction::download(&values);
        }
        let mut values = self.starting_margins(table.rows(), options.base_margin)?;
        self.predict_view(cpu, &view, options, &mut values)?;
        Ok(self.prediction(cpu, options, values))
    }

    /// Predicts the rows of a dataset.
    ///
    /// # Errors
    ///
    /// As [`predict_table`](Self::predict_table), or if the dataset is binned too coarsely to tell
    /// which side of a split a row is on.
    pub fn predict(&self, data: &Dataset, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu) = (self.fitted()?, self.cpu()?);
        let trees = self.trees_of(options)?;
        let is_plain =
            options.base_margin.is_none() && options.missing.is_none() && !options.ignore_names;
        if is_plain
            && !trees.is_empty()
            && trees.len() == model.trees.len()
            && let Some(margins) = self.current_margins(data)?
        {
            let mut values = transposed(&margins, data.rows());
            self.transform(cpu, options, &mut values);
            return Ok(self.prediction(cpu, options, values));
        }
        let reading = options.adjust(data.reading(model));
        data.check_resolves(&model.schema, reading, &model.trees[trees])?;
        let base_margin = options.base_margin.or(data.base_margin());
        if let Some((gpu, table)) = self.gpu_for(data.on_device())?.zip(data.on_device())
            && let Some(values) = self.predict_on(
                &gpu,
                Input::Device(table, &model.schema, reading),
                options,
                base_margin,
            )?
        {
            return Prediction::download(&values);
        }
        let mut values = self.starting_margins(data.rows(), base_margin)?;
        let gpu = self.gpu_for_rows(data.rows())?;
        data.for_each_view(&model.schema, reading, |rows, view| {
            let values = &mut values[rows.start * model.outputs..rows.end * model.outputs];
            let margins = PredictOptions { margin: true, ..options.clone() };
            if let Some(gpu) = &gpu
                && let Some(added) =
                    self.predict_on(gpu, Input::Host(cpu, view), &margins, Some(values))?
            {
                values.copy_from_slice(&added.to_f32()?);
                self.transform(cpu, options, values);
                return Ok(());
            }
            self.predict_view(cpu, view, options, values)
        })?;
        Ok(self.prediction(cpu, options, values))
    }

    /// The margins of `rows` rows before the first tree, row after row.
    pub(super) fn starting_margins(
        &self,
        rows: usize,
        base_margin: Option<&[f32]>,
    ) -> Result<Vec<f32>> {
        let Some(given) = base_margin else { return Ok(self.intercept.repeat(rows)) };
        check_base_margin(rows, base_margin)?;
        let outputs = self.model.outputs;
        ensure!(
            given.len() == rows * outputs,
            "the model has {outputs} outputs, but there are {} base margins a row; give one for each output",
            given.len() / rows.max(1)
        );
        Ok(given.to_vec())
    }

    pub(super) fn trees_of(&self, options: &PredictOptions) -> Result<Range<usize>> {
        let Some(Range { start, end }) = options.rounds else {
            return Ok(0..self.model.trees.len());
        };
        let rounds = self.rounds();
        ensure!(
            start <= end && end <= rounds,
            "rounds {start} to {end} are not among the model's {rounds}"
        );
        let before =
            |round: usize| round.checked_sub(1).map_or(0, |last| self.model.round_ends[last]);
        Ok(before(start)..before(end))
    }

    pub(super) fn predictor(&self) -> &Predictor {
        self.predictor.get_or_init(|| Predictor::new(&self.model.trees, self.model.outputs))
    }

    /// How the model reads a table that is not in a dataset.
    pub(super) fn reading(&self, options: &PredictOptions) -> Reading {
        options.adjust(Reading { unseen: self.params().unseen_category, ..Reading::default() })
    }

    fn predict_view(
        &self,
        cpu: Cpu,
        view: &View,
        options: &PredictOptions,
        values: &mut [f32],
    ) -> Result<()> {
        let trees = &self.model.trees;
        self.predictor().add(cpu, trees, self.trees_of(options)?, view, values, |block| {
            self.transform(cpu, options, block)
        })
    }

    /// Choosing a class shortens the rows, so [`prediction`](Self::prediction) does that.
    fn transform(&self, cpu: Cpu, options: &PredictOptions, values: &mut [f32]) {
        let objective = self.params().objective;
        if !options.margin && objective != Objective::Softmax {
            objective.transform(cpu.level(), values, self.model.outputs);
        }
    }

    fn prediction(&self, cpu: Cpu, options: &PredictOptions, mut values: Vec<f32>) -> Prediction {
        let (objective, outputs) = (self.params().objective, self.model.outputs);
        if options.margin || objective != Objective::Softmax {
            return Prediction { values, columns: outputs };
        }
        let columns = objective.transform(cpu.level(), &mut values, outputs);
        values.truncate(values.len() / outputs * columns);
        Prediction { values, columns }
    }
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
