"""A loss of the user's own, as an objective."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .. import _native
from .._errors import Error, ScriptError
from .dmatrix import Floats

__all__ = ["Loss"]


class Loss:
    """An objective that is given by the loss of each row. It is saved with the model.

    `function` is run once, here. It is differentiated into one formula if it treats each row alone,
    and otherwise by autograd.

    Args:
        function: From tensors `margin` and `label`, and from a tensor for each further parameter
            that has no default, to each row's loss. Those further numbers are the last columns of
            the labels.
        output: From `margin` to predictions. Without it, the model predicts its margins.
        margins: The columns of `margin`, each of which gets trees of its own. One is a vector.
        labels: The columns of `label`, likewise.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        output: Callable[..., Any] | None = None,
        *,
        margins: int = 1,
        labels: int = 1,
    ) -> None:
        if not callable(function) or not (output is None or callable(output)):
            raise TypeError("`Loss` takes functions of tensors, as in `Loss(f, output=sigmoid)`")
        inputs = max(margins, 0), max(labels, 0), _columns(function)
        examples = _native.Loss.examples(*inputs)
        loss = _native.Loss.of(_program(function, examples), *inputs)
        if output is not None:
            loss = loss.with_output(_program(output, examples[:1]))
        self._loss = loss
        self._name: str = getattr(function, "__name__", type(function).__name__)

    @classmethod
    def from_text(cls, text: str) -> Self:
        """The loss whose `str` this is. No code is run."""
        loss = cls.__new__(cls)
        loss.__setstate__((text, "saved"))
        return loss

    @property
    def margins(self) -> int:
        """The margins of a row."""
        return self._loss.inputs[0]

    @property
    def labels(self) -> int:
        """The labels of a row."""
        return self._loss.inputs[1]

    @property
    def columns(self) -> list[str]:
        """The names of a row's further numbers."""
        return self._loss.inputs[2]

    @property
    def is_formula(self) -> bool:
        """Whether it is one formula of a row, which trains without autograd."""
        return self._loss.is_formula

    def values(self, margin: Any, label: Any, *columns: Any) -> Floats:
        """The loss of each row, or the one of them all."""
        return self._loss.values(margin, np.column_stack([label, *columns]))[0]

    def derivatives(self, margin: Any, label: Any, *columns: Any) -> tuple[Floats, Floats]:
        """The first and second derivatives for each margin, as they are before any safeguard."""
        first, second = self._loss.derivatives(margin, np.column_stack([label, *columns]))
        return first, second

    def __str__(self) -> str:
        """What the parameter `objective` takes, in any language."""
        return self._loss.text

    def __repr__(self) -> str:
        return f"Loss({self._name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Loss) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __getstate__(self) -> tuple[str, str]:
        return str(self), self._name

    def __setstate__(self, state: tuple[str, str]) -> None:
        self._loss, self._name = _native.Loss(state[0]), state[1]


def _columns(function: Callable[..., Any]) -> list[str]:
    """The parameters after the first two that need an argument."""
    target: Any = getattr(function, "forward", function)
    # A script or a trace has the function that it was made from, unless it came from a file.
    target = getattr(target, "_function", None) or target
    if hasattr(target, "graph"):
        return [value.debugName() for value in target.graph.inputs()][2:]
    try:
        parameters = list(inspect.signature(target).parameters.values())
    except ValueError:
        return []
    positional = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(positional) < 2 and not any(p.kind == p.VAR_POSITIONAL for p in parameters):
        raise Error("a loss takes `margin` and `label`, as in `lambda margin, label: ...`")
    return [p.name for p in positional[2:] if p.default is p.empty]


def _program(function: Callable[..., Any], examples: list[_native.Tensor]) -> bytes:
    """The file of a program that computes `function`, for any rows."""
    # These take longer to import than the rest of this package does.
    from .. import jit
    from ..autograd import enable_grad
    from ..jit._files import program_of

    with enable_grad():
        traced = jit.trace(function, tuple(example.clone() for example in examples))
    program = traced
    if _looks_at_values(traced.graph):
        # A script keeps both sides of an `if`.
        try:
            program = jit.script(function)
        except ScriptError as error:
            raise Error(
                f"a loss that looks at its tensors' values must be a script, but {error}"
            ) from error
    saved: bytes = program_of(program).to_bytes()
    return saved


def _looks_at_values(graph: Any) -> bool:
    """Whether a trace has assumed something of a tensor's values."""
    conditions = graph.findAllNodes("py::bool")
    of_tensors = any(str(next(iter(node.inputs())).type()) == "Tensor" for node in conditions)
    return of_tensors or bool(graph.findAllNodes("aten::equal"))
