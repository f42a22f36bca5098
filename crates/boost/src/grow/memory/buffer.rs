//! Large arrays that are read out of order.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;
use tensorwood_base::{Result, error};

/// A zeroed array that starts on a page, and asks for huge pages. With small ones, most scattered
/// reads would also miss the TLB.
#[derive(Debug)]
pub(crate) struct Buffer<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Buffer<T> {
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        let memory = MmapMut::map_anon(bytes)
            .map_err(|cause| error!("cannot get {bytes} bytes of memory to train: {cause}"))?;
        // It is only advice, which a kernel may refuse.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self(memory, PhantomData))
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
