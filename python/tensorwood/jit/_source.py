"""Finding and parsing the source of a function."""

import ast
import functools
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from .. import _native
from .._errors import ScriptError


class Definition:
    """A function's syntax tree, with its annotations as text."""

    def __init__(self, code: CodeType) -> None:
        lines = linecache.getlines(code.co_filename)
        tree, top = _lambda(code, lines) if code.co_name == "<lambda>" else _def(code, lines)
        _spell_annotations(tree)
        self.annotations: dict[str, Any] = {
            **{param.arg: param.annotation for param in _params(tree)},
            "return": tree.returns,
        }
        first = code.co_firstlineno
        own = lines[first - 1 : first + (tree.end_lineno or top) - top]
        self.syntax = _native.jit.Syntax(tree, top, code.co_filename, first, own)


def definition(function: FunctionType) -> Definition:
    code = function.__code__
    linecache.lazycache(code.co_filename, function.__globals__)
    return _definition(code, code.co_filename)


@functools.lru_cache(maxsize=4096)
def _definition(code: CodeType, _file: str) -> Definition:
    """The file is part of the key, since code objects from different files may be equal."""
    return Definition(code)


def _missing(code: CodeType) -> ScriptError:
    return ScriptError(
        f"the source of `{code.co_qualname}` cannot be found in {code.co_filename}; define it in a "
        "file, mark it `jit.ignore`, or use `jit.trace`"
    )


def _def(code: CodeType, lines: list[str]) -> tuple[ast.FunctionDef, int]:
    """The tree, and the number that it gives to the function's first line."""
    block = "".join(inspect.getblock(lines[code.co_firstlineno - 1 :])) if lines else ""
    # Unlike removing the indentation, this keeps columns and strings as they are.
    start = "if 1:\n" if block[:1].isspace() else ""
    for has_type_comments in (True, False):
        try:
            tree = ast.parse(start + block, type_comments=has_type_comments)
        except SyntaxError:
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                return node, 1 + bool(start)
    raise _missing(code)


def _lambda(code: CodeType, lines: list[str]) -> tuple[ast.FunctionDef, int]:
    starts = [(a, c) for a, _, c, end in code.co_positions() if a and c is not None and end]

    def holds_code(body: ast.expr) -> bool:
        first, last = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(first <= start <= last for start in starts)

    found = [
        node
        for node in ast.walk(ast.parse("".join(lines)))
        if isinstance(node, ast.Lambda)
        and node.lineno == code.co_firstlineno
        and holds_code(node.body)
    ]
    if not found or (len(found) > 1 and not starts):
        raise _missing(code)
    node = found[-1]
    body = ast.copy_location(ast.Return(node.body), node.body)
    fields: dict[str, Any] = {"name": "lambda", "args": node.args, "body": [body], "returns": None}
    return ast.copy_location(ast.FunctionDef(**fields, type_comment=None), node), node.lineno


def _params(tree: ast.FunctionDef) -> list[ast.arg]:
    args = tree.args
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [param for param in every if param is not None]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """`node`, and the statements within it that a script may run."""
    yield node
    for child in (*getattr(node, "body", ()), *getattr(node, "orelse", ())):
        yield from _statements(child)


def _spell_annotations(tree: ast.FunctionDef) -> None:
    """Replaces each annotation, or type comment, with its text."""
    params = _params(tree)
    if tree.type_comment:
        signature = ast.parse(tree.type_comment, mode="func_type")
        tree.returns = signature.returns
        if "..." not in map(ast.unparse, signature.argtypes):
            # From the end, since `self` has none.
            for param, annotation in zip(params[::-1], signature.argtypes[::-1], strict=False):
                param.annotation = annotation
    for node in [*params, *_statements(tree)]:
        for field in ("annotation", "returns"):
            if isinstance(written := getattr(node, field, None), ast.expr):
                setattr(node, field, ast.unparse(written))
        if isinstance(node, ast.arg) and node.type_comment:
            node.annotation = node.type_comment  # type: ignore[assignment]
