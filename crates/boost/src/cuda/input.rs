//! Rows for prediction and SHAP values, as kernels read them.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Cpu, Result, interrupt};
use tensorwood_cuda::{Buffer, Gpu};
use tensorwood_table::{Kind, Reading, Schema, View, Zeros};

use super::table::RawArray;
use super::{DeviceTable, NONE};

/// Values that are copied from the host at a time.
const UPLOADED_TOGETHER: usize = 1 << 24;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Used {
    column: u32,
    codes: u32,
}

/// Rows, and the way that a model reads them.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Device(&'a DeviceTable<'a>, &'a Schema, Reading),
    Host(Cpu, &'a View<'a>),
}

/// Some of an input's rows, on the GPU.
pub(super) struct Batch<'a> {
    pub rows: Range<usize>,
    pub array: RawArray,
    /// Where `array` has each of the wanted features.
    pub used: &'a Buffer<Used>,
    /// Kernels set it if a value is not a code that its column may hold.
    pub is_odd: &'a Buffer<u32>,
}

impl Input<'_> {
    pub fn rows(&self) -> usize {
        match self {
            Self::Device(table, ..) => table.raw.rows,
            Self::Host(_, view) => view.rows(),
        }
    }

    /// Visits the rows in batches of at most `most_rows`, and waits for the work that is queued.
    ///
    /// Returns false if that work is void, because the rows hold codes that the model does not know.
    /// What those mean is for a [`View`] to say.
    pub(super) fn for_each_batch(
        self,
        gpu: &Gpu,
        features: &[u32],
        most_rows: usize,
        mut visit: impl FnMut(Batch) -> Result<()>,
    ) -> Result<bool> {
        let (rows, is_odd) = (self.rows(), gpu.zeros(1)?);
        let batches = |step: usize| {
            (0..rows)
                .step_by(step.max(1))
                .map(move |start| start..rows.min(start.saturating_add(step.max(1))))
        };
        match self {
            Self::Device(table, schema, reading) => {
                let sources = schema.sources(&table.outline()?, reading)?;
                let used = features.iter().map(|&feature| Used {
                    column: sources.get(feature as usize).copied().unwrap_or(feature),
                    codes: match schema.kind(feature as usize) {
                        Kind::Number | Kind::Codes { count: None } => NONE,
                        Kind::Codes { count: Some(count) } => *count,
                        // Under a name, a number may be a category rather than its code.
                        Kind::Named(_) if table.names().is_some() => 0,
                        Kind::Named(categories) => categories.len() as u32,
                    },
                });
                let (used, mut array) = (gpu.upload(&used.collect::<Vec<_>>())?, table.raw);
                let zero = if schema.zeros == Zeros::ZeroIsAbsent { 0.0 } else { f32::NAN };
                array.blanks = [reading.missing.unwrap_or(schema.missing), zero];
                for rows in batches(most_rows) {
                    visit(Batch {
                        array: array.rows(rows.clone()),
                        rows,
                        used: &used,
                        is_odd: &is_odd,
                    })?;
                    interrupt::poll()?;
                }
            }
            Self::Host(cpu, view) => {
                let used: Vec<_> =
                    (0..features.len() as u32).map(|column| Used { column, codes: NONE }).collect();
                let (used, mut values) = (gpu.upload(&used)?, Vec::new());
                for rows in batches(most_rows.min(UPLOADED_TOGETHER / features.len().max(1))) {
                    values.resize(rows.len() * features.len(), 0.0);
                    let share = features.len().div_ceil(cpu.threads()).max(1);
                    cpu.for_each(
                        features.chunks(share).zip(values.chunks_mut(share * rows.len())),
                        |(features, out)| {
                            view.read_columns(cpu.level(), features, rows.clone(), out, rows.len());
                        },
                    )?;
                    let values = gpu.upload(&values)?;
                    let array =
                        RawArray::of(&values, [rows.len(), features.len()], [1, rows.len()]);
                    visit(Batch { rows, array, used: &used, is_odd: &is_odd })?;
                }
            }
        }
        Ok(is_odd.download(0..1)? == [0])
    }
}
