//! Data as Python shows them.

use std::fmt::{self, Debug, Display, Formatter};

use super::Datum;
use crate::types::MAX_DEPTH;

/// Python's `str`.
impl Display for Datum {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Self::Str(text) = self { f.write_str(text) } else { show(f, self, &mut Vec::new()) }
    }
}

/// Python's `repr`.
impl Debug for Datum {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        show(f, self, &mut Vec::new())
    }
}

/// `open` has the addresses of the containers that are being shown.
fn show(f: &mut Formatter<'_>, datum: &Datum, open: &mut Vec<usize>) -> fmt::Result {
    let plain = |items: Vec<Datum>| items.into_iter().map(|item| (String::new(), item)).collect();
    let named = |names: &[Box<str>], items: Vec<Datum>| {
        names.iter().map(|name| format!("{name}=")).zip(items).collect()
    };
    let (start, items, end): (String, Vec<(String, Datum)>, _) = match datum {
        Datum::None => return f.write_str("None"),
        Datum::Bool(flag) => return f.write_str(if *flag { "True" } else { "False" }),
        Datum::Int(number) => return write!(f, "{number}"),
        Datum::Float(number) => return f.write_str(&float(*number)),
        Datum::Complex(real, imaginary) => return complex(f, *real, *imaginary),
        Datum::DType(dtype) => return write!(f, "tensorwood.{}", dtype.name()),
        Datum::Str(text) => return quoted(f, text),
        Datum::Tensor(tensor) => return write!(f, "{tensor}"),
        Datum::Generator(_) | Datum::Index(_) | Datum::Opaque(_) => {
            return write!(f, "<{}>", datum.ty());
        }
        Datum::List(list) => ("[".into(), plain(list.to_vec()), "]"),
        Datum::Tuple(tuple) => match tuple.named() {
            Some(ty) => (format!("{}(", datum.ty()), named(ty.field_names(), tuple.to_vec()), ")"),
            None => ("(".into(), plain(tuple.to_vec()), if tuple.len() == 1 { ",)" } else { ")" }),
        },
        Datum::Dict(dict) => {
            let entries =
                dict.to_vec().into_iter().map(|(key, value)| (format!("{key:?}: "), value));
            ("{".into(), entries.collect(), "}")
        }
        Datum::Instance(instance) => {
            let class = instance.class();
            (format!("{}(", class.name()), named(class.field_names(), instance.to_vec()), ")")
        }
    };
    let address = datum.address().unwrap_or_default();
    if open.len() == MAX_DEPTH || open.contains(&address) {
        return write!(f, "{start}...{end}");
    }
    open.push(address);
    f.write_str(&start)?;
    for (at, (label, item)) in items.iter().enumerate() {
        write!(f, "{}{label}", if at == 0 { "" } else { ", " })?;
        show(f, item, open)?;
    }
    open.pop();
    f.write_str(end)
}

/// Rust and Python choose the same digits and the same notation, but spell exponents differently.
fn float(number: f64) -> String {
    let text = format!("{number:?}").to_lowercase();
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text,
    }
}

fn complex(f: &mut Formatter<'_>, real: f64, imaginary: f64) -> fmt::Result {
    let part = |number| float(number).trim_end_matches(".0").to_owned();
    if real.to_bits() == 0 {
        return write!(f, "{}j", part(imaginary));
    }
    let sign = if imaginary.is_sign_negative() && !imaginary.is_nan() { "" } else { "+" };
    write!(f, "({}{sign}{}j)", part(real), part(imaginary))
}

fn quoted(f: &mut Formatter<'_>, text: &str) -> fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    write!(f, "{quote}")?;
    for letter in text.chars() {
        match letter {
            '\n' | '\r' | '\t' | '\\' => write!(f, "{}", letter.escape_default()),
            _ if letter == quote => write!(f, "\\{quote}"),
            _ if letter.is_control() => write!(f, "\\x{:02x}", u32::from(letter)),
            _ => write!(f, "{letter}"),
        }?;
    }
    write!(f, "{quote}")
}
