//! Binning a table: learning about each column, and then encoding it.

use std::sync::Arc;

use fearless_simd::Simd;
use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, dispatch, ensure};
use tensorwood_table::{MAX_CATEGORIES, Schema, View};

use super::sketch::{Sampling, Sketch};
use super::{Bin, Bins, Column, CutRules, Cuts, Packed, Shape, with_packed};
use crate::columns::{for_each_tile, map_groups, read_sparse};
use crate::rank::{RUN, Ranker};

/// A sparse column with more than one row in this many is stored densely.
const DENSE_FROM_ONE_IN: usize = 4;

/// Where a table's cuts come from.
#[derive(Clone, Copy)]
pub(crate) enum CutSource<'a> {
    /// Its own values: a bin for each if there are at most `max_bin`, or else weighted quantiles.
    Values { max_bin: u32, weights: Option<&'a [f32]> },
    /// Another table.
    Given(&'a Arc<[Cuts]>),
}

impl Bins {
    pub fn new(cpu: Cpu, view: &View, schema: &Schema, source: CutSource) -> Result<Self> {
        let rows = view.rows();
        check_rows(rows)?;
        let (rules, given) = match source {
            CutSource::Values { max_bin, weights } => {
                (Some(CutRules::new(rows, weights, max_bin)), None)
            }
            CutSource::Given(cuts) => (None, Some(cuts)),
        };
        let cpu = cpu.for_work(rows * view.columns() * 5);
        let sampling = rules.as_ref().map(Sampling::new);
        let job = Job { view, schema, sampling, given, level: cpu.level() };
        let binned = if view.is_sparse() {
            job.bin_sparse(cpu)
        } else {
            map_groups(cpu, view, |group| job.bin_group(cpu, group))
        }?;
        let (cuts, columns): (Vec<_>, _) = binned.into_iter().unzip();
        Ok(Self { rows, cuts: given.cloned().unwrap_or_else(|| cuts.into()), columns })
    }
}

/// A row's number fits 32 bits, with the greatest kept for none.
pub(crate) fn check_rows(rows: usize) -> Result<()> {
    ensure!(rows < u32::MAX as usize, "a table may have {} rows, not {rows}", u32::MAX - 1);
    Ok(())
}

struct Job<'a> {
    view: &'a View<'a>,
    schema: &'a Schema,
    sampling: Option<Sampling<'a>>,

    given: Option<&'a Arc<[Cuts]>>,
    level: Level,
}

impl Job<'_> {
    fn bin_group(&self, cpu: Cpu, features: &[u32]) -> Result<Vec<(Cuts, Column)>> {
        let rows = self.view.rows();
        let mut surveys: Vec<_> = features.iter().map(|&f| self.survey(f as usize, rows)).collect();
        while surveys.iter().any(Survey::is_open) {
            let mut open: Vec<_> = surveys.iter_mut().filter(|survey| survey.is_open()).collect();
            let features: Vec<_> = open.iter().map(|survey| survey.feature as u32).collect();
            for_each_tile(cpu, self.view, &features, |k, rows, values| {
                open[k].add(self.level, rows, values)
            })?;
            open.into_iter().for_each(Survey::end_pass);
        }
        let encoders = surveys.into_iter().map(|survey| self.encoder(survey, rows));
        let mut encoders = encoders.collect::<Result<Vec<_>>>()?;
        for_each_tile(cpu, self.view, features, |k, rows, values| {
            encoders[k].put(self.level, rows.start, values)
        })?;
        Ok(encoders.into_iter().map(|encoder| (encoder.cuts, encoder.column)).collect())
    }

    fn bin_sparse(&self, cpu: Cpu) -> Result<Vec<(Cuts, Column)>> {
        let rows = self.view.rows();
        let bin = |(feature, (present, values)): (usize, (Vec<u32>, Vec<f32>))| {
            let mut survey = self.survey(feature, values.len());
            while survey.is_open() {
                survey.add(self.level, present.iter().map(|&row| row as usize), &values);
                survey.end_pass();
            }
            let (values, present) = if values.len() * DENSE_FROM_ONE_IN > rows {
                let mut dense = vec![f32::NAN; rows];
                present.iter().zip(values).for_each(|(&row, value)| dense[row as usize] = value);
                (dense, None)
            } else {
                (values, Some(present))
            };
            let mut encoder = self.encoder(survey, values.len())?;
            encoder.put(self.level, 0, &values);
            Ok((encoder.cuts, Column { present, ..encoder.column }))
        };
        cpu.map(read_sparse(cpu, self.view)?.into_iter().enumerate(), bin)?.into_iter().collect()
    }

    fn survey(&self, feature: usize, values: usize) -> Survey<'_> {
        let is_categorical = self.schema.kind(feature).is_categorical();
        let sketch = self.sampling.as_ref().map(|all| Sketch::new(all, is_categorical, values));
        Survey {
            feature,
            sketch,
            cuts: None,
            passes: 0,
            present: 0,
            codes: is_categorical.then_some((0.0, 0.0)),
        }
    }

    fn encoder(&self, survey: Survey, len: usize) -> Result<Encoder> {
        let (cuts, is_lossless) = match (survey.cuts, self.given) {
            (Some(learnt), _) => learnt,
            (None, given) => {
                (given.expect("cuts are sketched or given")[survey.feature].clone(), false)
            }
        };
        let (least, greatest) = survey.codes.unwrap_or_default();
        ensure!(
            least >= 0.0 && greatest < MAX_CATEGORIES as f32,
            "column {} holds category codes, which must be from 0 to {}, but it has {}",
            survey.feature,
            MAX_CATEGORIES - 1,
            if least < 0.0 { least } else { greatest },
        );
        let has_missing = survey.present < self.view.rows();
        let shape = Shape::new(&cuts, greatest as u32 + 1, has_missing, is_lossless);
        let column = Column { bins: Packed::zeros(shape.height, len), present: None, shape };
        let ranker = cuts.thresholds().map(Ranker::new);
        Ok(Encoder { cuts, ranker, column })
    }
}

/// What is learnt of a column before it is encoded.
struct Survey<'a> {
    feature: usize,
    /// Until it has given the cuts, with whether they are lossless.
    sketch: Option<Sketch<'a>>,
    cuts: Option<(Cuts, bool)>,
    passes: usize,
    /// Values that are not missing.
    present: usize,
    /// For categories, the least and the greatest code.
    codes: Option<(f32, f32)>,
}

impl Survey<'_> {
    /// Whether it needs a pass over the column.
    fn is_open(&self) -> bool {
        self.passes == 0 || self.sketch.is_some()
    }

    fn end_pass(&mut self) {
        self.passes += 1;
        self.cuts = self.sketch.as_mut().and_then(Sketch::end_pass);
        if self.cuts.is_some() {
            self.sketch = None;
        } else if self.sketch.is_some() {
            self.present = 0;
        }
    }

    fn add(&mut self, level: Level, rows: impl Iterator<Item = usize> + Clone, values: &[f32]) {
        dispatch!(level, _simd => {
            self.present += values.iter().filter(|value| !value.is_nan()).count();
            if let Some(sketch) = &mut self.sketch {
                sketch.add(rows, values);
            }
        });
        if let Some(codes) = &mut self.codes {
            *codes =
                values.iter().fold(*codes, |(low, high), &code| (low.min(code), high.max(code)));
        }
    }
}

/// Fills a column.
struct Encoder {
    cuts: Cuts,
    /// None for categories, whose codes are their bins.
    ranker: Option<Ranker>,
    column: Column,
}

impl Encoder {
    fn put(&mut self, level: Level, start: usize, values: &[f32]) {
        let (ranker, first) = (self.ranker.as_ref(), u32::from(self.column.shape.has_missing));
        with_packed!(&mut self.column.bins, bins => {
            let bins = &mut bins[start..][..values.len()];
            dispatch!(level, simd => encode(simd, ranker, first, values, bins));
        });
    }
}

#[inline(always)]
fn encode<S: Simd, B: Bin>(
    simd: S,
    ranker: Option<&Ranker>,
    first: u32,
    values: &[f32],
    bins: &mut [B],
) {
    for (values, bins) in values.chunks(RUN).zip(bins.chunks_mut(RUN)) {
        let mut run = [0.0; RUN];
        run[..values.len()].copy_from_slice(values);
        let ranks = match ranker {
            Some(ranker) => ranker.rank(simd, &run),
            None => run.map(|code| code as u32),
        };
        for ((bin, rank), value) in bins.iter_mut().zip(ranks).zip(run) {
            *bin = B::narrow(if value.is_nan() { 0 } else { first + rank });
        }
    }
}
