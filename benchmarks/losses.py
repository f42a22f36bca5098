"""Training with a user's loss, against the built-in one and XGBoost: `python losses.py [WORD...]`.

Each time covers making the loss, binning and training. Words choose among the workloads.
"""

import sys
import time
from functools import partial
from typing import Any

import numpy as np
import torch
import xgboost
from timing import THREADS, readable
from workloads import synthetic

import tensorwood as tw
import tensorwood.boost as xgb

# Rows, columns, rounds and repeats.
SIZES = {
    "small": (5_000, 10, 100, 15),
    "narrow": (300_000, 8, 50, 7),
    "tall": (1_000_000, 28, 30, 5),
}


def focal(margin: Any, label: Any) -> Any:
    p = margin.sigmoid()
    hit = label * p + (1 - label) * (1 - p)
    return -((1 - hit) ** 2) * hit.log()


def pinball(margin: Any, label: Any) -> Any:
    return (0.9 * (label - margin)).maximum(0.1 * (margin - label))


def by_autograd(label: torch.Tensor, margin: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
    at = torch.from_numpy(margin).requires_grad_()
    (first,) = torch.autograd.grad(focal(at, label).sum(), at, create_graph=True)
    (second,) = torch.autograd.grad(first.sum(), at)
    return first.detach().numpy(), second.abs().numpy()


def race(x: np.ndarray, y: np.ndarray, rounds: int, repeats: int) -> dict[str, float]:
    classes = (y > np.quantile(y, 0.8)).astype("float32")

    def ours(labels: np.ndarray, **params: Any) -> None:
        xgb.train(params, xgb.QuantileDMatrix(x, labels), rounds)

    def theirs() -> None:
        objective = partial(by_autograd, torch.from_numpy(classes))
        xgboost.train({"base_score": 0}, xgboost.QuantileDMatrix(x, classes), rounds, obj=objective)

    contestants = {
        "logistic": lambda: ours(classes, objective="binary:logistic"),
        "focal": lambda: ours(classes, objective=xgb.Loss(focal, tw.sigmoid)),
        "quantile": lambda: ours(y, objective="reg:quantileerror", quantile_alpha=0.9),
        "pinball": lambda: ours(y, objective=xgb.Loss(pinball)),
    }
    best: dict[str, float] = {}
    # The peer goes last, as its threads go on spinning afterwards.
    for name, work in [*contestants.items()] * repeats + [("xgboost", theirs)] * 2:
        start = time.perf_counter()
        work()
        best[name] = min(best.get(name, np.inf), time.perf_counter() - start)
    return best


def main(words: list[str]) -> None:
    torch.set_num_threads(THREADS)
    for name, (rows, columns, rounds, repeats) in SIZES.items():
        if words and name not in words:
            continue
        x, y = synthetic(rows, columns)
        t = race(x, y.ravel(), rounds, repeats)
        print(
            f"{name}: {', '.join(f'{who} {readable(s)}' for who, s in t.items())} | "
            f"focal {t['focal'] / t['logistic']:.2f}x logistic, "
            f"lead {t['xgboost'] / t['focal']:.1f}x | "
            f"pinball {t['pinball'] / t['quantile']:.2f}x quantile",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
