"""Finding the Python values that a traced function can reach, so as to notice when they change."""

import contextlib
import functools
import inspect
import sys
from array import array
from collections import ChainMap, UserDict, UserList, deque
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ..nn import Module
from . import _bytecode
from ._callees import is_ours
from ._entry import ScriptFunction
from ._scope import call_hooks
from ._state import _LIVE, State
from ._symbols import BUILTINS

Uses = dict[tuple[int, str], dict[str, Any]]
"""The globals of modules, by their `id` and the name of a built-in that their code reads."""

_LIBRARIES = (sys.stdlib_module_names - {"__main__"}) | {"numpy", "pandas", "pytest", "_pytest"}


def _is_library(thing: Any) -> bool:
    name = thing.__name__ if inspect.ismodule(thing) else getattr(thing, "__module__", None)
    return is_ours(thing) or str(name).partition(".")[0] in _LIBRARIES


def reads_mode(cls: type) -> bool:
    """Whether the methods of a module's class name `training`."""
    own = [base for base in cls.__mro__ if base not in Module.__mro__]
    members = (getattr(member, "fget", member) for base in own for member in vars(base).values())
    functions = (inspect.unwrap(member) for member in members if isinstance(member, FunctionType))
    return any("training" in _bytecode.attributes(function.__code__) for function in functions)


class Captures:
    """Has `state` assume all that `root` can reach, and note where its tensors are kept."""

    def __init__(self, state: State, root: Any) -> None:
        self.modules: list[Module] = []
        self.attributes: set[str] = set()
        self.tests_identity = False
        self.builtins: Uses = {}
        self._state, self._waiting = state, [root]
        self._namespaces: list[Any] = []
        self._instances: list[Any] = []
        seen: dict[int, Any] = {}
        while self._waiting:
            while self._waiting:
                if id(thing := self._waiting.pop()) not in seen:
                    seen[id(thing)] = thing
                    self._visit(thing)
            # Of a Python module or a class, only what some code names can matter.
            for namespace in self._namespaces:
                for name in self.attributes & vars(namespace).keys():
                    self._member(namespace, name)
            self._waiting = [thing for thing in self._waiting if id(thing) not in seen]
        # An instance may be given an attribute that hides its class's.
        for thing in self._instances:
            for base in (base for base in type(thing).__mro__ if not _is_library(base)):
                for name in self.attributes & vars(base).keys() - vars(thing).keys():
                    if not name.startswith("__"):
                        state.assume(vars(thing), name)
                        if base is not type(thing):
                            state.assume_member(type(thing), name)

    def _place(self, owner: Any, key: Any, value: Any) -> None:
        if isinstance(value, _LIVE):
            self._state.note_home(owner, key, value)
        else:
            self._state.assume(owner, key)
            self._waiting.append(value)

    def _member(self, namespace: Any, name: str) -> None:
        value = vars(namespace)[name]
        if isinstance(namespace, type) and hasattr(value, "__get__"):
            if isinstance(value, FunctionType | property | staticmethod | classmethod):
                self._state.assume_member(namespace, name)
            self._waiting.append(getattr(value, "fget", None) or getattr(value, "__func__", value))
        elif not name.startswith("__"):
            self._place(namespace, name, value)

    def _visit(self, thing: Any) -> None:
        if isinstance(thing, FunctionType):
            self._function(thing)
        elif isinstance(thing, MethodType):
            self._waiting += [thing.__func__, thing.__self__]
        elif isinstance(thing, functools.partial):
            self._waiting += [thing.func, thing.args, thing.keywords]
        elif isinstance(thing, ModuleType | type):
            bases = thing.__mro__ if isinstance(thing, type) else [thing]
            self._namespaces += [base for base in bases if not _is_library(base)]
            self.attributes |= {"forward", "__call__", "__getitem__", "__iter__", "__len__"}
        elif isinstance(thing, list | tuple | dict):
            self._state.assume_contents(thing)
            self._waiting += thing.values() if isinstance(thing, dict) else thing
        elif isinstance(thing, set):
            self._state.watch.test(functools.partial(thing.__eq__, frozenset(thing)))
        elif isinstance(thing, deque):
            items = list(thing)
            self._waiting += items
            self._state.watch.test(lambda: list(map(id, thing)) == list(map(id, items)))
        elif isinstance(thing, array | bytearray):
            data = bytes(thing)
            self._state.watch.test(lambda: bytes(thing) == data)
        elif type(thing).__name__ == "ndarray" and not thing.dtype.hasobject:
            then = thing.shape, thing.tobytes()
            self._state.watch.test(lambda: (thing.shape, thing.tobytes()) == then)
        elif isinstance(thing, ScriptFunction):
            self._waiting.append(thing._function if thing._is_like_python else None)
        elif (
            isinstance(thing, Module | ChainMap | UserDict | UserList)
            or type(thing).__name__.endswith("Namespace")
            or not _is_library(type(thing))
        ):
            self._instance(thing)

    def _function(self, function: FunctionType) -> None:
        code = function.__code__
        variables = _bytecode.variables(code)
        is_fixed = str(function.__globals__.get("__name__")).partition(".")[0] in {
            *_LIBRARIES,
            "tensorwood",
        }
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            # A cell may be empty.
            with contextlib.suppress(ValueError):
                if name in variables and name != "__class__":
                    self._place(cell, "cell_contents", cell.cell_contents)
        if not is_fixed:
            self.attributes |= _bytecode.attributes(code)
            self.tests_identity |= _bytecode.may_compare_tensors(function)
            self._waiting += [function.__defaults__, function.__kwdefaults__]
            for name in variables & function.__globals__.keys():
                if function.__globals__[name] is not BUILTINS.get(name, self):
                    self._place(function.__globals__, name, function.__globals__[name])
            for name in variables & BUILTINS.keys():
                self.builtins[id(function.__globals__), name] = function.__globals__

    def _instance(self, thing: Any) -> None:
        self._waiting.append(type(thing))
        own = getattr(thing, "__dict__", {})
        if hasattr(thing, "__dict__"):
            self._instances.append(thing)
        for key, value in own.items():
            if not isinstance(thing, Module) or key not in ("_parameter_names", "_buffer_names"):
                self._place(own, key, value)
        for key in getattr(type(thing), "__slots__", ()):
            if hasattr(thing, key):
                self._place(thing, key, getattr(thing, key))
        if isinstance(thing, Module):
            self.modules.append(thing)
            self._state.assume_method(thing, "forward")
            if thing._hooks is not None:
                hooks = call_hooks(thing)
                self._waiting += hooks
                self._state.watch.test(lambda: call_hooks(thing) == hooks)
