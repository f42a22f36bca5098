//! Running one compiled method on Python's values.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;
use tensorwood::jit::builtins::Effect;
use tensorwood::jit::ir::{Graph, Operator};
use tensorwood::jit::{Datum, Host, Method, Stop, Type};
use tensorwood::{Error, Result};

use super::data::{Converter, mismatch};
use super::graph::PyGraph;
use super::places::{Place, Watch};
use super::program::PyProgram;
use crate::call;
use crate::tensor::{MANY, PyTensor, TensorTypeError, exception};

type Object<'py> = Bound<'py, PyAny>;

type State = SmallVec<[Datum; 16]>;

/// Work on fewer elements takes microseconds, and keeps the GIL.
const LONG: usize = 4 * MANY;

thread_local! {
    static LAST_GRAPH: RefCell<Option<Arc<Graph>>> = const { RefCell::new(None) };
}

/// The optimised graph that this thread ran last, or None.
#[pyfunction]
pub fn last_executed_optimized_graph() -> Option<PyGraph> {
    LAST_GRAPH.with_borrow(Clone::clone).map(PyGraph)
}

/// A method, with the Python values that it reads and those that it assumes.
#[pyclass(frozen, subclass)]
pub struct Variant {
    method: Method,
    /// A slot that the method neither reads nor writes has no place.
    state: Vec<(Option<Place>, Type)>,
    watch: Py<Watch>,
    classes: Py<PyAny>,
    /// Whether it suits only some calls, so that other arguments or a failed guard are no error.
    is_special: bool,
    may_be_long: bool,
    changes_containers: bool,
    has_run: AtomicBool,
}

#[pymethods]
impl Variant {
    /// `places` has an owner and a key for each attribute of `program`.
    #[new]
    fn new<'py>(
        program: &PyProgram,
        method: &str,
        places: Vec<(Object<'py>, Object<'py>)>,
        watch: Py<Watch>,
        classes: Py<PyAny>,
        is_special: bool,
    ) -> PyResult<Self> {
        let method = program.0.method(method).map_err(exception)?;
        let is_used = |slot| {
            [method.slots_read(), method.slots_written()]
                .iter()
                .any(|slots| slots.binary_search(&slot).is_ok())
        };
        let places = places
            .into_iter()
            .enumerate()
            .map(|(slot, (owner, key))| is_used(slot).then(|| Place::new(owner, key)).transpose());
        let types = program.0.state().into_iter().map(|attribute| attribute.ty);
        let state =
            places.zip(types).map(|(place, ty)| Ok((place?, ty))).collect::<PyResult<_>>()?;
        let graph = method.graph();
        let any = |test: fn(&Operator) -> bool| {
            graph.walk(Graph::BODY).any(|node| test(&graph[node].operator))
        };
        Ok(Self {
            may_be_long: any(|operator| match operator {
                Operator::Constant(sizes) => weight(sizes) >= LONG,
                other => matches!(other, Operator::Loop | Operator::Call(_)),
            }),
            changes_containers: any(|operator| match operator {
                Operator::Builtin(builtin) => builtin.effect == Effect::Writes,
                other => matches!(
                    other,
                    Operator::SetField(_) | Operator::Call(_) | Operator::Foreign(_)
                ),
            }),
            method,
            state,
            watch,
            classes,
            is_special,
            has_run: AtomicBool::new(false),
        })
    }

    /// The result, or NotImplemented if this variant does not suit the call.
    fn run<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Object<'py>> {
        let result = self.try_call(args, Some(keywords))?;
        Ok(result.unwrap_or_else(|| args.py().NotImplemented().into_bound(args.py())))
    }

    /// Whether what it was made from is still as it was.
    fn is_current(&self, py: Python<'_>) -> PyResult<bool> {
        self.read_state(
            py,
            &mut Converter::new(self.classes.bind(py), self.is_special),
            &mut State::new(),
        )
    }

    /// The graph as it was made, or as it runs.
    fn graph(&self, py: Python<'_>, is_optimised: bool) -> PyResult<PyGraph> {
        let graph = || {
            if is_optimised {
                self.method.optimized_graph()
            } else {
                Ok(self.method.graph().clone())
            }
        };
        call::guarded(py, exception, graph).map(PyGraph)
    }

    #[getter]
    fn has_run(&self) -> bool {
        self.has_run.load(Relaxed)
    }

    #[getter]
    fn code(&self) -> String {
        self.method.code()
    }

    #[getter]
    fn schema(&self) -> String {
        self.method.schema()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.state
            .iter()
            .flat_map(|(place, _)| place)
            .try_for_each(|place| visit.call(&place.owner))?;
        visit.call(&self.watch)?;
        visit.call(&self.classes)
    }
}

impl Variant {
    /// Fills `state` from Python, and tells whether the graph still suits what is there.
    #[inline]
    fn read_state<'py>(
        &self,
        py: Python<'py>,
        converter: &mut Converter<'_, 'py>,
        state: &mut State,
    ) -> PyResult<bool> {
        if !self.watch.bind(py).borrow().holds(py) {
            return Ok(false);
        }
        for (place, ty) in &self.state {
            // A tensor is built in place: moving a value costs as much as making it.
            match &place.as_ref().map(|place| place.get(py)) {
                None => state.push(Datum::None),
                Some(Some(object))
                    if *ty == Type::TENSOR
                        && let Ok(tensor) = object.cast::<PyTensor>() =>
                {
                    state.push(Datum::Tensor(tensor.get().tensor_attached(py)));
                }
                Some(Some(object)) if let Some(datum) = converter.datum(object, ty)? => {
                    state.push(datum)
                }
                Some(_) => return Ok(false),
            }
        }
        Ok(true)
    }

    pub(super) fn try_call<'py>(
        &self,
        args: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Option<Object<'py>>> {
        let (py, parameters) = (args.py(), self.method.graph().parameters());
        let classes = self.classes.bind(py);
        let mut converter = Converter::new(classes, self.is_special);
        let mut state = State::new();
        if !self.read_state(py, &mut converter, &mut state)? {
            return Ok(None);
        }
        let count = args.len() + keywords.map_or(0, |keywords| keywords.len());
        let refuse =
            |error: &dyn Fn() -> PyErr| if self.is_special { Ok(None) } else { Err(error()) };
        if count > parameters.len() || self.is_special && count < parameters.len() {
            let (name, most) = (self.method.name(), parameters.len());
            return refuse(&|| {
                TensorTypeError::new_err(format!(
                    "{name}() takes {most} arguments, but got {count}"
                ))
            });
        }
        let (mut positional, mut named) = (SmallVec::<[Datum; 4]>::new(), Vec::new());
        for (object, parameter) in args.iter_borrowed().zip(parameters) {
            match converter.datum(&object, &parameter.ty)? {
                Some(datum) if !(self.is_special && parameter.is_keyword) => positional.push(datum),
                _ => {
                    return refuse(&|| {
                        mismatch(
                            &format!("the argument `{}`", parameter.name),
                            &object,
                            &parameter.ty,
                        )
                    });
                }
            }
        }
        for (name, object) in keywords.into_iter().flatten() {
            let name: &str = name.extract()?;
            let Some(parameter) =
                parameters[positional.len()..].iter().find(|parameter| parameter.name == name)
            else {
                let schema = || self.method.schema();
                return refuse(&|| {
                    TensorTypeError::new_err(format!(
                        "the keyword `{name}` does not suit {}",
                        schema()
                    ))
                });
            };
            match converter.datum(&object, &parameter.ty)? {
                Some(datum) => named.push((&*parameter.name, datum)),
                None => {
                    return refuse(&|| {
                        mismatch(&format!("the argument `{name}`"), &object, &parameter.ty)
                    });
                }
            }
        }

        let given = positional.iter().chain(named.iter().map(|(_, datum)| datum)).chain(&state);
        let is_long = self.may_be_long || given.map(weight).fold(0, usize::saturating_add) >= LONG;
        let outcome = call::guarded(py, exception, || {
            LAST_GRAPH.set(Some(self.method.optimized_graph()?));
            let mut work = || self.method.call_over(&Interpreter, &mut state, &positional, &named);
            Ok(if is_long { py.detach(work) } else { work() })
        })?;
        self.has_run.store(true, Relaxed);
        if self.is_special
            && outcome
                .as_ref()
                .is_err_and(|error| Stop::of(error).is_some_and(|stop| stop.class.is_none()))
        {
            return Ok(None);
        }
        if self.changes_containers {
            converter.write_back()?;
        }
        for &slot in self.method.slots_written() {
            let (Some(place), ty) = &self.state[slot] else { continue };
            let datum = std::mem::take(&mut state[slot]);
            let is_unchanged = |old: Object<'py>| {
                converter.datum(&old, ty).is_ok_and(|old| old.is_some_and(|old| old.is(&datum)))
            };
            if datum.is_instance(ty) && !place.get(py).is_some_and(is_unchanged) {
                place.set(&converter.object(datum)?)?;
            }
        }
        let result = outcome.map_err(|error| super::exception(error, classes))?;
        if let Datum::Tensor(tensor) = &result
            && let Some(at) = positional
                .iter()
                .position(|given| matches!(given, Datum::Tensor(given) if given.is(tensor)))
        {
            return args
                .get_item(at)?
                .cast_into::<PyTensor>()
                .map(|same| Some(same.into_any()))
                .map_err(Into::into);
        }
        converter.object(result).map(Some)
    }
}

/// Roughly how many elements `datum` has, or could be the size of.
fn weight(datum: &Datum) -> usize {
    match datum {
        Datum::Tensor(tensor) => tensor.numel(),
        Datum::Int(size) => (*size).max(1) as usize,
        Datum::Tuple(items) => items.iter().map(weight).fold(1, usize::saturating_mul),
        Datum::List(_) | Datum::Dict(_) | Datum::Instance(_) => LONG,
        _ => 1,
    }
}

struct Interpreter;

impl Host for Interpreter {
    fn poll(&self) -> Result<()> {
        Python::try_attach(|py| py.check_signals().map_err(Error::from_callback)).unwrap_or(Ok(()))
    }

    fn print(&self, line: &str) -> Result<()> {
        let print =
            |py: Python<'_>| py.import("builtins")?.call_method1("print", (line,)).map(drop);
        crate::autograd::callback(print)
    }
}
