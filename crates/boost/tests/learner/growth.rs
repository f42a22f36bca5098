//! Grown trees against a search of every split.

use tensorwood_base::{Cpu, knobs};
use tensorwood_boost::{Dataset, Field, Format, GrowPolicy, Learner, Params, Tree};
use tensorwood_table::Table;

use crate::support::{MARGINS, Random, Sample, fit, goes_left, plain_margins};

type Sum = [f64; 2];

fn add(a: Sum, b: Sum) -> Sum {
    [a[0] + b[0], a[1] + b[1]]
}

/// Boosting's formulas, as they are usually written.
struct Oracle<'a> {
    params: &'a Params,
    sample: &'a Sample,
    pairs: Vec<Sum>,
}

impl Oracle<'_> {
    fn row(&self, row: usize) -> &[f32] {
        self.sample.rows().nth(row).unwrap()
    }

    fn sum(&self, rows: &[usize]) -> Sum {
        rows.iter().map(|&row| self.pairs[row]).fold([0.0; 2], add)
    }

    fn weight(&self, [g, h]: Sum) -> f64 {
        let Params { alpha, max_delta_step, .. } = *self.params;
        let lambda = self.params.l2_penalty();
        let limit = max_delta_step.map_or(f64::INFINITY, f64::from);
        let weight = -g.signum() * (g.abs() - f64::from(alpha)).max(0.0) / (h + f64::from(lambda));
        if h > 0.0 { weight.clamp(-limit, limit) } else { 0.0 }
    }

    fn score(&self, [g, h]: Sum) -> f64 {
        let w = self.weight([g, h]);
        -(2.0 * g * w
            + (h + f64::from(self.params.l2_penalty())) * w * w
            + 2.0 * f64::from(self.params.alpha) * w.abs())
    }

    fn gain(&self, total: Sum, side: Sum) -> f64 {
        let other = [total[0] - side[0], total[1] - side[1]];
        let is_allowed = side[1].min(other[1]) >= f64::from(self.params.min_child_weight).max(1e-9);
        if is_allowed { self.score(side) + self.score(other) - self.score(total) } else { 0.0 }
    }

    fn best_gain(&self, rows: &[usize], feature: usize) -> f64 {
        let entries = rows.iter().map(|&row| (self.row(row)[feature], row));
        let (missing, mut present): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.0.is_nan());
        present.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let sum = |group: &[(f32, usize)]| {
            group.iter().map(|entry| self.pairs[entry.1]).fold([0.0; 2], add)
        };
        let groups = || present.chunk_by(|a, b| a.0 == b.0);
        let missing = sum(&missing);
        let running = |sum: &mut Sum, group| {
            *sum = add(*sum, group);
            Some(*sum)
        };
        let with_missing = |side| [side, add(side, missing)];
        let sides: Vec<Sum> = if self.sample.categorical[feature] {
            let count =
                self.sample.rows().map(|row| row[feature]).fold(-1.0, f32::max) as isize + 1;
            let mut cells = vec![[0.0; 2]; count as usize];
            groups().for_each(|group| cells[group[0].0 as usize] = sum(group));
            if cells.len() < self.params.max_cat_to_onehot as usize {
                cells.into_iter().flat_map(with_missing).collect()
            } else {
                cells.sort_by(|&a, &b| {
                    (self.weight(a) as f32).partial_cmp(&(self.weight(b) as f32)).unwrap()
                });
                let most = cells.len().min(self.params.max_cat_threshold as usize) - 1;
                let lowest = cells.iter().copied().scan([0.0; 2], running).take(most);
                lowest
                    .chain(cells.iter().copied().rev().scan([0.0; 2], running).take(most))
                    .collect()
            }
        } else {
            groups().map(sum).scan([0.0; 2], running).flat_map(with_missing).collect()
        };
        let total = self.sum(rows);
        sides.into_iter().map(|side| self.gain(total, side)).fold(0.0, f64::max)
    }

    fn check(&self, tree: &Tree, id: usize, rows: &[usize], depth: u32) {
        let (node, total) = (&tree.nodes[id], self.sum(rows));
        assert_eq!(node.cover, total[1] as f32);
        let features =
            0..if depth < self.params.max_depth { self.sample.categorical.len() } else { 0 };
        let best = features.map(|feature| self.best_gain(rows, feature)).fold(0.0, f64::max);
        let Some(split) = &node.split else {
            assert!(
                best <= 1.001e-6 || best < self.params.gamma.into(),
                "leaf {id} could gain {best}"
            );
            assert_eq!(node.value, self.weight(total) as f32 * self.params.learning_rate());
            return;
        };
        let (left, right): (Vec<_>, Vec<_>) =
            rows.iter().partition(|&&row| goes_left(split, self.row(row)));
        let gain = self.gain(total, self.sum(&left));
        assert!((gain - best).abs() <= 1e-8, "node {id} gains {gain}, but could gain {best}");
        assert!(
            (f64::from(split.gain) - gain).abs() <= 1e-6 * gain && split.gain >= self.params.gamma
        );
        self.check(tree, split.children[0] as usize, &left, depth + 1);
        self.check(tree, split.children[1] as usize, &right, depth + 1);
    }
}

fn check_against_oracle(seed: u64, rows: usize, columns: usize, levels: &[usize]) {
    let mut random = Random::new(seed);
    let sample = Sample::new(&mut random, rows, columns, levels);
    let params = Params {
        max_depth: if rows > 5000 { 3 } else { random.pick(&[1, 3, 6]) },
        max_bin: 100_000,
        lambda: Some(random.pick(&[0.0, 1.0, 20.0])),
        alpha: random.pick(&[0.0, 0.0, 1.5]),
        gamma: random.pick(&[0.0, 0.0, 2.0]),
        max_delta_step: random.pick(&[None, None, Some(0.4)]),
        min_child_weight: random.pick(&[0.0, 1.0, 8.0]),
        max_cat_to_onehot: random.pick(&[1, 4, 40]),
        max_cat_threshold: random.pick(&[1, 5, 64]),
        grow_policy: random.pick(&[GrowPolicy::Depthwise, GrowPolicy::Lossguide]),
        base_score: Some(vec![0.0]),
        nthread: 3,
        ..Params::default()
    };
    // Sixteenths add up exactly, so the oracle's sums are the learner's.
    let mean = sample.labels.iter().sum::<f32>() / rows as f32;
    let gradients: Vec<f32> =
        sample.labels.iter().map(|label| ((mean - label) * 16.0).round() / 16.0).collect();
    let hessians: Vec<f32> = (0..rows).map(|_| (1 + random.below(24)) as f32 / 16.0).collect();
    let data = Dataset::builder(&sample.table(seed % 2 == 1)).build().unwrap();
    let mut learner = Learner::new(params.clone()).unwrap();
    learner.boost(&data, &gradients, &hessians).unwrap();

    let trees = learner.model().unwrap().trees.clone();
    let pairs = gradients.iter().zip(&hessians).map(|(&g, &h)| [g.into(), h.into()]).collect();
    Oracle { params: &params, sample: &sample, pairs }.check(
        &trees[0],
        0,
        &Vec::from_iter(0..rows),
        0,
    );
    assert_eq!(learner.margins(&data).unwrap(), plain_margins(&[0.0], &trees, sample.rows()));
}

#[test]
fn each_split_is_the_best_on_narrow_tables() {
    for seed in 0..120 {
        let (rows, columns) = (1 + seed as usize * 5, 1 + seed as usize % 9);
        check_against_oracle(seed, rows, columns, &[1, 2, 3, 7, 30, 256, 700]);
    }
}

#[test]
fn each_split_is_the_best_on_wide_tables() {
    (0..10).for_each(|seed| check_against_oracle(seed, 700, 150, &[2, 5, 100, 256]));
}

#[test]
fn each_split_is_the_best_on_tall_tables() {
    (0..2).for_each(|seed| check_against_oracle(seed, 17_000, 64, &[3, 200, 256, 5000]));
}

#[test]
fn a_column_may_have_more_bins_than_two_bytes_tell_apart() {
    let values: Vec<f32> = (0..70_000).map(|row| row as f32).collect();
    let labels = values.iter().map(|&value| f32::from(value >= 66_001.0)).collect();
    let table = Table::from_rows(&values, 1).unwrap();
    let data = Dataset::builder(&table).labels(labels).build().unwrap();
    let learner = fit(Params { max_bin: 70_000, max_depth: 1, ..Params::default() }, &data, 1);
    let split = learner.model().unwrap().trees[0].splits().next().unwrap();
    assert_eq!(split.condition, tensorwood_boost::Condition::Below(66_001.0));
}

#[test]
fn lossguide_spends_its_leaves_on_the_greatest_gains() {
    let data = Sample::new(&mut Random::new(1), 2000, 8, &[50]).dataset();
    let gains = |grow_policy, max_leaves| {
        let learner =
            fit(Params { grow_policy, max_leaves, max_depth: 0, ..Params::default() }, &data, 1);
        learner.model().unwrap().trees[0].splits().map(|split| split.gain).collect::<Vec<_>>()
    };
    let (guided, level) = (gains(GrowPolicy::Lossguide, 12), gains(GrowPolicy::Depthwise, 12));
    assert_eq!((guided.len(), level.len()), (11, 11));
    assert!(guided.iter().sum::<f32>() > level.iter().sum());
    assert_eq!(gains(GrowPolicy::Lossguide, 1), []);
}

fn sampled_params() -> Params {
    Params {
        subsample: 0.7,
        colsample_bytree: 0.8,
        colsample_bylevel: 0.9,
        colsample_bynode: 0.7,
        seed: 5,
        ..Params::default()
    }
}

#[test]
fn model_bytes_do_not_depend_on_threads_or_simd() {
    let sample = Sample::new(&mut Random::new(2), 20_000, 60, &[2, 9, 256, 1_000]);
    let mut params = sampled_params();
    params.set("objective", "binary:logistic").unwrap();
    let mean = sample.labels.iter().sum::<f32>() / sample.labels.len() as f32;
    let labels: Vec<f32> = sample.labels.iter().map(|&label| f32::from(label > mean)).collect();
    let models = [(1, "auto"), (2, "avx2"), (7, "scalar"), (7, "auto")].map(|(threads, simd)| {
        let _guards =
            [knobs::patch("threads", threads).unwrap(), knobs::patch("simd", simd).unwrap()];
        let cpu = Cpu::new(0).unwrap();
        assert_eq!(cpu.threads() as i64, threads);
        assert!(simd != "scalar" || cpu.level().name() == "scalar");
        assert!(simd != "avx2" || cpu.level().name() != "avx512");
        let data = Dataset::builder(&sample.table(false))
            .labels(labels.clone())
            .build_binned(256)
            .unwrap();
        fit(params.clone(), &data, 3).to_bytes(Format::Json).unwrap()
    });
    assert!(models.iter().all(|model| *model == models[0]));
}

#[test]
fn rows_without_weight_change_nothing_even_with_sampling() {
    let mut random = Random::new(3);
    let sample = Sample::new(&mut random, 20_000, 6, &[4, 100_000]);
    let sample = Sample { categorical: vec![false; 6], ..sample };
    let weights: Vec<f32> = (0..20_000).map(|_| random.pick(&[0.0, 0.5, 3.0])).collect();
    let kept: Vec<usize> = (0..20_000).filter(|&row| weights[row] > 0.0).collect();
    let mut data = sample.dataset();
    data.set_field(Field::Weight, Some(weights)).unwrap();
    let [all, dropped] =
        [&data, &data.take_rows(&kept).unwrap()].map(|data| fit(sampled_params(), data, 3));
    assert_eq!(all.model(), dropped.model());
}

#[test]
fn sampling_takes_its_share_and_follows_the_seed() {
    let data = Sample::new(&mut Random::new(4), 10_000, 10, &[20]).dataset();
    let params = Params { subsample: 0.3, colsample_bytree: 0.25, ..Params::default() };
    let [first, second] = [0, 1].map(|seed| fit(Params { seed, ..params.clone() }, &data, 4));
    assert_ne!(first.model().unwrap().trees, second.model().unwrap().trees);
    for tree in &first.model().unwrap().trees {
        assert!((2800.0..3200.0).contains(&tree.nodes[0].cover));
        let used: std::collections::BTreeSet<_> =
            tree.splits().map(|split| split.feature).collect();
        assert_eq!(used.len(), 2);
    }
}

#[test]
fn one_huge_gradient_does_not_erase_the_others() {
    let values: Vec<f32> =
        (0..1000).flat_map(|row| [f32::from(row == 0), (row % 10) as f32]).collect();
    let mut labels: Vec<f32> = (0..1000).map(|row| (row % 10) as f32 / 7.0).collect();
    labels[0] = 1e9;
    let table = Table::from_rows(&values, 2).unwrap();
    let data = Dataset::builder(&table).labels(labels.clone()).build().unwrap();
    let params = Params {
        eta: Some(1.0),
        lambda: Some(0.0),
        max_depth: 8,
        base_score: Some(vec![0.0]),
        ..Params::default()
    };
    let predicted = fit(params, &data, 1).predict(&data, &MARGINS).unwrap().values;
    assert!(predicted.iter().zip(labels).all(|(got, want)| (got - want).abs() <= 1e-6));
}

#[test]
fn monotone_constraints_hold_everywhere() {
    let sample = Sample::new(&mut Random::new(5), 3000, 3, &[40]);
    let sample = Sample { categorical: vec![false; 3], ..sample };
    let params = Params { monotone_constraints: vec![1, -1], alpha: 0.1, ..Params::default() };
    let learner = fit(params, &sample.dataset(), 20);
    let mut has_moved = false;
    for (row, (feature, sign)) in sample.rows().take(100).zip([(0, 1.0), (1, -1.0)].repeat(50)) {
        let at =
            |step| (0..3).map(move |f| if f == feature { step as f32 / 4.0 - 2.0 } else { row[f] });
        let line = Table::from_vec((0..50).flat_map(at).collect(), 3).unwrap();
        let predicted = learner.predict_table(&line, &MARGINS).unwrap().values;
        assert!(predicted.is_sorted_by_key(|margin| sign * margin), "{predicted:?}");
        has_moved |= predicted[0] != predicted[49];
    }
    assert!(has_moved);
}

#[test]
fn columns_on_a_path_share_a_group() {
    let data = Sample::new(&mut Random::new(6), 3000, 6, &[40]).dataset();
    let mut params = Params::default();
    params.set("interaction_constraints", "[[0, 1], [1, 2, 3]]").unwrap();
    let mut widest = 0;
    for tree in &fit(params, &data, 30).model().unwrap().trees {
        let mut stack = vec![(0, 0_u32)];
        while let Some((id, path)) = stack.pop() {
            assert!(path.count_ones() <= 1 || path & !0b11 == 0 || path & !0b1110 == 0, "{path:b}");
            widest = widest.max(path.count_ones());
            if let Some(split) = &tree.nodes[id as usize].split {
                stack.extend(split.children.map(|child| (child, path | 1 << split.feature)));
            }
        }
    }
    assert_eq!(widest, 3);
}
