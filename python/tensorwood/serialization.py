"""Saving tensors inside plain containers, and loading them without running any code.

A file is a safetensors file whose metadata holds a version and, as JSON, the structure. There a
list, string, number, bool or None stands for itself, and anything else is `{kind: contents}`.
"""

import json
import os
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np

import tensorwood as tw
from tensorwood import Tensor, _native

from ._errors import Error, WrongTypeError
from ._size import Size

File = str | os.PathLike[str] | IO[bytes]

_VERSION = "1"
_VERSION_KEY, _STRUCTURE_KEY = "tensorwood.version", "tensorwood.structure"
_MAPPINGS: dict[str, Any] = {"dict": dict, "OrderedDict": OrderedDict, "Counter": Counter}
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "Size": Size}


def save(
    obj: object, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Writes tensors, NumPy arrays, numbers and strings, in any nesting of built-in containers.

    A path is replaced all at once or not at all. The two options concern PyTorch's format alone.
    """
    writer = _Writer()
    try:
        structure = json.dumps(writer.encode(obj, ""), separators=(",", ":"))
    except RecursionError:
        raise Error("cannot save a container that holds itself, or is nested so deeply") from None
    tensors = list(writer.tensors.items())
    metadata = {_VERSION_KEY: _VERSION, _STRUCTURE_KEY: structure}
    if isinstance(f, str | os.PathLike):
        _native.save_tensors(tensors, metadata, f)
    else:
        f.write(_native.tensors_to_bytes(tensors, metadata))


def load(
    f: File, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Reads what `save` wrote, or any safetensors file as a dict.

    It never runs code from the file, whatever `weights_only` says, and always copies into memory.
    """
    target = map_location.get("cpu") if isinstance(map_location, dict) else map_location
    if not callable(target):
        _native.require_cpu(target)
    is_path = isinstance(f, str | os.PathLike)
    source: Any = f
    named, metadata = (
        _native.load_tensors(source) if is_path else _native.tensors_from_bytes(source.read())
    )
    tensors = dict(named)
    if callable(target):
        moved = {name: target(tensor, "cpu") for name, tensor in named}
        tensors |= {name: tensor for name, tensor in moved.items() if tensor is not None}
    if _VERSION_KEY not in metadata:
        return tensors
    place = f"{os.fsdecode(source)}: " if is_path else ""
    if (version := metadata[_VERSION_KEY]) != _VERSION:
        raise Error(f"{place}the file is of version {version}, not {_VERSION}; upgrade tensorwood")
    try:
        return _Reader(tensors).decode(json.loads(metadata[_STRUCTURE_KEY]))
    except Exception as e:
        raise Error(f"{place}the file is damaged: its structure is invalid ({e!r:.200})") from e


class _Writer:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[object, tuple[str, list[int]]] = {}

    def encode(self, value: Any, path: str) -> Any:
        """`path` names `value` by its keys, so a saved `state_dict` has its usual names."""
        kind = type(value)
        start = path and path + "."
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, Tensor):
            return {"tensor": self._describe(value, path)}
        if isinstance(value, _native.Object):
            name, tensors = value._state()
            return {"object": [name, self.encode(tensors, path)]}
        if kind is list or kind in _COLLECTIONS.values():
            items = [self.encode(item, f"{start}{i}") for i, item in enumerate(value)]
            return items if kind is list else {kind.__name__: items}
        if kind in _MAPPINGS.values():
            pairs = [
                [self.encode(k, path), self.encode(v, f"{start}{k}")] for k, v in value.items()
            ]
            return {kind.__name__: pairs}
        if kind in (bytes, bytearray):
            return {kind.__name__: self._store_bytes(value, path)}
        if kind in (tw.dtype, tw.device):
            return {kind.__name__: str(value).rpartition(".")[2]}
        if kind in (complex, range):
            parts = (
                (value.real, value.imag)
                if kind is complex
                else (value.start, value.stop, value.step)
            )
            return {kind.__name__: parts}
        if (
            kind is np.ndarray or isinstance(value, np.generic)
        ) and value.dtype.kind in "biufcmMSU":
            array = np.asarray(value)
            contents = [self._store_bytes(array.tobytes(), path), array.dtype.str, array.shape]
            return {"ndarray" if kind is np.ndarray else "numpy_scalar": contents}
        advice = (
            "its `state_dict()`"
            if hasattr(value, "state_dict")
            else "a `state_dict`, or plain data,"
        )
        raise WrongTypeError(
            f"cannot save the {kind.__name__}{path and f' at `{path}`'}, since loading never runs "
            f"code and so could not rebuild it; save {advice} instead"
        )

    def _store(self, tensor: Tensor, path: str) -> str:
        name = path.encode(errors="replace").decode() or "value"
        while name in self.tensors or name == "__metadata__":
            name += f"~{len(self.tensors)}"
        self.tensors[name] = tensor
        return name

    def _store_bytes(self, data: bytes, path: str) -> str:
        return self._store(tw.from_numpy(np.frombuffer(data, np.uint8)), path)

    def _describe(self, tensor: Tensor, path: str) -> dict[str, Any]:
        # A broadcast tensor reaches only one element along some dimensions.
        reach = tensor.detach()[tuple(slice(None if step else 1) for step in tensor.stride())]
        # Tied tensors cover the same memory, perhaps with their dimensions in another order.
        order = sorted(range(reach.ndim), key=lambda dim: -reach.stride()[dim])
        dense = reach.permute(order)
        memory = (dense.data_ptr(), dense.dtype, tuple(dense.shape), dense.stride())
        if memory not in self._names or not reach.numel():
            self._names[memory] = self._store(reach, path), order
        name, first_order = self._names[memory]
        description: dict[str, Any] = {"name": name}
        if order != first_order:
            description["permute"] = [first_order[order.index(dim)] for dim in range(reach.ndim)]
        if reach.shape != tensor.shape:
            description["expand"] = list(tensor.shape)
        if tensor.requires_grad:
            description["requires_grad"] = True
        if isinstance(tensor, tw.nn.Parameter):
            description["parameter"] = True
        return description


class _Reader:
    def __init__(self, tensors: dict[str, Tensor]) -> None:
        self._tensors = tensors
        self._rebuilt: dict[str, Tensor] = {}
        self._unused_bytes = dict(tensors)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, contents),) = node.items()
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({self.decode(k): self.decode(v) for k, v in contents})
        if kind in _COLLECTIONS and isinstance(contents, list):
            return _COLLECTIONS[kind]([self.decode(item) for item in contents])
        readers: dict[str, Callable[[], Any]] = {
            "tensor": lambda: self._tensor(contents),
            "object": lambda: _native.Object._restore(contents[0], self.decode(contents[1])),
            "bytes": lambda: self._bytes(contents).tobytes(),
            "bytearray": lambda: bytearray(self._bytes(contents)),
            "ndarray": lambda: self._array(*contents),
            "numpy_scalar": lambda: self._array(*contents)[()],
            "dtype": lambda: {k: v for k, v in vars(tw).items() if type(v) is tw.dtype}[contents],
            "device": lambda: tw.device(contents),
            "complex": lambda: complex(*contents),
            "range": lambda: range(*contents),
        }
        return readers[kind]()

    def _bytes(self, name: str) -> Any:
        # Each is used once, so a small file cannot ask for many copies.
        return self._unused_bytes.pop(name).numpy()

    def _array(self, name: str, dtype: str, shape: list[int]) -> Any:
        # NumPy refuses to read Python objects from a buffer.
        return np.frombuffer(self._bytes(name), str(dtype)).reshape(shape)

    def _tensor(self, description: dict[str, Any]) -> Tensor:
        if (key := json.dumps(description)) not in self._rebuilt:
            tensor = self._tensors[description["name"]]
            for view in ("permute", "expand"):
                if view in description:
                    tensor = getattr(tensor, view)(description[view])
            kind = tw.nn.Parameter if description.get("parameter") else Tensor
            tracked = bool(description.get("requires_grad"))
            self._rebuilt[key] = Tensor._make_subclass(kind, tensor, tracked)
        return self._rebuilt[key]
