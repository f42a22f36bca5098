//! Arrow arrays as columns that share their buffers.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{AnyDictionaryArray, Array, ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use tensorwood_base::{Error, ErrorKind, Result, ensure, error};

use crate::bytes::Bytes;
use crate::column::as_code;
use crate::{ByteOrder, Categories, Column, DType, Interner, Matrix, Table, TimeUnit};

impl Table<'static> {
    /// A frame of `batches`, which all have `schema`. A column of an unsupported type, such as a
    /// list, is an error only when it is used.
    ///
    /// # Errors
    ///
    /// If a batch has another number of columns.
    pub fn from_arrow(schema: &arrow_schema::Schema, batches: &[RecordBatch]) -> Result<Self> {
        let width = schema.fields().len();
        ensure!(
            batches.iter().all(|batch| batch.num_columns() == width),
            "an Arrow batch does not have the {width} columns of its schema"
        );
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let column = |position| {
            let chunks: Vec<_> =
                batches.iter().map(|batch| Arc::clone(batch.column(position))).collect();
            Column::from_arrow(&chunks).unwrap_or_else(|fault| Column::unreadable(rows, fault))
        };
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        Self::frame(rows, (0..width).map(column).collect()).with_names(names)
    }
}

impl Column<'static> {
    /// A column of Arrow `chunks`. Numbers and dictionary keys are not copied.
    ///
    /// # Errors
    ///
    /// If the chunks differ in type, or theirs is not a number, a time, text or a dictionary.
    pub fn from_arrow(chunks: &[ArrayRef]) -> Result<Self> {
        let Some(data_type) = chunks.first().map(|first| first.data_type()) else {
            return Ok(Self::missing(0));
        };
        ensure!(
            chunks.iter().all(|chunk| chunk.data_type() == data_type),
            "the chunks of an Arrow column have different types"
        );
        let parts: Result<Vec<_>> = match data_type {
            DataType::Null => return Ok(Self::missing(chunks.iter().map(Array::len).sum())),
            DataType::Dictionary(..) => {
                let mut previous = None;
                chunks
                    .iter()
                    .map(|chunk| categorical(chunk.as_any_dictionary(), &mut previous))
                    .collect()
            }
            _ if is_text(data_type) => {
                let mut interner = Interner::default();
                for chunk in chunks {
                    for_each_text(chunk, |text| interner.push(text))?;
                }
                return interner.finish();
            }
            _ => chunks.iter().map(|chunk| numbers(chunk)).collect(),
        };
        Self::concat(parts?)
    }
}

fn share(buffer: Buffer, dtype: DType) -> Matrix<'static> {
    Matrix::packed(Bytes::Shared(Arc::new(buffer)), dtype, ByteOrder::NATIVE)
}

fn numbers(array: &dyn Array) -> Result<Column<'static>> {
    let values = values(array)?;
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Column::with_bitmap(values, share(nulls.buffer().clone(), DType::U8), nulls.offset())
        }
        None => Ok(Column::new(values)),
    }
}

/// The stored numbers, whether or not they are null.
fn values(array: &dyn Array) -> Result<Matrix<'static>> {
    let unit = |unit: &arrow_schema::TimeUnit| match unit {
        arrow_schema::TimeUnit::Second => TimeUnit::Second,
        arrow_schema::TimeUnit::Millisecond => TimeUnit::Millisecond,
        arrow_schema::TimeUnit::Microsecond => TimeUnit::Microsecond,
        arrow_schema::TimeUnit::Nanosecond => TimeUnit::Nanosecond,
    };
    let dtype = match array.data_type() {
        DataType::Boolean => return Ok(Vec::from_iter(array.as_boolean().values()).into()),
        DataType::Null => return Ok(Matrix::missing(array.len())),
        DataType::Int8 => DType::I8,
        DataType::Int16 => DType::I16,
        DataType::Int32 => DType::I32,
        DataType::Int64 => DType::I64,
        DataType::UInt8 => DType::U8,
        DataType::UInt16 => DType::U16,
        DataType::UInt32 => DType::U32,
        DataType::UInt64 => DType::U64,
        DataType::Float16 => DType::F16,
        DataType::Float32 => DType::F32,
        DataType::Float64 => DType::F64,
        DataType::Date32 => DType::Time32(TimeUnit::Day),
        DataType::Date64 => DType::Time64(TimeUnit::Millisecond),
        DataType::Time32(ticks) => DType::Time32(unit(ticks)),
        DataType::Time64(ticks) | DataType::Timestamp(ticks, _) | DataType::Duration(ticks) => {
            DType::Time64(unit(ticks))
        }
        DataType::Decimal32(_, scale) => DType::Decimal32(*scale),
        DataType::Decimal64(_, scale) => DType::Decimal64(*scale),
        DataType::Decimal128(_, scale) => DType::Decimal128(*scale),
        DataType::Decimal256(_, scale) => DType::Decimal256(*scale),
        other => {
            let message =
                format!("type {other} is not a number, a time or a category; convert or drop it");
            return Err(Error::new(ErrorKind::Type, message));
        }
    };
    let (data, size) = (array.to_data(), dtype.size());
    Ok(share(data.buffers()[0].slice_with_length(data.offset() * size, data.len() * size), dtype))
}

/// Older Parquet writers store strings as plain bytes.
fn is_text(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, LargeBinary, LargeUtf8, Utf8, Utf8View};
    matches!(data_type, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

fn for_each_text<'a>(array: &'a dyn Array, mut visit: impl FnMut(Option<&'a str>)) -> Result<()> {
    let decode = |bytes: Option<&'a [u8]>| {
        let text = bytes.map(str::from_utf8).transpose();
        text.map_err(|_| error!("its bytes are not UTF-8 text; convert or drop it"))
    };
    let visit_bytes = |bytes| decode(bytes).map(&mut visit);
    match array.data_type() {
        DataType::Binary => return array.as_binary::<i32>().iter().try_for_each(visit_bytes),
        DataType::LargeBinary => return array.as_binary::<i64>().iter().try_for_each(visit_bytes),
        DataType::BinaryView => return array.as_binary_view().iter().try_for_each(visit_bytes),
        DataType::Utf8 => array.as_string::<i32>().iter().for_each(visit),
        DataType::LargeUtf8 => array.as_string::<i64>().iter().for_each(visit),
        _ => array.as_string_view().iter().for_each(visit),
    }
    Ok(())
}

/// A dictionary's values as categories.
struct Names<'a> {
    source: &'a ArrayRef,
    categories: Arc<Categories>,
    /// Where the values are that are not null or NaN.
    present: Vec<usize>,
}

impl<'a> Names<'a> {
    fn of(source: &'a ArrayRef) -> Result<Self> {
        let (present, categories): (Vec<usize>, _) = if is_text(source.data_type()) {
            let mut names = Vec::with_capacity(source.len());
            for_each_text(source, |name| names.push(name))?;
            let present = (0..names.len()).filter(|&key| names[key].is_some()).collect();
            (present, Categories::from_strings(names.iter().flatten()))
        } else {
            let floats = numbers(source)?.to_f32();
            let present: Vec<_> = (0..floats.len()).filter(|&key| !floats[key].is_nan()).collect();
            let values = values(source)?;
            let bytes = Vec::from_iter(present.iter().flat_map(|&key| values.raw(key, 0)).copied());
            let names = Matrix::packed(Bytes::own(bytes), values.dtype(), ByteOrder::NATIVE);
            let categories = Categories::from_numbers(names);
            (present, categories)
        };
        Ok(Self { source, categories: Arc::new(categories), present })
    }
}

/// `previous` saves reading the same dictionary for every chunk.
fn categorical<'a>(
    array: &'a dyn AnyDictionaryArray,
    previous: &mut Option<Names<'a>>,
) -> Result<Column<'static>> {
    let source = array.values();
    let names = match previous.take() {
        Some(names) if names.source.to_data().ptr_eq(&source.to_data()) => names,
        _ => Names::of(source)?,
    };
    let names = previous.insert(names);
    let mut codes = numbers(array.keys())?;
    if names.present.len() < source.len() {
        let recode = |key| names.present.binary_search(&as_code(key, source.len())?).ok();
        let keys = codes.to_f32().into_iter();
        codes =
            Column::new(Vec::from_iter(keys.map(|key| recode(key).map_or(-1, |code| code as i32))));
    }
    codes.with_categories(Arc::clone(&names.categories))
}
