"""What a function's bytecode names. It is read directly, as `dis` takes ten times as long."""

import functools
import itertools
import opcode
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .._native import Tensor

Step = tuple[str, str | None]
"""An instruction's name, and that of the outer variable or the attribute that it loads."""

_ATTRIBUTE_SHIFT = int(sys.version_info >= (3, 12))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@functools.lru_cache(maxsize=4096)
def _steps(code: CodeType) -> list[Step]:
    own = [*code.co_varnames, *(it for it in code.co_cellvars if it not in code.co_varnames)]
    steps: list[Step] = []
    high, cells = 0, [*own, *code.co_freevars]
    for number, low in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        name, operand, high = opcode.opname[number], high << 8 | low, 0
        if name == "EXTENDED_ARG":
            high = operand
        elif name == "LOAD_GLOBAL":
            steps.append((name, code.co_names[operand >> 1]))
        elif name == "LOAD_ATTR":
            steps.append((name, code.co_names[operand >> _ATTRIBUTE_SHIFT]))
        elif name == "LOAD_METHOD":
            steps.append(("LOAD_ATTR", code.co_names[operand]))
        elif name != "CACHE":
            steps.append((name, cells[operand] if name == "LOAD_DEREF" else None))
    return steps


@functools.lru_cache(maxsize=4096)
def attributes(code: CodeType) -> frozenset[str]:
    """The attributes that it names, among other names."""
    return frozenset(name for each in _codes(code) for name in each.co_names)


@functools.lru_cache(maxsize=4096)
def variables(code: CodeType) -> frozenset[str]:
    """The outer variables that it may depend on. A list that it only appends to is not one."""
    return frozenset(
        name
        for each in _codes(code)
        for (kind, name), after in itertools.pairwise(_steps(each))
        if name and kind != "LOAD_ATTR" and after != ("LOAD_ATTR", "append")
    )


def may_compare_tensors(function: FunctionType) -> bool:
    """Whether it has an `is` whose right side may be a tensor."""
    names = vars(sys.modules["builtins"]) | function.__globals__
    return not attributes(function.__code__).isdisjoint({"is_", "is_not"}) or any(
        kind == "IS_OP" and _may_be_tensor(steps[:at], names)
        for steps in map(_steps, _codes(function.__code__))
        for at, (kind, _) in enumerate(steps)
    )


def _may_be_tensor(steps: list[Step], names: dict[str, Any]) -> bool:
    """Of what `steps` end with, only constants, globals and their members are known."""
    path = []
    while (step := steps.pop())[0] == "LOAD_ATTR":
        path.append(step[1])
    # After a jump, it is only one side of a conditional expression, an `and` or an `or`.
    is_one_side = bool(steps) and ("JUMP" in steps[-1][0] or steps[-1][0] == "POP_TOP")
    if step[0] not in ("LOAD_CONST", "LOAD_GLOBAL") or is_one_side:
        return True
    value = names.get(step[1] or "")
    for name in reversed(path):
        if not isinstance(value, ModuleType | type):
            return True
        value = getattr(value, name or "", None)
    return isinstance(value, Tensor)
