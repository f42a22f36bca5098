//! Tensors, autograd and optimisers, with PyTorch's names and behaviour.
//!
//! ```
//! use tensorwood_tensor::Tensor;
//!
//! let x = Tensor::from_slice(&[1.0_f32, 2.0, 3.0], &[3])?;
//! x.set_requires_grad(true)?;
//! x.mul(&x)?.sum()?.backward()?;
//! assert_eq!(x.grad().unwrap().to_vec::<f32>()?, [2.0, 4.0, 6.0]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```
//!
//! A [`Tensor`] is a cheap handle that any thread may use. Operations fail with an error that names
//! the shapes or values at fault.

pub mod autograd;
mod dtype;
mod element;
mod elementwise;
pub mod file;
mod format;
mod generator;
mod kernel;
mod keyed;
mod layers;
pub mod layout;
mod memory;
mod ops;
pub mod optim;
pub mod registry;
mod scalar;
mod tensor;
mod text;

pub use dtype::DType;
pub use element::{Bool, Element, Float};
pub use elementwise::{Domain, Elementwise, Formula, Fused, Link, Signature, Term};
pub use format::PrintOptions;
pub use generator::Generator;
pub use half::{bf16, f16};
pub(crate) use kernel::Walk;
pub use keyed::{TensorKey, TensorMap};
pub use layers::{Activation, Layer};
pub use layout::Dims;
pub use memory::{Buffer, Reading, Writing};
pub use registry::{Index, Object, Value};
pub use scalar::{Operand, Scalar, result_type};
pub use tensor::Tensor;
pub(crate) use tensorwood_macros::op;
pub use text::{Strings, StringsBuilder};

/// Tables that look up each element of a tensor.
pub mod lookup {
    pub use crate::keyed::{Table, Vocabulary};
}
