//! `tensorwood._native`, which converts between Python's objects and the Rust API.

mod array;
mod arrow;
mod call;
mod dataset;
mod device;
mod files;
mod info;
mod knobs;
mod learner;
mod numbers;
mod objects;
mod predict;
mod shared;
mod table;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::panic::catch_unwind;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::dataset::Dataset;
    #[pymodule_export]
    use crate::device::{DeviceTable, compile_kernels};
    #[pymodule_export]
    use crate::files::read_file;
    #[pymodule_export]
    use crate::knobs::{Guard, describe_knobs, get_knob, patch_knob, register_knob};
    #[pymodule_export]
    use crate::learner::{EarlyStopping, Learner};
    #[pymodule_export]
    use crate::table::{Categories, Table};

    /// Runs the `tensorwood` command, and returns the status that its binary would exit with.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        const PANICKED: u8 = 101;
        py.detach(|| catch_unwind(|| tensorwood_cli::run(arguments)).unwrap_or(PANICKED))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
