"""The callbacks that a module carries, and a call that runs them."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorwood as tw
from tensorwood import Tensor
from tensorwood.autograd import Function
from tensorwood.utils.hooks import Hooks


class ForwardHook(NamedTuple):
    run: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


def call_with_hooks(module: Any, hooks: Hooks, args: tuple[Any, ...], kwargs: Any) -> Any:
    """Runs `module.forward` between its hooks."""
    waiting, output = hooks["forward"], None

    def run_next() -> Any:
        hook = waiting.pop(0)
        return hook.run(module, args, *[kwargs] * hook.with_kwargs, output)

    try:
        for hook in hooks["forward_pre"]:
            if hook.with_kwargs:
                args, kwargs = hook.run(module, args, kwargs) or (args, kwargs)
            elif (changed := hook.run(module, args)) is not None:
                args = _as_tuple(changed)
        watch = _GradientWatch(module, hooks)
        args = watch.inputs(args)
        output = module.forward(*args, **kwargs)
        while waiting:
            if (changed := run_next()) is not None:
                output = changed
    except Exception:
        waiting = [hook for hook in waiting if hook.always_call]
        while waiting:
            # The first error is the one to report.
            with contextlib.suppress(Exception):
                run_next()
        raise
    return watch.outputs(output)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class _GradientWatch:
    """Shows one call's gradients to the module's backward hooks."""

    def __init__(self, module: Any, hooks: Hooks) -> None:
        self.module, self.before, self.after = module, hooks["backward_pre"], hooks["backward"]
        self.is_on = bool(self.before or self.after) and tw.is_grad_enabled()

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self.is_on:
            return args
        tapped = _tap(args, self._on_input_gradients)
        self.untracked_inputs = (None,) * len(args) if tapped is args else None
        return tapped

    def outputs(self, output: Any) -> Any:
        if not self.is_on:
            return output
        tapped = _tap(_as_tuple(output), self._on_output_gradients)
        if not isinstance(output, tuple):
            return tapped[0]
        return getattr(output, "_make", tuple)(tapped)

    def _on_output_gradients(self, grads: Any) -> Any:
        for hook in self.before:
            grads = hook(self.module, grads) or grads
        self.output_grads = grads
        if self.untracked_inputs is not None:
            self._on_input_gradients(self.untracked_inputs)
        return grads

    def _on_input_gradients(self, grads: Any) -> Any:
        for hook in self.after:
            grads = hook(self.module, grads, self.output_grads) or grads
        return grads


def _tap(values: tuple[Any, ...], on_gradients: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Aliases of `values`, whose gradients pass together through `on_gradients`."""
    places = [i for i, v in enumerate(values) if isinstance(v, Tensor) and v.requires_grad]
    if not places:
        return values
    count = len(values)

    def backward(grads: tuple[Tensor, ...]) -> list[Tensor]:
        by_place = dict(zip(places, grads, strict=True))
        changed = on_gradients(tuple(by_place.get(i) for i in range(count)))
        return [changed[i] for i in places]

    aliases = dict(zip(places, _Tap.apply(backward, *(values[i] for i in places)), strict=True))
    return tuple(aliases.get(i, value) for i, value in enumerate(values))


class _Tap(Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        ctx.on_gradients, *tensors = args
        return tuple(tensor.view_as(tensor) for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *ctx.on_gradients(grads)
