"""The scikit-learn estimators."""

import inspect
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import close, coarse, fit, same, shops

import tensorwood.boost as xgb

SMALL = {"n_estimators": 5, "max_depth": 3, "min_child_weight": 8}


DEPARTURES = {
    "check_complex_data": "wants scikit-learn's own wording",
    "check_estimators_empty_data_messages": "wants scikit-learn's own wording",
    "check_fit2d_predict1d": "wants scikit-learn's own wording",
    "check_n_features_in_after_fitting": "wants scikit-learn's own wording",
    "check_fit1d": "one dimension is one column, as in XGBoost",
    "check_regressor_multioutput": "predictions are float32, as in XGBoost",
    "check_supervised_y_2d": "a column of labels needs no warning",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [xgb.XGBRegressor, xgb.XGBClassifier])
def test_the_checks_of_scikit_learn(estimator):
    check_estimator(estimator(n_estimators=20), expected_failed_checks=DEPARTURES)


@pytest.mark.skipif(xgboost.__version__ != "3.4.1", reason="signatures differ between versions")
@pytest.mark.parametrize(
    "path",
    [
        "train",
        "DMatrix",
        "QuantileDMatrix",
        "Booster",
        "Booster.predict",
        "Booster.inplace_predict",
        "XGBModel",
        "XGBClassifier.fit",
        "XGBClassifier.predict_proba",
        "XGBRegressor.predict",
        "callback.EarlyStopping",
    ],
)
def test_signatures(path):
    def parameters(function):
        for name in path.split("."):
            function = getattr(function, name)
        found = inspect.signature(function).parameters.values()
        return [(p.name, p.kind, str(p.default)) for p in found if p.name != "self"]

    assert parameters(xgb) == parameters(xgboost)


@pytest.mark.parametrize("task", ["logistic", "softprob"])
def test_the_classifier_matches_xgboost(task):
    x, y = coarse(task)
    ours, theirs = (lib.XGBClassifier(**SMALL).fit(x, y) for lib in (xgb, xgboost))
    close(ours.predict_proba(x), theirs.predict_proba(x), 1e-5)
    same(ours.predict(x), theirs.predict(x))
    close(ours.feature_importances_, theirs.feature_importances_, 1e-4)
    loaded = xgb.XGBClassifier()
    loaded.load_model(theirs.get_booster().save_raw())
    same(loaded.predict(x), theirs.predict(x))


def test_the_regressor_matches_xgboost():
    x, y = coarse()
    options = {"sample_weight": abs(y), "eval_set": [coarse(seed=1)], "verbose": False}
    ours, theirs = (
        library.XGBRegressor(**SMALL, eval_metric=mean_absolute_error).fit(x, y, **options)
        for library in (xgb, xgboost)
    )
    close(ours.predict(x), theirs.predict(x), 1e-5)
    for metric, scores in theirs.evals_result()["validation_0"].items():
        close(ours.evals_result()["validation_0"][metric], scores, 1e-5)


def test_a_custom_objective_matches_xgboost():
    def objective(label, margin):
        return np.tanh(margin - label), np.ones_like(margin)

    x, y = coarse()
    models = (lib.XGBRegressor(**SMALL, objective=objective).fit(x, y) for lib in (xgb, xgboost))
    close(*(model.predict(x) for model in models), 1e-5)


def test_several_tags_for_a_row_match_xgboost():
    x, y = coarse("logistic")
    y = np.c_[y, x[:, 4] > y]
    ours, theirs = (lib.XGBClassifier(**SMALL).fit(x, y) for lib in (xgb, xgboost))
    close(ours.predict_proba(x), theirs.predict_proba(x), 1e-5)
    same(ours.predict(x), theirs.predict(x))


@pytest.mark.parametrize("hold", [np.array, list, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize(
    "classes",
    [
        ["no", "sí"],
        ["b", "a", "東"],
        [-1, 1],
        [2**60, 2**60 + 1, 5],
        [0.5, 1.5],
        [True, False],
        [1],
        ["x"],
    ],
    ids=str,
)
def test_any_labels_work_and_are_saved(classes, hold, tmp_path):
    x = np.arange(60).reshape(-1, 1) % len(classes)
    y = [classes[i] for i in x[:, 0]]
    model = xgb.XGBClassifier(n_estimators=5)
    model.fit(x, hold(y), eval_set=[(x[:1], y[:1])], verbose=False)
    model.save_model(tmp_path / "model.json")
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    for each in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert repr(each.classes_.tolist()) == repr(sorted(classes))
        assert each.predict(x).tolist() == y
        close(each.predict_proba(x).sum(1), np.ones(60))
        assert each.predict_proba(x).shape == (60, len(classes))


@pytest.mark.parametrize("objective", ["multi:softmax", "multi:softprob", "binary:logitraw"])
def test_probabilities_under_any_objective(objective):
    x, y = coarse("logistic")
    model = xgb.XGBClassifier(n_estimators=9, objective=objective).fit(x, y)
    probabilities = model.predict_proba(x)
    assert probabilities.min() > 0
    close(probabilities.sum(1), np.ones(len(y)))
    assert model.score(x, y) > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b", "a"], "row 1"),
        ([0, 1, np.nan, 1], "row 2"),
        (pd.array([0, 1, 1, None]), "row 3"),
        (["a", 1, "b", 2], "mix"),
        ([0.1, 0.2, 0.3, 0.4], "XGBRegressor"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(xgb.XGBoostError, match=message):
        xgb.XGBClassifier().fit(np.eye(4), y)


def test_an_evaluation_label_that_training_lacks_is_named():
    with pytest.raises(xgb.XGBoostError, match="'c'"):
        xgb.XGBClassifier().fit(np.eye(2), ["a", "b"], eval_set=[(np.eye(2), ["a", "c"])])


def test_training_on_keeps_the_classes_of_the_first_model():
    x, y = coarse("softprob")
    y = np.array(["a", "b", "c"])[y]
    first = xgb.XGBClassifier(**SMALL).fit(x, y)
    second = xgb.XGBClassifier(**SMALL).fit(x[y != "a"], y[y != "a"], xgb_model=first)
    same(second.classes_, first.classes_)
    same(second.predict_proba(x, iteration_range=(0, 5)), first.predict_proba(x))
    assert second.get_booster().num_boosted_rounds() == 10


def test_an_estimator_stops_at_the_best_round_and_its_booster_does_not(tmp_path):
    x, y = coarse()
    model = xgb.XGBRegressor(early_stopping_rounds=3, learning_rate=1)
    model.fit(x, y, eval_set=[coarse(seed=1)], verbose=False).save_model(tmp_path / "model.ubj")
    loaded = xgb.XGBRegressor()
    loaded.load_model(tmp_path / "model.ubj")
    booster = model.get_booster()
    assert booster.num_boosted_rounds() == loaded.best_iteration + 4
    same(
        loaded.predict(x), booster.inplace_predict(x, iteration_range=(0, model.best_iteration + 1))
    )
    assert not np.array_equal(loaded.predict(x), booster.inplace_predict(x))


def test_a_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), xgb.XGBClassifier(n_estimators=9))
    search = GridSearchCV(pipeline, {"xgbclassifier__max_depth": [1, 4]}, cv=2, scoring="roc_auc")
    assert search.fit(*coarse("logistic")).best_params_ == {"xgbclassifier__max_depth": 4}


def test_keyword_parameters_survive_cloning(xy):
    model = clone(xgb.XGBRegressor(n_estimators=5, eta=0.1).set_params(alpha=2, max_depth=2))
    assert repr(model) == "XGBRegressor(max_depth=2, n_estimators=5, eta=0.1, alpha=2)"
    want = fit(*xy, {"eta": 0.1, "alpha": 2, "max_depth": 2})
    same(model.fit(*xy).predict(xy[0]), want.inplace_predict(xy[0]))


def test_what_an_estimator_knows_before_and_after_fitting():
    x, y = shops()
    model = xgb.XGBRegressor(n_estimators=2)
    with pytest.raises(NotFittedError):
        model.predict(x)
    want = model.fit(x, y).predict(x)
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, list(x))
    with pytest.raises(xgb.XGBoostError):
        model.fit(x, y[1:])
    with pytest.raises(TypeError, match="XGBClassifier"):
        model.load_model(xgb.XGBClassifier(**SMALL).fit(x, y > 0).get_booster().save_raw())
    same(model.predict(x), want)
