//! Operations on truths and on bits.

use tensorwood_base::Result;

use crate::elementwise::{Elementwise, binary, elementwise};
use crate::{DType, Operand, Tensor, op};

binary! {
    /// Whether both are other than zero.
    logical_and: Logic, |a, b| a & b;
    /// Whether either is other than zero.
    logical_or: Logic, |a, b| a | b;
    /// Whether just one is other than zero.
    logical_xor: Logic, |a, b| a ^ b;
    /// The bits that both have, as `&`.
    bitwise_and: Bits, |a, b| a & b;
    /// The bits that either has, as `|`.
    bitwise_or: Bits, |a, b| a | b;
    /// The bits that just one has, as `^`.
    bitwise_xor: Bits, |a, b| a ^ b;
    /// `input << other`. A count that is negative, or too great, gives zero.
    bitwise_left_shift: Bits, |a, b| a << b;
    /// `input >> other`, which keeps the sign.
    bitwise_right_shift: Bits, |a, b| a >> b;
}

/// Whether each element is zero.
#[op(elementwise, inplace)]
fn logical_not(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("logical_not", Logic, |input| input ^ 1.0)
}

/// Flips every bit, or every truth, as `~`.
#[op(elementwise, inplace)]
fn bitwise_not(input: &Tensor) -> Result<Elementwise<'_>> {
    if input.dtype() == DType::Bool {
        return logical_not(input);
    }
    elementwise!("bitwise_not", Bits, |input| -input - 1.0)
}
