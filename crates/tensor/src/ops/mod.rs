//! The operations. Each is declared once, with `#[op]`, beside its derivative.

mod activation;
mod arithmetic;
mod attention;
mod batch_norm;
mod compare;
mod convert;
mod convolution;
mod count;
mod create;
mod cross_entropy;
mod distance;
mod einsum;
mod embedding;
mod embedding_bag;
mod extreme;
mod gather;
mod index;
mod join;
mod layer_norm;
mod logic;
pub(crate) mod loss;
mod mask;
mod math;
mod matmul;
mod moments;
mod norm;
mod pad;
mod pool;
mod product;
mod quantile;
mod random;
mod ranges;
mod rearrange;
mod reshape;
mod scan;
mod scatter;
mod scatter_reduce;
mod search;
mod selected;
mod softmax;
mod solve;
mod sort;
mod split;
mod sum;
mod triangle;
mod types;
mod undifferentiable;
mod unique;
mod view;

pub(crate) use convert::wants_contiguous;

/// What an operation that keeps nothing for its backward saves.
pub(crate) const NOTHING: [&crate::Tensor; 0] = [];
