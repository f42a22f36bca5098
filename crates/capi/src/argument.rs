//! What C passes in, and where results go out.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use tensorwood::{Error, Result, ensure, error};

/// XGBoost's type for sizes.
#[expect(non_camel_case_types, reason = "it is XGBoost's name")]
pub type bst_ulong = u64;

/// Null, or a C string that lasts for the call.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    /// `text`, for C to read while it lives.
    pub fn of(text: &CStr) -> Self {
        Self(text.as_ptr())
    }

    /// Its bytes, unless it is null.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        // SAFETY: that is what the type stands for.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    /// The text of the argument called `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Result<&str> {
        let bytes = self.bytes().ok_or_else(|| null(name))?;
        str::from_utf8(bytes).map_err(|_| error!("`{name}` is not UTF-8 text"))
    }

    pub fn path(&self, name: &str) -> Result<&Path> {
        self.bytes().map(|bytes| OsStr::from_bytes(bytes).as_ref()).ok_or_else(|| null(name))
    }

    /// What the JSON in the argument called `name` says.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = self.get(name)?;
        serde_json::from_str(&quote_specials(text))
            .map_err(|cause| error!("cannot read the JSON in `{name}`: {cause}"))
    }
}

/// Python writes NaN and the infinities bare, which JSON does not allow.
fn quote_specials(json: &str) -> Cow<'_, str> {
    if !json.contains(['N', 'I']) {
        return json.into();
    }
    let (mut quoted, mut rest, mut is_inside) = (String::new(), json, false);
    while let Some(next) = rest.chars().next() {
        let special = ["NaN", "Infinity", "-Infinity"].into_iter().find(|w| rest.starts_with(w));
        if let (Some(word), false) = (special, is_inside) {
            quoted.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        is_inside ^= next == '"';
        let is_escape = rest.starts_with("\\\"") || rest.starts_with("\\\\");
        let (taken, after) = rest.split_at(if is_escape { 2 } else { next.len_utf8() });
        quoted.push_str(taken);
        rest = after;
    }
    quoted.into()
}

/// The number that means missing.
#[derive(Clone, Copy, Debug)]
pub struct Missing(pub f32);

impl Default for Missing {
    fn default() -> Self {
        Self(f32::NAN)
    }
}

impl<'de> Deserialize<'de> for Missing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::Null => Some(f32::NAN),
            serde_json::Value::String(word) => word.parse().ok(),
            other => other.as_f64().map(|number| number as f32),
        };
        number.map(Self).ok_or_else(|| serde::de::Error::custom("`missing` must be a number"))
    }
}

#[cold]
pub fn null(name: &str) -> Error {
    error!("`{name}` is a null pointer")
}

/// The place for a result. Ask for it before the work, so that a failure leaks and changes nothing.
#[inline]
pub fn place<'a, T>(out: Option<&'a mut T>, name: &str) -> Result<&'a mut T> {
    out.ok_or_else(|| null(name))
}

/// The array called `name`, which may be null if it is empty.
///
/// # Safety
///
/// `first` must be null, or point to `len` values that stay unchanged for `'a`.
pub unsafe fn slice<'a, T>(first: *const T, len: u64, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    ensure!(!first.is_null(), "{}", null(name));
    ensure!(
        first.is_aligned() && len <= isize::MAX as u64 / size_of::<T>() as u64,
        "`{name}` is misaligned, or its length of {len} is more than memory holds"
    );
    // SAFETY: the caller vouches for the values, and the rest has just been checked.
    Ok(unsafe { std::slice::from_raw_parts(first, len as usize) })
}

/// Copies of the C strings in the array called `name`.
///
/// # Safety
///
/// As [`slice`].
pub unsafe fn texts(first: *const Text, len: u64, name: &str) -> Result<Vec<String>> {
    // SAFETY: as the caller promises.
    let texts = unsafe { slice(first, len, name) }?;
    texts.iter().map(|text| text.get(name).map(String::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_specials_are_quoted() {
        let json = r#"{"NaN \" Infinity é\\": NaN, "b": [-Infinity, Infinity]}"#;
        let quoted = r#"{"NaN \" Infinity é\\": "NaN", "b": ["-Infinity", "Infinity"]}"#;
        assert_eq!(quote_specials(json), quoted);
    }
}
