//! Optimisers' steps, on the dictionaries in which PyTorch keeps options and state.

use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use smallvec::SmallVec;
use tensorwood::tensor::Tensor;
use tensorwood::tensor::optim::{self, Adadelta, Adagrad, Adam, RmsProp, Rule, Sgd, State};

use crate::tensor::{PyTensor, run, wrap};

/// Work on this many elements lets other Python threads run.
const MANY: usize = 1 << 15;

type Few<T> = SmallVec<[T; 8]>;

/// Moves the parameters of one of an optimiser's `param_groups`, and updates its `state`.
#[pyfunction]
pub fn optimizer_step(
    rule: &str,
    group: &Bound<'_, PyDict>,
    state: &Bound<'_, PyDict>,
) -> PyResult<()> {
    macro_rules! step_by {
        ($Rule:ident: $($name:ident),*) => {{
            let rule = $Rule {
                $($name: entry(group, intern!(group.py(), stringify!($name)))?.extract()?,)*
            };
            step(rule, group, state)
        }};
    }
    match rule {
        "SGD" => step_by!(Sgd: lr, momentum, dampening, nesterov, weight_decay, maximize),
        "Adam" => {
            step_by!(Adam: lr, betas, eps, amsgrad, decoupled_weight_decay, weight_decay, maximize)
        }
        "Adadelta" => step_by!(Adadelta: lr, rho, eps, weight_decay, maximize),
        "Adagrad" => {
            step_by!(Adagrad: lr, lr_decay, initial_accumulator_value, eps, weight_decay, maximize)
        }
        "RMSprop" => step_by!(RmsProp: lr, alpha, eps, momentum, centered, weight_decay, maximize),
        _ => Err(PyValueError::new_err(format!("no update rule is named `{rule}`"))),
    }
}

fn entry<'py>(
    group: &Bound<'py, PyDict>,
    name: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    let lacking = || PyKeyError::new_err(format!("a parameter group lacks `{name}`"));
    group.get_item(name)?.ok_or_else(lacking)
}

fn step<R: Rule + Sync>(
    rule: R,
    group: &Bound<'_, PyDict>,
    all: &Bound<'_, PyDict>,
) -> PyResult<()> {
    let py = group.py();
    let names: Few<_> = R::STATE.iter().map(|name| PyString::intern(py, name)).collect();
    let objects = tensor_objects(&entry(group, intern!(py, "params"))?)?;
    let params = tensors(&objects);
    let mut states = Few::from_elem(State::default(), objects.len());
    for (object, state) in objects.iter().zip(&mut states) {
        let Some(kept) = all.get_item(object)? else { continue };
        let kept = kept.cast::<PyDict>()?;
        for (name, place) in names.iter().zip(state) {
            *place = kept.get_item(name)?.map(|value| state_tensor(&value)).transpose()?.flatten();
        }
    }
    let before = states.clone();
    let outcome = run(py, is_long(&params), || optim::step(&rule, params.iter().zip(&mut states)));
    for (object, (state, before)) in objects.iter().zip(states.into_iter().zip(before)) {
        for (name, (new, old)) in names.iter().zip(state.into_iter().zip(before)) {
            if let Some(new) = new.filter(|new| !old.is_some_and(|old| old.is(new))) {
                let kept = all.call_method1("setdefault", (object, PyDict::new(py)))?;
                kept.set_item(name, wrap(py, new)?)?;
            }
        }
    }
    outcome
}

/// Older states hold None for no momentum yet, and a plain number for the count of steps.
fn state_tensor(value: &Bound<'_, PyAny>) -> PyResult<Option<Tensor>> {
    if let Ok(tensor) = value.cast::<PyTensor>() {
        return Ok(Some(tensor.get().tensor()));
    }
    let count: Option<f64> = value.extract()?;
    run(value.py(), false, || count.map(|count| Tensor::from_slice(&[count], &[])).transpose())
}

fn tensor_objects<'py>(list: &Bound<'py, PyAny>) -> PyResult<Few<Bound<'py, PyTensor>>> {
    list.try_iter()?.map(|item| Ok(item?.cast_into()?)).collect()
}

fn tensors(objects: &[Bound<'_, PyTensor>]) -> Few<Tensor> {
    objects.iter().map(|object| object.get().tensor()).collect()
}

fn is_long(params: &[Tensor]) -> bool {
    params.iter().map(Tensor::numel).fold(0, usize::saturating_add) >= MANY
}

/// Drops the parameters' gradients, or fills them with zeros.
#[pyfunction]
pub fn zero_grad(params: &Bound<'_, PyAny>, set_to_none: bool) -> PyResult<()> {
    let (py, objects) = (params.py(), tensor_objects(params)?);
    let params = tensors(&objects);
    run(py, !set_to_none && is_long(&params), || optim::zero_grad(&params, set_to_none))?;
    if set_to_none {
        objects.iter().for_each(|object| object.get().forget_grad());
    }
    Ok(())
}

/// Scales the gradients to a joint norm of at most `max_norm`, and returns the old norm.
#[pyfunction]
pub fn clip_grad_norm<'py>(
    params: &Bound<'py, PyAny>,
    max_norm: f64,
    norm_type: f64,
    error_if_nonfinite: bool,
) -> PyResult<Bound<'py, PyTensor>> {
    let (py, params) = (params.py(), tensors(&tensor_objects(params)?));
    let clip = || optim::clip_grad_norm(&params, max_norm, norm_type, error_if_nonfinite);
    wrap(py, run(py, is_long(&params), clip)?)
}

/// Clamps the gradients' elements to ±`limit`.
#[pyfunction]
pub fn clip_grad_value(params: &Bound<'_, PyAny>, limit: f64) -> PyResult<()> {
    let (py, params) = (params.py(), tensors(&tensor_objects(params)?));
    run(py, is_long(&params), || optim::clip_grad_value(&params, limit))
}
