//! The structures of DLPack 1.0, by which libraries lend each other arrays.
#![expect(unsafe_code, reason = "the boundary with other libraries' memory")]

use std::ffi::{CStr, c_void};

/// The numbers for kinds of element.
pub mod code {
    pub const INT: u8 = 0;
    pub const UINT: u8 = 1;
    pub const FLOAT: u8 = 2;
    pub const BFLOAT: u8 = 4;
    pub const BOOL: u8 = 6;
}

/// `DLTensor`.
#[repr(C)]
pub struct DlTensor {
    pub data: *mut c_void,
    /// The type of device, and its number.
    pub device: [i32; 2],
    pub dimensions: i32,
    pub type_code: u8,
    pub bits: u8,
    pub lanes: u16,
    pub shape: *const i64,
    /// In elements; null for a row-major array.
    pub strides: *const i64,
    pub byte_offset: u64,
}

impl DlTensor {
    /// The shape, and the strides unless the array is row-major.
    ///
    /// # Safety
    ///
    /// There must be a size for each dimension, and as many strides or none.
    pub unsafe fn geometry(&self) -> (&[i64], Option<&[i64]>) {
        let list = |first: *const i64| {
            // SAFETY: the caller's promise.
            (!first.is_null())
                .then(|| unsafe { std::slice::from_raw_parts(first, self.dimensions as usize) })
        };
        (list(self.shape).unwrap_or_default(), list(self.strides))
    }
}

/// `DLManagedTensor`, which cannot say that memory is read-only.
#[repr(C)]
pub struct Managed {
    pub tensor: DlTensor,
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

impl Managed {
    pub const CAPSULE: &CStr = c"dltensor";
    pub const USED_CAPSULE: &CStr = c"used_dltensor";
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
pub struct Versioned {
    pub version: [u32; 2],
    pub context: *mut c_void,
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    pub flags: u64,
    pub tensor: DlTensor,
}

impl Versioned {
    pub const CAPSULE: &CStr = c"dltensor_versioned";
    pub const USED_CAPSULE: &CStr = c"used_dltensor_versioned";
    pub const VERSION: [u32; 2] = [1, 0];
    pub const READ_ONLY: u64 = 1;
    pub const IS_COPIED: u64 = 2;
}
