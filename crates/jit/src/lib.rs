//! Typed programs over tensors, which compile, fuse, save and run without Python.
//!
//! Python's `jit.script` and `jit.trace` make a [`Program`], and `jit.save` writes the file that
//! [`Program::load`] reads. A graph can also be [built](ir::Builder), or parsed:
//!
//! ```
//! use tensorwood_jit::Program;
//! use tensorwood_tensor::Tensor;
//!
//! let graph = "graph(%x : Tensor, %scale : float = 2.0) -> Tensor:
//!       %y : Tensor = aten::relu(input=%x)
//!       %z : Tensor = aten::mul(input=%y, other=%scale)
//!       return (%z)";
//! let file = Program::new(vec![("forward".into(), graph.parse()?)], vec![])?.to_bytes()?;
//!
//! let forward = Program::from_bytes(&file)?.method("forward")?;
//! let x = Tensor::from_slice(&[-1.0_f32, 3.0], &[2])?;
//! let z = forward.call(&[x.into()], &[])?;
//! assert_eq!(z.get::<&Tensor>()?.to_vec::<f32>()?, [0.0, 6.0]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

pub mod builtins;
mod columns;
pub mod datum;
mod file;
pub mod front;
mod fusion;
mod interpreter;
pub mod ir;
mod loss;
mod method;
mod passes;
mod program;
mod serve;
mod stop;
mod trees;
pub mod types;

pub use datum::Datum;
pub use interpreter::Host;
pub use loss::loss_examples;
pub use method::{Method, fusion_knob};
pub use program::{Attribute, Program, Role};
pub use stop::Stop;
// Where `#[op]` looks for it.
use tensorwood_tensor::registry;
pub use trees::Trees;
pub use types::Type;
