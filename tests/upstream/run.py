"""Runs XGBoost 3.4.1's offline tests on tensorwood.

    python tests/upstream/run.py library|package XGBOOST_SOURCE [pytest's arguments]

`library` puts the installed `xgboost` on libtensorwood.so, and `package` puts `tensorwood.boost`
in its place. The tests write caches into the source tree.
"""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import Phase, settings

RELEASE = Path(__file__).parents[2].resolve() / "target/release/libtensorwood.so"

# These download data, open sockets, or start interpreters that would load XGBoost itself.
ONLINE_FILES = ["collective", "demos", "model_compatibility", "tracker"]
ONLINE_TESTS = [
    "test_ranking.py::TestRanking",
    "test_openmp.py::TestOMP::test_with_omp_thread_limit",
]


class FewExamples:
    """Cuts each hypothesis test to five fixed examples; its own settings outrank a profile."""

    def pytest_collection_modifyitems(self, items):
        for item in items:
            test = getattr(item.obj, "__func__", item.obj)
            if own := getattr(test, "_hypothesis_internal_use_settings", None):
                phases = [Phase.explicit, Phase.generate]
                test._hypothesis_internal_use_settings = settings(
                    own, max_examples=5, derandomize=True, database=None, phases=phases
                )


def main(door, source, *arguments):
    os.environ["TENSORWOOD_LIB"] = os.path.abspath(os.environ.get("TENSORWOOD_LIB", RELEASE))
    os.chdir(source)
    options = ["-p", f"swap_{door}", "-q", "-o", "testpaths=tests/python", "--rootdir=."]
    options += [f"--ignore=tests/python/test_{name}.py" for name in ONLINE_FILES]
    options += [f"--deselect=tests/python/{name}" for name in ONLINE_TESTS]
    return pytest.main([*options, *arguments], plugins=[FewExamples()])


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] not in ("library", "package"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
