//! Asking the system for huge pages.
#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "the boundary with the kernel"))]

/// Asks that fresh `memory` come in huge pages, as NumPy does. Faulting in small ones takes longer
/// than computing a wide table's SHAP values.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge(memory: &mut [f32]) {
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

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge(_: &mut [f32]) {}
