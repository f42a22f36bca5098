"""Functions and modules as the graphs of their runs."""

import contextlib
import inspect
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorwood as tw

from .._errors import ScriptError
from .._native import Tensor
from ..nn import Module
from ._callees import describe
from ._captures import Captures, reads_mode
from ._entry import ScriptFunction
from ._intercept import intercepting
from ._module import ScriptModule
from ._state import Variant
from ._symbols import plain, replace
from ._tracer import Tracer, alias
from .types import Type

Call = tuple[tuple[Any, ...], dict[str, Any]]

_MAX_TRACES = 16


@dataclass
class _Trace:
    variant: Variant
    changed_inputs: list[int]
    """Which of the tensors among the arguments it changes."""
    changed_state: list[Callable[[], Tensor]]
    must_undo: bool
    """Whether a guard can fail after it has changed something."""

    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.must_undo:
            return self.variant.run(args, kwargs)
        if not self.variant.is_current():
            return NotImplemented
        undo = _checkpoint(self.changes(args, kwargs))
        result = self.variant.run(args, kwargs)
        if result is NotImplemented:
            undo()
        return result

    def changes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """The tensors and the generators that a run may change."""
        inputs = _tensors((args, kwargs))
        state = [slot.get() for slot in self.variant.slots]
        return [
            *(inputs[at] for at in self.changed_inputs if at < len(inputs)),
            *(get() for get in self.changed_state),
            *(each for each in state if isinstance(each, tw.Generator)),
        ]


def _checkpoint(things: list[Any]) -> Callable[[], None]:
    """A function that puts tensors and generators, the default one too, back as they are now."""
    tensors = [(it, it._version, it.clone()) for it in things if isinstance(it, Tensor)]
    others = [it for it in things if not isinstance(it, Tensor)]
    generators = [(it, it.get_state()) for it in (tw.default_generator, *others)]

    def undo() -> None:
        for generator, state in generators:
            generator.set_state(state)
        for tensor, version, old in tensors:
            if tensor._version != version:
                with tw.set_grad_enabled(tw.is_grad_enabled() and not tensor.is_leaf):
                    tensor.copy_(old)

    return undo


def _detached(call: Call) -> Any:
    return replace(call, lambda it: it.detach() if isinstance(it, Tensor) else it)


def _tensors(value: Any) -> list[Tensor]:
    leaves: list[Any] = []
    replace(
        value,
        lambda leaf: leaves.extend(_tensors(tuple(leaf)) if isinstance(leaf, tuple) else [leaf]),
    )
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _chance() -> Any:
    """The states of Python's and NumPy's own generators."""
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and [
        bytes(memoryview(part)) if hasattr(part, "shape") else part for part in numpy.get_state()
    ]


class Traced(ScriptFunction):
    """It keeps a graph for each kind of call that it has met, and traces again for any other."""

    _function: Callable[..., Any]
    _is_like_python = True
    _example: Call
    _traces: list[_Trace]

    def _expecting(self, example: Call) -> "Traced":
        self._traces, self._example = [], _detached(example)
        return self

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # The others have been tried, as they need no Python.
        for trace in self._traces:
            if trace.must_undo and (result := trace.run(args, kwargs)) is not NotImplemented:
                return result
        return self._record(args, kwargs)

    def _current(self) -> Variant:
        for trace in self._traces:
            if trace.variant.is_current():
                return trace.variant
        # Nobody has asked for this run, so it leaves no mark.
        buffers = () if self._root is None else self._root.buffers()
        undo = _checkpoint([*buffers, *(self._traces[0].changes((), {}) if self._traces else ())])
        try:
            self._record(
                *replace(self._example, lambda it: it.clone() if isinstance(it, Tensor) else it)
            )
        finally:
            undo()
        if not self._traces[0].variant.is_current():
            raise ScriptError(
                f"`{self.name}` changes a Python value that it reads, so no graph stands for it; "
                "keep that value in a tensor and change it in place, or use `jit.script`"
            )
        return self._traces[0].variant

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with contextlib.closing(Tracer(self._state())) as tracer:
            return self._record_with(tracer, args, kwargs)

    def _record_with(self, tracer: Tracer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        captures, chance = Captures(tracer.state, self._function), _chance()
        for module in captures.modules:
            if reads_mode(type(module)) or (
                module is self._root and "training" in captures.attributes
            ):
                mode = tracer.state.slot(vars(module), "training").state
                tracer.pin(tracer.record("bool", mode), module.training, "`training`")
        names = self._parameter_names(len(args))
        inputs = [_enter(tracer, name, arg, False) for name, arg in zip(names, args, strict=True)]
        named = {name: _enter(tracer, name, arg, True) for name, arg in kwargs.items()}
        if captures.tests_identity:
            inputs, named = _with_identities(tracer, (inputs, named), _tensors((args, kwargs)))
        if "get_default_dtype" in captures.attributes:
            tracer.assume_default_dtype()
        homes, before = tracer.state.homes(), replace((inputs, named), lambda leaf: leaf)
        with intercepting(captures.builtins), tracer.running():
            result = self._function(*inputs, **named)
        tracer.check_lent()
        if replace((inputs, named), id) != replace(before, id):
            tracer.refuse(
                "a trace cannot change a list or a dict that it is given; change a copy and return "
                "that, or use `jit.script`"
            )
        if _chance() != chance:
            tracer.refuse("a trace cannot repeat Python's or NumPy's random numbers; use `rand`")
        given, changed = _tensors((inputs, named)), tracer.changed()
        state = [each for each in changed if not any(each is it for it in given)]
        if not all(id(each) in homes for each in state):
            tracer.refuse(
                "this changes a tensor that the trace did not see being made; use `clone`"
            )
        if tracer.fault is not None:
            raise ScriptError(tracer.fault)
        tracer.state.expect_homes(homes)
        variant = tracer.state.variant(self.name, tracer.finish(result), tracer.classes, True)
        trace = _Trace(
            variant,
            [at for at, each in enumerate(given) if any(each is it for it in changed)],
            [tracer.state.slot_of(each).get for each in state],
            tracer.guards_after_effects,
        )
        self._example = _detached((args, kwargs))
        self._traces = [trace, *self._traces[: _MAX_TRACES - 1]]
        self._variants[:] = [each.variant for each in self._traces if not each.must_undo]
        return plain(result)

    def _parameter_names(self, count: int) -> list[str]:
        try:
            params = list(inspect.signature(self._function).parameters.values())
        except ValueError:
            params = []
        names = [param.name for param in params if param.kind <= param.POSITIONAL_OR_KEYWORD]
        return [*names, *(f"arg{at}" for at in range(len(names), count))][:count]


def _enter(tracer: Tracer, name: str, value: Any, is_keyword: bool) -> Any:
    """What the function is given for an argument. Its tensors are told apart from all others."""
    ty = Type._of(value)
    if ty is None:
        raise ScriptError(
            f"the argument `{name}` is {describe(value)}, but a trace takes tensors, numbers and "
            "strings, in tuples or in lists and dicts of one type"
        )
    own = replace(value, lambda it: type(it)(*map(_own, it)) if isinstance(it, tuple) else _own(it))
    own = tracer.bind(own, tracer.node(tracer.recorder.parameter((name, ty, None, is_keyword))))
    for tensor in _tensors(own):
        tracer.note_input(tensor)
    return own


def _with_identities(tracer: Tracer, entered: Any, originals: list[Tensor]) -> Any:
    """`entered`, in which `is` tells tensors apart as it did before, with guards on that."""
    tracer.keeps_identity = True
    same: dict[int, Tensor] = {}
    known = [(captured, captured) for captured in tracer.state.tensors()]
    for given, own in zip(originals, _tensors(entered), strict=True):
        for other, its_own in known:
            if tracer.pin_identity(own, its_own, given is other):
                same[id(own)] = its_own
                break
        else:
            known.append((given, own))
    return replace(entered, lambda it: same.get(id(it), it))


def _own(value: Any) -> Any:
    return alias(value) if isinstance(value, Tensor) else value


def _call(inputs: Any, named: dict[str, Any] | None = None) -> Call:
    if inputs is None and named is None:
        raise ScriptError("trace needs `example_inputs`: a tensor, or a tuple of arguments")
    is_several = type(inputs) in (tuple, list) or inputs is None
    return tuple(inputs or ()) if is_several else (inputs,), named or {}


def trace(
    func: Any,
    example_inputs: Any = None,
    *,
    check_trace: bool = True,
    strict: bool = True,
    example_kwarg_inputs: dict[str, Any] | None = None,
) -> Any:
    """Runs a function or a module once, and returns one that repeats its tensor operations.

    Wherever Python took a value from a tensor or a size, the graph has a guard. A call that fails
    one is traced anew; once saved and loaded, it raises `GuardError`. Guards do the work of
    `check_trace` and `strict`, so those change nothing.
    """
    if isinstance(func, ScriptFunction | ScriptModule):
        return func
    example, owner = _call(example_inputs, example_kwarg_inputs), getattr(func, "__self__", None)
    if isinstance(owner, Module) and func.__name__ == "forward":
        func = owner
    if isinstance(func, Module):
        return _traced_module(func, {"forward": example})
    if not callable(func):
        raise ScriptError(f"trace takes a function or a module, not {describe(func)}")
    traced = Traced(func, root=owner if isinstance(owner, Module) else None)._expecting(example)
    traced._record(*example)
    return traced


def trace_module(mod: Module, inputs: dict[str, Any]) -> ScriptModule:
    """As `trace`, for each method that `inputs` has example inputs for."""
    return _traced_module(mod, {name: _call(each) for name, each in inputs.items()})


def _traced_module(module: Module, examples: dict[str, Call]) -> ScriptModule:
    kept = {name: _detached(example) for name, example in examples.items()}
    traced = ScriptModule(module, (_methods, (kept,)))
    for name, example in examples.items():
        traced._methods[name]._record(*example)  # type: ignore[attr-defined]
    return traced


def _methods(module: Module, examples: dict[str, Call]) -> dict[str, ScriptFunction]:
    if type(module).__call__ is not Module.__call__:
        raise ScriptError(
            f"{type(module).__name__} overrides `__call__`; trace a function that calls it"
        )
    names: dict[Any, str] = {}
    return {
        name: Traced(getattr(module, name), name, module, names)._expecting(example)
        for name, example in examples.items()
    }
