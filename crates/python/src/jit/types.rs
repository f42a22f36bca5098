//! Types, under TorchScript's names. `tensorwood.jit.types` has a subclass for each kind.

use pyo3::prelude::*;
use tensorwood::jit::Type;
use tensorwood::jit::types::{MAX_DEPTH, TensorType};
use tensorwood::tensor::DType;

use super::data;
use crate::tensor::{Given, PyTensor, exception};

/// The type of a value in a script. It is immutable, and compares and hashes by structure.
#[pyclass(frozen, subclass, eq, hash, name = "Type", module = "tensorwood.jit.types")]
#[derive(PartialEq, Eq, Hash)]
pub struct PyType(pub Type);

/// `ty` as an object of the class of its kind.
pub fn wrap<'py>(py: Python<'py>, ty: &Type) -> PyResult<Bound<'py, PyAny>> {
    let ty = PyType(ty.clone());
    let class = py.import("tensorwood.jit.types")?.getattr(ty.kind())?;
    py.get_type::<PyType>().call_method1("__new__", (class, ty))
}

fn types(all: &[PyRef<'_, PyType>]) -> Vec<Type> {
    all.iter().map(|ty| ty.0.clone()).collect()
}

#[pymethods]
#[expect(non_snake_case, reason = "TorchScript's names")]
impl PyType {
    #[new]
    fn new(ty: &Self) -> Self {
        Self(ty.0.clone())
    }

    /// The type that is written so in a graph's text.
    #[staticmethod]
    fn parse<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyAny>> {
        wrap(py, &text.parse().map_err(exception)?)
    }

    /// A compound type of this kind. A class or a `NamedTuple` has `names`: its own, then its fields'.
    #[staticmethod]
    #[pyo3(signature = (kind, parts, names = Vec::new()))]
    fn _make<'py>(
        py: Python<'py>,
        kind: &str,
        parts: Vec<PyRef<'_, Self>>,
        names: Vec<String>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let parts = types(&parts);
        let made = match (kind, &parts[..], names.split_first()) {
            ("ListType", [element], _) => Type::list(element.clone()),
            ("DictType", [key, value], _) => Type::dict(key.clone(), value.clone()),
            ("TupleType", _, None) => Type::tuple(parts),
            ("TupleType", _, Some((name, fields))) => {
                Type::named_tuple(name, fields.iter().zip(parts))
            }
            ("ClassType", _, Some((name, fields))) => Type::class(name, fields.iter().zip(parts)),
            ("OpaqueType", _, Some((name, _))) => Ok(Type::Opaque(name.as_str().into())),
            _ => Type::union(parts),
        };
        wrap(py, &made.map_err(exception)?)
    }

    #[staticmethod]
    fn _tensor(
        py: Python<'_>,
        dtype: Option<Given>,
        sizes: Option<Vec<Option<usize>>>,
        requires_grad: Option<bool>,
    ) -> PyResult<Bound<'_, PyAny>> {
        wrap(py, &TensorType::new(dtype.map(|dtype| dtype.0), sizes, requires_grad).into())
    }

    /// The type of a Python value, or None if that cannot be told. A tensor's is not refined.
    #[staticmethod]
    fn _of<'py>(value: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
        data::type_of(value, MAX_DEPTH).map(|ty| wrap(value.py(), &ty)).transpose()
    }

    /// Whether a Python value is of this type.
    fn _admits(&self, value: &Bound<'_, PyAny>, classes: &Bound<'_, PyAny>) -> PyResult<bool> {
        let is_plain = !value.is_instance_of::<PyTensor>();
        Ok(data::Converter::new(classes, is_plain).datum(value, &self.0)?.is_some())
    }

    fn _unify<'py>(&self, py: Python<'py>, other: &Self) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.0.unify(&other.0).map(|ty| wrap(py, &ty)).transpose()
    }

    /// The name of a class or a `NamedTuple`, and those of its fields.
    fn _names(&self) -> (Option<&str>, Vec<&str>) {
        let (name, fields) = match &self.0 {
            Type::Class(class) => (Some(class.name()), class.field_names()),
            Type::Tuple(tuple) => (tuple.name(), tuple.field_names()),
            _ => (None, &[][..]),
        };
        (name, fields.iter().map(|field| &**field).collect())
    }

    /// The name of its class, such as `IntType`.
    fn kind(&self) -> &'static str {
        match &self.0 {
            Type::Any => "AnyType",
            Type::None => "NoneType",
            Type::Bool => "BoolType",
            Type::Int => "IntType",
            Type::Float => "FloatType",
            Type::Complex => "ComplexType",
            Type::Number => "NumberType",
            Type::Str => "StringType",
            Type::DType => "ScalarTypeType",
            Type::Generator => "GeneratorType",
            Type::Index => "IndexType",
            Type::Tensor(_) => "TensorType",
            Type::List(_) => "ListType",
            Type::Tuple(_) => "TupleType",
            Type::Dict(_) => "DictType",
            Type::Union(union) if matches!(union.members(), [_, Type::None]) => "OptionalType",
            Type::Union(_) => "UnionType",
            Type::Class(_) => "ClassType",
            Type::Opaque(_) => "OpaqueType",
        }
    }

    /// Whether each of its values is one of `other`'s too.
    fn isSubtypeOf(&self, other: &Self) -> bool {
        self.0.is_subtype_of(&other.0)
    }

    /// The types that it is made of. Those of an Optional leave None out.
    fn containedTypes<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let parts = self.0.contained();
        parts[..parts.len() - usize::from(self.kind() == "OptionalType")]
            .iter()
            .map(|part| wrap(py, part))
            .collect()
    }

    /// It as an annotation, which leaves out what is known of tensors.
    #[getter]
    fn annotation_str(&self) -> String {
        match self.0.unrefined() {
            Type::None => "NoneType".into(),
            Type::Number => "number".into(),
            other => other.to_string(),
        }
    }

    /// It as a graph shows it.
    fn str(&self) -> String {
        self.0.to_string()
    }

    fn __str__(&self) -> String {
        self.annotation_str()
    }

    fn __repr__(&self) -> String {
        self.str()
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((
            this.py().import("tensorwood.jit.types")?.getattr("_parse")?,
            (format!("{:#}", this.get().0),),
        ))
    }

    /// A tensor's sizes, if all are known.
    fn sizes(&self) -> Option<Vec<usize>> {
        self.varyingSizes()?.into_iter().collect()
    }

    /// A tensor's sizes, with None for each that is not known, if its rank is.
    fn varyingSizes(&self) -> Option<Vec<Option<usize>>> {
        Some(self.0.cast::<TensorType>()?.sizes()?.to_vec())
    }

    /// A tensor's rank, if it is known.
    fn dim(&self) -> Option<usize> {
        self.varyingSizes().map(|sizes| sizes.len())
    }

    /// A tensor's dtype, if it is known.
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let dtype = self.0.cast::<TensorType>().and_then(TensorType::dtype);
        dtype.map(|dtype| crate::tensor::from_value(py, dtype.into())).transpose()
    }

    /// The same under its old name, such as `Float` or `Long`.
    fn scalarType(&self) -> Option<&'static str> {
        Some(match self.0.cast::<TensorType>()?.dtype()? {
            DType::Bool => "Bool",
            DType::U8 => "Byte",
            DType::I8 => "Char",
            DType::I16 => "Short",
            DType::I32 => "Int",
            DType::I64 => "Long",
            DType::F16 => "Half",
            DType::BF16 => "BFloat16",
            DType::F32 => "Float",
            DType::F64 => "Double",
            other => other.name(),
        })
    }

    /// Whether a tensor requires grad, if that is known.
    fn requires_grad(&self) -> Option<bool> {
        self.0.cast::<TensorType>()?.requires_grad()
    }
}
