"""Training on a real cluster of processes."""

import asyncio
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal as same

import tensorwood.boost as xgb
from tensorwood.boost import collective
from tensorwood.boost import dask as dxgb

dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

# The workers cannot import this file.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 4, "seed": 3}
ROWS = 600


@pytest.fixture(scope="module")
def cluster():
    options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    # The scheduler serves HTTP even without a dashboard, by default on every interface.
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        # Partitions stay where the tests put them.
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        distributed.LocalCluster(n_workers=3, host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(3)
    return cluster


def table():
    random = np.random.default_rng(0)
    x = random.normal(size=(ROWS, 4))
    signal = x[:, 0] * x[:, 1] + x[:, 2]
    frame = pd.DataFrame(x, columns=list("abcd")).mask(x > 2)
    # Only the last rows have the first town.
    frame["town"] = [f"town {(ROWS - row) // 100 + row % 2}" for row in range(ROWS)]
    return frame, pd.Series(signal + (np.arange(ROWS) % 2))


def spread(client, values, workers=3, ends=(0, 100, 100, 250, 300, 480, ROWS)):
    """Partitions that are dealt round some workers, so that none has a run of them."""
    names = sorted(client.nthreads())[:workers]
    parts = [values[start:end] for start, end in pairwise(ends)]
    held = [client.scatter([p], [names[k % workers]], hash=False)[0] for k, p in enumerate(parts)]
    if hasattr(values, "iloc"):
        return dd.from_delayed(held, meta=values[:0], verify_meta=False)
    return da.concatenate(
        [da.from_delayed(f, p.shape, p.dtype) for f, p in zip(held, parts, strict=True)]
    )


class Census(xgb.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        evals_log["job"] = {"workers": [collective.get_world_size()]}


def mean_rank(predictions, data):
    """A metric that no mean of the workers' scores would give."""
    return "rank", float(np.argsort(np.argsort(predictions)) @ data.get_label())


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_any_workers_give_the_model_of_one_process(client, workers):
    x, y = table()
    y = (y > 0.5).astype(int)
    params = SAMPLED | {"objective": "binary:logistic", "eval_metric": ["aucpr", "auc"]}
    options = {"verbose_eval": False, "custom_metric": mean_rank}
    stop = xgb.callback.EarlyStopping(rounds=2, metric_name="auc", data_name="few")
    whole, expected = xgb.DMatrix(x, y), {}
    evals = [(whole, "own"), (xgb.DMatrix(x[:40], 1 - y[:40]), "few")]
    model = xgb.train(
        params, whole, 9, evals=evals, evals_result=expected, callbacks=[stop], **options
    )
    assert model.num_boosted_rounds() < 9

    kind = dxgb.DaskDMatrix if workers == 2 else dxgb.DaskQuantileDMatrix
    data = kind(client, spread(client, x, workers), spread(client, y, workers))
    few = [spread(client, values, 1, (0, 40)) for values in (x, 1 - y)]
    evals = [(data, "own"), (kind(client, *few, **({} if workers == 2 else {"ref": data})), "few")]
    result = dxgb.train(client, params, data, 9, evals=evals, callbacks=[stop, Census()], **options)
    assert result["history"].pop("job") == {"workers": [workers]}
    assert result["history"] == expected
    assert result["booster"].save_raw() == model.save_raw()


def test_predictions_are_those_of_one_process(client):
    frame, y = table()
    x, margins = frame.to_numpy()[:, :4].astype(float), np.arange(ROWS) / 9
    model = xgb.train({"max_depth": 2}, xgb.DMatrix(x, y), 2)
    array = da.from_array(x, (250, 3))
    data = dxgb.DaskDMatrix(client, array, base_margin=da.from_array(margins, 70))
    expected = model.predict(xgb.DMatrix(x, base_margin=margins))
    same(dxgb.predict(client, {"booster": model}, data).compute(), expected)
    lazy = dxgb.inplace_predict(client, model, array, base_margin=da.from_array(margins, 70))
    same(lazy.compute(), expected)
    pairs = dxgb.predict(client, model, array, pred_interactions=True)
    assert pairs.shape == (ROWS, 5, 5)
    same(pairs.compute(), model.predict(xgb.DMatrix(x), pred_interactions=True))

    frame = frame.set_axis(frame.index * 2)
    model, lazy = xgb.train({}, xgb.DMatrix(frame, y), 2), dd.from_pandas(frame, 3)
    both = lazy.assign(prediction=dxgb.inplace_predict(None, model, lazy)).compute()
    same(both.prediction, model.inplace_predict(frame))
    shap = dxgb.predict(client, model, lazy, pred_contribs=True).compute()
    same(shap.index, frame.index)
    same(shap, model.predict(xgb.DMatrix(frame), pred_contribs=True))


def test_a_classifier_has_the_classes_of_all_workers(client):
    x, y = table()
    y = pd.Series(np.where(y > 0, "up", "down")).mask(y.index >= ROWS - 20, "late")
    options = {"n_estimators": 2, "max_depth": 3, "subsample": 0.7}
    expected = xgb.XGBClassifier(**options).fit(x, y, eval_set=[(x[:40], y[:40])], verbose=False)
    lazy, few = spread(client, x).persist(), tuple(spread(client, v, 1, (0, 40)) for v in (x, y))
    model = dxgb.DaskXGBClassifier(**options).fit(
        lazy, spread(client, y), eval_set=[few], verbose=0
    )
    assert model.get_booster().save_raw() == expected.get_booster().save_raw()
    assert model.evals_result() == expected.evals_result()
    same(model.predict(lazy).compute(), expected.predict(x))
    same(model.predict_proba(lazy).compute(), expected.predict_proba(x))
    same(model.apply(lazy).compute(), expected.apply(x))


def test_a_regressor_takes_an_objective_and_weights_in_other_partitions(client):
    frame, y = table()
    x, weights = frame.to_numpy()[:, :4].astype(float), np.arange(ROWS) // 200

    def squared(labels, margins, sample_weight):
        return (margins - labels) * sample_weight, sample_weight

    options = {"n_estimators": 2, "objective": squared, "subsample": 0.7}
    expected = xgb.XGBRegressor(**options).fit(x, y, sample_weight=weights)
    model = dxgb.DaskXGBRegressor(**options)
    model.fit(spread(client, x), dd.from_pandas(y, 4), sample_weight=da.from_array(weights, 333))
    assert model.get_booster().save_raw() == expected.get_booster().save_raw()


def test_a_loss_of_the_users_own_gives_the_model_of_one_process(client):
    x, y = table()
    params = SAMPLED | {
        "objective": xgb.Loss(lambda margin, label: ((margin - label) ** 2).log1p())
    }
    data = dxgb.DaskQuantileDMatrix(client, spread(client, x), spread(client, y))
    expected = xgb.train(params, xgb.DMatrix(x, y), 2)
    assert dxgb.train(client, params, data, 2)["booster"].save_raw() == expected.save_raw()


@pytest.mark.parametrize("qid", [np.arange(ROWS) // 35, np.arange(ROWS) * 7 % 17])
def test_queries_stay_whole_in_any_order(client, qid):
    x, y = table()
    y, order = y.clip(0, 3).astype(int), np.argsort(qid, kind="stable")
    options = {"n_estimators": 2, "lambdarank_pair_method": "mean", "subsample": 0.7}
    expected = xgb.XGBRanker(**options)
    expected.fit(x.iloc[order], y[order], qid=qid[order], sample_weight=np.unique(qid) % 3)
    x, y, weights = (spread(client, values) for values in (x.assign(qid=qid), y, qid % 3))
    model = dxgb.DaskXGBRanker(**options).fit(x, y, sample_weight=weights)
    assert model.get_booster().save_raw() == expected.get_booster().save_raw()


def test_bad_input_is_refused_with_its_cause(client):
    x, y = (spread(client, values) for values in table())
    with pytest.raises(xgb.XGBoostError, match="600 rows, but `label` has 5"):
        dxgb.DaskDMatrix(client, x, da.ones(5))
    with pytest.raises(TypeError, match="Dask array"):
        dxgb.DaskDMatrix(client, np.ones((2, 2)))
    with pytest.raises(xgb.XGBoostError, match=r"survival:cox.* do not run on workers"):
        dxgb.train(client, {"objective": "survival:cox"}, dxgb.DaskDMatrix(client, x, y))
    labels = spread(client, np.where(np.arange(ROWS) == ROWS - 1, np.nan, 1))
    with pytest.raises(xgb.XGBoostError, match=r"worker 2 \(tcp://127.0.0.1:\d+\) failed.*NaN"):
        dxgb.train(client, {}, dxgb.DaskDMatrix(client, x, labels))


@pytest.mark.parametrize(("fault", "verdict"), [("SIGSTOP", "stalled"), ("SIGKILL", "died")])
def test_a_lost_worker_is_named_and_training_resumes(client, tmp_path, fault, verdict):
    frame, y = table()
    x, note = frame.to_numpy()[:, :4].astype(float), tmp_path / "victim"

    def squared(margins, data):
        return margins - data.get_label(), np.ones_like(margins)

    def fatal(margins, data):
        """The others are by now in the round, and waiting for this worker's sums."""
        if (tmp_path / "model_2.ubj").exists() and collective.get_rank() == 1:
            note.write_text(f"{os.getpid()} {distributed.get_worker().address}")
            os.kill(os.getpid(), getattr(signal, fault))
        return squared(margins, data)

    saving = xgb.callback.TrainingCheckPoint(tmp_path, interval=2)
    data = dxgb.DaskQuantileDMatrix(client, spread(client, x), spread(client, y))
    config = collective.Config(timeout=4, tracker_timeout=120)
    try:
        with pytest.raises(xgb.XGBoostError) as caught:
            dxgb.train(client, SAMPLED, data, 6, obj=fatal, callbacks=[saving], coll_cfg=config)
    finally:
        process, address = note.read_text().split()
        if fault == "SIGSTOP":
            os.kill(int(process), signal.SIGCONT)
    assert re.match(rf"worker 1 \({address}\) has {verdict}", str(caught.value))

    data = dxgb.DaskQuantileDMatrix(client, da.from_array(x, 100), dd.from_pandas(y, 2))
    resumed = dxgb.train(client, SAMPLED, data, 3, obj=squared, xgb_model=tmp_path / "model_2.ubj")
    expected = xgb.train(SAMPLED, xgb.DMatrix(x, y), 6, obj=squared)
    assert resumed["booster"].save_raw() == expected.save_raw()


def test_a_worker_with_a_wrong_token_is_turned_away():
    tracker = xgb.RabitTracker(2, None, sortby="task")
    args = tracker.worker_args()
    assert args["dmlc_tracker_uri"] == "127.0.0.1"
    for token in ("0" * 32, None):
        with pytest.raises(xgb.XGBoostError, match="lacks the job's token"):
            collective.init(**args | {"dmlc_token": token})

    def work(task):
        with collective.CommunicatorContext(**args, dmlc_task_id=task):
            total = collective.allreduce(np.array([[task, 1]], ">i2"), collective.Op.SUM)
            return collective.get_rank(), total.tolist(), collective.broadcast({task}, 1)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [10, 9])) == [(1, [[19, 2]], {10}), (0, [[19, 2]], {10})]
    tracker.wait_for()


def test_the_client_that_is_given_is_the_one_that_waits(client):
    x, y = (da.from_array(part, 100) for part in (np.eye(ROWS, 3), np.arange(ROWS)))

    async def train():
        options = {"asynchronous": True, "set_as_default": False}
        async with distributed.Client(client.scheduler.address, **options) as other:
            model = dxgb.DaskXGBRegressor(n_estimators=2)
            model.client = other
            return (await model.fit(x, y)).get_booster()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(asyncio.run, train()).result(120).num_boosted_rounds() == 2
