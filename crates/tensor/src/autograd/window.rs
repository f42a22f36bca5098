//! Gradients between a view and its base, once either has been changed in place.
//!
//! The operations that made the view are forgotten by then, and only its layout is used.

use std::slice;

use smallvec::smallvec;
use tensorwood_base::{Result, ensure};

use super::{Edge, Node, Pass, View, ViewKind};
use crate::layout::Layout;
use crate::{DType, Dims, Tensor};

/// A base and its view, with offsets from the base's first element.
struct Window {
    base: Layout,
    view: Layout,
}

impl Window {
    fn new(view: &Tensor, base: &Tensor) -> Self {
        let offset = view.offset().saturating_sub(base.offset());
        Self {
            base: Layout { offset: 0, ..base.layout().clone() },
            view: Layout { offset, ..view.layout().clone() },
        }
    }

    /// Zeros, as the base and as the view see them.
    fn canvas(&self, dtype: DType) -> Result<[Tensor; 2]> {
        let memory = Tensor::filled(&[self.base.span()], 0, dtype)?;
        Ok([&self.base, &self.view].map(|layout| memory.window(layout.clone())))
    }
}

impl Tensor {
    /// A view with any layout in this tensor's storage. Its history is derived when it is used.
    pub(crate) fn window(&self, layout: Layout) -> Self {
        let view = View::of(self, ViewKind::Plain, false);
        Self::new(self.storage().clone(), self.dtype(), layout, Some(view))
    }
}

/// The edge of `tensor`, which is `view` of what `base` gives.
pub(super) fn read_edge(tensor: &Tensor, view: &View, base: Edge) -> Edge {
    let (mut window, kind) = (Window::new(tensor, &view.base), view.kind);
    let distinct = window.view.shape.iter().zip(&window.view.strides);
    let distinct: Dims =
        distinct.map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size }).collect();
    window.view.shape = distinct;
    let rule = move |pass: &mut Pass<'_>| {
        ensure!(
            kind != ViewKind::Custom,
            "a custom Function returned a view of its input, which has been modified inplace since; \
             return a `clone()` instead"
        );
        ensure!(
            window.base.is_nested(),
            "cannot differentiate a view of overlapping memory; `clone()` its base"
        );
        let [whole, part] = window.canvas(pass.grad().dtype())?;
        part.copy_(&pass.grad().sum_to(part.shape())?)?;
        pass.give(0, |_| Ok(whole))
    };
    edge("AsStridedBackward", smallvec![Some(base)], tensor, rule)
}

/// The edge of `base`, now that `written` gives the part of it that `view` covers.
pub(super) fn write_edge(view: &Tensor, base: &Tensor, written: Edge) -> Edge {
    let window = Window::new(view, base);
    let rule = move |pass: &mut Pass<'_>| {
        let grad = pass.take_grad();
        let [whole, part] = if grad.is_exclusive() && grad.layout() == &window.base {
            let grad = grad.detach();
            let part = grad.window(window.view.clone());
            [grad, part]
        } else {
            let canvas = window.canvas(grad.dtype())?;
            canvas[0].copy_(&grad)?;
            canvas
        };
        pass.give(1, |_| part.duplicate())?;
        pass.give(0, |_| part.zero_().map(|()| whole))
    };
    edge("CopySlices", smallvec![base.edge(), Some(written)], base, rule)
}

fn edge(
    name: &'static str,
    edges: super::node::Edges,
    output: &Tensor,
    rule: impl super::Rule,
) -> Edge {
    let outputs = slice::from_ref(output);
    Edge {
        node: Node::new(name.into(), edges, outputs, Default::default(), Some(Box::new(rule))),
        output: 0,
    }
}
