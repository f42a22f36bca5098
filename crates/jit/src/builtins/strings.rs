//! Strings, which are indexed by character.

use tensorwood_base::Result;

use super::{Builtin, is_bound, is_index, position, repeated, sliced, value_error};
use crate::Datum;
use crate::Type::{self, Bool, Int, List, Str, Tuple};

pub(super) static TABLE: &[Builtin] = builtins! {
    "add" Total [Str, Str] => Str, |a: &str, b: &str| [a, b].concat();
    "concat" Total parts if parts.iter().all(|part| *part == Str) => Str,
        |,..parts| parts.iter().map(Datum::get::<&str>).collect::<Result<String>>()?;
    "mul" Partial [Str, Int] => Str, |text: &str, times: i64| repeat(text, times)?;
    "mul" Partial [Int, Str] => Str, |times: i64, text: &str| repeat(text, times)?;
    "len" Total [Str] => Int, |text: &str| text.chars().count();
    "contains" Total [Str, Str] => Bool, |text: &str, part: &str| text.contains(part);
    "getitem" Partial [Str, index] if is_index(index) => Str, |text: &str, index: i64| {
        String::from_iter(text.chars().nth(position(index, text.chars().count(), "string")?))
    };
    "slice" Partial [Str, a, b, c] if [a, b, c].into_iter().all(is_bound) => Str,
        |text: &str, start: Option<i64>, end: Option<i64>, step: Option<i64>| {
            String::from_iter(sliced(&Vec::from_iter(text.chars()), [start, end, step])?)
        };
    "list" Total [Str] => Type::list(Str).ok()?, |text: &str| list(text.matches(|_| true))?;
    "ord" Partial [Str] => Int, |text: &str| {
        let letter = text.parse::<char>().map_err(|_| value_error("ord takes one character"))?;
        i64::from(u32::from(letter))
    };
    "chr" Partial [Int] => Str, |code: i64| {
        let letter = u32::try_from(code).ok().and_then(char::from_u32);
        letter.ok_or_else(|| value_error(format!("no character has the code {code}")))?.to_string()
    };

    "lower" Total [Str] => Str, |text: &str| text.to_lowercase();
    "upper" Total [Str] => Str, |text: &str| text.to_uppercase();
    "strip" Total [Str] => Str, |text: &str| text.trim();
    "lstrip" Total [Str] => Str, |text: &str| text.trim_start();
    "rstrip" Total [Str] => Str, |text: &str| text.trim_end();
    "strip" Total [Str, Str] => Str, |text: &str, set: &str| text.trim_matches(|c| set.contains(c));
    "lstrip" Total [Str, Str] => Str, |text: &str, set: &str| text.trim_start_matches(|c| set.contains(c));
    "rstrip" Total [Str, Str] => Str, |text: &str, set: &str| text.trim_end_matches(|c| set.contains(c));
    "removeprefix" Total [Str, Str] => Str, |text: &str, part: &str| text.strip_prefix(part).unwrap_or(text);
    "removesuffix" Total [Str, Str] => Str, |text: &str, part: &str| text.strip_suffix(part).unwrap_or(text);
    "replace" Total [Str, Str, Str] => Str, |text: &str, old: &str, new: &str| text.replace(old, new);
    "startswith" Total [Str, Str] => Bool, |text: &str, part: &str| text.starts_with(part);
    "endswith" Total [Str, Str] => Bool, |text: &str, part: &str| text.ends_with(part);
    "count" Total [Str, Str] => Int, |text: &str, part: &str| text.matches(part).count();
    "find" Total [Str, Str] => Int, |text: &str, part: &str| column(text, text.find(part));
    "rfind" Total [Str, Str] => Int, |text: &str, part: &str| column(text, text.rfind(part));
    "index" Partial [Str, Str] => Int, |text: &str, part: &str| {
        column(text, Some(text.find(part).ok_or_else(|| value_error("substring not found"))?))
    };
    "isdigit" Total [Str] => Bool, |text: &str| is_all(text, |letter| letter.is_ascii_digit());
    "isalpha" Total [Str] => Bool, |text: &str| is_all(text, char::is_alphabetic);
    "isalnum" Total [Str] => Bool, |text: &str| is_all(text, char::is_alphanumeric);
    "isspace" Total [Str] => Bool, |text: &str| is_all(text, char::is_whitespace);
    "islower" Total [Str] => Bool, |text: &str| text.contains(char::is_lowercase) && !text.contains(char::is_uppercase);
    "isupper" Total [Str] => Bool, |text: &str| text.contains(char::is_uppercase) && !text.contains(char::is_lowercase);

    "splitlines" Total [Str] => Type::list(Str).ok()?, |text: &str| list(text.lines())?;
    "split" Total [Str] => Type::list(Str).ok()?, |text: &str| list(text.split_whitespace())?;
    "split" Partial [Str, Str] => Type::list(Str).ok()?, |text: &str, mark: &str| split(text, mark, -1)?;
    "split" Partial [Str, Str, Int] => Type::list(Str).ok()?, |text: &str, mark: &str, most: i64| split(text, mark, most)?;
    "join" Total [Str, parts @ (List(_) | Tuple(_))] if parts.contained().iter().all(|part| *part == Str) => Str,
        |mark: &str, parts: &Datum| {
            parts.items()?.iter().map(Datum::get::<&str>).collect::<Result<Vec<_>>>()?.join(mark)
        };
};

fn list<'a>(parts: impl Iterator<Item = &'a str>) -> Result<Datum> {
    Datum::list(Str, parts.map(Datum::from))
}

fn repeat(text: &str, times: i64) -> Result<String> {
    Ok(String::from_utf8(repeated(text.as_bytes(), times)?).expect("copies of text are text"))
}

fn split(text: &str, mark: &str, most: i64) -> Result<Datum> {
    if mark.is_empty() {
        return Err(value_error("empty separator"));
    }
    list(text.splitn(usize::try_from(most).map_or(usize::MAX, |most| most + 1), mark))
}

/// The character that starts at this byte, or -1.
fn column(text: &str, byte: Option<usize>) -> i64 {
    byte.map_or(-1, |byte| text[..byte].chars().count() as i64)
}

fn is_all(text: &str, test: fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(test)
}
