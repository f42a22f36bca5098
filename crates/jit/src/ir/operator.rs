//! What a node does.

use std::fmt;
use std::sync::Arc;

use tensorwood_base::Result;
use tensorwood_tensor::registry::Op;

use super::Graph;
use crate::builtins::Builtin;
use crate::{Datum, Type};

/// What a node does. Each is shown as `inputs -> outputs`.
///
/// A [`Builder`](super::Builder) infers the outputs' types, except for those marked *declared*.
#[derive(Clone, Debug)]
pub enum Operator {
    /// `-> value`: `None`, a bool, a number, a str, a dtype, or a plain tuple of those. A tensor
    /// belongs in the program's state.
    Constant(Datum),
    /// `one for each parameter -> result`: a tensor operation.
    Tensor(&'static Op),
    /// `arguments -> result`: an operation of the language.
    Builtin(&'static Builtin),
    /// `condition -> results`, with two blocks that each yield them. Declared.
    If,
    /// `most trips, condition, carried... -> carried...`, with a block that takes
    /// `trip, carried...` and yields `condition, carried...`. Declared.
    Loop,
    /// `-> results`, with a block that yields them, and runs with grad mode set so. Declared.
    GradMode(bool),
    /// `-> value` of an attribute of the program. Declared.
    GetAttr(Arc<str>),
    /// `value ->`, which an attribute of the program then has.
    SetAttr(Arc<str>),
    /// `one for each parameter -> result` of another method of the program. Declared.
    Call(Arc<str>),
    /// `arguments -> result` of the host's code. Declared, and checked. It can be saved only if it
    /// has a block, which yields the result and then stands in its place.
    Foreign(Foreign),
    /// `message ->`: fails with the exception of this name.
    Raise(Arc<str>),
    /// `condition ->`: fails unless the assumption that is described here holds.
    Guard(Arc<str>),
    /// `text ->`: shows it as a line.
    Print,
    /// `-> value` that is never read, as after `Raise`. Declared.
    Uninitialized,
    /// `value -> value` as another type. Declared, and checked when it runs.
    Cast,
    /// `value -> bool`.
    IsInstance(Type),
    /// `items -> list`. Declared.
    ListConstruct,
    /// `items -> tuple`. A `NamedTuple` is declared.
    TupleConstruct,
    /// `key, value, key, value... -> dict`. Declared.
    DictConstruct,
    /// `fields -> instance`. Declared.
    InstanceConstruct,
    /// `tuple or list -> items`. Declared for a list, whose length is checked when it runs.
    Unpack,
    /// `tuple or instance -> item` at this position.
    GetField(usize),
    /// `instance, value ->`, which its field at this position then has.
    SetField(usize),
    /// `those of each item -> index`, for `aten::__getitem__` and `aten::__setitem__`.
    Index(Arc<[IndexItem]>),
    /// `inputs -> results` of element-wise operations, computed in one pass. Only the fuser makes
    /// one.
    FusionGroup(Arc<Graph>),
}

/// One item between the brackets of `tensor[...]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexItem {
    /// One input: an int, a bool, `None`, a tensor, or a list or tuple of ints or bools.
    Value,
    /// Three inputs, `start:end:step`, each an int or `None`.
    Slice,
    /// No input: `...`.
    Ellipsis,
}

/// A function of the host's.
#[derive(Clone)]
pub struct Foreign {
    /// Its name, for errors.
    pub name: Arc<str>,
    /// It may be called from any thread, and may change its arguments.
    pub call: Arc<dyn Fn(Vec<Datum>) -> Result<Datum> + Send + Sync>,
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Operator {
    /// Its name in the text form, such as `aten::add`, `py::append` or `prim::If`.
    pub fn kind(&self) -> String {
        let primitive = match self {
            Self::Tensor(op) => return format!("aten::{}", short_name(op.name)),
            Self::Builtin(builtin) => return format!("py::{}", builtin.name),
            Self::Constant(_) => "Constant",
            Self::If => "If",
            Self::Loop => "Loop",
            Self::GradMode(_) => "GradMode",
            Self::GetAttr(_) => "GetAttr",
            Self::SetAttr(_) => "SetAttr",
            Self::Call(_) => "CallMethod",
            Self::Foreign(_) => "PythonOp",
            Self::Raise(_) => "RaiseException",
            Self::Guard(_) => "Guard",
            Self::Print => "Print",
            Self::Uninitialized => "Uninitialized",
            Self::Cast => "Cast",
            Self::IsInstance(_) => "isinstance",
            Self::ListConstruct => "ListConstruct",
            Self::TupleConstruct => "TupleConstruct",
            Self::DictConstruct => "DictConstruct",
            Self::InstanceConstruct => "InstanceConstruct",
            Self::Unpack => "Unpack",
            Self::GetField(_) => "GetField",
            Self::SetField(_) => "SetField",
            Self::Index(_) => "Index",
            Self::FusionGroup(_) => "FusionGroup",
        };
        format!("prim::{primitive}")
    }
}

/// `relu` for `nn.functional.relu`, and `view` for `Tensor.view`.
pub(crate) fn short_name(name: &str) -> &str {
    name.strip_prefix("Tensor.").or_else(|| name.strip_prefix("nn.functional.")).unwrap_or(name)
}
