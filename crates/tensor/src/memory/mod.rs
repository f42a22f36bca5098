//! Tensors' memory: getting it, keeping it for reuse, and sharing it safely between threads.

mod access;
mod block;
mod buffer;
mod cache;
mod lock;
mod snapshot;
mod storage;

pub use access::{Reading, Writing};
pub use buffer::Buffer;
pub(crate) use snapshot::Snapshot;
pub(crate) use storage::Storage;
