//! The graph of a trace, as it grows.

use std::rc::Rc;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use tensorwood::Result;
use tensorwood::jit::front::{Arguments, Recorder, Term};
use tensorwood::jit::ir::{Location, ValueId};

use super::ScriptError;
use super::graph::PyGraph;
use super::host::{self, Declared, Scope};
use super::types::PyType;

type Object<'py> = Bound<'py, PyAny>;

/// A value of the graph.
#[pyclass(frozen)]
pub struct Traced(pub ValueId);

/// Takes Python's values, among which a `Traced` or a `State` stands for one that is not constant.
#[pyclass(unsendable, name = "Recorder")]
pub struct PyRecorder {
    scope: Rc<Scope>,
    recorder: Option<Recorder>,
}

impl PyRecorder {
    fn step<T>(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Recorder) -> Result<T>,
    ) -> PyResult<T> {
        let recorder =
            self.recorder.as_mut().ok_or_else(|| ScriptError::new_err("this trace has ended"))?;
        crate::call::guarded(py, host::script_error, || work(recorder))
    }

    fn arguments(
        &self,
        args: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Arguments> {
        let keyword =
            |(name, value): (Object<'_>, _)| Ok((name.extract()?, self.scope.term(&value)?));
        Ok(Arguments {
            positional: args.iter().map(|arg| self.scope.term(&arg)).collect::<PyResult<_>>()?,
            keywords: keywords.iter().map(keyword).collect::<PyResult<_>>()?,
            rest: None,
        })
    }

    fn traced(
        &mut self,
        py: Python<'_>,
        work: impl FnOnce(&mut Recorder) -> Result<Term>,
    ) -> PyResult<Traced> {
        self.step(py, |recorder| work(recorder).and_then(|term| recorder.value(&term))).map(Traced)
    }
}

#[pymethods]
impl PyRecorder {
    #[new]
    fn new(scope: Object<'_>) -> Self {
        let scope = Rc::new(Scope::new(scope));
        Self { recorder: Some(Recorder::new(scope.clone())), scope }
    }

    fn locate(&mut self, py: Python<'_>, file: &str, line: u32, text: &str) -> PyResult<()> {
        let location = Location { file: file.into(), line, text: text.into(), columns: 0..0 };
        self.step(py, |recorder| {
            recorder.locate(location);
            Ok(())
        })
    }

    fn parameter(&mut self, py: Python<'_>, declared: Declared<'_>) -> PyResult<Traced> {
        let parameter = host::parameter(declared, &py.None().into_bound(py))?;
        self.step(py, |recorder| Ok(Traced(recorder.parameter(parameter))))
    }

    /// A call of `callee`, or the step that it names if it is a string.
    fn record(
        &mut self,
        callee: &Object<'_>,
        args: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
    ) -> PyResult<Traced> {
        let (arguments, term) = (self.arguments(args, keywords)?, self.scope.term(callee)?);
        self.traced(callee.py(), |recorder| match callee.extract::<&str>() {
            Ok(name) => recorder.apply(name, arguments),
            Err(_) => recorder.call(term, arguments),
        })
    }

    fn narrow(&mut self, py: Python<'_>, value: &Traced, ty: &PyType) -> PyResult<Traced> {
        self.step(py, |recorder| recorder.narrow(&Term::Value(value.0), ty.0.clone())).map(Traced)
    }

    fn is_new(&mut self, py: Python<'_>, value: &Traced) -> PyResult<bool> {
        self.step(py, |recorder| Ok(recorder.is_new(value.0)))
    }

    fn guard(&mut self, py: Python<'_>, test: &Traced, assumption: &str) -> PyResult<()> {
        self.step(py, |recorder| recorder.guard(&Term::Value(test.0), assumption))
    }

    fn open(&mut self, py: Python<'_>) -> PyResult<()> {
        self.step(py, |recorder| {
            recorder.open();
            Ok(())
        })
    }

    fn close_mode<'py>(
        &mut self,
        py: Python<'py>,
        mode: bool,
        values: Vec<PyRef<'_, Traced>>,
    ) -> PyResult<Object<'py>> {
        let values = self.step(py, |recorder| {
            recorder.close_mode(mode, values.iter().map(|value| value.0).collect())
        })?;
        values.into_iter().map(Traced).collect::<Vec<_>>().into_bound_py_any(py)
    }

    fn close_custom(
        &mut self,
        name: &str,
        apply: &Object<'_>,
        args: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
        result: &Object<'_>,
    ) -> PyResult<Traced> {
        let (arguments, result, handle) =
            (self.arguments(args, keywords)?, self.scope.term(result)?, self.scope.handle(apply));
        self.traced(apply.py(), |recorder| recorder.close_custom(name, handle, arguments, &result))
    }

    fn finish(&mut self, result: &Object<'_>) -> PyResult<PyGraph> {
        let result = self.scope.term(result)?;
        let recorder =
            self.recorder.take().ok_or_else(|| ScriptError::new_err("this trace has ended"))?;
        Ok(PyGraph(Arc::new(recorder.finish(&result).map_err(host::script_error)?)))
    }
}
