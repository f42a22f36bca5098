"""Reading CSV files, and the command from end to end: `python files.py [read|command] [NAME...]`.

The command's peer is what its users would write: polars, or XGBoost's own reader of LIBSVM, and
XGBoost. Both run in this process, so neither pays for starting Python or for its imports.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost
from sklearn.datasets import dump_svmlight_file
from timing import in_turns, report
from workloads import synthetic

import tensorwood.boost
from tensorwood._native import run_command

ROUNDS = 20


def numbers(rows: int, columns: int = 28) -> pl.DataFrame:
    x, scores = synthetic(rows, columns)
    return pl.DataFrame(x).with_columns(y=(scores[:, 0] > 0).astype("int8"))


def doubles(rows: int) -> pl.DataFrame:
    """Seventeen digits, as pandas writes a `float64`."""
    return pl.DataFrame(np.random.default_rng(0).lognormal(size=(rows, 14)))


def mixed(rows: int) -> pl.DataFrame:
    """Counts, prices with gaps, a time, a flag, and text of 3 to 20,000 categories."""
    rng = np.random.default_rng(0)
    table: dict[str, Any] = {f"count{i}": rng.integers(0, 10 ** (i + 1), rows) for i in range(5)}
    for i in range(5):
        prices = np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(i, 1, rows).round(2))
        table[f"price{i}"] = pl.Series(prices, nan_to_null=True)
    for word, count in [("a", 3), ("state ", 50), ("town ", 1000), ("name of product ", 20_000)]:
        names = np.array([f"{word}{i}" for i in range(count)])
        table[word.strip()] = names[(count * rng.random(rows) ** 2).astype(int)]
    days = rng.integers(15_000, 20_000, rows).astype("datetime64[D]")
    label = (table["count0"] + rng.logistic(size=rows) > 5).astype("int8")
    return pl.DataFrame(table | {"day": days, "flag": rng.random(rows) < 0.5, "y": label})


FILES: dict[str, Callable[[int, Path], None]] = {
    "numeric": lambda rows, path: numbers(rows).write_csv(path),
    "float64": lambda rows, path: doubles(rows).write_csv(path),
    "mixed": lambda rows, path: mixed(rows).write_csv(path),
    "quoted": lambda rows, path: mixed(rows).write_csv(path, quote_style="always"),
    "wide": lambda rows, path: numbers(rows // 100, 2000).write_csv(path, float_precision=3),
}


def read(name: str, rows: int, folder: Path) -> None:
    path = folder / "table.csv"
    FILES[name](rows, path)
    works = {
        "tensorwood": lambda: tensorwood.boost.DMatrix(path),
        "polars": lambda: pl.read_csv(path),
    }
    if "town" in (first := pl.read_csv(path, n_rows=1)):
        # What the matrix has and that frame lacks: categories for text, and dates as numbers.
        kinds = dict.fromkeys(first.select(pl.col(pl.String)).columns, pl.Categorical)
        kinds["day"] = pl.Date
        works["polars, typed"] = lambda: pl.read_csv(path, schema_overrides=kinds)
    report(f"{name}, {path.stat().st_size / 1e6:.0f} MB", in_turns(works))


@contextmanager
def silenced() -> Any:
    saved = [os.dup(1), os.dup(2)]
    with open(os.devnull, "w") as nowhere:
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        for stream, copy in enumerate(saved, 1):
            os.dup2(copy, stream)
            os.close(copy)


def ours(*arguments: object) -> None:
    with silenced():
        status = run_command(["tensorwood", *map(str, arguments)])
    assert status == 0, arguments


def matrix(path: Path) -> xgboost.DMatrix:
    if path.suffix == ".svm":
        return xgboost.DMatrix(f"{path}?format=libsvm")
    table = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    return xgboost.DMatrix(table.drop("y"), table["y"])


def command(kind: str, rows: int, folder: Path) -> None:
    data, few, out = (folder / name for name in [f"all.{kind}", f"few.{kind}", "out.csv"])
    for path, table in [(data, numbers(rows)), (few, numbers(rows // 10))]:
        if kind == "svm":
            dump_svmlight_file(
                table.drop("y").to_numpy().astype(float).round(4), table["y"], str(path)
            )
        else:
            (table.write_csv if kind == "csv" else table.write_parquet)(path)
    model, label = folder / "model.json", [] if kind == "svm" else ["--label", "y"]

    def train() -> None:
        booster = xgboost.train({"objective": "binary:logistic"}, matrix(data), ROUNDS)
        booster.save_model(folder / "theirs.json")

    def apply(path: Path, explains: bool) -> None:
        values = xgboost.Booster(model_file=model).predict(matrix(path), pred_contribs=explains)
        pl.DataFrame(values if explains else {"no": 1 - values, "yes": values}).write_csv(out)

    def fresh(*arguments: object) -> None:
        # Replacing a file waits for the disk, which the peer does not.
        out.unlink(missing_ok=True)
        ours(*arguments, "-o", out)

    options = [*label, "--rounds", ROUNDS, "--holdout", 0]
    ours("train", data, *options, "-o", model)
    for title, mine, theirs in [
        ("train", lambda: fresh("train", data, *options), train),
        ("predict", lambda: fresh("predict", model, data), lambda: apply(data, False)),
        ("explain a tenth", lambda: fresh("explain", model, few), lambda: apply(few, True)),
    ]:
        times = in_turns({"tensorwood": mine, "glue": theirs}, budget=0.1)
        report(f"{title}, {kind}, {rows} rows", times)


if __name__ == "__main__":
    part, *names = sys.argv[1:] or [""]
    with tempfile.TemporaryDirectory() as scratch:
        for name in names or FILES if part != "command" else []:
            for rows in (100_000, 1_000_000):
                read(name, rows, Path(scratch))
        for kind in names or ["csv", "parquet", "svm"] if part != "read" else []:
            for rows in (20_000, 200_000):
                command(kind, rows, Path(scratch))
