//! Rows as subjects who are at risk until an event, or until they are last seen.

use std::iter::zip;

use tensorwood_base::simd::Level;
use tensorwood_base::{Result, dispatch, ensure};
use tensorwood_expr::math;

use super::Targets;
use crate::sum::TILE;

/// Margins are clipped to this size, so that the square of a sum of hazards fits in an `f64`.
const GREATEST_MARGIN: f32 = 300.0;

/// Who is at risk at each time of an event. A positive label is such a time; any other is the
/// negated time at which a subject was last seen.
#[derive(Clone, Debug)]
pub(crate) struct RiskSets {
    /// For each row, how many times of events it reaches: its stage.
    pub stages: Vec<u32>,
    /// The weight of the events that begin each stage. The first has none.
    pub events: Vec<f64>,
}

impl RiskSets {
    pub(super) fn new(targets: &Targets<'_>) -> Result<Self> {
        ensure!(u32::try_from(targets.rows).is_ok(), "Cox models take fewer than 2³² rows");
        let is_event = |row: usize| targets.labels[row] > 0.0 && targets.weight(row) > 0.0;
        // By time, and then events first: who is last seen at an event's time was at risk of it.
        let key = |(row, label): (usize, &f32)| {
            u64::from(label.to_bits() << 1 | u32::from(!is_event(row))) << 32 | row as u64
        };
        let mut keys: Vec<_> = targets.labels.iter().enumerate().map(key).collect();
        keys.sort_unstable();
        let (mut stages, mut events) = (vec![0; targets.rows], vec![0.0]);
        for tied in keys.chunk_by(|a, b| a >> 32 == b >> 32) {
            let rows = tied.iter().map(|&key| key as u32 as usize);
            if tied[0] >> 32 & 1 == 0 {
                events.push(rows.clone().map(|row| f64::from(targets.weight(row))).sum());
            }
            rows.for_each(|row| stages[row] = events.len() as u32 - 1);
        }
        Ok(Self { stages, events })
    }

    /// For each stage, the weighted hazard of all who reach it.
    pub fn at_risk(&self, level: Level, margins: &[f32], targets: &Targets<'_>) -> Vec<f64> {
        let mut totals = vec![0.0; self.events.len()];
        for (at, stages) in zip((0..).step_by(TILE), self.stages.chunks(TILE)) {
            let at = at..at + stages.len();
            let hazards = hazards(level, &margins[at.clone()], targets.tile_weights(at));
            zip(stages, &hazards).for_each(|(&stage, hazard)| totals[stage as usize] += hazard);
        }
        let mut later = 0.0;
        for total in totals.iter_mut().rev() {
            later += *total;
            *total = later;
        }
        totals
    }
}

/// The margin whose hazard [`hazards`] gives.
#[inline(always)]
pub(crate) fn clipped(margin: f32) -> f32 {
    margin.clamp(-GREATEST_MARGIN, GREATEST_MARGIN)
}

/// Weight × e^margin, for at most a tile of rows.
pub(crate) fn hazards(level: Level, margins: &[f32], weights: &[f32]) -> [f64; TILE] {
    let mut hazards = [0.0; TILE];
    dispatch!(level, _simd => for (hazard, (&margin, &weight)) in zip(&mut hazards, zip(margins, weights)) {
        // The fourth root fits in an `f32`.
        let root = f64::from(math::exp(0.25 * clipped(margin)));
        *hazard = (root * root) * (root * root) * f64::from(weight);
    });
    hazards
}
