"""Cross-validation, and the small calls that tuning loops make: `python folds.py`."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.datasets import load_breast_cancer
from timing import THREADS, installed, report, seconds
from workloads import synthetic

Job = Callable[[ModuleType], Callable[[], object]]
"""From a library to the work that is timed."""

PARAMS = {"eta": 0.1, "nthread": THREADS}


def cv(x: Any, y: np.ndarray, objective: str, rounds: int, **info: Any) -> Job:
    params = PARAMS | {"objective": objective}
    return lambda lib: lambda: lib.cv(params, lib.DMatrix(x, y, **info), rounds, nfold=5)


def matrix(x: Any) -> Job:
    return lambda lib: partial(lib.DMatrix, x, nthread=THREADS)


def slicing(x: Any) -> Job:
    rows = np.random.default_rng(0).permutation(x.shape[0])[: x.shape[0] * 4 // 5]
    return lambda lib: partial(lib.DMatrix(x, np.zeros(x.shape[0]), nthread=THREADS).slice, rows)


def predict_each_round(x: np.ndarray, y: np.ndarray) -> Job:
    def run(lib: ModuleType) -> None:
        train, test = lib.DMatrix(x[:10_000], y[:10_000]), lib.DMatrix(x[10_000:])
        booster = lib.Booster(PARAMS, [train])
        for index in range(100):
            booster.update(train, index)
            booster.predict(test)

    return lambda lib: partial(run, lib)


def jobs() -> dict[str, Job]:
    x, scores = synthetic(50_000, 30)
    y, tall = scores[:, 0], synthetic(500_000, 30)[0]
    grades = np.digitize(y, np.quantile(y, [0.5, 0.8, 0.95]))
    sparse = scipy.sparse.random_array((200_000, 2000), density=0.01, dtype="float32", rng=0)
    return {
        "cv, 569 rows": cv(*load_breast_cancer(return_X_y=True), "binary:logistic", 100),
        "cv, 50k rows": cv(x, y > 0, "binary:logistic", 30),
        "cv, 1,000 queries": cv(x, grades, "rank:ndcg", 10, group=np.full(1000, 50)),
        "DMatrix from CSC": matrix(sparse.tocsc()),
        "slice, array": slicing(tall),
        "slice, frame": slicing(pd.DataFrame(tall)),
        "slice, CSR": slicing(sparse.tocsr()),
        "predict after each update": predict_each_round(x, y),
    }


if __name__ == "__main__":
    libraries = installed("tensorwood.boost", "xgboost")
    for title, job in jobs().items():
        report(title, {name: seconds(job(lib)) for name, lib in libraries.items()})
