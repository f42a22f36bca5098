//! The parameters that every function which makes a tensor has.

use tensorwood_base::{Result, ensure};

use super::{Argument, Kind, Param, Value};

const fn keyword(name: &'static str, kind: Kind) -> Param {
    let default = Some(Value::default as fn() -> Value);
    Param { name, kind, optional: true, default, keyword: true, spread: false }
}

/// They follow a factory's own.
pub const FACTORY_PARAMS: [Param; 5] = [
    keyword("requires_grad", Kind::Bool),
    keyword("device", Kind::Str),
    keyword("layout", Kind::Str),
    keyword("pin_memory", Kind::Bool),
    keyword("memory_format", Kind::Str),
];

/// Applies values for [`FACTORY_PARAMS`] to a new tensor.
///
/// # Errors
///
/// If they ask for what only a GPU has, or for another layout.
pub fn apply_factory_params(made: Value, values: &[Value]) -> Result<Value> {
    if values.iter().all(|value| matches!(value, Value::None)) {
        return Ok(made);
    }
    let flag = |at: usize| Ok(Option::from_value(&values[at])?.unwrap_or(false));
    let word = |at: usize| Option::<&str>::from_value(&values[at]);
    let device = word(1)?.unwrap_or("cpu");
    ensure!(
        matches!(device, "cpu" | "cpu:0"),
        "tensors live on the CPU, not on `{device}`; pass `device=\"cpu\"` or leave it out"
    );
    let layout = word(2)?.unwrap_or("strided");
    ensure!(layout == "strided", "tensors are strided; there is no layout `{layout}`");
    ensure!(!flag(3)?, "there is no GPU to pin memory for; leave `pin_memory` out");
    let mut tensor = <&crate::Tensor>::from_value(&made)?.clone();
    if crate::ops::wants_contiguous(word(4)?)? {
        tensor = tensor.contiguous()?;
    }
    let requires_grad: Result<bool> = flag(0);
    if requires_grad? {
        tensor.set_requires_grad(true)?;
    }
    Ok(tensor.into())
}
