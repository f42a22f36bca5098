//! Binning a table that is on a GPU. The GPU finds each column's distinct values, or draws the
//! sample that the CPU would, and only those come to the host to be turned into cuts. The rare column
//! that needs a second sample comes whole.

use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result, blocks};
use tensorwood_collective::Group;
use tensorwood_cuda::Grid;
use tensorwood_table::Schema;

use super::bins::Place;
use super::{DeviceBins, DeviceTable, NONE, WARP, address, kernels};
use crate::bin::{CutRules, Cuts, Sampling, Shape, check_rows};

const LEVELS: usize = 32;
/// Samples come to the host for this many columns at a time.
const FETCHED_TOGETHER: usize = 8;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Survey {
    by_level: [u32; LEVELS],
    weightless: u32,
    distinct: u32,
    codes: u32,
    weighty_codes: u32,
}

impl Survey {
    /// How many values have a priority below 2³¹ halved `level` times.
    fn below(&self, level: usize) -> usize {
        self.by_level[level..].iter().map(|&count| count as usize).sum()
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Encoding {
    place: Place,
    first_cut: usize,
    cuts: u32,
    has_missing: u32,
    listed: usize,
}

impl DeviceBins {
    /// `schema` must be the table's own.
    pub fn new(
        cpu: Cpu,
        table: &DeviceTable,
        schema: &Schema,
        max_bin: u32,
        weights: Option<&[f32]>,
    ) -> Result<Self> {
        let (gpu, mut array, [rows, columns]) = (&table.gpu, table.raw, table.shape());
        check_rows(rows)?;
        array.blanks[0] = schema.missing;
        let (module, rules) =
            (kernels(gpu)?, CutRules::new(cpu, Group::alone(), rows, weights, max_bin)?);
        // Without weights, kernels work the priorities out.
        let priorities = weights.map(|_| gpu.upload(&rules.priorities())).transpose()?;
        let (stream, sampling) = (CutRules::stream(), OnceLock::new());
        let across = columns.div_ceil(WARP);
        let down = (8 * gpu.processors()).div_ceil(across.max(1)).min(rows.div_ceil(256));
        let grid = Grid { blocks: [across, down], ..Grid::of(0) };

        let set_size = (4 * rows.min(max_bin as usize) + 2).next_power_of_two();
        let (sets, surveys) =
            (gpu.zeros::<u32>(columns * set_size)?, gpu.zeros::<Survey>(columns)?);
        // SAFETY: there is a zeroed set and survey for each column, and a priority for each row or none.
        unsafe {
            module.launch(
                c"survey",
                grid,
                &[
                    &array,
                    &address(&priorities),
                    &stream,
                    &u64::from(max_bin),
                    &set_size,
                    &sets,
                    &surveys,
                ],
            )
        }?;
        let (surveys, sets) = (surveys.download(0..columns)?, sets.download(0..sets.len())?);

        let needs_sample = |column: usize| {
            surveys[column].distinct > max_bin && !schema.kind(column).is_categorical()
        };
        let (mut limits, mut starts) = (vec![0_u32; columns], vec![0; columns + 1]);
        for (column, survey) in surveys.iter().enumerate() {
            let fits = |&level: &usize| survey.below(level) <= rules.sample_size();
            let level = (0..LEVELS).find(fits).filter(|_| needs_sample(column));
            limits[column] = level.map_or(0, |level| 1 << (31 - level));
            starts[column + 1] = starts[column] + level.map_or(0, |level| survey.below(level));
        }
        let (bounds, ends, sample) =
            (gpu.upload(&limits)?, gpu.upload(&starts)?, gpu.allocate::<u64>(starts[columns])?);
        // SAFETY: the survey counted the values that each column appends, and there is that room.
        unsafe {
            module.launch(
                c"draw_sample",
                grid,
                &[&array, &address(&priorities), &stream, &bounds, &ends, &sample],
            )
        }?;
        gpu.finish()?;

        let together = FETCHED_TOGETHER.min(columns.div_ceil(cpu.threads())).max(1);
        let groups = blocks(0..columns, together);
        let learnt = cpu.for_work(20 * starts[columns]).map(groups, |group| {
            let mut samples = &mut sample.download(starts[group.start]..starts[group.end])?[..];
            let learn = |column: usize| {
                let survey = &surveys[column];
                let sample = samples
                    .split_off_mut(..starts[column + 1] - starts[column])
                    .unwrap_or_default();
                let (cuts, is_lossless) = if schema.kind(column).is_categorical() {
                    (Cuts::Categories { count: survey.weighty_codes }, true)
                } else if needs_sample(column) {
                    let values = rules.weigh(sample, limits[column].leading_zeros());
                    if rules.is_crowded(&values) {
                        let whole = table.column(column, schema.missing)?;
                        (sampling.get_or_init(|| Sampling::new(&rules)).cuts(&whole), false)
                    } else {
                        (rules.of_weighted(&values, survey.below(0)), false)
                    }
                } else {
                    (
                        rules.of_distinct(sets[column * set_size..][..set_size].to_vec()),
                        !rules.has_weightless_rows,
                    )
                };
                let has_missing = survey.below(0) + (survey.weightless as usize) < rows;
                Ok((Shape::new(&cuts, survey.codes, has_missing, is_lossless), cuts))
            };
            group.map(learn).collect::<Result<Vec<_>>>()
        })?;
        drop(sample);
        let learnt = learnt.into_iter().collect::<Result<Vec<_>>>()?;
        let (shapes, cuts): (Vec<_>, Vec<_>) = learnt.into_iter().flatten().unzip();

        let is_listed: Vec<bool> = shapes.iter().map(|shape| shape.height > 256).collect();
        let entries = rows * is_listed.iter().filter(|&&is| is).count();
        let bins =
            Self::zeros(gpu, rows, cuts.into(), shapes, |column| is_listed[column], entries)?;
        let (mut encodings, mut thresholds, mut listed) = (Vec::new(), Vec::<f32>::new(), 0);
        for ((&place, cuts), shape) in bins.places.iter().zip(&*bins.cuts).zip(&bins.shapes) {
            let (first_cut, cuts) = (thresholds.len(), cuts.thresholds());
            thresholds.extend(cuts.unwrap_or_default());
            let cuts = cuts.map_or(NONE, |cuts| cuts.len() as u32);
            encodings.push(Encoding {
                place,
                first_cut,
                cuts,
                has_missing: shape.has_missing.into(),
                listed,
            });
            listed += usize::from(place.is_listed());
        }
        let (encodings, thresholds) = (gpu.upload(&encodings)?, gpu.upload(&thresholds)?);
        // SAFETY: there is an encoding for each column, and room for each row's listed cells.
        unsafe {
            module.launch(c"encode", grid, &[&array, &encodings, &thresholds, &listed, &bins.raw()])
        }?;
        gpu.finish()?;
        Ok(bins)
    }
}
