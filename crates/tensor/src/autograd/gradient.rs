//! The gradient that a tensor keeps.

use std::sync::Mutex;

use tensorwood_base::{Result, ensure, lock, warning};

use super::is_grad_enabled;
use crate::Tensor;

/// A tensor owns it and the graph only refers to it, so a gradient with a graph forms no cycle.
#[derive(Default)]
pub(super) struct Slot(Mutex<Option<Tensor>>);

impl Slot {
    pub fn get(&self) -> Option<Tensor> {
        lock(&self.0).clone()
    }

    /// Adds `grad`. No update is lost among threads: a write in place has the storage's lock, and
    /// a replacement is tried again if another came first.
    pub fn accumulate(&self, mut grad: Tensor) -> Result<()> {
        loop {
            let old = self.get();
            let new = match &old {
                Some(old) if !is_grad_enabled() && old.is_dense() && old.is_writable() => {
                    return old.add_(&grad);
                }
                Some(old) => old.add(&grad)?,
                None => {
                    if !(grad.is_exclusive() && grad.is_contiguous()) {
                        grad = grad.duplicate_as(Some("contiguous_format"))?;
                    }
                    if grad.base().is_some() && !grad.requires_grad() {
                        grad.detach()
                    } else {
                        grad.clone()
                    }
                }
            };
            let mut current = lock(&self.0);
            if current.as_ref().map(Tensor::id) == old.as_ref().map(Tensor::id) {
                *current = Some(new);
                return Ok(());
            }
        }
    }
}

impl Tensor {
    /// The sum of the gradients that backward passes have given it. Only a leaf keeps one, unless
    /// [`retain_grad`](Self::retain_grad) was called; asking any other tensor warns.
    pub fn grad(&self) -> Option<Self> {
        let slot = lock(&self.history().state).slot.clone();
        if slot.is_none() && !self.is_leaf() {
            warning::warn(
                "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed, and \
                 backward does not fill it; call `retain_grad()` on that tensor first",
            );
        }
        slot?.get()
    }

    /// Replaces or removes its gradient.
    ///
    /// # Errors
    ///
    /// If the new one has another shape or type, or is this tensor.
    pub fn set_grad(&self, grad: Option<&Self>) -> Result<()> {
        if let Some(grad) = grad {
            ensure!(
                (grad.shape(), grad.dtype()) == (self.shape(), self.dtype()),
                "the gradient of {self:?} must have its shape and dtype, unlike {grad:?}"
            );
            ensure!(!grad.is(self), "a tensor cannot be its own gradient; assign a `clone()`");
        }
        let slot = lock(&self.history().state).slot.get_or_insert_default().clone();
        let old = std::mem::replace(&mut *lock(&slot.0), grad.cloned());
        drop(old);
        Ok(())
    }

    /// Makes a result keep its gradient, as a leaf does.
    ///
    /// # Errors
    ///
    /// If it does not require one.
    pub fn retain_grad(&self) -> Result<()> {
        let edge = self.tracked_edge("retain_grad")?;
        edge.keep_in(lock(&self.history().state).slot.get_or_insert_default());
        Ok(())
    }

    /// Whether it is a result that keeps its gradient.
    pub fn retains_grad(&self) -> bool {
        self.edge().is_some_and(|edge| edge.node.rule.is_some() && edge.slot().is_some())
    }
}
