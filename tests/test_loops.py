"""Training loops that users write, and the callbacks and objectives that they plug in."""

import pickle

import numpy as np
import pytest
import xgboost
from support import TASKS, close, coarse, fit, needs_xgboost_3_4, same

import tensorwood.boost as xgb


@pytest.mark.parametrize(
    "params",
    [{}, TASKS["softmax"], TASKS["softprob"], {"rate_drop": 0.5}, {"booster": "gblinear"}],
    ids=str,
)
def test_predictions_between_rounds_are_those_of_the_whole_model(params):
    x, y = coarse("softprob", missing=0.1)
    train, test = xgb.DMatrix(x[:500], y[:500]), xgb.DMatrix(x[500:] + 0.01)
    booster = xgb.Booster(params, [train])
    for index in range(4):
        booster.update(train, index)
        for margin in (False, True):
            expected = booster.copy().predict(test, output_margin=margin)
            same(booster.predict(test, output_margin=margin), expected)
    test.set_base_margin(np.ones_like(expected))
    same(booster.predict(test), booster.copy().predict(test))


@needs_xgboost_3_4
@pytest.mark.parametrize("reduces", [False, True])
def test_a_tree_objective_matches_xgboost(reduces):
    x, y = coarse()

    def run(library):
        class Squares(library.objective.TreeObjective):
            def __call__(self, iteration, y_pred, dtrain):
                return (y_pred - dtrain.get_label()) / (1 + iteration), np.ones_like(y_pred)

            def split_grad(self, iteration, grad, hess):
                return (grad[:, :2], hess[:, :2]) if reduces else None

        params = {"multi_strategy": "multi_output_tree", "max_depth": 3, "base_score": 0}
        data = library.DMatrix(x, np.c_[y, x[:, 4], -y])
        return library.train(params, data, 3, obj=Squares()).predict(data)

    close(run(xgb), run(xgboost), 1e-5)


def test_a_custom_objective_sees_the_margins_that_dropout_leaves(xy):
    def squares(margins, data):
        return margins - data.get_label(), np.ones_like(margins)

    params, data = {"rate_drop": 0.5, "base_score": 0}, xgb.DMatrix(*xy)
    close(xgb.train(params, data, 6, obj=squares).predict(data), fit(*xy, params, 6).predict(data))


@pytest.mark.parametrize("as_pickle", [False, True])
def test_checkpoints_have_xgboosts_names(tmp_path, xy, as_pickle):
    for library in (xgboost, xgb):
        (folder := tmp_path / library.__name__).mkdir()
        saver = library.callback.TrainingCheckPoint(folder, "m", as_pickle, interval=2)
        start, data = fit(*xy, rounds=3, library=library), library.DMatrix(*xy)
        booster = library.train({}, data, 6, xgb_model=start, callbacks=[saver])
    files = sorted(folder.iterdir())
    assert [f.name for f in files] == sorted(f.name for f in (tmp_path / "xgboost").iterdir())
    last = pickle.loads(files[-1].read_bytes()) if as_pickle else xgb.Booster(model_file=files[-1])
    same(last.predict(data), booster[:8].predict(data))


def test_a_container_runs_callbacks_in_a_loop_of_ones_own(xy):
    data, expected = xgb.DMatrix(*xy), {}
    evals = [(xgb.DMatrix(xy[0], -xy[1]), "opposite")]
    stop = xgb.EarlyStopping(rounds=2)
    container = xgb.callback.CallbackContainer([stop])
    booster = container.before_training(xgb.Booster({}, [data]))
    for index in range(10):
        booster.update(data, index)
        if container.after_iteration(booster, index, data, evals):
            break
    xgb.train({}, data, 3, evals=evals, evals_result=expected, verbose_eval=False)
    assert container.history == stop.stopping_history == expected


def test_save_best_is_refused_before_training_where_it_cannot_work(xy):
    data, stop = xgb.DMatrix(*xy), [xgb.EarlyStopping(rounds=1, save_best=True)]
    with pytest.raises(xgb.XGBoostError, match="`cv`"):
        xgb.cv({}, data, callbacks=stop)
    with pytest.raises(xgb.XGBoostError, match="gblinear"):
        xgb.train({"booster": "gblinear"}, data, evals=[(data, "all")], callbacks=stop)
