//! Rows as the documents of queries.

use std::ops::Range;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, ensure};

use super::Targets;
use crate::rank::order_descending;

/// About how many rows a thread takes at a time.
const BATCH_ROWS: usize = 512;

/// A query group that has rows and weight.
#[derive(Clone, Debug)]
pub(crate) struct Query {
    /// How many such groups come before it.
    pub number: usize,
    pub rows: Range<usize>,
    pub weight: f32,
    /// Its documents from the highest label down, as offsets into `rows`.
    pub ideal: Vec<u32>,
}

/// The queries that count. Data without groups is one query.
#[derive(Clone, Debug)]
pub(crate) struct Queries {
    pub all: Vec<Query>,
    /// 1 / log₂(2 + rank), for each rank in the longest query.
    pub discounts: Vec<f64>,
    rows: usize,
}

impl Queries {
    pub(super) fn new(cpu: Cpu, targets: &Targets<'_>) -> Result<Self> {
        ensure!(u32::try_from(targets.rows).is_ok(), "ranking takes fewer than 2³² rows");
        ensure!(
            targets.group_starts.is_some() || targets.weights.is_none(),
            "in ranking, the number of sample weights must be equal to the number of query \
             groups; give `qid` or `group`, and each group one weight"
        );
        let whole = [0, targets.rows as u32];
        let groups = targets.group_starts.unwrap_or(&whole).windows(2);
        let counted = groups
            .map(|ends| ends[0] as usize..ends[1] as usize)
            .filter(|rows| !rows.is_empty() && targets.weight(rows.start) > 0.0);
        let query = |(number, rows): (usize, Range<usize>)| Query {
            number,
            weight: targets.weight(rows.start),
            rows,
            ideal: Vec::new(),
        };
        let mut all: Vec<_> = counted.enumerate().map(query).collect();
        let rows = all.iter().map(|query| query.rows.len()).sum();
        let batch = batch_len(all.len(), rows);
        cpu.for_work(10 * rows).for_each(all.chunks_mut(batch), |queries| {
            for query in queries {
                query.ideal = query.ranked(cpu.level(), targets.labels);
            }
        })?;
        let longest = all.iter().map(|query| query.rows.len()).max().unwrap_or(0);
        let discounts = (0..longest).map(|rank| 1.0 / libm::log2(2.0 + rank as f64)).collect();
        Ok(Self { all, discounts, rows })
    }

    /// Runs of queries to share between threads, the same for any number of those.
    pub fn batches(&self) -> std::slice::Chunks<'_, Query> {
        self.all.chunks(batch_len(self.all.len(), self.rows))
    }

    /// The discounted sum of the gains of a query's first `top` documents, in the given order.
    pub fn cumulative_gain(&self, order: &[u32], top: usize, gain: impl Fn(usize) -> f64) -> f64 {
        let terms = order.iter().zip(&self.discounts).take(top);
        terms.map(|(&document, discount)| gain(document as usize) * discount).sum()
    }
}

impl Query {
    /// Its documents from the highest of `scores` down. Ties keep the order of the rows.
    pub fn ranked(&self, level: Level, scores: &[f32]) -> Vec<u32> {
        let mut order = Vec::new();
        order_descending(level, &scores[self.rows.clone()], &mut order);
        order
    }
}

/// What NDCG makes of a label.
#[inline(always)]
pub(crate) fn gain(label: f32, is_exponential: bool) -> f64 {
    if is_exponential { ((1_u64 << (label as u32 % 32)) - 1) as f64 } else { label.into() }
}

fn batch_len(queries: usize, rows: usize) -> usize {
    (BATCH_ROWS * queries / rows.max(1)).max(1)
}
