//! Every function of the registry as one of Python's built-in functions or methods.
//!
//! The interpreter calls those fastest, but tells them nothing about which one was called. So each
//! gets an entry point of its own, which only adds its number.
#![expect(unsafe_code, reason = "PyO3 cannot make functions and methods at run time")]

use std::ffi::CString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use smallvec::SmallVec;
use tensorwood::tensor::registry::{self, Function};

use super::{PyTensor, invoke, signature};
use crate::call;

const ROW: usize = 32;

macro_rules! entry_points {
    ($($n:literal)*) => { entry_points!(@rows [$($n)*] $($n)*) };
    (@rows $all:tt $($high:literal)*) => { [$(entry_points!(@row $high $all)),*] };
    (@row $high:literal [$($low:literal)*]) => { [$(entry_point::<{ $high * ROW + $low }>),*] };
}

static ENTRY_POINTS: [[ffi::PyCFunctionFastWithKeywords; ROW]; ROW] = entry_points!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

unsafe extern "C" fn entry_point<const NUMBER: usize>(
    this: *mut PyObject,
    args: *const *mut PyObject,
    count: isize,
    names: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: the arguments are the interpreter's, unchanged.
    unsafe { enter(this, args, count, names, NUMBER) }
}

/// # Safety
///
/// The first four arguments must be those of a `METH_FASTCALL | METH_KEYWORDS` call, with a null
/// `this` for a function.
#[inline(never)]
unsafe extern "C" fn enter(
    this: *mut PyObject,
    args: *const *mut PyObject,
    count: isize,
    names: *mut PyObject,
    number: usize,
) -> *mut PyObject {
    // SAFETY: the interpreter calls while attached. `names` is null or a tuple of strings. `args`
    // holds `count` objects and then one for each name, and all of them outlive the call.
    let (py, this, names, args) = unsafe {
        let py = Python::assume_attached();
        let names = Borrowed::from_ptr_or_opt(py, names).map(|n| n.cast_unchecked::<PyTuple>());
        let count = count as usize + names.map_or(0, |names| names.len());
        let args = (0..count).map(move |k| Borrowed::from_ptr(py, args.add(k).read()));
        (py, Borrowed::from_ptr_or_opt(py, this), names, args)
    };
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let (mut objects, mut words) = (SmallVec::<[_; 8]>::new(), SmallVec::<[&str; 4]>::new());
        this.into_iter().chain(args).for_each(|object| objects.push(object));
        for name in names.iter().flat_map(|names| names.iter_borrowed()) {
            words.push(name.extract()?);
        }
        let function = &registry::functions()[number];
        if let Some(tracer) = crate::jit::tracing::recording(py) {
            let objects = PyTuple::new(py, objects)?;
            return tracer.call_method1("operation", (function.name, objects, names));
        }
        invoke::call(py, function, &objects, &words)
    }));
    outcome.unwrap_or_else(|panic| Err(call::panicked(panic))).map_or_else(
        |error| {
            error.restore(py);
            null_mut()
        },
        Bound::into_ptr,
    )
}

/// Describes function `number` to the interpreter, which needs that for as long as it runs.
fn define(number: usize, name: &str, is_method: bool) -> PyResult<*mut ffi::PyMethodDef> {
    let entry_point = ENTRY_POINTS.as_flattened().get(number).ok_or_else(|| {
        pyo3::exceptions::PyImportError::new_err("there are more functions than entry points")
    })?;
    let doc = signature::docstring(name, &registry::functions()[number], is_method);
    Ok(Box::into_raw(Box::new(ffi::PyMethodDef {
        ml_name: CString::new(name)?.into_raw(),
        ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: *entry_point },
        ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
        ml_doc: CString::new(doc)?.into_raw(),
    })))
}

/// A function's namespace ("" at the top, "Tensor", "nn.functional"), and its name there.
fn place(function: &Function) -> (&'static str, &'static str) {
    function.name.rsplit_once('.').unwrap_or(("", function.name))
}

/// The functions of a namespace, such as "linalg", by name. They say that they are from `module`.
#[pyfunction]
fn functions<'py>(namespace: &str, module: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyDict>> {
    let found = PyDict::new(module.py());
    for (number, function) in registry::functions().iter().enumerate() {
        let (home, name) = place(function);
        if home == namespace {
            let definition = define(number, name, false)?;
            // SAFETY: the definition is never freed, and the result is a new reference or null.
            let function = unsafe {
                let function = ffi::PyCFunction_NewEx(definition, null_mut(), module.as_ptr());
                Bound::from_owned_ptr_or_err(module.py(), function)?
            };
            found.set_item(name, function)?;
        }
    }
    Ok(found)
}

/// The name of the method of tensors that calls `function`, if there is one.
pub fn method_name(function: &'static Function) -> Option<&'static str> {
    let (_, name) = place(function);
    registry::method(name).is_some_and(|method| std::ptr::eq(method, function)).then_some(name)
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let (py, class) = (module.py(), module.py().get_type::<PyTensor>());
    let written_here = class.getattr("__dict__")?;
    for (number, function) in registry::functions().iter().enumerate() {
        let Some(name) = method_name(function) else { continue };
        if !written_here.contains(name)? {
            let definition = define(number, name, true)?;
            // SAFETY: the definition is never freed, and the result is a new reference or null.
            let method = unsafe {
                Bound::from_owned_ptr_or_err(
                    py,
                    ffi::PyDescr_NewMethod(class.as_type_ptr(), definition),
                )?
            };
            class.setattr(name, method)?;
        }
    }
    module.add_function(wrap_pyfunction!(functions, module)?)?;
    module.add_function(wrap_pyfunction!(signature::result_fields, module)?)?;
    module.add_function(wrap_pyfunction!(signature::describe_functions, module)?)
}
