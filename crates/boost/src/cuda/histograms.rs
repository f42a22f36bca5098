//! Building and searching histograms on a GPU.
//!
//! Categories need sorting, and have few cells beside the rows that made them. So those cells come
//! to the host, and its search serves both devices.

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result};
use tensorwood_cuda::{Buffer, Grid};

use super::rows::Rows;
use super::{DeviceBins, NONE, WARP};
use crate::bin::Cuts;
use crate::grow::search::{Search, categorical, numeric};
use crate::grow::{Candidate, Query, Regulariser, Rules, Sum};

/// Histograms take at most this many bytes, and a quarter of the GPU's free memory.
const MOST_BYTES: usize = 8 << 30;
/// The most histograms that are searched at once.
const MOST_HISTOGRAMS: usize = 4096;
/// A block clears and stores its cells, which is not worth it for fewer rows than this.
const FEWEST_BLOCK_ROWS: usize = 1024;

type Cell = [i64; 2];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Build {
    rows: u64,
    histogram: u64,
    count: u32,
    first_block: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Inquiry {
    histogram: u64,
    sibling: u64,
    features: u64,
    total: Cell,
    rules: Regulariser,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Found {
    score: f64,
    feature: u32,
    order: u32,
    left: Cell,
}

/// The gradients of the tree being grown: the address of a pair for each row, and their quanta.
#[derive(Clone, Copy, Default)]
pub(super) struct Gradients {
    pub pairs: u64,
    pub quanta: [f64; 2],
}

impl Gradients {
    pub fn per_quantum(&self) -> [f64; 2] {
        self.quanta.map(f64::recip)
    }

    pub fn sum(&self, [gradient, hessian]: Cell) -> Sum {
        Sum { gradient: gradient as f64 * self.quanta[0], hessian: hessian as f64 * self.quanta[1] }
    }

    fn cell(&self, sum: Sum) -> Cell {
        [(sum.gradient / self.quanta[0]) as i64, (sum.hessian / self.quanta[1]) as i64]
    }
}

/// Histograms that are built and searched together.
#[derive(Default)]
struct Wave {
    builds: Vec<Build>,
    inquiries: Vec<Inquiry>,
}

/// Histograms are known by their addresses.
pub(super) struct Histograms {
    bins: Arc<DeviceBins>,
    arenas: Vec<Buffer<Cell>>,
    free: Vec<u64>,
    /// Those that nodes' children will be derived from.
    kept: HashMap<u32, u64>,
    made: usize,
    most: usize,
    /// Each column's monotone direction.
    directions: (Vec<i8>, Buffer<i8>),
}

impl Histograms {
    pub fn new(bins: Arc<DeviceBins>) -> Result<Self> {
        let bytes = MOST_BYTES.min(bins.gpu().free_bytes()? / 4);
        let most = (bytes / (bins.cells * size_of::<Cell>())).clamp(4, MOST_HISTOGRAMS);
        let directions = (Vec::new(), bins.gpu().zeros(bins.shapes.len())?);
        Ok(Self {
            bins,
            arenas: Vec::new(),
            free: Vec::new(),
            kept: HashMap::new(),
            made: 0,
            most,
            directions,
        })
    }

    pub fn forget_all(&mut self) {
        self.free.extend(self.kept.drain().map(|(_, histogram)| histogram));
    }

    fn take_free(&mut self) -> Result<u64> {
        if self.free.is_empty() {
            let (count, cells) = (self.made.max(4).min(self.most - self.made), self.bins.cells);
            let arena = self.bins.gpu().allocate(count * cells)?;
            self.free.extend((0..count).map(|k| arena.at(k * cells)));
            self.arenas.push(arena);
            self.made += count;
        }
        Ok(self.free.pop().expect("a wave ends before the histograms run out"))
    }

    /// As [`Source::search`](crate::grow::Source::search).
    ///
    /// # Safety
    ///
    /// `gradients` must have a pair for each row.
    pub unsafe fn search(
        &mut self,
        cpu: Cpu,
        rules: &Rules,
        rows: &Rows,
        gradients: Gradients,
        queries: &[Query],
    ) -> Result<Vec<Option<Candidate>>> {
        if self.directions.0 != rules.params.monotone_constraints {
            self.directions.0.clone_from(&rules.params.monotone_constraints);
            self.directions.1.clear()?;
            self.directions.1.write(0, &self.directions.0)?;
        }
        let mut found = Vec::with_capacity(queries.len());
        let mut families = queries.chunk_by(|a, b| a.parent() == b.parent()).peekable();
        while families.peek().is_some() {
            let mut wave = Wave::default();
            while let Some(family) =
                families.next_if(|_| self.free.len() + self.most - self.made >= 2)
            {
                self.plan(rows, gradients, family, &mut wave)?;
            }
            let queries = &queries[found.len()..][..wave.inquiries.len()];
            // SAFETY: as the caller promises.
            unsafe { self.build(&mut wave.builds, gradients) }?;
            let best = self.inquire(cpu, rules, gradients, queries, &mut wave.inquiries)?;

            let is_asked =
                |histogram| wave.inquiries.iter().any(|inquiry| inquiry.histogram == histogram);
            self.free.extend(
                wave.inquiries
                    .iter()
                    .map(|inquiry| inquiry.sibling)
                    .filter(|&h| h != 0 && !is_asked(h)),
            );
            for ((query, inquiry), best) in queries.iter().zip(&wave.inquiries).zip(&best) {
                if best.is_some() && query.may_have_grandchildren && self.kept.len() < self.most / 2
                {
                    self.kept.insert(query.node, inquiry.histogram);
                } else {
                    self.free.push(inquiry.histogram);
                }
            }
            found.extend(best);
        }
        Ok(found)
    }

    /// Of two siblings the smaller is built, if the parent's histogram is there to give the other.
    fn plan(
        &mut self,
        rows: &Rows,
        gradients: Gradients,
        family: &[Query],
        wave: &mut Wave,
    ) -> Result<()> {
        let mut parent = family[0].parent().and_then(|parent| self.kept.remove(&parent));
        let mut built: Vec<(u32, u64)> = Vec::new();
        for query in family {
            let size = |node| (rows.of(node).1, node);
            let smaller = query
                .family
                .as_ref()
                .map(|family| family.sibling)
                .filter(|&sibling| size(sibling) < size(query.node));
            let derived = parent.take_if(|_| smaller.is_some());
            let node = smaller.filter(|_| derived.is_some()).unwrap_or(query.node);
            let histogram = match built.iter().find(|(other, _)| *other == node) {
                Some(&(_, histogram)) => histogram,
                None => {
                    let ((rows, count), histogram) = (rows.of(node), self.take_free()?);
                    wave.builds.push(Build {
                        rows,
                        histogram,
                        count: count as u32,
                        first_block: 0,
                    });
                    built.push((node, histogram));
                    histogram
                }
            };
            let (histogram, sibling) = derived.map_or((histogram, 0), |parent| (parent, histogram));
            let total = gradients.cell(query.sums[0]);
            wave.inquiries.push(Inquiry {
                histogram,
                sibling,
                features: 0,
                total,
                rules: query.scalar().1,
            });
        }
        self.free.extend(parent);
        Ok(())
    }

    /// # Safety
    ///
    /// `gradients` must have a pair for each row.
    unsafe fn build(&self, builds: &mut [Build], gradients: Gradients) -> Result<()> {
        let bins = &*self.bins;
        let rows: usize = builds.iter().map(|build| build.count as usize).sum();
        // A multiprocessor holds three blocks, and a slab takes two. Several turns even out the ends.
        let wanted_blocks = (6 * bins.gpu().processors()).div_ceil(bins.byte_slabs.max(1));
        let span = rows.div_ceil(wanted_blocks).next_multiple_of(512).max(FEWEST_BLOCK_ROWS);
        let mut blocks = 0;
        for build in &mut *builds {
            build.first_block = blocks as u32;
            blocks += (build.count as usize).div_ceil(span);
        }
        let (builds, module) = (bins.gpu().upload(builds)?, &bins.module);
        let Gradients { pairs, .. } = gradients;
        let (count, per_quantum) = (builds.len(), gradients.per_quantum());
        let clearing = Grid { blocks: [count, bins.cells.div_ceil(2048).min(1024)], ..Grid::of(0) };
        let of_bytes = Grid {
            blocks: [2 * bins.byte_slabs * blocks, 1],
            threads: 512,
            shared: 256 * WARP * 8,
        };
        let of_listed =
            Grid { blocks: [if bins.listed.is_empty() { 0 } else { blocks }, 8], ..Grid::of(0) };
        // SAFETY: each build has rows of this table and a whole histogram, and the blocks are those
        // that their spans call for. A slab of bytes is at most 256 high.
        unsafe {
            module.launch(c"clear_histograms", clearing, &[&builds, &bins.cells])?;
            module.launch(
                c"add_bytes",
                of_bytes,
                &[
                    &bins.raw(),
                    &bins.slabs,
                    &bins.byte_slabs,
                    &builds,
                    &count,
                    &span,
                    &pairs,
                    &per_quantum,
                ],
            )?;
            module.launch(
                c"add_listed",
                of_listed,
                &[&bins.raw(), &builds, &count, &span, &pairs, &per_quantum],
            )
        }
    }

    fn inquire(
        &self,
        cpu: Cpu,
        rules: &Rules,
        gradients: Gradients,
        queries: &[Query],
        inquiries: &mut [Inquiry],
    ) -> Result<Vec<Option<Candidate>>> {
        let (bins, gpu) = (&*self.bins, self.bins.gpu());
        let mut masks: Vec<(&Arc<[bool]>, Buffer<u8>)> = Vec::new();
        for (inquiry, flags) in
            inquiries.iter_mut().zip(queries).filter_map(|(i, q)| Some((i, q.features.flags()?)))
        {
            if masks.last().is_none_or(|(last, _)| !Arc::ptr_eq(last, flags)) {
                masks.push((flags, gpu.upload(bytemuck::cast_slice(flags))?));
            }
            inquiry.features = masks[masks.len() - 1].1.at(0);
        }
        let (slabs, inquiries) = (bins.slabs.len(), gpu.upload(inquiries)?);
        let results = gpu.allocate::<Found>(queries.len() * slabs)?;
        let exported = (bins.exported_cells > 0)
            .then(|| gpu.zeros::<Sum>(queries.len() * bins.exported_cells))
            .transpose()?;
        let grid = Grid { threads: 512, ..Grid::of(results.len()) };
        // SAFETY: each inquiry has whole histograms, and writes to none that another reads. There is
        // a direction and a flag for each column, and room for each inquiry's results and exports.
        unsafe {
            bins.module.launch(
                c"search",
                grid,
                &[
                    &bins.slabs,
                    &slabs,
                    &bins.members,
                    &self.directions.1,
                    &inquiries,
                    &gradients.quanta,
                    &bins.exported_cells,
                    &super::address(&exported),
                    &results,
                ],
            )
        }?;
        let results = results.download(0..results.len())?;
        let exported = exported.map_or(Ok(Vec::new()), |cells| cells.download(0..cells.len()))?;

        cpu.for_work(5 * exported.len()).map(queries.iter().enumerate(), |(index, query)| {
            let mut search = Search::new(rules, query);
            for found in
                results[index * slabs..][..slabs].iter().filter(|found| found.feature != NONE)
            {
                let (feature, default_left) = (found.feature as usize, (found.order as i32) < 0);
                let last = if default_left { !found.order } else { found.order } as usize;
                let values = last + 1 - usize::from(bins.shapes[feature].has_missing);
                let describe = || {
                    numeric::describe(
                        &bins.cuts[feature],
                        values,
                        default_left,
                        gradients.sum(found.left),
                        query.sums[0],
                    )
                };
                search.offer(found.score, found.feature, describe);
            }
            let mut ordering = categorical::Ordering::default();
            for &(feature, start) in
                bins.exported.iter().filter(|(feature, _)| query.features.contains(*feature))
            {
                let Cuts::Categories { count } = bins.cuts[feature as usize] else { continue };
                let first = index * bins.exported_cells
                    + start
                    + usize::from(bins.shapes[feature as usize].has_missing);
                let cells = &exported[first..][..count as usize];
                categorical::search(cpu.level(), &mut search, feature, cells, &mut ordering);
            }
            search.best
        })
    }
}
