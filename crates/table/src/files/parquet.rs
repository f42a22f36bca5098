//! Parquet files.

use std::fmt::Display;
use std::io::{BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tensorwood_base::{Error, Result, error};

use super::Places;
use super::history::Tally;
use super::reader::Reader;
use super::request::{Expect, Wanted};
use super::source::{Stored, Stream};
use crate::Column;

const BATCH_ROWS: usize = 1 << 16;

/// Columns are decoded in bands, of which each thread gets about this many.
const BANDS_PER_THREAD: usize = 8;

/// What pandas calls the index that it stores beside a frame's columns.
const PANDAS_INDEX: &str = "__index_level_";

pub(super) fn recognises(start: &[u8]) -> bool {
    start.starts_with(b"PAR1") && start.iter().any(|&byte| byte == 0 || byte == 0x15)
}

/// Gives `reader` the file's rows, in at least one piece.
pub(super) fn read(file: Stored, reader: &mut Reader) -> Result<()> {
    let metadata =
        guarded(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()).map_err(damaged))?;
    let name =
        |name: &String| if name.starts_with(PANDAS_INDEX) { String::new() } else { name.clone() };
    let header = Vec::from_iter(metadata.schema().fields().iter().map(|field| name(field.name())));
    let (mut plan, cpu) = (reader.request.plan(&header)?, reader.cpu);

    let mut fields = Vec::from_iter(plan.columns.iter().map(|wanted| wanted.field));
    fields.sort_unstable();
    fields.dedup();
    let row_bytes = size_of::<f64>() * fields.len().max(1);
    let piece_rows = reader.piece_bytes.map_or(usize::MAX, |bytes| bytes.div_ceil(row_bytes));
    let width = fields.len().div_ceil(cpu.threads() * BANDS_PER_THREAD).max(1);
    // A reader of no columns still counts the rows.
    let bands = fields.chunks(width).chain(fields.is_empty().then_some(&[][..]));
    let batch_rows = BATCH_ROWS.min(piece_rows);
    let mut bands = Vec::from_iter(bands.map(|band| batches(&file, &metadata, band, batch_rows)));

    let groups = metadata.metadata().row_groups().iter();
    let (stated, mut start): (i128, _) =
        (groups.map(|group| i128::from(group.num_rows())).sum(), 0);
    loop {
        let parts = cpu.map(&mut bands, |batches| guarded(|| take(batches, piece_rows)))?;
        let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
        let rows = parts[0].iter().map(RecordBatch::num_rows).sum();
        let is_last = rows < piece_rows;
        if is_last && stated != (start + rows) as i128 {
            return Err(damaged("its count of rows is damaged"));
        }
        if rows == 0 && start > 0 {
            return Ok(());
        }
        reader.history.apply(&mut plan)?;
        let column = |wanted: &Wanted| {
            let place = fields.partition_point(|&field| field < wanted.field);
            let chunks = parts[place / width].iter().map(|batch| batch.column(place % width));
            guarded(|| to_column(&metadata, wanted, chunks.map(Arc::clone).collect(), rows))
        };
        let columns = cpu.map(&plan.columns, column)?.into_iter().collect::<Result<Vec<_>>>()?;
        let columns = columns.into_iter().map(|column| (column, Tally::default())).collect();
        reader.take(&plan, rows, columns, Places::rows_from(start))?;
        if is_last {
            return Ok(());
        }
        start += rows;
    }
}

/// The next batches, until they have so many `rows`.
fn take(
    batches: &mut impl Iterator<Item = Result<RecordBatch>>,
    mut rows: usize,
) -> Result<Vec<RecordBatch>> {
    let mut taken = Vec::new();
    while rows > 0
        && let Some(batch) = batches.next().transpose()?
    {
        rows = rows.saturating_sub(batch.num_rows());
        taken.push(batch);
    }
    Ok(taken)
}

/// The rows of some fields, at most `size` at a time. No batch crosses a row group, since it would
/// then get other categories than the file gives.
fn batches<'a>(
    file: &'a Stored,
    metadata: &'a ArrowReaderMetadata,
    fields: &[usize],
    size: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + use<'a> {
    let projection = ProjectionMask::roots(metadata.parquet_schema(), fields.iter().copied());
    let open = move |group| {
        ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
            .with_projection(projection.clone())
            .with_row_groups(vec![group])
            .with_batch_size(size)
            .build()
            .map_err(damaged)
    };
    (0..metadata.metadata().num_row_groups()).flat_map(move |group| {
        let (reader, failure) = open(group)
            .map_or_else(|error| (None, Some(Err(error))), |reader| (Some(reader), None));
        reader.into_iter().flatten().map(|batch| batch.map_err(damaged)).chain(failure)
    })
}

fn to_column(
    metadata: &ArrowReaderMetadata,
    wanted: &Wanted,
    mut chunks: Vec<ArrayRef>,
    rows: usize,
) -> Result<Column<'static>> {
    if chunks.is_empty() {
        chunks.push(new_empty_array(metadata.schema().field(wanted.field).data_type()));
    }
    let column = Column::from_arrow(&chunks)
        .map_err(|error| error.context(format!("column `{}`", wanted.name)))?;
    match wanted.expect {
        _ if column.rows() != rows => Err(damaged("its columns differ in length")),
        Expect::Categories(None) => column.into_categorical(),
        _ => Ok(column),
    }
}

/// The decoder asserts, rather than fails, on some kinds of damage.
fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged("it is damaged")))
}

fn damaged(cause: impl Display) -> Error {
    error!("cannot read this Parquet file: {cause}")
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.len()
    }
}

/// The library's own reader of files moves their position, so threads cannot share it.
impl ChunkReader for Stored {
    type T = BufReader<Stream>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.read_from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF(format!("it has no {length} bytes from byte {start}")));
        }
        let mut bytes = vec![0; length];
        self.read_from(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
