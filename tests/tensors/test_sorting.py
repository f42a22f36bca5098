"""Sorting and searching, at sizes for each kernel, with ties and special values."""

import numpy as np
import pytest
import torch
from test_indexing import same

import tensorwood as tw

SPECIAL = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42]
EXTREME = [-(2**63), 2**63 - 1]


def sprinkled(rng, values, others):
    values.flat[rng.integers(0, values.size, 20)] = rng.choice(others, 20)
    return values


KINDS = {
    "float32": lambda rng, shape: sprinkled(rng, rng.normal(size=shape), SPECIAL).astype("f4"),
    "float16": lambda rng, shape: rng.normal(size=shape).astype("f2"),
    "close float64": lambda rng, shape: sprinkled(rng, 1 + 1e-13 * rng.normal(size=shape), SPECIAL),
    "close int64": lambda rng, shape: sprinkled(rng, rng.integers(-99, 99, shape), EXTREME),
    "wide int64": lambda rng, shape: rng.integers(*EXTREME, shape),
    "int8": lambda rng, shape: rng.integers(-3, 3, shape, np.int8),
    "bool": lambda rng, shape: rng.random(shape) < 0.5,
}


@pytest.mark.parametrize("shape", [(3, 7), (203, 50), (9, 512), (3, 1500), (1, 70_000)], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_sorts_and_selections_are_stable(kind, shape):
    values = KINDS[kind](np.random.default_rng(0), shape)
    ours, k = tw.tensor(values), shape[1] // 40 + 1
    with tw.knobs.patch("threads", 3):
        for descending in [True, False]:
            expected, order = torch.tensor(values).sort(stable=True, descending=descending)
            actual = ours.sort(descending=descending)
            assert (actual.indices.numpy() == order.numpy()).all()
            assert actual.values.numpy().tobytes() == expected.numpy().tobytes()
            assert (ours.topk(k, largest=descending).indices.numpy() == order[:, :k].numpy()).all()
        assert (ours.t().kthvalue(k, 0).indices.numpy() == order[:, k - 1].numpy()).all()


@pytest.mark.parametrize("simd", ["auto", "scalar"])
def test_the_network_sorts_every_length(simd):
    rng = np.random.default_rng(0)
    with tw.knobs.patch("simd", simd):
        for length in range(70):
            values = rng.integers(0, 20, (19, length))
            assert (tw.tensor(values).argsort().numpy() == values.argsort(kind="stable")).all()


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "nearest", "midpoint"])
@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize("q", [0.1, np.linspace(0, 1, 49, dtype="f4")], ids=["one", "many"])
def test_quantiles_of_long_columns(name, interpolation, q):
    values = np.random.default_rng(0).normal(size=(1001, 4)).astype("f4")
    values[::7, 1] = values[:, 2] = np.nan
    ours, theirs = (
        getattr(lib, name)(lib.tensor(values), lib.tensor(q), 0, interpolation=interpolation)
        for lib in [tw, torch]
    )
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6, strict=True)


def test_a_quantile_given_as_a_number_is_not_rounded_to_float32():
    assert tw.arange(1001.0).quantile(0.1, interpolation="higher").item() == 100


CASES = {
    "median": lambda t, x: (*x.median(0), *x.median(1), x.median()),
    "nanmedian": lambda t, x: (*(x / x * x).nanmedian(0), *(x / x * x).median(0)),
    "unique": lambda t, x: t.unique(x.long(), return_inverse=True, return_counts=True),
    "unique floats": lambda t, x: t.unique(x, return_inverse=True, return_counts=True),
    "unique rows": lambda t, x: t.unique(x[:, :3] > 0, True, True, True, 0),
    "unique columns": lambda t, x: t.unique(x[:1], True, True, True, 1),
    "unique NaN": lambda t, x: t.unique(x[:30] / x[:30]),
    "unique of nothing": lambda t, x: t.unique(x[:0], True, True, True),
    "runs": lambda t, x: t.unique_consecutive(x > 0, True, True),
    "first of runs": lambda t, x: (x / x.abs()).unique_consecutive(),
    "bucketize": lambda t, x: t.bucketize(x.t().contiguous(), t.arange(-20, 20, 3), right=True),
    "searchsorted": lambda t, x: t.searchsorted(x.sort().values, x[:, :13].contiguous()),
    "isin": lambda t, x: t.isin(x / x * x, x[0] / x[0] * x[0]),
    "bincount": lambda t, x: (x.abs().long().view(-1).bincount(x.view(-1), 50),),
    "histc": lambda t, x: x.histc(17, -20, 23),
}


@pytest.mark.parametrize("name", CASES)
def test_counts_and_searches_on_many_threads(name):
    with tw.knobs.patch("threads", 3):
        same(CASES[name], np.random.default_rng(0).integers(-30, 30, (2000, 40)).astype("f4"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x.topk(4)", "from 0 to 3"),
        ("x.kthvalue(0)", "from 1 to 3"),
        ("x.quantile(1.5)", "from 0 to 1"),
        ("x.quantile(0.5, interpolation='cubic')", "cubic"),
        ("x[:0].quantile(0.5)", "needs elements"),
        ("tw.searchsorted(x, x[0])", "shapes"),
        ("tw.tensor([2**62]).bincount()", None),
        ("x.histc(3, 1, 0)", "rising"),
    ],
)
def test_bad_arguments_are_explained(line, message):
    with pytest.raises((RuntimeError, MemoryError), match=message):
        exec(line, {"tw": tw, "x": tw.zeros(3, 3)})
