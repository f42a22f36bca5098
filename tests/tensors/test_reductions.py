"""Reductions and scans on the large, strided and odd inputs that PyTorch's samples lack."""

import math

import numpy as np
import pytest
import torch

import tensorwood as tw

# Each reaches another loop: rows, columns, short rows, narrow columns, bands, several layers.
SHAPES = [(140_000,), (45_001, 3), (3, 45_001), (3300, 21), (67, 1100), (9, 70, 130), (700, 50, 2)]
OVER_DIMS = ["sum", "nansum", "mean", "amax", "amin", "var", "logsumexp", "count_nonzero", "any"]
ALONG_A_DIM = ["max", "argmin", "cumsum", "softmax", "log_softmax"]


def both(values):
    return [library.tensor(values) for library in (tw, torch)]


def check(ours, theirs, tolerance=1e-9):
    if isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            check(*pair, tolerance)
        return
    ours, theirs = ours.detach().numpy(), theirs.detach().numpy()
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def scrambled(rng):
    """A random shape, and a function that gives a permuted, sliced or broadcast view of it."""
    shape = rng.choice([1, 2, 3, 5, 9, 26, 70], rng.integers(1, 5))
    while shape.prod() > 40_000:
        shape[shape.argmax()] //= 3
    order = rng.permutation(len(shape)).tolist()
    slices = tuple(
        slice(int(rng.integers(min(2, n))), None, int(rng.choice([1, 1, 2, 3]))) for n in shape
    )
    place, copies = int(rng.integers(len(shape) + 1)), int(rng.choice([1, 1, 4, 30]))

    def view(x):
        x = x[slices].permute(order).unsqueeze(place)
        return x.expand([copies if dim == place else -1 for dim in range(x.ndim)])

    return shape, view


@pytest.mark.parametrize("seed", range(40))
def test_any_layout(seed):
    rng = np.random.default_rng(seed)
    shape, view = scrambled(rng)
    ours, theirs = map(view, both(rng.integers(-9, 9, shape).astype("f8")))
    dims = rng.permutation(ours.ndim)[: rng.integers(1, ours.ndim + 1)].tolist()
    for name in OVER_DIMS:
        options = {"count_nonzero": {}, "var": {"correction": 0}}.get(
            name, {"keepdim": seed % 2 == 0}
        )
        result = getattr(ours, name)(dims, **options)
        assert result.is_contiguous()
        check(result, getattr(theirs, name)(dims, **options))
    for name in ALONG_A_DIM:
        check(getattr(ours, name)(dims[0]), getattr(theirs, name)(dims[0]))
    check(ours.argmax(), theirs.argmax())


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_large(shape):
    ours, theirs = both(np.random.default_rng(0).integers(-999, 999, shape).astype("f4"))
    for dim in range(len(shape)):
        for name in ["sum", "max", "std", "cumsum"]:
            check(getattr(ours, name)(dim), getattr(theirs, name)(dim), 1e-6)
    check(ours.sum((0, -1)[: len(shape)]), theirs.sum((0, -1)[: len(shape)]))


@pytest.mark.parametrize("dtype", ["bool", "u1", "i1", "i2", "i4", "i8", "f2"])
def test_other_types(dtype):
    ours, theirs = both(np.random.default_rng(0).integers(0, 4, (70, 90)).astype(dtype))
    for name in ["sum", "min", "max", "cumsum", "all"]:
        for dim in (0, 1):
            check(getattr(ours, name)(dim), getattr(theirs, name)(dim))


def test_bits_depend_on_neither_threads_nor_simd():
    x = tw.tensor(np.random.default_rng(0).normal(size=(7, 300, 150)).astype("f4"))

    def results(threads, simd):
        with tw.knobs.patch("threads", threads), tw.knobs.patch("simd", simd):
            parts = [
                x.sum(),
                x.sum(0),
                x.sum((0, 1)),
                x.sum((0, 2)),
                x.mean(2),
                x.view(-1, 3).sum(0),
            ]
            return [part.numpy().tobytes() for part in (*parts, x.var(1), x.cumsum(1))]

    assert results(1, "scalar") == results(2, "avx2") == results(5, "auto")


def test_long_sums_stay_accurate():
    # A running float32 sum of these would be out by several percent.
    tenths = tw.full((9_000_000,), 0.1)
    assert tenths.sum().item() == pytest.approx(9e5, rel=1e-6)
    assert tenths.view(-1, 9).sum(0).tolist() == pytest.approx([1e5] * 9, rel=1e-6)
    assert tenths[0].expand(10**12).sum().item() == pytest.approx(1e11, rel=1e-6)


def test_variance_survives_a_large_mean():
    values = (1e6 + np.random.default_rng(0).normal(size=(5000, 4))).astype("f4")
    np.testing.assert_allclose(tw.tensor(values).var(0), values.astype("f8").var(0, ddof=1), 1e-6)


def test_norm_does_not_overflow():
    assert tw.tensor([3e30, 4e30]).norm().item() == pytest.approx(5e30)


@pytest.mark.parametrize("name", ["max", "min", "amax", "argmax", "argmin", "logsumexp", "softmax"])
def test_nan_infinity_and_ties(name):
    rng = np.random.default_rng(0)
    choices = [math.nan, math.inf, -math.inf, 1.0, 2.0]
    values = rng.choice(choices, (60, 140), p=[0.004, 0.004, 0.192, 0.4, 0.4])
    values[3] = values[:, 5] = -math.inf
    ours, theirs = both(values)
    for dim in (0, 1):
        check(getattr(ours, name)(dim), getattr(theirs, name)(dim))


@pytest.mark.parametrize("name", ["prod", "cumprod"])
def test_products_have_gradients_at_zeros(name):
    values = [[2.0, 0, 3, 4, 5], [0, 2, 0, 3, 4], [1, 2, 3, 4, 0]]
    x = tw.tensor(values, dtype=tw.float64, requires_grad=True)
    assert tw.autograd.gradcheck(lambda x: getattr(x, name)(1), x)
    assert tw.autograd.gradgradcheck(lambda x: getattr(x, name)(1), x)


def test_integers_wrap():
    ours, theirs = both(np.full(100, 2**62 + 1))
    for name in ["sum", "prod", "cumsum", "cumprod"]:
        assert getattr(ours, name)(0).tolist() == getattr(theirs, name)(0).tolist()


def test_differences_of_nothing_take_no_steps():
    assert tw.empty(0, 2**40).diff(2**39).shape == (0, 2**39)
    assert tw.empty(0, 2).diff(3).shape == (0, 0)


def test_variance_of_one_value_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert tw.ones(1).var().isnan()


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: tw.ones(2, 0).max(1), r"no elements to choose from in shape \[2, 0\]"),
        (lambda: tw.ones(2, 3).sum_to_size(2), "does not broadcast"),
        (lambda: tw.ones(2, dtype=tw.int64).mean(), "mean.*int64"),
        (lambda: tw.linalg.norm(tw.ones(2, 2), 2), "singular values"),
        (lambda: tw.ones(2, 2).norm("nuc"), "singular values"),
        (lambda: tw.ones(3).diff(-1), "at least 0"),
    ],
)
def test_errors(work, message):
    with pytest.raises(Exception, match=message):
        work()
