//! The rule behind the callback `EarlyStopping`.

use pyo3::prelude::*;
use tensorwood::boost::{self, Metric};

use crate::learner::Learner;
use crate::shared::Shared;

/// The rule behind the callback of the same name.
#[pyclass(frozen, module = "tensorwood._native")]
pub struct EarlyStopping(Shared<boost::EarlyStopping>);

#[pymethods]
impl EarlyStopping {
    #[new]
    fn new(patience: usize, metric: &str, maximize: Option<bool>, min_delta: f64) -> Self {
        // A custom metric's direction is guessed from its name, as XGBoost guesses it.
        let guess = |_| ["auc", "map", "ndcg", "pre"].iter().any(|start| metric.starts_with(start));
        let known = metric.parse().map_or_else(guess, |metric: Metric| metric.higher_is_better());
        let rule = boost::EarlyStopping::new(patience, maximize.unwrap_or(known));
        Self(Shared::new(rule.with_min_delta(min_delta)))
    }

    fn observe(&self, py: Python<'_>, learner: &Learner, score: f64) -> PyResult<bool> {
        self.0.change(py, |rule| Ok(rule.observe(&mut *learner.shared().write()?, score)))
    }
}
