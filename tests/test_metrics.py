"""Quantile, survival and ranking metrics against XGBoost, on the same margins."""

import numpy as np
import pytest
import xgboost
from support import needs_xgboost_3_4

import tensorwood.boost as xgb

pytestmark = needs_xgboost_3_4

ROWS = 2000
rng = np.random.default_rng(0)
SIGNAL = rng.normal(size=ROWS)
MARGINS = SIGNAL + rng.normal(size=ROWS)
GRADES = np.digitize(SIGNAL, [0.5, 1, 1.5, 2])
SIZES = np.diff(np.unique([0, 600, 601, 603, *rng.integers(603, ROWS, 60), ROWS]))
WEIGHTS = rng.integers(1, 9, ROWS) / 4
TIMES = np.exp(SIGNAL)


def evaluate(library, params, margins=MARGINS, **fields):
    data = library.DMatrix(np.zeros((len(margins), 1)), base_margin=margins, **fields)
    # Once training is over, XGBoost's `aft-nloglik` forgets its scale.
    history = {}
    library.train(params | {"eta": 0}, data, 1, evals=[(data, "set")], evals_result=history)
    ((name, [value]),) = history["set"].items()
    return name, value


def agree(params, margins=MARGINS, **fields):
    name, theirs = evaluate(xgboost, params, margins, **fields)
    assert evaluate(xgb, params, margins, **fields) == (name, pytest.approx(theirs, rel=2e-6))


@pytest.mark.parametrize("margins", [MARGINS, MARGINS.round()], ids=["distinct", "tied"])
@pytest.mark.parametrize("suffix", ["", "-", "@1", "@5-", "@1000"])
@pytest.mark.parametrize("name", ["ndcg", "map", "pre"])
def test_rankings(name, suffix, margins):
    params = {"objective": "rank:pairwise", "eval_metric": name + suffix}
    label = GRADES if name == "ndcg" else GRADES > 0
    agree(params, margins, label=label)
    agree(params, margins, label=label, group=SIZES)
    if name == "ndcg":
        agree(params | {"ndcg_exp_gain": False}, margins, label=label, group=SIZES)
    # XGBoost leaves unweighted the NDCG of 1 that a query with nothing relevant gets.
    if name != "ndcg" or suffix.endswith("-"):
        agree(params, margins, label=label, group=SIZES, weight=WEIGHTS[: len(SIZES)])


def test_the_default_under_sampled_pairs_is_uncut():
    agree({"objective": "rank:ndcg", "lambdarank_pair_method": "mean"}, label=GRADES, group=SIZES)


@pytest.mark.parametrize("margins", [MARGINS, MARGINS.round()], ids=["distinct", "tied"])
def test_areas_by_query(margins):
    params = {"objective": "rank:pairwise"}
    agree(params | {"eval_metric": "auc"}, margins, label=GRADES, group=SIZES)
    agree(params | {"eval_metric": "aucpr"}, margins, label=GRADES > 0, group=SIZES)


@pytest.mark.parametrize("name", ["ndcg", "auc", "aucpr"])
def test_a_query_of_weight_two_counts_twice(name):
    params = {"objective": "rank:pairwise", "eval_metric": name}
    label, rows = (
        np.array([0, 0, 0, 0, 1, 0, 1, 1, 0]),
        [0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5, 6, 7, 8],
    )
    weighted = evaluate(xgb, params, MARGINS[:9], label=label, group=[3] * 3, weight=[2, 2, 1])
    assert weighted == evaluate(xgb, params, MARGINS[rows], label=label[rows], group=[3] * 5)


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("share", [0, 0.15, 1])
def test_significance(share, weight):
    params = {"objective": "binary:logitraw", "eval_metric": f"ams@{share}"}
    agree(params, label=GRADES > 0, weight=weight)


@pytest.mark.parametrize("weight", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", ["quantile", "expectile"])
def test_levels(name, weight):
    params = {"eval_metric": name, f"{name}_alpha": 0.3}
    agree(params, label=SIGNAL, weight=weight)
    crossing = MARGINS[:1500].reshape(-1, 3)
    fields = {"weight": None if weight is None else weight[:500]}
    agree(params, crossing, label=SIGNAL[:1500].reshape(-1, 3), **fields)
    params |= {"objective": f"reg:{name}error", f"{name}_alpha": [0.1, 0.5, 0.7]}
    agree(params, crossing, label=SIGNAL[:500], **fields)


def test_cox():
    label = np.where(WEIGHTS < 0.8, -1, 1) * TIMES.round(1)
    params = {"objective": "survival:cox"}
    agree(params, label=label)
    counts = (WEIGHTS * 4).astype(int)
    _, repeated = evaluate(xgboost, params, MARGINS.repeat(counts), label=label.repeat(counts))
    assert evaluate(xgb, params, label=label, weight=counts)[1] == pytest.approx(repeated)


@pytest.mark.parametrize("name", ["aft-nloglik", "interval-regression-accuracy"])
@pytest.mark.parametrize("distribution", ["normal", "logistic", "extreme"])
def test_intervals(distribution, name):
    pick = np.random.default_rng(1).choice
    agree(
        {
            "objective": "survival:aft",
            "eval_metric": name,
            "aft_loss_distribution": distribution,
            "aft_loss_distribution_scale": 1.3,
        },
        label_lower_bound=TIMES * pick([1, 1, 0.9999, 0.5, 0, -np.inf], ROWS),
        label_upper_bound=TIMES * pick([1, 1, 1.2, 3, np.inf], ROWS),
        weight=WEIGHTS,
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("ndcg@0", "whole number from 1"),
        ("map@x", "whole number from 1"),
        ("ams", "share from 0 to 1"),
        ("rmse@3", "nothing after its name"),
        ("ndgc@3", "did you mean `ndcg`"),
        ("quantile", "`quantile_alpha`"),
        ("aft-nloglik", "`label_lower_bound`"),
        ("map", "0 or 1, but row"),
    ],
)
def test_unsuitable_metrics_are_refused(name, words):
    with pytest.raises(ValueError, match=words):
        evaluate(xgb, {"eval_metric": name}, label=GRADES)
