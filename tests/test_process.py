"""Threads, forks, signals, imports and exit."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import coarse, fit, same

import tensorwood.boost as xgb


def test_threads_predict_alike_on_one_model():
    x, y = coarse(rows=3000)
    booster = fit(x, y)
    want, data = booster.inplace_predict(x), xgb.DMatrix(x)

    def predict(rows):
        same(booster.inplace_predict(x[:rows]), want[:rows])
        same(booster.predict(data), want)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(predict, [1, 10, 3000] * 20))


def test_threads_see_whole_models_while_another_trains_and_loads(child):
    child("""
        x, y = table(2000)
        data = xgb.DMatrix(x, y)
        stages = [xgb.train({}, data, rounds) for rounds in (1, 2, 3)]
        allowed = {model.inplace_predict(x[:n]).tobytes() for model in stages for n in (1, 2000)}
        booster, seen, done = stages[0].copy(), set(), threading.Event()

        def predict(rows):
            while not done.is_set():
                seen.add(booster.inplace_predict(x[:rows]).tobytes())
                seen.add(booster.predict(data).tobytes())

        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor() as pool:
            readers = [pool.submit(predict, rows) for rows in (1, 1, 2000)]
            try:
                for _ in range(15):
                    booster.update(data, 1)
                    data.set_label(y)
                    booster.update(data, 2)
                    booster.load_model(stages[0].save_raw())
            finally:
                done.set()
        assert [reader.result() for reader in readers] and seen and seen <= allowed
    """)


def test_training_in_the_child_of_a_fork(child):
    child("""
        x, y = table(50_000)
        work = lambda: xgb.train({"nthread": 2}, xgb.DMatrix(x, y, nthread=2), 2).save_raw()
        want = work()
        if (pid := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if work() == want else 1)
        assert os.waitpid(pid, 0)[1] == 0
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_one_usable_cpu_starts_no_thread(child):
    child("""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        before = os.listdir("/proc/self/task")
        xgb.train({}, xgb.DMatrix(*table(50_000)), 2)
        assert os.listdir("/proc/self/task") == before
    """)


def test_ctrl_c_stops_training_and_the_data_stays_usable(child):
    child("""
        data = xgb.DMatrix(*table(2000))
        want = xgb.train({}, data, 2).save_raw()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            xgb.train({"eta": 1e-4}, data, 10**9)
        except KeyboardInterrupt:
            assert xgb.train({}, data, 2).save_raw() == want
    """)


def test_ctrl_c_inside_a_round_is_a_keyboard_interrupt(child):
    child("""
        x, y = table(100_000, 20)
        data = xgb.QuantileDMatrix(x, np.sin(1e4 * y))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            xgb.train({"max_depth": 0, "eta": 1e-4}, data, 10**9)
        except KeyboardInterrupt as stop:
            assert stop.__context__ is None
    """)


ENDLESS = """
        import json
        # One tree 5,000 times over, and one row 100 million times: hours of work in one call.
        x, y = table(200)
        document = json.loads(xgb.train({"max_depth": 4}, xgb.DMatrix(x, y), 1).save_raw("json"))
        model = document["learner"]["gradient_booster"]["model"]
        model["trees"] = [model["trees"][0] | {"id": i} for i in range(5000)]
        model["tree_info"], model["iteration_indptr"] = [0] * 5000, list(range(5001))
        model["gbtree_model_param"]["num_trees"] = "5000"
        booster = xgb.Booster(model_file=json.dumps(document).encode())
        endless = np.broadcast_to(x[0], (10**8, 3))
"""


def test_ctrl_c_stops_one_long_call(child):
    child(f"""{ENDLESS}
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            booster.inplace_predict(endless)
        except KeyboardInterrupt as stop:
            assert stop.__traceback__.tb_next is None
            assert booster.inplace_predict(x).shape == (200,)
        else:
            sys.exit("the call ran to its end")
    """)


@pytest.mark.parametrize("kind", ["pred_contribs", "pred_interactions"])
def test_ctrl_c_stops_one_long_explanation(kind, child):
    child(f"""{ENDLESS}
        rows = xgb.DMatrix(endless[: 10**6])
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            booster.predict(rows, {kind}=True)
        except KeyboardInterrupt:
            assert booster.predict(xgb.DMatrix(x[:1]), {kind}=True).any()
        else:
            sys.exit("the call ran to its end")
    """)


def test_a_panic_that_nothing_else_catches_is_a_runtime_error():
    assert "PanicException" in {kind.__name__ for kind in RuntimeError.__subclasses__()}


def test_a_signal_handler_that_changes_the_busy_model_gets_an_error(child):
    child(f"""{ENDLESS}
        signal.signal(signal.SIGALRM, lambda *_: booster.set_param("eta", 1))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            booster.inplace_predict(endless)
        except xgb.XGBoostError as error:
            assert "signal handler" in str(error)
        else:
            sys.exit("the call ran to its end")
    """)


def test_exit_while_daemon_threads_compute(child):
    child("""
        x, y = table(30_000)
        def spin(ready):
            while True:
                xgb.train({}, xgb.DMatrix(x, y), 1).inplace_predict(x)
                ready.set()
        for _ in range(3):
            ready = threading.Event()
            threading.Thread(target=spin, args=(ready,), daemon=True).start()
            ready.wait()
    """)


def test_nothing_heavy_is_imported(child):
    child("""
        x, y = table(50)
        xgb.train({}, xgb.DMatrix(x.tolist(), y)).inplace_predict(x.astype(object))
        assert not {"pandas", "polars", "pyarrow", "scipy", "sklearn"} & sys.modules.keys()
    """)


def test_estimators_and_polars_need_neither_scikit_learn_nor_pyarrow(child):
    child("""
        sys.modules.update(sklearn=None, pyarrow=None, pandas=None, scipy=None)
        import polars as pl
        x, y = table(200)
        frame = pl.DataFrame({"a": x[:, 0], "sign": np.where(x[:, 1] > 0, "+", "-")})
        labels = pl.Series(np.where(x[:, 1] > 0, "up", "down"))
        classifier = xgb.XGBClassifier(n_estimators=5).set_params(max_depth=2)
        assert classifier.fit(frame, labels).score(frame, labels) == 1
        assert 0.9 < xgb.XGBRegressor(n_estimators=9).fit(frame, pl.Series(y)).score(frame, y) < 1
    """)


def test_arrays_and_frames_are_not_copied_to_predict():
    x, y = coarse(rows=20_000)
    booster = fit(x, y, rounds=1)
    for data in (x, np.asfortranarray(x), x.astype(">i2"), pd.DataFrame(x).astype("Float64")):
        tracemalloc.start()
        booster.inplace_predict(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < x.nbytes / 4
