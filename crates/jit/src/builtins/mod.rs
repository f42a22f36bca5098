//! The operations of the language itself, on numbers, strings and containers.
//!
//! Each is one entry of a table, with its name, its typing rule and its evaluation. The checker,
//! the verifier, constant folding and the interpreter all read that. Tensor operations are in
//! [`tensorwood_tensor::registry`] instead.

/// Entries of the table: `"name" Effect [types] if guard => result type, |arguments| value;`.
///
/// `[types]` is a pattern over the arguments' [`Type`]s. The arguments are read as the Rust types
/// that they are given, `..rest` takes any more, and `; ty` names the result's type.
macro_rules! builtins {
    ($($name:literal $effect:ident $types:pat $(if $guard:expr)? => $result:expr,
        |$($argument:ident: $T:ty),* $(,..$rest:ident)? $(; $ty:ident)?| $value:expr;)*) => {
        &[$($crate::builtins::Builtin {
            name: $name,
            effect: $crate::builtins::Effect::$effect,
            typing: |types| match types {
                $types $(if $guard)? => Option::Some($result),
                _ => Option::None,
            },
            evaluate: |arguments, _ty| {
                let [$($argument,)* $($rest @ ..)?] = arguments else {
                    tensorwood_base::bail!(Type: "`{}` got {} arguments", $name, arguments.len())
                };
                $(let $argument: $T = $argument.get()?;)*
                $(let $ty = _ty;)?
                Ok($crate::Datum::from($value))
            },
        }),*]
    };
}

mod general;

use std::fmt;

use tensorwood_base::Result;

use crate::{Datum, Type};

/// One signature of an operation of the language.
pub struct Builtin {
    /// Python's name for it: `add`, `getitem`, `len`, `append`, `math.sqrt`.
    pub name: &'static str,
    /// What it does besides computing its result.
    pub effect: Effect,
    /// The type of its result, if it takes arguments of these types.
    pub typing: fn(&[Type]) -> Option<Type>,
    /// Its result, from its arguments and the type that `typing` gave.
    pub evaluate: fn(&[Datum], &Type) -> Result<Datum>,
}

/// What a [`Builtin`] does besides computing its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing, and it cannot fail.
    Total,
    /// It may fail.
    Partial,
    /// It changes its first argument, and may fail.
    Writes,
}

impl Builtin {
    /// Every entry, in the order in which they are tried.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [general::TABLE].into_iter().flatten()
    }

    /// The first entry of this name that takes such arguments, and the type of its result.
    pub fn find(name: &str, types: &[Type]) -> Option<(&'static Self, Type)> {
        let mut named = Self::all().filter(|builtin| builtin.name == name);
        named.find_map(|builtin| Some((builtin, (builtin.typing)(types)?)))
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
