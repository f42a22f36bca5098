"""SHAP values and interactions, exact and approximate, against XGBoost's for the same model."""

import json
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import xgboost
from support import TASKS, close, coarse, fit, needs_xgboost_3_4, same, shops

import tensorwood.boost as xgb

EXACT = {"pred_contribs": True}
PAIRS = {"pred_interactions": True}
ROUGH = {"approx_contribs": True}
KINDS = [EXACT, PAIRS, EXACT | ROUGH, PAIRS | ROUGH]


def agree(model, x, info=None, kinds=KINDS, **options):
    """Both libraries load the bytes of `model` and give the same values. Returns our first kind."""
    found = []
    for library in (xgb, xgboost):
        booster = library.Booster(model_file=bytearray(model))
        data = library.DMatrix(x, enable_categorical=True, **info or {})
        found.append([booster.predict(data, **kind, **options) for kind in kinds])
    for ours, theirs in zip(*found, strict=True):
        assert ours.dtype == np.float32
        close(ours, theirs, 1e-5)
    return found[0][0]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("strict_shape", [False, True])
def test_every_objective(task, strict_shape):
    x, y = coarse(task, missing=0.1)
    agree(fit(x, y, TASKS[task], library=xgboost).save_raw(), x[:70], strict_shape=strict_shape)


@pytest.mark.parametrize("library", [xgb, xgboost])
@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_categories(library, max_cat_to_onehot):
    x, y = shops(names=[f"shop {i}" for i in range(70)])
    agree(fit(x, y, {"max_cat_to_onehot": max_cat_to_onehot}, library=library).save_raw(), x[:200])


def test_sparse_rows():
    x = scipy.sparse.random(800, 40, density=0.2, format="csr", random_state=0)
    agree(fit(x, x @ np.arange(40.0), library=xgboost).save_raw(), x[:100])


def test_several_targets_with_base_margins():
    x, y = coarse()
    model = fit(x, np.c_[y, -y * x[:, 4]], library=xgboost).save_raw()
    assert agree(model, x[:50], {"base_margin": x[:50, :2]}).shape == (50, 2, 6)


@pytest.mark.parametrize(
    "params",
    [
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 400},
        {"num_parallel_tree": 3, "subsample": 0.5},
        {"gamma": 1e9},
        {"booster": "dart", "rate_drop": 0.5},
    ],
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_deep_trees_forests_lone_leaves_and_dropout(params):
    x, y = coarse(missing=0.1)
    agree(fit(x, y, params, library=xgboost).save_raw(), x[:40], iteration_range=(0, 3))


@needs_xgboost_3_4
@pytest.mark.filterwarnings("ignore:.*updater")
def test_nodes_without_cover():
    x, y = coarse()
    refresh = {"process_type": "update", "updater": "refresh", "refresh_leaf": False}
    trained = fit(x, y, library=xgboost)
    refreshed = xgboost.train(refresh, xgboost.DMatrix(x[:9], y[:9]), 5, xgb_model=trained)
    model = refreshed.save_raw("json")
    assert 0 in json.loads(model)["learner"]["gradient_booster"]["model"]["trees"][0]["sum_hessian"]
    # XGBoost's approximation divides by the cover.
    agree(model, x[:100], kinds=[EXACT, PAIRS])


@pytest.mark.parametrize("rows", [1, 2, 5, 17, 33])
def test_a_few_rows(rows):
    x, y = shops()
    agree(fit(x, y, library=xgboost).save_raw(), x[:rows])


@needs_xgboost_3_4
def test_vector_leaves():
    x, y = coarse("softprob", missing=0.1)
    params = TASKS["softprob"] | {"multi_strategy": "multi_output_tree"}
    model = fit(x, y, params, library=xgboost).save_raw()
    agree(model, x[:50], kinds=[EXACT, PAIRS], iteration_range=(0, 3))
    # XGBoost has no approximation for these.
    booster, data = xgb.Booster(model_file=model), xgb.DMatrix(x[:50])
    rough = booster.predict(data, **EXACT, **ROUGH)
    close(rough.sum(axis=2), booster.predict(data, output_margin=True))


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("task", ["squared", "logistic", "softprob"])
@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
def test_the_linear_booster(task, container):
    x, y = coarse(task, missing=0.1)
    model = fit(container(x), y, TASKS[task] | {"booster": "gblinear"}, library=xgboost).save_raw()
    values = agree(model, container(x[:50]), kinds=[EXACT, EXACT | ROUGH])
    # XGBoost's interactions are all zeros, which do not add up to the values.
    pairs = xgb.Booster(model_file=model).predict(xgb.DMatrix(container(x[:50])), **PAIRS)
    same(pairs, values[..., None] * np.eye(6))


@pytest.mark.parametrize("rough", [{}, ROUGH])
def test_any_range_of_rounds_adds_up_to_its_margins(rough):
    x, y = coarse("softprob")
    data = xgb.QuantileDMatrix(x, y)
    predict = partial(xgb.train(TASKS["softprob"], data, 5).predict, data, iteration_range=(2, 4))
    shap = predict(**EXACT, **rough)
    close(shap.sum(axis=2), predict(output_margin=True))
    close(predict(**PAIRS, **rough).sum(axis=3), shap)


def test_values_follow_the_models_order_of_columns():
    x, y = shops()
    booster = fit(x, y)
    same(
        booster.predict(xgb.DMatrix(x.iloc[:, ::-1].assign(extra=1)), pred_contribs=True),
        booster.predict(xgb.DMatrix(x), pred_contribs=True),
    )


def test_no_rows():
    x, y = coarse("softprob")
    booster = fit(x, y, TASKS["softprob"])
    assert booster.predict(xgb.DMatrix(x[:0]), pred_contribs=True).shape == (0, 3, 6)
    assert booster.predict(xgb.DMatrix(x[:0]), pred_interactions=True).shape == (0, 3, 6, 6)
