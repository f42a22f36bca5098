//! Typed programs over tensors, which compile, fuse, save and run without Python.

pub mod builtins;
pub mod datum;
pub mod ir;
mod program;
mod stop;
pub mod types;

pub use datum::Datum;
pub use program::{Attribute, Host, Method, Program, Role};
pub use stop::Stop;
pub use types::Type;
