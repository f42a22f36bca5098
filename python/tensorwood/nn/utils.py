"""Clipping gradients, and parameters as one vector."""

from collections.abc import Iterable

import tensorwood as tw
from tensorwood import Tensor, _native


def _as_list(tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`; returns the old norm."""
    return _native.clip_grad_norm(
        _as_list(parameters), max_norm, float(norm_type), error_if_nonfinite
    )


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamps every element of the gradients to ±`clip_value`."""
    _native.clip_grad_value(_as_list(parameters), clip_value)


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the elements, end to end."""
    return tw.cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copies the result of `parameters_to_vector` back."""
    targets = list(parameters)
    pieces = vec.detach().split([target.numel() for target in targets])
    for target, piece in zip(targets, pieces, strict=True):
        target.detach().copy_(piece.view_as(target))
