//! LambdaMART: a logistic loss on pairs of documents, each weighted by what swapping the two would
//! do to their query's score.

mod list;
mod pair;

use std::iter::zip;

use tensorwood_base::{Cpu, Result, dispatch, ensure};

use self::list::List;
use self::pair::{Document, Rules};
use crate::random::Stream;
use crate::sum::sum_of;
use crate::targets::queries::{Queries, Query, gain};
use crate::{GradientPair, Objective, PairMethod, Params, PositionBias, Round, Targets};

/// Keeps the sampling of pairs apart from that of trees, whose streams have small numbers.
const PAIR_STREAM: u64 = u64::MAX;
/// The positions whose bias is estimated when pairs are sampled.
const SAMPLED_POSITIONS: usize = 32;
/// A bias or a cost below this counts as none.
const NEGLIGIBLE: f32 = 1e-16;

pub(super) fn gradients(
    cpu: Cpu,
    params: &Params,
    margins: &[f32],
    targets: &Targets<'_>,
    round: &mut Round,
    out: &mut [GradientPair],
) -> Result<()> {
    ensure!(
        !(params.lambdarank_unbiased && targets.group.has_joined()),
        "`lambdarank_unbiased` does not run on workers; leave it out, or train in one process"
    );
    let queries = &*targets.queries(cpu)?;
    let (queries_before, all_queries) = targets.group.sum_before(queries.all.len())?;
    let positions = match (params.lambdarank_unbiased, params.lambdarank_pair_method) {
        (false, _) => 0,
        (true, PairMethod::TopK) => params.pair_count() as usize,
        (true, PairMethod::Mean) => SAMPLED_POSITIONS,
    };
    let positions = positions.min(queries.discounts.len());
    let PositionBias { better, worse } = &mut round.position_bias;
    if params.lambdarank_unbiased {
        better.resize(positions, 1.0);
        worse.resize(positions, 1.0);
    }
    let inverse = |bias: f32| if bias >= NEGLIGIBLE { 1.0 / bias } else { 0.0 };
    let weights: Vec<_> = queries.all.iter().map(|query| query.weight).collect();
    let lambdas = Lambdas {
        cpu,
        params,
        margins,
        labels: targets.labels,
        queries,
        queries_before,
        mean_weight: sum_of(cpu, targets.group, &weights, None)? / all_queries as f64,
        stream: Stream::new(params.seed).fork(PAIR_STREAM).fork(round.index as u64),
        corrections: (0..positions).map(|at| [inverse(better[at]), inverse(worse[at])]).collect(),
    };

    let (mut rest, mut end) = (out, 0);
    let batches = queries.batches().map(|batch| {
        let start = std::mem::replace(&mut end, batch[batch.len() - 1].rows.end);
        (batch, start, rest.split_off_mut(..end - start).unwrap_or_default())
    });
    let costs = cpu
        .for_work(15 * targets.rows)
        .map(batches, |(batch, start, out)| lambdas.of_batch(batch, start, out))?;
    rest.fill(GradientPair::default());

    // The new estimate is that of Hu and others, "Unbiased LambdaMART", equations 30 and 31.
    let power = 1.0 / (1.0 + f64::from(params.lambdarank_bias_norm));
    for (side, bias) in [better, worse].into_iter().enumerate().filter(|_| positions > 0) {
        let cost = |position: usize| costs.iter().map(|batch| batch[position][side]).sum::<f64>();
        let first = cost(0);
        if first >= NEGLIGIBLE.into() {
            *bias = (0..positions).map(|at| libm::pow(cost(at) / first, power) as f32).collect();
        }
    }
    Ok(())
}

/// What one round's queries share.
struct Lambdas<'a> {
    cpu: Cpu,
    params: &'a Params,
    margins: &'a [f32],
    labels: &'a [f32],
    queries: &'a Queries,
    /// Those of earlier workers.
    queries_before: usize,
    mean_weight: f64,
    stream: Stream,
    /// For each position that has a bias, [`Document::corrections`].
    corrections: Vec<[f32; 2]>,
}

impl Lambdas<'_> {
    /// Fills `out`, which starts at row `start`. Returns the cost of the pairs at each position that
    /// has a bias, as the better document and as the worse.
    fn of_batch(&self, batch: &[Query], start: usize, out: &mut [GradientPair]) -> Vec<[f64; 2]> {
        let (mut list, mut costs) = (List::default(), vec![[0.0; 2]; self.corrections.len()]);
        // Rows between the queries have no weight.
        out.fill(GradientPair::default());
        for query in batch {
            let order = query.ranked(self.cpu.level(), self.margins);
            let Some(rules) = self.lay_out(query, &order, &mut list) else { continue };
            let force = if self.params.lambdarank_unbiased {
                self.compare::<true>(query, &order, rules, &mut list)
            } else {
                self.compare::<false>(query, &order, rules, &mut list)
            };
            let scale = self.normalization(force) * f64::from(query.weight) / self.mean_weight;
            let (out, scale) = (&mut out[query.rows.start - start..], scale as f32);
            for (rank, &position) in order.iter().enumerate() {
                let (sum, position) = (list.sum(rank), position as usize);
                out[position] =
                    GradientPair { gradient: sum.gradient * scale, hessian: sum.hessian * scale };
                if let Some(costs) = costs.get_mut(position) {
                    zip(costs, sum.costs).for_each(|(total, cost)| *total += f64::from(cost));
                }
            }
        }
        costs
    }

    /// Puts the query's documents in `list`, in `order`. None if no pair of them matters.
    fn lay_out(&self, query: &Query, order: &[u32], list: &mut List) -> Option<Rules> {
        let (params, rows) = (self.params, query.rows.clone());
        let (labels, scores) = (&self.labels[rows.clone()], &self.margins[rows]);
        let is_level = |values: &[f32], order: &[u32]| {
            values[order[0] as usize] == values[order[order.len() - 1] as usize]
        };
        if is_level(labels, &query.ideal) {
            return None;
        }
        let documents = order.iter().map(|&position| Document {
            score: scores[position as usize],
            gain: labels[position as usize],
            worth: [0.0; 2],
            corrections: self.corrections.get(position as usize).copied().unwrap_or_default(),
        });
        let best = match params.objective {
            Objective::RankNdcg => {
                let gain = |label: f32| gain(label, params.ndcg_exp_gain);
                list.fill(zip(documents, &self.queries.discounts).map(|(document, &discount)| {
                    Document {
                        gain: gain(document.gain) as f32,
                        worth: [discount as f32; 2],
                        ..document
                    }
                }));
                let top = match params.lambdarank_pair_method {
                    PairMethod::TopK => params.pair_count() as usize,
                    PairMethod::Mean => usize::MAX,
                };
                Some(self.queries.cumulative_gain(&query.ideal, top, |at| gain(labels[at])))
            }
            Objective::RankMap => {
                // The relevant documents so far, and the sum of the inverses of their ranks.
                let (mut hits, mut harmonic) = (0.0, 0.0);
                list.fill(documents.enumerate().map(|(rank, document)| {
                    let (hit, share) = (f64::from(document.gain), 1.0 / (rank + 1) as f64);
                    let as_lower = (hits + hit) * share - harmonic;
                    harmonic += hit * share;
                    let as_upper = (hits + 1.0) * share - harmonic;
                    hits += hit;
                    Document { worth: [as_upper as f32, as_lower as f32], ..document }
                }));
                Some(hits)
            }
            _ => {
                list.fill(documents);
                None
            }
        };
        (best != Some(0.0)).then(|| Rules {
            per_gain: best.map(|best| (1.0 / best.abs()) as f32),
            divides_by_lead: params.lambdarank_score_normalization && !is_level(scores, order),
        })
    }

    /// Adds up the query's pairs in `list`, and returns the sum of their gradients' sizes if
    /// they are the top ones.
    fn compare<const UNBIASED: bool>(
        &self,
        query: &Query,
        order: &[u32],
        rules: Rules,
        list: &mut List,
    ) -> f32 {
        let count = self.params.pair_count() as usize;
        if self.params.lambdarank_pair_method == PairMethod::TopK {
            return dispatch!(self.cpu.level(), simd => list.compare_top::<_, UNBIASED>(simd, count, rules));
        }
        let mut ranks = vec![0; order.len()];
        zip(0.., order).for_each(|(rank, &position)| ranks[position as usize] = rank);
        let (labels, stream) = (
            &self.labels[query.rows.clone()],
            self.stream.fork((self.queries_before + query.number) as u64),
        );
        let (mut start, mut draws) = (0, 0..);
        let mut pairs = list.sampled::<UNBIASED>(self.cpu.level(), rules);
        for peers in query.ideal.chunk_by(|&a, &b| labels[a as usize] == labels[b as usize]) {
            for &own in peers {
                for draw in draws.by_ref().take(count) {
                    // Any document with another label.
                    let other = stream.below(draw, order.len() - peers.len());
                    let other = query.ideal[other + peers.len() * usize::from(other >= start)];
                    if pairs.add([ranks[own as usize], ranks[other as usize]]).is_err() {
                        return 0.0;
                    }
                }
            }
            start += peers.len();
        }
        pairs.finish();
        0.0
    }

    /// What a query's derivatives are multiplied by, so that many pairs do not outweigh other queries.
    fn normalization(&self, force: f32) -> f64 {
        let force = 2.0 * f64::from(force);
        match self.params.lambdarank_pair_method {
            _ if !self.params.lambdarank_normalization => 1.0,
            PairMethod::Mean => 1.0 / f64::from(self.params.pair_count()),
            PairMethod::TopK if force > 0.0 => {
                libm::log1p(force) * std::f64::consts::LOG2_E / force
            }
            PairMethod::TopK => 1.0,
        }
    }
}
