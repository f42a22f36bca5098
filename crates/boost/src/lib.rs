//! Gradient-boosted trees.

mod gradient;
mod targets;
mod tree;

pub use gradient::GradientPair;
pub use targets::Targets;
pub use tree::{Condition, Node, Split, Tree};
