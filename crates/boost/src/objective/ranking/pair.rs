//! The loss of one pair of documents.

use tensorwood_expr::math;

use crate::objective::elementwise::LEAST_HESSIAN;

/// Beyond this lead the loser's chance is below the least Hessian, and must not become subnormal.
const DECISIVE_LEAD: f32 = 40.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Document {
    pub score: f32,
    /// It rises with the label.
    pub gain: f32,
    /// What a unit of gain is worth at its rank, when it is the upper of a pair and when it is the
    /// lower. A swap changes the query's score by the difference of gains times that of worths.
    pub worth: [f32; 2],
    /// The inverse of its position's bias, when it is the better of a pair and when it is the
    /// worse; 0 if that is not known.
    pub corrections: [f32; 2],
}

/// How the pairs of one query are weighted.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    /// The inverse of the query's best score. Without it, all pairs with unequal gains weigh 1.
    pub per_gain: Option<f32>,
    pub divides_by_lead: bool,
}

/// What pairs add up to for one document.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Share {
    pub gradient: f32,
    pub hessian: f32,
    /// The evidence for its position's bias, in the order of [`Document::corrections`].
    pub costs: [f32; 2],
}

impl Rules {
    /// The shares of a document and of one that the model ranks below it.
    #[inline(always)]
    pub fn compare<const UNBIASED: bool>(self, upper: Document, lower: Document) -> [Share; 2] {
        let lead = (upper.score - lower.score).abs();
        let odds = math::exp(-math::min(lead, DECISIVE_LEAD));
        let chance = 1.0 / (1.0 + odds);
        let is_right = upper.gain > lower.gain;

        let change = ((upper.gain - lower.gain) * (upper.worth[0] - lower.worth[1])).abs();
        let stake = self.per_gain.map_or(f32::from(upper.gain != lower.gain), |unit| change * unit);
        let mut stake = stake / if self.divides_by_lead { lead + 0.01 } else { 1.0 };

        let mut costs = [[0.0; 2]; 2];
        if UNBIASED {
            let cost = stake * (math::ln_1p(odds) + if is_right { lead } else { 0.0 });
            let (of_upper, of_lower) = if is_right {
                (upper.corrections[0], lower.corrections[1])
            } else {
                (upper.corrections[1], lower.corrections[0])
            };
            let (upper_cost, lower_cost) = (cost * of_lower, cost * of_upper);
            costs = if is_right {
                [[upper_cost, 0.0], [0.0, lower_cost]]
            } else {
                [[0.0, upper_cost], [lower_cost, 0.0]]
            };
            stake *= if of_upper * of_lower > 0.0 { of_upper * of_lower } else { 1.0 };
        }
        let gradient = stake * chance * if is_right { -odds } else { 1.0 };
        let hessian = 2.0 * stake * math::max(odds * chance * chance, LEAST_HESSIAN);
        [
            Share { gradient, hessian, costs: costs[0] },
            Share { gradient: -gradient, hessian, costs: costs[1] },
        ]
    }
}
