//! What `tensorwood.autograd` calls. Python code runs under none of the engine's locks.

mod function;
mod hooks;
mod modes;
mod node;
mod passes;

use pyo3::prelude::*;
use tensorwood::tensor::Tensor;
use tensorwood::{Error, Result, error};

pub use hooks::traverse;

/// Runs Python code for the engine. An exception reaches the engine's caller as itself.
pub fn callback<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::try_attach(|py| work(py).map_err(Error::from_callback))
        .unwrap_or_else(|| Err(error!("Python is shutting down")))
}

/// `grad` with a place for each element, since Python code may write to a gradient that it is given.
fn writable(grad: &Tensor) -> Result<Tensor> {
    if grad.is_dense() { Ok(grad.clone()) } else { grad.contiguous() }
}

/// Adds the classes and functions of autograd to the extension module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<node::PyNode>()?;
    module.add_class::<function::Recorded>()?;
    module.add_class::<hooks::HookHandle>()?;
    module.add_class::<hooks::Packing>()?;
    module.add_function(wrap_pyfunction!(function::attach_function, module)?)?;
    module.add_function(wrap_pyfunction!(passes::run_backward, module)?)?;
    module.add_function(wrap_pyfunction!(passes::run_grad, module)?)?;
    modes::export(module)
}
