//! The memory that a tensor and its views share.

#![expect(unsafe_code, reason = "foreign memory is a raw pointer")]

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use tensorwood_base::{Result, ensure};

use super::block::Block;
use super::cache;
use super::lock::Lock;
use super::snapshot::Owed;
use crate::layout::{self, Layout};
use crate::text::Words;
use crate::{DType, Tensor, autograd};

pub struct Storage {
    /// The first of `size` initialised bytes, which `lock` guards.
    pub(super) start: *mut u8,
    pub(super) lock: Lock,
    pub size: usize,
    /// Counts writes, so that autograd can tell that a saved value has changed.
    pub(super) version: AtomicU64,
    pub(super) owed: Owed,
    pub is_writable: bool,
    pub is_inference: bool,
    /// What the elements number, if they are strings.
    pub words: OnceLock<Arc<Words>>,
    owner: Owner,
}

enum Owner {
    Block(Block),
    Foreign { _keeper: Box<dyn Any + Send + Sync> },
}

// SAFETY: the bytes live as long as `owner`, which may be sent, and are used only under `lock`.
unsafe impl Send for Storage {}
// SAFETY: as above.
unsafe impl Sync for Storage {}

impl Storage {
    #[inline]
    pub(super) fn owned(block: Block, size: usize) -> Self {
        Self::new(block.as_ptr(), size, true, Owner::Block(block))
    }

    #[inline]
    fn new(start: *mut u8, size: usize, is_writable: bool, owner: Owner) -> Self {
        let is_inference = autograd::is_inference_mode();
        Self {
            start,
            lock: Lock::new(),
            size,
            version: 0.into(),
            owed: Owed::new(),
            is_writable,
            is_inference,
            words: OnceLock::new(),
            owner,
        }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.owner, Owner::Foreign { .. })
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn addresses(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.size
    }
}

impl Drop for Storage {
    #[inline]
    fn drop(&mut self) {
        if let Owner::Block(block) = &mut self.owner {
            cache::give_back(std::mem::replace(block, Block::EMPTY));
        }
    }
}

impl Tensor {
    /// A tensor over memory that `owner` keeps alive. Strides count elements.
    ///
    /// # Errors
    ///
    /// If the memory is not aligned for `dtype`, or the shape is too large.
    ///
    /// # Safety
    ///
    /// From `first` to the last element, the bytes must be initialised, lie in one allocation,
    /// live as long as `owner`, and be writable if `is_writable` says so. While an operation uses
    /// them, nothing but this tensor and its views may write them, or read what it writes.
    pub unsafe fn from_foreign(
        first: *mut u8,
        dtype: DType,
        shape: &[usize],
        strides: &[usize],
        is_writable: bool,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Result<Self> {
        ensure!(
            shape.len() == strides.len(),
            "shape {shape:?} does not go with strides {strides:?}"
        );
        let first = if layout::count(shape)? == 0 { Block::EMPTY.as_ptr() } else { first };
        ensure!(
            !first.is_null() && first.addr().is_multiple_of(dtype.size()),
            "this memory is not aligned for {dtype}, so it cannot be shared; copy it with `tensor`"
        );
        let layout = Layout { shape: shape.into(), strides: strides.into(), offset: 0 };
        let owner = Owner::Foreign { _keeper: owner };
        let storage = Storage::new(first, layout.span() * dtype.size(), is_writable, owner);
        Ok(Self::new(Arc::new(storage), dtype, layout, None))
    }

    /// The address of the first element. Whoever uses it bypasses the lock and the version counter.
    pub fn data_ptr(&self) -> *mut u8 {
        self.storage().start.wrapping_add(self.offset() * self.dtype().size())
    }
}
