//! Custom functions written in Python.

use std::sync::{Arc, Weak};

use pyo3::intern;
use pyo3::prelude::*;
use tensorwood::tensor::autograd::{self, Node, Pass, Role, Rule};
use tensorwood::{Result, error};

use super::callback;
use crate::tensor::{PyTensor, run, wrap};

type Object<'py> = Bound<'py, PyTensor>;

/// Calls the `_backward` of a context. Any number of threads may be in it, as may its own callees.
pub struct PyRule {
    pub context: Py<PyAny>,
    /// Whether an unused output's gradient is passed as zeros, rather than as None.
    materializes: bool,
}

impl Rule for PyRule {
    fn backward(&self, pass: &mut Pass<'_>) -> Result<()> {
        let incoming = |(output, grad): (usize, &Option<_>)| match grad {
            Some(grad) => super::writable(grad).map(Some),
            None => self.materializes.then(|| pass.grad_or_zeros(output)).transpose(),
        };
        let grads = pass.grads().iter().enumerate().map(incoming).collect::<Result<Vec<_>>>()?;
        let given = callback(|py| {
            let grads: Vec<_> = grads.into_iter().map(|grad| grad.map(PyTensor::from)).collect();
            let given = self.context.bind(py).call_method1(intern!(py, "_backward"), (grads,))?;
            let given: Vec<Option<Object<'_>>> = given.extract()?;
            Ok(given.into_iter().map(|grad| Some(grad?.get().tensor())).collect::<Vec<_>>())
        })?;
        for (input, grad) in given.into_iter().enumerate() {
            grad.into_iter().for_each(|grad| pass.set(input, grad));
        }
        Ok(())
    }
}

/// A context's way back to its node, which owns it.
#[pyclass(frozen)]
pub struct Recorded(Weak<Node>);

#[pymethods]
impl Recorded {
    /// The first `count` saved tensors.
    fn saved(&self, py: Python<'_>, count: usize) -> PyResult<Vec<Option<PyTensor>>> {
        let saved = run(py, false, || {
            let node = self.0.upgrade().ok_or_else(|| {
                error!(
                    "the saved tensors were freed with this function's outputs; keep one of those"
                )
            })?;
            (0..count).map(|index| node.saved(index, true)).collect::<Result<Vec<_>>>()
        })?;
        Ok(saved.into_iter().map(|tensor| tensor.map(PyTensor::from)).collect())
    }
}

/// Records a custom function, and gives the objects that stand for its outputs from now on.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are what a context has collected")]
pub fn attach_function<'py>(
    name: String,
    context: Bound<'py, PyAny>,
    inputs: Vec<Option<Object<'py>>>,
    mut outputs: Vec<Object<'py>>,
    saved: Vec<Option<Object<'py>>>,
    dirty: Vec<Object<'py>>,
    constant: Vec<Object<'py>>,
    materializes: bool,
) -> PyResult<(Vec<Object<'py>>, Option<Recorded>)> {
    let py = context.py();
    let role = |output: &Object<'py>| match [&dirty, &constant]
        .map(|list| list.iter().any(|other| other.is(output)))
    {
        [true, _] => Role::ChangedInput,
        [_, true] => Role::Constant,
        _ => Role::Result,
    };
    let roles: Vec<_> = outputs.iter().map(role).collect();
    let [inputs, saved] = [inputs, saved]
        .map(|list| list.into_iter().map(|item| Some(item?.get().tensor())).collect::<Vec<_>>());
    let [inputs, saved] =
        [&inputs, &saved].map(|list| list.iter().map(Option::as_ref).collect::<Vec<_>>());
    let mut tensors: Vec<_> = outputs.iter().map(|output| output.get().tensor()).collect();
    let rule = PyRule { context: context.unbind(), materializes };
    let node = run(py, false, || {
        autograd::attach(name.into(), &inputs, &mut tensors, &roles, &saved, Box::new(rule))
    })?;
    for (object, tensor) in outputs.iter_mut().zip(tensors) {
        if !object.get().peek(|own| own.is(&tensor)) {
            *object = wrap(py, tensor)?;
        }
    }
    Ok((outputs, node.map(|node| Recorded(Arc::downgrade(&node)))))
}
