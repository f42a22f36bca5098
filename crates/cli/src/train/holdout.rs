//! Setting rows aside to judge a model by.

use std::collections::BTreeMap;

use tensorwood::boost::Params;
use tensorwood::{Cpu, Result};

use crate::features::Features;
use crate::labelled::Labelled;
use crate::output::note;

/// Fewer rows than this cannot tell one round from the next.
const FEWEST_HELD: usize = 5;

/// The rows to train on, and the `share` to score, if there are enough.
pub fn hold_out<T: Features>(
    share: f64,
    all: Labelled<T>,
    params: &Params,
    has_classes: bool,
) -> Result<(Labelled<T>, Option<Labelled<T>>)> {
    if share == 0.0 {
        return Ok((all, None));
    }
    let (units, cpu) = (all.units(), Cpu::new(params.nthread)?);
    let counts =
        |&unit: &usize| all.weights.as_ref().is_none_or(|weights| weights[units[unit].start] > 0.0);
    let is_classified = has_classes || params.objective.is_multiclass();
    let class =
        |unit: usize| if is_classified { all.labels[units[unit].start] as usize } else { 0 };
    let [kept, held] = split((0..units.len()).filter(counts).collect(), class, share, params.seed)
        .map(|side| Vec::from_iter(side.into_iter().flat_map(|unit| units[unit].clone())));
    if held.is_empty() {
        let what = if units.len() < all.labels.len() { "queries" } else { "rows" };
        note(format_args!("There are too few {what} to hold any out"));
        return Ok((all, None));
    }
    note(format_args!("Holding out {} rows", held.len()));
    Ok((all.take_rows(cpu, &kept)?, Some(all.take_rows(cpu, &held)?)))
}

/// Splits `rows` into those to train on and a random `share` to hold out, both ascending. Each
/// `stratum` gives that share of its own rows, but never its last. Too few rows give none.
fn split(
    rows: Vec<usize>,
    stratum: impl Fn(usize) -> usize,
    share: f64,
    seed: u64,
) -> [Vec<usize>; 2] {
    // For each stratum, its rows that are still to come, and how many of them are to be held.
    let mut strata = BTreeMap::<usize, (usize, usize)>::new();
    rows.iter().for_each(|&row| strata.entry(stratum(row)).or_default().0 += 1);
    for (left, due) in strata.values_mut() {
        *due = ((*left as f64 * share).round() as usize).min(*left - 1);
    }
    if strata.values().map(|(_, due)| due).sum::<usize>() < FEWEST_HELD {
        return [rows, Vec::new()];
    }
    let (mut random, mut sides) = (fastrand::Rng::with_seed(seed), [Vec::new(), Vec::new()]);
    for row in rows {
        let (left, due) = strata.get_mut(&stratum(row)).expect("it was counted");
        let is_held = usize::from(random.usize(..*left) < *due);
        (*left, *due) = (*left - 1, *due - is_held);
        sides[is_held].push(row);
    }
    sides
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn each_stratum_gives_its_share_and_keeps_a_row() {
        let stratum = |row| usize::from(row >= 90) + usize::from(row == 100);
        let [kept, held] = split((0..101).collect(), stratum, 0.6, 7);
        let count = |wanted| held.iter().filter(|&&row| stratum(row) == wanted).count();
        assert_eq!([count(0), count(1), count(2)], [54, 6, 0]);
        assert!((0..101).all(|row| kept.contains(&row) != held.contains(&row)));
    }

    #[test]
    fn the_seed_decides_the_rows() {
        let held = |seed| split((0..100).collect(), |_| 0, 0.2, seed)[1].clone();
        assert_eq!(held(1), held(1));
        assert_ne!(held(1), held(2));
    }
}
