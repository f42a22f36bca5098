//! What a model is fitted to and judged by.

mod domain;
pub(crate) mod queries;
pub(crate) mod risk;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use tensorwood_base::{Cpu, Result, ensure};
use tensorwood_collective::Group;

pub(crate) use self::domain::Domain;
use self::queries::Queries;
use self::risk::RiskSets;
use crate::sum::{TILE, total_weight};

const COX_ON_WORKERS: &str = "`survival:cox` and `cox-nloglik` do not run on workers, since each \
    row's risk set takes in the rows of all; use `survival:aft`, or one process";

/// The labels and weights of some rows, all finite.
#[derive(Clone, Copy, Debug, Default)]
pub struct Targets<'a> {
    /// The number of rows.
    pub rows: usize,
    /// One run of `rows` labels for each target.
    pub labels: &'a [f32],
    /// A weight for each row: none negative, and not all zero.
    pub weights: Option<&'a [f32]>,
    /// The first row of each query group, and then `rows`. A group's rows share one weight.
    pub group_starts: Option<&'a [u32]>,
    /// The lower and the upper bound of each row's time of event. They may be infinite.
    pub bounds: Option<[&'a [f32]; 2]>,
    /// Where to keep what is found by sorting these labels. Without it, each call sorts again.
    pub orders: Option<&'a LabelOrders>,
    /// The workers that hold the other rows, over which sums and means run too. Each has some.
    pub group: &'a Group,
}

/// What ranking and Cox models find by sorting one set of [`Targets`]. It starts empty.
#[derive(Debug, Default)]
pub struct LabelOrders {
    queries: OnceLock<Queries>,
    risk_sets: OnceLock<RiskSets>,
}

impl<'a> Targets<'a> {
    /// Each target's labels.
    pub(crate) fn runs(&self) -> std::slice::ChunksExact<'a, f32> {
        self.labels.chunks_exact(self.rows.max(1))
    }

    /// The exact sum of the rows' weights.
    pub(crate) fn total_weight(&self, cpu: Cpu) -> Result<f64> {
        total_weight(cpu, self.group, self.rows, self.weights)
    }

    /// The power of two that takes the total weight to between 2⁶¹ and 2⁶², so that weights add up
    /// as integers.
    pub(crate) fn weight_unit(&self, cpu: Cpu) -> Result<f64> {
        let exponent = self.total_weight(cpu)?.to_bits() >> 52;
        Ok(f64::from_bits((2 * 1023 + 61 - exponent).min(2046) << 52))
    }

    pub(crate) fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The weights of at most [`TILE`] rows.
    pub(crate) fn tile_weights(&self, at: Range<usize>) -> &'a [f32] {
        self.weights.map_or(&[1.0; TILE][..at.len()], |weights| &weights[at])
    }

    /// The query groups of rows that have one label each.
    pub(crate) fn queries(&self, cpu: Cpu) -> Result<Cow<'a, Queries>> {
        ensure!(
            self.group_starts.is_some() || self.group.is_alone(),
            "ranking on workers needs query groups; give `qid`"
        );
        kept(self.orders.map(|orders| &orders.queries), || Queries::new(cpu, self))
    }

    /// The risk sets of rows that have one label each.
    pub(crate) fn risk_sets(&self) -> Result<Cow<'a, RiskSets>> {
        ensure!(!self.group.has_joined(), "{COX_ON_WORKERS}");
        kept(self.orders.map(|orders| &orders.risk_sets), || RiskSets::new(self))
    }
}

/// It makes the value outside the cell's lock, which a `fork` meanwhile would leave held.
fn kept<T: Clone>(
    cell: Option<&OnceLock<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result<Cow<'_, T>> {
    if let Some(known) = cell.and_then(OnceLock::get) {
        return Ok(Cow::Borrowed(known));
    }
    let made = make()?;
    Ok(match cell {
        Some(cell) => Cow::Borrowed(cell.get_or_init(|| made)),
        None => Cow::Owned(made),
    })
}
