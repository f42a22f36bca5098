"""Writes the type stubs of the operations, from their registry: `python write_stubs.py`."""

import re
from collections import defaultdict
from pathlib import Path

import tensorwood
from tensorwood import _native

PACKAGE = Path(tensorwood.__file__).parent

FILES = {
    "": "_ops.pyi",
    "Tensor": "_methods.pyi",
    "linalg": "linalg.pyi",
    "nn.functional": "nn/functional.pyi",
    "special": "special.pyi",
    "strings": "strings.pyi",
}

NOTICE = "# Written by tests/tensors/write_stubs.py.\n"

# Every type has a private name, since operations are called `float` and `bool` too.
IMPORTS = """\
# mypy: disable-error-code="overload-overlap, overload-cannot-match"

from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence as _Sequence
from typing import Any as _Any, Self as _Self, overload as _overload

from tensorwood import return_types as _return_types
from tensorwood._native import Generator as _Generator, Tensor as _Tensor, device as _device
from tensorwood._native import dtype as _dtype, layout as _layout, memory_format as _memory_format

"""


def private(annotation):
    return re.sub(r"\b(?!None|str|tuple)(?=\w)", "_", annotation)


def declare(parameter, has_default=True):
    default = " = ..." if has_default and parameter["default"] else ""
    return f"{parameter['name']}: {private(parameter['annotation'])}{default}"


def forms(parameters):
    """The parameter lists that one overload needs: two, if a list may be spread."""
    positional = [p for p in parameters if not p["is_keyword"]]
    keywords = [declare(p) for p in parameters if p["is_keyword"]]
    required = max((at for at, p in enumerate(positional) if not p["default"]), default=-1)
    plain = [declare(p, at > required) for at, p in enumerate(positional)]
    yield plain + ["*"] * bool(keywords) + keywords
    for at, p in enumerate(positional):
        if p["is_spread"]:
            item = "_Tensor" if "Tensor" in p["annotation"] else "_int"
            yield [*plain[:at], f"*{p['name']}: {item}", *plain[at + 1 :], *keywords]


def definitions(name, overloads, is_method):
    lines = []
    for parameters, result, named in overloads:
        result = f"_return_types.{named}" if named else private(result)
        if is_method and name.endswith("_"):
            result = "_Self"
        for form in forms(parameters):
            lines.append(f"def {name}({', '.join(['self'] * is_method + form)}) -> {result}: ...")
    return lines if len(lines) == 1 else [part for line in lines for part in ("@_overload", line)]


def stubs():
    lines = defaultdict(list)
    for full_name, overloads in _native.describe_functions():
        namespace, _, name = full_name.rpartition(".")
        is_of_class = namespace[:1].isupper() and namespace != "Tensor"
        # Only programs call the operations under `jit`.
        if not name.startswith("__") and not is_of_class and namespace != "jit":
            lines[namespace] += definitions(name, overloads, namespace == "Tensor")
    assert set(lines) <= set(FILES), "a namespace of operations has no module"
    lines["Tensor"] = ["class Methods:", *(f"    {line}" for line in lines["Tensor"])]
    texts = {
        PACKAGE / file: NOTICE + IMPORTS + "".join(f"{line}\n" for line in lines[namespace])
        for namespace, file in FILES.items()
    }
    classes = (
        f"\nclass {name}(NamedTuple):\n" + "".join(f"    {field}: Tensor\n" for field in fields)
        for name, fields in dict(_native.result_fields()).items()
    )
    header = f"{NOTICE}\nfrom typing import NamedTuple\n\nfrom ._native import Tensor\n"
    return texts | {PACKAGE / "return_types.pyi": header + "".join(classes)}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text)
