//! One call of a function of the registry, from Python's arguments to its result.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple};
use smallvec::SmallVec;
use tensorwood::tensor::Tensor;
use tensorwood::tensor::registry::{self, Argument, Function, Index, Op, Value};

use super::signature::result_class;
use super::value::as_tensor;
use super::{MANY, from_value, run, to_value, wrap};

/// Calls `function` with positional arguments alone.
#[inline]
pub fn with_positional<'a, 'py: 'a>(
    py: Python<'py>,
    function: &'static Function,
    objects: impl Iterator<Item = Borrowed<'a, 'py, PyAny>> + Clone,
) -> PyResult<Bound<'py, PyAny>> {
    let mut values = SmallVec::<[Value; 4]>::new();
    for object in objects.clone() {
        values.push(to_value(&object).map_err(|error| in_call(py, function, error))?);
    }
    with_values(py, function, &mut values, objects)
}

/// Calls `function` with `values`, which were made of `objects`.
#[inline]
pub fn with_values<'a, 'py: 'a>(
    py: Python<'py>,
    function: &'static Function,
    values: &mut [Value],
    objects: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let (result, op) = run(py, may_be_long(values.iter()), || function.call(values, &mut []))?;
    to_python(py, result, op, objects)
}

/// Calls `function` with the last of `objects` given the `names`.
pub fn with_keywords<'py>(
    py: Python<'py>,
    function: &'static Function,
    objects: &[Borrowed<'_, 'py, PyAny>],
    names: &[Borrowed<'_, 'py, PyString>],
) -> PyResult<Bound<'py, PyAny>> {
    let convert =
        |object: &Bound<'_, PyAny>| to_value(object).map_err(|e| in_call(py, function, e));
    let (positional, named) = objects.split_at(objects.len() - names.len());
    let mut values = SmallVec::<[Value; 4]>::new();
    for object in positional {
        values.push(convert(object)?);
    }
    let mut keywords = SmallVec::<[(&str, Value); 4]>::new();
    for (name, object) in names.iter().zip(named) {
        keywords.push((name.to_str()?, convert(object)?));
    }
    let is_long = may_be_long(values.iter().chain(keywords.iter().map(|(_, value)| value)));
    let (result, op) = run(py, is_long, || function.call(&mut values, &mut keywords))?;
    to_python(py, result, op, objects.iter().copied())
}

/// Calls the op `name`, which gives one tensor. Unlike a Rust method, this is seen by a tracer.
pub fn named(name: &str, values: &mut [Value]) -> tensorwood::Result<Tensor> {
    let function = registry::function(name).expect("the binding names only ops that exist");
    <&Tensor>::from_value(&function.call(values, &mut [])?.0).cloned()
}

/// Whether the arguments are large, or hold numbers that could be the sizes of a large result.
#[inline]
fn may_be_long<'a>(values: impl Iterator<Item = &'a Value>) -> bool {
    let (mut elements, mut factor, mut extent) = (0_usize, 1_usize, 0.0_f64);
    let mut scale = |size: i64| factor = factor.saturating_mul(size.max(1) as usize);
    for value in values {
        let mut count = |tensor: &Tensor| elements = elements.saturating_add(tensor.numel());
        match value {
            Value::Tensor(tensor) => count(tensor),
            Value::Float(number) => extent = extent.max(number.abs()),
            Value::Int(size) => scale(*size),
            Value::Ints(sizes) => sizes.iter().copied().for_each(&mut scale),
            Value::Tensors(tensors) => tensors.iter().for_each(count),
            Value::Index(parts) => parts.iter().for_each(|part| {
                if let Index::Tensor(tensor) = part {
                    count(tensor);
                }
            }),
            _ => {}
        }
    }
    // Without tensors, even a float may be a size, as in `arange(1e9)`.
    let elements = if elements == 0 { (extent as usize).max(1) } else { elements };
    elements.saturating_mul(factor) >= MANY
}

#[inline]
fn to_python<'a, 'py: 'a>(
    py: Python<'py>,
    result: Value,
    op: &'static Op,
    mut arguments: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    match result {
        Value::Tensor(tensor) => {
            let is_it = |object: &Borrowed<'a, 'py, PyAny>| {
                as_tensor(object).is_some_and(|given| given.get().peek(|given| given.is(&tensor)))
            };
            match arguments.find(is_it) {
                Some(argument) => Ok(argument.to_owned()),
                None => wrap(py, tensor).map(Bound::into_any),
            }
        }
        _ => match result_class(op) {
            Some(class) => with_fields(class, from_value(py, result)?),
            None => from_value(py, result),
        },
    }
}

/// `items` as a named tuple of `tensorwood.return_types`.
fn with_fields<'py>(class: &str, items: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static TYPES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = items.py();
    let types =
        TYPES.get_or_try_init(py, || py.import("tensorwood.return_types").map(Bound::unbind))?;
    let class = types.bind(py).getattr(class)?;
    py.get_type::<PyTuple>().call_method1(intern!(py, "__new__"), (class, items))
}

/// Says which function an argument was for.
#[cold]
fn in_call(py: Python<'_>, function: &Function, error: PyErr) -> PyErr {
    if !error.is_instance_of::<super::TensorError>(py) {
        return error;
    }
    PyErr::from_type(error.get_type(py), format!("{}: {}", function.name, error.value(py)))
}
