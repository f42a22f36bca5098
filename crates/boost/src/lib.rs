//! Gradient-boosted trees.

mod format;
mod gradient;
mod metric;
mod model;
mod objective;
mod params;
mod sum;
mod targets;
mod tree;

pub use format::Format;
pub use gradient::GradientPair;
pub use metric::Metric;
pub use model::{Classes, Model};
pub use objective::Objective;
pub use params::{GrowPolicy, Params};
pub use targets::Targets;
pub use tree::{Condition, Node, Split, Tree};
