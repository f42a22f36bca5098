//! The few rows by which a round judges a loss.

use std::borrow::Cow;

use tensorwood_base::Result;

use crate::Targets;
use crate::random::Stream;

/// The fewest rows, unless there are no more, and the most. In between it is one row in [`SHARE`].
const SIZES: [usize; 2] = [512, 4096];
const SHARE: usize = 64;

/// Rows that have weight, spread evenly over all that do.
pub(crate) struct Sample<'a> {
    pub(super) margins: Cow<'a, [f32]>,
    labels: Cow<'a, [f32]>,
    weights: Option<Cow<'a, [f32]>>,
    rows: usize,
}

impl<'a> Sample<'a> {
    /// `margins_of` gives a run of the chosen rows for each margin.
    pub fn of(
        targets: &Targets<'_>,
        margins_of: impl FnOnce(&[usize]) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let has_weight = |weight: &&f32| **weight > 0.0;
        let count =
            targets.weights.map_or(targets.rows, |all| all.iter().filter(has_weight).count());
        let size = (count / SHARE).clamp(SIZES[0], SIZES[1]).min(count);
        // One from each of `size` stretches, so that no period in the rows' order shows.
        let place = |stretch: usize| {
            let [start, end] = [stretch, stretch + 1].map(|at| at * count / size);
            start + Stream::new(0).below(stretch as u64, end - start)
        };
        let mut rows: Vec<_> = (0..size).map(place).collect();
        if let Some(weights) = targets.weights.filter(|_| count < targets.rows) {
            let (mut counted, mut next) = ((0..).zip(weights).filter(|(_, w)| has_weight(w)), 0);
            for row in &mut rows {
                let skipped = *row - std::mem::replace(&mut next, *row + 1);
                *row = counted.nth(skipped).expect("so many rows have weight").0;
            }
        }
        Ok(Self {
            margins: margins_of(&rows)?.into(),
            labels: take(targets.labels, targets.rows, &rows).into(),
            weights: targets.weights.map(|weights| take(weights, targets.rows, &rows).into()),
            rows: rows.len(),
        })
    }

    /// Every row, for a loss that joins them.
    pub(super) fn whole(margins: &'a [f32], targets: &Targets<'a>) -> Self {
        Self {
            margins: margins.into(),
            labels: targets.labels.into(),
            weights: targets.weights.map(Cow::from),
            rows: targets.rows,
        }
    }

    pub(super) fn targets(&self) -> Targets<'_> {
        Targets {
            rows: self.rows,
            labels: &self.labels,
            weights: self.weights.as_deref(),
            ..Targets::default()
        }
    }
}

/// The `chosen` of each run of `rows` values.
pub(super) fn take(values: &[f32], rows: usize, chosen: &[usize]) -> Vec<f32> {
    values.chunks(rows.max(1)).flat_map(|run| chosen.iter().map(|&row| run[row])).collect()
}
