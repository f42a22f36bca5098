//! Asking for memory first, since an ordinary allocation that fails ends the process.

use std::fmt::Display;
use std::hint::black_box;

use bytemuck::Zeroable;
use memmap2::MmapMut;

use crate::{Error, Result, error};

/// Less is not worth asking about.
const LARGE: usize = 1 << 20;

/// What must be left over, for the small allocations that come with a large one.
const HEADROOM: usize = 32 << 20;

/// Checks that `count` things of `size` bytes fit, before a step that allocates about that much.
///
/// Asking for it all at once also lets a system that overcommits refuse what it could never give.
///
/// ```
/// let error = tensorwood_base::memory::check(1 << 40, 1 << 20, "the bins").unwrap_err();
/// assert!(error.to_string().starts_with("not enough memory for the bins"));
/// ```
///
/// # Errors
///
/// If they do not, naming `what`.
#[inline]
pub fn check(count: usize, size: usize, what: impl Display) -> Result<()> {
    let bytes = count.saturating_mul(size);
    // The system is asked, since what `malloc` has kept may be of no use to other threads.
    if bytes < LARGE || MmapMut::map_anon(bytes.saturating_add(HEADROOM)).is_ok() {
        return Ok(());
    }
    Err(lacking(count, size, &what))
}

/// Whether this thread is about to run out, for work that takes a little at a time without end.
pub fn is_nearly_full() -> bool {
    // An allocation that nothing uses could be optimised away.
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(HEADROOM).is_err()
}

/// Makes room for `more` items.
///
/// # Errors
///
/// If they do not fit, naming `what`.
#[inline]
pub fn reserve<T>(items: &mut Vec<T>, more: usize, what: impl Display) -> Result<()> {
    items
        .try_reserve(more)
        .map_err(|_| lacking(items.len().saturating_add(more), size_of::<T>(), &what))
}

/// `len` zeros, in huge pages if there are enough.
///
/// # Errors
///
/// If they do not fit, naming `what`.
pub fn zeros<T: Zeroable>(len: usize, what: impl Display) -> Result<Vec<T>> {
    let mut values =
        bytemuck::try_zeroed_vec(len).map_err(|()| lacking(len, size_of::<T>(), &what))?;
    prefer_huge(&mut values);
    Ok(values)
}

/// Asks that fresh `memory` come in huge pages, as NumPy does. Faulting in small ones takes longer
/// than copying a table, or computing a wide one's SHAP values.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "it advises the kernel")]
pub fn prefer_huge<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 1 << 21;
    let range = memory.as_mut_ptr_range();
    let (start, end) = (range.start.addr().next_multiple_of(HUGE_PAGE), range.end.addr());
    let length = end.saturating_sub(start) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        // SAFETY: these are whole pages within `memory`, and the advice changes none of their
        // contents. A kernel may refuse it.
        unsafe { libc::madvise(range.start.with_addr(start).cast(), length, libc::MADV_HUGEPAGE) };
    }
}

/// Only Linux takes such advice.
#[cfg(not(target_os = "linux"))]
pub fn prefer_huge<T>(_: &mut [T]) {}

/// The error for `count` things of `size` bytes that do not fit.
#[cold]
pub fn lacking(count: usize, size: usize, what: &dyn Display) -> Error {
    let megabytes = count as f64 * size as f64 / 1e6;
    let (amount, unit) = if megabytes < 1e3 { (megabytes, "MB") } else { (megabytes / 1e3, "GB") };
    error!(Memory: "not enough memory for {what} ({amount:.1} {unit}); use fewer rows or smaller sizes")
}
