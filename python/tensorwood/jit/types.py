"""The types of a script's values, under TorchScript's names.

Each is immutable, hashable and equal to any other of the same structure. Constructors normalise, so
`UnionType([IntType.get(), NoneType.get()])` is an `OptionalType`.
"""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from .. import _native
from .._errors import TensorTypeError
from .._native import Tensor

__all__ = [
    "AnyType",
    "BoolType",
    "ClassType",
    "ComplexType",
    "DictType",
    "FloatType",
    "GeneratorType",
    "IndexType",
    "IntType",
    "ListType",
    "NoneType",
    "NumberType",
    "OpaqueType",
    "OptionalType",
    "ScalarTypeType",
    "StringType",
    "TensorType",
    "TupleType",
    "Type",
    "UnionType",
    "unify_type_list",
]

Type = _native.jit.Type


def _parse(text: str) -> Type:
    return Type.parse(text)


class _Simple(Type):
    __slots__ = ()
    _text: ClassVar[str]

    @classmethod
    def get(cls) -> Any:
        """The one type of this class."""
        return Type.parse(cls._text)


def _simple(name: str, text: str) -> Any:
    return type(name, (_Simple,), {"_text": text, "__slots__": (), "__doc__": f"`{text}`"})


AnyType = _simple("AnyType", "Any")
BoolType = _simple("BoolType", "bool")
ComplexType = _simple("ComplexType", "complex")
FloatType = _simple("FloatType", "float")
GeneratorType = _simple("GeneratorType", "Generator")
IndexType = _simple("IndexType", "Index")
IntType = _simple("IntType", "int")
NoneType = _simple("NoneType", "None")
NumberType = _simple("NumberType", "Number")
ScalarTypeType = _simple("ScalarTypeType", "dtype")
StringType = _simple("StringType", "str")


class TensorType(_Simple):
    """A tensor, refined by any of its dtype, its rank, its sizes and whether it requires grad."""

    __slots__ = ()
    _text = "Tensor"

    @staticmethod
    def create_from_tensor(tensor: Tensor) -> Any:
        """All that there is to know of `tensor`."""
        return Type._tensor(tensor.dtype, tensor.shape, tensor.requires_grad)

    def with_sizes(self, sizes: Sequence[int | None] | None) -> Any:
        """With these sizes, of which None is one that is not known."""
        return Type._tensor(self.dtype(), sizes, self.requires_grad())

    def with_dtype(self, dtype: _native.dtype | None) -> Any:
        return Type._tensor(dtype, self.varyingSizes(), self.requires_grad())

    def with_requires_grad(self, requires_grad: bool | None) -> Any:
        return Type._tensor(self.dtype(), self.varyingSizes(), requires_grad)


class ListType(Type):
    """`List[element]`"""

    __slots__ = ()

    def __new__(cls, element: Type) -> Any:
        return Type._make("ListType", [element])

    def getElementType(self) -> Type:
        return self.containedTypes()[0]

    @staticmethod
    def ofInts() -> Any:
        return ListType(IntType.get())

    @staticmethod
    def ofFloats() -> Any:
        return ListType(FloatType.get())

    @staticmethod
    def ofBools() -> Any:
        return ListType(BoolType.get())

    @staticmethod
    def ofStrings() -> Any:
        return ListType(StringType.get())

    @staticmethod
    def ofTensors() -> Any:
        return ListType(TensorType.get())


class DictType(Type):
    """`Dict[key, value]`"""

    __slots__ = ()

    def __new__(cls, key: Type, value: Type) -> Any:
        return Type._make("DictType", [key, value])

    def getKeyType(self) -> Type:
        return self.containedTypes()[0]

    def getValueType(self) -> Type:
        return self.containedTypes()[1]


class TupleType(Type):
    """`TupleType(types)`, or a `NamedTuple` as `TupleType(name, fields, types)`."""

    __slots__ = ()

    def __new__(cls, *parts: Any) -> Any:
        names = [parts[0], *parts[1]] if len(parts) == 3 else []
        return Type._make("TupleType", list(parts[-1]), names)

    def elements(self) -> list[Type]:
        return self.containedTypes()


class UnionType(Type):
    """The least type above all of `members`."""

    __slots__ = ()

    def __new__(cls, members: Iterable[Type]) -> Any:
        return Type._make("UnionType", list(members))


class OptionalType(Type):
    """`Optional[element]`"""

    __slots__ = ()

    def __new__(cls, element: Type) -> Any:
        return UnionType([element, NoneType.get()])

    def getElementType(self) -> Type:
        return self.containedTypes()[0]

    @staticmethod
    def ofTensor() -> Any:
        return OptionalType(TensorType.get())


class ClassType(Type):
    """A class with these fields."""

    __slots__ = ()

    def __new__(cls, name: str, fields: dict[str, Type] | None = None) -> Any:
        return Type._make("ClassType", list((fields or {}).values()), [name, *(fields or ())])

    def name(self) -> str | None:
        return self._names()[0]

    qualified_name = name


class OpaqueType(Type):
    """A class that lives in Rust, such as a lookup table."""

    __slots__ = ()

    def __new__(cls, name: str) -> Any:
        return Type._make("OpaqueType", [], [name])


def unify_type_list(types: Sequence[Type]) -> Type:
    """The type of a variable that may hold any of these, if that needs no declared `Union`."""
    if not types:
        raise TensorTypeError("an empty list has no type to unify")
    unified = types[0]
    for other in types[1:]:
        wider = unified._unify(other)
        if wider is None:
            raise TensorTypeError(
                f"could not unify {unified} with {other}; declare Union[{unified}, {other}]"
            )
        unified = wider
    return unified
