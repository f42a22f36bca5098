//! What a leaf weighs and what a split gains.

use fearless_simd::prelude::*;
use fearless_simd::{Fallback, f64x4};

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

/// The penalties and limits on one node's leaves. `cuda/search.cu` has its twin.
///
/// A leaf's score is twice the loss that its best weight removes: `G²/(H+λ)` if it is plain. A
/// split's score is that of its two leaves, and its gain is that less the score of the node as one
/// leaf.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Regulariser {
    pub lambda: f64,
    pub alpha: f64,
    /// The bounds on a weight.
    pub least: f64,
    pub most: f64,
    /// The least Hessian of a child; positive.
    pub min_hessian: f64,
    /// 1 if L2 is the only penalty and weights are free, so that a shorter formula holds.
    pub is_plain: u64,
}

impl Regulariser {
    /// The regulariser of a root.
    pub fn new(params: &Params) -> Self {
        let most =
            if params.longest_step() > 0.0 { params.longest_step().into() } else { f64::INFINITY };
        let is_free = most.is_infinite() && !params.is_monotone();
        Self {
            lambda: params.l2_penalty().into(),
            alpha: params.alpha.into(),
            least: -most,
            most,
            min_hessian: f64::from(params.min_child_weight).max(f64::MIN_POSITIVE),
            is_plain: (is_free && params.alpha == 0.0).into(),
        }
    }

    /// Whether a node is heavy enough for two children, on average over its outputs.
    pub fn can_split(&self, sums: &[Sum]) -> bool {
        sums.iter().map(|sum| sum.hessian).sum::<f64>()
            >= 2.0 * self.min_hessian * sums.len() as f64
    }

    /// The regulariser of two leaves that are held to one weight.
    pub fn pooled(&self) -> Self {
        Self { lambda: 2.0 * self.lambda, alpha: 2.0 * self.alpha, ..*self }
    }

    /// The weights of two siblings. They share one if their own would go against `direction`.
    pub fn child_weights(&self, left: Sum, right: Sum, direction: f64) -> [f64; 2] {
        let weights = [left, right].map(|sum| self.weight(sum));
        let goes_against = (weights[1] - weights[0]) * direction < 0.0;
        if goes_against { [self.pooled().weight(left + right); 2] } else { weights }
    }

    /// The best weight of a leaf.
    #[inline(always)]
    pub fn weight(&self, sum: Sum) -> f64 {
        let pull = sum.gradient.abs() - self.alpha;
        let free = (pull / (sum.hessian + self.lambda)).copysign(-sum.gradient);
        let free = if (pull > 0.0) & (sum.hessian > 0.0) { free } else { 0.0 };
        let free = if free > self.most { self.most } else { free };
        if free < self.least { self.least } else { free }
    }

    /// The weights and the scores of four leaves whose Hessians are positive.
    #[inline(always)]
    fn leaves<S: Simd>(&self, leaf: Sums<S>) -> (f64x4<S>, f64x4<S>) {
        let curvature = leaf.hessian + self.lambda;
        let pull = (leaf.gradient.abs() - self.alpha).max(0.0).copysign(-leaf.gradient);
        let weight = (pull / curvature).min(self.most).max(self.least);
        let linear = leaf.gradient * weight + weight.abs() * self.alpha;
        (weight, -(linear + linear + curvature * weight * weight))
    }

    /// The score of a node as one leaf.
    pub fn leaf_score(&self, sum: Sum) -> f64 {
        if sum.hessian > 0.0 { self.leaves(Sums::new(Fallback::new(), [sum; 4])).1[0] } else { 0.0 }
    }

    /// What one output of a vector leaf adds to the scores of four splits. Either side may be empty.
    /// Where the weights go against `direction`, it is `pooled_score`.
    #[inline(always)]
    pub fn output_scores<S: Simd>(
        &self,
        simd: S,
        [left, right]: [Sums<S>; 2],
        direction: f64x4<S>,
        pooled_score: f64,
    ) -> f64x4<S> {
        let zero = f64x4::splat(simd, 0.0);
        let counts = [left.hessian.simd_gt(0.0), right.hessian.simd_gt(0.0)];
        if self.is_plain == 1 {
            let one = f64x4::splat(simd, 1.0);
            let a = counts[0].select(left.hessian + self.lambda, one);
            let b = counts[1].select(right.hessian + self.lambda, one);
            let left = counts[0].select(left.gradient * left.gradient, zero);
            let right = counts[1].select(right.gradient * right.gradient, zero);
            return (left * b + right * a) / (a * b);
        }
        let (left, right) = (self.leaves(left), self.leaves(right));
        let idle = f64x4::splat(simd, self.weight(Sum::ZERO));
        let rise = counts[1].select(right.0, idle) - counts[0].select(left.0, idle);
        let scores = counts[0].select(left.1, zero) + counts[1].select(right.1, zero);
        (rise * direction).simd_ge(0.0).select(scores, f64x4::splat(simd, pooled_score))
    }

    /// The scores of four splits. It is −∞ where a child is too light, or where the weights go
    /// against a `direction` of 1 or −1.
    #[inline(always)]
    pub fn split_scores<S: Simd>(
        &self,
        simd: S,
        left: Sums<S>,
        right: Sums<S>,
        direction: f64x4<S>,
    ) -> f64x4<S> {
        let mut is_allowed = left.hessian.min(right.hessian).simd_ge(self.min_hessian);
        let scores = if self.is_plain == 1 {
            let (a, b) = (left.hessian + self.lambda, right.hessian + self.lambda);
            (left.gradient * left.gradient * b + right.gradient * right.gradient * a) / (a * b)
        } else {
            let (left, right) = (self.leaves(left), self.leaves(right));
            is_allowed &= ((right.0 - left.0) * direction).simd_ge(0.0);
            left.1 + right.1
        };
        is_allowed.select(scores, f64x4::splat(simd, f64::NEG_INFINITY))
    }
}
