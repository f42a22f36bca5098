//! The registry's signatures in Python's notation, for `help`, `inspect` and the type stubs.

use pyo3::prelude::*;
use tensorwood::tensor::registry::{self, Function, Kind, Op, Param, Value};

use super::functions::method_name;

/// A parameter as Python has it.
#[derive(IntoPyObject)]
pub struct Parameter {
    name: &'static str,
    annotation: String,
    default: Option<String>,
    is_keyword: bool,
    is_spread: bool,
}

impl Parameter {
    fn of(param: &Param) -> Self {
        let kind = match (param.name, param.kind) {
            ("device", Kind::Str) => "device | str",
            ("layout" | "memory_format", Kind::Str) => param.name,
            (_, Kind::Ints) => "int | Sequence[int]",
            (_, Kind::Floats) => "float | Sequence[float]",
            (_, Kind::Tensors) => "Sequence[Tensor]",
            (_, kind) => annotation(kind),
        };
        Self {
            // A word of Python's own.
            name: if param.name == "from" { "from_" } else { param.name },
            annotation: format!("{kind}{}", if param.optional { " | None" } else { "" }),
            default: param.default.map(|default| literal(&default())),
            is_keyword: param.keyword,
            is_spread: param.spread,
        }
    }
}

fn annotation(kind: Kind) -> &'static str {
    match kind {
        Kind::Scalar => "float",
        Kind::Operand => "Tensor | float",
        Kind::Ints => "tuple[int, ...]",
        Kind::Floats => "tuple[float, ...]",
        Kind::Tensors => "tuple[Tensor, ...]",
        Kind::Tuple(2) => "tuple[Tensor, Tensor]",
        Kind::Tuple(3) => "tuple[Tensor, Tensor, Tensor]",
        Kind::Tuple(_) | Kind::Index | Kind::Any => "Any",
        kind => kind.name(),
    }
}

fn literal(value: &Value) -> String {
    match value {
        Value::None => "None".to_owned(),
        Value::Bool(truth) => if *truth { "True" } else { "False" }.to_owned(),
        Value::Int(number) => number.to_string(),
        Value::Float(number) => format!("{number:?}").replace("inf", "1e999"),
        Value::Str(text) => format!("{text:?}"),
        Value::DType(dtype) => format!("tensorwood.{dtype}"),
        Value::Ints(numbers) => format!("{numbers:?}"),
        _ => "...".to_owned(),
    }
}

/// The parameters of `op`, less the first if that is `self`.
fn parameters(op: &Op, is_method: bool) -> Vec<Parameter> {
    op.params.iter().skip(is_method.into()).map(Parameter::of).collect()
}

fn overloads(function: &Function, is_method: bool) -> impl Iterator<Item = &'static Op> {
    let takes_a_tensor = |op: &Op| {
        op.params.first().is_some_and(|first| matches!(first.kind, Kind::Tensor | Kind::Operand))
    };
    function.overloads.iter().copied().filter(move |op| !is_method || takes_a_tensor(op))
}

/// What stands between the brackets of a `def`.
fn list(parameters: &[Parameter], is_annotated: bool) -> String {
    let (mut parts, mut has_star) = (Vec::new(), false);
    for Parameter { name, annotation, default, is_keyword, .. } in parameters {
        if *is_keyword && !std::mem::replace(&mut has_star, true) {
            parts.push("*".to_owned());
        }
        parts.push(match (is_annotated, default) {
            (true, Some(default)) => format!("{name}: {annotation} = {default}"),
            (true, None) => format!("{name}: {annotation}"),
            (false, Some(default)) => format!("{name}={default}"),
            (false, None) => (*name).to_owned(),
        });
    }
    parts.join(", ")
}

/// The first line, up to `--`, is the one signature that `inspect` reads. `help` shows the rest.
pub fn docstring(name: &str, function: &Function, is_method: bool) -> String {
    let all: Vec<_> =
        overloads(function, is_method).map(|op| (op, parameters(op, is_method))).collect();
    let fits_a_def = |parameters: &[Parameter]| {
        let positional = parameters.iter().filter(|parameter| !parameter.is_keyword);
        positional.is_sorted_by_key(|parameter| parameter.default.is_some())
    };
    let signature = match &all[..] {
        [(_, only)] if fits_a_def(only) => list(only, false),
        _ => "*args, **kwargs".to_owned(),
    };
    let this = match (is_method, signature.is_empty()) {
        (false, _) => "",
        (true, true) => "$self, /",
        (true, false) => "$self, /, ",
    };
    let mut text = format!("{name}({this}{signature})\n--\n");
    for (op, parameters) in &all {
        text += &format!("\n{name}({}) -> {}\n\n", list(parameters, true), annotation(op.result));
        for line in op.doc.lines() {
            text.extend(["   ", line, "\n"]);
        }
    }
    text
}

/// An overload's parameters, the annotation of its result, and the class of named results.
type Overload = (Vec<Parameter>, &'static str, Option<&'static str>);

/// The full name and the overloads of every function, and of every method under `Tensor.`.
#[pyfunction]
pub fn describe_functions() -> Vec<(String, Vec<Overload>)> {
    let describe = |function, is_method| {
        let each = |op| (parameters(op, is_method), annotation(op.result), result_class(op));
        overloads(function, is_method).map(each).collect()
    };
    let mut all = Vec::new();
    for function in registry::functions() {
        if !function.name.starts_with("Tensor.") {
            all.push((function.name.to_owned(), describe(function, false)));
        }
        if let Some(name) = method_name(function) {
            all.push((format!("Tensor.{name}"), describe(function, true)));
        }
    }
    all
}

/// The name of the class of an op's results, if those have names.
pub fn result_class(op: &Op) -> Option<&'static str> {
    op.fields.first().and_then(|_| op.name.rsplit('.').next())
}

/// The name and the fields of every class of named results.
#[pyfunction]
pub fn result_fields() -> Vec<(&'static str, &'static [&'static str])> {
    let ops = registry::functions().iter().flat_map(|function| &function.overloads);
    ops.filter_map(|op| Some((result_class(op)?, op.fields))).collect()
}
