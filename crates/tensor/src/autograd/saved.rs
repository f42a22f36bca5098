//! Tensors that a node keeps for its backward.

use std::cell::RefCell;
use std::sync::Arc;

use tensorwood_base::{Result, bail, ensure, lock};

use super::{Edge, Node};
use crate::Tensor;
use crate::memory::Snapshot;

/// Stands between nodes and the tensors that they save, as checkpointing does.
pub trait Packer: Send + Sync {
    /// What to keep instead of `tensor`.
    ///
    /// # Errors
    ///
    /// Any error fails the operation that was saving.
    fn pack(&self, tensor: Tensor) -> Result<Arc<dyn Packed>>;
}

/// What a [`Packer`] keeps.
pub trait Packed: Send + Sync {
    /// The tensor again.
    ///
    /// # Errors
    ///
    /// Any error ends the backward pass.
    fn unpack(&self) -> Result<Tensor>;
}

thread_local! {
    static PACKER: RefCell<Option<Arc<dyn Packer>>> = const { RefCell::new(None) };
}

/// Sets this thread's packer, and returns the one before.
pub fn set_packer(packer: Option<Arc<dyn Packer>>) -> Option<Arc<dyn Packer>> {
    PACKER.replace(packer)
}

pub(crate) fn packer() -> Option<Arc<dyn Packer>> {
    PACKER.try_with(|packer| packer.borrow().clone()).ok().flatten()
}

/// Values and history are kept apart, since a handle could lead back to the node that holds it.
#[derive(Clone)]
pub(super) struct Saved {
    content: Content,
    origin: Origin,
}

#[derive(Clone)]
enum Content {
    Values { tensor: Tensor, version: u64, snapshot: Option<Arc<Snapshot>> },
    Packed(Arc<dyn Packed>),
}

#[derive(Clone)]
enum Origin {
    Untracked,
    Edge(Edge),
    /// An output of the node that saves it.
    Output(usize),
}

impl Saved {
    pub fn new(tensor: &Tensor, output: Option<usize>) -> Result<Self> {
        ensure!(
            !tensor.is_inference(),
            "Inference tensors cannot be saved for backward; `clone()` this one outside \
             `inference_mode`, or use `no_grad` instead"
        );
        let origin = match output {
            Some(output) => Origin::Output(output),
            None => tensor.edge().map_or(Origin::Untracked, Origin::Edge),
        };
        let content = match packer() {
            None => Content::Values {
                tensor: tensor.detach(),
                version: tensor.version(),
                snapshot: None,
            },
            Some(packer) => {
                // The packer's own operations are not packed.
                set_packer(None);
                let packed = packer.pack(tensor.detach());
                set_packer(Some(packer));
                Content::Packed(packed?)
            }
        };
        Ok(Self { content, origin })
    }
}

impl Node {
    /// Has the inputs that it saved copied if they are about to change, so that it can still run.
    pub(crate) fn outlast_changes(&self) {
        for Saved { content, origin } in lock(&self.state).saved.iter_mut().flatten() {
            let Content::Values { tensor, version, snapshot } = content else { continue };
            if matches!(origin, Origin::Output(_)) {
                continue;
            }
            // A write to foreign memory is not seen, and a snapshot is of the whole storage.
            let (storage, span) = (tensor.storage(), tensor.span());
            let is_part = 2 * span * tensor.dtype().size() < storage.size;
            let copies = (storage.is_foreign() || is_part) && tensor.numel() <= span;
            match copies.then(|| tensor.duplicate()) {
                Some(Ok(copy)) => (*version, *tensor) = (copy.version(), copy),
                _ => *snapshot = Some(Snapshot::of(tensor)),
            }
        }
    }

    /// A tensor that this node saved, [attached](Tensor::requires_grad) to the graph or not.
    ///
    /// # Errors
    ///
    /// If a backward pass has freed it, or it has been changed in place since.
    pub fn saved(self: &Arc<Self>, index: usize, attached: bool) -> Result<Option<Tensor>> {
        let state = lock(&self.state);
        ensure!(
            !state.is_released,
            "Trying to backward through the graph a second time, but {} has freed its saved \
             tensors; pass `retain_graph=True` to the earlier call, or `detach()` what is reused",
            self.name()
        );
        let Some(Some(saved)) = state.saved.get(index) else { return Ok(None) };
        let content = saved.content.clone();
        let edge = match &saved.origin {
            Origin::Edge(edge) if attached => Some(edge.clone()),
            &Origin::Output(output) if attached => Some(Edge { node: self.clone(), output }),
            _ => None,
        };
        drop(state);
        let tensor = match content {
            Content::Packed(packed) => packed.unpack()?.detach(),
            Content::Values { tensor, version, .. } if tensor.version() == version => tensor,
            Content::Values { tensor, version, snapshot: Some(snapshot) }
                if let Some(old) = snapshot.restore(&tensor, version) =>
            {
                old
            }
            Content::Values { tensor, version, .. } => bail!(
                "one of the variables needed for gradient computation has been modified by an \
                 inplace operation: {tensor:?}, which {} saved, is at version {}; expected version \
                 {version} instead. Change a `clone()` of it, or change it after `backward`",
                self.name(),
                tensor.version()
            ),
        };
        Ok(Some(match edge {
            Some(edge) => tensor.with_edge(edge),
            None if attached => tensor.detach(),
            None => tensor,
        }))
    }
}
