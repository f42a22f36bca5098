//! Starting a backward pass.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensorwood::ensure;
use tensorwood::tensor::Tensor;
use tensorwood::tensor::autograd::{self, Options};

use crate::tensor::{PyTensor, run};

/// One tensor or any number of them, of which some may be None. None itself is no tensors.
fn optional_tensors(given: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<Option<Tensor>>> {
    let Some(given) = given else { return Ok(Vec::new()) };
    if let Ok(one) = given.cast::<PyTensor>() {
        return Ok(vec![Some(one.get().tensor())]);
    }
    let items =
        given.cast::<PyDict>().map_or_else(|_| given.clone(), |named| named.values().into_any());
    let tensor = |item: Bound<'_, PyAny>| {
        Ok(item.extract::<Option<PyRef<'_, PyTensor>>>()?.map(|tensor| tensor.tensor()))
    };
    items.try_iter()?.map(|item| tensor(item?)).collect()
}

fn tensors(given: &Bound<'_, PyAny>) -> PyResult<Vec<Tensor>> {
    let all: Option<Vec<_>> = optional_tensors(Some(given))?.into_iter().collect();
    all.ok_or_else(|| PyTypeError::new_err("outputs and inputs must be tensors, not None"))
}

/// Adds the gradients of `outputs` to the `grad` of `inputs`, or of every leaf.
#[pyfunction]
pub fn run_backward(
    outputs: &Bound<'_, PyAny>,
    seeds: Option<&Bound<'_, PyAny>>,
    retain_graph: Option<bool>,
    create_graph: bool,
    inputs: Option<&Bound<'_, PyAny>>,
) -> PyResult<()> {
    let py = outputs.py();
    let (outputs, seeds) = (tensors(outputs)?, optional_tensors(seeds)?);
    let inputs = inputs.map(tensors).transpose()?;
    run(py, true, || {
        ensure!(
            inputs.as_ref().is_none_or(|given| !given.is_empty()),
            "`inputs` cannot be empty; leave it out"
        );
        autograd::backward(
            &outputs,
            &seeds,
            inputs.as_deref(),
            Options { retain_graph, create_graph },
        )
    })
}

/// The gradients of `outputs` for each of `inputs`, or None where they do not depend on it.
#[pyfunction]
pub fn run_grad(
    outputs: &Bound<'_, PyAny>,
    seeds: Option<&Bound<'_, PyAny>>,
    retain_graph: Option<bool>,
    create_graph: bool,
    inputs: &Bound<'_, PyAny>,
) -> PyResult<Vec<Option<PyTensor>>> {
    let py = outputs.py();
    let (outputs, seeds, inputs) = (tensors(outputs)?, optional_tensors(seeds)?, tensors(inputs)?);
    let options = Options { retain_graph, create_graph };
    let grads = run(py, true, || autograd::grad(&outputs, &seeds, &inputs, options))?;
    Ok(grads.into_iter().map(|grad| grad.map(PyTensor::from)).collect())
}

#[pymethods]
impl PyTensor {
    /// Adds this tensor's gradient to the `grad` of every leaf that it depends on, or of `inputs`.
    ///
    /// `gradient` weighs its elements, and may be left out if there is only one.
    #[pyo3(signature = (gradient = None, retain_graph = None, create_graph = false, inputs = None))]
    fn backward(
        this: &Bound<'_, Self>,
        gradient: Option<&Bound<'_, PyAny>>,
        retain_graph: Option<bool>,
        create_graph: bool,
        inputs: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        run_backward(this, gradient, retain_graph, create_graph, inputs)
    }
}
