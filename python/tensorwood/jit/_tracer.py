"""Recording one run of a function."""

import contextlib
import linecache
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import tensorwood as tw

from .. import _errors, _native
from .._errors import ScriptError
from .._native import Tensor
from ._callees import Operation, describe
from ._scope import Scope
from ._state import _LIVE, State
from ._symbols import Symbol, plain, replace
from .types import Type

_jit = _native.jit

_CHANGES_OBJECT = ("clear", "erase", "insert", "pop", "popitem", "remove")


@dataclass(eq=False)
class Node:
    """A value of the graph. It gets another `traced` when its block ends, or None if it is lost."""

    traced: Any


class _Outer(int):
    """The grad mode from before a trace changed it. Going back to it means the caller's mode."""


class Tracer(Scope):
    """While it is the thread's tracer, each use of a tensor comes to one of its methods.

    Each steps aside, does the work, has the checker add the same step, and pairs their results.
    """

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.recorder = _jit.Recorder(self)
        self.fault: str | None = None
        self._changes_objects = self._uses_generator = False
        self._lent: list[tuple[Tensor, int, Tensor]] = []
        self.guards_after_effects = self.keeps_identity = False
        self._versions: dict[int, tuple[Tensor, int]] = {}
        self._nodes: dict[int, tuple[Any, Node]] = {}
        self._facts: dict[Any, Any] = {}
        self._fresh: list[Node] = []
        self._mode: bool | None = None
        self._first_inner = 0
        self._place = ""
        self._rng = tw.get_rng_state().tolist()
        self._locate()

    def close(self) -> None:
        """Frees the run's tensors, and the recorder, through which the collector cannot see."""
        vars(self).clear()

    def is_recording(self) -> bool:
        return _jit.recording() is self

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        outer = _jit.swap_tracer(self)
        try:
            yield
        finally:
            _jit.swap_tracer(outer)
            self._check_uses()

    def aside(self) -> "_Aside":
        """A context in which uses of tensors are not recorded."""
        return _Aside(self)

    def refuse(self, why: str) -> None:
        """Makes the trace fail once the function has returned, so that it cannot catch that."""
        self.fault = self.fault or why + self._place

    def refuse_address(self) -> None:
        self._locate()
        self.refuse(
            "a trace cannot depend on a tensor's `id`, `hash`, place in memory or history; "
            "compare tensors with `is`"
        )

    def _locate(self) -> None:
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_code.co_filename.startswith(_errors._PACKAGE):
            frame = frame.f_back
        file, line = frame.f_code.co_filename, frame.f_lineno
        text = linecache.getline(file, line).rstrip()
        self._place = f'\n  File "{file}", line {line}\n    {text.strip()}'
        self.recorder.locate(file, line, text)

    def _check_uses(self) -> None:
        if any(used in self._nodes or used in self._versions for used in _jit.unrecorded_uses()):
            self.refuse(
                "a trace cannot record what was done to a tensor after this line, such as "
                "`backward`, a hook, `requires_grad_` or `unsqueeze_`; do that outside the function"
            )

    def check_lent(self) -> None:
        """Refuses the trace if NumPy has written to a tensor whose values it was given."""
        for tensor, version, then in self._lent:
            if tensor._version == version and tw.TensorKey(tensor) != tw.TensorKey(then):
                self.refuse("a trace cannot record a write through NumPy; write to the tensor")

    # Python's values as the graph's

    def state_of(self, value: Any) -> Any:
        if (known := self._nodes.get(_key(value))) is not None:
            return self._traced(known[1])
        self.note_outside(value)
        return super().state_of(value)

    def note_outside(self, value: Any) -> None:
        """Remembers a tensor that the caller can see, to tell whether the function changes it."""
        if isinstance(value, Tensor) and _key(value) not in self._nodes:
            self.note_input(value)

    def note_input(self, tensor: Tensor) -> None:
        self._versions.setdefault(_key(tensor), (tensor, tensor._version))

    def changed(self) -> list[Tensor]:
        return [tensor for tensor, version in self._versions.values() if tensor._version != version]

    def _traced(self, node: Node) -> Any:
        if node.traced is None:
            raise ScriptError("a value from within a custom Function is used outside it; return it")
        return node.traced

    def term(self, value: Any) -> Any:
        def change(item: Any) -> Any:
            if type(item) is Symbol:
                return self._traced(item.node) if item.tracer is self else item.value
            if type(item).__name__ == "ndarray":
                return tw.tensor(item)
            return self._traced(item) if isinstance(item, Node) else item

        return replace(value, change)

    def record(self, callee: Any, /, *args: Any, **kwargs: Any) -> Node:
        """Adds a call, or the step that a string names."""
        with self.aside():
            return self.node(self.recorder.record(callee, self.term(args), self.term(kwargs)))

    def node(self, traced: Any) -> Node:
        self._fresh.append(node := Node(traced))
        return node

    def fact(self, tensor: Tensor, name: str, *args: Any) -> Node:
        """The answer to a question about a tensor, which is asked only once."""
        key = _key(tensor), name, *map(id, args)
        if key not in self._facts:
            self._facts[key] = self.record(name, tensor, *args), args
        return self._facts[key][0]  # type: ignore[no-any-return]

    def pin(self, node: Node, value: Any, what: str) -> Any:
        """Guards that `node` is `value`."""
        if node not in self._facts:
            self._facts[node] = True
            test = node if value is True else self.record("eq", node, value)
            self.guard(test, f"{what} is {value}")
            if isinstance(value, float) and value == 0:
                sign = self.record(math.copysign, 1.0, node)
                self.pin(sign, math.copysign(1.0, value), "the sign of a zero")
        return value

    def pin_identity(self, a: Tensor | Node, b: Tensor, is_same: bool) -> bool:
        return bool(self.pin(self.record("is", a, b), is_same, "that two tensors are one"))

    def pin_values(self, tensor: Tensor) -> None:
        with self.aside():
            self.pin(self.fact(tensor, ".dtype"), tensor.dtype, "a dtype")
            now = tensor.detach().clone()
            self._lent.append((tensor, tensor._version, now))
            shown = now.item() if now.numel() == 1 else "what it was"
            self.guard(self.record(Operation("equal"), tensor, now), f"a tensor is {shown}")
            if now.is_floating_point() and (now == 0).any():
                signs = self.record(Operation("signbit"), tensor)
                is_same = self.record(Operation("equal"), signs, now.signbit())
                self.guard(is_same, "a tensor's zeros have the signs that they had")

    def assume_default_dtype(self) -> None:
        if "default dtype" not in self._facts:
            dtype = self._facts["default dtype"] = tw.get_default_dtype()
            self.state.watch.test(lambda: tw.get_default_dtype() == dtype)

    def pin_grad_mode(self) -> None:
        with self.aside():
            self.pin(self.record("is_grad_enabled"), tw.is_grad_enabled(), "grad mode")

    def guard(self, test: Node, assumption: str) -> None:
        with self.aside():
            self.recorder.guard(self._traced(test), assumption)
            if not self.guards_after_effects:
                has_effects = self.changed() or tw.get_rng_state().tolist() != self._rng
                self.guards_after_effects = bool(has_effects) or self._uses_generator
            if self._changes_objects:
                self.refuse(
                    "a trace cannot take a value after it has changed a map or a table, as that "
                    "cannot be undone; take it earlier, or use `jit.script`"
                )

    def bind(self, value: Any, node: Node) -> Any:
        """Pairs a result with its node, and guards what of it is no tensor."""
        if isinstance(value, _LIVE):
            if isinstance(value, Tensor) and (
                _key(value) in self._nodes or _key(value) in self._versions
            ):
                # It is an operand this time, but need not be for other dtypes, strides or modes.
                value = alias(value)
            if isinstance(value, Tensor):
                node.traced = self.recorder.narrow(node.traced, Type.parse("Tensor"))
            self._nodes[_key(value)] = value, node
            return value
        if isinstance(value, tuple | list | dict):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            if isinstance(value, dict):
                self.pin(self.record("list", node), keys, "the list of keys")
            else:
                self.pin(self.record("len", node), len(value), "a number of results")
            items = [self.bind(value[key], self.record("getitem", node, key)) for key in keys]
            if isinstance(value, dict):
                return dict(zip(keys, items, strict=True))
            return getattr(value, "_make", type(value))(items)
        if Type._of(value) is None:
            raise ScriptError(f"a trace cannot follow {describe(value)}; use tensors and tuples")
        return self.pin(node, value, "a value")

    # The steps

    def step(
        self, callee: Any, work: Callable[..., Any], args: Any, kwargs: Any, changes: bool = False
    ) -> Any:
        """Runs `work` and records `callee`. One that `changes` its first argument returns that."""
        with self.aside():
            replace((args, kwargs), self.note_outside)
            result = work(*plain(args), **plain(kwargs))
            node = self.record(callee, *args, **kwargs)
            if changes or result is None:
                return result
            if self.keeps_identity and isinstance(result, Tensor):
                operands = [it for it in (*args, *kwargs.values()) if isinstance(it, Tensor)]
                for operand in () if self.recorder.is_new(node.traced) else operands:
                    if self.pin_identity(node, operand, _key(result) == _key(operand)):
                        return operand
            return self.bind(result, node)

    def operation(self, name: str, objects: tuple[Any, ...], names: tuple[str, ...] | None) -> Any:
        count = len(objects) - len(names or ())
        args, kwargs = objects[:count], dict(zip(names or (), objects[count:], strict=True))
        changes = (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace") is True
        owner, _, method = name.rpartition(".")
        if method == "__new__":
            self.refuse(f"a trace cannot make a {owner}; make it outside, or use `jit.script`")
        self._changes_objects |= method in _CHANGES_OBJECT and isinstance(args[0], _native.Object)
        self._uses_generator |= any(isinstance(arg, tw.Generator) for arg in objects)
        return self.step(
            Operation(name), lambda *a, **k: _jit.run_operation(name, a, k), args, kwargs, changes
        )

    def construct(self, name: str, data: Any, dtype: Any) -> Any:
        """`tensor(data)`, `as_tensor(data)`, or `Tensor(*data)`, which is "legacy"."""
        with self.aside():
            if dtype is None:
                self.assume_default_dtype()
            if name == "legacy":
                dtype = dtype or tw.get_default_dtype()
                if all(isinstance(size, int) for size in data) or isinstance(data[0], tw.Size):
                    return self.step(tw.zeros, tw.zeros, data or (0,), {"dtype": dtype})
                name, data = "as_tensor", data[0]
            make = getattr(tw, name)
            leaves: list[Any] = []
            replace(data, leaves.append)
            if isinstance(data, Tensor) or (
                any(type(leaf) is Symbol for leaf in leaves)
                and not any(isinstance(leaf, Tensor) for leaf in leaves)
            ):
                return self.step(make, make, (data,), {"dtype": dtype})
            for leaf in leaves:
                if isinstance(leaf, Tensor):
                    self.pin_values(leaf)
                elif type(leaf) is Symbol:
                    self.pin(leaf.node, leaf.value, "a size")
            # Each run gets its own, since it may change it.
            return self.step(tw.clone, tw.clone, (tw.tensor(plain(data), dtype=dtype),), {})

    def program(self, entry: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        """A call of another graph, which keeps its control flow."""
        if entry._is_like_python:
            return entry._function(*args, **(kwargs or {}))
        with self.aside():
            variant = entry._current()
            for slot in variant.slots:
                self.note_outside(slot.get())
            return self.step(_Finished(variant), entry, args, kwargs or {})

    def swap_grad_mode(self, mode: bool) -> Any:
        with self.aside():
            was, outer = _native.swap_grad_mode(bool(mode)), self._mode
            self.end_mode()
            if not isinstance(mode, _Outer):
                self._mode, self._first_inner = mode, len(self._fresh)
                self.recorder.open()
            return _Outer(was) if outer is None else was

    def end_mode(self) -> None:
        if self._mode is not None:
            inner = [node for node in self._fresh[self._first_inner :] if node.traced is not None]
            outputs = self.recorder.close_mode(self._mode, [node.traced for node in inner])
            for node, traced in zip(inner, outputs, strict=True):
                node.traced = traced
            self._mode = None

    def custom(self, cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records a call of a custom Function, and its `forward` for files."""
        outer = self._mode, self._first_inner, dict(self._facts), len(self._fresh)
        results = []

        def forward(*inner: Any, **named: Any) -> Any:
            self._mode = None
            self.swap_grad_mode(False)
            with self.running():
                output = cls.forward(*inner, **named)
            self.end_mode()
            results.append(
                self.term(
                    replace(
                        output,
                        lambda item: self.state_of(item) if isinstance(item, Tensor) else item,
                    )
                )
            )
            return plain(output)

        with self.aside():
            self.recorder.open()
            result = cls._apply(forward, args, kwargs)
            self._mode, self._first_inner, self._facts, first = outer
            traced = self.recorder.close_custom(
                cls.__name__, cls.apply, self.term(args), self.term(kwargs), results[0]
            )
            for lost in self._fresh[first:]:
                lost.traced = None
            return self.bind(result, self.node(traced))

    def finish(self, result: Any) -> Any:
        """The graph that returns `result`."""

        def part(item: Any) -> Any:
            if isinstance(item, tuple):
                return self.record(type(item), *replace(tuple(item), part))
            if Type._of(plain(item)) is None:
                raise ScriptError(
                    f"a trace cannot return {describe(item)}; return tensors, or tuples of them"
                )
            return item

        self.end_mode()
        return self.recorder.finish(self.term(replace(result, part)))


class _Aside:
    __slots__ = ("outer", "tracer")

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer

    def __enter__(self) -> None:
        if (tracer := self.tracer).is_recording():
            tracer._check_uses()
            tracer._locate()
        self.outer = _jit.swap_tracer(None)

    def __exit__(self, cls: object, error: BaseException | None, traceback: object) -> None:
        _jit.swap_tracer(self.outer)
        # If the function catches this, what it does next depends on what no guard tests.
        if isinstance(error, Exception):
            self.tracer.refuse(
                "a trace cannot go on after an operation has failed; test with `if` instead"
            )


class _Finished(_jit.Entry):
    """A variant's graph, as something to call."""

    def __init__(self, variant: Any) -> None:
        self._variant = variant

    def _as_callee(self, scope: Scope) -> tuple[Any, ...]:
        return scope.adopt(self._variant)


def _key(value: Any) -> int:
    return _jit.tensor_id(value) if isinstance(value, Tensor) else id(value)


def alias(tensor: Tensor) -> Tensor:
    """Another tensor on the same memory, through which gradients flow."""
    return tensor.permute(tuple(range(tensor.ndim)))
