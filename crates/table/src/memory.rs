//! Fresh memory for large arrays.
#![expect(unsafe_code, reason = "it advises the kernel, and lets threads be the first to write")]

use bytemuck::Zeroable;
use tensorwood_base::{Cpu, Result, error};

/// `len` zeros, in huge pages if there are enough. None if they do not fit in memory.
pub fn zeros<T: Zeroable>(len: usize) -> Option<Vec<T>> {
    let mut values = bytemuck::try_zeroed_vec(len).ok()?;
    prefer_huge(&mut values);
    Some(values)
}

/// A copy of a table of this `shape`, made `step` rows at a time. `fill` gets the number of the
/// first of them, and their zeros. Clearing all at once would be one thread's extra pass over memory.
pub(crate) fn filled(
    cpu: Cpu,
    [rows, width]: [usize; 2],
    step: usize,
    fill: impl Fn(usize, &mut [f32]) + Sync,
) -> Result<Vec<f32>> {
    let (mut values, len) = (Vec::<f32>::new(), rows.saturating_mul(width));
    values.try_reserve_exact(len).map_err(|_| {
        error!("a copy of {rows} by {width} values does not fit in memory; use a `QuantileDMatrix`, or fewer rows")
    })?;
    let room = &mut values.spare_capacity_mut()[..len];
    prefer_huge(room);
    cpu.for_each(room.chunks_mut((step * width).max(1)).enumerate(), |(index, part)| {
        // SAFETY: the part is cleared before it is lent, and zero bytes are a valid `f32`.
        fill(index * step, unsafe {
            part.as_mut_ptr().write_bytes(0, part.len());
            part.assume_init_mut()
        });
    })?;
    // SAFETY: unless it fails, `for_each` has visited every part.
    unsafe { values.set_len(len) };
    Ok(values)
}

/// Asks that fresh `memory` come in huge pages, as NumPy does. Faulting in small ones takes longer
/// than copying a table, or computing a wide one's SHAP values.
#[cfg(target_os = "linux")]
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
