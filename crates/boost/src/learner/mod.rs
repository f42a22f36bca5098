//! A model, with what training it and predicting from it need.

mod boost;
mod cache;
mod device;
mod dropout;
mod explain;
mod predict;
mod request;
mod round;
mod state;
mod train;
mod trainer;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

pub use boost::Derivatives;
use cache::Margins;
pub use request::{Output, PredictOptions, Prediction, Rows};
use tensorwood_base::{Cpu, Result, ensure, error};
use tensorwood_table::Schema;
pub use train::{EarlyStopping, Score, Training};
use trainer::Trainer;

use crate::model::first_weights;
use crate::objective::intercept::broadcast;
use crate::predict::Predictor;
use crate::{Classes, Format, Model, Params, ProcessType, Tree, dataset};

/// Trains a model, and predicts with it. Prediction takes `&self`, so threads can share a learner.
///
/// ```
/// use tensorwood_boost::{Dataset, Learner, Params, PredictOptions};
/// use tensorwood_table::Table;
///
/// let table = Table::from_rows(&[1.0, 2.0, 3.0, 4.0], 1)?;
/// let data = Dataset::builder(&table).labels(vec![5.0, 5.0, 9.0, 9.0]).build()?;
/// let mut learner = Learner::new(Params::default())?;
/// for _ in 0..50 {
///     learner.update(&data)?;
/// }
/// let row = Table::from_rows(&[3.5], 1)?;
/// let prediction = learner.predict_table(&row, &PredictOptions::default())?;
/// assert!((prediction.values[0] - 9.0).abs() < 0.01);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
pub struct Learner {
    /// It has no outputs until it has seen data.
    model: Model,
    /// The margins that `model.base_score` stands for.
    intercept: Vec<f32>,
    /// Emptied whenever the trees change.
    predictor: OnceLock<Predictor>,
    /// For SHAP values; emptied with `predictor`.
    plan: OnceLock<explain::Plans>,
    trainer: Option<Trainer>,
    cache: Vec<Margins>,
    /// Under `process_type=update`, the rounds that the model had before the first was revised.
    unrevised: Option<Vec<Vec<Tree>>>,
    /// Under dropout, the trees as they were at the best round, since later rounds scale them.
    best_trees: Option<Vec<Tree>>,
    /// Whether the intercept was set without the objective, which may yet estimate it.
    awaits_intercept: bool,
}

impl Learner {
    /// A learner that has seen no data.
    ///
    /// # Errors
    ///
    /// If the parameters are invalid.
    pub fn new(params: Params) -> Result<Self> {
        params.validate()?;
        Ok(Self::with(Model::new(Schema::numbers(0), params, Vec::new()), Vec::new()))
    }

    /// A learner that predicts with `model`, and trains it further with the model's parameters.
    ///
    /// # Errors
    ///
    /// If the model is malformed.
    pub fn from_model(model: Model) -> Result<Self> {
        model.validate()?;
        Self::from_valid(model)
    }

    fn from_valid(model: Model) -> Result<Self> {
        let intercept = model.params.intercept(&model.base_score)?;
        Ok(Self::with(model, intercept))
    }

    fn with(model: Model, intercept: Vec<f32>) -> Self {
        let (predictor, plan) = Default::default();
        Self {
            model,
            intercept,
            predictor,
            plan,
            trainer: None,
            cache: Vec::new(),
            unrevised: None,
            best_trees: None,
            awaits_intercept: false,
        }
    }

    /// Opens a model file in XGBoost's JSON or UBJSON.
    ///
    /// # Errors
    ///
    /// As [`Model::load`].
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_valid(Model::load(path.as_ref())?)
    }

    /// Opens the contents of a model file.
    ///
    /// # Errors
    ///
    /// As [`Model::from_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_valid(Model::from_bytes(bytes)?)
    }

    /// Writes the model to a file, all at once or not at all.
    ///
    /// # Errors
    ///
    /// If there is no model yet, or as [`Model::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.fitted()?.write_file(path.as_ref())
    }

    /// The contents of a model file.
    ///
    /// # Errors
    ///
    /// If there is no model yet.
    pub fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        Ok(self.to_pieces(format)?.concat())
    }

    /// Those contents in pieces, for a caller that has its own place to join them in. Fresh memory
    /// costs more than encoding does.
    ///
    /// # Errors
    ///
    /// If there is no model yet.
    pub fn to_pieces(&self, format: Format) -> Result<Vec<Vec<u8>>> {
        self.fitted()?.to_pieces(format)
    }

    /// The model; none before the learner has seen data.
    pub fn model(&self) -> Option<&Model> {
        (self.model.outputs > 0).then_some(&self.model)
    }

    /// The model.
    ///
    /// # Errors
    ///
    /// If there is none yet.
    pub fn fitted(&self) -> Result<&Model> {
        self.model().ok_or_else(|| error!("there is no model yet; train one or load one first"))
    }

    /// The number of boosting rounds so far.
    pub fn rounds(&self) -> usize {
        self.model.round_ends.len()
    }

    /// The parameters that the next round will use.
    pub fn params(&self) -> &Params {
        &self.model.params
    }

    /// Replaces the parameters. A model keeps its intercept unless `base_score` changes.
    ///
    /// # Errors
    ///
    /// If they are invalid, or call for another number of outputs than the model has. Nothing
    /// changes then.
    pub fn set_params(&mut self, mut params: Params) -> Result<()> {
        params.validate()?;
        let (old, outputs) = (&self.model.params, self.model.outputs);
        let objective = params.objective;
        let classes =
            |params: &Params| params.objective.is_multiclass().then_some(params.num_class);
        if outputs > 0 {
            ensure!(
                classes(&params) == classes(old),
                "objective `{objective}` with `num_class` {} does not suit this model, which has \
                 {outputs} outputs for `{}`; train a new model instead",
                params.num_class,
                old.objective
            );
            ensure!(
                params.booster == old.booster || self.rounds() == 0,
                "this model's `booster` is `{}`, and cannot become `{}`; train a new model instead",
                old.booster,
                params.booster
            );
            ensure!(
                params.loss().is_none_or(|loss| loss.suits(outputs)) || self.rounds() == 0,
                "this model has {outputs} outputs, which are not the margins of that loss; train a \
                 new model instead"
            );
            let base_score = match &params.base_score {
                Some(given) if params.base_score != old.base_score => broadcast(given, outputs)?,
                _ if objective.link() == old.objective.link() => self.model.base_score.clone(),
                _ => {
                    let scores = objective.base_score_of(Cpu::new(1)?.level(), &self.intercept);
                    params.base_score = params.base_score.map(|_| scores.clone());
                    scores
                }
            };
            let intercept = params.intercept(&base_score)?;
            if params.booster != old.booster {
                let columns = self.model.schema.columns;
                self.model.linear = first_weights(params.booster, columns, outputs)?;
            }
            let reading = |params: &Params| {
                (params.objective, params.max_bin, params.unseen_category, params.device)
            };
            if intercept != self.intercept || reading(&params) != reading(old) {
                self.release();
            }
            (self.model.base_score, self.intercept) = (base_score, intercept);
        }
        if params.process_type != ProcessType::Revise {
            self.unrevised = None;
        }
        self.model.params = params;
        Ok(())
    }

    /// Text that is saved with the model, such as `best_iteration`.
    pub fn attributes(&self) -> &BTreeMap<String, String> {
        &self.model.attributes
    }

    /// The [`attributes`](Self::attributes), to change.
    pub fn attributes_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.model.attributes
    }

    /// Records the name of the label's column, and what labels 0, 1 and so on stand for.
    pub fn set_target(&mut self, label: Option<String>, classes: Option<Classes>) {
        (self.model.label, self.model.classes) = (label, classes);
    }

    /// The name of the label's column.
    pub fn label(&self) -> Option<&str> {
        self.model.label.as_deref()
    }

    /// What labels 0, 1 and so on stand for.
    pub fn classes(&self) -> Option<&Classes> {
        self.model.classes.as_ref()
    }

    /// Renames the model's columns.
    ///
    /// # Errors
    ///
    /// If there is no model yet, or not one distinct name for each column.
    pub fn set_names(&mut self, names: Option<Vec<String>>) -> Result<()> {
        self.fitted()?;
        dataset::rename(&mut self.model.schema, names)?;
        self.release();
        Ok(())
    }

    /// Keeps only the first `rounds` rounds.
    ///
    /// # Errors
    ///
    /// If the model is linear, and has more.
    pub fn truncate(&mut self, rounds: usize) -> Result<()> {
        self.trees_of(&PredictOptions {
            rounds: Some(0..rounds.min(self.rounds())),
            ..PredictOptions::default()
        })?;
        self.model.round_ends.truncate(rounds);
        self.model.trees.truncate(self.model.round_ends.last().copied().unwrap_or(0));
        self.forget_layouts();
        self.release();
        Ok(())
    }

    /// Call it whenever the trees change.
    fn forget_layouts(&mut self) {
        self.predictor.take();
        self.plan.take();
    }

    /// A learner with the trees of only these rounds, in this order, and the same intercept. It
    /// forgets which round early stopping found best.
    ///
    /// # Errors
    ///
    /// If there is no model yet, or it lacks one of the rounds.
    pub fn slice(&self, rounds: impl IntoIterator<Item = usize>) -> Result<Self> {
        let whole = self.fitted()?;
        ensure!(
            whole.linear.is_none(),
            "a linear model cannot be sliced, as it keeps only its last weights"
        );
        let mut model = Model {
            attributes: whole.attributes.clone(),
            label: whole.label.clone(),
            classes: whole.classes.clone(),
            feature_types: whole.feature_types.clone(),
            omits_extras: whole.omits_extras,
            ..Model::new(whole.schema.clone(), self.lasting_params(), whole.base_score.clone())
        };
        for round in rounds {
            let options = PredictOptions {
                rounds: Some(round..round.saturating_add(1)),
                ..PredictOptions::default()
            };
            model.trees.extend_from_slice(&whole.trees[self.trees_of(&options)?]);
            model.round_ends.push(model.trees.len());
        }
        let mut part = Self::with(model, self.intercept.clone());
        part.forget_best_round();
        Ok(part)
    }

    /// The parameters for a copy, or for a later run. A revision that has begun is not among them,
    /// since it would start again and drop the rounds that it did not reach.
    pub fn lasting_params(&self) -> Params {
        let params = self.params().clone();
        if self.unrevised.is_some() { params.without_revision() } else { params }
    }

    /// Ends a run of training: frees its memory, and ends any revision, so that later rounds grow.
    pub fn finish(&mut self) {
        self.model.params = self.lasting_params();
        self.unrevised = None;
        self.release();
    }

    /// Frees the memory that training and evaluation keep between rounds.
    pub fn release(&mut self) {
        self.trainer = None;
        self.cache.clear();
    }

    fn cpu(&self) -> Result<Cpu> {
        Cpu::new(self.model.params.nthread)
    }
}

/// A clone has the same model and [parameters](Learner::lasting_params), and caches of its own.
impl Clone for Learner {
    fn clone(&self) -> Self {
        let model = Model { params: self.lasting_params(), ..self.model.clone() };
        Self {
            awaits_intercept: self.awaits_intercept,
            ..Self::with(model, self.intercept.clone())
        }
    }
}

impl std::fmt::Debug for Learner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Learner")
            .field("params", self.params())
            .field("rounds", &self.rounds())
            .finish_non_exhaustive()
    }
}
