"""Cross-validation, against XGBoost's."""

import numpy as np
import pytest
import xgboost
from sklearn.model_selection import KFold
from support import TASKS, close, coarse, same, shops

import tensorwood.boost as xgb

# Large nodes, so that no two splits tie and every value that is held out was also trained on.
PARAMS = TASKS["logistic"] | {"max_depth": 2, "min_child_weight": 20}


def scale_positives(train, test, params):
    return train, test, params | {"scale_pos_weight": 1 / train.get_label().mean()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nfold": 4, "seed": 7, "metrics": ["auc", "logloss"]},
        {"shuffle": False, "metrics": "rmse"},
        {"stratified": True, "seed": 2},
        {"folds": KFold(2)},
        {"folds": [(np.arange(1000), np.arange(1000, 1500))]},
        {"fpreproc": scale_positives},
        {"custom_metric": lambda predicted, data: ("spread", predicted.std())},
    ],
    ids=lambda options: "-".join(options),
)
def test_scores_are_xgboosts(options):
    x, y = coarse("logistic")
    ours, theirs = (lib.cv(PARAMS, lib.DMatrix(x, y), 4, **options) for lib in (xgb, xgboost))
    assert set(ours) == set(theirs)
    close(ours[list(theirs)], theirs, 1e-5)


def test_early_stopping_ends_at_the_best_round_in_every_fold(capsys):
    class Keep(xgb.TrainingCallback):
        def after_training(self, model):
            self.models = [fold.bst for fold in model.cvfolds]
            return model

    data, keep = xgb.DMatrix(*shops(rows=300)), Keep()
    stop = xgb.EarlyStopping(rounds=3)
    short = xgb.cv({}, data, 60, callbacks=[stop, keep], as_pandas=False, verbose_eval=True)
    full = xgb.cv({}, data, len(short["test-rmse-mean"]) + 3)
    best = full["test-rmse-mean"].argmin()
    same(short["test-rmse-mean"], full["test-rmse-mean"][: best + 1])
    assert {(m.best_iteration, m.num_boosted_rounds()) for m in keep.models} == {(best, best + 4)}
    first = full.iloc[0]
    assert capsys.readouterr().out.startswith(
        f"[0]\ttrain-rmse:{first.iloc[0]:.5f}+{first.iloc[1]:.5f}"
    )


def test_a_schedule_of_learning_rates_is_xgboosts():
    x, y = coarse("logistic")
    ours, theirs = (
        lib.cv(
            PARAMS,
            lib.DMatrix(x, y),
            3,
            callbacks=[lib.callback.LearningRateScheduler([1, 0.1, 0.5])],
        )
        for lib in (xgb, xgboost)
    )
    close(ours, theirs, 1e-5)
    with pytest.raises(ValueError, match="only 1 learning rates"):
        xgb.train({}, xgb.DMatrix(x, y), 2, callbacks=[xgb.callback.LearningRateScheduler([1])])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"nfold": 1}, "from 2"), ({"nfold": 201}, "from 2"), ({"folds": []}, "is empty")],
)
def test_refusals(xy, options, message):
    with pytest.raises(ValueError, match=message):
        xgb.cv({}, xgb.DMatrix(*xy), **options)
