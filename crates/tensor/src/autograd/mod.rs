//! Reverse-mode differentiation, to any order and from any number of threads.
//!
//! Operations on tensors that [require gradients](crate::Tensor::set_requires_grad) record
//! [`Node`]s. [`backward`] and [`grad`] run those on the calling thread, newest first. A node may
//! call them in turn, to any depth: see [`MAX_DEPTH`]. [`Function`] adds an operation of your own.

mod anomaly;
mod engine;
mod exclusive;
mod function;
mod gradient;
mod history;
mod hooks;
mod modes;
mod nesting;
mod node;
mod pass;
mod record;
mod saved;
mod window;

pub use anomaly::{Anomaly, anomaly_mode, set_anomaly_mode};
pub use engine::{Options, backward, grad};
pub use exclusive::node_locks_held;
pub use function::{Function, Role, attach};
pub(crate) use history::{History, View, ViewKind};
pub use hooks::{Hook, HookHandle};
pub use modes::{
    Guard, enable_grad, inference_mode, is_grad_enabled, is_inference_mode, is_partial_pass,
    no_grad, set_grad_enabled, set_inference_mode,
};
pub use nesting::MAX_DEPTH;
pub use node::{Edge, Node, Rule};
pub use pass::Pass;
pub use record::tracks;
pub(crate) use saved::packer;
pub use saved::{Packed, Packer, set_packer};
