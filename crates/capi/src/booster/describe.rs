//! A model's attributes, columns, dumps and importances.

use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr;

use serde::Deserialize;
use tensorwood::boost::{FeatureMap, Model};
use tensorwood::{Result, ensure};

use super::BoosterHandle;
use crate::argument::{Text, bst_ulong, place, texts};
use crate::call::guard;
use crate::matrix::Words;

#[derive(Deserialize)]
struct Scoring {
    importance_type: String,
    feature_map: Option<PathBuf>,
    feature_names: Option<Vec<String>>,
    tree_idx: Option<Vec<usize>>,
}

impl super::State {
    fn attribute(&self, key: &str) -> Result<Option<String>> {
        if key == Model::EXTRAS {
            return self.for_saving(|learner| Ok(learner.model().and_then(Model::extras)));
        }
        Ok(self.learner.attributes().get(key).cloned())
    }
}

/// An attribute. `success` is 0, and `out` null, if there is none of that name.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetAttr(
    handle: BoosterHandle,
    key: Text,
    out: Option<&mut *const c_char>,
    success: Option<&mut c_int>,
) -> c_int {
    guard(|| {
        let (booster, out, success) =
            (handle.get()?, place(out, "out")?, place(success, "success")?);
        let value = booster.state().attribute(key.get("key")?)?;
        *success = value.is_some().into();
        *out = value
            .map_or(ptr::null(), |value| booster.entries.with(|entry| entry.keep_text(&value)));
        Ok(())
    })
}

/// Sets text that is saved with the model, or removes it if `value` is null. The attribute
/// `tensorwood` cannot be changed.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSetAttr(handle: BoosterHandle, key: Text, value: Text) -> c_int {
    guard(|| {
        let (key, value) =
            (key.get("key")?, value.bytes().map(|_| value.get("value")).transpose()?);
        let mut state = handle.get()?.state_mut();
        match value {
            _ if key == Model::EXTRAS => ensure!(
                state.attribute(key)?.as_deref() == value,
                "the attribute `{key}` is reserved; choose another name"
            ),
            Some(value) => drop(state.learner.attributes_mut().insert(key.into(), value.into())),
            None => drop(state.learner.attributes_mut().remove(key)),
        }
        Ok(())
    })
}

/// The names of the attributes.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetAttrNames(
    handle: BoosterHandle,
    out_len: Option<&mut bst_ulong>,
    out: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        let (booster, out_len, out) =
            (handle.get()?, place(out_len, "out_len")?, place(out, "out")?);
        let state = booster.state();
        let extras = state.attribute(Model::EXTRAS)?.map(|_| Model::EXTRAS);
        let names: Vec<_> =
            state.learner.attributes().keys().map(String::as_str).chain(extras).collect();
        (*out_len, *out) = booster.entries.with(|entry| entry.keep_texts(&names));
        Ok(())
    })
}

/// The number of columns that the model reads.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetNumFeature(
    handle: BoosterHandle,
    out: Option<&mut bst_ulong>,
) -> c_int {
    guard(|| {
        *place(out, "out")? = handle.get()?.read_model(|model| Ok(model.schema.columns))? as u64;
        Ok(())
    })
}

/// Sets each column's `feature_name` or `feature_type`. A `size` of 0 removes them. The next call
/// that needs the model checks them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterSetStrFeatureInfo(
    handle: BoosterHandle,
    field: Text,
    features: *mut Text,
    size: bst_ulong,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `size` strings.
        let words = unsafe { texts(features, size, "features") }?;
        handle.get()?.state_mut().set_words(Words::of(field)?, words);
        Ok(())
    })
}

/// Each column's `feature_name` or `feature_type`, or none.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterGetStrFeatureInfo(
    handle: BoosterHandle,
    field: Text,
    len: Option<&mut bst_ulong>,
    out_features: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        let (len, out) = (place(len, "len")?, place(out_features, "out_features")?);
        let (booster, kind) = (handle.get()?, Words::of(field)?);
        let state = booster.state();
        (*len, *out) = booster.entries.with(|entry| entry.keep_texts(state.words(kind)));
        Ok(())
    })
}

/// The feature map in a file, unless the path is empty.
fn map_in(path: &Path) -> Result<Option<FeatureMap>> {
    (!path.as_os_str().is_empty()).then(|| FeatureMap::load(path)).transpose()
}

/// # Safety
///
/// Both arrays must have `count` strings.
unsafe fn map_of(
    count: c_int,
    names: *const Text,
    types: *const Text,
) -> Result<Option<FeatureMap>> {
    ensure!(count >= 0, "`fnum` is {count}; it counts the features");
    // SAFETY: as the caller promises.
    let (names, types) =
        unsafe { (texts(names, count as u64, "fname")?, texts(types, count as u64, "ftype")?) };
    FeatureMap::new(names, types).map(Some)
}

fn dump(
    handle: BoosterHandle,
    map: Option<FeatureMap>,
    with_stats: c_int,
    format: &str,
    out_len: Option<&mut bst_ulong>,
    out: Option<&mut *mut *const c_char>,
) -> Result<()> {
    let (booster, out_len, out) =
        (handle.get()?, place(out_len, "out_len")?, place(out, "out_models")?);
    let trees =
        booster.read_model(|model| model.dump(&format.parse()?, map.as_ref(), with_stats != 0))?;
    (*out_len, *out) = booster.entries.with(|entry| entry.keep_texts(&trees));
    Ok(())
}

/// Each tree as text. `fmap` is the path of a feature map, or empty.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterDumpModel(
    handle: BoosterHandle,
    fmap: Text,
    with_stats: c_int,
    out_len: Option<&mut bst_ulong>,
    out_models: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| dump(handle, map_in(fmap.path("fmap")?)?, with_stats, "text", out_len, out_models))
}

/// As `XGBoosterDumpModel`, in the format `text`, `json` or `dot`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterDumpModelEx(
    handle: BoosterHandle,
    fmap: Text,
    with_stats: c_int,
    format: Text,
    out_len: Option<&mut bst_ulong>,
    out_models: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        dump(
            handle,
            map_in(fmap.path("fmap")?)?,
            with_stats,
            format.get("format")?,
            out_len,
            out_models,
        )
    })
}

/// As `XGBoosterDumpModel`, with the names and types of `fnum` columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterDumpModelWithFeatures(
    handle: BoosterHandle,
    fnum: c_int,
    fname: *mut Text,
    ftype: *mut Text,
    with_stats: c_int,
    out_len: Option<&mut bst_ulong>,
    out_models: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `fnum` of each.
        let map = unsafe { map_of(fnum, fname, ftype) }?;
        dump(handle, map, with_stats, "text", out_len, out_models)
    })
}

/// As `XGBoosterDumpModelEx`, with the names and types of `fnum` columns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterDumpModelExWithFeatures(
    handle: BoosterHandle,
    fnum: c_int,
    fname: *mut Text,
    ftype: *mut Text,
    with_stats: c_int,
    format: Text,
    out_len: Option<&mut bst_ulong>,
    out_models: Option<&mut *mut *const c_char>,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `fnum` of each.
        let map = unsafe { map_of(fnum, fname, ftype) }?;
        dump(handle, map, with_stats, format.get("format")?, out_len, out_models)
    })
}

/// The importance of each column that the model uses. `config` has `importance_type`, and may have
/// `feature_map`, `feature_names` and `tree_idx`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterFeatureScore(
    handle: BoosterHandle,
    config: Text,
    out_n_features: Option<&mut bst_ulong>,
    out_features: Option<&mut *mut *const c_char>,
    out_dim: Option<&mut bst_ulong>,
    out_shape: Option<&mut *const bst_ulong>,
    out_scores: Option<&mut *const f32>,
) -> c_int {
    guard(|| {
        let (count, features) =
            (place(out_n_features, "out_n_features")?, place(out_features, "out_features")?);
        let (dimensions, out_shape) = (place(out_dim, "out_dim")?, place(out_shape, "out_shape")?);
        let (booster, out_scores) = (handle.get()?, place(out_scores, "out_scores")?);
        let Scoring { importance_type, feature_map, feature_names, tree_idx } =
            config.json("config")?;
        let map = match (map_in(&feature_map.unwrap_or_default())?, feature_names) {
            (None, Some(names)) => Some(FeatureMap::new(names, Vec::new())?),
            (map, _) => map,
        };
        let (kind, trees) = (importance_type.parse()?, tree_idx.filter(|trees| !trees.is_empty()));
        let (names, scores, shape) = booster
            .read_model(|model| model.feature_scores(Some(kind), map.as_ref(), trees.as_deref()))?;
        booster.entries.with(|entry| {
            (*count, *features) = entry.keep_texts(&names);
            (entry.floats, entry.counts) =
                (scores, shape.iter().map(|&count| count as u64).collect());
            (*dimensions, *out_shape, *out_scores) =
                (shape.len() as u64, entry.counts.as_ptr(), entry.floats.as_ptr());
        });
        Ok(())
    })
}
