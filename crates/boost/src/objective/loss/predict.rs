//! What a model with a user's loss predicts, and how it is scored.

use tensorwood_base::{Cpu, Result, bail, ensure};
use tensorwood_expr::{Input, math};

use super::Loss;
use super::derived::{Evaluator, Inputs, Margins};
use crate::sum::TILE;
use crate::{Metric, Objective, Params, Prediction, Targets, transposed};

impl Loss {
    /// Whether it predicts something other than its margins.
    pub fn has_output(&self) -> bool {
        !self.0.output.is_empty()
    }

    /// The values that it predicts for a row that has so many margins.
    pub fn predictions(&self, margins: usize) -> usize {
        if self.has_output() {
            margins / self.inputs().margins * self.0.output.len()
        } else {
            margins
        }
    }

    /// Turns margins into predictions.
    ///
    /// # Errors
    ///
    /// If a row's margins are not the loss's, or the call is interrupted.
    pub fn predict(&self, cpu: Cpu, margins: Prediction) -> Result<Prediction> {
        let (output, count) = (&self.0.output, self.inputs().margins);
        if output.is_empty() {
            return Ok(margins);
        }
        ensure!(
            margins.columns.is_multiple_of(count),
            "the model has {} outputs, but its loss has {count} margins",
            margins.columns
        );
        let formula =
            self.0.predictor.get_or_init(|| Evaluator::new([0, 1].map(|_| output.clone())));
        let mut prediction = Prediction::default();
        let rows = margins.values.len() / margins.columns.max(1);
        prediction.reset(rows, self.predictions(margins.columns))?;
        let tiles = margins.values.chunks(TILE * count);
        let tiles = tiles.zip(prediction.values.chunks_mut(TILE * output.len()));
        cpu.for_work(margins.values.len()).for_each(tiles, |(margins, out)| {
            if (count, output.len()) == (1, 1) {
                return formula.run(cpu.level(), &[Input::Each(margins)], out);
            }
            let (rows, runs) = (margins.len() / count, transposed(margins, count));
            formula.run(cpu.level(), &runs.chunks(rows).map(Input::Each).collect::<Inputs>(), out);
            let by_row = transposed(out, rows);
            out.copy_from_slice(&by_row);
        })?;
        Ok(prediction)
    }

    /// Whether its one label is among as many classes as it predicts values.
    pub fn is_multiclass(&self) -> bool {
        self.inputs().labels == 1 && self.predictions(self.inputs().margins) > 1
    }

    /// As [`Objective::probabilities`]. Without an output function, margins are taken for log-odds.
    fn probabilities(&self, cpu: Cpu, margins: Prediction, classes: usize) -> Result<Prediction> {
        if !self.has_output() || classes == 1 {
            let like =
                if self.is_multiclass() { Objective::Softprob } else { Objective::BinaryLogistic };
            return Ok(like.probabilities(cpu.level(), margins, classes));
        }
        let Prediction { values, columns } = self.predict(cpu, margins)?;
        if let Some(odd) = values.iter().find(|&&p| !(-1e-4..=1.0001).contains(&p)) {
            bail!(
                "the loss's `output` gives {odd}, which is no probability; try a sigmoid or a softmax"
            );
        }
        if columns > 1 {
            return Ok(Prediction { values, columns });
        }
        Ok(Prediction {
            values: values.into_iter().flat_map(|p| [1.0 - p, p]).collect(),
            columns: 2,
        })
    }

    /// `metric` at `margins`, which have a run of rows for each. Any metric but the loss itself
    /// scores the predictions against the labels, without the other columns.
    pub(crate) fn score(
        &self,
        metric: &Metric,
        cpu: Cpu,
        params: &Params,
        margins: &[f32],
        targets: &Targets<'_>,
    ) -> Result<f64> {
        let (rows, inputs) = (targets.rows, self.inputs());
        if *metric == Metric::Loss {
            self.check_shape(margins.len(), targets)?;
            let (mut total, mut count) = (0.0, 0);
            for targets in self.problems(targets) {
                let margins = &margins[count * rows * inputs.margins..][..rows * inputs.margins];
                total += self.mean_at(cpu, Margins::Each(margins), &targets)?;
                count += 1;
            }
            return Ok(total / count as f64);
        }
        let columns = margins.len().checked_div(rows).unwrap_or(inputs.margins);
        let predictions =
            self.predict(cpu, Prediction { values: transposed(margins, rows), columns })?;
        let mut values = transposed(&predictions.values, predictions.columns);
        let mut like =
            Params { objective: Objective::SquaredError, loss_formula: None, ..params.clone() };
        let takes_classes =
            matches!(metric, Metric::MError | Metric::MLogLoss | Metric::Auc | Metric::AucPr);
        if self.is_multiclass() && takes_classes {
            (like.objective, like.num_class) = (Objective::Softprob, predictions.columns);
            if self.has_output() {
                values.iter_mut().for_each(|p| *p = math::ln(math::max(*p, f32::MIN_POSITIVE)));
            }
        } else if matches!(metric, Metric::LogLoss | Metric::Error(_)) && !self.has_output() {
            like.objective = Objective::BinaryLogistic;
        }
        let labels = if inputs.columns.is_empty() { usize::MAX } else { rows * inputs.labels };
        let labels = &targets.labels[..labels.min(targets.labels.len())];
        metric.evaluate(cpu, &like, &values, &Targets { labels, ..*targets }).map_err(|error| {
            match predictions.columns {
                1 => error,
                count => {
                    error.context(format_args!("`{metric}` of the loss's {count} predictions"))
                }
            }
        })
    }
}

impl Params {
    /// What the objective makes of `margins`.
    ///
    /// # Errors
    ///
    /// As [`Loss::predict`].
    pub fn predict(&self, cpu: Cpu, mut margins: Prediction) -> Result<Prediction> {
        if let Some(loss) = self.loss() {
            return loss.predict(cpu, margins);
        }
        let Prediction { values, columns } = &mut margins;
        let rows = values.len() / *columns;
        *columns = self.objective.transform(cpu.level(), values, *columns);
        values.truncate(rows * *columns);
        Ok(margins)
    }

    /// As [`Objective::probabilities`], for a user's loss too.
    ///
    /// # Errors
    ///
    /// As [`Loss::predict`].
    pub fn probabilities(
        &self,
        cpu: Cpu,
        margins: Prediction,
        classes: usize,
    ) -> Result<Prediction> {
        match self.loss() {
            Some(loss) => loss.probabilities(cpu, margins, classes),
            None => Ok(self.objective.probabilities(cpu.level(), margins, classes)),
        }
    }
}
