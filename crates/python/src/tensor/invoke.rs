//! One call of a function of the registry, from Python's arguments to its result.

use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;
use tensorwood::tensor::Tensor;
use tensorwood::tensor::registry::{self, Argument, Function, Index, Op, Value};

use super::signature::result_class;
use super::value::{as_tensor, exactly};
use super::{MANY, PyTensor, from_value, run, size, to_value, wrap};

type Values = SmallVec<[Value; 6]>;

/// Calls `function` on `objects`, of which the last have `names`.
pub fn call<'py>(
    py: Python<'py>,
    function: &'static Function,
    objects: &[Borrowed<'_, 'py, PyAny>],
    names: &[&str],
) -> PyResult<Bound<'py, PyAny>> {
    let mut values = Values::new();
    for object in objects {
        // The commonest values are built in place: moving one costs as much as making it.
        if let Some(tensor) = exactly::<PyTensor>(object) {
            values.push(Value::Tensor(tensor.get().tensor_attached(py)));
        } else if let Some(number) = exactly::<PyFloat>(object) {
            values.push(Value::Float(number.value()));
        } else if let Some(Ok(number)) = exactly::<PyInt>(object).map(|number| number.extract()) {
            values.push(Value::Int(number));
        } else if let Some(tensor) = as_tensor(object) {
            values.push(Value::Tensor(tensor.get().tensor_attached(py)));
        } else {
            values.push(to_value(object).map_err(|error| in_call(py, function, error))?);
        }
    }
    with_values(py, function, &mut values, names, objects)
}

/// Calls `function` on `values`, which were made of `objects`, and of which the last have `names`.
#[inline]
pub fn with_values<'py>(
    py: Python<'py>,
    function: &'static Function,
    values: &mut [Value],
    names: &[&str],
    objects: &[Borrowed<'_, 'py, PyAny>],
) -> PyResult<Bound<'py, PyAny>> {
    // One tensor is the usual result, and is handed on as one word.
    let mut other = None;
    let is_long = may_be_long(values);
    let mut work = || {
        let outcome = match names {
            [] => function.call(values, &mut []),
            _ => with_names(function, values, names),
        };
        match outcome? {
            (Value::Tensor(tensor), _) => return Ok(Some(tensor)),
            outcome => other = Some(outcome),
        }
        Ok(None)
    };
    // An element-wise op never warns, and is too short to pay for listening.
    let tensor = if !is_long && function.overloads.iter().all(|op| op.lower.is_some()) {
        let outcome = catch_unwind(AssertUnwindSafe(&mut work));
        outcome.map_err(crate::call::panicked)?.map_err(super::exception)?
    } else {
        run(py, is_long, work)?
    };
    if let Some(tensor) = tensor {
        let mut given = objects.iter().filter_map(|object| as_tensor(object));
        return match given.find(|given| given.get().stands_for(py, &tensor)) {
            Some(given) => Ok(given.clone().into_any()),
            None => wrap(py, tensor).map(Bound::into_any),
        };
    }
    let (result, op) = other.expect("a result that is not a tensor is there");
    let result = from_value(py, result)?;
    match result_class(op) {
        Some(class) => with_fields(class, result),
        None => Ok(result),
    }
}

/// Calls an element-wise `op` on two small tensors, if that is what these are. Going through the
/// registry would take a sixth of the time.
#[inline(always)]
pub fn on_small_pair<'py>(
    first: &Bound<'py, PyTensor>,
    second: &Bound<'py, PyAny>,
    op: impl FnOnce(&Tensor, &Tensor) -> tensorwood::Result<Tensor>,
) -> Option<PyResult<Bound<'py, PyAny>>> {
    let (py, second) = (first.py(), exactly::<PyTensor>(second)?);
    let (a, b) = (first.get().tensor_attached(py), second.get().tensor_attached(py));
    (a.numel().saturating_add(b.numel()) < MANY).then(|| {
        let outcome =
            catch_unwind(AssertUnwindSafe(|| op(&a, &b))).map_err(crate::call::panicked)?;
        wrap(py, outcome.map_err(super::exception)?).map(Bound::into_any)
    })
}

#[inline(never)]
fn with_names(
    function: &Function,
    values: &mut [Value],
    names: &[&str],
) -> tensorwood::Result<(Value, &'static Op)> {
    let (positional, named) = values.split_at_mut(values.len() - names.len());
    let mut keywords = SmallVec::<[_; 4]>::new();
    for (&name, value) in names.iter().zip(named) {
        keywords.push((name, std::mem::take(value)));
    }
    function.call(positional, &mut keywords)
}

/// Calls the op `name`, which gives one tensor.
pub fn named(name: &str, values: &mut [Value]) -> tensorwood::Result<Tensor> {
    let function = registry::function(name).expect("the binding names only ops that exist");
    <&Tensor>::from_value(&function.call(values, &mut [])?.0).cloned()
}

/// Calls `function` with arguments in the form that Python's own functions get them.
pub fn call_function<'py>(
    function: &'static Function,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let (names, named) = (keywords.keys().to_tuple(), keywords.values().to_tuple());
    let names = names.iter_borrowed().map(|name| name.extract());
    let objects: Vec<_> = args.iter_borrowed().chain(named.iter_borrowed()).collect();
    call(args.py(), function, &objects, &names.collect::<PyResult<Vec<_>>>()?)
}

/// Whether the arguments are large, or hold numbers that could be the sizes of a large result.
#[inline]
fn may_be_long(values: &[Value]) -> bool {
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

/// `items` as a named tuple of `tensorwood.return_types`.
fn with_fields<'py>(class: &str, items: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static TYPES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = items.py();
    let types =
        TYPES.get_or_try_init(py, || py.import("tensorwood.return_types").map(Bound::unbind))?;
    let class = types.bind(py).getattr(class)?;
    size::tuple_of_class(class.cast()?, &items)
}

/// Says which function an argument was for.
#[cold]
fn in_call(py: Python<'_>, function: &Function, error: PyErr) -> PyErr {
    if !error.is_instance_of::<super::TensorError>(py) {
        return error;
    }
    PyErr::from_type(error.get_type(py), format!("{}: {}", function.name, error.value(py)))
}
