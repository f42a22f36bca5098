//! Python's built-in functions, and those of the package that are no tensor operations.

use tensorwood_tensor::DType;

use super::branches::Test;
use super::lazy::{Lazy, Part};
use super::sequences::count_from;
use super::syntax::Operator as Symbol;
use super::{Arguments, Callee, Checked, Checker, Term, refuse};
use crate::Type;
use crate::ir::Operator;

impl Checker {
    pub(super) fn intrinsic(&mut self, name: &str, mut arguments: Arguments) -> Checked {
        let keyword = match name {
            "tensor" | "as_tensor" => return self.new_tensor(name, arguments),
            "print" => {
                self.require_exact(false, "what is printed")?;
                let line = self.line(arguments).and_then(|line| self.copy(&line, None))?;
                return Ok(self.emit().effect(Operator::Print, &[line]).map(|()| Term::NONE)?);
            }
            _ if let Some(method) = name.strip_prefix("Tensor.")
                && !arguments.positional.is_empty() =>
            {
                let owner = arguments.positional.remove(0);
                return self
                    .attribute(owner, method)
                    .and_then(|method| self.call(method, arguments));
            }
            _ if let Some(dtype) = DType::ALL
                .into_iter()
                .find(|dtype| dtype.name() == name.strip_prefix("typed.").unwrap_or("")) =>
            {
                return self.typed_tensor(dtype, arguments);
            }
            "dict" => {
                let entry = |(name, value): (String, _)| Term::Tuple(vec![Term::of(name), value]);
                let named: Vec<_> = arguments.keywords.drain(..).map(entry).collect();
                return self.new_dict(arguments.plain(name)?.pop(), named);
            }
            "enumerate" | "sum" => arguments.take("start"),
            "zip" => arguments.take("strict").filter(|strict| strict.as_bool() != Some(false)),
            "sorted" => arguments.take("reverse"),
            "warn" => arguments.take("stacklevel"),
            _ => None,
        };
        let mut operands = arguments.plain(name)?;
        let symbol = |name| Symbol::named(name).expect("it is listed");
        match (name, &operands[..]) {
            ("is_scripting", []) => Ok(Term::of(!self.is_exact)),
            ("is_tracing", []) => Ok(Term::of(false)),
            ("no_grad" | "enable_grad", []) => Ok(Term::GradMode(name == "enable_grad")),
            ("set_grad_enabled", [mode]) if let Some(mode) = mode.as_bool() => {
                Ok(Term::GradMode(mode))
            }
            ("device", [device]) => {
                self.require_cpu(Some(device.clone())).map(|()| Term::of("cpu"))
            }
            ("warn", [message, ..]) => {
                self.require_exact(false, "a warning")?;
                let message = self.text("str", message.clone())?;
                self.emit_builtin("warn", vec![message])
            }
            ("cast", [_, value]) => Ok(value.clone()),
            ("annotate", [annotation, _]) => {
                let ty = self.host.as_type(annotation)?;
                self.annotate(operands.remove(1), ty)
            }
            ("isinstance", [value, classes]) => self.is_instance(value, classes),
            ("is_tensor", [value]) => self.has_type(value, Some(Type::TENSOR)),
            ("callable" | "type", [Term::Object(_)]) => Ok(self.host.evaluate(name, &operands)?),
            ("super", []) => {
                let frame = self.frame();
                let (function, first) =
                    (frame.handle, frame.function.params.first().map(|param| param.name.clone()));
                let operands = [
                    self.host.global(function, "__class__")?,
                    self.get(&first.unwrap_or_default()),
                ];
                self.intrinsic(name, Arguments::of(operands))
            }
            ("super", [Term::Object(class), owner]) => {
                Ok(Term::Super(*class, owner.clone().into()))
            }
            ("hasattr", [owner, key]) if let Some(key) = key.as_str() => {
                Ok(Term::of(self.find_attribute(owner.clone(), key)?.is_some()))
            }
            ("getattr", [owner, key]) if let Some(key) = key.as_str() => {
                self.attribute(owner.clone(), key)
            }
            ("getattr", [owner, key, default]) if let Some(key) = key.as_str() => {
                Ok(self.find_attribute(owner.clone(), key)?.unwrap_or_else(|| default.clone()))
            }
            ("getattr" | "hasattr", [_, _, ..])
                if let Some(&site) = self.loops.iter().flatten().last() =>
            {
                Err(self.needs_unrolling(site))
            }
            ("getattr" | "hasattr", _) => {
                refuse!("{name}() needs a constant name; index a ModuleDict instead")
            }

            ("range", [_] | [_, _] | [_, _, _]) => self.range(operands),
            ("slice", [end]) => Ok(Term::Slice([Term::NONE, end.clone(), Term::NONE].into())),
            ("slice", [start, end, step @ ..]) => Ok(Term::Slice(
                [start.clone(), end.clone(), step.first().cloned().unwrap_or(Term::NONE)].into(),
            )),
            ("enumerate", [items, start @ ..]) => {
                let start = start.first().cloned().or(keyword).unwrap_or(Term::of(0));
                Ok(Lazy::Zip(vec![count_from(start), self.iterable(items.clone())?]).into())
            }
            ("zip", _) => {
                let parts = operands
                    .into_iter()
                    .map(|items| self.iterable(items))
                    .collect::<Checked<Vec<_>>>()?;
                for pair in parts.windows(2).filter(|_| keyword.is_some()) {
                    let lengths = vec![self.length(&pair[0])?, self.length(&pair[1])?];
                    let differs = self.apply("ne", lengths)?;
                    self.raise_if(
                        differs,
                        "ValueError",
                        "the arguments of zip() have different lengths",
                    )?;
                }
                Ok(Lazy::Zip(parts).into())
            }
            ("map", [function, items]) => Ok(Lazy::Map(function.clone(), items.clone()).into()),
            ("list" | "tuple" | "Size", []) => {
                self.intrinsic(name, Arguments::of([Term::Tuple(Vec::new())]))
            }
            ("list" | "tuple" | "Size", [items]) => self.sequence(name, items.clone()),
            ("reversed", [items]) => self.reversed(items.clone()),
            ("len", [items]) => self.len(items.clone()),
            ("bool", [value]) => self.truth(value.clone()),
            ("str" | "repr", [value]) => self.text(name, value.clone()),
            ("pow", [_, _]) => self.operate(symbol("pow"), operands),
            ("abs", [value]) if self.is_tensor(value) => {
                self.tensor_operation(name, Arguments::of(operands))
            }
            ("sum" | "math.prod" | "any" | "all", [items @ Term::Value(_)])
                if keyword.is_none()
                    && matches!(self.type_of(items), Some(Type::List(list))
                        if matches!(list.element(), Type::Int)) =>
            {
                self.require_exact(name != "math.prod" || self.is_shape(items), "an int")?;
                self.apply(name, operands)
            }
            ("sum" | "math.prod", [items, start @ ..]) => {
                let (operator, neutral) =
                    if name == "sum" { (symbol("add"), 0) } else { (symbol("mul"), 1) };
                self.reduce(
                    operator,
                    items.clone(),
                    start.first().cloned().or(keyword).unwrap_or(Term::of(neutral)),
                )
            }
            ("any" | "all", [items]) => self.search(name == "any", items.clone()),
            ("min" | "max" | "sorted", [items]) => {
                let items = self.as_list(items.clone(), None)?;
                self.apply(name, [items].into_iter().chain(keyword).collect())
            }
            ("min" | "max", [first, others @ ..]) => {
                others.iter().try_fold(first.clone(), |best, other| self.extreme(name, best, other))
            }
            _ if let Some(function) = name.strip_prefix("numpy.") => self.numpy(function, operands),
            _ if let ("int" | "float" | "abs", [_]) = (name, &operands[..])
                && let Some(result) = self.special(name, &operands)? =>
            {
                Ok(result)
            }
            _ => self.apply(name, operands),
        }
    }

    /// `min` or `max` of two. As in Python, that of tensors is one of them, and not element-wise.
    fn extreme(&mut self, name: &str, best: Term, other: &Term) -> Checked {
        if !self.is_tensor(&best) {
            let is_alike = self.type_of(&best) == self.type_of(other);
            self.require_exact(is_alike, "which type of number is chosen")?;
            return self.apply(name, vec![best, other.clone()]);
        }
        let beats = Symbol::named(if name == "min" { "lt" } else { "gt" }).expect("it is listed");
        let beats = self.operate(beats, vec![other.clone(), best.clone()])?;
        let beats = Test::of(self.truth(beats)?);
        self.fork(&beats, &mut |_, holds| Ok(if holds { other.clone() } else { best.clone() }))
    }

    fn annotate(&mut self, value: Term, ty: Option<Type>) -> Checked {
        let Some(ty) = ty else { refuse!("annotate() takes a type that scripts have") };
        let value = if self.type_of(&value) == Some(Type::Any) {
            value
        } else {
            self.declare(value, &ty, "this")?
        };
        self.cast(&value, ty).map(Term::Value)
    }

    fn range(&mut self, operands: Vec<Term>) -> Checked {
        let mut bounds = Vec::new();
        for bound in operands {
            if !self.fits(&bound, &Type::Int)
                && !self.is_tensor(&bound)
                && self.type_of(&bound) != Some(Type::Number)
            {
                refuse!(
                    "range() takes ints, not {}{}",
                    self.describe(&bound),
                    self.advice(&[bound])
                );
            }
            let number =
                if self.is_tensor(&bound) { self.apply("item", vec![bound])? } else { bound };
            bounds.push(if self.fits(&number, &Type::Int) {
                self.read_now(number)?
            } else {
                Term::Value(self.cast(&number, Type::Int)?)
            });
        }
        if bounds.len() == 1 {
            bounds.insert(0, Term::of(0));
        }
        bounds.resize(3, Term::of(1));
        Ok(Term::Range(bounds.try_into().ok().expect("there are three")))
    }

    fn len(&mut self, items: Term) -> Checked {
        let operands = [items];
        match (self.special("len", &operands)?, &operands[0]) {
            (Some(length), _) => Ok(length),
            (_, Term::Object(_)) => Ok(self.host.evaluate("len", &operands)?),
            (_, Term::Value(shape)) if let Some(&tensor) = self.shapes.get(shape) => {
                self.apply("dim", vec![Term::Value(tensor)])
            }
            (_, items) if let Some(Type::Tuple(tuple)) = self.type_of(items) => {
                Ok(Term::of(tuple.items().len()))
            }
            (_, Term::Lazy(lazy)) if let Lazy::Members(items) = &**lazy => self.length(items),
            (_, Term::Lazy(lazy)) if !matches!(**lazy, Lazy::View(..)) => {
                refuse!("an iterator has no length; wrap it in `list(...)`")
            }
            (_, items) => self.length(items),
        }
    }

    /// `list(items)` and its kin. A tuple whose length is not known is a list.
    fn sequence(&mut self, name: &str, items: Term) -> Checked {
        if name == "list" && items.is_stream() {
            return self.drained(items);
        }
        let items = self.drained(items)?;
        if name == "list" && self.most_items(&items).is_some() {
            return self.collect(items);
        }
        match (name, self.known_items(&items)?) {
            ("list", Some(known)) => self.container(known, false),
            (_, Some(known)) => Ok(Term::Tuple(known)),
            (_, None) => self.collect(items).and_then(|list| self.apply("list", vec![list])),
        }
    }

    fn new_dict(&mut self, source: Option<Term>, named: Vec<Term>) -> Checked {
        let dict = self.container(Vec::new(), true)?;
        let source = match source {
            Some(other) if self.is_any_dict(&other) => Some(self.view(Part::Items, other)?),
            other => other,
        };
        for entries in source.into_iter().chain([Term::Tuple(named)]) {
            self.each(entries, &Default::default(), &mut |this, entry| {
                let mut parts = this.unpack(entry, 2, None)?;
                this.set_item(dict.clone(), parts.remove(0), parts.remove(0))
            })?;
        }
        Ok(dict)
    }

    /// One of NumPy's functions of a number, all of which give floats.
    fn numpy(&mut self, name: &str, operands: Vec<Term>) -> Checked {
        self.require_exact(false, "a NumPy number")?;
        let number = match &operands[..] {
            [number] if self.fits(number, &Type::Number) => self.apply("float", operands)?,
            _ => refuse!("in a script, numpy.{name} takes one number; use the method of tensors"),
        };
        let result = self.apply(&format!("math.{name}"), vec![number])?;
        self.promote(result, &Type::Float)
    }

    fn is_instance(&mut self, value: &Term, classes: &Term) -> Checked {
        match self.type_of(value) {
            Some(ty)
                if !matches!(value, Term::Container(_))
                    || self.host.as_type(classes)?.is_some_and(|ty| !ty.contained().is_empty()) =>
            {
                self.require_exact(
                    !ty.mentions(&|ty| matches!(ty, Type::List(_))),
                    "the class of a list",
                )?;
                let wanted = self.tested_type(&ty, classes)?;
                self.has_type(value, wanted)
            }
            // The host needs only the class of a display, and not its items.
            _ => {
                let value = match value {
                    Term::Tuple(_) => Term::Tuple(Vec::new()),
                    Term::Container(_) => Term::captured(Vec::new(), value.is_dict()),
                    _ => value.clone(),
                };
                Ok(self.host.evaluate("isinstance", &[value, classes.clone()])?)
            }
        }
    }

    fn has_type(&mut self, value: &Term, wanted: Option<Type>) -> Checked {
        match self.type_of(value).zip(wanted) {
            Some((ty, wanted)) if ty.is_subtype_of(&wanted) => Ok(Term::of(true)),
            Some((ty, wanted)) if ty.within(&wanted).is_some() => {
                let value = self.copy(value, None)?;
                Ok(Term::Value(self.emit().value(Operator::IsInstance(wanted), &[value])?))
            }
            _ => Ok(Term::of(false)),
        }
    }

    /// The values of `ty` for which `isinstance(value, classes)` holds, unless there are none.
    pub(super) fn tested_type(&mut self, ty: &Type, classes: &Term) -> Checked<Option<Type>> {
        let mut found = Vec::new();
        for class in
            if let Term::Tuple(all) = classes { all.clone() } else { vec![classes.clone()] }
        {
            let family = match &class {
                Term::Tuple(_) => {
                    found.extend(self.tested_type(ty, &class)?);
                    continue;
                }
                Term::Object(object)
                    if let Ok(Callee::Intrinsic(name)) = self.host.callee(*object) =>
                {
                    name
                }
                _ => String::new(),
            };
            let is_of_family = |member: &&Type| match member {
                Type::List(_) => family == "list",
                Type::Tuple(_) => family == "tuple",
                Type::Dict(_) => family == "dict",
                Type::Bool => family == "int",
                _ => false,
            };
            found.extend(ty.members().iter().filter(is_of_family).cloned());
            match self.host.as_type(&class)? {
                Some(wanted) => found.push(wanted),
                None if matches!(&*family, "list" | "tuple" | "dict") && *ty != Type::Any => {}
                None if self
                    .host
                    .evaluate("is_foreign_class", std::slice::from_ref(&class))?
                    .as_bool()
                    == Some(true) => {}
                None => refuse!(
                    "a script cannot test for {}; name a full type, such as `List[int]`",
                    self.describe(&class)
                ),
            }
        }
        Ok(Type::union(found).ok())
    }
}
