//! The native base of `Booster`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyTuple};
use tensorwood::boost::{self, Derivatives, Format, Model, Params, Prediction};
use tensorwood::{Cpu, Result, bail, warning};

use crate::call;
use crate::classes::ClassList;
use crate::dataset::Dataset;
use crate::numbers::Numbers;
use crate::predict::{self, Request};
use crate::schema::{Schema, feature_types, words};
use crate::shared::Shared;
use crate::trees::Snapshot;

/// The native base of `Booster`.
#[pyclass(frozen, subclass, module = "tensorwood._native")]
pub struct Learner(Shared<boost::Learner>, Snapshot);

type Pairs = Vec<(String, String)>;

fn derivatives((grad, hess): &(Numbers, Numbers), rows: usize) -> Result<Derivatives<'_>> {
    Ok(Derivatives { gradients: grad.for_rows(rows)?, hessians: hess.for_rows(rows)? })
}

impl Learner {
    pub fn shared(&self) -> &Shared<boost::Learner> {
        &self.0
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.1
    }

    /// Reads the model, if there is one.
    pub fn with_model<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Model) -> Result<R> + Send,
    ) -> PyResult<R> {
        self.0.with(py, |learner| work(learner.fitted()?))
    }

    /// Changes the learner while reading `data`. Learners are always locked before datasets.
    fn change_with<R: Send>(
        &self,
        py: Python<'_>,
        data: &Dataset,
        work: impl FnOnce(&mut boost::Learner, &boost::Dataset) -> Result<R> + Send,
    ) -> PyResult<R> {
        self.0.change(py, |learner| {
            let is_silent = learner.params().verbosity == 0;
            let work = || data.read(|data| work(learner, data));
            if is_silent { warning::capture(work).0 } else { work() }
        })
    }

    /// Swaps in what `load` gives, if it succeeds. The parameters that the user has `given` stay,
    /// unless the model decides them.
    fn replace(
        &self,
        py: Python<'_>,
        mut given: Pairs,
        load: impl FnOnce() -> Result<boost::Learner> + Send,
    ) -> PyResult<()> {
        call::long(py, || {
            let mut loaded = load()?;
            let mut learner = self.0.write()?;
            loaded.resume_settings(&mut given, |_| learner.rounds() > 0)?;
            *learner = loaded;
            Ok(())
        })
    }
}

#[pymethods]
impl Learner {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let learner = boost::Learner::new(Params::default()).map_err(call::exception)?;
        Ok(Self(Shared::new(learner), Snapshot::default()))
    }

    fn _assign(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        let copy = other.0.with(py, |learner| Ok(learner.clone()))?;
        self.0.change(py, |learner| {
            *learner = copy;
            Ok(())
        })
    }

    /// `rounds` is a start, a stop and a step.
    fn _assign_rounds(&self, py: Python<'_>, other: &Self, rounds: [i64; 3]) -> PyResult<()> {
        let part = other.0.with(py, |learner| learner.slice_by(rounds[0], rounds[1], rounds[2]))?;
        self.0.change(py, |learner| {
            *learner = part;
            Ok(())
        })
    }

    fn _load(&self, py: Python<'_>, path: PathBuf, given: Pairs) -> PyResult<()> {
        self.replace(py, given, || boost::Learner::load(&path))
    }

    fn _load_bytes(&self, py: Python<'_>, bytes: &[u8], given: Pairs) -> PyResult<()> {
        self.replace(py, given, || boost::Learner::from_bytes(bytes))
    }

    fn _load_snapshot(&self, py: Python<'_>, bytes: &[u8]) -> PyResult<()> {
        self.replace(py, Vec::new(), || boost::Learner::from_snapshot(bytes))
    }

    /// Every parameter, as JSON in XGBoost's layout.
    fn save_config(&self, py: Python<'_>) -> PyResult<String> {
        self.0.get(py, boost::Learner::config)
    }

    /// Takes the parameters in the text of `save_config`, which may be XGBoost's.
    fn load_config(&self, py: Python<'_>, config: &str) -> PyResult<()> {
        self.0.change(py, |learner| learner.load_config(config))
    }

    fn _save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.0.with(py, |learner| learner.save(&path))
    }

    /// The bytes of a model file, in the format `"ubj"` or `"json"`.
    #[pyo3(signature = (raw_format = "ubj"))]
    fn save_raw<'py>(
        &self,
        py: Python<'py>,
        raw_format: &str,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let pieces = self.0.with(py, |learner| match raw_format {
            "ubj" => learner.to_pieces(Format::Ubjson),
            "json" => learner.to_pieces(Format::Json),
            _ => {
                bail!("Unknown model format \"{raw_format}\"; `raw_format` is \"ubj\" or \"json\"")
            }
        })?;
        PyByteArray::new_with(py, pieces.iter().map(Vec::len).sum(), |bytes| join(&pieces, bytes))
    }

    /// As `save_raw`, for `pickle`, which would copy a `bytearray` twice more.
    fn _to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let pieces = self.0.with(py, |learner| learner.to_pieces(Format::Ubjson))?;
        PyBytes::new_with(py, pieces.iter().map(Vec::len).sum(), |bytes| join(&pieces, bytes))
    }

    fn _params(&self, py: Python<'_>) -> PyResult<Vec<(&'static str, String)>> {
        self.0.get(py, |learner| learner.lasting_params().pairs())
    }

    fn _set_params(&self, py: Python<'_>, pairs: Pairs) -> PyResult<()> {
        self.0.change(py, |learner| {
            let mut params = learner.params().clone();
            params.set_all(pairs)?;
            learner.set_params(params)
        })
    }

    fn _objective(&self, py: Python<'_>) -> PyResult<String> {
        self.0.get(py, |learner| learner.params().objective.to_string())
    }

    /// The text of the objective, if that is a user's loss.
    fn _loss(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.get(py, |learner| learner.params().loss().map(ToString::to_string))
    }

    /// A copy of the strings that are saved with the model.
    fn attributes(&self, py: Python<'_>) -> PyResult<BTreeMap<String, String>> {
        self.0.get(py, |learner| learner.attributes().clone())
    }

    fn _set_attributes(
        &self,
        py: Python<'_>,
        changes: BTreeMap<String, Option<String>>,
    ) -> PyResult<()> {
        self.0.change(py, |learner| {
            for (name, value) in changes {
                match value {
                    Some(value) => learner.attributes_mut().insert(name, value),
                    None => learner.attributes_mut().remove(&name),
                };
            }
            Ok(())
        })
    }

    #[getter(_classes)]
    fn classes(&self, py: Python<'_>) -> PyResult<Option<ClassList>> {
        self.0.get(py, |learner| learner.classes().cloned().map(ClassList::from))
    }

    #[setter(_classes)]
    fn set_classes(&self, py: Python<'_>, classes: ClassList) -> PyResult<()> {
        self.0.change(py, |learner| {
            learner.set_target(learner.label().map(String::from), Some(classes.into()));
            Ok(())
        })
    }

    /// The names of the columns, if the training data had any.
    #[getter]
    fn feature_names(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        self.0.get(py, |learner| learner.model()?.schema.names.as_deref().map(<[_]>::to_vec))
    }

    #[setter]
    fn set_feature_names(&self, py: Python<'_>, names: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let names = words(names)?;
        self.0.change(py, |learner| learner.set_names(names))
    }

    /// As the training data's `feature_types`. Setting them changes only dumps.
    #[getter]
    fn feature_types(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        self.0.get(py, |learner| {
            learner.model().and_then(|model| feature_types(&model.schema, &model.feature_types))
        })
    }

    #[setter]
    fn set_feature_types(&self, py: Python<'_>, types: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        let types = words(types)?;
        self.0.change(py, |learner| learner.set_feature_types(types))
    }

    /// The number of columns, or 0 if there is no model yet.
    fn num_features(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get(py, |learner| learner.model().map_or(0, |model| model.schema.columns))
    }

    /// The number of rounds in the model.
    fn num_boosted_rounds(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get(py, boost::Learner::rounds)
    }

    fn _outputs(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get(py, |learner| learner.model().map_or(0, |model| model.outputs))
    }

    /// The rounds up to the best one, or 0, which stands for all. A linear model has only its last.
    fn _best_rounds(&self, py: Python<'_>) -> PyResult<usize> {
        self.0.get(py, |learner| {
            let has_trees = learner.params().booster == boost::Booster::Trees;
            learner.best_round().filter(|_| has_trees).map_or(0, |best| best + 1)
        })
    }

    fn _is_linear(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.get(py, |learner| learner.params().booster == boost::Booster::Linear)
    }

    fn _schema(&self, py: Python<'_>) -> PyResult<Schema> {
        self.with_model(py, |model| Ok(Schema(model.schema.clone())))
    }

    /// Starts a model for `data`, unless there is one.
    fn _prepare(&self, py: Python<'_>, data: &Dataset, custom_objective: bool) -> PyResult<()> {
        self.change_with(py, data, |learner, data| {
            if custom_objective {
                learner.prepare_for_custom_loss(data)
            } else {
                learner.prepare(data)
            }
        })
    }

    fn _update(&self, py: Python<'_>, data: &Dataset) -> PyResult<()> {
        self.change_with(py, data, |learner, data| learner.update(data))
    }

    /// Each pair is gradients and Hessians.
    fn _boost(
        &self,
        data: &Bound<'_, Dataset>,
        for_leaves: [Bound<'_, PyAny>; 2],
        for_splits: Option<[Bound<'_, PyAny>; 2]>,
    ) -> PyResult<()> {
        let read = |[grad, hess]: [Bound<'_, PyAny>; 2]| -> PyResult<_> {
            Ok((Numbers::read(&grad, "grad")?, Numbers::read(&hess, "hess")?))
        };
        let (for_leaves, for_splits) = (read(for_leaves)?, for_splits.map(read).transpose()?);
        self.change_with(data.py(), data.get(), |learner, data| {
            let leaves = derivatives(&for_leaves, data.rows())?;
            match &for_splits {
                Some(pair) => learner.boost_reduced(data, derivatives(pair, data.rows())?, leaves),
                None => learner.boost(data, leaves.gradients, leaves.hessians),
            }
        })
    }

    fn _evaluate(&self, py: Python<'_>, data: &Dataset) -> PyResult<Vec<(String, f64)>> {
        let scores = self.change_with(py, data, |learner, data| learner.evaluate(data))?;
        Ok(scores.into_iter().map(|(metric, score)| (metric.to_string(), score)).collect())
    }

    fn _leaves_trees_out(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.get(py, |learner| learner.leaves_trees_out())
    }

    /// Predicts for data that is seen every round, with the new trees only.
    fn _cached_predict<'py>(
        &self,
        py: Python<'py>,
        data: &Dataset,
        margin: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let numbers = self.change_with(py, data, |learner, data| {
            let margins =
                Prediction { values: learner.margins(data)?, columns: learner.fitted()?.outputs };
            if margin { Ok(margins) } else { learner.params().predict(Cpu::new(1)?, margins) }
        });
        Numbers::from(numbers?).into_array(py, false)
    }

    /// Goes back to the best round: `always`, or only where later rounds have changed it.
    fn _keep_best_round(&self, py: Python<'_>, always: bool) -> PyResult<()> {
        self.0.change(py, |learner| {
            if always {
                learner.keep_best_round()
            } else {
                learner.settle_best_round()
            }
            Ok(())
        })
    }

    fn _forget_best_round(&self, py: Python<'_>) -> PyResult<()> {
        self.0.change(py, |learner| {
            learner.forget_best_round();
            Ok(())
        })
    }

    fn _trains_on_bins(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.get(py, |learner| learner.params().trains_on_bins())
    }

    fn _finish(&self, py: Python<'_>) -> PyResult<()> {
        self.0.change(py, |learner| {
            learner.finish();
            Ok(())
        })
    }

    fn _predict<'py>(
        &self,
        data: &Bound<'py, Dataset>,
        output: &str,
        rounds: [i64; 2],
        match_names: bool,
        training: bool,
        strict_shape: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let output = predict::any_output_of(output).map_err(call::exception)?;
        let request =
            Request { output, training, rounds, match_names, missing: f32::NAN, base_margin: None };
        request.run_on(data.py(), &self.0, data.get(), strict_shape)
    }

    /// Predicts straight from the caller's data, which may be anything that `DMatrix` takes but a
    /// path. `predict_type` is "value" or "margin". While `missing` is NaN, the model's own marker
    /// holds.
    #[pyo3(
        signature = (data, *, iteration_range = [0, 0], predict_type = "value", missing = f32::NAN,
            validate_features = true, base_margin = None, strict_shape = false),
        text_signature = "($self, data, *, iteration_range=(0, 0), predict_type='value', \
            missing=numpy.nan, validate_features=True, base_margin=None, strict_shape=False)"
    )]
    #[expect(clippy::too_many_arguments, reason = "the signature is XGBoost's")]
    fn inplace_predict<'py>(
        &self,
        data: &Bound<'py, PyAny>,
        iteration_range: [i64; 2],
        predict_type: &str,
        missing: Option<f32>,
        validate_features: bool,
        base_margin: Option<&Bound<'py, PyAny>>,
        strict_shape: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let request = Request {
            output: predict::output_of(predict_type).map_err(call::exception)?,
            training: false,
            rounds: iteration_range,
            match_names: validate_features,
            missing: missing.unwrap_or(f32::NAN),
            base_margin: base_margin.map(|m| Numbers::read(m, "base_margin")).transpose()?,
        };
        request.run(&self.0, data, strict_shape)
    }

    /// A column of probabilities for each of `classes`, from margins.
    fn _probabilities<'py>(
        &self,
        margins: &Bound<'py, PyAny>,
        classes: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, margins) = (margins.py(), Numbers::read(margins, "margins")?);
        let margins = Prediction { values: margins.values, columns: margins.columns };
        let convert = |learner: &boost::Learner| {
            learner.params().probabilities(Cpu::new(1)?, margins, classes)
        };
        Numbers::from(self.0.with_if(py, |_| true, convert)?).into_array(py, true)
    }
}

fn join(pieces: &[Vec<u8>], mut out: &mut [u8]) -> PyResult<()> {
    Ok(pieces.iter().try_for_each(|piece| out.write_all(piece))?)
}
