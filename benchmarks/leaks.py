"""Whether memory stays flat: `python leaks.py [WORK ...] [--most 1000]`.

Each piece of work is repeated, and the memory that `malloc` and Python have in use is compared
before and after. It needs glibc. The C library's is measured if `--library` names it.
"""

import argparse
import ctypes as c
import gc
import io
import json
import pickle
import sys
import threading

import numpy as np
import pandas as pd
import scipy.sparse

import tensorwood as tw
import tensorwood.boost as xgb

X = np.random.default_rng(0).normal(size=(64, 3))
Y = X[:, 0] > X[:, 1]
FRAME = pd.DataFrame(
    {"x": X[:, 0], "town": pd.Categorical(["a", "b"] * 32), "tag": ["u", "v"] * 32}
)
SHALLOW = {"max_depth": 2}


class HeapInfo(c.Structure):
    _fields_ = [("counts", c.c_size_t * 10)]


def in_use():
    """Bytes from `malloc`, and 16 for each of Python's small blocks, which is their least."""
    gc.collect()
    (read := c.CDLL(None).mallinfo2).restype = HeapInfo
    _, _, _, _, mapped, _, _, on_heaps, *_ = read().counts
    return mapped + on_heaps + 16 * sys.getallocatedblocks()


def trained(x):
    return xgb.train(SHALLOW, xgb.DMatrix(x, Y), 2)


def predicting(x, rows):
    booster = trained(x)
    return lambda: booster.inplace_predict(rows)


def matrices():
    booster, rows = trained(X), X[:2]
    return lambda: booster.predict(xgb.DMatrix(rows), pred_contribs=True)


def classifying():
    model, rows = xgb.XGBClassifier(n_estimators=2).fit(X, Y), X[:2]
    return lambda: model.predict_proba(rows)


def refusals():
    booster, rows = trained(X), X[:1, :2]

    def work():
        try:
            booster.inplace_predict(rows)
        except tw.Error:
            return
        raise AssertionError("the rows were taken")

    return work


def estimators():
    def work():
        model = xgb.XGBClassifier(n_estimators=2, early_stopping_rounds=1, **SHALLOW)
        pickle.loads(pickle.dumps(model.fit(FRAME, Y, eval_set=[(FRAME, Y)], verbose=False)))

    return work


def losses():
    def work():
        # Each is another formula, so that no cache of them can hide.
        scale = 1 + next(counter) / 1024
        loss = xgb.Loss(lambda margin, label: (scale * (margin - label) ** 2).log1p())
        xgb.train({"objective": loss} | SHALLOW, data, 1)

    counter, data = iter(range(10**9)), xgb.DMatrix(X, Y)
    return work


def network():
    return tw.nn.Sequential(tw.nn.Linear(3, 4), tw.nn.ReLU(), tw.nn.Linear(4, 1))


def steps():
    net, x = network(), tw.tensor(X[:4], dtype=tw.float32)
    optimiser = tw.optim.Adam(net.parameters())

    def work():
        optimiser.zero_grad()
        net(x).square().mean().backward()
        optimiser.step()

    return work


def serving():
    net, x = tw.jit.script(network()), tw.ones(1, 3)
    return lambda: net(x).detach().numpy()


def scripting():
    def work():
        tw.jit.trace(network(), x)(x)
        tw.jit.save(tw.jit.script(network()), file := io.BytesIO())
        tw.jit.load(io.BytesIO(file.getvalue()))(x)

    x = tw.ones(1, 3)
    return work


def lookups():
    table, counter = tw.lookup.Table(["a"], ["b"], ""), iter(range(10**9))

    def work():
        words = tw.tensor([str(next(counter))])
        table.insert(words, words)
        table.lookup(words)
        table.remove(words)

    return work


def on_threads(*works):
    def work():
        for each in works:
            (thread := threading.Thread(target=each)).start()
            thread.join()

    return work


def c_library(path, fits):
    lib, floats = c.CDLL(path), X.astype("f4")
    labels, rows = Y.astype("f4"), json.dumps(floats[:1].__array_interface__).encode()
    results = [c.byref(c.c_void_p()) for _ in range(3)]

    def fit():
        data, booster, shape = c.c_void_p(), c.c_void_p(), map(c.c_uint64, X.shape)
        assert not lib.XGDMatrixCreateFromMat(
            floats.ctypes, *shape, c.c_float(np.nan), c.byref(data)
        )
        assert not lib.XGDMatrixSetFloatInfo(data, b"label", labels.ctypes, c.c_uint64(len(Y)))
        assert not lib.XGBoosterCreate(c.byref(data), c.c_uint64(1), c.byref(booster))
        assert not (lib.XGBoosterUpdateOneIter(booster, 0, data) or lib.XGDMatrixFree(data))
        return booster

    def predict(booster):
        assert not lib.XGBoosterPredictFromDense(booster, rows, b'{"type":0}', None, *results)
        return booster

    booster = fit()
    return (lambda: lib.XGBoosterFree(predict(fit()))) if fits else lambda: predict(booster)


def works(library=None):
    """For each name, the repeats, and what makes the work."""
    sparse = scipy.sparse.csr_matrix(X)
    of_python = {
        "predict-array": (10**6, lambda: predicting(X, X[:1])),
        "predict-frame": (10**6, lambda: predicting(FRAME, FRAME[:1])),
        "predict-sparse": (10**6, lambda: predicting(sparse, sparse[:1])),
        "predict-matrix": (10**6, matrices),
        "predict-estimator": (10**6, classifying),
        "predict-refused": (10**6, refusals),
        "predict-program": (10**6, serving),
        "fit": (1000, lambda: lambda: trained(X)),
        "fit-estimator": (1000, estimators),
        "fit-loss": (1000, losses),
        "steps": (10**5, steps),
        "scripting": (1000, scripting),
        "lookups": (10**5, lookups),
        "threads": (1000, lambda: on_threads(lambda: trained(X), steps(), serving())),
    }
    of_c = {
        "c-predict": (10**6, lambda: c_library(library, False)),
        "c-fit": (1000, lambda: c_library(library, True)),
        "c-threads": (10**4, lambda: on_threads(c_library(library, False))),
    }
    return of_python | (of_c if library else {})


def growth(work, repeats, warm_up):
    """The bytes that stay in use after so many repeats."""
    for count in (warm_up, repeats):
        before = in_use()
        for _ in range(count):
            work()
    return in_use() - before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="how the names of the works start")
    parser.add_argument("--most", type=int, default=10**6, help="the most repeats")
    parser.add_argument("--library")
    options = parser.parse_args()
    for name, (repeats, make) in works(options.library).items():
        if name.startswith(tuple(options.names) or ""):
            repeats = min(repeats, options.most)
            grown = growth(make(), repeats, min(repeats, 200))
            print(f"{name:18} {repeats:9,} times {grown / 1000:+9.1f} kB", flush=True)
