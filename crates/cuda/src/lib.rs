//! An NVIDIA GPU: its context, its memory and kernels compiled for it.
//!
//! The driver and NVRTC are loaded when first needed, so nothing here needs CUDA to build.
//!
//! Each thread queues work on a stream of its own. Whoever hands device memory to another thread
//! or library first waits for that work, with [`Gpu::finish`] or a download.

#![expect(unsafe_code, reason = "this crate is the boundary with the CUDA driver")]

mod buffer;
mod compile;
mod gpu;
mod module;

pub use buffer::Buffer;
pub use compile::compile;
pub use gpu::Gpu;
pub use module::{Argument, Grid, Module};
