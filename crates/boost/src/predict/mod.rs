//! Turning rows into margins. Every method adds the same leaves in the same order, so the choice
//! among them changes only the time taken.

mod encode;
mod hop;
mod leaves;
mod sweep;
pub(crate) mod walk;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use leaves::Leaves;
use sweep::Sweeper;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::Gpu;
use tensorwood_table::View;
use walk::Walker;

use crate::Tree;
use crate::cuda::{DeviceWalker, OnGpu};
use crate::rank::RUN;
use crate::tree::used_features;

/// A walk takes rows in blocks of about this many values, which stay in cache for all the trees.
const WALKED_VALUES: usize = 1 << 13;
/// Fewer rows than this are never swept.
const FEWEST_SWEPT: usize = 16;
/// About how many cycles it takes to lay a node out for walking, and for sweeping.
const LAYOUT_COSTS: (usize, usize) = (25, 150);
/// About how many cycles a row takes for one level of a tree that is not laid out.
const PLAIN_STEP_COST: usize = 25;

/// Layouts of a model's trees. One is made when doing without has cost as much as making it will,
/// so that neither a few rows nor very many take much over twice as long as they must.
#[derive(Debug)]
pub(crate) struct Predictor {
    outputs: usize,
    pub has_vectors: bool,
    /// With every 32 listed categories counted as one more.
    nodes: usize,
    /// The cycles that rows have taken, while there was a layout still to be made for them.
    spent: AtomicUsize,
    /// About how many cycles one row's walk through every tree takes.
    walk_cost: OnceLock<f32>,
    dense: OnceLock<Walker>,
    sparse: OnceLock<SparseWalker>,
    sweeper: OnceLock<Option<Sweeper>>,
    leaves: OnceLock<Box<Leaves>>,
    device: OnGpu<DeviceWalker>,
}

/// A walker over only the features that are used, so that an empty row is cheap to make.
#[derive(Debug)]
struct SparseWalker {
    walker: Walker,
    /// The place of each feature in a row. Those not used share the last, as the last here does.
    positions: Vec<u32>,
    width: usize,
}

#[derive(Clone, Copy)]
enum Method<'a> {
    /// The trees as they are, and how many outputs they have.
    Plain(&'a [Tree], usize),
    Dense(&'a Walker),
    Sparse(&'a SparseWalker),
    Sweep(&'a Sweeper),
}

#[derive(Default)]
struct Scratch {
    rows: Vec<f32>,
    sweep: sweep::Scratch,
}

/// Gets a spare buffer, a function that adds a block's leaves to its margins, and the block.
type Visit<'a> = &'a (dyn Fn(&mut Vec<f32>, &mut dyn FnMut(&mut [f32]), &mut [f32]) + Sync);

impl Predictor {
    pub fn new(trees: &[Tree], outputs: usize) -> Self {
        let nodes = trees.iter().map(|tree| tree.nodes.len() + tree.listed_codes() / 32).sum();
        let has_vectors = trees.iter().any(Tree::is_vector);
        let (spent, walk_cost, dense, sparse, sweeper, leaves, device) = Default::default();
        Self {
            outputs,
            has_vectors,
            nodes,
            spent,
            walk_cost,
            dense,
            sparse,
            sweeper,
            leaves,
            device,
        }
    }

    /// A copy on `gpu`. `trees` must be those that this predictor was made for.
    pub fn on_device(&self, gpu: &Gpu, trees: &[Tree]) -> Result<Arc<DeviceWalker>> {
        self.device.get(gpu, || {
            let SparseWalker { walker, .. } = SparseWalker::new(trees, self.outputs);
            DeviceWalker::new(gpu, &walker, used_features(trees))
        })
    }

    /// Adds to the row-major `margins` the leaves of the `chosen` among `trees`, which must be
    /// those that this predictor was made for. `finish` then sees each block while it is in cache.
    pub fn add(
        &self,
        cpu: Cpu,
        trees: &[Tree],
        chosen: Range<usize>,
        view: &View,
        margins: &mut [f32],
        finish: impl Fn(&mut [f32]) + Sync,
    ) -> Result<()> {
        if self.has_vectors {
            return self.leaves(trees).add(
                cpu,
                &trees[chosen.clone()],
                chosen,
                view,
                margins,
                &finish,
            );
        }
        self.for_each_block(cpu, trees, chosen, view, margins, &|_, add, margins| {
            add(margins);
            finish(margins);
        })
    }

    /// Finds the leaves of `trees`, which must be those that this predictor was made for.
    pub fn leaves(&self, trees: &[Tree]) -> &Leaves {
        self.leaves.get_or_init(|| Box::new(Leaves::new(trees)))
    }

    /// Divides `out`, which has as many values for each row, into blocks for `visit`.
    fn for_each_block(
        &self,
        cpu: Cpu,
        trees: &[Tree],
        chosen: Range<usize>,
        view: &View,
        out: &mut [f32],
        visit: Visit,
    ) -> Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (method, cycles) = self.choose(trees, chosen.clone(), view);
        let cpu = cpu.for_work(cycles as usize / 3);
        let (share, width) = (view.rows().div_ceil(cpu.threads()), out.len() / view.rows());
        let walked_rows = |width: usize| (WALKED_VALUES / width.max(1)).clamp(8, 256).min(share);
        let block = match method {
            Method::Plain(..) | Method::Dense(_) => walked_rows(view.columns().max(self.outputs)),
            Method::Sparse(sparse) => walked_rows(sparse.width.max(self.outputs)),
            Method::Sweep(_) => encode::ROWS.min(share.next_multiple_of(RUN)),
        };
        let do_block = |(scratch, spare): &mut (Scratch, _), (index, out): (usize, &mut [f32])| {
            let rows = index * block..index * block + out.len() / width;
            let mut add = |margins: &mut [f32]| {
                method.add(cpu.level(), view, rows.clone(), chosen.clone(), scratch, margins)
            };
            visit(spare, &mut add, out);
        };
        if view.rows() <= block {
            do_block(&mut Default::default(), (0, out));
            return Ok(());
        }
        let mut scratch: Vec<_> = (0..cpu.threads()).map(|_| Default::default()).collect();
        cpu.for_each_with(&mut scratch, out.chunks_mut(block * width).enumerate(), do_block)
    }

    /// The quickest method for the `chosen` trees, and about how many cycles it takes.
    fn choose<'a>(
        &'a self,
        trees: &'a [Tree],
        chosen: Range<usize>,
        view: &View,
    ) -> (Method<'a>, f32) {
        let (rows, share) = (view.rows(), chosen.len() as f32 / trees.len().max(1) as f32);
        let is_due = |cycles: usize, cost_of_node: usize| {
            self.spent.fetch_add(cycles, Ordering::Relaxed) + cycles > self.nodes * cost_of_node
        };
        if self.walk_cost.get().is_none() && !view.is_sparse() {
            let levels = |tree: &Tree| 1 + tree.nodes.len().ilog2() as usize;
            let cycles = rows * PLAIN_STEP_COST * trees[chosen].iter().map(levels).sum::<usize>();
            if !is_due(cycles, LAYOUT_COSTS.0) {
                return (Method::Plain(trees, self.outputs), cycles as f32);
            }
            self.spent.store(0, Ordering::Relaxed);
        }
        let of_tree = |tree: &Tree| 4.0 + 3.2 * tree.depth() as f32;
        let walk_cost = self.walk_cost.get_or_init(|| trees.iter().map(of_tree).sum());
        let walking = rows as f32 * (20.0 + share * walk_cost);
        if view.is_sparse() {
            let sparse = self.sparse.get_or_init(|| SparseWalker::new(trees, self.outputs));
            return (Method::Sparse(sparse), walking);
        }
        let walking = walking + (rows * view.columns()) as f32 / 4.0;
        if rows >= FEWEST_SWEPT
            && (self.sweeper.get().is_some() || is_due(walking as usize, LAYOUT_COSTS.1))
            && let Some(sweeper) = self.sweeper.get_or_init(|| Sweeper::new(trees, self.outputs))
        {
            let rounded = |run| rows.next_multiple_of(run) as f32;
            let sweeping = rounded(RUN) * sweeper.encoding_cost
                + rounded(encode::ROWS) * share * sweeper.asking_cost;
            if sweeping < walking {
                return (Method::Sweep(sweeper), sweeping);
            }
        }
        let dense = self.dense.get_or_init(|| Walker::new(trees, self.outputs, |feature| feature));
        (Method::Dense(dense), walking)
    }
}

impl Method<'_> {
    fn add(
        self,
        level: Level,
        view: &View,
        rows: Range<usize>,
        chosen: Range<usize>,
        scratch: &mut Scratch,
        margins: &mut [f32],
    ) {
        // A model with no columns still has steps that read one.
        let width = view.columns().max(1);
        if let Self::Plain(..) | Self::Dense(_) = self {
            scratch.rows.resize(rows.len() * width, 0.0);
            view.read_rows(rows.clone(), &mut scratch.rows);
        }
        match self {
            Self::Plain(trees, outputs) => {
                for tree in &trees[chosen] {
                    for (row, margins) in
                        scratch.rows.chunks(width).zip(margins.chunks_mut(outputs))
                    {
                        margins[tree.output] += tree.leaf_of(row).value;
                    }
                }
            }
            Self::Dense(walker) => walker.add(level, &mut scratch.rows, width, chosen, margins),
            Self::Sparse(sparse) => {
                sparse.read_rows(view, rows, &mut scratch.rows);
                sparse.walker.add(level, &mut scratch.rows, sparse.width, chosen, margins);
            }
            Self::Sweep(sweeper) => {
                sweeper.add(level, view, rows, chosen, &mut scratch.sweep, margins)
            }
        }
    }
}

impl SparseWalker {
    fn new(trees: &[Tree], outputs: usize) -> Self {
        let used = used_features(trees);
        let mut positions =
            vec![used.len() as u32; used.last().map_or(0, |&last| last as usize + 1) + 1];
        used.iter()
            .zip(0..)
            .for_each(|(&feature, position)| positions[feature as usize] = position);
        let walker = Walker::new(trees, outputs, |feature| positions[feature as usize]);
        Self { walker, positions, width: used.len() + 1 }
    }

    fn read_rows(&self, view: &View, rows: Range<usize>, scratch: &mut Vec<f32>) {
        scratch.clear();
        scratch.resize(rows.len() * self.width, f32::NAN);
        let (positions, last) = (&self.positions[..], self.positions.len() - 1);
        for (row, values) in rows.zip(scratch.chunks_exact_mut(self.width)) {
            view.for_each_entry(row, |feature, value| {
                values[positions[last.min(feature as usize)] as usize] = value;
            });
        }
    }
}
