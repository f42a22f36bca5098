"""The GPU against the CPU. Without CuPy, test_device.py runs these on an emulator."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal as same

import tensorwood as tw
import tensorwood.boost as xgb

cp = pytest.importorskip("cupy")
CUDA = {"device": "cuda"}


def table(rows=6000, columns=9, seed=0):
    """Continuous, coarse, constant and mostly missing columns, and a score that depends on them."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)).astype("float32")
    score = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, -1] + rng.normal(size=rows) / 2
    x[:, 3] = np.round(x[:, 3])
    x[:, 4] = 7
    x[rng.random(rows) < 0.2, 2] = np.nan
    x[rng.random(rows) < 0.95, 5] = np.nan
    x[:3, 6] = [np.inf, -np.inf, -0.0]
    return x, score


def labels(params, score):
    objective = params.get("objective", "reg:squarederror")
    if objective.startswith("multi"):
        return np.digitize(score, [-1, 0, 1])
    if objective in ("count:poisson", "reg:gamma", "reg:tweedie", "reg:squaredlogerror"):
        return np.exp(score / 3)
    return score if objective.startswith("reg:") else score > 0


def check_predictions(cpu, gpu, x, host_only=False, **matrix):
    rows = [x] if host_only else [x, cp.asarray(x)]
    for data in rows:
        for kind in ("value", "margin"):
            got = gpu.inplace_predict(data, predict_type=kind)
            assert isinstance(got, cp.ndarray) == isinstance(data, cp.ndarray)
            same(cp.asnumpy(got), cpu.inplace_predict(x, predict_type=kind))
        ours, theirs = xgb.DMatrix(data, **matrix), xgb.DMatrix(x, **matrix)
        for options in [{}, {"pred_contribs": True}, {"iteration_range": (0, 2)}]:
            same(gpu.predict(ours, **options), cpu.predict(theirs, **options))


CASES = [
    {},
    {"objective": "binary:logistic", "max_depth": 9, "scale_pos_weight": 2},
    {"objective": "multi:softprob", "num_class": 4, "subsample": 0.6},
    {"objective": "multi:softmax", "num_class": 4, "max_depth": 3},
    {"objective": "count:poisson", "max_depth": 3},
    {"objective": "reg:gamma", "max_depth": 3},
    {"objective": "reg:tweedie", "max_depth": 3, "tweedie_variance_power": 1.2},
    {"alpha": 2, "lambda": 0, "gamma": 0.5, "max_delta_step": 0.7, "min_child_weight": 5},
    {"colsample_bytree": 0.7, "colsample_bylevel": 0.8, "colsample_bynode": 0.7, "seed": 3},
    {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0},
    {"monotone_constraints": (1, 0, -1), "interaction_constraints": [[0, 1], [2, 3, 8]]},
    {"max_bin": 2},
    {"max_bin": 700},
    {"max_bin": 9000},
    {"num_parallel_tree": 2, "sampling_method": "gradient_based", "subsample": 0.4},
    {"rate_drop": 0.5, "max_depth": 3},
    {"objective": "reg:pseudohubererror", "max_depth": 3},
    {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8], "max_depth": 3},
    {"objective": "binary:hinge", "max_depth": 3},
    {"objective": "reg:squaredlogerror", "max_depth": 3},
    {"objective": "reg:absoluteerror", "max_depth": 3},
    {"objective": "reg:expectileerror", "expectile_alpha": 0.3, "max_depth": 3},
    {"objective": "reg:expectileerror", "expectile_alpha": [0.3, 0.6], "max_depth": 3},
]


@pytest.mark.parametrize("params", CASES, ids=str)
def test_models_and_predictions_are_the_cpus(params):
    x, score = table()
    y, max_bin = labels(params, score), params.get("max_bin")
    cpu = xgb.train(params, xgb.DMatrix(x, y), 4)
    on_device = xgb.QuantileDMatrix(cp.asarray(x), cp.asarray(y), max_bin=max_bin)
    for data in [xgb.DMatrix(x, y), xgb.DMatrix(cp.asarray(x), y), on_device]:
        gpu = xgb.train(params | CUDA, data, 4)
        assert gpu.save_raw("json") == cpu.save_raw("json")
    assert xgb.train(params, on_device, 4).save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, x)


@pytest.mark.parametrize(("rows", "columns"), [(150_000, 9), (1500, 70), (1100, 2500), (1, 8)])
def test_tall_and_wide_tables_with_weights_and_margins(rows, columns):
    x, y = (part[:rows] for part in table(max(rows, 3), columns))
    rng = np.random.default_rng(1)
    x[np.arange(rows) % 300 > 0, 7] = 0
    extra = {
        "weight": np.r_[1, rng.choice([0, 0.5, 3, 900], rows - 1, p=[0.3, 0.4, 0.29, 0.01])],
        "base_margin": y / 3,
    }
    params = {"subsample": 0.8, "max_depth": 7}
    cpu = xgb.train(params, xgb.QuantileDMatrix(x, y, **extra), 3)
    gpu = xgb.train(params | CUDA, xgb.QuantileDMatrix(cp.asarray(x), y, **extra), 3)
    assert gpu.save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, x[:1500], base_margin=y[:1500])


def test_approx_and_an_objective_without_a_kernel():
    x, score = table(3000)
    data = xgb.DMatrix(x, np.digitize(score, [0, 1]), qid=np.arange(3000) // 20)
    params = {"objective": "rank:ndcg", "tree_method": "approx", "max_depth": 3}
    assert xgb.train(params | CUDA, data, 3).save_raw() == xgb.train(params, data, 3).save_raw()


def test_vector_leaves_fall_back_on_the_cpu():
    x, score = table(1500)
    data = xgb.DMatrix(cp.asarray(x), np.column_stack([score, score**2]))
    params = {"multi_strategy": "multi_output_tree", "max_depth": 3}
    with pytest.warns(UserWarning, match="runs on the CPU"):
        gpu = xgb.train(params | CUDA, data, 3)
    check_predictions(xgb.train(params, data, 3), gpu, x)


def test_a_tree_with_more_nodes_than_there_are_histograms():
    x, y = table(20_000)
    params = {"max_depth": 30, "lambda": 0, "max_bin": 64}
    cpu, gpu = (xgb.train(params | device, xgb.DMatrix(x, y), 1) for device in ({}, CUDA))
    assert gpu.save_raw() == cpu.save_raw()
    same(gpu.inplace_predict(cp.asarray(x)).get(), cpu.inplace_predict(x))


def test_categories_by_name_and_by_code():
    x, y = table()
    rng = np.random.default_rng(2)
    for column, count in [(6, 3), (7, 40), (8, 5000)]:
        x[:, column] = rng.integers(count, size=len(x))
        y += rng.normal(size=count)[x[:, column].astype(int)]
        x[::11, column] = np.nan
    types = {"feature_types": ["q"] * 6 + ["c"] * 3}
    cpu = xgb.train({}, xgb.DMatrix(x, y, **types), 4)
    for data in [x, cp.asarray(x)]:
        gpu = xgb.train(CUDA, xgb.QuantileDMatrix(data, y, **types), 4)
        assert gpu.save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, x, **types)
    unseen = x.copy()
    unseen[::3, 7] = 41
    check_predictions(cpu, gpu, unseen, **types)

    frame = pd.DataFrame(x).add_prefix("x")
    frame["x7"] = frame["x7"].map("c{:.0f}".format, na_action="ignore").astype("category")
    cpu, gpu = (xgb.train(device, xgb.DMatrix(frame, y), 4) for device in ({}, CUDA))
    assert gpu.save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, frame, host_only=True)


def test_sparse_input():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(5000, 150)) * (rng.random((5000, 150)) < np.geomspace(0.9, 0.001, 150))
    x, y = scipy.sparse.csr_matrix(x), x[:, :40].sum(axis=1)
    cpu, gpu = (xgb.train(device, xgb.QuantileDMatrix(x, y), 4) for device in ({}, CUDA))
    assert gpu.save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, x, host_only=True)
    check_predictions(cpu, gpu, x.toarray())


def test_custom_objectives_evaluation_and_continued_training():
    x, y = table()
    models, logs = [], []
    for device, to in [({}, np.asarray), (CUDA, cp.asarray)]:
        data = xgb.QuantileDMatrix(to(x[:5000]), to(y[:5000]), missing=1)
        test = xgb.QuantileDMatrix(to(x[5000:]), to(y[5000:]), ref=data)
        watch = {"evals": [(data, "a"), (test, "b")], "verbose_eval": False, "evals_result": {}}

        def cauchy(margin, _, to=to):
            miss = to(margin - y[:5000])
            return miss / (1 + miss * miss), 1 / (1 + miss * miss)

        first = xgb.train(device, data, 3, obj=cauchy)
        models.append(xgb.train(device, data, 3, xgb_model=first, **watch).save_raw())
        logs.append(watch["evals_result"])
    assert models[0] == models[1]
    assert logs[0] == logs[1]
    with pytest.raises(ValueError, match="round 0, row 0"):
        xgb.train(CUDA, data, 1, obj=lambda margin, _: (margin * np.nan, margin))


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "?", "i1", "i2", "i4", "i8", "u1", "u8"])
def test_every_type_and_layout(dtype):
    rng = np.random.default_rng(4)
    x = (rng.random((1200, 5)) * 100 * (rng.random((1200, 5)) < 0.6)).astype(dtype)
    y = x[:, 0] * 1.0 - x[:, 1]
    cpu = xgb.train({}, xgb.DMatrix(x, y), 2)
    for data in [cp.asfortranarray(cp.asarray(x)), cp.asarray(x[::-1].repeat(2, 1))[::-1, ::2]]:
        for given in [data, OnlyDlpack(data)]:
            gpu = xgb.train(CUDA, xgb.QuantileDMatrix(given, y), 2)
            assert gpu.save_raw() == cpu.save_raw()
            same(gpu.inplace_predict(given).get(), cpu.inplace_predict(x))
            same(cpu.inplace_predict(given).get(), cpu.inplace_predict(x))
    assert gpu.inplace_predict(data[:0]).shape == (0,)
    with pytest.raises(ValueError, match="expects 5 columns"):
        gpu.inplace_predict(data[:, :4])


def test_estimators_and_pickles():
    x, score = table()
    y = np.digitize(score, [-1, 1]) * 10
    cpu = xgb.XGBClassifier(n_estimators=3).fit(x, y)
    gpu = xgb.XGBClassifier(n_estimators=3, device="cuda").fit(cp.asarray(x), cp.asarray(y))
    gpu = pickle.loads(pickle.dumps(gpu))
    same(gpu.predict(cp.asarray(x)), cpu.predict(x))
    same(gpu.predict_proba(cp.asarray(x)), cpu.predict_proba(x))
    data = pickle.loads(pickle.dumps(xgb.QuantileDMatrix(cp.asarray(x), score)))
    assert xgb.train({}, data, 2).save_raw() == xgb.train({}, xgb.DMatrix(x, score), 2).save_raw()


def test_the_producers_stream_is_waited_for():
    x, y = table()
    model = xgb.train(CUDA, xgb.DMatrix(x, y), 2)
    slow_copy = cp.ElementwiseKernel(
        "float32 x", "float32 y", "for (long t = clock64(); clock64() < t + 100000000;); y = x"
    )
    for wrap in (lambda array: array, OnlyDlpack):
        source, late = cp.asarray(x), cp.zeros_like(x)
        cp.cuda.Device().synchronize()
        with cp.cuda.Stream(non_blocking=True):
            slow_copy(source, late)
            got = model.inplace_predict(wrap(late))
        same(got.get(), model.inplace_predict(x))


def test_pytorch_tensors_stay_tensors():
    torch = pytest.importorskip("torch")
    x, y = table()
    rows = torch.tensor(x, device="cuda")
    model = xgb.train(CUDA, xgb.QuantileDMatrix(rows, torch.tensor(y, device="cuda")), 3)
    got = model.inplace_predict(rows)
    assert got.is_cuda
    same(got.cpu().numpy(), xgb.train({}, xgb.DMatrix(x, y), 3).inplace_predict(x))


def test_threads_train_at_once():
    x, y = table()
    want = xgb.train({}, xgb.DMatrix(x, y), 3)
    rows = cp.asarray(x)
    shared = xgb.QuantileDMatrix(rows, y)

    def work(job):
        data = shared if job % 2 else xgb.QuantileDMatrix(rows, y)
        model = xgb.train(CUDA if job % 3 else {}, data, 3)
        return model, model.inplace_predict(rows)

    with ThreadPoolExecutor(4) as pool:
        for model, predictions in pool.map(work, range(8)):
            assert model.save_raw() == want.save_raw()
            same(predictions.get(), want.inplace_predict(x))


def test_running_out_of_memory_leaves_the_model_usable():
    x, y = table()
    model = xgb.train(CUDA, xgb.DMatrix(x, y), 2)
    endless = cp.broadcast_to(cp.asarray(x[:1]), (10**12, x.shape[1]))
    with pytest.raises(ValueError, match=r"out of memory: 4000000\.0 MB"):
        model.inplace_predict(endless)
    model.update(xgb.DMatrix(x, y), 2)
    assert model.save_raw() == xgb.train({}, xgb.DMatrix(x, y), 3).save_raw()


def test_predictions_outlive_their_model():
    x, y = table()
    model = xgb.train(CUDA, xgb.DMatrix(x, y), 2)
    got, want = model.inplace_predict(cp.asarray(x)), model.inplace_predict(x)
    del model
    gc.collect()
    same(got.get(), want)


def test_exit_with_live_objects_and_busy_threads(child):
    child("""
        import cupy as cp
        x, y = map(cp.asarray, table(5000))
        data = xgb.QuantileDMatrix(x, y)
        model = xgb.train({"device": "cuda"}, data, 2)
        kept, ready = model.inplace_predict(x), threading.Event()
        def work():
            while True:
                xgb.train({"device": "cuda"}, data, 2).inplace_predict(x)
                ready.set()
        threading.Thread(target=work, daemon=True).start()
        assert ready.wait(60)
    """)


def focal_of_every_step(margin, label):
    p = margin.sigmoid()
    hit = label * p + (1 - label) * (1 - p)
    others = margin.erf() + margin.erfc() + (margin / 9).expm1() + hit.log2() + hit.log10()
    others = others + margin.exp2() + margin.atan2(hit) + (p - 0.5).erfinv()
    rounded = margin.floor() + margin.ceil() + margin.trunc() + margin.round()
    return -((1 - hit) ** 1.5) * hit.log() * (1 + (others + rounded).tanh().detach() / 9)


@pytest.mark.parametrize("case", ["steps", "margins", "wide", "host"])
def test_a_loss_of_the_users_gives_the_cpus_model(case):
    x, score = table(1500)
    function, y, options = {
        "steps": (focal_of_every_step, np.c_[score > 0, score > 1], {"output": tw.sigmoid}),
        "margins": (
            lambda m, y, cost: cost * (m[:, 1] + (y - m[:, 0]).abs() / m[:, 1].exp()),
            np.c_[score, 1 + (score > 0)],
            {"margins": 2, "output": lambda m: m[:, 1].exp()},
        ),
        # Some rows overflow in float32, and a cosine cannot run in CUDA.
        "wide": (lambda m, y: (m - y).cosh().log(), score * 40, {}),
        "host": (lambda m, y: -(m - y).cos(), score / 3, {}),
    }[case]
    params = {"objective": xgb.Loss(function, **options), "max_depth": 2}
    data = xgb.DMatrix(x, y, weight=np.arange(len(x)) % 3)
    cpu, gpu = (xgb.train(params | device, data, 2) for device in ({}, CUDA))
    assert gpu.save_raw() == cpu.save_raw()
    check_predictions(cpu, gpu, x)
