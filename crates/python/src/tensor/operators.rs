//! Python's operators and container protocols, each a call of a function of the registry.
#![expect(unsafe_op_in_unsafe_fn, reason = "in what PyO3 generates inside a macro")]

use std::sync::LazyLock;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyIterator, PyString, PyTuple};
use tensorwood::tensor::registry::{self, Function, Value};
use tensorwood::tensor::{DType, Tensor};

use super::value::to_operand;
use super::{PyTensor, TensorTypeError, construct, index, invoke, numpy, type_name};

/// The method of this name, looked up once.
macro_rules! method {
    ($name:expr) => {{
        static FOUND: LazyLock<&Function> =
            LazyLock::new(|| registry::method($name).expect("every operator has an op"));
        *FOUND
    }};
}

/// The other side of an operator: a tensor, a number or a NumPy array.
///
/// Failing to extract one makes the operator answer `NotImplemented`, so other faults are held.
struct Other(PyResult<Value>);

impl FromPyObject<'_, '_> for Other {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match to_operand(&object).transpose() {
            Some(value) => Ok(Self(value)),
            // A copy, since it may be saved for `backward` while the array changes.
            None if numpy::is_array(&object) => {
                Ok(Self(construct::convert(&object, None, Some(true)).map(Value::Tensor)))
            }
            None => Err(TensorTypeError::new_err(format!(
                "expected a tensor, a number or an array, not {}",
                type_name(&object)
            ))),
        }
    }
}

/// As [`Other`], or a string. A tensor of numbers equals no string, and says so by `NotImplemented`.
fn other_or_text(this: &Bound<'_, PyTensor>, object: &Bound<'_, PyAny>) -> PyResult<Other> {
    let is_text = object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>();
    if is_text && this.get().peek(Tensor::dtype) == DType::String {
        return Ok(Other(construct::convert(object, None, None).map(Value::Tensor)));
    }
    object.extract()
}

type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// Calls `function` on `this` and `other`, or on `other` and `this` if it `is_reflected`.
fn binary<'py>(
    function: &'static Function,
    this: &Bound<'py, PyTensor>,
    other: Other,
    is_reflected: bool,
) -> Object<'py> {
    let (own, other) = (Value::Tensor(this.get().tensor()), other.0?);
    let mut values = if is_reflected { [other, own] } else { [own, other] };
    apply(function, this, &mut values)
}

fn apply<'py>(
    function: &'static Function,
    this: &Bound<'py, PyTensor>,
    values: &mut [Value],
) -> Object<'py> {
    invoke::with_values(this.py(), function, values, [this.as_any().as_borrowed()].into_iter())
}

fn unary<'py>(function: &'static Function, this: &Bound<'py, PyTensor>) -> Object<'py> {
    apply(function, this, &mut [Value::Tensor(this.get().tensor())])
}

macro_rules! operators {
    (
        arithmetic { $($name:literal: $plain:ident $reflected:ident $in_place:ident,)* }
        comparison { $($test:literal: $comparison:ident,)* }
        unary { $($change:literal: $unary:ident,)* }
    ) => {
        #[pymethods]
        impl PyTensor {
            $(fn $plain<'py>(this: &Bound<'py, Self>, other: Other) -> Object<'py> {
                binary(method!($name), this, other, false)
            }

            fn $reflected<'py>(this: &Bound<'py, Self>, other: Other) -> Object<'py> {
                binary(method!($name), this, other, true)
            }

            fn $in_place(this: &Bound<'_, Self>, other: Other) -> PyResult<()> {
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
        "add": __add__ __radd__ __iadd__,
        "sub": __sub__ __rsub__ __isub__,
        "mul": __mul__ __rmul__ __imul__,
        "div": __truediv__ __rtruediv__ __itruediv__,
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
        other: Other,
        modulus: Option<&Bound<'py, PyAny>>,
    ) -> Object<'py> {
        refuse_modulus(modulus)?;
        binary(method!("pow"), this, other, false)
    }

    fn __rpow__<'py>(
        this: &Bound<'py, Self>,
        other: Other,
        modulus: Option<&Bound<'py, PyAny>>,
    ) -> Object<'py> {
        refuse_modulus(modulus)?;
        binary(method!("pow"), this, other, true)
    }

    fn __ipow__(
        this: &Bound<'_, Self>,
        other: Other,
        modulus: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        refuse_modulus(modulus)?;
        binary(method!("pow_"), this, other, false).map(drop)
    }

    fn __matmul__<'py>(this: &Bound<'py, Self>, other: Other) -> Object<'py> {
        binary(method!("matmul"), this, other, false)
    }

    fn __rmatmul__<'py>(this: &Bound<'py, Self>, other: Other) -> Object<'py> {
        binary(method!("matmul"), this, other, true)
    }

    fn __getitem__<'py>(this: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> Object<'py> {
        let index = Value::Index(index::parse(key)?);
        apply(method!("__getitem__"), this, &mut [Value::Tensor(this.get().tensor()), index])
    }

    fn __setitem__(
        this: &Bound<'_, Self>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let value = other_or_text(this, value)?;
        let index = Value::Index(index::parse(key)?);
        let mut values = [Value::Tensor(this.get().tensor()), index, value.0?];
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

    fn __contains__(this: &Bound<'_, Self>, element: &Bound<'_, PyAny>) -> PyResult<bool> {
        let element = other_or_text(this, element)?;
        binary(method!("eq"), this, element, false)?.call_method0("any")?.is_truthy()
    }

    /// The tensor with its dimensions in reverse order.
    #[getter(T)]
    fn reversed_dimensions<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let tensor = this.get().tensor();
        let order = Value::Ints((0..tensor.ndim() as i64).rev().collect());
        apply(method!("permute"), this, &mut [Value::Tensor(tensor), order])
    }

    /// The tensor with its last two dimensions swapped.
    #[getter(mT)]
    fn transposed_matrices<'py>(this: &Bound<'py, Self>) -> Object<'py> {
        let mut values = [Value::Tensor(this.get().tensor()), Value::Int(-2), Value::Int(-1)];
        apply(method!("transpose"), this, &mut values)
    }
}
