//! What a leaf weighs and what a split gains.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;

use super::Sum;
use crate::Params;

/// Four sums at once.
#[derive(Clone, Copy)]
pub(crate) struct Sums<S: Simd> {
    pub gradient: f64x4<S>,
    pub hessian: f64x4<S>,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    pub fn new(simd: S, sums: [Sum; 4]) -> Self {
        let [a, b, c, d] = sums;
        Self {
            gradient: f64x4::load_array(simd, [a.gradient, b.gradient, c.gradient, d.gradient]),
            hessian: f64x4::load_array(simd, [a.hessian, b.hessian, c.hessian, d.hessian]),
        }
    }

    #[inline(always)]
    pub fn minus(self, other: Self) -> Self {
        Self { gradient: self.gradient - other.gradient, hessian: self.hessian - other.hessian }
    }
}

/// The penalties and limits on leaves.
///
/// A leaf's score is twice the loss that its best weight removes: `G²/(H+λ)` without L1 or a
/// limit on steps. A split's score is that of its two leaves, and its gain is that less the score
/// of the node as one leaf.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Regulariser {
    pub lambda: f64,
    alpha: f64,
    /// Infinite for no limit.
    max_step: f64,
    /// Whether L2 is the only penalty or limit, which a shorter formula gives the same bits for.
    is_plain: bool,
    /// The least Hessian of a child; positive.
    pub min_hessian: f64,
}

impl Regulariser {
    pub fn new(params: &Params) -> Self {
        let max_step =
            if params.max_delta_step > 0.0 { params.max_delta_step } else { f32::INFINITY };
        Self {
            lambda: params.lambda.into(),
            alpha: params.alpha.into(),
            max_step: max_step.into(),
            is_plain: params.alpha == 0.0 && max_step.is_infinite(),
            min_hessian: f64::from(params.min_child_weight).max(f64::MIN_POSITIVE),
        }
    }

    /// Whether a node is heavy enough for two children.
    pub fn can_split(&self, sum: Sum) -> bool {
        sum.hessian >= 2.0 * self.min_hessian
    }

    /// The best weight of a leaf.
    #[inline(always)]
    pub fn weight(&self, sum: Sum) -> f64 {
        let pull = sum.gradient.abs() - self.alpha;
        let size = pull / (sum.hessian + self.lambda);
        let size = if size > self.max_step { self.max_step } else { size };
        if (pull > 0.0) & (sum.hessian > 0.0) { size.copysign(-sum.gradient) } else { 0.0 }
    }

    /// The score of each of four leaves as a fraction, so that two leaves share one division.
    #[inline(always)]
    fn fraction<S: Simd>(&self, leaf: Sums<S>) -> (f64x4<S>, f64x4<S>) {
        let curvature = leaf.hessian + self.lambda;
        if self.is_plain {
            return (leaf.gradient * leaf.gradient, curvature);
        }
        let pull = (leaf.gradient.abs() - self.alpha).max(0.0);
        // What a step that the limit cuts short fails to remove.
        let excess = (pull - curvature * self.max_step.min(f64::from(f32::MAX))).max(0.0);
        ((pull - excess) * (pull + excess), curvature)
    }

    /// The score of a node as one leaf.
    #[inline(always)]
    pub fn leaf_score<S: Simd>(&self, simd: S, sum: Sum) -> f64 {
        let (top, bottom) = self.fraction(Sums::new(simd, [sum; 4]));
        (top / bottom)[0]
    }

    /// The scores of four splits; zero where a child is too light.
    #[inline(always)]
    pub fn split_scores<S: Simd>(&self, simd: S, left: Sums<S>, right: Sums<S>) -> f64x4<S> {
        let ((a, b), (c, d)) = (self.fraction(left), self.fraction(right));
        let is_allowed = left.hessian.min(right.hessian).simd_ge(self.min_hessian);
        is_allowed.select((a * d + c * b) / (b * d), f64x4::splat(simd, 0.0))
    }
}
