//! Device memory.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUresult};
use tensorwood_base::{Result, bail, memory};

use crate::Gpu;
use crate::gpu::{STREAM, check};

/// An array in a GPU's memory. It keeps the GPU's context alive.
#[derive(Debug)]
pub struct Buffer<T> {
    gpu: Gpu,
    pub(crate) address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl Gpu {
    /// A buffer whose contents are arbitrary.
    ///
    /// # Errors
    ///
    /// If the GPU has too little memory; the message says how much was needed.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let (_entered, mut address) = (self.0.enter()?, 0);
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        // SAFETY: the context is current, the pool is its own, and the pointer is valid.
        let result =
            unsafe { sys::cuMemAllocFromPoolAsync(&mut address, bytes, self.0.pool, STREAM) };
        if result == CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            bail!(
                "GPU {} is out of memory: {:.1} MB more were needed, and {:.1} MB are free; free \
                 some, use less data, or set `device` to `cpu`",
                self.ordinal(),
                bytes as f64 / 1e6,
                self.free_bytes()? as f64 / 1e6
            );
        }
        check("allocate memory", result)?;
        Ok(Buffer { gpu: self.clone(), address, len, element: PhantomData })
    }

    /// A buffer of zeros.
    ///
    /// # Errors
    ///
    /// As [`allocate`](Self::allocate).
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        buffer.clear()?;
        Ok(buffer)
    }

    /// A copy of `values`.
    ///
    /// # Errors
    ///
    /// As [`allocate`](Self::allocate).
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }
}

impl<T: Pod> Buffer<T> {
    /// The GPU that holds it.
    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device address of element `index`, which may be one past the last.
    ///
    /// # Panics
    ///
    /// If it is further.
    pub fn at(&self, index: usize) -> u64 {
        assert!(index <= self.len, "element {index} is not among {}", self.len);
        self.address + (index * size_of::<T>()) as u64
    }

    /// Sets every byte to zero.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    pub fn clear(&mut self) -> Result<()> {
        let _entered = self.gpu.0.enter()?;
        // SAFETY: these are the buffer's own bytes.
        check("clear memory", unsafe {
            sys::cuMemsetD8Async(self.address, 0, self.len * size_of::<T>(), STREAM)
        })
    }

    /// Copies `values` in, from element `start`.
    ///
    /// # Errors
    ///
    /// If the driver fails.
    ///
    /// # Panics
    ///
    /// If they do not fit.
    pub fn write(&mut self, start: usize, values: &[T]) -> Result<()> {
        let (_entered, _end) = (self.gpu.0.enter()?, self.at(start + values.len()));
        // SAFETY: `at` checked the range. The driver has read pageable memory when it returns.
        let result = unsafe {
            sys::cuMemcpyHtoDAsync_v2(
                self.at(start),
                values.as_ptr().cast(),
                size_of_val(values),
                STREAM,
            )
        };
        check("copy to the GPU", result)
    }

    /// Copies elements out, from `start`, once this thread's queued work is done.
    ///
    /// # Errors
    ///
    /// If that work failed.
    ///
    /// # Panics
    ///
    /// If there are not enough to fill `out`.
    pub fn read(&self, start: usize, out: &mut [T]) -> Result<()> {
        let (_entered, _end) = (self.gpu.0.enter()?, self.at(start + out.len()));
        // SAFETY: `at` checked the range, any bytes are a valid `T`, and `finish` outlasts the copy.
        let result = unsafe {
            sys::cuMemcpyDtoHAsync_v2(
                out.as_mut_ptr().cast(),
                self.at(start),
                size_of_val(out),
                STREAM,
            )
        };
        let finished = self.gpu.finish();
        check("copy from the GPU", result).and(finished)
    }

    /// As [`read`](Self::read), into a new vector.
    ///
    /// # Errors
    ///
    /// As `read`, or if the host has too little memory.
    pub fn download(&self, range: Range<usize>) -> Result<Vec<T>> {
        let mut values = memory::zeros(range.len(), "a copy from the GPU")?;
        self.read(range.start, &mut values)?;
        Ok(values)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.0.enter() {
            // SAFETY: the memory is this buffer's, and is freed after the thread's queued work.
            unsafe { sys::cuMemFreeAsync(self.address, STREAM) };
        }
    }
}
