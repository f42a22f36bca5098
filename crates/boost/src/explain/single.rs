//! Running a [`Plan`] for one row, with a quadrature point in each vector lane.

use std::hint::select_unpredictable;

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch};

use super::pairs::Pairs;
use super::plan::{Plan, Root, Step, round};
use super::{Kernel, zeros};

/// The most points that a tree may have. Arrays of points are padded by as many, since whole
/// vectors are read from them.
pub(super) const MOST_POINTS: usize = 8;

/// The state of one row.
pub(super) struct Single {
    /// The values of the plan's features.
    row: Vec<f32>,
    pulls: Vec<f32>,
    slots: Vec<[f32; MOST_POINTS]>,
    sums: Vec<i64>,
}

impl Kernel for Single {
    const ROWS: usize = 1;

    fn new(plan: &Plan, sums: usize) -> Result<Self> {
        let frames = plan.most(|root| root.frames as usize);
        let (row, pulls) = (zeros(plan.features.len())?, zeros(frames)?);
        Ok(Self { row, pulls, slots: zeros(2 * frames)?, sums: zeros(sums)? })
    }

    fn columns_mut(&mut self) -> &mut [f32] {
        &mut self.row
    }

    fn sums_mut(&mut self) -> &mut [i64] {
        &mut self.sums
    }

    fn run(&mut self, level: Level, plan: &Plan, pairs: Option<&Pairs>, root: &Root) {
        // With few points, which most trees have, it pays to unroll the sums over them.
        dispatch!(level, simd => match root.points {
            2 => self.run_tree(simd, plan, pairs, root, 2),
            3 => self.run_tree(simd, plan, pairs, root, 3),
            4 => self.run_tree(simd, plan, pairs, root, 4),
            points => self.run_tree(simd, plan, pairs, root, points as usize),
        });
    }
}

impl Single {
    #[inline(always)]
    fn run_tree<S: Simd>(
        &mut self,
        simd: S,
        plan: &Plan,
        pairs: Option<&Pairs>,
        root: &Root,
        points: usize,
    ) {
        let (row, sums) = (&self.row[..], &mut self.sums[..]);
        let (pulls, slots) = (&mut self.pulls[..], &mut self.slots[..]);
        let strayed = pairs.map_or(0, |pairs| pairs.strayed(root));
        (pulls[0], slots[0]) = (1.0, [1.0; MOST_POINTS]);
        for (at, step) in root.steps().zip(&plan.steps[root.steps()]) {
            let (slot, feature) = (step.slot as usize, step.feature as usize);
            let frame = slot / 2 + 1;
            if step.has(Step::DOWN) {
                let toward = f32::from(u8::from(goes_to_light(plan, step, row[feature])));
                let is_on_path = is_on_path(pulls, step.earlier);
                pulls[frame] = select_unpredictable(is_on_path, toward - step.share, 0.0);
            }
            let rule = &plan.points[step.first_point as usize..][..MOST_POINTS];
            let (low, high) = bytemuck::cast_slice(rule).split_at(MOST_POINTS);
            let (known, weight) =
                f32x8::from_slice(simd, low).deinterleave(f32x8::from_slice(simd, high));
            let (pull, reach) = (pulls[frame], f32x8::load_array_ref(simd, &slots[slot]));
            let chance = known * pull + step.share;
            let children = &mut slots[2 * frame..][..2];
            if !step.has(Step::UP) {
                let light = reach * chance;
                // A leaf's slot holds its value, so that the way up need not ask what is there.
                let child = |flag, leaf, reach: f32x8<S>| {
                    select_unpredictable(step.has(flag), f32x8::splat(simd, leaf), reach).to_array()
                };
                children[0] = child(Step::LIGHT_IS_LEAF, step.leaves[0], light);
                children[1] = child(Step::HEAVY_IS_LEAF, step.leaves[1], reach - light);
                continue;
            }
            let (light, heavy) = if step.has(Step::DOWN) {
                (f32x8::splat(simd, step.leaves[0]), f32x8::splat(simd, step.leaves[1]))
            } else {
                (f32x8::load_array(simd, children[0]), f32x8::load_array(simd, children[1]))
            };
            let gap = light - heavy;
            let terms = reach * weight * gap;
            slots[slot] = (heavy + chance * gap).to_array();
            let mut credit = |sum: usize, terms: f32x8<S>| {
                let total: f32 = terms.as_array()[..points].iter().sum();
                sums[sum] = sums[sum].wrapping_add(round(pull * total));
            };
            credit(feature, terms);
            let Some(pairs) = pairs else { continue };
            for partner in pairs.partners(at) {
                let slopes =
                    select_unpredictable(is_on_path(pulls, partner.slot), partner.slopes, strayed);
                let slopes = &pairs.slopes[slopes as usize..][..MOST_POINTS];
                credit(partner.sum as usize, terms * f32x8::from_slice(simd, slopes));
            }
        }
    }
}

/// Whether the row has passed every split on a feature, of which the last leads to `slot`.
#[inline(always)]
fn is_on_path(pulls: &[f32], slot: u32) -> bool {
    f32::from_bits(pulls[slot as usize / 2].to_bits() ^ (slot << 31)) > 0.0
}

#[inline(always)]
fn goes_to_light(plan: &Plan, step: &Step, value: f32) -> bool {
    let goes_right = if step.has(Step::BIT_SET | Step::LISTED_SET) {
        let (set, code) = (plan.set(step), value as u32);
        let is_member = if step.has(Step::LISTED_SET) {
            set.binary_search(&code).is_ok()
        } else {
            set.get(code as usize / 32).unwrap_or(&0) >> (code % 32) & 1 == 1
        };
        is_member & (value >= 0.0)
    } else {
        value >= f32::from_bits(step.test)
    };
    let is_light = goes_right == step.has(Step::RIGHT_IS_LIGHT);
    select_unpredictable(value.is_nan(), step.has(Step::MISSING_IS_LIGHT), is_light)
}
