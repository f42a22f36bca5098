//! Models, snapshots and configurations, out and in.

use std::ffi::{c_char, c_int, c_void};
use std::fs;
use std::path::Path;

use serde::Deserialize;
use tensorwood::boost::{Format, Learner};
use tensorwood::warning::warn;
use tensorwood::{Error, Result, bail};

use super::{Booster, BoosterHandle, State};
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
    /// Joins the pieces that `encode` makes in this thread's entry.
    fn give_bytes(
        &self,
        out_len: Option<&mut bst_ulong>,
        out: Option<&mut *const c_char>,
        encode: impl FnOnce(&State) -> Result<Vec<Vec<u8>>>,
    ) -> Result<()> {
        let (out_len, out) = (place(out_len, "out_len")?, place(out, "out_dptr")?);
        let pieces = self.read(None, encode)?;
        let length = pieces.iter().map(Vec::len).sum::<usize>();
        self.entries.with(|entry| {
            let bytes = &mut entry.bytes;
            bytes.clear();
            bytes.reserve_exact(length + 1);
            pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
            // So that JSON can be printed as it is.
            bytes.push(0);
            (*out_len, *out) = (length as u64, bytes.as_ptr().cast());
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
        booster.read(None, |state| {
            if format_of(path).is_none() {
                let name = path.display();
                warn(format!(
                    "Saving model in the UBJSON format, as {name} ends in neither `.json` nor `.ubj`"
                ));
            }
            state.for_saving(|learner| learner.save(path))
        })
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
        booster.give_bytes(out_len, out_dptr, |state| {
            state.for_saving(|learner| learner.to_pieces(format))
        })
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
        booster.give_bytes(out_len, out_dptr, |state| {
            state.for_saving(|saved| Ok(vec![saved.snapshot_with(&state.learner)?]))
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
