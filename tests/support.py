"""Tables and comparisons that the tests share."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from packaging.version import Version

import tensorwood.boost as xgb

same = np.testing.assert_array_equal

NAMES_BEYOND_ASCII = ("bar", "café", "zoo", "éa", "ab", "東京")

# Python 3.11 can have XGBoost 3.2 at most.
needs_xgboost_3_4 = pytest.mark.skipif(
    Version(xgboost.__version__) < Version("3.4"), reason="older XGBoost behaves differently"
)

TASKS = {
    "squared": {"objective": "reg:squarederror"},
    "reg-logistic": {"objective": "reg:logistic"},
    "logistic": {"objective": "binary:logistic"},
    "logitraw": {"objective": "binary:logitraw"},
    "softprob": {"objective": "multi:softprob", "num_class": 3},
    "softmax": {"objective": "multi:softmax", "num_class": 3},
    "poisson": {"objective": "count:poisson"},
    "gamma": {"objective": "reg:gamma"},
    "tweedie": {"objective": "reg:tweedie", "tweedie_variance_power": 1.25},
}


def close(got, want, tolerance=1e-6):
    """Equal in shape, and in value relative to the largest."""
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.max(np.abs(want)))


def labels(task, signal):
    if task == "squared":
        return signal
    if task in ("poisson", "gamma", "tweedie"):
        amounts = np.exp(signal / 2)
        return amounts if task == "gamma" else np.floor(amounts)
    edges = np.quantile(signal, [0.3, 0.7] if task.startswith("soft") else [0.6])
    return np.digitize(signal, edges)


def coarse(task="squared", rows=1500, missing=0.0, seed=0):
    """Five columns of few enough values that any binning gives each a bin."""
    rng = np.random.default_rng(seed)
    x = rng.integers(-20, 20, (rows, 5)) / 8
    signal = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2 + rng.normal(size=rows) / 2
    x[rng.random(x.shape) < missing] = np.nan
    return x, labels(task, signal)


def shops(task="squared", rows=1500, names=("bar", "cafe", "zoo", "deli", "ab", "mall"), seed=0):
    """A frame of numbers and categories, with missing values in both."""
    rng = np.random.default_rng(seed)
    shop, size = rng.integers(len(names), size=rows), rng.integers(3, size=rows)
    price = rng.integers(30, size=rows) / 4
    signal = np.sin(shop * 2.3) * 2 + (size == 1) + price / 3 + rng.normal(size=rows) / 2
    frame = pd.DataFrame(
        {
            "price": np.where(rng.random(rows) < 0.1, np.nan, price),
            "shop": pd.Categorical.from_codes(np.where(rng.random(rows) < 0.1, -1, shop), names),
            "größe": pd.Categorical.from_codes(size, [30, 10, 20]),
        }
    )
    return frame, labels(task, signal)


def fit(x, y, params=None, rounds=5, library=xgb, **info):
    return library.train(
        params or {}, library.DMatrix(x, y, enable_categorical=True, **info), rounds
    )


def margins(booster, x):
    return booster.inplace_predict(x, predict_type="margin")


def trees(booster):
    return json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]


def r2(predicted, y):
    return 1 - np.mean((predicted.astype(float) - y) ** 2) / np.var(y)
