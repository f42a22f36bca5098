//! What each tensor operation does to the formulas of its arguments' elements.

use std::f64::consts::LN_2;
use std::iter::zip;
use std::slice;

use tensorwood_base::{Result, bail, ensure, error};
use tensorwood_expr::Expr;
use tensorwood_tensor::registry::{self, Argument, Op};
use tensorwood_tensor::{DType, Domain, Elementwise, Index, Operand, Tensor, Value, autograd};

use super::lower::{Shadows, Total, sum};
use crate::ir::short_name;

/// The operations, besides views, that only copy elements.
const MOVES: [&str; 13] = [
    "__setitem__",
    "cat",
    "clone",
    "column_stack",
    "copy_",
    "flip",
    "gather",
    "hstack",
    "index_select",
    "repeat",
    "roll",
    "stack",
    "take_along_dim",
];

/// The most entries among which a row's label may choose.
const MOST_CHOICES: i64 = 1024;

/// An operation with its arguments.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub op: &'static Op,
    pub values: &'a [Value],
}

impl<'a> Call<'a> {
    pub fn name(self) -> &'static str {
        short_name(self.op.name)
    }

    /// The argument for a parameter, which is None if there is no such one.
    pub fn get<T: Argument<'a>>(self, name: &str) -> Result<T> {
        let at = self.op.params.iter().position(|param| param.name == name);
        T::from_value(at.map_or(&Value::None, |at| &self.values[at]))
    }

    fn first(self) -> Result<&'a Tensor> {
        Argument::from_value(&self.values[0])
    }

    pub fn refusal<T>(self) -> Result<T> {
        bail!("`{}` is no formula of one row", self.name())
    }
}

fn tensors(value: &Value) -> Vec<&Tensor> {
    match value {
        Value::Tensor(tensor) => vec![tensor],
        Value::Tensors(all) => all.iter().collect(),
        Value::Tuple(items) => items.iter().flat_map(tensors).collect(),
        Value::Index(items) => (items.iter())
            .filter_map(|item| if let Index::Tensor(tensor) = item { Some(tensor) } else { None })
            .collect(),
        _ => Vec::new(),
    }
}

/// `value`, with what `change` makes of each of its tensors.
fn mapped(value: &Value, change: &mut dyn FnMut(&Tensor) -> Result<Tensor>) -> Result<Value> {
    Ok(match value {
        Value::Tensor(tensor) => change(tensor)?.into(),
        Value::Tensors(all) => Value::Tensors(all.iter().map(change).collect::<Result<_>>()?),
        Value::Index(items) => {
            let item = |item: &Index| match item {
                Index::Tensor(tensor) => change(tensor).map(Index::Tensor),
                other => Ok(other.clone()),
            };
            Value::Index(items.iter().map(item).collect::<Result<_>>()?)
        }
        other => other.clone(),
    })
}

/// The entry of `choices` at `index`. Out of range, it and its slopes are NaN.
pub(super) fn chosen(index: &Expr, choices: impl Iterator<Item = Expr>) -> Expr {
    let (mut value, mut count) = (Expr::from(0.0), 0.0);
    for choice in choices {
        value = index.equals(count).select(choice, value);
        count += 1.0;
    }
    value * (index.is_at_least(0.0) * index.is_below(count)).select(1.0, f64::NAN)
}

/// The logarithm of `cosh`, the hyperbolic cosine of `x`, which overflows long before that does.
fn ln_cosh(x: &Expr, cosh: &Expr) -> Expr {
    let size = x.abs();
    size.is_below(20.0).select(cosh.ln(), &size - LN_2).with_slopes([(x, x.tanh())])
}

/// A shift that keeps exponentials finite, the sum of those of the shifted terms, and those terms.
fn shifted_total(line: &[Expr]) -> (Expr, Expr, Vec<Expr>) {
    let shift = line[1..].iter().fold(line[0].clone(), |most, x| most.max(x)).detach();
    let shifted: Vec<_> = line.iter().map(|x| x - &shift).collect();
    (shift, sum(&Vec::from_iter(shifted.iter().map(Expr::exp))), shifted)
}

pub(super) fn log_softmax(line: &[Expr]) -> Vec<Expr> {
    let (_, total, shifted) = shifted_total(line);
    let logarithm = total.ln();
    shifted.into_iter().map(|x| x - &logarithm).collect()
}

/// What an operation along one dimension makes of a line of elements.
fn along(name: &str, line: &[Expr]) -> Option<Vec<Expr>> {
    let folded = |join: fn(&Expr, &Expr) -> Expr| {
        vec![line[1..].iter().fold(line[0].clone(), |all, x| join(&all, x))]
    };
    Some(match name {
        "sum" => vec![sum(line)],
        "mean" => vec![sum(line) / line.len() as f64],
        "prod" => folded(|a, b| a * b),
        "amax" => folded(|a, b| a.maximum(b)),
        "amin" => folded(|a, b| a.minimum(b)),
        "max" => folded(|a, b| b.max(a)),
        "min" => folded(|a, b| b.min(a)),
        "cumsum" => (1..=line.len()).map(|end| sum(&line[..end])).collect(),
        "log_softmax" => log_softmax(line),
        "logsumexp" => {
            let (shift, total, _) = shifted_total(line);
            vec![shift + total.ln()]
        }
        "softmax" => {
            let (_, total, shifted) = shifted_total(line);
            shifted.iter().map(|x| x.exp() / &total).collect()
        }
        "sort" => sorted(line),
        _ => return None,
    })
}

fn sorted(line: &[Expr]) -> Vec<Expr> {
    let mut line = line.to_vec();
    for at in (1..line.len()).flat_map(|last| (1..=last).rev()) {
        let (a, b) = (line[at - 1].clone(), line[at].clone());
        let is_crossed = b.is_below(&a);
        (line[at - 1], line[at]) = (is_crossed.select(&b, &a), is_crossed.select(a, b));
    }
    line
}

impl Shadows {
    /// Runs an operation, and gives its results their shadows.
    pub fn run(&mut self, op: &'static Op, values: &[Value]) -> Result<Value> {
        let call = Call { op, values };
        ensure!(!op.is_random, "`{}` draws random numbers", call.name());
        let name = call.name();
        ensure!(name != "jit.undifferentiable", "it calls a custom Function");
        let is_factory = name.ends_with("_like") || name.starts_with("new_");
        if is_factory || !values.iter().flat_map(tensors).any(|tensor| self.varies(tensor)) {
            return op.call(values);
        }
        // A tensor that is about to change needs a shadow of what it is now.
        if op.mutates {
            ensure!(autograd::is_grad_enabled(), "it changes a tensor without its gradient");
            let places = self.places_of(call.first()?)?;
            self.set_places(call.first()?, places)?;
        }
        let result = op.call(values)?;
        self.follow(call, &result).map(|()| result)
    }

    fn follow(&mut self, call: Call<'_>, result: &Value) -> Result<()> {
        let (Call { op, values }, name) = (call, call.name());
        let results = tensors(result);
        if op.is_view || MOVES.contains(&name) || name == "one_hot" {
            return self.moved(call, &results);
        }
        let Some(&first) = results.first() else { return call.refusal() };
        // The form that is not in place, or that takes the place of `max(a, b)`.
        let twin = match name {
            "max" | "min" => registry::function(&format!("{name}imum")),
            _ if op.mutates => op.name.strip_suffix('_').and_then(registry::function),
            _ => None,
        };
        let names = |op: &'static Op| op.params.iter().map(|param| param.name);
        let twins = twin.into_iter().flat_map(|function| &function.overloads);
        let lower = op
            .lower
            .or_else(|| twins.filter(|twin| names(twin).eq(names(op))).find_map(|twin| twin.lower));
        if let Some(lower) = lower {
            return self.elementwise(call, &lower(values)?, first);
        }
        match name {
            "matmul" | "mm" | "mv" => self.product(call, first),
            _ if op.params.iter().any(|param| param.name == "reduction") => {
                self.standard_loss(call, first)
            }
            _ => self.reduced(call, &results),
        }
    }

    fn elementwise(
        &mut self,
        call: Call<'_>,
        lowered: &Elementwise<'_>,
        result: &Tensor,
    ) -> Result<()> {
        let operands = lowered.operands();
        let total = |operand: &Operand<'_>| self.total_of(operand.tensor()?).cloned();
        let totals: Vec<_> = operands.iter().map(total).collect();
        let is_total: Vec<_> = totals.iter().map(Option::is_some).collect();
        let mut kinds = totals.iter().flatten().map(|total| total.is_mean);
        let is_mean = kinds.next();
        // What is linear in totals is the total of what it makes of each row.
        let is_linear = match (call.name(), &is_total[..]) {
            ("neg", [true]) | ("add" | "sub", [true, true, ..]) => {
                kinds.all(|other| Some(other) == is_mean)
            }
            ("mul" | "div", [true, false]) | ("mul", [false, true]) => {
                operands.iter().any(|x| x.tensor().is_none())
            }
            _ => false,
        };
        let count = if is_linear { self.rows } else { result.numel() };
        let elements = |(operand, total): (&Operand<'_>, Option<Total>)| match (*operand, total) {
            (_, Some(total)) if is_linear => Ok(total.terms),
            (Operand::Tensor(tensor), _) => self.spread(tensor, result.shape()),
            (Operand::Scalar(number), _) => Ok(vec![number.to_f64().into(); count]),
        };
        let elements: Vec<_> = zip(operands, totals).map(elements).collect::<Result<_>>()?;
        let signature = lowered.formula().signature();
        let first = operands[0].tensor().map(|tensor| (tensor.id(), tensor.version()));
        let angles = first.and_then(|first| self.angles.get(&first));
        let element = |at: usize| {
            let inputs: Vec<_> = elements.iter().map(|all| all[at].clone()).collect();
            let value = match signature.name {
                "log" if let Some(angles) = angles => ln_cosh(&angles[at], &inputs[0]),
                // Its own formula works on bytes.
                "logical_or" => inputs[0].select(1.0, &inputs[1]),
                _ => lowered.formula().value().of(&inputs),
            };
            let is_truth = matches!(signature.domain, Domain::Comparison | Domain::FloatTest);
            if result.dtype() == DType::Bool && !is_truth { value.differs_from(0.0) } else { value }
        };
        let formulas: Vec<_> = (0..count).map(element).collect();
        if let (true, Some(is_mean)) = (is_linear, is_mean) {
            return self.set_total(result, &formulas, is_mean);
        }
        if signature.name == "cosh" && !lowered.is_in_place() {
            self.angles.insert((result.id(), result.version()), elements[0].clone());
        }
        if !(call.op.mutates || lowered.is_in_place()) {
            return self.set(result, formulas);
        }
        // Through the places, the tensor's other views see the change too.
        let new = self.keep(formulas, result.shape())?;
        self.places_of(result)?.copy_(&new)
    }

    fn moved(&mut self, call: Call<'_>, results: &[&Tensor]) -> Result<()> {
        let (Call { op, values }, name) = (call, call.name());
        if let ([result], Ok(input)) = (results, call.first()) {
            if result.is(input) && !op.mutates {
                return Ok(());
            }
            if op.is_view && (result.dtype() != input.dtype() || matches!(name, "detach" | "data"))
            {
                let cast = |x: Expr| match result.dtype() {
                    dtype if dtype == input.dtype() => Ok(x.detach()),
                    DType::F32 | DType::F64 => Ok(x),
                    DType::Bool => Ok(x.differs_from(0.0)),
                    DType::I32 | DType::I64 => Ok(x.trunc()),
                    _ => call.refusal(),
                };
                let formulas = self.spread(input, result.shape())?.into_iter().map(cast);
                return self.set(result, formulas.collect::<Result<_>>()?);
            }
        }
        let is_position = |at: usize| {
            name == "one_hot"
                || matches!(values[at], Value::Index(_))
                || op.params[at].name.starts_with("ind")
        };
        let (mut moved, mut varying) = (Vec::new(), Vec::new());
        for (at, value) in values.iter().enumerate() {
            moved.push(match value {
                _ if is_position(at) => {
                    varying.extend(tensors(value).into_iter().filter(|tensor| self.varies(tensor)));
                    value.clone()
                }
                // A number that is written into a tensor.
                Value::Float(_) | Value::Int(_) | Value::Bool(_)
                    if op.mutates && op.params[at].name != "non_blocking" =>
                {
                    let number = tensorwood_tensor::Scalar::from_value(value)?.to_f64();
                    self.keep(vec![number.into()], &[])?.into()
                }
                _ => mapped(value, &mut |tensor| self.places_of(tensor))?,
            });
        }
        match (&varying[..], results) {
            ([], _) if op.mutates => op.call(&moved).map(drop),
            ([], _) => {
                let places = op.call(&moved)?;
                zip(results, tensors(&places)).try_for_each(|(result, places)| {
                    match autograd::is_grad_enabled() {
                        true => self.set_places(result, places.clone()),
                        false => self.set(result, self.formulas_at(places)?),
                    }
                })
            }
            ([index], [result]) if index.dtype() == DType::I64 && !op.mutates => {
                self.choose(Call { op, values: &moved }, index, result)
            }
            _ => call.refusal(),
        }
    }

    /// Follows an operation that picks by an `index` which varies, by trying every value of that.
    fn choose(&mut self, call: Call<'_>, index: &Tensor, result: &Tensor) -> Result<()> {
        let mut choices = Vec::new();
        for choice in 0.. {
            let fixed = Tensor::filled(index.shape(), choice, DType::I64)?;
            let replace = |value| {
                mapped(value, &mut |old| Ok(if old.is(index) { &fixed } else { old }.clone()))
            };
            let values: Vec<_> = call.values.iter().map(replace).collect::<Result<_>>()?;
            let Ok(Value::Tensor(picked)) = call.op.call(&values) else { break };
            if choice == MOST_CHOICES || picked.shape() != result.shape() {
                return call.refusal();
            }
            choices.push(match call.name() {
                "one_hot" => self.spread(&picked, result.shape())?,
                _ => self.formulas_at(&picked)?,
            });
        }
        let mut indices = self.spread(index, index.shape())?;
        if call.name() == "__getitem__" {
            let wrap =
                |index: &Expr| index.is_below(0.0).select(index + choices.len() as f64, index);
            indices = indices.iter().map(wrap).collect();
        }
        if !result.shape().starts_with(index.shape()) || indices.is_empty() {
            return call.refusal();
        }
        let each = result.numel() / indices.len();
        let element =
            |at: usize| chosen(&indices[at / each], choices.iter().map(|all| all[at].clone()));
        self.set(result, (0..result.numel()).map(element).collect())
    }

    /// A matrix times a vector or a matrix.
    fn product(&mut self, call: Call<'_>, result: &Tensor) -> Result<()> {
        let (left, right) = (call.first()?, <&Tensor>::from_value(&call.values[1])?);
        let (&[_, inner @ (1..)], 1 | 2) = (left.shape(), right.ndim()) else {
            return call.refusal();
        };
        let (left, right) = (self.spread(left, left.shape())?, self.spread(right, right.shape())?);
        let width = right.len() / inner;
        let element = |at: usize| {
            let pairs = zip(
                &left[at / width * inner..][..inner],
                right[at % width..].iter().step_by(width),
            );
            sum(&Vec::from_iter(pairs.map(|(a, b)| a * b)))
        };
        self.set(result, (0..result.numel()).map(element).collect())
    }

    /// An operation along one dimension, or a sum or a mean of everything.
    fn reduced(&mut self, call: Call<'_>, results: &[&Tensor]) -> Result<()> {
        let (name, result) = (call.name(), results[0]);
        let input = call.first().or_else(|_| call.refusal())?;
        if input.numel() == 0
            || result.dtype() != input.dtype()
            || call.get("descending").unwrap_or(false)
        {
            return call.refusal();
        }
        if result.ndim() == 0
            && matches!(name, "sum" | "mean")
            && input.shape().first() == Some(&self.rows)
        {
            let elements = self.spread(input, input.shape())?;
            return self.set_total(result, &elements, name == "mean");
        }
        let Ok(Some(&[dim])) = call.get::<Option<&[i64]>>("dim") else { return call.refusal() };
        let (dim, last) = (slice::from_ref(&dim), &[-1][..]);
        let places = self.places_of(input)?.movedim(dim, last)?;
        let (elements, mut shape) = (self.formulas_at(&places)?, places.shape().to_vec());
        let length = shape.pop().ok_or_else(|| error!("it reduces a number"))?;
        let lines = elements
            .chunks(length)
            .map(|line| along(name, line).map_or_else(|| call.refusal(), Ok));
        let lines = lines.collect::<Result<Vec<_>>>()?;
        shape.push(lines[0].len());
        let places = self.keep(lines.concat(), &shape)?.movedim(last, dim)?;
        self.set(result, self.formulas_at(&places)?)?;
        // Positions, as of the greatest, have no formula.
        results[1..].iter().try_for_each(|positions| self.set_unknown(positions))
    }
}
