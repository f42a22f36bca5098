//! What the estimators need to know of an objective.

use pyo3::prelude::*;
use tensorwood::boost::Objective;

use crate::call;

/// What an objective learns from its labels.
#[pyclass(frozen, eq, module = "tensorwood._native")]
#[derive(PartialEq)]
pub enum Task {
    Numbers,
    TwoClasses,
    ManyClasses,
    Ranks,
}

#[pymethods]
impl Task {
    #[staticmethod]
    fn of(objective: &str) -> PyResult<Self> {
        Ok(match objective.parse::<Objective>().map_err(call::exception)? {
            objective if objective.is_multiclass() => Self::ManyClasses,
            objective if objective.has_classes() => Self::TwoClasses,
            // Its labels may be proportions, but its margins are log-odds all the same.
            Objective::RegLogistic => Self::TwoClasses,
            objective if objective.is_ranking() => Self::Ranks,
            _ => Self::Numbers,
        })
    }
}
