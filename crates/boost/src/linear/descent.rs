//! Coordinate descent on a quadratic model of the loss, with L1 and L2 penalties.

use tensorwood_base::{Cpu, Result, dispatch, ensure, interrupt};
use tensorwood_collective::Group;

use crate::columns::Values;
use crate::random::Stream;
use crate::sum::total_weight;
use crate::{FeatureSelector, GradientPair, Params};

/// Rows in one task. Sums are taken in an order that depends on this and `LANES` alone.
const CHUNK: usize = 1 << 14;
const LANES: usize = 8;

/// A training table by columns, with zeros for missing values. The last is the bias's, all ones.
pub(crate) struct Descent {
    rows: usize,
    columns: Vec<Values>,
    total_weight: f64,
    has_converged: bool,
}

/// One output's weights, and the gradients as they would be after the steps so far.
struct Walk<'a> {
    cpu: Cpu,
    table: &'a Descent,
    params: &'a Params,
    weights: Vec<f32>,
    gradients: Vec<f32>,
    hessians: Vec<f32>,
    /// A step on a dense column that the gradients do not include yet: the next pass adds it.
    owed: Option<(&'a [f32], f32)>,
}

impl Descent {
    pub fn new(
        cpu: Cpu,
        mut columns: Vec<Values>,
        rows: usize,
        weights: Option<&[f32]>,
    ) -> Result<Self> {
        for (index, column) in columns.iter_mut().enumerate() {
            column.values.iter_mut().for_each(|value| *value = super::or_zero(*value));
            ensure!(
                column.values.iter().fold(true, |all, value| all & value.is_finite()),
                "column {index} holds an infinite value, which a linear model cannot weigh; replace it"
            );
        }
        columns.push(Values { values: vec![1.0; rows], rows: None });
        let total_weight = total_weight(cpu, Group::alone(), rows, weights)?;
        Ok(Self { rows, columns, total_weight, has_converged: false })
    }

    /// The weights after one more round, laid out as in [`Model::linear`](crate::Model::linear).
    pub fn step(
        &mut self,
        cpu: Cpu,
        params: &Params,
        round: usize,
        pairs: &[GradientPair],
        weights: &[f32],
    ) -> Result<Vec<f32>> {
        if self.has_converged && params.tolerance > 0.0 {
            return Ok(weights.to_vec());
        }
        let outputs = pairs.len() / self.rows;
        let (across, within) =
            if outputs >= cpu.threads() { (cpu, cpu.for_work(0)) } else { (cpu.for_work(0), cpu) };
        let walked = across.map(pairs.chunks(self.rows).enumerate(), |(output, pairs)| {
            // As in XGBoost, a negative Hessian takes its row out.
            let kept = || {
                pairs
                    .iter()
                    .map(|&pair| if pair.hessian < 0.0 { GradientPair::default() } else { pair })
            };
            let mut walk = Walk {
                cpu: within,
                table: self,
                params,
                weights: weights.iter().skip(output).step_by(outputs).copied().collect(),
                gradients: kept().map(|pair| pair.gradient).collect(),
                hessians: kept().map(|pair| pair.hessian).collect(),
                owed: None,
            };
            walk.run(Stream::new(params.seed).fork(round as u64).fork(output as u64))
                .map(|()| walk.weights)
        })?;
        let walked = walked.into_iter().collect::<Result<Vec<_>>>()?;
        let moved: Vec<f32> =
            (0..weights.len()).map(|at| walked[at % outputs][at / outputs]).collect();
        ensure!(
            moved.iter().all(|weight| weight.is_finite()),
            "in round {round}, a weight is too large for float32; lower `eta`, or raise `lambda`"
        );
        self.has_converged =
            moved.iter().zip(weights).all(|(new, old)| (new - old).abs() <= params.tolerance);
        Ok(moved)
    }
}

impl<'a> Walk<'a> {
    fn run(&mut self, random: Stream) -> Result<()> {
        let count = self.table.columns.len() - 1;
        self.descend(count)?;
        let top =
            if self.params.top_k == 0 { count } else { count.min(self.params.top_k as usize) };
        let mut order: Vec<usize> = (0..count).collect();
        match self.params.feature_selector {
            FeatureSelector::Cyclic => {}
            FeatureSelector::Shuffle => {
                order.sort_by_cached_key(|&column| random.at(column as u64))
            }
            FeatureSelector::Random => {
                order.iter_mut().for_each(|column| *column = random.below(*column as u64, count))
            }
            FeatureSelector::Thrifty => order = self.furthest_first()?[..top].to_vec(),
            FeatureSelector::Greedy => {
                return (0..top).try_for_each(|_| {
                    let column = self.furthest_first()?[0];
                    self.descend(column)
                });
            }
        }
        order.into_iter().try_for_each(|column| self.descend(column))
    }

    /// The columns, by how far their weights would move.
    fn furthest_first(&mut self) -> Result<Vec<usize>> {
        let count = self.table.columns.len() - 1;
        let steps: Vec<f64> =
            (0..count).map(|column| self.best_step(column)).collect::<Result<_>>()?;
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by(|&a, &b| steps[b].abs().total_cmp(&steps[a].abs()));
        Ok(order)
    }

    fn descend(&mut self, column: usize) -> Result<()> {
        let step = (f64::from(self.params.learning_rate()) * self.best_step(column)?) as f32;
        self.weights[column] += step;
        match &self.table.columns[column] {
            _ if step == 0.0 => {}
            Values { values, rows: None } => self.owed = Some((values, step)),
            Values { values, rows: Some(rows) } => {
                for (&row, value) in rows.iter().zip(values) {
                    self.gradients[row as usize] += self.hessians[row as usize] * value * step;
                }
            }
        }
        Ok(())
    }

    /// The change in one weight that lowers the penalised loss most.
    fn best_step(&mut self, column: usize) -> Result<f64> {
        let [slope, curvature] = self.derivatives(column)?;
        if curvature <= 0.0 {
            return Ok(0.0);
        }
        let scale = if column + 1 == self.weights.len() { 0.0 } else { self.table.total_weight };
        let [l1, l2] =
            [self.params.alpha, self.params.l2_penalty()].map(|penalty| f64::from(penalty) * scale);
        let weight = f64::from(self.weights[column]);
        let pull = weight * curvature - slope;
        Ok((pull.abs() - l1).max(0.0).copysign(pull) / (curvature + l2) - weight)
    }

    /// The loss's first two derivatives in one weight.
    fn derivatives(&mut self, column: usize) -> Result<[f64; 2]> {
        let Values { values, rows } = &self.table.columns[column];
        let Some(rows) = rows else { return self.dense_derivatives(values) };
        if let Some((values, _)) = self.owed {
            self.dense_derivatives(values)?;
        }
        interrupt::poll()?;
        Ok(rows.iter().zip(values).fold([0.0; 2], |sums, (&row, &value)| {
            add_row(sums, self.gradients[row as usize], self.hessians[row as usize], value)
        }))
    }

    fn dense_derivatives(&mut self, values: &'a [f32]) -> Result<[f64; 2]> {
        let (cpu, owed) = (self.cpu.for_work(values.len() / 2), self.owed.take());
        let (level, hessians) = (cpu.level(), &self.hessians);
        let of_chunk = |(gradients, start): (&mut [f32], usize)| {
            let at = start..start + gradients.len();
            let hessians = &hessians[at.clone()];
            dispatch!(level, _simd => {
                if let Some((values, step)) = owed {
                    for ((gradient, hessian), value) in gradients.iter_mut().zip(hessians).zip(&values[at.clone()]) {
                        *gradient += hessian * value * step;
                    }
                }
                sum_rows(gradients, hessians, &values[at])
            })
        };
        if values.len() <= CHUNK {
            return interrupt::poll().map(|()| of_chunk((&mut self.gradients, 0)));
        }
        let parts =
            cpu.map(self.gradients.chunks_mut(CHUNK).zip((0..).step_by(CHUNK)), of_chunk)?;
        Ok([0, 1].map(|k| parts.iter().map(|part| part[k]).sum()))
    }
}

#[inline(always)]
fn add_row([slope, curvature]: [f64; 2], gradient: f32, hessian: f32, value: f32) -> [f64; 2] {
    let value = f64::from(value);
    [slope + f64::from(gradient) * value, curvature + f64::from(hessian) * value * value]
}

#[inline(always)]
fn sum_rows(gradients: &[f32], hessians: &[f32], values: &[f32]) -> [f64; 2] {
    let (mut slopes, mut curvatures) = ([0.0; LANES], [0.0; LANES]);
    let [g, h, x] = [gradients, hessians, values].map(<[f32]>::as_chunks::<LANES>);
    for ((g, h), x) in g.0.iter().zip(h.0).zip(x.0) {
        for lane in 0..LANES {
            [slopes[lane], curvatures[lane]] =
                add_row([slopes[lane], curvatures[lane]], g[lane], h[lane], x[lane]);
        }
    }
    let sums = [slopes.iter().sum(), curvatures.iter().sum()];
    g.1.iter().zip(h.1).zip(x.1).fold(sums, |sums, ((&g, &h), &x)| add_row(sums, g, h, x))
}
