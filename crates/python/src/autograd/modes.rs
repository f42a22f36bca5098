//! Grad mode, inference mode and anomaly mode.

use pyo3::prelude::*;
use tensorwood::tensor::autograd::{self, Anomaly};

/// Whether this thread records operations.
#[pyfunction]
fn is_grad_enabled(py: Python<'_>) -> PyResult<bool> {
    if let Some(tracer) = crate::jit::tracing::recording(py) {
        tracer.call_method0("pin_grad_mode")?;
    }
    Ok(autograd::is_grad_enabled())
}

/// Whether this thread is in `inference_mode`.
#[pyfunction]
fn is_inference_mode_enabled() -> bool {
    autograd::is_inference_mode()
}

/// Whether this thread is in `grad`, or in a `backward` that was given `inputs`.
#[pyfunction]
fn is_partial_pass() -> bool {
    autograd::is_partial_pass()
}

/// Sets this thread's grad mode, and returns the one before.
#[pyfunction]
fn swap_grad_mode(mode: bool) -> bool {
    autograd::set_grad_enabled(mode)
}

/// Sets this thread's inference mode, and returns the one before.
#[pyfunction]
fn swap_inference_mode(mode: bool) -> bool {
    autograd::set_inference_mode(mode)
}

/// None if anomaly mode is off, and otherwise whether it looks for NaN.
#[pyfunction]
fn anomaly_mode() -> Option<bool> {
    autograd::anomaly_mode().map(|mode| mode.check_nan)
}

/// Sets what `anomaly_mode` gives.
#[pyfunction]
fn set_anomaly_mode(check_nan: Option<bool>) {
    fn locate() -> String {
        let stack = |py: Python<'_>| {
            py.import("traceback")?.call_method0("format_stack")?.extract::<Vec<String>>()
        };
        super::callback(stack).unwrap_or_default().concat()
    }
    autograd::set_anomaly_mode(check_nan.map(|check_nan| Anomaly { check_nan, locate }));
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(is_grad_enabled, module)?)?;
    module.add_function(wrap_pyfunction!(is_inference_mode_enabled, module)?)?;
    module.add_function(wrap_pyfunction!(is_partial_pass, module)?)?;
    module.add_function(wrap_pyfunction!(swap_grad_mode, module)?)?;
    module.add_function(wrap_pyfunction!(swap_inference_mode, module)?)?;
    module.add_function(wrap_pyfunction!(anomaly_mode, module)?)?;
    module.add_function(wrap_pyfunction!(set_anomaly_mode, module)?)?;
    module.add("MAX_DEPTH", autograd::MAX_DEPTH)
}
