//! Finding the best split of numeric columns, four at a time with one in each vector lane.
//!
//! Nearly every bin is far from the best. So a run of bins is first screened with a test that needs
//! no division, and scored only if it might hold a winner.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4};

use super::super::Sum;
use super::super::gain::Sums;
use super::super::memory::layout::{Member, QUAD};
use super::Search;
use crate::Condition;
use crate::bin::Cuts;

/// Bins that are screened together.
const RUN: usize = 16;
/// The screen lets through scores this much too low, which is far more than it can be out by.
const SLACK: f64 = 1.0 - 1e-6;

/// Tells which splits of a node could reach a score.
///
/// With `a` and `b` the two sides' `H+λ`, and `T = a+b`, a split's score is at most
/// `G²/T + (Gₗ − aG/T)² T/(ab)`, and exactly that when L2 is the only penalty.
#[derive(Clone, Copy)]
pub(crate) struct Screen {
    total: Sum,
    lambda: f64,
    /// `1/T` and `G/T`.
    inverse: f64,
    slope: f64,
    /// The least `HₗHᵣ` of a split whose sides are both heavy enough.
    least_product: f64,
}

impl Screen {
    pub fn new(search: &Search) -> Self {
        let (total, regulariser) = (search.total, search.regulariser);
        let (lambda, least) = (regulariser.lambda, regulariser.min_hessian);
        let inverse = 1.0 / (total.hessian + 2.0 * lambda);
        let least_product = least * (total.hessian - least) * SLACK;
        Self { total, lambda, inverse, slope: total.gradient * inverse, least_product }
    }

    /// What [`excess`](Self::excess) takes for splits that are to reach `score`.
    #[inline(always)]
    pub fn needed(&self, score: f64) -> f64 {
        (score * SLACK - self.total.gradient * self.slope) * self.inverse
    }

    /// Skips the runs of `bins` in which no split could reach `score`, and returns where the first
    /// other starts. `running` is brought up to there.
    // Inlined into the search, its sums would not stay in registers.
    #[inline(never)]
    fn skip<S: Simd, const MISSING: bool>(
        self,
        simd: S,
        lanes: &[&[Sum]; QUAD],
        bins: Range<usize>,
        (missing, score): (&Sums<S>, f64),
        running: &mut Running<S>,
    ) -> Option<usize> {
        simd.vectorize(
            #[inline(always)]
            move || {
                let needed = self.needed(score);
                let (mut sums, missing) = (*running, *missing);
                for first in bins.clone().step_by(RUN) {
                    *running = sums;
                    let mut excess = f64x4::splat(simd, -1.0);
                    for cells in cells(lanes, &(first..bins.end.min(first + RUN))) {
                        let left = sums.add(simd, cells);
                        excess = excess.max(self.excess(simd, left, needed));
                        if MISSING {
                            excess = excess.max(self.excess(simd, left.minus(missing), needed));
                        }
                    }
                    if excess.simd_ge(0.0).any_true() {
                        return Some(first);
                    }
                }
                None
            },
        )
    }

    /// Not negative in the lanes where the split with this `left` side is allowed, and its
    /// `(Gₗ − aG/T)²/(ab)` is at least `needed`.
    #[inline(always)]
    pub fn excess<S: Simd>(self, simd: S, left: Sums<S>, needed: f64) -> f64x4<S> {
        let product = left.hessian * (f64x4::splat(simd, self.total.hessian) - left.hessian);
        let lean = left.hessian.mul_add(-self.slope, left.gradient - self.slope * self.lambda);
        let bar =
            product.mul_add(needed, needed * self.lambda * (self.total.hessian + self.lambda));
        lean.mul_sub(lean, bar).min(product - self.least_product)
    }
}

/// Running sums of four columns. They stay in pairs, as cells are, which takes the fewest shuffles.
#[derive(Clone, Copy)]
pub(super) struct Running<S: Simd> {
    even: f64x4<S>,
    odd: f64x4<S>,
}

impl<S: Simd> Running<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self { even: f64x4::splat(simd, 0.0), odd: f64x4::splat(simd, 0.0) }
    }

    #[inline(always)]
    pub fn add(&mut self, simd: S, [a, b, c, d]: [&Sum; QUAD]) -> Sums<S> {
        #[inline(always)]
        fn two<S: Simd>(simd: S, low: &Sum, high: &Sum) -> f64x4<S> {
            let high = f64x2::load_array_ref(simd, bytemuck::cast_ref(high));
            f64x2::load_array_ref(simd, bytemuck::cast_ref(low)).combine(high)
        }
        let (even, odd) = (self.even + two(simd, a, c), self.odd + two(simd, b, d));
        *self = Self { even, odd };
        Sums {
            gradient: f64x4::load_array(simd, [even[0], odd[0], even[2], odd[2]]),
            hessian: f64x4::load_array(simd, [even[1], odd[1], even[3], odd[3]]),
        }
    }
}

/// For each lane, the best score so far, and the last bin on the left of that split.
#[derive(Clone, Copy)]
struct Leaders<S: Simd> {
    scores: f64x4<S>,
    bins: f64x4<S>,
}

#[inline(always)]
pub(super) fn cells<'a>(
    lanes: &[&'a [Sum]; QUAD],
    bins: &Range<usize>,
) -> impl Iterator<Item = [&'a Sum; QUAD]> {
    let [a, b, c, d] = lanes;
    let all =
        a[bins.clone()].iter().zip(&b[bins.clone()]).zip(&c[bins.clone()]).zip(&d[bins.clone()]);
    all.map(|(((a, b), c), d)| [a, b, c, d])
}

/// Offers `search` the best splits of `members`, which are padded to the height of the first.
#[inline(always)]
pub(super) fn search<S: Simd>(
    simd: S,
    search: &mut Search,
    screen: &Screen,
    members: [&Member; QUAD],
    cuts: &[Cuts],
    histogram: &[Sum],
) {
    let height = members[0].height as usize;
    let mut lanes = [&histogram[..0]; QUAD];
    let mut missing_cells = [&Sum::ZERO; QUAD];
    for lane in 0..QUAD {
        lanes[lane] = &histogram[members[lane].offset as usize..][..height];
        if members[lane].has_missing {
            missing_cells[lane] = &lanes[lane][0];
        }
    }
    let zero = f64x4::splat(simd, 0.0);
    let mut running = Running::new(simd);
    let missing = { running }.add(simd, missing_cells);
    let has_missing = (missing.gradient.abs() + missing.hessian.abs()).simd_gt(0.0).any_true();

    // Bin 0 holds the missing values, so running sums send them left. The first leaders are those
    // that send them right.
    let mut leaders = [Leaders { scores: f64x4::splat(simd, f64::NEG_INFINITY), bins: zero }; 2];
    let mut next = 0;
    while next < height {
        let test = (&missing, search.bar);
        let found = if has_missing {
            screen.skip::<S, true>(simd, &lanes, next..height, test, &mut running)
        } else {
            screen.skip::<S, false>(simd, &lanes, next..height, test, &mut running)
        };
        let Some(first) = found else { break };
        next = height.min(first + RUN);
        let quad = (&lanes, members.map(|member| search.rules.direction(member.feature)));
        if has_missing {
            score::<S, true>(simd, search, running, None, quad, &(first..next), &mut leaders[1]);
        }
        running = score::<S, false>(
            simd,
            search,
            running,
            Some(missing),
            quad,
            &(first..next),
            &mut leaders[0],
        );
    }
    if next == 0 {
        return;
    }
    // Of equal splits the first offered stays, so missing values go right unless left is better.
    for (leaders, default_left) in leaders.iter().zip([false, true]) {
        for (lane, member) in members.iter().enumerate() {
            let (last, total) = (leaders.bins[lane] as usize, search.total);
            search.offer(leaders.scores[lane], member.feature, || {
                let left = Sum::of(&lanes[lane][..=last]);
                let left = if default_left { left } else { left - *missing_cells[lane] };
                let cuts = &cuts[member.feature as usize];
                describe(
                    cuts,
                    last + 1 - usize::from(member.has_missing),
                    default_left,
                    left,
                    total,
                )
            });
        }
    }
}

/// The split that sends the lowest `values` bins left, as [`Search::offer`] wants it.
pub(crate) fn describe(
    cuts: &Cuts,
    values: usize,
    default_left: bool,
    left: Sum,
    total: Sum,
) -> (Condition, bool, Sum) {
    let Cuts::Numbers(lowest) = cuts else { unreachable!("a numeric column has numeric cuts") };
    // This parts missing values from all others, whatever those may be in future.
    let missing_alone = Condition::Below(f32::NEG_INFINITY);
    match values {
        0 => (missing_alone, true, left),
        all if all >= lowest.len() => (missing_alone, true, total - left),
        next => (Condition::Below(lowest[next]), default_left, left),
    }
}

/// Scores the splits after each of `bins`, with `excluded` taken from their left sides. `LATEST`
/// says which of equals leads; it follows XGBoost.
#[inline(always)]
fn score<S: Simd, const LATEST: bool>(
    simd: S,
    search: &mut Search,
    mut running: Running<S>,
    excluded: Option<Sums<S>>,
    (lanes, directions): (&[&[Sum]; QUAD], [f64; QUAD]),
    bins: &Range<usize>,
    leaders: &mut Leaders<S>,
) -> Running<S> {
    let (regulariser, total) = (search.regulariser, Sums::new(simd, [search.total; QUAD]));
    let mut bin = f64x4::splat(simd, bins.start as f64);
    for cells in cells(lanes, bins) {
        let mut left = running.add(simd, cells);
        if let Some(excluded) = excluded {
            left = left.minus(excluded);
        }
        let scores = regulariser.split_scores(
            simd,
            left,
            total.minus(left),
            f64x4::load_array(simd, directions),
        );
        let leads =
            if LATEST { scores.simd_ge(leaders.scores) } else { scores.simd_gt(leaders.scores) };
        *leaders =
            Leaders { scores: scores.max(leaders.scores), bins: leads.select(bin, leaders.bins) };
        bin += 1.0;
    }
    search.bar = search.bar.max(leaders.scores.reduce_max());
    running
}
