//! Python's objects as the registry's values, and back.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyList, PyRange, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, PyTypeInfo, intern};
use tensorwood::tensor::registry::Value;
use tensorwood::tensor::{DType, Scalar};

use super::generator::PyGenerator;
use super::object::{PyOpaque, wrap_object};
use super::placement::{Device, Layout, MemoryFormat, require_cpu};
use super::{PyTensor, TensorError, TensorTypeError, dtype, numpy, type_name, wrap};
use crate::learner::Learner;

/// No op takes lists that are nested deeper, and a list may contain itself.
const MAX_NESTING: usize = 8;

/// `object` as a `T`, if it is one. A `cast` that fails takes time to say why.
#[inline]
pub fn as_a<'a, 'py, T: PyTypeInfo>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, T>> {
    object.is_instance_of::<T>().then(|| object.cast().ok())?
}

/// As [`as_a`], but not for a subclass.
#[inline]
pub fn exactly<'a, 'py, T: PyTypeInfo>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, T>> {
    object.is_exact_instance_of::<T>().then(|| object.cast_exact().ok())?
}

/// `object` as a tensor, if it is one.
#[inline]
pub fn as_tensor<'a, 'py>(object: &'a Bound<'py, PyAny>) -> Option<&'a Bound<'py, PyTensor>> {
    as_a(object)
}

/// An argument of an op.
#[inline]
pub fn to_value(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    nested_value(object, 0)
}

/// One of Python's or NumPy's real numbers, or `None` for anything else.
pub fn to_scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Some(truth) = exactly::<PyBool>(object) {
        Scalar::Bool(truth.is_true())
    } else if object.is_instance_of::<PyInt>() {
        Scalar::Int(integer(object)?)
    } else if let Some(number) = as_a::<PyFloat>(object) {
        Scalar::Float(number.value())
    } else {
        match numpy::scalar_dtype(object)? {
            None => return Ok(None),
            Some(dtype) if dtype.is_float() => Scalar::Float(object.extract()?),
            Some(DType::Bool) => Scalar::Bool(object.is_truthy()?),
            Some(_) => Scalar::Int(integer(object)?),
        }
    }))
}

#[inline]
pub fn integer(object: &Bound<'_, PyAny>) -> PyResult<i64> {
    object.extract().map_err(|error: PyErr| {
        if error.is_instance_of::<PyOverflowError>(object.py()) {
            TensorError::new_err(format!("{object} overflows int64; pass it as a float"))
        } else {
            error
        }
    })
}

/// `object`, if it is a tensor, a NumPy number or an object of our own classes, such as a dtype.
pub fn to_option(object: &Bound<'_, PyAny>) -> Option<Value> {
    let is_ours = as_tensor(object).is_some()
        || object.is_instance_of::<PyOpaque>()
        || object.is_instance_of::<Learner>()
        || object.is_instance_of::<dtype::PyDType>()
        || object.is_instance_of::<PyGenerator>()
        || object.is_instance_of::<Device>()
        || object.is_instance_of::<Layout>()
        || object.is_instance_of::<MemoryFormat>();
    if is_ours { to_value(object).ok() } else { to_scalar(object).ok()?.map(Value::from) }
}

fn nested_value(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Value> {
    if object.is_exact_instance_of::<PyInt>() {
        integer(object).map(Value::Int)
    } else if let Some(truth) = exactly::<PyBool>(object) {
        Ok(Value::Bool(truth.is_true()))
    } else if object.is_none() {
        Ok(Value::None)
    } else if let Some(tensor) = as_tensor(object) {
        Ok(Value::Tensor(tensor.get().tensor_attached(object.py())))
    } else if let Some(items) = as_a::<PyTuple>(object) {
        sequence(items.iter(), depth)
    } else if let Some(items) = as_a::<PyList>(object) {
        sequence(items.iter(), depth)
    } else if let Some(text) = as_a::<PyString>(object) {
        Ok(Value::Str(text.to_str()?.to_owned().into()))
    } else if let Some(dtype) = dtype::if_dtype(object) {
        Ok(Value::DType(dtype))
    } else if object.is_instance_of::<Device>() {
        require_cpu(Some(object)).map(|()| Value::Str("cpu".into()))
    } else if let Some(scalar) = to_scalar(object)? {
        Ok(scalar.into())
    } else if let Some(generator) = as_a::<PyGenerator>(object) {
        Ok(Value::Generator(generator.get().0.clone()))
    } else if let Some(opaque) = as_a::<PyOpaque>(object) {
        Ok(Value::Object(opaque.get().0.clone()))
    } else if let Some(booster) = as_a::<Learner>(object) {
        booster.get().trees(object.py()).map(Value::Object)
    } else if let Some(layout) = as_a::<Layout>(object) {
        Ok(Value::Str(layout.get().0.into()))
    } else if let Some(format) = as_a::<MemoryFormat>(object) {
        Ok(Value::Str(format.get().name.into()))
    } else if object.is_instance_of::<PyRange>() {
        nested_value(&object.py().get_type::<PyList>().call1((object,))?, depth)
    } else if numpy::is_array(object) {
        Err(TensorTypeError::new_err("a NumPy array is not a tensor; convert it with `as_tensor`"))
    } else if object.hasattr(intern!(object.py(), "__index__"))? {
        integer(object).map(Value::Int)
    } else {
        let kind = type_name(object);
        Err(TensorTypeError::new_err(format!("expected tensors, numbers or options, not {kind}")))
    }
}

/// The narrowest kind of list that holds `items`.
fn sequence<'py>(items: impl Iterator<Item = Bound<'py, PyAny>>, depth: usize) -> PyResult<Value> {
    if depth == MAX_NESTING {
        return Err(TensorTypeError::new_err("this list is nested too deeply to be an argument"));
    }
    let mut list = Value::Ints(Default::default());
    for item in items {
        match (&mut list, nested_value(&item, depth + 1)?) {
            (Value::Ints(all), Value::Int(item)) => all.push(item),
            (Value::Tensors(all), Value::Tensor(item)) => all.push(item),
            (Value::Floats(all), Value::Float(item)) => all.push(item),
            (Value::Floats(all), Value::Int(item)) => all.push(item as f64),
            (Value::Tuple(all), item) => all.push(item),
            (Value::Ints(all), Value::Tensor(item)) if all.is_empty() => {
                list = Value::Tensors(vec![item]);
            }
            (Value::Ints(all), Value::Float(item)) => {
                list = Value::Floats(all.iter().map(|&whole| whole as f64).chain([item]).collect());
            }
            (Value::Ints(all), item) => list = mixed(all.drain(..).map(Value::Int), item),
            (Value::Floats(all), item) => list = mixed(all.drain(..).map(Value::Float), item),
            (Value::Tensors(all), item) => list = mixed(all.drain(..).map(Value::Tensor), item),
            _ => unreachable!("`list` is always a list"),
        }
    }
    Ok(list)
}

fn mixed(items: impl Iterator<Item = Value>, last: Value) -> Value {
    Value::Tuple(items.chain([last]).collect())
}

/// A result of an op. Lists become tuples.
pub fn from_value(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Tensor(tensor) => wrap(py, tensor).map(Bound::into_any),
        Value::None => Ok(py.None().into_bound(py)),
        Value::Bool(truth) => truth.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::DType(dtype) => dtype::object(py, dtype).map(Bound::into_any),
        Value::Generator(generator) => PyGenerator(generator).into_bound_py_any(py),
        Value::Ints(all) => PyTuple::new(py, all).map(Bound::into_any),
        Value::Floats(all) => PyTuple::new(py, all).map(Bound::into_any),
        Value::Tensors(all) => {
            PyTuple::new(py, all.into_iter().map(PyTensor::from)).map(Bound::into_any)
        }
        Value::Tuple(all) => {
            let items = all.into_iter().map(|item| from_value(py, item));
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
        }
        Value::Object(object) => wrap_object(py, object),
        Value::Index(_) => Err(TensorTypeError::new_err("an index has no form in Python")),
    }
}
