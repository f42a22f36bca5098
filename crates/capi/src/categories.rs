//! The names of categories, handed out to recode other frames with.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use serde_json::{Value, json};
use tensorwood::table::{self, DType, Kind, Schema};
use tensorwood::{Result, ensure};

use crate::argument::{Text, null, place};
use crate::array::{describe, describe_vector};
use crate::booster::BoosterHandle;
use crate::call::guard;
use crate::entries::Entries;
use crate::matrix::DMatrixHandle;

/// The categories of each column of a matrix or a model.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct CategoriesHandle(*mut c_void);

struct Categories {
    kinds: Vec<Kind>,
    /// The offsets and the bytes that an export points to.
    exported: Vec<(Vec<i32>, Vec<u8>)>,
}

impl CategoriesHandle {
    /// # Safety
    ///
    /// `address` must be 0, or that of a handle which outlives this one.
    pub unsafe fn at(address: usize) -> Self {
        Self(ptr::with_exposed_provenance_mut(address))
    }

    pub fn kinds(&self) -> Result<&[Kind]> {
        // SAFETY: a handle is null or live, and nothing changes what it points to.
        let categories = unsafe { self.0.cast::<Categories>().as_ref() };
        categories.map(|categories| &categories.kinds[..]).ok_or_else(|| null("ref_categories"))
    }
}

impl Categories {
    /// Lays out one column's names as Arrow does.
    fn export(&mut self, names: &table::Categories) -> Result<Value> {
        let (mut offsets, mut bytes) = (vec![0], Vec::new());
        let description = if let Some(integers) = names.integers() {
            let size = names.dtype().size();
            let start = if cfg!(target_endian = "little") { 0 } else { 8 - size };
            integers.iter().for_each(|name| bytes.extend(&name.to_ne_bytes()[start..][..size]));
            let is_signed =
                matches!(names.dtype(), DType::I8 | DType::I16 | DType::I32 | DType::I64);
            describe(&bytes, if is_signed { 'i' } else { 'u' }, size, &[names.len()])
        } else {
            for name in names.strings().into_iter().flatten() {
                bytes.extend(name.as_bytes());
                ensure!(
                    bytes.len() <= i32::MAX as usize,
                    "a column's categories pass 2 GB of text"
                );
                offsets.push(bytes.len() as i32);
            }
            json!({"offsets": describe_vector(&offsets, 'i'), "values": describe_vector(&bytes, 'i')})
        };
        self.exported.push((offsets, bytes));
        Ok(description)
    }
}

/// Gives null for both results if no column has named categories.
fn hand_out(
    schema: &Schema,
    out: Option<&mut CategoriesHandle>,
    export: Option<(&Entries, &mut *const c_char)>,
) -> Result<()> {
    let (out, mut categories) =
        (place(out, "out")?, Categories { kinds: schema.kinds.clone(), exported: Vec::new() });
    let has_names = schema.kinds.iter().any(|kind| matches!(kind, Kind::Named(_)));
    if let Some((entries, export_out)) = export {
        let column = |kind: &Kind| match kind {
            Kind::Named(names) if !names.is_empty() => categories.export(names),
            _ => Ok(Value::Null),
        };
        let text = schema.kinds.iter().map(column).collect::<Result<Value>>()?.to_string();
        *export_out =
            if has_names { entries.with(|entry| entry.keep_text(&text)) } else { ptr::null() };
    }
    let address = if has_names { Box::into_raw(Box::new(categories)) } else { ptr::null_mut() };
    *out = CategoriesHandle(address.cast());
    Ok(())
}

/// A copy of a matrix's categories, or null if none has names. `config` is not used.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetCategories(
    handle: DMatrixHandle,
    _config: Text,
    out: Option<&mut CategoriesHandle>,
) -> c_int {
    guard(|| handle.get()?.read(|data| hand_out(data.schema(), out, None)))
}

/// As `XGDMatrixGetCategories`, with a JSON list that has for each column null, an array of
/// integers, or the `offsets` and `values` of strings. Those arrays last as long as `out`.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetCategoriesExportToArrow(
    handle: DMatrixHandle,
    _config: Text,
    out: Option<&mut CategoriesHandle>,
    export_out: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (matrix, export_out) = (handle.get()?, place(export_out, "export_out")?);
        matrix.read(|data| hand_out(data.schema(), out, Some((&matrix.entries, export_out))))
    })
}

/// As `XGDMatrixGetCategories`, for a model.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetCategories(
    handle: BoosterHandle,
    _config: Text,
    out: Option<&mut CategoriesHandle>,
) -> c_int {
    guard(|| handle.get()?.read_model(|model| hand_out(&model.schema, out, None)))
}

/// As `XGDMatrixGetCategoriesExportToArrow`, for a model.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetCategoriesExportToArrow(
    handle: BoosterHandle,
    _config: Text,
    out: Option<&mut CategoriesHandle>,
    export_out: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (booster, export_out) = (handle.get()?, place(export_out, "export_out")?);
        booster
            .read_model(|model| hand_out(&model.schema, out, Some((&booster.entries, export_out))))
    })
}

/// Frees categories.
#[unsafe(no_mangle)]
pub extern "C" fn XGBCategoriesFree(handle: CategoriesHandle) -> c_int {
    guard(|| {
        ensure!(!handle.0.is_null(), "{}", null("handle"));
        // SAFETY: a live handle came from `Box::into_raw`, and this is its last use.
        drop(unsafe { Box::from_raw(handle.0.cast::<Categories>()) });
        Ok(())
    })
}
