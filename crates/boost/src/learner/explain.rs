//! A learner's SHAP values.

use std::ops::Range;

use tensorwood_base::Result;
use tensorwood_table::{Reading, Table};

use super::{Learner, PredictOptions, Prediction};
use crate::Dataset;
use crate::explain::{Plan, credit, zeros};

impl Learner {
    /// The exact SHAP values of a table's rows, as XGBoost's `pred_contribs` gives them.
    ///
    /// For each output in turn, a row has a value for each of the model's columns and then the
    /// bias. These add up to the output's margin, whatever `options.margin` is.
    ///
    /// # Errors
    ///
    /// As [`predict_table`](Self::predict_table), or if a node's cover is negative or the values
    /// do not fit in memory.
    pub fn explain_table(&self, table: &Table, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu, trees) = (self.fitted()?, self.cpu()?, self.trees_of(options)?);
        let reading = Reading { unseen: model.params.unseen_category, ..Reading::default() };
        let view = model.schema.view(table, options.adjust(reading))?;
        let mut shap = self.biases(table.rows(), trees.clone(), options.base_margin)?;
        credit(cpu, self.plan()?, trees, &view, &mut shap.values)?;
        Ok(shap)
    }

    /// The exact SHAP values of a dataset's rows, laid out as by
    /// [`explain_table`](Self::explain_table).
    ///
    /// # Errors
    ///
    /// As `explain_table` and [`predict`](Self::predict).
    pub fn explain(&self, data: &Dataset, options: &PredictOptions) -> Result<Prediction> {
        let (model, cpu, trees) = (self.fitted()?, self.cpu()?, self.trees_of(options)?);
        let reading = options.adjust(data.reading(model));
        data.check_resolves(&model.schema, reading, &model.trees[trees.clone()])?;
        let base_margin = options.base_margin.or(data.base_margin());
        let mut shap = self.biases(data.rows(), trees.clone(), base_margin)?;
        data.for_each_view(&model.schema, reading, |rows, view| {
            let values = &mut shap.values[rows.start * shap.columns..rows.end * shap.columns];
            credit(cpu, self.plan()?, trees.clone(), view, values)
        })?;
        Ok(shap)
    }

    /// SHAP values that are all 0 but for the biases.
    fn biases(
        &self,
        rows: usize,
        trees: Range<usize>,
        base_margin: Option<&[f32]>,
    ) -> Result<Prediction> {
        let per_output = self.model.schema.columns + 1;
        let columns = self.model.outputs * per_output;
        let mut values = zeros(rows.saturating_mul(columns), "explain fewer rows at a time")?;
        let (starts, means) =
            (self.starting_margins(rows, base_margin)?, self.plan()?.means(trees));
        let biases = starts.iter().zip(means.iter().cycle());
        for (values, (&start, mean)) in values.chunks_exact_mut(per_output).zip(biases) {
            values[per_output - 1] = (f64::from(start) + mean) as f32;
        }
        Ok(Prediction { values, columns })
    }

    fn plan(&self) -> Result<&Plan> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let plan = Plan::new(&self.model.trees, self.model.outputs)?;
        Ok(self.plan.get_or_init(|| plan))
    }
}
