//! Growing trees on the host. The rows' bins are in memory or in pages on disk, and other workers
//! may have more rows.

mod arranged;
mod buffer;
mod few_rows;
mod histogram;
pub(super) mod layout;
mod lists;
mod pooled;
mod rows;
mod schedule;
mod source;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use buffer::Buffer;
pub(crate) use layout::Layout;
pub(crate) use rows::Routes;
use source::{MemorySource, Workspace};
use tensorwood_base::{Cpu, Result, interrupt, lock};
use tensorwood_collective::Group;

use super::{Engine, GrowSome, Start};
use crate::bin::{Cuts, Store};
use crate::margins::make_room;
use crate::sum::count_weighty;
use crate::{GradientPair, Params, Round, Targets, Tree};

/// With fewer cells to add for each thread than this, and a histogram of at most so many cells, the
/// steps of one tree are too short to share well. Each thread then grows whole trees, if a round
/// has enough of them.
const SMALL_TREE: (f64, usize) = (4e6, 1 << 16);

/// Histograms may always take this many bytes; twice as many where that saves a pass over pages.
const LEAST_BUDGET: usize = 16 << 20;

pub(crate) struct MemoryEngine {
    group: Group,
    /// How many rows with weight earlier workers have.
    first_ordinal: usize,
    /// The bytes for histograms, which are the same on every worker.
    budget: usize,
    store: Store,
    layout: Arc<Layout>,
    weights: Option<Arc<Vec<f32>>>,
    margins: Vec<f32>,
    pairs: Buffer<GradientPair>,
    /// One for each tree that is grown at a time.
    workspaces: Vec<Workspace>,
}

impl MemoryEngine {
    pub fn new(
        group: &Group,
        store: Store,
        layout: Arc<Layout>,
        weights: Option<Arc<Vec<f32>>>,
        start: Start,
    ) -> Result<Self> {
        let rows = store.rows();
        let weighty = count_weighty(rows, weights.as_deref().map(Vec::as_slice));
        let mut budget = [match store {
            Store::Memory(_) => LEAST_BUDGET.max((layout.cells_per_row() * rows as f64) as usize),
            Store::Disk(_) => (2 * LEAST_BUDGET).max(rows * size_of::<GradientPair>()),
        }];
        group.reduce(&mut budget, usize::min)?;
        let margins = match start {
            Start::Margins(margins) => margins,
            Start::Intercept(intercept) => {
                let mut margins = Vec::new();
                make_room(&mut margins, rows, intercept.len())?;
                margins
                    .extend(intercept.iter().flat_map(|&margin| std::iter::repeat_n(margin, rows)));
                margins
            }
        };
        Ok(Self {
            pairs: Buffer::zeroed(margins.len())?,
            group: group.clone(),
            first_ordinal: group.sum_before(weighty)?.0,
            budget: budget[0],
            store,
            layout,
            weights,
            margins,
            workspaces: Vec::new(),
        })
    }

    /// Reduced gradients are not as many as the margins.
    fn make_room(&mut self, pairs: usize) -> Result<()> {
        if self.pairs.len() != pairs {
            self.pairs = Buffer::zeroed(pairs)?;
        }
        Ok(())
    }
}

impl Engine for MemoryEngine {
    fn cuts(&self) -> &Arc<[Cuts]> {
        self.store.cuts()
    }

    fn margins(&self) -> Result<Cow<'_, [f32]>> {
        Ok(Cow::Borrowed(&self.margins))
    }

    fn differentiate(
        &mut self,
        cpu: Cpu,
        params: &Params,
        targets: &Targets,
        round: &mut Round,
    ) -> Result<()> {
        self.make_room(self.margins.len())?;
        params.objective.gradients(cpu, params, &self.margins, targets, round, &mut self.pairs)
    }

    fn set_margins(&mut self, margins: &[f32]) -> Result<()> {
        self.margins.copy_from_slice(margins);
        Ok(())
    }

    fn all_pairs(&self) -> Result<Cow<'_, [GradientPair]>> {
        Ok(Cow::Borrowed(&self.pairs))
    }

    fn set_pairs(&mut self, pairs: &[GradientPair]) -> Result<()> {
        self.make_room(pairs.len())?;
        self.pairs.copy_from_slice(pairs);
        Ok(())
    }

    fn grow_each(&mut self, cpu: Cpu, width: usize, grow: GrowSome) -> Result<Vec<Tree>> {
        let Self {
            group,
            first_ordinal,
            budget,
            store,
            layout,
            weights,
            margins,
            pairs,
            workspaces,
        } = self;
        let (rows, threads, weights) =
            (store.rows(), cpu.threads(), weights.as_deref().map(Vec::as_slice));
        let outputs = pairs.len() / rows / width;
        let is_small = layout.cells_per_row() * rows as f64 <= SMALL_TREE.0 * threads as f64
            && layout.cells() <= SMALL_TREE.1;
        let keeps_all_busy = 4 * outputs >= 3 * outputs.next_multiple_of(threads);
        let is_at_hand = group.is_alone() && layout.resident_rows().is_some();
        let (at_once, cpu_of_tree) = if is_small && keeps_all_busy && is_at_hand {
            (threads, cpu.for_work(0))
        } else {
            (1, cpu)
        };
        workspaces.resize_with(at_once, || {
            Workspace::new(Routes::new(store, weights, *first_ordinal), layout, group, *budget)
        });

        let tasks =
            pairs.chunks_mut(rows * width).zip(margins.chunks_mut(rows * width)).enumerate();
        let grow = |space: &mut Workspace, (output, (pairs, margins))| {
            let cpu = cpu_of_tree;
            grow(
                &mut MemorySource { cpu, group, store, layout, weights, pairs, margins, space },
                output,
            )
        };
        let grown: Result<Vec<_>> = if let [space] = &mut workspaces[..] {
            // It must stop at a failure, after which other workers are no longer in step.
            tasks.map(|task| interrupt::poll().and_then(|()| grow(space, task))).collect()
        } else {
            let grown = Mutex::new(BTreeMap::new());
            cpu.for_each_with(workspaces, tasks, |space, task| {
                let (output, trees) = (task.0, grow(space, task));
                lock(&grown).insert(output, trees);
            })?;
            std::mem::take(&mut *lock(&grown)).into_values().collect()
        };
        Ok(grown?.into_iter().flatten().collect())
    }
}
