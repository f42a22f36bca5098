//! Cutting text into tokens.

use tensorwood_base::{Result, error};

/// One token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Token<'a> {
    /// A name, a number or a `%value`.
    Word(&'a str),
    /// What stands between double quotes, still escaped.
    Quoted(&'a str),
    /// `->`, or any other character.
    Mark(&'a str),
    End,
}

/// The first token of `text`, and the text after it.
pub(super) fn next(mut text: &str) -> (Token<'_>, &str) {
    text = text.trim_start();
    while text.starts_with('#') {
        text = text.split_once('\n').map_or("", |(_, rest)| rest).trim_start();
    }
    let Some(first) = text.chars().next() else { return (Token::End, text) };
    let mut len = 0;
    while let Some(letter) = text[len..].chars().next() {
        len += match letter {
            ':' if text[len..].starts_with("::") => 2,
            '-' if text[len..].starts_with("->") => break,
            '_' | '.' | '%' | '-' => 1,
            _ if letter.is_alphanumeric() => letter.len_utf8(),
            _ => break,
        };
    }
    if len > 0 {
        return (Token::Word(&text[..len]), &text[len..]);
    }
    if let Some(inside) = text.strip_prefix('"') {
        let mut is_escaped = false;
        let is_end = |letter| {
            let was_escaped = is_escaped;
            is_escaped = letter == '\\' && !was_escaped;
            letter == '"' && !was_escaped
        };
        if let Some((quoted, rest)) = inside.split_once(is_end) {
            return (Token::Quoted(quoted), rest);
        }
    }
    let (mark, rest) = text.split_at(if text.starts_with("->") { 2 } else { first.len_utf8() });
    (Token::Mark(mark), rest)
}

/// Undoes the escapes of Rust's `{:?}`.
pub(super) fn unescape(mut quoted: &str) -> Result<String> {
    let mut text = String::new();
    while let Some((plain, rest)) = quoted.split_once('\\') {
        let code =
            |(digits, rest)| Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest));
        let letter = match rest.split_at_checked(1) {
            Some(("n", rest)) => Some(('\n', rest)),
            Some(("r", rest)) => Some(('\r', rest)),
            Some(("t", rest)) => Some(('\t', rest)),
            Some(("0", rest)) => Some(('\0', rest)),
            Some(("\\", rest)) => Some(('\\', rest)),
            Some(("\"", rest)) => Some(('"', rest)),
            _ => rest.strip_prefix("u{").and_then(|rest| rest.split_once('}')).and_then(code),
        };
        let (letter, rest) = letter.ok_or_else(|| error!("a string has an unknown escape"))?;
        text.extend(plain.chars().chain([letter]));
        quoted = rest;
    }
    Ok(text + quoted)
}
