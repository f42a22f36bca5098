//! `Booster`: a learner that takes its parameters one at a time, before it has seen data.

mod describe;
mod predict;
mod state;
mod store;
mod train;

use std::ffi::{c_int, c_void};
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

pub use predict::Request;
use state::State;
use tensorwood::boost::{Dataset, Model};
use tensorwood::{Result, error, warning};

use crate::argument::{bst_ulong, place, slice};
use crate::call::guard;
use crate::entries::Entries;
use crate::matrix::DMatrixHandle;

/// A model with its parameters. Threads may share one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct BoosterHandle(*mut c_void);

/// A call that needs a matrix too takes that one's lock first.
pub struct Booster {
    state: RwLock<State>,
    pub entries: Entries,
}

impl BoosterHandle {
    #[inline]
    pub fn get(&self) -> Result<&Booster> {
        // SAFETY: a handle is null or live.
        let booster = unsafe { self.0.cast::<Booster>().as_ref() };
        booster.ok_or_else(|| error!("the Booster's handle is null; make the booster first"))
    }

    fn new(state: State) -> Self {
        let booster = Booster { state: RwLock::new(state), entries: Entries::default() };
        Self(Box::into_raw(Box::new(booster)).cast())
    }
}

impl Booster {
    #[inline]
    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reads the state with every parameter in force. If there is no model, one without trees is
    /// made for `data` or the cached matrix.
    #[inline]
    fn read<R>(&self, data: Option<&Dataset>, work: impl FnOnce(&State) -> Result<R>) -> Result<R> {
        let mut state = self.state();
        if !state.is_settled() {
            let cached = state.cached().filter(|_| data.is_none());
            drop(state);
            let settle = |data: Option<&Dataset>| {
                let mut state = self.state_mut();
                state.settle(data).map(|()| RwLockWriteGuard::downgrade(state))
            };
            state = match cached {
                Some(matrix) => matrix.read(|data| settle(Some(data))),
                None => settle(data),
            }?;
        }
        hushed(state.is_quiet(), || work(&state))
    }

    pub fn read_model<R>(&self, work: impl FnOnce(&Model) -> Result<R>) -> Result<R> {
        self.read(None, |state| work(state.learner.fitted()?))
    }

    fn change<R>(&self, work: impl FnOnce(&mut State) -> Result<R>) -> Result<R> {
        let mut state = self.state_mut();
        hushed(state.is_quiet(), || work(&mut state))
    }
}

#[inline]
fn hushed<R>(is_quiet: bool, work: impl FnOnce() -> R) -> R {
    if is_quiet { warning::capture(work).0 } else { work() }
}

/// Makes a booster. Until it trains, the first of `dmats` that is not yet freed gives it its
/// columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterCreate(
    dmats: *const DMatrixHandle,
    len: bst_ulong,
    out: Option<&mut BoosterHandle>,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `len` handles.
        let cache = unsafe { slice(dmats, len, "dmats") }?.iter().map(DMatrixHandle::watch);
        let out = place(out, "out")?;
        *out = BoosterHandle::new(State::new(cache.collect::<Result<_>>()?)?);
        Ok(())
    })
}

/// Frees a booster, and every result that it has returned.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterFree(handle: BoosterHandle) -> c_int {
    guard(|| {
        handle.get()?;
        // SAFETY: a live handle came from `Box::into_raw`, and this is its last use.
        drop(unsafe { Box::from_raw(handle.0.cast::<Booster>()) });
        Ok(())
    })
}

/// Frees the memory that training keeps between rounds, and this thread's results.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterReset(handle: BoosterHandle) -> c_int {
    guard(|| {
        let booster = handle.get()?;
        booster.read(None, |_| Ok(()))?;
        booster.state_mut().learner.finish();
        booster.entries.release();
        Ok(())
    })
}

/// A booster with every `step`th round from `begin_layer` up to `end_layer`, where 0 stands for the
/// end. Returns -2 if that is past the last round.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSlice(
    handle: BoosterHandle,
    begin_layer: c_int,
    end_layer: c_int,
    step: c_int,
    out: Option<&mut BoosterHandle>,
) -> c_int {
    guard(|| {
        let out = place(out, "out")?;
        *out = BoosterHandle::new(handle.get()?.read(None, |state| {
            let learner =
                state.learner.slice_by(begin_layer.into(), end_layer.into(), step.into())?;
            Ok(state.with_learner(learner))
        })?);
        Ok(())
    })
}
