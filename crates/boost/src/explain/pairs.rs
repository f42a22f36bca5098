//! What a [`Plan`] needs besides to give SHAP interaction values.
//!
//! Two features' interaction is the integral of what knowing one changes in the worth of the other,
//! and each gets half. A branch's `reach` is a product with a factor `t on + z (1 - t)` for each
//! other feature above it, its *partner*. There `z` is the product of the shares of the partner's
//! splits on the path, and `on` is 1 if the row's value passes them all, and otherwise 0. So the
//! change is the branch's own term times the slope of that factor's logarithm. An `UP` step goes on:
//!
//! ```text
//! for each partner:
//!     slopes = the row is on the path at the partner's slot ? the partner's : the tree's `strayed`
//!     total = 0
//!     for each point q, in order:  total = total + ((own[q] * weight[q]) * gap[q]) * slopes[q]
//!     sums[output][partner's pair] += round(pulls[frame] * total)
//! ```

use std::collections::HashMap;

use tensorwood_base::{Result, interrupt};

use super::compile::index;
use super::plan::{Plan, Root, Step};
use super::{quadrature, single};

/// Another feature on the path to a branch.
#[derive(Clone, Copy, Debug)]
pub(super) struct Partner {
    /// The slot by which the path leaves the last split on it.
    pub slot: u32,
    /// Where its halved slopes start in [`Pairs::slopes`], for a row that is on the path.
    pub slopes: u32,
    /// The sum that it shares with the branch's feature.
    pub sum: u32,
}

/// The pairs of features that lie on some path together.
#[derive(Debug)]
pub(crate) struct Pairs {
    /// For each output, its pairs of places in [`Plan::features`]. Their sums follow the features'.
    pub(super) features: Vec<Vec<[u32; 2]>>,
    pub(super) slopes: Vec<f32>,
    partners: Vec<Partner>,
    /// Where each step's partners start, and then where the last one's end.
    starts: Vec<u32>,
    /// By a tree's number of points, where the slopes start for a row that has left the path.
    strayed: HashMap<u32, u32>,
}

/// The last split on a feature in the current path.
#[derive(Clone, Copy)]
struct Latest {
    feature: u32,
    slot: u32,
    slopes: u32,
    z: f64,
}

/// A branch on the current path.
struct Frame {
    /// Its feature's place among the distinct ones of the path.
    place: usize,
    share: f64,
    earlier: Option<Latest>,
}

impl Pairs {
    pub fn new(plan: &Plan) -> Result<Self> {
        let outputs = plan.units.len();
        let (slopes, partners, strayed) = Default::default();
        let mut pairs = Self {
            features: vec![Vec::new(); outputs],
            slopes,
            partners,
            starts: vec![0],
            strayed,
        };
        let (mut sums, mut rules) = (HashMap::new(), HashMap::new());
        for root in &plan.roots {
            let rule =
                rules.entry(root.points).or_insert_with(|| quadrature::rule(root.points as usize));
            pairs.add(plan, root, rule, &mut sums)?;
            interrupt::poll()?;
        }
        pairs.slopes.extend([0.0; single::MOST_POINTS]);
        Ok(pairs)
    }

    /// The partners of the step at this place in [`Plan::steps`].
    #[inline(always)]
    pub(super) fn partners(&self, step: usize) -> &[Partner] {
        &self.partners[self.starts[step] as usize..self.starts[step + 1] as usize]
    }

    /// Where the slopes start for a row that has left a path of this tree.
    pub(super) fn strayed(&self, root: &Root) -> u32 {
        self.strayed[&root.points]
    }

    /// The number of partners that all steps have.
    pub(super) fn size(&self) -> usize {
        self.partners.len()
    }

    /// `sums` has the sum of each output's pair of features.
    fn add(
        &mut self,
        plan: &Plan,
        root: &Root,
        rule: &[(f64, f64)],
        sums: &mut HashMap<(u32, [u32; 2]), u32>,
    ) -> Result<()> {
        if !self.strayed.contains_key(&root.points) {
            let start = self.add_slopes(rule, |t| -1.0 / (1.0 - t))?;
            self.strayed.insert(root.points, start);
        }
        let (mut path, mut distinct) = (Vec::<Frame>::new(), Vec::<Latest>::new());
        for step in &plan.steps[root.steps()] {
            if step.has(Step::DOWN) {
                if let Some(Frame { place, share, earlier }) = path.last() {
                    let share = if step.slot % 2 == 0 { *share } else { 1.0 - share };
                    let z = earlier.map_or(1.0, |earlier| earlier.z) * share;
                    let slopes = self.add_slopes(rule, |t| (1.0 - z) / (t + z * (1.0 - t)))?;
                    distinct[*place] = Latest { slot: step.slot, slopes, z, ..distinct[*place] };
                }
                let place = distinct.iter().position(|latest| latest.feature == step.feature);
                let earlier = place.map(|place| distinct[place]);
                let place = place.unwrap_or_else(|| {
                    distinct.push(Latest { feature: step.feature, slot: 0, slopes: 0, z: 1.0 });
                    distinct.len() - 1
                });
                path.push(Frame { place, share: step.share.into(), earlier });
            }
            if let Some(Frame { place, earlier, .. }) = path.pop_if(|_| step.has(Step::UP)) {
                match earlier {
                    Some(earlier) => distinct[place] = earlier,
                    None => distinct.truncate(place),
                }
                for other in distinct.iter().filter(|other| other.feature != step.feature) {
                    let pair = [step.feature.min(other.feature), step.feature.max(other.feature)];
                    let sum = *sums.entry((root.output, pair)).or_insert_with(|| {
                        let listed = &mut self.features[root.output as usize];
                        listed.push(pair);
                        (plan.features.len() + listed.len() - 1) as u32
                    });
                    self.partners.push(Partner { slot: other.slot, slopes: other.slopes, sum });
                }
            }
            self.starts.push(index(self.partners.len())?);
        }
        Ok(())
    }

    fn add_slopes(&mut self, rule: &[(f64, f64)], slope: impl Fn(f64) -> f64) -> Result<u32> {
        let start = index(self.slopes.len())?;
        self.slopes.extend(rule.iter().map(|&(t, _)| (slope(t) / 2.0) as f32));
        Ok(start)
    }
}
