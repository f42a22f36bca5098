//! What any value can be asked.

use super::Builtin;
use crate::{Datum, Type};

pub(super) static TABLE: &[Builtin] = builtins! {
    "is" Total [_, _] => Type::Bool, |a: &Datum, b: &Datum| a.is(b);
};
