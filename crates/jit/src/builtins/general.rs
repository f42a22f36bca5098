//! Comparing and converting values of any type.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use tensorwood_base::{Result, warning};

use super::numbers::is_real;
use super::{Builtin, format};
use crate::Datum;
use crate::Type::{self, Bool, List, Str, Tuple};

pub(super) static TABLE: &[Builtin] = builtins! {
    "is" Total [_, _] => Bool, |a: &Datum, b: &Datum| a.is(b);
    "is_not" Total [_, _] => Bool, |a: &Datum, b: &Datum| !a.is(b);
    "eq" Partial [a, b] if !a.is_tensor() && !b.is_tensor() => Bool, |a: &Datum, b: &Datum| a.equals(b)?;
    "ne" Partial [a, b] if !a.is_tensor() && !b.is_tensor() => Bool, |a: &Datum, b: &Datum| !a.equals(b)?;
    "lt" Total [a, b] if have_order(a, b) => Bool, |a: &Datum, b: &Datum| is_in(a, b, [Less, Less])?;
    "le" Total [a, b] if have_order(a, b) => Bool, |a: &Datum, b: &Datum| is_in(a, b, [Less, Equal])?;
    "gt" Total [a, b] if have_order(a, b) => Bool, |a: &Datum, b: &Datum| is_in(a, b, [Greater, Greater])?;
    "ge" Total [a, b] if have_order(a, b) => Bool, |a: &Datum, b: &Datum| is_in(a, b, [Greater, Equal])?;
    "bool" Partial [_] => Bool, |value: &Datum| value.truth()?;
    "not" Partial [_] => Bool, |value: &Datum| !value.truth()?;
    "str" Total [_] => Str, |value: &Datum| value.to_string();
    "repr" Total [_] => Str, |value: &Datum| format!("{value:?}");
    "format" Partial [_, Str] => Str, |value: &Datum, spec: &str| format::format(value, spec)?;
    "warn" Ambient [Str] => Type::None, |message: &str| warning::warn(message.to_owned());
};

/// Whether values of these types can be compared with `<`.
pub(super) fn have_order(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Str, Str) => true,
        (List(_), List(_)) | (Tuple(_), Tuple(_)) => {
            a.contained().iter().zip(b.contained()).all(|(a, b)| have_order(a, b))
        }
        _ => is_real(a) && is_real(b),
    }
}

#[inline]
fn is_in(a: &Datum, b: &Datum, orders: [Ordering; 2]) -> Result<bool> {
    let order = match (a, b) {
        (Datum::Int(a), Datum::Int(b)) => a.partial_cmp(b),
        (Datum::Float(a), Datum::Float(b)) => a.partial_cmp(b),
        _ => a.order(b)?,
    };
    Ok(order.is_some_and(|order| orders.contains(&order)))
}
