//! Optimisers, whose steps each make one pass over a parameter and its state.
//!
//! ```
//! use tensorwood_tensor::Tensor;
//! use tensorwood_tensor::optim::{Optimizer, Sgd};
//!
//! let x = Tensor::from_slice(&[3.0f32], &[1])?;
//! x.set_requires_grad(true)?;
//! let mut optimizer = Optimizer::new([x.clone()], Sgd { lr: 0.25, ..Sgd::default() });
//! x.square()?.sum()?.backward()?;
//! optimizer.step()?;
//! assert_eq!(x.to_vec::<f32>()?, [1.5]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod gradients;
mod rules;
mod sweep;

pub use gradients::{clip_grad_norm, clip_grad_value, zero_grad};
pub use rules::{Adadelta, Adagrad, Adam, RmsProp, Sgd};
use tensorwood_base::Result;

use crate::{Tensor, autograd};

/// What a [`Rule`] remembers about one parameter. The rule makes the tensors that it needs.
pub type State = [Option<Tensor>; 4];

/// A way to move a parameter by its gradient. Its fields are its options.
pub trait Rule {
    /// PyTorch's name for each place in the [`State`].
    const STATE: &'static [&'static str];

    /// Refuses options that are out of range.
    fn check(&self) -> Result<()>;

    /// Moves `param` in place. Call it through [`step`].
    fn update(&self, param: &Tensor, grad: &Tensor, state: &mut State) -> Result<()>;
}

/// Moves each parameter that has a gradient.
///
/// # Errors
///
/// If an option is out of range, a parameter is read-only, or a state has another shape.
pub fn step<'a>(
    rule: &impl Rule,
    params: impl IntoIterator<Item = (&'a Tensor, &'a mut State)>,
) -> Result<()> {
    rule.check()?;
    let _untracked = autograd::no_grad();
    for (param, state) in params {
        if let Some(grad) = param.grad() {
            rule.update(param, &grad, state)?;
        }
    }
    Ok(())
}

/// Parameters, with the rule that moves them and its state.
pub struct Optimizer<R> {
    /// The options, which may change between steps.
    pub rule: R,
    params: Vec<Tensor>,
    states: Vec<State>,
}

impl<R: Rule> Optimizer<R> {
    /// An optimiser that has taken no step.
    pub fn new(params: impl IntoIterator<Item = Tensor>, rule: R) -> Self {
        let params: Vec<_> = params.into_iter().collect();
        Self { rule, states: vec![State::default(); params.len()], params }
    }

    /// The parameters.
    pub fn params(&self) -> &[Tensor] {
        &self.params
    }

    /// Each parameter's state, to save or to restore.
    pub fn states(&mut self) -> &mut [State] {
        &mut self.states
    }

    /// See [`step`].
    pub fn step(&mut self) -> Result<()> {
        step(&self.rule, self.params.iter().zip(&mut self.states))
    }

    /// Drops the parameters' gradients.
    pub fn zero_grad(&self) -> Result<()> {
        zero_grad(&self.params, true)
    }
}
