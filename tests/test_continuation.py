"""Training on from a model, and the prediction cache."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from support import TASKS, close, coarse, fit, margins, same, shops, trees

import tensorwood.boost as xgb


@pytest.mark.parametrize("via", ["booster", "json", "ubj", "bytes", "pickle"])
@pytest.mark.parametrize("task", ["squared", "softprob"])
def test_training_in_two_parts_equals_training_in_one(task, via, tmp_path):
    x, y = shops(task)
    params = TASKS[task] | {"eta": 0.01, "max_depth": 3, "subsample": 0.7, "seed": 5}
    first = start = fit(x, y, params, 3)
    if via == "bytes":
        start = first.save_raw()
    elif via == "pickle":
        start = pickle.loads(pickle.dumps(first))
    elif via != "booster":
        first.save_model(start := tmp_path / f"model.{via}")
    # The parameters come from the model.
    resumed = xgb.train({}, xgb.DMatrix(x, y), 4, xgb_model=start)
    assert resumed.save_raw() == fit(x, y, params, 7).save_raw()
    assert first.num_boosted_rounds() == 3


def test_new_parameters_outrank_the_remembered_ones(xy):
    resumed = xgb.train({"max_depth": 1}, xgb.DMatrix(*xy), 1, xgb_model=fit(*xy, {"max_depth": 4}))
    assert len(trees(resumed)[-1]["left_children"]) == 3


def test_training_on_from_xgboost_matches_xgboost():
    x, y = coarse("logistic")
    params = TASKS["logistic"] | {"max_depth": 3}
    start = fit(x, y, params, 3, xgboost).save_raw()
    ours, theirs = (
        lib.train(params, lib.DMatrix(x, y), 3, xgb_model=start) for lib in (xgb, xgboost)
    )
    close(margins(ours, x), margins(theirs, x), 1e-5)


def test_training_on_matches_categories_and_columns_by_name():
    x, y = shops()
    params = {"max_depth": 3, "min_child_weight": 20}
    shuffled = x.assign(shop=x.shop.cat.reorder_categories(x.shop.cat.categories[::-1])).iloc[
        :, ::-1
    ]
    resumed = xgb.train({}, xgb.DMatrix(shuffled, y), 3, xgb_model=fit(x, y, params, 2))
    close(resumed.inplace_predict(x), fit(x, y, params, 5).inplace_predict(x))


@pytest.mark.parametrize("matrix", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize("named", [True, False])
def test_training_on_learns_new_categories(matrix, named):
    def table(codes):
        names = pd.Series(codes).map({0: "m", 1: "z", 2: "a", 3: "n"})
        return pd.DataFrame({"kind": names}) if named else codes[:, None]

    def train(codes, rounds, start=None, **params):
        labels = np.array([0, 1, 5, -5, 1])[np.nan_to_num(codes, nan=4).astype(int)]
        data = matrix(table(codes), labels, feature_types=["c"])
        return xgb.train(params, data, rounds, xgb_model=start)

    every = np.array([0, 1, 2, 3, np.nan])
    for first in ([0, 1, np.nan], [1, 0, 0, 0, 1]):
        start = train(np.tile(first, 50), 5)
        resumed = train(np.tile(every, 50), 40, start)
        want = start.inplace_predict(table(every))
        same(resumed.inplace_predict(table(every), iteration_range=(0, 5)), want)
        got = resumed.inplace_predict(table(every))
        close(got, [0, 1, 5, -5, 1], 1e-2)
        oracle = xgboost.Booster(model_file=resumed.save_raw())
        given = table(every).astype("category") if named else table(every)
        close(oracle.inplace_predict(given), got)


@pytest.mark.parametrize("later", [[1, 2, 1000], [1.0, 2.0, 2.5], ["1", "2", "x"]])
def test_new_categories_may_be_of_another_type(later):
    first, later = (
        pd.DataFrame({"kind": pd.Categorical(np.tile(names, 50))})
        for names in (np.int8([1, 2]), later)
    )
    data = xgb.DMatrix(later, [0, 1, 7] * 50)
    resumed = xgb.train({}, data, 40, xgb_model=fit(first, [0, 1] * 50))
    close(resumed.inplace_predict(later[:3]), [0, 1, 7], 1e-2)
    close(resumed.inplace_predict(first[:2]), [0, 1], 1e-2)


def test_training_on_remembers_a_new_missing_marker(xy):
    x, y = xy
    marked = np.where(x > 0.5, -999, x)
    data = xgb.DMatrix(marked, y, missing=-999)
    resumed = xgb.train({}, data, 5, xgb_model=fit(x, y))
    same(resumed.inplace_predict(marked), resumed.predict(data))
    with pytest.warns(UserWarning, match="remembers -999"):
        xgb.train({}, xgb.DMatrix(x, y, missing=0), 1, xgb_model=resumed)


def test_a_loaded_estimator_trains_on_with_its_objective(xy):
    x, y = xy[0], xy[1] > 0
    whole = xgb.XGBRegressor(objective="reg:logistic", n_estimators=4).fit(x, y)
    half = xgb.XGBRegressor(objective="reg:logistic", n_estimators=2).fit(x, y)
    loaded = xgb.XGBRegressor(n_estimators=2)
    loaded.load_model(half.get_booster().save_raw())
    same(loaded.fit(x, y, xgb_model=loaded).predict(x), whole.predict(x))


def test_training_on_with_binned_evaluation_data_only_warns():
    x = np.random.default_rng(0).normal(size=(3, 2000, 2))
    y = x.sum(2)
    start, data = fit(x[0], y[0]), xgb.QuantileDMatrix(x[1], y[1])
    evals, log = [(xgb.QuantileDMatrix(x[2], y[2], ref=data), "test")], {}
    with pytest.warns(UserWarning, match="approximate"):
        resumed = xgb.train({}, data, 2, evals=evals, evals_result=log, xgb_model=start)
    rmse = np.sqrt(np.mean((resumed.inplace_predict(x[2]) - y[2]) ** 2))
    assert log["test"]["rmse"][-1] == pytest.approx(rmse, rel=0.05)
    with pytest.raises(xgb.XGBoostError, match="inside one of"):
        xgb.train({}, xgb.DMatrix(x[1], y[1]), 2, evals=evals, xgb_model=start)


def assert_fresh(booster, data, x, y, base_margin=None):
    """The cache agrees with a prediction that has none."""
    predicted = booster.inplace_predict(x, base_margin=base_margin)
    same(booster.predict(data), predicted)
    rmse = float(booster.eval(data).split(":")[1])
    assert rmse == pytest.approx(np.sqrt(np.mean((predicted - y) ** 2)), rel=1e-5)


@pytest.mark.parametrize("matrix", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_the_cache_follows_every_change(matrix):
    (x, y), (other_x, other_y) = coarse(), coarse(seed=1)
    data, other = matrix(x, y), xgb.DMatrix(other_x, other_y)
    booster = xgb.Booster({"subsample": 0.5}, [data, other])
    for i, rows in enumerate([data, data, other, data]):
        booster.update(rows, i)
        assert_fresh(booster, data, x, y)
        assert_fresh(booster, other, other_x, other_y)

    booster.load_model(fit(x, -y, rounds=4).save_raw())
    assert_fresh(booster, data, x, y)
    data.set_label(2 * y)
    assert_fresh(booster, data, x, 2 * y)
    for margin in (x[:, 0], x[:, 1]):
        data.set_base_margin(margin)
        assert_fresh(booster, data, x, 2 * y, margin)
        twin = xgb.Booster(model_file=booster.save_raw())
        booster.update(data, 0)
        twin.update(matrix(x, 2 * y, base_margin=margin), 0)
        assert booster.save_raw() == twin.save_raw()


def test_new_weights_and_max_bin_take_effect_between_rounds(xy):
    data, weight = xgb.DMatrix(*xy), np.arange(200.0)
    booster = xgb.Booster({"max_bin": 32})
    booster.update(data, 0)
    for change in (lambda: data.set_weight(weight), lambda: booster.set_param("max_bin", 4)):
        change()
        twin = xgb.Booster(model_file=booster.save_raw())
        booster.update(data, 0)
        twin.update(xgb.DMatrix(*xy, weight=weight), 0)
        assert booster.save_raw() == twin.save_raw()


def test_a_matrix_at_a_freed_address_is_not_taken_for_the_old_one(xy):
    x, y = xy
    booster = fit(x, y)
    for shift in range(20):
        assert_fresh(booster, xgb.DMatrix(x + shift / 10, y), x + shift / 10, y)


def test_a_matrix_owns_its_values(xy):
    x, y = (a.astype("f4") for a in xy)
    want, data = fit(x, y).save_raw(), xgb.DMatrix(x, y)
    x[:], y[:] = 0, 0
    assert xgb.train({}, data, 5).save_raw() == want


def test_a_configuration_brings_an_intercept_only_if_it_was_given_one():
    x, y = coarse(rows=200)
    estimated, given = (fit(x, y, params, 1).save_config() for params in ({}, {"base_score": 7}))
    data, trained = xgb.DMatrix(x, y + 100), fit(x, y + 100)
    want = margins(trained, x)
    for config, start in [(estimated, y.mean() + 100), (given, 7)]:
        trained.load_config(config)
        same(margins(trained, x), want)
        fresh = xgb.Booster()
        fresh.load_config(config)
        fresh.set_param("eta", 0)
        fresh.update(data, 0)
        assert fresh.predict(data) == pytest.approx(start)


def test_a_look_before_the_first_round_changes_nothing():
    x, y = coarse(rows=200)
    data = xgb.DMatrix(x, y + 100)
    model = xgb.Booster({}, [data])
    model.eval(data)
    model.update(data, 0)
    assert model.save_raw() == xgb.train({}, data, 1).save_raw()


def test_parameters_that_were_set_outlast_loading():
    x, y = coarse(rows=200)
    model = xgb.Booster({"max_depth": 1, "eval_metric": "mae", "objective": "count:poisson"})
    model.load_model(fit(x, y, {"max_depth": 4}, 1).save_raw())
    model.update(xgb.DMatrix(x, y), 1)
    assert model.get_dump()[1].count("leaf") == 2
    assert "mae" in model.eval(xgb.DMatrix(x, y))


def test_a_pickle_keeps_an_intercept_that_has_changed_its_link():
    x, y = coarse("logistic", rows=200)
    model = fit(x, y, {"objective": "binary:logistic", "base_score": 0.3})
    model.set_param("objective", "binary:logitraw")
    same(pickle.loads(pickle.dumps(model)).inplace_predict(x), model.inplace_predict(x))


def test_a_first_batch_need_not_have_every_class():
    x, y = coarse("softprob", rows=300)
    first = xgb.XGBClassifier(n_estimators=1, num_class=3).fit(x[y < 2], y[y < 2])
    model = xgb.XGBClassifier(n_estimators=60, min_child_weight=0).fit(x, y, xgb_model=first)
    same(model.classes_, [0, 1, 2])
    assert model.score(x, y) > 0.9
