//! A matrix in a GPU's memory.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use tensorwood_base::{Result, ensure, error};
use tensorwood_cuda::{Buffer, Gpu, Grid};
use tensorwood_table::{Column, DType, Matrix, Schema, Table};

use super::kernels;

/// The types that kernels read, in the order that they know them by.
const TYPES: [DType; 12] = {
    use DType::{Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [F32, F64, F16, Bool, I8, I16, I32, I64, U8, U16, U32, U64]
};

/// The first rows that are looked at for values that `f32` merges.
const SAMPLED_ROWS: usize = 128;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RawArray {
    data: u64,
    pub rows: usize,
    pub columns: usize,
    strides: [isize; 2],
    dtype: usize,
    pub blanks: [f32; 2],
}

/// Memory that a table owns. Another library may still be reading it, on any stream, when the last
/// owner lets go.
#[derive(Debug)]
struct Shared(Buffer<f32>);

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: no stream is named. A failure means that nothing is running any more.
        let _ = unsafe { self.0.gpu().wait_for(None) };
    }
}

/// A dense table in a GPU's memory, borrowed or owned.
#[derive(Clone, Debug)]
pub struct DeviceTable<'a> {
    pub(super) gpu: Gpu,
    pub(super) raw: RawArray,
    names: Option<Vec<String>>,
    categorical: Vec<bool>,
    is_literal: bool,
    _owner: Option<Arc<Shared>>,
    _borrow: PhantomData<&'a ()>,
}

impl<'a> DeviceTable<'a> {
    /// Borrows another library's array, once the work queued on `stream` is done, or without a
    /// stream all the work on its GPU. `strides` are in bytes.
    ///
    /// # Errors
    ///
    /// If no GPU holds `address`, or the array is misaligned or not of plain numbers.
    ///
    /// # Safety
    ///
    /// Every element must be in device memory that stays allocated and unchanged for `'a`.
    /// `stream` must be a live stream's handle, or 1 or 2 for CUDA's default streams.
    pub unsafe fn from_raw(
        address: u64,
        dtype: DType,
        shape: [usize; 2],
        strides: [isize; 2],
        stream: Option<usize>,
    ) -> Result<Self> {
        let code = TYPES.iter().position(|&known| known == dtype);
        let code =
            code.ok_or_else(|| error!("an array on a GPU must hold plain numbers, not {dtype:?}"))?;
        let is_aligned = strides
            .map(isize::unsigned_abs)
            .iter()
            .chain([&(address as usize)])
            .all(|n| n.is_multiple_of(dtype.size()));
        ensure!(is_aligned, "the array on the GPU is not aligned to its type; pass a copy of it");
        // An empty array has no memory to tell its GPU by.
        let gpu = if shape.contains(&0) { Gpu::open(0) } else { Gpu::holding(address) }?;
        // SAFETY: the caller vouches for the stream.
        unsafe { gpu.wait_for(stream) }?;
        let [rows, columns] = shape;
        let raw =
            RawArray { data: address, rows, columns, strides, dtype: code, blanks: [f32::NAN; 2] };
        Ok(Self {
            gpu,
            raw,
            names: None,
            categorical: Vec::new(),
            is_literal: false,
            _owner: None,
            _borrow: PhantomData,
        })
    }

    /// As [`from_raw`](Self::from_raw), from the parts of a CUDA array interface: one or two
    /// dimensions, and no strides if it is row-major.
    ///
    /// # Errors
    ///
    /// As [`from_raw`](Self::from_raw), or if it has other dimensions.
    ///
    /// # Safety
    ///
    /// As [`from_raw`](Self::from_raw).
    pub unsafe fn from_interface(
        address: u64,
        dtype: DType,
        shape: &[usize],
        strides: Option<&[isize]>,
        stream: Option<usize>,
    ) -> Result<Self> {
        let (shape, strides) = Matrix::layout(dtype, shape, strides)?;
        // SAFETY: as the caller promises.
        unsafe { Self::from_raw(address, dtype, shape, strides, stream) }
    }

    /// Whether `address` is in a GPU's memory. Asking does not start the driver.
    pub fn is_device_address(address: u64) -> bool {
        Gpu::holds(address)
    }

    /// As [`Table::literal`].
    #[must_use]
    pub fn literal(self) -> Self {
        Self { is_literal: true, ..self }
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.is_literal
    }

    /// Copies row-major `values` to the GPU with this number.
    ///
    /// # Errors
    ///
    /// If they do not fill whole rows, or the GPU cannot take them.
    pub fn upload(ordinal: u32, values: &[f32], columns: usize) -> Result<DeviceTable<'static>> {
        let rows = Table::from_rows(values, columns)?.rows();
        DeviceTable::owning(Gpu::open(ordinal)?.upload(values)?, [rows, columns])
    }

    /// A row-major table of `values`, once they have been written.
    pub(super) fn owning(values: Buffer<f32>, shape: [usize; 2]) -> Result<DeviceTable<'static>> {
        let gpu = values.gpu().clone();
        gpu.finish()?;
        let (raw, owner) =
            (RawArray::of(&values, shape, [shape[1], 1]), Some(Arc::new(Shared(values))));
        Ok(DeviceTable {
            gpu,
            raw,
            names: None,
            categorical: Vec::new(),
            is_literal: false,
            _owner: owner,
            _borrow: PhantomData,
        })
    }

    /// Names the columns, and says which hold category codes; `categorical` is empty if none does.
    ///
    /// # Errors
    ///
    /// If there is not a name and a flag for each column.
    pub fn describe(&mut self, names: Option<Vec<String>>, categorical: Vec<bool>) -> Result<()> {
        let described = Self { names, categorical, ..self.clone() };
        described.outline()?;
        *self = described;
        Ok(())
    }

    /// The rows and the columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.raw.rows, self.raw.columns]
    }

    /// The device address of the first element. A prediction is row-major `f32`.
    pub fn address(&self) -> u64 {
        self.raw.data
    }

    /// The number of the GPU that holds it.
    pub fn ordinal(&self) -> u32 {
        self.gpu.ordinal()
    }

    pub(crate) fn names(&self) -> Option<&[String]> {
        self.names.as_deref()
    }

    pub(crate) fn categorical(&self) -> &[bool] {
        &self.categorical
    }

    /// A copy in the host's memory.
    ///
    /// # Errors
    ///
    /// If either side has too little memory for it.
    pub fn to_host(&self) -> Result<Table<'static>> {
        let columns = self.raw.columns;
        let table = match TYPES[self.raw.dtype] {
            _ if columns == 0 => Table::from_columns(Vec::new()),
            DType::F64 | DType::I32 | DType::U32 | DType::I64 | DType::U64 => {
                Table::from_vec(self.download::<f64>(self.raw)?, columns)
            }
            _ => Table::from_vec(self.download::<f32>(self.raw)?, columns),
        };
        self.dress(table?)
    }

    /// Its values as `f64`, row after row, in the host's memory.
    ///
    /// # Errors
    ///
    /// As [`to_host`](Self::to_host).
    pub fn to_vec(&self) -> Result<Vec<f64>> {
        self.download(self.raw)
    }

    /// As [`to_vec`](Self::to_vec), as `f32`.
    ///
    /// # Errors
    ///
    /// As [`to_host`](Self::to_host).
    pub fn to_f32(&self) -> Result<Vec<f32>> {
        self.download(self.raw)
    }

    /// A copy of one column on the host, with NaN for `missing`.
    pub(super) fn column(&self, column: usize, missing: f32) -> Result<Vec<f32>> {
        let values = self.download::<f32>(self.raw.column(column))?.into_iter();
        Ok(values.map(|value| if value == missing { f32::NAN } else { value }).collect())
    }

    /// A copy in `f32` on the same GPU, which borrows nothing and has NaN for `missing`.
    pub(crate) fn to_blanked(&self, missing: f32) -> Result<DeviceTable<'static>> {
        let raw = RawArray { blanks: [missing; 2], ..self.raw };
        let copy = DeviceTable::owning(self.pack(raw)?, self.shape())?;
        let (names, categorical) = (self.names.clone(), self.categorical.clone());
        Ok(DeviceTable { names, categorical, is_literal: self.is_literal, ..copy })
    }

    /// As [`Schema::of`]. Only columns of codes come to the host, to be checked.
    pub(crate) fn schema(&self, missing: f32) -> Result<Schema> {
        let column = |column| match self.categorical.get(column) {
            Some(true) => self.download::<f32>(self.raw.column(column)).map(Column::new),
            _ => Ok(Column::missing(self.raw.rows)),
        };
        let columns = (0..self.raw.columns).map(column).collect::<Result<_>>()?;
        Schema::of(&self.dress(Table::from_columns(columns)?)?, missing)
    }

    pub(crate) fn warn_of_merged_values(&self) -> Result<()> {
        if TYPES[self.raw.dtype] != DType::F32 {
            let raw = self.raw.rows(0..self.raw.rows.min(SAMPLED_ROWS));
            Self { raw, ..self.clone() }.to_host()?.warn_of_merged_values();
        }
        Ok(())
    }

    /// A table on the host with these columns and no rows.
    pub(super) fn outline(&self) -> Result<Table<'static>> {
        self.dress(Table::from_vec(Vec::<f32>::new(), self.raw.columns)?)
    }

    fn dress(&self, mut table: Table<'static>) -> Result<Table<'static>> {
        table.set_names(self.names.clone())?;
        if self.is_literal {
            table = table.literal();
        }
        if self.categorical.is_empty() {
            Ok(table)
        } else {
            table.with_categorical(self.categorical.clone())
        }
    }

    /// A row-major copy of `part` of this table, in `f32` or `f64`.
    fn pack<T: Pod>(&self, part: RawArray) -> Result<Buffer<T>> {
        let out = self.gpu.allocate::<T>(part.rows.saturating_mul(part.columns))?;
        let kernel = if size_of::<T>() == 4 { c"pack_f32" } else { c"pack_f64" };
        // SAFETY: `part` lies within this table, and `out` has an element for each of its own.
        unsafe { kernels(&self.gpu)?.launch(kernel, Grid::covering(out.len()), &[&part, &out]) }?;
        Ok(out)
    }

    fn download<T: Pod>(&self, part: RawArray) -> Result<Vec<T>> {
        let packed = self.pack(part)?;
        packed.download(0..packed.len())
    }
}

impl RawArray {
    /// `values` as a matrix, with `strides` in elements.
    pub fn of(values: &Buffer<f32>, [rows, columns]: [usize; 2], strides: [usize; 2]) -> Self {
        let strides = strides.map(|stride| (stride * size_of::<f32>()) as isize);
        Self { data: values.at(0), rows, columns, strides, dtype: 0, blanks: [f32::NAN; 2] }
    }

    pub fn rows(self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.rows);
        let data = self.data.wrapping_add_signed((rows.start as isize * self.strides[0]) as i64);
        Self { data, rows: rows.len(), ..self }
    }

    fn column(self, column: usize) -> Self {
        assert!(column < self.columns);
        Self {
            data: self.data.wrapping_add_signed((column as isize * self.strides[1]) as i64),
            columns: 1,
            ..self
        }
    }
}
