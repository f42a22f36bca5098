//! Scalar formulas, written once and run over whole arrays at vector speed.
//!
//! ```
//! use tensorwood_base::Cpu;
//! use tensorwood_expr::{Expr, Input, Program};
//!
//! let [x, floor] = Expr::inputs();
//! let program = Program::new([(x * 2.0).max(floor)]);
//! let mut doubled = [0.0; 3];
//! let inputs = [Input::Each(&[1.0, 2.0, 3.0]), Input::All(3.0)];
//! program.run(Cpu::new(0)?.level(), &inputs, 3, |at, [tile]| doubled[at].copy_from_slice(tile));
//! assert_eq!(doubled, [3.0, 4.0, 6.0]);
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod cuda;
mod formula;
pub mod math;
mod program;

pub use cuda::CUDA_MATH;
pub use formula::Expr;
pub use program::{Input, Program};
