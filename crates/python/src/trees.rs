//! A `Booster` as an argument of an operation, and back.
//!
//! An operation gets a copy of the model, which is kept until the booster changes. So it holds no
//! lock that training could be waiting on, and a program follows further training all the same.

use std::any::Any;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use tensorwood::jit::Trees;
use tensorwood::lock;
use tensorwood::tensor::Object;

use crate::learner::Learner;

/// The latest copy, and how many changes the learner had had by then.
#[derive(Default)]
pub struct Snapshot(Mutex<Option<(u64, Arc<Trees>)>>);

impl Snapshot {
    fn lock(&self) -> std::sync::MutexGuard<'_, Option<(u64, Arc<Trees>)>> {
        lock(&self.0)
    }
}

impl Learner {
    /// The model as it is now.
    pub fn trees(&self, py: Python<'_>) -> PyResult<Arc<dyn Object>> {
        let shared = self.shared();
        if let Some((_, trees)) =
            self.snapshot().lock().as_ref().filter(|(seen, _)| *seen == shared.changes())
        {
            return Ok(trees.clone());
        }
        let (seen, trees) = shared
            .with(py, |learner| Ok((shared.changes(), Arc::new(Trees::new(learner.clone())?))))?;
        *self.snapshot().lock() = Some((seen, trees.clone()));
        Ok(trees)
    }
}

/// An instance of `class` with the model of `object`, if that is one.
pub fn as_booster<'py>(
    class: &Bound<'py, PyAny>,
    object: &Arc<dyn Object>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(trees) = (&**object as &dyn Any).downcast_ref::<Trees>() else { return Ok(None) };
    let booster = class.call0()?;
    booster.cast::<Learner>()?.get().shared().change(class.py(), |learner| {
        *learner = trees.learner().clone();
        Ok(())
    })?;
    Ok(Some(booster))
}
