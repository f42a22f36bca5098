//! Prediction by asking every node's question of many rows at once, a byte for each row.
//!
//! A tree's leaves are numbered from the left, and each row starts at leaf 0. Nodes are then taken
//! parents first: a row is at a node just when it stands on the node's first leaf, and goes right
//! by moving to the first leaf of the right child. The cost grows with the size of the trees, but
//! for those that a byte can number it is less than a walk's.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{i8x64, u8x64, u32x16};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;
use tensorwood_table::View;

use super::encode::{Encoder, Lane, ROWS, Test};
use crate::Tree;

/// The most leaves that a byte can number.
const MOST_LEAVES: usize = 256;
/// Trees whose leaves are added in one pass over the rows.
const ADDED_TOGETHER: usize = 4;

/// A split's [`Test`] and its place in the tree. Each byte is stored four
/// times over, since loading a word into every lane costs no arithmetic.
#[derive(Clone, Copy, Debug)]
struct Question {
    lane: u32,
    mask: u32,
    limit: u32,
    first_leaf: u32,
    /// The first leaf of the right child.
    right_leaf: u32,
}

#[derive(Debug)]
struct SweptTree {
    /// Its place in the model.
    index: usize,
    questions: Range<usize>,
    first_leaf: usize,
    needs_masks: bool,
}

/// A model's trees, laid out for sweeping.
#[derive(Debug)]
pub(super) struct Sweeper {
    encoder: Encoder,
    questions: Vec<Question>,
    /// Padded, so that any byte is a valid index from any tree's first leaf.
    leaves: Vec<f32>,
    /// The trees of each output, in order.
    trees: Vec<Vec<SweptTree>>,
    /// About how many cycles a row takes to encode, and then to go through every tree.
    pub encoding_cost: f32,
    pub asking_cost: f32,
}

/// One thread's scratch space.
#[derive(Default)]
pub(super) struct Scratch {
    values: Vec<f32>,
    lanes: Vec<Lane>,
}

impl Sweeper {
    /// None if a tree has too many leaves, or a column too many categories.
    pub fn new(trees: &[Tree], outputs: usize) -> Option<Self> {
        let (mut splits, mut places, mut leaves) = (Vec::new(), Vec::<[u8; 2]>::new(), Vec::new());
        let mut swept: Vec<Vec<SweptTree>> = (0..outputs).map(|_| Vec::new()).collect();
        for (index, tree) in trees.iter().enumerate() {
            let (first_question, first_leaf) = (splits.len(), leaves.len());
            // A right child comes with its parent's place, which it completes.
            let mut stack = vec![(0, None::<usize>)];
            while let Some((id, parent)) = stack.pop() {
                let (node, leaf) =
                    (&tree.nodes[id as usize], u8::try_from(leaves.len() - first_leaf).ok()?);
                if let Some(parent) = parent {
                    places[parent][1] = leaf;
                }
                let Some(split) = &node.split else {
                    leaves.push(node.value);
                    continue;
                };
                stack.extend([(split.children[1], Some(splits.len())), (split.children[0], None)]);
                splits.push(split);
                places.push([leaf, 0]);
            }
            swept[tree.output].push(SweptTree {
                index,
                questions: first_question..splits.len(),
                first_leaf,
                needs_masks: false,
            });
        }
        leaves.extend([0.0; MOST_LEAVES]);

        let (encoder, tests) = Encoder::new(&splits)?;
        for tree in swept.iter_mut().flatten() {
            tree.needs_masks = tests[tree.questions.clone()].iter().any(|test| test.mask != 0xFF);
        }
        let question = |(test, [first_leaf, right_leaf]): (Test, [u8; 2])| {
            let [mask, limit, first_leaf, right_leaf] =
                [test.mask, test.limit, first_leaf, right_leaf]
                    .map(|byte| u32::from_ne_bytes([byte; 4]));
            Question { lane: test.lane, mask, limit, first_leaf, right_leaf }
        };
        let questions: Vec<_> = tests.into_iter().zip(places).map(question).collect();
        let (encoding_cost, asking_cost) =
            (encoder.cost(), questions.len() as f32 / 24.0 + trees.len() as f32);
        Some(Self { encoder, questions, leaves, trees: swept, encoding_cost, asking_cost })
    }

    /// Adds the leaves of the `chosen` trees to the margins of at most [`ROWS`] `rows`.
    pub fn add(
        &self,
        level: Level,
        view: &View,
        rows: Range<usize>,
        chosen: Range<usize>,
        scratch: &mut Scratch,
        margins: &mut [f32],
    ) {
        self.encoder.encode(level, view, rows.clone(), &mut scratch.values, &mut scratch.lanes);
        let outputs = self.trees.len();
        for (output, trees) in self.trees.iter().enumerate() {
            let mut sums = [0.0; ROWS];
            let sums = &mut sums[..rows.len()];
            sums.iter_mut()
                .zip(margins[output..].iter().step_by(outputs))
                .for_each(|(sum, &old)| *sum = old);
            let position = |index| trees.partition_point(|tree| tree.index < index);
            self.add_trees(
                level,
                &trees[position(chosen.start)..position(chosen.end)],
                &scratch.lanes,
                sums,
            );
            margins[output..]
                .iter_mut()
                .step_by(outputs)
                .zip(sums)
                .for_each(|(margin, sum)| *margin = *sum);
        }
    }

    fn add_trees(&self, level: Level, trees: &[SweptTree], lanes: &[Lane], sums: &mut [f32]) {
        let (groups, rest) = trees.as_chunks::<ADDED_TOGETHER>();
        let mut reached = [Lane([0; ROWS]); ADDED_TOGETHER];
        dispatch!(level, simd => {
            for group in groups {
                self.add_group(simd, group, lanes, &mut reached, sums);
            }
            for tree in rest {
                self.add_group(simd, std::array::from_ref(tree), lanes, &mut reached, sums);
            }
        });
    }

    #[inline(always)]
    fn add_group<S: Simd, const N: usize>(
        &self,
        simd: S,
        trees: &[SweptTree; N],
        lanes: &[Lane],
        reached: &mut [Lane; ADDED_TOGETHER],
        sums: &mut [f32],
    ) {
        let mut leaves = [&[0.0; MOST_LEAVES]; N];
        for (k, tree) in trees.iter().enumerate() {
            let questions = &self.questions[tree.questions.clone()];
            if tree.needs_masks {
                sweep::<S, true>(simd, questions, lanes, &mut reached[k]);
            } else {
                sweep::<S, false>(simd, questions, lanes, &mut reached[k]);
            }
            leaves[k] = self.leaves[tree.first_leaf..].first_chunk().expect("leaves are padded");
        }
        for (row, sum) in sums.iter_mut().enumerate().take(ROWS) {
            // In order, so that the sum is rounded as XGBoost rounds it.
            *sum = (0..N).fold(*sum, |sum, k| sum + leaves[k][usize::from(reached[k].0[row])]);
        }
    }
}

/// Finds the leaf that each row reaches in one tree.
#[inline(always)]
fn sweep<S: Simd, const MASKS: bool>(
    simd: S,
    questions: &[Question],
    lanes: &[Lane],
    reached: &mut Lane,
) {
    let mut at = [i8x64::splat(simd, 0); ROWS / 64];
    for question in questions {
        let mask: i8x64<S> = u32x16::splat(simd, question.mask).bitcast();
        let limit: i8x64<S> = u32x16::splat(simd, question.limit).bitcast();
        let first_leaf: i8x64<S> = u32x16::splat(simd, question.first_leaf).bitcast();
        let right_leaf: i8x64<S> = u32x16::splat(simd, question.right_leaf).bitcast();
        for (at, codes) in at.iter_mut().zip(lanes[question.lane as usize].0.as_chunks().0) {
            let codes: i8x64<S> = u8x64::load_array_ref(simd, codes).bitcast();
            let codes = if MASKS { codes & mask } else { codes };
            *at = (at.simd_eq(first_leaf) & codes.simd_gt(limit)).select(right_leaf, *at);
        }
    }
    for (at, reached) in at.iter().zip(reached.0.as_chunks_mut().0) {
        at.bitcast::<u8x64<S>>().store_array(reached);
    }
}
