"""Standing in for another library."""

import functools
import operator
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ._errors import Error

_PACKAGES = {"torch": "tensorwood", "xgboost": "tensorwood.boost"}

_TORCH_VERSION = "2.16.0"


def install_as(name: str) -> None:
    """Makes `import torch` give tensorwood, or `import xgboost` give `tensorwood.boost`.

    It holds for their modules too, in this process. Call it before anything imports the real one.
    Objects that are pickled afterwards still name tensorwood's classes, so other processes can open
    them without this call.
    """
    if name not in _PACKAGES:
        raise Error(f"tensorwood can stand in for {list(_PACKAGES)}, not for {name!r}")
    package = import_module(_PACKAGES[name])
    alias = _torch() if name == "torch" else package
    if sys.modules.get(name) not in (None, alias):
        raise Error(f"`{name}` is already imported; call `install_as` before anything imports it")
    # All are imported now, since libraries look for "xgboost.sklearn" in `sys.modules` directly.
    for module in _modules_below(package):
        sys.modules[name + module.__name__.removeprefix(package.__name__)] = module
    sys.modules[name] = alias


def _modules_below(package: ModuleType) -> Iterator[ModuleType]:
    for info in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if info.name not in ("tensorwood.__main__", "tensorwood.boost"):
            module = import_module(info.name)
            yield module
            if info.ispkg:
                yield from _modules_below(module)


@functools.cache
def _torch() -> ModuleType:
    """The package's contents, in a module of its own, since the two differ in their versions."""
    package, alias = import_module("tensorwood"), ModuleType("torch")
    vars(alias).update({name: getattr(package, name) for name in dir(package)})
    vars(alias).update(
        __name__="torch",
        __package__="torch",
        __path__=[],
        __spec__=ModuleSpec("torch", None, is_package=True),
        __version__=_Version(_TORCH_VERSION),
    )
    return alias


def _by_release(test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def release(version: object) -> tuple[int, ...]:
        text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
        numbers = re.match(r"[\d.]*", text)
        return (*map(int, re.findall(r"\d+", numbers[0] if numbers else "")), 0, 0, 0)[:3]

    return lambda a, b: test(release(a), release(b))


class _Version(str):
    """That of the PyTorch whose API this is. Like PyTorch's, it is greater than "2.9"."""

    __lt__ = _by_release(operator.lt)
    __le__ = _by_release(operator.le)
    __gt__ = _by_release(operator.gt)
    __ge__ = _by_release(operator.ge)
