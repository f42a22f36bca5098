//! Binning a table that is in one piece: learning about each column, and then encoding it.

use std::sync::Arc;

use tensorwood_base::simd::Level;
use tensorwood_base::{Cpu, Result, ensure, memory};
use tensorwood_collective::Group;
use tensorwood_table::{Schema, View};

use super::encode::Encoder;
use super::sketch::Sampling;
use super::survey::Survey;
use super::{Bins, Column, CutRules, Cuts};
use crate::columns::{for_each_tile, map_groups, read_sparse};

/// Where a table's cuts come from.
#[derive(Clone, Copy)]
pub(crate) enum CutSource<'a> {
    /// Its own values: a bin for each if there are at most `max_bin`, or else weighted quantiles.
    Values { max_bin: u32, weights: Option<&'a [f32]> },
    /// Another table.
    Given(&'a Arc<[Cuts]>),
}

impl<'a> CutSource<'a> {
    /// The rules to learn the cuts by, unless they are given.
    pub(super) fn rules(
        self,
        cpu: Cpu,
        group: &Group,
        rows: usize,
    ) -> Result<Option<CutRules<'a>>> {
        check_rows(rows)?;
        let Self::Values { max_bin, weights } = self else { return Ok(None) };
        memory::check(rows, size_of::<u32>(), format_args!("binning {rows} rows"))?;
        CutRules::new(cpu, group, rows, weights, max_bin).map(Some)
    }

    pub(super) fn given(self) -> Option<&'a Arc<[Cuts]>> {
        if let Self::Given(cuts) = self { Some(cuts) } else { None }
    }
}

impl Bins {
    pub fn new(cpu: Cpu, view: &View, schema: &Schema, source: CutSource) -> Result<Self> {
        let rows = view.rows();
        check_room(rows, view.columns(), view.is_sparse().then(|| view.entries()))?;
        let (rules, given) = (source.rules(cpu, Group::alone(), rows)?, source.given());
        let cpu = cpu.for_work(rows * view.columns() * 5);
        let (sampling, level) = (rules.as_ref().map(Sampling::new), cpu.level());
        let job = Job { view, schema, sampling, given: given.map(|cuts| &cuts[..]), level };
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

/// Checks that there is memory to bin a table, which has so many `entries` if it is sparse.
pub(super) fn check_room(rows: usize, columns: usize, entries: Option<usize>) -> Result<()> {
    const BYTES_A_COLUMN: usize = 256;
    let cells = entries.map_or(rows.saturating_mul(columns), |entries| 9 * entries);
    let bytes = cells.saturating_add(columns.saturating_mul(BYTES_A_COLUMN));
    memory::check(bytes, 1, format_args!("the bins of {rows} rows and {columns} columns"))
}

struct Job<'a> {
    view: &'a View<'a>,
    schema: &'a Schema,
    sampling: Option<Sampling<'a>>,
    given: Option<&'a [Cuts]>,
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
        let start = |survey: Survey| {
            let (cuts, shape) = survey.finish(self.given, rows)?;
            Ok((Encoder::new(&cuts, shape), (cuts, Column::zeros(shape, rows))))
        };
        let (encoders, mut binned): (Vec<_>, Vec<_>) =
            surveys.into_iter().map(start).collect::<Result<_>>()?;
        for_each_tile(cpu, self.view, features, |k, rows, values| {
            encoders[k].put(self.level, &mut binned[k].1, rows.start, values)
        })?;
        Ok(binned)
    }

    fn bin_sparse(&self, cpu: Cpu) -> Result<Vec<(Cuts, Column)>> {
        let rows = self.view.rows();
        let bin = |(feature, (present, values)): (usize, (Vec<u32>, Vec<f32>))| {
            let mut survey = self.survey(feature, values.len());
            while survey.is_open() {
                survey.add(self.level, present.iter().map(|&row| row as usize), &values);
                survey.end_pass();
            }
            let (cuts, shape) = survey.finish(self.given, rows)?;
            let column = Encoder::new(&cuts, shape).sparse(self.level, rows, present, values);
            Ok((cuts, column))
        };
        cpu.map(read_sparse(cpu, self.view)?.into_iter().enumerate(), bin)?.into_iter().collect()
    }

    fn survey(&self, feature: usize, values: usize) -> Survey<'_> {
        Survey::new(self.schema, self.sampling.as_ref(), feature, values)
    }
}
