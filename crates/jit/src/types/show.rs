//! Types as text.

use std::fmt::{self, Display, Formatter};

use super::{TensorType, Type};

/// As an annotation, such as `Optional[List[int]]`. With `{:#}`, classes and named tuples show
/// their fields too, so that the text parses back.
impl Display for Type {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let parts = self.contained();
        match self {
            Self::Any => f.write_str("Any"),
            Self::None => f.write_str("None"),
            Self::Bool => f.write_str("bool"),
            Self::Int => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Complex => f.write_str("complex"),
            Self::Number => f.write_str("Number"),
            Self::Str => f.write_str("str"),
            Self::DType => f.write_str("dtype"),
            Self::Generator => f.write_str("Generator"),
            Self::Index => f.write_str("Index"),
            Self::Tensor(tensor) => tensor.fmt(f),
            Self::List(_) => generic(f, "List", parts),
            Self::Dict(_) => generic(f, "Dict", parts),
            Self::Tuple(tuple) => match tuple.name() {
                Some(name) => named(f, "NamedTuple", name, tuple.field_names(), parts),
                None => generic(f, "Tuple", parts),
            },
            Self::Union(_) if matches!(parts, [_, Self::None]) => {
                generic(f, "Optional", &parts[..1])
            }
            Self::Union(_) => generic(f, "Union", parts),
            Self::Class(class) => named(f, "Class", class.name(), class.field_names(), parts),
            Self::Opaque(name) => named(f, "Opaque", name, &[], &[]),
        }
    }
}

fn generic(f: &mut Formatter<'_>, family: &str, parts: &[Type]) -> fmt::Result {
    write!(f, "{family}[")?;
    for (at, part) in parts.iter().enumerate() {
        f.write_str(if at == 0 { "" } else { ", " })?;
        part.fmt(f)?;
    }
    f.write_str("]")
}

fn named(
    f: &mut Formatter<'_>,
    family: &str,
    name: &str,
    fields: &[Box<str>],
    types: &[Type],
) -> fmt::Result {
    if !f.alternate() {
        return f.write_str(name);
    }
    write!(f, "{family}[{name:?}")?;
    fields.iter().zip(types).try_for_each(|(field, ty)| write!(f, ", {field:?}: {ty:#}"))?;
    f.write_str("]")
}

/// As `Tensor`, or `Tensor(float32, [?, 3], requires_grad=False)` with whichever are known.
impl Display for TensorType {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let size = |size: &Option<usize>| size.map_or_else(|| "?".into(), |size| size.to_string());
        let sizes = |sizes: &[_]| sizes.iter().map(size).collect::<Vec<_>>().join(", ");
        let flag = |flag| if flag { "True" } else { "False" };
        let facts = [
            self.dtype().map(|dtype| dtype.name().to_owned()),
            self.sizes().map(|known| format!("[{}]", sizes(known))),
            self.requires_grad().map(|known| format!("requires_grad={}", flag(known))),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        if facts.is_empty() {
            f.write_str("Tensor")
        } else {
            write!(f, "Tensor({})", facts.join(", "))
        }
    }
}
