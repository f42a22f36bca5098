//! A result whose derivative is not known.

use tensorwood_base::{Result, bail};

use super::NOTHING;
use crate::{Tensor, autograd, op};

/// `result`, which the custom function `name` made of `inputs`. Backward through it fails.
#[op("jit.undifferentiable", view)]
fn undifferentiable(result: &Tensor, inputs: &[Tensor], name: &str) -> Result<Tensor> {
    if !autograd::tracks(inputs) || !result.dtype().is_float() {
        return Ok(result.clone());
    }
    let (copy, name) = (result.detach().duplicate()?, name.to_owned());
    copy.record("UndifferentiableBackward", inputs, NOTHING, move |_| {
        bail!(
            "a saved program has the `forward` of {name}, but not its `backward`; train the module \
             that it was saved from, or write {name} in tensor operations"
        )
    })?;
    Ok(copy)
}
