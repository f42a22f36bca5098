//! Parquet files.

use std::fmt::Display;
use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::file::reader::ChunkReader;
use tensorwood_base::{Cpu, Error, Result, error};

use super::request::{Expect, Plan, Wanted};
use super::stream::Reader;
use super::{Data, Request};
use crate::Column;

const BATCH_ROWS: usize = 1 << 16;

/// What pandas calls the index that it stores beside a frame's columns.
const PANDAS_INDEX: &str = "__index_level_";

/// A file that is streamed is read about this many values at a time.
const PIECE_VALUES: usize = 1 << 21;

pub(super) fn read(bytes: Vec<u8>, request: &Request, cpu: Cpu) -> Result<Data> {
    guarded(|| decode(bytes.into(), request, cpu))
}

/// Gives `reader` the file's rows, in at least one piece.
pub(super) fn stream(file: &File, reader: &mut Reader) -> Result<()> {
    let metadata =
        guarded(|| ArrowReaderMetadata::load(file, ArrowReaderOptions::new()).map_err(damaged))?;
    let mut fields = Vec::from_iter(
        plan(&metadata, reader.request())?.columns.iter().map(|wanted| wanted.field),
    );
    fields.sort_unstable();
    fields.dedup();
    let source = || file.try_clone().map_err(damaged);
    let size = PIECE_VALUES.div_ceil(fields.len().max(1));
    let (mut batches, mut start) = (batches(source, &metadata, &fields, size), 0);
    loop {
        let batch = guarded(|| batches.next().transpose())?;
        let rows = batch.as_ref().map_or(0, RecordBatch::num_rows);
        if rows == 0 && start > 0 {
            return Ok(());
        }
        let column = |wanted: &Wanted| {
            let place = fields.partition_point(|&field| field < wanted.field);
            let chunks = batch.iter().map(|batch| Arc::clone(batch.column(place)));
            to_column(&metadata, wanted, chunks.collect(), rows)
        };
        let cpu = reader.cpu;
        reader.take(|request| {
            let plan = plan(&metadata, request)?;
            let columns = cpu.map(&plan.columns, column)?.into_iter().collect::<Result<_>>()?;
            plan.finish(rows, columns, |row| format!("row {}", start + row))
        })?;
        if rows == 0 {
            return Ok(());
        }
        start += rows;
    }
}

/// The rows of some fields, at most `size` at a time. No batch crosses a row group, since it would
/// then get other categories than the file gives.
fn batches<'a, Source: ChunkReader + 'static>(
    source: impl Fn() -> Result<Source> + 'a,
    metadata: &'a ArrowReaderMetadata,
    fields: &'a [usize],
    size: usize,
) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
    let open = move |group| {
        ParquetRecordBatchReaderBuilder::new_with_metadata(source()?, metadata.clone())
            .with_projection(ProjectionMask::roots(
                metadata.parquet_schema(),
                fields.iter().copied(),
            ))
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

/// The decoder asserts, rather than fails, on some kinds of damage.
fn guarded<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(damaged("it is damaged")))
}

fn plan<'a>(metadata: &ArrowReaderMetadata, request: &Request<'a>) -> Result<Plan<'a>> {
    let name =
        |name: &String| if name.starts_with(PANDAS_INDEX) { String::new() } else { name.clone() };
    request.plan(&Vec::from_iter(metadata.schema().fields().iter().map(|field| name(field.name()))))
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

fn decode(bytes: Bytes, request: &Request, cpu: Cpu) -> Result<Data> {
    let metadata = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new()).map_err(damaged)?;
    let plan = plan(&metadata, request)?;
    let mut groups = metadata.metadata().row_groups().iter();
    let rows =
        groups.try_fold(0usize, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
    let rows = rows.ok_or_else(|| damaged("its count of rows is damaged"))?;

    let read_column = |wanted: &Wanted| {
        let field = [wanted.field];
        let batches = batches(|| Ok(bytes.clone()), &metadata, &field, BATCH_ROWS);
        let chunks = batches.map(|batch| Ok(Arc::clone(batch?.column(0))));
        to_column(&metadata, wanted, chunks.collect::<Result<_>>()?, rows)
    };
    let columns = cpu.map(&plan.columns, read_column)?.into_iter().collect::<Result<_>>()?;
    plan.finish(rows, columns, |row| format!("row {row}"))
}

fn damaged(cause: impl Display) -> Error {
    error!("cannot read this Parquet file: {cause}")
}
