//! What a rule sees of a backward pass.

use std::collections::HashSet;
use std::slice;
use std::sync::Arc;

use smallvec::SmallVec;
use tensorwood_base::{Result, error};

use super::{Node, Options, enable_grad, is_grad_enabled};
use crate::Tensor;
use crate::layout::Layout;

/// One node's turn in a backward pass.
pub struct Pass<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) grads: &'a mut [Option<Tensor>],
    /// The nodes, by sequence number, that lead to the inputs which were asked for.
    pub(super) wanted: Option<&'a HashSet<u64>>,
    pub(super) given: SmallVec<[Gift; 3]>,
}

/// A gradient for one input.
pub(super) struct Gift {
    pub input: usize,
    pub grad: Tensor,
    /// The elements of a contiguous input that it is for, if not all.
    pub part: Option<Box<Layout>>,
}

impl Pass<'_> {
    /// The gradient of the first output.
    ///
    /// # Panics
    ///
    /// If it was taken, or there are several outputs and this one has none.
    #[inline]
    pub fn grad(&self) -> &Tensor {
        self.grads[0].as_ref().expect("a node runs once its only output has a gradient")
    }

    /// Takes [`grad`](Self::grad), which may then be the only handle to its memory.
    #[inline]
    pub fn take_grad(&mut self) -> Tensor {
        self.grads[0].take().expect("a gradient is taken once")
    }

    /// The gradient of each output that was used.
    pub fn grads(&self) -> &[Option<Tensor>] {
        self.grads
    }

    /// The gradient of an output, which is zero if it was not used.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn grad_or_zeros(&self, output: usize) -> Result<Tensor> {
        let (shape, dtype) = &self.node.outputs[output];
        self.grads[output].clone().map_or_else(|| Tensor::filled(shape, 0, *dtype), Ok)
    }

    /// Whether this pass wants a gradient for an input.
    #[inline]
    pub fn needs(&self, input: usize) -> bool {
        let Some(Some(edge)) = self.node.edges.get(input) else { return false };
        self.wanted.is_none_or(|wanted| wanted.contains(&edge.node.sequence))
    }

    /// The shape of an input that it [`needs`](Self::needs).
    ///
    /// # Panics
    ///
    /// If that input is not tracked.
    pub fn input_shape(&self, input: usize) -> &[usize] {
        let edge = self.node.edges[input].as_ref().expect("only a tracked input's shape is known");
        &edge.node.outputs[edge.output].0
    }

    /// Whether the gradients must themselves be differentiable.
    #[inline]
    pub fn builds_graph(&self) -> bool {
        is_grad_enabled()
    }

    /// A saved tensor.
    ///
    /// # Errors
    ///
    /// As [`Node::saved`], or if none was saved there.
    pub fn saved(&self, index: usize) -> Result<Tensor> {
        let name = self.node.name();
        self.saved_if_any(index)?.ok_or_else(|| error!(Index: "{name} saved no tensor {index}"))
    }

    /// A saved tensor, if there was one to save.
    ///
    /// # Errors
    ///
    /// As [`Node::saved`].
    pub fn saved_if_any(&self, index: usize) -> Result<Option<Tensor>> {
        self.node.saved(index, self.builds_graph())
    }

    /// Gives an input its gradient. One that was broadcast is summed down, and it is cast.
    #[inline]
    pub fn set(&mut self, input: usize, grad: Tensor) {
        if self.needs(input) {
            self.given.push(Gift { input, grad, part: None });
        }
    }

    /// As [`set`](Self::set), computing the gradient only if it is needed.
    ///
    /// # Errors
    ///
    /// If `compute` fails.
    #[inline]
    pub fn give(
        &mut self,
        input: usize,
        compute: impl FnOnce(&mut Self) -> Result<Tensor>,
    ) -> Result<()> {
        if self.needs(input) {
            let grad = compute(self)?;
            self.given.push(Gift { input, grad, part: None });
        }
        Ok(())
    }

    /// Gives a gradient to the elements at `part` of an input, taken to be contiguous, and zero to
    /// the rest. Many small parts then cost no more than one whole.
    pub(crate) fn set_part(&mut self, input: usize, part: Layout, grad: Tensor) {
        if self.needs(input) {
            self.given.push(Gift { input, grad, part: Some(part.into()) });
        }
    }

    /// Gives every input its gradient by differentiating `forward`, which computes the first output
    /// from those inputs.
    ///
    /// # Errors
    ///
    /// If that fails.
    pub fn differentiate(
        &mut self,
        inputs: &[Option<Tensor>],
        forward: impl FnOnce(&[Option<Tensor>]) -> Result<Tensor>,
    ) -> Result<()> {
        let options = Options { create_graph: self.builds_graph(), ..Options::default() };
        let _recording = enable_grad();
        // Stand-ins, so that inputs which are equal or depend on each other count once.
        let mut stand_ins = inputs.to_vec();
        let (mut positions, mut variables) = (Vec::new(), Vec::new());
        for (position, input) in stand_ins.iter_mut().enumerate() {
            let Some(input) = input.as_mut().filter(|_| self.needs(position)) else { continue };
            *input = if input.requires_grad() { input.alias()? } else { input.detach() };
            input.set_requires_grad(true)?;
            positions.push(position);
            variables.push(input.clone());
        }
        let output = forward(&stand_ins)?;
        if output.requires_grad() {
            let seed = [Some(self.grad_or_zeros(0)?)];
            let grads = super::grad(slice::from_ref(&output), &seed, &variables, options)?;
            for (position, grad) in positions.into_iter().zip(grads) {
                grad.into_iter().for_each(|grad| self.set(position, grad));
            }
        }
        Ok(())
    }
}
