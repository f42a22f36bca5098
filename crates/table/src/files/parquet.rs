//! Parquet files.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::{RecordBatch, new_empty_array};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use tensorwood_base::{Cpu, Error, Result, error};

use super::request::{Expect, Wanted};
use super::{Data, Request};
use crate::Column;

const BATCH_ROWS: usize = 1 << 16;

/// What pandas calls the index that it stores beside a frame's columns.
const PANDAS_INDEX: &str = "__index_level_";

pub(super) fn read(bytes: Vec<u8>, request: &Request, cpu: Cpu) -> Result<Data> {
    // The decoder asserts, rather than fails, on some kinds of damage.
    catch_unwind(AssertUnwindSafe(|| decode(bytes.into(), request, cpu)))
        .unwrap_or_else(|_| Err(damaged("it is damaged")))
}

fn decode(bytes: Bytes, request: &Request, cpu: Cpu) -> Result<Data> {
    let metadata = ArrowReaderMetadata::load(&bytes, ArrowReaderOptions::new()).map_err(damaged)?;
    let fields = metadata.schema().fields();
    let name =
        |name: &String| if name.starts_with(PANDAS_INDEX) { String::new() } else { name.clone() };
    let plan = request.plan(&Vec::from_iter(fields.iter().map(|field| name(field.name()))))?;
    let mut groups = metadata.metadata().row_groups().iter();
    let rows =
        groups.try_fold(0usize, |rows, group| rows.checked_add(group.num_rows().try_into().ok()?));
    let rows = rows.ok_or_else(|| damaged("its count of rows is damaged"))?;

    let read_column = |wanted: &Wanted| {
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(bytes.clone(), metadata.clone())
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), [wanted.field]))
                .with_batch_size(BATCH_ROWS);
        let batches: Result<Vec<RecordBatch>, _> = reader.build().map_err(damaged)?.collect();
        let mut chunks = Vec::from_iter(
            batches.map_err(damaged)?.iter().map(|batch| Arc::clone(batch.column(0))),
        );
        if chunks.is_empty() {
            chunks.push(new_empty_array(fields[wanted.field].data_type()));
        }
        let column = Column::from_arrow(&chunks)
            .map_err(|error| error.context(format!("column `{}`", wanted.name)))?;
        match wanted.expect {
            _ if column.rows() != rows => Err(damaged("its columns differ in length")),
            Expect::Categories(None) => column.into_categorical(),
            _ => Ok(column),
        }
    };
    let columns = cpu.map(&plan.columns, read_column)?.into_iter().collect::<Result<_>>()?;
    plan.finish(rows, columns, |row| format!("row {row}"))
}

fn damaged(cause: impl Display) -> Error {
    error!("cannot read this Parquet file: {cause}")
}
