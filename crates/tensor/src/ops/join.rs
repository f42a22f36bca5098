//! Joining tensors.

use tensorwood_base::Result;

use crate::{Tensor, op};

/// Joins along a dimension.
#[op]
fn cat(tensors: &[Tensor], #[or(0)] dim: i64) -> Result<Tensor> {
    let (at, mut shape) = (tensors[0].dim(dim)?, tensors[0].shape().to_vec());
    shape[at] = tensors.iter().map(|piece| piece.shape()[at]).sum();
    let (out, mut start) = (Tensor::filled(&shape, 0, tensors[0].dtype())?, 0);
    for piece in tensors {
        out.narrow(dim, start, piece.shape()[at] as i64)?.copy_(piece)?;
        start += piece.shape()[at] as i64;
    }
    Ok(out)
}

/// Joins along a new dimension.
#[op]
fn stack(tensors: &[Tensor], #[or(0)] dim: i64) -> Result<Tensor> {
    Tensor::cat(&tensors.iter().map(|piece| piece.unsqueeze(dim)).collect::<Result<Vec<_>>>()?, dim)
}
