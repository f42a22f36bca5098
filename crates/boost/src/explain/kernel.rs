//! Running a [`Plan`] with a row in each vector lane.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16, mask32x16};
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch};
use tensorwood_table::MAX_CATEGORIES;

use super::pairs::Pairs;
use super::plan::{Plan, Point, Root, Step, round};
use super::{Kernel, zeros};

/// The rows in a vector.
pub(super) const LANES: usize = 16;

/// A number for each row of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Lanes([f32; LANES]);

impl Lanes {
    #[inline(always)]
    fn get<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    fn set<S: Simd>(&mut self, values: f32x16<S>) {
        values.store_array(&mut self.0);
    }
}

/// A count of units for each row of a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Sums([i64; LANES]);

impl Sums {
    #[inline(always)]
    fn add(&mut self, credits: [f32; LANES]) {
        for (sum, credit) in self.0.iter_mut().zip(credits) {
            *sum = sum.wrapping_add(round(credit));
        }
    }
}

/// The state of `N` vectors of rows.
pub(super) struct Block<const N: usize> {
    /// The values of the plan's features.
    columns: Vec<[Lanes; N]>,
    pulls: Vec<[Lanes; N]>,
    slots: Vec<[Lanes; N]>,
    /// What each point adds to the latest branch's total.
    terms: Vec<[Lanes; N]>,
    sums: Vec<[Sums; N]>,
}

/// A branch's slot and those of its children.
struct Family<'a, const N: usize> {
    points: &'a [Point],
    own: &'a mut [[Lanes; N]],
    light: &'a mut [[Lanes; N]],
    heavy: &'a mut [[Lanes; N]],
    /// Where to keep its terms, if they are needed again.
    terms: Option<&'a mut [[Lanes; N]]>,
}

impl<const N: usize> Kernel for Block<N> {
    const ROWS: usize = N * LANES;

    fn new(plan: &Plan, sums: usize) -> Result<Self> {
        Ok(Self {
            columns: zeros(plan.features.len())?,
            pulls: zeros(plan.most(|root| root.frames as usize))?,
            slots: zeros(plan.most(|root| 2 * root.frames as usize * root.points as usize))?,
            terms: zeros(plan.most(|root| root.points as usize))?,
            sums: zeros(sums)?,
        })
    }

    fn columns_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(self.columns.as_flattened_mut())
    }

    fn sums_mut(&mut self) -> &mut [i64] {
        bytemuck::cast_slice_mut(self.sums.as_flattened_mut())
    }

    fn run(&mut self, level: Level, plan: &Plan, pairs: Option<&Pairs>, root: &Root) {
        match pairs {
            None => dispatch!(level, simd => self.run_tree(simd, plan, None, root)),
            Some(pairs) => dispatch!(level, simd => self.run_tree(simd, plan, Some(pairs), root)),
        }
    }
}

impl<const N: usize> Block<N> {
    #[inline(always)]
    fn run_tree<S: Simd>(&mut self, simd: S, plan: &Plan, pairs: Option<&Pairs>, root: &Root) {
        let (columns, sums) = (&self.columns[..], &mut self.sums[..]);
        let (pulls, slots) = (&mut self.pulls[..], &mut self.slots[..]);
        let (count, ones) = (root.points as usize, [Lanes([1.0; LANES]); N]);
        let terms = &mut self.terms[..count];
        let strayed = pairs.map_or(0, |pairs| pairs.strayed(root));
        pulls[0] = ones;
        slots[..count].fill(ones);
        for (at, step) in root.steps().zip(&plan.steps[root.steps()]) {
            let (slot, feature) = (step.slot as usize, step.feature as usize);
            let frame = slot / 2 + 1;
            let (above, below) = slots.split_at_mut(2 * frame * count);
            let (light, heavy) = below.split_at_mut(count);
            let family = Family {
                points: &plan.points[step.first_point as usize..][..count],
                own: &mut above[slot * count..][..count],
                light,
                heavy: &mut heavy[..count],
                terms: pairs.is_some().then_some(&mut *terms),
            };
            if step.has(Step::DOWN) {
                pulls[frame] = pull(simd, plan, step, &columns[feature], pulls);
            }
            let pull = &pulls[frame];
            if !step.has(Step::UP) {
                family.descend(simd, step, pull);
                continue;
            }
            let credits = match (step.has(Step::LIGHT_IS_LEAF), step.has(Step::HEAVY_IS_LEAF)) {
                (true, true) => family.ascend::<S, true, true>(simd, step, pull),
                (true, false) => family.ascend::<S, true, false>(simd, step, pull),
                (false, true) => family.ascend::<S, false, true>(simd, step, pull),
                (false, false) => family.ascend::<S, false, false>(simd, step, pull),
            };
            sums[feature].iter_mut().zip(credits).for_each(|(sums, credits)| sums.add(credits.0));

            let Some(pairs) = pairs else { continue };
            let astray = weigh(simd, terms, &pairs.slopes[strayed as usize..]);
            for partner in pairs.partners(at) {
                let on_path = weigh(simd, terms, &pairs.slopes[partner.slopes as usize..]);
                for (n, sums) in sums[partner.sum as usize].iter_mut().enumerate() {
                    let total =
                        is_on_path(simd, pulls, partner.slot, n).select(on_path[n], astray[n]);
                    sums.add((pull[n].get(simd) * total).to_array());
                }
            }
        }
    }
}

impl<const N: usize> Family<'_, N> {
    /// Divides the branch's reach between its children.
    #[inline(always)]
    fn descend<S: Simd>(self, simd: S, step: &Step, pull: &[Lanes; N]) {
        let (share, pull) = (step.share, *pull);
        for (q, &Point { known, .. }) in self.points.iter().enumerate() {
            for (n, pull) in pull.iter().enumerate() {
                let reach = self.own[q][n].get(simd);
                let light = reach * (pull.get(simd) * known + share);
                self.light[q][n].set(light);
                self.heavy[q][n].set(reach - light);
            }
        }
    }

    /// Replaces the branch's reach with its expected leaf, and returns its credit.
    #[inline(always)]
    fn ascend<S: Simd, const LIGHT_IS_LEAF: bool, const HEAVY_IS_LEAF: bool>(
        mut self,
        simd: S,
        step: &Step,
        pull: &[Lanes; N],
    ) -> [Lanes; N] {
        let light_leaf = f32x16::splat(simd, step.leaves[0]);
        let heavy_leaf = f32x16::splat(simd, step.leaves[1]);
        let (share, mut credits) = (step.share, *pull);
        for (n, credit) in credits.iter_mut().enumerate() {
            let (pull, mut total) = (credit.get(simd), f32x16::splat(simd, 0.0));
            for (q, &Point { known, weight }) in self.points.iter().enumerate() {
                let light = if LIGHT_IS_LEAF { light_leaf } else { self.light[q][n].get(simd) };
                let heavy = if HEAVY_IS_LEAF { heavy_leaf } else { self.heavy[q][n].get(simd) };
                let gap = light - heavy;
                let term = self.own[q][n].get(simd) * weight * gap;
                total += term;
                if let Some(terms) = &mut self.terms {
                    terms[q][n].set(term);
                }
                self.own[q][n].set(heavy + (pull * known + share) * gap);
            }
            credit.set(pull * total);
        }
        credits
    }
}

/// The sum of `terms`, each times its slope.
#[inline(always)]
fn weigh<S: Simd, const N: usize>(simd: S, terms: &[[Lanes; N]], slopes: &[f32]) -> [f32x16<S>; N] {
    let mut totals = [f32x16::splat(simd, 0.0); N];
    for (terms, &slope) in terms.iter().zip(slopes) {
        for (total, term) in totals.iter_mut().zip(terms) {
            *total += term.get(simd) * slope;
        }
    }
    totals
}

/// Which rows of vector `n` have passed every split on a feature, of which the last leads to `slot`.
#[inline(always)]
fn is_on_path<S: Simd, const N: usize>(
    simd: S,
    pulls: &[[Lanes; N]],
    slot: u32,
    n: usize,
) -> mask32x16<S> {
    (pulls[slot as usize / 2][n].get(simd) * [1.0, -1.0][slot as usize % 2]).simd_gt(0.0)
}

/// How far each row's value draws it toward the light child.
#[inline(always)]
fn pull<S: Simd, const N: usize>(
    simd: S,
    plan: &Plan,
    step: &Step,
    values: &[Lanes; N],
    above: &[[Lanes; N]],
) -> [Lanes; N] {
    let toward = |is_light: bool| f32::from(u8::from(is_light)) - step.share;
    let left = f32x16::splat(simd, toward(!step.has(Step::RIGHT_IS_LIGHT)));
    let right = f32x16::splat(simd, toward(step.has(Step::RIGHT_IS_LIGHT)));
    let missing = f32x16::splat(simd, toward(step.has(Step::MISSING_IS_LIGHT)));
    let (mut pulls, zero) = (*values, f32x16::splat(simd, 0.0));
    for (n, pull) in pulls.iter_mut().enumerate() {
        let values = pull.get(simd);
        let goes_left = if step.has(Step::BIT_SET | Step::LISTED_SET) {
            members(simd, plan.set(step), step.has(Step::LISTED_SET), values).simd_eq(0)
        } else {
            values.simd_lt(f32::from_bits(step.test))
        };
        let toward = values.is_nan().select(missing, goes_left.select(left, right));
        pull.set(is_on_path(simd, above, step.earlier, n).select(toward, zero));
    }
    pulls
}

/// 1 for each value whose category is in `set`, and otherwise 0.
#[inline(always)]
fn members<S: Simd>(simd: S, set: &[u32], is_listed: bool, values: f32x16<S>) -> i32x16<S> {
    // Negative and missing values, like huge ones, become a code that no set has.
    let beyond = f32x16::splat(simd, MAX_CATEGORIES as f32);
    let is_code = values.simd_ge(0.0) & values.simd_lt(beyond);
    let codes: i32x16<S> = is_code.select(values, beyond).to_int();
    let mut found = codes.to_array();
    if is_listed {
        for code in &mut found {
            *code = set.binary_search(&(*code as u32)).is_ok().into();
        }
        return i32x16::load_array(simd, found);
    }
    for code in &mut found {
        *code = *set.get(*code as u32 as usize / 32).unwrap_or(&0) as i32;
    }
    (i32x16::load_array(simd, found) >> (codes & 31)) & 1
}
