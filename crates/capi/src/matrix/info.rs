//! A matrix's labels, weights, groups, and the names and types of its columns.

use std::ffi::{c_char, c_int, c_uint, c_void};

use tensorwood::boost::{self, Dataset, Field};
use tensorwood::table::Table;
use tensorwood::{Result, bail, ensure};

use super::{Content, DMatrixHandle, Matrix};
use crate::argument::{Text, bst_ulong, place, texts};
use crate::array::{Array, Numbers, describe, describe_vector};
use crate::call::guard;
use crate::entries::Entry;

/// What a list of strings says of the columns.
#[derive(Clone, Copy)]
pub enum Words {
    Names,
    Types,
}

impl Words {
    pub fn of(field: Text) -> Result<Self> {
        match field.get("field")? {
            "feature_name" => Ok(Self::Names),
            "feature_type" => Ok(Self::Types),
            other => bail!("there is no field `{other}`; there are feature_name and feature_type"),
        }
    }
}

/// The transpose of `values`, which are `rows` rows; the same values if they are not. A dataset
/// holds its labels that way, one run for each target.
pub(super) fn transposed(values: Vec<f32>, rows: usize) -> Vec<f32> {
    match values.len().checked_div(rows) {
        Some(width @ 2..) if values.len().is_multiple_of(rows) => boost::transposed(&values, width),
        _ => values,
    }
}

fn filled<T>(values: Vec<T>) -> Option<Vec<T>> {
    Some(values).filter(|values| !values.is_empty())
}

impl Matrix {
    fn set_info(&self, field: Text, array: &Array) -> Result<()> {
        match field.get("field")? {
            "group" => {
                let sizes = filled(array.wholes("group")?);
                match &mut *self.content_mut() {
                    Content::Data(data) => data.set_groups(sizes.as_deref())?,
                    Content::Proxy(proxy) => proxy.annotations.groups = sizes,
                }
            }
            "qid" => match (filled(array.wholes("qid")?), &mut *self.content_mut()) {
                (Some(qid), Content::Data(data)) => data.set_qid(&qid)?,
                (None, Content::Data(data)) => data.set_groups(None)?,
                (qid, Content::Proxy(proxy)) => proxy.annotations.qid = qid,
            },
            name => {
                let (field, numbers) = (name.parse()?, array.floats()?);
                if field == Field::Label && !array.is_on_device() {
                    Table::from_matrix(array.on_host()?).warn_of_merged_labels();
                }
                self.set_field(field, numbers)?;
            }
        }
        Ok(())
    }

    fn set_field(&self, field: Field, Numbers { values, shape }: Numbers) -> Result<()> {
        match (&mut *self.content_mut(), filled(values)) {
            (Content::Proxy(proxy), values) => {
                if field == Field::BaseMargin {
                    proxy.margin_shape = shape;
                }
                proxy.annotations.set_field(field, values);
            }
            (Content::Data(data), Some(labels)) if field == Field::Label => {
                let rows = data.rows();
                ensure!(
                    shape[0] == rows || shape.contains(&1),
                    "the data has {rows} rows, but the labels have the shape {shape:?}"
                );
                data.set_field(field, Some(transposed(labels, rows)))?;
            }
            (Content::Data(data), values) => data.set_field(field, values)?,
        }
        Ok(())
    }
}

/// A field row after row, in the matrix itself unless it has to be rearranged.
fn by_row<'a>(data: &'a Dataset, field: Field, entry: &'a mut Entry) -> &'a [f32] {
    let values = data.field(field).unwrap_or_default();
    if field != Field::Label || values.len() <= data.rows() {
        return values;
    }
    // A pointer that was given for the same labels stays valid.
    let rearranged = transposed(values.to_vec(), values.len() / data.rows());
    if entry.floats != rearranged {
        entry.floats = rearranged;
    }
    &entry.floats
}

/// Sets `label`, `weight`, `base_margin`, `label_lower_bound`, `label_upper_bound`,
/// `feature_weights`, `group` or `qid` from an array on the host or a GPU. An empty one removes it.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixSetInfoFromInterface(
    handle: DMatrixHandle,
    field: Text,
    data: Text,
) -> c_int {
    guard(|| handle.get()?.set_info(field, &data.json("data")?))
}

/// As `XGDMatrixSetInfoFromInterface`, from `size` values. `type` is 1 for `float`, 2 for `double`,
/// 3 for `uint32_t` and 4 for `uint64_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSetDenseInfo(
    handle: DMatrixHandle,
    field: Text,
    data: *const c_void,
    size: bst_ulong,
    r#type: c_int,
) -> c_int {
    guard(|| {
        let matrix = handle.get()?;
        ensure!((1..=4).contains(&r#type), "`type` is from 1 to 4, not {type}");
        let typestr = ["=f4", "=f8", "=u4", "=u8"][r#type as usize - 1];
        // SAFETY: the caller vouches for that many values.
        matrix.set_info(field, &unsafe { Array::packed(data, typestr, &[size]) })
    })
}

/// As `XGDMatrixSetInfoFromInterface`, from `len` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSetFloatInfo(
    handle: DMatrixHandle,
    field: Text,
    array: *const f32,
    len: bst_ulong,
) -> c_int {
    // SAFETY: the caller vouches for that many values of that type.
    unsafe { XGDMatrixSetDenseInfo(handle, field, array.cast(), len, 1) }
}

/// As `XGDMatrixSetInfoFromInterface`, from `len` values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSetUIntInfo(
    handle: DMatrixHandle,
    field: Text,
    array: *const c_uint,
    len: bst_ulong,
) -> c_int {
    // SAFETY: the caller vouches for that many values of that type.
    unsafe { XGDMatrixSetDenseInfo(handle, field, array.cast(), len, 3) }
}

/// A field, or `group_ptr`, as an array that lasts until the field is set again.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetInfoRef(
    handle: DMatrixHandle,
    field: Text,
    out_array: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (matrix, name, out) =
            (handle.get()?, field.get("field")?, place(out_array, "out_array")?);
        matrix.read(|data| {
            matrix.entries.with(|entry| {
                let array = if name == "group_ptr" {
                    describe_vector(data.group_starts().unwrap_or_default(), 'u')
                } else {
                    let field = name.parse()?;
                    let values = by_row(data, field, entry);
                    match (field, values.len().checked_div(data.rows())) {
                        (Field::Label | Field::BaseMargin, Some(width @ 2..)) => {
                            describe(values, 'f', size_of::<f32>(), &[data.rows(), width])
                        }
                        _ => describe_vector(values, 'f'),
                    }
                };
                *out = entry.keep_text(&array.to_string());
                Ok(())
            })
        })
    })
}

/// As `XGDMatrixGetInfoRef`, for any field but `group_ptr`.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetFloatInfo(
    handle: DMatrixHandle,
    field: Text,
    out_len: Option<&mut bst_ulong>,
    out_dptr: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let (matrix, field) = (handle.get()?, field.get("field")?.parse()?);
        let (out_len, out) = (place(out_len, "out_len")?, place(out_dptr, "out_dptr")?);
        matrix.read(|data| {
            matrix.entries.with(|entry| {
                let values = by_row(data, field, entry);
                (*out_len, *out) = (values.len() as u64, values.as_ptr());
            });
            Ok(())
        })
    })
}

/// As `XGDMatrixGetInfoRef`, for `group_ptr`: where each query group starts, and the last ends.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetUIntInfo(
    handle: DMatrixHandle,
    field: Text,
    out_len: Option<&mut bst_ulong>,
    out_dptr: Option<&mut *const c_uint>,
) -> c_int {
    guard(|| {
        let name = field.get("field")?;
        ensure!(name == "group_ptr", "the only field of integers is `group_ptr`, not `{name}`");
        let (out_len, out) = (place(out_len, "out_len")?, place(out_dptr, "out_dptr")?);
        handle.get()?.read(|data| {
            let starts = data.group_starts().unwrap_or_default();
            (*out_len, *out) = (starts.len() as u64, starts.as_ptr());
            Ok(())
        })
    })
}

/// Sets each column's `feature_name` or `feature_type`. A `size` of 0 removes them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGDMatrixSetStrFeatureInfo(
    handle: DMatrixHandle,
    field: Text,
    features: *mut Text,
    size: bst_ulong,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `size` strings.
        let words = filled(unsafe { texts(features, size, "features") }?);
        match (Words::of(field)?, &mut *handle.get()?.content_mut()) {
            (Words::Names, Content::Data(data)) => data.set_names(words)?,
            (Words::Types, Content::Data(data)) => data.set_feature_types(words)?,
            (Words::Names, Content::Proxy(proxy)) => proxy.annotations.names = words,
            (Words::Types, Content::Proxy(proxy)) => proxy.annotations.types = words,
        }
        Ok(())
    })
}

/// Each column's `feature_name` or `feature_type`, or none.
#[unsafe(no_mangle)]
pub extern "C" fn XGDMatrixGetStrFeatureInfo(
    handle: DMatrixHandle,
    field: Text,
    size: Option<&mut bst_ulong>,
    out_features: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        let (size, out) = (place(size, "size")?, place(out_features, "out_features")?);
        let matrix = handle.get()?;
        let content = matrix.content();
        let words = match (Words::of(field)?, &*content) {
            (Words::Names, Content::Data(data)) => data.schema().names.as_deref(),
            (Words::Types, Content::Data(data)) => data.feature_types(),
            (Words::Names, Content::Proxy(proxy)) => proxy.annotations.names.as_deref(),
            (Words::Types, Content::Proxy(proxy)) => proxy.annotations.types.as_deref(),
        };
        (*size, *out) = matrix.entries.with(|entry| entry.keep_texts(words.unwrap_or_default()));
        Ok(())
    })
}
