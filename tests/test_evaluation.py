"""Metrics, early stopping and callbacks."""

import numpy as np
import pytest
import scipy.special
import xgboost
from sklearn.metrics import log_loss
from support import TASKS, close, coarse, same

import tensorwood.boost as xgb


def watch(library, task, params=(), rounds=4, weighted=False, **options):
    weight = np.random.default_rng(2).uniform(0.1, 2, 400) if weighted else None
    data = library.DMatrix(*coarse(task))
    test = library.DMatrix(*coarse(task, 400, seed=1), weight=weight)
    params = TASKS[task] | {"max_depth": 3, "min_child_weight": 8} | dict(params)
    log = {}
    options = {"evals": [(data, "train"), (test, "test")], "verbose_eval": False} | options
    return library.train(params, data, rounds, evals_result=log, **options), log


def assert_same_log(ours, theirs):
    assert [(data, list(scores)) for data, scores in ours.items()] == [
        (data, list(scores)) for data, scores in theirs.items()
    ]
    for data, scores in theirs.items():
        for metric, history in scores.items():
            close(ours[data][metric], history, 1e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("task", "metrics"),
    [
        *((task, None) for task in TASKS if task != "logitraw"),
        ("squared", ["rmse", "mae", "mape"]),
        ("reg-logistic", ["rmsle", "mphe"]),
        ("logistic", ["logloss", "error", "error@0.7", "auc", "aucpr"]),
        ("softprob", ["mlogloss", "merror", "auc"]),
        ("softmax", ["merror", "mlogloss"]),
    ],
    ids=str,
)
def test_metrics(task, metrics, weighted):
    params = {"eval_metric": metrics} if metrics else {}
    assert_same_log(*(watch(lib, task, params, weighted=weighted)[1] for lib in (xgb, xgboost)))


def test_the_log_loss_of_raw_margins_is_that_of_their_probabilities():
    # XGBoost takes the logarithm of the margins themselves.
    booster, log = watch(xgb, "logitraw")
    x, y = coarse("logitraw")
    want = log_loss(y, scipy.special.expit(booster.inplace_predict(x)))
    assert log["train"]["logloss"][-1] == pytest.approx(want, rel=1e-5)


@pytest.mark.parametrize("custom_objective", [False, True])
def test_a_custom_metric_sees_margins_only_beside_a_custom_objective(custom_objective):
    def objective(margin, data):
        return margin - data.get_label(), np.ones_like(margin)

    options = {
        "custom_metric": lambda predicted, data: ("mean", predicted.mean() + data.num_row()),
        "obj": objective if custom_objective else None,
    }
    assert_same_log(*(watch(lib, "logistic", **options)[1] for lib in (xgb, xgboost)))


@pytest.mark.parametrize(
    ("metric", "options"),
    [("logloss", {}), ("auc", {}), (["auc", "error"], {}), ("logloss", {"maximize": True})],
    ids=str,
)
def test_early_stopping(metric, options):
    params = {"eval_metric": metric, "eta": 0.9}
    ours, theirs = (
        watch(lib, "logistic", params, 200, early_stopping_rounds=3, **options)[0]
        for lib in (xgb, xgboost)
    )
    assert ours.num_boosted_rounds() == theirs.num_boosted_rounds() < 200
    assert ours.best_iteration == theirs.best_iteration
    assert ours.best_score == pytest.approx(theirs.best_score, rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [{"save_best": True}, {"min_delta": 0.02}, {"data_name": "train", "metric_name": "error"}],
    ids=str,
)
def test_the_early_stopping_callback(options):
    params = {"eval_metric": ["error", "logloss"], "eta": 0.9}
    ours, theirs = (
        watch(
            lib,
            "logistic",
            params,
            200,
            callbacks=[lib.callback.EarlyStopping(rounds=2, **options)],
        )[0]
        for lib in (xgb, xgboost)
    )
    assert ours.num_boosted_rounds() == theirs.num_boosted_rounds() < 200
    assert ours.best_iteration == theirs.best_iteration


def test_an_early_stopping_callback_starts_afresh_each_time():
    callbacks = [xgb.EarlyStopping(rounds=2)]
    first, second = (watch(xgb, "logistic", {"eta": 1}, 99, callbacks=callbacks)[0] for _ in "12")
    assert first.save_raw() == second.save_raw()


def test_the_best_round_counts_from_the_start_of_the_model_and_is_never_stale():
    start, _ = watch(xgb, "logistic", rounds=3, early_stopping_rounds=5)
    resumed, log = watch(xgb, "logistic", rounds=4, early_stopping_rounds=5, xgb_model=start)
    assert resumed.best_iteration == 3 + np.argmin(log["test"]["logloss"])
    assert not hasattr(watch(xgb, "logistic", xgb_model=start)[0], "best_iteration")


def test_early_stopping_needs_something_to_watch():
    with pytest.raises(xgb.XGBoostError, match="evaluation set"):
        watch(xgb, "squared", evals=[], early_stopping_rounds=2)
    with pytest.raises(xgb.XGBoostError, match="`auc`"):
        watch(xgb, "squared", callbacks=[xgb.EarlyStopping(rounds=2, metric_name="auc")])


@pytest.mark.parametrize("verbose", [True, 2, False])
def test_printed_scores(verbose, capsys):
    printed = []
    for library in (xgb, xgboost):
        watch(library, "logistic", {"eval_metric": "error"}, verbose_eval=verbose)
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


def test_callbacks_run_in_order_and_can_stop_training():
    calls = []

    class Recorder(xgb.TrainingCallback):
        def before_training(self, model):
            calls.append("start")
            return model

        def before_iteration(self, model, epoch, evals_log):
            calls.append(("before", epoch, model.num_boosted_rounds()))

        def after_iteration(self, model, epoch, evals_log):
            calls.append(("after", epoch, len(evals_log["test"]["rmse"])))
            return epoch == 1

        def after_training(self, model):
            calls.append("end")
            return model

    watch(xgb, "squared", callbacks=[Recorder()])
    rounds = [("before", 0, 0), ("after", 0, 1), ("before", 1, 1), ("after", 1, 2)]
    assert calls == ["start", *rounds, "end"]


def test_a_binned_evaluation_set_scores_as_its_values_do(xy):
    x, y = xy
    data, log = xgb.QuantileDMatrix(x[:120], y[:120], max_bin=16), {}
    binned, plain = xgb.QuantileDMatrix(x[120:], y[120:], ref=data), xgb.DMatrix(x[120:], y[120:])
    evals = [(binned, "binned"), (plain, "plain")]
    booster = xgb.train({"max_bin": 16}, data, evals=evals, evals_result=log, verbose_eval=False)
    assert log["binned"] == log["plain"]
    same(booster.predict(binned), booster.predict(plain))
