//! What every part of tensorwood stands on: errors and warnings, knobs, threads, the SIMD level,
//! interruption and safe file replacement.

mod cpu;
mod error;
pub mod file;
pub mod interrupt;
pub mod knobs;
mod pool;
pub mod simd;
pub mod warning;

pub use cpu::Cpu;
pub use error::{Error, ErrorKind, Result, suggestion};
