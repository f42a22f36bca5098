//! The derivatives of a loss.

use bytemuck::{Pod, Zeroable};

/// The first and second derivatives of the loss at one row's margin, weight included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct GradientPair {
    /// The first derivative.
    pub gradient: f32,
    /// The second derivative.
    pub hessian: f32,
}
