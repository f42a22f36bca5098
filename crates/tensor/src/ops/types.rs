//! Questions about dtypes.

use tensorwood_base::Result;

use crate::{DType, Operand, Tensor, op};

/// Whether the elements are floats.
#[op(text)]
fn is_floating_point(input: &Tensor) -> Result<bool> {
    Ok(input.dtype().is_float())
}

/// False, as there are no complex dtypes.
#[op(text)]
fn is_complex(#[named("input")] _input: &Tensor) -> Result<bool> {
    Ok(false)
}

/// The dtype of the sum of two tensors or numbers.
#[op]
fn result_type(tensor: Operand<'_>, other: Operand<'_>) -> Result<DType> {
    crate::result_type(&[tensor, other])
}

/// The dtype of the sum of two vectors of these dtypes.
#[op]
fn promote_types(type1: DType, type2: DType) -> Result<DType> {
    type1.promote(type2)
}

/// Whether a result of the dtype `from_` may be written in place to a tensor of the dtype `to`.
#[op]
fn can_cast(from_: DType, to: DType) -> Result<bool> {
    Ok(from_.can_cast_to(to))
}
