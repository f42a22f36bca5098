//! The graph.

use std::any::Any;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::mem::{ManuallyDrop, take};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;
use tensorwood_base::{Result, lock};

use super::hooks::Listener;
use super::saved::Saved;
use super::{Pass, anomaly_mode};
use crate::{DType, Dims, Tensor};

/// How a node turns its outputs' gradients into its inputs'. Many threads may run it at once.
pub trait Rule: Any + Send + Sync {
    /// Gives gradients to the inputs that [need](Pass::needs) them.
    ///
    /// # Errors
    ///
    /// Any error ends the backward pass, and reaches its caller.
    fn backward(&self, pass: &mut Pass<'_>) -> Result<()>;
}

impl<F: Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static> Rule for F {
    fn backward(&self, pass: &mut Pass<'_>) -> Result<()> {
        self(pass)
    }
}

/// One output of a node: where a tensor's gradient goes.
#[derive(Clone)]
pub struct Edge {
    /// The node.
    pub node: Arc<Node>,
    /// Which of its outputs.
    pub output: usize,
}

pub(super) type Edges = SmallVec<[Option<Edge>; 2]>;
pub(super) type SavedList = SmallVec<[Option<Saved>; 2]>;

/// A recorded operation, or a leaf.
pub struct Node {
    name: Cow<'static, str>,
    /// Greater than that of every node that it has an edge to.
    pub(super) sequence: u64,
    pub(super) edges: Edges,
    pub(super) outputs: SmallVec<[(Dims, DType); 1]>,
    /// A leaf has none.
    pub(super) rule: Option<Box<dyn Rule>>,
    /// The code that made it, in anomaly mode.
    pub(super) origin: Option<Box<str>>,
    pub(super) state: Mutex<State>,
}

/// Nothing in it is called or dropped under the lock.
#[derive(Default)]
pub(super) struct State {
    pub saved: SavedList,
    pub is_released: bool,
    pub listeners: Vec<Listener>,
}

impl Node {
    pub(super) fn new(
        name: Cow<'static, str>,
        edges: Edges,
        outputs: &[Tensor],
        saved: SavedList,
        rule: Option<Box<dyn Rule>>,
    ) -> Arc<Self> {
        static MADE: AtomicU64 = AtomicU64::new(1);
        let mode = anomaly_mode().filter(|_| rule.is_some());
        Arc::new(Self {
            name,
            sequence: MADE.fetch_add(1, Ordering::Relaxed),
            edges,
            outputs: outputs
                .iter()
                .map(|out| (Dims::from_slice(out.shape()), out.dtype()))
                .collect(),
            rule,
            origin: mode.map(|mode| (mode.locate)().into()),
            state: Mutex::new(State { saved, ..State::default() }),
        })
    }

    /// Such as `MulBackward`, or `AccumulateGrad` for a leaf.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where each input's gradient goes, if anywhere.
    pub fn edges(&self) -> &[Option<Edge>] {
        &self.edges
    }

    /// Its rule, which can be downcast, unless it is a leaf.
    pub fn rule(&self) -> Option<&dyn Any> {
        self.rule.as_deref().map(|rule| rule as _)
    }

    /// Frees the saved tensors.
    pub(super) fn release(&self) {
        let mut state = lock(&self.state);
        state.is_released |= !state.saved.is_empty();
        let saved = take(&mut state.saved);
        drop(state);
        drop(saved);
    }
}

/// What a node owns that may own other nodes.
type Remains = (Edges, Option<Box<dyn Rule>>, State);

/// Dropping recurses through this many nodes. Any beyond wait until the stack has unwound.
const DEEPEST_DROP: usize = 16;

thread_local! {
    static DROP_DEPTH: Cell<usize> = const { Cell::new(0) };
    /// Empty between drops, so it needs no destructor, and works while the thread is ending.
    static WAITING: ManuallyDrop<RefCell<Vec<Remains>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

impl Drop for Node {
    fn drop(&mut self) {
        let state = self.state.get_mut().map(take).unwrap_or_default();
        let remains: Remains = (take(&mut self.edges), self.rule.take(), state);
        let depth = DROP_DEPTH.get();
        if depth == DEEPEST_DROP {
            return WAITING.with(|waiting| waiting.borrow_mut().push(remains));
        }
        DROP_DEPTH.set(depth + 1);
        drop(remains);
        if depth == 0 {
            loop {
                let batch = WAITING.with(|waiting| waiting.take());
                if batch.is_empty() {
                    break;
                }
            }
        }
        DROP_DEPTH.set(depth);
    }
}
