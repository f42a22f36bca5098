//! The Python face of tensors. Ops need no code here: [`functions`] exposes the whole registry.

mod class;
mod construct;
mod copying;
mod dlpack;
mod dtype;
mod functions;
mod generator;
mod holder;
mod index;
mod invoke;
mod nested;
mod numpy;
mod object;
mod operators;
mod placement;
mod reading;
mod signature;
mod size;
mod strings;
mod value;

use pyo3::prelude::*;
use tensorwood::{ErrorKind, Result};

pub use dtype::Given;
pub use holder::{PyTensor, wrap};
pub use invoke::call_function;
pub use value::{from_value, to_option, to_value};

use crate::call;

pyo3::import_exception!(tensorwood._errors, TensorError);
pyo3::import_exception!(tensorwood._errors, TensorIndexError);
pyo3::import_exception!(tensorwood._errors, TensorTypeError);

/// Work on this many elements lets other Python threads run.
pub const MANY: usize = 1 << 12;

/// Runs `work` on tensors. Its errors and panics become exceptions, and its warnings Python's.
///
/// Unlike [`call::long`], it never polls for Ctrl-C. That needs the GIL, whose holder may be
/// waiting for a storage that `work` has locked.
#[inline]
pub fn run<T: Send>(
    py: Python<'_>,
    release_gil: bool,
    work: impl FnOnce() -> Result<T> + Send,
) -> PyResult<T> {
    call::guarded(py, exception, || if release_gil { py.detach(work) } else { work() })
}

/// The exception for an error about tensors. Code written for PyTorch expects a `RuntimeError`.
#[cold]
pub fn exception(error: tensorwood::Error) -> PyErr {
    call::raised_by_callback(&error).unwrap_or_else(|| match error.kind() {
        ErrorKind::Value | ErrorKind::Memory => TensorError::new_err(error.to_string()),
        ErrorKind::Index => TensorIndexError::new_err(error.to_string()),
        ErrorKind::Type => TensorTypeError::new_err(error.to_string()),
        _ => call::exception(error),
    })
}

/// The name of an object's class, for messages.
pub fn type_name(object: &Bound<'_, PyAny>) -> String {
    object
        .get_type()
        .fully_qualified_name()
        .map_or_else(|_| "?".to_owned(), |name| name.to_string())
}

/// Adds the classes and functions of tensors to the extension module.
pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyTensor>()?;
    module.add_class::<generator::PyGenerator>()?;
    module.add_class::<object::PyOpaque>()?;
    construct::export(module)?;
    copying::export(module)?;
    dlpack::export(module)?;
    dtype::export(module)?;
    functions::export(module)?;
    placement::export(module)?;
    reading::export(module)?;
    strings::export(module)?;
    size::export(module)
}
