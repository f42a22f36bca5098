//! Python's objects as a program's values, and back.

use std::iter::zip;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use tensorwood::jit::datum::{Dict, Instance, List, Tuple};
use tensorwood::jit::types::MAX_DEPTH;
use tensorwood::jit::{Datum, Type};
use tensorwood::tensor::Value;
use tensorwood::tensor::registry::Kind;

use crate::tensor::{PyTensor, TensorTypeError, exception, from_value, to_value, type_name, wrap};

type Object<'py> = Bound<'py, PyAny>;

/// The conversions of one call.
pub struct Converter<'a, 'py> {
    /// Makes instances of the classes that types name.
    classes: &'a Object<'py>,
    /// Whether to refuse an int for a float, a tuple for a list, and the like.
    is_exact: bool,
    /// The lists, dicts and instances that went in, which keep their identity.
    links: Vec<(Object<'py>, Datum)>,
}

impl<'a, 'py> Converter<'a, 'py> {
    pub fn new(classes: &'a Object<'py>, is_exact: bool) -> Self {
        Self { classes, is_exact, links: Vec::new() }
    }

    /// `object` as a value of `ty`, if it is one.
    #[inline]
    pub fn datum(&mut self, object: &Object<'py>, ty: &Type) -> PyResult<Option<Datum>> {
        if let Type::Tensor(ty) = ty {
            let tensor = object
                .cast::<PyTensor>()
                .ok()
                .map(|tensor| tensor.get().tensor_attached(object.py()));
            return Ok(tensor.filter(|tensor| ty.admits(tensor)).map(Datum::Tensor));
        }
        self.other_datum(object, ty)
    }

    fn other_datum(&mut self, object: &Object<'py>, ty: &Type) -> PyResult<Option<Datum>> {
        if let Some((_, known)) =
            self.links.iter().find(|(other, datum)| other.is(object) && datum.is_instance(ty))
        {
            return Ok(Some(known.clone()));
        }
        let (is_list, is_tuple) =
            (object.is_instance_of::<PyList>(), object.is_instance_of::<PyTuple>());
        let items = || object.try_iter()?.collect::<PyResult<Vec<_>>>();
        let datum = match ty {
            Type::Any => {
                return type_of(object, MAX_DEPTH).map_or(Ok(None), |ty| self.datum(object, &ty));
            }
            Type::Union(union) => return self.member(object, union.members()),
            Type::List(list) if is_list || is_tuple && !self.is_exact => {
                self.all(&items()?, ty)?.map(|items| Datum::List(List::new(list, items)))
            }
            Type::Tuple(tuple)
                if (is_tuple || is_list && !self.is_exact)
                    && object.len()? == tuple.items().len() =>
            {
                let is_as_given = !self.is_exact || object.is_exact_instance_of::<PyTuple>();
                let items = self.all(&items()?, ty)?.filter(|_| is_as_given);
                return Ok(items.map(|items| Datum::Tuple(Tuple::new(items, Some(tuple)))));
            }
            Type::Dict(dict)
                if let Ok(entries) = object.cast::<PyDict>()
                    && !has_defaults(entries) =>
            {
                let flat =
                    self.all(&entries.iter().flat_map(<[_; 2]>::from).collect::<Vec<_>>(), ty)?;
                let entry = |pair: &[Datum]| (pair[0].clone(), pair[1].clone());
                flat.map(|flat| Datum::Dict(Dict::new(dict, flat.chunks(2).map(entry))))
            }
            Type::Class(class)
                if self
                    .classes
                    .call_method1("is_instance", (object, class.name()))?
                    .is_truthy()? =>
            {
                let fields = class.field_names().iter().map(|name| object.getattr(&**name));
                let fields = self.all(&fields.collect::<PyResult<Vec<_>>>()?, ty)?;
                fields.map(|fields| Datum::Instance(Instance::new(class, fields)))
            }
            _ if is_list || is_tuple => None,
            _ => return Ok(self.simple(object, ty)),
        };
        self.links.extend(datum.clone().filter(|_| !is_tuple).map(|datum| (object.clone(), datum)));
        Ok(datum)
    }

    /// The first member that takes `object` as it is, or else the first that can convert it.
    fn member(&mut self, object: &Object<'py>, members: &[Type]) -> PyResult<Option<Datum>> {
        let was_exact = self.is_exact;
        for (is_exact, member) in
            [true, was_exact].into_iter().flat_map(|x| members.iter().map(move |m| (x, m)))
        {
            self.is_exact = is_exact;
            let datum = self.datum(object, member);
            self.is_exact = was_exact;
            if let Some(datum) = datum? {
                return Ok(Some(datum));
            }
        }
        Ok(None)
    }

    /// The parts of a value of the compound type `ty`.
    fn all(&mut self, parts: &[Object<'py>], ty: &Type) -> PyResult<Option<Vec<Datum>>> {
        zip(parts, ty.contained().iter().cycle()).map(|(part, ty)| self.datum(part, ty)).collect()
    }

    fn simple(&self, object: &Object<'py>, ty: &Type) -> Option<Datum> {
        match (simple(object)?, ty) {
            (datum, _) if datum.is_instance(ty) => Some(datum),
            _ if self.is_exact => None,
            (datum @ (Datum::Int(_) | Datum::Bool(_)), Type::Float) => {
                datum.get().ok().map(Datum::Float)
            }
            (Datum::Bool(flag), Type::Int) => Some(Datum::Int(flag.into())),
            (datum, Type::Complex) => datum.get().ok().map(|real| Datum::Complex(real, 0.0)),
            _ => None,
        }
    }

    /// `datum` as an object: the one that it came from, if it is a container that went in.
    #[inline]
    pub fn object(&self, datum: Datum) -> PyResult<Object<'py>> {
        match datum {
            Datum::Tensor(tensor) => wrap(self.classes.py(), tensor).map(Bound::into_any),
            other => self.object_within(other, MAX_DEPTH),
        }
    }

    fn object_within(&self, datum: Datum, depth: usize) -> PyResult<Object<'py>> {
        let py = self.classes.py();
        if let Some((object, _)) = self.links.iter().find(|(_, known)| known.is(&datum)) {
            return Ok(object.clone());
        }
        let all = |items: Vec<Datum>| self.objects(items, depth);
        match datum {
            Datum::Complex(real, imaginary) => {
                Ok(PyComplex::from_doubles(py, real, imaginary).into_any())
            }
            Datum::Str(text) => text.into_bound_py_any(py),
            Datum::List(list) => all(list.to_vec())?.into_bound_py_any(py),
            Datum::Dict(dict) => {
                let object = PyDict::new(py);
                self.fill(&object, &dict, depth).map(|()| object.into_any())
            }
            Datum::Tuple(tuple) => {
                let items = PyTuple::new(py, all(tuple.to_vec())?)?;
                let Some(ty) = tuple.named() else { return Ok(items.into_any()) };
                self.classes.call_method1("tuple", (ty.name(), names(ty.field_names()), items))
            }
            Datum::Instance(instance) => {
                let (class, fields) = (instance.class(), all(instance.to_vec())?);
                self.classes
                    .call_method1("instance", (class.name(), names(class.field_names()), fields))
            }
            simple => from_value(py, simple.to_value(Kind::Any).map_err(exception)?),
        }
    }

    fn objects(&self, items: Vec<Datum>, depth: usize) -> PyResult<Vec<Object<'py>>> {
        let too_deep = || TensorTypeError::new_err("this value is nested too deeply to return");
        let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
        items.into_iter().map(|item| self.object_within(item, depth)).collect()
    }

    fn fill(&self, object: &Bound<'py, PyDict>, dict: &Dict, depth: usize) -> PyResult<()> {
        let flat =
            self.objects(dict.to_vec().into_iter().flat_map(<[_; 2]>::from).collect(), depth)?;
        flat.chunks(2).try_for_each(|entry| object.set_item(&entry[0], &entry[1]))
    }

    /// Makes the containers that went in hold what the program has left in them.
    pub fn write_back(&self) -> PyResult<()> {
        for (object, datum) in &self.links {
            match datum {
                Datum::List(list) => {
                    let items = self.keeping(object.try_iter()?, list.to_vec())?;
                    object.cast::<PyList>()?.set_slice(
                        0,
                        usize::MAX >> 1,
                        PyList::new(object.py(), items)?.as_any(),
                    )?;
                }
                Datum::Dict(dict) => {
                    let (object, entries) = (object.cast::<PyDict>()?, dict.to_vec());
                    let old = object.iter().flat_map(<[_; 2]>::from).map(Ok);
                    let flat =
                        self.keeping(old, entries.into_iter().flat_map(<[_; 2]>::from).collect())?;
                    object.call_method0("clear")?;
                    flat.chunks(2)
                        .try_for_each(|entry| object.as_any().set_item(&entry[0], &entry[1]))?;
                }
                Datum::Instance(instance) => {
                    let names = names(instance.class().field_names());
                    let fields = self.keeping(
                        names.iter().map(|name| object.getattr(name)),
                        instance.to_vec(),
                    )?;
                    self.classes.call_method1("fill", (object, names, fields))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// `items` as objects, among which the tensors of `old` are still the same objects.
    fn keeping(
        &self,
        old: impl Iterator<Item = PyResult<Object<'py>>>,
        items: Vec<Datum>,
    ) -> PyResult<Vec<Object<'py>>> {
        let tensors = old.flatten().filter_map(|object| {
            Some((object.cast::<PyTensor>().ok()?.get().peek(|t| t.id()), object))
        });
        let tensors: std::collections::HashMap<_, _> = tensors.collect();
        let object = |item| match &item {
            Datum::Tensor(tensor) if let Some(known) = tensors.get(&tensor.id()) => {
                Ok(known.clone())
            }
            _ => self.object(item),
        };
        items.into_iter().map(object).collect()
    }
}

fn names(names: &[Box<str>]) -> Vec<&str> {
    names.iter().map(|name| &**name).collect()
}

/// `object`, if it is a value that has no parts.
pub fn simple(object: &Object<'_>) -> Option<Datum> {
    if let Ok(flag) = object.cast_exact::<PyBool>() {
        return Some(Datum::Bool(flag.is_true()));
    } else if let Ok(number) = object.cast::<PyComplex>() {
        return Some(Datum::Complex(number.real(), number.imag()));
    }
    // Classes such as `float`, and whatever has `__index__`, are more than the value they convert to.
    let is_plain = object.is_none()
        || object.is_instance_of::<PyInt>()
        || object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyString>();
    let value = if is_plain { to_value(object).ok()? } else { crate::tensor::to_option(object)? };
    (!matches!(value, Value::Index(_))).then(|| Datum::from_value(value, &Type::Any))
}

/// Whether it answers for keys that it lacks, as a `Counter` does and a script's dict cannot.
pub fn has_defaults(dict: &Bound<'_, PyDict>) -> bool {
    !dict.is_exact_instance_of::<PyDict>() && dict.hasattr("__missing__").unwrap_or(true)
}

/// The type of `object`, if it has one that can be told from its contents.
pub fn type_of(object: &Object<'_>, depth: usize) -> Option<Type> {
    let types = |all: &Object<'_>| {
        all.try_iter()
            .ok()?
            .map(|item| type_of(&item.ok()?, depth.checked_sub(1)?))
            .collect::<Option<Vec<_>>>()
    };
    let shared = |all: &Object<'_>, if_empty| match types(all)?.split_first() {
        None => Some(if_empty),
        Some((first, rest)) => rest.iter().try_fold(first.clone(), |all, ty| all.unify(ty)),
    };
    if object.is_instance_of::<PyTuple>() {
        Type::tuple(types(object)?).ok()
    } else if object.is_instance_of::<PyList>() {
        Type::list(shared(object, Type::TENSOR)?).ok()
    } else if let Ok(dict) = object.cast::<PyDict>()
        && !has_defaults(dict)
    {
        Type::dict(shared(&dict.keys(), Type::Str)?, shared(&dict.values(), Type::TENSOR)?).ok()
    } else {
        simple(object).map(|datum| datum.ty())
    }
}

/// The error for an `object` that is no value of `ty`.
#[cold]
pub fn mismatch(what: &str, object: &Object<'_>, ty: &Type) -> PyErr {
    let given = type_of(object, MAX_DEPTH).map_or_else(|| type_name(object), |ty| ty.to_string());
    let fix = if ty.is_tensor() {
        "; pass one, or annotate it, since Tensor is the default"
    } else if object.cast().is_ok_and(has_defaults) {
        "; a script's dict cannot answer for missing keys, so convert it with `dict(...)`"
    } else {
        ""
    };
    TensorTypeError::new_err(format!("{what} must be {ty}, not {given}{fix}"))
}
