//! Elementary functions that give the same bits on every CPU and at every SIMD level.
//!
//! They use only operations that IEEE 754 rounds exactly, fuse them only where they say so, and
//! choose between values rather than branch, so a loop over them vectorises under `dispatch!`.
//! Outside it, each fused multiply-add is a call. Error bounds hold for `f32` and for `f64`.

mod circular;
mod exponential;
mod gamma;
mod gaussian;
mod logarithm;
mod polynomials;
pub(crate) mod real;

pub use circular::{atan2, sin_cos};
pub use exponential::{exp, exp_m1, exp2, sigmoid, softplus, tanh};
pub(crate) use gamma::{digamma_of_positive, ln_gamma_of_positive};
pub use gamma::{ln_gamma, polygamma};
pub use gaussian::{erf, erf_inverse, erfc, normal_cdf};
pub use logarithm::{ln, ln_1p, log2, log10, pow};
pub use real::{Arithmetic, Real, Truth};

/// The lesser of two numbers, or `a` if either is NaN; see [`max`].
#[inline(always)]
pub fn min<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

/// The greater of two numbers, or `a` if either is NaN. Unlike [`f32::max`], it is one
/// instruction, and settles which zero comes back.
#[inline(always)]
pub fn max<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}
