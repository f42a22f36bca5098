"""A pytest plugin that runs XGBoost's own tests on `tensorwood.boost`.

`xgboost.testing` comes from the source tree. It and the tests import a few of XGBoost's private
names, which are borrowed from the installed package so that the rest of each file can run.
"""

import importlib
import importlib.util
import sys
import types
from pathlib import Path

import pytest

import tensorwood
import tensorwood.boost

HELPERS = Path("python-package/xgboost/testing/__init__.py").resolve()

# None of these trains or predicts. The last two are never called by a test that runs offline.
BORROWED = {
    "._c_api": ["_parse_version"],
    "._data_utils": ["ArrayInf", "from_array_interface", "pd_cat_inf"],
    "._typing": ["ArrayLike", "EvalsLog", "FeatureNames", "PathLike"],
    ".compat": ["_is_cupy_alike", "import_cupy"],
    ".core": ["ArrayLike", "Integer", "_parse_eval_str"],
    ".data": [
        "_lazy_load_cudf_is_cat",
        "_transform_pandas_df",
        "is_pd_cat_dtype",
        "pandas_pyarrow_mapper",
    ],
    ".sklearn": ["ArrayLike", "_metric_decorator"],
    ".collective": ["_Args"],
}


class OneBatch(tensorwood.boost.DataIter):
    """Stands in for a private iterator, which must derive from our `DataIter`."""

    def __init__(self, **batch):
        super().__init__()
        self.batch = batch

    def reset(self):
        self.is_given = False

    def next(self, input_data):
        if self.is_given:
            return False
        input_data(**self.batch)
        self.is_given = True
        return True


def _swap():
    theirs = {suffix: importlib.import_module(f"xgboost{suffix}") for suffix in BORROWED}
    for name in [name for name in sys.modules if name.partition(".")[0] == "xgboost"]:
        del sys.modules[name]
    tensorwood.install_as("xgboost")

    for suffix, names in BORROWED.items():
        module = sys.modules.setdefault(f"xgboost{suffix}", types.ModuleType(f"xgboost{suffix}"))
        if suffix:
            setattr(tensorwood.boost, suffix[1:], module)
        vars(module).update({name: getattr(theirs[suffix], name) for name in names})
    tensorwood.boost.core.SingleBatchInternalIter = OneBatch

    spec = importlib.util.spec_from_file_location("xgboost.testing", HELPERS)
    tensorwood.boost.testing = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(tensorwood.boost.testing)


def pytest_configure():
    if not HELPERS.exists():
        raise pytest.UsageError("swap_package: run this from the root of XGBoost's source tree")
    _swap()
