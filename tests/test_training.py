"""Training grows XGBoost's trees wherever binning leaves no choice."""

import numpy as np
import pytest
import scipy.sparse
import xgboost
from support import TASKS, close, coarse, fit, margins, needs_xgboost_3_4, r2, same, shops, trees

import tensorwood as tw
import tensorwood.boost as xgb


def outline(tree):
    """A tree's splits, whatever the numbering of its nodes: their features and covers."""
    branches = np.flatnonzero(np.array(tree["left_children"]) >= 0)
    splits = sorted((tree["split_indices"][i], tree["sum_hessian"][i]) for i in branches)
    return np.array(splits).reshape(-1, 2)


def assert_trains_as_xgboost(x, y, params, **info):
    # Small nodes can be split alike by several features, and rounding then picks one.
    params = {"max_depth": 4, "min_child_weight": 8} | params
    ours, theirs = (fit(x, y, params, 4, library, **info) for library in (xgb, xgboost))
    for our_tree, their_tree in zip(trees(ours), trees(theirs), strict=True):
        np.testing.assert_allclose(outline(our_tree), outline(their_tree), rtol=1e-4)
    close(margins(ours, x), margins(theirs, x), 1e-5)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("task", TASKS)
def test_objectives(task, missing):
    assert_trains_as_xgboost(*coarse(task, missing=missing), TASKS[task])


@pytest.mark.parametrize("task", ["squared", "logistic"])
@pytest.mark.parametrize(
    "params",
    [
        {"eta": 0.05},
        {"learning_rate": 0.7},
        {"lambda": 0},
        {"reg_lambda": 40},
        {"alpha": 6},
        {"gamma": 9},
        {"min_child_weight": 50},
        {"max_delta_step": 0.4},
        pytest.param({"max_delta_step": 0.8, "alpha": 2}, marks=needs_xgboost_3_4),
        {"max_depth": 1},
        {"max_leaves": 6},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"grow_policy": "lossguide", "max_leaves": 7, "max_depth": 3},
        {"base_score": 0.25},
        {"scale_pos_weight": 3},
        {"monotone_constraints": "(1,-1,0,1)"},
        {"interaction_constraints": "[[0,1],[1,2,3]]"},
    ],
    ids=str,
)
def test_parameters(task, params):
    assert_trains_as_xgboost(*coarse(task, missing=0.1), TASKS[task] | params)


@pytest.mark.parametrize("task", ["squared", "logistic", "softprob"])
def test_weights_and_base_margins(task):
    x, y = coarse(task)
    rng = np.random.default_rng(1)
    assert_trains_as_xgboost(x, y, TASKS[task], weight=rng.uniform(0.2, 3, len(y)))
    margin = rng.normal(size=(len(y), TASKS[task].get("num_class", 1))).squeeze()
    assert_trains_as_xgboost(x, y, TASKS[task], base_margin=margin)


@pytest.mark.parametrize("task", ["squared", "softprob"])
@pytest.mark.parametrize(
    "params",
    [{}, {"max_cat_to_onehot": 1}, {"max_cat_to_onehot": 99}, {"max_cat_threshold": 3}],
    ids=str,
)
def test_one_hot_and_partition_splits(task, params):
    assert_trains_as_xgboost(*shops(task), TASKS[task] | params)


def test_sparse_rows():
    x, y = coarse(missing=0.5)
    assert_trains_as_xgboost(scipy.sparse.csr_matrix(np.nan_to_num(x)), y, {})


def test_several_targets():
    x, y = coarse()
    assert_trains_as_xgboost(x, np.c_[y, x[:, 4] - y / 3], {})


@pytest.mark.parametrize("task", ["squared", "softprob"])
def test_custom_objective(task):
    x, y = coarse(task)
    target = np.eye(3)[y] if task == "softprob" else y

    def objective(margin, _):
        return np.tanh(margin - target), np.ones_like(margin)

    params = TASKS[task] | {"max_depth": 3}
    ours, theirs = (
        lib.train(params, lib.DMatrix(x, y), 4, obj=objective) for lib in (xgb, xgboost)
    )
    close(margins(ours, x), margins(theirs, x), 1e-5)


def test_a_loop_of_predict_and_boost():
    x, y = coarse()
    results = []
    for library in (xgb, xgboost):
        data = library.DMatrix(x, y)
        booster = library.Booster({"max_depth": 3}, [data])
        for i in range(3):
            booster.boost(data, i, grad=booster.predict(data) - y, hess=np.ones(len(y)))
        results.append(booster.predict(data))
    close(*results, 1e-5)


@pytest.mark.parametrize(
    "name", ["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"]
)
def test_sampling_follows_the_seed_and_still_learns(name):
    x, y = coarse()
    a, b, c = (fit(x, y, {name: 0.6, "seed": seed}, 20) for seed in (1, 1, 2))
    assert trees(a) == trees(b) != trees(c)
    assert r2(a.inplace_predict(x), y) > 0.85


@pytest.mark.parametrize("kind", ["dense", "frame", "sparse"])
def test_model_bytes_depend_on_neither_threads_nor_simd(kind):
    rng = np.random.default_rng(0)
    if kind == "frame":
        x, y = shops("softprob", 12_000)
        x["noise"] = rng.normal(size=len(y))
    else:
        x, y = coarse("softprob", 12_000, missing=0.1 if kind == "dense" else 0.7)
        x += rng.normal(size=x.shape) / 20
        x = x if kind == "dense" else scipy.sparse.csr_matrix(np.nan_to_num(x))
    params = TASKS["softprob"] | {"subsample": 0.8, "colsample_bynode": 0.8}
    weight = rng.uniform(0.5, 2, len(y))

    def result(params):
        booster = fit(x, y, params, 2, weight=weight)
        return booster.save_raw(), booster.inplace_predict(x).tobytes()

    want = result(params | {"nthread": 1})
    for threads, simd in [(2, "auto"), (7, "auto"), (2, "avx2"), (1, "scalar")]:
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            assert result(params) == want, (threads, simd)


def test_one_huge_gradient_does_not_erase_the_others():
    x = np.arange(201.0).reshape(-1, 1)
    y = np.r_[np.zeros(100), np.ones(100), 1e9]
    booster = fit(x, y, {"eta": 1, "lambda": 0, "base_score": 0}, 1)
    np.testing.assert_allclose(booster.inplace_predict(x), y, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("matrix", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_rare_value_gets_a_bin(matrix):
    x = np.random.default_rng(0).integers(200, size=(300_000, 1)).astype("f4")
    x[123_457] = 77.5
    booster = xgb.train({"eta": 1, "lambda": 0, "max_depth": 2}, matrix(x, x[:, 0] == 77.5), 1)
    close(booster.inplace_predict([[77], [77.5], [78]]), [0, 1, 0])


@pytest.mark.parametrize("max_bin", [2, 256, 1000, 70_000])
def test_each_of_max_bin_values_gets_a_bin_beside_missing(max_bin):
    x = np.r_[np.arange(max_bin), np.nan].reshape(-1, 1)
    params = {"max_bin": max_bin, "eta": 1, "lambda": 0, "max_depth": 3}
    for special in {0, max_bin // 2, max_bin - 1, max_bin}:
        y = np.arange(len(x)) == special
        booster = xgb.train(params, xgb.QuantileDMatrix(x, y, max_bin=max_bin), 1)
        close(booster.inplace_predict(x), y * 1.0, 1e-5)


def test_max_bin_limits_the_thresholds(xy):
    x, y = xy
    booster = fit(x[:, :1], y, {"max_bin": 4})
    assert len(np.unique(booster.inplace_predict(x[:, :1]))) == 4


def test_bins_alone_train_the_same_model(xy):
    binned = xgb.train({"max_bin": 16}, xgb.QuantileDMatrix(*xy, max_bin=16), 5)
    assert binned.save_raw() == fit(*xy, {"max_bin": 16}).save_raw()
    with pytest.raises(xgb.XGBoostError, match="max_bin"):
        xgb.train({"max_bin": 32}, xgb.QuantileDMatrix(*xy, max_bin=16))


def test_rows_of_no_weight_might_as_well_be_dropped(xy):
    x, y = xy
    weighted = fit(x, y, weight=np.arange(200) % 2)
    same(weighted.inplace_predict(x), fit(x[1::2], y[1::2]).inplace_predict(x))
