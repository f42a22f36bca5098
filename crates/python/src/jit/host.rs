//! The checker's questions, put to a `Scope` of `tensorwood.jit`.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyEllipsis, PyList, PyRange, PySlice, PyTuple};
use tensorwood::jit::front::{self, Callee, Field, Handle, Host, Member, Request, State, Term};
use tensorwood::jit::ir::{Foreign, Parameter};
use tensorwood::jit::types::MAX_DEPTH;
use tensorwood::jit::{Datum, Type};
use tensorwood::tensor::registry;
use tensorwood::{Error, Result, error};

use super::ScriptError;
use super::data::{self, Converter};
use super::graph::PyGraph;
use super::recorder::Traced;
use super::syntax::Syntax;
use super::types::PyType;

type Object<'py> = Bound<'py, PyAny>;

/// An attribute of the program, in the place of the Python value that it holds.
#[pyclass(frozen, name = "State")]
pub struct PyState(State);

#[pymethods]
impl PyState {
    #[new]
    fn new(name: &str, ty: &PyType) -> Self {
        Self(State { name: name.into(), ty: ty.0.clone() })
    }
}

/// Whether a tensor operation has this name.
#[pyfunction]
pub fn is_operation(name: &str) -> bool {
    registry::function(name).is_some()
}

/// A parameter's name, its type, a tuple of its default if it has one, and whether it is a keyword.
pub type Declared<'py> = (String, PyRef<'py, PyType>, Option<(Object<'py>,)>, bool);

pub fn parameter<'py>(
    (name, ty, default, is_keyword): Declared<'py>,
    classes: &Object<'py>,
) -> PyResult<Parameter> {
    let convert = |(object,): (Object<'py>,)| {
        let datum = Converter::new(classes, false).datum(&object, &ty.0)?;
        datum.ok_or_else(|| data::mismatch(&format!("the default of `{name}`"), &object, &ty.0))
    };
    Ok(Parameter { default: default.map(convert).transpose()?, name, ty: ty.0.clone(), is_keyword })
}

/// The graph of a call of `callee`.
#[pyfunction]
pub fn compile<'py>(
    scope: Object<'py>,
    callee: &Object<'py>,
    parameters: Vec<Declared<'py>>,
    result: Option<&PyType>,
    is_exact: bool,
) -> PyResult<PyGraph> {
    let (py, classes) = (scope.py(), scope.getattr("classes")?);
    let parameters = parameters
        .into_iter()
        .map(|declared| parameter(declared, &classes))
        .collect::<PyResult<_>>()?;
    let host = Rc::new(Scope::new(scope));
    let request = Request {
        callee: host.term(callee)?,
        parameters,
        result: result.map(|ty| ty.0.clone()),
        is_exact,
    };
    let graph =
        crate::call::guarded(py, script_error, || front::compile(&(host.clone() as _), &request));
    if let Some(interruption) = host.interruption.take() {
        return Err(interruption);
    }
    Ok(PyGraph(Arc::new(graph?)))
}

pub fn script_error(error: Error) -> PyErr {
    ScriptError::new_err(error.to_string())
}

pub struct Scope {
    scope: Py<PyAny>,
    /// What each handle stands for.
    objects: RefCell<Vec<Py<PyAny>>>,
    handles_by_address: RefCell<HashMap<usize, Handle>>,
    /// Ctrl-C, which the checker must not take for a fault in the source.
    interruption: RefCell<Option<PyErr>>,
}

impl Scope {
    pub fn new(scope: Object<'_>) -> Self {
        Self {
            scope: scope.unbind(),
            objects: Default::default(),
            handles_by_address: Default::default(),
            interruption: None.into(),
        }
    }

    pub fn handle(&self, object: &Object<'_>) -> Handle {
        let mut all = self.objects.borrow_mut();
        *self.handles_by_address.borrow_mut().entry(object.as_ptr().addr()).or_insert_with(|| {
            all.push(object.clone().unbind());
            Handle(all.len() - 1)
        })
    }

    fn get<'py>(&self, py: Python<'py>, handle: Handle) -> Object<'py> {
        self.objects.borrow()[handle.0].bind(py).clone()
    }

    fn ask<'py>(
        &self,
        py: Python<'py>,
        question: &str,
        args: impl PyCallArgs<'py>,
    ) -> PyResult<Object<'py>> {
        self.scope.bind(py).call_method1(question, args)
    }

    /// Runs Python code, whose exception becomes an error at the line that is being checked.
    fn attached<T>(&self, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
        Python::attach(|py| {
            work(py).map_err(|error| {
                if !error.is_instance_of::<pyo3::exceptions::PyException>(py) {
                    self.interruption.replace(Some(error.clone_ref(py)));
                }
                let is_ours = error.is_instance_of::<ScriptError>(py);
                error!(Type: "{}", if is_ours { error.value(py).to_string() } else { error.to_string() })
            })
        })
    }

    pub fn term(&self, object: &Object<'_>) -> PyResult<Term> {
        self.term_within(object, MAX_DEPTH)
    }

    fn term_within(&self, object: &Object<'_>, depth: usize) -> PyResult<Term> {
        let all = |items: &Object<'_>| {
            let depth = depth
                .checked_sub(1)
                .ok_or_else(|| ScriptError::new_err("this value is nested too deeply"))?;
            items
                .try_iter()?
                .map(|item| self.term_within(&item?, depth))
                .collect::<PyResult<Vec<_>>>()
        };
        let bounds = || {
            let bound = |name| self.term(&object.getattr(name)?);
            PyResult::Ok(Box::new([bound("start")?, bound("stop")?, bound("step")?]))
        };
        Ok(if let Ok(state) = object.cast_exact::<PyState>() {
            Term::State(Rc::new(state.get().0.clone()))
        } else if let Ok(traced) = object.cast_exact::<Traced>() {
            Term::Value(traced.get().0)
        } else if object.is_instance_of::<PyTuple>() && !object.hasattr("_fields")? {
            Term::Tuple(all(object)?)
        } else if object.is_instance_of::<PyList>() {
            Term::captured(all(object)?, false)
        } else if let Ok(dict) = object.cast::<PyDict>() {
            if data::has_defaults(dict) {
                return Err(ScriptError::new_err(format!(
                    "a script's dict cannot answer for missing keys, as a {} does; convert it with \
                     `dict(...)` beforehand, and use `get`",
                    crate::tensor::type_name(object)
                )));
            }
            Term::captured(all(&object.call_method0("items")?)?, true)
        } else if object.is_exact_instance_of::<PySlice>() {
            Term::Slice(bounds()?)
        } else if object.is_exact_instance_of::<PyRange>() {
            Term::Range(bounds()?)
        } else if object.is_exact_instance_of::<PyEllipsis>() {
            Term::Ellipsis
        } else {
            match data::simple(object) {
                Some(Datum::Tensor(_) | Datum::Opaque(_) | Datum::Generator(_)) => {
                    self.term(&self.ask(object.py(), "state_of", (object,))?)?
                }
                Some(constant) => Term::Constant(constant),
                None => Term::Object(self.handle(object)),
            }
        })
    }

    /// A term that is known, as Python's.
    pub fn object<'py>(&self, py: Python<'py>, term: &Term) -> PyResult<Object<'py>> {
        let all = |terms: &[Term]| {
            PyTuple::new(
                py,
                terms.iter().map(|term| self.object(py, term)).collect::<PyResult<Vec<_>>>()?,
            )
        };
        match term {
            Term::Constant(datum) => {
                Converter::new(&py.None().into_bound(py), true).object(datum.clone())
            }
            Term::Object(handle) => Ok(self.get(py, *handle)),
            Term::Tuple(items) => all(items).map(Bound::into_any),
            Term::Container(_) if term.is_dict() => {
                PyDict::from_sequence(all(&term.parts())?.as_any()).map(Bound::into_any)
            }
            Term::Container(_) => Ok(all(&term.parts())?.to_list().into_any()),
            Term::Slice(bounds) => py.get_type::<PySlice>().call1(all(&**bounds)?),
            Term::Range(bounds) => py.get_type::<PyRange>().call1(all(&**bounds)?),
            Term::Ellipsis => Ok(py.Ellipsis().into_bound(py)),
            _ => Err(ScriptError::new_err(
                "this must be known before the script runs; use a constant",
            )),
        }
    }

    fn member(&self, found: &Object<'_>) -> PyResult<Option<Member>> {
        let Some((kind, value)) = found.extract::<Option<(String, Object<'_>)>>()? else {
            return Ok(None);
        };
        Ok(Some(match &*kind {
            "method" => Member::Method(self.handle(&value)),
            "property" => Member::Property(self.handle(&value)),
            _ => Member::Plain(self.term(&value)?),
        }))
    }

    fn describe_callee(&self, found: &Object<'_>) -> PyResult<Callee> {
        let part = |at: usize| found.get_item(at);
        let name = || part(1)?.extract::<String>();
        Ok(match part(0)?.extract()? {
            "operation" => Callee::Operation(
                registry::function(&name()?)
                    .ok_or_else(|| ScriptError::new_err("no such operation"))?,
            ),
            "intrinsic" => Callee::Intrinsic(name()?),
            "source" => {
                let defaults = part(2)?.cast_into::<PyDict>()?.into_iter();
                let defaults =
                    defaults.map(|(name, value)| Ok((name.extract()?, self.term(&value)?)));
                Callee::Source(
                    part(1)?.cast::<Syntax>()?.get().0.clone(),
                    defaults.collect::<PyResult<_>>()?,
                )
            }
            "delegate" => Callee::Delegate(self.term(&part(1)?)?),
            "method" => {
                Callee::Delegate(Term::Method(self.handle(&part(1)?), self.term(&part(2)?)?.into()))
            }
            "mode" => Callee::InMode(self.term(&part(1)?)?, part(2)?.extract()?),
            "pure" => Callee::Pure(part(1)?.extract()?),
            "class" => Callee::Class(name()?, self.handle(&part(2)?)),
            "fields" => {
                let field = |field: PyResult<Object<'_>>| {
                    let (name, ty, default): (String, Object<'_>, Option<(Object<'_>,)>) =
                        field?.extract()?;
                    let default = default.map(|(value,)| self.term(&value)).transpose()?;
                    Ok(Field { name, ty: optional_type(&ty), default })
                };
                Callee::Fields(
                    name()?,
                    part(2)?.extract()?,
                    part(3)?.try_iter()?.map(field).collect::<PyResult<_>>()?,
                )
            }
            "foreign" => Callee::Foreign(
                self.handle(&part(1)?),
                optional_type(&part(2)?).unwrap_or(Type::TENSOR),
            ),
            "custom" => Callee::Custom(name()?, self.term(&part(2)?)?, part(3)?.extract()?),
            "graph" => {
                let state: HashMap<String, PyRef<'_, PyState>> = part(2)?.extract()?;
                let state = state.into_iter().map(|(name, state)| (name, state.0.clone()));
                Callee::Graph(part(1)?.cast::<PyGraph>()?.get().0.clone(), state.collect())
            }
            "exception" => Callee::Exception(name()?),
            _ => Callee::Unused(name()?),
        })
    }
}

fn optional_type(object: &Object<'_>) -> Option<Type> {
    object.cast::<PyType>().ok().map(|ty| ty.get().0.clone())
}

impl Host for Scope {
    fn global(&self, function: Handle, name: &str) -> Result<Term> {
        self.attached(|py| self.term(&self.ask(py, "lookup", (self.get(py, function), name))?))
    }

    fn annotation(&self, function: Handle, text: &str) -> Result<Option<Type>> {
        self.attached(|py| {
            Ok(optional_type(&self.ask(py, "annotation", (self.get(py, function), text))?))
        })
    }

    fn as_type(&self, object: &Term) -> Result<Option<Type>> {
        self.attached(|py| {
            Ok(optional_type(&self.ask(py, "as_type", (self.object(py, object)?,))?))
        })
    }

    fn attribute(&self, owner: Handle, name: &str) -> Result<Option<Member>> {
        self.attached(|py| self.member(&self.ask(py, "attribute", (self.get(py, owner), name))?))
    }

    fn inherited(
        &self,
        class: Handle,
        name: &str,
        after: Option<Handle>,
    ) -> Result<Option<Member>> {
        self.attached(|py| {
            let after = after.map(|base| self.get(py, base));
            self.member(&self.ask(py, "inherited", (self.get(py, class), name, after))?)
        })
    }

    fn class(&self, name: &str) -> Result<Option<Handle>> {
        self.attached(|py| {
            let class = self.scope.bind(py).getattr("classes")?.call_method1("get", (name,))?;
            Ok((!class.is_none()).then(|| self.handle(&class)))
        })
    }

    fn variable(&self, owner: Handle, name: &str) -> Result<(State, bool)> {
        self.attached(|py| {
            let (state, is_new): (PyRef<'_, PyState>, _) =
                self.ask(py, "variable", (self.get(py, owner), name))?.extract()?;
            Ok((state.0.clone(), is_new))
        })
    }

    fn callee(&self, object: Handle) -> Result<Callee> {
        self.attached(|py| {
            self.describe_callee(&self.ask(py, "callee", (self.get(py, object),))?)
        })
    }

    fn foreign(
        &self,
        object: Handle,
        fixed: &[Option<Term>],
        keywords: &[String],
    ) -> Result<Foreign> {
        self.attached(|py| {
            let boxed = |term: &Option<Term>| {
                term.as_ref().map(|term| PyResult::Ok((self.object(py, term)?,))).transpose()
            };
            let fixed = fixed.iter().map(boxed).collect::<PyResult<Vec<_>>>()?;
            let found = self.ask(py, "foreign", (self.get(py, object), fixed, keywords))?;
            let (name, function, classes, ty): (String, Py<PyAny>, Py<PyAny>, Object<'_>) =
                found.extract()?;
            let (ty, what) =
                (optional_type(&ty).unwrap_or(Type::Any), format!("the result of `{name}`"));
            let call = move |data: Vec<Datum>| {
                crate::autograd::callback(|py| {
                    let mut converter = Converter::new(classes.bind(py), false);
                    let args = data
                        .into_iter()
                        .map(|datum| converter.object(datum))
                        .collect::<PyResult<Vec<_>>>()?;
                    let result = function.bind(py).call1(PyTuple::new(py, args)?)?;
                    converter
                        .datum(&result, &ty)?
                        .ok_or_else(|| data::mismatch(&what, &result, &ty))
                })
            };
            Ok(Foreign { name: name.into(), call: Arc::new(call) })
        })
    }

    fn evaluate(&self, operation: &str, operands: &[Term]) -> Result<Term> {
        self.attached(|py| {
            let operands =
                operands.iter().map(|term| self.object(py, term)).collect::<PyResult<Vec<_>>>()?;
            self.term(&self.ask(py, "evaluate", (operation, operands.into_bound_py_any(py)?))?)
        })
    }
}
