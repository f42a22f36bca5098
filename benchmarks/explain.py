"""SHAP values, interactions and model files, against XGBoost: `python explain.py [NAME...]`.

XGBoost trains each model, and both libraries load its bytes. `--shap` or `--files` runs one half.
"""

import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from timing import installed, report, seconds
from workloads import synthetic

LIBRARIES = installed("xgboost", "tensorwood.boost")
BUDGET = 0.1

# Training rows, columns, depth and rounds, and then how many rows are "many" for interactions.
MODELS = {
    "small": (500, 5, 3, 10, 2000),
    "stumps": (5000, 10, 2, 500, 1000),
    "usual": (20_000, 28, 6, 100, 300),
    "deep": (20_000, 20, 12, 20, 200),
    "wide": (1000, 500, 5, 30, 200),
    "categories": (4000, 5, 6, 30, 300),
}
KINDS = {
    "SHAP": {"pred_contribs": True},
    "approximate SHAP": {"pred_contribs": True, "approx_contribs": True},
    "interactions": {"pred_interactions": True},
    "approximate interactions": {"pred_interactions": True, "approx_contribs": True},
}


def race_shap(name: str, boosters: dict[str, Any], x: Any, many: int) -> None:
    for kind, options in KINDS.items():
        sizes = (1, 100, many if "interactions" in kind else 5 * many)
        # XGBoost repeats the approximation twice for each column, which takes long.
        if kind == "approximate interactions" and x.shape[1] > 100:
            sizes = (1, 20)
        for rows in sizes:
            calls = {
                who: partial(booster.predict, LIBRARIES[who].DMatrix(x[:rows]), **options)
                for who, booster in boosters.items()
            }
            if rows <= 100:
                first, *others = (call() for call in calls.values())
                assert all(np.allclose(other, first, atol=1e-4) for other in others), (name, kind)
            times = {who: seconds(call, BUDGET) for who, call in calls.items()}
            report(f"{name}, {kind} of {rows}", times)


def save_anew(booster: Any, path: Path) -> None:
    booster.save_model(path)
    path.unlink()


def file_jobs(library: Any, booster: Any, folder: str) -> dict[str, Callable[[], object]]:
    jobs: dict[str, Callable[[], object]] = {}
    for kind in ("json", "ubj"):
        path = Path(folder, f"{library.__name__}.{kind}")
        jobs[f"save {kind} bytes"] = partial(booster.save_raw, kind)
        jobs[f"load {kind} bytes"] = partial(library.Booster, model_file=booster.save_raw(kind))
        jobs[f"save new {kind} file"] = partial(save_anew, booster, path)
        jobs[f"save over {kind} file"] = partial(booster.save_model, path)
        jobs[f"load {kind} file"] = partial(library.Booster, model_file=path)
    jobs["pickle"] = partial(pickle.dumps, booster)
    jobs["unpickle"] = partial(pickle.loads, pickle.dumps(booster))
    return jobs


def race_files(name: str, boosters: dict[str, Any]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        jobs = {
            who: file_jobs(LIBRARIES[who], booster, folder) for who, booster in boosters.items()
        }
        for job in jobs["xgboost"]:
            report(f"{name}, {job}", {who: seconds(own[job], BUDGET) for who, own in jobs.items()})


if __name__ == "__main__":
    for name in [word for word in sys.argv[1:] if not word.startswith("--")] or MODELS:
        rows, columns, depth, rounds, many = MODELS[name]
        x, y = synthetic(max(rows, 5 * many), columns)
        if name == "categories":
            shops = np.random.default_rng(0).integers(2000, size=len(x))
            x = pd.DataFrame(x).add_prefix("x").assign(shop=pd.Categorical(shops.astype(str)))
            y += 3 * np.sin(shops)[:, None]
        params = {"max_depth": depth, "max_bin": 64, "eta": 0.1}
        model = xgboost.train(params, xgboost.DMatrix(x[:rows], y[:rows]), rounds).save_raw()
        boosters = {who: library.Booster(model_file=model) for who, library in LIBRARIES.items()}
        if "--files" not in sys.argv:
            race_shap(name, boosters, x, many)
        if "--shap" not in sys.argv:
            race_files(name, boosters)
