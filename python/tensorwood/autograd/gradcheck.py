"""Comparing gradients with finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import TensorError, warn
from .._native import Tensor, tensor
from ._passes import as_tuple, grad
from .grad_mode import enable_grad


class GradcheckError(TensorError):
    """Backward disagrees with finite differences."""


def _is_tracked(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _differences(outputs: Callable[[], list[Tensor]], x: Tensor, eps: float) -> list[np.ndarray]:
    """For each output, its central differences, in the shape `(output.numel(), x.numel())`."""

    def values_with(index: tuple[int, ...], value: float) -> list[np.ndarray]:
        x.detach()[index] = value
        return [np.array(out.detach().double().numpy()).ravel() for out in outputs()]

    slopes = [np.zeros((out.numel(), x.numel())) for out in outputs()]
    for column, index in enumerate(np.ndindex(*x.shape)):
        original = x[index].item()
        try:
            above, below = values_with(index, original + eps), values_with(index, original - eps)
        finally:
            x.detach()[index] = original
        for slope, high, low in zip(slopes, above, below, strict=True):
            slope[:, column] = (high - low) / (2 * eps)
    return slopes


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether backward agrees with central differences, for each input that requires grad.

    The defaults suit float64. The inputs are nudged in place, and then restored.
    """
    inputs = as_tuple(inputs)
    tracked = {at: x for at, x in enumerate(inputs) if _is_tracked(x)}
    if not tracked:
        raise TensorError("gradcheck needs an input that requires grad")
    if any(x.element_size() < 8 for x in tracked.values()):
        warn("gradcheck will likely fail, as an input is not of double precision; use `double()`")

    def outputs() -> list[Tensor]:
        results = as_tuple(func(*inputs))
        return [out for out in results if isinstance(out, Tensor) and out.is_floating_point()]

    numerical = {at: _differences(outputs, x, eps) for at, x in tracked.items()}
    for number, output in enumerate(outputs()):
        flat = output.reshape(-1)
        rows = [
            grad(flat[at], tracked.values(), retain_graph=True, materialize_grads=True)
            for at in range(len(flat) if flat.requires_grad else 0)
        ]
        for column, at in enumerate(tracked):
            expected = numerical[at][number]
            found = np.zeros_like(expected)
            for row, grads in zip(found, rows, strict=False):
                row[:] = grads[column].double().numpy().ravel()
            if not np.allclose(found, expected, rtol=rtol, atol=atol):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"Jacobian mismatch for output {number} with respect to input {at},\n"
                    f"numerical:\n{expected}\nanalytical:\n{found}"
                )
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    """`gradcheck`, with its `options`, of the gradients that `grad_outputs` give.

    By default, those are drawn at random, with a fixed seed.
    """
    inputs = as_tuple(inputs)
    if grad_outputs is None:
        rng = np.random.default_rng(0)
        grad_outputs = [
            tensor(rng.uniform(-1, 1, out.shape), dtype=out.dtype, requires_grad=True)
            for out in filter(_is_tracked, as_tuple(func(*inputs)))
        ]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        arguments, seeds = values[: len(inputs)], values[len(inputs) :]
        roots = filter(_is_tracked, as_tuple(func(*arguments)))
        return grad(
            roots, filter(_is_tracked, arguments), seeds, create_graph=True, allow_unused=True
        )

    return gradcheck(gradients, inputs + as_tuple(grad_outputs), **options)
