//! Those who hear of a gradient as it arrives.

use std::any::Any;
use std::sync::{Arc, Weak};

use tensorwood_base::{Result, ensure, error, lock};

use super::gradient::Slot;
use super::{Edge, Node};
use crate::Tensor;

/// A function of a tensor's gradient.
pub trait Hook: Any + Send + Sync {
    /// Returns the gradient to use instead, if any.
    ///
    /// # Errors
    ///
    /// Any error ends the backward pass.
    fn call(&self, grad: &Tensor) -> Result<Option<Tensor>>;
}

impl<F: Fn(&Tensor) -> Result<Option<Tensor>> + Send + Sync + 'static> Hook for F {
    fn call(&self, grad: &Tensor) -> Result<Option<Tensor>> {
        self(grad)
    }
}

#[derive(Clone)]
pub(super) struct Listener {
    output: usize,
    action: Action,
}

/// In the order in which they act.
#[derive(Clone)]
enum Action {
    Before(Arc<Switch>),
    Keep(Weak<Slot>),
    After(Arc<Switch>),
}

impl Listener {
    fn hook(&self) -> Option<&Arc<Switch>> {
        match &self.action {
            Action::Before(hook) | Action::After(hook) => Some(hook),
            Action::Keep(_) => None,
        }
    }

    fn keeper(&self, output: usize) -> Option<&Weak<Slot>> {
        match &self.action {
            Action::Keep(slot) if self.output == output => Some(slot),
            _ => None,
        }
    }
}

/// Removes a hook when asked to; dropping it does not.
#[derive(Clone)]
pub struct HookHandle(Weak<Switch>);

/// A hook can move to another node with its tensor, so it is switched off, not looked for.
struct Switch(std::sync::Mutex<Option<Arc<dyn Hook>>>);

impl Hook for Switch {
    fn call(&self, grad: &Tensor) -> Result<Option<Tensor>> {
        let hook = lock(&self.0).clone();
        hook.map_or(Ok(None), |hook| hook.call(grad))
    }
}

impl HookHandle {
    /// The hook is not called again.
    pub fn remove(&self) {
        let hook = self.0.upgrade().and_then(|switch| lock(&switch.0).take());
        drop(hook);
    }
}

impl Tensor {
    /// Calls `hook` once in each backward pass, on the summed gradient of this tensor's present
    /// value. Hooks run in the order of registration, each on the result of the one before.
    ///
    /// # Errors
    ///
    /// If it does not require a gradient.
    pub fn register_hook(&self, hook: impl Hook) -> Result<HookHandle> {
        Ok(self.tracked_edge("register_hook")?.listen(Arc::new(hook), Action::Before))
    }

    /// Calls `hook` on a leaf's [`grad`](Self::grad) each time that has been added to.
    ///
    /// # Errors
    ///
    /// If it is not a leaf that requires a gradient.
    pub fn register_post_accumulate_grad_hook(&self, hook: impl Hook) -> Result<HookHandle> {
        let edge = self.tracked_edge("register_post_accumulate_grad_hook")?;
        ensure!(self.is_leaf(), "only a leaf accumulates; on a result, use `register_hook`");
        Ok(edge.listen(Arc::new(hook), Action::After))
    }

    /// Shows `visit` the rule and the hooks that live only as long as this handle, for the sake of
    /// a garbage collector. It must not use any tensor.
    pub fn visit_callbacks(&self, visit: &mut dyn FnMut(&dyn Any)) {
        if !self.is_only_handle() {
            return;
        }
        let state = lock(&self.history().state);
        let Some(edge) = state.edge.as_ref().filter(|edge| Arc::strong_count(&edge.node) == 1)
        else {
            return;
        };
        edge.node.rule().into_iter().for_each(&mut *visit);
        for hook in lock(&edge.node.state).listeners.iter().filter_map(Listener::hook) {
            if Arc::strong_count(hook) == 1
                && let Some(hook) = &*lock(&hook.0)
            {
                visit(&**hook);
            }
        }
    }

    pub(super) fn tracked_edge(&self, purpose: &str) -> Result<Edge> {
        self.edge().ok_or_else(|| {
            error!(
                "`{purpose}` needs a tensor that requires grad; call `requires_grad_()` on it first"
            )
        })
    }
}

impl Edge {
    fn listen(&self, hook: Arc<dyn Hook>, when: fn(Arc<Switch>) -> Action) -> HookHandle {
        let switch = Arc::new(Switch(Some(hook).into()));
        let handle = HookHandle(Arc::downgrade(&switch));
        let listeners = &mut lock(&self.node.state).listeners;
        listeners.retain(|listener| listener.hook().is_none_or(|old| lock(&old.0).is_some()));
        listeners.push(Listener { output: self.output, action: when(switch) });
        handle
    }

    pub(super) fn keep_in(&self, slot: &Arc<Slot>) {
        self.stop_keeping();
        let action = Action::Keep(Arc::downgrade(slot));
        lock(&self.node.state).listeners.push(Listener { output: self.output, action });
    }

    /// Returns whether it was keeping its gradient.
    pub(super) fn stop_keeping(&self) -> bool {
        let listeners = &mut lock(&self.node.state).listeners;
        listeners.extract_if(.., |listener| listener.keeper(self.output).is_some()).count() > 0
    }

    pub(super) fn slot(&self) -> Option<Arc<Slot>> {
        lock(&self.node.state).listeners.iter().find_map(|each| each.keeper(self.output)?.upgrade())
    }
}

impl Node {
    /// Runs the hooks on `grads` and then adds them where they are kept, but in a leaf only if the
    /// pass `accumulates`. A leaf gives its gradient away to do so.
    pub(super) fn announce(&self, grads: &mut [Option<Tensor>], accumulates: bool) -> Result<()> {
        let listeners: smallvec::SmallVec<[Listener; 2]> =
            lock(&self.state).listeners.iter().cloned().collect();
        for Listener { output, action } in &listeners {
            if let (Action::Before(hook), Some(grad)) = (action, &mut grads[*output])
                && let Some(new) = hook.call(grad)?
            {
                ensure!(
                    (new.shape(), new.dtype()) == (grad.shape(), grad.dtype()),
                    "a hook must keep a gradient's shape and dtype, but made {new:?} of {grad:?}"
                );
                *grad = new;
            }
        }
        for listener in listeners.iter().filter(|_| accumulates || self.rule.is_some()) {
            let Some(slot) = listener.keeper(listener.output).and_then(Weak::upgrade) else {
                continue;
            };
            let grad = &mut grads[listener.output];
            let Some(grad) = (if self.rule.is_none() { grad.take() } else { grad.clone() }) else {
                continue;
            };
            slot.accumulate(grad)?;
            for Listener { action, .. } in &listeners {
                if let Action::After(hook) = action
                    && let Some(total) = slot.get()
                {
                    hook.call(&total)?;
                }
            }
        }
        Ok(())
    }
}
