//! What a model tells of its trees or weights.

use std::path::PathBuf;

use numpy::{PyArray, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorwood::Result;
use tensorwood::boost::FeatureMap;

use crate::learner::Learner;
use crate::numbers::Numbers;

fn load(map: Option<PathBuf>) -> Result<Option<FeatureMap>> {
    map.map(FeatureMap::load).transpose()
}

#[pyfunction]
pub fn dump(
    py: Python<'_>,
    learner: &Learner,
    map: Option<PathBuf>,
    with_stats: bool,
    format: &str,
) -> PyResult<Vec<String>> {
    learner.with_model(py, |model| model.dump(&format.parse()?, load(map)?.as_ref(), with_stats))
}

/// Names, and an array with a score or a row of scores for each.
#[pyfunction]
pub fn feature_scores<'py>(
    py: Python<'py>,
    learner: &Learner,
    map: Option<PathBuf>,
    kind: &str,
) -> PyResult<(Vec<String>, Bound<'py, PyAny>)> {
    let (names, scores, shape) = learner.with_model(py, |model| {
        model.feature_scores(Some(kind.parse()?), load(map)?.as_ref(), None)
    })?;
    Ok((names, PyArray::from_vec(py, scores).reshape(shape)?.into_any()))
}

/// Each column's share of the importance; for a linear model, one for each output.
#[pyfunction]
pub fn importance_shares<'py>(
    py: Python<'py>,
    learner: &Learner,
    kind: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let shares = learner.with_model(py, |model| {
        let values = model.importance_shares(kind.map(str::parse).transpose()?)?;
        Ok(Numbers { values, columns: if model.linear.is_some() { model.outputs } else { 1 } })
    });
    shares?.into_array(py, false)
}

/// A list for each column of `trees_to_dataframe`.
#[pyfunction]
pub fn node_table<'py>(
    py: Python<'py>,
    learner: &Learner,
    map: Option<PathBuf>,
) -> PyResult<Bound<'py, PyTuple>> {
    let n = learner.with_model(py, |model| model.node_table(load(map)?.as_ref()))?;
    (
        n.tree, n.target, n.node, n.id, n.feature, n.split, n.yes, n.no, n.missing, n.gain,
        n.cover, n.category,
    )
        .into_pyobject(py)
}

/// A linear model's weights: a row for each column and then the biases.
#[pyfunction]
pub fn linear_weights<'py>(
    py: Python<'py>,
    learner: &Learner,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let weights = learner.with_model(py, |model| {
        Ok(model.linear.clone().map(|values| Numbers { values, columns: model.outputs }))
    });
    weights?.map(|weights| weights.into_array(py, true)).transpose()
}

#[pyfunction]
pub fn base_score<'py>(py: Python<'py>, learner: &Learner) -> PyResult<Bound<'py, PyAny>> {
    let values = learner.with_model(py, |model| Ok(model.base_score.clone()))?;
    Numbers { values, columns: 1 }.into_array(py, false)
}
