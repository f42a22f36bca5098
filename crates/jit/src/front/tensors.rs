//! Calls of tensor operations, and what else tensors have.

use std::iter::zip;

use tensorwood_base::suggestion;
use tensorwood_tensor::registry::{self, Function, Kind, Op, Param, Source};
use tensorwood_tensor::{DType, Value};

use super::{Arguments, Checked, Checker, Term, refuse};
use crate::ir::{IndexItem, Operator, ValueId};
use crate::{Datum, Type};

/// The methods of tensors that are no operations, and the built-in that each is.
const QUERIES: [(&str, &str); 9] = [
    ("dim", "dim"),
    ("ndimension", "dim"),
    ("numel", "numel"),
    ("nelement", "numel"),
    ("item", "item"),
    ("tolist", "tolist"),
    ("size", "size"),
    ("stride", "stride"),
    ("is_contiguous", "is_contiguous"),
];

impl Checker {
    pub(super) fn opaque_method(class: &str, name: &str) -> Option<&'static Function> {
        registry::function(&format!("{class}.{name}"))
    }

    pub(super) fn tensor_attribute(&mut self, owner: Term, name: &str) -> Checked<Option<Term>> {
        Ok(Some(match name {
            "shape" => {
                let tensor = self.copy(&owner, None)?;
                let shape = self.emit().builtin("shape", &[tensor])?;
                self.shapes.insert(shape, tensor);
                Term::Value(shape)
            }
            "ndim" => self.apply("dim", vec![owner])?,
            "dtype" | "requires_grad" => self.apply(name, vec![owner])?,
            "data" => self.tensor_operation("detach", Arguments::of([owner]))?,
            "mT" => self.tensor_operation(
                "transpose",
                Arguments::of([owner, Term::of(-2), Term::of(-1)]),
            )?,
            "T" => {
                let order = self.apply("reversed_dims", vec![owner.clone()])?;
                self.tensor_operation("permute", Arguments::of([owner, order]))?
            }
            "device" => Term::of("cpu"),
            "layout" => Term::of("strided"),
            "is_cpu" => Term::of(true),
            "is_cuda" | "is_mps" | "is_meta" | "is_sparse" | "is_nested" | "is_quantized" => {
                Term::of(false)
            }
            "to" | "cpu" | "type" | "new_tensor" | "requires_grad_" => {
                Term::Builtin(name.into(), owner.into())
            }
            _ if registry::method(name).is_some()
                || QUERIES.iter().any(|(query, _)| *query == name) =>
            {
                Term::Builtin(name.into(), owner.into())
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn tensor_method(
        &mut self,
        owner: Term,
        name: &str,
        mut arguments: Arguments,
    ) -> Checked {
        match name {
            "cpu" => arguments.bind(name, &[]).map(|_| owner),
            "to" | "type" => self.converted(owner, arguments),
            "requires_grad_" => {
                let flag = arguments.bind(name, &["requires_grad"])?.remove(0);
                self.emit_builtin(name, vec![owner, flag.unwrap_or(Term::of(true))])
            }
            "new_tensor" => {
                let dtype = match arguments.take("dtype") {
                    Some(dtype) if !dtype.is_none() => dtype,
                    _ => self.apply("dtype", vec![owner])?,
                };
                arguments.keywords.push(("dtype".into(), dtype));
                self.new_tensor("tensor", arguments)
            }
            "size" => {
                match arguments.bind(name, &["dim"])?.remove(0).filter(|dim| !dim.is_none()) {
                    Some(dim) => self.apply("size", vec![owner, dim]),
                    None => self.attribute(owner, "shape"),
                }
            }
            _ => match QUERIES.iter().find(|(query, _)| *query == name) {
                Some((_, builtin)) => {
                    let operands = arguments.after(owner).plain(name)?;
                    self.apply(builtin, operands)
                }
                _ => self.tensor_operation(name, arguments.after(owner)),
            },
        }
    }

    /// `tensor.to(...)`
    fn converted(&mut self, mut tensor: Term, mut arguments: Arguments) -> Checked {
        let (mut copy, _) = (arguments.take("copy"), arguments.take("non_blocking"));
        let named = [arguments.take("device"), arguments.take("dtype")];
        let mut flags = 0;
        for target in arguments.plain("to")?.into_iter().chain(named.into_iter().flatten()) {
            if self.is_tensor(&target) {
                tensor = self.tensor_operation("type_as", Arguments::of([tensor, target]))?;
            } else if self.fits(&target, &Type::Bool) {
                flags += 1;
                copy = copy.or((flags == 2).then_some(target));
            } else if let Some(dtype) = self.as_dtype(&target)? {
                tensor = self.tensor_operation("to", Arguments::of([tensor, dtype]))?;
            } else {
                self.require_cpu(Some(target))?;
            }
        }
        match copy.map_or(Some(false), |copy| copy.as_bool()) {
            Some(false) => Ok(tensor),
            Some(true) => self.tensor_operation("clone", Arguments::of([tensor])),
            None => refuse!("`copy` must be a constant"),
        }
    }

    /// `term` as a dtype, if it is one or a class that stands for one, such as `float`.
    fn as_dtype(&mut self, term: &Term) -> Checked<Option<Term>> {
        Ok(match term {
            Term::Object(_) => Some(self.host.evaluate("dtype", std::slice::from_ref(term))?)
                .filter(|found| !found.is_none()),
            _ => self.fits(term, &Type::DType).then(|| term.clone()),
        })
    }

    pub(super) fn require_cpu(&mut self, device: Option<Term>) -> Checked<()> {
        let Some(device) = device.filter(|device| !device.is_none()) else { return Ok(()) };
        if !self.fits(&device, &Type::Str) {
            refuse!(
                "expected a device or a dtype, but got {}{}",
                self.describe(&device),
                self.advice(&[device])
            );
        }
        let differs = self.apply("ne", vec![device, Term::of("cpu")])?;
        self.raise_if(differs, "RuntimeError", "tensors live on the CPU; pass \"cpu\"")
    }

    /// `tensor(data)`, which copies, or `as_tensor(data)`.
    pub(super) fn new_tensor(&mut self, name: &str, arguments: Arguments) -> Checked {
        let given = arguments.bind(name, &["data", "dtype", "device", "requires_grad"])?;
        let Ok([Some(data), dtype, device, requires_grad]) = <[_; 4]>::try_from(given) else {
            refuse!("{name}() needs the argument `data`");
        };
        self.require_cpu(device)?;
        if requires_grad.is_some_and(|flag| flag.as_bool() != Some(false)) {
            refuse!("a script cannot make a tensor that requires grad; pass it as an argument");
        }
        let dtype = dtype.unwrap_or(Term::NONE);
        let dtype = self.as_dtype(&dtype)?.unwrap_or(dtype);
        if !self.is_tensor(&data) {
            let data = if let Term::Range(_) = data { self.collect(data)? } else { data };
            return self.apply("tensor", vec![as_tuples(&data), dtype]);
        }
        let mut tensor = self.converted(data, Arguments::of([dtype]))?;
        for step in ["detach", "clone"].into_iter().filter(|_| name == "tensor") {
            tensor = self.tensor_operation(step, Arguments::of([tensor]))?;
        }
        Ok(tensor)
    }

    /// `FloatTensor(...)` and its kin, whose ints are sizes and all else data.
    pub(super) fn typed_tensor(&mut self, dtype: DType, arguments: Arguments) -> Checked {
        let (given, dtype) = (arguments.plain("Tensor")?, Term::of(dtype));
        if matches!(&given[..], [data] if !self.fits(data, &Type::Int) && !self.is_shape(data)) {
            return self.new_tensor("as_tensor", Arguments::of([given[0].clone(), dtype]));
        }
        let positional = if given.is_empty() { vec![Term::of(0)] } else { given };
        let zeros = registry::function("zeros").expect("it is an operation");
        self.operation(
            zeros,
            Arguments { positional, keywords: vec![("dtype".into(), dtype)], rest: None },
        )
    }

    /// The registered method `name`, whose owner is the first argument.
    pub(super) fn tensor_operation(&mut self, name: &str, arguments: Arguments) -> Checked {
        match registry::method(name) {
            Some(function) => self.operation(function, arguments),
            None => refuse!("tensors have no method `{name}` in a script"),
        }
    }

    /// Calls the first overload that fits, as an eager call would.
    pub(super) fn operation(
        &mut self,
        function: &'static Function,
        mut arguments: Arguments,
    ) -> Checked {
        if let Some(rest) = arguments.rest.take() {
            let spread = function
                .overloads
                .iter()
                .find_map(|op| op.params.iter().position(|param| param.spread));
            let Some(at) = spread.filter(|&at| at <= arguments.positional.len()) else {
                refuse!(
                    "{}() needs to know how many arguments `*` gives it; spread a tuple",
                    function.name
                );
            };
            let known = Term::Tuple(arguments.positional.split_off(at));
            arguments.positional.push(self.joined(known, rest)?);
        }
        let named = arguments.keywords.iter().map(|(_, term)| term);
        let mut terms = Vec::new();
        for term in arguments.positional.iter().chain(named) {
            terms.push(match term {
                Term::Range(_) => self.collect(term.clone())?,
                Term::Object(_) => match self.as_dtype(term)? {
                    Some(dtype) => dtype,
                    None => self
                        .host
                        .evaluate("contents", std::slice::from_ref(term))
                        .unwrap_or(term.clone()),
                },
                _ => term.clone(),
            });
        }
        let types: Vec<_> = terms.iter().map(|term| self.type_of(&as_tuples(term))).collect();
        let find = |converts: bool| {
            let takes =
                |kind, ty: &Type| ty.suits(kind) || converts && conversion(ty, kind).is_some();
            function.overloads.iter().find_map(|&op| {
                let names = arguments.keywords.iter().map(|(name, _)| &**name);
                // An Optional passes as None here, and is then held to its parameter.
                let sources = op.bind(arguments.positional.len(), names, |kind, at| {
                    types[at].as_ref().is_some_and(|ty| {
                        takes(kind, ty) || kind == Kind::None && ty.members().contains(&Type::None)
                    })
                })?;
                let suits = |(param, source): (&Param, &Source)| match source {
                    Source::Argument(at) => types[*at]
                        .as_ref()
                        .is_some_and(|ty| ty.suits_param(param) || takes(param.kind, ty)),
                    _ => true,
                };
                zip(op.params, &sources).all(suits).then_some((op, sources))
            })
        };
        let Some((op, sources)) = find(false).or_else(|| find(true)) else {
            return self.mismatch(function, &arguments);
        };
        let mut inputs = Vec::new();
        for (param, source) in zip(op.params, sources) {
            inputs.push(match source {
                Source::Default => self.graph.literal(default_of(param))?,
                Source::Argument(at) => self.argument(&terms[at], param)?,
                Source::Spread(all) => self.argument(&Term::Tuple(terms[all].to_vec()), param)?,
            });
        }
        let result = Term::Value(self.emit().value(Operator::Tensor(op), &inputs)?);
        match self.narrower_result(op, &inputs) {
            Some(ty) => self.cast(&result, ty).map(Term::Value),
            None if op.result == Kind::None
                && op.name.ends_with('_')
                && !op.name.ends_with("__") =>
            {
                Ok(Term::Value(inputs[0]))
            }
            None => Ok(result),
        }
    }

    fn argument(&mut self, term: &Term, param: &Param) -> Checked<ValueId> {
        let term = as_tuples(term);
        let Some(ty) = self.type_of(&term).filter(|ty| !ty.suits_param(param)) else {
            let list = Type::list(Type::TENSOR)?;
            let is_list = param.kind == Kind::Tensors && term.is_sequence();
            return self.copy(&term, is_list.then_some(&list));
        };
        let step = conversion(&ty, param.kind).expect("the overload was chosen for it");
        let converted = match step {
            "wrap" => Term::Tuple(vec![term]),
            "each" => {
                let items = self.require_items(term, "this argument")?.into_iter();
                let number = |item| {
                    if self.is_tensor(&item) { self.apply("item", vec![item]) } else { Ok(item) }
                };
                Term::Tuple(items.map(number).collect::<Checked<_>>()?)
            }
            _ => self.apply(step, vec![term])?,
        };
        self.copy(&converted, None)
    }

    /// The result's type, where an operation's signature leaves that to its arguments.
    fn narrower_result(&self, op: &Op, inputs: &[ValueId]) -> Option<Type> {
        let flag = zip(op.params, inputs)
            .find(|(param, _)| matches!(param.name, "as_tuple" | "return_indices"));
        let several = match flag.filter(|_| op.result == Kind::Any) {
            Some((param, &flag)) => {
                match (param.name, self.graph.constant(flag)?.get::<bool>().ok()?) {
                    (_, false) => return Some(Type::TENSOR),
                    ("as_tuple", _) => Type::list(Type::TENSOR),
                    _ => Type::tuple([Type::TENSOR, Type::TENSOR]),
                }
            }
            None if op.name.starts_with("atleast_") => {
                match self.graph[self.graph[inputs[0]].node?].inputs.len() {
                    1 => return Some(Type::TENSOR),
                    _ => Type::list(Type::TENSOR),
                }
            }
            None => return None,
        };
        several.ok()
    }

    fn mismatch(&self, function: &Function, arguments: &Arguments) -> Checked {
        let name = function.name.rsplit('.').next().unwrap_or(function.name);
        let params = || function.overloads.iter().flat_map(|op| op.params).map(|param| param.name);
        if let Some((unknown, _)) =
            arguments.keywords.iter().find(|(word, _)| !params().any(|name| name == word))
        {
            refuse!(
                "in a script, {name}() does not take the keyword `{unknown}`{}",
                suggestion(unknown, params())
            );
        }
        let (mut given, mut terms) =
            (vec![self.describe_all(&arguments.positional)], arguments.positional.clone());
        for (word, term) in &arguments.keywords {
            given.push(format!("{word}={}", self.describe(term)));
            terms.push(term.clone());
        }
        let expected: String =
            function.overloads.iter().map(|op| format!("\n  {name}{op}")).collect();
        refuse!(
            "{name}() does not take ({}){}. It takes:{expected}",
            given.join(", "),
            self.advice(&terms)
        )
    }

    /// What stands between a tensor's brackets, as one value.
    pub(super) fn index(&mut self, key: Term) -> Checked {
        let key = if matches!(self.type_of(&key), Some(Type::Tuple(_))) {
            self.iterable(key)?
        } else {
            key
        };
        let parts = if let Term::Tuple(parts) = key { parts } else { vec![key] };
        let (mut items, mut inputs) = (Vec::new(), Vec::new());
        for part in &parts {
            let (item, terms) = match part {
                Term::Ellipsis => (IndexItem::Ellipsis, Vec::new()),
                Term::Slice(bounds) => {
                    let bound = |term: &Term| {
                        if self.is_tensor(term) {
                            self.apply("int", vec![term.clone()])
                        } else {
                            Ok(term.clone())
                        }
                    };
                    (IndexItem::Slice, bounds.iter().map(bound).collect::<Checked<_>>()?)
                }
                Term::Range(_) => (IndexItem::Value, vec![self.collect(part.clone())?]),
                Term::Container(_) => (IndexItem::Value, vec![Term::Tuple(part.parts())]),
                _ => (IndexItem::Value, vec![part.clone()]),
            };
            items.push(item);
            for term in &terms {
                inputs.push(self.copy(term, None)?);
            }
        }
        match self.emit().value(Operator::Index(items.into()), &inputs) {
            Ok(index) => Ok(Term::Value(index)),
            Err(_) => refuse!(
                "a tensor's index is made of ints, slices of ints, `...`, None, tensors and lists of \
                 ints, not of ({})",
                self.describe_all(&parts)
            ),
        }
    }
}

/// Operations take either, and a tuple may mix types and may be a constant.
fn as_tuples(term: &Term) -> Term {
    if term.is_sequence() {
        Term::Tuple(term.parts().iter().map(as_tuples).collect())
    } else {
        term.clone()
    }
}

/// How a call that fits no overload makes `ty` suit `kind`: by a built-in, `wrap` or `each`.
fn conversion(ty: &Type, kind: Kind) -> Option<&'static str> {
    let is_number = |ty: &Type| ty.is_tensor() || ty.suits(Kind::Float);
    Some(match (ty, kind) {
        (Type::Tensor(_), Kind::Int | Kind::Ints | Kind::Float | Kind::Scalar) => "item",
        (Type::Tensor(_) | Type::Int, Kind::Bool) => "bool",
        (Type::Bool, Kind::Float) => "float",
        (Type::Int | Type::Float, Kind::Floats) => "wrap",
        (Type::Tuple(tuple), Kind::Ints | Kind::Floats)
            if tuple.items().iter().all(is_number) && tuple.items().iter().any(Type::is_tensor) =>
        {
            "each"
        }
        _ => return None,
    })
}

fn default_of(param: &Param) -> Datum {
    match Datum::from_value(param.default.map_or(Value::None, |default| default()), &Type::Any) {
        Datum::List(list) => Datum::tuple(list.to_vec()),
        other => other,
    }
}
