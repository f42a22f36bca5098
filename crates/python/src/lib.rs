//! `tensorwood._native`, which converts between Python's objects and the Rust API.

mod array;
mod arrow;
mod autograd;
mod batches;
mod call;
mod classes;
mod collective;
mod dataset;
mod device;
mod dlpack;
mod export;
mod files;
mod info;
mod inspect;
mod jit;
mod knobs;
mod learner;
mod loss;
mod numbers;
mod objects;
mod optim;
mod predict;
mod schema;
mod shared;
mod stopping;
mod table;
mod task;
mod tensor;
mod trees;
mod weights;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::batches::Batches;
    #[pymodule_export]
    use crate::collective::{Group, Tracker};
    #[pymodule_export]
    use crate::dataset::Dataset;
    #[pymodule_export]
    use crate::device::{DeviceTable, compile_kernels};
    #[pymodule_export]
    use crate::files::{is_saved_matrix, read_file, replace_file};
    #[pymodule_export]
    use crate::inspect::{
        base_score, dump, feature_scores, importance_shares, linear_weights, node_table,
    };
    #[pymodule_export]
    use crate::knobs::{Guard, describe_knobs, get_knob, patch_knob, register_knob, thread_count};
    #[pymodule_export]
    use crate::learner::Learner;
    #[pymodule_export]
    use crate::loss::Loss;
    #[pymodule_export]
    use crate::optim::{clip_grad_norm, clip_grad_value, optimizer_step, zero_grad};
    #[pymodule_export]
    use crate::schema::Schema;
    #[pymodule_export]
    use crate::stopping::EarlyStopping;
    #[pymodule_export]
    use crate::table::{Categories, Table};
    #[pymodule_export]
    use crate::task::Task;
    #[pymodule_export]
    use crate::weights::{load_tensors, save_tensors, tensors_from_bytes, tensors_to_bytes};

    /// Runs the `tensorwood` command, and returns the status that its binary would exit with.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| tensorwood_cli::run(arguments))
    }

    /// The end of a message about a misspelt name.
    #[pyfunction]
    fn suggestion(name: &str, known: Vec<String>) -> String {
        tensorwood::suggestion(name, known.iter().map(String::as_str))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::call::make_panics_ordinary(module.py())?;
        crate::tensor::export(module)?;
        crate::autograd::export(module)?;
        crate::jit::export(module)?;
        module.add("IS_DEBUG_BUILD", cfg!(debug_assertions))?;
        let [major, minor, patch] = tensorwood::boost::XGBOOST_VERSION;
        module.add("XGBOOST_VERSION", format!("{major}.{minor}.{patch}"))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
