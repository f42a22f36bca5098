//! The few rows by which a round judges a loss.

use std::borrow::Cow;
use std::mem;

use tensorwood_base::Result;

use crate::Targets;
use crate::random::Stream;
use crate::sum::count_weighty;

/// The fewest rows, unless there are no more, and the most. In between it is one row in [`SHARE`].
const SIZES: [usize; 2] = [512, 4096];
const SHARE: usize = 256;

/// Rows that have weight, spread evenly over all that do. Every worker has the same.
pub(crate) struct Sample<'a> {
    pub(super) margins: Cow<'a, [f32]>,
    labels: Cow<'a, [f32]>,
    weights: Option<Cow<'a, [f32]>>,
    rows: usize,
    /// Whether this worker's own rows have weights.
    pub(super) is_of_weighted_rows: bool,
}

impl<'a> Sample<'a> {
    /// `margins_of` gives a run of the chosen rows for each margin.
    pub fn of(
        targets: &Targets<'_>,
        margins_of: impl FnOnce(&[usize]) -> Result<Vec<f32>>,
    ) -> Result<Self> {
        let has_weight = |weight: &&f32| **weight > 0.0;
        let (group, own) = (targets.group, count_weighty(targets.rows, targets.weights));
        let (before, count) = group.sum_before(own)?;
        let size = (count / SHARE).clamp(SIZES[0], SIZES[1]).min(count);
        // One from each of `size` stretches, so that no period in the rows' order shows.
        let (stream, mut end) = (Stream::new(0), 0);
        let place = |stretch: usize| {
            let start = mem::replace(&mut end, (stretch + 1) * count / size);
            start + stream.below(stretch as u64, end - start)
        };
        let here = |place: usize| place.checked_sub(before).filter(|&place| place < own);
        let mut rows = Vec::with_capacity(size);
        rows.extend((0..size).map(place).filter_map(here));
        if let Some(weights) = targets.weights.filter(|_| own < targets.rows) {
            let (mut counted, mut next) = ((0..).zip(weights).filter(|(_, w)| has_weight(w)), 0);
            for row in &mut rows {
                let skipped = *row - mem::replace(&mut next, *row + 1);
                *row = counted.nth(skipped).expect("so many rows have weight").0;
            }
        }
        let pooled = |values: Vec<f32>| -> Result<Cow<[f32]>> {
            if group.is_alone() {
                return Ok(values.into());
            }
            let (counts, all) = (group.gather(&[rows.len()])?.concat(), group.gather(&values)?);
            let runs = all.iter().map(Vec::len).sum::<usize>() / size.max(1);
            let run = |run: usize| {
                all.iter().zip(&counts).flat_map(move |(own, &n)| &own[run * n..][..n])
            };
            Ok((0..runs).flat_map(run).copied().collect())
        };
        let weights = || pooled(rows.iter().map(|&row| targets.weight(row)).collect());
        Ok(Self {
            margins: pooled(margins_of(&rows)?)?,
            labels: pooled(take(targets.labels, targets.rows, &rows))?,
            weights: group.any(targets.weights.is_some() && own > 0)?.then(weights).transpose()?,
            rows: size,
            is_of_weighted_rows: targets.weights.is_some(),
        })
    }

    /// Every row, for a loss that joins them.
    pub(super) fn whole(margins: &'a [f32], targets: &Targets<'a>) -> Self {
        Self {
            margins: margins.into(),
            labels: targets.labels.into(),
            weights: targets.weights.map(Cow::from),
            rows: targets.rows,
            is_of_weighted_rows: targets.weights.is_some(),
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
    let mut taken = Vec::new();
    for run in values.chunks(rows.max(1)) {
        taken.extend(chosen.iter().map(|&row| run[row]));
    }
    taken
}
