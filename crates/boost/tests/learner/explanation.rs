//! SHAP values against Shapley's definition, and against the margins that they must add up to.

use tensorwood_base::{ErrorKind, interrupt, knobs};
use tensorwood_boost::{
    Condition, Dataset, Learner, Model, Node, Output, Params, PredictOptions, Split, Tree,
};
use tensorwood_table::{Schema, Table};

use crate::prediction::{ODD_VALUES, random_tree};
use crate::support::{MARGINS, Random, Sample, fit, goes_left};

const SHAP: PredictOptions = PredictOptions { output: Output::Contributions, ..MARGINS };

/// The expected leaf below `node` if only the features in the bit set `known` are known.
fn expected(tree: &Tree, node: u32, row: &[f32], known: usize) -> f64 {
    let node = &tree.nodes[node as usize];
    let Some(split) = &node.split else { return node.value.into() };
    let below = |side: usize| expected(tree, split.children[side], row, known);
    if known >> split.feature & 1 == 1 {
        return below(usize::from(!goes_left(split, row)));
    }
    let [left, right] = split.children.map(|child| f64::from(tree.nodes[child as usize].cover));
    let share = if left + right > 0.0 { left / (left + right) } else { 0.5 };
    share * below(0) + (1.0 - share) * below(1)
}

/// Each feature's Shapley value from every coalition, and then the worth of the empty one.
fn shapley(trees: &[&Tree], start: f32, row: &[f32]) -> Vec<f64> {
    let features = row.len();
    let worth = |known| trees.iter().map(|tree| expected(tree, 0, row, known)).sum();
    let worths: Vec<f64> = (0..1 << features).map(worth).collect();
    let factorial = |n: usize| (1..=n).product::<usize>() as f64;
    let value = |feature: usize| {
        let gain = |known: usize| {
            let size = known.count_ones() as usize;
            let chance = factorial(size) * factorial(features - 1 - size) / factorial(features);
            chance * (worths[known | 1 << feature] - worths[known])
        };
        (0..worths.len()).filter(|known| known >> feature & 1 == 0).map(gain).sum()
    };
    (0..features).map(value).chain([f64::from(start) + worths[0]]).collect()
}

/// A learner with a round for each `outputs` of `trees`.
fn learner_of(columns: usize, outputs: usize, trees: Vec<Tree>) -> Learner {
    let mut model = Model::new(Schema::numbers(columns), Params::default(), vec![0.25; outputs]);
    model.round_ends = (outputs..=trees.len()).step_by(outputs).collect();
    model.trees = trees;
    Learner::from_model(model).unwrap()
}

fn random_case(random: &mut Random, rows: usize, columns: usize) -> (Sample, Learner) {
    let mut sample = Sample::new(random, rows, columns, &[2, 60, 1200]);
    for _ in 0..sample.values.len() / 10 {
        sample.values[random.below(rows * columns)] = random.pick(&ODD_VALUES);
    }
    let (outputs, rounds) = (random.pick(&[1, 1, 3]), random.pick(&[0, 1, 3, 3]));
    let trees = (0..rounds * outputs).map(|index| {
        let leaves = random.pick(&[1, 2, 6, 40]);
        let mut tree = random_tree(random, &sample, index % outputs, leaves);
        for id in (0..tree.nodes.len()).rev() {
            tree.nodes[id].cover = match &tree.nodes[id].split {
                Some(split) => split.children.iter().map(|&c| tree.nodes[c as usize].cover).sum(),
                None => random.pick(&[0.0, 1e-3, 1.0, 1.0, 1.0, 1e3]) * random.unit(),
            };
        }
        tree
    });
    let learner = learner_of(columns, outputs, trees.collect());
    (sample, learner)
}

/// A path on which split `k` reads column `k % columns`, and sends values below 0 to a leaf.
fn chain(depth: u32, columns: u32, leaf: impl Fn(u32) -> f32) -> Tree {
    let leaf = |k| Node { split: None, value: leaf(k), cover: 1.0 };
    let branch = |k: u32| {
        let (condition, children) = (Condition::Below(0.0), [2 * k + 1, 2 * k + 2]);
        let split =
            Split { feature: k % columns, condition, default_left: false, children, gain: 0.0 };
        Node { split: Some(split), value: 0.0, cover: (depth - k + 1) as f32 }
    };
    let nodes = (0..depth).flat_map(|k| [branch(k), leaf(k)]).chain([leaf(depth)]);
    Tree::new(0, nodes.collect())
}

#[track_caller]
fn assert_sums(values: &[f32], margins: &[f32], tolerance: f64) {
    for (values, &margin) in values.chunks(values.len() / margins.len()).zip(margins) {
        let sum: f64 = values.iter().copied().map(f64::from).sum();
        assert!((sum - f64::from(margin)).abs() < tolerance, "{sum} is not {margin}");
    }
}

#[test]
fn values_are_shapleys() {
    for seed in 0..150 {
        let mut random = Random::new(seed);
        let (rows, columns) = (random.pick(&[0, 1, 7, 37]), random.pick(&[1, 2, 4, 7]));
        let (sample, learner) = random_case(&mut random, rows, columns);
        let Model { trees, outputs, .. } = learner.model().unwrap();
        let end = learner.rounds() - random.below(2).min(learner.rounds());
        let start = random.below(2).min(end);
        let starts: Vec<f32> = (0..rows * outputs).map(|_| random.unit()).collect();
        let base_margin = (random.below(2) == 0).then_some(&starts[..]);
        let options = PredictOptions { rounds: Some(start..end), base_margin, ..SHAP };

        let mut want = Vec::new();
        for (row, output) in sample.rows().flat_map(|row| (0..*outputs).map(move |o| (row, o))) {
            let trees = trees[start * outputs..end * outputs].iter();
            let trees: Vec<_> = trees.filter(|tree| tree.output == output).collect();
            let start = base_margin.map_or(0.25, |starts| starts[want.len() / (columns + 1)]);
            want.extend(shapley(&trees, start, row));
        }
        let got = learner.predict_table(&sample.table(random.below(2) == 0), &options).unwrap();
        assert_eq!((got.columns, got.values.len()), (outputs * (columns + 1), want.len()));
        for (&got, want) in got.values.iter().zip(want) {
            assert!((f64::from(got) - want).abs() < 5e-7, "seed {seed}: {got} is not {want}");
        }
    }
}

#[test]
fn bits_are_the_same_for_any_level_threads_layout_and_order_of_trees() {
    for seed in 0..12 {
        let (sample, learner) = random_case(&mut Random::new(seed), 150, 20);
        let bits = |learner: &Learner, table: &Table| -> Vec<u32> {
            bytemuck::cast_vec(learner.predict_table(table, &SHAP).unwrap().values)
        };
        let want = bits(&learner, &sample.table(false));
        for (simd, threads, is_sparse) in
            [("auto", 1, true), ("avx2", 3, false), ("scalar", 16, true)]
        {
            let _guards =
                [knobs::patch("simd", simd).unwrap(), knobs::patch("threads", threads).unwrap()];
            assert_eq!(bits(&learner, &sample.table(is_sparse)), want, "seed {seed}, {simd}");
        }
        let last = bits(&learner, &sample.table(false).take_rows(&[149]));
        assert!(want.ends_with(&last), "seed {seed}");

        let mut model = learner.model().unwrap().clone();
        model.trees.reverse();
        let reversed = bits(&Learner::from_model(model).unwrap(), &sample.table(false));
        assert!(reversed.chunks(21).zip(want.chunks(21)).all(|(a, b)| a[..20] == b[..20]));
    }
}

#[test]
fn values_add_up_to_the_margins_as_a_model_grows_and_shrinks() {
    let sample = Sample::new(&mut Random::new(3), 400, 12, &[40]);
    let table = sample.table(false);
    let builder = || {
        Dataset::builder(&table)
            .labels(sample.labels.clone())
            .base_margin(sample.labels.iter().map(|y| y / 2.0).collect())
    };
    let (data, binned) = (builder().build().unwrap(), builder().build_binned(256).unwrap());
    let check = |learner: &Learner| {
        let shap = learner.predict(&data, &SHAP).unwrap();
        assert_sums(&shap.values, &learner.predict(&data, &MARGINS).unwrap().values, 1e-5);
        assert_eq!(learner.predict(&binned, &SHAP).unwrap(), shap);
    };
    let mut learner = fit(Params { max_depth: 12, ..Params::default() }, &data, 3);
    check(&learner);
    learner.update(&data).unwrap();
    check(&learner);
    learner.truncate(2);
    check(&learner);
}

#[test]
fn very_long_paths_are_explained() {
    for (depth, columns) in [(30_000, 3), (300, 300)] {
        let learner =
            learner_of(columns, 1, vec![chain(depth, columns as u32, |k| (k as f32).sin())]);
        let values = (0..4 * columns).map(|at| if at % (columns + 2) == 1 { -1.0 } else { 1.0 });
        let table =
            Table::from_vec(values.chain(vec![1.0; columns]).collect::<Vec<f32>>(), columns)
                .unwrap();
        let shap = learner.predict_table(&table, &SHAP).unwrap();
        assert_sums(&shap.values, &learner.predict_table(&table, &MARGINS).unwrap().values, 1e-4);
    }
}

#[test]
fn each_output_keeps_its_precision_at_any_scale() {
    let scales = [1.0, 2_f32.powi(127), 2_f32.powi(-100)];
    let tree = |output: usize| Tree {
        output,
        ..chain(3, 2, |k| [1.0, -1.0][k as usize % 2] * scales[output])
    };
    let learner = learner_of(2, 3, (0..3).map(tree).collect());
    let table = Table::from_rows(&[1.0, -1.0], 2).unwrap();
    let values = learner.predict_table(&table, &SHAP).unwrap().values;
    assert!(values[0] != 0.0 && values[1] != 0.0);
    for (scaled, scale) in values.chunks(3).zip(scales) {
        assert_eq!(scaled[..2], [values[0] * scale, values[1] * scale]);
    }
}

#[test]
fn what_cannot_be_explained_is_refused() {
    let table = Table::from_rows(&[1.0], 1).unwrap();
    for cover in [-1.0, f32::NAN, f32::INFINITY] {
        let mut tree = chain(2, 1, |k| k as f32);
        tree.nodes[3].cover = cover;
        let error = learner_of(1, 1, vec![tree]).predict_table(&table, &SHAP).unwrap_err();
        assert!(error.to_string().contains("tree 0: node 3 has the cover"), "{error}");
    }

    let shape = [1 << 20, 1 << 27];
    let vast = Table::from_coo(shape, vec![0_u32], vec![0_u32], vec![1.0_f32]).unwrap();
    let error = learner_of(shape[1], 1, Vec::new()).predict_table(&vast, &SHAP).unwrap_err();
    assert!(error.to_string().contains("explain fewer rows"), "{error}");
}

#[test]
fn a_long_call_can_be_interrupted() {
    let learner = learner_of(1, 1, vec![chain(1000, 1, |k| k as f32)]);
    let table = Table::from_vec(vec![1.0_f32; 1 << 20], 1).unwrap();
    let stopped = interrupt::watch(|| true, || learner.predict_table(&table, &SHAP));
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
}
