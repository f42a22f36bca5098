//! The operations. Each is declared once, with `#[op]`, beside its derivative.

mod activation;
mod arithmetic;
mod compare;
mod convert;
mod create;
mod gather;
mod index;
mod join;
mod logic;
pub(crate) mod loss;
mod mask;
mod math;
mod matmul;
mod pad;
mod product;
mod ranges;
mod rearrange;
mod reshape;
mod scatter;
mod selected;
mod sort;
mod split;
mod sum;
mod triangle;
mod types;
mod view;

pub(crate) use convert::wants_contiguous;

/// What an operation that keeps nothing for its backward saves.
pub(crate) const NOTHING: [&crate::Tensor; 0] = [];
