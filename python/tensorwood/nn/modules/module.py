"""The base of every layer and network."""

import textwrap
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import tensorwood as tw
from tensorwood import Tensor, _native
from tensorwood.utils.hooks import Hooks, RemovableHandle

from ..parameter import Buffer, Parameter
from ._hooks import ForwardHook, call_with_hooks
from ._loading import IncompatibleKeys, load_own, load_tree
from ._members import Members

_REGISTERS = ("_parameter_names", "_buffer_names", "_child_names")


class Module:
    """A function with state. Subclasses assign parameters and children, and define `forward`."""

    training: bool
    # The names of members in order, each with whether `state_dict` has it. The members themselves
    # are plain attributes, so `forward` reaches them at full speed.
    _parameter_names: dict[str, bool]
    _buffer_names: dict[str, bool]
    _child_names: dict[str, bool]
    _hooks: Hooks | None

    def __init__(self) -> None:
        vars(self).update({register: {} for register in _REGISTERS}, training=True, _hooks=None)

    if TYPE_CHECKING:
        forward: Callable[..., Any]
    else:

        def forward(self, *args, **kwargs):
            """The computation. Call the module itself, so that its hooks run."""
            raise NotImplementedError(f"{type(self).__name__} needs a `forward` method")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._hooks is None:
            return self.forward(*args, **kwargs)
        return call_with_hooks(self, self._hooks, args, kwargs)

    # Members

    @property
    def _parameters(self) -> Members:
        return Members(vars(self), self._parameter_names)

    @property
    def _buffers(self) -> Members:
        return Members(vars(self), self._buffer_names)

    @property
    def _modules(self) -> Members:
        return Members(vars(self), self._child_names)

    def __getattr__(self, name: str) -> Any:
        """Only a subclass's own `__getattr__` gets here for a name that exists."""
        if name in vars(self):
            return vars(self)[name]
        if name == "_hooks" or name in _REGISTERS:
            raise AttributeError(f"{type(self).__name__} must call `super().__init__()` first")
        # Fails again in Python's words, or in those of the property that failed.
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        own = vars(self)
        if isinstance(value, Parameter) or name in own.get("_parameter_names", ()):
            self._register(self._parameter_names, name, value, Parameter)
        elif isinstance(value, Module) or name in own.get("_child_names", ()):
            self._register(self._child_names, name, value, Module)
        elif isinstance(value, Buffer):
            self._register(self._buffer_names, name, value, Tensor, value.persistent)
        elif name in own.get("_buffer_names", ()):
            self._register(self._buffer_names, name, value, Tensor, self._buffer_names[name])
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for register in _REGISTERS:
            vars(self).get(register, {}).pop(name, None)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A shallow copy has attributes of its own, so it needs its own lists of them.
        vars(self).update(state, **{name: dict(state[name]) for name in _REGISTERS})

    def _register(
        self, names: dict[str, bool], name: str, value: Any, kind: type, is_saved: bool = True
    ) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"`{name}` must be a {kind.__name__} or None, not {type(value).__name__}"
            )
        for register in _REGISTERS:
            if vars(self)[register] is not names:
                vars(self)[register].pop(name, None)
        names[name], vars(self)[name] = is_saved, value

    def _vacant(self, names: dict[str, bool], name: str) -> str:
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{name!r} cannot name a member: it must be non-empty and have no dot")
        if name not in names and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute `{name}`")
        return name

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Adds a parameter, or keeps a place for one."""
        names = self._parameter_names
        self._register(names, self._vacant(names, name), param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds a tensor that is not trained. `state_dict` has it if it is `persistent`."""
        names = self._buffer_names
        self._register(names, self._vacant(names, name), tensor, Tensor, persistent)

    def add_module(self, name: str, module: "Module | None") -> None:
        """Adds a child."""
        self._register(self._child_names, self._vacant(self._child_names, name), module, Module)

    register_module = add_module

    def _find(self, target: str, kind: type) -> Any:
        found: Any = self
        for name in target.split(".") if target else ():
            found = getattr(found, name)
        if not isinstance(found, kind):
            raise AttributeError(f"`{target}` is a {type(found).__name__}, not a {kind.__name__}")
        return found

    def get_submodule(self, target: str) -> Any:
        """The module at a dotted path."""
        return self._find(target, Module)

    def get_parameter(self, target: str) -> Any:
        """The parameter at a dotted path."""
        return self._find(target, Parameter)

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted path."""
        return self._find(target, Tensor)

    def set_submodule(self, target: str, module: "Module", strict: bool = False) -> None:
        """Puts `module` at a dotted path, where there must be one already if `strict`."""
        path, _, name = target.rpartition(".")
        if strict:
            self.get_submodule(target)
        self.get_submodule(path).add_module(name, module)

    # Walking the tree

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """Each child once, with its name."""
        seen = {id(None)}
        for name in self._child_names:
            if id(child := vars(self)[name]) not in seen:
                seen.add(id(child))
                yield name, child

    def named_modules(
        self, memo: set["Module"] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        waiting = [(prefix, self)]
        while waiting:
            path, module = waiting.pop()
            if module is None or module in memo:
                continue
            if remove_duplicate:
                memo.add(module)
            yield path, module
            start, own = path and path + ".", vars(module)
            waiting += [(start + name, own[name]) for name in reversed(module._child_names)]

    def _named_tensors(
        self, register: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = {id(None)}
        modules = self.named_modules(None, prefix, remove_duplicate)
        for path, module in modules if recurse else [(prefix, self)]:
            own = vars(module)
            for name in own[register]:
                if id(tensor := own[name]) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield f"{path}.{name}" if path else name, tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths. A tied one comes once."""
        return self._named_tensors("_parameter_names", prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted paths."""
        return self._named_tensors("_buffer_names", prefix, recurse, remove_duplicate)

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes and types

    def train(self, mode: bool = True) -> Self:
        """Turns dropout and the use of batch statistics on or off."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: `mode` must be True or False, not {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freezes or thaws every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops every parameter's gradient, or fills it with zeros."""
        _native.zero_grad(list(self.parameters()), set_to_none)

    def _apply(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Converts every tensor. Parameters keep their identity, so optimisers stay valid."""
        for child in self.children():
            child._apply(fn)
        with tw.no_grad():
            for parameter in self.parameters(recurse=False):
                if (converted := fn(parameter)) is not parameter:
                    grad, parameter.grad = parameter.grad, None
                    parameter.data = converted
                    parameter.grad = None if grad is None else fn(grad)
        for name, buffer in self.named_buffers(recurse=False, remove_duplicate=False):
            self._buffers[name] = fn(buffer)
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Casts the floating-point parameters and buffers, given what `Tensor.to` takes."""
        dtype = tw.empty(0, dtype=tw.bool).to(*args, **kwargs).dtype
        if dtype == tw.bool:
            return self
        if not dtype.is_floating_point:
            raise TypeError(f"a module can only be cast to a floating-point type, not {dtype}")
        return self._apply(
            lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor
        )

    def cpu(self) -> Self:
        return self

    def cuda(self, device: Any = None) -> Self:
        return self.to("cuda")

    # Saving and loading

    def _saved_tensors(self) -> dict[str, Tensor]:
        names, own = self._parameter_names | self._buffer_names, vars(self)
        return {name: own[name] for name in names if names[name] and own[name] is not None}

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted path. They share the module's memory."""
        state: dict[str, Any] = OrderedDict() if destination is None else destination
        self._run_hooks("state_dict_pre", prefix, keep_vars)
        self._save_to_state_dict(state, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=state, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        self._run_hooks("state_dict", state, prefix, {})
        return state

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._saved_tensors().items():
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + "_extra_state"] = self.get_extra_state()

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copies values in, or with `assign` takes the tensors themselves.

        If `strict`, the keys must be exactly those of `state_dict()`.
        """
        return load_tree(self, state_dict, strict, assign)

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        reports = missing_keys, unexpected_keys, error_msgs
        self._run_hooks("load_pre", state_dict, prefix, local_metadata, strict, *reports)
        assign = bool(local_metadata.get("assign_to_params_buffers"))
        load_own(self, state_dict, prefix, assign, *reports)

    # Hooks

    def _add_hook(self, event: str, hook: Any, prepend: bool = False) -> RemovableHandle:
        self._hooks = self._hooks or Hooks()
        return self._hooks.add(event, hook, prepend)

    def _run_hooks(self, event: str, *args: Any) -> None:
        for hook in self._hooks[event] if self._hooks else ():
            hook(self, *args)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs])` before `forward`. It may return new arguments."""
        return self._add_hook("forward_pre", ForwardHook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Calls `hook(module, args[, kwargs], output)` after `forward`. It may return an output."""
        return self._add_hook("forward", ForwardHook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, grad_output)`, which may return a new `grad_output`."""
        return self._add_hook("backward_pre", hook, prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Calls `hook(module, grad_input, grad_output)`, which may return a new `grad_input`."""
        return self._add_hook("backward", hook, prepend)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, prefix, keep_vars)` before the module's state is gathered."""
        return self._add_hook("state_dict_pre", hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, state_dict, prefix, local_metadata)`, which may edit the state."""
        return self._add_hook("state_dict", hook)

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook` with the module and the arguments of `_load_from_state_dict`."""
        return self._add_hook("load_pre", hook)

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Calls `hook(module, incompatible_keys)`, which may edit those lists."""
        return self._add_hook("load", hook)

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _child_lines(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._child_lines()
        if len(settings) <= 1 and not children:
            return f"{self._get_name()}({''.join(settings)})"
        body = "\n".join(settings + children)
        return f"{self._get_name()}(\n{textwrap.indent(body, '  ')}\n)"

    # These come last, as they hide built-in names from the rest of the class body.

    def half(self) -> Self:
        return self.to(tw.float16)

    def bfloat16(self) -> Self:
        return self.to(tw.bfloat16)

    def float(self) -> Self:
        return self.to(tw.float32)

    def double(self) -> Self:
        return self.to(tw.float64)

    def type(self, dst_type: Any) -> Self:
        """Casts every parameter and buffer, integers included."""
        return self._apply(lambda tensor: tensor.type(dst_type))
