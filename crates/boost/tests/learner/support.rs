//! Random tables, and the plainest possible way through a tree.

use std::ops::ControlFlow;

use tensorwood_boost::{
    Condition, Dataset, Learner, Output, Params, PredictOptions, Split, Training, Tree,
};
use tensorwood_table::Table;

/// A seeded xorshift generator.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15) | 1)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 >> 20) as usize % bound
    }

    pub fn unit(&mut self) -> f32 {
        self.below(1 << 24) as f32 / (1 << 24) as f32
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Row-major values, with NaN for missing ones, and a label that depends on every column.
pub struct Sample {
    pub values: Vec<f32>,
    pub categorical: Vec<bool>,
    pub labels: Vec<f32>,
}

impl Sample {
    /// Each column draws its number of distinct values from `levels`. Most of a column's rows may
    /// be missing or share one value, so every way of storing bins is reached.
    pub fn new(random: &mut Random, rows: usize, columns: usize, levels: &[usize]) -> Self {
        let (mut values, mut labels) = (vec![0.0; rows * columns], vec![0.0; rows]);
        let categorical: Vec<bool> = (0..columns).map(|_| random.below(5) == 0).collect();
        for column in 0..columns {
            let levels = random.pick(levels);
            let missing = random.pick(&[0.0, 0.0, 0.2, 0.9, 0.97]);
            let common = random.pick(&[0.0, 0.0, 0.6, 0.95]);
            let (missing_effect, wave) = (random.unit(), random.unit() * 9.0 / levels as f32);
            for row in 0..rows {
                let level =
                    if random.unit() < common { levels / 2 } else { random.below(levels) } as f32;
                let is_missing = random.unit() < missing;
                let value = if categorical[column] { level } else { level / 4.0 - 1.0 };
                values[row * columns + column] = if is_missing { f32::NAN } else { value };
                labels[row] += if is_missing { missing_effect } else { (level * wave).sin() };
            }
        }
        labels.iter_mut().for_each(|label| *label += random.unit());
        Self { values, categorical, labels }
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.categorical.len())
    }

    /// A sparse table leaves out the missing values.
    pub fn table(&self, is_sparse: bool) -> Table<'static> {
        let columns = self.categorical.len();
        let table = if is_sparse {
            let present = || (0..self.values.len()).filter(|&at| !self.values[at].is_nan());
            Table::from_coo(
                [self.labels.len(), columns],
                present().map(|at| (at / columns) as u32).collect::<Vec<_>>(),
                present().map(|at| (at % columns) as u32).collect::<Vec<_>>(),
                present().map(|at| self.values[at]).collect::<Vec<_>>(),
            )
        } else {
            Table::from_vec(self.values.clone(), columns)
        };
        table.unwrap().with_categorical(self.categorical.clone()).unwrap()
    }

    pub fn dataset(&self) -> Dataset {
        Dataset::builder(&self.table(false)).labels(self.labels.clone()).build().unwrap()
    }
}

pub fn goes_left(split: &Split, row: &[f32]) -> bool {
    let value = row[split.feature as usize];
    match &split.condition {
        _ if value.is_nan() => split.default_left,
        Condition::Below(threshold) => value < *threshold,
        Condition::Among(codes) => value < 0.0 || !codes.contains(&(value as u32)),
    }
}

pub fn leaf_value(tree: &Tree, row: &[f32]) -> f32 {
    let mut node = &tree.nodes[0];
    while let Some(split) = &node.split {
        node = &tree.nodes[split.children[usize::from(!goes_left(split, row))] as usize];
    }
    node.value
}

/// The margins of a model whose base score is already a margin.
pub fn plain_margins<'a>(
    base_score: &[f32],
    trees: &[Tree],
    rows: impl Iterator<Item = &'a [f32]>,
) -> Vec<f32> {
    let margins = |row| {
        let mut margins = base_score.to_vec();
        trees.iter().for_each(|tree| margins[tree.output] += leaf_value(tree, row));
        margins
    };
    rows.flat_map(margins).collect()
}

pub fn fit(params: Params, data: &Dataset, rounds: usize) -> Learner {
    let mut learner = Learner::new(params).unwrap();
    let training = Training { rounds, ..Training::default() };
    learner.train(data, &training, |_, _| ControlFlow::Continue(())).unwrap();
    learner
}

pub const MARGINS: PredictOptions = PredictOptions {
    output: Output::Margin,
    training: false,
    rounds: None,
    base_margin: None,
    missing: None,
    ignore_names: false,
};
