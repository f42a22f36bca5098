//! What `tensorwood.jit` calls, as the submodule `_native.jit`.

mod data;
mod entry;
mod graph;
mod host;
mod places;
mod program;
mod recorder;
mod syntax;
pub mod tracing;
mod types;
mod variant;

use pyo3::prelude::*;
use tensorwood::Error;
use tensorwood::jit::Stop;

pyo3::import_exception!(tensorwood._errors, GuardError);
pyo3::import_exception!(tensorwood._errors, ScriptError);

/// The exception for a program that failed. `classes` has those that its source raises.
#[cold]
fn exception(error: Error, classes: &Bound<'_, PyAny>) -> PyErr {
    match Stop::of(&error) {
        None => crate::tensor::exception(error),
        Some(Stop { class: None, message }) => GuardError::new_err(message.clone()),
        Some(Stop { class: Some(class), message }) => classes
            .call_method1("exception", (class, message))
            .map_or_else(|e| e, PyErr::from_value),
    }
}

/// Adds the submodule to the extension module.
pub fn export(parent: &Bound<'_, PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "jit")?;
    module.add_class::<entry::Entry>()?;
    module.add_class::<entry::Shortcut>()?;
    module.add_class::<variant::Variant>()?;
    module.add_class::<graph::PyBlock>()?;
    module.add_class::<graph::PyGraph>()?;
    module.add_class::<graph::PyNode>()?;
    module.add_class::<graph::PyValue>()?;
    module.add_class::<graph::Use>()?;
    module.add_class::<host::PyState>()?;
    module.add_class::<places::Watch>()?;
    module.add_class::<program::PyProgram>()?;
    module.add_class::<recorder::PyRecorder>()?;
    module.add_class::<recorder::Traced>()?;
    module.add_class::<syntax::Syntax>()?;
    module.add_class::<types::PyType>()?;
    module.add_function(wrap_pyfunction!(variant::last_executed_optimized_graph, &module)?)?;
    module.add_function(wrap_pyfunction!(host::compile, &module)?)?;
    module.add_function(wrap_pyfunction!(host::is_operation, &module)?)?;
    tracing::export(&module)?;
    tensorwood::jit::fusion_knob().map_err(crate::call::exception)?;
    parent.add("jit", module)
}
