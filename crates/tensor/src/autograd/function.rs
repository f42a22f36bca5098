//! Operations that users define.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use tensorwood_base::{Result, ensure};

use super::{Edge, Node, Pass, Rule, View, ViewKind, exclusive, no_grad, record, tracks};
use crate::Tensor;

/// An operation with a backward of its own.
///
/// `backward` runs under the function's own mutex, so it can change its state, and it may start
/// another backward pass. If that comes back to this node, or would deadlock with another thread,
/// it fails instead.
///
/// ```
/// use tensorwood_base::Result;
/// use tensorwood_tensor::Tensor;
/// use tensorwood_tensor::autograd::{Function, Pass};
///
/// /// Rounds down, but lets the gradient through.
/// struct StraightThrough;
///
/// impl Function for StraightThrough {
///     const NAME: &str = "StraightThroughBackward";
///
///     fn forward(&mut self, inputs: &[Tensor], _saved: &mut Vec<Tensor>) -> Result<Vec<Tensor>> {
///         Ok(vec![inputs[0].floor()?])
///     }
///
///     fn backward(&mut self, pass: &mut Pass<'_>) -> Result<()> {
///         pass.give(0, |pass| Ok(pass.take_grad()))
///     }
/// }
///
/// let x = Tensor::from_slice(&[1.5_f32], &[])?;
/// x.set_requires_grad(true)?;
/// StraightThrough.apply(&[x.clone()])?[0].backward()?;
/// assert_eq!(x.grad().unwrap().to_vec::<f32>()?, [1.0]);
/// # Ok::<(), tensorwood_base::Error>(())
/// ```
pub trait Function: Send + Sized + 'static {
    /// Its node's name.
    const NAME: &'static str;

    /// Computes the outputs, unrecorded. What it pushes on `saved`, [`Pass::saved`] gives back.
    ///
    /// # Errors
    ///
    /// Any error reaches the caller of [`apply`](Self::apply).
    fn forward(&mut self, inputs: &[Tensor], saved: &mut Vec<Tensor>) -> Result<Vec<Tensor>>;

    /// Gives gradients to the inputs that need them.
    ///
    /// # Errors
    ///
    /// Any error ends the backward pass, and reaches its caller.
    fn backward(&mut self, pass: &mut Pass<'_>) -> Result<()>;

    /// Runs [`forward`](Self::forward), and records it.
    ///
    /// # Errors
    ///
    /// If that fails, or changes a tracked input without returning it.
    fn apply(mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let versions: Vec<u64> = inputs.iter().map(Tensor::version).collect();
        let mut saved = Vec::new();
        let mut outputs = {
            let _unrecorded = no_grad();
            self.forward(inputs, &mut saved)?
        };
        let mut roles = vec![Role::Result; outputs.len()];
        for (input, _) in inputs.iter().zip(versions).filter(|(input, old)| input.version() != *old)
        {
            let returned = outputs.iter().position(|output| output.is(input));
            returned.into_iter().for_each(|at| roles[at] = Role::ChangedInput);
            ensure!(
                returned.is_some() || !tracks([input]),
                "{} changed an input, so it must return it",
                Self::NAME
            );
        }
        let state = Mutex::new(self);
        let rule = move |pass: &mut Pass<'_>| {
            exclusive::with_state(&state, Self::NAME, |this| this.backward(pass))
        };
        let [inputs, saved] =
            [inputs, &saved].map(|list| list.iter().map(Some).collect::<Vec<_>>());
        attach(Self::NAME.into(), &inputs, &mut outputs, &roles, &saved, Box::new(rule))?;
        Ok(outputs)
    }
}

/// What an output of a custom function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A result, which is differentiable if it holds floats.
    Result,
    /// A result without a gradient.
    Constant,
    /// An input that was changed in place.
    ChangedInput,
}

/// Records `outputs`, computed unrecorded from `inputs`, with a rule that runs under no lock. An
/// output that cannot take a new history is replaced by one that can.
///
/// Returns the node, if an input is tracked.
///
/// # Errors
///
/// If a changed input is a leaf, or a tensor cannot be saved.
pub fn attach(
    name: Cow<'static, str>,
    inputs: &[Option<&Tensor>],
    outputs: &mut [Tensor],
    roles: &[Role],
    saved: &[Option<&Tensor>],
    rule: Box<dyn Rule>,
) -> Result<Option<Arc<Node>>> {
    let is_tracked = tracks(inputs.iter().copied());
    let mut saved: Vec<Option<Tensor>> = saved.iter().map(|tensor| tensor.cloned()).collect();
    let mut are_views = vec![false; outputs.len()];
    for at in 0..outputs.len() {
        let output = outputs[at].clone();
        let is_input = inputs.iter().flatten().any(|input| input.is(&output));
        let viewed = inputs.iter().flatten().find(|input| input.shares_memory(&output));
        outputs[at] = match (roles[at], viewed) {
            (Role::ChangedInput, _) if is_tracked => {
                output.check_changeable().map(|()| output.clone())?
            }
            (Role::ChangedInput, _) => continue,
            (Role::Result, Some(input)) if is_tracked => {
                are_views[at] = true;
                let view = View::of(input, ViewKind::Custom, true);
                Tensor::new(
                    output.storage().clone(),
                    output.dtype(),
                    output.layout().clone(),
                    Some(view),
                )
            }
            // A saved constant must not be mistaken for a tracked output either.
            (Role::Constant, _) => output.detach(),
            _ if output.requires_grad() || outputs[..at].iter().any(|other| other.is(&output)) => {
                output.detach()
            }
            _ => continue,
        };
        if roles[at] == Role::Result && !is_input {
            saved
                .iter_mut()
                .flatten()
                .filter(|kept| kept.is(&output))
                .for_each(|kept| *kept = outputs[at].clone());
        }
    }
    if !is_tracked {
        return Ok(None);
    }
    let edges = record::edges(inputs.iter().copied());
    let node = record::node(name, edges, outputs, &mut saved.iter().map(Option::as_ref), rule)?;
    for (output, tensor) in
        outputs.iter().enumerate().filter(|(_, tensor)| tensor.dtype().is_float())
    {
        let edge = Edge { node: node.clone(), output };
        match roles[output] {
            Role::Result if are_views[output] => tensor.set_edge(edge),
            Role::Result => tensor.set_own_edge(edge),
            Role::ChangedInput => tensor.rewrite_history(edge),
            Role::Constant => {}
        }
    }
    Ok(Some(node))
}
