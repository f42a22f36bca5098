//! Arrow's C interfaces, which pyarrow, polars and others hand over in capsules.
#![expect(unsafe_code, reason = "the boundary with Arrow")]

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{ArrayRef, RecordBatchReader, make_array};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use tensorwood::table::{Column, Table};
use tensorwood::{Result, error};

use crate::call;

fn unreadable(cause: impl std::fmt::Display) -> tensorwood::Error {
    error!("cannot read the Arrow data: {cause}")
}

/// The whole of a stream of record batches.
pub fn table(data: &Bound<'_, PyAny>) -> PyResult<Table<'static>> {
    let capsule = data.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
    call::long(data.py(), || {
        let reader = RecordBatchStreamReader::try_new(stream).map_err(unreadable)?;
        let schema = reader.schema();
        Table::from_arrow(&schema, &reader.collect::<Result<Vec<_>, _>>().map_err(unreadable)?)
    })
}

/// A pyarrow `ChunkedArray`.
pub fn column(chunked: &Bound<'_, PyAny>) -> PyResult<Column<'static>> {
    let chunks = chunked.getattr("chunks")?.try_iter()?.map(|chunk| array(&chunk?));
    let chunks = chunks.collect::<PyResult<Vec<_>>>()?;
    call::brief(chunked.py(), || Column::from_arrow(&chunks))
}

fn array(chunk: &Bound<'_, PyAny>) -> PyResult<ArrayRef> {
    let [schema, array]: [Bound<'_, PyCapsule>; 2] =
        chunk.call_method0("__arrow_c_array__")?.extract()?;
    let schema = schema.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>();
    let array = array.pointer_checked(Some(c"arrow_array"))?.cast();
    // SAFETY: capsules of these names hold an array, which its consumer may move out, and the
    // schema that describes it, whose capsule lives until this function returns.
    let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.as_ptr()), schema.as_ref()) };
    data.map(make_array).map_err(|cause| call::exception(unreadable(cause)))
}
