//! Looking at the graph.

use std::sync::Arc;

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorwood::tensor::autograd::Node;

use super::function::PyRule;
use crate::tensor::PyTensor;

/// A recorded operation. That of a custom function also has the attributes of its context.
#[pyclass(frozen, name = "Node", module = "tensorwood.autograd.graph")]
pub struct PyNode(Arc<Node>);

#[pymethods]
impl PyNode {
    /// Such as `MulBackward`, or `AccumulateGrad` for a leaf.
    fn name(&self) -> &str {
        self.0.name()
    }

    /// For each input, the node that its gradient goes to, or None, and which output of it that is.
    #[getter]
    fn next_functions<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let edges = self.0.edges().iter().cloned();
        PyTuple::new(
            py,
            edges.map(|edge| edge.map_or((None, 0), |to| (Some(Self(to.node)), to.output))),
        )
    }

    fn __getattr__(&self, py: Python<'_>, name: &str) -> PyResult<Py<PyAny>> {
        match self.0.rule().and_then(|rule| rule.downcast_ref::<PyRule>()) {
            Some(rule) => rule.context.getattr(py, name),
            None => {
                Err(PyAttributeError::new_err(format!("{} has no attribute '{name}'", self.name())))
            }
        }
    }

    fn __eq__(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        Arc::as_ptr(&self.0).addr() >> 4
    }

    fn __repr__(&self) -> String {
        format!("<{} object at {:p}>", self.name(), self.0)
    }
}

#[pymethods]
impl PyTensor {
    /// The operation that made this tensor, if that was recorded.
    #[getter]
    fn grad_fn(&self) -> Option<PyNode> {
        self.tensor().grad_fn().map(PyNode)
    }
}
