//! A matrix's sizes, values and cuts.

use std::ffi::{c_char, c_int, c_uint};

use serde::de::IgnoredAny;
use tensorwood::{Result, ensure};

use super::{Content, DMatrixHandle};
use crate::argument::{Text, bst_ulong, null, place};
use crate::array::describe_vector;
use crate::call::guard;

fn count(out: Option<&mut bst_ulong>, count: impl FnOnce() -> Result<usize>) -> c_int {
    guard(|| {
        *place(out, "out")? = count()? as u64;
        Ok(())
    })
}

/// The rows and columns of a matrix, or of the batch that a proxy has been lent.
fn shape(handle: DMatrixHandle) -> Result<[usize; 2]> {
    Ok(match &*handle.get()?.content() {
        Content::Data(data) => [data.rows(), data.columns()],
        Content::Proxy(proxy) => proxy.source.as_ref().map_or([0, 0], |source| source.shape()),
    })
}

/// The number of rows.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixNumRow(handle: DMatrixHandle, out: Option<&mut bst_ulong>) -> c_int {
    count(out, || Ok(shape(handle)?[0]))
}

/// The number of columns.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixNumCol(handle: DMatrixHandle, out: Option<&mut bst_ulong>) -> c_int {
    count(out, || Ok(shape(handle)?[1]))
}

/// The number of values that are not missing.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixNumNonMissing(
    handle: DMatrixHandle,
    out: Option<&mut bst_ulong>,
) -> c_int {
    count(out, || handle.get()?.read(|data| data.count_present()))
}

/// Gives 0: data is always split by row.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixDataSplitMode(
    handle: DMatrixHandle,
    out: Option<&mut bst_ulong>,
) -> c_int {
    count(out, || handle.get().map(|_| 0))
}

/// # Safety
///
/// `out` must be null, or have room for `values`.
unsafe fn copy<T: Copy>(values: &[T], out: *mut T, name: &str) -> Result<()> {
    ensure!(values.is_empty() || !out.is_null(), "{}", null(name));
    // SAFETY: as the caller promises; copying nothing needs no memory.
    unsafe { out.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
    Ok(())
}

/// Writes the values as compressed rows. `out_indptr` needs room for one more than the rows, and
/// the others for `XGDMatrixNumNonMissing`. A binned matrix gives the lowest value of each bin.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixGetDataAsCSR(
    handle: DMatrixHandle,
    config: Text,
    out_indptr: *mut bst_ulong,
    out_indices: *mut c_uint,
    out_data: *mut f32,
) -> c_int {
    guard(|| {
        config.json::<IgnoredAny>("config")?;
        let csr = handle.get()?.read(|data| data.to_csr())?;
        // SAFETY: the caller vouches for the room.
        unsafe {
            copy(&csr.offsets, out_indptr, "out_indptr")?;
            copy(&csr.indices, out_indices, "out_indices")?;
            copy(&csr.values, out_data, "out_data")
        }
    })
}

/// Two arrays: where each column's cuts start, and the cuts. A matrix of values has them once it
/// has been trained on.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetQuantileCut(
    handle: DMatrixHandle,
    config: Text,
    out_indptr: Option<&mut *const c_char>,
    out_data: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        config.json::<IgnoredAny>("config")?;
        let (out_indptr, out_data) =
            (place(out_indptr, "out_indptr")?, place(out_data, "out_data")?);
        let matrix = handle.get()?;
        let cuts = matrix.read(|data| data.quantile_cuts())?;
        matrix.entries.with(|entry| {
            (entry.counts, entry.cuts) = cuts;
            let arrays = [describe_vector(&entry.counts, 'u'), describe_vector(&entry.cuts, 'f')];
            entry.keep_texts(&arrays.map(|array| array.to_string()));
            (*out_indptr, *out_data) = (entry.kept_text(0), entry.kept_text(1));
        });
        Ok(())
    })
}

/// Saves a matrix in tensorwood's own format, which `XGDMatrixCreateFromURI` reads.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixSaveBinary(handle: DMatrixHandle, fname: Text, _silent: c_int) -> c_int {
    guard(|| handle.get()?.read(|data| data.save(fname.path("fname")?)))
}
