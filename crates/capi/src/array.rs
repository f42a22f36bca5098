//! Arrays as NumPy's and CUDA's array interfaces describe them.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tensorwood::boost::DeviceTable;
use tensorwood::table::{ByteOrder, Column, DType, Matrix};
use tensorwood::{Result, ensure, error};

use crate::argument::slice;

/// The description of an array that C lends, whose memory is valid whenever it is read.
#[derive(Clone, Debug, Deserialize)]
pub struct Array {
    data: (Option<u64>, IgnoredAny),
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    typestr: String,
    stream: Option<usize>,
    /// A bit for each value, which is 0 if it is missing.
    mask: Option<Box<Array>>,
}

/// Numbers, row after row.
pub struct Numbers {
    pub values: Vec<f32>,
    pub shape: [usize; 2],
}

impl Array {
    /// Describes adjacent values.
    ///
    /// # Safety
    ///
    /// `first` must be null, or point to that many whenever the array is read.
    pub unsafe fn packed<T>(first: *const T, typestr: &str, shape: &[u64]) -> Self {
        let data = (Some(first.expose_provenance() as u64), IgnoredAny);
        let shape = shape.iter().map(|&count| count as usize).collect();
        Self { data, shape, strides: None, typestr: typestr.into(), stream: None, mask: None }
    }

    #[inline]
    fn address(&self) -> Result<u64> {
        let address = self.data.0.unwrap_or(0);
        ensure!(address != 0 || self.shape.contains(&0), "an array's data is a null pointer");
        Ok(address)
    }

    #[inline]
    pub fn dtype(&self) -> Result<(DType, ByteOrder)> {
        DType::of_typestr(&self.typestr).ok_or_else(|| {
            error!("an array must hold real numbers or booleans, not `{}`", self.typestr)
        })
    }

    pub fn is_on_device(&self) -> bool {
        self.stream.is_some() || self.data.0.is_some_and(DeviceTable::is_device_address)
    }

    #[inline]
    pub fn check_unmasked(&self) -> Result<&Self> {
        ensure!(self.mask.is_none(), "only a frame's column may have a mask; use NaN for missing");
        Ok(self)
    }

    /// Its values where they lie, in the host's memory.
    #[inline]
    pub fn on_host(&self) -> Result<Matrix<'_>> {
        ensure!(self.stream.is_none(), "the array is on a GPU; use the function for CUDA arrays");
        let (dtype, order) = self.dtype()?;
        let (shape, strides) = Matrix::layout(dtype, &self.shape, self.strides.as_deref())?;
        let first = std::ptr::with_exposed_provenance(self.address()? as usize);
        // SAFETY: that is what the type stands for.
        unsafe { Matrix::from_raw_parts(first, dtype, order, shape, strides) }
    }

    /// Its values where they lie, on a GPU.
    pub fn on_device(&self) -> Result<DeviceTable<'_>> {
        let (dtype, order) = self.dtype()?;
        ensure!(order == ByteOrder::NATIVE, "an array on a GPU must be little-endian");
        ensure!(self.stream != Some(0), "a CUDA array's `stream` cannot be 0; give 1, 2 or none");
        let (address, strides) = (self.address()?, self.strides.as_deref());
        // SAFETY: that is what the type stands for, and the interface promises a live stream.
        unsafe { DeviceTable::from_interface(address, dtype, &self.shape, strides, self.stream) }
    }

    /// Its values as `f32`, wherever they are.
    pub fn floats(&self) -> Result<Numbers> {
        if self.check_unmasked()?.is_on_device() {
            let table = self.on_device()?;
            return Ok(Numbers { values: table.to_f32()?, shape: table.shape() });
        }
        let matrix = self.on_host()?;
        Ok(Numbers { values: matrix.to_f32(), shape: [matrix.rows(), matrix.columns()] })
    }

    /// The values of an array of one column, copied to the host if they are on a GPU.
    pub fn vector(&self, is_on_device: bool) -> Result<Matrix<'_>> {
        let is_flat = self.shape.iter().skip(1).all(|&count| count == 1);
        ensure!(is_flat, "expected a vector, but the array has the shape {:?}", self.shape);
        if is_on_device { Ok(self.on_device()?.to_vec()?.into()) } else { self.on_host() }
    }

    /// A vector of counts or ids, wherever it is.
    pub fn wholes<T: TryFrom<i128>>(&self, what: &str) -> Result<Vec<T>> {
        let column = Column::new(self.check_unmasked()?.vector(self.is_on_device())?);
        let whole = |value: f64| (value.fract() == 0.0).then_some(value as i128);
        let values = column
            .to_integers()
            .unwrap_or_else(|| column.to_f64().into_iter().map(whole).collect());
        let values: Option<_> = values.into_iter().map(|value| value?.try_into().ok()).collect();
        values.ok_or_else(|| error!("`{what}` must hold whole numbers from 0 up"))
    }

    /// A column of a frame, with its mask.
    pub fn column(&self, is_on_device: bool) -> Result<Column<'_>> {
        let values = self.vector(is_on_device)?;
        let (Some(mask), rows) = (&self.mask, values.rows()) else {
            return Ok(Column::new(values));
        };
        ensure!(mask.typestr.ends_with("t1"), "a mask must be bits, `|t1`, not `{}`", mask.typestr);
        match mask.bytes(rows.div_ceil(8), is_on_device)? {
            Cow::Borrowed(bits) => Column::with_validity(values, bits, 0),
            Cow::Owned(bits) => {
                let is_null = |row: usize| bits[row / 8] >> (row % 8) & 1 == 0;
                Column::masked(values, (0..rows).map(is_null).collect::<Vec<_>>())
            }
        }
    }

    /// Its first bytes. The shapes of masks and of cuDF's strings do not count those.
    pub fn bytes(&self, count: usize, is_on_device: bool) -> Result<Cow<'_, [u8]>> {
        let (shape, typestr) = (vec![count], "|u1".into());
        let bytes = Self { shape, typestr, strides: None, mask: None, ..*self };
        if is_on_device {
            return Ok(bytes.on_device()?.to_f32()?.into_iter().map(|byte| byte as u8).collect());
        }
        let first = std::ptr::with_exposed_provenance(bytes.address()? as usize);
        // SAFETY: that is what the type stands for, and callers take `count` from the interface.
        unsafe { slice(first, count as u64, "data") }.map(Cow::Borrowed)
    }

    pub fn rows(&self) -> usize {
        self.shape.first().copied().unwrap_or(0)
    }

    pub fn columns(&self) -> usize {
        self.shape.get(1).copied().unwrap_or(1)
    }
}

/// The interface of adjacent values that we return. `kind` is NumPy's letter for them.
pub fn describe<T>(values: &[T], kind: char, size: usize, shape: &[usize]) -> Value {
    let order = if ByteOrder::NATIVE == ByteOrder::Little { '<' } else { '>' };
    json!({
        "data": [values.as_ptr().expose_provenance(), true],
        "shape": shape,
        "strides": null,
        "typestr": format!("{order}{kind}{size}"),
        "version": 3,
    })
}

/// As [`describe`], of a vector.
pub fn describe_vector<T>(values: &[T], kind: char) -> Value {
    describe(values, kind, size_of::<T>(), &[values.len()])
}
