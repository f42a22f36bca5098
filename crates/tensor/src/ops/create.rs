//! Tensors with one value throughout.
//!
//! `empty` gives zeros, so that no tensor ever shows what another left in memory.

use tensorwood_base::Result;

use crate::{Buffer, DType, Element, Scalar, Tensor, kernel, layout, op, with_bits, with_element};

impl Tensor {
    /// A tensor without dimensions.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        Self::filled(&[], value, dtype)
    }

    /// A contiguous tensor of `value`, cast to `dtype`.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn filled(shape: &[usize], value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        layout::count(shape)?;
        filled(shape, &layout::contiguous_strides(shape), value.into(), dtype)
    }
}

fn filled(shape: &[usize], strides: &[usize], value: Scalar, dtype: DType) -> Result<Tensor> {
    const PIECE: usize = 1 << 16;
    let len = layout::count(shape)?;
    let mut bits = [0_u64];
    with_element!(dtype, T => bytemuck::cast_slice_mut(&mut bits)[0] = T::from_scalar(value));
    with_bits!(dtype, T => {
        let value: T = bytemuck::cast_slice(&bits)[0];
        let mut buffer = if value == 0 { Buffer::zeroed(len)? } else { Buffer::new(len)? };
        if value != 0 {
            kernel::cpu(len / 16)?.for_each(buffer.chunks_mut(PIECE), |piece| piece.fill(value))?;
        }
        Ok(buffer.into_strided(dtype, shape, strides))
    })
}

/// A tensor of `fill_value`, by default in that number's type.
#[op(factory)]
fn full(size: &[i64], fill_value: Scalar, dtype: Option<DType>) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(fill_value.dtype());
    fill_value.check_fits(dtype)?;
    Tensor::filled(&layout::sizes(size)?, fill_value, dtype)
}

/// A tensor of zeros.
#[op("zeros", "empty", factory)]
fn zeros(#[spread] size: &[i64], #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    Tensor::full(size, 0.0, dtype)
}

/// A tensor of ones.
#[op(factory)]
fn ones(#[spread] size: &[i64], #[keyword] dtype: Option<DType>) -> Result<Tensor> {
    Tensor::full(size, 1.0, dtype)
}

/// A tensor of `fill_value` with the shape, and by default the type, of `input`.
#[op(factory)]
fn full_like(input: &Tensor, fill_value: Scalar, dtype: Option<DType>) -> Result<Tensor> {
    let dtype = dtype.unwrap_or(input.dtype());
    fill_value.check_fits(dtype)?;
    filled(input.shape(), &input.dense_strides(), fill_value, dtype)
}

/// Zeros with the shape, and by default the type, of `input`.
#[op("zeros_like", "empty_like", factory)]
fn zeros_like(input: &Tensor, dtype: Option<DType>) -> Result<Tensor> {
    input.full_like(0, dtype)
}

/// Ones with the shape, and by default the type, of `input`.
#[op(factory)]
fn ones_like(input: &Tensor, dtype: Option<DType>) -> Result<Tensor> {
    input.full_like(1, dtype)
}

/// A tensor of `fill_value`, by default in the type of `input`.
#[op("Tensor.new_full", factory)]
fn new_full(
    input: &Tensor,
    size: &[i64],
    fill_value: Scalar,
    dtype: Option<DType>,
) -> Result<Tensor> {
    Tensor::full(size, fill_value, dtype.or(Some(input.dtype())))
}

/// Zeros, by default in the type of `input`.
#[op("Tensor.new_zeros", "Tensor.new_empty", factory)]
fn new_zeros(
    input: &Tensor,
    #[spread] size: &[i64],
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.new_full(size, 0, dtype)
}

/// Ones, by default in the type of `input`.
#[op("Tensor.new_ones", factory)]
fn new_ones(
    input: &Tensor,
    #[spread] size: &[i64],
    #[keyword] dtype: Option<DType>,
) -> Result<Tensor> {
    input.new_full(size, 1, dtype)
}
