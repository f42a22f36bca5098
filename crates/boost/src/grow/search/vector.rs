//! Finding the best split for a tree whose leaves are vectors.
//!
//! A split's score is the sum of its outputs' scores, and its sides must be heavy enough on average.

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;

use super::super::gain::Sums;
use super::super::memory::layout::{Block, Member, QUAD};
use super::super::{Candidate, PerOutput, Query, Regulariser, Rules, Sum};
use super::numeric::{self, Running};
use super::{Search, categorical};
use crate::Condition;
use crate::bin::Cuts;
use crate::rank::sort_key;

/// One output's part of a node.
struct Part<'a> {
    total: Sum,
    regulariser: Regulariser,
    /// What it scores when a monotone constraint holds both sides to one weight.
    pooled_score: f64,
    histogram: &'a [Sum],
}

/// What the outputs so far make of four splits.
#[derive(Clone, Copy)]
struct Tally<S: Simd> {
    scores: f64x4<S>,
    left_hessians: f64x4<S>,
}

impl<S: Simd> Tally<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self { scores: f64x4::splat(simd, 0.0), left_hessians: f64x4::splat(simd, 0.0) }
    }

    #[inline(always)]
    fn add(&mut self, simd: S, part: &Part, left: Sums<S>, directions: f64x4<S>) {
        let sides = [left, Sums::new(simd, [part.total; QUAD]).minus(left)];
        self.scores += part.regulariser.output_scores(simd, sides, directions, part.pooled_score);
        self.left_hessians += left.hessian;
    }
}

/// A node's search.
struct Node<'a, S: Simd> {
    simd: S,
    search: Search<'a>,
    parts: Vec<Part<'a>>,
    /// The sum of the outputs' Hessians, and the least that a side may have.
    hessian: f64,
    least_hessian: f64,
}

/// `histograms` has the block's cells for one output after another.
pub(crate) fn best_split(
    level: Level,
    rules: &Rules,
    cuts: &[Cuts],
    block: &Block,
    query: &Query,
    histograms: &[Sum],
) -> Option<Candidate> {
    let part = |((total, regulariser), histogram): ((Sum, Regulariser), _)| Part {
        total,
        regulariser,
        pooled_score: regulariser.pooled().leaf_score(total),
        histogram,
    };
    let parts: Vec<Part> = query.outputs().zip(histograms.chunks(block.cells)).map(part).collect();
    let hessian = parts.iter().map(|part| part.total.hessian).sum();
    let least_hessian = rules.regulariser.min_hessian * parts.len() as f64;
    let is_offered = |member: &&Member| query.features.contains(member.feature);
    let (numeric, categorical) = block.members.split_at(block.numeric);
    dispatch!(level, simd => {
        let search = Search::new(rules, query);
        let (mut node, mut tallies) = (Node { simd, search, parts, hessian, least_hessian }, Vec::new());
        for quad in numeric.chunks(QUAD) {
            let mut offered = quad.iter().filter(is_offered);
            if let Some(tallest) = offered.next() {
                let mut members = [tallest; QUAD];
                members[1..].iter_mut().zip(offered).for_each(|(lane, member)| *lane = member);
                node.search_numbers(members, cuts, false, &mut tallies);
                if members.iter().any(|member| node.has_missing(member)) {
                    node.search_numbers(members, cuts, true, &mut tallies);
                }
            }
        }
        for member in categorical.iter().filter(is_offered) {
            if let Cuts::Categories { count } = cuts[member.feature as usize] {
                node.search_categories(member, count as usize, &mut tallies);
            }
        }
        node.search.best
    })
}

impl Part<'_> {
    #[inline(always)]
    fn missing(&self, member: &Member) -> Sum {
        if member.has_missing { self.histogram[member.offset as usize] } else { Sum::ZERO }
    }

    #[inline(always)]
    fn category(&self, member: &Member, code: usize) -> Sum {
        self.histogram[member.offset as usize + usize::from(member.has_missing) + code]
    }
}

impl<S: Simd> Node<'_, S> {
    fn has_missing(&self, member: &Member) -> bool {
        self.parts.iter().any(|part| part.missing(member) != Sum::ZERO)
    }

    /// The scores of a finished tally: −∞ where a side is too light.
    #[inline(always)]
    fn scores(&self, tally: Tally<S>) -> f64x4<S> {
        let right = f64x4::splat(self.simd, self.hessian) - tally.left_hessians;
        let is_allowed = tally.left_hessians.min(right).simd_ge(self.least_hessian);
        is_allowed.select(tally.scores, f64x4::splat(self.simd, f64::NEG_INFINITY))
    }

    /// Offers the best split of each of `members`, which are padded to the height of the first.
    #[inline(always)]
    fn search_numbers(
        &mut self,
        members: [&Member; QUAD],
        cuts: &[Cuts],
        default_left: bool,
        tallies: &mut Vec<Tally<S>>,
    ) {
        let (simd, height) = (self.simd, members[0].height as usize);
        let directions = members.map(|member| self.search.rules.direction(member.feature));
        let directions = f64x4::load_array(simd, directions);
        // Bin 0 holds the missing values, so running sums send them left.
        let excluded = |part: &Part, member: &Member| {
            if default_left { Sum::ZERO } else { part.missing(member) }
        };
        tallies.clear();
        tallies.resize(height, Tally::new(simd));
        for part in &self.parts {
            let lanes = members.map(|member| &part.histogram[member.offset as usize..][..height]);
            let mut running = Running::new(simd);
            running.add(simd, members.map(|member| Sum::ZERO - excluded(part, member)).each_ref());
            for (cells, tally) in numeric::cells(&lanes, &(0..height)).zip(tallies.iter_mut()) {
                tally.add(simd, part, running.add(simd, cells), directions);
            }
        }
        let (mut best, mut best_bins) =
            (f64x4::splat(simd, f64::NEG_INFINITY), f64x4::splat(simd, 0.0));
        for (bin, &tally) in tallies.iter().enumerate() {
            let scores = self.scores(tally);
            let leads = if default_left { scores.simd_ge(best) } else { scores.simd_gt(best) };
            (best, best_bins) = (
                leads.select(scores, best),
                leads.select(f64x4::splat(simd, bin as f64), best_bins),
            );
        }
        for (lane, member) in members.into_iter().enumerate() {
            let last = best_bins[lane] as usize;
            let describe = |part: &Part| {
                let left = Sum::of(&part.histogram[member.offset as usize..][..=last])
                    - excluded(part, member);
                let values = last + 1 - usize::from(member.has_missing);
                numeric::describe(
                    &cuts[member.feature as usize],
                    values,
                    default_left,
                    left,
                    part.total,
                )
            };
            self.search.offer(best[lane], member.feature, || {
                let (condition, default_left, _) = describe(&self.parts[0]);
                let lefts: PerOutput<Sum> =
                    self.parts.iter().map(|part| describe(part).2).collect();
                (condition, default_left, lefts)
            });
        }
    }

    /// Offers the best splits of a column of `count` categories: those of [`categorical::search`].
    #[inline(always)]
    fn search_categories(&mut self, member: &Member, count: usize, tallies: &mut Vec<Tally<S>>) {
        let params = self.search.rules.params;
        if count < params.max_cat_to_onehot as usize {
            for code in 0..count as u32 {
                self.search_prefixes(member, &[code], true, tallies);
                self.search_prefixes(member, &[code], false, tallies);
            }
            return;
        }
        let (keys, mut extremes) = (self.order_categories(member, count), Vec::new());
        let most = count.min(params.max_cat_threshold as usize).saturating_sub(1);
        for flip in [0, u64::MAX] {
            categorical::least(keys.iter().map(|key| key ^ flip), most, &mut extremes);
            let codes: Vec<u32> = extremes.iter().map(|key| (key ^ flip) as u32).collect();
            self.search_prefixes(member, &codes, true, tallies);
        }
    }

    /// A sort key above each code. Categories are ordered by how far their weights go in the
    /// direction of the one that differs most from the node.
    fn order_categories(&self, member: &Member, count: usize) -> Vec<u64> {
        let regulariser = self.search.rules.regulariser;
        let shift = |part: &Part, code| {
            regulariser.weight(part.category(member, code)) - regulariser.weight(part.total)
        };
        let spread = |code| -> f64 {
            let term = |part| shift(part, code).powi(2) * part.category(member, code).hessian;
            self.parts.iter().map(term).sum()
        };
        let spreads = (0..count).map(|code| (spread(code), code));
        let Some((_, oddest)) = spreads.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Vec::new();
        };
        let axis: Vec<f64> = self.parts.iter().map(|part| shift(part, oddest)).collect();
        let length: f64 = axis.iter().map(|step| step.abs()).sum::<f64>().max(f64::MIN_POSITIVE);
        let key = |code| {
            let along = self
                .parts
                .iter()
                .zip(&axis)
                .map(|(part, step)| shift(part, code) * (step / length));
            u64::from(sort_key(along.sum::<f64>() as f32)) << 32 | code as u64
        };
        (0..count).map(key).collect()
    }

    /// Offers the best of the splits that send the first few of `codes` right.
    #[inline(always)]
    fn search_prefixes(
        &mut self,
        member: &Member,
        codes: &[u32],
        default_left: bool,
        tallies: &mut Vec<Tally<S>>,
    ) {
        let simd = self.simd;
        let start =
            |part: &Part| if default_left { part.total } else { part.total - part.missing(member) };
        tallies.clear();
        tallies.resize(codes.len().div_ceil(QUAD), Tally::new(simd));
        for part in &self.parts {
            let mut left = start(part);
            for (codes, tally) in codes.chunks(QUAD).zip(tallies.iter_mut()) {
                let mut lefts = [Sum::ZERO; QUAD];
                for (lane, &code) in lefts.iter_mut().zip(codes) {
                    left -= part.category(member, code as usize);
                    *lane = left;
                }
                tally.add(simd, part, Sums::new(simd, lefts), f64x4::splat(simd, 0.0));
            }
        }
        let mut best = (f64::NEG_INFINITY, 0);
        for at in 0..codes.len() {
            let score = self.scores(tallies[at / QUAD])[at % QUAD];
            best = if score > best.0 { (score, at + 1) } else { best };
        }
        self.search.offer(best.0, member.feature, || {
            let mut chosen = codes[..best.1].to_vec();
            chosen.sort_unstable();
            let left = |part: &Part| {
                start(part) - chosen.iter().map(|&code| part.category(member, code as usize)).sum()
            };
            let lefts: PerOutput<Sum> = self.parts.iter().map(left).collect();
            (Condition::Among(chosen.into()), default_left, lefts)
        });
    }
}
