//! Metrics of the curves that a falling threshold traces.

use std::borrow::Cow;
use std::iter::zip;

use tensorwood_base::simd::Level;
use tensorwood_base::warning::warn;
use tensorwood_base::{Result, dispatch, ensure};
use tensorwood_expr::math;

use super::Scored;
use super::ranked::{Mass, Ranked, deal_by_score, entries, for_each_tie, rank, sorted};
use crate::objective::softmax::{self, Softmax};
use crate::sum::weighted_sum;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Curve {
    Roc,
    PrecisionRecall,
}

impl Scored<'_> {
    /// The area of each target, or of each class against the rest, averaged as XGBoost does.
    pub(super) fn area(&self, curve: Curve) -> Result<f64> {
        if self.targets.group_starts.is_some() {
            return self.area_by_query(curve);
        }
        let (rows, unit) = (self.targets.rows, self.unit()?);
        let is_multiclass = self.params.objective.is_multiclass();
        let scores = if is_multiclass {
            Cow::Owned(self.class_probabilities()?)
        } else {
            self.predictions()
        };
        let (mut sum, mut total) = (0.0, 0.0);
        for (output, scores) in scores.chunks(rows).enumerate() {
            let labels = &self.targets.labels[output * rows % self.targets.labels.len()..];
            let class = is_multiclass.then_some(output as f32);
            let entries = entries(scores, labels, class, self.targets.weights);
            let (area, all) = self.area_of_all(curve, entries, unit)?;
            if all.positive == 0 || all.negative == 0 {
                warn("`auc` and `aucpr` are NaN unless the data has rows of every class");
                return Ok(f64::NAN);
            }
            let share =
                if is_multiclass && curve == Curve::Roc { all.positive as f64 } else { 1.0 };
            sum += area * share;
            total += share;
        }
        Ok(sum / total)
    }

    /// The area of every worker's entries, and their mass. Each worker takes a range of scores.
    fn area_of_all(&self, curve: Curve, entries: Vec<Ranked>, unit: f64) -> Result<(f64, Mass)> {
        let (cpu, group) = (self.cpu, self.targets.group);
        let ranked = rank(cpu, deal_by_score(group, entries)?)?;
        let mut above = Mass::default();
        if !group.is_alone() {
            let masses = group.gather(&[for_each_tie(&ranked, unit, above, |_, _| ())])?.concat();
            above = masses[..group.rank()].iter().copied().fold(above, Mass::plus);
        }
        let mut terms = Vec::new();
        let mut ends = [curve.trace(&ranked, unit, above, |term| terms.push(term))];
        // The last worker's curve ends at the mass of all.
        group.reduce(&mut ends, |a, b| [a[0] + b[0], a[1].max(b[1]), a[2].max(b[2])])?;
        let sum = weighted_sum(cpu, group, terms.len(), None, 1, |at, out| {
            out.copy_from_slice(&terms[at])
        })?;
        Ok(curve.area(ends[0], sum))
    }

    pub(super) fn unit(&self) -> Result<f64> {
        let rows = self.targets.rows;
        ensure!(
            i32::try_from(rows).is_ok(),
            "`auc`, `aucpr` and `ams` take fewer than 2³¹ rows, not {rows}"
        );
        self.targets.weight_unit(self.cpu)
    }

    fn class_probabilities(&self) -> Result<Vec<f32>> {
        let mut scores = vec![0.0; self.margins.len()];
        softmax::for_each_tile(self.cpu, self.targets.rows, &mut scores, |at, classes| {
            dispatch!(self.cpu.level(), _simd => {
                let softmax = Softmax::new(self.margins, self.targets.rows, at);
                for (class, scores) in classes.enumerate() {
                    zip(scores, softmax.of_class(class)).for_each(|(score, p)| *score = p);
                }
            });
        })?;
        Ok(scores)
    }
}

impl Curve {
    /// The area of fewer than 2³² rows of equal weight, if they have both classes.
    pub(super) fn area_of_query(self, level: Level, scores: &[f32], labels: &[f32]) -> Option<f64> {
        let ranked = sorted(level, entries(scores, labels, None, None));
        let mut sum = 0.0;
        let end = self.trace(&[ranked], f64::from(1 << 30), Mass::default(), |term| sum += term);
        let (area, all) = self.area(end, sum);
        (all.positive > 0 && all.negative > 0).then_some(area)
    }

    /// Follows the curve on from the mass `above`. Returns twice the area that the ROC curve adds,
    /// and the positive and the negative mass at the end. The other curve's area goes to `add`.
    fn trace(
        self,
        ranked: &[Vec<Ranked>],
        unit: f64,
        above: Mass,
        mut add: impl FnMut(f64),
    ) -> [u128; 3] {
        let mut twice = 0;
        let all = match self {
            Self::Roc => for_each_tie(ranked, unit, above, |above, tie| {
                twice += u128::from(tie.negative) * u128::from(2 * above.positive + tie.positive);
            }),
            Self::PrecisionRecall => for_each_tie(ranked, unit, above, |above, tie| {
                if tie.positive > 0 {
                    add(tie.positive as f64 * mean_precision(above, tie));
                }
            }),
        };
        [twice, all.positive.into(), all.negative.into()]
    }

    /// The area and the mass of all rows, from what a whole [`trace`](Self::trace) returns and adds.
    fn area(self, [twice, positive, negative]: [u128; 3], sum: f64) -> (f64, Mass) {
        let area = match self {
            Self::Roc => twice as f64 / (2 * positive * negative) as f64,
            Self::PrecisionRecall => sum / positive as f64,
        };
        (area, Mass { positive: positive as u64, negative: negative as u64 })
    }
}

/// The mean precision while tied rows join those above them at an even rate (Davis and Goadrich).
fn mean_precision(above: Mass, tie: Mass) -> f64 {
    let [size_above, size] = [above, tie].map(|mass| (mass.positive + mass.negative) as f64);
    let own = tie.positive as f64 / size;
    if size_above == 0.0 {
        return own;
    }
    let growth = (size / size_above) as f32;
    own + (above.positive as f64 / size_above - own) * f64::from(math::ln_1p(growth) / growth)
}
