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
                #[allow(irrefutable_let_patterns, clippy::redundant_at_rest_pattern, reason = "`..rest` alone")]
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

mod dicts;
mod format;
mod general;
mod lists;
mod numbers;
mod strings;
mod tensors;

use std::fmt;

use tensorwood_base::{Error, Result, memory};

use crate::{Datum, Stop, Type};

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
    /// It reads or changes what lies outside the program, so it runs just where it stands.
    Ambient,
}

impl Builtin {
    /// Every entry, in the order in which they are tried.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        [numbers::TABLE, strings::TABLE, lists::TABLE, dicts::TABLE, tensors::TABLE, general::TABLE]
            .into_iter()
            .flatten()
    }

    /// The first entry of this name that takes such arguments, and the type of its result.
    pub fn find(name: &str, types: &[Type]) -> Option<(&'static Self, Type)> {
        let mut named = Self::all().filter(|builtin| builtin.name == name);
        named.find_map(|builtin| Some((builtin, (builtin.typing)(types)?)))
    }
}

/// Whether `ty` is an int, or a number that may turn out to be one.
fn is_index(ty: &Type) -> bool {
    matches!(ty, Type::Int | Type::Number | Type::Bool)
}

/// Whether `ty` can bound a slice.
fn is_bound(ty: &Type) -> bool {
    ty.members().iter().all(|ty| *ty == Type::None || is_index(ty))
}

/// The position that `index` names among `len` items of a `what`, counting back if it is negative.
fn position(index: i64, len: usize, what: &str) -> Result<usize> {
    let at = if index < 0 { index + len as i64 } else { index };
    usize::try_from(at).ok().filter(|&at| at < len).ok_or_else(|| {
        Stop::raise("IndexError", format!("{what} index {index} is out of range for length {len}"))
    })
}

/// The items that `[start:end:step]` picks.
fn sliced<T: Clone>(items: &[T], [start, end, step]: [Option<i64>; 3]) -> Result<Vec<T>> {
    let (len, step) = (items.len() as i64, step.unwrap_or(1));
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let clamp = |bound: i64| if bound < 0 { bound + len } else { bound }.clamp(low, high);
    let start = start.map_or(if step > 0 { low } else { high }, clamp);
    let end = end.map_or(if step > 0 { high } else { low }, clamp);
    let picks = (0..numbers::range_len(start, end, step)?).map(|count| start + count * step);
    Ok(picks.map(|at| items[at as usize].clone()).collect())
}

/// `items`, so many times over.
fn repeated<T: Clone>(items: &[T], times: i64) -> Result<Vec<T>> {
    let (len, mut all) = (items.len().saturating_mul(times.max(0) as usize), Vec::new());
    // It is copied once, to become a string or a host's list.
    memory::check(len, 2 * size_of::<T>(), "copies")
        .and_then(|()| memory::reserve(&mut all, len, "copies"))
        .map_err(|_| Stop::raise("MemoryError", format!("there is no room for {len} items")))?;
    all.extend(items.iter().cycle().take(len).cloned());
    Ok(all)
}

fn value_error(message: impl Into<String>) -> Error {
    Stop::raise("ValueError", message)
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
