//! Calling a program from Python.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use tensorwood::Result;

use super::places::Watch;
use super::tracing;
use super::variant::Variant;

type Object<'py> = Bound<'py, PyAny>;

/// A callable that runs the first of its `_variants` that suits a call, or else its `_miss`.
#[pyclass(frozen, subclass)]
pub struct Entry {
    #[pyo3(get, name = "_variants")]
    variants: Py<PyList>,
}

#[pymethods]
impl Entry {
    #[new]
    #[pyo3(signature = (*_args, **_options))]
    fn new(_args: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self { variants: PyList::empty(_args.py()).unbind() }
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = this.py();
        if let Some(tracer) = tracing::recording(py) {
            return tracer.call_method1(intern!(py, "program"), (this, args, keywords));
        }
        for variant in this.get().variants.bind(py) {
            if let Some(result) = variant.cast::<Variant>()?.get().try_call(args, keywords)? {
                return Ok(result);
            }
        }
        this.call_method1(
            intern!(py, "_miss"),
            (args, keywords.cloned().unwrap_or_else(|| PyDict::new(py))),
        )
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.variants)
    }
}

/// A callable that goes straight to an entry while a watch holds, or else to its `_call_in_python`.
#[pyclass(subclass)]
pub struct Shortcut(Option<(Py<Entry>, Py<Watch>)>);

#[pymethods]
impl Shortcut {
    #[new]
    #[pyo3(signature = (*_args, **_options))]
    fn new(_args: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self(None)
    }

    fn _lead_to(&mut self, entry: Option<Py<Entry>>, watch: Py<Watch>) {
        self.0 = entry.map(|entry| (entry, watch));
    }

    #[pyo3(signature = (*args, **keywords))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let py = this.py();
        let bound = |(entry, watch): &(Py<Entry>, Py<Watch>)| {
            (entry.bind(py).clone(), watch.bind(py).clone())
        };
        let target = this.try_borrow().ok().and_then(|this| this.0.as_ref().map(bound));
        match target.filter(|(_, watch)| watch.borrow().holds(py)) {
            Some((entry, _)) => Entry::__call__(&entry, args, keywords),
            None => this.call_method(intern!(py, "_call_in_python"), args, keywords),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|(entry, watch)| visit.call(entry).and(visit.call(watch)))
    }

    fn __clear__(&mut self) {
        self.0 = None;
    }
}
