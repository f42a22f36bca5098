//! Choosing the rows and columns that a tree may use.

use std::sync::Arc;

use tensorwood_base::{Cpu, Result};
use tensorwood_collective::Group;
use tensorwood_expr::math;

use crate::random::Stream;
use crate::sum::{count_weighty, weighted_sum};
use crate::{GradientPair, Params, SamplingMethod};

/// How much a Hessian's square counts beside a gradient's, in gradient-based sampling.
const HESSIAN_SHARE: f64 = 0.1;

/// The columns that a tree, a level or a node may split on.
#[derive(Clone, Debug)]
pub(crate) struct FeatureSet {
    features: usize,
    /// None for all of them.
    chosen: Option<Arc<[bool]>>,
}

impl FeatureSet {
    pub fn all(features: usize) -> Self {
        Self { features, chosen: None }
    }

    #[inline]
    pub fn contains(&self, feature: u32) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen[feature as usize])
    }

    /// A flag for each column; none if all are in the set.
    pub fn flags(&self) -> Option<&Arc<[bool]>> {
        self.chosen.as_ref()
    }

    /// Those of this set that are among `allowed`.
    pub fn among(&self, allowed: impl Iterator<Item = u32>) -> Self {
        let mut chosen = vec![false; self.features];
        allowed.for_each(|feature| chosen[feature as usize] = self.contains(feature));
        Self { features: self.features, chosen: Some(chosen.into()) }
    }

    /// The given share of this set, rounded down, but at least one. Each draw picks in proportion
    /// to `weights`.
    pub fn sample(&self, share: f32, weights: Option<&[f32]>, random: Stream) -> Self {
        if share >= 1.0 {
            return self.clone();
        }
        let mut left: Vec<u32> = (0..self.features as u32).filter(|&f| self.contains(f)).collect();
        let count = ((share * left.len() as f32) as usize).max(1).min(left.len());
        let Some(weights) = weights else {
            let draw = |draw| left.swap_remove(random.below(draw, left.len()));
            return self.among((0..count as u64).map(draw));
        };
        // The first to finish, in a race of exponential times whose rates are the weights.
        left.sort_by_cached_key(|&feature| {
            let time = -math::ln((1.0 - random.fraction(feature.into())) as f32);
            let scaled = f64::from(time) / f64::from(weights[feature as usize]);
            (scaled.abs().to_bits(), random.at(feature.into()))
        });
        self.among(left.into_iter().take(count))
    }
}

/// The rows that a tree learns from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RowSample {
    All,
    /// Those whose random number is below the limit.
    Uniform(Stream, u64),
    /// Those with a gradient or a Hessian. Taking the others too would change nothing.
    NotZero,
}

impl RowSample {
    /// Gradient-based sampling expects the pairs to have been multiplied by [`row_factors`].
    pub fn new(params: &Params, random: Stream) -> Self {
        match params.sampling_method {
            _ if params.subsample >= 1.0 => Self::All,
            SamplingMethod::Uniform => {
                Self::Uniform(random, (f64::from(params.subsample) * u64::MAX as f64) as u64)
            }
            SamplingMethod::GradientBased => Self::NotZero,
        }
    }

    /// Whether it takes the row that has weight and `ordinal` such rows before it, so that the
    /// others change nothing.
    #[inline(always)]
    pub fn contains(self, ordinal: usize) -> bool {
        match self {
            Self::Uniform(random, limit) => random.at(ordinal as u64) < limit,
            Self::All | Self::NotZero => true,
        }
    }
}

/// What sampling multiplies each row's `pairs` by: 0 if it leaves the row out. `pairs` has a run of
/// rows for each output, and is finite.
pub(crate) fn row_factors(
    cpu: Cpu,
    group: &Group,
    params: &Params,
    pairs: &[GradientPair],
    rows: usize,
    weights: Option<&[f32]>,
    random: Stream,
) -> Result<Vec<f32>> {
    let sample = RowSample::new(params, random);
    let has_weight = |row: usize| weights.is_none_or(|weights| weights[row] > 0.0);
    let (before, weighty) = group.sum_before(count_weighty(rows, weights))?;
    let ordinals = (0..rows).scan(before, |next, row| {
        *next += usize::from(has_weight(row));
        Some(has_weight(row).then(|| *next - 1))
    });
    let RowSample::NotZero = sample else {
        return Ok(ordinals
            .map(|ordinal| f32::from(ordinal.is_some_and(|at| sample.contains(at))))
            .collect());
    };
    let mut sizes = vec![0.0; rows];
    for run in pairs.chunks(rows) {
        for (size, pair) in sizes.iter_mut().zip(run) {
            let (gradient, hessian) = (f64::from(pair.gradient), f64::from(pair.hessian));
            *size += gradient * gradient + HESSIAN_SHARE * hessian * hessian;
        }
    }
    sizes.iter_mut().for_each(|size: &mut f64| *size = size.sqrt());
    let certain = certain_size(cpu, group, &sizes, f64::from(params.subsample) * weighty as f64)?;
    let factor = |(ordinal, size): (Option<usize>, &f64)| {
        let chance = (size / certain).min(1.0);
        let is_taken = ordinal.is_some_and(|at| random.fraction(at as u64) < chance);
        std::hint::select_unpredictable(is_taken, (1.0 / chance) as f32, 0.0)
    };
    Ok(ordinals.zip(&sizes).map(factor).collect())
}

/// The size from which rows are certain to be taken, if smaller ones are in proportion and `wanted`
/// are expected in all. This has the least variance.
fn certain_size(cpu: Cpu, group: &Group, sizes: &[f64], wanted: f64) -> Result<f64> {
    let (mut certain, mut taken) = (f64::INFINITY, 0);
    loop {
        let smaller = weighted_sum(cpu, group, sizes.len(), None, 1, |at, terms| {
            for (term, &size) in terms.iter_mut().zip(&sizes[at]) {
                *term = if size < certain { size } else { 0.0 };
            }
        })?;
        if smaller == 0.0 || taken as f64 >= wanted {
            return Ok(certain);
        }
        certain = smaller / (wanted - taken as f64);
        let now = group.sum(sizes.iter().filter(|&&size| size >= certain).count())?;
        let before = std::mem::replace(&mut taken, now);
        if taken <= before {
            return Ok(certain);
        }
    }
}
