//! What a tensor knows of its place in the graph.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tensorwood_base::{Result, ensure, lock};

use super::gradient::Slot;
use super::{Edge, Node, window};
use crate::Tensor;

pub struct History {
    view: Option<View>,
    /// A view that has been given a history of its own no longer follows its base.
    has_left_base: AtomicBool,
    is_tracked: AtomicBool,
    /// That of the edge's node, or 0.
    sequence: AtomicU64,
    pub(super) state: Mutex<State>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub edge: Option<Edge>,
    pub slot: Option<Arc<Slot>>,
}

/// What a view is a view of. A change in place to either rewrites the history of both.
pub struct View {
    /// Never a view itself.
    pub(super) base: Tensor,
    pub(super) kind: ViewKind,
    /// The base's `sequence` when the view's edge was made.
    derived_from: AtomicU64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ViewKind {
    Plain,
    /// One of the results of `chunk` or the like.
    OneOfMany,
    /// Of a tracked tensor, but made while nothing was recorded.
    Unrecorded,
    /// What a custom function returned of its input.
    Custom,
}

impl View {
    /// A view of `parent`. If `is_recorded`, the caller gives it its edge.
    #[inline]
    pub fn of(parent: &Tensor, kind: ViewKind, is_recorded: bool) -> Self {
        let (base, inherited) = match parent.history().view() {
            Some(view) => (&view.base, view.kind),
            None => (parent, ViewKind::Plain),
        };
        let kind = match inherited {
            _ if parent.requires_grad() && !super::modes::Modes::get().records() => {
                ViewKind::Unrecorded
            }
            ViewKind::Plain => kind,
            inherited => inherited,
        };
        let derived_from = if is_recorded { base.history().sequence.load(Relaxed) } else { 0 };
        Self { base: base.clone(), kind, derived_from: derived_from.into() }
    }
}

impl History {
    #[inline]
    pub fn new(view: Option<View>) -> Self {
        let (has_left_base, is_tracked) = (false.into(), false.into());
        Self { view, has_left_base, is_tracked, sequence: 0.into(), state: Mutex::default() }
    }

    /// The tensor that it keeps alive, whether or not it still follows it.
    #[inline]
    pub fn base(&self) -> Option<&Tensor> {
        self.view.as_ref().map(|view| &view.base)
    }

    #[inline]
    pub(super) fn view(&self) -> Option<&View> {
        self.view.as_ref().filter(|_| !self.has_left_base.load(Relaxed))
    }

    /// Its view, if gradients flow from that to the base.
    #[inline]
    fn tracked_view(&self) -> Option<&View> {
        let flows = |view: &&View| {
            view.kind != ViewKind::Unrecorded && view.base.history().is_tracked.load(Relaxed)
        };
        self.view().filter(flows)
    }
}

impl Tensor {
    /// Whether operations on it are recorded.
    #[inline]
    pub fn requires_grad(&self) -> bool {
        self.history().is_tracked.load(Relaxed) || self.history().tracked_view().is_some()
    }

    /// Starts or stops tracking a leaf. It keeps its gradient and hooks.
    ///
    /// # Errors
    ///
    /// If it does not hold floats, or is the result of a recorded operation and is to stop.
    pub fn set_requires_grad(&self, requires_grad: bool) -> Result<()> {
        if requires_grad == self.requires_grad() {
            return Ok(());
        }
        ensure!(
            self.is_leaf(),
            "only a leaf can stop requiring gradients; for this result, use `detach()`"
        );
        ensure!(
            self.dtype().is_float(),
            "only Tensors of floating point dtype can require gradients, not {}; convert with \
             `.float()`",
            self.dtype()
        );
        let history = self.history();
        let mut state = lock(&history.state);
        if state.edge.is_none() {
            let (edges, saved) = Default::default();
            let node =
                Node::new("AccumulateGrad".into(), edges, std::slice::from_ref(self), saved, None);
            history.sequence.store(node.sequence, Relaxed);
            state.edge = Some(Edge { node, output: 0 });
        }
        // A graph that was recorded before the leaf was frozen must not reach its gradient.
        let State { edge, slot } = &mut *state;
        match edge {
            Some(edge) if requires_grad => edge.keep_in(slot.get_or_insert_default()),
            _ => drop(edge.as_ref().map(Edge::stop_keeping)),
        }
        history.has_left_base.store(true, Relaxed);
        history.is_tracked.store(requires_grad, Relaxed);
        Ok(())
    }

    /// Where its gradient goes, if it requires one.
    #[inline]
    pub fn edge(&self) -> Option<Edge> {
        let history = self.history();
        if let Some(view) = history.tracked_view() {
            self.catch_up(view);
        }
        if history.is_tracked.load(Relaxed) { lock(&history.state).edge.clone() } else { None }
    }

    /// Derives a view's edge anew if its base's has changed.
    fn catch_up(&self, view: &View) {
        if view.derived_from.load(Relaxed) != view.base.history().sequence.load(Relaxed)
            && let Some(base) = view.base.edge()
        {
            let sequence = base.node.sequence;
            self.set_edge(window::read_edge(self, view, base));
            view.derived_from.store(sequence, Relaxed);
        }
    }

    /// The operation that made it, if that was recorded.
    pub fn grad_fn(&self) -> Option<Arc<Node>> {
        self.edge().map(|edge| edge.node).filter(|node| node.rule.is_some())
    }

    /// Whether it has no [`grad_fn`](Self::grad_fn).
    pub fn is_leaf(&self) -> bool {
        self.grad_fn().is_none()
    }

    /// Whether its memory was made in inference mode.
    pub fn is_inference(&self) -> bool {
        self.storage().is_inference
    }

    /// The tensor that it is a view of.
    pub fn base(&self) -> Option<&Self> {
        self.history().view().map(|view| &view.base)
    }

    /// A tensor with the values of `data` in this one's place: it keeps the gradient and hooks.
    ///
    /// # Errors
    ///
    /// If this one is tracked, and `data` does not hold floats, or changes a recorded shape.
    pub fn with_data(&self, data: &Self) -> Result<Self> {
        let is_same_view = (self.layout(), self.dtype()) == (data.layout(), data.dtype());
        if is_same_view && Arc::ptr_eq(self.storage(), data.storage()) {
            return Ok(self.clone());
        }
        let (new, edge) = (data.detach(), self.edge());
        let state = lock(&self.history().state).clone();
        if (self.shape(), self.dtype()) == (data.shape(), data.dtype()) {
            let sequence = state.edge.as_ref().map_or(0, |edge| edge.node.sequence);
            *lock(&new.history().state) = state;
            new.history().sequence.store(sequence, Relaxed);
            new.history().is_tracked.store(edge.is_some(), Relaxed);
            return Ok(new);
        }
        ensure!(
            self.is_leaf(),
            "{self:?} is a recorded result, so its data cannot become {data:?}"
        );
        lock(&new.history().state).slot = state.slot;
        // Even a frozen leaf needs a node, to keep its hooks.
        new.set_requires_grad(edge.is_some() || state.edge.is_some() && new.dtype().is_float())?;
        if let (Some(old), Some(new)) = (state.edge, new.edge()) {
            let listeners = lock(&old.node.state).listeners.clone();
            lock(&new.node.state).listeners = listeners;
        }
        new.set_requires_grad(edge.is_some())?;
        Ok(new)
    }

    /// The same values as the result of `edge`.
    pub(super) fn with_edge(&self, edge: Edge) -> Self {
        let attached = self.detach();
        if edge.node.rule.is_none() {
            lock(&attached.history().state).slot = edge.slot();
        }
        attached.set_edge(edge);
        attached
    }

    /// Makes it the result of `edge`. A gradient that it retains is that of its new value.
    pub(super) fn set_edge(&self, edge: Edge) {
        let history = self.history();
        let mut state = lock(&history.state);
        if let (Some(old), Some(slot)) = (&state.edge, &state.slot)
            && old.stop_keeping()
        {
            edge.keep_in(slot);
        }
        history.sequence.store(edge.node.sequence, Relaxed);
        let old = state.edge.replace(edge);
        history.is_tracked.store(true, Relaxed);
        drop(state);
        drop(old);
    }

    /// As [`set_edge`](Self::set_edge), for a result that nobody knows to be a view.
    pub(super) fn set_own_edge(&self, edge: Edge) {
        self.history().has_left_base.store(true, Relaxed);
        self.set_edge(edge);
    }
}
