//! One query's documents in ranked order, laid out so that pairs fill the lanes of vectors.
//!
//! Every SIMD level adds in the same order, as the number of lanes here is fixed.

use std::iter::zip;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, interrupt};
use tensorwood_expr::math;

use super::pair::{DECISIVE_LEAD, Document, Rules, Share};

const LANES: usize = 16;

/// Pairs are compared in runs of about this many, between which the call can be interrupted.
const UNINTERRUPTED: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Lanes([f32; LANES]);

#[derive(Clone, Copy, Default)]
struct Block {
    documents: Document<Lanes>,
    /// e to the power of each score minus a common one, so that a pair's odds are a product.
    strengths: Lanes,
    sums: Share<Lanes>,
}

#[derive(Default)]
pub(super) struct List {
    len: usize,
    blocks: Vec<Block>,
}

impl List {
    /// Replaces the documents, and clears their sums.
    pub fn fill(&mut self, documents: impl ExactSizeIterator<Item = Document>) {
        self.len = documents.len();
        self.blocks.resize(self.len.div_ceil(LANES), Block::default());
        self.blocks.iter_mut().for_each(|block| block.sums = Share::default());
        for (rank, document) in documents.enumerate() {
            self.blocks[rank / LANES].documents.set(rank % LANES, document);
        }
    }

    #[inline(always)]
    pub fn sum(&self, rank: usize) -> Share {
        let mut sum = Share::default();
        let sums = &self.blocks[rank / LANES].sums;
        sum.merge::<_, true>(sums, |sum, lanes| *sum = lanes.0[rank % LANES]);
        sum
    }

    /// Pairs each of the first `top` documents with all below it. Returns the sum of the sizes of
    /// the pairs' gradients.
    #[inline(always)]
    pub fn compare_top<S: Simd, const UNBIASED: bool>(
        &mut self,
        simd: S,
        top: usize,
        rules: Rules,
    ) -> f32 {
        let (zero, least_odds) = (f32x16::splat(simd, 0.0), math::exp(-DECISIVE_LEAD));
        let (mut force, mut common, lanes) =
            (zero, f32::INFINITY, f32x16::from_fn(simd, |lane| lane as f32));
        for rank in 0..top.min(self.len - 1) {
            // The caller's next poll reports it.
            if self.len > UNINTERRUPTED / LANES && interrupt::poll().is_err() {
                break;
            }
            let upper = self.document(rank);
            if common - upper.score > DECISIVE_LEAD {
                common = upper.score;
                for block in &mut self.blocks[rank / LANES..] {
                    for (strength, score) in zip(&mut block.strengths.0, &block.documents.score.0) {
                        *strength = math::exp((score - common).clamp(-2.0 * DECISIVE_LEAD, 0.0));
                    }
                }
            }
            let weakness = 1.0 / self.blocks[rank / LANES].strengths.0[rank % LANES];
            let upper = upper.map(
                #[inline(always)]
                |&number| f32x16::splat(simd, number),
            );
            let mut own = Share { gradient: zero, hessian: zero, costs: [zero; 2] };
            // The lanes from `first` up to `end` hold documents below this one.
            let (start, mut first) = ((rank + 1) / LANES, ((rank + 1) % LANES) as f32);
            for (at, block) in zip((start * LANES..).step_by(LANES), &mut self.blocks[start..]) {
                let end = (self.len - at).min(LANES) as i32 as f32;
                let count = lanes.simd_ge(std::mem::take(&mut first)) & lanes.simd_lt(end);
                let lower = block.documents.map(
                    #[inline(always)]
                    |lanes| lanes.load(simd),
                );
                let odds = (block.strengths.load(simd) * weakness).max(least_odds);
                let [mine, theirs] = rules.compare::<S, UNBIASED>([upper, lower], odds, count);
                own.merge::<_, UNBIASED>(
                    &mine,
                    #[inline(always)]
                    |sum, &term| *sum += term,
                );
                block.sums.merge::<_, UNBIASED>(
                    &theirs,
                    #[inline(always)]
                    |sum, &term| sum.add(term),
                );
                force += mine.gradient.abs();
            }
            let sums = &mut self.blocks[rank / LANES].sums;
            // Adding a whole vector lets the next load of it be served at once.
            let is_own = lanes.simd_eq((rank % LANES) as f32);
            sums.merge::<_, UNBIASED>(
                &own,
                #[inline(always)]
                |sum, &terms| {
                    sum.add(is_own.select(f32x16::splat(simd, terms.reduce_sum()), zero));
                },
            );
        }
        force.reduce_sum()
    }

    /// Starts to compare pairs of the caller's choice.
    pub fn sampled<const UNBIASED: bool>(
        &mut self,
        level: Level,
        rules: Rules,
    ) -> Sampled<'_, UNBIASED> {
        Sampled { list: self, level, rules, ranks: [[0; 2]; LANES], count: 0 }
    }

    #[inline(always)]
    fn document(&self, rank: usize) -> Document {
        self.blocks[rank / LANES].documents.map(
            #[inline(always)]
            |lanes| lanes.0[rank % LANES],
        )
    }
}

/// Collects pairs until they fill the lanes.
pub(super) struct Sampled<'a, const UNBIASED: bool> {
    list: &'a mut List,
    level: Level,
    rules: Rules,
    ranks: [[usize; 2]; LANES],
    count: usize,
}

impl<const UNBIASED: bool> Sampled<'_, UNBIASED> {
    /// Adds the pair at two ranks, unless the call is interrupted.
    #[inline(always)]
    pub fn add(&mut self, [a, b]: [usize; 2]) -> Result<()> {
        self.ranks[self.count % LANES] = [a.min(b), a.max(b)];
        self.count += 1;
        if self.count.is_multiple_of(LANES) {
            self.compare(LANES);
        }
        if self.count.is_multiple_of(UNINTERRUPTED) { interrupt::poll() } else { Ok(()) }
    }

    pub fn finish(mut self) {
        self.compare(self.count % LANES);
    }

    fn compare(&mut self, count: usize) {
        let (mut sides, mut odds) = ([Document::<Lanes>::default(); 2], Lanes::default());
        for (lane, ranks) in self.ranks[..count].iter().enumerate() {
            sides[0].set(lane, self.list.document(ranks[0]));
            sides[1].set(lane, self.list.document(ranks[1]));
        }
        dispatch!(self.level, simd => {
            for (odds, (upper, lower)) in zip(&mut odds.0, zip(&sides[0].score.0, &sides[1].score.0)) {
                *odds = math::exp(math::max(lower - upper, -DECISIVE_LEAD));
            }
            let upper = sides[0].map(#[inline(always)] |lanes| lanes.load(simd));
            let lower = sides[1].map(#[inline(always)] |lanes| lanes.load(simd));
            let odds = odds.load(simd);
            let shares = self.rules.compare::<_, UNBIASED>([upper, lower], odds, odds.simd_gt(0.0));
            for (side, shares) in shares.iter().enumerate() {
                for (lane, ranks) in self.ranks[..count].iter().enumerate() {
                    let (sums, at) = (&mut self.list.blocks[ranks[side] / LANES].sums, ranks[side] % LANES);
                    sums.merge::<_, UNBIASED>(shares, #[inline(always)] |sum, terms| sum.0[at] += terms[lane]);
                }
            }
        });
    }
}

impl Document<Lanes> {
    #[inline(always)]
    fn set(&mut self, lane: usize, document: Document) {
        (self.score.0[lane], self.gain.0[lane]) = (document.score, document.gain);
        [self.worth[0].0[lane], self.worth[1].0[lane]] = document.worth;
        [self.corrections[0].0[lane], self.corrections[1].0[lane]] = document.corrections;
    }
}

impl Lanes {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> f32x16<S> {
        f32x16::load_array_ref(simd, &self.0)
    }

    #[inline(always)]
    fn add<S: Simd>(&mut self, terms: f32x16<S>) {
        self.0 = (self.load(terms.simd) + terms).to_array();
    }
}
