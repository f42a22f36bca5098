//! Arithmetic.

use tensorwood_base::Result;

use crate::{Bool, Tensor, layout, op};

/// The sum.
#[op]
fn add(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    let shape = layout::broadcast(input.shape(), other.shape())?;
    let [a, b] = [input, other].map(|x| x.detach().expand_to(&shape)?.to_vec::<f64>());
    let sums: Vec<f64> = std::iter::zip(a?, b?).map(|(a, b)| a + b).collect();
    let out = Tensor::from_slice(&sums, &shape)?.to(input.dtype())?;
    out.record("AddBackward", [input, other], super::NOTHING, |pass| {
        (0..2).try_for_each(|at| pass.give(at, |pass| Ok(pass.grad().clone())))
    })?;
    Ok(out)
}

/// The sum, in place.
#[op]
fn add_(input: &Tensor, other: &Tensor) -> Result<()> {
    input.copy_(&input.add(other)?)
}

/// Which elements are NaN.
#[op]
fn isnan(input: &Tensor) -> Result<Tensor> {
    let flags: Vec<Bool> = input.values::<f64>()?.iter().map(|x| x.is_nan().into()).collect();
    Tensor::from_slice(&flags, input.shape())
}
