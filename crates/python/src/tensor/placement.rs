//! Devices, layouts and memory formats. Programs may name any, but tensors have one of each.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyInt;

use super::{TensorError, TensorTypeError, type_name};

const DEVICE_TYPES: [&str; 7] = ["cpu", "cuda", "mps", "xpu", "xla", "hpu", "meta"];

/// A place for tensors, such as `device("cpu")`. Others can be named, but not used.
#[pyclass(frozen, eq, hash, name = "device", module = "tensorwood")]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Device {
    #[pyo3(get, name = "type")]
    kind: &'static str,
    #[pyo3(get)]
    index: Option<u32>,
}

impl Device {
    fn parse(object: &Bound<'_, PyAny>) -> PyResult<Self> {
        if let Ok(device) = object.cast::<Self>() {
            return Ok(*device.get());
        }
        if object.is_exact_instance_of::<PyInt>() {
            return Ok(Self { kind: "cuda", index: Some(object.extract()?) });
        }
        let text: &str = object.extract().map_err(|_| {
            TensorTypeError::new_err(format!("expected a device, not {}", type_name(object)))
        })?;
        let (kind, index) = match text.split_once(':') {
            Some((kind, index)) => (kind, index.parse().ok().map(Some)),
            None => (text, Some(None)),
        };
        match (DEVICE_TYPES.into_iter().find(|&known| known == kind), index) {
            (Some(kind), Some(index)) => Ok(Self { kind, index }),
            _ => Err(TensorError::new_err(format!("`{text}` is not a device; use \"cpu\""))),
        }
    }
}

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (r#type, index = None))]
    fn new(r#type: &Bound<'_, PyAny>, index: Option<u32>) -> PyResult<Self> {
        let device = Self::parse(r#type)?;
        if device.index.is_some() && index.is_some() {
            return Err(TensorError::new_err(format!("`{type}` has an index already")));
        }
        Ok(Self { index: index.or(device.index), ..device })
    }

    fn __getnewargs__(&self) -> (&'static str, Option<u32>) {
        (self.kind, self.index)
    }

    fn __str__(&self) -> String {
        self.index.map_or_else(|| self.kind.to_owned(), |index| format!("{}:{index}", self.kind))
    }

    fn __repr__(&self) -> String {
        let index = self.index.map_or_else(String::new, |index| format!(", index={index}"));
        format!("device(type='{}'{index})", self.kind)
    }
}

pub fn cpu(py: Python<'_>) -> PyResult<Bound<'_, Device>> {
    static CPU: PyOnceLock<Py<Device>> = PyOnceLock::new();
    let cpu = CPU.get_or_try_init(py, || Py::new(py, Device { kind: "cpu", index: None }))?;
    Ok(cpu.bind(py).clone())
}

/// Checks a `device` argument.
#[pyfunction]
pub fn require_cpu(device: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
    match device.map(Device::parse).transpose()? {
        Some(device) if device.kind != "cpu" => Err(off_cpu(device.kind)),
        _ => Ok(()),
    }
}

pub fn off_cpu(kind: &str) -> PyErr {
    TensorError::new_err(format!(
        "tensorwood's tensors live on the CPU, so `{kind}` cannot be used; pass \"cpu\", or choose \
         the device by `cuda.is_available()`"
    ))
}

/// Checks a `pin_memory` argument.
pub fn require_unpinned(pin_memory: bool) -> PyResult<()> {
    if pin_memory {
        return Err(TensorError::new_err("`pin_memory` needs a GPU; leave it out"));
    }
    Ok(())
}

/// How a tensor is stored: always `strided`.
#[pyclass(frozen, eq, hash, name = "layout", module = "tensorwood")]
#[derive(PartialEq, Eq, Hash)]
pub struct Layout(pub &'static str);

impl Layout {
    pub const STRIDED: Self = Self("strided");

    pub fn require_strided(&self) -> PyResult<()> {
        if *self == Self::STRIDED {
            return Ok(());
        }
        Err(TensorError::new_err(format!("tensors are `strided`, and cannot be `{}`", self.0)))
    }
}

#[pymethods]
impl Layout {
    fn __repr__(&self) -> String {
        format!("torch.{}", self.0)
    }

    fn __reduce__(&self) -> &'static str {
        self.0
    }
}

/// The order of a new tensor's elements in memory.
#[pyclass(frozen, name = "memory_format", module = "tensorwood")]
pub struct MemoryFormat {
    pub name: &'static str,
}

impl MemoryFormat {
    /// Whether it asks for row-major order, rather than for the order of the source.
    pub fn require_row_major(&self) -> PyResult<bool> {
        match self.name {
            "contiguous_format" => Ok(true),
            "preserve_format" => Ok(false),
            name => Err(TensorError::new_err(format!(
                "`{name}` is not supported; use `contiguous_format`, which gives the same values"
            ))),
        }
    }
}

#[pymethods]
impl MemoryFormat {
    fn __repr__(&self) -> String {
        format!("torch.{}", self.name)
    }

    fn __reduce__(&self) -> &'static str {
        self.name
    }
}

#[pymethods]
#[expect(non_upper_case_globals, reason = "Python's names")]
impl super::PyTensor {
    #[classattr]
    const is_cpu: bool = true;
    #[classattr]
    const is_cuda: bool = false;
    #[classattr]
    const is_mps: bool = false;
    #[classattr]
    const is_meta: bool = false;
    #[classattr]
    const is_sparse: bool = false;
    #[classattr]
    const is_nested: bool = false;
    #[classattr]
    const is_quantized: bool = false;

    /// Raises an error, since tensors live on the CPU.
    #[pyo3(signature = (*_args, **_options))]
    fn cuda(&self, _args: &Bound<'_, PyAny>, _options: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
        Err(off_cpu("cuda"))
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Device>()?;
    module.add_class::<Layout>()?;
    module.add_class::<MemoryFormat>()?;
    for name in ["strided", "sparse_coo"] {
        module.add(name, Layout(name))?;
    }
    for name in ["contiguous_format", "preserve_format", "channels_last"] {
        module.add(name, MemoryFormat { name })?;
    }
    module.add_function(wrap_pyfunction!(require_cpu, module)?)
}
