"""Ranking, survival and quantile training, and their metrics: `python objectives.py [WORD...]`.

Training includes binning. Words keep only the races whose title has one of them.
"""

import sys
from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from timing import THREADS, installed, report, seconds

LEVELS = [0.1, 0.5, 0.9]
# Rows, columns, mean query length and rounds.
SIZES = {"small": (2_000, 10, 20, 50), "large": (300_000, 30, 120, 15)}
OBJECTIVES: dict[str, dict[str, Any]] = {
    "ndcg": {"objective": "rank:ndcg"},
    "ndcg, sampled pairs": {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"},
    "pairwise": {"objective": "rank:pairwise"},
    "map": {"objective": "rank:map"},
    "aft": {"objective": "survival:aft"},
    "cox": {"objective": "survival:cox"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": 0.9},
    "three quantiles": {"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
}
METRICS: dict[str, dict[str, Any]] = {
    "ndcg@10": {"objective": "rank:ndcg"},
    "map": {"objective": "rank:map"},
    "pre@5": {"objective": "rank:map"},
    "auc": {"objective": "rank:map"},
    "aucpr": {"objective": "rank:map"},
    "ams@0.15": {"objective": "binary:logistic"},
    "aft-nloglik": {"objective": "survival:aft"},
    "interval-regression-accuracy": {"objective": "survival:aft"},
    "cox-nloglik": {"objective": "survival:cox"},
    "quantile": {"objective": "reg:quantileerror", "quantile_alpha": LEVELS},
    "expectile": {"objective": "reg:expectileerror", "expectile_alpha": LEVELS},
}


def fields_by_objective(rows: int, columns: int, length: int) -> tuple[np.ndarray, dict[str, Any]]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)).astype(np.float32)
    signal = x[:, :8] @ rng.normal(size=8) / 3 + np.sin(2 * x[:, 8]) + rng.normal(size=rows) / 2
    qid = np.sort(rng.integers(rows // length, size=rows))
    time, is_censored = np.exp(signal), rng.random(rows) < 0.3
    graded = {"label": np.digitize(signal, [0, 1, 2, 3]), "qid": qid}
    return x, {
        "rank:ndcg": graded,
        "rank:pairwise": graded,
        "rank:map": {"label": signal > 1, "qid": qid},
        "binary:logistic": {"label": signal > 1},
        "survival:aft": {
            "label_lower_bound": time,
            "label_upper_bound": np.where(is_censored, np.inf, time),
        },
        "survival:cox": {"label": np.where(is_censored, -time, time)},
        "reg:quantileerror": {"label": signal},
        "reg:expectileerror": {"label": signal},
    }


def training(lib: ModuleType, params: dict, x: np.ndarray, fields: dict, rounds: int) -> Any:
    def fit() -> Any:
        return lib.train(params, lib.QuantileDMatrix(x, nthread=THREADS, **fields), rounds)

    return fit


def evaluation(lib: ModuleType, params: dict, x: np.ndarray, fields: dict, rounds: int) -> Any:
    data = lib.DMatrix(x[:, :10], **fields)
    return partial(lib.train(params, data, 3).eval, data)


def races() -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for name, params in OBJECTIVES.items():
        yield f"train {name}", training, params
    for name, params in METRICS.items():
        yield f"metric {name}", evaluation, params | {"eval_metric": name}


def main(words: list[str]) -> None:
    libraries = installed("tensorwood.boost", "xgboost")
    for size, (rows, columns, length, rounds) in SIZES.items():
        x, fields = fields_by_objective(rows, columns, length)
        for name, prepare, params in races():
            title = f"{size} {name}"
            if words and not any(word in title for word in words):
                continue
            params = params | {"eta": 0.1, "nthread": THREADS}
            arguments = params, x, fields[params["objective"]], rounds
            works = {name: prepare(lib, *arguments) for name, lib in libraries.items()}
            report(title, {name: seconds(work, budget=0.15) for name, work in works.items()})


if __name__ == "__main__":
    main(sys.argv[1:])
