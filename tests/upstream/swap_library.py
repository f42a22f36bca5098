"""A pytest plugin that runs XGBoost's own tests, and its own package, on $TENSORWOOD_LIB."""

import os
import sys
import types

import pytest


def pytest_configure():
    library = os.path.abspath(os.environ["TENSORWOOD_LIB"])
    sys.modules["xgboost.libpath"] = types.SimpleNamespace(find_lib_path=lambda: [library])
    import xgboost

    if "TENSORWOOD_VERSION" not in xgboost.build_info():
        raise pytest.UsageError("swap_library: xgboost is running on its own library")
