"""Derivatives of whole functions.

Each takes a tensor or a tuple of them, and gives results in the same form. With `create_graph`, the
results can be differentiated. With `strict`, an output that ignores an input is an error rather
than zeros.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .._errors import TensorError
from .._native import Tensor
from .._ops import stack, zeros_like
from ._passes import as_tuple, grad
from .grad_mode import enable_grad

Func = Callable[..., Any]


def _variables(inputs: Any, create_graph: bool) -> tuple[Tensor, ...]:
    return tuple(
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in as_tuple(inputs)
    )


def _like(form: Any, values: Sequence[Any], keeps_graph: bool = True) -> Any:
    values = tuple(values if keeps_graph else (value.detach() for value in values))
    return values if isinstance(form, tuple | list) else values[0]


def _pull_back(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    seeds: Sequence[Tensor | None],
    create_graph: bool,
    strict: bool,
) -> list[Tensor]:
    if len(seeds) != len(outputs):
        raise TensorError(f"`v` needs {len(outputs)} tensors, not {len(seeds)}")
    live = [at for at, output in enumerate(outputs) if output.requires_grad]
    roots, weights = [outputs[at] for at in live], [seeds[at] for at in live]
    grads = grad(roots, inputs, weights, True, create_graph, allow_unused=True)
    if strict and any(found is None for found in grads):
        raise TensorError("an output does not depend on an input; without `strict`, that is zeros")
    return [
        zeros_like(x) if found is None else found for x, found in zip(inputs, grads, strict=True)
    ]


def _gradient_of(func: Func, strict: bool) -> Func:
    def gradient(*inputs: Tensor) -> tuple[Tensor, ...]:
        value = func(*inputs)
        if not isinstance(value, Tensor) or value.numel() != 1:
            raise TensorError("the function must return a Tensor with a single element")
        return tuple(_pull_back([value], inputs, [None], True, strict))

    return gradient


@enable_grad()
def vjp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The function's value, and the product of `v` with its Jacobian."""
    variables = _variables(inputs, create_graph)
    value = func(*variables)
    grads = _pull_back(as_tuple(value), variables, as_tuple(v), create_graph, strict)
    return _like(value, as_tuple(value), create_graph), _like(inputs, grads)


@enable_grad()
def jvp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The function's value, and the product of its Jacobian with `v`."""
    variables = _variables(inputs, create_graph)
    value = func(*variables)
    # A vector-Jacobian product is linear in its vector, so its own gradient is the one wanted.
    probes = [zeros_like(output, requires_grad=True) for output in as_tuple(value)]
    grads = _pull_back(as_tuple(value), variables, probes, True, strict)
    products = _pull_back(grads, probes, as_tuple(v), create_graph, strict)
    return _like(value, as_tuple(value), create_graph), _like(value, products)


@enable_grad()
def jacobian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
) -> Any:
    """For each output and input, the derivatives in a tensor of their two shapes joined.

    It takes one backward pass for each element of the outputs, whatever `vectorize` says.
    """
    variables = _variables(inputs, create_graph)
    value = func(*variables)
    blocks = []
    for output in as_tuple(value):
        flat = output.reshape(-1)
        rows = [
            _pull_back([flat[at]], variables, [None], create_graph, strict)
            for at in range(len(flat))
        ]
        columns = [
            stack([row[at] for row in rows]) if rows else x.new_zeros(0)
            for at, x in enumerate(variables)
        ]
        shaped = [
            part.reshape(output.shape + x.shape) for part, x in zip(columns, variables, strict=True)
        ]
        blocks.append(_like(inputs, shaped))
    return _like(value, blocks)


def hessian(
    func: Func,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
) -> Any:
    """The `jacobian` of the gradient of a function that gives one number."""
    return _like(
        inputs, jacobian(_gradient_of(func, strict), inputs, create_graph, strict, vectorize)
    )


@enable_grad()
def vhp(
    func: Func, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> Any:
    """The value of a function that gives one number, and the product of `v` with its Hessian."""
    variables = _variables(inputs, create_graph)
    value = func(*variables)
    grads = _gradient_of(lambda *_: value, strict)(*variables)
    products = _pull_back(grads, variables, as_tuple(v), create_graph, strict)
    return _like(value, [value], create_graph), _like(inputs, products)


# A Hessian is symmetric.
hvp = vhp
