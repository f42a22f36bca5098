//! Building histograms whose rows are not all at hand, but in pages or on several workers.
//!
//! All the units of a batch are built together: page after page, and then across the workers. Only
//! then can any be searched.

use std::ops::Add;

use tensorwood_base::{Cpu, Result, lock};

use super::histogram;
use super::source::{Batch, Histogram, MemorySource, Part, Unit, Worker};
use crate::grow::Sum;

impl MemorySource<'_> {
    /// Builds and answers `units`, which are the same on every worker.
    pub(super) fn run_pooled(
        &self,
        cpu: Cpu,
        workers: &mut [Worker],
        batch: &Batch,
        units: &[Unit],
        parts: &[Part],
    ) -> Result<()> {
        let mut histograms = self.build_pages(cpu, workers, units, parts)?;
        self.group.reduce_runs(&mut histograms, Sum::add)?;
        let cpu = self.cpu.for_work(histograms.iter().map(Vec::len).sum());
        cpu.for_each_with(workers, units.iter().zip(histograms), |worker, (unit, mut histogram)| {
            let mut state = lock(&unit.state);
            self.answer(batch, unit, &mut state, &mut histogram, &mut worker.ordering);
            match self.keeps(batch, unit, 0) {
                true => state.answers[0].1 = Some(histogram),
                false => lock(&self.space.free[unit.block]).push(histogram),
            }
        })
    }

    /// Each unit's histogram of this worker's rows.
    fn build_pages(
        &self,
        cpu: Cpu,
        workers: &mut [Worker],
        units: &[Unit],
        parts: &[Part],
    ) -> Result<Vec<Histogram>> {
        let (level, blocks) = (cpu.level(), &self.layout.blocks);
        let spare = |part: &Part| lock(&self.space.free[units[part.unit].block]).pop();
        let mut partials = Vec::from_iter(parts.iter().map(|part| spare(part).unwrap_or_default()));
        let is_used = |block: usize| self.space.passes[block].is_some();
        self.layout.for_each_page(is_used, |page, rows| {
            cpu.for_each_with(
                workers,
                parts.iter().zip(&mut partials),
                |worker, (part, partial)| {
                    let unit = &units[part.unit];
                    let cells = blocks[unit.block].cells_to_build;
                    if page == 0 {
                        partial.clear();
                        histogram::extend_with_zeros(partial, unit.sums.len() * cells);
                    }
                    for (output, cells) in partial.chunks_mut(cells).enumerate() {
                        self.add_part(unit, part, (page, rows), output, &mut worker.tile, cells);
                    }
                },
            )
        })?;

        let mut by_unit = vec![Vec::new(); units.len()];
        parts.iter().zip(partials).for_each(|(part, partial)| by_unit[part.unit].push(partial));
        cpu.map(units.iter().zip(by_unit), |(unit, mut partials)| {
            let (block, mut whole) =
                (&blocks[unit.block], partials.pop().expect("a unit has a part"));
            partials
                .iter()
                .for_each(|partial| histogram::combine(level, &mut whole, partial, Sum::add));
            lock(&self.space.free[unit.block]).extend(partials);
            for output in 0..unit.sums.len() {
                let start = output * block.cells_to_build;
                histogram::share_out(block, &mut whole[start..]);
                whole.copy_within(start..start + block.cells, output * block.cells);
            }
            whole.truncate(unit.sums.len() * block.cells);
            whole
        })
    }
}
