//! Every method of prediction against a plain walk, on random models.

use tensorwood_base::{Cpu, knobs};
use tensorwood_boost::{Condition, Learner, Model, Node, Params, PredictOptions, Split, Tree};
use tensorwood_table::Schema;

use crate::support::{MARGINS, Random, Sample, plain_margins};

pub const ODD_VALUES: [f32; 9] =
    [f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, -0.5, 2.5, 1e30, 1e-45, 300_000.0];

pub fn random_tree(random: &mut Random, sample: &Sample, output: usize, leaves: usize) -> Tree {
    let mut nodes = vec![Node::default()];
    let mut open = vec![0];
    while open.len() < leaves {
        // Often the newest leaf, which makes some paths very long.
        let at = if random.below(3) == 0 { open.len() - 1 } else { random.below(open.len()) };
        let feature = random.below(sample.categorical.len());
        let condition = if sample.categorical[feature] && random.below(9) > 0 {
            let far = (random.below(20) == 0).then_some(300_000);
            Condition::Among(
                (0..random.pick(&[0, 5, 70])).filter(|_| random.below(2) == 0).chain(far).collect(),
            )
        } else if random.below(10) == 0 {
            Condition::Below(random.pick(&ODD_VALUES))
        } else {
            Condition::Below(random.below(1200) as f32 / 4.0 - 1.0)
        };
        let children = [nodes.len() as u32 + 1, nodes.len() as u32];
        let split = Split {
            feature: feature as u32,
            condition,
            default_left: random.below(2) == 0,
            children,
            gain: 0.0,
        };
        nodes[open.swap_remove(at) as usize].split = Some(split);
        nodes.extend([Node::default(), Node::default()]);
        open.extend(children);
    }
    nodes.iter_mut().for_each(|node| node.value = random.unit() - 0.5);
    Tree::new(output, nodes)
}

fn check_random_model(seed: u64) {
    let mut random = Random::new(seed);
    let (rows, columns) =
        (random.pick(&[0, 1, 7, 33, 128, 129, 700]), random.pick(&[1, 3, 20, 110]));
    let mut sample = Sample::new(&mut random, rows, columns, &[2, 60, 1200]);
    for _ in 0..sample.values.len() / 10 {
        sample.values[random.below(rows * columns)] = random.pick(&ODD_VALUES);
    }
    let (outputs, rounds) = (random.pick(&[1, 1, 3]), random.pick(&[0, 1, 9, 30]));
    let most_leaves = random.pick(&[1, 8, 64, 256, 400]);
    let base_score: Vec<f32> = (0..outputs).map(|_| random.unit()).collect();
    let mut model = Model::new(Schema::numbers(columns), Params::default(), base_score.clone());
    for round in 1..=rounds {
        for output in 0..outputs {
            let leaves = if round == 1 { most_leaves } else { 1 + random.below(most_leaves) };
            model.trees.push(random_tree(&mut random, &sample, output, leaves));
        }
        model.round_ends.push(model.trees.len());
    }
    let learner = Learner::from_model(model.clone()).unwrap();
    let end = random.below(rounds + 1);
    for range in [0..rounds, random.below(end + 1)..end] {
        let trees = &model.trees[range.start * outputs..range.end * outputs];
        let want = plain_margins(&base_score, trees, sample.rows());
        let options = PredictOptions { rounds: Some(range), ..MARGINS };
        for is_sparse in [false, true] {
            let got = learner.predict_table(&sample.table(is_sparse), &options).unwrap();
            assert_eq!((got.columns, &got.values), (outputs, &want), "seed {seed}");
        }
        // A model is laid out in better ways as it sees more rows.
        let (learner, table) = (learner.clone(), sample.table(false));
        for _ in 0..(2000 / rows.max(1)).min(40) {
            assert_eq!(
                learner.predict_table(&table, &options).unwrap().values,
                want,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn every_method_matches_a_plain_walk_at_every_level() {
    for (simd, threads) in [("auto", 1), ("avx2", 3), ("scalar", 2)] {
        let _guards =
            [knobs::patch("simd", simd).unwrap(), knobs::patch("threads", threads).unwrap()];
        assert!(simd != "scalar" || Cpu::new(0).unwrap().level().name() == "scalar");
        (0..70).for_each(|seed| check_random_model(seed + 1000 * threads as u64));
    }
}

#[test]
fn threads_share_a_learner() {
    let sample = Sample::new(&mut Random::new(1), 3000, 12, &[40]);
    let learner = crate::support::fit(Params::default(), &sample.dataset(), 10);
    let model = learner.model().unwrap();
    let want = plain_margins(&model.base_score, &model.trees, sample.rows());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                assert_eq!(
                    learner.predict_table(&sample.table(false), &MARGINS).unwrap().values,
                    want
                )
            });
        }
    });
}
