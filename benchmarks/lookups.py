"""Lookups against TensorFlow, pyarrow, polars and pandas: `python lookups.py`.

Each library gets its keys in its own container, and builds its table beforehand where it can.
"""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from timing import installed, readable, report, seconds

import tensorwood as tw

TF = installed("tensorflow").get("tensorflow")
RNG = np.random.default_rng(0)


def race_lookup(title: str, known: np.ndarray, absent: np.ndarray, count: int = 1_000_000) -> None:
    """A tenth of the keys are unknown."""
    keys = np.where(RNG.random(count) < 0.9, RNG.choice(known, count), RNG.choice(absent, count))
    ids = np.arange(len(known))
    is_text = known.dtype == object
    ours = tw.lookup.Vocabulary(known) if is_text else tw.lookup.Table(known, ids, -1)
    tensor, arrow, arrow_known = tw.tensor(keys), pa.array(keys), pa.array(known)
    index, series = pd.Index(known), pd.Index(keys)
    left, right = pl.DataFrame({"key": arrow}), pl.DataFrame({"key": arrow_known, "id": ids})
    assert np.array_equal(ours.lookup(tensor).numpy(), index.get_indexer(series))
    works = {
        "tensorwood": lambda: ours.lookup(tensor),
        "pyarrow": lambda: pc.index_in(arrow, arrow_known),
        "polars": lambda: left.join(right, "key", "left", maintain_order="left"),
        "pandas": lambda: index.get_indexer(series),
    }
    if TF:
        table = TF.lookup.StaticHashTable(TF.lookup.KeyValueTensorInitializer(known, ids), -1)
        constant = TF.constant(keys)
        works["tensorflow"] = lambda: table.lookup(constant)
    report(title, {name: seconds(work) for name, work in works.items()})


def race_map() -> None:
    ours, key = tw.TensorMap({i: float(i) for i in range(100)}), tw.tensor(50)
    works = {"tensorwood": lambda: ours.lookup(key)}
    if TF:
        from tensorflow.python.ops import map_ops

        theirs, constant = map_ops.empty_tensor_map(), TF.constant(50, TF.int64)
        for i in range(100):
            theirs = map_ops.tensor_map_insert(theirs, TF.constant(i, TF.int64), float(i))
        works["tensorflow"] = lambda: map_ops.tensor_map_lookup(theirs, constant, TF.float32)
    report("one TensorMap lookup", {name: seconds(work) for name, work in works.items()})


def time_inserts() -> None:
    for count in (10_000, 100_000, 1_000_000):
        keys = tw.arange(count).unbind()
        taken = seconds(lambda keys=keys: tw.TensorMap(zip(keys, keys, strict=True)), budget=0)
        print(f"{count} scalar keys into a TensorMap: {readable(taken / count)} each", flush=True)


if __name__ == "__main__":
    numbers = RNG.choice(2**40, 200_000, replace=False)
    for length, spell in {
        "6 to 12": lambda n: f"{n:012x}"[n % 7 :],
        "36": lambda n: f"{n:012x}" * 3,
    }.items():
        words = pd.unique(np.array([spell(n) for n in numbers.tolist()], object))
        race_lookup(f"1M strings of {length} bytes among 100,000", words[:100_000], words[100_000:])
    race_lookup("1M integers among 100,000", numbers[:100_000], numbers[100_000:])
    race_lookup("100 integers among 1,000", numbers[:1000], numbers[1000:], 100)
    race_map()
    time_inserts()
