//! Matching a call's arguments to a signature.

use std::mem::take;
use std::ops::Range;

use smallvec::SmallVec;
use tensorwood_base::{Error, Result, bail, ensure, error, suggestion};

use super::{Kind, Op, Param, Value};
use crate::{Scalar, Tensor, autograd};

/// A name, and the signatures that it has.
#[derive(Debug)]
pub struct Function {
    /// One of each overload's [`names`](Op::names).
    pub name: &'static str,
    /// In the order in which they are tried.
    pub overloads: Vec<&'static Op>,
}

/// Where a parameter's value comes from. Keywords are numbered after positional arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// It was left out.
    Default,
    /// One argument.
    Argument(usize),
    /// Separate arguments, which make a list.
    Spread(Range<usize>),
}

type Sources = SmallVec<[Source; 10]>;

/// NumPy's spellings, which PyTorch also takes, and ours.
const SYNONYMS: [(&str, &str); 4] =
    [("axis", "dim"), ("keepdims", "keepdim"), ("x", "input"), ("self", "input")];

impl Op {
    /// Gives each parameter its source, if `positional` arguments and then `keywords` fit this
    /// signature. `takes` says whether an argument, given by number, suits a kind.
    #[inline]
    pub fn bind<'k>(
        &self,
        positional: usize,
        keywords: impl IntoIterator<Item = &'k str>,
        takes: impl Fn(Kind, usize) -> bool,
    ) -> Option<Sources> {
        let suits =
            |param: &Param, at| takes(param.kind, at) || param.optional && takes(Kind::None, at);
        let (mut sources, mut next) = (Sources::new(), 0);
        for param in self.params {
            let item = if param.kind == Kind::Tensors { Kind::Tensor } else { Kind::Int };
            sources.push(if next == positional || param.keyword {
                Source::Default
            } else if param.spread && (next..positional).all(|at| takes(item, at)) {
                Source::Spread(std::mem::replace(&mut next, positional)..positional)
            } else if suits(param, next) {
                next += 1;
                Source::Argument(next - 1)
            } else {
                return None;
            });
        }
        for (keyword, at) in keywords.into_iter().zip(positional..) {
            let slot = self.position_of(keyword)?;
            if sources[slot] != Source::Default || !suits(&self.params[slot], at) {
                return None;
            }
            sources[slot] = Source::Argument(at);
        }
        let is_given = |(param, source): (&Param, &Source)| {
            param.default.is_some() || *source != Source::Default
        };
        (next == positional && self.params.iter().zip(&sources).all(is_given)).then_some(sources)
    }

    fn position_of(&self, keyword: &str) -> Option<usize> {
        let find = |name: &str| self.params.iter().position(|param| param.name == name);
        find(keyword).or_else(|| find(SYNONYMS.iter().find(|(other, _)| *other == keyword)?.1))
    }
}

/// The arguments of one call.
struct Arguments<'a, 'k> {
    positional: &'a mut [Value],
    keywords: &'a mut [(&'k str, Value)],
}

impl Arguments<'_, '_> {
    #[inline]
    fn get(&self, at: usize) -> &Value {
        self.positional.get(at).unwrap_or_else(|| &self.keywords[at - self.positional.len()].1)
    }

    /// Takes an argument as the `kind` that it suits, or [converts](converted) to.
    #[inline]
    fn take(&mut self, at: usize, kind: Kind) -> Value {
        let value = match at.checked_sub(self.positional.len()) {
            None => take(&mut self.positional[at]),
            Some(at) => take(&mut self.keywords[at].1),
        };
        if kind.accepts(value.kind()) { value } else { converted(&value, kind).unwrap_or(value) }
    }
}

impl Function {
    /// Calls the first overload that fits, taking the values. The keyword `out` names tensors to
    /// write the results to.
    ///
    /// # Errors
    ///
    /// If none fits, or the operation fails.
    pub fn call(
        &self,
        positional: &mut [Value],
        keywords: &mut [(&str, Value)],
    ) -> Result<(Value, &'static Op)> {
        if keywords.is_empty() {
            // The commonest call gives each parameter of the first overload a value as it is.
            let first = self.overloads[0];
            let fits = |(param, value): (&Param, &Value)| {
                !param.keyword && param.kind.accepts(value.kind())
            };
            if first.params.len() == positional.len()
                && first.params.iter().zip(&*positional).all(fits)
            {
                return Ok((first.call(positional)?, first));
            }
        } else if let Some(at) = keywords.iter().position(|(name, _)| *name == "out") {
            keywords.swap(0, at);
            let out = take(&mut keywords[0].1);
            let (result, op) = self.call(positional, &mut keywords[1..])?;
            return Ok((write_out(result, out)?, op));
        }
        let mut arguments = Arguments { positional, keywords };
        let (op, sources) = self
            .find(&arguments, |kind, value| kind.accepts(value.kind()))
            .or_else(|| self.find(&arguments, |kind, value| converted(value, kind).is_some()))
            .ok_or_else(|| self.mismatch(&arguments))?;
        let mut values = SmallVec::<[Value; 10]>::new();
        for (param, source) in op.params.iter().zip(sources) {
            values.push(match source {
                Source::Default => param.default.map_or(Value::None, |default| default()),
                Source::Argument(at) => arguments.take(at, param.kind),
                Source::Spread(all) => {
                    let items = &arguments.positional[all];
                    list(items, param.kind).expect("`bind` has checked each item")
                }
            });
        }
        Ok((op.call(&values)?, op))
    }

    #[inline]
    fn find(
        &self,
        arguments: &Arguments<'_, '_>,
        takes: impl Fn(Kind, &Value) -> bool,
    ) -> Option<(&'static Op, Sources)> {
        self.overloads.iter().find_map(|&op| {
            let names = arguments.keywords.iter().map(|(name, _)| *name);
            let takes = |kind, at| takes(kind, arguments.get(at));
            Some((op, op.bind(arguments.positional.len(), names, takes)?))
        })
    }

    #[cold]
    fn mismatch(&self, arguments: &Arguments<'_, '_>) -> Error {
        let name = self.name.rsplit('.').next().unwrap_or(self.name);
        let is_known = |keyword| self.overloads.iter().any(|op| op.position_of(keyword).is_some());
        if let Some((unknown, _)) = arguments.keywords.iter().find(|(word, _)| !is_known(word)) {
            let params = self.overloads.iter().flat_map(|op| op.params).map(|param| param.name);
            let hint = suggestion(unknown, params);
            return error!(Type: "{name}() got an unexpected keyword argument `{unknown}`{hint}");
        }
        let positional = arguments.positional.iter().map(|value| value.kind().name().to_owned());
        let keywords = arguments
            .keywords
            .iter()
            .map(|(word, value)| format!("{word}={}", value.kind().name()));
        let given: Vec<_> = positional.chain(keywords).collect();
        let expected: Vec<_> = self.overloads.iter().map(|op| format!("\n  {name}{op}")).collect();
        error!(Type: "{name}() got ({}), but takes:{}", given.join(", "), expected.concat())
    }
}

/// `value` as a parameter of `kind` takes it, if that loses nothing. This is the second choice,
/// for a call that fits no overload as it is.
fn converted(value: &Value, kind: Kind) -> Option<Value> {
    Some(match (kind, value) {
        _ if kind.accepts(value.kind()) => value.clone(),
        (
            Kind::Int | Kind::Ints | Kind::Float | Kind::Scalar | Kind::Bool,
            Value::Tensor(tensor),
        ) if tensor.ndim() == 0 && !autograd::tracks([tensor]) => {
            converted(&tensor.item().ok()?.into(), kind)?
        }
        (Kind::Operand, Value::Str(text)) => Tensor::from_strings([&**text], &[]).ok()?.into(),
        (Kind::Bool, Value::Int(flag @ (0 | 1))) => Value::Bool(*flag == 1),
        (Kind::Float, Value::Bool(flag)) => Value::Float(f64::from(*flag)),
        (Kind::Floats, Value::Ints(ints)) => {
            Value::Floats(ints.iter().map(|&n| n as f64).collect())
        }
        (Kind::Floats, Value::Float(_) | Value::Int(_)) => list(std::slice::from_ref(value), kind)?,
        (Kind::Tensors, Value::Ints(ints)) if ints.is_empty() => Value::Tensors(Vec::new()),
        (Kind::Ints | Kind::Floats, Value::Tensors(tensors)) => {
            list(&tensors.iter().cloned().map(Value::Tensor).collect::<Vec<_>>(), kind)?
        }
        (Kind::Ints | Kind::Floats | Kind::Tensors, Value::Tuple(items)) => list(items, kind)?,
        _ => return None,
    })
}

/// `items` as one list of `kind`.
fn list(items: &[Value], kind: Kind) -> Option<Value> {
    let number = |item, kind| {
        let item = converted(item, kind)?;
        <Scalar as super::Argument>::from_value(&item).ok()
    };
    let tensor = |item| match converted(item, Kind::Operand)? {
        Value::Tensor(tensor) => Some(tensor),
        _ => None,
    };
    let items = items.iter();
    match kind {
        Kind::Tensors => items.map(tensor).collect::<Option<_>>().map(Value::Tensors),
        Kind::Floats => items
            .map(|item| Some(number(item, Kind::Float)?.to_f64()))
            .collect::<Option<_>>()
            .map(Value::Floats),
        _ => {
            let mut ints = SmallVec::new();
            for item in items {
                ints.push(if let Value::Int(int) = item {
                    *int
                } else {
                    number(item, Kind::Int)?.to_i64()
                });
            }
            Some(Value::Ints(ints))
        }
    }
}

/// Copies `result` into the tensors of `out`, and gives those.
fn write_out(result: Value, out: Value) -> Result<Value> {
    let write = |result: &Value, out: &Tensor| {
        let result = <&Tensor as super::Argument>::from_value(result)?;
        ensure!(
            result.shape() == out.shape() && result.dtype().can_cast_to(out.dtype()),
            "`out` is {out:?}, but the result is {result:?}; leave `out` out, or give it that \
             shape and dtype"
        );
        ensure!(!autograd::tracks([result, out]), "`out` does not support gradients; leave it out");
        let copy = super::method("copy_").expect("`copy_` is an operation");
        copy.call(&mut [out.clone().into(), result.clone().into()], &mut []).map(|(out, _)| out)
    };
    match (&result, out) {
        (_, Value::None) => Ok(result),
        (_, Value::Tensor(out)) => write(&result, &out),
        (Value::Tuple(results), Value::Tensors(outs)) if results.len() == outs.len() => results
            .iter()
            .zip(&outs)
            .map(|(result, out)| write(result, out))
            .collect::<Result<_>>()
            .map(Value::Tuple),
        _ => bail!(Type: "`out` needs one tensor for each result"),
    }
}
