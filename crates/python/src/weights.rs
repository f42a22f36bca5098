//! Safetensors files, as a list of named tensors and a dictionary of text.

use std::collections::HashMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tensorwood::tensor::file::Weights;

use crate::tensor::{PyTensor, run, wrap};

type Named<'py> = Vec<(String, Bound<'py, PyTensor>)>;
type Text = HashMap<String, String>;

fn gather(tensors: Named<'_>, metadata: Text) -> Weights {
    let tensors = tensors.into_iter().map(|(name, object)| (name, object.get().tensor())).collect();
    Weights { tensors, metadata }
}

fn spread(py: Python<'_>, weights: Weights) -> PyResult<(Named<'_>, Text)> {
    let named = weights.tensors.into_iter().map(|(name, tensor)| Ok((name, wrap(py, tensor)?)));
    Ok((named.collect::<PyResult<_>>()?, weights.metadata))
}

/// Writes a file, all at once or not at all.
#[pyfunction]
pub fn save_tensors(
    py: Python<'_>,
    tensors: Named<'_>,
    metadata: Text,
    path: PathBuf,
) -> PyResult<()> {
    let weights = gather(tensors, metadata);
    run(py, true, || weights.save(path))
}

/// The bytes that `save_tensors` writes.
#[pyfunction]
pub fn tensors_to_bytes<'py>(
    py: Python<'py>,
    tensors: Named<'_>,
    metadata: Text,
) -> PyResult<Bound<'py, PyBytes>> {
    let weights = gather(tensors, metadata);
    Ok(PyBytes::new(py, &run(py, true, || weights.to_bytes())?))
}

/// Reads a file.
#[pyfunction]
pub fn load_tensors(py: Python<'_>, path: PathBuf) -> PyResult<(Named<'_>, Text)> {
    spread(py, run(py, true, || Weights::load(path))?)
}

/// Reads a file's bytes.
#[pyfunction]
pub fn tensors_from_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<(Named<'py>, Text)> {
    spread(py, run(py, true, || Weights::from_bytes(bytes))?)
}
