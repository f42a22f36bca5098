//! Where a program's state lives in Python, and what it assumes has not changed.

#![expect(unsafe_code, reason = "counting references would take longer than the checks")]

use std::ptr;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString};
use pyo3::{PyTraverseError, PyVisit, ffi};

/// A key of a dict, or an attribute of anything else.
pub struct Place {
    pub owner: Py<PyAny>,
    key: Py<PyAny>,
    /// Where `PyDict_Next` finds the key, if the dict had it and has not been rearranged.
    position: Option<isize>,
}

impl Place {
    pub fn new<'py>(owner: Bound<'py, PyAny>, mut key: Bound<'py, PyAny>) -> PyResult<Self> {
        let mut position = None;
        // A name is found fastest by its address.
        if let Ok(name) = key.cast_exact::<PyString>() {
            key = PyString::intern(owner.py(), name.to_str()?).into_any();
        }
        if let Ok(dict) = owner.cast_exact::<PyDict>()
            && dict.contains(&key)?
        {
            let mut next = 0;
            while let (at, Some([own, _])) = (next, next_entry(dict, &mut next)) {
                // SAFETY: the dict holds its key, as nothing has run since it gave it.
                let own = unsafe { Bound::from_borrowed_ptr(dict.py(), own) };
                if is_same(&own, &key) {
                    (key, position) = (own, Some(at));
                    break;
                }
            }
        }
        Ok(Self { owner: owner.unbind(), key: key.unbind(), position })
    }

    /// The address of what it holds, if the key is where it was.
    #[inline]
    fn peek(&self, py: Python<'_>) -> Option<*mut ffi::PyObject> {
        let mut position = self.position?;
        let [key, value] = next_entry(self.owner.bind(py).cast_exact().ok()?, &mut position)?;
        (key == self.key.as_ptr()).then_some(value)
    }

    #[inline]
    pub fn get<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        let (owner, key) = (self.owner.bind(py), self.key.bind(py));
        match (self.peek(py), owner.cast_exact::<PyDict>()) {
            // SAFETY: the dict holds its value, as nothing has run since it gave it.
            (Some(value), _) => Some(unsafe { Bound::from_borrowed_ptr(py, value) }),
            (_, Ok(dict)) => dict.get_item(key).ok()?,
            (_, Err(_)) => owner.getattr(key.cast::<PyString>().ok()?).ok(),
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

/// The addresses of the first key and value from `position` on, which moves past them.
#[inline]
fn next_entry(dict: &Bound<'_, PyDict>, position: &mut isize) -> Option<[*mut ffi::PyObject; 2]> {
    let (mut key, mut value) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: it is a dict and the GIL is held. CPython tests the position against its entries.
    let found = unsafe { ffi::PyDict_Next(dict.as_ptr(), position, &raw mut key, &raw mut value) };
    (found != 0).then_some([key, value])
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
    fn place<'py>(&mut self, owner: Bound<'py, PyAny>, key: Bound<'py, PyAny>) -> PyResult<()> {
        let (py, place) = (owner.py(), Place::new(owner, key)?);
        let now = place.get(py).map(Bound::unbind);
        self.0.push(Check::Holds(place, now));
        Ok(())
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
            Check::Holds(place, Some(then)) if place.peek(py) == Some(then.as_ptr()) => true,
            Check::Contents(dict, items) if has_entries(dict.bind(py), items) => true,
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

/// Whether it is a dict with these very keys and values.
#[inline]
fn has_entries(dict: &Bound<'_, PyAny>, parts: &[Py<PyAny>]) -> bool {
    let (Ok(dict), mut position) = (dict.cast_exact(), 0) else { return false };
    let mut next = || next_entry(dict, &mut position);
    parts.as_chunks().0.iter().all(|entry| next() == Some(entry.each_ref().map(Py::as_ptr)))
        && next().is_none()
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
