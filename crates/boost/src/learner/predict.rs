//! A learner's predictions.

use std::ops::Range;

use tensorwood_base::{Cpu, Result, bail, ensure, memory};
use tensorwood_table::{Reading, Table, View};

use super::request::Request;
use super::{Learner, Output, PredictOptions, Prediction, Rows};
use crate::cuda::Input;
use crate::dataset::check_base_margin;
use crate::margins::{make_room, transposed};
use crate::predict::Predictor;
use crate::{Dataset, Objective, linear};

impl Learner {
    /// Predicts the rows of a table where they lie, with no copy.
    ///
    /// # Errors
    ///
    /// As [`predict_into`](Self::predict_into).
    pub fn predict_table(&self, table: &Table, options: &PredictOptions) -> Result<Prediction> {
        let mut prediction = Prediction::default();
        self.predict_into(Rows::Table(table), options, &mut prediction).map(|()| prediction)
    }

    /// Predicts the rows of a dataset.
    ///
    /// # Errors
    ///
    /// As [`predict_into`](Self::predict_into).
    pub fn predict(&self, data: &Dataset, options: &PredictOptions) -> Result<Prediction> {
        let mut prediction = Prediction::default();
        self.predict_into(Rows::Dataset(data), options, &mut prediction).map(|()| prediction)
    }

    /// Predicts into the memory of an earlier prediction.
    ///
    /// # Errors
    ///
    /// If there is no model, the rows do not have its columns or are binned too coarsely to tell
    /// which side of a split they are on, an option is out of range, the result does not fit in
    /// memory, or the call is interrupted.
    pub fn predict_into(
        &self,
        rows: Rows,
        options: &PredictOptions,
        out: &mut Prediction,
    ) -> Result<()> {
        let request = Request::new(self, rows, options)?;
        match options.output {
            Output::Value if let Some(loss) = self.params().loss() => {
                self.add_up(&request, out)?;
                loss.predict(request.cpu, std::mem::take(out)).map(|values| *out = values)
            }
            Output::Value | Output::Margin => self.add_up(&request, out),
            Output::Leaves => self.find_leaves(&request, out),
            _ => self.explain(&request, out),
        }
    }

    /// The shape that XGBoost gives a prediction of `rows` rows. Unless it is `strict`, a
    /// dimension that only counts one output is left out.
    ///
    /// # Errors
    ///
    /// If there is no model, the rounds are out of range, or a strict shape is asked for leaves
    /// whose rounds are not alike.
    pub fn shape(&self, rows: usize, options: &PredictOptions, strict: bool) -> Result<Vec<usize>> {
        let model = self.fitted()?;
        let (outputs, credits) = (model.outputs, model.schema.columns + 1);
        let mut shape = match options.output {
            Output::Value if model.params.objective == Objective::Softmax => vec![rows, 1],
            Output::Value if let Some(loss) = model.params.loss() => {
                vec![rows, loss.predictions(outputs)]
            }
            Output::Value | Output::Margin => vec![rows, outputs],
            Output::Contributions | Output::ApproximateContributions => {
                vec![rows, outputs, credits]
            }
            Output::Interactions | Output::ApproximateInteractions => {
                vec![rows, outputs, credits, credits]
            }
            Output::Leaves if strict => {
                let trees = &model.trees[self.trees_of(options)?];
                let rounds = options.rounds.as_ref().map_or(self.rounds(), Range::len);
                let parallel = trees.len().checked_div(rounds * outputs).unwrap_or(1);
                ensure!(
                    rounds * outputs * parallel == trees.len()
                        && !trees.iter().any(|tree| tree.is_vector()),
                    "`strict_shape` needs rounds with as many trees for each output, and no vector leaf trees; turn it off"
                );
                vec![rows, rounds, outputs, parallel]
            }
            Output::Leaves => vec![rows, self.trees_of(options)?.len()],
        };
        if !strict && shape[1] == 1 {
            shape.remove(1);
        }
        Ok(shape)
    }

    fn add_up(&self, request: &Request, out: &mut Prediction) -> Result<()> {
        let Request { cpu, options, .. } = *request;
        let (rows, outputs) = (request.rows.count(), self.model.outputs);
        if let Some(margins) = request.cached_margins()? {
            out.values = transposed(&margins, rows);
            self.transform(cpu, options, &mut out.values);
        } else if let Some((gpu, input)) = self.device_input(request)?
            && let Some(values) = self.predict_on(&gpu, input, options, request.base_margin)?
        {
            *out = Prediction::download(&values)?;
            return Ok(());
        } else {
            self.start_margins(rows, request.base_margin, &mut out.values)?;
            request.for_each_view(&mut out.values, |view, values| {
                self.add_view(request, view, values)
            })?;
        }
        out.columns = outputs;
        // Choosing a class shortens the rows, so it cannot be done block by block.
        if (options.output, self.params().objective) == (Output::Value, Objective::Softmax) {
            out.columns = Objective::Softmax.transform(cpu.level(), &mut out.values, outputs);
            out.values.truncate(rows * out.columns);
        }
        Ok(())
    }

    fn add_view(&self, request: &Request, view: &View, values: &mut [f32]) -> Result<()> {
        let (Request { cpu, options, .. }, model) = (request, &self.model);
        let finish = |block: &mut [f32]| self.transform(*cpu, options, block);
        if let Some(weights) = &model.linear {
            return linear::add(*cpu, weights, view, values, finish);
        }
        if options.training
            && let Some(kept) = self.kept_trees(request.trees.clone())
        {
            return Predictor::new(&kept, model.outputs).add(
                *cpu,
                &kept,
                0..kept.len(),
                view,
                values,
                finish,
            );
        }
        if let Some(gpu) = self.gpu_for_rows(view.rows())? {
            let margins = PredictOptions { output: Output::Margin, ..(*options).clone() };
            let given = request.base_margin.map(|_| &*values);
            if let Some(added) = self.predict_on(&gpu, Input::Host(*cpu, view), &margins, given)? {
                values.copy_from_slice(&added.to_f32()?);
                finish(values);
                return Ok(());
            }
        }
        self.predictor().add(*cpu, &model.trees, request.trees.clone(), view, values, finish)
    }

    fn find_leaves(&self, request: &Request, out: &mut Prediction) -> Result<()> {
        if self.model.linear.is_some() {
            bail!("a linear model has no leaves");
        }
        out.reset(request.rows.count(), request.trees.len())?;
        let leaves = self.predictor().leaves(&self.model.trees);
        request.for_each_view(&mut out.values, |view, ids| {
            leaves.find(request.cpu, request.trees.clone(), view, ids)
        })
    }

    /// The margins of `rows` rows before the first tree, row after row.
    pub(super) fn starting_margins(
        &self,
        rows: usize,
        base_margin: Option<&[f32]>,
    ) -> Result<Vec<f32>> {
        // Callers transpose them.
        let (mut margins, outputs) = (Vec::new(), self.model.outputs);
        let what = format_args!("the margins of {rows} rows and {outputs} outputs");
        memory::check(rows, 2 * outputs * size_of::<f32>(), what)?;
        self.start_margins(rows, base_margin, &mut margins).map(|()| margins)
    }

    fn start_margins(
        &self,
        rows: usize,
        base_margin: Option<&[f32]>,
        margins: &mut Vec<f32>,
    ) -> Result<()> {
        let outputs = self.model.outputs;
        make_room(margins, rows, outputs)?;
        match (base_margin, &self.intercept[..]) {
            (None, &[intercept]) => margins.resize(rows, intercept),
            (None, intercept) => (0..rows).for_each(|_| margins.extend_from_slice(intercept)),
            (Some(given), _) => {
                check_base_margin(rows, base_margin)?;
                ensure!(
                    given.len() == rows * outputs,
                    "the model has {outputs} outputs, but `base_margin` has {} a row; give one for each output",
                    given.len() / rows.max(1)
                );
                margins.extend_from_slice(given);
            }
        }
        Ok(())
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
        ensure!(
            self.model.linear.is_none() || (start, end) == (0, rounds),
            "a linear model keeps only its last weights, so it cannot predict from rounds {start} to {end}"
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

    fn transform(&self, cpu: Cpu, options: &PredictOptions, values: &mut [f32]) {
        let objective = self.params().objective;
        if options.output == Output::Value && objective != Objective::Softmax {
            objective.transform(cpu.level(), values, self.model.outputs);
        }
    }
}
