//! Prediction by asking every node's question of many rows at once, a byte for each row.
//!
//! A tree's leaves are numbered from the left, and each row starts at leaf 0. Nodes are then taken
//! parents first: a row is at a node just when it stands on the node's first leaf, and goes right
//! by moving to the first leaf of the right child.
//!
//! That costs in proportion to the nodes, so a large tree is swept only down to some level. From
//! there, each row hops down its own path, all rows a level at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{i8x64, u8x64, u32x16};
use tensorwood_base::dispatch;
use tensorwood_base::simd::Level;
use tensorwood_table::{View, transpose_singles};

use super::encode::{Encoder, Lane, ROWS, Test};
use super::hop::Hops;
use crate::{Split, Tree};

/// The most leaves that a byte can number.
const MOST_LEAVES: usize = 256;
/// About how many cycles a row takes for one question, and for one hop.
const QUESTION_COST: f32 = 1.0 / 22.0;
const HOP_COST: f32 = 3.0;
/// Trees whose leaves are added in one pass over the rows.
const ADDED_TOGETHER: usize = 4;
/// Outputs whose margins are turned from rows into runs, and back, at once.
const TURNED: usize = 32;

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
    needs_masks: bool,
    /// Where its values start: one for each end of the sweep, and then for each later hop.
    first_leaf: usize,
    /// None if the ends are all leaves.
    hops: Option<Box<Hops>>,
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
    /// None if there are too many categories or lanes.
    pub fn new(trees: &[Tree], outputs: usize) -> Option<Self> {
        let mut outline = Outline::default();
        let outlined =
            Vec::from_iter(trees.iter().enumerate().map(|(index, tree)| outline.add(index, tree)));
        let Outline { splits, questions, hops, mut leaves } = outline;
        leaves.extend([0.0; MOST_LEAVES]);

        let (encoder, tests) = Encoder::new(&splits)?;
        let question = |(split, [first_leaf, right_leaf]): (usize, [u8; 2])| {
            let Test { lane, mask, limit } = tests[split];
            let [mask, limit, first_leaf, right_leaf] =
                [mask, limit, first_leaf, right_leaf].map(|byte| u32::from_ne_bytes([byte; 4]));
            Question { lane, mask, limit, first_leaf, right_leaf }
        };
        let questions: Vec<_> = questions.into_iter().map(question).collect();
        let hop = |&(split, left): &(Option<usize>, u32)| {
            (split.map_or(Test::default(), |split| tests[split]), left)
        };
        let mut asking_cost = questions.len() as f32 * QUESTION_COST;
        let mut swept: Vec<Vec<SweptTree>> = (0..outputs).map(|_| Vec::new()).collect();
        for (mut tree, own_hops, levels) in outlined {
            tree.needs_masks =
                questions[tree.questions.clone()].iter().any(|question| question.mask != u32::MAX);
            if levels > 0 {
                tree.hops = Some(Hops::new(hops[own_hops].iter().map(hop), levels)?.into());
            }
            asking_cost += 1.0 + levels as f32 * HOP_COST;
            swept[trees[tree.index].output].push(tree);
        }
        Some(Self {
            encoding_cost: encoder.cost,
            encoder,
            questions,
            leaves,
            trees: swept,
            asking_cost,
        })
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
        let add = |trees: &[SweptTree], sums: &mut [f32; ROWS]| {
            let position = |index| trees.partition_point(|tree| tree.index < index);
            let chosen = &trees[position(chosen.start)..position(chosen.end)];
            self.add_trees(level, chosen, &scratch.lanes, sums);
        };
        if let [trees] = &self.trees[..] {
            let mut sums = [0.0; ROWS];
            sums[..margins.len()].copy_from_slice(margins);
            add(trees, &mut sums);
            return margins.copy_from_slice(&sums[..margins.len()]);
        }
        let (rows, outputs, mut sums) = (rows.len(), self.trees.len(), [[0.0; ROWS]; TURNED]);
        for (group, first) in self.trees.chunks(TURNED).zip((0..).step_by(TURNED)) {
            let (margins, count) = (&mut margins[first..], group.len());
            transpose_singles(
                level,
                (margins, outputs),
                [rows, count],
                (sums.as_flattened_mut(), ROWS),
            );
            group.iter().zip(&mut sums).for_each(|(trees, sums)| add(trees, sums));
            transpose_singles(
                level,
                (sums.as_flattened(), ROWS),
                [count, rows],
                (margins, outputs),
            );
        }
    }

    fn add_trees(&self, level: Level, trees: &[SweptTree], lanes: &[Lane], sums: &mut [f32; ROWS]) {
        let mut reached = [Lane([0; ROWS]); ADDED_TOGETHER];
        let (groups, rest) = trees.as_chunks::<ADDED_TOGETHER>();
        dispatch!(level, simd => {
            for group in groups {
                self.add_group(simd, group, lanes, &mut reached, sums);
            }
            let (pairs, last) = rest.as_chunks::<2>();
            for pair in pairs {
                self.add_group(simd, pair, lanes, &mut reached, sums);
            }
            for tree in last {
                self.add_group(simd, std::array::from_ref(tree), lanes, &mut reached, sums);
            }
        });
    }

    #[inline(always)]
    fn sweep<S: Simd, const N: usize>(
        &self,
        simd: S,
        trees: &[SweptTree; N],
        lanes: &[Lane],
        reached: &mut [Lane],
    ) {
        let mut questions = [&self.questions[..0]; N];
        for (questions, tree) in questions.iter_mut().zip(trees) {
            *questions = &self.questions[tree.questions.clone()];
        }
        if trees.iter().any(|tree| tree.needs_masks) {
            sweep::<S, true, N>(simd, questions, lanes, reached);
        } else {
            sweep::<S, false, N>(simd, questions, lanes, reached);
        }
    }

    /// Adds the trees' leaves in order, so that sums are rounded as XGBoost rounds them.
    #[inline(always)]
    fn add_group<S: Simd, const N: usize>(
        &self,
        simd: S,
        trees: &[SweptTree; N],
        lanes: &[Lane],
        reached: &mut [Lane; ADDED_TOGETHER],
        sums: &mut [f32; ROWS],
    ) {
        // Each question waits for the last. A tree's two widest vectors cannot hide that wait.
        let is_widest = <S::f32s>::LEN == 16;
        if is_widest {
            self.sweep(simd, trees, lanes, reached);
        }
        let mut leaves = [&[0.0; MOST_LEAVES]; N];
        for (k, tree) in trees.iter().enumerate() {
            if !is_widest {
                self.sweep(simd, std::array::from_ref(tree), lanes, &mut reached[k..]);
            }
            leaves[k] = self.leaves[tree.first_leaf..].first_chunk().expect("leaves are padded");
        }
        if !is_widest && trees.iter().all(|tree| tree.hops.is_none()) {
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = (0..N).fold(*sum, |sum, k| sum + leaves[k][usize::from(reached[k].0[row])]);
            }
            return;
        }
        for ((tree, leaves), reached) in trees.iter().zip(leaves).zip(reached) {
            if let Some(hops) = &tree.hops {
                hops.add(&self.leaves[tree.first_leaf..], lanes, reached, sums);
                continue;
            }
            #[cfg(target_arch = "x86_64")]
            if let Some(avx512) = simd.level().as_avx512() {
                crate::lookup::add(avx512, leaves, tree.questions.len() + 1, &reached.0, sums);
                continue;
            }
            sums.iter_mut().zip(reached.0).for_each(|(sum, end)| *sum += leaves[usize::from(end)]);
        }
    }
}

/// Trees laid out but for their tests, which come from seeing all their splits.
#[derive(Default)]
struct Outline<'a> {
    splits: Vec<&'a Split>,
    /// A split, and the first ends below it and below its right child.
    questions: Vec<(usize, [u8; 2])>,
    /// A split unless it is a leaf, and where it leads.
    hops: Vec<(Option<usize>, u32)>,
    leaves: Vec<f32>,
}

impl<'a> Outline<'a> {
    /// The tree without its hops, where those are, and how many levels they have.
    fn add(&mut self, index: usize, tree: &'a Tree) -> (SweptTree, Range<usize>, usize) {
        let (first_question, first_hop, first_leaf) =
            (self.questions.len(), self.hops.len(), self.leaves.len());
        let (levels_swept, levels_hopped) = divide_levels(tree);
        // A right child comes with its parent's question, which it completes.
        let (mut ends, mut stack) = (Vec::new(), vec![(0, 0, None::<usize>)]);
        while let Some((id, depth, parent)) = stack.pop() {
            if let Some(parent) = parent {
                self.questions[parent].1[1] = ends.len() as u8;
            }
            let Some(split) =
                tree.nodes[id as usize].split.as_ref().filter(|_| depth < levels_swept)
            else {
                ends.push(id);
                continue;
            };
            let [left, right] = split.children;
            stack.extend([(right, depth + 1, Some(self.questions.len())), (left, depth + 1, None)]);
            self.questions.push((self.splits.len(), [ends.len() as u8, 0]));
            self.splits.push(split);
        }
        let (mut nodes, mut at) = (ends, 0);
        while let Some(node) = nodes.get(at).map(|&id| &tree.nodes[id as usize]) {
            self.leaves.push(node.value);
            if let Some(split) = &node.split {
                self.hops.push((Some(self.splits.len()), nodes.len() as u32));
                self.splits.push(split);
                nodes.extend(split.children);
            } else if levels_hopped > 0 {
                self.hops.push((None, at as u32));
            }
            at += 1;
        }
        let (questions, hops) = (first_question..self.questions.len(), first_hop..self.hops.len());
        (
            SweptTree { index, questions, needs_masks: false, first_leaf, hops: None },
            hops,
            levels_hopped,
        )
    }
}

/// How many levels of `tree` are best swept, and how many that leaves to hop.
fn divide_levels(tree: &Tree) -> (usize, usize) {
    // The splits above each level.
    let (mut above, mut level) = (vec![0], vec![0]);
    loop {
        let splits = level.iter().filter_map(|&id: &u32| tree.nodes[id as usize].split.as_ref());
        level = splits.flat_map(|split| split.children).collect();
        if level.is_empty() {
            break;
        }
        above.push(above[above.len() - 1] + level.len() / 2);
    }
    let depth = above.len() - 1;
    let cost = |swept: usize| {
        let hopping = if swept < depth { 1.0 + (depth - swept) as f32 * HOP_COST } else { 0.0 };
        above[swept] as f32 * QUESTION_COST + hopping
    };
    let possible = (0..=depth).take_while(|&swept| above[swept] < MOST_LEAVES);
    let swept = possible.min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0);
    (swept, depth - swept)
}

/// Finds the end that each row reaches in the swept part of each of some trees.
#[inline(always)]
fn sweep<S: Simd, const MASKS: bool, const N: usize>(
    simd: S,
    trees: [&[Question]; N],
    lanes: &[Lane],
    reached: &mut [Lane],
) {
    let mut places = [[i8x64::splat(simd, 0); ROWS / 64]; N];
    let shared = trees.iter().map(|questions| questions.len()).min().unwrap_or(0);
    for turn in 0..shared {
        for (questions, at) in trees.iter().zip(&mut places) {
            ask::<S, MASKS>(simd, &questions[turn], lanes, at);
        }
    }
    for (k, mut at) in places.into_iter().enumerate() {
        for question in &trees[k][shared..] {
            ask::<S, MASKS>(simd, question, lanes, &mut at);
        }
        for (at, reached) in at.iter().zip(reached[k].0.as_chunks_mut().0) {
            at.bitcast::<u8x64<S>>().store_array(reached);
        }
    }
}

/// Moves on the rows that are `at` the question's node and go right.
#[inline(always)]
fn ask<S: Simd, const MASKS: bool>(
    simd: S,
    question: &Question,
    lanes: &[Lane],
    at: &mut [i8x64<S>; ROWS / 64],
) {
    let mask: i8x64<S> = u32x16::splat(simd, question.mask).bitcast();
    let limit: i8x64<S> = u32x16::splat(simd, question.limit).bitcast();
    let first_leaf: i8x64<S> = u32x16::splat(simd, question.first_leaf).bitcast();
    let right_leaf: i8x64<S> = u32x16::splat(simd, question.right_leaf).bitcast();
    for (at, codes) in at.iter_mut().zip(lanes[question.lane as usize].0.as_chunks().0) {
        let codes: i8x64<S> = u8x64::load_array_ref(simd, codes).bitcast();
        let codes = if MASKS { codes & mask } else { codes };
        *at = (codes.simd_gt(limit) & at.simd_eq(first_leaf)).select(right_leaf, *at);
    }
}
