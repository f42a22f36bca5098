//! What `tensorwood.knobs` calls.

use std::sync::Mutex;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensorwood::knobs::{self, Kind, Value};
use tensorwood::lock;

use crate::call::exception;

/// A knob's value as Python has it.
#[derive(IntoPyObject)]
pub enum Setting {
    Bool(bool),
    Integer(i64),
    Choice(String),
}

impl From<Value> for Setting {
    fn from(value: Value) -> Self {
        match value {
            Value::Bool(value) => Self::Bool(value),
            Value::Integer(value) => Self::Integer(value),
            Value::Choice(word) => Self::Choice(word.to_string()),
        }
    }
}

fn value_of(object: &Bound<'_, PyAny>) -> PyResult<Value> {
    if let Ok(value) = object.extract::<bool>() {
        Ok(value.into())
    } else if let Ok(word) = object.extract::<&str>() {
        Ok(word.into())
    } else if object.hasattr("__index__")? {
        Ok(object.extract::<i64>()?.into())
    } else {
        let kind = object.get_type().name()?;
        Err(PyTypeError::new_err(format!("a knob takes a bool, an int or a str, not {kind}")))
    }
}

/// Keeps a patch in force until `restore`, the end of its `with` block, or its collection.
#[pyclass(frozen, module = "tensorwood.knobs")]
pub struct Guard(Mutex<Option<knobs::Guard>>);

#[pymethods]
impl Guard {
    /// Ends the patch. Guards may end in any order, on any thread, and more than once.
    fn restore(&self) {
        lock(&self.0).take();
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        self.restore();
    }
}

#[pyfunction]
pub fn get_knob(name: &str) -> PyResult<Setting> {
    knobs::get(name).map(Setting::from).map_err(exception)
}

#[pyfunction]
pub fn patch_knob(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Guard> {
    let guard = knobs::patch(name, value_of(value)?).map_err(exception)?;
    Ok(Guard(Mutex::new(Some(guard))))
}

#[pyfunction]
pub fn register_knob(
    name: &str,
    default: &Bound<'_, PyAny>,
    doc: &str,
    choices: Vec<String>,
) -> PyResult<()> {
    let default = value_of(default)?;
    let kind = match default {
        _ if !choices.is_empty() => Kind::Choice(choices),
        Value::Bool(_) => Kind::Bool,
        Value::Integer(_) => Kind::Integer(i64::MIN..=i64::MAX),
        Value::Choice(_) => return Err(PyTypeError::new_err("a string knob needs `choices`")),
    };
    knobs::register(name, kind, default, doc).map(drop).map_err(exception)
}

/// A knob's value, its default, what it accepts and its documentation.
type Facts = (Setting, Setting, String, String);

#[pyfunction]
pub fn describe_knobs() -> PyResult<Vec<(String, Facts)>> {
    let describe = |knob: &knobs::Knob| {
        let (value, default) = (knob.get().map_err(exception)?, knob.default.clone());
        let facts = (value.into(), default.into(), knob.kind.to_string(), knob.doc.clone());
        Ok((knob.name.clone(), facts))
    };
    knobs::describe().iter().map(|knob| describe(knob)).collect()
}

/// How many threads a call uses now.
#[pyfunction]
pub fn thread_count() -> PyResult<usize> {
    tensorwood::Cpu::new(0).map(tensorwood::Cpu::threads).map_err(exception)
}
