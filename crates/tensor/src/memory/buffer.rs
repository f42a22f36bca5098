//! Memory that a kernel fills.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use bytemuck::Pod;
use tensorwood_base::Result;
use tensorwood_base::memory::lacking;

use super::block::Block;
use super::{Storage, cache};
use crate::layout::{self, Layout};
use crate::{DType, Element, Tensor};

/// Elements that are to become a tensor, or serve as scratch.
pub struct Buffer<T> {
    block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// `len` elements of arbitrary values.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    #[inline]
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self::allocate(len)?.0)
    }

    /// `len` zeros.
    ///
    /// # Errors
    ///
    /// If there is not enough memory.
    pub fn zeroed(len: usize) -> Result<Self> {
        const PIECE: usize = 1 << 18;
        let (mut buffer, is_zero) = Self::allocate(len)?;
        if !is_zero {
            let bytes = &mut buffer.block.bytes_mut()[..len * size_of::<T>()];
            crate::kernel::cpu(bytes.len() / 64)?
                .for_each(bytes.chunks_mut(PIECE), |piece| piece.fill(0))?;
        }
        Ok(buffer)
    }

    #[inline]
    fn allocate(len: usize) -> Result<(Self, bool)> {
        let (block, is_zero) = len
            .checked_mul(size_of::<T>())
            .and_then(cache::take)
            .ok_or_else(|| lacking(len, size_of::<T>(), &format_args!("{len} elements")))?;
        Ok((Self { block, len, element: PhantomData }, is_zero))
    }

    /// A tensor of `dtype`, which must have the size of `T`, laid out by `strides`.
    ///
    /// # Panics
    ///
    /// If the layout reaches past the buffer.
    #[inline]
    pub fn into_strided(mut self, dtype: DType, shape: &[usize], strides: &[usize]) -> Tensor {
        assert_eq!(dtype.size(), size_of::<T>(), "a buffer keeps the size of its elements");
        let block = std::mem::replace(&mut self.block, Block::EMPTY);
        let storage = Arc::new(Storage::owned(block, self.len * size_of::<T>()));
        let (shape, strides) = (layout::owned(shape), layout::owned(strides));
        Tensor::new(storage, dtype, Layout { shape, strides, offset: 0 }, None)
    }

    /// A contiguous tensor of `dtype`, which must have the size of `T`.
    #[inline]
    pub fn into_dtype(self, dtype: DType, shape: &[usize]) -> Tensor {
        self.into_strided(dtype, shape, &layout::contiguous_strides(shape))
    }
}

impl<T: Element> Buffer<T> {
    /// A contiguous tensor.
    ///
    /// # Panics
    ///
    /// If `shape` has more elements than the buffer.
    #[inline]
    pub fn into_tensor(self, shape: &[usize]) -> Tensor {
        self.into_dtype(T::DTYPE, shape)
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.block.bytes()[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.block.bytes_mut()[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Buffer<T> {
    #[inline]
    fn drop(&mut self) {
        cache::give_back(std::mem::replace(&mut self.block, Block::EMPTY));
    }
}
