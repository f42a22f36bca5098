"""Operations with a backward of their own."""

import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .. import _native
from .._errors import TensorError, TensorTypeError
from .._native import Tensor
from ._passes import as_tuple
from .grad_mode import no_grad


class FunctionCtx:
    """What one call of a `Function` passes from `forward` to `backward`. It takes any attribute."""

    needs_input_grad: tuple[bool, ...]
    """For each argument of `forward`, whether it is a tensor that requires grad."""

    _function: type["Function"]
    _takes_tensor: list[bool]
    _gives_tensor: list[bool]
    _to_save: Sequence[Tensor | None] = ()
    _originals: Sequence[weakref.ref[Tensor] | None] = ()
    _dirty: Sequence[Tensor] = ()
    _constant: Sequence[Tensor] = ()
    _materializes = True
    _recorded: _native.Recorded | None = None

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors until backward, which fails if they have been changed in place."""
        for tensor in tensors:
            if not isinstance(tensor, Tensor | None):
                raise TensorTypeError(
                    f"save_for_backward can only save tensors, not {type(tensor).__name__}; keep "
                    "that as an attribute of the context"
                )
        self._to_save = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        if self._recorded is None:
            return tuple(self._to_save)
        saved = self._recorded.saved(len(self._originals))
        return tuple(map(_original_if_unchanged, self._originals, saved))

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` changes in place. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the outputs that have no gradient."""
        self._constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an unused output's gradient comes as zeros, as by default, or as None."""
        self._materializes = value

    def _record(self, args: tuple[Any, ...], results: tuple[Any, ...]) -> list[Any]:
        name = self._function.__name__
        self._takes_tensor = [isinstance(arg, Tensor) for arg in args]
        self._gives_tensor = [isinstance(result, Tensor) for result in results]
        for dirty in self._dirty:
            if not all(any(dirty is each for each in values) for values in (args, results)):
                raise TensorError(f"what {name} marks dirty must be both an input and an output")
        outputs, self._recorded = _native.attach_function(
            f"{name}Backward",
            self,
            [arg if isinstance(arg, Tensor) else None for arg in args],
            [result for result in results if isinstance(result, Tensor)],
            self._to_save,
            self._dirty,
            self._constant,
            self._materializes,
        )
        # From here on the node owns these tensors, and frees them after backward.
        self._originals = [None if kept is None else weakref.ref(kept) for kept in self._to_save]
        self._to_save = self._dirty = self._constant = ()
        tracked = iter(outputs)
        return [next(tracked) if isinstance(result, Tensor) else result for result in results]

    def _backward(self, grads: list[Tensor | None]) -> tuple[Tensor | None, ...]:
        incoming = iter(grads)
        spread = [next(incoming) if is_tensor else None for is_tensor in self._gives_tensor]
        given = as_tuple(self._function.backward(self, *spread))
        name, count = self._function.__name__, len(self._takes_tensor)
        if len(given) < count or any(surplus is not None for surplus in given[count:]):
            raise TensorError(
                f"function {name}Backward returned an incorrect number of gradients (expected "
                f"{count}, got {len(given)}); return one for each argument of `forward`"
            )
        for at, (is_tensor, grad) in enumerate(zip(self._takes_tensor, given, strict=False)):
            if grad is not None and not is_tensor:
                raise TensorError(
                    f"function {name}Backward returned a gradient at position {at}, but that "
                    "argument of `forward` was not a tensor; return None for it"
                )
            if not isinstance(grad, Tensor | None):
                raise TensorTypeError(
                    f"function {name}Backward must give tensors or None, not {type(grad).__name__}"
                )
        return given[:count]


def _original_if_unchanged(kept: weakref.ref[Tensor] | None, saved: Tensor | None) -> Tensor | None:
    """The user's own object, with its class and attributes, if it still is what was saved."""
    original = None if kept is None else kept()
    if original is None or saved is None:
        return saved
    is_same = (original.data_ptr(), original.shape) == (saved.data_ptr(), saved.shape)
    return original if is_same and original.grad_fn == saved.grad_fn else saved


class Function:
    """Subclass it with static `forward` and `backward`, and call `apply`.

    `forward(ctx, *args)` runs unrecorded. Or it takes no context, and
    `setup_context(ctx, inputs, output)` fills that in. `backward(ctx, *grads)` returns a gradient
    or None for each argument. It runs under no lock, so it may be in many threads at once, and may
    start backward passes of its own, even through itself.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the outputs."""
        raise NotImplementedError("a custom Function needs a static `forward`")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Fills in the context for a `forward` that takes none."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Turns the outputs' gradients into the inputs'."""
        raise NotImplementedError(
            "to be differentiated, a custom Function needs a static `backward`"
        )

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and records it."""
        if (tracer := _native.jit.recording()) is not None:
            return tracer.custom(cls, args, kwargs)
        return cls._apply(cls.forward, args, kwargs)

    @classmethod
    def _apply(cls, forward: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
        takes_context = cls.setup_context is Function.setup_context
        if kwargs or not takes_context:
            bound = inspect.signature(cls.forward).bind(*[None] * takes_context, *args, **kwargs)
            if not takes_context:
                bound.apply_defaults()
            args, kwargs = bound.args[takes_context:], bound.kwargs
            if any(isinstance(value, Tensor) and value.requires_grad for value in kwargs.values()):
                raise TensorTypeError(f"pass the tensors that {cls.__name__} tracks by position")
        ctx = FunctionCtx()
        ctx._function = cls
        ctx.needs_input_grad = tuple(isinstance(arg, Tensor) and arg.requires_grad for arg in args)
        was_recording = _native.swap_grad_mode(False)
        try:
            if takes_context:
                output = forward(ctx, *args, **kwargs)
            else:
                output = forward(*args, **kwargs)
                cls.setup_context(ctx, args, output)
        finally:
            _native.swap_grad_mode(was_recording)
        if isinstance(output, tuple):
            return tuple(ctx._record(args, output))
        return ctx._record(args, (output,))[0]


class _Undifferentiable(Function):
    @staticmethod
    def forward(ctx: Any, *results: Any) -> Any:
        return tuple(each.clone() if isinstance(each, Tensor) else each for each in results)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise TensorError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that is not written in tensor operations. Differentiating it fails."""

    @functools.wraps(backward)
    def unrecorded(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            results = as_tuple(backward(ctx, *grads))
        if not _native.is_grad_enabled():
            return results
        leaves = [x.detach().requires_grad_() if isinstance(x, Tensor) else x for x in results]
        # The results depend on these, so that a second derivative for any of them meets the error.
        return _Undifferentiable.apply(*leaves, *grads, *ctx.saved_tensors)[: len(results)]

    return unrecorded
