//! Scalar formulas, written once, differentiated, and run over whole arrays at vector speed.
//!
//! ```
//! use tensorwood_base::Cpu;
//! use tensorwood_expr::{Expr, Input, Program};
//!
//! let [x, floor] = Expr::inputs();
//! let value = (&x * &x).max(floor);
//! let program = Program::new([value.derivative(0), value]);
//! let (mut slopes, mut values) = ([0.0; 3], [0.0; 3]);
//! let inputs = [Input::Each(&[1.0, 2.0, 3.0]), Input::All(3.0)];
//! program.run(Cpu::new(0)?.level(), &inputs, &mut [&mut slopes, &mut values])?;
//! assert_eq!((slopes, values), ([0.0, 4.0, 6.0], [3.0, 4.0, 9.0]));
//! # Ok::<(), tensorwood_base::Error>(())
//! ```

mod cuda;
mod derivative;
mod formula;
mod kernel;
pub mod math;
mod meaning;
mod primitive;
mod program;
mod simplify;
mod stable;
mod symbol;
mod tape;
mod text;

pub use cuda::cuda_math;
pub use formula::Expr;
pub use kernel::{Kernel, LINE, Lane, Line, Number, Source};
pub use program::{Input, Program};
