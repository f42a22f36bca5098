"""Standing in for another library."""

import pkgutil
import sys
from importlib import import_module

from ._errors import Error

_PACKAGES = {"xgboost": "tensorwood.boost"}


def install_as(name: str) -> None:
    """Makes `import xgboost`, and imports of its modules, give `tensorwood.boost` in this process.

    Call it before anything imports the real one. Models that are pickled afterwards still name
    tensorwood's classes, so other processes can open them without this call.
    """
    if name not in _PACKAGES:
        raise Error(f"tensorwood can stand in for {list(_PACKAGES)}, not for {name!r}")
    package = import_module(_PACKAGES[name])
    if sys.modules.get(name) not in (None, package):
        raise Error(f"`{name}` is already imported; call `install_as` before anything imports it")
    # All are imported now, since libraries look for "xgboost.sklearn" in `sys.modules` directly.
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    for module in [package, *(import_module(info.name) for info in found)]:
        sys.modules[name + module.__name__.removeprefix(package.__name__)] = module
