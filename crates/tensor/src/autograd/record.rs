//! How operations add themselves to the graph.

use std::borrow::Cow;
use std::slice;
use std::sync::Arc;

use tensorwood_base::{Result, bail, ensure};

use super::modes::Modes;
use super::node::Edges;
use super::saved::Saved;
use super::{Edge, Node, Pass, Rule, ViewKind, window};
use crate::Tensor;

/// Tensors, of which some may be absent.
pub trait Tensors<'a>: IntoIterator<Item: Into<Option<&'a Tensor>>> + Clone {}

impl<'a, T: IntoIterator<Item: Into<Option<&'a Tensor>>> + Clone> Tensors<'a> for T {}

/// Whether an operation on `inputs` would be recorded.
#[inline]
pub fn tracks<'a>(inputs: impl IntoIterator<Item: Into<Option<&'a Tensor>>>) -> bool {
    inputs.into_iter().any(|input| input.into().is_some_and(Tensor::requires_grad))
        && Modes::get().records()
}

pub(super) fn edges<'a>(inputs: impl Tensors<'a>) -> Edges {
    inputs.into_iter().map(|input| input.into()?.edge()).collect()
}

/// A node for `outputs`, which may be among `saved`.
pub(super) fn node(
    name: Cow<'static, str>,
    edges: Edges,
    outputs: &[Tensor],
    saved: &mut dyn Iterator<Item = Option<&Tensor>>,
    rule: Box<dyn Rule>,
) -> Result<Arc<Node>> {
    let save = |tensor: &Tensor| {
        let is_it = |output: &Tensor| output.is(tensor) && output.dtype().is_float();
        Saved::new(tensor, outputs.iter().position(is_it))
    };
    let mut kept = super::node::SavedList::new();
    for tensor in saved {
        kept.push(tensor.map(save).transpose()?);
    }
    if kept.iter().all(Option::is_none) {
        kept.clear();
    }
    Ok(Node::new(name, edges, outputs, kept, Some(rule)))
}

impl Tensor {
    /// Records that this new tensor was computed from `inputs`, if they are tracked.
    #[inline]
    pub(crate) fn record<'a, 'b>(
        &self,
        name: &'static str,
        inputs: impl Tensors<'a>,
        saved: impl IntoIterator<Item: Into<Option<&'b Self>>>,
        rule: impl Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        Self::record_all(slice::from_ref(self), name, inputs, saved, rule)
    }

    /// As [`record`](Self::record), for several results. Only floats among them are tracked.
    #[inline]
    pub(crate) fn record_all<'a, 'b>(
        outputs: &[Self],
        name: &'static str,
        inputs: impl Tensors<'a>,
        saved: impl IntoIterator<Item: Into<Option<&'b Self>>>,
        rule: impl Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        if !tracks(inputs.clone()) {
            return Ok(());
        }
        let saved = &mut saved.into_iter().map(Into::into);
        record_new(outputs, name, edges(inputs), saved, Box::new(rule))
    }

    /// Records that these new tensors are views of `input`, if that is tracked.
    #[inline]
    pub(crate) fn record_views(
        views: &[Self],
        name: &'static str,
        input: &Self,
        rule: impl Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static,
    ) {
        if tracks([input]) {
            let node = Node::new(
                name.into(),
                edges([input]),
                views,
                Default::default(),
                Some(Box::new(rule)),
            );
            for (output, view) in views.iter().enumerate() {
                view.set_edge(Edge { node: node.clone(), output });
            }
        }
    }

    /// Runs `kernel`, which changes this tensor in place, and records that. Among `inputs`, this
    /// tensor stands for its old value, and among `saved`, for its new one.
    #[inline]
    pub(crate) fn change<'a, 'b>(
        &self,
        name: &'static str,
        inputs: impl Tensors<'a>,
        saved: impl IntoIterator<Item: Into<Option<&'b Self>>>,
        rule: impl Fn(&mut Pass<'_>) -> Result<()> + Send + Sync + 'static,
        kernel: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !(self.dtype().is_float()
            && (tracks([Some(self), self.base()]) || tracks(inputs.clone())))
        {
            return kernel();
        }
        self.check_changeable()?;
        let edges = edges(inputs);
        {
            let _unrecorded = super::no_grad();
            kernel()?;
        }
        let saved = &mut saved.into_iter().map(Into::into);
        let node = node(name.into(), edges, slice::from_ref(self), saved, Box::new(rule))?;
        self.rewrite_history(Edge { node, output: 0 });
        Ok(())
    }

    /// Refuses a recorded change in place that backward could not account for.
    pub(crate) fn check_changeable(&self) -> Result<()> {
        let is_tracked_leaf = |tensor: &Self| tensor.requires_grad() && tensor.is_leaf();
        let fix = "change a `clone()` of it, or make the change under `no_grad()`";
        let Some(view) = self.history().view() else {
            ensure!(
                !is_tracked_leaf(self),
                "a leaf Variable that requires grad is being used in an in-place operation; {fix}"
            );
            return Ok(());
        };
        let origin = match view.kind {
            ViewKind::Plain if !is_tracked_leaf(&view.base) => return Ok(()),
            ViewKind::Plain => "of a leaf Variable that requires grad",
            ViewKind::OneOfMany => "from a function that returns multiple views, such as `chunk`,",
            ViewKind::Unrecorded => "that was created in no_grad mode",
            ViewKind::Custom => "that a custom Function returned of its input",
        };
        bail!("a view {origin} is being used in an in-place operation; {fix}")
    }

    /// Makes `edge` the source of this tensor's new values, and of that part of its base.
    pub(super) fn rewrite_history(&self, edge: Edge) {
        match self.base() {
            Some(base) => base.set_edge(window::write_edge(self, base, edge)),
            None => self.set_edge(edge),
        }
    }
}

fn record_new(
    outputs: &[Tensor],
    name: &'static str,
    edges: Edges,
    saved: &mut dyn Iterator<Item = Option<&Tensor>>,
    rule: Box<dyn Rule>,
) -> Result<()> {
    if outputs.iter().any(|output| output.dtype().is_float()) {
        let node = node(name.into(), edges, outputs, saved, rule)?;
        for (output, tensor) in outputs.iter().enumerate().filter(|(_, out)| out.dtype().is_float())
        {
            assert!(!tensor.requires_grad(), "{name} is recorded on a tensor without a history");
            tensor.set_own_edge(Edge { node: node.clone(), output });
        }
    }
    Ok(())
}
