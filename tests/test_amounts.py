"""The objectives and metrics for counts and positive amounts."""

import numpy as np
import pytest
import scipy.stats
import xgboost
from support import TASKS, close, coarse, fit, same

import tensorwood.boost as xgb

AMOUNTS = ["poisson", "gamma", "tweedie"]
METRICS = ["poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik@1.3"]


def scores(library, x, y, params, **info):
    data, log = library.DMatrix(x, y, **info), {}
    params = {"max_depth": 3, "min_child_weight": 8} | params
    library.train(params, data, 3, evals=[(data, "all")], evals_result=log, verbose_eval=False)
    return log["all"]


@pytest.mark.parametrize("metrics", [{}, {"eval_metric": [*METRICS, "rmse"]}], ids=["own", "all"])
@pytest.mark.parametrize("task", AMOUNTS)
def test_scores_with_weights_and_exposures_are_xgboosts(task, metrics):
    x, y = coarse(task)
    weight, exposure = np.random.default_rng(1).uniform(0.5, 2, (2, len(y)))
    info = {"weight": weight, "base_margin": np.log(exposure)}
    ours, theirs = (scores(lib, x, y, TASKS[task] | metrics, **info) for lib in (xgb, xgboost))
    assert list(ours) == list(theirs)
    for metric in ours:
        close(ours[metric], theirs[metric], 1e-5)


def test_the_likelihood_of_large_counts_keeps_its_digits():
    x = np.zeros((500, 1))
    y = np.random.default_rng(0).poisson(1e6, len(x))
    mean = fit(x, y, TASKS["poisson"], 3).inplace_predict(x).astype(float)
    got = scores(xgb, x, y, TASKS["poisson"])["poisson-nloglik"][-1]
    assert got == pytest.approx(-scipy.stats.poisson.logpmf(y, mean).mean(), rel=1e-6)


@pytest.mark.parametrize(("power", "task"), [(1, "poisson"), (2, "gamma")])
def test_tweedie_spans_poisson_and_gamma(power, task):
    x, y = coarse("gamma")
    params = {"objective": "reg:tweedie", "tweedie_variance_power": power}
    ends = [scores(xgb, x, y, given) for given in (params, TASKS[task] | {"max_delta_step": 0})]
    spanning, plain = (np.diff(*log.values()) for log in ends)
    close(spanning, plain / power, 1e-3)


@pytest.mark.parametrize("library", [xgb, xgboost], ids=["ours", "theirs"])
@pytest.mark.parametrize("params", [{}, {"max_delta_step": 0}, {"max_delta_step": 0.25}], ids=str)
def test_poisson_resumes_with_its_step(library, params):
    x, y = coarse("poisson")
    first = fit(x, y, TASKS["poisson"] | params, 2, library).save_raw()
    remembered, told = (
        xgb.train(given, xgb.DMatrix(x, y), 2, xgb_model=first) for given in ({}, params)
    )
    same(remembered.inplace_predict(x), told.inplace_predict(x))


def test_counts_that_are_all_zero():
    x, y = coarse()
    predicted = fit(x, 0 * y, TASKS["poisson"]).inplace_predict(x)
    assert predicted.min() > 0 and predicted.max() < 1e-5


@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        (TASKS["poisson"], -1, "from 0 up, but row 7 has -1"),
        (TASKS["tweedie"], -1, "from 0 up, but row 7 has -1"),
        (TASKS["gamma"], 0, "above 0, but row 7 has 0"),
        ({"eval_metric": "gamma-deviance"}, -1, "from 0 up, but row 7 has -1"),
        ({"eval_metric": "tweedie-nloglik"}, 1, "a power from 1 to 2"),
        (TASKS["gamma"] | {"base_score": 0}, 1, "`base_score` above 0"),
        ({"tweedie_variance_power": 3}, 1, "from 1 to 2"),
    ],
)
def test_refusals(params, label, message):
    x, y = coarse("gamma")
    y[7] = label
    with pytest.raises(ValueError, match=message):
        scores(xgb, x, y, params)


@pytest.mark.parametrize("task", ["poisson", "tweedie"])
def test_a_weight_for_positives_that_has_no_effect_gets_a_warning(task):
    data = xgb.DMatrix(*coarse("poisson"))
    with pytest.warns(UserWarning, match="`scale_pos_weight` has no effect"):
        weighted = xgb.train(TASKS[task] | {"scale_pos_weight": 2}, data, 2)
    assert weighted.get_dump() == xgb.train(TASKS[task], data, 2).get_dump()
