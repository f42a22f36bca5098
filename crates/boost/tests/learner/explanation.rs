//! SHAP values and interactions against Shapley's definition, and against the margins that they must add up to.

use std::borrow::Cow;
use std::iter::repeat_n;

use tensorwood_base::Cpu;
use tensorwood_base::{ErrorKind, interrupt, knobs};
use tensorwood_boost::{
    Booster, Condition, Dataset, Learner, Model, Node, Output, Params, PredictOptions, Split, Tree,
};
use tensorwood_table::{Schema, Table};

use crate::prediction::{ODD_VALUES, random_tree};
use crate::support::{MARGINS, Random, Sample, fit, goes_left};

const SHAP: PredictOptions = PredictOptions { output: Output::Contributions, ..MARGINS };
const KINDS: [Output; 4] = [
    Output::Contributions,
    Output::ApproximateContributions,
    Output::Interactions,
    Output::ApproximateInteractions,
];

fn asking_for(output: Output) -> PredictOptions<'static> {
    PredictOptions { output, ..MARGINS }
}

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

/// Shapley's index of the `group` of features, a bit set: what knowing them together adds, over
/// every coalition of the others. `worths` has the worth of each coalition.
fn shapley(worths: &[f64], group: usize) -> f64 {
    let others = worths.len().ilog2() - group.count_ones();
    let factorial = |n: u32| f64::from((1..=n).product::<u32>());
    let gain = |known: usize| {
        let size = known.count_ones();
        let signed =
            |part: usize| worths[known | part] * (-1_f64).powi((group ^ part).count_ones() as i32);
        let added: f64 = (0..=group).filter(|part| part & !group == 0).map(signed).sum();
        added * factorial(size) * factorial(others - size) / factorial(others + 1)
    };
    (0..worths.len()).filter(|known| known & group == 0).map(gain).sum()
}

/// The change in the expected leaf that the splits on `feature` make along the row's path.
fn saabas(tree: &Tree, row: &[f32], feature: usize) -> f64 {
    let (mut node, mut total) = (0, 0.0);
    while let Some(split) = &tree.nodes[node as usize].split {
        let next = split.children[usize::from(!goes_left(split, row))];
        if split.feature as usize == feature {
            total += expected(tree, next, row, 0) - expected(tree, node, row, 0);
        }
        node = next;
    }
    total
}

/// One output's explanation of one row, from the definitions.
fn by_definition(kind: Output, trees: &[Tree], start: f32, row: &[f32]) -> Vec<f64> {
    let worth = |known| trees.iter().map(|tree| expected(tree, 0, row, known)).sum();
    let worths: Vec<f64> = (0..1 << row.len()).map(worth).collect();
    let value = |i: usize| match kind {
        _ if i == row.len() => f64::from(start) + worths[0],
        Output::Contributions | Output::Interactions => shapley(&worths, 1 << i),
        _ => trees.iter().map(|tree| saabas(tree, row, i)).sum(),
    };
    let shared = |i: usize, j: usize| match kind {
        Output::Interactions if i != j && i.max(j) < row.len() => {
            shapley(&worths, 1 << i | 1 << j) / 2.0
        }
        _ => 0.0,
    };
    let line = |i: usize| {
        let mut line: Vec<_> = (0..=row.len()).map(|j| shared(i, j)).collect();
        line[i] = value(i) - line.iter().sum::<f64>();
        line
    };
    match kind {
        Output::Contributions | Output::ApproximateContributions => {
            (0..=row.len()).map(value).collect()
        }
        _ => (0..=row.len()).flat_map(line).collect(),
    }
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
        if outputs > 1 && random.below(3) == 0 {
            tree.output = 0;
            tree.vectors = (0..tree.nodes.len() * outputs).map(|_| random.unit() - 0.5).collect();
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
fn every_kind_follows_its_definition() {
    for seed in 0..240 {
        let (mut random, kind) = (Random::new(seed), KINDS[seed as usize % 4]);
        let (rows, columns) = (random.pick(&[0, 1, 7, 37]), random.pick(&[1, 2, 4, 7]));
        let (sample, learner) = random_case(&mut random, rows, columns);
        let Model { trees, outputs, .. } = learner.model().unwrap();
        let end = learner.rounds() - random.below(2).min(learner.rounds());
        let start = random.below(2).min(end);
        let starts: Vec<f32> = (0..rows * outputs).map(|_| random.unit()).collect();
        let base_margin = (random.below(2) == 0).then_some(&starts[..]);
        let options = PredictOptions { rounds: Some(start..end), base_margin, ..asking_for(kind) };

        let mut want = Vec::new();
        for (at, row) in sample.rows().flat_map(|row| repeat_n(row, *outputs)).enumerate() {
            let trees = trees[start * outputs..end * outputs].iter().flat_map(Tree::scalars);
            let trees: Vec<_> =
                trees.filter(|tree| tree.output == at % outputs).map(Cow::into_owned).collect();
            let start = base_margin.map_or(0.25, |starts| starts[at]);
            want.extend(by_definition(kind, &trees, start, row));
        }
        let got = learner.predict_table(&sample.table(random.below(2) == 0), &options).unwrap();
        assert_eq!((rows * got.columns, got.values.len()), (want.len(), want.len()));
        for (&got, want) in got.values.iter().zip(want) {
            assert!((f64::from(got) - want).abs() < 1e-6, "seed {seed}: {got} is not {want}");
        }
    }
}

#[test]
fn bits_are_the_same_for_any_level_threads_layout_and_order_of_trees() {
    for seed in 0..24 {
        let kind = KINDS[seed as usize % 3];
        let (sample, learner) = random_case(&mut Random::new(seed), 70, 20);
        let bits = |learner: &Learner, table: &Table| -> Vec<u32> {
            bytemuck::cast_vec(learner.predict_table(table, &asking_for(kind)).unwrap().values)
        };
        let want = bits(&learner, &sample.table(false));
        for (simd, threads, is_sparse) in
            [("auto", 1, true), ("avx2", 3, false), ("scalar", 16, true)]
        {
            let _guards =
                [knobs::patch("simd", simd).unwrap(), knobs::patch("threads", threads).unwrap()];
            assert_eq!(bits(&learner, &sample.table(is_sparse)), want, "seed {seed}, {simd}");
            for row in [0, 33, 69] {
                let alone = sample.table(is_sparse).take_rows(Cpu::new(1).unwrap(), &[row]);
                let alone = bits(&learner, &alone.unwrap());
                assert_eq!(alone, want[row * alone.len()..][..alone.len()], "seed {seed}, {simd}");
            }
        }

        if kind == Output::Contributions {
            let mut model = learner.model().unwrap().clone();
            model.trees.reverse();
            let reversed = bits(&Learner::from_model(model).unwrap(), &sample.table(false));
            assert!(reversed.chunks(21).zip(want.chunks(21)).all(|(a, b)| a[..20] == b[..20]));
        }
    }
}

#[test]
fn a_linear_model_credits_each_value_times_its_weight() {
    let params = Params { booster: Booster::Linear, ..Params::default() };
    let linear = Some(vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let model = Model { linear, ..Model::new(Schema::numbers(2), params, vec![0.25; 2]) };
    let learner = Learner::from_model(model).unwrap();
    let (values, categorical) = (vec![10.0, f32::NAN, -1.0, 0.5], vec![false; 2]);
    let sample = Sample { values, categorical, labels: vec![0.0; 2] };
    let want = [10.0, 0.0, 5.25, 20.0, 0.0, 6.25, -1.0, 1.5, 5.25, -2.0, 2.0, 6.25];
    let square = |values: &[f32]| [values[0], 0.0, 0.0, 0.0, values[1], 0.0, 0.0, 0.0, values[2]];
    for table in [sample.table(false), sample.table(true)] {
        let got =
            KINDS.map(|kind| learner.predict_table(&table, &asking_for(kind)).unwrap().values);
        let squares: Vec<_> = want.chunks(3).flat_map(square).collect();
        assert_eq!(got, [&want[..], &want[..], &squares, &squares]);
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
        let margins = learner.predict(&data, &MARGINS).unwrap().values;
        let [shap, rough, pairs, rough_pairs] = KINDS.map(|kind| {
            let got = learner.predict(&data, &asking_for(kind)).unwrap();
            assert_sums(&got.values, &margins, 1e-5);
            assert_eq!(learner.predict(&binned, &asking_for(kind)).unwrap(), got);
            got.values
        });
        assert_sums(&pairs, &shap, 1e-6);
        assert_sums(&rough_pairs, &rough, 1e-6);
    };
    let mut learner = fit(Params { max_depth: 12, ..Params::default() }, &data, 3);
    check(&learner);
    learner.update(&data).unwrap();
    check(&learner);
    learner.truncate(2).unwrap();
    check(&learner);
}

#[test]
fn very_long_paths_are_explained() {
    for (depth, columns) in [(30_000, 3), (120, 120)] {
        let learner =
            learner_of(columns, 1, vec![chain(depth, columns as u32, |k| (k as f32).sin())]);
        let values = (0..4 * columns).map(|at| if at % (columns + 2) == 1 { -1.0 } else { 1.0 });
        let table =
            Table::from_vec(values.chain(vec![1.0; columns]).collect::<Vec<f32>>(), columns)
                .unwrap();
        let margins = learner.predict_table(&table, &MARGINS).unwrap().values;
        for kind in KINDS {
            let got = learner.predict_table(&table, &asking_for(kind)).unwrap();
            assert_sums(&got.values, &margins, 1e-4);
        }
    }
}

#[test]
fn a_tree_of_any_depth_is_dumped() {
    let learner = learner_of(3, 1, vec![chain(30_000, 3, |k| k as f32)]);
    let model = learner.model().unwrap();
    let graph = &model.dump(&"dot".parse().unwrap(), None, false).unwrap()[0];
    assert_eq!(graph.matches("leaf=").count(), 30_001);
    assert_eq!(model.node_table(None).unwrap().node, Vec::from_iter(0..=60_000));
}

#[test]
fn scores_can_be_of_chosen_trees() {
    let learner = learner_of(3, 1, vec![chain(3, 2, |_| 0.0), chain(3, 3, |_| 0.0)]);
    let scores = |trees| learner.model().unwrap().feature_scores(None, None, trees);
    assert_eq!(scores(None).unwrap().1, [3.0, 2.0, 1.0]);
    assert_eq!(
        scores(Some(&[0])).unwrap(),
        (vec!["f0".into(), "f1".into()], vec![2.0, 1.0], vec![2])
    );
    assert!(scores(Some(&[2])).unwrap_err().to_string().contains("no tree 2"));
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
        let learner = learner_of(1, 1, vec![tree]);
        for kind in KINDS {
            let error = learner.predict_table(&table, &asking_for(kind)).unwrap_err();
            assert!(error.to_string().contains("tree 0: node 3 has the cover"), "{error}");
        }
    }

    let shape = [1 << 20, 1 << 27];
    let vast = Table::from_coo(shape, vec![0_u32], vec![0_u32], vec![1.0_f32]).unwrap();
    for kind in KINDS {
        let learner = learner_of(shape[1], 1, Vec::new());
        let error = learner.predict_table(&vast, &asking_for(kind)).unwrap_err();
        assert!(error.to_string().contains("fewer rows"), "{error}");
    }
}

#[test]
fn a_long_call_can_be_interrupted() {
    let learner = learner_of(1, 1, vec![chain(1000, 1, |k| k as f32)]);
    let table = Table::from_vec(vec![1.0_f32; 1 << 20], 1).unwrap();
    for kind in KINDS {
        let stopped =
            interrupt::watch(|| true, || learner.predict_table(&table, &asking_for(kind)));
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Interrupted);
    }
}
