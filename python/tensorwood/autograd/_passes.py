"""Starting a backward pass."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from .. import _native
from .._errors import TensorError
from .._native import Tensor

Tensors: TypeAlias = Tensor | Iterable[Tensor]
Seeds: TypeAlias = Tensor | Iterable[Tensor | None] | None


def as_tuple(values: Any) -> tuple[Any, ...]:
    """A tuple or a list as a tuple, and anything else as the only item of one."""
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `grad` of every leaf, or of `inputs`.

    `grad_tensors` weigh their elements, and may be left out for tensors of one element. Saved
    tensors are freed unless `retain_graph` is set, which it is by default with `create_graph`.
    """
    _native.run_backward(tensors, grad_tensors, retain_graph, create_graph, inputs)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` for each of `inputs`, whose `grad` is left alone.

    An input that they do not depend on is an error. It gets None with `allow_unused`, and zeros
    with `materialize_grads`. With `create_graph`, the gradients can be differentiated in turn.
    """
    if materialize_grads and allow_unused is False:
        raise TensorError("`materialize_grads` allows unused inputs; leave `allow_unused` out")
    inputs = (inputs,) if isinstance(inputs, Tensor) else tuple(inputs)
    if not inputs:
        raise TensorError("`inputs` cannot be empty; give the tensors to differentiate for")
    grads = _native.run_grad(outputs, grad_outputs, retain_graph, create_graph, inputs)
    for at, found in enumerate(grads):
        if found is None and materialize_grads:
            grads[at] = inputs[at].new_zeros(inputs[at].shape, requires_grad=create_graph)
        elif found is None and not allow_unused:
            raise TensorError(
                f"The differentiated Tensor at index {at} appears to not have been used in the "
                "graph; pass `allow_unused=True` if that is expected"
            )
    return tuple(grads)
