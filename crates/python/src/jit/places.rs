//! Where a program's state lives in Python, and what it assumes has not changed.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit};

/// A key of a dict, or an attribute of anything else.
pub struct Place {
    pub owner: Py<PyAny>,
    pub key: Py<PyAny>,
}

impl Place {
    #[inline]
    pub fn get<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        let (owner, key) = (self.owner.bind(py), self.key.bind(py));
        match owner.cast_exact::<PyDict>() {
            Ok(dict) => dict.get_item(key).ok()?,
            Err(_) => owner.getattr(key.cast::<PyString>().ok()?).ok(),
        }
    }

    pub fn set(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let (owner, key) = (self.owner.bind(value.py()), self.key.bind(value.py()));
        match owner.cast_exact::<PyDict>() {
            Ok(dict) => dict.set_item(key, value),
            Err(_) => owner.setattr(key.cast::<PyString>()?, value),
        }
    }
}

enum Check {
    /// It holds this, or nothing.
    Holds(Place, Option<Py<PyAny>>),
    /// A list has these items, or a dict these keys and values.
    Contents(Py<PyAny>, Vec<Py<PyAny>>),
    /// This function returns True.
    Passes(Py<PyAny>),
}

/// The Python values that a graph was made from, as they were then.
#[pyclass]
#[derive(Default)]
pub struct Watch(Vec<Check>);

#[pymethods]
impl Watch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Watches a key of a dict, or an attribute of anything else.
    fn place(&mut self, py: Python<'_>, owner: Py<PyAny>, key: Py<PyAny>) {
        let place = Place { owner, key };
        let now = place.get(py).map(Bound::unbind);
        self.0.push(Check::Holds(place, now));
    }

    /// Watches the items of a list or a dict.
    fn contents(&mut self, container: Bound<'_, PyAny>) {
        let mut items = Vec::new();
        each_part(&container, |part| {
            items.push(part.unbind());
            true
        });
        self.0.push(Check::Contents(container.unbind(), items));
    }

    /// Watches what a function of no arguments returns, which is True now.
    fn test(&mut self, function: Py<PyAny>) {
        self.0.push(Check::Passes(function));
    }

    /// Whether nothing has changed.
    #[inline]
    pub fn holds(&self, py: Python<'_>) -> bool {
        self.0.iter().all(|check| match check {
            Check::Holds(place, then) => match (place.get(py), then) {
                (Some(now), Some(then)) => is_same(&now, then.bind(py)),
                (now, then) => now.is_none() && then.is_none(),
            },
            Check::Contents(container, items) => {
                let mut then = items.iter();
                let is_next = |now| then.next().is_some_and(|then| is_same(&now, then.bind(py)));
                each_part(container.bind(py), is_next) && then.next().is_none()
            }
            Check::Passes(test) => {
                test.bind(py).call0().and_then(|holds| holds.is_truthy()).unwrap_or(false)
            }
        })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|check| match check {
            Check::Holds(place, then) => {
                [&place.owner, &place.key].into_iter().chain(then).try_for_each(|x| visit.call(x))
            }
            Check::Contents(container, items) => {
                items.iter().chain([container]).try_for_each(|x| visit.call(x))
            }
            Check::Passes(test) => visit.call(test),
        })
    }
}

/// Whether `test` passes each item of a list, or each key and value of a dict.
fn each_part<'py>(
    container: &Bound<'py, PyAny>,
    mut test: impl FnMut(Bound<'py, PyAny>) -> bool,
) -> bool {
    match (container.cast::<PyDict>(), container.cast::<PyList>()) {
        (Ok(dict), _) => dict.iter().all(|(key, value)| test(key) && test(value)),
        (_, list) => list.is_ok_and(|list| list.iter().all(test)),
    }
}

/// A number or a string may be another object with the same value.
#[inline]
fn is_same(now: &Bound<'_, PyAny>, then: &Bound<'_, PyAny>) -> bool {
    now.is(then)
        || match (now.cast_exact::<PyFloat>(), then.cast_exact::<PyFloat>()) {
            (Ok(now), Ok(then)) => now.value().to_bits() == then.value().to_bits(),
            _ => {
                (now.is_exact_instance_of::<PyInt>() || now.is_exact_instance_of::<PyString>())
                    && now.get_type().is(then.get_type())
                    && now.eq(then).unwrap_or(false)
            }
        }
}
