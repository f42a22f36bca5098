//! What every part of tensorwood stands on: errors and warnings, knobs, threads, the SIMD level,
//! interruption, memory that may be refused, and safe file replacement.

mod blocks;
mod cpu;
mod error;
pub mod file;
pub mod interrupt;
pub mod knobs;
mod lock;
pub mod memory;
mod pool;
pub mod random;
mod shares;
pub mod simd;
pub mod warning;

pub use blocks::blocks;
pub use cpu::Cpu;
pub use error::{Error, ErrorKind, Result, suggestion};
pub use lock::lock;
