//! Python's operators and container protocols, each a call of a function of the registry.
#![expect(unsafe_op_in_unsafe_fn, reason = "in what PyO3 generates inside a macro")]

use std::sync::LazyLock;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyIterator, PyString, PyTuple};
use tensorwood::tensor::registry::{self, Function, Value};
use tensorwood::tensor::{DType, Tensor};

use super::{
    PyTensor, TensorTypeError, construct, index, invoke, numpy, to_value, type_name, wrap,
};

/// The method of this name, looked up once.
macro_rules! method {
    ($name:expr) => {{
        static FOUND: LazyLock<&Function> =
            LazyLock::new(|| registry::method($name).expect("every operator has an op"));
        *FOUND
    }};
}

/// The other side of an operator: a tensor, a number or a NumPy array. For anything else, the
/// operator answers `NotImplemented`.
struct Other<'a, 'py>(Borrowed<'a, 'py, PyAny>);

impl<'a, 'py> FromPyObject<'a, 'py> for Other<'a, 'py> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        if is_plain_operand(&object)
            || numpy::is_array(&object)
            || numpy::scalar_dtype(&object)?.is_some()
        {
            return Ok(Self(object));
        }
        let kind = type_name(&object);
        Err(TensorTypeError::new_err(format!(
            "expected a tensor, a number or an array, not {kind}"
        )))
    }
}

#[inline]
fn is_plain_operand(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<PyFloat>()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyTensor>()
        || object.is_instance_of::<PyFloat>()
}

impl<'py> Other<'_, 'py> {
    /// A tensor in place of an array or a text. It is a copy, as an array may change once saved.
    #[inline]
    fn converted(&self) -> PyResult<Option<Bound<'py, PyAny>>> {
        if is_plain_operand(&self.0) || !(numpy::is_array(&self.0) || is_text(&self.0)) {
            return Ok(None);
        }
        Ok(Some(wrap(self.0.py(), construct::convert(&self.0, None, Some(true))?)?.into_any()))
    }
}

/// As [`Other`], or a string. A tensor of numbers equals no string, and says so by `NotImplemented`.
fn other_or_text<'a, 'py>(
    this: &Bound<'py, PyTensor>,
    object: &'a Bound<'py, PyAny>,
) -> PyResult<Other<'a, 'py>> {
    if this.get().peek(Tensor::dtype) == DType::String && is_text(object) {
        return Ok(Other(object.as_borrowed()));
    }
    object.extract()
}

/// Whether it is a string, or a column that could hold some.
fn is_text(object: &Bound<'_, PyAny>) -> bool {
    let is_column =
        || ["__array__", "__len__"].iter().all(|name| object.hasattr(*name).unwrap_or(false));
    object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>() || is_column()
}

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// Calls `function` on `this` and `other`, or on `other` and `this` if it `is_reflected`.
fn binary<'py>(
    function: &'static Function,
    this: &Bound<'py, PyTensor>,
    other: Other<'_, 'py>,
    is_reflected: bool,
) -> Object<'py> {
    let converted = other.converted()?;
    let other = converted.as_ref().map_or(other.0, Bound::as_borrowed);
    let own = this.as_any().as_borrowed();
    invoke::call(this.py(), function, &if is_reflected { [other, own] } else { [own, other] }, &[])
}

fn unary<'py>(function: &'static Function, this: &Bound<'py, PyTensor>) -> Object<'py> {
    invoke::call(this.py(), function, &[this.as_any().as_borrowed()], &[])
}

fn value_of(this: &Bound<'_, PyTensor>) -> Value {
    Value::Tensor(this.get().tensor_attached(this.py()))
}

/// Calls `function` on `values`, the first of which is `this`.
fn apply<'py>(
    function: &'static Function,
    this: &Bound<'py, PyTensor>,
    values: &mut [Value],
) -> Object<'py> {
    invoke::with_values(this.py(), function, values, &[], &[this.as_any().as_borrowed()])
}

macro_rules! operators {
    (
        arithmetic { $($name:literal $(or $direct:ident)?: $plain:ident $reflected:ident $in_place:ident,)* }
        comparison { $($test:literal: $comparison:ident,)* }
        unary { $($change:literal: $unary:ident,)* }
    ) => {
        #[pymethods]
        impl PyTensor {
            $(fn $plain<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> Object<'py> {
                $(if let Some(result) = invoke::on_small_pair(this, &other.0, |a, b| a.$direct(b)) {
                    return result;
                })?
                binary(method!($name), this, other, false)
            }

            fn $reflected<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> Object<'py> {
                binary(method!($name), this, other, true)
            }

            fn $in_place<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> PyResult<()> {
                binary(method!(concat!($name, "_")), this, other, false).map(drop)
            })*

            $(fn $comparison<'py>(this: &Bound<'py, Self>, other: &Bound<'py, PyAny>) -> Object<'py> {
                let Ok(other) = other_or_text(this, other) else {
                    return Ok(this.py().NotImplemented().into_bound(this.py()));
                };
                binary(method!($test), this, other, false)
            })*

            $(fn $unary<'py>(this: &Bound<'py, Self>) -> Object<'py> {
                unary(method!($change), this)
            })*
        }
    };
}

operators! {
    arithmetic {
        "add" or add: __add__ __radd__ __iadd__,
        "sub" or sub: __sub__ __rsub__ __isub__,
        "mul" or mul: __mul__ __rmul__ __imul__,
        "div" or div: __truediv__ __rtruediv__ __itruediv__,
        "floor_divide": __floordiv__ __rfloordiv__ __ifloordiv__,
        "remainder": __mod__ __rmod__ __imod__,
        "bitwise_and": __and__ __rand__ __iand__,
        "bitwise_or": __or__ __ror__ __ior__,
        "bitwise_xor": __xor__ __rxor__ __ixor__,
        "bitwise_left_shift": __lshift__ __rlshift__ __ilshift__,
        "bitwise_right_shift": __rshift__ __rrshift__ __irshift__,
    }
    comparison {
        "eq": __eq__,
        "ne": __ne__,
        "lt": __lt__,
        "le": __le__,
        "gt": __gt__,
        "ge": __ge__,
    }
    unary {
        "neg": __neg__,
        "positive": __pos__,
        "abs": __abs__,
        "bitwise_not": __invert__,
    }
}

fn refuse_modulus(modulus: Option<&Bound<'_, PyAny>>) -> PyResult<()> {
    modulus.map_or(Ok(()), |_| Err(TensorTypeError::new_err("`pow` of tensors takes no modulus")))
}

#[pymethods]
impl PyTensor {
    fn __pow__<'py>(
        this: &Bound<'py, Self>,
        other: Other<'_, 'py>,
        modulus: Option<&Bound<'py, PyAny>>,
    ) -> Object<'py> {
        refuse_modulus(modulus)?;
        binary(method!("pow"), this, other, false)
    }

    fn __rpow__<'py>(
        this: &Bound<'py, Self>,
        other: Other<'_, 'py>,
        modulus: Option<&Bound<'py, PyAny>>,
    ) -> Object<'py> {
        refuse_modulus(modulus)?;
        binary(method!("pow"), this, other, true)
    }

    fn __ipow__<'py>(
        this: &Bound<'py, Self>,
        other: Other<'_, 'py>,
        modulus: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        refuse_modulus(modulus)?;
        binary(method!("pow_"), this, other, false).map(drop)
    }

    fn __matmul__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> Object<'py> {
        binary(method!("matmul"), this, other, false)
    }

    fn __rmatmul__<'py>(this: &Bound<'py, Self>, other: Other<'_, 'py>) -> Object<'py> {
        binary(method!("matmul"), this, other, true)
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> Object<'py> {
        let index = Value::Index(index::parse(key)?);
        apply(method!("__getitem__"), this, &mut [value_of(this), index])
    }

    fn __setitem__<'py>(
        this: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<()> {
        let value = other_or_text(this, value)?;
        let index = Value::Index(index::parse(key)?);
        let value = to_value(value.converted()?.as_ref().unwrap_or(&value.0))?;
        let mut values = [value_of(this), index, value];
        apply(method!("__setitem__"), this, &mut values).map(drop)
    }

    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        if this.get().peek(Tensor::ndim) == 0 {
            return Err(TensorTypeError::new_err("a 0-d tensor cannot be iterated over"));
        }
        unary(method!("unbind"), this)?.try_iter()
    }

    fn __reversed__<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        this.call_method1("flip", (PyTuple::new(this.py(), [0])?,))
    }

    fn __contains__<'py>(this: &Bound<'py, Self>, element: &Bound<'py, PyAny>) -> PyResult<bool> {
        let element = other_or_text(this, element)?;
        binary(method!("eq"), this, element, false)?.call_method0("any")?.is_truthy()
    }

    /// The tensor with its dimensions in reverse order.
    #[getter(T)]
    fn reversed_dimensions<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let tensor = this.get().tensor_attached(this.py());
        let order = Value::Ints((0..tensor.ndim() as i64).rev().collect());
        apply(method!("permute"), this, &mut [Value::Tensor(tensor), order])
    }

    /// The tensor with its last two dimensions swapped.
    #[getter(mT)]
    fn transposed_matrices<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let mut values = [value_of(this), Value::Int(-2), Value::Int(-1)];
        apply(method!("transpose"), this, &mut values)
    }
}
