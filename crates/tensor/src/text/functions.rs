//! Functions of strings, under TensorFlow's names and with its defaults.

use tensorwood_base::{Result, bail, ensure};

use super::StringsBuilder;
use crate::{Dims, Tensor, layout, op};

/// The string that `write` makes of each.
fn rewrite(input: &Tensor, write: impl Fn(&[u8], &mut Vec<u8>)) -> Result<Tensor> {
    let (mut builder, mut scratch) = (StringsBuilder::default(), Vec::new());
    for string in input.strings()?.iter() {
        scratch.clear();
        write(string, &mut scratch);
        builder.push(&scratch)?;
    }
    builder.finish(input.shape())
}

/// The length of each string, as int32: in bytes, or with `unit="UTF8_CHAR"`, in code points.
#[op("strings.length", text)]
fn strings_length(input: &Tensor, #[or("BYTE")] unit: &str) -> Result<Tensor> {
    let starts_char = |byte: &&u8| **byte & 0xC0 != 0x80;
    match unit {
        "BYTE" => input.map_strings(2, |string| string.len() as i32),
        "UTF8_CHAR" => {
            input.map_strings(10, |string| string.iter().filter(starts_char).count() as i32)
        }
        _ => bail!("`unit` is \"BYTE\" or \"UTF8_CHAR\", not {unit:?}"),
    }
}

fn recase(
    input: &Tensor,
    encoding: &str,
    ascii: fn(&mut [u8]),
    unicode: fn(&str) -> String,
) -> Result<Tensor> {
    ensure!(
        matches!(encoding, "" | "utf-8"),
        "`encoding` is \"\", for ASCII, or \"utf-8\", not {encoding:?}"
    );
    rewrite(input, |string, out| {
        if encoding.is_empty() || string.is_ascii() {
            out.extend_from_slice(string);
            return ascii(out);
        }
        for chunk in string.utf8_chunks() {
            out.extend(unicode(chunk.valid()).bytes().chain(chunk.invalid().iter().copied()));
        }
    })
}

/// Each string with A to Z in lower case, or with `encoding="utf-8"`, every letter.
#[op("strings.lower", text)]
fn strings_lower(input: &Tensor, #[or("")] encoding: &str) -> Result<Tensor> {
    recase(input, encoding, <[u8]>::make_ascii_lowercase, str::to_lowercase)
}

/// Each string with a to z in upper case, or with `encoding="utf-8"`, every letter.
#[op("strings.upper", text)]
fn strings_upper(input: &Tensor, #[or("")] encoding: &str) -> Result<Tensor> {
    recase(input, encoding, <[u8]>::make_ascii_uppercase, str::to_uppercase)
}

/// Each string without the ASCII white space at its ends.
#[op("strings.strip", text)]
fn strings_strip(input: &Tensor) -> Result<Tensor> {
    // Unlike `trim_ascii`, this counts the vertical tab.
    let is_kept = |byte: &u8| !matches!(byte, b' ' | b'\t'..=b'\r');
    rewrite(input, |string, out| {
        if let (Some(first), Some(last)) =
            (string.iter().position(is_kept), string.iter().rposition(is_kept))
        {
            out.extend_from_slice(&string[first..=last]);
        }
    })
}

/// The strings at each position of `inputs`, broadcast, joined with `separator`.
#[op("strings.join", text)]
fn strings_join(inputs: &[Tensor], #[or("")] separator: &str) -> Result<Tensor> {
    ensure!(!inputs.is_empty(), "strings.join needs at least one tensor");
    let shape = inputs
        .iter()
        .try_fold(Dims::new(), |shape, next| layout::broadcast(&shape, next.shape()))?;
    let inputs: Vec<_> =
        inputs.iter().map(|input| input.expand_to(&shape)).collect::<Result<_>>()?;
    let columns: Vec<_> = inputs.iter().map(Tensor::strings).collect::<Result<_>>()?;
    let mut columns: Vec<_> = columns.iter().map(|column| column.iter()).collect();
    let (mut builder, mut scratch) = (StringsBuilder::default(), Vec::new());
    for _ in 0..layout::count(&shape)? {
        scratch.clear();
        for part in columns.iter_mut().filter_map(Iterator::next) {
            scratch.extend_from_slice(separator.as_bytes());
            scratch.extend_from_slice(part);
        }
        builder.push(&scratch[separator.len()..])?;
    }
    builder.finish(&shape)
}

/// Each string's bucket, as int64: its FarmHash Fingerprint64 modulo `num_buckets`, which is
/// TensorFlow's on every machine. It is easy to make collisions on purpose.
#[op("strings.to_hash_bucket_fast", text)]
fn strings_to_hash_bucket_fast(input: &Tensor, num_buckets: i64) -> Result<Tensor> {
    ensure!(num_buckets > 0, "`num_buckets` must be at least 1, not {num_buckets}");
    input.map_strings(15, |string| bucket(string, num_buckets))
}

pub(crate) fn bucket(string: &[u8], buckets: i64) -> i64 {
    (super::fingerprint::fingerprint(string) % buckets as u64) as i64
}
