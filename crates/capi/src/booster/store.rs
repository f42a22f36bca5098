//! Models, snapshots and configurations, out and in.

use std::ffi::{c_char, c_int, c_void};
use std::fs;
use std::path::Path;

use serde::Deserialize;
use tensorwood::boost::{Format, Learner};
use tensorwood::warning::warn;
use tensorwood::{Error, Result, bail, file};

use super::{Booster, BoosterHandle};
use crate::argument::{Text, bst_ulong, place, slice};
use crate::call::guard;

#[derive(Deserialize)]
struct Encoding {
    format: String,
}

fn format_named(name: &str) -> Option<Format> {
    [("json", Format::Json), ("ubj", Format::Ubjson)]
        .into_iter()
        .find_map(|(known, format)| known.eq_ignore_ascii_case(name).then_some(format))
}

fn format_of(path: &Path) -> Option<Format> {
    format_named(path.extension()?.to_str()?)
}

impl Booster {
    fn to_bytes(&self, format: Format) -> Result<Vec<u8>> {
        self.read(None, |state| state.for_saving(|learner| learner.to_bytes(format)))
    }

    fn give_bytes(
        &self,
        out_len: Option<&mut bst_ulong>,
        out: Option<&mut *const c_char>,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<()> {
        let (out_len, out, mut bytes) =
            (place(out_len, "out_len")?, place(out, "out_dptr")?, make()?);
        *out_len = bytes.len() as u64;
        // So that JSON can be printed as it is.
        bytes.push(0);
        *out = self.entries.with(|entry| {
            entry.bytes = bytes;
            entry.bytes.as_ptr().cast()
        });
        Ok(())
    }
}

/// Loads a model file. A name that ends in `.json` or `.ubj` decides the format.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterLoadModel(handle: BoosterHandle, fname: Text) -> c_int {
    guard(|| {
        let (booster, path) = (handle.get()?, fname.path("fname")?);
        let bytes = fs::read(path).map_err(|cause| Error::io("read", path, &cause))?;
        let name = path.display();
        booster.change(|state| {
            match (format_of(path), Format::of_contents(&bytes)) {
                (Some(named), Some(found)) if named != found => bail!(
                    "{name} is named as {named}, but its opening `{{` is followed by {found}; rename it"
                ),
                (None, Some(found)) => {
                    warn(format!("{name} ends in neither `.json` nor `.ubj`. Using {found}, which it holds"));
                }
                _ => {}
            }
            state.load(Learner::from_bytes_as_given(&bytes).map_err(|error| error.context(name))?)
        })
    })
}

/// Saves the model, all at once or not at all: as JSON if the name ends in `.json`, or else UBJSON.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSaveModel(handle: BoosterHandle, fname: Text) -> c_int {
    guard(|| {
        let (booster, path) = (handle.get()?, fname.path("fname")?);
        let bytes = booster.to_bytes(Format::of_path(path))?;
        if format_of(path).is_none() && !booster.state().is_quiet() {
            let name = path.display();
            warn(format!(
                "Saving model in the UBJSON format, as {name} ends in neither `.json` nor `.ubj`"
            ));
        }
        file::replace(path, |file| file.write_all(&bytes))
    })
}

/// Loads the `len` bytes of a model file, in either format.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterLoadModelFromBuffer(
    handle: BoosterHandle,
    buf: *const c_void,
    len: bst_ulong,
) -> c_int {
    guard(|| {
        let booster = handle.get()?;
        // SAFETY: the caller vouches for `len` bytes.
        let learner = Learner::from_bytes_as_given(unsafe { slice(buf.cast(), len, "buf") }?)?;
        booster.change(|state| state.load(learner))
    })
}

/// The bytes of a model file. `config` has `format`, which is `json` or `ubj`.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSaveModelToBuffer(
    handle: BoosterHandle,
    config: Text,
    out_len: Option<&mut bst_ulong>,
    out_dptr: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (booster, Encoding { format }) = (handle.get()?, config.json("config")?);
        let Some(format) = format_named(&format) else {
            bail!("Unknown model format `{format}`; use `json` or `ubj`")
        };
        booster.give_bytes(out_len, out_dptr, || booster.to_bytes(format))
    })
}

/// A snapshot: the model with every parameter.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSerializeToBuffer(
    handle: BoosterHandle,
    out_len: Option<&mut bst_ulong>,
    out_dptr: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let booster = handle.get()?;
        booster.give_bytes(out_len, out_dptr, || {
            booster
                .read(None, |state| state.for_saving(|saved| saved.snapshot_with(&state.learner)))
        })
    })
}

/// Loads the `len` bytes of a snapshot, ours or XGBoost's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn XGBoosterUnserializeFromBuffer(
    handle: BoosterHandle,
    buf: *const c_void,
    len: bst_ulong,
) -> c_int {
    guard(|| {
        // SAFETY: the caller vouches for `len` bytes.
        let snapshot = unsafe { slice(buf.cast(), len, "buf") }?;
        handle.get()?.change(|state| state.restore(snapshot))
    })
}

/// Every parameter, as JSON.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterSaveJsonConfig(
    handle: BoosterHandle,
    out_len: Option<&mut bst_ulong>,
    out_str: Option<&mut *const c_char>,
) -> c_int {
    guard(|| {
        let (out_len, out) = (place(out_len, "out_len")?, place(out_str, "out_str")?);
        let booster = handle.get()?;
        let config = booster.read(None, |state| Ok(state.learner.config()))?;
        (*out_len, *out) =
            (config.len() as u64, booster.entries.with(|entry| entry.keep_text(&config)));
        Ok(())
    })
}

/// Takes the parameters that `XGBoosterSaveJsonConfig` gave, here or in XGBoost.
#[unsafe(no_mangle)]
pub extern "C" fn XGBoosterLoadJsonConfig(handle: BoosterHandle, config: Text) -> c_int {
    guard(|| handle.get()?.change(|state| state.load_config(config.get("config")?)))
}
