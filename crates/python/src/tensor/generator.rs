//! The class `Generator`.

use std::hash::{BuildHasher, RandomState};

use pyo3::prelude::*;
use tensorwood::tensor::{DType, Generator, Tensor};

use super::placement::{self, Device};
use super::{PyTensor, TensorError, exception, run};

/// A source of random numbers, which do not depend on the number of threads.
#[pyclass(frozen, name = "Generator", module = "tensorwood")]
pub struct PyGenerator(pub Generator);

#[pymethods]
impl PyGenerator {
    #[new]
    #[pyo3(signature = (device = None))]
    fn new(device: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        placement::require_cpu(device)?;
        Ok(Self(Generator::new(0)))
    }

    /// The generator that ops use when they are given none.
    #[staticmethod]
    fn _default() -> Self {
        Self(Generator::global().clone())
    }

    /// Starts again from `seed`, and returns the generator.
    fn manual_seed<'py>(
        this: Bound<'py, Self>,
        seed: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Self>> {
        let bits = seed.extract::<i64>().map(i64::cast_unsigned).or_else(|_| seed.extract());
        this.get().0.seed(bits.map_err(|_: PyErr| {
            TensorError::new_err(format!("a seed is an integer of at most 64 bits, not {seed:?}"))
        })?);
        Ok(this)
    }

    /// Starts again from an unpredictable seed, and returns that.
    fn seed(&self) -> u64 {
        // The keys come from the system, but a forked child inherits them.
        let seed = RandomState::new().hash_one(std::process::id());
        self.0.seed(seed);
        seed
    }

    /// The last seed.
    fn initial_seed(&self) -> u64 {
        self.0.initial_seed()
    }

    /// The state, as a tensor of bytes for `set_state`.
    fn get_state(&self) -> PyResult<PyTensor> {
        let bytes = self.0.state().map(u64::to_le_bytes);
        let bytes = bytes.as_flattened();
        Ok(Tensor::from_slice(bytes, &[bytes.len()]).map_err(exception)?.into())
    }

    /// Goes back to a state from `get_state`, and returns the generator.
    fn set_state<'py>(this: Bound<'py, Self>, new_state: &PyTensor) -> PyResult<Bound<'py, Self>> {
        let (state, generator) = (new_state.tensor(), &this.get().0);
        run(this.py(), false, || {
            tensorwood::ensure!(
                state.dtype() == DType::U8 && state.shape() == [16],
                "a generator's state is the 16 bytes that `get_state` gives, not {} of shape {:?}",
                state.dtype(),
                state.shape()
            );
            let bytes = state.to_vec::<u8>()?;
            let words = bytes.as_chunks().0;
            generator.set_state([words[0], words[1]].map(u64::from_le_bytes));
            Ok(())
        })?;
        Ok(this)
    }

    /// Always the CPU.
    #[getter]
    fn device<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Device>> {
        placement::cpu(py)
    }

    fn __getstate__(&self) -> [u64; 2] {
        self.0.state()
    }

    fn __setstate__(&self, state: [u64; 2]) {
        self.0.set_state(state);
    }
}
