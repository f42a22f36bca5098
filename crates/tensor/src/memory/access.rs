//! Borrowing a tensor's elements.

#![expect(unsafe_code, reason = "the storage's lock stands in for the borrow checker")]

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::slice;
use std::sync::atomic::Ordering;

use bytemuck::Pod;
use smallvec::SmallVec;
use tensorwood_base::{Result, ensure};

use super::lock::pause;
use crate::{DType, Element, Tensor, kernel};

/// A tensor's memory from its first element to its last. Nobody writes it while this lives.
pub struct Reading<'a, T> {
    tensor: Cow<'a, Tensor>,
    element: PhantomData<&'a [T]>,
}

/// A tensor's memory from its first element to its last, which nobody else can use meanwhile.
pub struct Writing<'a, T> {
    tensor: &'a Tensor,
    /// Read locks that were taken with the write.
    sources: SmallVec<[&'a Tensor; 4]>,
    element: PhantomData<&'a mut [T]>,
}

impl Tensor {
    /// Lends the elements, to be indexed by [`strides`](Self::strides). Writing to this tensor
    /// waits until they are given back.
    ///
    /// # Panics
    ///
    /// If `T` does not have the size of this tensor's elements.
    #[inline]
    pub fn read<T: Pod>(&self) -> Reading<'_, T> {
        Reading::new(Cow::Borrowed(self))
    }

    /// Keeps writers out, as [`read`](Self::read) does, for a kernel that works through pointers.
    #[inline]
    pub(crate) fn hold(&self) -> Reading<'_, ()> {
        self.storage().lock.read();
        Reading { tensor: Cow::Borrowed(self), element: PhantomData }
    }

    /// The elements in order as `T`, copied only if they must be.
    ///
    /// # Errors
    ///
    /// If there is not enough memory for that copy.
    #[inline]
    pub fn values<T: Element>(&self) -> Result<Reading<'_, T>> {
        self.elements_as(T::DTYPE)
    }

    /// As [`values`](Self::values), for a `T` that only has the size of `dtype`.
    #[inline]
    pub(crate) fn elements_as<T: Pod>(&self, dtype: DType) -> Result<Reading<'_, T>> {
        if self.dtype() == dtype && self.is_contiguous() {
            return Ok(self.read());
        }
        Ok(kernel::packed(self, dtype)?.into_reading())
    }

    pub(crate) fn into_reading<'a, T>(self) -> Reading<'a, T> {
        Reading::new(Cow::Owned(self))
    }

    /// Lends the elements for writing, unseen by autograd but for the version counter. Meanwhile,
    /// only `sources` may be read; see [`apart_from`](Self::apart_from).
    #[inline]
    pub(crate) fn write<'a, T: Pod>(&'a self, sources: &[&'a Self]) -> Result<Writing<'a, T>> {
        let [writing] = Self::write_all([self], sources)?;
        Ok(writing)
    }

    /// As [`write`](Self::write), for several tensors at once.
    pub(crate) fn write_all<'a, T: Pod, const N: usize>(
        targets: [&'a Self; N],
        sources: &[&'a Self],
    ) -> Result<[Writing<'a, T>; N]> {
        lock_all(&targets, size_of::<T>(), sources)?;
        let mut sources = SmallVec::from_slice(sources);
        Ok(targets.map(|tensor| Writing {
            tensor,
            sources: std::mem::take(&mut sources),
            element: PhantomData,
        }))
    }

    /// Itself, or an untracked copy if writing to `target` could change it.
    #[inline]
    pub(crate) fn apart_from(&self, target: &Self) -> Result<Self> {
        if self.shares_memory(target) {
            kernel::packed(self, self.dtype())
        } else {
            Ok(self.clone())
        }
    }

    /// Refuses a tensor that cannot be the target of a write.
    pub(crate) fn check_writable(&self) -> Result<()> {
        ensure!(
            self.is_writable(),
            "this tensor's memory is read-only; write to a copy of it, made with `clone()`"
        );
        ensure!(
            self.is_contiguous() || self.layout().is_nested(),
            "more than one element of the written-to tensor (shape {:?}, strides {:?}) refers to a \
             single memory location, as after `expand`; write to a copy, made with `clone()`",
            self.shape(),
            self.strides()
        );
        Ok(())
    }
}

/// Takes all the locks or none, until it has them all.
fn lock_all(targets: &[&Tensor], element_size: usize, sources: &[&Tensor]) -> Result<()> {
    for (at, target) in targets.iter().enumerate() {
        assert_eq!(element_size, target.dtype().size(), "elements are written at their own size");
        target.check_writable()?;
        ensure!(
            !targets[..at].iter().chain(sources).any(|other| other.shares_memory(target)),
            "a tensor that is written shares memory with another operand; `clone()` one of them"
        );
    }
    let mut pauses = 0;
    loop {
        let written = targets.iter().take_while(|target| target.storage().lock.try_write()).count();
        let wanted = if written == targets.len() { sources } else { &[] };
        let read = wanted.iter().take_while(|source| source.storage().lock.try_read()).count();
        if written + read == targets.len() + sources.len() {
            break;
        }
        targets[..written].iter().for_each(|target| target.storage().lock.end_write());
        sources[..read].iter().for_each(|source| source.storage().lock.end_read());
        pause(&mut pauses);
    }
    for target in targets {
        let storage = target.storage();
        // SAFETY: its lock was taken above.
        unsafe { super::Snapshot::fill(storage) };
        storage.version.store(storage.version() + 1, Ordering::Relaxed);
    }
    Ok(())
}

impl<'a, T> Reading<'a, T> {
    #[inline]
    fn new(tensor: Cow<'a, Tensor>) -> Self {
        assert_eq!(size_of::<T>(), tensor.dtype().size(), "elements are read at their own size");
        tensor.storage().lock.read();
        Self { tensor, element: PhantomData }
    }
}

impl<T: Pod> Deref for Reading<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: `Tensor::new` checks that the span lies in the storage, which is aligned for
        // elements of this size; any bytes are a `T`; and this guard holds a read.
        unsafe { slice::from_raw_parts(self.tensor.data_ptr().cast(), self.tensor.span()) }
    }
}

impl<T> Drop for Reading<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.tensor.storage().lock.end_read();
    }
}

impl<T: Pod> Deref for Writing<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: as for `Reading`; this guard holds the write.
        unsafe { slice::from_raw_parts(self.tensor.data_ptr().cast(), self.tensor.span()) }
    }
}

impl<T: Pod> DerefMut for Writing<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as above, and `lock_all` has checked that the memory may be written.
        unsafe { slice::from_raw_parts_mut(self.tensor.data_ptr().cast(), self.tensor.span()) }
    }
}

impl<T> Drop for Writing<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.tensor.storage().lock.end_write();
        self.sources.iter().for_each(|source| source.storage().lock.end_read());
    }
}
