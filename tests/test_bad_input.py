"""Bad input gets an error or a warning that names the cause."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from support import fit, r2, same, shops

import tensorwood.boost as xgb


def test_infinities_are_the_most_extreme_values():
    x = np.array([[-np.inf], [-1e300], [-1], [1], [1e300], [np.inf]])
    y = [0, 0, 1, 2, 3, 3]
    for matrix in (xgb.DMatrix, xgb.QuantileDMatrix):
        booster = xgb.train({"eta": 1, "lambda": 0}, matrix(x.astype("f8"), y), 1)
        booster = xgb.Booster(model_file=booster.save_raw("json"))
        same(booster.inplace_predict(x), y)
        same(booster.predict(xgb.DMatrix(x)), y)


@pytest.mark.parametrize("label", [np.nan, None, np.inf, 1e300])
def test_a_label_that_is_not_a_finite_number_is_named(xy, label):
    x, y = xy
    with pytest.raises(xgb.XGBoostError, match="row 17"):
        fit(x, [*y[:17], label, *y[18:]])


@pytest.mark.parametrize(
    "column", [1_700_000_000 + np.arange(60), 1.7e9 + np.arange(60), np.arange(60) * 1e-50]
)
def test_a_column_whose_values_merge_in_float32_is_named(column):
    with pytest.warns(UserWarning, match="stamp") as seen:
        xgb.XGBRegressor(n_estimators=1).fit(pd.DataFrame({"stamp": column}), np.arange(60))
    assert seen[0].filename == __file__


@pytest.mark.parametrize("scale", [1e-5, 1e-4, 1e20])
def test_labels_of_any_scale_are_learnt(xy, scale):
    x, y = xy
    assert r2(fit(x, y * scale, rounds=20).inplace_predict(x), y * scale) > 0.99


def test_labels_that_merge_in_float32_get_a_warning(xy):
    with pytest.warns(UserWarning, match="label"):
        fit(xy[0], xy[1] + 1.7e9)


@pytest.mark.parametrize("weight", [np.r_[-1, np.ones(199)], np.zeros(200), np.full(200, np.nan)])
def test_impossible_weights(xy, weight):
    with pytest.raises(xgb.XGBoostError, match="weigh"):
        fit(*xy, weight=weight)


@pytest.mark.parametrize("estimator", [xgb.XGBRegressor, xgb.XGBClassifier])
def test_no_rows_to_train_on(estimator):
    with pytest.raises(xgb.XGBoostError, match="row"):
        estimator().fit(np.empty((0, 3)), [])


def test_no_rows_to_predict(xy):
    x, y = xy
    assert xgb.XGBRegressor(n_estimators=2).fit(x, y).predict(x[:0]).shape == (0,)
    classifier = xgb.XGBClassifier(n_estimators=2).fit(x, np.arange(200) % 3)
    assert classifier.predict(x[:0]).shape == (0,)
    assert classifier.predict_proba(x[:0]).shape == (0, 3)
    assert classifier.get_booster().predict(xgb.DMatrix(x[:0])).shape == (0, 3)


def test_a_nan_gradient_is_named_by_round_and_row(xy):
    rounds = iter([0, 0, np.nan])

    def objective(margin, data):
        gradient = margin - data.get_label()
        gradient[17] = next(rounds)
        return gradient, np.ones(200)

    with pytest.raises(xgb.XGBoostError, match=r"round 2.*row 17|row 17.*round 2"):
        xgb.train({}, xgb.DMatrix(*xy), 3, obj=objective)


def test_a_misspelt_parameter_gets_a_suggestion(xy):
    with pytest.warns(UserWarning, match="max_dpeth.*max_depth"):
        fit(*xy, {"max_dpeth": 3})


@pytest.mark.parametrize(
    "params",
    [{"eta": -1}, {"max_depth": 2.5}, {"subsample": 0}, {"max_bin": 1}, {"objective": "reg:no"}],
    ids=str,
)
def test_a_bad_parameter_is_named_and_changes_nothing(xy, params):
    booster = fit(*xy)
    before = booster.save_raw()
    with pytest.raises(xgb.XGBoostError, match=next(iter(params))):
        booster.set_param({"alpha": 3} | params)
    assert booster.save_raw() == before


@pytest.mark.parametrize("width", [2, 4])
def test_dense_data_of_another_width(xy, width):
    booster, x = fit(*xy), np.ones((5, width))
    for predict in (booster.inplace_predict, lambda x: booster.predict(xgb.DMatrix(x))):
        with pytest.raises(xgb.XGBoostError, match=f"3 columns.* {width}"):
            predict(x)


@pytest.mark.parametrize("field", ["label", "weight", "base_margin"])
@pytest.mark.parametrize("shape", [199, 400, (100, 2), (200, 1, 1)])
def test_a_field_of_another_shape(xy, field, shape):
    with pytest.raises(xgb.XGBoostError):
        xgb.train({}, xgb.DMatrix(xy[0], **{"label": xy[1], field: np.ones(shape)}))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((2, 2, 2)), "dimensions"),
        (np.ones((2, 2), complex), "(?i)complex"),
        (3.5, "float"),
        (None, "NoneType"),
        ([[1, 2], [3]], "length"),
        ({"a": [1, 2], "b": [1]}, "1 rows"),
        (pd.DataFrame({"mixed": [1.5, "two"]}), "mixed"),
        (pd.DataFrame({"nested": [[1], [2]]}), "nested"),
        (pd.DataFrame([[1, 2]], columns=["twin", "twin"]), "twin"),
    ],
)
def test_data_that_is_not_a_table(data, message):
    with pytest.raises((xgb.XGBoostError, TypeError), match=message):
        xgb.DMatrix(data)


@pytest.mark.parametrize(("array", "value"), [("indices", 9), ("indices", -1), ("indptr", 99)])
def test_a_corrupt_sparse_matrix(array, value):
    matrix = scipy.sparse.csr_matrix(np.ones((3, 3)))
    getattr(matrix, array)[1] = value
    with pytest.raises(xgb.XGBoostError):
        xgb.DMatrix(matrix)


def test_string_labels_point_to_the_classifier():
    with pytest.raises(xgb.XGBoostError, match="XGBClassifier"):
        xgb.DMatrix([[1], [2]], ["a", "b"])


def test_what_is_not_supported_is_refused(xy):
    x, y = xy
    for name, call in {
        "predict_type": lambda: fit(x, y).inplace_predict(x, predict_type="leaf"),
        "enable_categorical": lambda: xgb.DMatrix(*shops(), enable_categorical=False),
    }.items():
        with pytest.raises(xgb.XGBoostError, match=name):
            call()


def test_an_empty_booster_neither_predicts_nor_saves(xy):
    for call in (lambda: xgb.Booster().inplace_predict(xy[0]), xgb.Booster().save_raw):
        with pytest.raises(xgb.XGBoostError):
            call()


def test_weights_that_allow_no_split_get_a_warning(xy):
    data = xgb.DMatrix(*xy, weight=np.full(200, 1 / 200))
    with pytest.warns(UserWarning, match="scale the weights"):
        xgb.train({}, data, 2)
    assert xgb.train({"min_child_weight": 0.01}, data, 2).predict(data).std() > 0


def test_an_evaluation_set_without_rows_is_refused(xy):
    x, y = xy
    with pytest.raises(xgb.XGBoostError, match="needs rows"):
        xgb.XGBRegressor(early_stopping_rounds=3).fit(x, y, eval_set=[(x[:0], y[:0])])


def test_a_slice_takes_only_row_numbers(xy):
    data = xgb.DMatrix(*xy)
    with pytest.raises(TypeError, match="flatnonzero"):
        data.slice(xy[1] > 0)
    with pytest.raises(xgb.XGBoostError, match="from 0"):
        data.slice([-1])
