//! Operations on truths and on bits.

use tensorwood_base::Result;

use crate::elementwise::{Elementwise, binary, elementwise};
use crate::{DType, Operand, Tensor, op};

binary! {
    /// Whether both are other than zero.
    logical_and: Logic, |a, b| a.select(b, 0.0);
    /// Whether either is other than zero.
    logical_or: Logic, |a, b| a | b;
    /// Whether just one is other than zero.
    logical_xor: Logic, |a, b| a.select(b.equals(0.0), b);
    /// `input << other`. A count that is negative, or too great, gives zero.
    bitwise_left_shift: Bits, |a, b| a << b;
    /// `input >> other`, which keeps the sign.
    bitwise_right_shift: Bits, |a, b| a >> b;
}

/// Whether each element is zero.
#[op(elementwise, inplace)]
fn logical_not(input: &Tensor) -> Result<Elementwise<'_>> {
    elementwise!("logical_not", Logic, |input| input.equals(0.0))
}

fn are_truths(operands: [Operand<'_>; 2]) -> bool {
    operands.iter().all(|operand| operand.dtype() == DType::Bool)
}

/// The bits that both have, as `&`.
#[op(elementwise, inplace)]
fn bitwise_and<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    if are_truths([input, other]) {
        return logical_and(input, other);
    }
    elementwise!("bitwise_and", Bits, |input, other| input & other)
}

/// The bits that either has, as `|`.
#[op(elementwise, inplace)]
fn bitwise_or<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    if are_truths([input, other]) {
        return logical_or(input, other);
    }
    elementwise!("bitwise_or", Bits, |input, other| input | other)
}

/// The bits that just one has, as `^`.
#[op(elementwise, inplace)]
fn bitwise_xor<'a>(input: Operand<'a>, other: Operand<'a>) -> Result<Elementwise<'a>> {
    if are_truths([input, other]) {
        return logical_xor(input, other);
    }
    elementwise!("bitwise_xor", Bits, |input, other| input ^ other)
}

/// Flips every bit, or every truth, as `~`.
#[op(elementwise, inplace)]
fn bitwise_not(input: &Tensor) -> Result<Elementwise<'_>> {
    if input.dtype() == DType::Bool {
        return logical_not(input);
    }
    elementwise!("bitwise_not", Bits, |input| -input - 1.0)
}
