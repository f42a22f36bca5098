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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["Regressor", "Classifier", "RFRegressor", "RFClassifier"])
def test_the_checks_of_scikit_learn(name):
    # As for scikit-learn's own forests, weights equal repeated rows only if rows are not sampled.
    check_estimator(getattr(xgb, f"XGB{name}")(n_estimators=20, subsample=1))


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
        "callback.TrainingCheckPoint",
        "callback.CallbackContainer",
        "cv",
        "DataIter",
        "DMatrix.set_info",
        "DMatrix.slice",
        "DMatrix.save_binary",
        "ExtMemQuantileDMatrix",
        "Booster.dump_model",
        "Booster.get_dump",
        "Booster.get_split_value_histogram",
        "XGBModel.apply",
        "XGBRanker",
        "XGBRanker.fit",
        "XGBRFClassifier",
        "interpret.shap_values",
        "plot_importance",
        "plot_tree",
        "to_graphviz",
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


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("task", ["squared", "softprob"])
def test_a_linear_model_has_coefficients(task):
    x, y = coarse(task)
    kind = "XGBRegressor" if task == "squared" else "XGBClassifier"
    options = {"booster": "gblinear", "updater": "coord_descent", "base_score": 0}
    ours, theirs = (getattr(lib, kind)(**options).fit(x, y) for lib in (xgb, xgboost))
    close(x @ ours.coef_.T + ours.intercept_, theirs.predict(x, output_margin=True), 1e-3)
    close(ours.intercept_, theirs.intercept_, 1e-3)
    assert ours.feature_importances_.shape == theirs.feature_importances_.shape


def test_a_linear_model_predicts_after_early_stopping(xy):
    x, y = xy
    model = xgb.XGBRegressor(booster="gblinear", early_stopping_rounds=2)
    model.fit(x, y, eval_set=[(x, -y)], verbose=False)
    assert model.best_iteration == 0
    same(model.predict(x), model.get_booster().inplace_predict(x))


def test_trees_have_leaves_and_an_intercept_but_no_coefficients():
    x, y = coarse()
    ours, theirs = (lib.XGBRegressor(**SMALL).fit(x, y) for lib in (xgb, xgboost))
    same(ours.apply(x, (0, 3)), theirs.apply(x, (0, 3)))
    close(ours.intercept_, np.ravel(theirs.intercept_))
    assert not hasattr(ours, "coef_")


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_several_targets_match_xgboost(strategy):
    x, y = coarse()
    y = np.c_[y, x[:, 4] - y]
    options = SMALL | {"multi_strategy": strategy, "base_score": 0}
    ours, theirs = (lib.XGBRegressor(**options).fit(x, y) for lib in (xgb, xgboost))
    close(ours.predict(x), theirs.predict(x), 1e-5)


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("kind", ["XGBRFRegressor", "XGBRFClassifier"])
def test_a_forest_is_one_round_that_scores_as_xgboosts(kind):
    x, y = coarse("squared" if "Regressor" in kind else "logistic")
    with pytest.warns(FutureWarning, match=kind):
        forest = getattr(xgb, kind)(n_estimators=20)
    ours, theirs = clone(forest).fit(x[:1000], y[:1000]), getattr(xgboost, kind)(n_estimators=20)
    booster = ours.get_booster()
    assert (booster.num_boosted_rounds(), len(set(booster.get_dump()))) == (1, 20)
    expected = theirs.fit(x[:1000], y[:1000]).score(x[1000:], y[1000:])
    assert ours.score(x[1000:], y[1000:]) == pytest.approx(expected, abs=0.03)
    with pytest.raises(NotImplementedError, match="one round"):
        forest.set_params(early_stopping_rounds=2).fit(x, y)


def test_constraints_and_weights_of_named_columns():
    x, y = coarse()
    frame = pd.DataFrame(x, columns=list("abcde"))
    by_name = {"monotone_constraints": {"b": -1}, "interaction_constraints": [["a", "c"], ["b"]]}
    by_place = {"monotone_constraints": "(0,-1,0,0,0)", "interaction_constraints": "[[0,2],[1]]"}
    named, placed = (xgb.XGBRegressor(**SMALL, **c).fit(frame, y) for c in (by_name, by_place))
    same(named.predict(frame), placed.predict(frame))
    with pytest.raises(xgb.XGBoostError, match="'b', which is not"):
        xgb.XGBRegressor(**by_name).fit(x, y)
    model = xgb.XGBRegressor(colsample_bynode=0.2, feature_weights=[0, 0, 0, 0, 1], **SMALL)
    same(model.fit(frame, y).feature_importances_, [0, 0, 0, 0, 1])


def test_an_estimator_refuses_the_file_of_another_kind(tmp_path, xy):
    xgboost.XGBRanker(n_estimators=1).fit(xy[0], xy[1] > 0, group=[200]).save_model(
        tmp_path / "m.json"
    )
    with pytest.raises(TypeError, match="ranker"):
        xgb.XGBRegressor().load_model(tmp_path / "m.json")
    ranker = xgb.XGBRanker(objective="rank:map")
    ranker.load_model(tmp_path / "m.json")
    assert (ranker.objective, ranker.get_booster().attributes()) == ("rank:ndcg", {})
