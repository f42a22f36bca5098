"""Saving memory by computing part of the forward pass again during backward."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import count
from typing import Any

from .. import _native
from .._errors import TensorError
from .._native import Tensor
from ..autograd import Function, backward, enable_grad
from ..autograd._passes import as_tuple
from ..autograd.graph import saved_tensors_hooks
from ..random import get_rng_state, set_rng_state


class CheckpointError(TensorError):
    """The second run of a checkpointed function differs from the first."""


class _Rerun:
    """Runs a function again with the random numbers that it drew the first time."""

    def __init__(self, function: Callable[..., Any], preserve_rng_state: bool) -> None:
        self.function = function
        self.rng_state = get_rng_state() if preserve_rng_state else None

    @contextmanager
    def _replaying(self) -> Iterator[None]:
        if self.rng_state is None:
            yield
            return
        current = get_rng_state()
        set_rng_state(self.rng_state)
        try:
            yield
        finally:
            set_rng_state(current)

    def __call__(self, *args: Any) -> Any:
        with self._replaying(), enable_grad():
            return self.function(*args)


class _Placeholder:
    """What a node keeps instead of a tensor. That comes back into it, until the node is done."""

    tensor: Tensor | None = None

    def __init__(self, saved: Tensor) -> None:
        self.facts = self.describe(saved)

    @staticmethod
    def describe(tensor: Tensor) -> str:
        return f"{tensor.dtype} {tuple(tensor.shape)} at version {tensor._version}"


class _Region:
    """Records as usual, but forgets what is saved, and makes it all again when some is needed."""

    def __init__(self, rerun: _Rerun, args: tuple[Any, ...]) -> None:
        self.rerun, self.args = rerun, args
        self.versions = self._versions()
        self.placeholders: list[weakref.ref[_Placeholder]] = []

    def _versions(self) -> list[int]:
        return [arg._version for arg in self.args if isinstance(arg, Tensor)]

    def pack(self, saved: Tensor) -> _Placeholder:
        placeholder = _Placeholder(saved)
        self.placeholders.append(weakref.ref(placeholder))
        return placeholder

    def unpack(self, placeholder: _Placeholder) -> Tensor:
        if placeholder.tensor is None:
            self._recompute()
        tensor = placeholder.tensor
        if tensor is None or (found := placeholder.describe(tensor)) != placeholder.facts:
            raise CheckpointError(
                f"a checkpointed function saved a {placeholder.facts}, but now gives "
                f"{'nothing' if tensor is None else found}; it must do the same each time, and "
                "what it uses must not be modified by an inplace operation before backward"
            )
        return tensor

    def _recompute(self) -> None:
        if self._versions() != self.versions:
            raise CheckpointError(
                "an input of `checkpoint` has been modified by an inplace operation, so the "
                "function cannot run again; pass a `clone()` of it"
            )
        positions = count()

        def restore(saved: Tensor) -> Tensor:
            at = next(positions)
            if at < len(self.placeholders) and (placeholder := self.placeholders[at]()):
                placeholder.tensor = saved
            return saved

        with saved_tensors_hooks(restore, lambda saved: saved):
            self.rerun(*self.args)


class Checkpoint(Function):
    """Records nothing, and runs a backward pass of its own over the second run."""

    @staticmethod
    def forward(ctx: Any, rerun: _Rerun, *args: Any) -> Any:
        ctx.rerun = rerun
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*(arg if isinstance(arg, Tensor) else None for arg in args))
        return rerun.function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if _native.is_partial_pass() or _native.is_grad_enabled():
            raise TensorError(
                "with use_reentrant=True, checkpoint is incompatible with `grad`, and with the "
                "`inputs` and `create_graph` of `backward`; pass use_reentrant=False"
            )
        args = [
            other if saved is None else saved.detach().requires_grad_(saved.requires_grad)
            for saved, other in zip(ctx.saved_tensors, ctx.others, strict=True)
        ]
        results = as_tuple(ctx.rerun(*args))
        live = [
            at for at, out in enumerate(results) if isinstance(out, Tensor) and out.requires_grad
        ]
        backward([results[at] for at in live], [grads[at] for at in live])
        return None, *(arg.grad if isinstance(arg, Tensor) else None for arg in args)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = False,
    **kwargs: Any,
) -> Any:
    """Calls `function(*args, **kwargs)` without keeping what it saves, and again in backward.

    The reentrant form nests a backward pass, and supports only a plain `backward()`. It is used if
    it is asked for and an argument requires grad: otherwise it would lose the gradients of the
    function's own parameters.
    """
    if context_fn or debug or early_stop or determinism_check != "default":
        raise TensorError(
            "checkpoint always runs the whole function again, and checks it; leave out "
            "`context_fn`, `determinism_check`, `debug` and `early_stop`"
        )
    rerun = _Rerun(partial(function, **kwargs), preserve_rng_state)
    if use_reentrant and any(isinstance(arg, Tensor) and arg.requires_grad for arg in args):
        if kwargs:
            raise TensorError("with use_reentrant=True, pass the function's arguments by position")
        return Checkpoint.apply(rerun, *args)
    region = _Region(rerun, args)
    with saved_tensors_hooks(region.pack, region.unpack):
        return function(*args, **kwargs)


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
) -> Any:
    """Applies `functions` in turn, in so many `segments`, and checkpoints all but the last."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise TensorError(f"{len(steps)} functions cannot make {segments} segments")
    size = len(steps) // segments

    def run(start: int, stop: int, value: Any) -> Any:
        return reduce(lambda value, step: step(value), steps[start:stop], value)

    for start in range(0, size * (segments - 1), size):
        input = checkpoint(
            partial(run, start, start + size),
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return run(size * (segments - 1), len(steps), input)
