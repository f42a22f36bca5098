//! Parameters, rounds and evaluation.

use std::ffi::{c_char, c_int};
use std::fmt::Write;

use tensorwood::boost::{Dataset, Derivatives};
use tensorwood::{Result, ensure};

use super::BoosterHandle;
use super::state::{Loss, State};
use crate::argument::{Text, bst_ulong, place, slice, texts};
use crate::array::{Array, Numbers};
use crate::call::guard;
use crate::matrix::DMatrixHandle;

/// Sets a parameter. `eval_metric` adds to its list. Whether parameters agree with each other is
/// checked by the next call that needs the model.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSetParam(handle: BoosterHandle, name: Text, value: Text) -> c_int {
    guard(|| handle.get()?.state_mut().set(name.get("name")?, value.get("value")?))
}

/// Adds a round of trees. `iter` is not used: the booster counts its own rounds.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterUpdateOneIter(
    handle: BoosterHandle,
    _iter: c_int,
    dtrain: DMatrixHandle,
) -> c_int {
    guard(|| {
        dtrain.get()?.read(|data| {
            handle.get()?.change(|state| state.ready_for(data, Loss::Objective)?.update(data))
        })
    })
}

/// Gradients and Hessians, with a row for each of `data`.
fn derivatives(data: &Dataset, gradients: &Array, hessians: &Array) -> Result<[Vec<f32>; 2]> {
    let (Numbers { values, shape }, hessians) = (gradients.floats()?, hessians.floats()?);
    ensure!(
        shape == hessians.shape && (shape[0] == data.rows() || shape[1] == 1),
        "the data has {} rows, but the gradients have the shape {shape:?} and the Hessians {:?}",
        data.rows(),
        hessians.shape
    );
    Ok([values, hessians.values])
}

fn boost(
    handle: BoosterHandle,
    dtrain: DMatrixHandle,
    gradients: &Array,
    hessians: &Array,
) -> Result<()> {
    dtrain.get()?.read(|data| {
        let [gradients, hessians] = derivatives(data, gradients, hessians)?;
        handle
            .get()?
            .change(|state| state.ready_for(data, Loss::Caller)?.boost(data, &gradients, &hessians))
    })
}

/// Adds a round for the caller's own loss, from arrays of rows by outputs on the host or a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterTrainOneIter(
    handle: BoosterHandle,
    dtrain: DMatrixHandle,
    _iter: c_int,
    grad: Text,
    hess: Text,
) -> c_int {
    guard(|| boost(handle, dtrain, &grad.json("grad")?, &hess.json("hess")?))
}

/// As `XGBoosterTrainOneIter`, from `len` values each, row after row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterBoostOneIter(
    handle: BoosterHandle,
    dtrain: DMatrixHandle,
    grad: *mut f32,
    hess: *mut f32,
    len: bst_ulong,
) -> c_int {
    // SAFETY: the caller vouches for that many values.
    let [grad, hess] = [grad, hess].map(|first| unsafe { Array::packed(first, "=f4", &[len]) });
    guard(|| boost(handle, dtrain, &grad, &hess))
}

/// As `XGBoosterTrainOneIter`, for a tree with vector leaves whose splits come from derivatives of
/// their own, which may have fewer outputs.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterTrainOneIterWithSplitGrad(
    handle: BoosterHandle,
    dtrain: DMatrixHandle,
    _iter: c_int,
    split_grad: Text,
    split_hess: Text,
    value_grad: Text,
    value_hess: Text,
) -> c_int {
    guard(|| {
        dtrain.get()?.read(|data| {
            let split = derivatives(
                data,
                &split_grad.json("split_grad")?,
                &split_hess.json("split_hess")?,
            )?;
            let value = derivatives(
                data,
                &value_grad.json("value_grad")?,
                &value_hess.json("value_hess")?,
            )?;
            handle.get()?.change(|state| {
                let learner = state.ready_for(data, Loss::Caller)?;
                let [split, value] = [&split, &value]
                    .map(|[gradients, hessians]| Derivatives { gradients, hessians });
                learner.boost_reduced(data, split, value)
            })
        })
    })
}

/// Scores `len` named matrices, as `[iter]` and then a tab and `name-metric:score` for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterEvalOneIter(
    handle: BoosterHandle,
    iter: c_int,
    dmats: *mut DMatrixHandle,
    evnames: *mut Text,
    len: bst_ulong,
    out_result: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (booster, out) = (handle.get()?, place(out_result, "out_result")?);
        // SAFETY: the caller vouches for `len` of each.
        let (matrices, names) =
            unsafe { (slice(dmats, len, "dmats")?, texts(evnames, len, "evnames")?) };
        let mut line = format!("[{iter}]");
        for (matrix, name) in matrices.iter().zip(names) {
            let scores = matrix.get()?.read(|data| {
                booster.change(|state| {
                    state.settle(Some(data)).and_then(|()| state.learner.evaluate(data))
                })
            })?;
            for (metric, score) in scores {
                let score = format!("{score:.17}").to_lowercase();
                write!(line, "\t{name}-{metric}:{score}").expect("a string takes any text");
            }
        }
        *out = booster.entries.with(|entry| entry.keep_text(&line));
        Ok(())
    })
}

/// The number of rounds so far.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterBoostedRounds(handle: BoosterHandle, out: Option<&mut c_int>) -> c_int {
    guard(|| {
        *place(out, "out")? = handle.get()?.change(State::rounds)? as c_int;
        Ok(())
    })
}
