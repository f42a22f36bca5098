//! Binning a table that is in parts: chunks of one process, or the rows of several workers.
//!
//! The cuts and the bins are those that the whole would get in one piece.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tensorwood_base::{Cpu, Result, memory};
use tensorwood_collective::Group;
use tensorwood_table::{Schema, View};

use super::build::check_room;
use super::encode::Encoder;
use super::sketch::Sampling;
use super::survey::Survey;
use super::{Bins, Column, CutSource, Cuts, Pages, Shape, Store};
use crate::columns::{for_each_tile, group_len, read_sparse};

/// Dense columns are surveyed this many at a time, since each holds a sample meanwhile.
const SURVEYED_TOGETHER: usize = 256;

/// Takes the rows of one part, and their numbers.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Range<usize>, &View) -> Result<()>;

/// Where to keep pages, and about how many bytes of bins each is to have.
#[derive(Clone, Copy)]
pub(crate) struct Paging<'a> {
    pub folder: &'a Path,
    pub page_bytes: usize,
}

/// This process's rows.
pub(crate) struct Parts<'a> {
    pub rows: usize,
    pub schema: &'a Schema,
    pub is_sparse: bool,
    /// Visits the same parts, in order, whenever it is called.
    pub for_each: &'a dyn Fn(Visit) -> Result<()>,
}

impl Parts<'_> {
    /// Their bins, in pages or else in memory. Cuts that are not given are those of the rows of all
    /// of `group`, in the order of its ranks.
    pub fn bin(
        &self,
        cpu: Cpu,
        group: &Group,
        source: CutSource,
        paging: Option<Paging>,
    ) -> Result<Store> {
        let group = if source.given().is_some() { Group::alone() } else { group };
        let (rules, given) = (source.rules(cpu, group, self.rows)?, source.given());
        let (sampling, all_rows) = (rules.as_ref().map(Sampling::new), group.sum(self.rows)?);
        check_room(0, self.schema.columns, None)?;
        let features = Vec::from_iter(0..self.schema.columns);
        let together = if group.any(self.is_sparse)? { usize::MAX } else { SURVEYED_TOGETHER };
        let (mut cuts, mut shapes, mut sizes) = (Vec::new(), Vec::new(), Vec::new());
        for features in features.chunks(together) {
            if let Some(rules) = rules.as_ref().filter(|_| !self.is_sparse) {
                let sampled = features.len() * rules.sample_size().min(self.rows);
                memory::check(sampled, size_of::<u64>(), "the samples that choose the bins")?;
            }
            let start = |&feature: &usize| Survey::new(self.schema, sampling.as_ref(), feature, 0);
            let mut surveys: Vec<_> = features.iter().map(start).collect();
            while surveys.iter().any(Survey::is_open) {
                let mut open: Vec<_> = surveys.iter_mut().filter(|s| s.is_open()).collect();
                sizes = self.survey(cpu, &mut open)?;
                Survey::pool(group, &mut open)?;
                cpu.for_each(open, Survey::end_pass)?;
            }
            for survey in surveys {
                let (own, shape) = survey.finish(given.map(|cuts| &cuts[..]), all_rows)?;
                cuts.push(own);
                shapes.push(shape);
            }
        }
        let cuts = given.cloned().unwrap_or_else(|| cuts.into());
        let Some(Paging { folder, page_bytes }) = paging.filter(|_| !sizes.is_empty()) else {
            let columns = shapes.iter().map(|&shape| Column::zeros(shape, 0)).collect();
            let mut whole = Bins { rows: self.rows, cuts: cuts.clone(), columns };
            self.encode(cpu, &cuts, &shapes, &[self.rows], |bins| {
                whole = bins;
                Ok(())
            })?;
            return Ok(Store::Memory(whole.into()));
        };
        let mut pages = Pages::new(folder, cuts.clone(), shapes.clone())?;
        let lengths = page_lengths(&sizes, page_bytes);
        self.encode(cpu, &cuts, &shapes, &lengths, |bins| pages.push(cpu, &bins))?;
        Ok(Store::Disk(pages.into()))
    }

    /// One pass. Returns the rows of each part that has any, and about the bytes of their bins.
    fn survey(&self, cpu: Cpu, surveys: &mut [&mut Survey]) -> Result<Vec<(usize, usize)>> {
        let (mut sizes, level) = (Vec::new(), cpu.level());
        (self.for_each)(&mut |rows, view| {
            let cpu = cpu.for_work(5 * view.entries());
            let bytes = view.entries() * if view.is_sparse() { 5 } else { 1 };
            sizes.extend((!rows.is_empty()).then_some((rows.len(), bytes)));
            if view.is_sparse() {
                let columns = read_sparse(cpu, view)?;
                return cpu.for_each(surveys.chunks_mut(64), |surveys| {
                    for survey in surveys {
                        let (present, values) = &columns[survey.feature];
                        survey.add(
                            level,
                            present.iter().map(|&row| rows.start + row as usize),
                            values,
                        );
                    }
                });
            }
            let groups = surveys.chunks_mut(group_len(cpu, surveys.len()));
            let outcomes = cpu.map(groups, |surveys| {
                let features = Vec::from_iter(surveys.iter().map(|survey| survey.feature as u32));
                for_each_tile(cpu, view, &features, |k, at, values| {
                    surveys[k].add(level, rows.start + at.start..rows.start + at.end, values)
                })
            })?;
            outcomes.into_iter().collect()
        })?;
        Ok(sizes)
    }

    /// Gives `take` runs of rows of these `lengths`, each of whole parts.
    fn encode(
        &self,
        cpu: Cpu,
        cuts: &Arc<[Cuts]>,
        shapes: &[Shape],
        lengths: &[usize],
        mut take: impl FnMut(Bins) -> Result<()>,
    ) -> Result<()> {
        let encoders = cuts.iter().zip(shapes).map(|(cuts, &shape)| Encoder::new(cuts, shape));
        let (encoders, level) = (Vec::from_iter(encoders), cpu.level());
        let features = Vec::from_iter(0..shapes.len() as u32);
        let (mut page, mut filled) = (0, 0);
        let (mut columns, mut entries) = (Vec::new(), Vec::<(Vec<u32>, Vec<f32>)>::new());
        (self.for_each)(&mut |rows, view| {
            let Some(&length) = lengths.get(page).filter(|_| !rows.is_empty()) else {
                return Ok(());
            };
            let cpu = cpu.for_work(5 * view.entries());
            if view.is_sparse() {
                entries.resize_with(shapes.len(), Default::default);
                for (all, (present, values)) in entries.iter_mut().zip(read_sparse(cpu, view)?) {
                    all.0.extend(present.into_iter().map(|row| row + filled as u32));
                    all.1.extend(values);
                }
            } else {
                if filled == 0 {
                    check_room(length, shapes.len(), None)?;
                    columns = shapes.iter().map(|&shape| Column::zeros(shape, length)).collect();
                }
                let len = group_len(cpu, shapes.len());
                let groups = columns.chunks_mut(len).zip(features.chunks(len));
                let outcomes = cpu.map(groups, |(columns, features)| {
                    for_each_tile(cpu, view, features, |k, at, values| {
                        encoders[features[k] as usize].put(
                            level,
                            &mut columns[k],
                            filled + at.start,
                            values,
                        )
                    })
                })?;
                outcomes.into_iter().collect::<Result<()>>()?;
            }
            filled += rows.len();
            if filled < length {
                return Ok(());
            }
            (page, filled) = (page + 1, 0);
            if view.is_sparse() {
                columns = cpu
                    .map(entries.drain(..).zip(&encoders), |((present, values), encoder)| {
                        encoder.sparse(level, length, present, values)
                    })?;
            }
            take(Bins { rows: length, cuts: cuts.clone(), columns: std::mem::take(&mut columns) })
        })
    }
}

/// The rows of each page, which takes parts of these `sizes` until it has `page_bytes`.
fn page_lengths(sizes: &[(usize, usize)], page_bytes: usize) -> Vec<usize> {
    let (mut lengths, mut filled) = (Vec::new(), usize::MAX);
    for &(rows, bytes) in sizes {
        if filled >= page_bytes {
            lengths.push(0);
            filled = 0;
        }
        *lengths.last_mut().expect("a page is open") += rows;
        filled += bytes;
    }
    lengths
}
