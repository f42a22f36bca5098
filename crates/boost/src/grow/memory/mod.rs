//! Growing trees on rows that are binned in the host's memory.

mod buffer;
mod histogram;
pub(super) mod layout;
mod rows;
mod source;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use buffer::Buffer;
pub(crate) use layout::Layout;
pub(crate) use rows::Routes;
use source::{MemorySource, Workspace};
use tensorwood_base::{Cpu, Result};

use super::{Engine, GrowSome, Start};
use crate::bin::{Bins, Cuts};
use crate::{GradientPair, Params, Round, Targets, Tree, columns};

/// With fewer cells to add for each thread than this, and a histogram of at most so many cells, the
/// steps of one tree are too short to share well. Each thread then grows whole trees, if a round
/// has enough of them.
const SMALL_TREE: (f64, usize) = (4e6, 1 << 16);

pub(crate) struct MemoryEngine {
    bins: Arc<Bins>,
    layout: Arc<Layout>,
    weights: Option<Arc<Vec<f32>>>,
    margins: Vec<f32>,
    pairs: Buffer<GradientPair>,
    /// One for each tree that is grown at a time.
    workspaces: Vec<Workspace>,
}

impl MemoryEngine {
    pub fn new(
        bins: Arc<Bins>,
        layout: Arc<Layout>,
        weights: Option<Arc<Vec<f32>>>,
        start: Start,
    ) -> Result<Self> {
        let margins = match start {
            Start::Margins(margins) => margins,
            Start::Intercept(intercept) => {
                let mut margins = Vec::new();
                columns::make_room(&mut margins, bins.rows, intercept.len())?;
                margins.extend(
                    intercept.iter().flat_map(|&margin| std::iter::repeat_n(margin, bins.rows)),
                );
                margins
            }
        };
        Ok(Self {
            pairs: Buffer::zeroed(margins.len())?,
            bins,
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
        &self.bins.cuts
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
        let Self { bins, layout, weights, margins, pairs, workspaces } = self;
        let (rows, threads, weights) =
            (bins.rows, cpu.threads(), weights.as_deref().map(Vec::as_slice));
        let outputs = pairs.len() / rows / width;
        let is_small = layout.cells_per_row() * rows as f64 <= SMALL_TREE.0 * threads as f64
            && layout.cells() <= SMALL_TREE.1;
        let keeps_all_busy = 4 * outputs >= 3 * outputs.next_multiple_of(threads);
        let (at_once, cpu_of_tree) =
            if is_small && keeps_all_busy { (threads, cpu.for_work(0)) } else { (1, cpu) };
        workspaces.resize_with(at_once, || Workspace::new(bins, layout, weights));

        let grown = Mutex::new(Vec::with_capacity(outputs));
        let tasks =
            pairs.chunks_mut(rows * width).zip(margins.chunks_mut(rows * width)).enumerate();
        cpu.for_each_with(workspaces, tasks, |space, (output, (pairs, margins))| {
            let mut source =
                MemorySource { cpu: cpu_of_tree, bins, layout, weights, pairs, margins, space };
            let trees = grow(&mut source, output);
            grown.lock().unwrap_or_else(PoisonError::into_inner).push((output, trees));
        })?;
        let mut grown = grown.into_inner().unwrap_or_else(PoisonError::into_inner);
        grown.sort_by_key(|(output, _)| *output);
        let grown: Vec<_> = grown.into_iter().map(|(_, trees)| trees).collect::<Result<_>>()?;
        Ok(grown.into_iter().flatten().collect())
    }
}
