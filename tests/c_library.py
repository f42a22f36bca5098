"""Finds the C library, and puts a second copy of XGBoost's own Python package on top of it."""

import functools
import importlib.util
import os
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def path():
    """$TENSORWOOD_LIB, or else the one that cargo built last."""
    built = sorted(ROOT.glob("target/*/libtensorwood.so"), key=os.path.getmtime)
    found = os.environ.get("TENSORWOOD_LIB") or (built and built[-1])
    if not found:
        pytest.skip("needs the C library; run `cargo build`", allow_module_level=True)
    return Path(found).resolve()


@functools.cache
def official_package(name="xgboost_on_tensorwood"):
    """The installed `xgboost` under another name, so that the oracle can run beside it."""
    source = importlib.util.find_spec("xgboost").origin
    if Path(source).with_name("VERSION").read_text().strip() != "3.4.1":
        pytest.skip("needs XGBoost 3.4.1, as the package insists", allow_module_level=True)
    library = str(path())
    sys.modules[f"{name}.libpath"] = types.SimpleNamespace(find_lib_path=lambda: [library])
    spec = importlib.util.spec_from_file_location(name, source)
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    assert "TENSORWOOD_VERSION" in package.build_info()
    return package
