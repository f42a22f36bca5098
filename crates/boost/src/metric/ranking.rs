//! Metrics that average a score over queries.

use std::iter::zip;

use tensorwood_base::warning::warn;
use tensorwood_base::{Result, dispatch};

use super::auc::Curve;
use super::{Cutoff, Scored};
use crate::PairMethod;
use crate::params::USUAL_TOP;
use crate::rank::{order_descending, sort_key};
use crate::sum::{sum_of, weighted_sum};
use crate::targets::queries::{Queries, Query, gain};

/// Up to this many documents, comparing every pair beats sorting.
const MOST_COMPARED: usize = 128;

impl Scored<'_> {
    pub(super) fn precision(&self, cutoff: Cutoff) -> Result<f64> {
        self.mean_over_rankings(cutoff, |_, _, labels, order| {
            let hits: f64 = order.iter().map(|&at| f64::from(labels[at as usize])).sum();
            Some(hits / order.len() as f64)
        })
    }

    pub(super) fn ndcg(&self, cutoff: Cutoff) -> Result<f64> {
        self.mean_over_rankings(cutoff, |queries, query, labels, order| {
            let gain = |at: usize| gain(labels[at], self.params.ndcg_exp_gain);
            let best = queries.cumulative_gain(&query.ideal, order.len(), gain);
            (best > 0.0).then(|| queries.cumulative_gain(order, order.len(), gain) / best)
        })
    }

    pub(super) fn average_precision(&self, cutoff: Cutoff) -> Result<f64> {
        self.mean_over_rankings(cutoff, |_, query, labels, order| {
            let relevant = query.ideal.partition_point(|&at| labels[at as usize] > 0.0);
            let (mut hits, mut sum) = (0.0, 0.0);
            for (rank, &at) in zip(1_u32.., order) {
                let hit = f64::from(labels[at as usize]);
                hits += hit;
                sum += hit * hits / f64::from(rank);
            }
            (relevant > 0).then(|| sum / relevant.min(order.len()) as f64)
        })
    }

    /// The mean area of the queries that have one.
    pub(super) fn area_by_query(&self, curve: Curve) -> Result<f64> {
        let area = self.mean_over_queries(|_, query, labels, scores, keys| {
            if curve == Curve::PrecisionRecall {
                return curve.area_of_query(self.cpu.level(), scores, labels);
            }
            // As in XGBoost, documents with equal labels are pairs too, in the order of their rows.
            keys.clear();
            keys.extend(query.ideal.iter().map(|&at| sort_key(scores[at as usize])));
            let twice_all = keys.len() as f64 * (keys.len() - 1) as f64;
            (keys.len() > 2).then(|| self.twice_descending(keys) as f64 / twice_all)
        })?;
        if area.is_nan() {
            warn(
                "`auc` needs a query of three documents, and `aucpr` one with both classes; this is NaN",
            );
        }
        Ok(area)
    }

    /// Counts each pair of keys that descends twice, and each tie once. It may reorder them.
    fn twice_descending(&self, keys: &mut [u32]) -> u64 {
        if keys.len() <= MOST_COMPARED {
            return dispatch!(self.cpu.level(), _simd => {
                let mut twice = 0;
                for (at, &key) in keys.iter().enumerate() {
                    for &later in &keys[at + 1..] {
                        twice += u32::from(key > later) + u32::from(key >= later);
                    }
                }
                twice.into()
            });
        }
        let (earlier, later) = keys.split_at_mut(keys.len() / 2);
        let mut twice = self.twice_descending(earlier) + self.twice_descending(later);
        // Each half is two sorted runs by now, which this sort finds and merges.
        earlier.sort();
        later.sort();
        let (mut below, mut within) = (0, 0);
        for key in &*earlier {
            below += later[below..].iter().take_while(|&other| other < key).count();
            within += later[within..].iter().take_while(|&other| other <= key).count();
            twice += (below + within) as u64;
        }
        twice
    }

    /// `score` gets a query's labels and its first documents. None means that nothing is relevant.
    fn mean_over_rankings(
        &self,
        cutoff: Cutoff,
        score: impl Fn(&Queries, &Query, &[f32], &[u32]) -> Option<f64> + Sync,
    ) -> Result<f64> {
        let params = self.params;
        let is_whole =
            params.eval_metric.is_empty() && params.lambdarank_pair_method == PairMethod::Mean;
        let top = cutoff.top.unwrap_or(if is_whole { u32::MAX } else { USUAL_TOP }) as usize;
        self.mean_over_queries(|queries, query, labels, scores, order| {
            order_descending(self.cpu.level(), scores, order);
            order.truncate(top);
            score(queries, query, labels, order).or(Some(f64::from(!cutoff.is_strict)))
        })
    }

    /// `score` gets a query's labels and predictions, and room to work in. None leaves it out.
    fn mean_over_queries(
        &self,
        score: impl Fn(&Queries, &Query, &[f32], &[f32], &mut Vec<u32>) -> Option<f64> + Sync,
    ) -> Result<f64> {
        let (cpu, queries, predictions) =
            (self.cpu, self.targets.queries(self.cpu)?, self.predictions());
        let weighted = |query: &Query, room: &mut Vec<u32>| {
            let [labels, scores] =
                [self.targets.labels, &predictions].map(|all| &all[query.rows.clone()]);
            score(&queries, query, labels, scores, room).map(|score| (score, query.weight))
        };
        let batches = (cpu.for_work(10 * self.targets.rows)).map(queries.batches(), |batch| {
            let (mut scores, mut room) = (Vec::with_capacity(batch.len()), Vec::new());
            scores.extend(batch.iter().filter_map(|query| weighted(query, &mut room)));
            scores
        })?;
        let (scores, weights): (Vec<_>, Vec<_>) = batches.into_iter().flatten().unzip();
        let sum =
            weighted_sum(cpu, self.targets.group, scores.len(), Some(&weights), 1, |at, terms| {
                terms.copy_from_slice(&scores[at]);
            })?;
        Ok(sum / sum_of(cpu, self.targets.group, &weights, None)?)
    }
}
