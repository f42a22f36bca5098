//! How types meet the signatures of tensor operations.

use tensorwood_tensor::registry::{Kind, Op, Param};

use super::Type;

impl Type {
    /// Whether a parameter of this kind takes its values. Lists and tuples both serve as lists.
    pub fn suits(&self, kind: Kind) -> bool {
        let items_suit = |item| self.contained().iter().all(|ty| ty.suits(item));
        match (self, kind) {
            (_, Kind::Any) => true,
            (Self::Union(_), _) => items_suit(kind),
            (Self::List(_) | Self::Tuple(_), Kind::Ints) => items_suit(Kind::Int),
            (Self::List(_) | Self::Tuple(_), Kind::Floats) => items_suit(Kind::Float),
            (Self::List(_) | Self::Tuple(_), Kind::Tensors) => items_suit(Kind::Tensor),
            // Whether it is an int, where one is needed, is found when it runs.
            (Self::Number, _) => kind.accepts(Kind::Scalar) || kind.accepts(Kind::Int),
            (Self::None, _) => kind == Kind::None,
            (Self::Bool, _) => kind.accepts(Kind::Bool),
            (Self::Int, _) => kind.accepts(Kind::Int),
            (Self::Float, _) => kind.accepts(Kind::Float),
            (Self::Str, _) => matches!(kind, Kind::Str | Kind::Operand),
            (Self::DType, _) => kind == Kind::DType,
            (Self::Generator, _) => kind == Kind::Generator,
            (Self::Index, _) => kind == Kind::Index,
            (Self::Tensor(_), _) => kind.accepts(Kind::Tensor),
            (Self::Opaque(class), Kind::Object(wanted)) => **class == *wanted,
            _ => false,
        }
    }

    /// Whether `param` takes its values, `None` included if it is optional.
    pub fn suits_param(&self, param: &Param) -> bool {
        self.members().iter().all(|ty| ty.suits(param.kind) || param.optional && *ty == Self::None)
    }

    /// The type of what `op` returns. Several results with names are a `NamedTuple`.
    pub fn result_of(op: &Op) -> Self {
        let compound = match op.result {
            Kind::None => return Self::None,
            Kind::Bool => return Self::Bool,
            Kind::Int => return Self::Int,
            Kind::Float => return Self::Float,
            Kind::Scalar => return Self::Number,
            Kind::Str => return Self::Str,
            Kind::DType => return Self::DType,
            Kind::Tensor => return Self::TENSOR,
            Kind::Generator => return Self::Generator,
            Kind::Index => return Self::Index,
            Kind::Object(class) => return Self::Opaque(class.into()),
            Kind::Ints => Self::list(Self::Int),
            Kind::Floats => Self::list(Self::Float),
            Kind::Tensors => Self::list(Self::TENSOR),
            Kind::Tuple(count) if op.fields.is_empty() => Self::tuple(vec![Self::TENSOR; count]),
            Kind::Tuple(_) => {
                let name = op.name.rsplit('.').next().unwrap_or(op.name);
                Self::named_tuple(name, op.fields.iter().map(|field| (field, Self::TENSOR)))
            }
            _ => return Self::Any,
        };
        compound.expect("these types are small")
    }
}
