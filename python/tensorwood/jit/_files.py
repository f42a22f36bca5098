"""Saving and loading programs."""

import base64
import json
import os
from typing import Any

from .. import _native
from .._errors import Error, ScriptError
from ..nn import Module, Parameter
from ._annotations import Classes
from ._entry import ScriptFunction
from ._module import ScriptModule
from ._scope import call_hooks
from ._state import CAPTURED, Slot, State, Variant

_TREE = "python.modules"
_FILE = "file."


def program_of(scripted: Any) -> Any:
    """The graphs and the state of a function or a module, as they are now."""
    if not isinstance(scripted, ScriptFunction | ScriptModule):
        raise ScriptError(f"save takes what script or trace gave, not a {type(scripted).__name__}")
    if isinstance(scripted, ScriptFunction):
        root, methods = scripted._root, {"forward": scripted}
    elif call_hooks(scripted):
        raise ScriptError("this module has hooks, which a file cannot hold; remove them first")
    else:
        root, methods = scripted._original, scripted._methods
    variants = {name: method._current() for name, method in methods.items()}
    state, classes = State(root, {}), Classes()
    for module in root.modules() if root is not None else ():
        for name in ("training", *module._saved_tensors()):
            state.slot(vars(module), name)
    slots = {slot.name: slot for slot in state.slots.values()}
    for variant in variants.values():
        slots |= {slot.name: slot for slot in variant.slots}
        classes |= variant.classes
    graphs = [(name, variant.graph(False)) for name, variant in variants.items()]
    program = _native.jit.Program(graphs, [slot.row() for slot in slots.values()], classes)
    return program.with_extra(_TREE, json.dumps(_tree(root)))


def _tree(root: Module | None) -> dict[str, Any]:
    """Each module's class, and the first name of each module or parameter that has several."""
    if root is None:
        return {}
    first: dict[int, str] = {}
    members = [
        *root.named_modules(remove_duplicate=False),
        *root.named_parameters(remove_duplicate=False),
    ]
    ties = {name: first[id(it)] for name, it in members if first.setdefault(id(it), name) != name}
    return {"classes": {path: it._get_name() for path, it in root.named_modules()}, "ties": ties}


def save(m: Any, f: Any, _extra_files: dict[str, Any] | None = None) -> None:
    """Writes a scripted or traced function or module, with its weights, to a path or a file.

    A path is replaced atomically. A function is saved as the method `forward`.
    """
    program = program_of(m)
    for name, data in (_extra_files or {}).items():
        encoded = base64.b64encode(data.encode() if isinstance(data, str) else data)
        program = program.with_extra(_FILE + name, encoded.decode())
    if isinstance(f, str | os.PathLike):
        program.save(f)
    else:
        f.write(program.to_bytes())


def load(f: Any, map_location: Any = None, _extra_files: dict[str, Any] | None = None) -> Any:
    """Reads a program from a path or a file, as a module. It runs no code from the file.

    Each key of `_extra_files` is given the bytes that were saved under it.
    """
    _native.require_cpu(map_location)
    is_path = isinstance(f, str | os.PathLike)
    program = _native.jit.Program.load(f) if is_path else _native.jit.Program.from_bytes(f.read())
    wanted = {} if _extra_files is None else _extra_files
    for name in wanted:
        wanted[name] = base64.b64decode(program.extra(_FILE + name) or "")
    return _module_of(program)


def function_from_bytes(data: bytes) -> ScriptFunction:
    return _module_of(_native.jit.Program.from_bytes(data))._methods["forward"]


class Restored(Module):
    """A module of a loaded program, which holds its state."""

    def __init__(self, class_name: str) -> None:
        super().__init__()
        self._class_name = class_name
        self._captured: dict[str, Any] = {}

    def _get_name(self) -> str:
        return self._class_name

    def _place(self, name: str, classes: dict[str, str]) -> tuple[Any, str]:
        """The owner of the member at a dotted path, which is made if need be, and its key."""
        *path, key = name.split(".")
        module = self
        for depth, part in enumerate(path, 1):
            if part not in module._child_names:
                module._modules[part] = Restored(classes.get(".".join(path[:depth]), "Module"))
            module = vars(module)[part]
        return module, key

    def __getitem__(self, key: int | str) -> Any:
        return list(self._modules.values())[key] if isinstance(key, int) else self._modules[key]


class _Code:
    """A program that pickles as its file, and is not copied."""

    def __init__(self, program: Any) -> None:
        is_file = isinstance(program, bytes)
        self.program = _native.jit.Program.from_bytes(program) if is_file else program

    def __reduce__(self) -> Any:
        return _Code, (self.program.to_bytes(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Code":
        return self


def _module_of(program: Any) -> ScriptModule:
    try:
        tree = json.loads(program.extra(_TREE) or "{}")
        root = _restore(program, tree.get("classes", {}), tree.get("ties", {}))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Error(f"this program's state does not form a tree of modules: {error}") from error
    return ScriptModule(root, (_methods, (_Code(program),)))


def _restore(program: Any, classes: dict[str, str], ties: dict[str, str]) -> Restored:
    root = Restored(classes.get("", "Program"))
    for name, _, role, value in program.state(Classes()):
        if name.startswith(CAPTURED):
            root._captured[name] = value
            continue
        module, key = root._place(name, classes)
        if role == "parameter":
            module._parameters[key] = Parameter(value, value.is_floating_point())
        elif role == "buffer" or isinstance(value, _native.Tensor):
            module._register(module._buffer_names, key, value, _native.Tensor, role == "buffer")
        else:
            vars(module)[key] = value
    for name, first in ties.items():
        (module, key), (source, known) = root._place(name, classes), root._place(first, classes)
        setattr(module, key, vars(source)[known])
    return root


def _methods(root: Restored, code: _Code) -> dict[str, ScriptFunction]:
    classes, slots, methods = Classes(), [], {}
    for name, ty, role, _ in code.program.state(classes):
        module, key = (None, name) if name.startswith(CAPTURED) else root._place(name, {})
        slots.append(Slot(name, ty, role, root._captured if module is None else vars(module), key))
    # A method that has been replaced since it was loaded runs as Python.
    for name in (it for it in code.program.method_names() if not callable(vars(root).get(it))):
        methods[name] = ScriptFunction(None, name, root)
        watch = _native.jit.Watch()
        methods[name]._variants.append(Variant.of(code.program, name, slots, watch, classes, False))
    return methods
