//! The loss of pairs of documents, a vector of them at a time.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, mask32x16};
use tensorwood_expr::math;

use crate::objective::elementwise::LEAST_HESSIAN;

/// Beyond this lead the loser's chance is below the least Hessian, and must not become subnormal.
pub(super) const DECISIVE_LEAD: f32 = 40.0;

/// One document, or several side by side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Document<T = f32> {
    pub score: T,
    /// It rises with the label.
    pub gain: T,
    /// What a unit of gain is worth at its rank, when it is the upper of a pair and when it is the
    /// lower. A swap changes the query's score by the difference of gains times that of worths.
    pub worth: [T; 2],
    /// The inverse of its position's bias, when it is the better of a pair and when it is the
    /// worse; 0 if that is not known.
    pub corrections: [T; 2],
}

/// What pairs add up to for a document.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share<T = f32> {
    pub gradient: T,
    pub hessian: T,
    /// The evidence for its position's bias, in the order of [`Document::corrections`].
    pub costs: [T; 2],
}

/// How the pairs of one query are weighted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// The inverse of the query's best score. Without it, all pairs with unequal gains weigh 1.
    pub per_gain: Option<f32>,
    pub divides_by_lead: bool,
}

impl Rules {
    /// The shares of documents and of ones that the model ranks below them, in the lanes that
    /// `count`. The `odds` are e to the power of the lower score minus the upper.
    #[inline(always)]
    pub fn compare<S: Simd, const UNBIASED: bool>(
        self,
        [upper, lower]: [Document<f32x16<S>>; 2],
        odds: f32x16<S>,
        count: mask32x16<S>,
    ) -> [Share<f32x16<S>>; 2] {
        let (zero, one) = (f32x16::splat(odds.simd, 0.0), f32x16::splat(odds.simd, 1.0));
        let (lead, step) = ((upper.score - lower.score).abs(), upper.gain - lower.gain);
        let is_right = step.simd_gt(zero);
        let change = match self.per_gain {
            Some(unit) => (step * (upper.worth[0] - lower.worth[1])).abs() * unit,
            None => step.simd_eq(zero).select(zero, one),
        };
        let change = count.select(change, zero);
        let divisor = if self.divides_by_lead { lead + 0.01 } else { one };
        // One division serves the stake and the upper document's chance to win.
        let inverse = one / ((one + odds) * divisor);
        let (chance, mut staked_chance) = (inverse * divisor, inverse * change);

        let mut costs = [[zero; 2]; 2];
        if UNBIASED {
            let mut softplus = odds.to_array();
            for value in &mut softplus {
                *value = math::ln_1p(*value);
            }
            let softplus = f32x16::from_slice(odds.simd, &softplus) + is_right.select(lead, zero);
            let cost = staked_chance * (one + odds) * softplus;
            let of_upper = is_right.select(upper.corrections[0], upper.corrections[1]);
            let of_lower = is_right.select(lower.corrections[1], lower.corrections[0]);
            let (upper_cost, lower_cost) = (cost * of_lower, cost * of_upper);
            costs = [
                [is_right.select(upper_cost, zero), is_right.select(zero, upper_cost)],
                [is_right.select(zero, lower_cost), is_right.select(lower_cost, zero)],
            ];
            let correction = of_upper * of_lower;
            staked_chance *= correction.simd_gt(zero).select(correction, one);
        }
        let gradient = staked_chance * is_right.select(-odds, one);
        let hessian = (staked_chance + staked_chance) * (odds * chance).max(LEAST_HESSIAN);
        [
            Share { gradient, hessian, costs: costs[0] },
            Share { gradient: -gradient, hessian, costs: costs[1] },
        ]
    }
}

impl<T> Document<T> {
    #[inline(always)]
    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> Document<U> {
        let Self { score, gain, worth, corrections } = self;
        Document {
            score: convert(score),
            gain: convert(gain),
            worth: [convert(&worth[0]), convert(&worth[1])],
            corrections: [convert(&corrections[0]), convert(&corrections[1])],
        }
    }
}

impl<T> Share<T> {
    /// Gives `add` each of its numbers with the same one of `other`; costs only if `UNBIASED`.
    #[inline(always)]
    pub fn merge<U, const UNBIASED: bool>(&mut self, other: &Share<U>, add: impl Fn(&mut T, &U)) {
        add(&mut self.gradient, &other.gradient);
        add(&mut self.hessian, &other.hessian);
        if UNBIASED {
            add(&mut self.costs[0], &other.costs[0]);
            add(&mut self.costs[1], &other.costs[1]);
        }
    }
}
