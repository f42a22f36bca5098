//! One allocation.

#![expect(unsafe_code, reason = "allocation that is aligned and can fail")]

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use tensorwood_base::memory::prefer_huge;

/// From this size on, blocks are aligned for vectors, and are worth caching.
pub const LARGE: usize = 4096;

const HUGE_PAGE: usize = 2 << 20;

/// Bytes that are all initialised, and aligned for any element.
pub struct Block {
    start: NonNull<u8>,
    size: usize,
}

// SAFETY: it owns its bytes, as a `Box<[u8]>` would.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub const EMPTY: Self = Self { start: NonNull::<u64>::dangling().cast(), size: 0 };

    /// `size` zeros, if there is room for them.
    #[inline]
    pub fn zeroed(size: usize) -> Option<Self> {
        if size == 0 {
            return Some(Self::EMPTY);
        }
        let layout = layout(size)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe {
            // Small blocks are zeroed here, as `calloc` passes over the thread's own free lists.
            if size < LARGE {
                std::hint::black_box(alloc::alloc(layout))
            } else {
                alloc::alloc_zeroed(layout)
            }
        })?;
        if size < LARGE {
            // SAFETY: the allocation has `size` bytes.
            unsafe { start.write_bytes(0, size) };
        }
        if size >= 2 * HUGE_PAGE {
            // SAFETY: the allocation has `size` zeros, which nobody else sees yet.
            prefer_huge(unsafe { std::slice::from_raw_parts_mut(start.as_ptr(), size) });
        }
        Some(Self { start, size })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The first of [`size`](Self::size) bytes, which live as long as the block.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        let skipped =
            if self.size < LARGE { 0 } else { self.start.addr().get().wrapping_neg() % 64 };
        self.start.as_ptr().wrapping_add(skipped)
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: see `as_ptr`. Whoever writes through that pointer does not call this meanwhile.
        unsafe { std::slice::from_raw_parts(self.as_ptr(), self.size) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: see `as_ptr`; and the block is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.size) }
    }
}

/// A large block is aligned by hand, since only `calloc`'s own alignment gets untouched pages.
#[inline]
fn layout(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(if size < LARGE { 0 } else { 64 })?, 16).ok()
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if let Some(layout) = layout(self.size).filter(|_| self.size > 0) {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) };
        }
    }
}
