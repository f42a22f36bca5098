//! Setting rows aside to judge a model by.

/// Fewer rows than this cannot tell one round from the next.
const FEWEST_HELD: usize = 5;

/// Splits `rows` into those to train on and a random `share` to hold out, both ascending. Each
/// `stratum` gives that share of its own rows, but never its last. Too few rows give none.
pub fn split(
    rows: Vec<usize>,
    stratum: impl Fn(usize) -> usize,
    share: f64,
    seed: u64,
) -> [Vec<usize>; 2] {
    let mut shuffled = rows.clone();
    fastrand::Rng::with_seed(seed).shuffle(&mut shuffled);
    shuffled.sort_by_key(|&row| stratum(row));
    let mut sides = [Vec::new(), Vec::new()];
    for rows in shuffled.chunk_by(|&a, &b| stratum(a) == stratum(b)) {
        let count = ((rows.len() as f64 * share).round() as usize).min(rows.len() - 1);
        sides[1].extend(&rows[..count]);
        sides[0].extend(&rows[count..]);
    }
    if sides[1].len() < FEWEST_HELD {
        return [rows, Vec::new()];
    }
    sides.iter_mut().for_each(|side| side.sort_unstable());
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
