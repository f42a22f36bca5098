"""Every feature of the trees, through every front door, on awkward shapes: `shapes.py [WORD...]`.

Each shape is run at a tenth of its size and whole. Words keep only the shapes, doors or jobs that
they name. For the C door, XGBoost's package calls each library, and only the time inside those
calls counts. Ours is target/release's, or $TENSORWOOD_LIB.
"""

import ctypes
import importlib.util
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars
import predict
import pyarrow
import scipy.sparse
import train
import xgboost
from timing import THREADS, report
from workloads import Workload, split, synthetic

import tensorwood.boost

Work = Callable[[], object]
Jobs = dict[str, Callable[[], Work]]
"""By name, what prepares the work that is timed."""

SIZES = (1, 10)
TURNS = 5
BATCH_SECONDS = 0.002
# No further turn begins once the contestants have taken this long between them.
RACE_SECONDS = 0.25


class Outcome(NamedTuple):
    shape: str
    size: int
    door: str
    job: str
    seconds: float
    lead: float | None


def table(rows: int, columns: int, rounds: int = 20, depth: int = 6, form: Any = None) -> Workload:
    """A binary task, with the table in the `form` that a function gives it."""
    x, scores = synthetic(rows, columns)
    w = split("binary", rounds, depth, x, (scores[:, 0] > 0).astype("float32"))
    return replace(w, train_x=form(w.train_x), test_x=form(w.test_x)) if form else w


def regression(rows: int, columns: int, rounds: int, depth: int) -> Workload:
    x, scores = synthetic(rows, columns)
    return split("regression", rounds, depth, x, scores[:, 0].astype("float32"))


def classes(count: int) -> Workload:
    x, scores = synthetic(12_000, 24, outputs=count)
    labels = (scores - scores.mean(axis=0)).argmax(axis=1)
    labels[: 8 * count] = np.arange(8 * count) % count
    return split("multiclass", 3, 6, x, labels.astype("float32"))


def categories(levels: int) -> Workload:
    x, scores = synthetic(3 * levels, 6)
    rng = np.random.default_rng(0)
    user = rng.permutation(np.r_[:levels, (levels * rng.random(2 * levels) ** 3).astype(int)])
    labels = scores[:, 0] + 2 * rng.standard_normal(levels)[user] > 0
    x = frame(x).assign(user=pd.Categorical.from_codes(user, [f"u{k}" for k in range(levels)]))
    return split("binary", 5, 6, x, labels.astype("float32"))


def documents(rows: int) -> Workload:
    """Twenty words a row, among a tenth as many columns as there are rows."""
    rng, columns = np.random.default_rng(0), rows // 10
    places = np.repeat(np.arange(rows), 20), (columns * rng.random(20 * rows) ** 4).astype(int)
    x = scipy.sparse.csr_matrix((rng.random(20 * rows, "float32"), places), shape=(rows, columns))
    labels = x @ rng.standard_normal(columns) + rng.logistic(size=rows) > 0
    return split("binary", 5, 6, x, labels.astype("float32"))


def frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x).add_prefix("x")


def mostly_missing(x: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(x.shape) < 0.9, np.float32("nan"), x)


# From one of the sizes to a workload.
SHAPES: dict[str, Callable[[int], Workload]] = {
    "tiny": lambda n: table(100 * n, 7),
    "plain": lambda n: table(15_000 * n, 33),
    "float64": lambda n: table(15_000 * n, 33, 10, form=np.float64),
    "column-major": lambda n: table(15_000 * n, 33, 10, form=np.asfortranarray),
    "missing": lambda n: table(6_000 * n, 100, 10, form=mostly_missing),
    "bins": lambda n: replace(table(8_000 * n, 33, 10), bins=1024),
    "watched": lambda n: replace(table(10_000 * n, 18), watched=4),
    "depth": lambda n: regression(6_000 * n, 18, 6, 12),
    "leaves": lambda n: replace(regression(60_000, 18, 4, 0), leaves=100 * n),
    "trees": lambda n: regression(1_500, 9, 500 * n, 4),
    "classes": lambda n: classes(10 * n),
    "categories": lambda n: categories(10_000 * n),
    "wide": lambda n: table(400, 500 * n, 5, 4, form=frame),
    "sparse": lambda n: documents(5_000 * n),
    "linear": lambda n: replace(table(1_000, 500 * n, 10, form=frame), linear=True),
}

# The same table in other containers. These run only the jobs that read it.
CONTAINERS: dict[str, Callable[[np.ndarray], Any]] = {
    "pandas": lambda x: frame(x.astype("float64")),
    "int64": lambda x: frame((x * 100).astype("int64")),
    "nullable": lambda x: frame(np.where(x > 1, np.nan, x)).astype("Float64"),
    "uint8": lambda x: (x * 20 + 128).astype("uint8"),
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "polars": lambda x: polars.from_pandas(frame(np.where(x > 1, np.nan, x))),
    "arrow": lambda x: pyarrow.Table.from_pandas(frame(x)),
    "csr": lambda x: scipy.sparse.csr_matrix(np.where(x > 0.8, x, 0)),
    "csc": lambda x: scipy.sparse.csc_matrix(np.where(x > 0.8, x, 0)),
}
READING = ("DMatrix", "QuantileDMatrix", "predict 1", "predict 100", "predict all")
SHAPES |= {
    name: lambda n, form=form: table(6_000 * n, 33, 10, form=form)
    for name, form in CONTAINERS.items()
}


def native_jobs(lib: ModuleType, w: Workload, model: bytearray) -> Jobs:
    x, columns = w.train_x, w.train_x.shape[1]
    matrix = partial(lib.DMatrix, enable_categorical=True, nthread=THREADS)
    load = partial(lib.Booster, {"nthread": THREADS})
    booster = load(model_file=model)

    def values(rows: Any, booster: Any = booster) -> Any:
        is_in_place = not w.linear and not scipy.sparse.isspmatrix_csc(rows)
        return booster.inplace_predict(rows) if is_in_place else booster.predict(matrix(rows))

    def ask(rows: int, **kind: bool) -> Work:
        return partial(booster.predict, matrix(x[:rows]), **kind)

    def cross_validate() -> Work:
        settings = train.xgboost_params(w), matrix(w.test_x, w.test_y), w.rounds // 4 + 1
        return partial(lib.cv, *settings, nfold=3)

    jobs: Jobs = {
        "DMatrix": lambda: partial(matrix, x, w.train_y),
        "QuantileDMatrix": lambda: partial(
            lib.QuantileDMatrix, x, w.train_y, enable_categorical=True, max_bin=w.bins
        ),
        "slice rows": lambda: partial(matrix(x, w.train_y).slice, np.arange(0, x.shape[0], 2)),
        "train": lambda: partial(train.xgboost_model, lib, w),
        "cv": cross_validate,
        # A matrix that had been seen before would have its margins kept.
        "evaluate": lambda: lambda: booster.eval(matrix(x, w.train_y)),
        "predict 1": lambda: partial(values, x[:1]),
        "predict 100": lambda: partial(values, x[:100]),
        "predict all": lambda: partial(values, x),
        "load and predict": lambda: partial(lambda x: values(x, load(model_file=model)), x[:100]),
        "leaf ids": lambda: ask(10_000, pred_leaf=True),
        "SHAP": lambda: ask(64, pred_contribs=True),
        "interactions": lambda: ask(8, pred_interactions=True),
        "save": lambda: partial(booster.save_raw, "ubj"),
        "save JSON": lambda: partial(booster.save_raw, "json"),
        "load": lambda: partial(load, model_file=model),
        "load JSON": lambda: partial(load, model_file=booster.save_raw("json")),
        "pickle": lambda: lambda: pickle.loads(pickle.dumps(booster)),
        "dump": lambda: partial(booster.get_dump, with_stats=True),
        "importance": lambda: partial(booster.get_score, "", "weight" if w.linear else "gain"),
        "slice rounds": lambda: lambda: booster[1:],
    }
    lacks = {"QuantileDMatrix", "leaf ids", "interactions", "slice rounds"} if w.linear else set()
    lacks |= {"interactions"} if columns > 500 else set()  # A row's would take 100 MB.
    return {name: job for name, job in jobs.items() if name not in lacks}


def estimator_jobs(lib: ModuleType, w: Workload, model: bytearray) -> Jobs:
    params = {name: v for name, v in train.xgboost_params(w).items() if name != "num_class"}
    kind = lib.XGBRegressor if w.task == "regression" else lib.XGBClassifier
    new = partial(kind, **params, n_estimators=w.rounds, enable_categorical=True)
    x, watched = w.train_x, w.evaluation_sets() or None

    @cache
    def fitted() -> Any:
        estimator = new()
        estimator.load_model(model)
        return estimator

    jobs: Jobs = {
        "fit": lambda: lambda: new().fit(x, w.train_y, eval_set=watched, verbose=False),
        "predict 1": lambda: partial(fitted().predict, x[:1]),
        "predict all": lambda: partial(fitted().predict, x),
    }
    if w.task != "regression":
        jobs["predict_proba"] = lambda: partial(fitted().predict_proba, x)
    if not w.linear:
        jobs["apply"] = lambda: partial(fitted().apply, x[:10_000])
    return jobs


class Stopwatch:
    """Stands for a C library, and adds up the time that calls to either spend inside."""

    seconds = 0.0

    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library

    def __getattr__(self, name: str) -> Any:
        function = getattr(self.library, name)

        def timed(*arguments: object) -> object:
            # A call that comes back through a callback is counted once, by the outer one.
            origin = Stopwatch.seconds - time.perf_counter()
            status = function(*arguments)
            Stopwatch.seconds = origin + time.perf_counter()
            return status

        setattr(self, name, timed if callable(function) else function)
        return getattr(self, name)


def xgboost_on(name: str, library: str) -> ModuleType:
    """Another copy of XGBoost's package, which calls `library` through a `Stopwatch`."""
    spec = importlib.util.spec_from_file_location(name, xgboost.__file__)
    sys.modules[f"{name}.libpath"] = SimpleNamespace(find_lib_path=lambda: [library])
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    stopwatch = Stopwatch(package.core._LIB)
    for title, module in sys.modules.items():
        if title.startswith(f"{name}.") and hasattr(module, "_LIB"):
            module._LIB = stopwatch
    return package


@cache
def libraries(door: str) -> dict[str, ModuleType]:
    if door != "C":
        return {"tensorwood": tensorwood.boost, "xgboost": xgboost}
    built = Path(__file__).parents[1] / "target/release/libtensorwood.so"
    ours, theirs = os.environ.get("TENSORWOOD_LIB", str(built)), xgboost.build_info()["libxgboost"]
    return {"tensorwood": xgboost_on("on_ours", ours), "xgboost": xgboost_on("on_theirs", theirs)}


def other_peers(job: str, w: Workload, model: bytearray, own: partial) -> dict[str, Work]:
    """LightGBM and oneDAL, at the native jobs that they have."""
    if job == "train":
        fits = train.contestants(w).items()
        return {who: partial(fit, w) for who, fit in fits if not who.endswith("boost")}
    if job.startswith("predict") and isinstance(w.train_x, np.ndarray) and w.train_x.itemsize > 1:
        copies = predict.onedal(xgboost.Booster(model_file=model), w)
        return {who: partial(call, *own.args) for who, call in copies.items()}
    return {}


def races(
    shape: str, w: Workload, model: bytearray, wanted: Callable[[str], bool]
) -> Iterator[tuple[str, str, dict[str, Work]]]:
    """Each door and job, with its contestants."""
    doors = {"native": native_jobs, "C": native_jobs, "sklearn": estimator_jobs}
    for door, jobs_of in doors.items():
        jobs = {who: jobs_of(lib, w, model) for who, lib in libraries(door).items()}
        for job in jobs["xgboost"]:
            is_run = job in READING and door != "sklearn" if shape in CONTAINERS else True
            if is_run and (door, job) != ("C", "cv") and wanted(f"{door} {job}"):
                works = {who: own[job]() for who, own in jobs.items()}
                if door == "native":
                    works |= other_peers(job, w, model, works["xgboost"])
                yield door, job, works


def batch_time(work: Work, door: str) -> float:
    """The time of one call, over as many as fill a batch."""
    start, inside, calls = time.perf_counter(), Stopwatch.seconds, 0
    while (passed := time.perf_counter() - start) < BATCH_SECONDS or not calls:
        work()
        calls += 1
    return (Stopwatch.seconds - inside if door == "C" else passed) / calls


def race(works: dict[str, Work], door: str) -> dict[str, float]:
    """As `timing.in_turns`, but with as few as one turn, since there are a thousand races."""
    deadline, turns = time.perf_counter() + RACE_SECONDS, []
    while len(turns) < TURNS and (not turns or time.perf_counter() < deadline):
        turns.append([batch_time(work, door) for work in works.values()])
    return dict(zip(works, np.min(turns, axis=0), strict=True))


def sweep(shape: str, wanted: Callable[[str], bool]) -> Iterator[Outcome]:
    for size in SIZES:
        w = SHAPES[shape](size)
        model = train.xgboost_model(xgboost, w).save_raw()
        for door, job, works in races(shape, w, model, wanted):
            times = race(works, door)
            lead = report(f"{shape} x{size}, {door} {job}", times)
            yield Outcome(shape, size, door, job, times["tensorwood"], lead)


def summarise(outcomes: list[Outcome]) -> None:
    """Prints the leads by shape and by job, and how much longer ten times the size takes."""
    races = pd.DataFrame(outcomes)
    whole = races[(races["size"] == SIZES[1]) & (races.door == "native")]
    by_shape = whole.pivot_table("lead", "shape", "job", sort=False)
    by_job = races.pivot_table("lead", "job", "door", ["median", "min"], sort=False)
    times = races.pivot_table("seconds", ["shape", "door", "job"], "size", sort=False)
    growth = (times[SIZES[1]] / times[SIZES[0]]).rename("growth").reset_index()
    by_growth = growth[growth.door == "native"].pivot_table("growth", "shape", "job", sort=False)
    for title, figures in [("Leads", by_shape), ("Leads", by_job), ("Growth", by_growth)]:
        print(f"\n{title}\n{figures.round(1).to_string(na_rep='')}")
    print(f"\nOf {len(races)} leads, {(races.lead < 2).sum()} are under 2, and these under 1:")
    print(races[races.lead < 1].to_string(index=False))


if __name__ == "__main__":
    words = [word for word in sys.argv[1:] if word not in SHAPES]
    shapes = [word for word in sys.argv[1:] if word in SHAPES] or SHAPES

    def is_wanted(title: str) -> bool:
        return not words or any(word in title for word in words)

    summarise([outcome for shape in shapes for outcome in sweep(shape, is_wanted)])
