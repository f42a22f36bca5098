//! Which rows are in which node, on a GPU.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::Result;
use tensorwood_cuda::{Buffer, Gpu, Grid};

use super::bins::Place;
use super::{DeviceBins, NONE, address};
use crate::grow::RowSample;
use crate::{Condition, Node, Tree};

/// The rows that a block of the kernels here takes.
const BLOCK_ROWS: usize = 256 * 8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Route {
    place: Place,
    first_right: u32,
    first_word: u32,
    first_goes_right: u32,
    left: u32,
    value: f32,
}

impl Route {
    /// Appends the bits of a set of categories to `words`.
    fn new(bins: &DeviceBins, node: &Node, words: &mut Vec<u32>) -> Self {
        let Some(split) = &node.split else { return Self { value: node.value, ..Self::default() } };
        let feature = split.feature as usize;
        let sides = bins.shapes[feature].sides(&bins.cuts[feature], split);
        let mut route = Self {
            place: bins.places[feature],
            first_right: 1 + sides[1..].partition_point(|&side| side == 0) as u32,
            first_word: NONE,
            first_goes_right: sides[0].into(),
            left: split.children[0],
            value: 0.0,
        };
        if let Condition::Among(_) = split.condition {
            route.first_word = words.len() as u32;
            words.extend(
                sides
                    .chunks(32)
                    .map(|run| run.iter().rfold(0, |word, &side| word << 1 | u32::from(side))),
            );
        }
        route
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Division {
    from: u64,
    to: u64,
    rows: u32,
    first_block: u32,
    route: Route,
    counts: [u32; 2],
    padding: u32,
}

/// The sampled rows of the tree being grown, grouped by node.
pub(super) struct Rows {
    /// Children take their parent's span in the other of these.
    lists: [Buffer<u32>; 2],
    /// The list and the span of each node.
    nodes: Vec<(usize, Range<usize>)>,
    ordinals: Option<Buffer<u32>>,
}

impl Rows {
    pub fn new(bins: &DeviceBins, weights: Option<&[f32]>) -> Result<Self> {
        let gpu = bins.gpu();
        let lists = [gpu.allocate(bins.rows)?, gpu.allocate(bins.rows)?];
        Ok(Self { lists, nodes: Vec::new(), ordinals: ordinals(gpu, weights)? })
    }

    /// The address and the number of the rows of `node`.
    pub fn of(&self, node: u32) -> (u64, usize) {
        let (list, span) = &self.nodes[node as usize];
        (self.lists[*list].at(span.start), span.len())
    }

    /// Puts the sampled rows in the root, and returns their sums in quanta.
    ///
    /// # Safety
    ///
    /// `pairs` must be the address of a pair for each row.
    pub unsafe fn start(
        &mut self,
        bins: &DeviceBins,
        sample: RowSample,
        pairs: u64,
        per_quantum: [f64; 2],
    ) -> Result<[i64; 2]> {
        let results = bins.gpu().zeros::<i64>(3)?;
        let (random, limit, takes_all) = match sample {
            RowSample::Uniform(random, limit) => (random, limit, 0_u64),
            RowSample::All | RowSample::NotZero => (Zeroable::zeroed(), 0, 1),
        };
        let (grid, ordinals) = (Grid::of(bins.rows.div_ceil(BLOCK_ROWS)), address(&self.ordinals));
        // SAFETY: each row has a pair, an ordinal if any has, and room in the list.
        unsafe {
            bins.module.launch(
                c"list_root",
                grid,
                &[
                    &pairs,
                    &bins.rows,
                    &ordinals,
                    &random,
                    &limit,
                    &takes_all,
                    &per_quantum,
                    &self.lists[0],
                    &results,
                ],
            )
        }?;
        let results = results.download(0..3)?;
        self.nodes = vec![(0, 0..results[2] as usize)];
        Ok([results[0], results[1]])
    }

    pub fn partition(&mut self, bins: &DeviceBins, tree: &Tree, parents: &[u32]) -> Result<()> {
        let (mut divisions, mut words, mut blocks) = (Vec::new(), Vec::new(), 0);
        for &parent in parents {
            let (list, span) = &self.nodes[parent as usize];
            divisions.push(Division {
                from: self.lists[*list].at(span.start),
                to: self.lists[1 - list].at(span.start),
                rows: span.len() as u32,
                first_block: blocks as u32,
                route: Route::new(bins, &tree.nodes[parent as usize], &mut words),
                ..Division::zeroed()
            });
            blocks += span.len().div_ceil(BLOCK_ROWS);
        }
        if divisions.is_empty() {
            return Ok(());
        }
        let (tasks, words) = (bins.gpu().upload(&divisions)?, upload_any(bins, &words)?);
        // SAFETY: the parents' spans do not overlap, and each route is for these bins.
        unsafe {
            bins.module.launch(
                c"partition",
                Grid::of(blocks),
                &[&bins.raw(), &tasks, &tasks.len(), &address(&words)],
            )
        }?;
        tasks.read(0, &mut divisions)?;
        self.nodes.resize(tree.nodes.len(), (0, 0..0));
        for (&parent, division) in parents.iter().zip(divisions) {
            let (list, span) = self.nodes[parent as usize].clone();
            let (left, middle) =
                (division.route.left as usize, span.start + division.counts[0] as usize);
            self.nodes[left] = (1 - list, span.start..middle);
            self.nodes[left + 1] = (1 - list, middle..span.end);
        }
        Ok(())
    }
}

/// Adds to each row's margin its leaf of a tree that was grown on `bins`.
///
/// # Safety
///
/// `margins` must be the address of a margin for each row.
pub(super) unsafe fn add_tree(bins: &DeviceBins, tree: &Tree, margins: u64) -> Result<()> {
    let mut words = Vec::new();
    let nodes: Vec<_> = tree.nodes.iter().map(|node| Route::new(bins, node, &mut words)).collect();
    let (nodes, words) = (bins.gpu().upload(&nodes)?, upload_any(bins, &words)?);
    // SAFETY: in a grown tree a right child follows the left, and both follow their parent.
    unsafe {
        bins.module.launch(
            c"add_tree",
            Grid::covering(bins.rows),
            &[&bins.raw(), &nodes, &address(&words), &margins],
        )
    }
}

fn upload_any(bins: &DeviceBins, words: &[u32]) -> Result<Option<Buffer<u32>>> {
    (!words.is_empty()).then(|| bins.gpu().upload(words)).transpose()
}

/// For each row its place among those that have weight, or [`NONE`]; none if all have weight.
fn ordinals(gpu: &Gpu, weights: Option<&[f32]>) -> Result<Option<Buffer<u32>>> {
    let Some(weights) = weights.filter(|weights| weights.contains(&0.0)) else { return Ok(None) };
    let mut ordinals = 0..;
    let ordinal = |&weight: &f32| if weight > 0.0 { ordinals.next().unwrap_or(NONE) } else { NONE };
    gpu.upload(&weights.iter().map(ordinal).collect::<Vec<_>>()).map(Some)
}
