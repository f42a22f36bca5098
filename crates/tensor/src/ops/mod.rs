//! The operations. Each is declared once, with `#[op]`, beside its derivative.

mod arithmetic;
mod convert;
mod create;
mod join;
mod matmul;
mod product;
mod reshape;
mod split;
mod sum;
mod types;
mod view;

pub(crate) use convert::wants_contiguous;

/// What an operation that keeps nothing for its backward saves.
pub(crate) const NOTHING: [&crate::Tensor; 0] = [];
