//! The approximate median significance, as the Higgs challenge defined it.

use std::iter::zip;

use tensorwood_base::Result;

use super::Scored;
use super::ranked::{Mass, Ranked, for_each_tie, key_of, rank};

/// What the challenge added to the background.
const REGULARIZER: f64 = 10.0;

impl Scored<'_> {
    /// That of selecting the top `share` of rows, or with 0 or 1, the best of any threshold. Rows
    /// that tie at the cut are all selected in part.
    pub(super) fn significance(&self, share: f32) -> Result<f64> {
        let (scores, unit, group) = (self.predictions(), self.unit()?, self.targets.group);
        let entry = |(&score, &label): (&f32, &f32)| Ranked {
            key: key_of(score),
            weight: if label > 0.5 { 1.0 } else { -1.0 },
        };
        let mut entries: Vec<_> = zip(&*scores, self.targets.labels).map(entry).collect();
        if let Some(weights) = self.targets.weights {
            zip(&mut entries, weights).for_each(|(entry, weight)| entry.weight *= weight);
            entries.retain(|entry| entry.weight != 0.0);
        }
        if !group.is_alone() {
            entries = group.gather(&entries)?.concat();
        }
        let selected = (share * entries.len() as f32) as usize;
        if selected == 0 || selected >= entries.len() {
            return rank(self.cpu, entries).map(|ranked| best(&ranked, unit));
        }
        let cut = entries.select_nth_unstable_by_key(selected, |entry| entry.key).1.key;
        let (mut above, mut tie) = (Mass::default(), Mass::default());
        let (mut rows_above, mut rows_tied) = (0, 0);
        for entry in &entries {
            if entry.key < cut {
                (above, rows_above) = (above.plus(entry.mass(unit)), rows_above + 1);
            } else if entry.key == cut {
                (tie, rows_tied) = (tie.plus(entry.mass(unit)), rows_tied + 1);
            }
        }
        Ok(of(above, tie, (selected - rows_above) as f64 / f64::from(rows_tied), unit))
    }
}

/// The best threshold has just passed some signal, and leaves out some row.
fn best(ranked: &[Vec<Ranked>], unit: f64) -> f64 {
    let (mut best, mut before) = (0.0, (Mass::default(), Mass::default()));
    for_each_tie(ranked, unit, Mass::default(), |above, tie| {
        if before.1.positive > 0 {
            best = of(before.0, before.1, 1.0, unit).max(best);
        }
        before = (above, tie);
    });
    best
}

/// The significance of the rows `above`, and of a `part` of those that `tie`.
fn of(above: Mass, tie: Mass, part: f64, unit: f64) -> f64 {
    let signal = (above.positive as f64 + part * tie.positive as f64) / unit;
    let background = (above.negative as f64 + part * tie.negative as f64) / unit + REGULARIZER;
    (2.0 * ((signal + background) * libm::log1p(signal / background) - signal)).max(0.0).sqrt()
}
