"""The ways to fit a model beyond plain `hist`, against XGBoost."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from support import TASKS, close, coarse, fit, margins, needs_xgboost_3_4, r2, same, shops, trees

import tensorwood
import tensorwood.boost as xgb

pytestmark = [needs_xgboost_3_4, pytest.mark.filterwarnings("ignore:.*WARNING")]

VECTORS = {"multi_strategy": "multi_output_tree"}
LINEAR = {"booster": "gblinear", "updater": "coord_descent"}
DROPOUT = {"rate_drop": 0.3, "one_drop": True}
METHODS = {
    "exact": {"tree_method": "exact", "subsample": 0.7, "colsample_bylevel": 0.8},
    "approx": {"tree_method": "approx", "max_bin": 16},
    "vectors": {**VECTORS, "subsample": 0.7, "colsample_bynode": 0.8},
    "forest": {"num_parallel_tree": 3, "subsample": 0.6},
    "dropout": {**DROPOUT, "sample_type": "weighted"},
    "gradient-based": {"sampling_method": "gradient_based", "subsample": 0.3},
    "linear": {**LINEAR, "feature_selector": "shuffle", "alpha": 0.01},
}


def smooth(rows=1200, missing=0.0, seed=0):
    """Columns in which every value is distinct."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5)).astype(np.float32)
    y = x[:, 0] + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] / 2 + rng.normal(size=rows) / 4
    x[rng.random(x.shape) < missing] = np.nan
    return x, y


def several(missing=0.0):
    x, y = coarse(missing=missing)
    return x, np.column_stack([y, np.nan_to_num(x[:, 1] * x[:, 4]), np.nan_to_num(x[:, 0]) - y])


def both(x, y, params, rounds=4, **info):
    return [fit(x, y, params, rounds, library, **info) for library in (xgb, xgboost)]


def assert_alike(x, y, params, rounds=4, tolerance=1e-5, **info):
    ours, theirs = both(x, y, params, rounds, **info)
    want = theirs.predict(xgboost.DMatrix(x, enable_categorical=True), output_margin=True)
    close(margins(ours, x), want, tolerance)
    return ours, theirs


def field(booster, name):
    return np.concatenate([tree[name] for tree in trees(booster)])


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"gamma": 8, "max_depth": 5},
        {"alpha": 2, "min_child_weight": 20, "max_delta_step": 0.5},
        {"monotone_constraints": "(1,0,-1)", "interaction_constraints": "[[0,1],[2,3]]"},
        {"default_direction": "left"},
        {"default_direction": "right"},
    ],
    ids=str,
)
def test_exact_grows_xgboosts_trees(params, missing):
    x, y = smooth(missing=missing)
    params = {"tree_method": "exact", "max_depth": 4, "min_child_weight": 8, **params}
    ours, theirs = assert_alike(x, y, params)
    if not missing:
        close(margins(ours, smooth(seed=1)[0]), margins(theirs, smooth(seed=1)[0]), 1e-5)


def test_exact_takes_sparse_rows_and_classes():
    x, y = coarse("softprob", missing=0.5)
    table = scipy.sparse.csr_matrix(np.nan_to_num(x))
    assert_alike(table, y, {**TASKS["softprob"], "tree_method": "exact", "max_depth": 3})


def test_approx_is_hist_while_hessians_are_constant():
    x, y = smooth()
    same(margins(fit(x, y, {"tree_method": "approx"}), x), margins(fit(x, y), x))


def test_approx_moves_its_cuts_to_where_the_hessians_are():
    x = np.linspace(-1, 1, 4000)[:, None]
    params = {"objective": "binary:logistic", "max_bin": 4, "min_child_weight": 0, "eta": 1}
    y = x[:, 0] > 0.1234

    def errors(library, method):
        model = fit(x, y, {**params, "tree_method": method}, 30, library)
        return np.sum((margins(model, x) > 0) != y)

    assert errors(xgb, "approx") <= errors(xgboost, "approx") + 2 < errors(xgb, "hist") / 20


@pytest.mark.parametrize("missing", [0.0, 0.2])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"alpha": 3, "gamma": 5, "min_child_weight": 30, "max_delta_step": 0.8},
        {"grow_policy": "lossguide", "max_leaves": 9, "num_parallel_tree": 2},
        {"monotone_constraints": "(1,-1)"},
    ],
    ids=str,
)
def test_vector_leaves_are_xgboosts(params, missing):
    x, y = several(missing)
    ours, theirs = assert_alike(x, y, {**VECTORS, "max_depth": 4, **params})
    close(field(ours, "sum_hessian").sum(), field(theirs, "sum_hessian").sum(), 1e-5)
    close(field(ours, "loss_changes").sum(), field(theirs, "loss_changes").sum(), 1e-4)


def test_vector_leaves_take_classes_sparse_rows_and_categories():
    x, y = coarse("softprob")
    assert_alike(x, y, {**VECTORS, **TASKS["softprob"], "max_depth": 3})
    wide = scipy.sparse.random(600, 40, 0.05, "csr", rng=0, data_rvs=np.ones)
    assert_alike(wide, wide @ np.sin(np.arange(80).reshape(40, 2)), {**VECTORS, "max_depth": 3})
    frame, y = shops()
    y = np.column_stack([y, np.cos(frame["shop"].cat.codes)])
    ours, theirs = (np.mean((margins(m, frame) - y) ** 2) for m in both(frame, y, VECTORS, 10))
    assert ours < theirs * 1.02


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("encoding", ["json", "ubj"])
def test_files_go_both_ways(name, encoding):
    x, y = coarse("softprob", rows=400, missing=0.1)
    for model in both(x, y, {**TASKS["softprob"], **METHODS[name]}):
        raw = model.save_raw(encoding)
        ours, theirs = xgb.Booster(model_file=raw), xgboost.Booster(model_file=raw)
        close(ours.predict(xgb.DMatrix(x)), theirs.predict(xgboost.DMatrix(x)))
        if name != "linear":
            leaves = theirs.predict(xgboost.DMatrix(x), pred_leaf=True)
            same(ours.predict(xgb.DMatrix(x), pred_leaf=True), leaves)


@pytest.mark.parametrize("name", METHODS)
def test_held_out_score_is_xgboosts(name):
    (x, y), (other, want) = smooth(), smooth(seed=1)
    y, want = (np.column_stack([labels, -labels]) for labels in (y, want))

    def score(library, seed):
        model = fit(x, y, {**METHODS[name], "eta": 0.2, "seed": seed}, 20, library)
        return r2(model.predict(library.DMatrix(other)), want)

    ours, theirs = (np.median([score(lib, seed) for seed in (1, 2, 3)]) for lib in (xgb, xgboost))
    assert ours > theirs - 0.02


@pytest.mark.parametrize("name", METHODS)
def test_a_model_is_the_same_on_any_machine_and_when_resumed(name):
    x, y = coarse("softprob", missing=0.1)
    params = {**TASKS["softprob"], **METHODS[name]}
    want = fit(x, y, params, 6).save_raw()
    for threads, simd in [(1, "scalar"), (7, "avx2")]:
        with tensorwood.knobs.patch("threads", threads), tensorwood.knobs.patch("simd", simd):
            assert fit(x, y, params, 6).save_raw() == want
    half = fit(x, y, params, 3).save_raw()
    assert xgb.train({}, xgb.DMatrix(x, y), 3, xgb_model=half).save_raw() == want


@pytest.mark.parametrize("name", METHODS)
def test_rows_without_weight_change_nothing(name):
    x, y = smooth(600)
    y, weights = np.column_stack([y, y**2]), np.arange(600) % 3
    want = fit(x[weights > 0], y[weights > 0], METHODS[name], weight=weights[weights > 0])
    close(margins(fit(x, y, METHODS[name], weight=weights), x), margins(want, x))


@pytest.mark.parametrize("name", METHODS)
def test_scores_during_training_are_those_of_the_model(name):
    (x, y), (other, want) = several(), several(missing=0.1)
    sets, history = [(xgb.DMatrix(x, y), "train"), (xgb.DMatrix(other, want), "other")], {}
    model = xgb.train(
        METHODS[name], sets[0][0], 5, evals=sets, evals_result=history, verbose_eval=False
    )
    for table, labels, key in [(x, y, "train"), (other, want, "other")]:
        close(history[key]["rmse"][-1], np.sqrt(np.mean((margins(model, table) - labels) ** 2)))


def test_a_forest_without_sampling_is_one_tree():
    x, y = coarse()
    ours, _ = assert_alike(x, y, {"num_parallel_tree": 4})
    close(margins(ours, x), margins(fit(x, y, rounds=4), x), 1e-5)
    assert ours.predict(xgb.DMatrix(x), pred_leaf=True, strict_shape=True).shape == (1500, 4, 1, 4)


@pytest.mark.parametrize("normalize", ["tree", "forest"])
def test_dropping_every_tree_is_as_in_xgboost(normalize):
    x, y = coarse("logistic")
    assert_alike(x, y, {**TASKS["logistic"], "rate_drop": 1, "normalize_type": normalize}, 6)


def test_dropout_serves_a_custom_objective_and_can_be_skipped():
    x, y = coarse()
    params, data = {**DROPOUT, "base_score": 0}, xgb.DMatrix(x, y)
    custom = xgb.train(params, data, 8, obj=lambda m, d: (m - d.get_label(), np.ones_like(m)))
    same(margins(custom, x), margins(xgb.train(params, data, 8), x))
    assert not np.array_equal(custom.predict(data, training=True), custom.predict(data))
    same(margins(fit(x, y, {**DROPOUT, "skip_drop": 1}), x), margins(fit(x, y), x))


def test_gradient_based_sampling_is_unbiased_and_beats_uniform():
    x, y = smooth(4000)
    y[::100] *= 30

    def roots(method):
        params = {"sampling_method": method, "subsample": 0.1, "num_parallel_tree": 60}
        grown = trees(fit(x, y, {**params, "max_depth": 1, "base_score": 1}, 1))
        return np.array([[tree["base_weights"][0], tree["sum_hessian"][0]] for tree in grown])

    weights, covers = roots("gradient_based").T
    assert covers.mean() == pytest.approx(4000, rel=0.03)
    assert weights.mean() == pytest.approx(y.mean() - 1, abs=0.03)
    assert weights.std() < roots("uniform")[:, 0].std() / 2


def test_columns_are_sampled_by_their_weights():
    x, y = coarse(rows=200)
    params = {"colsample_bytree": 0.2, "max_depth": 1, "num_parallel_tree": 600}
    roots = [
        t["split_indices"][0] for t in trees(fit(x, y, params, 1, feature_weights=[3, 0, 1, 2, 0]))
    ]
    np.testing.assert_allclose(np.bincount(roots, minlength=5), [300, 0, 100, 200, 0], rtol=0.2)


@pytest.mark.parametrize(
    "params",
    [
        {"updater": "prune", "gamma": 30},
        {"updater": "prune", "max_depth": 2},
        {"updater": "refresh"},
        {"updater": "refresh", "refresh_leaf": False},
        {"updater": "refresh,prune", "gamma": 5, "eta": 0.1},
    ],
    ids=str,
)
def test_revised_trees_are_xgboosts(params):
    (x, y), (other, labels) = coarse("softprob"), coarse("softprob", seed=1, missing=0.1)
    raw = fit(x, y, {**TASKS["softprob"], "max_depth": 4}, library=xgboost).save_raw()
    params = {**params, "process_type": "update"}
    ours, theirs = (
        lib.train(params, lib.DMatrix(other, labels), 4, xgb_model=raw) for lib in (xgb, xgboost)
    )
    assert ours.num_boosted_rounds() == 4
    close(margins(ours, x), margins(theirs, x), 1e-5)
    close(
        *(list(model.get_score(importance_type="total_gain").values()) for model in (ours, theirs)),
        1e-4,
    )
    resumed = xgb.train({}, xgb.DMatrix(x, y), 1, xgb_model=ours.save_raw())
    assert resumed.num_boosted_rounds() == 5


def test_a_revision_that_fails_loses_no_tree():
    x, y = coarse("logistic")
    model = fit(x, y, TASKS["logistic"])
    want = margins(model, x)
    model.set_param({"process_type": "update", "updater": "refresh"})
    with pytest.raises(ValueError, match="labels"):
        model.update(xgb.DMatrix(x, y + 5), 0)
    same(margins(model, x), want)
    with pytest.raises(ValueError, match="all 5"):
        xgb.train(
            {"process_type": "update", "updater": "prune"}, xgb.DMatrix(x, y), 6, xgb_model=model
        )


@pytest.mark.parametrize("task", ["squared", "logistic", "poisson"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"updater": "shotgun", "nthread": 1},
        {"alpha": 0.05, "lambda": 0.2, "eta": 0.8},
        {"feature_selector": "greedy", "top_k": 2},
        {"feature_selector": "thrifty", "top_k": 3},
    ],
    ids=str,
)
def test_linear_weights_are_xgboosts(task, params):
    x, y = coarse(task, missing=0.1)
    for table in (x, scipy.sparse.csr_matrix(np.nan_to_num(x))):
        assert_alike(
            table, y, {**LINEAR, **TASKS[task], **params}, 6, weight=1 + np.arange(1500) % 2
        )


def test_a_linear_model_converges_to_least_squares_at_any_scale():
    x, y = smooth()
    want = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y)[0][:5]
    for selector in ["cyclic", "shuffle", "random", "greedy", "thrifty"]:
        model = fit(x * 1e-6, y, {**LINEAR, "feature_selector": selector}, 60)
        booster = json.loads(model.save_raw("json"))["learner"]["gradient_booster"]
        close(np.array(booster["model"]["weights"][:5]) * 1e-6, want, 1e-4)


def test_tolerance_stops_a_linear_model():
    x, y = smooth()
    early, late = (fit(x, y, {**LINEAR, "tolerance": 0.05}, rounds) for rounds in (8, 30))
    same(margins(early, x), margins(late, x))
    assert not np.array_equal(margins(fit(x, y, LINEAR, 30), x), margins(late, x))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({**VECTORS, "tree_method": "exact"}, "vector leaves"),
        ({"updater": "prune"}, "process_type=update"),
        ({"process_type": "update"}, "`refresh`, `prune`"),
        ({"updater": "shotgun"}, "gblinear"),
        ({"booster": "gblinear", "feature_selector": "greedy"}, "coord_descent"),
        ({"tree_method": "exact", "colsample_bynode": 0.5}, "colsample_bylevel"),
    ],
    ids=str,
)
def test_what_cannot_go_together_is_refused(params, message):
    with pytest.raises(ValueError, match=message):
        fit(*several(), params)


def test_a_method_refuses_data_that_it_cannot_read():
    for params in [{"tree_method": "exact"}, LINEAR]:
        with pytest.raises(ValueError, match="categorical"):
            fit(*shops(), params)
        with pytest.raises(ValueError, match="`DMatrix`"):
            xgb.train(params, xgb.QuantileDMatrix(*coarse()))
    with pytest.raises(ValueError, match="column 0 holds an infinite"):
        fit(np.array([[np.inf], [1]]), [0, 1], LINEAR)


@pytest.mark.parametrize(
    "params", [{"max_depth": 3, **LINEAR}, {"tolerance": 0.1}, {"quantile_alpha": 0.9}], ids=str
)
def test_a_parameter_of_another_method_gets_a_warning(params):
    with pytest.warns(UserWarning, match=f"`{next(iter(params))}` is not used"):
        fit(*coarse(), params)


def test_a_revised_model_grows_on_however_it_is_copied():
    data = xgb.DMatrix(*coarse(rows=200))
    revised = xgb.train(
        {"process_type": "update", "updater": "refresh"}, data, 6, xgb_model=xgb.train({}, data, 6)
    )
    for model in (revised, pickle.loads(pickle.dumps(revised)), revised[:]):
        assert xgb.train({}, data, 2, xgb_model=model).num_boosted_rounds() == 8


def test_early_stopping_under_dropout_ends_with_the_model_that_scored_best():
    (x, y), (other, want) = smooth(200), smooth(200, seed=1)
    model = xgb.XGBRegressor(**DROPOUT, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(x, y, eval_set=[(other, want)], verbose=False)
    assert len(model.evals_result()["validation_0"]["rmse"]) == model.best_iteration + 4
    close(np.sqrt(np.mean((model.predict(other) - want) ** 2)), model.best_score)


def test_feature_weights_follow_their_columns_names():
    x, y = coarse(rows=200)
    frame = pd.DataFrame(x, columns=list("abcde"))
    data = xgb.DMatrix(frame[list("edcba")], y, feature_weights=[1, 0, 0, 0, 0])
    model = xgb.train({"colsample_bytree": 0.2}, data, 3, xgb_model=fit(frame, y, rounds=1))
    assert set(model[1:].get_score()) == {"e"}
