"""Training by each method beyond plain `hist`, against XGBoost: `python methods.py [NAME ...]`."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from timing import installed, report, seconds
from workloads import synthetic

LIBRARIES = installed("xgboost", "tensorwood.boost")
SHAPES = [(2_000, 10), (100_000, 30)]
OUTPUTS = 5

# Each has its parameters, its rounds and whether it has several outputs.
METHODS: dict[str, tuple[dict[str, Any], int, bool]] = {
    "one tree an output": ({}, 10, True),
    "vector leaves": ({"multi_strategy": "multi_output_tree"}, 10, True),
    "monotone": ({"monotone_constraints": "(1,-1,1,0,0,1)"}, 50, False),
    "interaction": ({"interaction_constraints": "[[0,1,2,3],[3,4,5],[6,7,8,9]]"}, 50, False),
    "dropout": ({"rate_drop": 0.1}, 40, False),
    "forest": ({"num_parallel_tree": 50, "subsample": 0.8, "colsample_bynode": 0.8}, 1, False),
    "gradient-based": ({"sampling_method": "gradient_based", "subsample": 0.3}, 50, False),
    "linear": ({"booster": "gblinear"}, 50, False),
    "approx": ({"tree_method": "approx"}, 10, False),
    "exact": ({"tree_method": "exact"}, 5, False),
}


def race(name: str, rows: int, columns: int) -> None:
    params, rounds, has_several = METHODS[name]
    x, signals = synthetic(rows, columns, OUTPUTS if has_several else 1)
    y = (signals > np.median(signals, axis=0)).astype(np.float32)
    params = {"objective": "binary:logistic", **params}

    def fit(lib: ModuleType) -> Any:
        return lib.train(params, lib.DMatrix(x, y), rounds)

    times = {key: seconds(lambda lib=lib: fit(lib)) for key, lib in LIBRARIES.items()}
    report(f"{name}, {rows} x {columns}", times)


if __name__ == "__main__":
    for name in sys.argv[1:] or METHODS:
        for shape in SHAPES:
            race(name, *shape)
