//! `tensorwood._native`, which converts between Python's objects and the Rust API.

mod array;
mod arrow;
mod call;
mod dataset;
mod files;
mod knobs;
mod learner;
mod numbers;
mod objects;
mod predict;
mod shared;
mod table;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::dataset::Dataset;
    #[pymodule_export]
    use crate::files::read_file;
    #[pymodule_export]
    use crate::knobs::{Guard, describe_knobs, get_knob, patch_knob, register_knob};
    #[pymodule_export]
    use crate::learner::{EarlyStopping, Learner};
    #[pymodule_export]
    use crate::table::{Categories, Table};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
