//! The native half of `Size`, a subclass of `tuple`.
#![expect(unsafe_code, reason = "PyO3 cannot extend `tuple` in the stable ABI")]

use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::Mutex;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyTuple, PyType};
use tensorwood::lock;
use tensorwood::tensor::Dims;

fn class(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "tensorwood._size", "Size")
}

pub fn is_size(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    object.is_instance(class(object.py())?)
}

/// `shape` as a `Size`.
pub fn size<'py>(py: Python<'py>, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
    // A program has few shapes and asks for them often. Sizes never change, so they can be shared.
    type Slot = Option<(Dims, Py<PyAny>)>;
    const SLOTS: usize = 251;
    static RECENT: Mutex<[Slot; SLOTS]> = Mutex::new([const { None }; SLOTS]);
    let recent = || lock(&RECENT);

    let slot = shape.iter().fold(1_usize, |hash, &n| hash.wrapping_mul(33).wrapping_add(n)) % SLOTS;
    if let Some((known, size)) = &recent()[slot]
        && known[..] == *shape
    {
        return Ok(size.bind(py).clone());
    }
    let size = tuple_of_class(class(py)?, PyTuple::new(py, shape)?.as_any())?;
    let _dropped_unlocked = recent()[slot].replace((shape.into(), size.clone().unbind()));
    Ok(size)
}

/// `items` as an object of a subclass of `tuple`, whose own `__new__` is not run.
pub fn tuple_of_class<'py>(
    class: &Bound<'py, PyType>,
    items: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    assert!(class.is_subclass_of::<PyTuple>()?, "{class} is a kind of tuple");
    // SAFETY: both are live, the class has been checked, and the result is new or null.
    unsafe {
        Bound::from_owned_ptr_or_err(class.py(), new_tuple(class.as_type_ptr(), items.as_ptr()))
    }
}

/// `tuple.__new__(class, items)`: a new reference, or null with an exception set.
///
/// # Safety
///
/// The thread must be attached, both objects live, and `class` a subclass of `tuple`.
unsafe fn new_tuple(
    class: *mut ffi::PyTypeObject,
    items: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the caller's promises. `tuple` has the slot, whose type is `newfunc`.
    unsafe {
        let new = ffi::PyType_GetSlot(&raw mut ffi::PyTuple_Type, ffi::Py_tp_new);
        let arguments = ffi::PyTuple_Pack(1, items);
        if arguments.is_null() {
            return null_mut();
        }
        let made = transmute::<*mut c_void, ffi::newfunc>(new)(class, arguments, null_mut());
        ffi::Py_DECREF(arguments);
        made
    }
}

/// As a tuple's, but a slice has the class of the whole. In Python, it would slow `x.shape[0]`.
unsafe extern "C" fn subscript(
    this: *mut ffi::PyObject,
    key: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: Python calls this slot while attached, with a live tuple and a live key. `tuple` has
    // the slot, whose type is `binaryfunc` and whose result is a new reference or null.
    unsafe {
        let inherited = ffi::PyType_GetSlot(&raw mut ffi::PyTuple_Type, ffi::Py_mp_subscript);
        let item = transmute::<*mut c_void, ffi::binaryfunc>(inherited)(this, key);
        if item.is_null() || ffi::PySlice_Check(key) == 0 {
            return item;
        }
        let part = new_tuple(ffi::Py_TYPE(this), item);
        ffi::Py_DECREF(item);
        part
    }
}

pub fn export(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_mp_subscript, pfunc: subscript as *mut _ },
        ffi::PyType_Slot { slot: 0, pfunc: null_mut() },
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"tensorwood._native.SliceKeepsClass".as_ptr(),
        basicsize: 0,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_BASETYPE) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the name is static, the slots end with zero, and sizes of zero inherit the layout.
    let class = unsafe {
        let class = ffi::PyType_FromSpecWithBases(&mut spec, (&raw mut ffi::PyTuple_Type).cast());
        Bound::from_owned_ptr_or_err(module.py(), class)?
    };
    module.add("SliceKeepsClass", class)
}
