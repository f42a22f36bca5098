"""Global settings, a model's configuration, and the names that the package offers."""

import inspect
import json
import threading
import warnings

import pytest
import xgboost
from support import fit, needs_xgboost_3_4, same

import tensorwood.boost as xgb

# They serve training on several machines.
ABSENT = {"RabitTracker", "collective"}


def threads_of(booster):
    return int(json.loads(booster.save_config())["learner"]["generic_param"]["nthread"])


@needs_xgboost_3_4
def test_the_public_names_are_xgboosts():
    assert set(xgboost.__all__) - ABSENT <= set(xgb.__all__)
    assert set(xgboost.callback.__all__) <= set(xgb.callback.__all__)
    for name in set(xgboost.__all__) - ABSENT:
        if inspect.isclass(theirs := getattr(xgboost, name)):
            public = {member for member in dir(theirs) if not member.startswith("_")}
            # `classes_` comes with a fit, and the others serve XGBoost's own C library.
            missing = public - {"classes_", "get_callbacks", "proxy", "reraise"}
            assert missing <= set(dir(getattr(xgb, name))), name


@needs_xgboost_3_4
def test_the_defaults_are_xgboosts():
    assert xgb.get_config() == xgboost.get_config()
    assert {name for name in xgboost.build_info() if "USE_" in name} <= set(xgb.build_info())


def test_a_context_restores_every_setting_and_stays_in_its_thread():
    before, elsewhere = xgb.get_config(), []
    with pytest.raises(ZeroDivisionError), xgb.config_context(verbosity=3, nthread=None):
        xgb.set_config(use_rmm=True)
        assert xgb.get_config() == before | {"verbosity": 3, "use_rmm": True}
        thread = threading.Thread(target=xgb.set_config, kwargs={"verbosity": 0})
        thread.start()
        thread.join()
        elsewhere.append(xgb.get_config()["verbosity"])
        raise ZeroDivisionError
    assert (xgb.get_config(), elsewhere) == (before, [3])


@pytest.mark.parametrize("bad", [{"verbosity": 4}, {"nthread": "2"}, {"verbose": 1}], ids=str)
def test_a_bad_setting_changes_nothing(bad):
    with pytest.raises(xgb.XGBoostError, match=next(iter(bad))):
        xgb.set_config(use_rmm=True, **bad)
    assert not xgb.get_config()["use_rmm"]


def test_verbosity_zero_silences_warnings(xy):
    with pytest.warns(UserWarning, match="max_dept"):
        fit(*xy, {"max_dept": 1})
    with warnings.catch_warnings(action="error"), xgb.config_context(verbosity=0):
        fit(*xy, {"max_dept": 1})


def test_the_global_thread_count_is_a_default(xy):
    with xgb.config_context(nthread=3):
        assert [threads_of(fit(*xy, params)) for params in ({}, {"nthread": 1})] == [3, 1]


@pytest.mark.parametrize("source", [xgb, xgboost], ids=["ours", "xgboost"])
def test_a_loaded_config_trains_as_its_parameters_do(xy, source):
    params = {"eta": 0.25, "max_depth": 2, "lambda": 3, "monotone_constraints": "(1,0,-1)"}
    data = xgb.DMatrix(*xy)
    booster = xgb.Booster({}, [data])
    booster.load_config(fit(*xy, params, library=source).save_config())
    for index in range(5):
        booster.update(data, index)
    same(booster.predict(data), fit(*xy, params).predict(data))


def test_keyword_arguments_by_position_get_a_warning(xy):
    data = xgb.DMatrix(*xy)
    with pytest.warns(FutureWarning, match="`evals`") as caught:
        booster = xgb.train({}, data, 2, [(data, "train")], early_stopping_rounds=1)
    assert (booster.best_iteration, caught[0].filename) == (1, __file__)
    with pytest.raises(TypeError, match="multiple values"), pytest.warns(FutureWarning):
        xgb.train({}, data, 2, [], evals=[])
