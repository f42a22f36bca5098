//! One query's documents in ranked order, laid out so that pairs fill the lanes of vectors.
//!
//! Every SIMD level adds in the same order, as the number of lanes here is fixed.

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, interrupt};

use super::pair::{Document, Rules, Share};

const LANES: usize = 16;

/// Pairs are compared in runs of about this many, between which the call can be interrupted.
const UNINTERRUPTED: usize = 1 << 16;

type Lanes = [f32; LANES];

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Documents {
    score: Lanes,
    gain: Lanes,
    worth: [Lanes; 2],
    corrections: [Lanes; 2],
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Shares {
    gradient: Lanes,
    hessian: Lanes,
    costs: [Lanes; 2],
}

#[derive(Default)]
pub(super) struct List {
    len: usize,
    documents: Vec<Documents>,
    sums: Vec<Shares>,
}

impl List {
    /// Replaces the documents, and clears their sums.
    pub fn fill(&mut self, documents: impl ExactSizeIterator<Item = Document>) {
        self.len = documents.len();
        self.documents.resize(self.len.div_ceil(LANES), Documents::default());
        self.sums.clear();
        self.sums.resize(self.documents.len(), Shares::default());
        for (rank, document) in documents.enumerate() {
            self.documents[rank / LANES].set(rank % LANES, document);
        }
    }

    pub fn sum(&self, rank: usize) -> Share {
        self.sums[rank / LANES].get(rank % LANES)
    }

    /// Pairs each of the first `top` documents with all below it. Returns the sum of the sizes of
    /// the pairs' gradients.
    #[inline(always)]
    pub fn compare_top<const UNBIASED: bool>(&mut self, top: usize, rules: Rules) -> f32 {
        let mut force = [0.0; LANES];
        for rank in 0..top.min(self.len - 1) {
            // The caller's next poll reports it.
            if self.len > UNINTERRUPTED / LANES && interrupt::poll().is_err() {
                break;
            }
            let (upper, mut own) = (self.document(rank), Shares::default());
            for block in (rank + 1) / LANES..self.documents.len() {
                let (documents, sums) = (&self.documents[block], &mut self.sums[block]);
                let first = (rank + 1).saturating_sub(block * LANES) as u32;
                let end = (self.len - block * LANES).min(LANES) as u32;
                for (lane, force) in force.iter_mut().enumerate() {
                    // Other lanes meet the document itself, which is no pair.
                    let is_below = (lane as u32 >= first) & ((lane as u32) < end);
                    let lower = documents.get(lane);
                    let lower =
                        Document { gain: if is_below { lower.gain } else { upper.gain }, ..lower };
                    let [mine, theirs] = rules.compare::<UNBIASED>(upper, lower);
                    own.add::<UNBIASED>(lane, mine);
                    sums.add::<UNBIASED>(lane, theirs);
                    *force += mine.gradient.abs();
                }
            }
            let costs =
                if UNBIASED { [total(own.costs[0]), total(own.costs[1])] } else { [0.0; 2] };
            let share = Share { gradient: total(own.gradient), hessian: total(own.hessian), costs };
            self.sums[rank / LANES].add::<UNBIASED>(rank % LANES, share);
        }
        total(force)
    }

    /// Starts to compare pairs of the caller's choice.
    pub fn sampled<const UNBIASED: bool>(
        &mut self,
        level: Level,
        rules: Rules,
    ) -> Sampled<'_, UNBIASED> {
        Sampled { list: self, level, rules, ranks: [[0; 2]; LANES], count: 0, force: 0.0 }
    }

    #[inline(always)]
    fn document(&self, rank: usize) -> Document {
        self.documents[rank / LANES].get(rank % LANES)
    }
}

/// Collects pairs until they fill the lanes.
pub(super) struct Sampled<'a, const UNBIASED: bool> {
    list: &'a mut List,
    level: Level,
    rules: Rules,
    ranks: [[usize; 2]; LANES],
    count: usize,
    force: f32,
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

    /// As [`List::compare_top`] returns.
    pub fn finish(mut self) -> f32 {
        self.compare(self.count % LANES);
        self.force
    }

    fn compare(&mut self, count: usize) {
        let (mut documents, mut shares) = ([Documents::default(); 2], [Shares::default(); 2]);
        for (lane, ranks) in self.ranks[..count].iter().enumerate() {
            documents[0].set(lane, self.list.document(ranks[0]));
            documents[1].set(lane, self.list.document(ranks[1]));
        }
        let rules = self.rules;
        dispatch!(self.level, _simd => for lane in 0..LANES {
            let [upper, lower] = rules.compare::<UNBIASED>(documents[0].get(lane), documents[1].get(lane));
            shares[0].add::<UNBIASED>(lane, upper);
            shares[1].add::<UNBIASED>(lane, lower);
        });
        for (lane, ranks) in self.ranks[..count].iter().enumerate() {
            for (rank, shares) in ranks.iter().zip(&shares) {
                self.list.sums[rank / LANES].add::<UNBIASED>(rank % LANES, shares.get(lane));
            }
            self.force += shares[0].gradient[lane].abs();
        }
    }
}

impl Documents {
    #[inline(always)]
    fn get(&self, lane: usize) -> Document {
        Document {
            score: self.score[lane],
            gain: self.gain[lane],
            worth: [self.worth[0][lane], self.worth[1][lane]],
            corrections: [self.corrections[0][lane], self.corrections[1][lane]],
        }
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, document: Document) {
        (self.score[lane], self.gain[lane]) = (document.score, document.gain);
        [self.worth[0][lane], self.worth[1][lane]] = document.worth;
        [self.corrections[0][lane], self.corrections[1][lane]] = document.corrections;
    }
}

impl Shares {
    #[inline(always)]
    fn get(&self, lane: usize) -> Share {
        let costs = [self.costs[0][lane], self.costs[1][lane]];
        Share { gradient: self.gradient[lane], hessian: self.hessian[lane], costs }
    }

    #[inline(always)]
    fn add<const UNBIASED: bool>(&mut self, lane: usize, share: Share) {
        self.gradient[lane] += share.gradient;
        self.hessian[lane] += share.hessian;
        if UNBIASED {
            self.costs[0][lane] += share.costs[0];
            self.costs[1][lane] += share.costs[1];
        }
    }
}

/// The sum of the lanes, by halves.
#[inline(always)]
fn total(mut lanes: Lanes) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}
